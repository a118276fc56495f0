"""Round trips in an open loop: online and testpmd, each at half of its own peak"""

from functools import partial
from typing import Callable

from bench.measure import Bench, Figure, ratios
from bench.traffic import TRAFFIC_PROGRAMS, Sample, Traffic, rates

PROGRAMS = TRAFFIC_PROGRAMS

# On two cores the control thread runs on the generator's, and stops it hundreds of times a second.
CLOCKS: dict[str, list[str]] = {"by the wall clock": [],
                                "less the generator's pauses": ["--skip-pauses"]}


def at_half_of_peak(flood: Callable[..., Sample]) -> dict[str, Sample]:
    """The peak is found anew each time, since it moves with the host."""
    rate = f"{flood().rate / 2:.0f}"
    return {clock: flood("--rate", rate, *flags) for clock, flags in CLOCKS.items()}


def run_musterd(traffic: Traffic) -> dict[str, Sample]:
    with traffic.warm_musterd("dpdk", offer_budget=False) as target:
        return at_half_of_peak(partial(traffic.measure, target))


def latencies(samples: list[Sample], rank: str) -> list[float]:
    return [sample.flood["latency_us"][rank] for sample in samples]


def describe(name: str, samples: list[Sample]) -> list[Figure]:
    return [Figure(name, rates(samples), "replies/s"),
            Figure(f"{name}, answered",
                   [100 * each.flood["answered"] / each.flood["offered"] for each in samples], "%"),
            *(Figure(f"{name}, {rank}", latencies(samples, rank), "µs")
              for rank in ("p50", "p99", "p999"))]


def run(bench: Bench) -> list[Figure]:
    traffic = Traffic(bench)
    traffic.open_jobs()
    results = bench.interleave(partial(run_musterd, traffic),
                               partial(at_half_of_peak, traffic.testpmd))
    figures = []
    for clock in CLOCKS:
        memif, testpmd = ([run[clock] for run in runs] for runs in results)
        figures += [*describe(f"{clock}: musterd", memif),
                    *describe(f"{clock}: testpmd", testpmd),
                    Figure(f"{clock}: musterd / testpmd, p99",
                           ratios(latencies(memif, "p99"), latencies(testpmd, "p99")), at_most=2)]
    return figures
