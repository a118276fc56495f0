"""As online, on the socket driver, against a bare recvmmsg reflector"""

from functools import partial

from bench.measure import Bench, Figure, ratios
from bench.traffic import TRAFFIC_PROGRAMS, Traffic, rates

PROGRAMS = TRAFFIC_PROGRAMS


def run(bench: Bench) -> list[Figure]:
    traffic = Traffic(bench)
    traffic.open_jobs()
    sockets, bare, memif, testpmd = map(rates, bench.interleave(
        partial(traffic.run_musterd, "socket", offer_budget=False), traffic.socket_reflector,
        traffic.run_online, traffic.testpmd))
    return [
        Figure("musterd on sockets", sockets, "check-ins/s"),
        Figure("recvmmsg reflector", bare, "datagrams/s"),
        Figure("musterd / reflector", ratios(sockets, bare), at_least=0.9),
        Figure("memif / sockets", ratios(memif, sockets), at_least=8),
        Figure("testpmd / recvmmsg reflector", ratios(testpmd, bare), at_least=15),
    ]
