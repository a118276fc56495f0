"""As online, with every check-in and reply authenticated"""

from functools import partial

from bench.measure import Bench, Figure
from bench.traffic import TRAFFIC_PROGRAMS, Traffic, online_figures

PROGRAMS = TRAFFIC_PROGRAMS

SIGNED_SIZE = 98


def run(bench: Bench) -> list[Figure]:
    traffic = Traffic(bench)
    traffic.open_jobs()
    # testpmd gets padding in place of the MAC, so that signing does not slow its generator.
    testpmd, memif = bench.interleave(partial(traffic.testpmd, "--size", str(SIGNED_SIZE)),
                                      partial(traffic.run_online, authenticated=True))
    return online_figures(memif, testpmd, at_least=0.6)
