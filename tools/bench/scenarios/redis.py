"""The matching of online, done by a Lua script over a sorted set in Redis, pipelined"""

import itertools
import re
import socket
import struct
import time
from functools import partial
from pathlib import Path

from bench.measure import Bench, Figure, ratios
from bench.traffic import TRAFFIC_PROGRAMS, Traffic
from launch.child import PATIENCE, Child
from launch.command import Failure

PROGRAMS = TRAFFIC_PROGRAMS

SCRIPT = Path(__file__).parent.parent / "match.lua"
PIPELINE = 500

# Debian's redis-server is a link to this program, and its own package would start a daemon.
REDIS = Path("/usr/bin/redis-check-rdb")


def command(*words: object) -> bytes:
    parts = [word if isinstance(word, bytes) else str(word).encode() for word in words]
    return b"*%d\r\n" % len(parts) + b"".join(b"$%d\r\n%s\r\n" % (len(p), p) for p in parts)


def exchange(link: socket.socket, commands: bytes, lines: int) -> list[bytes]:
    link.sendall(commands)
    replies = b""
    while replies.count(b"\n") < lines:
        replies += (more := link.recv(1 << 16))
        if not more or replies.startswith(b"-"):
            raise Failure(f"Redis failed: {replies.decode(errors='replace')}")
    return replies.split()


class Redis:
    def __init__(self, bench: Bench, traffic: Traffic) -> None:
        self._bench = bench
        self._cpu = traffic.worker_cpu
        self._program = bench.folder / "redis-server"
        self._program.symlink_to(REDIS)
        self._bounds = [[float(bound) for pair in re.findall(r"\[(\S+) (\S+)\]", condition)
                         for bound in pair] for condition in traffic.workload.conditions]
        rows = traffic.workload.devices_file.read_text().split()[1:]
        self._devices = [row.split(",") for row in rows]

    def _load(self, link: socket.socket) -> None:
        exchange(link, command("FUNCTION", "LOAD", SCRIPT.read_text()), 2)
        exchange(link, command("SET", "version", 1), 1)
        for rank, bounds in enumerate(self._bounds):
            exchange(link, command("ZADD", "jobs", rank, struct.pack("<9d", rank, *bounds)), 1)

    def _check(self, replies: list[bytes]) -> None:
        for device, reply in zip(self._devices, replies[:100]):
            fits = (rank for rank, bounds in enumerate(self._bounds) if all(
                low <= float(value) <= high
                for value, low, high in zip(device, bounds[::2], bounds[1::2])))
            if int(reply[1:]) != next(fits, -1):
                raise Failure("the Lua script found another job than the best")

    def _flood(self, link: socket.socket, function: str) -> float:
        calls = [command("FCALL", function, 2, "jobs", "version", *row) for row in self._devices]
        batches = [b"".join(calls[at:at + PIPELINE]) for at in range(0, len(calls), PIPELINE)]
        self._check(exchange(link, batches[0], PIPELINE))
        # One batch is always ahead, so that Redis never waits for this client.
        link.sendall(batches[0])
        answered, started = 0, time.monotonic()
        for sent, batch in enumerate(itertools.cycle(batches), start=1):
            link.sendall(batch)
            while answered < sent * PIPELINE:
                answered += link.recv(1 << 16).count(b"\n")
            if time.monotonic() - started > self._bench.seconds:
                break
        return answered / (time.monotonic() - started)

    def run(self, function: str) -> float:
        path = self._bench.folder / "redis.socket"
        with (Child(self._program, "--port", 0, "--unixsocket", path, "--save", "",
                    "--dir", self._bench.folder, cpu=self._cpu) as server,
              socket.socket(socket.AF_UNIX) as link):
            server.await_line("eady to accept connections")
            link.settimeout(PATIENCE)
            link.connect(str(path))
            self._load(link)
            return self._flood(link, function)


def run(bench: Bench) -> list[Figure]:
    traffic = Traffic(bench)
    traffic.open_jobs()
    redis = Redis(bench, traffic)
    online, scan, cached = bench.interleave(
        lambda: traffic.run_online().rate,
        partial(redis.run, "scan"), partial(redis.run, "cached"))
    return [
        Figure("musterd on memif", online, "check-ins/s"),
        Figure("Redis, reading the set", scan, "check-ins/s"),
        Figure("Redis, with a copy kept in Lua", cached, "check-ins/s"),
        Figure("musterd / reading the set", ratios(online, scan), at_least=50),
        Figure("musterd / keeping a copy", ratios(online, cached), at_least=50),
    ]
