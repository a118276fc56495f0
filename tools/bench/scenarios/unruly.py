"""Fleets with devices that loop, lie, sleep, fail or vanish, against fleets without them"""

import json
import sys
import time
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from statistics import mean
from typing import Any, Iterator, Sequence

from bench.measure import Bench, Figure, ratios
from bench.traffic import free_udp_address
from launch.build import BUILD, MUSTER_GEN, MUSTERD
from launch.child import Child, run_json
from launch.server import Server, serving

SIM = BUILD / "tools/sim/muster-sim"
PROGRAMS = [SIM, MUSTERD, MUSTER_GEN]

MODES = ("online", "offline")
KINDS = ("timers", "loop", "greedy", "lie", "fail", "vanish")

# The value of --unruly for each fleet.
GOOD = "timers=0"
ON_TIMERS = "timers=100%"
ONE_LOOPS = "loop=1"
ONE_PERCENT = {kind: f"{kind}=1%" for kind in KINDS}
ONE_PERCENT["all"] = ",".join(ONE_PERCENT.values())

# How many times longer than online a round may take to fill offline.
FILLING_TARGETS = (("obeying", GOOD, 2), ("on timers", ON_TIMERS, 1.2))

DEVICES = 2000
ALWAYS_THERE = ("--fleet", DEVICES, "--presence", "100%")
FAST_LOOP = ("--loop-rate", 10_000)

# Conditions that 60%, 38% and 7% of the synthetic fleet meet.
COMMON, GOOD_PHONES, SCARCE = {"ram": 6}, {"ram": 8}, {"ram": 16}

Job = dict[str, object]


@dataclass(frozen=True)
class Simulation:
    jobs: Sequence[Job]
    flags: Sequence[object]
    until: int  # seconds. What is unfinished by then counts as finishing then

    def run(self, bench: Bench, mode: str, unruly: str) -> list[Any]:
        """A result for each seed."""
        path = bench.folder / "jobs.json"
        path.write_text(json.dumps(self.jobs))
        return [run_json(SIM, "--jobs", path, "--mode", mode, "--unruly", unruly, "--seed", seed,
                         "--until", self.until, "--detail", *self.flags, timeout=1800)[0]
                for seed in range(1, bench.pairs + 1)]

    def mean_completion(self, result: Any) -> float:
        return float(mean(self.until - job["arrival"] if job["jct"] is None else job["jct"]
                          for job in result["jobs"]))

    def first_fill(self, job: Any) -> float:
        filled = job["round_times"][0]["filled"]
        return float((self.until if filled is None else filled) - job["arrival"])


def training(name: str, demand: int, rounds: int, work: str, **keys: object) -> Job:
    return {"name": name, "demand": demand, "total_round": rounds, "work": work,
            "over_selection": 1.3, "exec_timeout": "1m"} | keys


LIGHT_JOBS: list[Job] = [
    training("wide", 100, 2, "300ms", cooldown="1m"),
    training("common", 50, 2, "300ms", cooldown="1m", public_constraint=COMMON),
    training("scarce", 20, 2, "300ms", cooldown="1m", public_constraint=SCARCE),
    {"name": "farm", "demand": 100, "work": "100ms", "reuse": True, "max_attempts": 3},
    {"name": "gang", "demand": 16, "gang_size": 8, "total_round": 2, "work": "300ms",
     "public_constraint": GOOD_PHONES},
]

# Devices are plentiful and tasks short, so completion times show how soon rounds fill.
LIGHT = Simulation([
    job | {"name": f"{job['name']}-{i}", "arrival": 4 * i} for i, job in enumerate(LIGHT_JOBS * 6)
], ALWAYS_THERE, until=300)

# Jobs want more devices than are there, so completion times show the policy's estimates.
BUSY = Simulation([
    training(f"job-{i}", (300, 100, 40)[i % 3], (3, 8, 5, 12)[i % 4], ("4s", "8s")[i % 2],
             public_constraint=("*", COMMON, "*", GOOD_PHONES, COMMON)[i % 5], arrival=4 * i)
    for i in range(12)
], ("--fleet", DEVICES, "--day", "10m", "--policies", "thrift"), until=900)

WEIGHTS = {"a": 1, "b": 1, "c": 2}
RESOURCES = ["cpu_f", "ram"]

# Each tenant could use the whole fleet.
SHARING = Simulation([
    {"name": tenant, "tenant": tenant, "demand": 100_000, "reuse": True, "work": "10s"}
    for tenant in WEIGHTS
], ("--fleet", 1000, "--presence", "100%"), until=90)
SHARES_FROM = 30  # seconds

# Each round opens on a fleet that has been idle for a while.
ROUND_SIZES = (20, 200, 1000)
ROUND_GAP = 120  # seconds
NEW_ROUNDS = Simulation([
    {"name": f"round-{i}", "demand": demand, "work": "5s", "arrival": ROUND_GAP * i}
    for i, demand in enumerate(ROUND_SIZES * 3)
], ALWAYS_THERE, until=ROUND_GAP * len(ROUND_SIZES) * 3)

# The scarce job needs nine in ten of its devices. One that goes to the wide job is lost to it.
SCARCE_ALONE = Simulation([
    {"name": "scarce", "demand": 130, "work": "1h", "public_constraint": SCARCE},
], (*ALWAYS_THERE, "--policies", "irs"), until=180)
SCARCE_BESIDE_WIDE = replace(SCARCE_ALONE, jobs=[
    {"name": "wide", "demand": 1500, "work": "1h"}, *SCARCE_ALONE.jobs])


def completion(bench: Bench, mode: str) -> Iterator[Figure]:
    for name, simulation in ("light", LIGHT), ("busy", BUSY):
        def times(unruly: str) -> list[float]:
            return list(map(simulation.mean_completion, simulation.run(bench, mode, unruly)))

        good = times(GOOD)
        yield Figure(f"{mode}, {name}: mean completion time", good, "s")
        for kind, unruly in ONE_PERCENT.items():
            yield Figure(f"{mode}, {name}: with {kind} / without", ratios(times(unruly), good),
                         at_most=1.1)


def seat_shares(timeline: list[Any]) -> list[float]:
    return [timeline[-1]["seat_time"][tenant] - timeline[0]["seat_time"][tenant]
            for tenant in WEIGHTS]


def dominant_shares(timeline: list[Any]) -> list[float]:
    """By what the devices really have. Nearly all of them are at work, so that is the whole."""
    def used(name: str, *tenants: str) -> float:
        return sum(float(moment["resources"][tenant][name])
                   for moment in timeline for tenant in tenants)

    return [max(used(name, tenant) / used(name, *WEIGHTS) for name in RESOURCES)
            for tenant in WEIGHTS]


def worst_error(got: list[float]) -> float:
    """By how many percent of its due any tenant's share is off."""
    each = sum(got) / sum(WEIGHTS.values())
    return max(100 * abs(share / (each * weight) - 1)
               for share, weight in zip(got, WEIGHTS.values()))


def shares(bench: Bench, mode: str) -> Iterator[Figure]:
    config = bench.folder / "drf.json"
    simulation = replace(SHARING, flags=(*SHARING.flags, "--config", config))
    fleets = {"none": GOOD} | ONE_PERCENT
    for what, resources, measure, kinds in (
            ("resources", RESOURCES, dominant_shares, list(fleets)),
            ("seats", [], seat_shares, ["none", "all"])):
        drf: dict[str, object] = {"name": "drf", "weights": WEIGHTS}
        if resources:
            drf["resources"] = resources
        config.write_text(json.dumps({"policies": [drf]}))
        for kind in kinds:
            timelines = ([moment for moment in result["timeline"] if moment["time"] >= SHARES_FROM]
                         for result in simulation.run(bench, mode, fleets[kind]))
            yield Figure(f"{mode}, drf by {what}: worst share off by, with {kind}",
                         [worst_error(measure(each)) for each in timelines], "%", at_most=5)


def filling(bench: Bench) -> Iterator[Figure]:
    def fills(results: list[Any], size: int) -> list[float]:
        return [mean(NEW_ROUNDS.first_fill(job) for job in result["jobs"] if job["demand"] == size)
                for result in results]

    for name, unruly, most in FILLING_TARGETS:
        online, offline = (NEW_ROUNDS.run(bench, mode, unruly) for mode in MODES)
        for size in ROUND_SIZES:
            yield Figure(f"{name}: {size} seats fill online in", fills(online, size), "s")
            yield Figure(f"{name}: {size} seats, offline / online",
                         ratios(fills(offline, size), fills(online, size)), at_most=most)


def scarce(bench: Bench) -> Iterator[Figure]:
    def fills(simulation: Simulation, mode: str, unruly: str) -> list[float]:
        return [simulation.first_fill(result["jobs"][-1])
                for result in simulation.run(bench, mode, unruly)]

    for name, unruly, most in FILLING_TARGETS:
        alone = fills(SCARCE_ALONE, "online", unruly)
        yield Figure(f"{name}: a scarce job, alone and online, fills in", alone, "s")
        yield Figure(f"{name}: offline beside a wide job / that",
                     ratios(fills(SCARCE_BESIDE_WIDE, "offline", unruly), alone), at_most=most)


class LiveFleet:
    """A real musterd under muster-gen, on loopback."""

    SEATS = 200
    WARM_UP = 30  # seconds, in which the waiting room fills with devices on timers
    REST = 8  # after a round, until every device that obeys is back at the idle pace
    GIVE_UP = 30

    def __init__(self, stack: ExitStack, bench: Bench, mode: str, unruly: str) -> None:
        address = free_udp_address()
        self._server: Server = stack.enter_context(
            serving(bench.folder / f"{mode}-{unruly}", {"listen": address, "mode": mode}))
        self._generator = stack.enter_context(Child(
            MUSTER_GEN, "fleet", "--server", address, *ALWAYS_THERE, "--unruly", unruly,
            *FAST_LOOP, "--work", "500ms"))
        # Nothing is confirmed, so a round stays open until it is ended.
        self._server.request("POST", "/v1/jobs",
                             {"name": "job", "demand": self.SEATS, "confirm": "owner"})
        self._rounds = count(1)
        self._ready = time.monotonic() + self.WARM_UP

    def fill_round(self) -> float:
        time.sleep(max(self._ready - time.monotonic(), 0))
        path = f"/v1/jobs/job/rounds/{next(self._rounds)}"
        self._server.request("PUT", path, {})
        while (now := self._server.request("GET", path))["waited"] == now["age"] < self.GIVE_UP:
            self._generator.check_running(seconds=0.25)
        self._server.request("DELETE", path)
        self._ready = time.monotonic() + self.REST
        return float(now["waited"])


def loopback(bench: Bench) -> Iterator[Figure]:
    """The servers run side by side, so that they rest at once. Their rounds take turns."""
    cases = [("online", GOOD), ("online", ONE_LOOPS), ("offline", GOOD),
             ("online", ON_TIMERS), ("offline", ON_TIMERS)]
    with ExitStack() as stack:
        online, looping, offline, timers_online, timers_offline = bench.interleave(
            *(LiveFleet(stack, bench, *case).fill_round for case in cases))
    yield Figure("loopback, obeying: a round fills online in", online, "s")
    yield Figure("loopback: with one device that loops / without", ratios(looping, online),
                 at_most=1.1)
    yield Figure("loopback, obeying: offline / online", ratios(offline, online), at_most=2)
    yield Figure("loopback, on timers: a round fills online in", timers_online, "s")
    yield Figure("loopback, on timers: offline / online", ratios(timers_offline, timers_online),
                 at_most=1.2)


def run(bench: Bench) -> list[Figure]:
    parts = {(part.__name__, mode): partial(part, bench, mode)
             for part in (completion, shares) for mode in MODES}
    parts |= {(part.__name__, ""): partial(part, bench) for part in (filling, scarce, loopback)}
    figures: list[Figure] = []
    for words, part in parts.items():
        if bench.wants(*words):
            print(" ", *words, file=sys.stderr, flush=True)
            figures += part()
    return figures
