"""musterd on AF_XDP, across a veth pair between two network namespaces of the test's own.

The server's end has no address, so whatever answers is musterd, and the client's kernel judges it.
"""


import pytest
from scapy.layers.inet import ICMP, IP, UDP
from scapy.layers.l2 import Dot1Q, Ether

from harness import wait_until
from harness.network import (ADDRESSES, CLIENT_IPV4, CLIENT_MAC, PORT, SERVER_IPV4, SERVER_MAC,
                             linked_hosts, received_tag)
from harness.round_trip import open_job, serve_once


@pytest.fixture
def hosts(request):
    return linked_hosts(request)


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
        raw.send(bytes(Ether(src=CLIENT_MAC, dst=SERVER_MAC) / Dot1Q(vlan=42)
                       / IP(src=CLIENT_IPV4, dst=SERVER_IPV4) / ICMP(id=7)))
        data, vlan = received_tag(raw, lambda data: Ether(data).src == SERVER_MAC)
    assert (Ether(data)[ICMP].type, Ether(data)[ICMP].id, vlan) == (0, 7, 42)
