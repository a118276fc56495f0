"""Seats a second on three nodes and on one, and the traffic between nodes at two check-in rates"""

import json
import shutil
import socket
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Sequence

from bench.measure import Bench, Figure, ratios
from launch.build import MUSTER_GEN, MUSTERCTL, MUSTERD
from launch.child import Child, run_json
from launch.cluster import Node, cluster_running, free_ports
from launch.server import Server, serving

PROGRAMS = [MUSTERD, MUSTERCTL, MUSTER_GEN]

NODES = 3
DEVICES = 600_000
LOW_RATE = 3000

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


def seat_on_three(bench: Bench) -> list[float]:
    """Seats a second, and for each seat the leader's microseconds and a link's bytes."""
    with cluster_running(fresh(bench.folder / "three"), NODES, {}) as nodes:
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


def run(bench: Bench) -> list[Figure]:
    one, three = bench.interleave(partial(seat_on_one, bench), partial(seat_on_three, bench))
    single = [rate for rate, in one]
    rates, microseconds, sizes = zip(*three)
    with cluster_running(fresh(bench.folder / "three"), NODES,
                         {"waiting_room": {"ttl": TTL_SECONDS}}) as nodes:
        nodes[0].server.request("POST", "/v1/jobs", {"name": "open", "demand": 100, "auto": True})
        low, high = bench.interleave(partial(traffic, nodes, LOW_RATE),
                                     partial(traffic, nodes, 10 * LOW_RATE))
    return [
        Figure("one node on SQLite", single, "seats/s"),
        Figure("three nodes on etcd", rates, "seats/s"),
        Figure("three / one", ratios(rates, single)),
        Figure("  the leader's time for a seat", microseconds, "us"),
        Figure("  a link's bytes for a seat", sizes, "B"),
        Figure("a seat after the leader's death", bench.interleave(partial(fail_over, bench))[0],
               "s", at_most=10),
        Figure(f"links at {LOW_RATE:,} check-ins/s", low, "B/s"),
        Figure(f"links at {10 * LOW_RATE:,} check-ins/s", high, "B/s"),
        Figure("ten times the rate / the rate", ratios(high, low), at_most=1.2),
    ]
