"""Times a change of a cluster's leader, as the devices see it and as the next leader computes."""

import select
import socket
import struct
import time
import uuid
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Optional, Sequence

from bench.traffic import Target, processor_seconds
from launch.cluster import Node
from launch.command import Failure

CHECKIN, ACCEPT, OFFER, ASSIGN, RETRY = 0x01, 0x02, 0x81, 0x83, 0x87
HEADER = struct.Struct("<BBBBHHII16s")
DATAGRAM_MAX = 1232

# Between two new devices at a node, and between two looks at the nodes' threads.
PERIOD = 0.004
PATIENCE = 120


class NewDevices:
    """Each checks in once and accepts what it is offered. A fleet would heed WAIT, and so hide the
    moment from which there are seats again."""

    def __init__(self, node: Node) -> None:
        host, port = node.devices.split(":")
        self.socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self.socket.connect((host, int(port)))
        self._profile = struct.pack("<IfBB", 0, 0, 0, 0)

    def _send(self, kind: int, device: bytes, fields: bytes) -> None:
        body = fields + self._profile
        header = HEADER.pack(0xb5, 1, kind, 0, len(body), 0, 0, 1, device)
        self.socket.send((header + body).ljust(DATAGRAM_MAX, b"\0"))

    def check_in(self) -> None:
        self._send(CHECKIN, uuid.uuid4().bytes, struct.pack("<II", 0, 0))

    def receive(self) -> bool:
        """Returns whether the reply was a seat."""
        datagram = self.socket.recv(DATAGRAM_MAX)
        _, _, kind, *_, device = HEADER.unpack_from(datagram)
        body = datagram[HEADER.size:]
        if kind == RETRY:
            _, attributes, count = struct.unpack_from("<HIB", body)
            self._profile = struct.pack(f"<IfBB{count}d", attributes, 0, count, 0, *[1] * count)
        elif kind == OFFER:
            # The first entry has the job, the round and the ticket, as ACCEPT does.
            self._send(ACCEPT, device, body[9:18 + body[17]])
        return bool(kind == ASSIGN)


def has_control_thread(node: Node) -> bool:
    try:
        return any((task / "comm").read_text() == "control\n"
                   for task in Path(f"/proc/{node.server.process.pid}/task").iterdir())
    except (FileNotFoundError, ProcessLookupError):
        return False


@dataclass(frozen=True)
class Change:
    leader: Node
    computed: float  # by all its threads, from before it won until the first seat
    since_winning: float  # the same on the wall clock
    gap: float  # between the last seat of one leader and the first of the next


def time_change(followers: Sequence[Node], depose: Callable[[], object]) -> Change:
    """Calls `depose`, which must not block, once there are seats. A term's thread starts as soon as
    its node has won."""
    def sample() -> tuple[float, list[float]]:
        return time.monotonic(), [processor_seconds(Target(node.server, [])) for node in followers]

    with ExitStack() as held:
        probes = {held.enter_context(probe.socket): probe for probe in map(NewDevices, followers)}
        winner: Optional[int] = None
        last_seat: Optional[float] = None
        before, deadline, due = sample(), time.monotonic() + PATIENCE, 0.0
        while time.monotonic() < deadline:
            readable = select.select(list(probes), [], [], max(due - time.monotonic(), 0))[0]
            is_seated = any([probes[each].receive() for each in readable])
            if not is_seated and time.monotonic() < due:
                continue
            now = sample()
            if winner is None:
                winner = next((index for index, node in enumerate(followers)
                               if has_control_thread(node)), None)
                before = now if winner is None else before
            if is_seated and winner is not None and last_seat is not None:
                return Change(followers[winner], now[1][winner] - before[1][winner],
                              now[0] - before[0], now[0] - last_seat)
            if is_seated and last_seat is None:
                depose()
            last_seat = now[0] if is_seated else last_seat
            if now[0] >= due:
                due = now[0] + PERIOD
                for probe in probes.values():
                    probe.check_in()
    raise Failure("no device got a seat from the next leader")
