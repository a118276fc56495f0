"""Round trips in an open loop, at half of online's rate"""

from functools import partial
from statistics import median

from bench.measure import Bench, Figure, ratios
from bench.traffic import TRAFFIC_PROGRAMS, Sample, Traffic

PROGRAMS = TRAFFIC_PROGRAMS


def latencies(samples: list[Sample], rank: str) -> list[float]:
    return [sample.flood["latency_us"][rank] for sample in samples]


def run(bench: Bench) -> list[Figure]:
    traffic = Traffic(bench)
    traffic.open_jobs()
    rate = median(traffic.run_online().rate for _ in range(3)) / 2
    flags = ["--rate", f"{rate:.0f}"]
    testpmd, memif = bench.interleave(partial(traffic.testpmd, *flags),
                                      partial(traffic.run_online, *flags))
    return [
        Figure("offered", [rate], "check-ins/s"),
        *(Figure(f"{name}, {rank}", latencies(samples, rank), "µs") for rank in ("p50", "p99")
          for name, samples in (("musterd", memif), ("testpmd", testpmd))),
        Figure("musterd / testpmd, p99",
               ratios(latencies(memif, "p99"), latencies(testpmd, "p99")), at_most=2),
        Figure("answered by musterd",
               [100 * each.flood["answered"] / each.flood["offered"] for each in memif], "%"),
    ]
