"""The Python package as users meet it: installed, in the examples, and in the manual."""

import asyncio
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from harness import PATIENCE, ROOT, program
from harness.package import FOLDER, muster
from harness.programs import plain_build_only


def output(*command, cwd=None, **env):
    result = subprocess.run(list(map(str, command)), cwd=cwd, env=os.environ | env, text=True,
                            capture_output=True, timeout=4 * PATIENCE)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def run_python(*arguments, cwd, package=FOLDER):
    """It may not warn of anything, such as a coroutine that was never awaited."""
    path = os.pathsep.join([str(Path(program("musterd")).parent), os.environ["PATH"]])
    result = output(sys.executable, "-W", "always::RuntimeWarning", *arguments, cwd=cwd,
                    PYTHONPATH=str(package), PATH=path, OPENBLAS_NUM_THREADS="1")
    assert result.stderr == ""
    return result.stdout


def example(name, folder, *flags):
    return run_python(ROOT / "tools/examples" / f"{name}.py", *flags, cwd=folder)


def snippets(page, server):
    text = (ROOT / "docs" / page).read_text()
    text = text.replace("127.0.0.1:7420", server.address)
    return re.findall(r"```python\n(.*?)```", text.replace("127.0.0.1:7421", server.api.address),
                      re.DOTALL)


@plain_build_only
def test_federated_averaging_learns_the_digits(tmp_path):
    shown = example("federated", tmp_path, "--rounds", 8)
    last = dict(re.findall(r"^(\S+) +round .* accuracy ([\d.]+)%", shown, re.MULTILINE))
    assert len(last) == 2 and min(map(float, last.values())) > 90, shown
    assert shown.count("false proofs turned away: 1\n") == 2
    assert int(re.search(r"100 devices; dropouts: (\d+)", shown)[1]) > 10


def test_gangs_divide_their_work_by_rank(tmp_path):
    shown = example("gang", tmp_path)
    assert len(set(re.findall(r"gang \d, rank \d", shown))) == 8
    assert shown.count("pi is 3.141593") == 2


def test_the_scheduler_decides_the_order(tmp_path):
    assert re.findall(r"(\w+), due", example("scheduler", tmp_path)) == \
        ["hotfix", "survey", "report"]


def test_the_app_developers_page_works(server, tmp_path):
    server.api.submit("keyboard", demand=1, auto=True, payload="model-v7")
    for snippet in snippets("devices.md", server):
        assert "on model-v7" in run_python("-c", snippet, cwd=tmp_path)
    assert server.api.job("keyboard")["rounds_done"] == 3


def test_the_researchers_page_works(musterd, tmp_path):
    server = musterd(pacing={"wanted": 0.05, "idle": 0.1})

    async def work(number):
        device = muster.aio.Device(server.address, id=number, public={"ram": 4})
        for _ in range(3):
            await (await device.join(PATIENCE)).report()

    async def run_all():
        owner = asyncio.to_thread(run_python, "-c", snippets("running-jobs.md", server)[0],
                                  cwd=tmp_path)
        return await asyncio.gather(owner, work(1), work(2))

    shown = asyncio.run(run_all())[0]
    assert (shown.count("has a result"), shown.count("is done")) == (6, 3)


@pytest.mark.parametrize("name", ["Client", "Device", "Job", "Round", "Task"])
def test_blocking_and_asyncio_have_the_same_calls_and_the_manual_has_each(name):
    def calls(kind):
        return {each for each in dir(kind) if not each.startswith("_")}

    blocking, aio = calls(getattr(muster, name)), calls(getattr(muster.aio, name))
    assert aio - blocking <= {"wait_lost"} and blocking - aio <= {"info", "lost", "reported"}
    manual = "".join((ROOT / "docs" / page).read_text()
                     for page in ("devices.md", "running-jobs.md"))
    assert [call for call in aio | blocking if not re.search(rf"[`.]{call}[(`]", manual)] == []


@plain_build_only
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_installs_and_runs_outside_the_checkout(server, tmp_path, source):
    """With Debian's dependencies, and no index."""
    copy, target = tmp_path / "checkout", tmp_path / "installed"
    shutil.copytree(FOLDER, copy / "tools/python", ignore=shutil.ignore_patterns("__pycache__"))
    pip = [sys.executable, "-m", "pip", "--isolated", "--no-cache-dir"]
    offline = ["--no-index", "--no-deps", "--no-build-isolation"]
    if source == "wheel":
        output(*pip, "wheel", *offline, "-w", tmp_path, copy / "tools/python")
        package = tmp_path / f"muster-{muster.__version__}-py3-none-any.whl"
    else:
        for command in ("init -q", "add .", "-c user.name=t -c user.email=t@t commit -qm t"):
            output("git", *command.split(), cwd=copy)
        package = f"git+{copy.as_uri()}#subdirectory=tools/python"
    output(*pip, "install", *offline, "--target", target, package)

    assert (target / "muster/py.typed").exists()
    metadata = next(target.glob("*.dist-info/METADATA")).read_text()
    assert set(re.findall(r"Requires-Dist: (\w+)[^;\n]*\n", metadata)) == {"httpx", "PyNaCl"}
    submit = (f"import muster; print(muster.__file__)\n"
              f"muster.Client('{server.api.address}').submit(name='a', demand=1).open_round()\n")
    shown = run_python("-c", submit + snippets("devices.md", server)[0], cwd=tmp_path,
                       package=target)
    assert shown.startswith(str(target))
    assert server.api.round("a")["state"] == "done"
