"""The Python codec against the vectors that the C one passes: docs/protocol.md's, and auth.json."""

import json
import math
import re
import struct
from dataclasses import astuple, is_dataclass
from uuid import UUID

import pytest

from harness import ROOT
from harness.package import muster
from muster import _constraint, _values, _wire
from muster._keys import Key, parse_id
from muster._profile import Profile

PAGE = {name: bytes.fromhex(re.sub("#.*", "", text)) for name, text in re.findall(
    r"### (.*) vector\n\n```\n([^`]*)```", (ROOT / "docs/protocol.md").read_text())}
AUTH = json.loads((ROOT / "tests/vectors/auth.json").read_text())
SEALED = {each["name"]: bytes.fromhex(each["sealed"]) for each in AUTH["messages"]}
DEVICE = UUID(AUTH["devices"][0]["id"])
KEY = Key.parse(AUTH["devices"][0]["key"])
JOB_KEY = bytes(range(32)).hex()

LEASE = bytes(range(0xa0, 0xb0))
PROOF = PAGE["ASSIGN"][-65:]
PROFILE = _wire.profile(0x761380f4, 1.5, [8.1, math.nan], ["WASM"])
FIRST = _wire.Entry(7, 3, b"first ticket...", b"\x11\x0cdataset_size" + struct.pack("<d", 100))

# Each with its serial.
REQUESTS = {
    "First CHECKIN": (1, _wire.checkin(0, _wire.FOREVER, _wire.profile(0, 0, [], []))),
    "CHECKIN": (2, _wire.checkin(5, 60000, PROFILE)),
    "ACCEPT": (3, _wire.accept(FIRST, PROFILE)),
    "PING": (4, LEASE),
    "REPORT": (5, _wire.report(LEASE, True, 42000, 18000)),
    "LEAVE": (6, _wire.NO_LEASE),
}
REPLIES = {
    "RETRY": (1, _wire.Retry(0, 0x761380f4, ["cpu_f", "ram"])),
    "Typed RETRY": (1, _wire.Retry(0, 0x716cb0bd, ["app", "ram", "abis", "country"], b"\1\0\3\2")),
    "Untyped RETRY": (1, _wire.Retry(0, 0xdf99afd9, ["ram"])),
    "WAIT": (2, _wire.Wait(2500, 1)),
    "Extended WAIT": (2, _wire.Wait(2500, 1)),
    "OFFER": (2, _wire.Offer(0, 500, [FIRST, _wire.Entry(9, 1, b"second ticket..", b"")])),
    "GONE": (3, _wire.Gone("full")),
    "Counted GONE": (3, _wire.Gone("reported", "counted")),
    "HOLD": (3, _wire.Hold(LEASE, 7, 3, 250)),
    "ASSIGN": (4, _wire.Assign(LEASE, 7, 3, 9, 5, 2, 1, 4, 600000, 30000, b"example.org:8443",
                               b"model-v7", PROOF)),
    "OK": (5, _wire.Ok(1.25)),
    "REFUSED": (1, _wire.Refusal("key")),
}


def is_ignored(datagram, key=None):
    try:
        header, _ = _wire.read_reply(datagram, key)
    except _wire.Malformed:
        return True
    return key is not None and header.key == 0


def test_every_vector_is_used():
    assert set(SEALED) <= {*REQUESTS, *REPLIES}
    assert set(PAGE) - {*REQUESTS, *REPLIES} == {
        "Constraint", "Device key", "Signed CHECKIN", "Encrypted ASSIGN", "Encrypted CHECKIN",
        "Encrypted WAIT", "Versions", "Texts", "Typed CHECKIN", "Typed constraint",
        "REPORT with a result"}
    assert PAGE["Signed CHECKIN"] == SEALED["CHECKIN"]
    assert PAGE["Encrypted ASSIGN"] == SEALED["ASSIGN"]


@pytest.mark.parametrize("name", REQUESTS)
def test_requests_are_written_as_the_vectors(name):
    serial, body = REQUESTS[name]
    kind = _wire.Type[name.split()[-1]]
    header = {"clock": 0 if serial == 1 else 3600, "serial": serial, "device": DEVICE.bytes}
    assert _wire.write_request(kind, body, **header) == PAGE[name]
    assert _wire.write_request(kind, body, **header, key=KEY) == SEALED[name]
    assert _wire.write_request(kind, body, **header, key=KEY, pad_to=9999) == \
        SEALED[name].ljust(1232, b"\0")


def test_a_result_is_written_as_its_vector():
    body = _wire.report(LEASE, True, 42000, 18000, b"no disk")
    assert _wire.write_request(_wire.Type.REPORT, body, clock=3600, serial=5,
                               device=DEVICE.bytes) == PAGE["REPORT with a result"]


@pytest.mark.parametrize("name", REPLIES)
def test_replies_are_read_as_the_vectors(name):
    for datagram, key in [(PAGE[name], None)] + [(SEALED.get(name), KEY)] * (name in SEALED):
        header, reply = _wire.read_reply(datagram, key)
        assert (header.serial, reply) == REPLIES[name]
        assert isinstance(reply, type(REPLIES[name][1]))
        assert (header.clock, header.device) == (3600, DEVICE.bytes)
        assert not is_ignored(datagram, key)
        assert all(is_ignored(datagram[:size], key) for size in range(len(datagram)))


@pytest.mark.parametrize("name", sorted(set(REPLIES) & set(SEALED)))
def test_only_an_authentic_reply_is_believed(name):
    sealed = SEALED[name]
    for bit in range(8 * len(sealed)):
        altered = int.from_bytes(sealed, "big") ^ 1 << bit
        assert is_ignored(altered.to_bytes(len(sealed), "big"), KEY)
    assert is_ignored(PAGE[name], KEY)
    assert is_ignored(sealed, Key.parse(AUTH["devices"][1]["key"]))
    assert is_ignored(sealed) or name == "REFUSED"


def test_a_private_check_in_is_as_the_vectors(monkeypatch):
    sealed = PAGE["Encrypted CHECKIN"]
    monkeypatch.setattr(_wire.os, "urandom", lambda size: sealed[-16 - size:-16])
    assert _wire.write_request(_wire.Type.CHECKIN, REQUESTS["CHECKIN"][1], clock=3600, serial=2,
                               device=DEVICE.bytes, key=KEY, encrypted=True) == sealed
    assert _wire.read_reply(PAGE["Encrypted WAIT"], KEY)[1] == REPLIES["WAIT"][1]
    assert is_ignored(sealed, KEY)


def test_an_assign_that_is_only_signed_is_ignored():
    signed = PAGE["ASSIGN"][:3] + bytes([KEY.number]) + PAGE["ASSIGN"][4:]
    assert is_ignored(signed + KEY.mac(signed), KEY)


def changed(name, at, value):
    datagram = bytearray(PAGE[name])
    datagram[at] = value
    return bytes(datagram)


def test_it_leaves_room_to_grow():
    assert is_ignored(changed("WAIT", 1, 2)) and is_ignored(changed("WAIT", 2, 0x90))
    assert is_ignored(changed("WAIT", 7, 0x01)) and is_ignored(changed("WAIT", 7, 0x80))
    assert is_ignored(changed("Extended WAIT", 38, 0xff))
    assert _wire.read_reply(changed("GONE", 32, 200))[1].reason == "unknown"
    assert _wire.read_reply(changed("REFUSED", 1, 9))[1].reason == "key"


def damage(name, places):
    """The vector with the lowest, the highest or every bit of one byte flipped."""
    return [(at, changed(name, at, PAGE[name][at] ^ bits))
            for at in places for bits in (0x01, 0x80, 0xff)]


def fields(datagram):
    header, reply = _wire.read_reply(datagram)
    return header + (astuple(reply) if is_dataclass(reply) else reply)


# The bytes that each body starts with, in which every value is valid. Lengths and counts follow.
PLAIN_BYTES = {"RETRY": 6, "WAIT": 5, "OFFER": 8, "GONE": 1, "HOLD": 28, "ASSIGN": 52, "OK": 4}


@pytest.mark.parametrize("name", PLAIN_BYTES)
def test_damaged_replies_are_read_or_ignored(name):
    """Without a key damage cannot be told from news, but it stays in the field that it hit."""
    whole = fields(PAGE[name])
    body = whole[len(_wire.Header._fields):]
    lengths = 32 + PLAIN_BYTES[name]
    for at, datagram in damage(name, [0, 1, 3, 7]):
        assert is_ignored(datagram), f"magic, version, key and critical flags: {at}"
    for at, datagram in damage(name, [6, *range(8, lengths)]):
        assert sum(new != old for new, old in zip(fields(datagram), whole, strict=True)) == 1, at
    for at, datagram in damage(name, [2, 4, 5, *range(lengths, len(PAGE[name]))]):
        assert is_ignored(datagram) or fields(datagram)[len(_wire.Header._fields):] != body, at


def is_met(program, attributes):
    return _constraint.is_met(program, Profile({}, attributes, [], 0).attributes)


def test_a_damaged_constraint_means_what_it_now_says():
    """The vector is -@c:[3 +inf] (@a:[1 2] | @b:[-inf 8.1]), and the device has only `a`."""
    for at, program in damage("Constraint", range(len(PAGE["Constraint"]))):
        low, high = struct.unpack_from("<dd", program, 15)
        met = is_met(program, {"a": 1.5})
        if at in (0, 11, 12, 31, 42, 43):
            assert not met or program[at] in (0x01, 0x02, 0x03, 0x04, *range(0x10, 0x18)), at
        elif at not in (1, 13, 32):  # the names' lengths, after which anything may follow
            assert met == (program[14:15] == b"a" and low <= 1.5 <= high), at


@pytest.mark.parametrize("attributes, met", [
    ({"a": 1}, True), ({"a": 2.1}, False), ({"b": 8.1}, True), ({"b": 8.2}, False), ({}, False),
    ({"a": 2, "c": 3}, False), ({"a": 2, "c": 2.9}, True)])
def test_the_constraint_vector(attributes, met):
    assert is_met(PAGE["Constraint"], attributes) == met


@pytest.mark.parametrize("program, met", [
    (b"", True), (b"\x10\1z", True), (b"\1" * 64 + b"\3" * 63, True),
    (b"\1" * 65 + b"\3" * 64, False), (b"\1\1", False), (b"\1\4", False), (b"\1\x05", False),
    (b"\x11\1z\0", False), (b"\1" + b"\2" * 1024, False)])
def test_a_faulty_constraint_is_not_met(program, met):
    assert is_met(program, {}) == met


def test_versions_and_texts_have_the_values_of_their_vectors():
    versions = ["0", "3.10-beta", "3.10", "v3.10.1+77", "10.0.22631.3007", "1.2.20240101",
                "20241231235959"]
    texts = [_values.text_value("country", text)
             for text in ("DE", "Côte d'Ivoire", "CÔTE D’IVOIRE", " STRAẞE ")]
    assert struct.pack("<7d", *map(_values.version_value, versions)) == PAGE["Versions"]
    assert struct.pack("<4d", *texts) == PAGE["Texts"]


@pytest.mark.parametrize("abis", ["arm64-v8a; X86,", ["arm64-v8a", "x86", "X86"]])
def test_a_typed_profile_is_written_as_its_vector(abis):
    listed = REPLIES["Typed RETRY"][1]
    profile = Profile({"ram": "8", "app": "3.10.1", "Country": "de", "abis": abis}, {}, "wasm", 1.5)
    body = profile.encode(listed.attribute_list, zip(listed.names, listed.types))
    assert PAGE["Typed CHECKIN"] == _wire.write_request(
        _wire.Type.CHECKIN, _wire.checkin(5, 60000, body), clock=3600, serial=2,
        device=DEVICE.bytes, flags=_wire.KNOWS_TYPES)


@pytest.mark.parametrize("name, value", [
    ("app", 3.10), ("app", "new"), ("ram", "lots"), ("country", 49), ("country", ["DE"]),
    ("abis", 64), ("abis", [f"abi{i}" for i in range(33)])])
def test_a_value_of_another_type_is_left_out_with_one_warning(name, value, caplog):
    listed = list(zip(*REPLIES["Typed RETRY"][1][2:]))
    profile = Profile({name: value}, {}, [], 0)
    for _ in range(2):
        assert profile.encode(1, listed) == Profile({name: " "}, {}, [], 0).encode(1, listed)
    [warning] = caplog.messages
    assert warning.startswith(f"the attribute {name}={value!r} is not sent: the server wants ")


def test_a_list_needs_a_type_for_each_name():
    short = changed("Typed RETRY", 4, PAGE["Typed RETRY"][4] - 1)[:-6] + b"\3\0\1\0\3"
    assert is_ignored(short) and not is_ignored(changed("Typed RETRY", -1, 9))


@pytest.mark.parametrize("app, abis, met", [
    ("3.10", "X86", True), ("4.0", ["arm", "riscv64"], True), ("4-rc1", "arm,x86", True),
    ("3.9", "x86", False), ("3.10-beta", "x86", False), ("4.0.1", "x86", False),
    (3.5, "x86", False), ("3.10", "x86_64", False), ("3.10", [], False)])
def test_the_typed_constraint_vector(app, abis, met):
    assert is_met(PAGE["Typed constraint"], {"app": app, "abis": abis}) == met


def test_keys_derive_as_the_vectors():
    text = "\ufeff# the fleet\r\n\r\n{number} {secret}\r\n".format(**AUTH["fleet_key"])
    for device in AUTH["devices"]:
        assert muster.device_key(text, device["id"]) == device["key"]
    assert muster.device_key(text, DEVICE) == PAGE["Device key"].hex()
    assert parse_id(7) == parse_id("7") == UUID(AUTH["devices"][1]["id"])
    for wrong in ("fleet.key", text + text, text.replace("7 ", "0 "), text.replace("7 ", "256 ")):
        with pytest.raises(ValueError, match="a fleet key is one line"):
            muster.device_key(wrong, 7)


def test_a_proof_is_checked():
    assert muster.verify(PROOF.hex(), JOB_KEY) == muster.Claim(DEVICE, 7, 3, 9, 5)
    altered = [(PROOF[:at] + bytes([PROOF[at] ^ 1]) + PROOF[at + 1:]).hex() for at in range(65)]
    for wrong in [*altered, "", "zz", None, 7, PROOF.hex() + "00"]:
        with pytest.raises(muster.InvalidProof):
            muster.verify(wrong, JOB_KEY)
