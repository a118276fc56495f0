"""Version 1 of the link, from outside: OpenSSL carries the frames, and this cuts what a leader
sends into messages, as release 0.1.0 reads them. It stands for that release, so it never changes.
"""

import base64
import hashlib
import json
import subprocess
from contextlib import contextmanager
from io import BytesIO
from typing import IO, Iterator

from harness import PATIENCE
from harness.cluster import Member
from stores import dump_etcd

(HELLO, NOMINATION, LISTING, UNLIST, PLAN, BUDGET_SHARE, DEVICE, CAUGHT_UP, LEADER_STATUS, ANSWER,
 RESPONSE, NODE_LIST) = range(12)

# From a node named "old": its HELLO, and a status.
NODE_HELLO = b"\x00\x01\x03old\x00"
NODE_STATUS = b"\x13\x01\x00\x00\x00\x00"


def number(stream: IO[bytes]) -> int:
    [byte] = stream.read(1)
    return byte if byte < 0x80 else byte - 0x80 + (number(stream) << 7)


def numbers(stream: IO[bytes], count: int) -> list[int]:
    return [number(stream) for _ in range(count)]


def skip_plan(stream: IO[bytes]) -> None:
    stream.read(numbers(stream, 2)[1] * 31)  # attributes
    numbers(stream, number(stream) + 1)  # runtimes, and the ticket key's number
    stream.read(32)
    for _ in range(number(stream)):  # fleet keys
        number(stream)
        stream.read(48)
    for _ in range(numbers(stream, 7)[6]):  # choices
        for _ in range(numbers(stream, 2)[1]):  # boxes
            for _ in "low", "high":
                stream.read(8 * number(stream).bit_count())
            number(stream)


def skip_device(stream: IO[bytes]) -> None:
    stream.read(16)
    leases = number(stream)
    stream.read(17 if leases else 0)  # the address, and whether it is revoked
    for _ in range(leases):
        stream.read(8 if numbers(stream, 11)[7] == 3 else 0)  # a report has a speed


def read_frame(link: IO[bytes]) -> Iterator[bytes]:
    """Each message begins with its kind. An idle node gets no other kinds than these."""
    frame = link.read(number(link))
    stream = BytesIO(frame)
    while (start := stream.tell()) < len(frame):
        kind = number(stream)
        if kind == HELLO:
            stream.read(numbers(stream, 2)[1])
            number(stream)
        elif kind == LISTING:
            stream.read(sum(numbers(stream, 6)[1:4]) + 32)
        elif kind == PLAN:
            skip_plan(stream)
        elif kind == DEVICE:
            skip_device(stream)
        elif kind == NODE_LIST:
            stream.read(number(stream))
        else:
            numbers(stream, {UNLIST: 1, BUDGET_SHARE: 6, CAUGHT_UP: 0, LEADER_STATUS: 5}[kind])
        yield frame[start:stream.tell()]


def write_frame(link: IO[bytes], frame: bytes) -> None:
    size = len(frame)
    while size >= 0x80:
        link.write(bytes([size & 0x7f | 0x80]))
        size >>= 7
    link.write(bytes([size]) + frame)
    link.flush()


@contextmanager
def openssl(etcd: Member, *arguments: str) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
    """One end of a link, to read and to write. The key is libsodium's from the secret."""
    secret = base64.b64decode(dump_etcd(etcd)["/muster/stored/secret"])
    key = hashlib.blake2b(digest_size=32, key=secret, salt=b"\x01", person=b"mustercl").hexdigest()
    with subprocess.Popen(["timeout", str(PATIENCE), "openssl", *arguments, "-quiet", "-tls1_3",
                           "-psk_identity", "muster", "-psk", key],
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdin and process.stdout
        try:
            yield process.stdout, process.stdin
        finally:
            process.terminate()


@contextmanager
def old_node(etcd: Member) -> Iterator[Iterator[bytes]]:
    """Joins whoever leads, and yields the messages that come."""
    leader = json.loads(base64.b64decode(dump_etcd(etcd)["/muster/stored/leader"]))

    def messages(incoming: IO[bytes], outgoing: IO[bytes]) -> Iterator[bytes]:
        write_frame(outgoing, NODE_HELLO)
        while True:
            yield from read_frame(incoming)
            write_frame(outgoing, NODE_STATUS)

    with openssl(etcd, "s_client", "-connect", f"{leader['host']}:{leader['port']}") as ends:
        yield messages(*ends)
