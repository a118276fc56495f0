"""Rotating a job's key and a cluster's secret, by the manual's own commands."""

import base64
import json
import select
import signal
import socket
import socketserver
import threading
from contextlib import suppress
from urllib.parse import urlsplit

import pytest

from harness import wait_until
from harness.cluster import await_leader, encoded, settled, standing
from harness.package import muster
from harness.scheduling import QUICK
from harness.waiting import LONG
from test_manual import blocks, type_in

KEY = "5a" * 32

long_only = pytest.mark.skipif(not LONG, reason="needs MUSTER_LONG=1")


def follow_manual(server, words):
    [commands] = [block for block in blocks("docs/security.md", "sh") if words in block]
    return type_in(commands, server.folder, MUSTER_API=server.api.address)


def key_of(server):
    return server.api.get("/v1/jobs/train/key")["key"]


def entries(server, action):
    return server.api.get(f"/v1/audit?action={action}")["entries"]


def fits(reply, key):
    try:
        return bool(muster.verify(reply["proof"], key))
    except muster.InvalidProof:
        return False


@pytest.mark.parametrize("mode", ["online", "offline"])
def test_a_new_job_key_signs_proofs_and_keeps_leases_and_offers(musterd, mode):
    server = musterd(**QUICK | {"mode": mode, "offer_ttl": "5m"})
    server.api.open("train", demand=2)
    holder, invited = server.device(1), server.device(2)
    seat, ticket, old = holder.take_seat(), invited.offer()["ticket"], key_of(server)

    new = follow_manual(server, "prints the new key").strip()

    assert new == key_of(server) != old and fits(seat, old) and fits(seat, [new, old])
    for reply in holder.ping(seat["lease"]), invited.accept(ticket):
        assert fits(reply, new) and not fits(reply, old)
    server.crash_and_restart()
    assert key_of(server) == new and fits(holder.ping(seat["lease"]), new)
    assert holder.report(seat["lease"])["reply"] == "ok"
    [entry] = entries(server, "job.rotate_key")
    assert old[:8] not in json.dumps(entry) and new[:8] not in json.dumps(entry) + server.log


def test_a_key_can_be_handed_out_first(server):
    server.api.open("train", demand=1)
    server.api.delete("/v1/jobs/train/rounds/1")
    old = key_of(server)

    follow_manual(server, "--from train.key")

    assert key_of(server) == (server.folder / "train.key").read_text().strip() != old


def test_a_wrong_key_is_refused_and_not_quoted(server):
    server.api.open("train", demand=1)
    old = key_of(server)

    for key in None, 7, "", KEY[1:], KEY[2:], KEY + "5a", KEY + " ", KEY[1:] + "x":
        response = server.api.request("PUT", "/v1/jobs/train/key", {"key": key})
        assert response.status == 400 and "5a5" not in response.text, key
    server.api.delete("/v1/jobs/train")
    assert server.api.request("PUT", "/v1/jobs/train/key", {"key": KEY}).status == 409
    assert key_of(server) == old


def test_python_follows_a_rotation_and_drops_the_old_key_with_its_round(server):
    with muster.Client(server.api.address) as client:
        job = client.submit(name="train", demand=2)
        verifier, round = client.job("train"), job.open_round()
        early, old = server.device(1).take_seat()["proof"], job.key()
        assert verifier.verify(early).seat == 0

        assert job.rotate_key() == key_of(server) != old
        assert verifier.verify(server.device(2).take_seat()["proof"]).seat == 1
        assert verifier.verify(early).seat == job.verify(early).seat == 0

        round.end()
        job.open_round()
        server.api.put("/v1/jobs/train/key", {"key": old})
        under_old_key = server.device(3).take_seat()["proof"]
        job.rotate_key(KEY)
        twin = client.submit(name="twin", demand=1)
        twin.rotate_key(KEY)
        under_same_key = server.device(4).take_seat()["proof"]
        for checker, proof in (verifier, under_old_key), (twin, under_same_key):
            with pytest.raises(muster.InvalidProof):
                checker.verify(proof)

        server.stop()
        assert verifier.verify(early).seat == 0 and verifier.key() == KEY
        with pytest.raises(muster.InvalidProof):
            verifier.verify(under_old_key)


def test_a_flood_of_bad_proofs_does_not_hold_python_up(server, monkeypatch):
    looks, look = [], muster._verifier.Verifier.look
    with muster.Client(server.api.address) as client:
        job = client.submit(name="train", demand=1)
        job.open_round()
        proof = server.device(1).take_seat()["proof"]
        job.verify(proof)
        monkeypatch.setattr(muster._verifier.Verifier, "look",
                            lambda self: looks.append(1) or look(self))

        for bad, most in ("junk", 0), (proof[:-8] + "0" * 8, 50):
            for _ in range(100):
                with pytest.raises(muster.InvalidProof):
                    job.verify(bad)
            assert len(looks) <= most


def test_a_slow_look_at_the_key_does_not_put_off_the_next(server, monkeypatch):
    monkeypatch.setattr(muster._verifier, "LOOK_TIMEOUT", 0.5)
    with muster.Client(server.api.address) as client:
        job = client.submit(name="train", demand=1)
        job.open_round()
        job.key()
        server.api.put("/v1/jobs/train/key", {"key": KEY})
        proof = server.device(1).take_seat()["proof"]
        server.process.signal(signal.SIGSTOP)
        try:
            with pytest.raises(muster.InvalidProof):
                job.verify(proof)
        finally:
            server.process.signal(signal.SIGCONT)
        monkeypatch.undo()
        assert job.verify(proof).seat == 0


def stored(etcd, keys, name):
    found = etcd.ask("kv/range", {"key": encoded(f"/muster/{keys['name']}/{name}")})
    return base64.b64decode(found["kvs"][0]["value"]) if "kvs" in found else None


def sampled_devices(node):
    """Each device's key there is its hash."""
    return {device["key"] for device in node.api.get("/v1/trace")["devices"]}


def test_a_cluster_serves_through_both_rotations_on_the_same_links(cluster, etcd, keys):
    leader, follower, absent = nodes = cluster(offer_ttl="5m", waiting_room={"ttl": "10m"})
    leader.api.open("train", demand=3)
    holder, invited = follower.device(1), follower.device(2)
    seat, ticket = holder.join(), invited.offer()["ticket"]
    hashes = wait_until(lambda: len(found := sampled_devices(leader)) == 2 and found, "the sample")
    before, secret = standing(leader), stored(etcd, keys, "secret")
    absent.stop()

    with muster.Client(leader.api.address) as client:
        first = client.rotate_secret()["secret"]
        follow_manual(follower, "musterctl rotate-secret")
        key = client.job("train").rotate_key()

    last, _ = (entry["changes"]["secret"] for entry in entries(leader, "cluster.rotate_secret"))
    assert before["secret"] != first == last["from"] != last["to"]
    assert stored(etcd, keys, "secret") != secret
    absent.start()
    assert await_leader(nodes) is leader
    wait_until(lambda: all(standing(node)["secret"] == last["to"] for node in nodes), "the secret")
    assert fits(settled(lambda: absent.device(2).accept(ticket)), key)
    wait_until(lambda: fits(settled(lambda: holder.ping(seat["lease"])), key), "a new proof")
    assert standing(leader)["term"] == before["term"]
    assert leader.log.count("has left") == 1

    # The next leader has started since, and hashes devices as the first did.
    leader.stop()
    follower.stop()
    await_leader([absent])
    for number in 1, 2:
        assert settled(lambda: absent.device(number).leave())["reply"] == "ok"
    wait_until(lambda: [absent.device(number).checkin() for number in (1, 2)]
               and sampled_devices(absent) == hashes, "the same hashes")


def test_links_outlast_the_time_in_which_to_show_the_secret(cluster):
    leader, *followers = cluster(election_ttl="3s")
    leader.api.post("/v1/cluster/secret")
    leader.api.open("train", demand=1)

    leader.api.get("/v1/jobs/train/rounds/1?wait=closed&timeout=4s")

    assert all("secret is now" in node.log and "lacks the" not in node.log
               for node in (leader, *followers))


@pytest.fixture
def relay(etcd):
    """A way to etcd, at `endpoint`, that passes nothing while `is_cut`."""
    target = urlsplit(etcd.endpoint)

    class Pump(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection((target.hostname, target.port)) as far, suppress(OSError):
                other = {far: self.request, self.request: far}
                while True:
                    end = select.select(list(other), [], [])[0][0]
                    if not (data := end.recv(1 << 16)) or self.server.is_cut:
                        return
                    other[end].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Pump) as server:
        server.is_cut, server.daemon_threads = False, True
        server.endpoint = f"{target.scheme}://127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


@long_only
def test_a_node_that_cannot_read_the_new_secret_is_shut_out_until_it_can(relay, musterd, keys):
    keys = keys | {"election_ttl": "3s"}
    leader = await_leader([musterd(cluster=keys | {"node": "a"})])
    node = musterd(cluster=keys | {"node": "b", "etcd": relay.endpoint})
    await_leader([leader, node])
    relay.is_cut = True

    secret = leader.api.post("/v1/cluster/secret")["secret"]

    wait_until(lambda: "node b has left: the other end lacks" in leader.log, "the link to close")
    wait_until(lambda: standing(node)["trouble"], "the node to notice")
    leader.api.open("train", demand=1)
    leader.api.get("/v1/jobs/train/rounds/1?wait=closed&timeout=1s")
    assert leader.log.count("node b has joined") == 1
    relay.is_cut = False
    await_leader([leader, node])
    assert standing(node)["secret"] == secret


@long_only
def test_rotations_under_load_lose_no_seat(cluster):
    leader, *followers = cluster()
    leader.api.submit("train", demand=5000, auto=True, heartbeat_timeout="1m")
    fleets = [node.gen("fleet", "--count", 10000, "--duration", "5m", "--seed", seed)
              for seed, node in enumerate(followers, 1)]

    for _ in range(10):
        seats = leader.api.stats()["seats"]["assigned"]
        followers[0].api.post("/v1/cluster/secret")
        followers[1].ctl("job", "rotate-key", "train")
        wait_until(lambda: leader.api.stats()["seats"]["assigned"] > seats, "more seats")

    assert all(fleet.returncode is None for fleet in fleets)
    assert leader.api.stats()["seats"]["lost"] == 0 and "has left" not in leader.log
    assert [node.api.stats()["bad_tickets"] for node in followers] == [0, 0]


@long_only
def test_the_hash_seed_changes_once_its_key_is_deleted(musterd, etcd, keys):
    def hashes():
        await_leader([node])
        return wait_until(lambda: node.device(1).checkin() and sampled_devices(node), "the sample")

    node = musterd(cluster=keys)
    before = hashes()
    node.ctl("rotate-secret")
    node.stop()
    etcd.ask("kv/deleterange", {"key": encoded(f"/muster/{keys['name']}/hash_seed")})
    node.start()

    assert hashes() != before


def test_version_1_refuses_both(musterd, etcd, keys):
    etcd.begin_at_version_1(keys["name"])
    node = musterd(cluster=keys)
    await_leader([node])
    node.api.submit("train", demand=1)
    secret = stored(etcd, keys, "secret")

    responses = [node.api.request("POST", "/v1/cluster/secret"),
                 node.api.request("PUT", "/v1/jobs/train/key", {"key": KEY})]

    if standing(node)["version"] == 2:
        pytest.skip("this machine is so slow that the version has risen already")
    for response in responses:
        assert response.status == 409 and "newer than release 0.1.0" in response.text
    assert stored(etcd, keys, "secret") == secret
