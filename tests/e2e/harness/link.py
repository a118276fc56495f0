"""A server and its generators on either driver."""

import json
import uuid
from pathlib import Path
from typing import Any, Callable

from .programs import Process
from .server import Server


class Link:
    """`driver` is "socket" or "memif"; `config` holds further keys of musterd's file."""

    def __init__(self, musterd: Callable[..., Server], driver: str, workers: int = 1,
                 **config: Any) -> None:
        self._driver = driver
        self.memif_socket = f"muster-test-{uuid.uuid4().hex}"
        # The kernel deals sockets to workers by a hash, so it takes many to reach them all.
        self.queues = workers if driver == "memif" or workers == 1 else 16
        dataplane: dict[str, Any] = {"workers": workers}
        if driver == "memif":
            dataplane |= {"driver": "dpdk", "eal": self._eal("server")}
        self.server = musterd(dataplane=dataplane, **config)

    def _eal(self, role: str) -> str:
        return f"--no-huge --vdev=net_memif0,role={role},socket={self.memif_socket}"

    def gen(self, mode: str, *arguments: object) -> Process:
        flags = ["--eal", self._eal("client")] if self._driver == "memif" else []
        return self.server.gen(mode, "--queues", self.queues, *flags, *arguments)


def logged(log: Path, event: str) -> list[Any]:
    """A fleet's events of one kind, so far."""
    lines = log.read_text().split("\n")[:-1] if log.exists() else []
    return [entry for entry in map(json.loads, lines) if entry["event"] == event]
