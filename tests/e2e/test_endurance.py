"""The stated limits and the soak. They take minutes and gigabytes, so they need MUSTER_LONG=1."""

import json
import re
import signal
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count
from random import randbytes

import pytest

from harness import LONG, wait_until

pytestmark = pytest.mark.skipif(not LONG, reason="set MUSTER_LONG=1")

MIB = 1 << 20


def submit_many(server, numbers):
    connection = server.api.connect()
    for number in numbers:
        job = {"name": f"job-{number}", "demand": 1000, "exec_timeout": "9h", "total_round": 1,
               "auto": number % 10 == 0, "public_constraint": {"ram": number % 97 / 1000}}
        connection.request("POST", "/v1/jobs", json.dumps(job))
        response = connection.getresponse()
        assert (response.status, response.read())[0] == 201


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def multiply_the_lease(path, seats):
    """Fills that many seats of each round. Ten million emulated holders would need more cores for
    their pings alone."""
    with closing(sqlite3.connect(path)) as database, database:
        [[model]] = database.execute("SELECT details FROM leases")
        number = rb"[\x80-\xff]*[\0-\x7f]"
        # What lies between these is the device; and the job, the round and the seat.
        secret, address, rest = re.fullmatch(
            b"(%s).{16}(.{16})(?:%s){3}(.*)" % (number, number), model, re.DOTALL).groups()
        rounds = database.execute("SELECT job, number FROM rounds").fetchall()
        database.execute("DELETE FROM leases")
        database.executemany("INSERT INTO leases VALUES (NULL, ?)", (
            [secret + randbytes(16) + address + varint(job) + varint(round_) + varint(seat) + rest]
            for job, round_ in rounds for seat in range(seats)))
        database.execute("UPDATE server SET next_lease = (SELECT max(serial) + 1 FROM leases)")


def test_100000_jobs_10000_open_rounds_and_10_million_leases(musterd, tmp_path):
    server = musterd(pacing={"wanted": "1s"})
    devices = tmp_path / "devices.csv"
    devices.write_text("ram\n8\n")
    began = time.monotonic()
    with ThreadPoolExecutor(64) as pool:
        list(pool.map(lambda first: submit_many(server, range(first, 100000, 64)), range(64)))
    assert server.api.stats()["jobs"] == {"idle": 90000, "active": 10000, "finished": 0}
    print(f"jobs: {time.monotonic() - began:.0f} s, {server.resident_bytes() // MIB} MiB")

    server.device(1, ram=8).take_seat()
    server.stop()
    multiply_the_lease(server.state / "muster.db", 990)
    began = time.monotonic()
    server.start(timeout=900)
    print(f"start: {time.monotonic() - began:.0f} s")

    fleet = server.gen("fleet", "--devices", devices, "--count", 110000, "--work", "2h",
                       "--duration", "1h")
    wait_until(lambda: time.sleep(1) or server.api.stats()["leases"] == 10000000, timeout=900)
    fleet.kill()
    stored = (server.state / "muster.db").stat().st_size
    print(f"leases: {server.resident_bytes() // MIB} MiB resident, {stored // MIB} MiB stored")
    server.kill()


@pytest.mark.parametrize("mode", ["online", "offline"])
def test_memory_and_the_store_are_flat_while_jobs_and_devices_churn(musterd, mode):
    server = musterd(mode=mode, keep={"seats": "30s", "jobs": "30s", "audit": "30s"},
                     waiting_room={"capacity": 20000}, policies=["priority", "drf", "gang"])
    server.gen("fleet", "--count", 5000, "--work", "1s", "--dropout", 0.05, "--loss", 0.01,
               "--duplicate", 0.01, "--duration", "11m")
    strangers = server.gen("flood", "--count", 10000000, "--rate", 500, "--duration", "11m")
    began = time.monotonic()
    samples = []

    for number in count():
        if time.monotonic() - began > 600:
            break
        server.api.submit(f"job-{number}", demand=40, total_round=3, auto=True, exec_timeout="5s",
                          tenant=f"tenant-{number // 10}", gang_size=1 + 3 * (number % 4 == 0),
                          public_constraint={"ram": number % 5})
        if number >= 40:
            server.api.delete(f"/v1/jobs/job-{number - 40}")
        if number % 100 == 0:
            server.reload(tick=f"{100 + number % 200}ms")
        samples.append((server.resident_bytes(), (server.state / "muster.db").stat().st_size))
        time.sleep(max(0, began + number / 2 - time.monotonic()))
    strangers.signal(signal.SIGINT)

    stats = server.api.stats()
    print(mode, number, "jobs", stats["checkins"], "check-ins", stats["seats"])
    print("MiB by minute:", [[round(size / MIB, 1) for size in row] for row in samples[119::120]])
    assert stats["seats"]["reported"] > 20 * number
    fifth = len(samples) // 5
    for series in zip(*samples):
        assert max(series[-fifth:]) <= 1.05 * max(series[2 * fifth:3 * fifth])
