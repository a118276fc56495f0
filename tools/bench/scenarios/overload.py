"""As auth, but sent all that the generator can make, whether or not it is answered"""

from bench.measure import Bench, Figure, ratios
from bench.traffic import TRAFFIC_PROGRAMS, Sample, Traffic, rates, resident_bytes

PROGRAMS = TRAFFIC_PROGRAMS

CALM_RATE = "10000"


def offered(sample: Sample) -> float:
    return float(sample.flood["offered"] / sample.flood["seconds"])


def run(bench: Bench) -> list[Figure]:
    # Authenticated, because that is the load with which one generator can most outrun a worker.
    traffic = Traffic(bench)
    traffic.open_jobs()
    with traffic.warm_musterd("dpdk", authenticated=True, offer_budget=False) as target:
        calm = traffic.measure(target, "--rate", CALM_RATE)
        traffic.measure(target)
        before = resident_bytes(target)
        peak, swamped = bench.interleave(lambda: traffic.measure(target),
                                         lambda: traffic.measure(target, "--rate", "1e9"))
        growth = resident_bytes(target) - before
    return [
        Figure("peak, in a closed loop", rates(peak), "check-ins/s"),
        Figure("offered / peak", ratios(list(map(offered, swamped)), rates(peak)), at_least=1.2),
        Figure("goodput", rates(swamped), "check-ins/s"),
        Figure("goodput / peak", ratios(rates(swamped), rates(peak)), at_least=0.9),
        Figure("mean WAIT, calm", [calm.flood["retry_after"]], "s"),
        Figure("mean WAIT, overloaded", [each.flood["retry_after"] for each in swamped], "s"),
        Figure("growth of resident memory", [growth / 1e6], "MB", at_most=10),
    ]
