"""Who may use the API: tokens and their roles, TLS, and the user that musterd becomes."""

import json
import os
import pwd
import re
import socket
import ssl
import stat
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import Api, Certificate, Device, Server, run, wait_until
from harness.link import Link
from harness.network import ADDRESSES, SERVER_IPV4, linked_hosts

ROLES = ["admin", "read", "tenant:ours", "tenant:theirs"]
JOB = "/v1/jobs/a"
ROUND = f"{JOB}/rounds/1"
DEVICE = "00000000-0000-0000-0000-000000000009"
SECRET = "0123456789abcdefghijklmnopqrstuv"


def new_token(path, role):
    return run("musterctl", "token", "new", path, role).stdout.strip()


def write_private(path, text, encoding="utf-8"):
    path.touch(0o600)
    path.write_text(text, encoding)
    return str(path)


@pytest.fixture
def tokens(tmp_path):
    return {role: new_token(tmp_path / "tokens", role) for role in ROLES}


@pytest.fixture
def guarded(musterd, tmp_path, tokens):
    server = musterd(auth={"api_tokens": str(tmp_path / "tokens")}, policies=["external"])
    server.api = Api(server.api.address, tokens["admin"])
    return server


def test_each_role_may_do_its_own_and_no_more(guarded, tokens):
    """The statuses are for no token, then for ROLES from the last to the first."""
    guarded.api.open("a", demand=2, tenant="ours")
    guarded.device(1).take_seat()
    reads, owns = [401, 404, 200, 200, 200], [401, 404, 200, 403, 200]
    shared, watches, rules = [401] + [200] * 4, [401, 403, 403, 200, 200], [401] + [403] * 3 + [200]
    rows = [
        *[("GET", path, None, reads) for path in (
            JOB, f"{JOB}/explain", f"{JOB}/rounds", ROUND, f"{ROUND}/seats", f"{ROUND}/seats/0",
            f"{ROUND}/changes")],
        *[("GET", path, None, shared) for path in (
            "/v1/jobs", "/v1/stats", "/v1/supply", "/v1/openapi.json", "/metrics")],
        ("GET", "/v1/plan", None, watches), ("GET", "/v1/trace", None, watches),
        ("PUT", "/v1/plan", {}, rules), ("POST", "/v1/reload", None, rules),
        ("GET", "/v1/backup", None, rules), ("PUT", f"/v1/revocations/{DEVICE}", None, rules),
        ("GET", "/v1/offenders", None, rules),
        ("GET", f"/v1/devices/{DEVICE}", None, rules),
        ("PUT", "/v1/drain", None, rules), ("DELETE", "/v1/drain", None, rules),
        ("GET", "/v1/drain", None, [401, 403, 403, 200, 200]),
        ("GET", "/healthz", None, [200] * 5), ("GET", "/nowhere", None, [401] + [404] * 4),
        ("POST", "/v1/jobs", {"name": "b", "demand": 1, "tenant": "ours"},
         [401, 403, 201, 403, 200]),
        ("GET", f"{JOB}/key", None, owns), ("PUT", ROUND, None, owns),
        ("PATCH", ROUND, {"demand": 3}, owns), ("PUT", f"{ROUND}/seats/0", None, owns),
        ("PATCH", JOB, {"priority": 1}, owns), ("PUT", f"{JOB}/key", {"key": "5a" * 32}, owns),
        ("POST", "/v1/cluster/secret", None, [401, 403, 403, 403, 404]),
        ("PATCH", JOB, {"tenant": "theirs"}, [401, 404, 409, 403, 409]),
        ("DELETE", ROUND, None, owns), ("DELETE", JOB, None, owns),
        ("DELETE", f"{JOB}?purge=true", None, [401, 404, 200, 403, 404]),
    ]
    clients = [Api(guarded.api.address, token) for token in [None, *reversed(tokens.values())]]

    for method, path, body, statuses in rows:
        assert [api.request(method, path, body).status for api in clients] == statuses, path


def test_a_tenant_has_only_its_own_jobs(guarded, tokens):
    ours, theirs = (Api(guarded.api.address, tokens[role]) for role in ROLES[2:])
    for number in range(3):
        assert ours.submit(f"ours-{number}", demand=1)["tenant"] == "ours"
        theirs.open(f"theirs-{number}", demand=1)

    first = ours.get("/v1/jobs?limit=2")
    second = ours.get(f"/v1/jobs?from={first['next']}")

    assert [job["name"] for job in first["jobs"] + second["jobs"]] == ["ours-0", "ours-1", "ours-2"]
    assert ours.request("POST", "/v1/jobs", {"name": "theirs-0", "demand": 1}).status == 409
    assert ours.request("GET", "/v1/jobs/theirs-0/rounds/1?wait=closed&timeout=1h").status == 404
    assert ours.request("DELETE", "/v1/jobs/theirs-0").status == 404
    assert theirs.job("theirs-0")["state"] == "active"


def test_a_quota_refuses_by_name_and_a_tenant_sees_only_its_own_figures(guarded, tokens):
    reader, ours, theirs = (Api(guarded.api.address, tokens[role]) for role in ROLES[1:])
    guarded.reload(tenants={"ours": {"max_jobs": 1, "max_leases": 1, "max_priority": 5}})
    assert "max_leases of 1" in ours.submit("a", demand=2, auto=True)["warning"]
    theirs.submit("b", demand=1, priority=1000)
    guarded.device(1).take_seat()

    for method, path, body, words in [
        ("POST", "/v1/jobs", {"name": "c", "demand": 1}, "1 unfinished job, and its quota's"),
        ("POST", "/v1/jobs", {"name": "c", "demand": 1, "priority": 1000}, "max_priority is 5"),
        ("PATCH", JOB, {"priority": 1000}, "max_priority is 5"),
    ]:
        response = ours.request(method, path, body)
        assert response.status == 422 and "tenant ours" in response.text and words in response.text
    assert "quota" in [reason["cause"] for reason in ours.get(f"{JOB}/explain")["reasons"]]

    assert ours.stats()["tenants"] == {"ours": {
        "jobs": 1, "leases": 1, "free_seats": 1, "max_jobs": 1, "max_leases": 1, "max_priority": 5,
        "refusals": 3, "seats": {"assigned": 1, "reported": 0, "lost": 0, "preempted": 0}}}
    for api, names in (reader, {"ours", "theirs"}), (ours, {"ours"}), (theirs, {"theirs"}):
        for path in "/v1/stats", "/metrics":
            assert set(re.findall('"(ours|theirs)"', api.request("GET", path).text)) == names
    metrics = reader.request("GET", "/metrics").text
    assert 'muster_tenant_seat_events_total{tenant="ours",event="assigned"} 1\n' in metrics
    assert re.findall("^muster_tenant_max_jobs(.*)", metrics, re.M) == ['{tenant="ours"} 1']
    table = guarded.ctl("stats", "--token", tokens["read"]).stdout
    assert re.search("^ours +1 +1 +1 +1 +1 +5 +3$", table, re.M)


def test_only_a_whole_token_will_do_and_none_is_logged(guarded, tokens):
    good = tokens["admin"]

    for header in [f"Bearer {good[:-1]}", f"Bearer {good}0", f"Bearer {good.upper()}", "Bearer ",
                   good, f"Basic {good}"]:
        response = guarded.api.request("GET", "/v1/stats", headers={"Authorization": header})
        assert (response.status, response.headers["WWW-Authenticate"]) == (401, "Bearer")
        assert good[8:-1] not in response.text

    assert Api(guarded.api.address).request("GET", f"/v1/stats?token={good}").status == 401
    assert guarded.api.request("GET", "/v1/stats",
                               headers={"Authorization": f"bearer  {good}"}).status == 200
    wait_until(lambda: guarded.log.count("without a valid token, from 127.0.0.1") == 7)
    assert good[8:-1] not in guarded.log.lower()


def test_musterctl_sends_its_token(guarded, tokens):
    (guarded.folder / "a.yaml").write_text("demand: 1")
    env = {"MUSTER_API": guarded.api.address, "MUSTER_TOKEN": tokens["read"]}

    assert "MUSTER_TOKEN" in guarded.ctl("job", "list", status=1).stderr
    guarded.ctl("job", "submit", "a.yaml", "--token", tokens["tenant:ours"])
    assert "ours" in run("musterctl", "job", "list", env=env).stdout
    assert "read-only" in run("musterctl", "job", "finish", "a", env=env, status=1).stderr
    run("musterctl", "job", "finish", "a", "--token", tokens["admin"], env=env)


def test_a_reload_changes_the_tokens_or_keeps_them_all(guarded, tokens, tmp_path):
    path = tmp_path / "tokens"
    path.write_text(f"admin {SECRET}\nroot {SECRET}x\n")
    assert "tokens:2: " in guarded.api.request("POST", "/v1/reload").json["error"]
    assert Api(guarded.api.address, SECRET).request("GET", "/v1/stats").status == 401

    path.write_text(f"# ours\r\n\r\n  Admin\t{SECRET} # Ada\r\n", "utf-16")
    guarded.api.post("/v1/reload")

    assert guarded.api.request("GET", "/v1/stats").status == 401
    Api(guarded.api.address, SECRET).post("/v1/reload")
    assert SECRET not in guarded.log


@pytest.mark.parametrize("text, cause", [
    (f"{SECRET}\n", ":1: .*ROLE TOKEN"), (f"\n{SECRET} admin\n", ":2: the role"),
    (f"tenant ours {SECRET}\n", "tenant:NAME"), (f"tenant: {SECRET}\n", "tenant's name"),
    (f'admin "{SECRET}"\n', "no quotes"), ("admin short\n", "16 to 256"),
    (f"admin {SECRET}\nread {SECRET}\n", ":2: line 1 has the same"), ("# none\n", "no token"),
])
def test_a_wrong_token_file_is_explained_and_never_quoted(tmp_path, text, cause):
    server = Server(tmp_path, {"auth": {"api_tokens": write_private(tmp_path / "tokens", text)}})

    refusal = run("musterd", "--check", "-c", server.config_path, status=2).stderr

    assert re.search(cause, refusal) and SECRET not in refusal, refusal


@pytest.mark.parametrize("config", [
    {"auth": SECRET}, {"auth": {"api_tokens": SECRET}}, {"auth": {"fleet_key": SECRET}},
    {"api_tls": {"certificate": "a.crt", "key": f"-----BEGIN PRIVATE KEY-----\n{SECRET}"}}])
def test_a_secret_in_the_place_of_its_file_is_not_quoted(tmp_path, config):
    path = Server(tmp_path, config).config_path

    assert SECRET not in run("musterd", "--check", "-c", path, status=2).stderr


def test_token_new_keeps_the_file_private_and_whole(tmp_path):
    path = tmp_path / "tokens"
    first = new_token(path, "admin")
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    path.write_text(path.read_text().strip())

    second = new_token(path, "tenant:a")

    assert "role" in run("musterctl", "token", "new", path, "root", status=2).stderr
    assert path.read_text() == f"admin {first}\ntenant:a {second}\n" and first != second
    path.write_text(path.read_text(), "utf-16")
    assert "UTF-8" in run("musterctl", "token", "new", path, "read", status=2).stderr


def test_secret_files_that_others_can_read_are_refused(tmp_path):
    certificate = Certificate(tmp_path / "api")
    tokens = write_private(tmp_path / "tokens", f"admin {SECRET}")
    server = Server(tmp_path, {"auth": {"api_tokens": tokens}, "api_tls": certificate.config})

    for path in (tokens, certificate.key):
        os.chmod(path, 0o604)
        assert f"chmod 600 {path}" in run("musterd", "-c", server.config_path, status=2).stderr
        os.chmod(path, 0o600)


def test_tls_is_checked_by_musterctl(musterd, tmp_path):
    ours, other = Certificate(tmp_path / "ours"), Certificate(tmp_path / "other")
    server = musterd(api_tls=ours.config)
    url = f"https://{server.api.address}"

    assert f"API at {url}," in server.log
    run("musterctl", "stats", env={"MUSTER_API": url, "MUSTER_CACERT": str(ours.path)})
    server.ctl("backup", "copy.db", "--api", url, "--cacert", ours.path)
    assert "--cacert" in server.ctl("stats", "--api", url, status=1).stderr
    server.ctl("stats", "--api", url, "--cacert", other.path, status=1)
    assert "https://" in server.ctl("stats", status=1).stderr


def test_a_reload_renews_the_certificate_and_drops_no_client(musterd, tmp_path):
    old, new = Certificate(tmp_path / "old"), Certificate(tmp_path / "new")
    server = musterd(api_tls=old.config)
    server.api = Api(server.api.address, tls=old.trust())
    silent = socket.create_connection(("127.0.0.1", server.api.connect().port))
    standing = server.api.connect()
    standing.connect()

    server.configure(api_tls=old.config | {"key": str(new.key)})
    assert "does not belong" in server.api.request("POST", "/v1/reload").json["error"]
    server.reload(api_tls=new.config)

    standing.request("GET", "/healthz")
    assert standing.getresponse().status == 200
    Api(server.api.address, tls=new.trust()).get("/healthz")
    with pytest.raises(ssl.SSLCertVerificationError):
        server.api.get("/healthz")
    old.trust().wrap_socket(silent, server_hostname="127.0.0.1").close()


def test_a_page_cannot_reach_an_open_api_by_rebinding_its_name(musterd):
    """In a network namespace of its own, where nobody else can reach it."""
    isolate = ["unshare", "--map-root-user", "--net"]
    if subprocess.run([*isolate, "true"]).returncode != 0:
        pytest.skip("cannot make a network namespace")
    server = musterd(api="0.0.0.0:8000", auth="none",
                     prefix=[*isolate, "sh", "-c", 'ip link set lo up && exec "$0" "$@"'])

    def get_as(host):
        return json.loads(subprocess.check_output([
            "nsenter", f"--target={server.process.pid}", "--user", "--net",
            "--preserve-credentials", "curl", "--silent", "--noproxy", "*",
            "--header", f"Host: {host}", "http://127.0.0.1:8000/v1/jobs"]))

    assert "Host" in get_as("example.org")["error"]
    assert get_as(socket.gethostname())["jobs"] == []


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_a_flood_of_one_message_is_cut_short_and_hides_no_other(guarded, log_format):
    stranger = Api(guarded.api.address)
    guarded.reload(log_format=log_format)

    for _ in range(300):
        stranger.request("GET", "/v1/stats")
    guarded.reload()
    wait_until(lambda: stranger.request("GET", "/v1/stats")
               and re.search(r'\d+ more like it|"suppressed": \d+', guarded.log))

    assert 20 < guarded.log.count("valid token") <= 21 + guarded.api.stats()["uptime"]
    wait_until(lambda: guarded.log.count("reloaded") == 2, "the second reload's line")
    if log_format == "json":
        lines = [json.loads(line) for line in guarded.log.splitlines()[1:]]
        assert all({"time", "level", "message"} <= set(line) for line in lines)


@pytest.fixture
def open_folder():
    """pytest's own folders are closed to other users."""
    if os.geteuid() != 0:
        pytest.skip("only root can become another user")
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


def test_every_thread_gives_up_root(open_folder):
    nobody = pwd.getpwnam("nobody")
    server = Server(open_folder, {"user": "nobody", "dataplane": {"workers": 2}})
    try:
        server.start()
        server.api.open("a", demand=1)
        lease = server.device(1).take_seat()["lease"]
        server.reload(tick="50ms")
        server.ctl("backup", "copy.db")
        server.crash_and_restart()
        assert server.device(1).report(lease)["reply"] == "ok"

        for thread in Path(f"/proc/{server.process.pid}/task").iterdir():
            status = dict(re.findall(r"(\w+):\s*(.*)", (thread / "status").read_text()))
            assert set(status["Uid"].split()) == {str(nobody.pw_uid)}
            assert set(status["Gid"].split() + status["Groups"].split()) == {str(nobody.pw_gid)}
            assert (int(status["CapPrm"], 16), status["NoNewPrivs"]) == (0, "1")
        owners = {path.lstat().st_uid for path in [server.state, *server.state.iterdir()]}
        assert owners == {nobody.pw_uid}
        server.kill()
    finally:
        server.close()


def test_state_that_root_wrote_is_not_given_away_unasked(open_folder):
    server = Server(open_folder, {})
    server.start()
    server.stop()
    server.configure(user="nobody")

    assert "chown -R" in run("musterd", "-c", server.config_path, status=1).stderr


def test_dpdk_serves_and_stops_as_another_user(open_folder):
    def start(**config):
        return Server(open_folder, config)

    link = Link(start, "memif", user="nobody")
    try:
        link.server.start()
        link.server.api.open("a", demand=20)
        link.gen("fleet", "--count", 100, "--work", "10ms", "--duration", "1m")
        assert link.server.api.get(f"{ROUND}?wait=closed")["state"] == "done"
    finally:
        link.server.close()


def test_a_shared_card_is_let_go_by_another_user(open_folder, request):
    near, far = linked_hosts(request)
    far.run(f"ip address add {SERVER_IPV4}/24 dev server")
    server = Server(open_folder, {"listen": ADDRESSES[SERVER_IPV4], "auth": "none",
                                  "user": "nobody", "dataplane": {"interface": "server"}},
                    far.prefix)
    try:
        server.start()
        assert Device(server.address, 1, {}, near.prefix).checkin()["reply"] == "wait"
        assert server.ctl_json("stats")["xdp_received"] > 0
    finally:
        server.close()

    assert "xdp" not in far.run("ip link show server")
