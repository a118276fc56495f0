"""As online, with 10,000 jobs"""

from bench.measure import Bench, Figure
from bench.traffic import TRAFFIC_PROGRAMS, Traffic, online_figures

PROGRAMS = TRAFFIC_PROGRAMS


def run(bench: Bench) -> list[Figure]:
    traffic = Traffic(bench, jobs=10_000)
    traffic.open_jobs()
    testpmd, memif = bench.interleave(traffic.testpmd, traffic.run_online)
    return online_figures(memif, testpmd, at_least=0.5)
