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
    own_rate = median(traffic.testpmd().rate for _ in range(3)) / 2
    # A stall delays more requests the less room there is to catch up, so the last is as loaded.
    testpmd, memif, loaded = bench.interleave(
        partial(traffic.testpmd, *flags), partial(traffic.run_online, *flags),
        partial(traffic.testpmd, "--rate", f"{own_rate:.0f}"))
    return [
        Figure("offered", [rate], "check-ins/s"),
        *(Figure(f"{name}, {rank}", latencies(samples, rank), "µs") for rank in ("p50", "p99")
          for name, samples in (("musterd", memif), ("testpmd", testpmd))),
        Figure("musterd / testpmd, p99",
               ratios(latencies(memif, "p99"), latencies(testpmd, "p99")), at_most=2),
        Figure("half of testpmd's own rate", [own_rate], "frames/s"),
        Figure("testpmd at that rate, p99", latencies(loaded, "p99"), "µs"),
        Figure("answered by musterd",
               [100 * each.flood["answered"] / each.flood["offered"] for each in memif], "%"),
    ]
