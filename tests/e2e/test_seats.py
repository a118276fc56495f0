"""Seats and leases, with real devices on one side and the API on the other."""

import hashlib
import hmac
import signal
import struct
import uuid
from collections import Counter
from pathlib import Path

from harness import wait_until

ROUND = "/v1/jobs/a/rounds/1"


def sockets_with_unread_datagrams(server):
    port = int(server.address.rpartition(":")[2])
    rows = [line.split() for line in Path("/proc/net/udp").read_text().splitlines()[1:]]
    return sum(row[1].endswith(f":{port:04X}") and int(row[4].partition(":")[2], 16) > 0
               for row in rows)


def test_workers_that_race_for_the_last_seat_give_it_once(musterd):
    server = musterd(offer_budget=False, offer_ttl="5m", dataplane={"workers": 4})
    server.api.open("a", demand=1)
    devices = [server.device(number) for number in range(1, 17)]
    tickets = [device.offer()["ticket"] for device in devices]

    server.process.signal(signal.SIGSTOP)
    try:
        accepts = [
            server.spawn("musterctl", *device.arguments("accept", "--ticket", ticket, "--json"))
            for device, ticket in zip(devices, tickets)]
        wait_until(lambda: sockets_with_unread_datagrams(server) >= 2, "ACCEPTs to pile up")
    finally:
        server.process.signal(signal.SIGCONT)

    replies = [accept.json()["reply"] for accept in accepts]
    assert Counter(replies) == {"assign": 1, "gone": 15}
    assert [seat["device"] for seat in server.api.seats("a")] == [
        devices[replies.index("assign")].id]


def test_an_accept_repeated_from_new_ports_takes_one_seat(musterd):
    server = musterd(offer_ttl="5m", dataplane={"workers": 3})
    server.api.open("a", demand=5)
    device = server.device(1)
    ticket = device.offer()["ticket"]

    replies = [device.accept(ticket) for _ in range(6)]

    assert {(reply["reply"], reply["lease"], reply["seat"]) for reply in replies} == {
        ("assign", replies[0]["lease"], replies[0]["seat"])}
    assert server.api.round("a")["running"] == 1


def test_a_job_checks_a_proof_with_its_key_alone(server):
    server.api.submit("other", demand=1)
    job = server.api.open("a", demand=1, endpoint="trainer:8443", payload="v7")
    device = server.device(7)
    assigned = device.take_seat()
    proof = bytes.fromhex(assigned["proof"])
    claim, mac = proof[:-32], proof[-32:]

    def signs(name):
        key = bytes.fromhex(server.ctl_json("job", "key", name)["key"])
        return hmac.digest(key, claim, hashlib.sha256) == mac

    assert signs("a") and not signs("other")
    assert struct.unpack("<BIIII16s", claim) == (1, job["id"], 1, 0, 1, uuid.UUID(device.id).bytes)
    assert (assigned["endpoint"], assigned["payload"]) == ("trainer:8443", "v7")


def test_a_seat_counts_once_its_owner_confirms_it(server):
    server.api.open("a", demand=1, confirm="owner")
    cheat, honest = server.device(1), server.device(2)
    assert cheat.report(cheat.take_seat()["lease"])["reply"] == "ok"
    assert server.api.round("a")["state"] == "open"

    rejection = {"failed": True, "attempt": 1}
    assert server.api.put(f"{ROUND}/seats/0", rejection)["state"] == "free"
    assigned = honest.take_seat()
    assert (assigned["seat"], assigned["attempt"]) == (0, 2)

    server.api.request("PUT", f"{ROUND}/seats/0", rejection)
    assert honest.report(assigned["lease"])["reply"] == "ok", "a repeat must spare attempt 2"
    server.api.put(f"{ROUND}/seats/0")
    assert server.api.round("a")["state"] == "done"


def test_a_sealed_round_gives_no_seat_and_its_leases_run_on(musterd):
    server = musterd(offer_ttl="5m")
    server.api.open("a", demand=3)
    early, late = server.device(1), server.device(2)
    lease = early.take_seat()["lease"]
    ticket = late.offer()["ticket"]

    server.api.patch(ROUND, {"sealed": True})

    assert late.accept(ticket)["reply"] == "gone"
    assert late.checkin()["reply"] == "wait"
    assert early.ping(lease)["reply"] == "assign"
    assert early.report(lease)["reply"] == "ok"
    assert server.api.round("a")["reported"] == 1


def test_a_round_fails_when_a_seat_runs_out_of_attempts(server):
    server.api.open("a", demand=1, max_attempts=2)

    for attempt in (1, 2):
        assert server.api.round("a")["state"] == "open"
        device = server.device(attempt)
        assigned = device.take_seat()
        assert assigned["attempt"] == attempt
        device.report(assigned["lease"], "--failed")

    assert server.api.round("a")["state"] == "failed"
    assert server.api.job("a")["rounds_done"] == 0


def test_a_lease_expires_with_no_traffic_at_all(server):
    server.api.open("a", demand=1, exec_timeout="1s", max_attempts=1)
    device = server.device(1)
    lease = device.take_seat()["lease"]

    assert server.api.get(f"{ROUND}?wait=closed")["state"] == "failed"
    assert device.report(lease)["reply"] == "gone"


def test_a_seat_beyond_a_shrunken_round_can_be_failed(server):
    server.api.open("a", demand=2)
    leases = [server.device(number).take_seat()["lease"] for number in (1, 2)]
    server.api.patch(ROUND, {"demand": 1})

    assert server.api.put(f"{ROUND}/seats/1", {"failed": True})["state"] == "free"

    assert server.device(2).ping(leases[1])["reply"] == "gone"
    assert [seat["state"] for seat in server.api.seats("a")] == ["running"]
