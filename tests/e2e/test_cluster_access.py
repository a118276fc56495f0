"""Which etcd a node takes, how it gets in, and what it says of etcd's space."""

import json
import re
import shutil
import signal
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import pytest

from harness import LONG, PATIENCE, Certificate, Server, free_port, run, wait_until
from harness.cluster import Member, await_leader, encoded, secrets
from harness.scheduling import QUICK

long_only = pytest.mark.skipif(not LONG, reason="needs MUSTER_LONG=1")


@pytest.fixture
def start_member(tmp_path, request):
    def start(name="etcd", **options):
        member = Member(tmp_path, name, **options)
        request.addfinalizer(member.kill)
        return member.await_ready()

    return start


def muster_keys(member, cluster):
    return member.ask("kv/range", {"key": encoded(f"/muster/{cluster}/"), "keys_only": True,
                                   "range_end": encoded(f"/muster/{cluster}0")}).get("kvs", [])


def refusal(folder, cluster):
    return run("musterd", "-c", Server(folder / "refused", {"cluster": cluster}).config_path,
               status=1).stderr


def metric(node, name):
    found = re.search(f"^muster_{name} (.*)", node.api.request("GET", "/metrics").text, re.M)
    return float(found[1]) if found else None


def test_an_endpoint_of_another_etcd_is_never_written_to(start_member, etcd, musterd, tmp_path):
    ours, name = start_member(), "astray"
    both = {"etcd": [etcd.endpoint, ours.endpoint], "name": name, "election_ttl": "20s"}
    said = refusal(tmp_path, both)
    assert "cannot tell which etcd" in said and etcd.endpoint in said and ours.endpoint in said

    # The one that is down may be the right one.
    early = Server(tmp_path / "early", {"cluster": both | {
        "etcd": [etcd.endpoint, etcd.endpoint.rpartition(":")[0] + f":{free_port()}"]}})
    process = early.spawn("musterd", "-c", early.config_path)
    try:
        wait_until(lambda: "waiting for etcd: cannot tell" in process.stderr, "its warning")
    finally:
        early.close()

    a = musterd(**QUICK, cluster=both | {"etcd": [ours.endpoint], "node": "a"})
    a.api.open("job", demand=1)
    b = musterd(**QUICK, cluster=both | {"node": "b"})
    assert f"{etcd.endpoint} is of another etcd" in b.log
    a.stop()
    await_leader([b])
    ours.kill()
    wait_until(lambda: b.ctl_json("cluster")["trouble"] or b.api.request(
        "POST", "/v1/jobs", {"name": "more", "demand": 1}).status == 503, "the outage")
    ours.start()
    assert b.device(1, ram=1).join("--timeout", PATIENCE)["reply"] == "assign"
    assert metric(b, "commit_failures_total") > 0
    assert muster_keys(etcd, name) == []


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    """Has TLS, client certificates, users and JWT."""
    member = Member(tmp_path_factory.mktemp("guarded"), secure=True)
    yield member.await_ready()
    member.kill()


def test_a_change_to_etcds_users_fails_no_commit(guarded, musterd):
    node = musterd(cluster={"etcd": guarded.endpoint, "name": "jwt", "election_ttl": "20s"})
    await_leader([node])
    for name in "one", "two":
        guarded.ask("auth/user/add", {"name": name, "password": "x"})
        node.api.open(name, demand=1)
    assert node.api.stats()["commit_failures"] == 0


def test_a_client_certificate_names_no_user(guarded, tmp_path):
    named = secrets().access | {"etcd": guarded.endpoint, "etcd_tls": {
        "ca": str(secrets().server.path), **secrets().server.config}}
    assert "use one without a CN" in refusal(tmp_path, named)

    nobody = Server(tmp_path / "nobody", {})
    nobody.config_path.write_text(json.dumps(nobody.config | {"cluster": {
        "etcd": guarded.endpoint, "etcd_tls": secrets().access["etcd_tls"]}}))
    assert "give etcd_user" in run("musterd", "-c", nobody.config_path, status=1).stderr


def test_a_reload_brings_a_new_password_before_etcd_has_it(guarded, musterd, tmp_path):
    guarded.ask("auth/user/add", {"name": "rotated", "password": "old"})
    guarded.ask("auth/user/grant", {"user": "rotated", "role": "muster"})
    password = tmp_path / "password"
    password.touch(0o600)
    password.write_text("old")
    node = musterd(cluster={"etcd": guarded.endpoint, "name": "rotated", "election_ttl": "20s",
                            "etcd_user": "rotated", "etcd_password": str(password)})
    await_leader([node])

    password.write_text("new")
    node.reload()
    guarded.ask("auth/role/add", {"name": "spoils-every-token"})
    node.api.open("before", demand=1)
    guarded.ask("auth/user/changepw", {"name": "rotated", "password": "new"})
    node.api.open("after", demand=1)
    assert node.api.stats()["commit_failures"] == 0


def test_a_reload_brings_new_certificates(start_member, musterd, tmp_path):
    old, new, mine = (Certificate(tmp_path / name) for name in ("old", "new", "mine"))
    theirs = Certificate(tmp_path / "theirs")

    def install(source, target, parts=("path", "key")):
        for part in parts:
            shutil.copyfile(getattr(source, part), getattr(target, part))

    install(old, mine)
    install(old, theirs)
    member = start_member(endpoint=f"https://127.0.0.1:{free_port()}", secure=False, flags=[
        "--cert-file", theirs.path, "--key-file", theirs.key, "--client-cert-auth",
        "--trusted-ca-file", theirs.path])
    node = musterd(cluster={"etcd": member.endpoint, "election_ttl": "20s",
                            "etcd_tls": {"ca": str(mine.path), **mine.config}})
    await_leader([node])

    install(new, mine, ["path"])
    assert "etcd_tls" in node.ctl("reload", status=None).stderr
    install(new, mine)
    member.kill()
    install(new, theirs)
    member.start()
    member.await_ready()
    node.process.signal(signal.SIGHUP)
    wait_until(lambda: node.api.request("POST", "/v1/jobs", {"name": "job", "demand": 1}).status
               in (200, 201), "a commit")


@pytest.fixture
def gateway(request):
    """Puts a proxy before a member, which answers some paths by itself. An answer may be a function
    of the request, which returns None to pass that on."""
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            size = int(self.headers.get("Content-Length", 0))
            body = self.rfile.read(size) if size else None
            answer = self.server.answers.get(self.path)
            if callable(answer):
                answer = answer(json.loads(body))
            if answer is not None:
                status, text = 200, json.dumps(answer).encode()
            else:
                try:
                    response = build_opener(ProxyHandler({})).open(self.server.to + self.path, body)
                except HTTPError as error:
                    response = error
                with response:
                    status, text = response.status, response.read()
            self.send_response(status)
            self.end_headers()
            self.wfile.write(text)

        do_GET = do_POST

        def log_message(self, *_):
            pass

    def start(member, answers):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.to, server.answers = member.endpoint, answers
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        request.addfinalizer(server.server_close)
        request.addfinalizer(server.shutdown)
        return f"http://127.0.0.1:{server.server_port}"

    return start


def test_an_etcd_that_is_too_old_is_refused_at_the_start(etcd, gateway, tmp_path):
    old = gateway(etcd, {"/version": {"etcdserver": "3.3.27"}})
    assert "version 3.3.27, and muster needs 3.4" in refusal(tmp_path, {"etcd": old})


def test_a_node_that_is_still_loading_stops_at_once(start_member, gateway, musterd, request):
    answers, is_over = {}, threading.Event()
    request.addfinalizer(is_over.set)
    member = start_member(secure=False)
    node = musterd(cluster={"etcd": gateway(member, answers), "election_ttl": "5m"})
    node.api.open("job", demand=1)
    node.stop()
    answers["/v3/kv/range"] = lambda _: is_over.wait() and {}
    process = node.spawn("musterd", "-c", node.config_path)
    wait_until(lambda: member.ask("kv/range", {"key": encoded("/muster/default/leader")})
               .get("kvs"), "its election")
    time.sleep(0.5)

    process.signal(signal.SIGTERM)

    # It would wait 42 s for a page.
    wait_until(lambda: process.returncode == 0, "its exit", 30)


def test_a_win_that_cannot_be_confirmed_is_given_up(start_member, gateway, musterd):
    member, seen = start_member(secure=False), []
    unavailable = {"code": 14, "message": "etcdserver: leader changed"}

    def lose_first_win(request):
        put = request.get("success", [{}])[0].get("request_put", {})
        if put.get("key") != encoded("/muster/default/leader") or seen:
            return None
        member.ask("kv/txn", request)
        seen.append("win")
        return unavailable

    node = musterd(cluster={"election_ttl": "5m", "etcd": gateway(member, {
        "/v3/kv/txn": lose_first_win, "/v3/lease/revoke": lambda _: seen.append("revocation"),
        "/v3/maintenance/status": lambda _: unavailable if seen == ["win"] else None})})

    await_leader([node])
    assert seen == ["win", "revocation"]


def write_history(member, megabytes):
    for _ in range(8 * megabytes):
        member.ask("kv/put", {"key": encoded("/other"), "value": encoded("x" * (1 << 17))})


def test_etcds_space_and_a_refused_compaction_are_shown(start_member, gateway, musterd):
    """As an etcd that tells its status to root alone, and lets nobody else compact."""
    denied = {"code": 7, "message": "etcdserver: permission denied"}
    member = start_member(secure=False, flags=["--quota-backend-bytes", 16 << 20])
    node = musterd(cluster={"election_ttl": "20s", "etcd": gateway(
        member, {"/v3/kv/compaction": denied, "/v3/maintenance/status": denied})})
    await_leader([node])
    write_history(member, 9)

    wait_until(lambda: metric(node, "etcd_compaction_failures_total"), "the refusal")
    wait_until(lambda: re.search("cannot compact etcd.*permission denied.*--auto-compaction",
                                 node.log), "the warning")
    assert metric(node, "etcd_quota_bytes") == 16 << 20
    assert 8 << 20 < metric(node, "etcd_used_bytes") <= metric(node, "etcd_size_bytes")


@long_only
def test_a_busy_cluster_writes_its_quota_several_times_over(start_member, musterd):
    quota = 48 << 20
    member = start_member(secure=False, flags=["--quota-backend-bytes", quota])
    node = musterd(cluster={"etcd": member.endpoint, "election_ttl": "20s"})
    await_leader([node])
    for number in range(3 * quota // (3 << 20)):
        seen = wait_until(lambda: metric(node, "etcd_used_bytes"), "etcd's size")
        write_history(member, 3)
        node.api.open(f"job-{number}", demand=1)
        wait_until(lambda: metric(node, "etcd_used_bytes") != seen, "the next look")
    assert metric(node, "commit_failures_total") == 0 < metric(node, "etcd_compactions_total")
