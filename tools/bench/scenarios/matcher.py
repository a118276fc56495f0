"""The match index against DPDK's rte_acl, on the conditions and devices of online and online-10k"""

import json

from bench.measure import Bench, Figure, ratios
from bench.workload import make_workload
from launch.build import BUILD
from launch.child import Child

PROGRAM = BUILD / "tools/bench/matcher"
PROGRAMS = [PROGRAM]

JOBS = {"1k": 1_000, "10k": 10_000}
# The boxes in one of rte_acl's contexts: the most that fit, since fewer are slower.
RUN_LENGTH = 127


def compare(bench: Bench, jobs: int) -> list[Figure]:
    workload = make_workload(bench.folder, jobs=jobs)
    conditions = bench.folder / "conditions"
    conditions.write_text("\n".join(workload.conditions))
    with Child(PROGRAM, workload.devices_file, conditions, RUN_LENGTH, bench.pairs,
               round(bench.seconds * 1000)) as child:
        result = json.loads(child.wait(timeout=120 + 4 * bench.pairs * (bench.seconds + 1)))
    index, peer, ns = result["index"], result["peer"], result["ns"]
    return [
        Figure(f"{jobs:,} jobs: the match index", ns["index"], "ns"),
        Figure(f"  rte_acl: {peer['method']}, bursts of {peer['burst']}", ns["peer"], "ns"),
        Figure("  the index's rate / rte_acl's", ratios(ns["peer"], ns["index"]), at_least=1),
        Figure("  with rte_acl's ranks given free", ratios(ns["tries"], ns["index"]), at_least=1),
        Figure("  building the plan", index["build_ms"], "ms"),
        Figure("  building the tries", peer["build_ms"], "ms"),
        Figure("  the plan", [index["bytes"] / 1e6], "MB"),
        Figure("  the tries", [peer["bytes"] / 1e6], "MB"),
    ]


def run(bench: Bench) -> list[Figure]:
    return [figure for word, jobs in JOBS.items() if bench.wants(word)
            for figure in compare(bench, jobs)]
