"""The dissector under tshark, on capture files that are made from the protocol's vectors."""

import math
import os
import random
import re
import shutil
import struct
import subprocess
import tempfile
from collections import defaultdict
from dataclasses import asdict
from pathlib import Path
from xml.etree import ElementTree

import pytest

from harness import PATIENCE, ROOT
from test_python_codec import DEVICE, KEY, LEASE, PAGE, SEALED, _values, _wire, muster

DISSECTOR = ROOT / "tools/wireshark/muster.lua"
NOTES = {"truncated", "malformed", "not_captured", "unknown", "not_authentic", "bad_constraint"}
NOBODY = 65534
Type = _wire.Type

PLAIN = {name: datagram for name, datagram in PAGE.items()
         if datagram[0] == _wire.MAGIC and datagram[3] == 0}
VECTORS = ({name: datagram for name, datagram in PAGE.items() if datagram[0] == _wire.MAGIC}
           | {f"sealed {name}": datagram for name, datagram in SEALED.items()})


def ip(protocol, payload):
    return struct.pack(">BxHxxxxBBxx", 0x45, 20 + len(payload), 64, protocol) + bytes(
        [127, 0, 0, 1] * 2) + payload


def udp(datagram, port=7420):
    return ip(17, struct.pack(">HHHxx", 50000, port, 8 + len(datagram)) + datagram)


def capture(packets):
    """A pcap file of IP packets a millisecond apart. A pair also says how much was captured."""
    parts = [struct.pack("<IHHQII", 0xa1b2c3d4, 2, 4, 0, 65535, 101)]
    for index, packet in enumerate(packets):
        packet, kept = packet if isinstance(packet, tuple) else (packet, len(packet))
        parts += [struct.pack("<4I", index // 1000, index % 1000 * 1000, kept, len(packet)),
                  packet[:kept]]
    return b"".join(parts)


def tshark(packets, *options):
    """tshark loads only the system's plugins for root, so root runs it as nobody."""
    user = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "file.pcap").write_bytes(capture(packets))
        shutil.copy(DISSECTOR, folder)
        for path in folder, *folder.iterdir():
            path.chmod(0o755)
        result = subprocess.run(["tshark", "-n", "-r", "file.pcap", *options], cwd=folder, **user,
                                env={"PATH": os.environ["PATH"], "HOME": name,
                                     "WIRESHARK_PLUGIN_DIR": name},
                                capture_output=True, text=True, timeout=PATIENCE)
    assert (result.returncode, result.stderr) == (0, "")
    assert "Lua Error" not in result.stdout
    return result.stdout


def dissect(packets, *options):
    """For each packet, the values of its fields by name, as tshark shows them."""
    frames = []
    for packet in ElementTree.fromstring(tshark(packets, "-T", "pdml", *options)).iter("packet"):
        frames.append(defaultdict(list))
        for field in packet.iter("field"):
            if field.get("name").startswith("muster."):
                frames[-1][field.get("name").removeprefix("muster.")].append(field.get("show"))
    assert len(frames) == len(packets)
    return frames


def column(packets, name, *options):
    return tshark(packets, "-T", "fields", "-e", name, *options).splitlines()


def notes(packets):
    """The names of each packet's notes. This is much quicker than dissect()."""
    names = sorted(NOTES)
    rows = column(packets, "_ws.lua.error", *(f"-emuster.{name}" for name in names))
    assert len(rows) == len(packets) and all(row.startswith("\t") for row in rows)
    return [{name for name, cell in zip(names, row.split("\t")[1:]) if cell} for row in rows]


def assert_shown(frame, expected):
    """The frame has these fields and no other. Empty bytes make no field."""
    def same(text, value):
        if isinstance(value, bool):
            return text in (str(value), str(int(value)))
        if isinstance(value, int):
            return int(text, 0) == value
        if isinstance(value, float):
            return float(text) == pytest.approx(value, rel=1e-14, abs=0, nan_ok=True)
        return text == (value.hex(":") if isinstance(value, bytes) else str(value))

    expected = {name: [each for each in (value if isinstance(value, list) else [value])
                       if each != b""] for name, value in expected.items()}
    assert set(frame) == {name for name, values in expected.items() if values}
    for name, texts in frame.items():
        assert len(texts) == len(expected[name]) and all(map(same, texts, expected[name])), name


def message(kind, body, flags=0, **header):
    return _wire.write_request(kind, body, flags=flags,
                               **{"clock": 0, "serial": 9, "device": DEVICE.bytes} | header)


def offer(constraint):
    return message(Type.OFFER, struct.pack("<IIBIIBH", 0, 0, 1, 7, 3, 0, len(constraint))
                   + constraint)


def header_fields(datagram):
    header = _wire.Header._make(_wire.HEADER.unpack_from(datagram))
    return header._asdict() | {
        "device": DEVICE, "reply": header.type >= 0x80, "flags.types": bool(header.flags & 1),
        "flags.encrypted": bool(header.flags & _wire.ENCRYPTED), "flags.ignored": 0,
        "flags.critical": 0}


PROFILE = {"attribute_list": 0x761380f4, "speed": 1.5, "value_count": 2, "runtime_count": 1,
           "value": [8.1, math.nan], "runtime": _wire.runtime_code("wasm")}
REPORT = {"lease": LEASE, "failed": 1, "took": 42000, "stay": 18000}
TYPED_VALUES = [_values.version_value("3.10.1"), 8.0, math.nan, _values.text_value("country", "DE"),
                *(_values.text_value("abis", tag) for tag in ("arm64-v8a", "x86"))]

# What the page's comments say of each request, and of the replies where the codec does not tell.
STATED = {
    "First CHECKIN": {"cursor": 0, "stay": _wire.FOREVER, "attribute_list": 0, "speed": 0.0,
                      "value_count": 0, "runtime_count": 0},
    "CHECKIN": {"cursor": 5, "stay": 60000, **PROFILE},
    "Typed CHECKIN": {"cursor": 5, "stay": 60000, **PROFILE, "attribute_list": 0x716cb0bd,
                      "value_count": 6, "value": TYPED_VALUES},
    "ACCEPT": {"job": 7, "round": 3, "ticket": b"first ticket...", **PROFILE},
    "PING": {"lease": LEASE},
    "REPORT": REPORT,
    "REPORT with a result": REPORT | {"extension": 1, "result": b"no disk"},
    "LEAVE": {"lease": _wire.NO_LEASE},
    "Extended WAIT": {"extension": 0x7f00, "extension.value": b"new"},
    "Counted GONE": {"extension": 2, "report_state": 2},
    "Typed RETRY": {"extension": 3},
    "REFUSED": {"refused.oldest": 1, "refused.newest": 1},
    "OFFER": {"constraint.opcode": 0x11, "constraint.name": "dataset_size", "constraint.low": 100.0,
              "constraint.text": "@dataset_size:[100 +inf]"},
}


def reply_fields(datagram):
    """As the Python codec reads them."""
    match _wire.read_reply(datagram)[1]:
        case _wire.Offer(cursor, delay, entries):
            return {"cursor": cursor, "delay": delay, "count": len(entries),
                    "item": [""] * len(entries),
                    **dict(zip(_wire.Entry._fields, map(list, zip(*entries))))}
        case _wire.Wait(delay, reason):
            return {"delay": delay, "wait.reason": reason}
        case _wire.Assign() as assign:
            claim = asdict(muster.verify(assign.proof.hex(), bytes(range(32)).hex()))
            return asdict(assign) | {f"proof.{name}": value for name, value in claim.items()} | {
                "endpoint": assign.endpoint.decode(), "proof.version": 1,
                "proof.hmac": assign.proof[33:]}
        case _wire.Gone(reason):
            return {"gone.reason": _wire.GONE_REASONS.index(reason)}
        case _wire.Retry(pad_to, attribute_list, names, types):
            return {"pad_to": pad_to, "attribute_list": attribute_list, "count": len(names),
                    "name": names, "attribute_type": list(types)}
        case _wire.Refusal(reason):
            return {"refused.reason": _wire.REFUSALS.index(reason)}
        case reply:
            return reply._asdict()


def body_fields(name):
    return (reply_fields(PLAIN[name]) if PLAIN[name][2] >= 0x80 else {}) | STATED.get(name, {})


def test_every_field_of_every_vector_is_shown():
    cases = [(datagram, body_fields(name)) for name, datagram in PLAIN.items()]
    cases += [(datagram, body_fields(name) | {"mac": KEY.mac(datagram[:-16])})
              for name, datagram in SEALED.items() if name != "ASSIGN"]
    for name, nonce in ("ASSIGN", 0xc0), ("WAIT", 0xe0), ("CHECKIN", 0x80):
        datagram, end = PAGE[f"Encrypted {name}"], len(PLAIN[name])
        cases.append((datagram, {"ciphertext": datagram[32:end], "tag": datagram[end:end + 16],
                                 "nonce": bytes(range(nonce, nonce + 24)),
                                 "mac": datagram[end + 40:]}))
    assert {datagram for datagram, _ in cases} == set(VECTORS.values())
    assert {datagram[2] for datagram, _ in cases} == set(Type)
    cases += [(datagram + bytes(9), fields | {"padding": bytes(9)}) for datagram, fields in cases]

    for frame, (datagram, fields) in zip(dissect([udp(each) for each, _ in cases]), cases):
        for worked_out in "request_in", "time", "attribute":
            frame.pop(worked_out, None)
        assert_shown(frame, header_fields(datagram) | fields)


def test_the_info_column_tells_an_exchange():
    def short(datagram):
        return datagram[:16] + (7).to_bytes(16, "big") + datagram[32:]

    told = {
        "First CHECKIN": "CHECKIN device=7 serial=1 asks for the list",
        "RETRY": "RETRY device=7 serial=1 list=cpu_f,ram",
        "CHECKIN": "CHECKIN device=7 serial=2 cursor=5 cpu_f=8.1",
        "OFFER": "OFFER device=7 serial=2 delay=500ms job=7 round=3 job=9 round=1",
        "ACCEPT": "ACCEPT device=7 serial=3 job=7 round=3 cpu_f=8.1",
        "HOLD": "HOLD device=7 serial=3 job=7 round=3 delay=250ms",
        "ASSIGN": "ASSIGN device=7 serial=4 job=7 round=3 seat=9 attempt=5",
        "Encrypted ASSIGN": "ASSIGN device=7 serial=4 key=7 encrypted",
        "sealed REPORT": "REPORT device=7 serial=5 key=7 failed took=42000ms",
        "OK": "OK device=7 serial=5 speed=1.25",
        "Counted GONE": "GONE device=7 serial=3 reported counted",
        "WAIT": "WAIT device=7 serial=2 delay=2500ms wanted",
        "LEAVE": "LEAVE device=7 serial=6 no lease",
        "REFUSED": "REFUSED device=7 serial=1 key",
    }
    cases = [(short(VECTORS[name]), info) for name, info in told.items()]
    start = f"device={DEVICE} serial=9"
    cases += [(message(Type.GONE, bytes([number])), f"GONE {start} {name}")
              for number, name in enumerate([*_wire.GONE_REASONS, "reason=16"])]
    cases += [(message(Type.REFUSED, bytes([number, 1, 1])), f"REFUSED {start} {name}")
              for number, name in enumerate(["reason=0", *_wire.REFUSALS[1:]])]
    cases += [(message(Type.RETRY, struct.pack("<HIBB", 576, 5, 1, 7) + b'\x1b[m\n"%\xff'),
               f'RETRY {start} pad_to=576 list=\\x1b[m\\x0a"%\\xff'),
              (short(PAGE["PING"])[:40], "PING device=7 serial=4 [truncated]")]

    lines = tshark([udp(each) for each, _ in cases], "-o", 'gui.column.format:"Info","%i"')
    assert lines.splitlines() == [info for _, info in cases]


def test_values_and_constraints_are_spelt_out():
    def hashed(name, text):
        return "#" + struct.pack(">d", _values.text_value(name, text)).hex()

    versions = [b"\x15\x01v" + code for (code,) in struct.iter_unpack("8s", PAGE["Versions"])]
    _, checkin, *offers = dissect([udp(datagram) for datagram in (
        PAGE["Typed RETRY"], PAGE["Typed CHECKIN"],
        *map(offer, [PAGE["Constraint"], PAGE["Typed constraint"], b"\x01\x10\x01a\x04",
                     *versions]))])

    assert checkin["attribute"] == [
        "app=3.10.1", "ram=8", f"country={hashed('country', 'DE')}",
        f"(tag)={hashed('abis', 'arm64-v8a')}", f"(tag)={hashed('abis', 'x86')}"]
    assert [frame["constraint.text"][0] for frame in offers] == [
        "(NOT @c:[3 +inf] AND (@a:[1 2] OR @b:[-inf 8.1]))",
        f"(@app:[v3.10 v4] AND @abis:{{{hashed('abis', 'riscv64')} | {hashed('abis', 'x86')}}})",
        "(TRUE OR @a:[-inf +inf])",
        *(f"@v:[v{text} +inf]" for text in ("0", "3.10-pre", "3.10", "3.10.1", "10.0.22631.3007",
                                            "1.2.20240101", "20241231235959"))]


def test_every_truncation_gets_a_note_and_no_lua_error():
    cuts = [(datagram, size) for datagram in VECTORS.values() for size in range(1, len(datagram))]
    sent_short = [udp(datagram[:size]) for datagram, size in cuts]
    captured_short = [(udp(datagram), 28 + size) for datagram, size in cuts]

    assert notes(sent_short + captured_short) == (
        [{"truncated"}] * len(cuts) + [{"not_captured"}] * len(cuts))


def test_each_fault_gets_its_note_and_each_limit_none():
    def checkin(speed=1, values=(), runtimes=0):
        profile = _wire.profile(1, speed, values, ["a"] * runtimes)
        return message(Type.CHECKIN, _wire.checkin(0, 0, profile))

    def accept(ticket):
        entry = _wire.Entry(1, 1, bytes(ticket), b"")
        return message(Type.ACCEPT, _wire.accept(entry, bytes(10)))

    def retry(*names, types=b""):
        return message(Type.RETRY, struct.pack("<HIB", 0, 1, len(names)) + b"".join(
            bytes([len(name)]) + name for name in names) + b"\3\0%c\0" % len(types) + types)

    def report(result):
        return message(Type.REPORT, _wire.report(LEASE, False, 0, 0, bytes(result)))

    def assign(payload, **header):
        return message(Type.ASSIGN, bytes(53) + struct.pack("<H", payload) + bytes(payload + 1),
                       **header)

    def changed(name, offset, byte):
        return PAGE[name][:offset] + bytes([byte]) + PAGE[name][offset + 1:]

    faults = {
        None: [checkin(values=[1] * 48, runtimes=64), accept(32), report(256), assign(512),
               retry(*[b"a" * 31] * 16), retry(b"a", types=b"\x09"), message(Type.PING, LEASE, 254),
               PAGE["PING"].ljust(1232, b"\0"), changed("REFUSED", 1, 2), changed("REFUSED", 4, 0),
               changed("REFUSED", 4, 99), changed("REFUSED", 7, 0x80), offer(b""),
               offer(b"\1" * 64 + b"\3" * 63), offer(b"\1" + b"\2" * 1023)],
        "malformed": [checkin(speed=-1), checkin(speed=math.nan), checkin(values=[-math.inf]),
                      checkin(values=[1] * 49), checkin(runtimes=65), accept(33), report(257),
                      assign(513), retry(*[b"a"] * 17), retry(b"a" * 32), retry(b""),
                      retry(b"a\0"), retry(b"a", types=b"\0\0"), changed("PING", 0, 0),
                      changed("PING", 4, 15), changed("REPORT", 48, 2),
                      changed("Encrypted CHECKIN", 4, 39), PAGE["PING"].ljust(1233, b"\0"),
                      message(Type.PING, LEASE + b"\1\0\2\0x", pad_to=99)],
        "unknown": [changed("PING", 1, 2), changed("PING", 2, 6), changed("PING", 7, 1),
                    changed("PING", 7, 2), message(Type.PING, LEASE + b"\0\x80\0\0"),
                    message(Type.PING, LEASE, 0x0200, key=KEY, encrypted=True)],
        "not_authentic": [assign(0, key=KEY)],
        "bad_constraint": map(offer, [b"\x7f", b"\2", b"\1\1", b"\x11\1a", b"\1" + b"\2" * 1024,
                                      b"\1" * 65 + b"\3" * 64]),
    }
    cases = [(datagram, {note} - {None}) for note, each in faults.items() for datagram in each]
    cases.append((message(6, b""), {"unknown", "malformed"}))

    assert notes([udp(datagram) for datagram, _ in cases]) == [note for _, note in cases]


def test_no_altered_datagram_gives_a_lua_error():
    draw = random.Random(1)
    datagrams = [bytearray(each) for each in 100 * [
        *VECTORS.values(), offer(PAGE["Constraint"]), offer(PAGE["Typed constraint"])]]
    for datagram in datagrams:
        for _ in range(draw.randint(1, 3)):
            datagram[draw.randrange(len(datagram))] = draw.choice([0, 1, 255, draw.randrange(256)])

    assert set().union(*notes(list(map(udp, datagrams)))) >= {"malformed", "bad_constraint"}


def test_a_reply_is_linked_to_the_latest_copy_of_its_request():
    frames = dissect([udp(PAGE[name]) for name in ("CHECKIN", "CHECKIN", "PING", "WAIT")], "-2")
    assert [frame["reply_in"] + frame["request_in"] for frame in frames] == [[], ["4"], [], ["2"]]
    assert float(frames[3]["time"][0]) == pytest.approx(0.002)


def test_the_ports_are_a_preference():
    packets = [udp(PAGE["PING"], port) for port in (7420, 17000, 17002, 17003)]
    assert column(packets, "muster.serial", "-o", "muster.ports:17000-17002") == ["", "4", "4", ""]


def test_datagrams_in_http_are_found_and_other_bodies_left_alone():
    def segment(ports, head, body, kind="application/octet-stream"):
        head += f"\r\nContent-Type: {kind}\r\nContent-Length: {len(body)}\r\n\r\n"
        return ip(6, struct.pack(">HHIIBBH4x", *ports, 1, 1, 0x50, 0x18, 9999) + head.encode()
                  + body)

    assert column([segment((50000, 80), "POST /v1/device HTTP/1.1", PAGE["CHECKIN"]),
                   segment((80, 50001), "HTTP/1.1 200 OK", PAGE["WAIT"]),
                   segment((50002, 80), "POST /v1/device HTTP/1.1", PAGE["PING"], "any/type"),
                   segment((50003, 80), "POST /other HTTP/1.1", bytes(99))],
                  "muster.type", "-edata.len") == ["0x01\t", "0x82\t", "0x03\t", "\t99"]


def test_the_manuals_filters_work_and_it_names_every_field():
    page = (ROOT / "docs/wireshark.md").read_text()
    filters = re.findall(r"^\| `(muster\..*)` \|", page, re.MULTILINE)
    names = re.findall(r'^define\w*\((?:"\w+", )?"([a-z_]+)', DISSECTOR.read_text(), re.MULTILINE)

    assert filters and "lease" in names
    assert tshark([udp(PAGE["REFUSED"])], "-Y", " || ".join(f"({each})" for each in filters))
    assert [name for name in {*names, *NOTES} if not re.search(f"`{name}[`.]", page)] == []
