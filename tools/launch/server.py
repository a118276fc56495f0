"""A musterd of our own, with a private folder, API port and memif link."""

import http.client
import json
import re
import uuid
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Iterator, Sequence

from launch.build import MUSTERD
from launch.child import PATIENCE, Child
from launch.command import Failure

# Enough for many stored jobs under a profiler.
START_PATIENCE = 300.0


class Memif:
    """The arguments for both ends of a link. Its address exists on no network of the machine."""

    address = "192.0.2.1:7420"

    def __init__(self) -> None:
        self._socket = f"muster-{uuid.uuid4().hex}"

    def vdev(self, role: str) -> str:
        return f"--vdev=net_memif0,role={role},socket={self._socket}"

    def server_config(self, **dataplane: object) -> dict[str, object]:
        dataplane |= {"driver": "dpdk", "eal": f"--no-huge {self.vdev('server')}"}
        return {"listen": self.address, "auth": "none", "dataplane": dataplane}

    def generator_flags(self) -> list[str]:
        return ["--server", self.address, f"--eal=--no-huge {self.vdev('client')}"]


class Server:
    def __init__(self, process: Child, api: str) -> None:
        self.process = process
        self.api = api

    def request(self, method: str, path: str, body: object = None) -> Any:
        connection = http.client.HTTPConnection(self.api, timeout=PATIENCE)
        try:
            connection.request(method, path, None if body is None else json.dumps(body))
            response = connection.getresponse()
            answer = json.load(response)
        except (OSError, http.client.HTTPException) as error:
            # A process that dies closes its sockets before it has ended.
            self.process.check_running(seconds=3)
            raise Failure(f"{method} {path}: musterd did not answer: {error}") from error
        finally:
            connection.close()
        if response.status >= 400:
            raise Failure(f"{method} {path}: {answer['error']}")
        return answer

    def stats(self) -> Any:
        return self.request("GET", "/v1/stats")

    def jobs(self) -> list[Any]:
        page = self.request("GET", "/v1/jobs")
        jobs = list(page["jobs"])
        while page["next"] is not None:
            page = self.request("GET", f"/v1/jobs?from={page['next']}")
            jobs += page["jobs"]
        return jobs


@contextmanager
def serving(folder: Path, config: dict[str, object],
            prefix: Sequence[object] = (), musterd: Path = MUSTERD) -> Iterator[Server]:
    """Runs musterd on the state in `folder`, and insists that it stops cleanly."""
    folder.mkdir(exist_ok=True)
    path = folder / "musterd.yaml"
    path.write_text(json.dumps({"api": "127.0.0.1:0", "state": str(folder / "state"), **config},
                               indent=1))
    with Child(*prefix, musterd, "-c", path) as process:
        ready = process.await_line("ready: ", START_PATIENCE)
        api = re.findall(r"API at http://([^,]+)", ready)[0]
        yield Server(process, api)
        process.stop()
