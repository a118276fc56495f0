"""A UDP relay on loopback, between one device and a server, that may meddle."""

import select
import socket
import threading
from typing import Callable

# Takes a datagram, and returns those to pass on in its place.
Meddler = Callable[[bytes], list[bytes]]


class Relay:
    def __init__(self, server: str, requests: Meddler = lambda each: [each],
                 replies: Meddler = lambda each: [each]) -> None:
        self.requests, self.replies = requests, replies
        self.seen: list[bytes] = []
        host, port = server.split(":")
        self._server = (host, int(port))
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._socket.bind(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._socket.getsockname()[1]}"
        self._stopping = False
        self._thread = threading.Thread(target=self._run)

    def __enter__(self) -> "Relay":
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stopping = True
        self._thread.join()
        self._socket.close()

    def _run(self) -> None:
        device = None
        while not self._stopping:
            if not select.select([self._socket], [], [], 0.05)[0]:
                continue
            datagram, sender = self._socket.recvfrom(2048)
            if sender == self._server:
                passed, receiver = self.replies(datagram), device
            else:
                device = sender
                self.seen.append(datagram)
                passed, receiver = self.requests(datagram), self._server
            for each in passed:
                self._socket.sendto(each, receiver)
