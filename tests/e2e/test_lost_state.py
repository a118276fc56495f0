"""State that has gone missing is refused, and a crash never looks like that."""

import os
import re
import shutil
import signal
import sqlite3
from contextlib import closing

import pytest

from harness import LONG, ROOT, Server, run, wait_until
from harness.cluster import await_leader, encoded, standing
from harness.losses import LOSSES, assert_refused, files


@pytest.fixture
def crashed(server):
    """Its first job is in muster.db, and the others only in the log."""
    server.api.submit("old", demand=1)
    server.stop()
    server.start()
    for name in "abc":
        server.api.submit(name, demand=1)
    server.ctl("backup", "copy.db")
    server.kill()
    return server


def jobs(server):
    return sorted(job["name"] for job in server.api.get("/v1/jobs")["jobs"])


@pytest.mark.parametrize("loss", LOSSES)
def test_a_loss_is_refused_and_the_files_are_left(crashed, loss):
    LOSSES[loss](crashed.state)

    assert_refused(crashed)


def test_a_log_that_cannot_be_read_is_no_loss(crashed):
    log = crashed.state / "muster.db-wal"
    log.chmod(0)
    # Root reads any file, unless it gives that up.
    prefix = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] * (os.geteuid() == 0)

    said = run("musterd", "-c", crashed.config_path, prefix=prefix, status=1).stderr

    assert "muster.db-wal: Permission denied" in said and "afresh" not in said
    log.chmod(0o600)
    crashed.start()
    assert jobs(crashed) == ["a", "b", "c", "old"]


def test_a_store_that_was_closed_is_missed_too_and_the_advice_works(server):
    server.api.submit("a", demand=1)
    server.ctl("backup", "copy.db")
    server.stop()
    for path in server.state.iterdir():
        if path.name != "lock":
            path.unlink()
    assert_refused(server)

    shutil.rmtree(server.state)
    server.start()
    assert jobs(server) == []


def test_a_backup_may_take_the_place_of_the_store_but_not_beside_its_log(crashed):
    crashed.start()
    crashed.api.submit("later", demand=1)
    crashed.kill()
    shutil.copyfile(crashed.folder / "copy.db", crashed.state / "muster.db")
    assert_refused(crashed)

    (crashed.state / "muster.db-wal").unlink()
    for _ in range(2):
        crashed.start()
        assert jobs(crashed) == ["a", "b", "c", "old"]
        crashed.kill()


def test_a_log_that_another_program_has_checkpointed_is_no_loss(crashed):
    with closing(sqlite3.connect(crashed.state / "muster.db")) as database:
        database.execute("SELECT * FROM jobs").fetchall()
    assert not (crashed.state / "muster.db-wal").exists()

    crashed.start()
    assert jobs(crashed) == ["a", "b", "c", "old"]


def test_a_store_may_be_a_link_to_another_folder(server, tmp_path):
    server.stop()
    (server.state / "muster.db").rename(tmp_path / "elsewhere.db")
    (server.state / "muster.db").symlink_to(tmp_path / "elsewhere.db")
    server.start()
    server.api.submit("a", demand=1)
    server.take_over()
    server.api.submit("b", demand=1)

    server.crash_and_restart()

    assert jobs(server) == ["a", "b"]


def test_a_state_folder_may_begin_with_two_slashes(server):
    server.api.submit("a", demand=1)
    server.stop()
    server.configure(state=f"/{server.state}")

    server.start()

    assert jobs(server) == ["a"]


def put_back_release(server):
    (server.state / "muster.db").unlink()
    with closing(sqlite3.connect(server.state / "muster.db")) as database:
        for number in 1, 2:
            database.executescript(
                (ROOT / f"tests/sched/store/sqlite/format-{number}.sql").read_text())
        database.execute("PRAGMA journal_mode = WAL")


def test_a_file_of_the_release_that_is_put_back_is_warned_of(server):
    server.api.submit("a", demand=1)
    server.stop()
    put_back_release(server)
    with closing(sqlite3.connect(server.state / "muster.db")) as database:
        for [table] in database.execute("SELECT name FROM sqlite_schema WHERE type = 'table'"
                                        ).fetchall():
            database.executescript(f"DELETE FROM {table}")

    server.start()

    assert server.log.count("is of an earlier release") == 1


def test_a_refused_move_leaves_a_file_that_the_release_opens(server, musterd, keys):
    musterd(cluster=keys).api.submit("a", demand=1)
    server.stop()
    put_back_release(server)
    server.configure(cluster=keys)

    said = run("musterd", "-c", server.config_path, "--move-to", "etcd", status=1).stderr
    assert "bring them along" in run("musterd", "-c", server.config_path, status=1).stderr

    with closing(sqlite3.connect(server.state / "muster.db")) as database:
        assert "has a leader" in said and database.execute("PRAGMA user_version").fetchone() == (2,)


def test_a_successor_does_not_start_empty_on_a_removed_store(server):
    server.api.submit("a", demand=1)
    (server.state / "muster.db").unlink()

    assert "restore a backup" in server.successor().wait(1).stderr
    assert jobs(server) == ["a"] and not (server.state / "muster.db").exists()


@pytest.mark.parametrize("call", ["fdatasync"] + LONG * ["pwrite64", "ftruncate", "unlink"])
def test_a_first_start_may_be_killed_at_any_write(tmp_path, call):
    for count in range(1, 1000):
        server = Server(tmp_path / str(count), {})
        killer = ["strace", "-D", "-f", "-o", "/dev/null", f"--trace={call}",
                  f"--inject={call}:signal=KILL:when={count}"]
        first = server.spawn("musterd", "-c", server.config_path, prefix=killer)
        wait_until(lambda: "ready: " in first.stderr or first.returncode is not None)
        first.signal(signal.SIGKILL)
        first.wait(-signal.SIGKILL)
        server.start()
        server.close()
        if "ready: " in first.stderr:
            break
    assert count > 1


def erase_keys(etcd, keys):
    prefix = f"/muster/{keys['name']}"
    etcd.ask("kv/deleterange", {"key": encoded(prefix + "/"), "range_end": encoded(prefix + "0")})


def test_a_node_does_not_begin_again_when_its_keys_have_vanished(musterd, etcd, keys):
    node = musterd(cluster=keys)
    node.api.submit("a", demand=1)
    node.ctl("backup", "copy.db")

    erase_keys(etcd, keys)

    wait_until(lambda: "vanished" in (standing(node)["trouble"] or ""), "it to say so")
    node.stop()
    before = files(node.state)
    for flags in [], ["--check"], []:
        said = run("musterd", "-c", node.config_path, *flags, status=1).stderr
        assert re.search("vanished.*--move-to etcd.*afresh", said)
    assert files(node.state) == before
    run("musterd", "-c", node.config_path, "--move-to", "etcd", "--from", node.folder / "copy.db")
    node.start()
    assert jobs(await_leader([node])) == ["a"]


def test_an_emptied_store_is_not_moved(server, keys):
    server.stop()
    LOSSES["emptied"](server.state)
    (server.state / "commits").unlink()
    server.configure(cluster=keys)
    before = files(server.state)

    said = run("musterd", "-c", server.config_path, "--move-to", "etcd", status=1).stderr

    assert "restore a backup" in said and files(server.state) == before


@pytest.mark.parametrize("began_alone", [False, True])
def test_a_nodes_folder_is_no_new_single_server(musterd, keys, began_alone):
    node = musterd() if began_alone else musterd(cluster=keys)
    node.stop()
    node.configure(cluster=keys)
    node.start()
    node.stop()
    del node.config["cluster"]
    node.configure()

    assert "--move-to sqlite" in assert_refused(node)
