"""Today's musterd speaks version 1 of the link as release 0.1.0 does. link-1.base64 has what that
release sent to a new node, one message a line, as the leader of the store in 0.1.0/etcd.json.
Its list of nodes has "new" and "old"."""

import base64
import json
import threading
import time
from io import BytesIO
from itertools import takewhile
from pathlib import Path
from typing import Any, Iterator

import pytest

import link
from harness import Server, free_port, wait_until
from harness.cluster import JOINING_SECONDS, Member, standing
from stores import call_etcd, fill_etcd, ping, server_on, stored_format

LEASE_ENDED = 4
GONE_ROUND_CLOSED = 3

HERE = Path(__file__).parent
RECORDED = [base64.b64decode(line) for line in (HERE / "link-1.base64").read_text().split()]
ANSWERS: Any = json.loads((HERE / "0.1.0/etcd-answers.json").read_text())


@pytest.fixture
def node(etcd: Member, tmp_path: Path) -> Iterator[Server]:
    """Not yet started."""
    fill_etcd(etcd, json.loads((HERE / "0.1.0/etcd.json").read_text()))
    server = server_on(tmp_path / "musterd", ANSWERS["settings"], etcd)
    server.configure(cluster=server.config["cluster"] | {"node": "new"})
    yield server
    server.close()


def follow_a_released_leader(node: Server, etcd: Member) -> None:
    port = free_port()
    call_etcd(etcd, "put", key=b"/muster/stored/leader",
              value=json.dumps({"node": "old", "host": "127.0.0.1", "port": port}).encode())
    status = next(message for message in RECORDED if message[0] == link.LEADER_STATUS)
    done = threading.Event()
    with link.openssl(etcd, "s_server", "-nocert", "-accept", f"127.0.0.1:{port}") as (up, down):
        def keep_deciding() -> None:
            while not done.wait(0.1):
                link.write_frame(down, status)

        node.start()
        assert next(link.read_frame(up))[:2] == link.NODE_HELLO[:2]
        link.write_frame(down, b"".join(RECORDED))
        leader = threading.Thread(target=keep_deciding)
        leader.start()
        try:
            wait_until(lambda: standing(node)["trouble"] is None, "it to serve")
            assert standing(node)["version_reason"] == "the leader runs an older musterd"
            for then in ANSWERS["pings"]:
                reply = ping(node, then["device"], then["lease"])
                assert then["reply"].items() <= reply.items(), then["device"]
            # The release would open the round, and ignore the payload.
            refusal = node.api.request("PUT", "/v1/jobs/active/rounds/2", {"payload": "p"})
            assert refusal.status == 409 and "needs every node" in refusal.text
        finally:
            done.set()
            leader.join()


def end_a_round(node: Server, messages: Iterator[bytes]) -> None:
    """The release learns of a round's end only from its holders' entries."""
    node.api.delete("/v1/jobs/active/rounds/1")
    holders = {number.to_bytes(16, "big") for number in (5, 11)}
    while holders:
        if (message := next(messages))[0] == link.DEVICE and message[1:17] in holders:
            state, reason = link.numbers(BytesIO(message[35:]), 9)[7:]
            assert (state, reason) == (LEASE_ENDED, GONE_ROUND_CLOSED)
            holders.remove(message[1:17])


def lead_a_released_node(node: Server, etcd: Member) -> None:
    call_etcd(etcd, "deleterange", key=b"/muster/stored/leader")
    wait_until(lambda: "node old is down" in (standing(node)["version_reason"] or ""), "its term")
    with link.old_node(etcd) as messages:
        began = time.monotonic()
        sent = list(takewhile(lambda _: time.monotonic() < began + JOINING_SECONDS + 1, messages))
        end_a_round(node, messages)
    assert sent[0][:2] == RECORDED[0][:2]
    for kind in link.LISTING, link.DEVICE, link.CAUGHT_UP:
        assert ({message for message in sent if message[0] == kind}
                == {message for message in RECORDED if message[0] == kind})
    assert "version 1 of the link and of the state in etcd: node old runs an older" in node.log
    assert (standing(node)["version"], stored_format(etcd)) == (1, 1)


def test_it_follows_the_release_leads_it_and_moves_on(node: Server, etcd: Member) -> None:
    follow_a_released_leader(node, etcd)
    lead_a_released_node(node, etcd)

    upgraded = server_on(node.folder.with_name("old"), ANSWERS["settings"], etcd)
    upgraded.configure(cluster=upgraded.config["cluster"] | {"node": "old"})
    upgraded.start()
    try:
        wait_until(lambda: standing(upgraded)["version"] == stored_format(etcd) == 2, "version 2")
    finally:
        upgraded.stop()
    with link.old_node(etcd) as messages:
        assert next(messages)[:2] == bytes([link.HELLO, 2])
    wait_until(lambda: "refused node old" in node.log, "the leader's warning")
