"""`dataplane.interface`: musterd beside the kernel on one end of a veth pair, with two queues."""

import socket
import struct

import pytest
from scapy.layers.inet import IP, UDP, IPOption_NOP, fragment
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import Dot1Q, Ether

from harness import run, run_json, wait_until
from harness.datagrams import CHECKIN, HEADER, RETRY
from harness.network import (ADDRESSES, CLIENT_IPV4, CLIENT_IPV6, CLIENT_MAC, PORT, SERVER_IPV4,
                             SERVER_IPV6, SERVER_MAC, linked_hosts, received_tag)
from harness.round_trip import open_job, serve_once

ETHERNET = Ether(src=CLIENT_MAC, dst=SERVER_MAC)
IPV4 = {"src": CLIENT_IPV4, "dst": SERVER_IPV4}
BODY = struct.pack("<II", 0, 0xffffffff) + bytes(10)
# It names no attribute list, so the answer is RETRY.
REQUEST = (HEADER.pack(0xb5, 1, CHECKIN, 0, len(BODY), 0, 0, 1, b"7" * 16) + BODY).ljust(400, b"\0")
DATAGRAM = UDP(sport=40000, dport=PORT) / REQUEST


@pytest.fixture
def hosts(request):
    near, far = linked_hosts(request, queues=2)
    far.run(f"ip address add {SERVER_IPV4}/24 dev server")
    far.run(f"ip address add {SERVER_IPV6}/64 dev server nodad")
    return near, far


@pytest.fixture
def start(hosts, musterd):
    def started(listen=list(ADDRESSES.values()), wrapper=(), **dataplane):
        return musterd(prefix=[*hosts[1].prefix, *wrapper], listen=listen, auth="none",
                       dataplane={"interface": "server"} | dataplane)

    return started


def paths(server):
    """How many datagrams came by AF_XDP, and how many through the kernel."""
    stats = server.ctl_json("stats")
    return stats["xdp_received"], stats["received"] - stats["xdp_received"]


def exchange(client, *frames):
    """The next reply of musterd's, and its VLAN."""
    def is_reply(data):
        return UDP in Ether(data) and Ether(data).src == SERVER_MAC

    with client.raw_socket() as raw:
        for frame in frames:
            raw.send(bytes(frame))
        data, vlan = received_tag(raw, is_reply)
    assert bytes(Ether(data)[UDP].payload)[2] == RETRY
    return Ether(data), vlan


def has_program(host):
    return "xdp" in host.run("ip link show server")


@pytest.mark.parametrize("host, listen", [(SERVER_IPV4, f"[::]:{PORT}"),
                                          (SERVER_IPV6, list(ADDRESSES.values()))])
def test_devices_bypass_the_kernel_which_keeps_all_else(start, hosts, host, listen):
    near, far = hosts
    server = start(listen)
    open_job(server, 1)
    serve_once(near, host, 1)
    assert "1 received" in near.run(f"ping -c 1 -W 30 {host}")

    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with far.socket(family) as listener, near.socket(family) as caller:
        listener.bind((host, PORT))
        listener.listen()
        caller.connect((host, PORT))
        with listener.accept()[0] as callee:
            caller.sendall(b"t" * 9000)
            assert callee.recv(9000, socket.MSG_WAITALL) == b"t" * 9000
    with far.socket(family, socket.SOCK_DGRAM) as other, near.socket(
            family, socket.SOCK_DGRAM) as sender:
        other.bind((host, PORT + 1))
        sender.sendto(b"udp", (host, PORT + 1))
        assert other.recv(9) == b"udp"

    direct, through_kernel = paths(server)
    assert direct >= 3 and through_kernel == 0
    assert not any(server.ctl_json("stats")["dropped"].values())


def test_a_tagged_datagram_is_answered_on_its_vlan(start, hosts):
    server = start()
    for ip in IP(**IPV4), IPv6(src=CLIENT_IPV6, dst=SERVER_IPV6):
        reply, vlan = exchange(hosts[0], ETHERNET / Dot1Q(vlan=42) / ip / DATAGRAM)
        assert (reply.payload.src, reply[UDP].dport, vlan) == (ip.dst, 40000, 42)
    assert paths(server) == (2, 0)


def test_what_the_program_leaves_is_answered_through_the_kernel(start, hosts):
    near, far = hosts
    server = start()
    exchange(near, ETHERNET / IP(**IPV4, options=[IPOption_NOP()] * 4) / DATAGRAM)
    exchange(near, *fragment(ETHERNET / IP(**IPV4) / DATAGRAM, 200))
    open_job(server, 1)
    serve_once(far, SERVER_IPV4, 1)
    direct, through_kernel = paths(server)
    assert direct == 0 and through_kernel >= 5


def test_frames_for_another_host_or_for_loopback_are_not_taken(start, hosts):
    server = start([ADDRESSES[SERVER_IPV4], f"127.0.0.1:{PORT}", f"[::1]:{PORT}"])
    strays = [ETHERNET / IP(src=CLIENT_IPV4, dst="127.0.0.1"),
              ETHERNET / IPv6(src=CLIENT_IPV6, dst="::1"),
              ETHERNET / IP(src=CLIENT_IPV4, dst="192.0.2.9"),
              ETHERNET / IPv6(src=CLIENT_IPV6, dst=SERVER_IPV6),
              Ether(src=CLIENT_MAC, dst="02:00:00:00:00:09") / IP(**IPV4)]
    reply, _ = exchange(hosts[0], *(stray / DATAGRAM for stray in strays),
                        ETHERNET / IP(**IPV4) / DATAGRAM)
    assert reply[IP].src == SERVER_IPV4
    assert paths(server) == (1, 0)


def test_bad_datagrams_are_counted_and_cost_no_buffer(start, hosts):
    server = start()
    bad = {"checksum": UDP(sport=1, dport=PORT, chksum=1) / REQUEST,
           "oversize": UDP(sport=1, dport=PORT) / bytes(1233),
           "malformed": UDP(sport=1, dport=PORT) / bytes(64)}
    # Of each, more than the two queues have buffers.
    with hosts[0].raw_socket() as raw:
        for reason, datagram in bad.items():
            frame = bytes(ETHERNET / IP(**IPV4) / datagram)

            def flood():
                for _ in range(2000):
                    raw.send(frame)
                return server.ctl_json("stats")["dropped"][reason] > 9000

            wait_until(flood, f"drops for {reason}")
    exchange(hosts[0], ETHERNET / IP(**IPV4) / DATAGRAM)


@pytest.mark.parametrize("workers", [1, 3])
def test_every_queue_is_served_by_any_number_of_workers(start, hosts, workers):
    server = start(workers=workers)
    open_job(server, 300)
    fleet = server.gen("fleet", "--count", 1000, "--work", "1ms", "--queues", 16,
                       prefix=hosts[0].prefix)
    wait_until(lambda: server.ctl_json("job", "show", "job")["state"] == "finished", "the job")
    fleet.kill()
    assert paths(server)[1] == 0
    assert ("fewer queues" in server.log) == (workers == 3)


def test_buffers_go_round_under_a_flood(start, hosts):
    server = start()

    def flood():
        run_json("muster-gen", "flood", "--server", server.address, "--duration", "300ms",
                 prefix=hosts[0].prefix, status=None)
        return server.ctl_json("stats")["sent"] > 20000

    wait_until(flood, "more replies than there are buffers")


def test_the_program_goes_with_the_process_and_service_resumes(start, hosts):
    near, far = hosts
    server = start()
    open_job(server, 3)
    serve_once(near, SERVER_IPV4, 1)
    far.run("ip link set server down")
    far.run("ip link set server up")
    far.run(f"ip address replace {SERVER_IPV6}/64 dev server nodad")
    serve_once(near, SERVER_IPV4, 2)
    server.crash_and_restart()
    serve_once(near, SERVER_IPV4, 3)
    assert has_program(far) and paths(server)[1] == 0
    server.kill()
    assert not has_program(far)


def test_another_program_is_left_alone(start, hosts):
    near, far = hosts
    first = start()
    before = far.run("ip link show server")
    with pytest.raises(AssertionError, match="server has an XDP program already"):
        start(f"{SERVER_IPV4}:{PORT + 1}")
    assert far.run("ip link show server") == before
    run("musterd", "-c", first.config_path, "--check", prefix=far.prefix)
    exchange(near, ETHERNET / IP(**IPV4) / DATAGRAM)
    assert paths(first) == (1, 0)


def test_the_kernel_runs_the_program_where_the_driver_will_not(start, hosts):
    near, far = hosts
    near.run("ip link set client mtu 9000")
    far.run("ip link set server mtu 9000")
    server = start()
    assert "does not run XDP" in server.log
    open_job(server, 1)
    serve_once(near, SERVER_IPV4, 1)
    assert paths(server)[1] == 0


def add_upper(host, queues):
    """A bridge stands in for a bond, which not every kernel has."""
    host.run("ip address flush dev server")
    host.run(f"ip link add upper address {SERVER_MAC} numrxqueues {queues} up type bridge")
    host.run("ip link set server master upper")
    host.run(f"ip address add {SERVER_IPV4}/24 dev upper")


@pytest.mark.parametrize("own_queues, served", [(1, 1), (16, 2)])
def test_an_interface_on_top_is_served_on_the_queues_of_its_card(start, hosts, own_queues, served):
    """veth does not tell the interface above which queue a frame came on; tests/guest has a card
    that does."""
    add_upper(hosts[1], own_queues)
    server = start(ADDRESSES[SERVER_IPV4], interface="upper", workers=3)
    assert f"fewer queues ({served})" in server.log


@pytest.mark.parametrize("interface", ["upper", "server"])
def test_an_interface_on_top_of_another_loses_no_request(start, hosts, interface):
    near, far = hosts
    add_upper(far, 1)
    server = start(ADDRESSES[SERVER_IPV4], interface=interface)
    open_job(server, 1)
    serve_once(near, SERVER_IPV4, 1)
    on_top = interface == "upper"
    assert ("name one beneath it, such as server" in server.log) == on_top
    assert ("xdpgeneric" in far.run(f"ip link show {interface}")) == on_top
    assert on_top or paths(server)[1] == 0


def test_the_capabilities_that_the_manual_names_are_enough(start, hosts):
    server = start(wrapper=["setpriv", "--bounding-set=-all,+net_admin,+net_raw,+bpf,+ipc_lock"])
    exchange(hosts[0], ETHERNET / IP(**IPV4) / DATAGRAM)
    assert paths(server) == (1, 0)


def test_check_passes_beside_the_server_and_shows_the_card(start, hosts):
    near, far = hosts
    server = start()

    checked = run("musterd", "-c", server.config_path, "--check", prefix=far.prefix)

    assert "\n  interface: server\n" in checked.stdout and checked.stderr == ""
    exchange(near, ETHERNET / IP(**IPV4) / DATAGRAM)
    assert paths(server) == (1, 0)
