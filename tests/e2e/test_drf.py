"""Fair shares on the real daemon: exact offline, and within 10% online."""

import time
from statistics import median_high
from typing import Any, Callable

import pytest

from harness import Server, wait_until
from harness.scheduling import (MODES, QUICK, add_devices, assert_stays, await_fleet, await_round,
                                causes, in_use, puppet)

ENDLESS = {"demand": 100000, "reuse": True}

# Ghodsi et al., NSDI 2011, section 4.1.
CHARGES = {"a": {"cpu_f": 1, "ram": 4}, "b": {"cpu_f": 3, "ram": 1}}


@pytest.fixture(params=MODES)
def server(musterd: Callable[..., Server], request: pytest.FixtureRequest) -> Server:
    return musterd(mode=request.param, policies=["drf", "gang"], **QUICK)


def open_together(server: Server, **jobs: dict[str, Any]) -> None:
    """Seats are never taken back, so no job may have a head start."""
    policies = server.config["policies"]
    server.reload(policies=[*policies, puppet(cap=0)])
    for name, spec in jobs.items():
        server.api.open(name, **spec)
    server.reload(policies=policies)


def await_shares(server: Server, **exact: int) -> None:
    """By the median of several looks, so that shares which only pass by do not count."""
    slack = 0.1 if server.config["mode"] == "online" else 0

    def have_settled() -> bool:
        looks = []
        for _ in range(11):
            looks.append({name: in_use(server, name) for name in exact})
            time.sleep(0.04)
        shares = {name: median_high(look[name] for look in looks) for name in exact}
        print(shares)
        return all(abs(shares[name] - seats) <= slack * seats for name, seats in exact.items())

    wait_until(have_settled, f"the shares {exact}")


def test_the_papers_example_comes_out(server: Server) -> None:
    add_devices(server, 9, cpu_f=1, ram=2)
    await_fleet(server, 9)
    open_together(server, **{name: {"demand": 9, "resources": charge}
                             for name, charge in CHARGES.items()})
    await_round(server, "a", running=3)
    await_round(server, "b", running=2)
    assert_stays(lambda: server.api.stats()["leases"], 5)
    assert "Its share is 67%, and the fleet's cpu_f is used up" in causes(server, "a")["policy"]


def test_tenants_share_first_and_then_their_jobs(server: Server) -> None:
    server.reload(policies=[{"name": "drf", "weights": {"lab": 2}}])
    add_devices(server, 300)
    await_fleet(server, 300)
    open_together(server, light=ENDLESS | {"tenant": "lab"},
                  heavy=ENDLESS | {"tenant": "lab", "weight": 3}, other=ENDLESS | {"tenant": "ads"})
    await_shares(server, light=50, heavy=150, other=100)


def test_a_newcomer_gets_its_share_as_seats_come_free(server: Server) -> None:
    server.api.open("first", **ENDLESS)
    add_devices(server, 150, work="1s")
    await_shares(server, first=150)
    server.api.open("second", weight=2, **ENDLESS)
    await_shares(server, first=50, second=100)


def test_shares_follow_the_live_fleet(server: Server) -> None:
    server.reload(waiting_room={"capacity": 65536, "ttl": "3s"})
    halves = [add_devices(server, 90, work="1s", cpu_f=1, ram=2) for _ in range(2)]
    await_fleet(server, 180)
    open_together(server, **{name: ENDLESS | {"resources": charge, "exec_timeout": "3s"}
                             for name, charge in CHARGES.items()})
    await_shares(server, a=60, b=40)
    halves[0].kill()
    await_shares(server, a=30, b=20)


def test_a_partial_gang_is_not_passed_back_and_forth(server: Server) -> None:
    for name in "a", "b":
        server.api.open(name, demand=6, gang_size=3)
    for arrived in range(1, 13):
        add_devices(server, 1)
        wait_until(lambda: server.api.stats()["leases"] == arrived, "the device to be seated")
        assert server.api.round("a")["running"] == (arrived + 3) // 6 * 3
        assert server.api.round("b")["running"] == arrived // 6 * 3
    assert server.api.stats()["tombstones"] == 0
