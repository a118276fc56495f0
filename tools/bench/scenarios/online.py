"""1,000 open jobs of distinct conditions, with most check-ins drawing an offer"""

from bench.measure import Bench, Figure
from bench.traffic import TRAFFIC_PROGRAMS, Traffic, online_figures

PROGRAMS = TRAFFIC_PROGRAMS


def run(bench: Bench) -> list[Figure]:
    traffic = Traffic(bench)
    traffic.open_jobs()
    testpmd, memif = bench.interleave(traffic.testpmd, traffic.run_online)
    return online_figures(memif, testpmd, at_least=0.7)
