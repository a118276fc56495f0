"""Writes check-ins as Ethernet frames into a pcap file, for DPDK's pcap port to replay."""

import random
import struct
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path
from socket import IPPROTO_UDP
from typing import Sequence

PORT = 7420
SERVER_IPV4, SERVER_IPV6 = ip_address("192.0.2.1"), ip_address("2001:db8::1")
FIRST_IPV4, FIRST_IPV6 = ip_address("198.18.0.1"), ip_address("2001:db8:1::1")
LISTEN = [f"{SERVER_IPV4}:{PORT}", f"[{SERVER_IPV6}]:{PORT}"]

# To the address that DPDK gives its first pcap port, from a router's.
MACS = bytes.fromhex("027063617000 020000000001")
VLAN_TAG = bytes.fromhex("8100 0064")

# Two things that are valid but rare, which only the general path reads.
IPV4_OPTION = bytes.fromhex("94040000")  # router alert
EXTENSION = struct.pack("<HH", 0x7f00, 2) + b"hi"

PCAP_HEADER = struct.pack("<IHHiIII", 0xa1b2c3d4, 2, 4, 0, 0, 65535, 1)


@dataclass(frozen=True)
class Framing:
    ipv6: bool = False
    vlan: bool = False
    rare_share: float = 0  # of the frames: half have an IPv4 option, and half an extension


def list_id(attributes: Sequence[str]) -> int:
    """FNV-1a, as in sched/spec/attributes.c. With a wrong one, every reply would be RETRY."""
    code = 0x811c9dc5
    for byte in "".join(f"{name}\0" for name in attributes).encode():
        code = (code ^ byte) * 0x01000193 & 0xffffffff
    return code or 1


def checksum(data: bytes) -> bytes:
    """Modulo 0xffff, a number is the sum of its 16-bit words."""
    total = int.from_bytes(data + bytes(len(data) % 2), "big") % 0xffff
    return (0xffff - total).to_bytes(2, "big")


def checkin(rng: random.Random, attribute_list: int, values: Sequence[float],
            extension: bytes) -> bytes:
    """As docs/protocol.md gives it, from a device with a random id."""
    body = struct.pack(f"<IIIfBB{len(values)}d", 0, 0xffffffff, attribute_list, 0, len(values), 0,
                       *values) + extension
    header = struct.pack("<BBBBHHII", 0xb5, 1, 1, 0, len(body), 0, 0, rng.getrandbits(32))
    return (header + rng.randbytes(16) + body).ljust(80, b"\0")


def frame(rng: random.Random, framing: Framing, payload: bytes, option: bytes) -> bytes:
    first, server = (FIRST_IPV6, SERVER_IPV6) if framing.ipv6 else (FIRST_IPV4, SERVER_IPV4)
    addresses = (first + rng.randrange(100_000)).packed + server.packed
    size = 8 + len(payload)
    udp = struct.pack(">HHH", rng.randrange(1024, 65536), PORT, size)
    udp += checksum(addresses + struct.pack(">HH", IPPROTO_UDP, size) + udp + payload) + payload
    if framing.ipv6:
        ip = struct.pack(">HIHBB", 0x86dd, 6 << 28, size, IPPROTO_UDP, 64) + addresses
    else:
        length = 20 + len(option)
        start = struct.pack(">BBHHHBB", 0x40 | length // 4, 0, length + size, rng.getrandbits(16),
                            0x4000, 64, IPPROTO_UDP)
        ip = b"\x08\x00" + start + checksum(start + addresses + option) + addresses + option
    return MACS + (VLAN_TAG if framing.vlan else b"") + ip + udp


def write_capture(path: Path, framing: Framing, attributes: Sequence[str],
                  rows: Sequence[Sequence[float]]) -> None:
    """One frame for each row of values. Files of different names share no device."""
    rng = random.Random(path.name)
    attribute_list = list_id(attributes)
    records = [PCAP_HEADER]
    for values in rows:
        option = extension = b""
        if rng.random() < framing.rare_share:
            option, extension = rng.choice([(IPV4_OPTION, b""), (b"", EXTENSION)])
        data = frame(rng, framing, checkin(rng, attribute_list, values, extension), option)
        records.append(struct.pack("<IIII", 0, 0, len(data), len(data)) + data)
    path.write_bytes(b"".join(records))
