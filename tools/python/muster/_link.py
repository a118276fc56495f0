"""Carries a device's datagrams: by UDP to each address of each server in turn, then by HTTP."""

import asyncio
import logging
import re
import socket
from collections import deque
from typing import TYPE_CHECKING, Any, Sequence

from . import _http
from ._waiting import now, wait_for

if TYPE_CHECKING:
    import httpx

DEFAULT_PORT = 7420
SENDS_PER_ROUTE = 3
HTTP_TIMEOUT = 10

# UDP is cheaper for both ends, and the device may have left the network that blocked it.
HTTP_SPELL = 600

log = logging.getLogger("muster")


def split_server(server: str) -> tuple[str, int]:
    match = re.fullmatch(r"(?:\[([^\[\]\s]+)\]|([^:\[\]/\s]+))(?::([0-9]{1,5}))?", server.strip())
    if match is None or not 0 < int(match[3] or DEFAULT_PORT) < 65536:
        raise ValueError(f"a server is HOST, HOST:PORT or [IPV6]:PORT, not {server!r}")
    return match[1] or match[2], int(match[3] or DEFAULT_PORT)


class Link(asyncio.DatagramProtocol):
    """A datagram that cannot be sent counts as lost, since the network may come back."""

    def __init__(self, servers: Sequence[str], http: str | None, cacert: _http.File | None) -> None:
        self._servers = [split_server(server) for server in servers]
        self._url = _http.base_url(http) if http is not None else None
        if not self._servers and self._url is None:
            raise ValueError("a device needs a server")
        self._trust = _http.trust(self._url, cacert) if self._url is not None else None
        self.trouble = ""  # the latest, until an answer comes

        self._place = 0  # among the servers; one past them is HTTP
        self._addresses: list[Any] = []  # of that server; the first is in use
        self._resolved: dict[int, list[Any]] = {}  # by place, as the name service last gave them
        self._unanswered = 0
        self._moved_at = 0.0
        self._udp: asyncio.DatagramTransport | None = None
        self._client: "httpx.AsyncClient | None" = None
        self._posts: set[asyncio.Task[None]] = set()
        self._inbox: deque[bytes] = deque(maxlen=64)
        self._arrival: asyncio.Future[None] | None = None

    @property
    def on_http(self) -> bool:
        return self._place == len(self._servers)

    def prefer_udp(self) -> None:
        if self.on_http and now() - self._moved_at > HTTP_SPELL:
            self._place = 0

    def note_answer(self) -> None:
        self._unanswered = 0
        self.trouble = ""

    async def send(self, datagram: bytes) -> None:
        if self._unanswered >= SENDS_PER_ROUTE:
            self._move_on()
        self._unanswered += 1
        if self.on_http:
            post = asyncio.create_task(self._post(datagram))
            self._posts.add(post)
            post.add_done_callback(self._posts.discard)
            return
        try:
            self._udp = self._udp or await self._open_udp()
            self._udp.sendto(datagram)
        except (OSError, UnicodeError) as error:
            self.error_received(error)

    async def receive(self, until: float) -> bytes | None:
        """The next datagram, or None once now() has reached `until`."""
        if not self._inbox:
            self._arrival = asyncio.get_running_loop().create_future()
            await wait_for(self._arrival, until)
        return self._inbox.popleft() if self._inbox else None

    async def close(self) -> None:
        """The next send opens it again, on the same route."""
        self._close_udp()
        client, self._client = self._client, None
        for post in self._posts:
            post.cancel()
        await asyncio.gather(*self._posts, return_exceptions=True)
        if client is not None:
            await client.aclose()

    def datagram_received(self, data: bytes, addr: Any = None) -> None:
        self._inbox.append(data)
        if self._arrival is not None and not self._arrival.done():
            self._arrival.set_result(None)

    def error_received(self, exc: Exception) -> None:
        route = self._url if self.on_http else "{}:{}".format(*self._servers[self._place])
        self.trouble = f"{route}: {str(exc) or type(exc).__name__}"
        self._unanswered = SENDS_PER_ROUTE
        log.debug("%s", self.trouble)

    def _close_udp(self) -> None:
        if self._udp is not None:
            self._udp.close()
        self._udp = None

    def _move_on(self) -> None:
        """A new socket helps even with one address: the device's own may have changed."""
        self._close_udp()
        self._unanswered = 0
        self._moved_at = now()
        del self._addresses[:1]
        if not self._addresses:
            self._place = (self._place + 1) % (len(self._servers) + (self._url is not None))
        if self.on_http and self._servers:
            log.info("no answer by UDP; trying %s", self._url)

    async def _resolve(self) -> list[Any]:
        """A name service that fails must not cost the device a server that it knows."""
        try:
            self._resolved[self._place] = await asyncio.get_running_loop().getaddrinfo(
                *self._servers[self._place], type=socket.SOCK_DGRAM)
        except OSError:
            if self._place not in self._resolved:
                raise
        return list(self._resolved[self._place])

    async def _open_udp(self) -> asyncio.DatagramTransport:
        loop = asyncio.get_running_loop()
        if not self._addresses:
            self._addresses = await self._resolve()
        family, kind, _, _, address = self._addresses[0]
        connected = socket.socket(family, kind)
        try:
            connected.connect(address)
        except OSError:
            connected.close()
            raise
        transport, _ = await loop.create_datagram_endpoint(lambda: self, sock=connected)
        return transport

    async def _post(self, datagram: bytes) -> None:
        import httpx

        assert self._url is not None and self._trust is not None
        self._client = self._client or _http.connect(self._url, self._trust, HTTP_TIMEOUT)
        try:
            response = await self._client.post(
                "/v1/device", content=datagram,
                headers={"Content-Type": "application/octet-stream"})
            if response.status_code >= 300:
                raise OSError(f"HTTP status {response.status_code}")
            self.datagram_received(response.content)
        except (httpx.HTTPError, OSError) as error:
            if self.on_http:
                self.error_received(error)
