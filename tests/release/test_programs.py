"""Programs that were written against a release run on today's library, package and server."""

import os
import sys
from pathlib import Path

import pytest

from harness import ROOT, Server, wait_until
from harness.package import FOLDER
from harness.programs import sanitizer_flags
from harness.scheduling import MODES, QUICK, causes
from probes import LIBRARY, Start, output


def compile_c(source: Path, headers: Path, target: Path, *flags: object) -> Path:
    output("cc", "-Wall", "-Werror", *sanitizer_flags(), "-I", headers, source, "-o", target,
           *flags)
    return target


def test_a_device_in_c(release: Path, musterd: Start, tmp_path: Path) -> None:
    server = musterd(**QUICK)
    device = compile_c(release / "device.c", release, tmp_path / "device", LIBRARY,
                       f"-Wl,-rpath,{LIBRARY.parent}")
    server.api.submit("other", demand=1)
    server.api.open("job", demand=1, total_round=2, auto=True, runtime="wasm", endpoint="host:1",
                    payload="model", public_constraint={"ram": 4}, heartbeat_timeout=77,
                    private_constraint={"dataset_size": 100})

    assert output(device, server.address).splitlines() == [
        "job 2 round 1 seat 0 attempt 1 of 1 heartbeat 77000 host:1 model",
        "job 2 round 1 seat 0 attempt 2 of 1 heartbeat 77000 host:1 model",
        "job 2 round 2 seat 0 attempt 1 of 1 heartbeat 77000 host:1 model"]
    assert server.api.job("job")["state"] == "finished"


def test_a_program_in_python(release: Path, musterd: Start) -> None:
    server = musterd(**QUICK, policies=["external", "gang"])
    output(sys.executable, release / "program.py", server.api.address, server.address,
           env=os.environ | {"PYTHONPATH": str(FOLDER)})
    assert [(job["name"], job["state"]) for job in server.api.get("/v1/jobs")["jobs"]] == [
        ("blocking", "finished"), ("asynchronous", "finished")]


def await_line(server: Server, line: str) -> None:
    wait_until(lambda: line in (server.folder / "calls").read_text().splitlines(), line)


@pytest.mark.parametrize("mode", MODES)
def test_a_loaded_policy(release: Path, musterd: Start, tmp_path: Path, mode: str) -> None:
    compile_c(release / "policy.c", ROOT / "sched/policy", tmp_path / "rebuilt.so", "-shared",
              "-fPIC")
    built = compile_c(release / "policy.c", release, tmp_path / "policy.so", "-shared", "-fPIC")
    server = musterd(**QUICK, mode=mode, attributes=["ram", "cpu_f"], policies=[
        {"load": str(built), "log": "calls", "cap": 2, "pause": "2m", "list": [1]}])
    await_line(server, f"create: offline {int(mode == 'offline')} ram cpu_f cap 2 pause 120 [1]")

    refusal = server.api.request("POST", "/v1/jobs", {"name": "unwanted", "demand": 1})
    assert refusal.status == 400 and "unwanted is refused" in refusal.text
    server.api.submit("first", demand=1)
    job = server.api.open(
        "job", demand=4, over_selection=1.5, total_round=9, priority=-3, weight=2.5, concurrency=5,
        tenant="lab", endpoint="host:1", payload="model", runtime="wasm", resources={"cpu_f": 7},
        public_constraint={"ram": 2}, private_constraint={"x": 1})
    await_line(server, f"registered {job['id']}: job lab host:1 model wasm @ram:[2 +inf] "
               "@x:[1 +inf] priority -3 weight 2.5 demand 4 rounds 9 gang 1 at once 5 charge 7")
    await_line(server, "opened job: round 1 demand 4 seats 6")

    # The policy narrows the job to 4 of ram, and caps it at two seats.
    devices = [server.device(number, ram=ram, cpu_f=1) for number, ram in enumerate([3, 8, 16], 1)]
    assert devices[0].checkin("--runtime", "wasm")["reply"] == "wait"
    leases = [device.join("--runtime", "wasm", "--private", "x=1")["lease"]
              for device in devices[1:]]
    await_line(server, "changed job: running 2 reported 0 free 4 in use 2 ram 24 ages 2")
    await_line(server, "tick: 2 jobs, 3 devices with 27 of ram, 3 sampled, 2 selected, 2 supplied")
    await_line(server, "admits job: ram 16 from 127.0.0.1")
    assert "job has its 2 seats" in causes(server, "job")["policy"]
    plan = server.api.put("/v1/plan", {"scores": {"job": 1}})
    assert plan["error"] is None and plan["jobs"][0]["score"] == 40
    assert [(group["condition"], group["names"]) for group in plan["groups"]] == [
        ("@ram:[8 +inf]", ["job"]), ("*", ["job"])]

    devices[1].report(leases[0])
    await_line(server, "ended job: reported")
    server.api.delete("/v1/jobs/job")
    await_line(server, "ended job: cut short")
    await_line(server, "finished job: data 40")
    for line in ["tenant lab", *(["ready job", "fulfilled job"] if mode == "offline" else [])]:
        await_line(server, line)
    assert server.api.stats()["policy_errors"] == 0
    server.stop()
    await_line(server, "destroy")
