"""Nothing open, so that every answer is WAIT"""

from functools import partial

from bench.measure import Bench, Figure
from bench.traffic import TRAFFIC_PROGRAMS, Traffic, against_testpmd

PROGRAMS = TRAFFIC_PROGRAMS


def run(bench: Bench) -> list[Figure]:
    traffic = Traffic(bench)
    testpmd, memif = bench.interleave(traffic.testpmd, partial(traffic.run_musterd, "dpdk"))
    return against_testpmd(memif, testpmd, at_least=0.85)
