"""Beside online: each job has 50 countries, a version range, a tag and `percent: 10`"""

from bench.measure import Bench, Figure, ratios
from bench.scenarios import instructions
from bench.traffic import TRAFFIC_PROGRAMS, Traffic, TypedTraffic, rates

PROGRAMS = TRAFFIC_PROGRAMS


def run(bench: Bench) -> list[Figure]:
    numeric = Traffic(bench, instructions.DEVICES)
    numeric.open_jobs()
    typed = TypedTraffic(bench.apart("types"), instructions.DEVICES)
    typed.open_jobs()
    online = instructions.count(bench, numeric, "online")
    figures = [online, *instructions.count_typed(bench, typed, online)]
    numeric_rates, typed_rates = map(rates, bench.interleave(numeric.run_online, typed.run_online))
    return [*figures, Figure("online on memif", numeric_rates, "check-ins/s"),
            Figure("typed on memif", typed_rates, "check-ins/s"),
            Figure("typed / online, on memif", ratios(typed_rates, numeric_rates))]
