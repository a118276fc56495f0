"""Nothing acknowledged is lost, and nothing is acknowledged that was not stored."""

import json
import os
import resource
import signal
import sqlite3
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from http.client import HTTPException
from itertools import count

import pytest

from harness import PATIENCE, wait_until


def read_log(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_kill_9_under_load_loses_and_doubles_nothing(musterd, tmp_path):
    server = musterd(dataplane={"workers": 2}, pacing={"wanted": "50ms"})
    log = tmp_path / "fleet.log"
    jobs = {}
    fleet = server.gen("fleet", "--count", 20000, "--work", "200ms", "--duration", "2m",
                       "--log", log)

    for number in range(4):
        name = f"job-{number}"
        jobs[server.api.open(name, demand=6000, priority=number)["id"]] = name
        wait_until(lambda: server.api.round(name)["reported"] > 100, "reports")
        server.crash_and_restart()
    fleet.signal(signal.SIGINT)
    fleet.wait()
    server.crash_and_restart()

    assert {job["id"]: job["name"] for job in server.api.get("/v1/jobs")["jobs"]} == jobs
    seats = {(job, seat["seat"]): seat for job in jobs for seat in server.api.seats(jobs[job])}
    holders = defaultdict(set)
    events = read_log(log)
    for event in events:
        holders[event["job"], event["seat"], event["attempt"]].add(event["device"])
        seat = seats[event["job"], event["seat"]]
        assert (seat["device"], seat["attempt"]) == (event["device"], event["attempt"]), event
        assert seat["state"] in ["reported"] + ["running"] * (event["event"] == "assign"), event
    assert {event["job"] for event in events if event["event"] == "reported"} == set(jobs)
    assert all(len(devices) == 1 for devices in holders.values())
    running = [seat["device"] for seat in seats.values() if seat["state"] == "running"]
    assert len(running) == len(set(running))


@pytest.mark.parametrize("mode", ["online", "offline"])
def test_requests_repeated_after_a_crash_get_the_same_answers(musterd, mode):
    server = musterd(mode=mode, offer_ttl="5m")
    server.api.open("a", demand=3, payload="v7")
    key = server.api.get("/v1/jobs/a/key")
    holder, reporter = server.device(1), server.device(2)
    ticket = holder.offer()["ticket"]
    before = holder.accept(ticket)
    reported = reporter.take_seat()["lease"]
    reporter.report(reported)

    server.crash_and_restart()

    after = holder.accept(ticket)
    for field in ("reply", "lease", "seat", "attempt", "payload", "proof"):
        assert after[field] == before[field]
    assert reporter.report(reported)["reply"] == "ok"
    assert reporter.checkin()["reply"] == "wait"
    assert [server.api.round("a")[state] for state in ("running", "reported")] == [1, 1]
    assert server.api.get("/v1/jobs/a/key") == key
    assert server.api.submit("b", demand=1)["id"] > server.api.job("a")["id"]


def stored_clock(server):
    with closing(sqlite3.connect(server.state / "muster.db")) as database:
        return database.execute("SELECT clock FROM server").fetchone()[0]


def test_the_clock_is_stored_at_a_stop_and_stands_still_until_the_start(server):
    server.api.submit("a", demand=1)
    committed = stored_clock(server)
    time.sleep(0.3)
    server.stop()
    stopped = stored_clock(server)
    assert stopped - committed >= 300

    time.sleep(1)
    restarted = time.monotonic()
    server.start()
    server.stop()

    assert 0 <= stored_clock(server) - stopped <= 1000 * (time.monotonic() - restarted) + 1


def test_the_clock_is_stored_while_nothing_happens(server):
    """Or else a server that crashes now and then would never reach a long deadline."""
    server.api.open("a", demand=1)
    committed = stored_clock(server)

    wait_until(lambda: stored_clock(server) > committed, "the clock to be stored")


def test_a_holder_keeps_its_seat_through_a_stall(server):
    server.api.open("a", demand=1, heartbeat_timeout="3s")
    device = server.device(1)
    lease = device.take_seat()["lease"]

    server.process.signal(signal.SIGSTOP)
    time.sleep(3.5)
    server.process.signal(signal.SIGCONT)

    assert server.api.stats()["stalls"] >= 1
    assert device.ping(lease)["reply"] == "assign"


@contextmanager
def stalled_control_thread(server):
    """It loads a policy whose file is a pipe. That stays empty, so the reload is refused."""
    text = server.config_path.read_text()
    pipe = server.folder / "policy.so"
    os.mkfifo(pipe)
    server.config_path.write_text(json.dumps(server.config | {"policies": [{"load": str(pipe)}]}))
    server.process.signal(signal.SIGHUP)
    with pipe.open("w"):
        server.config_path.write_text(text)
        pipe.unlink()
        yield


def test_workers_answer_while_the_control_thread_stalls(server):
    server.api.open("a", demand=1, exec_timeout="3s")
    device = server.device(1)
    lease = device.take_seat()["lease"]

    with stalled_control_thread(server):
        assert server.device(2).checkin()["reply"] == "wait"
        assert device.ping(lease)["reply"] == "assign"
        server.ctl(*device.arguments("report", "--lease", lease, "--timeout", "100ms"), status=1)
        time.sleep(3)

    assert server.api.get("/v1/jobs/a/rounds/1?wait=closed&timeout=5")["state"] == "done"
    assert device.report(lease)["reply"] == "ok"


@contextmanager
def full_disk(server):
    soft, hard = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (0, hard))
    yield
    if server.process.returncode is None:
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (soft, hard))


def is_healthy(server):
    return server.api.request("GET", "/healthz").status == 200


def test_a_failing_store_acknowledges_nothing_and_recovers(musterd):
    server = musterd(offer_ttl="5m")
    server.api.open("a", demand=5)
    device = server.device(1)
    ticket = device.offer()["ticket"]

    with full_disk(server):
        server.ctl(*device.arguments("accept", "--ticket", ticket, "--timeout", "500ms"), status=1)
        wait_until(lambda: not is_healthy(server))
        assert "cannot commit" in server.api.request("GET", "/healthz").json["error"]
        assert server.api.request("POST", "/v1/jobs", {"name": "b", "demand": 1}).status == 503
        assert server.api.request("GET", "/v1/jobs/a/rounds/1").status == 503
        assert server.device(2).checkin()["reply"] in ("offer", "wait")
        metrics = server.api.request("GET", "/metrics").text
        assert "\nmuster_healthy 0\n" in metrics and "muster_leases" not in metrics

    wait_until(lambda: is_healthy(server))
    lease = device.accept(ticket)["lease"]
    assert server.api.request("GET", "/v1/jobs/b").status == 404
    assert 1 <= server.log.count("cannot commit") < server.api.stats()["commit_failures"]
    assert "recovered" in server.log
    server.crash_and_restart()
    assert device.ping(lease)["reply"] == "assign"
    assert server.api.round("a")["running"] == 1


def test_a_crash_while_the_store_fails_keeps_what_was_acknowledged(server):
    server.api.submit("a", demand=1)

    with full_disk(server):
        assert server.api.request("POST", "/v1/jobs", {"name": "b", "demand": 1}).status == 503
        server.kill()
    server.start()

    assert [job["name"] for job in server.api.get("/v1/jobs")["jobs"]] == ["a"]


def test_a_stop_that_cannot_commit_says_so(server):
    server.api.submit("a", demand=1)

    with full_disk(server):
        server.stop(status=1)

    assert "cannot commit" in server.log.splitlines()[-1]
    server.start()
    assert server.api.job("a")["state"] == "idle"


@contextmanager
def locked_database(server):
    with closing(sqlite3.connect(server.state / "muster.db", timeout=PATIENCE)) as database:
        database.execute("BEGIN IMMEDIATE")
        yield


def test_no_healthy_holder_pays_for_a_failing_store(server):
    server.api.open("beating", demand=1, heartbeat_timeout="3s")
    server.api.open("brief", demand=1, exec_timeout="3s")
    beating, brief = server.device(1), server.device(2)
    kept = beating.take_seat()["lease"]
    reported = brief.take_seat()["lease"]

    with locked_database(server):
        server.api.request("POST", "/v1/jobs", {"name": "trouble", "demand": 1})
        server.ctl(*brief.arguments("report", "--lease", reported, "--timeout", "100ms"), status=1)
        both_overdue = time.monotonic() + 3.2
        while time.monotonic() < both_overdue:
            assert beating.ping(kept)["reply"] == "assign"
            time.sleep(0.2)
        assert not is_healthy(server)

    wait_until(lambda: is_healthy(server))
    assert server.api.round("brief")["state"] == "done"
    assert beating.ping(kept)["reply"] == "assign"


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_every_job_acknowledged_up_to_the_last_moment_is_kept(server, end):
    acknowledged = []

    def submit_until_refused(owner):
        with suppress(OSError, HTTPException):
            for name in (f"{owner}-{number}" for number in count()):
                status = server.api.request("POST", "/v1/jobs", {"name": name, "demand": 1}).status
                if status == 503:
                    return
                assert status == 201
                acknowledged.append(name)

    with ThreadPoolExecutor(8) as pool:
        owners = [pool.submit(submit_until_refused, owner) for owner in range(8)]
        try:
            wait_until(lambda: len(acknowledged) >= 100, "jobs")
        finally:
            getattr(server, end)()
    for owner in owners:
        owner.result()
    server.start()

    kept = server.api.get("/v1/jobs?limit=10000")["jobs"]
    assert set(acknowledged) <= {job["name"] for job in kept}
