"""Three members of etcd and some nodes of musterd, all on loopback."""

import socket
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator

from launch.build import MUSTERD
from launch.child import Child
from launch.server import Server, serving

MEMBERS = 3


@dataclass(frozen=True)
class Node:
    name: str
    devices: str  # HOST:PORT
    server: Server


def free_ports(count: int, kind: socket.SocketKind) -> list[int]:
    with ExitStack() as held:
        probes = [held.enter_context(socket.socket(socket.AF_INET, kind)) for _ in range(count)]
        for probe in probes:
            probe.bind(("127.0.0.1", 0))
        ports = [probe.getsockname()[1] for probe in probes]
    return ports


@contextmanager
def etcd_running(folder: Path) -> Iterator[list[str]]:
    """Yields the members' endpoints."""
    urls = [f"http://127.0.0.1:{port}" for port in free_ports(2 * MEMBERS, socket.SOCK_STREAM)]
    endpoints, peers = urls[:MEMBERS], urls[MEMBERS:]
    everyone = ",".join(f"etcd{number}={peer}" for number, peer in enumerate(peers))
    with ExitStack() as running:
        members = [running.enter_context(Child(
            "etcd", "--name", f"etcd{number}", "--data-dir", folder / f"etcd{number}",
            "--listen-client-urls", endpoint, "--advertise-client-urls", endpoint,
            "--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer,
            "--initial-cluster", everyone))
            for number, (endpoint, peer) in enumerate(zip(endpoints, peers))]
        for member in members:
            member.await_line("ready to serve client requests")
        yield endpoints
        # Asked to stop, each would first try to hand its work to the others.
        for member in members:
            member.kill()


@contextmanager
def cluster_running(folder: Path, count: int, config: dict[str, object],
                    musterd: Path = MUSTERD) -> Iterator[list[Node]]:
    """Yields once every node serves."""
    with ExitStack() as running:
        endpoints = running.enter_context(etcd_running(folder))
        nodes = []
        for number, port in enumerate(free_ports(count, socket.SOCK_DGRAM)):
            name, devices = chr(ord("a") + number), f"127.0.0.1:{port}"
            server = running.enter_context(serving(folder / name, {
                **config, "listen": devices,
                "cluster": {"etcd": endpoints, "name": "local", "node": name}}, musterd=musterd))
            server.process.await_line("serving, with ")
            nodes.append(Node(name, devices, server))
        yield nodes
