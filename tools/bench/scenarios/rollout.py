"""A rollout to five million devices, once each: its memory and its longest step"""

import json

from bench.measure import Bench, Figure
from launch.build import BUILD
from launch.child import Child

PROGRAM = BUILD / "tools/bench/rollout"
PROGRAMS = [PROGRAM]

DEVICES = 5_000_000


def run(bench: Bench) -> list[Figure]:
    with Child(PROGRAM, DEVICES) as child:
        result = json.loads(child.wait(timeout=600))
    return [
        Figure("resident, for each device done", [result["resident"] / DEVICES], "bytes",
               at_most=48),
        Figure("by the server's own count", [result["counted"] / DEVICES], "bytes"),
        Figure("longest step", [result["longest_ms"]], "ms", at_most=50),
    ]
