"""The Python device against the real server."""

import asyncio
import itertools
import os
import signal
import socket
import subprocess
import sys
import threading
from uuid import UUID

import pytest

from harness import PATIENCE, free_port, wait_until
from harness.certificate import Certificate
from harness.package import FOLDER, muster
from harness.relay import Relay

FLEET_KEY = "3 " + "5a" * 32
QUICK = {"pacing": {"wanted": 0.05, "idle": 0.1}}
ASSIGN, REFUSED = 0x83, 0xff


@pytest.fixture
def server(musterd):
    return musterd(**QUICK)


@pytest.fixture
def auth(tmp_path):
    path = tmp_path / "fleet.key"
    path.touch(mode=0o600)
    path.write_text(FLEET_KEY)
    return {"fleet_key": str(path)}


def keyed(address, **options):
    return muster.Device(address, id=7, key=muster.device_key(FLEET_KEY, 7), **options)


def states(server, name):
    return [(seat["state"], seat["attempt"]) for seat in server.api.seats(name)]


@pytest.mark.parametrize("mode", ["online", "offline"])
def test_it_takes_the_job_that_fits_and_outlasts_its_heartbeat(musterd, auth, mode):
    server = musterd(mode=mode, auth=auth, **QUICK)
    # More than one OFFER holds.
    for number in range(40):
        server.api.open(f"picky{number}", demand=1, private_constraint={"dataset_size": 201})
    server.api.open("large", demand=1, public_constraint={"ram": 9})
    job = server.api.open("keyboard", demand=1, endpoint="example.org:1", payload="é" * 256,
                          public_constraint="@ram:[8.1 8.1]", runtime="wasm", heartbeat_timeout=2,
                          private_constraint={"dataset_size": 200, "ram": 8})
    device = keyed(server.address, public={"RAM": 8.1}, private={"dataset_size": 200},
                   runtimes=["Wasm"])
    with device.join(timeout=PATIENCE) as task:
        assert (task.job, task.round, task.seat, task.attempt) == (job["id"], 1, 0, 1)
        assert (task.endpoint, task.payload) == ("example.org:1", "é" * 256)
        assert 500 < task.time_left <= 600
        wait_until(lambda: server.api.round("keyboard")["age"] > 2.5 and
                   server.api.stats()["pings"] >= 5 or mode == "offline")
        with pytest.raises(muster.Error, match="has a task"):
            device.join()
    assert task.reported and task.lost is None and device.speed > 0
    assert states(server, "keyboard") == [("reported", 1)]


def test_an_exception_reports_failure_and_leaving_frees_the_seat(server):
    server.api.open("keyboard", demand=1, reuse=True)
    device = muster.Device(server.address, id=7)
    with pytest.raises(ZeroDivisionError), device.join(PATIENCE) as task:
        1 / 0
    assert task.reported and states(server, "keyboard") == [("free", 1)]
    with device.join(PATIENCE) as task:
        task.leave()
    assert not task.reported and states(server, "keyboard") == [("free", 2)]


def test_it_learns_that_its_task_is_gone(server):
    server.api.open("keyboard", demand=1, heartbeat_timeout=2)
    device = muster.Device(server.address, id=7)
    with device.join(PATIENCE) as task:
        task.check()
        server.api.delete("/v1/jobs/keyboard/rounds/1")
        wait_until(lambda: task.lost)
        with pytest.raises(muster.TaskLost, match="round_closed"):
            task.check()
    server.api.open("emoji", demand=1)
    with device.join(PATIENCE) as task:
        server.api.delete("/v1/jobs/emoji")
    assert (task.reported, task.lost) == (False, "round_closed")


def python(script, *arguments):
    return subprocess.Popen([sys.executable, "-c", script, *arguments], text=True,
                            stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                            env=os.environ | {"PYTHONPATH": str(FOLDER)})


def test_a_task_survives_a_restart_of_the_app_and_of_the_server(server):
    server.api.open("keyboard", demand=1, payload="model-v7")
    saved, _ = python("import muster, sys; print(muster.Device(sys.argv[1], id=7).join(60).save())",
                      server.address).communicate()
    server.crash_and_restart()
    with pytest.raises(muster.TaskLost, match="unknown"):
        muster.Device(server.address, id=8).resume(saved)
    device = muster.Device(server.address, id=7)
    with device.resume(saved) as task:
        assert task.payload == "model-v7"
    assert states(server, "keyboard") == [("reported", 1)]
    with pytest.raises(muster.TaskLost, match="reported"):
        device.resume(saved)


def test_an_interrupted_join_gives_back_its_place_in_a_gang(server):
    server.api.open("pair", demand=2, gang_size=2)
    app = python("import muster, signal, sys; signal.signal(2, signal.default_int_handler)\n"
                 "muster.Device(sys.argv[1], id=7).join(60)", server.address)
    wait_until(lambda: server.api.round("pair")["held"] == 1)
    app.send_signal(signal.SIGINT)
    assert app.communicate()[1].endswith("KeyboardInterrupt\n")
    wait_until(lambda: server.api.stats()["leaves"] > 0)
    wait_until(lambda: server.api.round("pair")["held"] == 0, timeout=20)


def test_a_join_called_off_during_its_accept_gives_the_seat_back(server):
    server.api.open("keyboard", demand=1)

    async def call_off(relay):
        joining = asyncio.ensure_future(muster.aio.Device(relay.address, id=7).join())
        await asyncio.to_thread(wait_until, lambda: server.api.round("keyboard")["running"])
        joining.cancel()
        relay.replies = lambda reply: [reply]
        with pytest.raises(asyncio.CancelledError):
            await joining

    with Relay(server.address, replies=lambda reply: [reply] * (reply[2] != ASSIGN)) as relay:
        asyncio.run(call_off(relay))
    wait_until(lambda: states(server, "keyboard") == [("free", 1)])


def test_a_task_that_was_just_reported_is_not_begun_again(server):
    server.api.open("keyboard", demand=2, reuse=True)
    assigned = []

    def lag_once(reply):
        """As a node would that has not heard of the report."""
        if reply[2] == ASSIGN and reply[32:48] not in (each[:16] for each in assigned):
            assigned.append(reply[32:])
            return [reply[:32] + assigned[0]]
        return [reply]

    with Relay(server.address, replies=lag_once) as relay:
        device = muster.Device(relay.address, id=7)
        for seat in range(2):
            with device.join(PATIENCE) as task:
                assert task.seat == seat


def test_a_timeout_tells_silence_from_no_work(server):
    with pytest.raises(TimeoutError, match="no task came"):
        muster.Device(server.address, id=7).join(timeout=1.5)
    with pytest.raises(TimeoutError, match="did not answer"):
        muster.Device(f"127.0.0.1:{free_port(socket.SOCK_DGRAM)}", id=7).join(timeout=0.2)


def test_loss_repeats_and_forgeries_change_nothing(musterd, auth):
    server = musterd(auth=auth, **QUICK)
    server.api.open("keyboard", demand=1)
    count = itertools.count()

    def meddle(reply):
        refusal = reply[:2] + bytes([REFUSED, 0, 3, 0, 0, 0]) + reply[8:32] + b"\2\1\1"
        return [refusal, b"", reply[:-1], reply, reply] if next(count) % 3 else []

    with Relay(server.address, replies=meddle) as relay, keyed(relay.address).join(PATIENCE):
        pass
    assert states(server, "keyboard") == [("reported", 1)]


def test_refusals_are_explained_and_a_new_key_is_taken(musterd, auth):
    server = musterd(auth=auth, **QUICK)
    server.api.open("keyboard", demand=1, heartbeat_timeout=2)
    device = muster.Device(server.address, id=7)
    for _ in range(2):
        with pytest.raises(muster.Refused, match="key is wrong or missing"):
            device.join(PATIENCE)
        device.update(key=muster.device_key(FLEET_KEY, 8))
    device.update(key=muster.device_key(FLEET_KEY, 7))
    with device.join(PATIENCE) as task:
        server.api.put(f"/v1/revocations/{UUID(int=7)}")
        assert wait_until(lambda: task.lost) == "revoked"
    with pytest.raises(muster.Refused, match="is revoked"):
        device.join(PATIENCE)


def test_it_follows_a_new_attribute_list_and_keeps_private_values(musterd):
    server = musterd(attributes=["ram", "cpu_f"], **QUICK)
    server.api.open("prying", demand=1, public_constraint={"cpu_f": 1})

    def change():
        wait_until(lambda: server.api.stats()["checkins"] > 1)
        server.reload(attributes=["cpu_f", "battery", "ram"])
        server.api.open("keyboard", demand=1, payload="this", public_constraint="@battery:[80 80]")

    threading.Thread(target=change).start()
    device = muster.Device(server.address, id=7, public={"ram": 4, "battery": 80, "cpu_f": 9})
    device.update(private={"cpu_f": 9})
    with device.join(PATIENCE) as task:
        assert task.payload == "this"


def test_it_moves_on_from_a_dead_server_and_a_silent_one(server):
    server.api.open("keyboard", demand=1)
    dead = f"127.0.0.1:{free_port(socket.SOCK_DGRAM)}"
    with Relay(server.address, requests=lambda request: []) as silent:
        servers = [silent.address, dead, server.address.replace("127.0.0.1", "localhost")]
        with muster.Device(servers, id=7).join(PATIENCE) as task:
            pass
    assert task.reported and len(silent.seen) == 3


@pytest.mark.parametrize("tls", [False, True])
def test_it_falls_back_to_http_after_silence(musterd, auth, tmp_path, tls):
    address = f"127.0.0.1:{free_port()}"
    certificate = Certificate(tmp_path / "server") if tls else None
    server = musterd(auth=auth, listen_http=address, **QUICK,
                     **({"listen_http_tls": certificate.config} if tls else {}))
    server.api.open("keyboard", demand=2, reuse=True, heartbeat_timeout=3)
    options = {"http": f"https://{address}", "cacert": certificate.config["certificate"]} if tls \
        else {"http": address}
    with Relay(server.address) as relay:
        if tls:
            relay.requests = lambda request: []
        device = keyed(relay.address, **options)
        with device.join(PATIENCE):
            # UDP is blocked from the start in one case, and in mid-task in the other.
            relay.requests = lambda request: []
            pings = server.api.stats()["pings"]
            wait_until(lambda: server.api.stats()["pings"] > pings)
        tried = len(relay.seen)
        with device.join(PATIENCE):
            pass
    assert 3 <= tried == len(relay.seen)
    assert states(server, "keyboard") == [("reported", 1)] * 2


def test_a_gang_runs_under_asyncio(server):
    server.api.open("trio", demand=3, gang_size=3, heartbeat_timeout=2)

    async def member(number):
        async with muster.aio.Device(server.address, id=number).join(PATIENCE) as task:
            return task.rank, await task.wait_lost()

    async def gang():
        members = asyncio.gather(*map(member, range(3)))
        await asyncio.to_thread(wait_until, lambda: server.api.stats()["replies"]["assign"] >= 9)
        server.api.delete("/v1/jobs/trio")
        return await members

    assert sorted(asyncio.run(gang())) == [(rank, "round_closed") for rank in range(3)]


@pytest.mark.parametrize("options, complaint", [
    ({"id": -1}, "UUID or a number"), ({"id": "seven"}, "UUID or a number"),
    ({"id": 1.5}, "UUID or a number"), ({"server": "::1:7420"}, "HOST:PORT"),
    ({"server": "h:0"}, "HOST:PORT"), ({"server": []}, "needs a server"),
    ({"public": {"ram": b"8"}}, "finite number"), ({"private": {"n": float("nan")}}, "finite"),
    ({"public": {"abis": ["x86", 64]}}, "list of texts"),
    ({"public": {"n": 1}, "private": {"N": 1}}, "both public and private"),
    ({"key": "device.key"}, "98 hexadecimal"), ({"http": "ftp://h"}, "https URL"),
    ({"http": "https://h", "cacert": "missing.pem"}, "missing.pem"), ({"speed": -1}, "speed")])
def test_bad_arguments_are_refused_at_once(options, complaint):
    with pytest.raises(ValueError, match=complaint):
        muster.Device(**{"server": "127.0.0.1:9", "id": 7} | options)
