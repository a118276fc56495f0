"""Whatever waits or follows goes on doing so while musterd restarts, or is taken over."""

import json
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import PATIENCE, Server, free_port, run, wait_until
from harness.package import muster
from harness.waiting import LONG


def spawn(server, *arguments):
    return server.spawn("musterctl", *arguments, "--api", server.api.address)


def serve(server, number):
    device = server.device(number)
    device.report(device.take_seat()["lease"])


@pytest.mark.parametrize("stop", [Server.kill, None, *[Server.stop] * LONG])
def test_waits_outlast_a_restart_and_a_takeover(server, stop):
    server.api.open("a", demand=2)
    serve(server, 1)
    waiter = spawn(server, "round", "wait", "a", "--round", 1)
    follower = spawn(server, "round", "follow", "a", "--json")

    with muster.Client(server.api.address) as client, ThreadPoolExecutor() as pool:
        round = client.job("a").round(1)
        state = pool.submit(round.wait, timeout=PATIENCE)
        reports = pool.submit(lambda: [seat.seat for seat in round.reports(PATIENCE)])
        wait_until(lambda: follower.stdout, "the first seat")
        wait_until(lambda: is_waiting(waiter), "the wait to begin")
        if stop is None:
            server.take_over()
        else:
            stop(server)
            for process in waiter, follower:
                wait_until(lambda: process.stderr, "the outage to be noticed")
            server.start()
        serve(server, 2)
        assert state.result() == "done" and reports.result() == [0, 1]

    assert waiter.wait().stdout.startswith("Round 1 is done")
    seats = map(json.loads, follower.wait().stdout.splitlines())
    assert [seat["seat"] for seat in seats if seat["state"] == "reported"] == [0, 1]
    assert stop is None or waiter.stderr.count("waiting for it") == 1


def is_waiting(process):
    """Whether it has had an answer: a connection of its own has received something."""
    sockets = subprocess.check_output(["ss", "-tinpOH", "src", "127.0.0.1"], text=True)
    return any(f"pid={process.pid}," in line and "bytes_received" in line
               for line in sockets.splitlines())


def test_a_wait_ends_at_its_timeout_though_the_server_is_gone(server):
    server.api.open("a", demand=1)
    waiter = spawn(server, "round", "wait", "a", "--timeout", "2s")
    wait_until(lambda: is_waiting(waiter) or waiter.returncode, "the wait to begin")
    server.kill()

    assert "timed out" in waiter.wait(1).stderr


def test_a_server_that_has_never_answered_is_not_waited_for():
    assert "cannot connect" in run("musterctl", "round", "wait", "a", "--round", 1, "--api",
                                   f"127.0.0.1:{free_port()}", status=1).stderr


def test_a_drain_that_a_restart_has_ended_says_so(server):
    server.api.open("a", demand=1)
    server.device(1).take_seat()
    waiter = spawn(server, "drain", "--wait")
    wait_until(lambda: is_waiting(waiter), "the drain")
    server.kill()
    wait_until(lambda: waiter.stderr, "the outage to be noticed")
    server.start()

    assert "the drain was ended" in waiter.wait(1).stderr


def test_a_recording_goes_on_after_a_restart(musterd):
    server = musterd(waiting_room={"ttl": "4s"})
    server.device(1, ram=4).checkin()
    recorder = spawn(server, "trace", "record", server.folder / "trace", "--json")
    wait_until(lambda: "Recording" in recorder.stderr, "the recording to begin")
    server.kill()
    wait_until(lambda: "127.0.0.1" in recorder.stderr, "the outage to be noticed")
    server.start()
    server.api.open("later", demand=1)
    recorder.signal(signal.SIGINT)

    assert recorder.json()["jobs"] == 1 and "out of reach" in recorder.stderr
