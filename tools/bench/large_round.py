"""One round in which very many devices of muster-gen each take a seat and keep it."""

from contextlib import contextmanager
from operator import itemgetter
from typing import Any, Iterator

from bench.traffic import Target, Traffic, await_stats

ROUND = "/v1/jobs/large/rounds/1"
EXEC_TIMEOUT = 3600

# Each holder pings twice a minute, and a socket cannot carry that for many more.
SOCKET_LEASES_MAX = 2_000_000


def driver_for(leases: int) -> str:
    return "socket" if leases <= SOCKET_LEASES_MAX else "dpdk"


def settings_for(mode: str, leases: int) -> dict[str, Any]:
    """The generator falls behind so many devices, so their offers and visits last a minute."""
    return {"mode": mode, "offer_ttl": 60, "keep": {"seats": 0},
            "waiting_room": {"capacity": 2 * leases, "ttl": 60}}


@contextmanager
def filled(traffic: Traffic, target: Target, leases: int) -> Iterator[None]:
    """Opens the round and waits until it is full. Its devices stay until the block ends."""
    target.server.request("POST", "/v1/jobs", {
        "name": "large", "demand": leases, "exec_timeout": EXEC_TIMEOUT, "auto": True,
        "total_round": 1})
    with traffic.fleet(target, leases, "--work", "100h") as fleet:
        await_stats(target, itemgetter("leases"), leases)
        yield
        fleet.check_running()
