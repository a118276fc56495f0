"""Why does this phone get no work? tests/sched/view/test_device.c has each cause."""

from uuid import UUID

import pytest

from harness import run, wait_until
from harness.cluster import await_leader
from harness.package import muster
from harness.scheduling import QUICK
from test_drain import etcd  # noqa: F401


def causes(device):
    return {job["name"]: job["cause"] for job in device["jobs"]}


def test_the_terminal_says_why_a_device_gets_no_work(musterd):
    server = musterd(**QUICK, attributes=["ram", {"name": "country", "type": "text"}])
    server.api.open("big", demand=1, public_constraint={"ram": 8})
    server.api.open("german", demand=1, public_constraint="@country:{DE}")
    server.api.open("once", demand=2)
    phone = server.device(7, ram=2, country="US")
    phone.report(phone.join()["lease"])

    shown = server.ctl("device", "show", 7).stdout
    assert shown.startswith("It gets no work now")
    for words in ("ram is 2", "country is another text", "has served in this round", "reported"):
        assert words in shown
    assert "2 more" in server.ctl("device", "show", 7, "--limit", 1).stdout
    assert "not known" in server.ctl("device", "show", 8).stdout

    odd = server.ctl("device", "show", 7, "--attr", "ram=8",
                     "--attr", 'country="\x1b[2J\n&{x}').stdout
    assert odd.startswith("It is offered the job big") and "\x1b" not in odd and "\n&" not in odd
    slip = server.ctl("device", "show", 7, "--attr", "rams=1", status=2)
    assert 'did you mean "ram"' in slip.stderr
    assert "NAME=VALUE" in server.ctl("device", "show", 7, "--attr", "ram", status=2).stderr
    assert server.api.request("GET", "/v1/devices/7?attributes=4").status == 400

    server.ctl("key", "revoke", 7)
    assert "is revoked" in run("musterctl", "--api", server.api.address, "device", "show", 7).stdout
    with muster.Client(server.api.address) as client:
        assert causes(client.device(UUID(int=8), {"ram": 2, "country": "de"})) == {
            "big": "condition", "german": "offered", "once": "job_ahead"}
        with pytest.raises(muster.ApiError, match="ram"):
            client.device(8, {"ram": "much"})
        with pytest.raises(ValueError, match="list"):
            client.device(8, runtimes="python")


def test_a_follower_shows_a_device_and_the_drains(musterd, etcd):  # noqa: F811
    nodes = [musterd(**QUICK, mode="offline", cluster={
        "etcd": [etcd.endpoint], "node": name, "election_ttl": "20s"}) for name in "ab"]
    leader = await_leader(nodes)
    [follower] = [node for node in nodes if node is not leader]
    leader.api.open("big", demand=1, public_constraint={"ram": 8})
    leader.device(7, ram=2).checkin()

    def show(*flags):
        return follower.ctl_json("device", "show", 7, *flags)

    wait_until(lambda: causes(show()) == {"big": "condition"}, "the device to be seen")
    assert show()["attributes"]["source"] == "sample"

    def is_found_in_room():
        """The leader is told of a device only now and then, so the room's is soon the newer."""
        follower.device(7, ram=3).checkin()
        known = show()["attributes"]
        return (known["source"], known["values"]) == ("waiting_room", {"ram": 3})

    wait_until(is_found_in_room, "the follower's room to be searched")
    leader.ctl("drain")
    wait_until(lambda: show()["drained_nodes"] == 1, "the drain to show")
    assert causes(show("--attr", "ram=8")) == {"big": "offered"}
    follower.ctl("drain")
    wait_until(lambda: causes(show("--attr", "ram=8")) == {"big": "drained"}, "both to show")
