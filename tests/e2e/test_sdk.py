"""libmuster as installed: an application is built with pkg-config alone, and run."""

import os
import re
import subprocess
import uuid
from pathlib import Path

import pytest

from harness import ROOT, Server, run, wait_until
from harness.programs import BUILD, sanitizer_flags
from harness.relay import Relay

SOURCE = Path(__file__).parent / "sdk" / "device.c"


def output(*command: object, **env: str) -> str:
    return subprocess.check_output(list(map(str, command)), text=True, env=os.environ | env)


@pytest.fixture(scope="module")
def installed(tmp_path_factory: pytest.TempPathFactory) -> Path:
    root = tmp_path_factory.mktemp("installed")
    output("meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", root)
    return root


def build(installed: Path, source: Path, *compiler: str) -> Path:
    packages = next(installed.rglob("muster.pc")).parent
    flags = output("pkg-config", "--cflags", "--libs", "muster", PKG_CONFIG_LIBDIR=str(packages),
                   PKG_CONFIG_SYSROOT_DIR=str(installed)).split()
    output(*compiler, "-Wall", "-Wextra", "-Werror", "-pedantic", source, *flags,
           *sanitizer_flags(), f"-Wl,-rpath,{packages.parent}", "-o", installed / source.stem)
    return installed / source.stem


@pytest.fixture(scope="module")
def application(installed: Path) -> Path:
    """Built as strict C99, so that the header asks for nothing newer."""
    return build(installed, SOURCE, "cc", "-std=c99")


def test_the_manuals_app_builds_as_cpp_and_fails_over(server: Server, installed: Path) -> None:
    source = installed / "app.cpp"
    source.write_text(re.findall(r"```c\n(.*?)```", (ROOT / "docs/devices.md").read_text(),
                                 re.DOTALL)[0])
    app = build(installed, source, "c++", "-std=c++11")
    assert re.search(r"NEEDED +libmuster\.so\.0\n", output("objdump", "-p", app))
    server.api.open("keyboard", demand=1, payload="model-v7")
    with Relay(server.address, replies=lambda reply: [b"noise"]) as broken:
        servers = f"{broken.address},{server.address.replace('127.0.0.1', 'localhost')}"
        assert output(app, servers) == "working on model-v7\n"
    assert len(broken.seen) == 3 and server.api.round("keyboard")["state"] == "done"


def test_an_application_outlasts_its_heartbeat_and_reports(
        server: Server, application: Path) -> None:
    server.api.open("keyboard", demand=1, endpoint="example.org:8443", payload="model-v7",
                    public_constraint={"ram": 4}, private_constraint={"dataset_size": 100},
                    heartbeat_timeout=2)
    version = run("musterctl", "--version").stdout.split()[-1]
    assert output(application, server.address) == f"{version} example.org:8443 model-v7\n"
    [seat] = server.api.seats("keyboard")
    assert (seat["device"], seat["state"]) == (str(uuid.UUID(int=7)), "reported")
    assert seat["attempt"] == 1


def test_an_application_learns_that_its_task_was_taken_away(
        server: Server, application: Path) -> None:
    server.api.open("keyboard", demand=1, heartbeat_timeout=2)
    with subprocess.Popen([application, server.address], text=True,
                          stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as device:
        wait_until(lambda: server.api.stats()["pings"] > 0, "the task to start")
        server.api.delete("/v1/jobs/keyboard/rounds/1")
        assert device.communicate()[1] == "Operation canceled: round_closed\n"
    assert device.returncode == 1


def test_an_application_sends_a_result_and_learns_whether_it_counted(
        server: Server, installed: Path) -> None:
    app = build(installed, SOURCE.with_name("judged.c"), "cc", "-std=c99")
    for name, failed, said in ("rejected", True, "0 0\n"), ("confirmed", False, "0 1\n"):
        server.api.open(name, demand=1, payload=name, confirm="owner")
        with subprocess.Popen([app, server.address], text=True, stdout=subprocess.PIPE) as device:
            wait_until(lambda: server.api.seats(name)[0]["result"] == name, "the result")
            server.api.put(f"/v1/jobs/{name}/rounds/1/seats/0", {"failed": failed})
            assert device.communicate()[0] == said


def test_the_library_exports_its_header_and_needs_only_two_libraries(installed: Path) -> None:
    library = next(installed.rglob("libmuster.so"))
    header = next(installed.rglob("muster.h")).read_text()
    symbols = [line.split() for line in output("nm", "-D", "--defined-only", library).splitlines()]
    exported = {name.split("@")[0] for _, kind, name in symbols if kind != "A"}
    assert exported == set(re.findall(r"\b(muster_\w+)\(", header))
    needed = set(re.findall(r"NEEDED +lib([\w-]+)\.so", output("objdump", "-p", library)))
    assert needed - {"asan", "ubsan"} == {"c", "sodium", "utf8proc"}
