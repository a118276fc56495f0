"""The protocol's bytes, written from docs/protocol.md and sharing no code with the server."""

import hashlib
import socket
import struct
from dataclasses import dataclass

from nacl import bindings

from .waiting import PATIENCE

HEADER = struct.Struct("<BBBBHHII16s")
CHECKIN, ACCEPT, PING, REPORT, LEAVE = range(1, 6)
OFFER, WAIT, ASSIGN, HOLD, GONE, OK, RETRY = range(0x81, 0x88)
REFUSED = 0xff
ENCRYPTED = 0x0100


@dataclass
class Key:
    number: int
    mac: bytes
    cipher: bytes

    @classmethod
    def derive(cls, fleet_key: str, device: bytes) -> "Key":
        number, digits = fleet_key.split()
        secret = bytes.fromhex(digits)
        mac_root = hashlib.blake2b(b"muster 1 mac", key=secret, digest_size=16).digest()
        cipher_root = hashlib.blake2b(b"muster 1 cipher", key=secret, digest_size=32).digest()
        return cls(int(number), bindings.crypto_shorthash_siphashx24(device, mac_root),
                   hashlib.blake2b(device, key=cipher_root, digest_size=32).digest())

    def __str__(self) -> str:
        return (bytes([self.number]) + self.mac + self.cipher).hex()

    def sign(self, plain: bytes) -> bytes:
        named = plain[:3] + bytes([self.number]) + plain[4:]
        return named + bindings.crypto_shorthash_siphashx24(named, self.mac)

    def open(self, reply: bytes) -> bytes:
        """Returns the body of an authentic reply."""
        _, _, _, number, size, flags, *_ = HEADER.unpack_from(reply)
        end = HEADER.size + size
        assert number == self.number
        if flags & ENCRYPTED:
            return bindings.crypto_aead_xchacha20poly1305_ietf_decrypt(
                reply[HEADER.size:end + 16], reply[:HEADER.size], reply[end + 16:], self.cipher)
        assert reply == self.sign(reply[:end])
        return reply[HEADER.size:end]


class RawDevice:
    """Builds each request apart from sending it, so that a test can repeat or change it."""

    def __init__(self, server: str, number: int, fleet_key: str) -> None:
        host, port = server.rsplit(":", 1)
        self.server = (host, int(port))
        self.id = number.to_bytes(16, "big")
        self.key = Key.derive(fleet_key, self.id)
        self.serial = 0
        self.clock = 0
        self.profile = bytes(10)

    def request(self, kind: int, body: bytes) -> bytes:
        self.serial += 1
        header = HEADER.pack(0xb5, 1, kind, 0, len(body), 0, self.clock, self.serial, self.id)
        return self.key.sign(header + body).ljust(1232, b"\0")

    def checkin(self) -> bytes:
        return self.request(CHECKIN, struct.pack("<II", 0, 0xffffffff) + self.profile)

    def accept(self, offer: bytes) -> bytes:
        """For the first entry of an OFFER's body."""
        return self.request(ACCEPT, offer[9:18 + offer[17]] + self.profile)

    def send(self, datagram: bytes, source: str = "127.0.0.1") -> bytes:
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as link:
            link.bind((source, 0))
            link.settimeout(PATIENCE)
            link.sendto(datagram, self.server)
            return link.recv(2048)

    def expect(self, kind: int, datagram: bytes, source: str = "127.0.0.1") -> bytes:
        """Returns the reply's body."""
        reply = self.send(datagram, source)
        assert reply[2] == kind
        self.clock = HEADER.unpack_from(reply)[6]
        return self.key.open(reply)

    def greet(self) -> "RawDevice":
        """Learns the clock and the attribute list."""
        _, attribute_list, count = struct.unpack_from("<HIB", self.expect(RETRY, self.checkin()))
        self.profile = struct.pack(f"<IfBB{count}d", attribute_list, 0, count, 0, *[8] * count)
        return self
