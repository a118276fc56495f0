"""A client for the HTTP API."""

import http.client
import json
import ssl
from dataclasses import dataclass
from typing import Any, Optional

from .waiting import PATIENCE


@dataclass
class Response:
    status: int
    headers: http.client.HTTPMessage
    text: str

    @property
    def json(self) -> Any:
        return json.loads(self.text)


class Api:
    """request() returns whatever came. The others insist on success, and return the JSON."""

    def __init__(self, address: str, token: Optional[str] = None,
                 tls: Optional[ssl.SSLContext] = None) -> None:
        self.address = address
        self.headers = {"Authorization": f"Bearer {token}"} if token else {}
        self.tls = tls

    def connect(self) -> http.client.HTTPConnection:
        if self.tls is not None:
            return http.client.HTTPSConnection(self.address, timeout=2 * PATIENCE, context=self.tls)
        return http.client.HTTPConnection(self.address, timeout=2 * PATIENCE)

    def request(self, method: str, path: str, body: Any = None,
                headers: Optional[dict[str, str]] = None) -> Response:
        """A body of bytes is sent as it is, and any other as JSON."""
        if body is not None and not isinstance(body, bytes):
            body = json.dumps(body).encode()
        connection = self.connect()
        try:
            connection.request(method, path, body, self.headers | (headers or {}))
            response = connection.getresponse()
            return Response(response.status, response.headers,
                            response.read().decode(errors="replace"))
        finally:
            connection.close()

    def _succeed(self, method: str, path: str, body: Any = None) -> Any:
        response = self.request(method, path, body)
        assert response.status in (200, 201), f"{method} {path}: {response.status} {response.text}"
        return response.json

    def get(self, path: str) -> Any:
        return self._succeed("GET", path)

    def post(self, path: str, body: Any = None) -> Any:
        return self._succeed("POST", path, body)

    def put(self, path: str, body: Any = None) -> Any:
        return self._succeed("PUT", path, body)

    def patch(self, path: str, body: Any) -> Any:
        return self._succeed("PATCH", path, body)

    def delete(self, path: str) -> Any:
        return self._succeed("DELETE", path)

    def submit(self, name: str, **spec: Any) -> Any:
        return self.post("/v1/jobs", {"name": name, **spec})

    def open(self, name: str, **spec: Any) -> Any:
        """Submits a job and opens its first round. Returns the job."""
        job = self.submit(name, **spec)
        self.put(f"/v1/jobs/{name}/rounds/1")
        return job

    def job(self, name: str) -> Any:
        return self.get(f"/v1/jobs/{name}")

    def round(self, name: str, number: int = 1) -> Any:
        return self.get(f"/v1/jobs/{name}/rounds/{number}")

    def seats(self, name: str, number: int = 1) -> list[Any]:
        """Every page."""
        seats: list[Any] = []
        start = 0
        while start is not None:
            page = self.get(f"/v1/jobs/{name}/rounds/{number}/seats?from={start}")
            seats += page["seats"]
            start = page["next"]
        return seats

    def stats(self) -> Any:
        return self.get("/v1/stats")
