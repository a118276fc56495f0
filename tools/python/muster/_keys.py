"""Device ids, device keys and proofs."""

import hashlib
import hmac
import re
import struct
from dataclasses import dataclass, field
from typing import Iterable
from uuid import UUID

from nacl.bindings import crypto_shorthash_siphashx24 as siphash

from ._errors import InvalidProof

DeviceId = int | str | UUID


def parse_id(id: DeviceId) -> UUID:
    """From a UUID, or a number as an int or in decimal."""
    try:
        if isinstance(id, UUID):
            return id
        if isinstance(id, str) and "-" in id:
            return UUID(id)
        if isinstance(id, str) and not re.fullmatch(r"[0-9]+", id):
            raise ValueError
        return UUID(int=int(id) if isinstance(id, str) else id.__index__())
    except (ValueError, AttributeError):
        raise ValueError(f"a device's id is a UUID or a number below 2**128, not {id!r}") from None


@dataclass(frozen=True)
class Key:
    number: int
    mac_key: bytes = field(repr=False)
    cipher_key: bytes = field(repr=False)

    @classmethod
    def parse(cls, text: str) -> "Key":
        if not re.fullmatch(r"(?!00)[0-9a-fA-F]{98}", text.strip()):
            raise ValueError("a device's key is the 98 hexadecimal digits that "
                             "`musterctl key device` prints")
        raw = bytes.fromhex(text)
        return cls(raw[0], raw[1:17], raw[17:])

    def mac(self, message: bytes) -> bytes:
        return siphash(message, self.mac_key)


def _blake2b(key: bytes, message: bytes, size: int) -> bytes:
    return hashlib.blake2b(message, key=key, digest_size=size).digest()


def device_key(fleet_key: str, id: DeviceId) -> str:
    """Derives a device's key from the text of a fleet key's file, for an enrolment service."""
    lines = [line.strip() for line in fleet_key.removeprefix("\ufeff").splitlines()]
    text = "\n".join(line for line in lines if line and not line.startswith("#"))
    match = re.fullmatch(r"([0-9]{1,3})[ \t]+([0-9a-fA-F]{64})", text)
    if match is None or not 1 <= int(match[1]) <= 255:
        raise ValueError("a fleet key is one line: a number from 1 to 255, a space and 64 "
                         "hexadecimal digits; give the file's text, not its name")
    secret, device = bytes.fromhex(match[2]), parse_id(id).bytes
    mac_key = siphash(device, _blake2b(secret, b"muster 1 mac", 16))
    cipher_key = _blake2b(_blake2b(secret, b"muster 1 cipher", 32), device, 32)
    return (bytes([int(match[1])]) + mac_key + cipher_key).hex()


@dataclass(frozen=True)
class Claim:
    """What a proof stands for: this device was assigned this seat."""

    device: UUID
    job: int
    round: int
    seat: int
    attempt: int


_CLAIM = struct.Struct("<B4I16s")


def read_claim(proof: str) -> Claim:
    """What a proof says, which may be false."""
    # It comes from a stranger, and so may be of any type.
    if not isinstance(proof, str) or not re.fullmatch(r"01[0-9a-fA-F]{128}", proof):
        raise InvalidProof("this is not a proof")
    _, job, round, seat, attempt, device = _CLAIM.unpack_from(bytes.fromhex(proof))
    return Claim(UUID(bytes=device), job, round, seat, attempt)


def verify(proof: str, job_key: str | Iterable[str]) -> Claim:
    """Checks a proof with the key from `musterctl job key`, or raises InvalidProof.

    While the key is being rotated, give a list with the new one and the old.
    """
    keys = [job_key] if isinstance(job_key, str) else list(job_key)
    if not keys or not all(re.fullmatch(r"[0-9a-fA-F]{64}", key.strip()) for key in keys):
        raise ValueError("a job's key is the 64 hexadecimal digits that `musterctl job key` prints")
    claim, raw = read_claim(proof), bytes.fromhex(proof)
    claimed, mac = raw[:_CLAIM.size], raw[_CLAIM.size:]
    if not any(hmac.compare_digest(mac, hmac.digest(bytes.fromhex(key), claimed, "sha256"))
               for key in keys):
        raise InvalidProof("the proof is altered, or another job's")
    return claim
