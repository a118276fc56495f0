"""Nodes that are quiet, behind or restarted, on loopback. test_cluster_faults.py cuts them off."""

import base64
import json
import os
import re
import signal
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import LONG, PATIENCE, ROOT, Api, wait_until
from harness.cluster import await_leader, encoded, settled, standing
from harness.programs import BUILD


def test_pings_at_a_follower_keep_a_seat_and_silence_loses_it(cluster):
    leader, follower, _ = cluster()
    leader.api.open("job", demand=2, heartbeat_timeout="3s")
    faithful, silent = follower.device(1, ram=1), follower.device(2, ram=1)
    kept, lost = faithful.join()["lease"], silent.join()["lease"]

    def only_one_runs():
        assert settled(lambda: faithful.ping(kept))["reply"] == "assign"
        return leader.api.round("job")["running"] == 1

    wait_until(only_one_runs, "the silent device to lose its seat")
    assert settled(lambda: faithful.report(kept))["reply"] == "ok"
    wait_until(lambda: silent.ping(lost)["reply"] == "gone", "the follower to hear of it")


def test_a_node_that_is_often_quiet_adds_only_that_time_to_heartbeats(cluster):
    """It is paused before a whole timeout can pass, again and again."""
    leader, follower, _ = cluster(election_ttl="5m")
    leader.api.open("job", demand=1, heartbeat_timeout="3s")
    leader.device(1, ram=1).join()

    def has_lost_its_seat():
        follower.process.signal(signal.SIGSTOP)
        time.sleep(1.3)
        follower.process.signal(signal.SIGCONT)
        time.sleep(1.5)
        return leader.api.round("job")["running"] == 0

    wait_until(has_lost_its_seat, "the silent device to lose its seat")


def test_a_holder_keeps_its_seat_while_its_node_is_quiet(cluster):
    leader, follower, _ = cluster(election_ttl="5m")
    leader.api.open("job", demand=1, heartbeat_timeout="4s")
    device = follower.device(1, ram=1)
    lease = device.join()["lease"]
    follower.process.signal(signal.SIGSTOP)
    time.sleep(7)
    follower.process.signal(signal.SIGCONT)
    assert settled(lambda: device.report(lease))["reply"] == "ok"


def chunk_of(value):
    """zstd passes on what is not compressed."""
    return subprocess.check_output(["zstd", "-dcf"], input=base64.b64decode(value))


def log_bytes_since(etcd, keys, revision):
    """Also returns the present revision. An etcd before 3.4.17 passes on only 4 MiB at a time."""
    start = f"/muster/{keys['name']}/log"
    total, key = 0, encoded(f"{start}/")
    while True:
        found = etcd.ask("kv/range", {"key": key, "min_mod_revision": revision, "limit": 7,
                                      "range_end": encoded(f"{start}0")})
        total += sum(len(chunk_of(each["value"])) for each in found.get("kvs", []))
        if not found.get("more"):
            return total, int(found["header"]["revision"])
        key = encoded(base64.b64decode(found["kvs"][-1]["key"]).decode() + "\0")


def test_ending_a_large_round_costs_less_than_a_byte_a_lease(cluster, etcd, keys):
    def listed_bytes():
        return max((line["link_bytes"] for line in standing(nodes[0])["nodes"]), default=0)

    def link_bytes():
        """As of statuses that are later than this call."""
        for _ in range(3):
            before = listed_bytes()
            wait_until(lambda: listed_bytes() > before, "a later list")
        return listed_bytes()

    def await_the_end(among):
        for node in among:
            wait_until(lambda: node.device(1 << 40).ping(lease).get("reason") == "round_closed")

    leases = 50_000
    nodes = cluster()
    nodes[0].api.open("large", demand=leases, exec_timeout="1h")
    lease = nodes[1].device(1 << 40, ram=1).join()["lease"]
    fleet = nodes[0].gen("fleet", "--count", leases, "--work", "100h", "--duration", "2m")
    wait_until(lambda: nodes[0].api.stats()["leases"] == leases, "the round to fill", 120)
    fleet.kill()
    stored, revision = log_bytes_since(etcd, keys, 0)
    # This comes last, since a link carries statuses all the time.
    term, sent = standing(nodes[0])["term"], link_bytes()
    assert min(sent, stored) > 50 * leases

    nodes[2].api.delete("/v1/jobs/large/rounds/1")
    await_the_end(nodes)
    assert link_bytes() - sent < leases
    assert 0 < log_bytes_since(etcd, keys, revision + 1)[0] < leases
    assert [standing(node)["term"] for node in nodes] == [term] * 3

    # The next leader finds the leases stored as running, and a new node has only its word.
    nodes[0].stop()
    assert await_leader(nodes[1:]).api.stats()["leases"] == 0
    nodes[0].start()
    await_the_end(nodes)


def test_a_node_that_is_behind_says_wait_and_never_gone(cluster):
    """The TTL is long, so that nobody takes over from the paused leader."""
    leader, behind, _ = cluster(election_ttl="5m")
    leader.api.open("job", demand=1)
    leader.process.signal(signal.SIGSTOP)
    wait_until(lambda: behind.api.request("GET", "/healthz").status == 503, "it to notice")
    assert behind.device(2, ram=1).checkin()["reply"] == "wait"
    leader.process.signal(signal.SIGCONT)

    behind.stop()
    lease = leader.device(1, ram=1).join()["lease"]
    leader.process.signal(signal.SIGSTOP)
    behind.start()
    device = behind.device(1)
    replies = [device.ping(lease), device.report(lease), device.leave("--lease", lease)]
    leader.process.signal(signal.SIGCONT)
    assert [reply["reply"] for reply in replies] == ["wait"] * 3
    assert settled(lambda: device.report(lease))["reply"] == "ok"


def test_a_cut_off_node_hands_out_no_lease_again(cluster):
    leader, stale, _ = cluster(election_ttl="5m")
    leader.api.open("job", demand=2)
    device = stale.device(1, ram=1)
    lease = device.join()["lease"]
    ticket = device.offer()["ticket"]
    stale.process.signal(signal.SIGSTOP)
    assert settled(lambda: leader.device(1).report(lease))["reply"] == "ok"
    # It has the news in its socket now, and a worker may answer before that is read.
    with ThreadPoolExecutor(1) as pool:
        repeat = pool.submit(settled, lambda: device.accept(ticket))
        time.sleep(0.5)
        stale.process.signal(signal.SIGCONT)
        assert repeat.result()["reply"] == "gone"


def test_a_report_that_a_stalled_leader_puts_off_is_still_in_time(cluster):
    leader, follower, _ = cluster(election_ttl="5m")
    leader.api.open("job", demand=1, exec_timeout="5s")
    device = follower.device(1, ram=1)
    lease = device.join()["lease"]
    leader.process.signal(signal.SIGSTOP)
    time.sleep(6)
    replies = device.ping(lease), device.report(lease)
    leader.process.signal(signal.SIGCONT)
    assert [reply["reply"] for reply in replies] == ["wait", "wait"]
    assert settled(lambda: device.report(lease))["reply"] == "ok"


def policy_that_hangs(folder):
    """At a plan, and at any job while the file `stuck` exists."""
    source = folder / "hang.c"
    source.write_text("""
        #include <unistd.h>
        #include <policy.h>
        static void hang(void *state, struct muster_host *host, const char *document) { pause(); }
        static void meet(void *state, struct muster_host *host, const struct muster_job *job)
        { if (access("%s/stuck", F_OK) == 0) pause(); }
        const struct muster_policy muster_policy = {MUSTER_POLICY("hang"), .instruct = hang,
                                                    .job_registered = meet};""" % folder)
    subprocess.run(["cc", "-shared", "-fPIC", f"-I{ROOT}/sched/policy", source, "-o",
                    source.with_suffix(".so")], check=True)
    return [{"load": str(source.with_suffix(".so"))}]


@pytest.mark.skipif(not LONG, reason="needs MUSTER_LONG=1")
def test_a_leader_that_hangs_while_it_loads_makes_way(musterd, keys, tmp_path):
    node = musterd(cluster=keys | {"election_ttl": "2s"}, policies=policy_that_hangs(tmp_path))
    node.api.open("job", demand=1)
    node.stop()
    (tmp_path / "stuck").touch()
    node.start()
    wait_until(lambda: "has hung" in node.log, "its exit", 2 * PATIENCE)
    node.await_exit(1)


def test_a_leader_whose_policy_hangs_makes_way(cluster, tmp_path):
    nodes = cluster(election_ttl="2s", policies=policy_that_hangs(tmp_path))
    assert nodes[1].api.request("PUT", "/v1/plan", {}).status == 503
    [hung] = wait_until(lambda: [node for node in nodes if "has hung" in node.log], "its exit")
    hung.await_exit(1)
    await_leader([node for node in nodes if node is not hung]).api.open("job", demand=1)


def test_nodes_restart_one_at_a_time_with_no_outage(cluster):
    nodes = cluster()
    nodes[0].api.open("job", demand=100)
    leases = {}
    with ThreadPoolExecutor(1) as pool:
        for number, node in enumerate(nodes * 2, 1):
            other = nodes[number % 3]
            node.stop()
            leases[number] = other.device(number, ram=1).join()["lease"]
            assert other.api.round("job")["running"] == number
            node.start()
            await_leader(nodes)
        waiter = pool.submit(nodes[0].api.get, "/v1/jobs/job/rounds/1?wait=closed")
        for number, lease in leases.items():
            device = nodes[number % 3].device(number)
            assert settled(lambda: device.ping(lease))["reply"] == "assign"
        nodes[1].api.delete("/v1/jobs/job/rounds/1")
        assert waiter.result()["state"] == "ended"


def test_a_wait_for_a_round_outlasts_the_leader(cluster):
    leader, b, c = cluster()
    b.api.open("job", demand=1)
    waiter = b.api.connect()
    waiter.request("GET", "/v1/jobs/job/rounds/1?wait=filled&timeout=2m")
    leader.stop()
    c.device(1, ram=1).join()
    assert json.load(waiter.getresponse())["running"] == 1


def test_a_long_response_reaches_every_node_whole(cluster):
    nodes = cluster()
    nodes[0].api.open("a", demand=10_000)

    for node in nodes:
        page = node.api.get("/v1/jobs/a/rounds/1/seats?limit=10000")
        assert [seat["seat"] for seat in page["seats"]] == list(range(10_000))


def test_the_cluster_is_shown_by_every_node(cluster, server):
    leader, b, c = nodes = cluster()
    for node in nodes:
        wait_until(lambda: [line["state"] for line in standing(node)["nodes"]] == ["serving"] * 3)
        assert standing(node)["leader"] == leader.config["cluster"]["node"]
    c.stop()
    wait_until(lambda: re.search(rf"^{c.config['cluster']['node']} +down ", b.ctl("cluster").stdout,
                                 re.MULTILINE), "the node to be shown as down")
    assert "\nmuster_leases " in leader.api.request("GET", "/metrics").text
    metrics = b.api.request("GET", "/metrics").text
    assert "\nmuster_checkins_total " in metrics and "\nmuster_leases " not in metrics
    assert "not a node of a cluster" in server.ctl("cluster", status=1).stderr


def test_a_reload_says_when_the_leader_has_other_settings(cluster):
    leader, b, c = cluster()
    b.configure(mode="offline")
    assert "make the files agree" in b.ctl("reload", status=1).stderr
    leader.configure(mode="offline")
    b.ctl("reload")
    assert c.ctl_json("plan")["mode"] == "offline"
    wait_until(lambda: {line["name"] for line in standing(b)["nodes"] if not line["same_settings"]}
               == {c.config["cluster"]["node"]}, "the odd one out")
    c.configure(cluster=c.config["cluster"] | {"name": "other"})
    assert "cluster: only a restart" in c.ctl("reload", status=1).stderr


def test_the_link_lets_no_stranger_in(cluster, etcd, keys):
    leader, b, _ = cluster()
    [found] = etcd.ask("kv/range", {"key": encoded(f"/muster/{keys['name']}/leader")})["kvs"]
    address = json.loads(base64.b64decode(found["value"]))
    idle = [socket.create_connection((address["host"], address["port"])) for _ in range(100)]
    stranger = subprocess.run(
        ["openssl", "s_client", "-connect", f"{address['host']}:{address['port']}", "-tls1_3",
         "-psk_identity", "muster", "-psk", "ab" * 32], input="", text=True, capture_output=True,
        timeout=PATIENCE)
    assert stranger.returncode != 0
    b.stop()
    b.start()
    leader.api.open("job", demand=1)
    assert b.device(1, ram=1).join()["reply"] == "assign"
    for connection in idle:
        connection.close()


def test_one_command_starts_a_cluster(tmp_path):
    env = os.environ | {"MUSTER_BUILD": str(BUILD), "TMPDIR": str(tmp_path)}
    with subprocess.Popen([ROOT / "tools/local-cluster"], env=env, text=True,
                          stdout=subprocess.PIPE) as tool:
        try:
            lines = [tool.stdout.readline().split() for _ in range(4)]
            api = Api(lines[3][2])
            wait_until(lambda: [node["name"] for node in api.get("/v1/cluster")["nodes"]]
                       == ["a", "b", "c"], "three nodes")
        finally:
            tool.send_signal(signal.SIGINT)
    assert not any(os.path.exists(f"/proc/{line[3]}") for line in lines[1:])
    assert list(tmp_path.iterdir()) == []
