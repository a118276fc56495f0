"""Whole fleets through both drivers, with one worker and with several."""

import signal
import socket
from collections import Counter

import pytest

from harness import free_port, wait_until
from harness.link import Link, logged

ROUNDS = 2
BRISK = {"pacing": {"wanted": "50ms", "idle": "200ms"}}

on_every_link = pytest.mark.parametrize(
    "driver, workers", [("socket", 1), ("socket", 3), ("memif", 1), ("memif", 3)])


def holding(entry):
    return entry["round"], entry["seat"], entry["attempt"], entry["device"]


def finish_job(link, log, demand):
    """Returns the fleet's totals once it has heard every report acknowledged."""
    api = link.server.api
    api.submit("job", demand=demand, total_round=ROUNDS, auto=True,
               public_constraint={"ram": 4}, private_constraint={"dataset_size": 100})
    fleet = link.gen("fleet", "--count", 2000, "--work", "5ms", "--log", log)
    wait_until(lambda: len(logged(log, "reported")) >= ROUNDS * demand, "every report")
    assert api.job("job")["state"] == "finished"
    fleet.signal(signal.SIGTERM)
    return fleet.json()


def assert_each_seat_counted_once(api, log, demand):
    holders = Counter((entry["round"], entry["seat"], entry["attempt"])
                      for entry in logged(log, "assign"))
    assert set(holders.values()) == {1}
    for number in range(1, ROUNDS + 1):
        heard = sorted((entry["seat"], entry["device"]) for entry in logged(log, "reported")
                       if entry["round"] == number)
        assert heard == [(seat["seat"], seat["device"]) for seat in api.seats("job", number)]
        assert len({device for _, device in heard}) == demand
        assert api.round("job", number)["reported"] == demand
    assert api.stats()["seats"]["reported"] == ROUNDS * demand


@on_every_link
def test_a_fleet_fills_every_round(musterd, tmp_path, driver, workers):
    link = Link(musterd, driver, workers, **BRISK)
    totals = finish_job(link, tmp_path / "log", 200)
    assert totals["assigned"] == totals["reported"] == ROUNDS * 200
    assert_each_seat_counted_once(link.server.api, tmp_path / "log", 200)
    stats = link.server.api.stats()
    assert not any(stats["dropped"].values())
    reached = sum(worker["checkins"] > 0 for worker in stats["workers"])
    assert reached == workers if driver == "memif" else reached >= min(workers, 2)


@pytest.mark.parametrize("driver, workers, mode", [
    ("socket", 3, "online"), ("memif", 3, "online"), ("socket", 1, "offline")])
def test_loss_and_duplication_count_nothing_twice(musterd, tmp_path, driver, workers, mode):
    link = Link(musterd, driver, workers, mode=mode, offer_ttl="2s", **BRISK)
    api, log = link.server.api, tmp_path / "log"
    # Spare seats, so that no round waits for the one device that loses ten datagrams in a row.
    api.submit("job", demand=200, over_selection=1.2, total_round=ROUNDS, auto=True)
    fleet = link.gen("fleet", "--count", 2000, "--work", "5ms", "--log", log,
                     "--loss", 0.2, "--duplicate", 0.2)
    wait_until(lambda: api.job("job")["state"] == "finished", "the job")
    fleet.signal(signal.SIGTERM)
    fleet.wait()

    counted = [seat | {"round": number} for number in range(1, ROUNDS + 1)
               for seat in api.seats("job", number) if seat["state"] == "reported"]
    assert Counter(seat["round"] for seat in counted) == {1: 200, 2: 200}
    acknowledged = Counter(map(holding, logged(log, "reported")))
    assert set(acknowledged.values()) == {1}
    assert acknowledged.keys() <= set(map(holding, counted))
    # No lease had time to lapse, so each seat had one holder, and each holder one seat.
    holdings = set(map(holding, logged(log, "assign") + counted))
    assert len({(number, seat) for number, seat, _, _ in holdings}) == len(holdings)
    assert len({(number, device) for number, _, _, device in holdings}) == len(holdings)
    stats = api.stats()
    assert stats["seats"]["reported"] == len(counted)
    assert len(holdings) <= stats["seats"]["assigned"] <= ROUNDS * 240
    assert stats["replies"]["ok"] > len(counted), "no REPORT came twice"
    assert stats["replies"]["assign"] > stats["seats"]["assigned"], "no ACCEPT came twice"


@on_every_link
def test_a_flood_and_the_server_agree_on_what_was_answered(musterd, driver, workers):
    link = Link(musterd, driver, workers, offer_budget=False)
    link.server.api.open("job", demand=10, public_constraint={"ram": 6})
    flood = link.gen("flood", "--duration", "0.5s").json()
    stats = link.server.api.stats()
    assert flood["replies"]["offer"] + flood["replies"]["wait"] == flood["answered"]
    assert flood["answered"] <= stats["checkins"] <= flood["sent"]
    assert 0 < flood["replies"]["offer"] <= stats["replies"]["offer"]
    assert 0 < flood["replies"]["wait"] <= stats["replies"]["wait"]
    assert stats["dropped"]["checksum"] == 0


def test_a_fleet_runs_over_ipv6_on_memif(musterd, tmp_path):
    link = Link(musterd, "memif", listen="[2001:db8::1]:7420", auth="none", **BRISK)
    finish_job(link, tmp_path / "log", 20)
    assert_each_seat_counted_once(link.server.api, tmp_path / "log", 20)
    assert link.server.api.stats()["neighbour_replies"] > 0


def test_the_socket_driver_serves_every_listed_address(musterd):
    port = free_port(socket.SOCK_DGRAM)
    addresses = [f"127.0.0.1:{port}", f"127.0.0.2:{port}"]
    server = musterd(listen=addresses, dataplane={"workers": 2})
    server.api.open("job", demand=2)
    for number, address in enumerate(addresses, 1):
        device = server.device(number, ram=4)
        device.server = address
        assert device.take_seat()["reply"] == "assign"
