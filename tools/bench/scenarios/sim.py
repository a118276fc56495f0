"""One full run of muster-sim: 50 jobs under thrift, at 4 devices a second"""

import resource
from pathlib import Path

from bench.measure import Bench, Figure
from launch.build import BUILD
from launch.child import run_json

SIM = BUILD / "tools/sim/muster-sim"
PROGRAMS = [SIM]
SHAPES = Path(__file__).resolve().parents[1] / "shapes.csv"


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run(bench: Bench) -> list[Figure]:
    before = cpu_seconds()
    [result] = run_json(SIM, "--shapes", SHAPES, "--workload", "mixed", "--rate", 4,
                        "--policies", "thrift", timeout=1800)
    seconds = cpu_seconds() - before
    return [
        Figure("arrivals", [result["arrivals"]]),
        Figure("processor time", [seconds], "s", at_most=60),
        Figure("for each arrival", [seconds / result["arrivals"] * 1e6], "us"),
    ]
