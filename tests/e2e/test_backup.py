"""`musterctl backup`, and starting again from what it saved."""

import signal
import sqlite3
import stat
from contextlib import closing

from harness import wait_until


def restore(musterd, backup, state):
    state.mkdir(0o700)
    backup.rename(state / "muster.db")
    return musterd(state=str(state))


def test_a_backup_made_under_load_holds_all_that_came_before(musterd, tmp_path):
    server = musterd(pacing={"wanted": "50ms"})
    server.api.open("held", demand=1)
    lease = server.device(1 << 40).take_seat()["lease"]
    server.api.open("busy", demand=1000000)
    fleet = server.gen("fleet", "--count", 20000, "--work", "500ms", "--duration", "2m")
    wait_until(lambda: server.api.round("busy")["reported"] > 100, "reports")
    before = server.api.round("busy")["reported"]
    path = tmp_path / "copy.db"

    saved = server.ctl_json("backup", path)

    fleet.signal(signal.SIGINT)
    assert (saved["bytes"], stat.S_IMODE(path.stat().st_mode)) == (path.stat().st_size, 0o600)
    assert server.api.stats()["commit_failures"] == 0
    assert not list(server.state.glob("*copy*"))
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    twin = restore(musterd, path, tmp_path / "restored")
    assert twin.api.round("busy")["reported"] >= before
    assert twin.api.get("/v1/jobs/held/key") == server.api.get("/v1/jobs/held/key")
    assert twin.device(1 << 40).report(lease)["reply"] == "ok"


def test_a_backup_replaces_nothing_and_a_failed_one_leaves_nothing(server, tmp_path):
    folder = tmp_path / "backups"
    folder.mkdir()
    (folder / "old.db").write_text("precious")

    assert "exists" in server.ctl("backup", folder / "old.db", status=2).stderr
    assert "No such file" in server.ctl("backup", folder / "no" / "new.db", status=1).stderr
    (server.state / "muster.db-copy").write_text("as a crash would leave it")
    server.kill()
    assert "cannot connect" in server.ctl("backup", folder / "new.db", status=1).stderr

    assert {path.name: path.read_text() for path in folder.iterdir()} == {"old.db": "precious"}
    server.start()
    server.ctl("backup", folder / "new.db")
