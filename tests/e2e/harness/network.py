"""Two network namespaces of the test's own, joined by a veth pair: `client` and `server`."""

import ctypes
import os
import socket
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pytest

CLONE_NEWNET = 0x40000000
EVERY_PROTOCOL = 3
SERVER_MAC, CLIENT_MAC = "02:00:00:00:00:01", "02:00:00:00:00:02"
SERVER_IPV4, CLIENT_IPV4 = "192.0.2.1", "192.0.2.2"
SERVER_IPV6, CLIENT_IPV6 = "2001:db8::1", "2001:db8::2"
PORT = 7420
ADDRESSES = {SERVER_IPV4: f"{SERVER_IPV4}:{PORT}", SERVER_IPV6: f"[{SERVER_IPV6}]:{PORT}"}


class Namespace:
    """It is deleted after the test, which is skipped where none can be made."""

    def __init__(self, request: pytest.FixtureRequest) -> None:
        self.name = f"muster-test-{uuid.uuid4().hex[:12]}"
        self.prefix = ["ip", "netns", "exec", self.name]
        if os.geteuid() != 0:
            pytest.skip("network namespaces need root")
        made = subprocess.run(["ip", "netns", "add", self.name], capture_output=True, text=True)
        if made.returncode != 0:
            pytest.skip(f"cannot make a network namespace: {made.stderr}")
        request.addfinalizer(
            lambda: subprocess.run(["ip", "netns", "delete", self.name], check=True))
        self.run("ip link set lo up")

    def run(self, command: str) -> str:
        return subprocess.run([*self.prefix, *command.split()], check=True, text=True,
                              stdout=subprocess.PIPE).stdout

    def socket(self, *arguments: Any) -> socket.socket:
        """A socket stays in the namespace of the thread that made it."""
        def make() -> socket.socket:
            with open(f"/run/netns/{self.name}") as file:
                assert ctypes.CDLL(None).setns(file.fileno(), CLONE_NEWNET) == 0
            return socket.socket(*arguments)

        with ThreadPoolExecutor(1) as thread:
            made = thread.submit(make).result()
        made.settimeout(30)
        return made

    def raw_socket(self) -> Any:
        raw = self.socket(socket.AF_PACKET, socket.SOCK_RAW)
        raw.bind(("client", EVERY_PROTOCOL))
        return raw


def linked_hosts(request: pytest.FixtureRequest, queues: int = 1) -> tuple[Namespace, Namespace]:
    """The client's end has its addresses; the server's has none."""
    near, far = Namespace(request), Namespace(request)
    sizes = f"numrxqueues {queues} numtxqueues {queues}"
    near.run(f"ip link add client address {CLIENT_MAC} {sizes} type veth "
             f"peer name server address {SERVER_MAC} {sizes} netns {far.name}")
    far.run("ip link set server addrgenmode none")
    far.run("ip link set server up")
    near.run(f"ip address add {CLIENT_IPV4}/24 dev client")
    near.run(f"ip address add {CLIENT_IPV6}/64 dev client nodad")
    # Otherwise the kernel leaves checksums for a card to finish, and veth is none.
    near.run("ethtool -K client tx off rx off")
    near.run("ip link set client up")
    return near, far


def received_tag(raw: Any, wanted: Any) -> tuple[bytes, int]:
    """The next frame that `wanted` accepts, and its VLAN. The kernel takes the tag off, and hands
    it over in a struct tpacket_auxdata."""
    sol_packet, packet_auxdata, tag_at = 263, 8, 16
    raw.setsockopt(sol_packet, packet_auxdata, 1)
    while True:
        data, notes, _, _ = raw.recvmsg(2048, 256)
        if wanted(data):
            return data, int.from_bytes(notes[0][2][tag_at:tag_at + 2], "little")
