"""A cluster's backups, and restoring them to either store."""

import base64
import json
import shutil
import signal
import sqlite3
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

from harness import Server, run, wait_until
from harness.cluster import Member, await_leader, encoded, settled, standing
from harness.scheduling import QUICK


def restore(node, backup, *flags, status=0):
    process = run("musterd", "-c", node.config_path, "--move-to", "etcd", "--from", backup, *flags,
                  status=status)
    return process.stdout + process.stderr


def single_server_on(musterd, backup, state):
    state.mkdir(0o700)
    shutil.copyfile(backup, state / "muster.db")
    return musterd(**QUICK, state=str(state))


def layout(path):
    with closing(sqlite3.connect(path)) as database:
        return [database.execute(query).fetchall() for query in (
            "PRAGMA integrity_check", "PRAGMA user_version", "PRAGMA application_id",
            "PRAGMA journal_mode", "SELECT name, sql FROM sqlite_schema ORDER BY name")]


def stored(etcd, keys, name):
    return etcd.ask("kv/range", {"key": encoded(f"/muster/{keys['name']}/{name}")})["kvs"][0]


def stored_format(etcd, keys):
    return json.loads(base64.b64decode(stored(etcd, keys, "head")["value"]))["format"]


def test_a_backup_made_under_load_restores_to_either_store(cluster, musterd, etcd, keys, tmp_path):
    def facts(server):
        return [server.api.get(path) for path in ("/v1/jobs/held/key", "/v1/series/study")] + [
            server.api.get("/v1/audit")["entries"]]

    def assert_restored(server):
        assert facts(server) == before
        assert server.api.round("busy")["reported"] >= reported
        assert settled(lambda: server.device(1 << 40).report(lease))["reply"] == "ok"
        assert settled(lambda: server.device(1 << 41).ping(too_late))["reply"] == "gone"

    leader, b, _ = nodes = cluster()
    leader.api.open("held", demand=1, series="study")
    lease = leader.device(1 << 40).join()["lease"]
    leader.api.open("busy", demand=1000000)
    fleet = leader.gen("fleet", "--count", 3000, "--work", "200ms", "--duration", "2m")
    wait_until(lambda: leader.api.round("busy")["reported"] > 100, "reports")
    before, reported = facts(leader), leader.api.round("busy")["reported"]
    claim = stored(etcd, keys, "writer")

    for node in leader, b:
        node.ctl("backup", "copy.db")

    too_late = leader.device(1 << 41).join()["lease"]
    fleet.signal(signal.SIGINT)
    leader.api.submit("later", demand=1)
    assert stored(etcd, keys, "writer") == claim and leader.api.stats()["commit_failures"] == 0
    assert not list(b.state.glob("muster.db*"))

    single = single_server_on(musterd, leader.folder / "copy.db", tmp_path / "single")
    single.ctl("backup", "copy.db")
    assert layout(single.folder / "copy.db") == layout(b.folder / "copy.db")
    assert_restored(single)

    backup = b.folder / "copy.db"
    saved = backup.read_bytes()
    assert "stop all its nodes" in restore(b, backup, "--replace", status=1)
    for node in reversed(nodes):
        node.stop()
    assert "--replace" in restore(b, backup, status=1)
    restore(b, backup, "--replace")
    assert backup.read_bytes() == saved
    for node in leader, b:
        node.start()
    await_leader([leader, b])
    assert_restored(b)


def test_the_leader_commits_and_etcd_compacts_while_a_backup_reads(musterd, tmp_path, request):
    # The proxy speaks no TLS.
    etcd = Member(tmp_path, secure=False)
    request.addfinalizer(etcd.kill)
    keys = {"etcd": etcd.await_ready().endpoint, "name": "proxied"}
    meanwhile, refusals = [], []

    class Gateway(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if meanwhile and self.path.endswith("/kv/range") and b'"revision"' in body:
                meanwhile.pop()()
            try:
                response = build_opener(ProxyHandler({})).open(etcd.endpoint + self.path, body)
            except HTTPError as refusal:
                refusals.append(response := refusal)
            with response:
                self.send_response_only(response.status)
                self.end_headers()
                self.wfile.write(response.read())

    def commit_and_compact():
        node.api.submit("b", demand=1)
        etcd.ask("kv/compaction", {"revision": stored(etcd, keys, "head")["mod_revision"]})

    gateway = ThreadingHTTPServer(("127.0.0.1", 0), Gateway)
    threading.Thread(target=gateway.serve_forever, daemon=True).start()
    request.addfinalizer(gateway.shutdown)
    node = musterd(cluster=keys | {"etcd": f"http://127.0.0.1:{gateway.server_port}",
                                   "election_ttl": "20s"})
    node.api.submit("a", demand=1)
    meanwhile.append(commit_and_compact)

    node.ctl("backup", "copy.db")

    node.stop()
    assert refusals
    with closing(sqlite3.connect(node.folder / "copy.db")) as database:
        assert database.execute("SELECT count(*) FROM jobs").fetchone() == (2,)


def test_a_backup_keeps_version_1_until_a_single_server_uses_it(musterd, etcd, keys, tmp_path):
    etcd.begin_at_version_1(keys["name"])
    node = musterd(**QUICK, cluster=keys)
    node.api.open("a", demand=1)
    lease = node.device(1).join()["lease"]
    node.ctl("backup", "copy.db")
    version = stored_format(etcd, keys)
    node.stop()
    single = single_server_on(musterd, node.folder / "copy.db", tmp_path / "single")
    single.api.submit("b", demand=1, series="study")
    single.ctl("backup", "copy.db")

    assert "version 2" in restore(node, single.folder / "copy.db", "--replace")
    assert stored_format(etcd, keys) == 2
    # On a slow machine the version may have risen before the backup.
    if version == 1:
        assert "version 1" in restore(node, node.folder / "copy.db", "--replace")
        assert stored_format(etcd, keys) == 1
    node.start()
    assert settled(lambda: node.device(1).report(lease))["reply"] == "ok"
    assert standing(node)["trouble"] is None


def test_a_bad_file_replaces_nothing_and_a_good_one_replaces_damage(musterd, etcd, keys, tmp_path):
    node = musterd(cluster=keys)
    node.api.submit("a", demand=1)
    node.ctl("backup", "copy.db")
    node.stop()
    good, head = node.folder / "copy.db", stored(etcd, keys, "head")
    cut = good.read_bytes()[:9000]
    for name, content in ("empty", b""), ("text", b"hello" * 999), ("cut", cut):
        (tmp_path / name).write_bytes(content)
    for name in "empty", "text", "cut", "absent":
        assert name in restore(node, tmp_path / name, "--replace", status=1)
    for flags in ["--from", good], ["--replace"], ["--move-to", "sqlite", "--replace"]:
        assert "--move-to etcd" in run("musterd", "-c", node.config_path, *flags, status=2).stderr
    assert stored(etcd, keys, "head") == head

    log = f"/muster/{keys['name']}/log"
    etcd.ask("kv/deleterange", {"key": encoded(log + "/"), "range_end": encoded(log + "0")})
    node.start()
    assert "missing" in node.ctl("backup", "broken.db", status=1).stderr
    node.stop()
    restore(Server(tmp_path / "elsewhere", {"cluster": keys}), good, "--replace")
    node.start()
    assert node.api.job("a")["name"] == "a"

    node.stop()
    etcd.ask("kv/put", {"key": encoded(f"/muster/{keys['name']}/head"), "value": encoded("?")})
    restore(node, good, "--replace")
    node.start()
    assert node.api.job("a")["name"] == "a"
