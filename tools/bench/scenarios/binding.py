"""Binding 10,000 seats, with one million and with ten million devices waiting"""

import json
from functools import partial
from statistics import median
from typing import Any

from bench.measure import Bench, Figure, ratios
from launch.build import BUILD
from launch.child import Child

PROGRAM = BUILD / "tools/bench/binding"
PROGRAMS = [PROGRAM]


def bind(waiting: int) -> Any:
    with Child(PROGRAM, waiting) as child:
        return json.loads(child.wait(timeout=600))


def run(bench: Bench) -> list[Figure]:
    runs = bench.interleave(partial(bind, 1_000_000), partial(bind, 10_000_000))
    few, many = ([median(result["ms"]) for result in results] for results in runs)
    return [
        Figure("1 million waiting", few, "ms"),
        Figure("10 million waiting", many, "ms"),
        Figure("10 million / 1 million", ratios(many, few), at_most=2),
        Figure("waiting, by the core's count", [result["waiting"] for result in runs[1]],
               "devices"),
    ]
