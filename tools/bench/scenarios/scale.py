"""How time and memory grow with the jobs, leases, rounds and tombstones, and a restart's cost"""

import json
import shutil
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Callable

from bench.large_round import fill, settings_for
from bench.many_jobs import with_open_jobs
from bench.measure import Bench, Figure, ratios
from bench.traffic import (TRAFFIC_PROGRAMS, Traffic, await_quiet, await_stats, control_seconds,
                           processor_seconds, reload, resident_bytes, submit)
from bench.workload import NEW_ATTRIBUTES, RANGES
from launch.build import BUILD, MUSTERD
from launch.child import Child
from launch.command import Failure

PLAN = BUILD / "tools/bench/plan"
PROGRAMS = [*TRAFFIC_PROGRAMS, PLAN]

JOBS = 100_000
ROUNDS = 20_000
TOMBSTONES = 4_000
JOBS_AT_ONCE = 100

GROWTH_MAX = 12
RESTART_SHARE_MAX = 1 / 3
# Memory comes in huge pages, so less growth than one cannot be told from none.
HUGE_PAGE = 2 << 20

EAGER: dict[str, Any] = {"pacing": {"idle": "1ms", "wanted": "1ms"}}


@dataclass(frozen=True)
class Restart:
    seconds: float
    processor_seconds: float
    resident: int
    stats: Any


class Scale:
    """Each `with_` method leaves so many in the state folder, and returns the processor time that
    the control thread took for that."""

    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self._traffic = Traffic(bench, jobs=1)
        self._state = bench.folder / "state"

    def _new_musterd(self, **config: Any) -> Any:
        shutil.rmtree(self._state, ignore_errors=True)
        return self._traffic.musterd("socket", state=str(self._state), **config)

    def restart(self, state: Path, program: Path = MUSTERD) -> Restart:
        started = time.monotonic()
        with self._traffic.musterd("socket", state=str(state), program=program) as target:
            return Restart(time.monotonic() - started, processor_seconds(target),
                           resident_bytes(target), target.server.stats())

    def with_jobs(self, count: int) -> float:
        """The time is that of a reload to other attributes, which compiles, ranks and plans all."""
        with with_open_jobs(self._traffic, self._state, count, tick="1h") as target:
            spent = []
            for attributes in NEW_ATTRIBUTES, [*RANGES]:
                await_quiet(target)
                before = control_seconds(target)
                reload(self._bench, target, attributes=attributes)
                await_quiet(target)
                spent.append(control_seconds(target) - before)
            return min(spent)

    def with_leases(self, count: int, program: Path = MUSTERD) -> float:
        with self._new_musterd(program=program, **settings_for("online", count)) as target:
            fill(self._traffic, target, count)
            return control_seconds(target)

    def with_rounds(self, count: int) -> float:
        with (self._new_musterd(**EAGER) as target,
              self._traffic.fleet(target, JOBS_AT_ONCE, "--work", "1ms")):
            submit(target, [{"name": f"job-{number}", "demand": 1, "auto": True,
                             "total_round": count // JOBS_AT_ONCE}
                            for number in range(JOBS_AT_ONCE)])
            await_stats(target, lambda stats: stats["jobs"]["finished"], JOBS_AT_ONCE)
            return control_seconds(target)

    def with_tombstones(self, count: int) -> float:
        """One device serves that many short jobs, and rests from each for an hour."""
        with (self._new_musterd(**EAGER) as target,
              self._traffic.fleet(target, 1, "--work", "0ms")):
            for end in range(JOBS_AT_ONCE, count + 1, JOBS_AT_ONCE):
                submit(target, [{"name": f"job-{number}", "demand": 1, "auto": True,
                                 "total_round": 1, "cooldown": "1h"}
                                for number in range(end - JOBS_AT_ONCE, end)])
                await_stats(target, lambda stats: stats["jobs"]["finished"], end)
            return control_seconds(target)

    def growth(self, what: str, work: str, build: Callable[[int], float],
               count: int) -> list[Figure]:
        """A tenth as many, and then all. Memory is that after a restart, less an empty server's."""
        def least_of_restarts(state: Path) -> tuple[float, int]:
            runs = [self.restart(state) for _ in range(min(self._bench.pairs, 3))]
            return min(run.processor_seconds for run in runs), min(run.resident for run in runs)

        _, idle_bytes = least_of_restarts(self._bench.folder / "empty")
        figures: list[Figure] = []
        for size in count // 10, count:
            spent = build(size)
            seconds, resident = least_of_restarts(self._state)
            figures += [
                Figure(f"{work}, {size:,} {what}", [spent], "s"),
                Figure(f"a restart, {size:,} {what}", [seconds], "s"),
                Figure(f"memory, {size:,} {what}", [max(resident - idle_bytes, HUGE_PAGE) / 1e6],
                       "MB")]
        return [*figures, *(
            Figure(f"{small.name.split(',')[0]}, ten times the {what}", [large.value / small.value],
                   "times", at_most=GROWTH_MAX) for small, large in zip(figures, figures[3:]))]

    def against_baseline(self, baseline: Path) -> list[Figure]:
        """The baseline fills the store. Each build gets a copy, which this one may migrate."""
        leases, ours = self._bench.leases, self._bench.folder / "ours"
        self.with_leases(leases, baseline)
        shutil.copytree(self._state, ours)
        first = self.restart(ours)
        new, old = self._bench.interleave(partial(self.restart, ours),
                                          partial(self.restart, self._state, baseline))
        if any(run.stats["leases"] != leases for run in [first, *new, *old]):
            raise Failure("musterd did not restore every lease")
        figures = [Figure("the first start on the baseline's store", [first.seconds], "s")]
        for name, key in ("until it serves", "seconds"), ("processor time", "processor_seconds"):
            times, base = ([getattr(run, key) for run in runs] for runs in (new, old))
            figures += [Figure(f"a restart with {leases:,} leases, {name}", times, "s"),
                        Figure(f"the baseline's, {name}", base, "s"),
                        Figure(f"musterd / baseline, {name}", ratios(times, base),
                               at_most=round(RESTART_SHARE_MAX, 3))]
        return figures


def plan_alone(count: int) -> list[Figure]:
    with Child(PLAN, count) as child:
        result = json.loads(child.wait())
    return [Figure(f"building a plan, {count:,} jobs", result["ms"], "ms"),
            Figure(f"a plan, {count:,} jobs", [result["bytes"] / 1e6], "MB")]


def run(bench: Bench) -> list[Figure]:
    scale = Scale(bench)
    figures: list[Figure] = []
    if bench.wants("plans"):
        figures += [figure for count in (JOBS // 100, JOBS // 10, JOBS)
                    for figure in plan_alone(count)]
    kinds: list[tuple[str, str, Callable[[int], float], int]] = [
        ("jobs", "a reload", scale.with_jobs, JOBS),
        ("leases", "filling", scale.with_leases, bench.leases),
        ("rounds", "serving", scale.with_rounds, ROUNDS),
        ("tombstones", "serving", scale.with_tombstones, TOMBSTONES)]
    for what, work, build, count in kinds:
        if bench.wants(what):
            figures += scale.growth(what, work, build, count)
    if bench.baseline is not None and bench.wants("restart"):
        figures += scale.against_baseline(bench.baseline)
    return figures
