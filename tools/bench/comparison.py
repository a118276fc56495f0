"""Runs Venn's experiment in muster-sim, and prints the tables of docs/simulator.md."""

import argparse
import hashlib
import heapq
import json
import math
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import mean
from typing import Any, Sequence

from bench.scenarios.sim import SHAPES, SIM
from launch.build import build
from launch.child import run_json

PUBLISHED = "irs:scope=round"
GUARDED = "thrift:max_slowdown=3"
RIVALS = ("irs", "srsf")
ALL = ("random", "fifo", "srsf:scope=round", "srsf", PUBLISHED, "irs", f"{PUBLISHED},tiers",
       "thrift", GUARDED)
WITH_DROPOUTS = ("fifo", PUBLISHED, *RIVALS, "thrift", GUARDED)
GUARD_BOUNDS = (1.5, 2, 3, 5, None)

Result = dict[str, Any]


@dataclass(frozen=True)
class Experiment:
    options: argparse.Namespace

    def run(self, workload: str, seed: int, dropout: float, stack: str) -> Result:
        options = self.options
        flags = ["--shapes", options.shapes, "--workload", workload, "--seed", seed,
                 "--dropout", dropout, "--policies", stack, "--rate", options.rate,
                 "--scale", options.scale, "--mode", options.mode,
                 *(["--devices", options.devices] if options.devices else [])]
        kept = options.keep / f"{hashlib.sha256(repr(flags).encode()).hexdigest()[:16]}.json"
        if not kept.exists():
            print(workload, seed, dropout, stack, file=sys.stderr)
            kept.write_text(json.dumps(run_json(SIM, *flags, timeout=24 * 3600)))
        return dict(json.loads(kept.read_text())[0])

    def runs(self, workload: str, dropout: float, stack: str) -> list[Result]:
        with ThreadPoolExecutor(self.options.threads) as pool:
            return list(pool.map(lambda seed: self.run(workload, seed, dropout, stack),
                                 range(1, self.options.seeds + 1)))

    def means(self, workload: str, dropout: float, stack: str) -> list[float]:
        return [result["mean_jct"] for result in self.runs(workload, dropout, stack)]

    def worst_slowdown(self, workload: str, dropout: float, stack: str) -> float:
        pairs = zip(*(self.runs(workload, dropout, each) for each in (stack, "fifo")))
        return float(max(job["jct"] / base["jct"] for result, fifo in pairs
                         for job, base in zip(result["jobs"], fifo["jobs"])))


def lower_bound(result: Result, rate: float) -> float:
    """The mean JCT if tasks took no time, no seat were spare, and every job could use all the
    devices of the widest condition. Then the least remaining work first is optimal."""
    speed = rate * max(job["share"] for job in result["jobs"])
    jobs = sorted((job["arrival"], job["rounds"] * job["demand"] / speed)
                  for job in result["jobs"])
    queue: list[tuple[float, float]] = []
    now = total = 0.0
    for arrival, work in [*jobs, (math.inf, 0.0)]:
        while queue and now + queue[0][0] <= arrival:
            left, since = heapq.heappop(queue)
            now += left
            total += now - since
        if queue:
            heapq.heapreplace(queue, (queue[0][0] - (arrival - now), queue[0][1]))
        now = arrival
        heapq.heappush(queue, (work, arrival))
    return total / len(jobs)


def spread(values: Sequence[float]) -> str:
    return f"{mean(values):.2f} ({min(values):.2f}-{max(values):.2f})"


def speed_up(slow: Sequence[float], fast: Sequence[float]) -> str:
    return spread([a / b for a, b in zip(slow, fast, strict=True)])


def print_table(title: str, heading: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    lines = [heading, ["---"] * len(heading), *rows]
    print(title, "", *(f"| {' | '.join(line)} |" for line in lines), "", sep="\n", flush=True)


def against_random(experiment: Experiment, workloads: Sequence[str]) -> None:
    base = {name: experiment.means(name, 0, "random") for name in workloads}
    rows = [[f"`{stack}`", *(speed_up(base[name], experiment.means(name, 0, stack))
                             for name in workloads)] for stack in ALL[1:]]
    rows.append(["No policy can pass", *(
        speed_up(base[name], [lower_bound(result, experiment.options.rate)
                              for result in experiment.runs(name, 0, "random")])
        for name in workloads)])
    print_table("Speed-up of the mean JCT over random:", ["", *workloads], rows)


def thrift_column(experiment: Experiment, workload: str, dropout: float) -> list[str]:
    means = {stack: experiment.means(workload, dropout, stack) for stack in WITH_DROPOUTS}
    best_rival = [min(pair) for pair in zip(*(means[stack] for stack in RIVALS))]

    def worst_slowdown(stack: str) -> str:
        return f"{experiment.worst_slowdown(workload, dropout, stack):.2f}"

    return [speed_up(means[PUBLISHED], means["thrift"]), speed_up(best_rival, means["thrift"]),
            worst_slowdown("thrift"), speed_up(means[PUBLISHED], means[GUARDED]),
            worst_slowdown(GUARDED)]


def thrift_against_rivals(experiment: Experiment, workloads: Sequence[str], dropout: float) -> None:
    titles = [f"Speed-up over `{PUBLISHED}`", "Over the better of `irs` and `srsf`",
              "Worst slowdown against `fifo`", f"With the guard: over `{PUBLISHED}`",
              "With the guard: worst slowdown"]
    columns = [thrift_column(experiment, name, dropout) for name in workloads]
    print_table(f"thrift, with {dropout:.0%} dropouts:", ["", *workloads],
                list(zip(titles, *columns)))


def chart_guard(experiment: Experiment, workloads: Sequence[str], path: Path) -> None:
    from bench.guard_chart import Setting, draw  # Only this needs matplotlib.

    def measure(bound: float | None) -> Setting:
        stack = "thrift" if bound is None else f"thrift:max_slowdown={bound}"
        speed_ups = [slow / fast for name in workloads for slow, fast in zip(
            experiment.means(name, 0, PUBLISHED), experiment.means(name, 0, stack))]
        return Setting(bound, speed_ups,
                       max(experiment.worst_slowdown(name, 0, stack) for name in workloads))

    draw([measure(bound) for bound in GUARD_BOUNDS], PUBLISHED, path)


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/bench/experiment", description=__doc__)
    add = parser.add_argument
    add("keep", metavar="FOLDER", type=Path, help="for each run's JSON, which is then reused")
    add("--shapes", metavar="FILE", default=str(SHAPES), help="default: tools/bench/shapes.csv")
    add("--workloads", metavar="A,B", default="mixed,small,large", help="default: %(default)s")
    add("--devices", metavar="FILE", help="default: a synthetic fleet")
    add("--chart", metavar="FILE", type=Path, help="also draw what thrift's guard costs")
    add("--mode", default="offline", choices=("online", "offline"))
    add("--rate", metavar="N", type=float, default=4.0, help="default: %(default)s")
    add("--scale", metavar="X", type=float, default=0.05, help="default: %(default)s")
    add("--seeds", metavar="N", type=int, default=5, help="default: %(default)s")
    add("--threads", metavar="N", type=int, default=2, help="default: %(default)s")
    options = parser.parse_args()
    if min(options.seeds, options.threads) < 1:
        parser.error("--seeds and --threads must be at least 1")
    build([SIM])
    options.keep.mkdir(parents=True, exist_ok=True)

    experiment = Experiment(options)
    workloads = options.workloads.split(",")
    against_random(experiment, workloads)
    for dropout in (0, 0.1):
        thrift_against_rivals(experiment, workloads, dropout)
    if options.chart:
        chart_guard(experiment, workloads, options.chart)
    return 0
