"""Today's programs have all the routes, flags, keys and names of a release, and may have more."""

import json
import re
from pathlib import Path

import pytest

from harness import ROOT, Certificate, free_port, run
from harness.cluster import Member
from probes import PROBES, Start, output


@pytest.mark.parametrize("name", PROBES)
def test_nothing_is_gone(release: Path, musterd: Start, etcd: Member, name: str) -> None:
    promised = set((release / f"{name}.facts").read_text().splitlines())
    gone = promised - set(PROBES[name](release, musterd, etcd))
    assert promised and not gone, "\n".join(sorted(gone))


def test_every_configuration_key_is_read(release: Path, tmp_path: Path) -> None:
    Certificate(tmp_path / "tls")
    run("musterctl", "key", "new", tmp_path / "fleet.key")
    run("musterctl", "token", "new", tmp_path / "tokens", "admin")
    (tmp_path / "password").touch(0o600)
    (tmp_path / "password").write_text("made up\n")
    files = list(release.glob("musterd-*.yaml"))
    assert files
    for file in files:
        # The check calls etcd, and the usual port may be that of a real one.
        (tmp_path / file.name).write_text(file.read_text().replace(":2379", f":{free_port()}"))
        checked = run("musterd", "--check", "-c", tmp_path / file.name, status=None)
        # Status 1 says that the file is right, but that this machine lacks what it names.
        allowed = (0, 1) if "dataplane:" in file.read_text() else (0,)
        assert checked.returncode in allowed, checked.stderr


def test_every_job_key_means_what_it_did(release: Path) -> None:
    read = json.loads(run("musterctl", "job", "submit", "--check", "--json",
                          release / "jobs.yaml").stdout)["jobs"]
    stored = json.loads((release / "sqlite-answers.json").read_text())["api"]["/v1/jobs"]["jobs"]
    assert read
    for job in read:
        [then] = [each for each in stored if each["name"] == job["name"]]
        keys = re.findall(r"^  (\w+):", (release / "jobs.yaml").read_text(), re.MULTILINE)
        assert {key: job[key] for key in keys} == {key: then[key] for key in keys}


def agreement_with(header: str) -> str:
    """C that compiles after today's header only if that declares all that `header` did, alike."""
    text = re.sub(r"/\*.*?\*/", "", header, flags=re.DOTALL)
    lines = re.findall(r"^#define \w+ +\S.*", text, re.MULTILINE)
    lines += re.findall(r"^\w[^;{}#]*\bmuster_\w+\([^;]*;", text, re.MULTILINE)
    for kind, name, body in re.findall(r"^(struct|enum) (\w+) \{(.*?)^};", text, re.M | re.DOTALL):
        lines.append(f"{kind} old_{name} {{{body.replace('MUSTER_', 'OLD_')}}};"
                     if kind == "enum" else f"{kind} old_{name} {{{body}}};")
        if kind == "enum":
            lines += [f"SAME((int)MUSTER_{value} == (int)OLD_{value});"
                      for value in re.findall(r"MUSTER_(\w+)", body)]
            continue
        for declaration in body.split(";")[:-1]:
            member = re.findall(r"\(\*(\w+)\)|(\w+)(?:\[\w+])?$", declaration)[0]
            lines.append(f"SAME_MEMBER({name}, {''.join(member)});")
    return "\n".join(lines)


ASSERTIONS = """
#define SAME(...) _Static_assert(__VA_ARGS__, #__VA_ARGS__)
#define TYPE(name, member) __typeof__(((struct name *)0)->member)
#define SAME_MEMBER(name, member) \\
    SAME(offsetof(struct name, member) == offsetof(struct old_##name, member) && \\
         __builtin_types_compatible_p(TYPE(name, member), TYPE(old_##name, member)))
"""


@pytest.mark.parametrize("header", ["tools/libmuster/muster.h", "sched/policy/policy.h"])
def test_a_header_keeps_its_declarations_and_layout(release: Path, header: str) -> None:
    source = f'#include "{header}"' + ASSERTIONS + agreement_with(
        (release / Path(header).name).read_text())
    if header.endswith("policy.h"):
        # Policies pass arrays of these.
        source += "\nSAME(sizeof(struct muster_group) == sizeof(struct old_muster_group));"
    assert "SAME_MEMBER(muster_" in source
    output("cc", "-Werror", "-fsyntax-only", "-I", ROOT, "-xc", "-", input=source)
