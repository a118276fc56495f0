"""musterd on AF_XDP, across a veth pair between two network namespaces of the test's own.

The server's end has no address, so whatever answers is musterd, and the client's kernel judges it.
"""

import ctypes
import json
import os
import socket
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from scapy.layers.inet import ICMP, IP, UDP
from scapy.layers.l2 import Dot1Q, Ether

from harness import Device, wait_until

CLONE_NEWNET = 0x40000000
EVERY_PROTOCOL = 3
SERVER_MAC, CLIENT_MAC = "02:00:00:00:00:01", "02:00:00:00:00:02"
SERVER_IPV4, CLIENT_IPV4 = "192.0.2.1", "192.0.2.2"
SERVER_IPV6, CLIENT_IPV6 = "2001:db8::1", "2001:db8::2"
PORT = 7420
ADDRESSES = {SERVER_IPV4: f"{SERVER_IPV4}:{PORT}", SERVER_IPV6: f"[{SERVER_IPV6}]:{PORT}"}


class Namespace:
    def __init__(self):
        self.name = f"muster-test-{uuid.uuid4().hex[:12]}"
        self.prefix = ["ip", "netns", "exec", self.name]

    def run(self, command):
        return subprocess.run([*self.prefix, *command.split()], check=True, text=True,
                              stdout=subprocess.PIPE).stdout

    def raw_socket(self):
        """A socket stays in the namespace of the thread that made it."""
        def make():
            with open(f"/run/netns/{self.name}") as file:
                assert ctypes.CDLL(None).setns(file.fileno(), CLONE_NEWNET) == 0
            raw = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
            raw.bind(("client", EVERY_PROTOCOL))
            raw.settimeout(30)
            return raw

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(make).result()


@pytest.fixture
def hosts(request):
    if os.geteuid() != 0:
        pytest.skip("network namespaces and AF_XDP need root")
    near, far = Namespace(), Namespace()
    for namespace in near, far:
        made = subprocess.run(["ip", "netns", "add", namespace.name], capture_output=True)
        if made.returncode != 0:
            pytest.skip(f"cannot make a network namespace: {made.stderr.decode()}")
        request.addfinalizer(lambda name=namespace.name: subprocess.run(
            ["ip", "netns", "delete", name], check=True))
    near.run(f"ip link add client address {CLIENT_MAC} type veth "
             f"peer name server address {SERVER_MAC} netns {far.name}")
    far.run("ip link set lo up")
    far.run("ip link set server addrgenmode none")
    far.run("ip link set server up")
    near.run(f"ip address add {CLIENT_IPV4}/24 dev client")
    near.run(f"ip address add {CLIENT_IPV6}/64 dev client nodad")
    # Otherwise the kernel leaves checksums for a card to finish, and veth is none.
    near.run("ethtool -K client tx off rx off")
    near.run("ip link set client up")
    return near, far


@pytest.fixture
def client(hosts):
    return hosts[0]


@pytest.fixture
def server(hosts, musterd, tmp_path):
    # DPDK's driver does not free libxdp's 80-byte handle when it closes the port.
    (tmp_path / "leaks").write_text("leak:xsk_umem__create\n")
    prefix = [*hosts[1].prefix, "env", f"LSAN_OPTIONS=suppressions={tmp_path / 'leaks'}"]
    eal = "--no-huge --vdev=net_af_xdp0,iface=server"
    return musterd(prefix=prefix, listen=list(ADDRESSES.values()), auth="none",
                   dataplane={"driver": "dpdk", "eal": eal})


def open_job(server, demand):
    job = {"name": "job", "demand": demand, "total_round": 1, "auto": True, "payload": "x" * 511}
    (server.folder / "job.json").write_text(json.dumps(job))
    server.ctl("job", "submit", "job.json")


def serve_once(client, host, number):
    device = Device(ADDRESSES[host], number, {"ram": 4}, client.prefix)
    task = device.take_seat()
    assert task["payload"] == "x" * 511
    assert device.report(task["lease"])["reply"] == "ok"


@pytest.mark.parametrize("host", ADDRESSES)
def test_a_kernel_socket_finds_the_server_and_serves_a_job(server, client, host):
    open_job(server, 1)
    serve_once(client, host, 1)
    assert "1 received" in client.run(f"ping -c 1 -W 30 -s 1001 {host}")
    assert SERVER_MAC in client.run(f"ip neighbour show {host}")
    stats = server.ctl_json("stats")
    assert stats["neighbour_replies"] > 0 and stats["echo_replies"] == 1
    assert stats["dropped"]["checksum"] == 0
    assert server.ctl_json("job", "show", "job")["state"] == "finished"


def test_service_resumes_after_the_link_was_down_and_after_a_crash(server, client):
    open_job(server, 3)
    serve_once(client, SERVER_IPV4, 1)
    client.run("ip link set client down")
    client.run("ip link set client up")
    serve_once(client, SERVER_IPV4, 2)
    server.crash_and_restart()
    serve_once(client, SERVER_IPV4, 3)


def frame(payload=b"?" * 64, ip={}, udp={}):
    return bytes(Ether(src=CLIENT_MAC, dst=SERVER_MAC)
                 / IP(**{"src": CLIENT_IPV4, "dst": SERVER_IPV4} | ip)
                 / UDP(**{"sport": 40000, "dport": PORT} | udp) / payload)


def test_each_bad_frame_is_counted_under_its_reason(server, client):
    frames = {
        "truncated": frame()[:-1],
        "checksum": frame(udp={"chksum": 1}),
        "fragment": frame(ip={"flags": "MF"}),
        "bad_source": frame(udp={"sport": 0}),
        "oversize": frame(b"?" * 1233),
        "malformed": frame(),
        "reply": frame(b"\xb5\x01\x82" + bytes(61)),
        "not_ours": frame(udp={"dport": PORT + 1}),
    }
    with client.raw_socket() as raw:
        for times, bad in enumerate(frames.values(), 1):
            # The client's kernel sends a few frames of its own, which are not ours either.
            for _ in range(100 if bad == frames["not_ours"] else times):
                raw.send(bad)
    wait_until(lambda: server.ctl_json("stats")["dropped"]["not_ours"] >= 100, "the last frame")
    dropped = server.ctl_json("stats")["dropped"]
    assert [dropped[reason] for reason in frames][:-1] == list(range(1, len(frames)))


def test_a_tagged_ping_is_answered_on_its_vlan(server, client):
    with client.raw_socket() as raw:
        # The kernel takes a tag off, and hands it over in a struct tpacket_auxdata.
        sol_packet, packet_auxdata, tag_at = 263, 8, 16
        raw.setsockopt(sol_packet, packet_auxdata, 1)
        raw.send(bytes(Ether(src=CLIENT_MAC, dst=SERVER_MAC) / Dot1Q(vlan=42)
                       / IP(src=CLIENT_IPV4, dst=SERVER_IPV4) / ICMP(id=7)))
        reply = Ether(src=CLIENT_MAC, dst=SERVER_MAC)
        while reply.src != SERVER_MAC:
            data, notes, _, _ = raw.recvmsg(2048, 256)
            reply = Ether(data)
    assert (reply[ICMP].type, reply[ICMP].id) == (0, 7)
    assert int.from_bytes(notes[0][2][tag_at:tag_at + 2], "little") == 42
