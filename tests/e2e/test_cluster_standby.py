"""Followers keep etcd's log at hand, so that a change of leader is short."""

import base64
import re
import signal

from harness import wait_until
from harness.cluster import await_leader, encoded, settled, standing


def await_warm(nodes):
    """Until each has read the log after this call began. A lag is as old as its node's status."""
    def statuses():
        return {line["name"]: line for line in standing(nodes[0])["nodes"]}

    wait_until(lambda: len(statuses()) == len(nodes), "a list of all nodes")
    for _ in range(3):
        before = statuses()
        wait_until(lambda: all(
            line["standby_lag"] is not None and line["standby_lag"] < 0.3
            and line["link_bytes"] > before[name]["link_bytes"]
            for name, line in statuses().items()), "warm standbys")


def spoil_oldest_chunk(etcd, keys):
    """No node could start from the log now."""
    start = f"/muster/{keys['name']}/log"
    chunks = etcd.ask("kv/range", {"key": encoded(f"{start}/"), "range_end": encoded(f"{start}0")})
    oldest, _, *_ = chunks["kvs"]
    etcd.ask("kv/put", {"key": oldest["key"], "value": base64.b64encode(b"\x7f").decode()})


def test_the_next_leader_and_a_deposed_one_read_only_the_tail(cluster, etcd, keys):
    first, *others = nodes = cluster(election_ttl="2s")
    first.api.open("job", demand=3)
    leases = [first.device(1, ram=1).join()["lease"]]
    await_warm(nodes)
    assert re.search(r"STANDBY LAG(\n[abc] .* \d[\d.]*){3}$", first.ctl("cluster").stdout)
    spoil_oldest_chunk(etcd, keys)

    first.process.signal(signal.SIGSTOP)
    second = await_leader(others)
    leases.append(second.device(2, ram=1).join()["lease"])
    first.process.signal(signal.SIGCONT)
    await_leader(nodes)
    first.ctl("reload")
    for node in sorted(others, key=lambda node: node is second):
        node.stop()
    assert await_leader([first]) is first
    for number, lease in enumerate(leases, 1):
        assert settled(lambda: first.device(number).report(lease))["reply"] == "ok"


def test_nodes_offer_seats_while_a_large_table_is_sent_again(cluster):
    """The table is more than a node reads, or sweeps, in one turn."""
    leases = 12_000
    first, *others = cluster()
    first.api.open("large", demand=leases, exec_timeout="1h")
    lease = first.device(1 << 40, ram=1).join()["lease"]
    fleet = first.gen("fleet", "--count", leases, "--work", "100h", "--duration", "2m")
    wait_until(lambda: first.api.stats()["leases"] == leases, "the round to fill")
    fleet.kill()
    first.api.open("small", demand=2)
    first.stop()
    for number, node in enumerate(others, 1):
        assert settled(lambda: node.device(1 << 40).ping(lease))["reply"] == "assign"
        assert node.device((1 << 40) + number, ram=1).join()["reply"] == "assign"
        assert "offers seats meanwhile" in node.log
    assert await_leader(others).api.stats()["leases"] == leases + 2
