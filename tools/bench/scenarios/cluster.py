"""Three nodes on etcd: seats a second, the links' traffic, a new leader, and the longest step"""

import http.client
import json
import os
import re
import shutil
import signal
import socket
import sys
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any, Callable, Sequence

from bench.large_round import EXEC_TIMEOUT, ROUND, settings_for
from bench.leader_change import Change, has_control_thread, time_change
from bench.measure import Bench, Figure, ratios
from bench.scenarios.stalls import (COMPETING_DEVICES, PROBE_SECONDS, STEP_MS_MAX, TASK_TIME,
                                    competing_jobs, longest_step)
from bench.traffic import Target, await_stats, resident_bytes, submit
from bench.workload import make_workload
from launch.build import MUSTER_GEN, MUSTERCTL, MUSTERD
from launch.child import Child, run_json
from launch.cluster import Node, cluster_running, free_ports
from launch.server import START_PATIENCE, Server, serving

PROGRAMS = [MUSTERD, MUSTERCTL, MUSTER_GEN]

NODES = 3
DEVICES = 600_000
LOW_RATE = 3000

# At each follower, while the leader changes.
BUSY_DEVICES = 1000
FIRST_SEAT_SECONDS = 0.5  # for a million leases

# Short, so that a run sees several rounds of sightings.
TTL_SECONDS = 4


def generate(mode: str, addresses: Sequence[str], *flags: object) -> list[dict[str, float]]:
    with ExitStack() as running:
        generators = [running.enter_context(Child(
            MUSTER_GEN, mode, "--server", address, "--seed", seed, "--json", *flags))
            for seed, address in enumerate(addresses, 1)]
        results = [json.loads(generator.wait(600)) for generator in generators]
    return results


def seat(bench: Bench, server: Server, addresses: Sequence[str]) -> float:
    server.request("POST", "/v1/jobs",
                   {"name": "large", "demand": DEVICES, "exec_timeout": "1h", "auto": True})
    fleets = generate("fleet", addresses, "--count", DEVICES // NODES, "--work", "1h",
                      "--duration", bench.seconds)
    return sum(fleet["assigned"] / fleet["seconds"] for fleet in fleets)


def fresh(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    return folder


def seat_on_one(bench: Bench) -> list[float]:
    address = f"127.0.0.1:{free_ports(1, socket.SOCK_DGRAM)[0]}"
    with serving(fresh(bench.folder / "one"), {"listen": address}) as server:
        return [seat(bench, server, [address] * NODES)]


def control_seconds(nodes: Sequence[Node]) -> float:
    """Processor time of the leader's control thread."""
    return sum(int((task / "schedstat").read_text().split()[0]) / 1e9
               for node in nodes for task in Path(f"/proc/{node.server.process.pid}/task").iterdir()
               if (task / "comm").read_text() == "control\n")


def link_bytes(nodes: Sequence[Node]) -> int:
    lines = nodes[0].server.request("GET", "/v1/cluster")["nodes"]
    return sum(line["link_bytes"] for line in lines)


def seat_on_three(bench: Bench, musterd: Path = MUSTERD) -> list[float]:
    """Seats a second, and for each seat the leader's microseconds and a link's bytes."""
    with cluster_running(fresh(bench.folder / "three"), NODES, {}, musterd) as nodes:
        before = control_seconds(nodes)
        rate = seat(bench, nodes[0].server, [node.devices for node in nodes])
        seats = nodes[0].server.stats()["leases"]
        spent = control_seconds(nodes) - before
        time.sleep(1)
        return [rate, spent / seats * 1e6, link_bytes(nodes) / NODES / seats]


def fail_over(bench: Bench) -> float:
    """Seconds from kill -9 of the leader until a device has a seat."""
    with cluster_running(fresh(bench.folder / "three"), NODES, {}) as nodes:
        name: str = nodes[0].server.request("GET", "/v1/cluster")["leader"]
        leader, other, _ = sorted(nodes, key=lambda node: node.name != name)
        other.server.request("POST", "/v1/jobs", {"name": "one", "demand": 1, "auto": True})
        leader.server.process.kill()
        started = time.monotonic()
        run_json(MUSTERCTL, "device", "join", "--server", other.devices, "--id", 1,
                 "--attr", "ram=1")
        return time.monotonic() - started


def traffic(nodes: Sequence[Node], rate: int) -> float:
    before, started = link_bytes(nodes), time.monotonic()
    generate("flood", [node.devices for node in nodes], "--count", 1000, "--rate", rate // NODES,
             "--duration", TTL_SECONDS)
    return (link_bytes(nodes) - before) / (time.monotonic() - started)


def longest_wait(server: Server, path: str, work: Future[None]) -> float:
    longest = 0.0
    while not work.done():
        sent = time.monotonic()
        server.request("GET", path)
        longest = max(longest, time.monotonic() - sent)
        time.sleep(PROBE_SECONDS)
    return longest


def watch(follower: Target, name: str, work: Callable[[], None]) -> list[Figure]:
    """A follower's main thread answers for the cluster itself, and passes the other request on."""
    began = time.monotonic()
    with ThreadPoolExecutor() as pool:
        working = pool.submit(work)
        leader, own = pool.map(lambda path: longest_wait(follower.server, path, working),
                               ["/v1/jobs?limit=1", "/v1/cluster"])
        working.result()
    print(f"  {name}: in {time.monotonic() - began:.1f} s", file=sys.stderr, flush=True)
    return [Figure(f"longest step, {name}", [1000 * longest_step(follower, began)], "ms",
                   at_most=STEP_MS_MAX),
            Figure("  longest API wait", [1000 * leader], "ms"),
            Figure("  longest wait for the follower itself", [1000 * own], "ms")]


class Observed:
    """A cluster that has reached the newest version, as one of its followers shows it."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        while (shown := nodes[0].server.request("GET", "/v1/cluster"))["version"] in (None, 1):
            time.sleep(0.1)
        name: str = shown["leader"]
        self.leader, follower, _ = sorted(nodes, key=lambda node: node.name != name)
        self.follower = Target(follower.server, [])
        self._nodes = nodes

    def count_terms(self) -> int:
        return sum(node.server.process.log().count("leading, in term") for node in self._nodes)

    def fleets(self, count: int, *flags: object) -> ExitStack:
        running = ExitStack()
        for seed, node in enumerate(self._nodes, 1):
            running.enter_context(Child(MUSTER_GEN, "fleet", "--server", node.devices, "--seed",
                                        seed, "--count", count // NODES + 1, *flags))
        return running

    def fill(self, leases: int) -> None:
        self.follower.server.request("POST", "/v1/jobs", {
            "name": "large", "demand": leases, "exec_timeout": EXEC_TIMEOUT, "auto": True,
            "heartbeat_timeout": EXEC_TIMEOUT, "total_round": 1})
        with self.fleets(leases, "--work", "100h"):
            await_stats(self.follower, itemgetter("leases"), leases)


def large_round(bench: Bench) -> list[Figure]:
    def end() -> None:
        follower.server.request("DELETE", ROUND)
        await_stats(follower, itemgetter("leases"), 0)
        await_no_commits(follower)

    def prune() -> None:
        await_stats(follower, itemgetter("tombstones"), 0)
        await_no_commits(follower)

    with cluster_running(fresh(bench.folder / "three"), NODES,
                         settings_for("online", bench.leases)) as nodes:
        cluster = Observed(nodes)
        follower, terms = cluster.follower, cluster.count_terms()
        figures = [*watch(follower, "the round fills", partial(cluster.fill, bench.leases)),
                   *watch(follower, "it is ended", end), *watch(follower, "it is pruned", prune)]
        return [Figure("changes of leader", [cluster.count_terms() - terms], at_most=0), *figures]


def await_warm(nodes: Sequence[Node]) -> None:
    """Until all of them serve, and have the log as of the last second."""
    def is_warm(line: dict[str, Any]) -> bool:
        lag = line.get("standby_lag", 0)
        return bool(line["state"] == "serving" and lag is not None and lag < 1)

    while sum(map(is_warm, nodes[0].server.request("GET", "/v1/cluster")["nodes"])) < len(nodes):
        time.sleep(PROBE_SECONDS)


def change_leader(nodes: Sequence[Node], leader: Node, number: signal.Signals
                  ) -> tuple[Change, list[float]]:
    """While a fleet takes short seats. Besides the change, it returns the seconds until a follower
    has the whole table again, and the milliseconds of the longest step and wait."""
    def wait() -> None:
        while follower.server.request("GET", "/v1/cluster")["trouble"] is not None:
            time.sleep(PROBE_SECONDS)

    followers = [node for node in nodes if node is not leader]
    await_warm(nodes)
    with ExitStack() as fleets, ThreadPoolExecutor() as pool:
        for seed, node in enumerate(followers, NODES + 1):
            fleets.enter_context(Child(MUSTER_GEN, "fleet", "--server", node.devices,
                                       "--seed", seed, "--count", BUSY_DEVICES, "--work", "1s"))
        time.sleep(2)
        change = time_change(followers, partial(os.kill, leader.server.process.pid, number))
        follower, began = Target(change.leader.server, []), time.monotonic()
        own = longest_wait(follower.server, "/v1/cluster", pool.submit(wait))
        took = time.monotonic() - began
    return change, [took, 1000 * longest_step(follower, began), 1000 * own]


def changes_of_leader(bench: Bench) -> list[Figure]:
    """The leader of a full round is stopped or killed, and then started again as a follower."""
    def depose(number: signal.Signals) -> list[float]:
        former = next(filter(has_control_thread, nodes))
        change, after = change_leader(nodes, former, number)
        if number == signal.SIGKILL:
            former.server.process.kill()
        else:
            former.server.process.wait()
        state = folder / former.name
        server = running.enter_context(
            serving(state, json.loads((state / "musterd.yaml").read_text())))
        server.process.await_line("serving, with ", START_PATIENCE)
        nodes[nodes.index(former)] = replace(former, server=server)
        return [change.computed, change.since_winning, change.gap, *after]

    folder = fresh(bench.folder / "three")
    with cluster_running(folder, NODES, settings_for("online", bench.leases)) as nodes, \
            ExitStack() as running:
        cluster = Observed(nodes)
        leader = cluster.leader
        both = Target(leader.server, []), cluster.follower
        idle = [resident_bytes(node) for node in both]
        cluster.fill(bench.leases)
        await_warm(nodes)
        figures = [Figure(name, [(resident_bytes(node) - before) / bench.leases], "bytes")
                   for name, node, before
                   in zip(["a lease's memory at the leader", "  and at a follower"], both, idle)]
        leader.server.request("POST", "/v1/jobs", {
            "name": "busy", "demand": 1_000_000, "exec_timeout": EXEC_TIMEOUT, "reuse": True,
            "auto": True})
        results = bench.interleave(partial(depose, signal.SIGTERM), partial(depose, signal.SIGKILL))
    for name, samples in zip(["a handover", "kill -9"], results):
        computed, since_winning, gap, copying, step, wait = zip(*samples)
        figures += [
            Figure(f"after {name}, the next leader computes until its first seat", computed, "s",
                   at_most=FIRST_SEAT_SECONDS * max(bench.leases / 1e6, 1)),
            Figure("  the same on the wall clock", since_winning, "s"),
            Figure("  the whole gap between seats", gap, "s"),
            Figure("  and from then until its node has the whole table", copying, "s"),
            Figure("  longest step", step, "ms", at_most=STEP_MS_MAX),
            Figure("  longest wait for the node itself", wait, "ms")]
    return figures


def await_no_commits(target: Target) -> None:
    """The leader stores its clock less often than this looks."""
    commits = None
    while (now := target.server.stats()["commits"]) != commits:
        commits = now
        time.sleep(2)


def many_jobs(bench: Bench) -> list[Figure]:
    def change_hands() -> None:
        with cluster.fleets(COMPETING_DEVICES, "--work", TASK_TIME, "--devices",
                            make_workload(bench.folder, jobs=1).devices_file):
            await_stats(cluster.follower, lambda stats: stats["seats"]["reported"] > 1000, True)
            time.sleep(2 * bench.seconds)

    with cluster_running(fresh(bench.folder / "three"), NODES, {"policies": ["srsf"]}) as nodes:
        cluster = Observed(nodes)
        return [*watch(cluster.follower, "the jobs register",
                       partial(submit, cluster.follower, competing_jobs(bench.jobs))),
                *watch(cluster.follower, "their seats change hands", change_hands)]


def seat_rates(bench: Bench) -> list[Figure]:
    others = [partial(seat_on_three, bench, bench.baseline)] if bench.baseline else []
    one, three, *baseline = bench.interleave(partial(seat_on_one, bench),
                                             partial(seat_on_three, bench), *others)
    single = [rate for rate, in one]
    rates, microseconds, sizes = zip(*three)
    figures = [Figure("one node on SQLite", single, "seats/s"),
               Figure("three nodes on etcd", rates, "seats/s"),
               Figure("three / one", ratios(rates, single)),
               Figure("  the leader's time for a seat", microseconds, "us"),
               Figure("  a link's bytes for a seat", sizes, "B")]
    for runs in baseline:
        former = [rate for rate, *_ in runs]
        figures += [Figure("three nodes of the baseline", former, "seats/s"),
                    Figure("three / the baseline's three", ratios(rates, former), at_least=2)]
    return figures


def failover_and_traffic(bench: Bench) -> list[Figure]:
    with cluster_running(fresh(bench.folder / "three"), NODES,
                         {"waiting_room": {"ttl": TTL_SECONDS}}) as nodes:
        nodes[0].server.request("POST", "/v1/jobs", {"name": "open", "demand": 100, "auto": True})
        low, high = bench.interleave(partial(traffic, nodes, LOW_RATE),
                                     partial(traffic, nodes, 10 * LOW_RATE))
    return [
        Figure("a seat after the leader's death", bench.interleave(partial(fail_over, bench))[0],
               "s", at_most=10),
        Figure(f"links at {LOW_RATE:,} check-ins/s", low, "B/s"),
        Figure(f"links at {10 * LOW_RATE:,} check-ins/s", high, "B/s"),
        Figure("ten times the rate / the rate", ratios(high, low), at_most=1.2),
    ]


def etcd_use(server: Server) -> tuple[float, int]:
    """The bytes that etcd has in use, and the commits so far."""
    await_no_commits(Target(server, []))
    with closing(http.client.HTTPConnection(server.api)) as connection:
        connection.request("GET", "/metrics")
        page = connection.getresponse().read().decode()
    [used] = re.findall(r"^muster_etcd_used_bytes (.*)", page, re.MULTILINE)
    return float(used), server.stats()["commits"]


def etcd_growth(bench: Bench, devices: int, seats: int, work: str,
                event: str) -> tuple[float, float]:
    """For each seat and for each commit, until every seat has had that event. It is over before
    etcd is compacted."""
    with cluster_running(fresh(bench.folder / "three"), 1, {}) as [node]:
        used, commits = etcd_use(node.server)
        node.server.request("POST", "/v1/jobs", {
            "name": "job", "demand": min(devices, seats), "total_round": max(seats // devices, 1),
            "exec_timeout": EXEC_TIMEOUT, "auto": True})
        with Child(MUSTER_GEN, "fleet", "--server", node.devices, "--count", devices,
                   "--work", work):
            await_stats(Target(node.server, []), lambda stats: stats["seats"][event], seats)
        used_after, commits_after = etcd_use(node.server)
    return (used_after - used) / seats, (used_after - used) / (commits_after - commits)


def etcd_space(bench: Bench) -> list[Figure]:
    seats = min(bench.leases, 100_000)
    return [Figure("in etcd: a running lease",
                   [etcd_growth(bench, seats, seats, "100h", "assigned")[0]], "bytes"),
            Figure("  a seat that is taken and reported",
                   [etcd_growth(bench, seats, seats, "1s", "reported")[0]], "bytes"),
            Figure("  a commit for one device",
                   [etcd_growth(bench, 1, 200, "1ms", "reported")[1]], "bytes")]


def run(bench: Bench) -> list[Figure]:
    return [*(seat_rates(bench) if bench.wants("rates", "seats") else []),
            *(failover_and_traffic(bench) if bench.wants("rates", "links") else []),
            *(large_round(bench) if bench.wants("leases") else []),
            *(etcd_space(bench) if bench.wants("space") else []),
            *(changes_of_leader(bench) if bench.wants("restart") else []),
            *(many_jobs(bench) if bench.wants("jobs") else [])]
