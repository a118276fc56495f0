"""Ten million devices in the waiting room, and 1,000 open jobs"""

from contextlib import contextmanager
from typing import Iterator

from bench.measure import Bench, Figure
from bench.traffic import (TRAFFIC_PROGRAMS, Sample, Target, Traffic, against_testpmd,
                           resident_bytes)
from launch.command import Failure

PROGRAMS = TRAFFIC_PROGRAMS

WAITING = 10_000_000
FILL_SECONDS = 4.0


@contextmanager
def full_server(traffic: Traffic, mode: str) -> Iterator[Target]:
    """Every device has checked in, and none lapses while the run lasts."""
    with traffic.musterd("dpdk", mode=mode,
                         waiting_room={"capacity": WAITING, "ttl": "1h"}) as target:
        # A flood starts from the first device, so one that ends too soon is run again, for longer.
        seconds = FILL_SECONDS
        while traffic.flood(target.flags, seconds)["answered"] < WAITING:
            seconds *= 2
            if seconds > 100:
                raise Failure("musterd answers too slowly to fill the waiting room")
        yield target


def bytes_per_device(traffic: Traffic) -> float:
    """What the process holds beyond one in online mode, which keeps nothing about a device."""
    with full_server(traffic, "online") as target:
        without_room = resident_bytes(target)
    with full_server(traffic, "offline") as target:
        return (resident_bytes(target) - without_room) / WAITING


def run(bench: Bench) -> list[Figure]:
    traffic = Traffic(bench, count=WAITING)
    memory = bytes_per_device(traffic)
    waiting: list[float] = []
    resident: list[float] = []

    def run_offline() -> Sample:
        with full_server(traffic, "offline") as target:
            sample = traffic.measure(target)
            waiting.append(target.server.stats()["waiting"])
            resident.append(resident_bytes(target) / 1e6)
            return sample

    traffic.open_jobs()
    testpmd, memif = bench.interleave(traffic.testpmd, run_offline)
    return [
        *against_testpmd(memif, testpmd, at_least=0.5),
        Figure("waiting, by musterd's count", waiting, "devices"),
        Figure("memory for each waiting device", [memory], "bytes", at_most=100),
        Figure("all of musterd, with jobs and bindings", resident, "MB"),
    ]
