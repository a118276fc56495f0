"""Versions, texts and tags on the device's side: `musterctl device`, the two SDKs, and a server."""

import ctypes
import math
import struct

import pytest

from harness.package import muster
from harness.programs import BUILD, plain_build_only
from harness.scheduling import MODES, QUICK
from muster import _wire
from muster._profile import Profile

ATTRIBUTES = ["ram", {"name": "app", "type": "version"}, {"name": "country", "type": "text"},
              {"name": "abis", "type": "tags"}]
PHONE = {"ram": 8, "app": "3.10.1", "country": "CÔTE D'IVOIRE", "abis": "arm64-v8a,x86"}
WANTED = """@app:[v3.10 (v4] @country:{DE | "Côte d'Ivoire"} @abis:{x86 | riscv64} @ram:[4 +inf]"""
NEAR_MISSES = ["@app:[v3.10.2 +inf]", "@app:[-inf v3.9]", "@country:{DE | FR}", "@abis:{x86_64}",
               "-@abis:{x86}"]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("kind", ["public", "private"])
def test_each_kind_of_device_takes_only_the_job_that_it_fits(musterd, mode, kind):
    server = musterd(**QUICK, mode=mode, attributes=ATTRIBUTES)
    for number, condition in enumerate(NEAR_MISSES):
        server.api.open(f"miss-{number}", demand=2, priority=1, **{f"{kind}_constraint": condition})
    server.api.open("wanted", demand=2, payload="wanted", **{f"{kind}_constraint": WANTED})

    flag = "--attr" if kind == "public" else "--private"
    flags = [word for name, value in PHONE.items() for word in (flag, f"{name}={value}")]
    assert server.device(1).join(*flags)["payload"] == "wanted"
    with muster.Device(server.address, id=2, **{kind: PHONE}).join(timeout=30) as task:
        assert task.payload == "wanted"


def test_a_ticket_carries_typed_attributes_to_its_accept(musterd):
    server = musterd(**QUICK, attributes=ATTRIBUTES)
    server.api.open("wanted", demand=1, public_constraint=WANTED)
    assert server.device(1, **PHONE).take_seat()["reply"] == "assign"


def test_a_device_follows_a_change_of_type(musterd):
    server = musterd(**QUICK, attributes=["app"])
    device = muster.Device(server.address, id=1, public={"app": "8.10"})
    server.api.open("number", demand=1, total_round=1, public_constraint="@app:[8.1 8.1]")
    device.join(timeout=30).report()
    server.reload(attributes=[{"name": "app", "type": "version"}])
    server.api.open("version", demand=1, public_constraint="@app:[8.10 8.10]", payload="8.10")
    with device.join(timeout=30) as task:
        assert task.payload == "8.10"


def test_musterctl_names_a_value_that_is_not_of_the_servers_type(musterd):
    server = musterd(attributes=ATTRIBUTES)
    for pair, complaint in {
            "ram=lots": '--attr ram=lots: "lots" is not a number',
            "ram=8,5": "write a decimal point",
            "app=3.x": '"3.x" is not a version',
            "app=65535.65535.65535.65535": "too long for a version",
            "abis=" + ",".join(map(str, range(33))): "too many tags",
            "country=D\nE": "one line",
            "country=C\udcf4te": "not UTF-8"}.items():
        for verb in ("checkin", "join"):
            assert complaint in server.ctl("device", verb, "--attr", pair, status=2).stderr
    assert server.api.stats()["checkins"] == 0


def profile_in_c(library, text):
    """What libmuster sends for this text, under a name of each type."""
    def new(name, *arguments):
        function = getattr(library, f"muster_{name}_new")
        function.restype = ctypes.c_void_p
        return ctypes.c_void_p(function(*arguments))

    def send():
        size = library.muster_device_send(device, ctypes.c_int64(0), datagram)
        return datagram.raw[:size]

    session, profile = new("session"), new("profile")
    device = new("device", session, profile, bytes(16), ctypes.c_uint64(1))
    datagram = ctypes.create_string_buffer(_wire.DATAGRAM_MAX)
    for name in "abcd":
        assert library.muster_profile_set_public_text(profile, name.encode(), text.encode()) == 0
    library.muster_device_join(device, ctypes.c_int64(0))
    body = struct.pack("<HIB", 0, 9, 4) + b"\1a\1b\1c\1d" + b"\3\0\4\0" + bytes(range(4))
    retry = struct.pack("<4BHH", _wire.MAGIC, 1, _wire.Type.RETRY, 0, len(body), 0)
    retry += send()[8:32] + body
    library.muster_device_receive(device, ctypes.c_int64(0), retry, ctypes.c_size_t(len(retry)))
    checkin = send()
    library.muster_device_free(device)
    library.muster_profile_free(profile)
    library.muster_session_free(session)
    return checkin[40:32 + struct.unpack_from("<H", checkin, 4)[0]]


@plain_build_only
def test_both_sdks_read_a_text_alike():
    library = ctypes.CDLL(str(BUILD / "tools/libmuster/libmuster.so"))
    texts = [
        "", " ", "8", " -8.5e1\n", "+.5", "5.", "1e999", "0x10", "1_0", "nan", "٣", "8,5", "3.10",
        "V03.10-rc.1+a_b", "3.10-", "3.10+é", "1.2.3.4.5", "1." + "0" * 5000, "9" * 5000,
        "35184372088831", "35184372088832", "10.0.19041.20240101", "10.0.19041.40240101",
        "1.2.3.1735689600", "65535.65535.16384.0", "İstanbul", "ΟΔΟΣ", "οδος", "ǅ", "ﬁ", "㎒", "한국",
        "\u1fb3\u0301", "a\u0301\u0323", "soft\u00adhyphen", "\u00a0DE\u3000", "\x1cDE\x85",
        "ＤＥ，ＦＲ", "Korea, Republic of", ";a;;A, b", "😀", "‘d’I’", "\ufffe", "\U0010ffff"]
    for text in texts:
        in_python = Profile(dict.fromkeys("abcd", text), {}, [], 0).encode(9, zip("abcd", range(4)))
        assert profile_in_c(library, text) == in_python, text[:40]
    assert not any(map(math.isnan, struct.unpack_from("<3d", profile_in_c(library, "3.10"), 10)))
