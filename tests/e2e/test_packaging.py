"""The packages' man pages, completion, unit and configuration. tools/packaging/check tries the
packages themselves."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from harness import ROOT, free_port, program, run

PACKAGING = ROOT / "tools/packaging"
UNIT = PACKAGING / "debian/muster-server.musterd.service"
PROGRAMS = ["musterd", "musterctl", "muster-gen", "muster-sim"]


def helps(name, *words):
    """Each command's words and its --help, from the program itself down."""
    text = run(name, *words, "--help").stdout
    yield words, text
    listing = re.search(r"^(Commands|Modes):\n((  .*\n)+)", text, re.MULTILINE)
    for command in re.findall(r"^  ([a-z-]+(?: [a-z-]+)?) ", listing[2] if listing else "", re.M):
        yield from helps(name, *words, *command.split())


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_man_page_has_all_of_the_help_and_no_other_option(name):
    [source] = PACKAGING.glob(f"man/{name}.*.scd")
    roff = subprocess.check_output([PACKAGING / "manual.py", source, program(name)], text=True)
    page = re.sub(r"\\f[BIR]|\\&|\\(?=-)", "", roff)
    options = set()
    for words, text in helps(name):
        assert not words or "COMMAND" in text or re.search(f"^{' '.join(words)}\\b", page, re.M)
        for option, summary in re.findall(r"^  (?:-\w, )?(--[\w-]+).*?  +\S(.*)", text, re.M):
            options.add(option)
            assert option == "--help" or summary in page
    assert options - {"--help"}
    assert set(re.findall(r"--[a-z][\w-]+", page)) | {"--help"} == options | {"--help"}


def complete(line, api=""):
    """What bash would offer at the end of `line`."""
    script = """source "$0"; COMP_LINE=$*; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        $(complete -p "$1" | grep -o '_muster') "$1" "${@: -1}" "${@: -2:1}"
        echo "${COMPREPLY[@]}" """
    words = line.split(" ")
    env = os.environ | {"PATH": f"{Path(program(words[0])).parent}:{os.environ['PATH']}",
                        "MUSTER_API": api}
    return subprocess.check_output(["bash", "-c", script, PACKAGING / "completion.bash", *words],
                                   env=env, text=True).split()


@pytest.mark.parametrize("line, offered", [
    ("musterd --ch", ["--check"]),
    ("musterd -c ", []),
    ("musterctl ro", ["rotate-secret", "round"]),
    ("musterctl round se", ["seal", "seats"]),
    ("musterctl --json job su", ["submit"]),
    ("musterctl job submit ", []),
    ("musterctl round wait --u", ["--until"]),
    ("musterctl round wait --until ", []),
    ("musterctl device j", ["join"]),
    ("musterctl device join --pr", ["--private"]),
    ("muster-gen fl", ["fleet", "flood"]),
    ("muster-gen fleet --dro", ["--dropout"]),
    ("muster-gen flood --dro", []),
    ("muster-sim --po", ["--policies"]),
])
def test_completion_offers_commands_and_options(line, offered):
    assert complete(line) == offered


def test_completion_offers_the_servers_jobs(server):
    for name in "keyboard", "keys", "speech":
        server.api.post("/v1/jobs", {"name": name, "demand": 1})
    assert complete("musterctl job show k", server.api.address) == ["keyboard", "keys"]
    assert complete(f"musterctl round open --api {server.api.address} s") == ["speech"]


def test_the_configuration_shows_every_default_and_its_examples_are_read(tmp_path):
    text = (PACKAGING / "musterd.yaml").read_text()
    run("musterd", "-c", PACKAGING / "musterd.yaml", "--check")
    manual = (ROOT / "docs/configuration.md").read_text()
    defaults = yaml.safe_load(re.findall(r"```yaml\n(.*?)```", manual, re.DOTALL)[0])
    shown = yaml.safe_load(re.sub(r"^#(?=\w)", "", text, flags=re.MULTILINE))
    assert shown == defaults | {"state": "/var/lib/muster"}
    examples = re.findall(r"^#   (\w+: .*)", text, re.MULTILINE)
    assert examples
    for example in examples:
        # The check calls etcd, and the usual port may be that of a real one.
        (tmp_path / "musterd.yaml").write_text(example.replace(":2379", f":{free_port()}"))
        checked = run("musterd", "-c", tmp_path / "musterd.yaml", "--check", status=None)
        said = re.sub(r".* the state was not checked: .*etcd.*\n", "", checked.stderr)
        assert not said or "No such file" in said


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
@pytest.mark.parametrize("drop_in, exposure", [(None, 20), ("shared-card", 30), ("vfio", 25),
                                               ("mlx5", 30), ("noiommu", 35)])
def test_the_unit_is_valid_and_hardened(tmp_path, drop_in, exposure):
    unit = tmp_path / "musterd.service"
    text = UNIT.read_text() + ((PACKAGING / f"{drop_in}.conf").read_text() if drop_in else "")
    unit.write_text(text.replace("/usr/bin/musterd", program("musterd")))
    verdict = subprocess.run(["systemd-analyze", "verify", "--man=no", unit], text=True,
                             capture_output=True)
    assert verdict.returncode == 0 and "musterd" not in verdict.stderr, verdict.stderr
    subprocess.run(["systemd-analyze", "security", "--offline=yes", f"--threshold={exposure}",
                    unit], check=True)


@pytest.mark.parametrize("name", ["tools/install-deps", "tools/packaging/debian/control"])
def test_no_package_is_named_for_one_release_of_dpdk_or_llvm(name):
    text = (ROOT / name).read_text()
    assert not re.findall(r"\b(?:librte|libclang|clang|llvm)-[\w-]*\d\d\b", text)


@pytest.mark.skipif(not shutil.which("dpkg-query"), reason="this is not Debian or Ubuntu")
def test_the_packages_find_the_drivers_of_the_installed_dpdk():
    find = PACKAGING / "debian/dpdk-drivers"
    found = subprocess.check_output([find, "net_e1000", "net_unheard_of", "net_memif"], text=True)
    assert re.fullmatch(r"librte-net-e1000-(\d+\w*),librte-net-memif\1\n", found)
    nothing = subprocess.run([find, "net_unheard_of"], text=True, capture_output=True)
    assert nothing.returncode == 1 and "net_unheard_of" in nothing.stderr
