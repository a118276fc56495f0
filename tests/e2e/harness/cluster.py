"""Real members of etcd, and nodes of musterd on them.

MUSTER_ETCD names another etcd program than the path's. With MUSTER_ETCD_SECURE=1 every member asks
for TLS, a client certificate and a JWT, and nodes log in as a user who has only muster's keys.
"""

import base64
import json
import os
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path
from typing import Any, Callable, Optional, Sequence
from urllib.request import HTTPSHandler, ProxyHandler, Request, build_opener

from .certificate import Certificate
from .server import ETCD_ACCESS, Server, free_port
from .waiting import PATIENCE, wait_until

ETCD = os.environ.get("MUSTER_ETCD", "etcd")
SECURE = os.environ.get("MUSTER_ETCD_SECURE") == "1"

# How long a new leader gives older nodes to join, before it raises the cluster's version.
JOINING_SECONDS = 5


def encoded(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def etcd_tool(name: str) -> Optional[str]:
    """The etcdctl or etcdutl that came with etcd."""
    return shutil.which(name, path=os.path.dirname(ETCD) or None)


class Secrets:
    """What the secured members of one test process have in common."""

    PASSWORD = "open sesame"

    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory()
        folder = Path(self._folder.name)
        self.server = Certificate(folder / "server", addresses=[
            "127.0.0.1", *(f"192.0.2.{number}" for number in range(1, 10))])
        self.client = Certificate(folder / "client", subject="/O=muster")
        trusted, password = folder / "trusted.crt", folder / "password"
        trusted.write_text(self.server.path.read_text() + self.client.path.read_text())
        password.touch(0o600)
        password.write_text(self.PASSWORD)
        self.flags = ["--cert-file", self.server.path, "--key-file", self.server.key,
                      "--client-cert-auth", "--trusted-ca-file", trusted, "--bcrypt-cost", 4,
                      "--auth-token", f"jwt,priv-key={self.client.key},sign-method=HS256"]
        self.access = {"etcd_tls": {"ca": str(self.server.path), **self.client.config},
                       "etcd_user": "muster", "etcd_password": str(password)}
        self.tls_flags = ["--cacert", str(self.server.path), "--cert", str(self.client.path),
                          "--key", str(self.client.key)]
        self.context = self.server.trust()
        self.context.load_cert_chain(self.client.path, self.client.key)


@cache
def secrets() -> Secrets:
    return Secrets()


class Member:
    """One etcd. `everyone` is the --initial-cluster, by default itself alone. A test that sets up
    TLS or users by itself says `secure=False`."""

    def __init__(self, folder: Path, name: str = "etcd", endpoint: Optional[str] = None,
                 peer: Optional[str] = None, everyone: Optional[str] = None,
                 prefix: Sequence[str] = (), flags: Sequence[object] = (),
                 secure: bool = SECURE) -> None:
        self.name = name
        self.peer = peer or f"http://127.0.0.1:{free_port()}"
        self.endpoint = endpoint or f"http://127.0.0.1:{free_port()}"
        self.data = folder / name
        self.log = folder / f"{name}.log"
        self.prefix = prefix
        self.secure = secure
        if secure:
            self.endpoint = self.endpoint.replace("http:", "https:")
            ETCD_ACCESS[self.endpoint] = secrets().access
            flags = [*secrets().flags, *flags]
        self.command = [*prefix, ETCD, "--name", name, "--data-dir", self.data,
                        "--listen-client-urls", self.endpoint,
                        "--advertise-client-urls", self.endpoint, "--listen-peer-urls", self.peer,
                        "--initial-advertise-peer-urls", self.peer,
                        "--initial-cluster", everyone or f"{name}={self.peer}", *flags]
        self.start()

    def start(self) -> None:
        with self.log.open("w") as log:
            self.process = subprocess.Popen(list(map(str, self.command)), stdout=log, stderr=log)

    def await_ready(self) -> "Member":
        wait_until(lambda: "ready to serve client requests" in self.log.read_text(), "etcd")
        if self.secure:
            wait_until(self._turn_on_authentication, "etcd's users")
        return self

    def _curl(self, path: str, *flags: str) -> bool:
        return subprocess.run([*self.prefix, "curl", "--silent", "--fail", "--noproxy", "*",
                               *(secrets().tls_flags if self.secure else []), "--max-time", "2",
                               *flags, self.endpoint + path], capture_output=True).returncode == 0

    def _turn_on_authentication(self) -> bool:
        """Returns True if it was on already. A step that has been done before just fails."""
        def post(method: str, **body: Any) -> bool:
            return self._curl(f"/v3/auth/{method}", "--data", json.dumps(body))

        if post("authenticate", name="root", password=Secrets.PASSWORD):
            return True
        for name in "root", "muster":
            post("user/add", name=name, password=Secrets.PASSWORD)
            post("role/add", name=name)
        if (post("role/grant", name="muster", perm={
                "permType": "READWRITE", "key": encoded("/muster/"),
                "range_end": encoded("/muster0")})
                and post("user/grant", user="muster", role="muster")
                and post("user/grant", user="root", role="root")):
            post("enable")
        return False

    def is_healthy(self) -> bool:
        """Whether it follows a leader, and can read through a quorum."""
        return self._curl("/health")

    def _post(self, method: str, body: Any, headers: dict[str, str]) -> Any:
        opener = build_opener(ProxyHandler({}),
                              HTTPSHandler(context=secrets().context if self.secure else None))
        request = Request(f"{self.endpoint}/v3/{method}", json.dumps(body).encode(), headers)
        with opener.open(request, timeout=PATIENCE) as response:
            return json.load(response)

    def ask(self, method: str, body: Any) -> Any:
        """As root."""
        if not self.secure:
            return self._post(method, body, {})
        login = self._post("auth/authenticate", {"name": "root", "password": Secrets.PASSWORD}, {})
        return self._post(method, body, {"Authorization": login["token"]})

    def etcdctl_environment(self) -> dict[str, str]:
        """With which etcdctl reaches it, as root."""
        flags = [*secrets().tls_flags, "--user", f"root:{Secrets.PASSWORD}"] if self.secure else []
        return {"ETCDCTL_ENDPOINTS": self.endpoint} | {
            f"ETCDCTL_{flag[2:].upper()}": value for flag, value in zip(flags[::2], flags[1::2])}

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
