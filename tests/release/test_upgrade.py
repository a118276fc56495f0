"""A cluster of release 0.1.0 is upgraded one node at a time. This needs that release's musterd."""

import time
from contextlib import ExitStack, closing
from itertools import count
from pathlib import Path
from typing import Any, Iterator, Sequence

import pytest

from harness import PATIENCE, Server, wait_until
from harness.cluster import JOINING_SECONDS, Member, await_leader, standing
from harness.ledger import STEADY_JOB, audit_fleet, await_reports
from harness.package import muster
from harness.programs import BUILD
from harness.scheduling import MODES, QUICK, devices_file
from stores import ask, server_on, stored_format
from test_auth import key_of, new_key

numbers = count(1)


@pytest.fixture
def nodes(released: Path, etcd: Member, tmp_path: Path) -> Iterator[list[Server]]:
    """Four of the release, not yet started."""
    made = [server_on(tmp_path / name, QUICK, etcd) for name in "abcd"]
    with ExitStack() as cleanup:
        for name, node in zip("abcd", made):
            node.configure(cluster=node.config["cluster"] | {"node": name, "election_ttl": "5s"})
            node.build = released
            cleanup.callback(node.close)
        yield made


def upgrade(node: Server) -> None:
    node.stop()
    node.build = BUILD
    node.start()


def await_version(node: Server, version: int, reason: str) -> None:
    wait_until(lambda: (shown := standing(node))["version"] == version
               and reason in shown["version_reason"], reason)
    wait_until(lambda: any(f"using version {version} " in line and reason in line
                           for line in node.log.splitlines()), "the log to say so")


def run_a_round(nodes: Sequence[Server], keeper: Any) -> None:
    """Each node gives a seat, and all of them learn of it and of the round's end."""
    await_leader(nodes)
    name = f"job-{next(numbers)}"
    nodes[0].api.open(name, demand=10)
    leases = {(number := next(numbers)): ask(node, number, "join")["lease"] for node in nodes}
    for node in nodes:
        assert {ask(node, number, "ping", leases[number])["reply"] for number in leases} == {
            "assign"}
    nodes[-1].api.delete(f"/v1/jobs/{name}/rounds/1")
    for node in nodes:
        for number, lease in leases.items():
            wait_until(lambda: ask(node, number, "ping", lease).get("reason") == "round_closed")
        assert ask(node, 1 << 40, "ping", keeper["lease"])["proof"] == keeper["proof"]


def test_a_released_cluster_is_upgraded_one_node_at_a_time(nodes: list[Server],
                                                           etcd: Member) -> None:
    a, b, c, forgotten = nodes
    for node in a, b, c:
        node.start()
        await_leader([node, a])
    a.api.open("kept", demand=1, exec_timeout="1h", heartbeat_timeout="1h")
    keeper = ask(a, 1 << 40, "join")

    # The release leads.
    upgrade(b)
    await_version(b, 1, "the leader runs an older musterd")
    run_a_round([a, b, c], keeper)

    # The new leader has never had a link to a or c, and still waits for them.
    c.stop()
    a.stop()
    await_version(b, 1, "node a is down")
    time.sleep(JOINING_SECONDS + 1)
    a.start()
    c.start()
    await_version(b, 1, "node a runs an older musterd")
    run_a_round([a, b, c], keeper)
    assert stored_format(etcd) == 1

    # The release takes over what the new one wrote.
    b.stop()
    run_a_round([a, c], keeper)
    b.start()
    for node in a, c:
        await_leader([a, b, c])
        upgrade(node)
    for node in a, b, c:
        await_version(node, 2, "the newest")
    wait_until(lambda: stored_format(etcd) == 2, "the new format")
    run_a_round([a, b, c], keeper)

    # A released node that comes too late can neither follow nor lead.
    forgotten.start()
    wait_until(lambda: "it speaks version 2 of the link" in forgotten.log, "its refusal")
    wait_until(lambda: "refused node d" in await_leader([a, b, c]).log, "the leader's warning")
    for node in a, b, c:
        node.stop()
    wait_until(lambda: "has format 2, and this muster reads up to 1" in forgotten.log, "its term")
    a.start()
    run_a_round([a], keeper)
    upgrade(forgotten)
    run_a_round([a, forgotten], keeper)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("leader_goes", ["first", "last"])
def test_an_upgrade_under_load_loses_nothing(nodes: list[Server], keys: dict[str, Any], mode: str,
                                             leader_goes: str) -> None:
    nodes = nodes[:3]
    logs = [node.folder / "fleet.jsonl" for node in nodes]
    for seed, (node, log) in enumerate(zip(nodes, logs)):
        node.configure(mode=mode, cluster=node.config["cluster"] | keys)
        node.start()
        node.gen("fleet", "--devices", devices_file(node.folder / "fleet.csv", [{"ram": 8}]),
                 "--count", 100, "--seed", seed, "--work", "300ms", "--duration", "10m",
                 "--fleet-key", node.folder / "fleet.key", "--log", log)
    await_leader(nodes).api.post("/v1/jobs", STEADY_JOB)

    def load_every_node() -> None:
        """The jobs that this begins are still running when the next node is stopped."""
        await_leader(nodes)
        for log in logs:
            await_reports(log)
        for node, spec in zip(nodes, ({}, {"gang_size": 4}, {"heartbeat_timeout": "30s"})):
            node.api.submit(f"job-{next(numbers)}", demand=12, total_round=5, auto=True, **spec)

    old = list(nodes)
    while old:
        load_every_node()
        leader = await_leader(nodes)
        assert standing(leader).get("version", 1) == 1
        old.sort(key=lambda node: (node is leader) == (leader_goes == "first"))
        # A setting that the release does not know comes with the new program.
        old[-1].configure(tenants={"default": {"max_leases": 200}})
        upgrade(old.pop())
    load_every_node()
    for node in nodes:
        await_version(node, 2, "the newest")

    # What the old leaders stored, and the new ones on top of it, must outlast one more.
    leader = await_leader(nodes)
    leader.api.put("/v1/drain")
    wait_until(lambda: leader.api.get("/v1/audit")["entries"], "the audit trail")
    leader.crash_and_restart()
    load_every_node()
    audit_fleet(await_leader(nodes), *logs)


def test_a_released_server_tells_a_device_that_it_cannot_decrypt(released: Path,
                                                                 tmp_path: Path) -> None:
    auth = {"fleet_key": new_key(tmp_path, 1)}
    key = key_of(auth["fleet_key"], 7)
    with closing(Server(tmp_path / "old", {"auth": auth})) as server:
        server.build = released
        server.start()
        assert server.device(7).checkin("--key", key, "--encrypt")["reason"] == "cannot_decrypt"
        assert "too old" in server.ctl("device", "join", "--id", 7, "--key", key, "--encrypt",
                                       status=1).stderr
        for mode in "flood", "fleet":
            generator = server.gen(mode, "--fleet-key", auth["fleet_key"], "--encrypt",
                                   "--count", 1, "--duration", 1)
            assert "too old" in generator.wait(1).stderr
        with pytest.raises(muster.Refused, match="too old"):
            muster.Device(server.address, id=7, key=key, encrypt=True).join(PATIENCE)
        assert server.api.stats()["checkins"] == 0
