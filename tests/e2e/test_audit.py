"""The audit trail: "Who finished my job?", who may ask that, and what the answer never holds."""

import asyncio
import json
import re
import shutil
import signal
import sqlite3
from contextlib import closing
from datetime import datetime, timedelta, timezone
from unittest.mock import ANY

import pytest

from harness import PATIENCE, Api, Server, run, wait_until
from harness.cluster import await_leader, encoded, standing
from harness.package import muster

DEVICE = "00000000-0000-0000-0000-000000000009"
SECRET = "hunter2hunter2"
HOLDERS = {"root": "admin", "board": "read", "ci": "tenant:ours", "rival": "tenant:theirs"}


def new_token(path, role, *flags):
    return run("musterctl", "token", "new", path, role, *flags).stdout.strip()


@pytest.fixture
def tokens(tmp_path):
    return {name: new_token(tmp_path / "tokens", role, "--name", name)
            for name, role in HOLDERS.items()}


@pytest.fixture
def guarded(musterd, tmp_path, tokens):
    server = musterd(auth={"api_tokens": str(tmp_path / "tokens")}, policies=["external"])
    server.api = Api(server.api.address, tokens["root"])
    return server


def trail(api, query=""):
    return api.get(f"/v1/audit?order=oldest&{query}")["entries"]


def brief(entries, *keys):
    return [tuple(entry[key] for key in keys) for entry in entries]


def changes(entry):
    return {key: (change["from"], change["to"]) for key, change in entry["changes"].items()}


def test_who_finished_my_job(guarded, tokens):
    ours = Api(guarded.api.address, tokens["ci"])
    began = datetime.now(timezone.utc) - timedelta(milliseconds=1)
    ours.open("keyboard", demand=2)
    ours.submit("other", demand=1)
    guarded.api.delete("/v1/jobs/keyboard")
    ended = datetime.now(timezone.utc)
    guarded.crash_and_restart()
    ours.delete("/v1/jobs/keyboard?purge=true")

    [entry] = ours.get("/v1/audit?job=keyboard&action=job.finish")["entries"]
    printed = guarded.ctl("audit", "--job", "keyboard", "--token", tokens["ci"]).stdout

    assert began <= datetime.fromisoformat(entry.pop("time").replace("Z", "+00:00")) <= ended
    assert entry == {
        "id": 4, "token": "root", "role": "admin", "action": "job.finish", "tenant": "ours",
        "job": "keyboard", "job_id": 1, "round": None, "seat": None, "series": None,
        "device": None, "node": None, "omitted": 0,
        "changes": {"state": {"from": "active", "to": "finished"}}}
    assert [re.split(r"  +", line)[-6:] for line in printed.splitlines()[1:]] == [
        ["ci", "tenant", "job.delete", "ours", "keyboard", "deleted: no -> yes"],
        ["root", "admin", "job.finish", "ours", "keyboard", "state: active -> finished"],
        ["ci", "tenant", "round.open", "ours", "keyboard round 1", "state: open; demand: 2"],
        ["ci", "tenant", "job.submit", "ours", "keyboard", "state: idle; demand: 2"]]


def test_every_route_that_changes_is_recorded_once(musterd):
    server = musterd(policies=["external"])
    api, round = server.api, "/v1/jobs/a/rounds/1"
    api.open("a", demand=3, total_round=1, series="s", confirm="owner")
    for number in 1, 2:
        server.device(number).take_seat()
    rows = [
        ("POST", "/v1/jobs", {"name": "b", "demand": 1, "priority": 2}, "job.submit",
         {"state": (None, "idle"), "demand": (None, 1), "priority": (None, 2)}),
        ("PATCH", "/v1/jobs/b", {"priority": 5, "demand": 1, "paused": True}, "job.update",
         {"priority": (2, 5), "paused": (False, True)}),
        ("PUT", "/v1/jobs/b/key", {"key": "5a" * 32}, "job.rotate_key", {"key": (ANY, ANY)}),
        ("PUT", "/v1/jobs/b/rounds/1", {"payloads": ["x" * 200] * 4000}, "round.open",
         {"state": (None, "open"), "demand": (None, 4000), "payloads": (None, {"count": 4000})}),
        ("DELETE", "/v1/jobs/b", None, "job.finish",
         {"state": ("active", "finished"), "paused": (True, False)}),
        ("DELETE", "/v1/jobs/b?purge=true", None, "job.delete", {"deleted": (False, True)}),
        ("PUT", f"{round}/seats/0", None, "seat.confirm",
         {"state": ("running", "reported"), "confirmed": (False, True)}),
        ("PUT", f"{round}/seats/1", {"failed": True}, "seat.fail", {"state": ("running", "free")}),
        ("PATCH", round, {"demand": 4}, "round.update", {"demand": (3, 4)}),
        ("DELETE", round, None, "round.end",
         {"state": ("open", "ended"), "job_finished": (False, True)}),
        ("DELETE", "/v1/series/s", None, "series.delete",
         {"rounds": (1, None), "participants": (2, None)}),
        ("PUT", f"/v1/revocations/{DEVICE}", None, "device.revoke", {"revoked": (False, True)}),
        ("DELETE", f"/v1/revocations/{DEVICE}", None, "device.reinstate",
         {"revoked": (True, False)}),
        ("PUT", "/v1/drain", None, "drain", {"drained": (False, True)}),
        ("DELETE", "/v1/drain", None, "undrain", {"drained": (True, False)}),
    ]

    for method, path, body, action, expected in rows:
        last = trail(api)[-1]["id"]
        assert api.request(method, path, body).status < 300
        api.request(method, path, body)
        assert api.request(method, path, {"no_such_key": 1}).status >= 400
        assert [(entry["action"], entry["token"], changes(entry))
                for entry in trail(api, f"from={last + 1}")] == [(action, None, expected)]

    for path, item in api.get("/v1/openapi.json")["paths"].items():
        for method in set(item) - {"get", "parameters"}:
            assert path in ("/v1/reload", "/v1/plan", "/v1/cluster/secret") or any(
                row[0] == method.upper() and re.fullmatch(re.sub(r"\{\w+}", "[^/]+", path), row[1])
                for row in rows), f"{method} {path} has no row here"


def test_a_plan_is_recorded_each_time_since_it_lapses(musterd):
    api = musterd(policies=["external"]).api
    for _ in range(2):
        api.put("/v1/plan", {"scores": {}})
    assert api.request("PUT", "/v1/plan", {"no_such_key": 1}).status == 400
    assert brief(trail(api), "action", "changes") == [("plan.set", {})] * 2


def test_each_role_reads_only_its_part(guarded, tokens):
    apis = {name: Api(guarded.api.address, token) for name, token in tokens.items()}
    apis["ci"].submit("a", demand=1)
    apis["rival"].submit("b", demand=1, series="s")
    apis["rival"].delete("/v1/jobs/b")
    assert apis["ci"].request("DELETE", "/v1/series/s?tenant=theirs").status == 404
    assert apis["ci"].request("DELETE", "/v1/jobs/b?purge=true").status == 404
    apis["rival"].delete("/v1/jobs/b?purge=true")
    apis["ci"].submit("b", demand=1)
    guarded.api.put(f"/v1/revocations/{DEVICE}")
    guarded.reload()

    def ids(name, query=""):
        return [entry["id"] for entry in trail(apis[name], query)]

    assert [ids(name) for name in HOLDERS] == [[1, 2, 3, 4, 5, 6, 7], [1, 2, 3, 4, 5], [1, 5],
                                               [2, 3, 4]]
    assert ids("ci", "job=b") == [5] and ids("root", "tenant=theirs") == [2, 3, 4]
    for query in "tenant=theirs", "tenant=", "token=rival", "device=9", "action=reload":
        assert ids("ci", query) == []
    assert ids("board", "device=9") == [] and ids("root", "device=9") == [6]
    assert apis["rival"].get("/v1/audit?order=oldest&limit=3")["next"] is None
    assert Api(guarded.api.address).request("GET", "/v1/audit").status == 401


def test_no_secret_is_recorded_and_text_stays_text(guarded, tokens):
    api = guarded.api
    api.submit("a", demand=1, payload=f'"\n\x1b[31m{SECRET}1', endpoint=f"https://me:{SECRET}@host")
    api.patch("/v1/jobs/a", {"payload": f'"\n\x1b[31m{SECRET}2'})
    api.put("/v1/jobs/a/rounds/1", {"payloads": [SECRET], "endpoint": SECRET})
    api.patch("/v1/jobs/a", {"public_constraint": " | ".join(
        f"@ram:[{number} {number}]" for number in range(30))})
    long = api.job("a")["public_constraint"]
    nasty = str(guarded.folder / 'a"b\n\x1b[31m\x9b')
    run("musterctl", "key", "new", nasty)
    guarded.reload(auth=guarded.config["auth"] | {"fleet_key": nasty})

    entries = trail(api)
    printed = guarded.ctl("audit", "--token", tokens["root"]).stdout
    with closing(sqlite3.connect(f"file:{guarded.state / 'muster.db'}?mode=ro", uri=True)) as store:
        stored = str(store.execute("SELECT * FROM audit").fetchall())

    assert changes(entries[1]) == {"payload": ({"bytes": 22}, {"bytes": 22})}
    assert changes(entries[3])["public_constraint"][1] == {"bytes": len(long), "begins": long[:64]}
    assert changes(entries[4])["auth.fleet_key"] == (None, [nasty])
    assert len(printed.splitlines()) == 6 and printed.replace("\n", "").isprintable()
    for secret in SECRET, api.get("/v1/jobs/a/key")["key"], *tokens.values():
        assert secret not in json.dumps(entries) + printed + stored


def test_a_reload_says_what_it_changed(guarded, tokens, tmp_path):
    path = tmp_path / "tokens"
    path.write_text(re.sub(".* rival\n", "", path.read_text()))
    unnamed = new_token(path, "admin")
    run("musterctl", "key", "new", tmp_path / "fleet.key", "--number", 7)
    guarded.reload(tick="50ms", auth=guarded.config["auth"] | {
        "fleet_key": str(tmp_path / "fleet.key")})
    guarded.configure(tick="never")
    assert guarded.api.request("POST", "/v1/reload").status == 400
    guarded.configure(tick="60ms")
    guarded.process.signal(signal.SIGHUP)
    wait_until(lambda: len(trail(guarded.api)) == 2, "the signal's entry")
    Api(guarded.api.address, unnamed).post("/v1/reload")

    first, second, third = entries = trail(guarded.api)

    assert brief(entries, "token", "role") == [
        ("root", "admin"), ("SIGHUP", None), ("line 4", "admin")]
    assert changes(first) == {
        "tick": ("100ms", "50ms"), "tokens": (["rival (tenant:theirs)"], ["line 4 (admin)"]),
        "auth.fleet_key": (None, [str(tmp_path / "fleet.key")]), "fleet_keys": ([], [7])}
    assert (changes(second), changes(third)) == ({"tick": ("50ms", "60ms")}, {})


def test_a_large_reload_is_summarised(server):
    server.reload(tenants={f"tenant-{number}": {"max_jobs": 1} for number in range(500)})

    [entry] = trail(server.api)

    assert len(json.dumps(entry)) < 6000 and len(entry["changes"]) + entry["omitted"] == 500
    assert f"and {entry['omitted']} more" in server.ctl("audit").stdout


def test_a_large_reload_names_each_token_that_came_or_went(guarded, tmp_path):
    path, names = tmp_path / "tokens", [f"holder-{number}" for number in range(200)]
    with path.open("a") as file:
        file.writelines(f"admin {SECRET}-{name} {name}\n" for name in names)
    guarded.reload(tenants={f"tenant-{number}": {"max_jobs": 1} for number in range(500)})

    [entry] = trail(guarded.api)

    assert changes(entry)["tokens"] == ([], [f"{name} (admin)" for name in names])


def test_a_token_without_a_name_that_moves_in_its_file_is_recorded(guarded, tmp_path):
    path = tmp_path / "tokens"
    first, _ = [new_token(path, role) for role in ("admin", "read")]
    guarded.reload()
    path.write_text(re.sub(f".*{first}.*\n", "", path.read_text()))
    guarded.reload()

    assert changes(trail(guarded.api)[-1]) == {
        "tokens": (["line 5 (admin)", "line 6 (read)"], ["line 5 (read)"])}


def test_pages_filters_and_clients(server):
    for number in range(55):
        server.api.submit(f"job-{number}", demand=1)
    everything = trail(server.api)
    middle = everything[30]["time"]
    page = server.api.get("/v1/audit?limit=2")

    async def newest():
        async with muster.aio.Client(server.api.address) as client:
            return [entry async for entry in client.audit(job="job-54", since="1h")]

    assert (page["entries"], page["next"]) == (everything[:-3:-1], 53)
    assert server.api.get("/v1/audit?from=53")["entries"] == everything[52::-1]
    later = trail(server.api, f"since={middle}")
    assert trail(server.api, f"before={middle}") + later == everything
    assert later[0]["time"] == middle
    assert trail(server.api, "before=2020-01-01") == trail(server.api, "action=round") == []
    assert trail(server.api, "since=29990101") == trail(server.api, "before=2419200") == []
    assert len(server.ctl_json("audit")["entries"]) == 50 and "--all" in server.ctl("audit").stderr
    assert server.ctl_json("audit", "--all")["entries"] == everything[::-1]
    with muster.Client(server.api.address) as client:
        assert list(client.audit(order="oldest", since=datetime(2020, 1, 1))) == everything
    assert asyncio.run(newest()) == everything[-1:]
    for query, cause in [("since=monday", "how long ago"), ("action=job.finnish", "job.finish"),
                         ("order=up", "newest"), ("from=-1", "id"), ("limit=0", "limit"),
                         ("job=a&series=b", "only one"), ("device=phone", "phone")]:
        response = server.api.request("GET", f"/v1/audit?{query}")
        assert response.status == 400 and cause in response.json["error"]


@pytest.mark.parametrize("line, cause", [
    ("admin {token} two words", "two or three words"), ('admin {token} "ci"', "name is 1 to 40"),
    ("admin {token} a\x1b[31m", "name is 1 to 40"), ("admin {token} {token}", "also a token"),
    ("admin {token}\xa0ci", "no-break space"),
    ("admin the-nightly-deployer muster_{token}{token}{token}", "name is 1 to 40")])
def test_a_wrong_name_is_explained_and_never_quoted(tmp_path, line, cause):
    (tmp_path / "tokens").touch(0o600)
    (tmp_path / "tokens").write_text(line.format(token=SECRET + "xx"), "utf-8")
    server = Server(tmp_path, {"auth": {"api_tokens": "tokens"}})

    refusal = run("musterd", "--check", "-c", server.config_path, status=2).stderr

    assert "tokens:1: " in refusal and cause in refusal and SECRET not in refusal


def test_a_name_cannot_add_a_line_to_the_file(tmp_path):
    for name in f"ci\nadmin {SECRET}xx", "", "#":
        assert "--name" in run("musterctl", "token", "new", tmp_path / "tokens", "read",
                               "--name", name, status=2).stderr
    assert not (tmp_path / "tokens").exists()


def test_an_entry_waits_for_the_store_with_its_change(server):
    with closing(sqlite3.connect(server.state / "muster.db", timeout=PATIENCE)) as store:
        store.execute("BEGIN IMMEDIATE")
        assert server.api.request("POST", "/v1/jobs", {"name": "a", "demand": 1}).status == 503
        server.api.put("/v1/drain")
    assert brief(trail(server.api), "action") == [("job.submit",), ("drain",)]


def test_the_stats_count_what_went_early(musterd):
    server = musterd(keep={"audit_memory": "16KiB"})
    server.api.submit("a", demand=1)
    for number in range(1, 11):
        server.api.put(f"/v1/jobs/a/rounds/{number}")
        server.api.delete(f"/v1/jobs/a/rounds/{number}")

    entries, stats = trail(server.api), server.api.stats()

    assert entries[0]["action"] == "job.submit" and len(entries) + stats["audit_dropped"] == 21
    assert stats["audit_dropped"] > 0 and 0 < stats["audit_memory"] <= 4096
    assert "raise keep.audit_memory" in server.log


def test_a_backup_has_the_trail(server):
    server.api.submit("a", demand=1)
    entries = trail(server.api)
    server.ctl("backup", "copy.db")
    server.stop()
    shutil.rmtree(server.state)
    server.state.mkdir(0o700)
    shutil.copy(server.folder / "copy.db", server.state / "muster.db")
    server.start()
    assert trail(server.api) == entries != []


def test_a_cluster_has_one_trail_that_outlasts_its_leader(musterd, etcd, tmp_path, tokens):
    keys = {"etcd": etcd.endpoint, "name": "audited", "election_ttl": "20s"}
    auth = {"api_tokens": str(tmp_path / "tokens")}
    a = musterd(auth=auth)
    a.api = Api(a.api.address, tokens["root"])
    a.api.submit("job", demand=1, tenant="ours")
    a.stop()
    a.configure(cluster=keys | {"node": "a"})
    run("musterd", "-c", a.config_path, "--move-to", "etcd")
    a.start()
    trail(a.api)
    b = musterd(auth=auth, cluster=keys | {"node": "b"})
    b.api = Api(b.api.address, tokens["root"])

    Api(b.api.address, tokens["ci"]).delete("/v1/jobs/job")
    b.api.put("/v1/drain")
    b.api.delete("/v1/drain")
    assert len(trail(b.api)) == 4
    b.reload()
    b.configure(log_format="json")
    b.process.signal(signal.SIGHUP)
    wait_until(lambda: len(trail(b.api)) == 7, "the signal's entry")
    entries = trail(a.api)
    a.stop()

    assert trail(b.api) == entries
    assert brief(entries, "action", "token", "node") == [
        ("job.submit", "root", None), ("job.finish", "ci", None), ("drain", "root", "b"),
        ("undrain", "root", "b"), ("reload", "root", "b"), ("reload", "root", "a"),
        ("reload", "SIGHUP", "b")]
    assert changes(entries[-1]) == {"log_format": ("text", "json")}
    assert trail(Api(b.api.address, tokens["ci"])) == entries[:2]


def test_a_drain_without_a_leader_is_recorded_later(musterd, etcd):
    keys = {"etcd": etcd.endpoint, "name": "leaderless", "election_ttl": "20s"}
    leader = await_leader([musterd(cluster=keys | {"node": "a"})])
    node = musterd(cluster=keys | {"node": "b"})
    await_leader([leader, node])

    leader.process.signal(signal.SIGSTOP)
    node.api.put("/v1/drain")
    leader.kill()
    node.api.delete("/v1/drain")
    etcd.ask("kv/deleterange", {"key": encoded("/muster/leaderless/leader")})

    assert brief(trail(node.api), "action", "node") == [("drain", "b"), ("undrain", "b")]


def test_a_refused_signal_is_not_tried_again_when_the_term_ends(cluster):
    first, *others = nodes = cluster(election_ttl="2s")
    first.configure(tick="soon")
    first.process.signal(signal.SIGHUP)
    wait_until(lambda: "not reloaded" in first.log, "the refusal")
    first.configure(tick="70ms")

    first.process.signal(signal.SIGSTOP)
    await_leader(others)
    first.process.signal(signal.SIGCONT)
    await_leader(nodes)
    first.api.put("/v1/drain")

    assert brief(trail(first.api), "action") == [("drain",)]


def test_version_1_has_no_trail(musterd, etcd):
    etcd.begin_at_version_1("old")
    node = await_leader([musterd(cluster={"etcd": etcd.endpoint, "name": "old"})])
    node.api.submit("a", demand=1)
    node.api.put("/v1/drain")
    responses = [node.api.request("GET", path) for path in ("/v1/audit", f"/v1/devices/{DEVICE}")]
    if standing(node)["version"] == 2:
        pytest.skip("this machine is so slow that the version has risen already")
    for response in responses:
        assert response.status == 409 and "newer than release 0.1.0" in response.json["error"]
