"""`musterctl device` against a real musterd."""

import hmac
import socket
import struct
import threading
import uuid
from typing import Callable

import pytest

from harness import Server, run, run_json, wait_until


def test_a_task_from_check_in_to_report(server: Server) -> None:
    job = server.api.open("keyboard", demand=1, public_constraint="@ram:[4 +inf]",
                          endpoint="example.org:8443", payload="model-v7", heartbeat_timeout=60)
    device = server.device(7, ram=8)
    offer = device.offer()
    assert (offer["job"], offer["round"]) == (job["id"], 1)

    task = device.accept(offer["ticket"])
    expected = {"reply": "assign", "device": device.id, "job": job["id"], "round": 1, "seat": 0,
                "attempt": 1, "gang": 0, "rank": 0, "endpoint": "example.org:8443",
                "payload": "model-v7", "heartbeat_timeout": 60}
    assert {key: task[key] for key in expected} == expected
    assert device.accept(offer["ticket"])["lease"] == task["lease"]
    assert device.ping(task["lease"])["proof"] == task["proof"]

    for _ in range(2):
        assert device.report(task["lease"], "--took", "1.5s")["reply"] == "ok"
    assert device.ping(task["lease"])["reason"] == "reported"
    assert server.api.round("keyboard")["reported"] == 1


def test_the_proof_checks_with_the_jobs_key(server: Server) -> None:
    job = server.api.open("keyboard", demand=1)
    proof = bytes.fromhex(server.device(7).join()["proof"])
    key = bytes.fromhex(server.api.get("/v1/jobs/keyboard/key")["key"])
    claim = struct.pack("<B4I", 1, job["id"], 1, 0, 1) + uuid.UUID(int=7).bytes
    assert proof == claim + hmac.digest(key, claim, "sha256")


def test_wait_says_when_to_come_back(server: Server) -> None:
    server.api.open("large", demand=1, public_constraint="@ram:[16 +inf]")
    reply = server.device(1, ram=2).checkin()
    assert (reply["reply"], reply["reason"]) == ("wait", "no_work")
    assert reply["retry_after"] > 0


def test_a_failed_or_abandoned_seat_is_filled_again(server: Server) -> None:
    server.api.open("keyboard", demand=1)
    first, second, third = (server.device(number) for number in (1, 2, 3))
    assert first.report(first.join()["lease"], "--failed")["reply"] == "ok"
    lease = second.join()["lease"]
    assert second.leave("--lease", lease)["reply"] == "ok"
    assert second.ping(lease)["reason"] == "left"
    assert third.join()["attempt"] == 3
    assert first.leave()["reply"] == "ok"


def test_tickets_and_leases_serve_only_their_device(server: Server) -> None:
    server.api.open("keyboard", demand=2)
    owner, other = server.device(1), server.device(2)
    assert other.accept(owner.offer()["ticket"])["reason"] == "ticket"
    assert other.ping(owner.join()["lease"])["reason"] == "unknown"


def test_a_gang_holds_until_it_is_whole(server: Server) -> None:
    server.api.open("pair", demand=2, gang_size=2)
    first, second = server.device(1), server.device(2)
    held = first.take_seat()
    assert held["reply"] == "hold" and held["retry_after"] > 0
    assert {second.join()["rank"], first.ping(held["lease"])["rank"]} == {0, 1}


@pytest.mark.parametrize("mode", ["online", "offline"])
def test_join_gets_past_private_constraints_that_it_fails(
        musterd: Callable[..., Server], mode: str) -> None:
    server = musterd(mode=mode, tick="20ms")
    server.api.open("picky", demand=1, priority=2, private_constraint={"dataset_size": 500})
    server.api.open("native", demand=1, priority=1, runtime="jvm")
    job = server.api.open("easy", demand=1, runtime="wasm",
                          private_constraint={"dataset_size": 100})
    task = server.device(1).join("--private", "dataset_size=200", "--runtime", "WASM")
    assert task["job"] == job["id"]


def test_the_cursor_shows_the_jobs_that_did_not_fit(server: Server) -> None:
    long = " ".join(f"@attribute_number_{i}:[1 2]" for i in range(20))
    jobs = [server.api.open(f"job-{i}", demand=100, private_constraint=long) for i in range(2)]
    device = server.device(1)
    page = wait_until(lambda: (reply := device.checkin()).get("cursor") and reply, "two jobs")
    offers = page["offers"] + device.checkin("--cursor", page["cursor"])["offers"]
    assert [offer["job"] for offer in offers] == [job["id"] for job in jobs]


def test_a_device_that_cannot_stay_is_matched_at_once(musterd: Callable[..., Server]) -> None:
    server = musterd(mode="offline")
    server.api.open("keyboard", demand=1)
    assert server.device(1).take_seat("--stay", 0)["reply"] == "assign"
    assert server.api.stats()["waiting"] == 0


def test_join_fails_without_a_task_and_leaves_no_seat_held(server: Server) -> None:
    server.api.open("pair", demand=2, gang_size=2)
    joined = run("musterctl", *server.device(1).arguments("join", "--timeout", 3), status=1)
    assert "no whole gang" in joined.stderr
    wait_until(lambda: server.api.round("pair")["held"] == 0, "the seat to be given up")


def test_output_for_people_cannot_steer_the_terminal(server: Server) -> None:
    server.api.open("keyboard", demand=1, payload="one\n\x1b[2Jtwo")
    printed = server.ctl("device", "join", "--id", 7).stdout
    fields = dict(line.split(maxsplit=1) for line in printed.splitlines() if " " in line.strip())
    assert fields["reply"] == "assign"
    assert fields["device"] == str(uuid.UUID(int=7))
    assert fields["payload"] == r'"one\n\u001B[2Jtwo"'


@pytest.mark.parametrize("verb", ["checkin", "join"])
def test_an_attribute_that_the_server_lacks_is_named(server: Server, verb: str) -> None:
    error = server.ctl("device", verb, "--attr", "rma=8", status=2).stderr
    assert "'rma'" in error and "cpu_f, ram" in error


@pytest.mark.parametrize("verb", ["checkin", "join"])
def test_silence_is_a_failure(verb: str) -> None:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        result = run("musterctl", "device", verb, "--server", address, "--timeout", "300ms",
                     status=1)
    assert f"no reply from {address}" in result.stderr


def test_a_lost_request_is_repeated_and_a_refusal_is_a_reply() -> None:
    def refuse_the_second() -> None:
        peer.recvfrom(2048)
        request, sender = peer.recvfrom(2048)
        peer.sendto(b"\xb5\x02\xff" + request[3:32] + bytes([1, 2, 2]), sender)

    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as peer:
        peer.bind(("127.0.0.1", 0))
        peer.settimeout(30)
        thread = threading.Thread(target=refuse_the_second)
        thread.start()
        reply = run_json("musterctl", "device", "checkin", "--timeout", 30,
                         "--server", f"127.0.0.1:{peer.getsockname()[1]}")
        thread.join()
    assert (reply["reply"], reply["reason"]) == ("refused", "version")


WRONG_USAGE = {
    "dance": 'unknown command "dance"',
    "checkin --attr ram": "NAME=VALUE",
    "checkin --attr ram=1 --attr RAM=2": "twice",
    "checkin --attr ram=1 cpu_f=2": '"cpu_f=2" is one word too many',
    "checkin --private size=1": "--private",
    "checkin --id seven": "--id",
    "checkin --stay soon": "--stay",
    "checkin --timeout 0": "--timeout",
    "checkin --key secret": "--key needs --id",
    "checkin --id 1 --key secret": "not a device's key",
    "checkin --server 127.0.0.1:port": "HOST:PORT",
    "accept --id 1": "--ticket is needed",
    "accept --id 1 --ticket abc": "not a ticket",
    "ping --id 1 --lease abc": "not a lease",
    "report --id 1": "--lease is needed",
    "leave": "--id is needed",
}


def test_wrong_usage_is_explained_and_sends_nothing(server: Server) -> None:
    for arguments, complaint in WRONG_USAGE.items():
        result = server.ctl("device", *arguments.split(), status=2)
        assert complaint in result.stderr and result.stdout == "", arguments
    assert server.api.stats()["received"] == 0
