"""Private check-ins on the real programs."""

import struct

import pytest

from harness import PATIENCE, free_port, run, wait_until
from harness.cluster import Member, await_leader
from harness.datagrams import ASSIGN, ENCRYPTED, HEADER, OFFER, OK, RETRY
from harness.link import Link
from harness.package import muster
from harness.relay import Relay
from harness.scheduling import MODES, QUICK
from test_auth import key_of, new_key

RAM = 7.625


@pytest.fixture
def auth(tmp_path):
    return {"fleet_key": new_key(tmp_path, 1)}


@pytest.fixture
def required(auth):
    return auth | {"encrypt": "required"}


@pytest.fixture
def key(auth):
    return key_of(auth["fleet_key"], 7)


def work_in_python(address, key):
    device = muster.Device(address, id=7, key=key, encrypt=True, public={"ram": RAM})
    with device.join(PATIENCE) as task:
        assert task.payload == "model-v7"
    assert task.reported


def work_in_c(address, key):
    flags = ["--server", address, "--id", 7, "--key", key, "--encrypt"]
    joined = run("musterctl", "device", "join", *flags, "--attr", f"ram={RAM}", "--json").json()
    assert joined["payload"] == "model-v7"
    run("musterctl", "device", "report", *flags, "--lease", joined["lease"])


@pytest.mark.parametrize("mode, work", list(zip(MODES, [work_in_python, work_in_c])))
def test_an_observer_reads_nothing_of_a_whole_task(musterd, auth, key, mode, work):
    server = musterd(auth=auth, mode=mode, **QUICK)
    server.api.open("job", demand=1, payload="model-v7", public_constraint={"ram": 7},
                    private_constraint="@ram:[7 8]")
    replies = []
    with Relay(server.address, replies=lambda each: replies.append(each) or [each]) as relay:
        work(relay.address, key)
    assert server.api.seats("job")[0]["state"] == "reported"
    assert {RETRY, OFFER, ASSIGN, OK} <= {reply[2] for reply in replies}
    for datagram in relay.seen + replies:
        assert HEADER.unpack_from(datagram)[5] & ENCRYPTED
        for secret in struct.pack("<d", RAM), b"cpu_f", b"model-v7":
            assert secret not in datagram


def test_it_goes_by_http_too(musterd, required, key):
    address = f"127.0.0.1:{free_port()}"
    server = musterd(auth=required, listen_http=address, **QUICK)
    server.api.open("job", demand=1)
    with muster.Device([], http=address, id=7, key=key, encrypt=True).join(PATIENCE) as task:
        pass
    assert task.reported and server.api.stats()["encrypted_requests"] >= 4


def test_a_reload_requires_it_and_each_sdk_says_so(musterd, auth, required, key):
    server = musterd(auth=auth, **QUICK)
    device = server.device(7)
    assert device.checkin("--key", key)["reply"] == "wait"

    server.reload(auth=required)
    refusal = wait_until(lambda: (reply := device.checkin("--key", key))["reply"] == "refused"
                         and reply)
    assert refusal["reason"] == "not_encrypted" and "only encrypted" in refusal["advice"]
    assert device.checkin("--key", key, "--encrypt")["reply"] == "wait"
    assert "only encrypted" in server.ctl("device", "join", "--id", 7, "--key", key,
                                          status=1).stderr
    with pytest.raises(muster.Refused, match="encrypt=True") as raised:
        muster.Device(server.address, id=7, key=key).join(PATIENCE)
    assert raised.value.reason == "not_encrypted"
    assert server.api.stats()["clear_refusals"] >= 3
    flood = server.gen("flood", "--fleet-key", auth["fleet_key"], "--duration", 0.05)
    assert "only encrypted" in flood.wait(1).stderr

    server.reload(auth=auth)
    wait_until(lambda: device.checkin("--key", key)["reply"] == "wait")


def test_it_needs_a_key():
    assert "--key" in run("musterctl", "device", "checkin", "--encrypt", status=2).stderr
    assert "--fleet-key" in run("muster-gen", "flood", "--encrypt", status=2).stderr
    with pytest.raises(ValueError, match="key"):
        muster.Device("127.0.0.1", id=7, encrypt=True)


@pytest.mark.parametrize("driver", ["socket", "memif"])
def test_the_generator_encrypts(musterd, required, driver):
    link = Link(musterd, driver, auth=required, **QUICK)
    flags = ["--fleet-key", required["fleet_key"], "--encrypt", "--count", 50]
    flood = wait_until(lambda: (result := link.gen("flood", *flags, "--duration", 0.2).json())
                       ["replies"].get("wait") and result)
    assert flood["retry_after"] >= 0.01
    link.server.api.open("job", demand=20, total_round=1)
    link.gen("fleet", *flags, "--work", 0.01)
    wait_until(lambda: link.server.api.job("job")["state"] == "finished")
    assert link.server.api.stats()["bad_keys"] == 0


def test_a_cluster_requires_it_only_once_it_knows_its_nodes_to_be_new(musterd, tmp_path, auth,
                                                                      required, key, request):
    etcd = Member(tmp_path)
    request.addfinalizer(etcd.kill)
    keys = {"etcd": [etcd.await_ready().endpoint], "election_ttl": "20s"}
    etcd.begin_at_version_1("default")
    leader = musterd(auth=required, cluster=keys | {"node": "a"}, **QUICK)
    await_leader([leader])
    assert "requests in the clear are served until" in leader.log

    # Its own file does not ask for it, so it can have the rule only from the leader.
    follower = musterd(auth=auth, cluster=keys | {"node": "b"}, **QUICK)
    wait_until(lambda: follower.device(7).checkin("--key", key).get("reason") == "not_encrypted")
    leader.api.open("job", demand=1, payload="model-v7")
    work_in_python(follower.address, key)
