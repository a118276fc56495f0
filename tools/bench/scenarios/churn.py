"""As online under srsf, while 100 rounds close and open each second"""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from bench.measure import Bench, Figure, ratios
from bench.traffic import TRAFFIC_PROGRAMS, Sample, Traffic, offer_shares, rates
from launch.server import Server

PROGRAMS = TRAFFIC_PROGRAMS

ROUNDS_A_SECOND = 100


def end_rounds(server: Server, jobs: list[Any], stop: threading.Event) -> float:
    """Each job then opens its next round by itself. Returns how many it ended a second."""
    started = time.monotonic()
    ended = 0
    while not stop.wait(started + ended / ROUNDS_A_SECOND - time.monotonic()):
        job = jobs[ended % len(jobs)]
        number = job["round"]["number"] + ended // len(jobs)
        server.request("DELETE", f"/v1/jobs/{job['name']}/rounds/{number}")
        ended += 1
    return ended / (time.monotonic() - started)


def run(bench: Bench) -> list[Figure]:
    traffic = Traffic(bench)
    traffic.open_jobs()
    turnover: list[float] = []

    def run_churning() -> Sample:
        with (traffic.warm_musterd("dpdk", offer_budget=False, policies=["srsf"]) as target,
              ThreadPoolExecutor() as pool):
            stop = threading.Event()
            ending = pool.submit(end_rounds, target.server, target.server.jobs(), stop)
            try:
                sample = traffic.measure(target)
            finally:
                stop.set()
            turnover.append(ending.result())
            return sample

    still, churning = bench.interleave(traffic.run_online, run_churning)
    return [
        Figure("online", rates(still), "check-ins/s"),
        Figure("with churn", rates(churning), "check-ins/s"),
        Figure("churn / online", ratios(rates(churning), rates(still)), at_least=0.9),
        Figure("check-ins that drew an offer", offer_shares(churning), "%", at_least=50),
        Figure("rounds closed and opened", turnover, "a second", at_least=0.95 * ROUNDS_A_SECOND),
    ]
