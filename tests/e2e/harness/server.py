"""A real musterd, with a folder and ports of its own."""

import json
import mmap
import os
import signal
import socket
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any, Sequence

from .api import Api
from .device import Device
from .programs import BUILD, Process, run, run_json
from .waiting import PATIENCE, wait_until

READY = "ready: "

# Below those that the kernel hands out, so that no client takes one before its server binds it.
# Test processes that run side by side start far apart.
PORTS = range(10000, 32000)
PORT_NUMBERS = count(os.getpid() * 4999)

# By the endpoint of a secured etcd: the keys of `cluster` that a node gets unless it has its own.
ETCD_ACCESS: dict[str, dict[str, Any]] = {}


def free_port(kind: socket.SocketKind = socket.SOCK_STREAM) -> int:
    for number in PORT_NUMBERS:
        with socket.socket(socket.AF_INET, kind) as probe, suppress(OSError):
            probe.bind(("127.0.0.1", PORTS[number % len(PORTS)]))
            break
    return PORTS[number % len(PORTS)]


class Server:
    """`config` holds keys of musterd's file. `prefix`, such as `ip netns exec NAME`, comes before
    musterd and ctl(), and must exec them; `api` works only where the test can reach it."""

    process: Process

    def __init__(self, folder: Path, config: dict[str, Any], prefix: Sequence[str] = ()) -> None:
        folder.mkdir(exist_ok=True)
        self.folder = folder
        self.prefix = prefix
        self.build = BUILD  # whose musterd the next start runs
        self.config_path = folder / "musterd.yaml"
        self.config: dict[str, Any] = {
            "listen": f"127.0.0.1:{free_port(socket.SOCK_DGRAM)}",
            "api": f"127.0.0.1:{free_port()}",
            "state": str(folder / "state"),
        }
        self.configure(**config)
        self.state = Path(self.config["state"])
        self.api = Api(self.config["api"])
        listen = self.config["listen"]
        self.address: str = listen if isinstance(listen, str) else listen[0]
        self._should_run = False
        self._children: list[Process] = []

    def configure(self, **changes: Any) -> None:
        """Rewrites the file, for the next start or reload."""
        self.config.update(changes)
        cluster = self.config.get("cluster")
        for endpoint, access in ETCD_ACCESS.items():
            if isinstance(cluster, dict) and endpoint in cluster.get("etcd", ""):
                self.config["cluster"] = access | cluster
        self.config_path.write_text(json.dumps(self.config, indent=2) + "\n")

    def start(self, timeout: float = PATIENCE) -> None:
        self.process = Process("musterd", "-c", self.config_path, prefix=self.prefix,
                               cwd=self.folder, build=self.build)
        self._should_run = True
        wait_until(lambda: READY in self.log or self.process.returncode is not None,
                   "musterd to start", timeout)
        if READY not in self.log:
            self._should_run = False
            raise AssertionError(f"musterd did not start:\n{self.process.wait(None).stderr}")

    def successor(self, *flags: object) -> Process:
        """Starts musterd --takeover on the file as it is now."""
        return self.spawn("musterd", "-c", self.config_path, "--takeover", *flags,
                          prefix=self.prefix, cwd=self.folder, build=self.build)

    def await_successor(self, successor: Process) -> None:
        """Fails unless it serves, and the former process, if it was running, exits with 0."""
        wait_until(lambda: READY in successor.stderr or successor.returncode is not None,
                   "the takeover")
        assert READY in successor.stderr, successor.wait(None).stderr + self.log
        self._children.remove(successor)
        former, self.process = self.process, successor
        was_running, self._should_run = self._should_run, True
        if was_running:
            former.wait(0)

    def take_over(self) -> None:
        self.await_successor(self.successor())

    def stop(self, how: int = signal.SIGTERM, status: int = 0) -> None:
        """Fails unless musterd was still running, and exits with `status`."""
        self._should_run = False
        early = self.process.returncode
        self.process.signal(how)
        self.process.wait(status)
        assert early is None, f"musterd exited by itself:\n{self.log}"

    def await_exit(self, status: int) -> None:
        self._should_run = False
        self.process.wait(status)

    def kill(self) -> None:
        """As kill -9."""
        self._should_run = False
        self.process.signal(signal.SIGKILL)
        self.process.wait(-signal.SIGKILL)

    def crash_and_restart(self) -> None:
        self.kill()
        self.start()

    def close(self) -> None:
        try:
            for child in self._children:
                child.kill()
        finally:
            if self._should_run:
                self.stop()

    @property
    def log(self) -> str:
        """Since the latest start."""
        return self.process.stderr

    def resident_bytes(self) -> int:
        pages = Path(f"/proc/{self.process.pid}/statm").read_text().split()[1]
        return int(pages) * mmap.PAGESIZE

    def reload(self, **changes: Any) -> None:
        self.configure(**changes)
        self.api.post("/v1/reload")

    def ctl(self, *arguments: object, **options: Any) -> Process:
        """Runs musterctl against this server. `options` are those of run()."""
        return run("musterctl", *arguments, **self._ctl_options(), **options)

    def ctl_json(self, *arguments: object, **options: Any) -> Any:
        return run_json("musterctl", *arguments, **self._ctl_options(), **options)

    def _ctl_options(self) -> dict[str, Any]:
        return {"prefix": self.prefix, "cwd": self.folder,
                "env": {"MUSTER_API": self.api.address, "MUSTER_SERVER": self.address}}

    def spawn(self, name: str, *arguments: object, **options: Any) -> Process:
        """Starts a program that ends with the test at the latest."""
        self._children.append(Process(name, *arguments, **options))
        return self._children[-1]

    def gen(self, mode: str, *arguments: object, **options: Any) -> Process:
        """Starts muster-gen against this server. Its json() waits for the result."""
        return self.spawn("muster-gen", mode, "--server", self.address, "--json", *arguments,
                          **options)

    def device(self, number: int, **attributes: object) -> Device:
        return Device(self.address, number, attributes)
