"""Gangs on the real daemon, in both modes."""

from itertools import count
from typing import Any, Callable

import pytest

from harness import Device, Server, wait_until
from harness.scheduling import (MODES, QUICK, add_devices, assert_stays, await_fleet, await_round,
                                causes, in_use, puppet)

ABSTAIN, AGREE, VETO = range(3)

offline_only = pytest.mark.parametrize("server", ["offline"], indirect=True)


@pytest.fixture(params=MODES)
def server(musterd: Callable[..., Server], request: pytest.FixtureRequest) -> Server:
    return musterd(mode=request.param, **QUICK)


def seat_by_hand(server: Server, number: int) -> list[tuple[Device, str]]:
    """Devices, with their leases, that do only what the test has them do."""
    devices = [server.device(each + 1, ram=1) for each in range(number)]
    return [(device, device.take_seat()["lease"]) for device in devices]


def add_spares(server: Server, number: int) -> None:
    known = server.api.stats()["live_devices"]
    add_devices(server, number)
    await_fleet(server, known + number)


@pytest.mark.parametrize("gang_size, tasks, devices", [(1, 3, 3), (1, 1, 1), (2, 1, 2), (2, 5, 6)])
def test_tasks_are_rounded_up_to_whole_gangs(
        server: Server, gang_size: int, tasks: int, devices: int) -> None:
    add_spares(server, 20)
    server.api.open("gang", demand=tasks, gang_size=gang_size)
    await_round(server, "gang", running=devices)
    assert_stays(lambda: in_use(server, "gang"), devices)
    assert [(seat["gang"], seat["rank"]) for seat in server.api.seats("gang")] == [
        divmod(seat, gang_size) for seat in range(devices)]


@offline_only
@pytest.mark.parametrize("tasks", [1, 3])
def test_devices_are_bound_at_once_and_only_once(server: Server, tasks: int) -> None:
    # They never come back, and must not be late before the test is over.
    server.reload(pacing={"wanted": "2m", "idle": "2m"})
    for number in range(1, 7):
        server.device(number, ram=1).checkin()
    server.api.open("gang", demand=tasks)
    assert wait_until(lambda: server.api.round("gang")["binding"]) == tasks
    assert_stays(lambda: server.api.stats()["bindings"], tasks)


def test_members_hold_until_all_have_accepted(server: Server) -> None:
    server.api.open("gang", demand=3, gang_size=3)
    early = seat_by_hand(server, 2)
    assert [device.ping(lease)["reply"] for device, lease in early] == ["hold", "hold"]
    assert "A gang has 2 of its 3 devices" in causes(server, "gang")["incomplete_gang"]
    last = server.device(3, ram=1).take_seat()
    assert {last["rank"], *(device.ping(lease)["rank"] for device, lease in early)} == {0, 1, 2}


def test_a_round_that_grows_starts_a_second_gang(server: Server) -> None:
    add_spares(server, 9)
    server.api.open("gang", demand=2, gang_size=2)
    await_round(server, "gang", running=2)
    server.ctl("round", "resize", "gang", "--demand", 4)
    await_round(server, "gang", running=4)
    assert [seat["gang"] for seat in server.api.seats("gang")] == [0, 0, 1, 1]


def test_a_report_recruits_nobody(server: Server) -> None:
    server.api.open("gang", demand=4, gang_size=2)
    device, lease = seat_by_hand(server, 4)[0]
    add_spares(server, 5)
    assert device.report(lease)["reply"] == "ok"
    assert_stays(lambda: in_use(server, "gang"), 3)


def test_a_round_stays_open_until_the_whole_gang_has_reported(server: Server) -> None:
    server.api.open("gang", demand=1, gang_size=2)
    members = seat_by_hand(server, 2)
    for (device, lease), state in zip(members, ["open", "done"]):
        assert device.report(lease)["reply"] == "ok"
        assert server.api.round("gang")["state"] == state


@offline_only
def test_allocate_adds_nothing_to_a_job_that_dispatch_satisfied(server: Server) -> None:
    # Or the spares, which are here, would stand in.
    server.reload(offer_budget=False)
    server.api.open("first", demand=2)
    idle = seat_by_hand(server, 2)
    add_spares(server, 20)
    for device, lease in idle:
        device.report(lease)
    server.api.open("gang", demand=2, gang_size=2)
    await_round(server, "gang", binding=2)
    assert_stays(lambda: in_use(server, "gang"), 2)
    assert [device.take_seat()["reply"] for device, _ in idle] == ["hold", "assign"]


@pytest.mark.parametrize("gang_size, tasks, devices, running", [(4, 12, 10, 8), (10, 10, 9, 0)])
def test_a_partial_gang_is_freed_when_its_hold_times_out(
        server: Server, gang_size: int, tasks: int, devices: int, running: int) -> None:
    server.reload(hold_timeout="1s")
    server.api.open("gang", demand=tasks, gang_size=gang_size)
    add_devices(server, devices)
    await_round(server, "gang", running=running, held=devices - running)
    server.api.open("small", demand=2)
    await_round(server, "small", running=2)
    assert server.api.round("gang")["running"] == running


@pytest.mark.parametrize("verdicts", [(ABSTAIN, ABSTAIN), (AGREE, AGREE), (AGREE, VETO)])
def test_no_verdict_overfills_a_round(server: Server, verdicts: tuple[int, int]) -> None:
    server.reload(policies=["gang", puppet("punch", verdict=verdicts[0]),
                            puppet("judy", verdict=verdicts[1])])
    add_spares(server, 20)
    server.api.open("gang", demand=4, gang_size=2)
    await_round(server, "gang", running=4)
    assert_stays(lambda: in_use(server, "gang"), 4)


def test_of_two_large_gangs_one_runs(server: Server) -> None:
    for name in "first", "second":
        server.api.open(name, demand=100, gang_size=100)
    add_devices(server, 100)
    await_round(server, "first", running=100)
    assert in_use(server, "second") == 0


def test_a_large_gang_is_not_starved_by_small_jobs(server: Server) -> None:
    """A small job keeps its device for longer than the gang's first hold."""
    server.reload(hold_timeout="100ms")
    numbers = count()

    def keep_small_jobs_waiting() -> Any:
        for _ in range(20 - server.api.stats()["jobs"]["active"]):
            server.api.open(f"small-{next(numbers)}", demand=1, total_round=1)
        return server.api.stats()

    for work in "250ms", "350ms":
        add_devices(server, 5, work=work)
    wait_until(lambda: keep_small_jobs_waiting()["seats"]["reported"] >= 10, "a busy fleet")
    server.api.open("large", demand=10, gang_size=10)
    wait_until(lambda: keep_small_jobs_waiting() and server.api.round("large")["state"] == "done",
               "the large gang to run")


def test_a_member_that_vanishes_is_replaced_at_its_rank(server: Server) -> None:
    server.api.open("gang", demand=4, gang_size=4, heartbeat_timeout="2s")
    add_devices(server, 3)
    await_round(server, "gang", held=3)
    silent = server.device(1, ram=1)
    rank = silent.take_seat()["rank"]
    add_devices(server, 1)
    wait_until(lambda: server.api.seats("gang")[rank]["attempt"] == 2, "a replacement")
    await_round(server, "gang", running=4)
    seats = server.api.seats("gang")
    assert [seat["state"] for seat in seats] == ["running"] * 4
    assert silent.id not in [seat["device"] for seat in seats]


def test_a_gang_that_finds_no_replacement_is_released(server: Server) -> None:
    server.api.open("gang", demand=3, gang_size=3)
    (leaver, its_lease), *others = seat_by_hand(server, 3)
    server.reload(hold_timeout="200ms")
    leaver.leave("--lease", its_lease)
    await_round(server, "gang", running=0)
    assert [device.ping(lease)["reason"] for device, lease in others] == ["gang_released"] * 2
