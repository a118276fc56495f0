"""The policy stack on the real daemon: faulty policies, explanations, and docs/policies.md."""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Callable

import pytest

from harness import PATIENCE, ROOT, Server, program, wait_until
from harness.programs import BUILD
from harness.scheduling import (MODES, QUICK, add_devices, assert_stays, await_fleet, await_round,
                                causes, in_use, puppet)

PAGE = (ROOT / "docs/policies.md").read_text()


@pytest.fixture(params=MODES)
def server(musterd: Callable[..., Server], request: pytest.FixtureRequest) -> Server:
    return musterd(mode=request.param, **QUICK)


def ranking(server: Server) -> list[str]:
    return [job["name"] for job in server.api.get("/v1/plan")["jobs"]]


def assert_serves_the_newest_job(server: Server) -> None:
    """As the puppet has it, and no built-in policy does."""
    assert ranking(server) == ["new", "old"]
    # Offline, this policy's verdicts have an ACCEPT refused until the binder has had its turn.
    assert server.device(1, ram=1).join()["job"] == server.api.job("new")["id"]


def open_old_and_new(server: Server) -> None:
    server.reload(policies=[puppet()])
    for name in "old", "new":
        server.api.open(name, demand=5)


@pytest.mark.parametrize("policies", [["drf"], ["priority"], []])
def test_every_stack_allocates(server: Server, policies: list[str]) -> None:
    server.reload(policies=policies)
    server.api.open("job", demand=5)
    add_devices(server, 20)
    await_round(server, "job", running=5)


def test_shim_is_only_warned_of(server: Server) -> None:
    server.reload(policies=["shim", "gang"])
    wait_until(lambda: "shim is always on" in server.log, "the warning")
    assert server.ctl_json("plan")["policies"] == ["gang"]


def test_a_thousand_jobs_do_not_block_one_that_needs_other_devices(server: Server) -> None:
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda number: server.api.submit(
            f"job-{number}", demand=4, gang_size=2, priority=9, auto=True,
            public_constraint={"ram": 8}), range(1000)))
    server.api.open("other", demand=3)
    add_devices(server, 3, ram=2)
    await_round(server, "other", running=3)


def test_a_policy_that_cannot_be_used_leaves_the_old_one_serving(server: Server) -> None:
    open_old_and_new(server)
    faults: list[tuple[object, str]] = [
        ("fastest", 'unknown policy "fastest": use drf, external, fifo, gang'),
        ({"load": "absent.so"}, "absent.so.*No such file"),
        ({"load": "musterd.yaml"}, "cannot load the policy .*musterd.yaml"),
        (puppet("dated"), "dated.so was built for version 0 .* this server has version 1"),
        (puppet(colour="red"), 'policy punch: unknown option "colour"'),
        (puppet(nan_after=0), "policy punch: its score for old is NaN"),
    ]
    for item, words in faults:
        server.configure(policies=[item])
        refused = server.ctl("reload", status=None)
        assert refused.returncode != 0 and re.search(words, refused.stderr), refused.stderr
    assert_serves_the_newest_job(server)


@pytest.mark.parametrize("fault, words", [
    ("nan_after", r"policy punch: its score for \w+ is NaN"),
    ("stranger_after", "policy punch: group 1: there is no job with the id 99"),
])
def test_a_policy_that_turns_to_nonsense_leaves_its_last_plan_serving(
        server: Server, fault: str, words: str) -> None:
    open_old_and_new(server)

    def load_just_before_it_fails() -> bool:
        job = server.api.job("old")
        server.configure(policies=[puppet(**{fault: f"{job['registered'] + job['age'] + .3:.3f}"})])
        return server.api.request("POST", "/v1/reload").status == 200

    wait_until(load_just_before_it_fails, "the reload")
    assert re.search(words, wait_until(lambda: server.ctl_json("plan")["error"], "the error"))
    wait_until(lambda: re.search(words, server.log), "the log to have it")
    assert server.api.stats()["policy_errors"] > 0
    assert_serves_the_newest_job(server)
    server.reload(policies=[])
    assert server.ctl_json("plan")["error"] is None


def test_explain_says_why_each_job_waits(server: Server) -> None:
    server.api.open("huge", demand=1, public_constraint="@cpu_f:[1 +inf] @ram:[64 +inf]")
    assert list(causes(server, "huge")) == ["no_devices"]
    server.api.open("picky", demand=5, private_constraint={"dataset_size": 100})
    add_devices(server, 50, cpu_f=2, ram=4)
    await_fleet(server, 50)
    assert "The clause @ram:[64 +inf] excludes most" in causes(server, "huge")["no_device_fits"]
    wait_until(lambda: "private_constraint" in causes(server, "picky"), "offers to be passed over")

    server.api.delete("/v1/jobs/picky")
    server.api.open("urgent", demand=80, priority=1)
    await_round(server, "urgent", running=50)
    server.api.open("patient", demand=5)
    explanation = server.ctl_json("job", "explain", "patient")
    assert (explanation["waiting"], explanation["ahead"]) == (True, ["urgent"])
    assert explanation["supply"]["share"] == 1
    assert explanation["expected_wait"] > 0
    assert causes(server, "patient")["jobs_ahead"] in server.ctl("job", "explain", "patient").stdout


def section(title: str) -> str:
    return PAGE.split(f"\n## {title}\n")[1].split("\n## ")[0]


def write_files(text: str, server: Server) -> None:
    """Each block whose first line is a comment with a file's name, on the server's own ports."""
    text = text.replace("127.0.0.1:7420", server.address)
    text = text.replace("127.0.0.1:7421", server.api.address)
    for content, name in re.findall(r"```\w+\n((?:#|/\*) (\w+\.\w+)\b.*?)```", text, re.DOTALL):
        (server.folder / name).write_text(content)


def test_the_tutorial_can_be_followed(musterd: Callable[..., Server], tmp_path: Path) -> None:
    subprocess.run(["meson", "install", "-C", BUILD, "--no-rebuild", "--tags", "devel",
                    "--destdir", tmp_path / "installed"], check=True)
    prefix = next((tmp_path / "installed").rglob("include/muster/policy.h")).parents[2]
    server = musterd()
    server.stop()
    tutorial = section("A policy in C")
    write_files(tutorial, server)
    folders = [str(Path(program(name)).parent) for name in ("musterd", "musterctl")]
    env = os.environ | {"PREFIX": str(prefix), "MUSTER_API": server.api.address,
                        "PATH": os.pathsep.join([*folders, os.environ["PATH"]])}

    def type_in(command: str) -> str:
        typed = subprocess.run(command, shell=True, cwd=server.folder, env=env, text=True,
                               capture_output=True, timeout=PATIENCE)
        assert (typed.returncode, typed.stderr) == (0, ""), command
        return typed.stdout

    def follow(command: str, shown: str) -> None:
        name, *arguments = command.replace("127.0.0.1:7420", server.address).split()
        if command == "musterd -c musterd.yaml &":
            server.start()
        elif command.endswith("&"):
            server.spawn(name, *arguments[:-1])
        elif shown:
            wait_until(lambda: shown.strip() in type_in(command), f"{command} to say {shown}")
        else:
            type_in(command)

    for block in re.findall(r"```console\n(.*?)```", tutorial, re.DOTALL):
        for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
            follow(*step.split("\n", 1))
    assert ranking(server) == ["small", "large"]
    await_round(server, "large", running=80)
    assert_stays(lambda: in_use(server, "large"), 80)


def test_the_python_scheduler_steers_until_it_goes_quiet(server: Server) -> None:
    server.reload(policies=[{"name": "external", "ttl": "2s"}, "gang"])
    write_files(section("A scheduler in Python"), server)
    server.api.open("veteran", demand=1)
    server.api.delete("/v1/jobs/veteran/rounds/1")
    server.api.put("/v1/jobs/veteran/rounds/2")
    server.api.open("novice", demand=1)
    server.api.open("heavy", demand=1, tenant="research")

    def groups() -> list[Any]:
        return [group["names"] for group in server.api.get("/v1/plan")["groups"]]

    with subprocess.Popen([sys.executable, server.folder / "scheduler.py"]) as scheduler:
        try:
            wait_until(lambda: ranking(server) == ["novice", "heavy", "veteran"], "its scores")
            wait_until(lambda: groups() == [["heavy"]], "its group")
            assert server.device(1, ram=8).take_seat()["job"] == server.api.job("heavy")["id"]
            assert server.device(2, ram=2).take_seat()["job"] == server.api.job("novice")["id"]
        finally:
            scheduler.kill()
    wait_until(lambda: ranking(server) == ["veteran", "novice", "heavy"], "its scores to lapse")


def test_every_hook_and_call_is_described() -> None:
    header = (ROOT / "sched/policy/policy.h").read_text()
    names = set(re.findall(r"\(\*(\w+)\)\(", header))
    assert len(names) > 20
    assert names <= set(re.findall(r"`(\w+)", section("Hooks") + section("Host calls")))
