"""The device protocol's datagrams, as docs/protocol.md gives them. Times are milliseconds."""

import hmac
import os
import struct
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple, Sequence

from nacl.bindings import crypto_aead_xchacha20poly1305_ietf_decrypt as decrypt
from nacl.bindings import crypto_aead_xchacha20poly1305_ietf_encrypt as encrypt
from nacl.exceptions import CryptoError

from ._keys import Key

MAGIC = 0xb5
VERSION = 1
DATAGRAM_MAX = 1232
MAC_SIZE = 16
NONCE_SIZE = 24
KNOWS_TYPES = 0x0001
ENCRYPTED = 0x0100
CRITICAL_FLAGS = 0xff00
CRITICAL_EXTENSION = 0x8000
RESULT_EXTENSION = 1
REPORT_STATE_EXTENSION = 2
TYPES_EXTENSION = 3
RESULT_MAX = 256
FOREVER = 0xffffffff
NO_LEASE = bytes(16)
BUSY = 2  # a reason to WAIT

HEADER = struct.Struct("<BBBBHHII16s")

GONE_REASONS = ("unknown", "ticket", "full", "round_closed", "served", "other_lease", "ineligible",
                "expired", "silent", "left", "failed", "reported", "revoked", "gang_released",
                "declined", "preempted")
REPORT_STATES = ("unknown", "pending", "counted", "discarded")
REFUSALS = ("unknown", "version", "key", "type", "feature", "revoked", "not_encrypted")


class Type(IntEnum):
    CHECKIN = 0x01
    ACCEPT = 0x02
    PING = 0x03
    REPORT = 0x04
    LEAVE = 0x05
    OFFER = 0x81
    WAIT = 0x82
    ASSIGN = 0x83
    HOLD = 0x84
    GONE = 0x85
    OK = 0x86
    RETRY = 0x87
    REFUSED = 0xff


class Header(NamedTuple):
    magic: int
    version: int
    type: int
    key: int
    body_size: int
    flags: int
    clock: int
    serial: int
    device: bytes


class Entry(NamedTuple):
    job: int
    round: int
    ticket: bytes
    constraint: bytes


class Offer(NamedTuple):
    cursor: int
    delay: int
    entries: list[Entry]


class Wait(NamedTuple):
    delay: int
    reason: int


@dataclass(frozen=True)
class Assign:
    lease: bytes = field(repr=False)
    job: int
    round: int
    seat: int
    attempt: int
    gang: int
    rank: int
    gang_size: int
    time_left: int
    heartbeat_timeout: int
    endpoint: bytes
    payload: bytes
    proof: bytes = field(repr=False)


class Hold(NamedTuple):
    lease: bytes
    job: int
    round: int
    delay: int


class Gone(NamedTuple):
    reason: str
    report_state: str = "unknown"


class Ok(NamedTuple):
    speed: float


class Retry(NamedTuple):
    pad_to: int
    attribute_list: int
    names: list[str]
    types: bytes = b""  # one for each name, or none if all are numbers


class Refusal(NamedTuple):
    reason: str


Reply = Offer | Wait | Assign | Hold | Gone | Ok | Retry | Refusal


class Malformed(Exception):
    """A datagram that is to be ignored."""


class Reader:
    def __init__(self, data: bytes) -> None:
        self.rest = data

    def take(self, size: int) -> bytes:
        if size > len(self.rest):
            raise Malformed("cut short")
        taken, self.rest = self.rest[:size], self.rest[size:]
        return taken

    def fields(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack("<" + layout, self.take(struct.calcsize("<" + layout)))

    def counted(self, width: str, most: int = DATAGRAM_MAX) -> bytes:
        [size] = self.fields(width)
        if size > most:
            raise Malformed("too long")
        return self.take(size)


def runtime_code(name: str) -> int:
    """FNV-1a."""
    code = 0x811c9dc5
    for byte in name.encode().lower():
        code = (code ^ byte) * 0x01000193 & 0xffffffff
    return code


def profile(attribute_list: int, speed: float, values: Sequence[float],
            runtimes: Sequence[str]) -> bytes:
    return struct.pack(f"<IfBB{len(values)}d{len(runtimes)}I", attribute_list, speed, len(values),
                       len(runtimes), *values, *map(runtime_code, runtimes))


def checkin(cursor: int, stay: int, profile: bytes) -> bytes:
    return struct.pack("<II", cursor, stay) + profile


def accept(entry: Entry, profile: bytes) -> bytes:
    return struct.pack("<IIB", entry.job, entry.round, len(entry.ticket)) + entry.ticket + profile


def report(lease: bytes, failed: bool, took: int, stay: int, result: bytes = b"") -> bytes:
    extension = struct.pack("<HH", RESULT_EXTENSION, len(result)) + result if result else b""
    return lease + struct.pack("<?II", failed, took, stay) + extension


def write_request(type: Type, body: bytes, *, clock: int, serial: int, device: bytes,
                  key: Key | None = None, encrypted: bool = False, pad_to: int = 0,
                  flags: int = 0) -> bytes:
    number = key.number if key else 0
    size = len(body) + (MAC_SIZE + NONCE_SIZE if encrypted else 0)
    flags |= ENCRYPTED if encrypted else 0
    header = HEADER.pack(MAGIC, VERSION, type, number, size, flags, clock, serial, device)
    if encrypted:
        assert key is not None
        nonce = os.urandom(NONCE_SIZE)
        body = encrypt(body, header, nonce, key.cipher_key) + nonce
    datagram = header + body
    if key:
        datagram += key.mac(datagram)
    return datagram.ljust(min(pad_to, DATAGRAM_MAX), b"\0")


def _name(names: Sequence[str], reason: int) -> str:
    return names[reason if reason < len(names) else 0]


def _read_offer(body: Reader) -> Offer:
    cursor, delay, count = body.fields("IIB")
    return Offer(cursor, delay, [
        Entry._make((*body.fields("II"), body.counted("B", 32), body.counted("H")))
        for _ in range(count)])


def _read_retry(body: Reader) -> Retry:
    pad_to, attribute_list, count = body.fields("HIB")
    names = [body.counted("B", 31).decode(errors="replace") for _ in range(count)]
    if count > 16 or "" in names:
        raise Malformed("not an attribute list")
    return Retry(pad_to, attribute_list, names)


def _read_fields(type: int, body: Reader) -> Reply:
    if type == Type.OFFER:
        return _read_offer(body)
    if type == Type.WAIT:
        return Wait(*body.fields("IB"))
    if type == Type.ASSIGN:
        fields = body.fields("16s9I") + (body.counted("B"), body.counted("H"), body.counted("B"))
        return Assign(*fields)
    if type == Type.HOLD:
        return Hold(*body.fields("16sIII"))
    if type == Type.GONE:
        return Gone(_name(GONE_REASONS, *body.fields("B")))
    if type == Type.OK:
        return Ok(*body.fields("f"))
    if type == Type.RETRY:
        return _read_retry(body)
    raise Malformed("of an unknown type")


def _read_extensions(rest: Reader) -> dict[int, bytes]:
    extensions: dict[int, bytes] = {}
    while rest.rest:
        [type] = rest.fields("H")
        if type & CRITICAL_EXTENSION:
            raise Malformed("of a later version")
        extensions.setdefault(type, rest.counted("H"))
    return extensions


def _unseal(header: Header, datagram: bytes, key: Key) -> bytes | None:
    """The body, if the datagram is authentic."""
    end = HEADER.size + header.body_size
    if header.key != key.number:
        return None
    if header.flags & ENCRYPTED:
        nonce = datagram[end + MAC_SIZE:][:NONCE_SIZE]
        try:
            return decrypt(datagram[HEADER.size:end + MAC_SIZE], datagram[:HEADER.size], nonce,
                           key.cipher_key)
        except CryptoError:
            return None
    signed = hmac.compare_digest(datagram[end:end + MAC_SIZE], key.mac(datagram[:end]))
    return datagram[HEADER.size:end] if signed and header.type != Type.ASSIGN else None


def read_reply(datagram: bytes, key: Key | None = None) -> tuple[Header, Reply]:
    """Raises Malformed. With a key the reply is authentic, but for a Refusal of key 0."""
    reader = Reader(datagram)
    header = Header._make(HEADER.unpack(reader.take(HEADER.size)))
    if header.magic != MAGIC or len(datagram) > DATAGRAM_MAX:
        raise Malformed("not muster's")
    body = _unseal(header, datagram, key) if key else None
    if header.type == Type.REFUSED:
        reason, _, _ = (reader if body is None else Reader(body)).fields("BBB")
        return header._replace(key=0) if body is None else header, Refusal(_name(REFUSALS, reason))
    if key is None and header.key == 0:
        body = reader.take(header.body_size)
    if body is None:
        raise Malformed("not authentic")
    if header.version != VERSION or header.flags & CRITICAL_FLAGS & ~(ENCRYPTED if key else 0):
        raise Malformed("of a later version")

    reader = Reader(body)
    reply = _read_fields(header.type, reader)
    extensions = _read_extensions(reader)
    if isinstance(reply, Retry):
        reply = reply._replace(types=extensions.get(TYPES_EXTENSION, b""))
        if len(reply.types) not in (0, len(reply.names)):
            raise Malformed("not an attribute list")
    state = extensions.get(REPORT_STATE_EXTENSION, b"")
    if isinstance(reply, Gone) and len(state) == 1:
        reply = reply._replace(report_state=_name(REPORT_STATES, state[0]))
    return header, reply
