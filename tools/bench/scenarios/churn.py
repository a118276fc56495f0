"""As online under srsf, while 100 rounds close and open each second"""

import os
import random
import re
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from bench.measure import Bench, Figure, ratios
from bench.traffic import TRAFFIC_PROGRAMS, Sample, Traffic, offer_shares, rates
from launch.child import PATIENCE
from launch.command import Failure
from launch.server import Server

PROGRAMS = TRAFFIC_PROGRAMS

ROUNDS_A_SECOND = 100


def delete(connection: socket.socket, path: str) -> None:
    """By hand, since http.client would take a tenth of the core that it shares."""
    connection.sendall(f"DELETE {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
    response = b""
    while piece := connection.recv(65536):
        response += piece
        head, _, body = response.partition(b"\r\n\r\n")
        length = re.search(rb"Content-Length: (\d+)", head)
        if length and len(body) >= int(length[1]):
            break
    if not response.startswith(b"HTTP/1.1 200"):
        raise Failure(f"DELETE {path}: {response.decode() or 'musterd did not answer'}")


def end_rounds(server: Server, jobs: list[Any], cpu: int, stop: threading.Event) -> float:
    """Each job then opens its next round by itself, with less left to do and so a better rank.
    Returns how many it ended a second."""
    os.sched_setaffinity(0, {cpu})
    random.Random(1).shuffle(jobs)
    host, _, port = server.api.rpartition(":")
    with socket.create_connection((host, int(port)), PATIENCE) as connection:
        started = time.monotonic()
        ended = 0
        while not stop.wait(started + ended / ROUNDS_A_SECOND - time.monotonic()):
            job = jobs[ended % len(jobs)]
            number = job["round"]["number"] + ended // len(jobs)
            delete(connection, f"/v1/jobs/{job['name']}/rounds/{number}")
            ended += 1
        return ended / (time.monotonic() - started)


def busy_rates(samples: list[Sample]) -> list[float]:
    """Without the time in which the generator had to share its core and sent nothing."""
    return [sample.rate / sample.worker_busy for sample in samples]


def run(bench: Bench) -> list[Figure]:
    traffic = Traffic(bench)
    traffic.open_jobs()
    turnover: list[float] = []
    plans: list[float] = []

    def run_churning() -> Sample:
        with (traffic.warm_musterd("dpdk", offer_budget=False, policies=["srsf"]) as target,
              ThreadPoolExecutor() as pool):
            server, stop = target.server, threading.Event()
            ending = pool.submit(end_rounds, server, server.jobs(), traffic.generator_cpu, stop)
            plans_before, started = server.stats()["plans"], time.monotonic()
            try:
                sample = traffic.measure(target)
            finally:
                stop.set()
            turnover.append(ending.result())
            plans.append((server.stats()["plans"] - plans_before) / (time.monotonic() - started))
            return sample

    still, churning = bench.interleave(traffic.run_online, run_churning)
    return [
        Figure("online", rates(still), "check-ins/s"),
        Figure("with churn", rates(churning), "check-ins/s"),
        Figure("churn / online", ratios(rates(churning), rates(still)), at_least=0.9),
        Figure("worker busy, with churn", [100 * each.worker_busy for each in churning], "%"),
        Figure("churn / online, while busy", ratios(busy_rates(churning), busy_rates(still))),
        Figure("check-ins that drew an offer", offer_shares(churning), "%", at_least=50),
        Figure("rounds closed and opened", turnover, "a second", at_least=0.95 * ROUNDS_A_SECOND),
        Figure("plans published", plans, "a second", at_least=1),
    ]
