"""Real members of etcd, and nodes of musterd on them."""

import base64
import json
import subprocess
from pathlib import Path
from typing import Any, Callable, Optional, Sequence
from urllib.request import ProxyHandler, build_opener

from .server import Server, free_port
from .waiting import PATIENCE, wait_until

# How long a new leader gives older nodes to join, before it raises the cluster's version.
JOINING_SECONDS = 5


def encoded(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


class Member:
    """One etcd. `everyone` is the --initial-cluster, by default itself alone."""

    def __init__(self, folder: Path, name: str = "etcd", endpoint: Optional[str] = None,
                 peer: Optional[str] = None, everyone: Optional[str] = None,
                 prefix: Sequence[str] = (), flags: Sequence[object] = ()) -> None:
        peer = peer or f"http://127.0.0.1:{free_port()}"
        self.endpoint = endpoint or f"http://127.0.0.1:{free_port()}"
        self.log = folder / f"{name}.log"
        self.prefix = prefix
        self.command = [*prefix, "etcd", "--name", name, "--data-dir", folder / name,
                        "--listen-client-urls", self.endpoint,
                        "--advertise-client-urls", self.endpoint,
                        "--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer,
                        "--initial-cluster", everyone or f"{name}={peer}", *flags]
        self.start()

    def start(self) -> None:
        with self.log.open("w") as log:
            self.process = subprocess.Popen(list(map(str, self.command)), stdout=log, stderr=log)

    def await_ready(self) -> "Member":
        wait_until(lambda: "ready to serve client requests" in self.log.read_text(), "etcd")
        return self

    def is_healthy(self) -> bool:
        """Whether it follows a leader, and can read through a quorum."""
        return subprocess.run([*self.prefix, "curl", "--silent", "--fail", "--noproxy", "*",
                               "--max-time", "2", f"{self.endpoint}/health"],
                              capture_output=True).returncode == 0

    def ask(self, method: str, body: Any) -> Any:
        with build_opener(ProxyHandler({})).open(f"{self.endpoint}/v3/{method}",
                                                 json.dumps(body).encode(), PATIENCE) as response:
            return json.load(response)

    def begin_at_version_1(self, cluster: str) -> None:
        """As if the release had made that cluster."""
        self.ask("kv/put", {"key": encoded(f"/muster/{cluster}/head"),
                            "value": encoded('{"format": 1}')})

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


def standing(node: Server) -> Any:
    return node.ctl_json("cluster")


def await_leader(nodes: Sequence[Server]) -> Server:
    """Waits until all of them serve under one of them, and returns that one."""
    def agreed() -> Optional[Server]:
        views = [standing(node) for node in nodes]
        leaders = {view["leader"] for view in views}
        if len(leaders) > 1 or any(view["trouble"] for view in views):
            return None
        return next((node for node, view in zip(nodes, views) if view["node"] in leaders), None)

    return wait_until(agreed, "a leader")


def settled(ask: Callable[[], Any]) -> Any:
    """A node that is behind says to wait."""
    return wait_until(lambda: (reply := ask())["reply"] != "wait" and reply, "an answer")
