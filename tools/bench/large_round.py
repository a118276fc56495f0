"""One round in which very many devices of muster-gen each take a seat and keep it."""

import math
from contextlib import ExitStack
from operator import itemgetter
from typing import Any

from bench.traffic import Target, Traffic, await_stats

ROUND = "/v1/jobs/large/rounds/1"
EXEC_TIMEOUT = 3600

# Each has 256 requests under way, so together they can fill a commit.
GENERATORS = 8


def settings_for(mode: str, leases: int) -> dict[str, Any]:
    """The generator falls behind so many devices, so their offers and visits last a minute."""
    return {"mode": mode, "offer_ttl": 60, "keep": {"seats": 0},
            "waiting_room": {"capacity": 2 * leases, "ttl": 60}}


def fill(traffic: Traffic, target: Target, leases: int) -> None:
    """Opens the round and waits until it is full. Its devices keep their seats in silence: the
    control thread sees no pings, and sending them would leave the generator no time for seats."""
    target.server.request("POST", "/v1/jobs", {
        "name": "large", "demand": leases, "exec_timeout": EXEC_TIMEOUT, "auto": True,
        "total_round": 1})
    with ExitStack() as fleets:
        for seed in range(GENERATORS):
            fleets.enter_context(traffic.fleet(target, math.ceil(leases / GENERATORS),
                                               "--dropout", 1, "--seed", seed))
        await_stats(target, itemgetter("leases"), leases)
