"""etcd is put back to a snapshot, by the commands in cluster.md."""

import json
import os
import shutil
import signal
import subprocess
from base64 import b64decode

import pytest

from harness import LONG, free_port, wait_until
from harness.cluster import Member, Secrets, await_leader, encoded, etcd_tool, settled
from harness.scheduling import QUICK
from test_manual import blocks

long_only = pytest.mark.skipif(not LONG, reason="needs MUSTER_LONG=1")

# etcd's own default, with which a restore keeps the cluster id.
SAME_TOKEN = "etcd-cluster"


def as_the_manual_says(verb, member, flags="", **variables):
    [commands] = [block for block in blocks("docs/cluster.md", "sh") if f"snapshot {verb}" in block]
    tool = verb == "restore" and etcd_tool("etcdutl") or etcd_tool("etcdctl")
    commands = f'{commands.replace("etcdctl", tool).rstrip()} {flags}'
    done = subprocess.run(["bash", "-ec", commands], text=True,
                          cwd=member.data.parent, capture_output=True,
                          env=os.environ | member.etcdctl_environment() | variables)
    assert done.returncode == 0, done.stderr


def revision(member):
    return int(member.ask("kv/range", {"key": encoded("/")})["header"]["revision"])


def restore(member, token, catches_up=False, flags=""):
    """With `catches_up`, others have written past the old revision before a node sees it."""
    reached = revision(member)
    member.kill()
    shutil.rmtree(f"{member.data}.old", ignore_errors=True)
    as_the_manual_says("restore", member, flags, DATA_DIR=str(member.data), NAME=member.name,
                       TOKEN=token, PEER_URL=member.peer, MEMBERS=f"{member.name}={member.peer}")
    if catches_up:
        aside = Member(member.data.parent, endpoint=f"http://127.0.0.1:{free_port()}",
                       peer=member.peer)
        try:
            for _ in range(revision(aside.await_ready()), reached + 20):
                aside.ask("kv/put", {"key": encoded("/other"), "value": ""})
        finally:
            aside.kill()
    member.start()
    member.await_ready()


@pytest.fixture
def member(tmp_path):
    started = Member(tmp_path)
    yield started.await_ready()
    started.kill()


@pytest.fixture
def nodes(member, musterd):
    started = [musterd(**QUICK, cluster={"etcd": member.endpoint, "node": name, "election_ttl": 4})
               for name in "ab"]
    await_leader(started)
    return started


class LostHistory:
    """A job, a lease and a ticket, which the snapshot does not have."""

    def __init__(self, node):
        self.job = node.api.open("lost", demand=9)["id"]
        self.lease = node.device(2, ram=1).join()["lease"]
        self.ticket = node.device(3, ram=1).offer()["ticket"]

    def assert_disowned(self, nodes):
        for node in nodes:
            wait_until(lambda: node.api.request("GET", "/v1/jobs/lost").status == 404, "the reload")
        await_leader(nodes)
        for node in nodes:
            assert settled(lambda: node.device(2).ping(self.lease))["reply"] == "gone"

        # It has the lost job's id, round and first seat, and the same device comes first.
        assert nodes[0].api.open("new", demand=9)["id"] == self.job
        assert nodes[1].device(2, ram=1).join()["lease"] != self.lease
        for node in nodes:
            node.device(4, ram=1).offer()
            assert settled(lambda: node.device(3, ram=1).accept(self.ticket))["reply"] == "gone"
            assert settled(lambda: node.device(2).report(self.lease))["reply"] == "gone"
        assert nodes[0].api.round("new")["running"] == 1


@pytest.mark.parametrize("token, catches_up, nodes_run", [
    (SAME_TOKEN, True, True), ("another", False, True),
    pytest.param(SAME_TOKEN, False, True, marks=long_only),
    pytest.param("another", False, False, marks=long_only),
    pytest.param(SAME_TOKEN, True, False, marks=long_only)],
    ids=["caught-up", "new-id", "gone-back", "new-id-nodes-stopped", "caught-up-nodes-stopped"])
def test_a_restore_is_noticed_and_nothing_lost_passes_for_new(member, nodes, token, catches_up,
                                                              nodes_run):
    nodes[0].api.open("kept", demand=1)
    kept = nodes[0].device(1, ram=1).join()["lease"]
    # A cluster in use has far more revisions than logins and elections.
    for number in range(0 if nodes_run else 50):
        nodes[0].api.patch("/v1/jobs/kept", {"priority": number})
    as_the_manual_says("save", member)
    lost = LostHistory(nodes[1])

    for node in [] if nodes_run else nodes:
        node.stop()
    restore(member, token, catches_up)
    for node in [] if nodes_run else nodes:
        node.start()

    lost.assert_disowned(nodes)
    assert settled(lambda: nodes[1].device(1).report(kept))["reply"] == "ok"
    assert sum(node.log.count("restored from a snapshot") for node in nodes) == 1


@pytest.mark.skipif(not etcd_tool("etcdutl"), reason="needs etcd 3.5 or later")
def test_a_restore_that_bumps_the_revision_is_noticed(member, nodes):
    as_the_manual_says("save", member)
    lost = LostHistory(nodes[0])
    restore(member, SAME_TOKEN, flags="--bump-revision 1000000000 --mark-compacted")
    lost.assert_disowned(nodes)


@long_only
def test_the_same_snapshot_is_restored_twice_and_a_node_sleeps_through_that(member, nodes):
    as_the_manual_says("save", member)
    leases = set()
    for _ in range(2):
        lost = LostHistory(nodes[0])
        lost.job = 1  # the next that the snapshot has to give
        sleeper = await_leader(nodes)
        sleeper.process.signal(signal.SIGSTOP)
        try:
            restore(member, SAME_TOKEN)
            await_leader([node for node in nodes if node is not sleeper])
        finally:
            sleeper.process.signal(signal.SIGCONT)
        lost.assert_disowned(nodes)
        leases.add(lost.lease)
        nodes[0].api.delete("/v1/jobs/new")
    assert len(leases) == 2


def test_a_simple_token_from_after_the_snapshot_is_given_up(musterd, tmp_path):
    """etcd holds a request until its Raft log has reached the index in the token."""
    member = Member(tmp_path, secure=True, flags=["--auth-token", "simple"])
    try:
        node = musterd(cluster={"etcd": member.await_ready().endpoint, "election_ttl": 4})
        node.stop()
        as_the_manual_says("save", member)
        token = member.ask("auth/authenticate", {"name": "root", "password": Secrets.PASSWORD})
        for _ in range(500):
            member._post("kv/put", {"key": encoded("/other")}, {"Authorization": token["token"]})
        node.start()
        node.api.submit("lost", demand=1)
        restore(member, SAME_TOKEN)
        wait_until(lambda: node.api.request("GET", "/v1/jobs/lost").status == 404, "the reload")
    finally:
        member.kill()


def test_serials_are_not_given_again_when_the_clock_is_behind_an_earlier_restore(member, musterd):
    future = 1 << 60
    member.ask("kv/put", {"key": encoded("/muster/default/history"),
                          "value": encoded(json.dumps({"first_serial": future}))})
    nodes = [musterd(**QUICK, cluster={"etcd": member.endpoint, "node": name, "election_ttl": 4})
             for name in "ab"]
    await_leader(nodes)
    as_the_manual_says("save", member)
    lost = LostHistory(nodes[0])
    restore(member, SAME_TOKEN)
    lost.assert_disowned(nodes)
    found = member.ask("kv/range", {"key": encoded("/muster/default/history")})
    assert json.loads(b64decode(found["kvs"][0]["value"]))["first_serial"] > future + 10 ** 10


def test_a_change_of_leader_or_a_restart_of_etcd_is_no_restore(member, nodes):
    leader = await_leader(nodes)
    [other] = [node for node in nodes if node is not leader]
    leader.api.open("job", demand=1)
    ticket = other.device(1, ram=1).offer()["ticket"]
    member.kill()
    member.start()
    member.await_ready()
    leader.stop()
    await_leader([other])
    assert settled(lambda: other.device(1, ram=1).accept(ticket))["reply"] == "assign"
    assert "snapshot" not in leader.log + other.log
