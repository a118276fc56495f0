"""Taking a server or a node out of a balancer. tests/sched/core/test_drain.c has the details."""

import json
import re
import time

import pytest

from harness import Api, Device, free_port, wait_until
from harness.cluster import Member, await_leader, settled, standing
from harness.package import muster
from harness.scheduling import MODES, QUICK
from test_device_http import relay


def metrics(server):
    return server.api.request("GET", "/metrics").text.splitlines()


@pytest.fixture
def etcd(tmp_path):
    member = Member(tmp_path)
    yield member.await_ready()
    member.kill()


@pytest.mark.parametrize("mode", MODES)
def test_a_drained_server_offers_nothing_and_waits_for_its_holders(musterd, mode):
    port = Api(f"127.0.0.1:{free_port()}")
    server = musterd(**QUICK, mode=mode, listen_http=port.address)
    server.api.open("a", demand=9)
    early = server.device(1, ram=4)
    ticket = early.offer()["ticket"]

    assert "Drained" in server.ctl("drain").stdout
    health = server.api.request("GET", "/healthz")
    assert health.status == 503 and "drained" in health.json["error"]
    assert {"muster_drained 1", "muster_healthy 1"} <= set(metrics(server))
    assert server.device(2, ram=4).checkin("--stay", 0)["reply"] == "wait"
    with relay(port) as address:
        assert Device(address, 3, {"ram": 4}).checkin("--stay", 0)["reply"] == "wait"

    lease = early.accept(ticket)["lease"]
    assert server.api.get("/v1/drain")["offers_lapse"] > 0
    server.reload(offer_ttl="100ms")
    wait_until(lambda: server.api.get("/v1/drain")["offers_lapse"] == 0, "offers to lapse")
    late = server.ctl("drain", "--wait", "--timeout", "200ms", "--json", status=1)
    assert "timed out" in late.stderr and json.loads(late.stdout)["holders"] == 1
    waiter = server.spawn("musterctl", "drain", "--wait", "--api", server.api.address)
    assert early.report(lease)["reply"] == "ok"
    assert "can be stopped" in waiter.wait().stdout
    assert server.log.count("drained: no new offers") == 1

    assert not server.ctl_json("undrain")["drained"]
    assert server.api.get("/healthz") and "muster_drained 0" in metrics(server)
    server.device(2, ram=4).offer()


def test_python_drains_and_waits(musterd):
    server = musterd(offer_ttl="200ms")
    with muster.Client(server.api.address) as client:
        assert client.drain(wait=True)["done"]
        server.reload(offer_ttl="1h")
        wait_until(lambda: not client.drain()["done"], "the new offer_ttl")
        with pytest.raises(TimeoutError):
            client.drain(wait=True, timeout=0)
        assert not client.undrain()["drained"]


def test_a_node_is_drained_alone_and_waits_for_the_holders_that_turn_to_it(musterd, etcd):
    nodes = [musterd(**QUICK, mode="offline", cluster={
        "etcd": [etcd.endpoint], "node": name, "election_ttl": "20s"}) for name in "ab"]
    leader = await_leader(nodes)
    [follower] = [node for node in nodes if node is not leader]
    leader.api.open("a", demand=9)
    here = follower.device(1, ram=4)
    lease = here.join()["lease"]
    leader.device(2, ram=4).join()

    follower.ctl("drain")
    wait_until(lambda: [node["name"] for node in standing(leader)["nodes"] if node["drained"]]
               == [standing(follower)["node"]], "the leader to know")
    assert re.search(rf"\n{standing(follower)['node']} .* no +yes ", leader.ctl("cluster").stdout)
    assert [node.api.request("GET", "/healthz").status for node in (leader, follower)] == [200, 503]
    assert [node.api.stats()["drained"] for node in (leader, follower)] == [False, True]
    assert follower.device(3, ram=4).checkin("--stay", 0)["reply"] == "wait"
    leader.device(3, ram=4).join()
    wait_until(lambda: follower.api.get("/v1/drain")["holders"] == 1, "its one holder")
    assert settled(lambda: here.report(lease))["reply"] == "ok"
    wait_until(lambda: follower.api.get("/v1/drain")["holders"] == 0, "no holder")

    # The leader's own metrics come by another way than a follower's.
    leader.ctl("drain")
    assert "muster_drained 1" in metrics(leader)
    follower.ctl("undrain")
    follower.device(4, ram=4).join()

    etcd.kill()
    leader.kill()
    wait_until(lambda: standing(follower)["trouble"], "the leader to be missed")
    assert follower.ctl_json("drain")["drained"] and standing(follower)["drained"]
    assert not follower.ctl_json("undrain")["drained"]


def test_a_successor_waits_for_the_holders_of_the_node_that_it_took_over(musterd, etcd):
    node = musterd(**QUICK | {"offer_ttl": "2s"}, cluster={"etcd": [etcd.endpoint]})
    node.api.open("a", demand=1)
    device = node.device(1, ram=4)
    lease = device.join()["lease"]
    node.ctl("drain")
    node.take_over()
    await_leader([node])

    wait_until(lambda: node.api.get("/v1/drain")["holders"] == 1, "its one holder", 20)
    assert settled(lambda: device.report(lease))["reply"] == "ok"
    node.ctl("drain", "--wait")


def test_the_holders_of_a_node_without_a_leader_stop_counting(musterd, etcd):
    node = musterd(**QUICK, cluster={"etcd": [etcd.endpoint], "election_ttl": "2s"})
    node.api.open("a", demand=1, heartbeat_timeout="12s")
    node.device(1, ram=4).join()
    etcd.kill()
    node.ctl("drain")

    wait_until(lambda: node.api.get("/v1/drain")["holders"] == 0, "no holder")


def test_an_election_does_not_end_the_wait_for_a_holder(musterd, etcd):
    node = musterd(**QUICK, cluster={"etcd": [etcd.endpoint], "election_ttl": "5m"})
    other = musterd(**QUICK, cluster={"etcd": [etcd.endpoint], "node": "b", "election_ttl": "5m"})
    leader = await_leader([node, other])
    [follower] = {node, other} - {leader}
    leader.api.open("a", demand=1, heartbeat_timeout="12s")
    follower.device(1, ram=4).join()
    leader.kill()
    follower.ctl("drain")

    time.sleep(8)

    assert follower.api.get("/v1/drain")["holders"] == 1
