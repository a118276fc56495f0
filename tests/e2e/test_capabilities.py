"""A user other than root who is given capabilities, as the unit's drop-ins do it."""

import pwd
import re
import shutil
from contextlib import closing
from pathlib import Path

import pytest

from harness import Server, wait_until
from harness.network import ADDRESSES, CLIENT_IPV4, SERVER_IPV4, linked_hosts
from harness.round_trip import open_job, serve_once
from test_access import open_folder  # noqa: F401

NUMBERS = {"net_bind_service": 10, "net_admin": 12, "net_raw": 13, "ipc_lock": 14, "bpf": 39}
GIVEN = ",".join(f"+{name}" for name in NUMBERS)


def held(server):
    """Each different (permitted, effective, inheritable, ambient) among its threads."""
    def sets(thread):
        status = dict(re.findall(r"Cap(\w+):\s*(.*)", (thread / "status").read_text()))
        return tuple(int(status[name], 16) for name in ("Prm", "Eff", "Inh", "Amb"))

    return {sets(thread) for thread in Path(f"/proc/{server.process.pid}/task").iterdir()}


@pytest.mark.parametrize("dataplane, kept", [
    ({"interface": "server", "workers": 2}, []),
    ({"driver": "dpdk", "eal": "--no-huge --vdev=net_af_packet0,iface=server"},
     ["net_admin", "net_raw", "ipc_lock"]),
], ids=["shared", "af_packet"])
def test_every_thread_keeps_only_what_recovery_needs(open_folder, request,  # noqa: F811
                                                     dataplane, kept):
    def plug_in():
        if "interface" in dataplane:
            far.run(f"ip address add {SERVER_IPV4}/24 dev server")
        far.run("ip link set server up")

    def await_port(state):
        wait_until(lambda: server.ctl_json("stats")["port"]["state"] == state, f"a port {state}")

    near, far = linked_hosts(request)
    plug_in()
    nobody = pwd.getpwnam("nobody")
    shutil.chown(open_folder, "nobody")
    server = Server(open_folder, {"listen": ADDRESSES[SERVER_IPV4], "api": "127.0.0.1:81",
                                  "auth": "none", "dataplane": dataplane})
    with closing(server):
        server.prefix = [*far.prefix, "env", f"XDG_RUNTIME_DIR={open_folder}", "setpriv",
                         f"--reuid={nobody.pw_uid}", f"--regid={nobody.pw_gid}", "--clear-groups",
                         f"--inh-caps={GIVEN}", f"--ambient-caps={GIVEN}"]
        server.start()
        mask = sum(1 << NUMBERS[name] for name in kept)
        assert held(server) == {(mask, mask, 0, 0)}

        near.run("ip link delete client")
        await_port("removed")
        near.run(f"ip link add client type veth peer name server netns {far.name}")
        near.run(f"ip address add {CLIENT_IPV4}/24 dev client")
        near.run("ethtool -K client tx off")
        near.run("ip link set client up")
        plug_in()
        await_port("up")
        open_job(server, 1)
        serve_once(near, SERVER_IPV4, 1)
