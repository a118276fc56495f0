"""Job groups, the supply, and a change of mode or stack under load."""

import signal
from itertools import product
from typing import Any, Callable

import pytest

from harness import Server, wait_until
from harness.scheduling import (MODES, QUICK, add_devices, await_fleet, await_round, devices_file,
                                puppet)

# Each class's least cpu_f and fp16_mem.
CLASSES = {"general": (1, 10), "compute": (7, 10), "memory": (1, 1000), "high": (7, 1000)}


def test_irs_keeps_scarce_devices_for_the_job_that_needs_them(
        musterd: Callable[..., Server]) -> None:
    server = musterd(mode="offline", policies=[puppet(cap=0)], **QUICK)
    add_devices(server, 10, ram=2)
    add_devices(server, 10, ram=8)
    await_fleet(server, 20)
    server.api.open("any", demand=10)
    server.api.open("emoji", demand=11, public_constraint={"ram": 8})
    server.reload(policies=["irs"])
    await_round(server, "any", running=10)
    await_round(server, "emoji", running=10)
    groups = [(group["condition"], group["names"]) for group in server.ctl_json("plan")["groups"]]
    assert groups == [("@ram:[8 +inf]", ["emoji"]), ("*", ["any"])]
    assert [line.split() for line in server.ctl("plan").stdout.splitlines()[-3:]] == [
        ["GROUP", "JOBS"], ["@ram:[8", "+inf]", "emoji"], ["*", "any"]]


@pytest.mark.parametrize("mode", MODES)
def test_the_supply_is_not_skewed_by_devices_that_ask_often(
        musterd: Callable[..., Server], mode: str) -> None:
    """The fleet is larger than the sample, and its best devices are the eager ones."""
    server = musterd(mode=mode, **QUICK)
    rows = [{"cpu_f": cpu, "fp16_mem": memory}
            for cpu, memory in product([0.5, 2, 4, 6.9, 7, 12], [5, 500, 999, 1000, 2000])]
    best = [row for row in rows if row["cpu_f"] >= 7 and row["fp16_mem"] >= 1000]
    rest = [row for row in rows if row not in best]

    def check_in(group: list[dict[str, float]], seed: int, times: int, rows_seen: int) -> None:
        path = devices_file(server.folder / "devices.csv", group)
        wanted = server.api.stats()["checkins"] + 1000 * len(group) * times
        flood = server.gen("flood", "--devices", path, "--count", 1000 * len(group),
                           "--seed", seed, "--rate", 30000, "--duration", "5m")
        wait_until(lambda: server.api.stats()["checkins"] >= wanted, "the check-ins")
        # A control thread that is short of time drops sightings, and gets them on a later pass.
        wait_until(lambda: server.ctl_json("supply", "*")["devices"] >= 970 * rows_seen,
                   "the sample")
        flood.kill()

    def assert_true_shares() -> None:
        for cpu, memory in CLASSES.values():
            supply = server.ctl_json("supply", f"@cpu_f:[{cpu} +inf] @fp16_mem:[{memory} +inf]")
            fitting = [row for row in rows if row["cpu_f"] >= cpu and row["fp16_mem"] >= memory]
            assert supply["share"] == pytest.approx(len(fitting) / len(rows), abs=0.02)
            assert supply["sample"] < 1000 * len(rows)

    check_in(rest, seed=1, times=2, rows_seen=len(rest))
    check_in(best, seed=2, times=2, rows_seen=len(rows))
    assert_true_shares()
    check_in(best, seed=2, times=18, rows_seen=len(rows))
    assert_true_shares()


def test_reloads_under_load_lose_no_lease_and_no_check_in(musterd: Callable[..., Server]) -> None:
    server = musterd(dataplane={"workers": 2}, **QUICK)
    server.api.open("long", demand=20, gang_size=4, public_constraint="@ram:[8 8]")
    server.api.open("short", demand=100000, reuse=True, public_constraint="@ram:[2 2]")
    add_devices(server, 20, ram=8)
    await_round(server, "long", running=20)
    seats = server.api.seats("long")
    fleet = add_devices(server, 50, work="50ms", ram=2)
    onlookers = devices_file(server.folder / "onlookers.csv", [{"ram": 1}])
    flood = server.gen("flood", "--devices", onlookers, "--count", 1000, "--rate", 1000,
                       "--duration", "5m")

    def await_reports() -> None:
        wanted = server.api.stats()["seats"]["reported"] + 100
        wait_until(lambda: server.api.stats()["seats"]["reported"] >= wanted, "more reports")

    stacks: list[tuple[str, list[Any]]] = [
        ("offline", ["priority", "gang"]), ("offline", ["irs", "tiers", "gang"]),
        ("online", ["drf", "gang"]), ("offline", ["drf", "gang"]), ("online", ["gang", "random"])]
    for mode, policies in stacks:
        await_reports()
        server.configure(mode=mode, policies=policies)
        server.ctl("reload")
        plan = server.ctl_json("plan")
        assert (plan["mode"], plan["policies"]) == (mode, policies)
    await_reports()

    for load in flood, fleet:
        load.signal(signal.SIGTERM)
    sent = flood.json()["sent"]
    assert fleet.json()["reported"] >= 500
    wait_until(lambda: (now := server.api.stats())["sent"] == now["received"], "every reply")
    stats = server.api.stats()
    assert flood.json()["answered"] == sent > 0
    assert not any(stats["dropped"].values())
    assert stats["seats"]["lost"] == 0
    assert server.api.seats("long") == seats
