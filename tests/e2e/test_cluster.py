"""Three nodes on one etcd, on loopback. test_cluster_faults.py breaks them."""

import base64
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from uuid import UUID

import pytest

from harness import PATIENCE, ROOT, Api, Certificate, Server, free_port, run, wait_until
from harness.cluster import Member, await_leader, encoded, standing
from harness.package import muster
from harness.programs import BUILD
from harness.scheduling import MODES, QUICK, TYPED_ATTRIBUTES, check_typed_jobs
from test_auth import key_requests, new_key, raw_device

names = count()


@pytest.fixture(scope="module")
def etcd(tmp_path_factory):
    member = Member(tmp_path_factory.mktemp("etcd"))
    yield member.await_ready()
    member.kill()


@pytest.fixture
def keys(etcd):
    """Of a cluster that no other test has."""
    return {"etcd": [etcd.endpoint], "name": f"test-{next(names)}"}


@pytest.fixture
def cluster(musterd, keys):
    """Returns the nodes, with the leader first."""
    def start(election_ttl="20s", **config):
        nodes = [musterd(**QUICK | config,
                         cluster=keys | {"node": name, "election_ttl": election_ttl})
                 for name in "abc"]
        leader = await_leader(nodes)
        return [leader, *(node for node in nodes if node is not leader)]

    return start


def settled(ask):
    """A node that is behind says to wait."""
    return wait_until(lambda: (reply := ask())["reply"] != "wait" and reply, "an answer")


@pytest.mark.parametrize("mode", MODES)
def test_a_ticket_and_a_lease_are_good_at_every_node(cluster, mode):
    a, b, c = cluster(mode=mode)
    job = b.api.open("job", demand=1, endpoint="trainer:1", public_constraint={"ram": 4})
    offer = c.device(1, ram=8).offer()
    seat = settled(lambda: b.device(1).accept(offer["ticket"]))
    assert (seat["reply"], seat["job"], seat["endpoint"]) == ("assign", job["id"], "trainer:1")
    for node in a, b, c:
        assert settled(lambda: node.device(1).accept(offer["ticket"]))["lease"] == seat["lease"]
        assert settled(lambda: node.device(1).ping(seat["lease"]))["proof"] == seat["proof"]
    for node in c, a, b:
        assert settled(lambda: node.device(1).report(seat["lease"]))["reply"] == "ok"
        assert node.api.round("job")["state"] == "done"
    assert c.api.stats()["seats"]["reported"] == 1


def test_a_node_holds_back_a_device_that_has_just_served_or_failed(cluster):
    leader, _, node = cluster(pacing={"wanted": "1h", "idle": "1h"}, waiting_room={"ttl": "1h"})
    served, broken, spare = (node.device(number) for number in (1, 2, 3))
    for device in served, broken, spare:
        device.checkin()
    wait_until(lambda: leader.api.stats()["live_devices"] == 3, "the sightings")
    leader.api.submit(name="job", demand=1, auto=True, reuse=True, max_attempts=3)
    for device, flags in (served, []), (broken, ["--failed"]):
        ticket = device.offer()["ticket"]
        lease = settled(lambda: device.accept(ticket))["lease"]
        assert settled(lambda: device.report(lease, *flags))["reply"] == "ok"
    wait_until(lambda: "kept for others" in str(leader.api.get("/v1/jobs/job/explain")),
               "the rest to end")
    spare.offer()
    assert [device.checkin()["reply"] for device in (served, broken)] == ["wait", "wait"]


def test_percent_draws_the_same_devices_at_every_node_and_under_the_next_leader(cluster):
    def drawn(node):
        def job_offered(number):
            return node.device(number, ram=1).offer()["job"]

        with ThreadPoolExecutor(4) as pool:
            return [job == half["id"] for job in pool.map(job_offered, range(1, 33))]

    leader, *followers = cluster(offer_budget=False)
    half = leader.api.open("half", demand=100, percent=50, series="half",
                           public_constraint={"ram": 1})
    leader.api.open("rest", demand=100, percent=[50, 100], series="half",
                    public_constraint={"ram": 1})
    expected = drawn(leader)
    assert 0 < sum(expected) < len(expected)
    assert drawn(followers[0]) == expected
    leader.stop()
    successor = await_leader(followers)
    # Only the new leader's plan has this job.
    successor.api.open("later", demand=1, public_constraint={"cpu_f": 8})
    successor.device(99, cpu_f=8).offer()
    assert drawn(successor) == expected


def test_a_lease_keeps_what_it_was_given_at_every_node(cluster):
    a, b, c = cluster()
    b.api.open("job", demand=2, payload="old", heartbeat_timeout=600)
    leases = [b.device(1, ram=1).join()["lease"]]
    b.api.patch("/v1/jobs/job", {"payload": "new", "heartbeat_timeout": 900})
    leases.append(b.device(2, ram=1).join()["lease"])

    def given(node):
        tasks = [settled(lambda: node.device(n + 1).ping(leases[n])) for n in (0, 1)]
        return [(task["payload"], task["heartbeat_timeout"]) for task in tasks]

    assert given(c) == [("old", 600), ("new", 900)]
    a.stop()
    a.start()
    await_leader([a, b, c])
    assert given(a) == given(b) == given(c) == [("old", 600), ("new", 900)]


def test_payloads_and_results_pass_through_every_node_and_outlast_the_leader(cluster):
    a, b, c = cluster()
    payloads = [f"{seat:500}" for seat in range(16000)]
    b.api.submit("farm", demand=1, confirm="owner", max_attempts=1, skip_failed=True)
    b.api.put("/v1/jobs/farm/rounds/1", {"endpoint": "e:1", "payloads": payloads})
    leases = [c.device(number, ram=1).join()["lease"] for number in (1, 2, 3)]
    assert settled(lambda: b.device(1).report(leases[0], "--result", "42"))["reply"] == "ok"
    assert settled(lambda: b.device(2).report(leases[1], "--failed"))["reply"] == "ok"
    a.stop()
    await_leader([b, c])
    for node in b, c:
        task = settled(lambda: node.device(3).ping(leases[2]))
        assert (task["endpoint"], task["payload"]) == ("e:1", payloads[2])
        assert settled(lambda: node.device(1).ping(leases[0]))["report"] == "pending"
    first, second, last = (c.api.get(f"/v1/jobs/farm/rounds/1/seats/{n}") for n in (0, 1, 15999))
    assert (first["result"], second["state"], last["payload"]) == ("42", "failed", payloads[-1])


@pytest.mark.parametrize("mode", MODES)
def test_seats_are_taken_and_groups_are_strict_at_every_node(cluster, mode):
    a, b, c = cluster(mode=mode, policies=[{"name": "external", "strict": True, "ttl": "1h"},
                                           "priority"])
    b.api.open("batch", demand=3, preemptible=True)
    leases = {number: c.device(number, ram=1).join()["lease"] for number in (1, 2)}
    b.api.put("/v1/plan", {"groups": [{"condition": "@ram:[8 +inf]", "jobs": []}]})
    wait_until(lambda: c.device(3, ram=8).checkin().get("reason") == "no_work", "the new plan")

    urgent = b.api.open("urgent", demand=1, priority=1, public_constraint="@ram:[1 1]")
    wait_until(lambda: b.api.round("batch")["running"] == 1, "a seat to be taken")
    a.stop()
    await_leader([b, c])
    wait_until(lambda: b.api.round("urgent")["binding"] == 1, "the new leader's binding")
    assert settled(lambda: b.device(2).ping(leases[2]))["reason"] == "preempted"
    assert c.device(2, ram=1).join()["job"] == urgent["id"]
    assert settled(lambda: b.device(1).ping(leases[1]))["reply"] == "assign"


@pytest.mark.parametrize("mode", MODES)
def test_typed_attributes_cross_the_link(cluster, mode):
    _, b, c = cluster(mode=mode, attributes=TYPED_ATTRIBUTES)
    check_typed_jobs(b, c)


@pytest.mark.parametrize("is_new", [True, False])
def test_types_wait_for_version_2_unless_the_cluster_is_new(musterd, etcd, is_new):
    name = f"test-{next(names)}"
    if not is_new:
        etcd.begin_at_version_1(name)
    node = musterd(**QUICK, attributes=TYPED_ATTRIBUTES,
                   cluster={"etcd": [etcd.endpoint], "name": name, "node": "a"})
    await_leader([node])
    wait_until(lambda: node.api.stats()["attribute_types"].get("app") == "version", "the types")
    assert ("attributes with a type are left out" in node.log) != is_new


@pytest.mark.parametrize("mode", MODES)
def test_a_gang_forms_across_nodes(cluster, mode):
    nodes = cluster(mode=mode)
    nodes[1].api.open("gang", demand=3, gang_size=3)
    with ThreadPoolExecutor(3) as pool:
        seats = list(pool.map(lambda number: nodes[number].device(number + 1, ram=1).join(),
                              range(3)))
    assert sorted(seat["rank"] for seat in seats) == [0, 1, 2]


@pytest.mark.parametrize("mode", MODES)
def test_a_job_whose_devices_all_reach_one_node_fills(cluster, mode, tmp_path):
    nodes = cluster(mode=mode)
    for seed, (node, ram, devices) in enumerate(zip(nodes, (2, 2, 16), (500, 500, 120)), 1):
        path = tmp_path / f"{seed}.csv"
        path.write_text(f"ram\n{ram}\n")
        node.gen("fleet", "--devices", path, "--count", devices, "--seed", seed, "--duration", "2m")
    nodes[0].api.submit("rare", demand=100, total_round=3, auto=True, public_constraint={"ram": 8})
    nodes[0].api.submit("common", demand=300, total_round=3, auto=True)
    for name in "rare", "common":
        wait_until(lambda: nodes[1].api.job(name)["state"] == "finished", name)
    supply = nodes[2].ctl_json("supply", "@ram:[8 +inf]")
    assert supply["share"] == pytest.approx(120 / 1120, abs=0.02)
    assert (nodes[1].api.stats()["waiting"] > 500) == (mode == "offline")


def test_liars_take_no_tenants_share_under_this_leader_or_the_next(cluster, tmp_path):
    leader, b, c = cluster(policies=[{"name": "drf", "resources": ["ram"]}], mode="offline")
    path = tmp_path / "devices.csv"
    path.write_text("ram\n4\n")
    for name in "xyz":
        c.api.open(name, tenant=name, demand=1000, exec_timeout="1d")
    b.gen("fleet", "--devices", path, "--count", 300, "--unruly", "lie=3", "--work", "1h",
          "--duration", "2m")
    wait_until(lambda: all(95 <= c.api.round(name)["running"] <= 105 for name in "xyz"), "shares")
    leader.stop()
    successor = await_leader([b, c])
    for name in "xyz":
        assert re.search(rf"tenant {name} is 3\d%", successor.ctl("job", "explain", name).stdout)


def test_offline_each_node_supplies_its_share_of_a_cohort(cluster):
    # The binder's draw. Stand-ins would fill this round in less than a generator's time slice.
    nodes = cluster(mode="offline", offer_budget=False)
    sizes = 1800, 900, 300
    logs = [node.folder / "seats.jsonl" for node in nodes]
    for seed, (node, size, log) in enumerate(zip(nodes, sizes, logs), 1):
        node.gen("fleet", "--count", size, "--seed", seed, "--work", "1h", "--log", log,
                 "--duration", "2m")
    wait_until(lambda: nodes[0].api.stats()["waiting"] == 3000, "the fleet")
    nodes[0].api.open("cohort", demand=600)

    def cohort():
        taken = [len(log.read_text().splitlines()) for log in logs]
        return sum(taken) == 600 and taken

    # Equal parts would be 200 each. A fair draw is within 60 of its mean: five deviations.
    assert wait_until(cohort, "the cohort") == pytest.approx([size / 5 for size in sizes], abs=60)


def test_offline_a_device_at_one_node_stands_in_for_a_sleeper_at_another(cluster):
    leader, b, c = cluster(mode="offline", pacing={"wanted": "2m", "idle": "2m"})
    assert b.device(1, ram=1).checkin()["reply"] == "wait"
    leader.api.open("job", demand=1)
    wait_until(lambda: leader.api.round("job")["binding"] == 1, "the sleeper's binding")
    numbers = count(2)

    def offered():
        """A new device each time, since one that asks before it is due cannot stand in."""
        device = c.device(next(numbers), ram=1)
        return (offers := device.checkin().get("offers")) and (device, offers[0]["ticket"])

    here, ticket = wait_until(offered, "an offer")
    assert settled(lambda: here.accept(ticket))["reply"] == "assign"
    assert leader.api.round("job")["binding"] == 0


def test_offline_a_device_that_reports_stays_and_leaves_is_not_bound(cluster):
    # Without stand-ins, a device is counted on for as long as it said that it would stay.
    leader, b, c = cluster(mode="offline", offer_budget=False)
    leader.api.open("first", demand=1)
    device = b.device(1, ram=1)
    lease = device.join()["lease"]
    assert settled(lambda: device.report(lease, "--stay", "1h"))["reply"] == "ok"
    assert settled(device.leave)["reply"] == "ok"
    leader.api.open("next", demand=5)
    c.device(2, ram=1).join()
    assert leader.api.round("next")["binding"] == 0


def test_pings_at_a_follower_keep_a_seat_and_silence_loses_it(cluster):
    leader, follower, _ = cluster()
    leader.api.open("job", demand=2, heartbeat_timeout="3s")
    faithful, silent = follower.device(1, ram=1), follower.device(2, ram=1)
    kept, lost = faithful.join()["lease"], silent.join()["lease"]

    def only_one_runs():
        assert faithful.ping(kept)["reply"] == "assign"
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


def log_bytes_since(etcd, keys, revision):
    """Also returns the present revision."""
    start = f"/muster/{keys['name']}/log"
    found = etcd.ask("kv/range", {"key": encoded(f"{start}/"), "min_mod_revision": revision,
                                  "range_end": encoded(f"{start}0")})
    return (sum(len(base64.b64decode(each["value"])) for each in found.get("kvs", [])),
            int(found["header"]["revision"]))


def test_ending_a_large_round_costs_less_than_a_byte_a_lease(cluster, etcd, keys):
    def link_bytes():
        """As of a list of nodes that is later than this call."""
        time.sleep(0.6)
        return max(line["link_bytes"] for line in standing(nodes[0])["nodes"])

    def await_the_end(among):
        for node in among:
            wait_until(lambda: node.device(1 << 40).ping(lease).get("reason") == "round_closed")

    leases = 50_000
    nodes = cluster()
    nodes[0].api.open("large", demand=leases, exec_timeout="1h")
    lease = nodes[1].device(1 << 40, ram=1).join()["lease"]
    fleet = nodes[0].gen("fleet", "--count", leases, "--work", "100h", "--duration", "2m")
    wait_until(lambda: nodes[0].api.stats()["leases"] == leases, "the round to fill")
    fleet.kill()
    term, sent = standing(nodes[0])["term"], link_bytes()
    stored, revision = log_bytes_since(etcd, keys, 0)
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
    assert leader.device(1).report(lease)["reply"] == "ok"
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


def test_a_leader_whose_policy_hangs_makes_way(cluster, tmp_path):
    source = tmp_path / "hang.c"
    source.write_text("""
        #include <unistd.h>
        #include <policy.h>
        static void hang(void *state, struct muster_host *host, const char *document) { pause(); }
        const struct muster_policy muster_policy = {MUSTER_POLICY("hang"), .instruct = hang};""")
    subprocess.run(["cc", "-shared", "-fPIC", f"-I{ROOT}/sched/policy", source, "-o",
                    source.with_suffix(".so")], check=True)
    nodes = cluster(election_ttl="2s", policies=[{"load": str(source.with_suffix(".so"))}])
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
            assert nodes[number % 3].device(number).ping(lease)["reply"] == "assign"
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
    assert "etcdctl snapshot" in b.ctl("backup", b.folder / "copy", status=1).stderr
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


@pytest.mark.parametrize("mode", MODES)
def test_a_quota_holds_through_every_node_and_under_the_next_leader(cluster, mode):
    a, b, c = cluster(mode=mode, tenants={"lab": {"max_jobs": 1, "max_leases": 2}})
    b.api.open("job", demand=5, tenant="lab")
    assert "max_jobs is 1" in c.api.request(
        "POST", "/v1/jobs", {"name": "more", "demand": 1, "tenant": "lab"}).text
    leases = [node.device(number).take_seat() for number, node in enumerate([b, c], 1)]

    a.stop()
    await_leader([b, c])
    for node in b, c:
        assert node.api.stats()["tenants"]["lab"]["leases"] == 2
        assert node.device(3).checkin()["reply"] == "wait"
    assert settled(lambda: b.device(1).report(leases[0]["lease"]))["reply"] == "ok"
    c.device(3).take_seat()
    assert b.api.stats()["tenants"]["lab"]["leases"] == 2


def test_keys_tokens_and_revocations_hold_at_every_node(cluster, tmp_path):
    key, tokens = tmp_path / "fleet.key", tmp_path / "tokens"
    run("musterctl", "key", "new", key)
    admin, owner = "a" * 32, "b" * 32
    tokens.write_text(f"admin {admin}\ntenant:red {owner}\n")
    tokens.chmod(0o600)
    a, b, c = cluster(auth={"fleet_key": str(key)})
    b.api.open("blue", demand=2, tenant="blue")

    def keyed(number):
        return "--key", run("musterctl", "key", "device", "--fleet-key", key, "--id",
                            number).stdout.strip()

    lease = b.device(1, ram=1).join(*keyed(1))["lease"]
    assert settled(lambda: c.device(1).ping(lease, *keyed(1)))["reply"] == "assign"
    assert c.device(2, ram=1).checkin()["reply"] == "refused"
    b.ctl("key", "revoke", 2)
    wait_until(lambda: c.device(2, ram=1).checkin(*keyed(2))["reply"] == "refused", "its refusal")

    b.reload(auth={"fleet_key": str(key), "api_tokens": str(tokens)})
    assert b.api.request("GET", "/v1/jobs").status == 401
    assert Api(b.api.address, admin).job("blue")["tenant"] == "blue"
    assert Api(b.api.address, owner).request("DELETE", "/v1/jobs/blue").status in (403, 404)
    assert Api(b.api.address, owner).submit("mine", demand=1, tenant="red")["tenant"] == "red"


def test_each_node_counts_its_own_requests_by_fleet_key(cluster, tmp_path):
    old, new = new_key(tmp_path, 1), new_key(tmp_path, 2)
    nodes = cluster(auth={"fleet_key": old})
    for node in nodes:
        node.reload(auth={"fleet_key": [new, old]})
    wait_until(lambda: all(len(node.api.stats()["key_requests"]) == 2 for node in nodes), "plans")
    for node, key in zip(nodes, (old, new)):
        device = raw_device(node, 1, key)
        device.send(device.checkin())
    assert list(map(key_requests, nodes)) == [{1: 1, 2: 0}, {1: 0, 2: 1}, {1: 0, 2: 0}]


def test_any_node_lists_the_offenders_of_all_and_they_can_be_revoked(cluster):
    # At this pace a loop is ten times too fast even on a slow machine.
    leader, b, c = cluster(pacing={"wanted": "500ms", "idle": "1s"})
    assert c.ctl("offenders").stdout == "There are no offenders.\n"
    leader.api.submit("job", demand=10, auto=True, reuse=True)
    b.gen("fleet", "--count", 12, "--unruly", "loop=1,fail=1", "--loop-rate", 1000, "--work",
          "10ms")

    with muster.Client(c.api.address) as client:
        [loop] = wait_until(lambda: client.offenders("looping"), "the loop")
        [broken] = wait_until(lambda: client.offenders("failing"), "the broken device")
    assert loop["address"] == "127.0.0.1" and loop["rate"] * loop["told"] > 2
    assert (broken["job"], broken["out_of"]) == ("job", broken["count"])
    assert 'muster_offenders{kind="failing"} 1' in leader.api.request("GET", "/metrics").text

    rows = [line.split() for line in c.ctl("offenders").stdout.splitlines()[1:]]
    assert {row[0] for row in rows} == {loop["device"], broken["device"]}
    for row in rows:
        c.ctl("key", "revoke", row[0])
    assert all(each["revoked"] for each in b.ctl_json("offenders")["offenders"])
    assert not any(leader.api.stats()["offenders"].values())
    for each in loop, broken:
        device = b.device(UUID(each["device"]).int)
        wait_until(lambda: device.checkin()["reply"] == "refused", "its refusal")
    assert 'did you mean "looping"' in c.ctl("offenders", "--kind", "loop", status=2).stderr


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


def test_the_state_moves_to_etcd_and_back(musterd, keys):
    server = musterd(**QUICK)
    alone = dict(server.config)
    server.api.submit("job", demand=3)
    server.api.put("/v1/jobs/job/rounds/1", {"payloads": ["a", "b", "c"]})
    server.ctl("key", "revoke", 9)
    leases = [server.device(number, ram=1).join()["lease"] for number in (1, 2)]
    before = server.api.seats("job"), server.api.get("/v1/jobs/job/key")

    def musterd_says(*flags, status=0):
        process = run("musterd", "-c", server.config_path, *flags, status=status)
        return process.stdout + process.stderr

    server.configure(cluster=keys)
    assert "in use" in musterd_says("--move-to", "etcd", status=1)
    server.stop()
    assert "--move-to etcd" in musterd_says(status=1)
    assert "10 records" in musterd_says("--move-to", "etcd")
    server.start()
    other = musterd(**QUICK, cluster=keys | {"node": "other"})
    assert (other.api.seats("job"), other.api.get("/v1/jobs/job/key")) == before
    assert settled(lambda: other.device(1).report(leases[0], "--result", "42"))["reply"] == "ok"
    server.stop()
    await_leader([other])
    assert "stop all its nodes" in musterd_says("--move-to", "sqlite", status=1)
    other.stop()
    musterd_says("--move-to", "sqlite")
    assert "has jobs of its own" in musterd_says("--move-to", "sqlite", status=1)

    server.config = alone
    server.configure()
    assert "cluster" in musterd_says("--move-to", "etcd", status=2)
    server.start()
    seats = server.api.seats("job")
    assert [(seat["state"], seat["payload"], seat["result"]) for seat in seats] == [
        ("reported", "a", "42"), ("running", "b", None), ("free", "c", None)]
    assert server.device(2).report(leases[1])["reply"] == "ok"
    assert server.device(9, ram=1).checkin()["reply"] == "refused"


def test_etcd_may_ask_for_tls_and_a_password(musterd, tmp_path, request):
    certificate = Certificate(tmp_path / "etcd")
    plain = f"http://127.0.0.1:{free_port()}"
    secure = f"https://127.0.0.1:{free_port()}"
    member = Member(tmp_path, endpoint=f"{plain},{secure}", flags=[
        "--cert-file", certificate.path, "--key-file", certificate.key, "--bcrypt-cost", 4,
        "--auth-token-ttl", 1])
    request.addfinalizer(member.kill)
    member.await_ready().endpoint = plain
    for path, body in (("user/add", {"name": "root", "password": "open sesame"}),
                       ("role/add", {"name": "root"}),
                       ("user/grant", {"user": "root", "role": "root"}), ("enable", {})):
        member.ask(f"auth/{path}", body)
    password = tmp_path / "password"
    password.touch(0o600)
    keys = {"etcd": secure, "etcd_tls": {"ca": str(certificate.path)}, "etcd_user": "root",
            "etcd_password": str(password)}

    def refusal(**changes):
        server = Server(tmp_path / "refused", {"cluster": keys | changes})
        process = server.spawn("musterd", "-c", server.config_path)
        request.addfinalizer(server.close)
        return wait_until(lambda: process.stderr, "its complaint")

    password.write_text("a wrong one\n")
    assert re.fullmatch(r"musterd: .*invalid user ID or password\n", refusal())
    password.write_text("open sesame\r\n")
    assert "certificate" in refusal(etcd_tls={"ca": str(Certificate(tmp_path / "other").path)})
    node = musterd(cluster=keys)
    node.api.open("job", demand=1)
    # A restart of etcd forgets every token.
    member.kill()
    member.start()
    assert node.device(1, ram=1).join("--timeout", PATIENCE)["reply"] == "assign"


def test_etcd_may_ask_for_a_client_certificate(musterd, tmp_path, request):
    certificate = Certificate(tmp_path / "etcd")
    member = Member(tmp_path, endpoint=f"https://127.0.0.1:{free_port()}", flags=[
        "--cert-file", certificate.path, "--key-file", certificate.key, "--client-cert-auth",
        "--trusted-ca-file", certificate.path])
    request.addfinalizer(member.kill)
    keys = {"etcd": member.await_ready().endpoint, "etcd_tls": {"ca": str(certificate.path)}}
    nameless = Server(tmp_path / "nameless", {"cluster": keys})
    request.addfinalizer(nameless.close)
    process = nameless.spawn("musterd", "-c", nameless.config_path)
    wait_until(lambda: "waiting for etcd" in process.stderr, "its warning")
    keys["etcd_tls"] |= certificate.config
    musterd(cluster=keys).api.open("job", demand=1)

    tmp_path.chmod(0o700)
    dropped = Server(tmp_path / "dropped", {"cluster": keys, "user": "nobody",
                                            "state": f"/tmp/{tmp_path.name}-{os.getpid()}"})
    request.addfinalizer(lambda: shutil.rmtree(dropped.state, ignore_errors=True))
    if os.geteuid() == 0:
        assert "etcd_tls: " in run("musterd", "-c", dropped.config_path, status=2).stderr


def test_a_node_waits_for_etcd_and_can_be_stopped_meanwhile(tmp_path):
    server = Server(tmp_path, {"cluster": {"etcd": f"http://127.0.0.1:{free_port()}"}})
    run("musterd", "-c", server.config_path, "--check")
    process = server.spawn("musterd", "-c", server.config_path)
    wait_until(lambda: "waiting for etcd" in process.stderr, "its warning")
    process.signal(signal.SIGTERM)
    process.wait()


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
