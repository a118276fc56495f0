"""Devices and jobs are served through three nodes as they are by one server."""

import re
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from uuid import UUID

import pytest

from harness import Api, run, wait_until
from harness.cluster import await_leader, settled
from harness.package import muster
from harness.scheduling import MODES, QUICK, TYPED_ATTRIBUTES, check_typed_jobs
from test_auth import key_requests, new_key, raw_device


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
def test_types_wait_for_version_2_unless_the_cluster_is_new(musterd, etcd, keys, is_new):
    if not is_new:
        etcd.begin_at_version_1(keys["name"])
    node = musterd(**QUICK, attributes=TYPED_ATTRIBUTES, cluster=keys | {"node": "a"})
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


@pytest.mark.parametrize("mode", MODES)
def test_a_quota_holds_through_every_node_and_under_the_next_leader(cluster, mode):
    a, b, c = cluster(mode=mode, tenants={"lab": {"max_jobs": 1, "max_leases": 2}})
    b.api.open("job", demand=5, tenant="lab")
    assert "max_jobs is 1" in c.api.request(
        "POST", "/v1/jobs", {"name": "more", "demand": 1, "tenant": "lab"}).text
    leases = [node.device(number).join() for number, node in enumerate([b, c], 1)]

    a.stop()
    await_leader([b, c])
    for node in b, c:
        assert node.api.stats()["tenants"]["lab"]["leases"] == 2
        assert node.device(3).checkin()["reply"] == "wait"
    assert settled(lambda: b.device(1).report(leases[0]["lease"]))["reply"] == "ok"
    c.device(3).join()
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
