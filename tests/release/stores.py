"""Starts musterd on a store, and copies a cluster's keys out of etcd and into it."""

import base64
import json
import urllib.request
from pathlib import Path
from typing import Any

from harness import Server, wait_until
from harness.cluster import Member
from harness.package import muster

# Made up for these fixtures, and good for nothing else.
FLEET_KEY = "1 " + "5a" * 32


TYPED = ["--attr", "app=3.10.1", "--attr", "country=de", "--attr", "abis=arm64-v8a,x86"]


def server_on(folder: Path, settings: dict[str, Any], etcd: Member | None) -> Server:
    """Not yet started. Its store is in etcd, or else in its state folder."""
    server = Server(folder, settings | {"auth": {"fleet_key": "fleet.key"}})
    (folder / "fleet.key").touch(0o600)
    (folder / "fleet.key").write_text(FLEET_KEY)
    if etcd is not None:
        server.configure(cluster={"etcd": etcd.endpoint, "name": "stored", "election_ttl": "20s"})
    return server


def ask(server: Server, number: int, verb: str, *flags: object) -> Any:
    """One request of a device. A node that is still catching up says to wait."""
    key = muster.device_key(FLEET_KEY, number)
    send = getattr(server.device(number, ram=8, cpu_f=4), verb)
    return wait_until(lambda: (reply := send(*flags, "--key", key))["reply"] != "wait" and reply,
                      "an answer")


def offered(server: Server, runtime: str) -> list[int]:
    """Which of some devices are offered the job that has this runtime."""
    def is_offered(number: int) -> bool:
        reply = server.device(number, ram=8).checkin(
            "--runtime", runtime, *TYPED, "--key", muster.device_key(FLEET_KEY, number))
        return bool(reply["reply"] == "offer")

    wait_until(lambda: any(map(is_offered, range(100, 120))), "a first offer")
    return list(filter(is_offered, range(10, 70)))


def ping(server: Server, number: int, lease: str) -> Any:
    """The reply, with the time that is left in whole hours, so that it is the same each time."""
    reply = ask(server, number, "ping", lease)
    if "time_left" in reply:
        reply["time_left"] = round(reply["time_left"] / 3600)
    return reply


def call_etcd(etcd: Member, method: str, **fields: bytes) -> Any:
    body = json.dumps({name: base64.b64encode(value).decode() for name, value in fields.items()})
    with urllib.request.urlopen(f"{etcd.endpoint}/v3/kv/{method}", body.encode()) as response:
        return json.load(response)


def dump_etcd(etcd: Member) -> dict[str, str]:
    """Each key of the cluster, with its value in base64."""
    found = call_etcd(etcd, "range", key=b"/muster/stored/", range_end=b"/muster/stored0")
    return {base64.b64decode(each["key"]).decode(): each.get("value", "") for each in found["kvs"]}


def fill_etcd(etcd: Member, dump: dict[str, str]) -> None:
    call_etcd(etcd, "deleterange", key=b"/muster/stored/", range_end=b"/muster/stored0")
    for key, value in dump.items():
        call_etcd(etcd, "put", key=key.encode(), value=base64.b64decode(value))


def stored_format(etcd: Member) -> int:
    return int(json.loads(base64.b64decode(dump_etcd(etcd)["/muster/stored/head"]))["format"])
