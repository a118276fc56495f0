"""`musterd --check`: the settings that it prints, and what it finds in the stored state."""

import json
import os
import pwd
import shutil
import socket
import sqlite3
import subprocess
from contextlib import closing

import pytest
import yaml

from harness import ROOT, Server, run
from harness.cluster import Member, await_leader, encoded
from test_access import open_folder  # noqa: F401

LACKS_RAM = "cannot serve the job picky"
POLICY = """#include "policy.h"
static void create(void *state, struct muster_host *host)
{
    host->option_number(host, "share", 0);
    host->option_text(host, "password", "");
}
const struct muster_policy muster_policy = {MUSTER_POLICY("any"), .create = create};
"""


def check(server, status=0, **changes):
    """Checks a copy of the server's file with those changes."""
    path = server.folder / "checked.yaml"
    path.write_text(json.dumps(server.config | changes))
    return run("musterd", "--check", "-c", path, status=status, prefix=server.prefix)


def settings(checked):
    *printed, verdict = checked.stdout.splitlines()
    assert verdict.endswith(": ok")
    return yaml.safe_load("\n".join(printed))


def files(folder):
    return {path.name: (path.stat().st_uid, path.is_file() and path.read_bytes())
            for path in folder.iterdir()}


def open_picky(server):
    server.api.open("picky", demand=2, public_constraint={"ram": 4})


def server_on(folder, release):
    server = Server(folder, json.loads((release / "sqlite-answers.json").read_text())["settings"])
    server.state.mkdir(0o700)
    shutil.copyfile(release / "sqlite.db", server.state / "muster.db")
    return server


def change_store(server, script):
    with closing(sqlite3.connect(server.state / "muster.db")) as database:
        database.executescript(script)


def test_it_prints_every_default_of_the_manual(tmp_path):
    manual = (ROOT / "docs/configuration.md").read_text().split("```yaml\n")[1].split("```")[0]
    (tmp_path / "manual.yaml").write_text(manual)

    shown = settings(run("musterd", "--check", cwd=tmp_path))

    assert set(shown) >= set(yaml.safe_load(manual))
    assert shown == settings(run("musterd", "--check", "-c", "manual.yaml", cwd=tmp_path))
    assert (shown["tick"], shown["series"]) == ("100ms", {"max_memory": "4GiB"})


def test_what_it_prints_reads_back_the_same_and_has_no_secret(tmp_path):
    run("musterctl", "key", "new", tmp_path / "fleet.key")
    token = run("musterctl", "token", "new", tmp_path / "tokens", "admin").stdout.strip()
    odd = 'a: "b" #\n\x1b[2J\x9b'
    server = Server(tmp_path, {
        "listen": ["127.0.0.1:7420", "[::1]:7420"], "state": str(tmp_path / odd), "tick": 0.25,
        "attributes": ["ram", {"name": "app", "type": "version"}], "series": {"max_memory": 1500},
        "policies": [{"name": "priority", "ageing": "1m"}], "dataplane": {"cpus": [0]},
        "auth": {"fleet_key": "fleet.key", "api_tokens": "tokens"}})

    checked = check(server)

    shown = settings(checked)
    assert (shown["tick"], shown["state"]) == ("250ms", str(tmp_path / odd))
    assert all(shown[key] == server.config[key] for key in ("listen", "attributes", "policies"))
    for secret in token, (tmp_path / "fleet.key").read_text().split()[-1], "\x1b", "\x9b":
        assert secret not in checked.stdout
    server.config_path.write_text(checked.stdout.rsplit("\n", 2)[0])
    assert settings(run("musterd", "--check", "-c", server.config_path)) == shown
    memif = {"driver": "dpdk", "eal": "--no-huge --vdev=net_memif0,secret=hunter2,role=server"}
    assert settings(check(server, dataplane=memif))["dataplane"]["eal"] == (
        "--no-huge --vdev=net_memif0,secret=(hidden),role=server")


def test_it_hides_the_texts_that_a_loaded_policy_is_given(tmp_path):
    subprocess.run(["cc", "-shared", "-fPIC", "-I", ROOT / "sched/policy", "-xc", "-",
                    "-o", tmp_path / "any.so"], input=POLICY, text=True, check=True)
    policy = {"load": str(tmp_path / "any.so"), "share": 0.25, "password": "hunter2"}

    shown = settings(check(Server(tmp_path, {"policies": [policy]})))

    assert shown["policies"] == [policy | {"password": "(hidden)"}]


def test_it_finds_a_job_that_the_attributes_cannot_serve_and_changes_nothing(server):
    def finds_it():
        assert LACKS_RAM in check(server, 1, attributes=["cpu_f"]).stderr
        assert check(server, attributes=["ram"]).stderr == ""

    def finds_it_at_rest():
        before = files(server.state)
        finds_it()
        assert files(server.state) == before

    open_picky(server)
    server.device(1, ram=8).take_seat()
    finds_it()
    server.kill()
    assert (server.state / "muster.db-wal").stat().st_size > 0
    finds_it_at_rest()
    (server.state / "muster.db-shm").unlink()
    finds_it_at_rest()
    server.start()
    server.stop()
    finds_it_at_rest()


@pytest.mark.parametrize("damage", [
    "PRAGMA user_version = 99", "PRAGMA application_id = 1", "UPDATE jobs SET spec = '{'",
    "UPDATE rounds SET job = 9", "UPDATE leases SET details = x'00'", "DROP TABLE revocations"])
def test_it_refuses_a_damaged_store_as_a_start_does(server, damage):
    open_picky(server)
    server.device(1, ram=8).take_seat()
    server.stop()
    change_store(server, damage)

    assert check(server, 1).stderr == run("musterd", "-c", server.config_path, status=1).stderr


def test_it_reads_a_store_of_the_release_without_upgrading_it(tmp_path):
    server = server_on(tmp_path, ROOT / "tests/release/0.1.0")
    before = files(server.state)

    assert check(server).stderr == ""
    assert "cannot serve the job" in check(server, 1, attributes=["other"]).stderr
    assert files(server.state) == before


def test_it_keeps_the_log_of_a_store_that_was_emptied(server):
    open_picky(server)
    server.kill()
    (server.state / "muster.db").write_bytes(b"")
    before = files(server.state)

    check(server, None)

    assert files(server.state) == before


def test_it_leaves_out_the_leases_of_a_large_store_and_says_so(tmp_path):
    server = server_on(tmp_path, ROOT / "tests/release/sqlite-4-etcd-2")
    change_store(server, "WITH RECURSIVE n(i) AS (SELECT 1000000 UNION ALL SELECT i + 1 FROM n"
                         " LIMIT 60000) INSERT INTO leases SELECT i, x'00' FROM n")

    assert "leases, participants and audit trail were not checked" in check(server).stderr
    assert "cannot serve the job" in check(server, 1, attributes=["other"]).stderr


def test_it_looks_as_the_servers_user_and_leaves_no_file_of_roots(open_folder):  # noqa: F811
    nobody = pwd.getpwnam("nobody")
    server = Server(open_folder, {"user": "nobody"})
    check(server)
    assert not server.state.exists()
    server.start()
    server.stop()
    before = files(server.state)

    check(server)
    assert files(server.state) == before
    os.chown(server.state / "muster.db", 0, 0)
    assert "muster.db: Permission denied" in check(server, 1).stderr
    os.chown(server.state, 0, 0)
    assert "chown -R" in check(server, 1).stderr
    assert "Not a directory" in check(server, 1, state=str(server.config_path)).stderr

    server.prefix = ["setpriv", f"--reuid={nobody.pw_uid}", "--clear-groups",
                     f"--regid={nobody.pw_gid}"]
    assert "the state was not checked" in check(server, user=None).stderr


def test_it_reads_a_clusters_state_and_writes_nothing(musterd, tmp_path, request):
    def keys():
        found = etcd.ask("kv/range", {"key": encoded("/"), "range_end": encoded("0")})
        return found.get("kvs")

    etcd = Member(tmp_path)
    request.addfinalizer(etcd.kill)
    etcd.await_ready()
    cluster = {"etcd": etcd.endpoint}
    assert check(Server(tmp_path / "new", {"cluster": cluster})).stderr == "" and not keys()
    node = musterd(cluster=cluster)
    await_leader([node])
    open_picky(node)
    node.device(1, ram=8).join()

    assert LACKS_RAM in check(node, 1, attributes=["cpu_f"]).stderr
    node.stop()
    before = keys()
    assert check(node).stderr == "" and keys() == before
    for key, value, cause in [("head", '{"format": 2, "first": 900, "next": 901}', "missing"),
                              ("head", '{"format": 99}', "format 99"),
                              ("secret", "short", "secret in etcd is not muster's")]:
        etcd.ask("kv/put", {"key": encoded(f"/muster/default/{key}"), "value": encoded(value)})
        assert cause in check(node, 1).stderr


def test_without_etcd_it_says_what_it_did_not_check(server):
    open_picky(server)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        said = check(server, cluster={"etcd": f"http://127.0.0.1:{closed.getsockname()[1]}"}).stderr

    assert "the state was not checked" in said
    assert "--move-to etcd" in said
