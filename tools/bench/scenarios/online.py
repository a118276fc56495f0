"""1,000 open jobs of distinct conditions, with most check-ins drawing an offer"""

from functools import partial

from bench.measure import Bench, Figure, ratios
from bench.traffic import TRAFFIC_PROGRAMS, Traffic, against_testpmd, offer_shares, rates

PROGRAMS = TRAFFIC_PROGRAMS


def run(bench: Bench) -> list[Figure]:
    traffic = Traffic(bench)
    traffic.open_jobs()
    testpmd, memif, sockets, bare_sockets = bench.interleave(
        traffic.testpmd,
        partial(traffic.run_musterd, "dpdk", offer_budget=False),
        partial(traffic.run_musterd, "socket", offer_budget=False),
        traffic.socket_reflector)
    return [
        *against_testpmd(memif, testpmd, at_least=0.4),
        Figure("check-ins that drew an offer", offer_shares(memif), "%", at_least=50),
        Figure("musterd on sockets", rates(sockets), "check-ins/s"),
        Figure("memif / sockets", ratios(rates(memif), rates(sockets)), at_least=8),
        Figure("recvmmsg reflector", rates(bare_sockets), "datagrams/s"),
        Figure("testpmd / recvmmsg reflector", ratios(rates(testpmd), rates(bare_sockets)),
               at_least=15),
    ]
