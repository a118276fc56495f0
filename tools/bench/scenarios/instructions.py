"""Instructions that a worker runs for each check-in outside DPDK, counted by callgrind"""

import re
from typing import Any

from bench.measure import Bench, Figure
from bench.scenarios.replay import CALL_TO_PORT
from bench.traffic import TRAFFIC_PROGRAMS, Sample, Traffic, TypedTraffic, offer_shares
from launch.child import Child
from launch.command import Failure

PROGRAMS = TRAFFIC_PROGRAMS

# Outside DPDK, with gcc 12 on AVX2. Set them anew when a change is meant to move them.
RECORDED = {"idle": 361, "online": 607, "auth": 1197, "offline": 693, "online-10k": 772,
            "encrypted": 12138, "typed": 775}
TOLERANCE = 1.1

TYPED_OVER_ONLINE_MAX = 1.3

# Offers cost more than WAIT, so `typed` must draw about as many as `online`.
TYPED_OFFERS_MIN = 85

# From the memif ring and back to it.
COUNTED = ("dpdk_receive", "answer_requests", "dpdk_send")

# A device in the supply sample is passed on once a second, and spot checks come to so many a
# second, so those costs depend on the pace.
LEFT_OUT = "pass_on_s*"

# Each run goes through them all, so that the second finds every device in the waiting room.
DEVICES = 20_000


def count_flood(bench: Bench, traffic: Traffic, name: str, least: int = DEVICES,
                **config: Any) -> tuple[Figure, Sample]:
    profile = bench.folder / name
    callgrind = ["valgrind", "--tool=callgrind", "--fair-sched=yes", "--instr-atstart=no",
                 "--compress-strings=no", "--compress-pos=no", "--dump-before=show_stats",
                 f"--callgrind-out-file={profile}",
                 *(f"--toggle-collect={function}" for function in (*COUNTED, LEFT_OUT))]
    marks = []
    with traffic.musterd("dpdk", prefix=callgrind, offer_budget=False, tick="1h",
                         waiting_room={"ttl": "1h"}, **config) as target:
        with Child("callgrind_control", "--instr=on", target.server.process.pid) as switch:
            switch.wait()
        for _ in "warm-up", "measured":
            seconds = 1.0
            while (flood := traffic.flood(target.flags, seconds))["answered"] < least:
                seconds *= 1.5 * least / max(flood["answered"], least / 10)
            marks.append(target.server.stats()["checkins"])
    measured = profile.with_suffix(".2").read_text()
    totals = re.findall(r"^totals: (\d+)", measured, re.MULTILINE)
    in_port = sum(int(cost) for _, _, cost in CALL_TO_PORT.findall(measured))
    if not totals or in_port == 0:
        raise Failure(f"callgrind saw no call to the port from {', '.join(COUNTED)}")
    return Figure(name, [(int(totals[0]) - in_port) / (marks[1] - marks[0])], "instructions",
                  at_most=round(TOLERANCE * RECORDED[name])), Sample(flood)


def count(bench: Bench, traffic: Traffic, name: str, **config: Any) -> Figure:
    return count_flood(bench, traffic, name, **config)[0]


def count_typed(bench: Bench, traffic: TypedTraffic, online: Figure) -> list[Figure]:
    typed, sample = count_flood(bench, traffic, "typed")
    return [typed,
            Figure("typed / online", [typed.value / online.value], at_most=TYPED_OVER_ONLINE_MAX),
            Figure("typed check-ins that drew an offer", offer_shares([sample]), "%",
                   at_least=TYPED_OFFERS_MIN)]


def run(bench: Bench) -> list[Figure]:
    traffic = Traffic(bench, DEVICES)
    figures = [count(bench, traffic, "idle")]
    traffic.open_jobs()
    online = count(bench, traffic, "online")
    figures += [online,
                count(bench, traffic, "auth", authenticated=True),
                # Each takes so long that fewer must do.
                count(bench, traffic, "encrypted", least=DEVICES // 10, authenticated=True,
                      encrypted=True),
                count(bench, traffic, "offline", mode="offline")]

    traffic = Traffic(bench.apart("10k"), DEVICES, jobs=10_000)
    traffic.open_jobs()
    figures.append(count(bench, traffic, "online-10k"))

    typed = TypedTraffic(bench.apart("types"), DEVICES)
    typed.open_jobs()
    return [*figures, *count_typed(bench, typed, online)]
