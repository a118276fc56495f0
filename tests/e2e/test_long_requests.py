"""Large bodies, long responses and slow reloads hold up no decision."""

import json
import os
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from harness import wait_until
from harness.programs import sanitizer_flags

MIB = 1 << 20
JOBS = 3000


def peak_bytes(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", status)[1])


def steps(server):
    text = server.api.request("GET", "/metrics").text
    return int(re.search(r"^muster_step_duration_seconds_count (\d+)", text, re.MULTILINE)[1])


def open_jobs(server, count):
    """The later a job comes, the higher its priority."""
    def submit(numbers):
        with closing(server.api.connect()) as connection:
            for number in numbers:
                connection.request("POST", "/v1/jobs", json.dumps(
                    {"name": f"job-{number}", "demand": 1, "auto": True, "priority": number}))
                assert connection.getresponse().read()

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(submit, (range(first, count, 8) for first in range(8))))


@pytest.mark.parametrize("value", [b"{}", b"[]", b"0", b'""', b'"\\""', b"[[0]]", b'{"":0}'])
def test_a_body_of_tiny_values_is_refused_before_it_is_parsed(musterd, value):
    server = musterd(policies=["external"])
    body = b'{"groups":[' + (value + b",") * ((8 * MIB - 20) // (len(value) + 1)) + b"0]}"
    before = peak_bytes(server)

    for method, path in ("POST", "/v1/jobs"), ("PUT", "/v1/plan"), ("PUT", "/v1/jobs/a/rounds/1"):
        response = server.api.request(method, path, body)
        assert response.status == 413 and "at most" in response.json["error"]
    assert sanitizer_flags() or peak_bytes(server) - before < 64 * MIB


def test_lists_and_objects_have_a_lower_limit(musterd):
    server = musterd(policies=["external"])

    response = server.api.request("PUT", "/v1/plan", {"groups": [{}] * 600_000})

    assert response.status == 413 and "lists and objects" in response.json["error"]


def test_large_bodies_that_mean_something_are_taken(musterd):
    server = musterd(policies=["external"])
    punctuated = {"name": "a", "demand": 1, "payload": '\\",[{:' * 80}
    names = [f"job-{number}" for number in range(JOBS)]
    open_jobs(server, JOBS)

    server.api.post("/v1/jobs", json.dumps(punctuated).encode().ljust(8 * MIB))
    refusal = server.api.request("POST", "/v1/jobs", punctuated | {"payload": '",' * 10_000})
    plan = server.api.put("/v1/plan?limit=1", {
        "scores": {name: number for number, name in enumerate(names)},
        "groups": [{"jobs": names}] * 50})

    assert refusal.status == 400 and "payload" in refusal.json["error"]
    assert plan["next"] == 1 and len(plan["jobs"]) == 1


def test_long_responses_take_many_steps_and_come_whole(musterd):
    server = musterd(mode="offline", policies=["priority"])
    open_jobs(server, JOBS)
    server.api.open("large", demand=20_000, priority=-1)
    best_first = [*(f"job-{number}" for number in reversed(range(JOBS))), "large"]

    before = steps(server)
    jobs = server.api.get("/v1/jobs?limit=10000")
    assert steps(server) - before > JOBS / 200
    with ThreadPoolExecutor(6) as pool:
        plans = list(pool.map(server.api.get, ["/v1/plan"] * 6))
    seats = server.api.get("/v1/jobs/large/rounds/1/seats?from=7&limit=10000")

    assert [job["id"] for job in jobs["jobs"]] == list(range(1, JOBS + 2))
    for plan in plans:
        assert [job["name"] for job in plan["jobs"]] == plan["groups"][0]["names"] == best_first
    assert [seat["seat"] for seat in seats["seats"]] == list(range(7, 10_007))
    assert (jobs["next"], seats["next"]) == (None, 10_007)
    assert [job["name"] for job in server.ctl_json("plan", "--limit", 2)["jobs"]] == best_first[:2]
    assert "--limit" in server.ctl("plan", "--limit", 2).stdout


def test_it_stops_cleanly_amid_long_responses(musterd):
    server = musterd()
    open_jobs(server, JOBS)
    connections = [server.api.connect() for _ in range(20)]
    for connection in connections:
        connection.request("GET", "/v1/jobs?limit=10000")
    for connection in connections[1::2]:
        connection.close()

    assert len(json.load(connections[2].getresponse())["jobs"]) == JOBS
    server.stop()


def hold_up_the_file(server):
    """The configuration becomes a pipe, which is read only as fast as the test writes to it."""
    server.config_path.unlink()
    os.mkfifo(server.config_path)


@pytest.mark.parametrize("by_signal", [False, True])
def test_seats_are_given_while_a_reload_waits_for_its_file(server, by_signal):
    hold_up_the_file(server)
    with ThreadPoolExecutor() as pool:
        reloading = (pool.submit(server.process.signal, signal.SIGHUP) if by_signal
                     else pool.submit(server.api.post, "/v1/reload"))
        with server.config_path.open("w") as pipe:
            server.api.open("a", demand=1)
            assert server.device(1).join()["reply"] == "assign"
            assert by_signal or not reloading.done()
            json.dump(server.config | {"policies": ["fifo"]}, pipe)
        reloading.result()

    wait_until(lambda: server.api.get("/v1/plan")["policies"] == ["fifo"], "the reload")


def test_a_reload_is_never_answered_from_an_earlier_reading(server):
    hold_up_the_file(server)
    server.process.signal(signal.SIGHUP)
    with ThreadPoolExecutor() as pool:
        with server.config_path.open("w") as pipe:
            server.config_path.unlink()
            json.dump(server.config | {"policies": ["fifo"]}, pipe)
            reloading = pool.submit(server.reload, policies=["srsf"])
            server.api.open("a", demand=1)
        reloading.result()

    assert server.api.get("/v1/plan")["policies"] == ["srsf"]


def test_it_stops_while_a_reload_waits_for_its_file(server):
    hold_up_the_file(server)
    server.process.signal(signal.SIGHUP)
    with server.config_path.open("w"):
        server.stop()
