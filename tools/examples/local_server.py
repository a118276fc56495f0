"""A musterd of an example's own, on loopback, that goes when the example ends."""

import json
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import Iterator, NamedTuple

BUILT = Path(__file__).resolve().parents[2] / ".build/default/tools/musterd/musterd"


class Addresses(NamedTuple):
    devices: str
    api: str


def free_udp_address() -> str:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{probe.getsockname()[1]}"


def await_api(process: "subprocess.Popen[bytes]", log: Path) -> str:
    while not (ready := re.search(r"ready: .*API at http://([\d.:]+),", log.read_text())):
        if process.poll() is not None:
            sys.exit(log.read_text())
        time.sleep(0.02)
    return ready[1]


@contextmanager
def local_server(fleet_key: str | None = None, **settings: object) -> Iterator[Addresses]:
    program = shutil.which("musterd") or shutil.which(str(BUILT))
    if program is None:
        sys.exit("musterd is neither on the PATH nor built; tools/quickstart builds it")
    with tempfile.TemporaryDirectory() as name:
        folder, listen = Path(name), free_udp_address()
        if fleet_key is not None:
            (folder / "fleet.key").touch(mode=0o600)
            (folder / "fleet.key").write_text(fleet_key)
            settings["auth"] = {"fleet_key": "fleet.key"}
        # A small fleet may ask often, which keeps the examples short.
        settings |= {"listen": listen, "api": "127.0.0.1:0", "pacing": {"wanted": 0.2, "idle": 0.5}}
        (folder / "musterd.yaml").write_text(json.dumps(settings))
        command = [program, "-c", "musterd.yaml"]
        with (folder / "log").open("w") as log, \
                subprocess.Popen(command, cwd=folder, stderr=log) as process:
            try:
                yield Addresses(listen, await_api(process, folder / "log"))
            finally:
                process.terminate()
