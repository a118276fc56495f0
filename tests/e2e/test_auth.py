"""Device authentication on the real programs: keys, refusals, rotation and revocation."""

import json
import re
import signal
import struct
from pathlib import Path

import pytest

from harness import ROOT, Api, free_port, run, run_json, wait_until
from harness.datagrams import ASSIGN, GONE, OFFER, OK, REFUSED, REPORT, RETRY, WAIT, RawDevice
from harness.link import Link
from test_device_http import post


def new_key(folder: Path, number: int) -> str:
    path = folder / f"{number}.key"
    run("musterctl", "key", "new", path, "--number", number)
    return str(path)


def key_of(fleet_key: str, device: object) -> str:
    return run("musterctl", "key", "device", "--fleet-key", fleet_key, "--id", device).stdout


def raw_device(server, number: int, fleet_key: str) -> RawDevice:
    return RawDevice(server.address, number, Path(fleet_key).read_text()).greet()


@pytest.fixture
def fleet_key(tmp_path):
    return new_key(tmp_path, 1)


@pytest.fixture
def guarded(musterd, fleet_key):
    return musterd(auth={"fleet_key": fleet_key})


def test_a_new_key_is_private_and_replaces_none(tmp_path):
    path = tmp_path / "fleet.key"
    number = run_json("musterctl", "key", "new", path)["number"]
    made = path.read_text()
    assert re.fullmatch(f"{number} [0-9a-f]{{64}}\n", made) and path.stat().st_mode & 0o077 == 0
    assert "exists" in run("musterctl", "key", "new", path, status=1).stderr
    assert path.read_text() == made


def test_device_keys_are_those_of_the_vectors(fleet_key):
    vectors = json.loads((ROOT / "tests/vectors/auth.json").read_text())
    Path(fleet_key).write_text("{number} {secret}".format(**vectors["fleet_key"]))
    for device in vectors["devices"]:
        assert key_of(fleet_key, device["id"]) == device["key"] + "\n"


def test_only_a_device_with_its_own_key_is_served(guarded, fleet_key, tmp_path):
    guarded.api.open("job", demand=1, payload="model")
    device = guarded.device(7)
    for flags in ([], ["--key", key_of(fleet_key, 8)]):
        assert device.checkin(*flags)["reason"] == "key"
        assert "refused the device's key" in guarded.ctl(
            *device.arguments("join", *flags), status=1).stderr
    assert guarded.api.stats()["bad_keys"] >= 4 and guarded.api.stats()["checkins"] == 0

    key_file = tmp_path / "device.key"
    key_file.touch(0o600)
    key_file.write_text(key_of(fleet_key, 7))
    task = device.join("--key", key_file)
    assert task["payload"] == "model"
    assert device.report(task["lease"], "--key", key_of(fleet_key, 7))["reply"] == "ok"
    assert Path(fleet_key).read_text().split()[1] not in guarded.log


def test_replayed_altered_and_borrowed_requests_do_nothing_and_are_counted(guarded, fleet_key):
    guarded.api.open("job", demand=2, payload="the model")
    device, other = (raw_device(guarded, number, fleet_key) for number in (1, 2))
    offer = device.expect(OFFER, device.checkin())
    other.expect(GONE, other.accept(offer))
    device.expect(GONE, device.accept(offer), source="127.0.0.2")
    device.expect(GONE, device.accept(offer[:13] + b"\2" + offer[14:]))
    assert guarded.api.stats()["bad_tickets"] == 3 and guarded.api.stats()["leases"] == 0

    accept = device.accept(offer)
    sealed = device.send(accept)
    assign = device.key.open(sealed)
    assert sealed[2] == ASSIGN and b"the model" in assign and b"the model" not in sealed
    device.expect(RETRY, accept)

    report = device.request(REPORT, assign[:16] + struct.pack("<BII", 0, 0, 0))
    assert device.send(report[:48] + b"\1" + report[49:])[2] == REFUSED
    stats = guarded.api.stats()
    assert (stats["replays"], stats["bad_keys"], stats["reports"], stats["leases"]) == (1, 1, 0, 1)
    device.expect(OK, report)


def test_a_recording_gets_no_place_in_the_waiting_room_after_a_restart(musterd, fleet_key):
    server = musterd(mode="offline", auth={"fleet_key": fleet_key})
    device = raw_device(server, 1, fleet_key)
    checkin = device.checkin()
    device.expect(WAIT, checkin)
    server.crash_and_restart()
    device.expect(RETRY, checkin)
    assert (server.api.stats()["stale_requests"], server.api.stats()["checkins"]) == (1, 0)
    device.expect(WAIT, device.checkin())
    wait_until(lambda: server.api.stats()["waiting"] == 1)


def test_two_devices_with_one_id_share_one_lease(guarded, fleet_key):
    guarded.api.open("job", demand=2)
    device = raw_device(guarded, 1, fleet_key)
    leases = set()
    for source in ("127.0.0.1", "127.0.0.2"):
        offer = device.expect(OFFER, device.checkin(), source)
        leases.add(device.expect(ASSIGN, device.accept(offer), source)[:16])
    stats = guarded.api.stats()
    assert (len(leases), stats["leases"], stats["id_conflicts"]) == (1, 1, 1)


def test_keys_rotate_with_an_overlap(guarded, fleet_key, tmp_path):
    guarded.api.open("job", demand=1)
    next_key = new_key(tmp_path, 2)
    device = guarded.device(7)
    lease = device.join("--key", key_of(fleet_key, 7))["lease"]

    def replies():
        return [device.ping(lease, "--key", key_of(key, 7))["reply"]
                for key in (fleet_key, next_key)]

    assert replies() == ["assign", "refused"]
    guarded.reload(auth={"fleet_key": [next_key, fleet_key]})
    assert replies() == ["assign", "assign"]
    guarded.reload(auth={"fleet_key": next_key})
    assert replies() == ["refused", "assign"]


def key_requests(server):
    """By number. The stats and the metrics must agree."""
    counts = server.api.stats()["key_requests"]
    metrics = server.api.request("GET", "/metrics").text
    assert re.findall(r'^muster_key_requests_total{key="(.*)"} (.*)', metrics, re.M) == [
        (number, str(count)) for number, count in counts.items()]
    return {int(number): count for number, count in counts.items()}


def test_requests_are_counted_by_fleet_key_across_reloads(musterd, fleet_key, tmp_path):
    next_key, port = new_key(tmp_path, 200), Api(f"127.0.0.1:{free_port()}")
    server = musterd(listen_http=port.address, dataplane={"workers": 2})
    assert key_requests(server) == {} and "key_requests" not in server.ctl("stats").stdout
    server.reload(auth={"fleet_key": fleet_key})
    old = raw_device(server, 1, fleet_key)
    assert key_requests(server) == {1: 0}
    recorded = old.checkin()
    old.expect(WAIT, recorded)

    server.reload(auth={"fleet_key": [next_key, fleet_key]})
    assert key_requests(server) == {1: 1, 200: 0}
    new = raw_device(server, 2, next_key)
    new.expect(WAIT, new.checkin())
    old.expect(RETRY, recorded)
    assert post(port, new.checkin())[1][2] == WAIT
    server.reload(auth={"fleet_key": [fleet_key, next_key]})
    assert key_requests(server) == {1: 1, 200: 2}
    assert re.search(r"^key_requests\n +1 +1\n +200 +2\n", server.ctl("stats").stdout, re.M)

    server.reload(auth={"fleet_key": next_key})
    assert old.send(old.checkin())[2] == REFUSED
    assert post(port, new.checkin())[1][2] == WAIT
    assert key_requests(server) == {200: 3}


def test_a_keys_number_is_shown_and_its_secret_is_not(tmp_path):
    path = new_key(tmp_path, 200)
    assert run("musterctl", "key", "show", path).stdout == f"{path} holds fleet key number 200\n"
    assert run_json("musterctl", "key", "show", path) == {"file": path, "number": 200}
    Path(path).write_text("200 abc")
    assert "a fleet key is" in run("musterctl", "key", "show", path, status=2).stderr


def test_a_reload_with_a_bad_key_leaves_the_old_one_serving(guarded, fleet_key, tmp_path):
    exposed = new_key(tmp_path, 2)
    Path(exposed).chmod(0o644)
    for keys, complaint in (([fleet_key, fleet_key], "both hold a key with the number 1"),
                            (exposed, "chmod 600"), ("missing.key", "missing.key")):
        guarded.configure(auth={"fleet_key": keys})
        for failed in (guarded.ctl("reload", status=None),
                       run("musterd", "--check", "-c", guarded.config_path, status=None)):
            assert failed.returncode != 0 and complaint in failed.stderr
    assert guarded.device(7).checkin("--key", key_of(fleet_key, 7))["reply"] == "wait"


def test_the_generator_goes_on_without_an_unruly_device_that_is_revoked(guarded, fleet_key):
    guarded.ctl("key", "revoke", 1)
    flags = ("fleet", "--server", guarded.address, "--fleet-key", fleet_key, "--count", 2)
    assert "revoked" in run("muster-gen", *flags, status=1).stderr
    fleet = guarded.gen("fleet", *flags[3:], "--unruly", "loop=2")
    checkins = guarded.api.stats()["checkins"]
    wait_until(lambda: guarded.api.stats()["checkins"] > checkins + 50, "the other's check-ins")
    fleet.signal(signal.SIGTERM)
    assert fleet.json()["devices"] == 2


def test_a_revoked_device_loses_its_seat_and_stays_out(guarded, fleet_key):
    guarded.api.open("job", demand=1)
    device, key = guarded.device(7), key_of(fleet_key, 7)
    lease = device.join("--key", key)["lease"]
    for number in (7, 7, 3):
        assert guarded.ctl_json("key", "revoke", number)["revoked"]
    assert device.report(lease, "--key", key)["reason"] == "revoked"
    assert guarded.device(8).join("--key", key_of(fleet_key, 8))["attempt"] == 2

    guarded.crash_and_restart()
    assert device.checkin("--key", key)["reason"] == "revoked"
    assert guarded.api.stats()["revoked_requests"] == 1
    assert guarded.ctl("key", "revoked").stdout.split()[1:] == [guarded.device(3).id, device.id]
    assert guarded.api.get("/v1/revocations?limit=1")["next"] == 1
    assert guarded.api.request("PUT", "/v1/revocations/seven").status == 400

    guarded.ctl("key", "reinstate", 7)
    assert device.ping(lease, "--key", key)["reply"] == "gone"
    guarded.crash_and_restart()
    assert device.checkin("--key", key)["reply"] == "wait"


@pytest.mark.parametrize("driver", ["socket", "memif"])
def test_the_generator_signs_its_requests(musterd, fleet_key, driver):
    link = Link(musterd, driver, auth={"fleet_key": fleet_key})

    def answered_flood():
        """A busy machine may give the worker no turn in so short a time."""
        flood = link.gen("flood", "--fleet-key", fleet_key, "--duration", "300ms").json()
        return flood["answered"] > 0 and flood

    flood = wait_until(answered_flood, "an answer")
    assert flood["replies"]["wait"] == flood["answered"]

    link.server.api.open("job", demand=200, total_round=1)
    link.gen("fleet", "--fleet-key", fleet_key, "--count", 400, "--work", "10ms", "--loss", 0.05,
             "--duplicate", 0.2)
    wait_until(lambda: link.server.api.job("job")["state"] == "finished")
    stats = link.server.api.stats()
    assert stats["bad_keys"] == 0 and stats["replays"] > 0


def test_the_generator_says_when_it_lacks_the_key(guarded):
    assert "--fleet-key" in guarded.gen("flood", "--duration", "50ms").wait(1).stderr
