"""State that release 0.1.0 used last: finding that it is lost, and restoring it."""

from pathlib import Path
from typing import Any, Callable

import pytest

from harness import Server, run
from harness.cluster import Member, await_leader, encoded, settled
from harness.losses import LOSSES, assert_refused
from harness.programs import BUILD
from harness.scheduling import QUICK


def left_by_release(folder: Path, released: Path) -> Server:
    server = Server(folder, {})
    server.build = released
    server.start()
    for name in "abc":
        server.api.submit(name, demand=1)
    server.build = BUILD
    return server


@pytest.mark.parametrize("loss", LOSSES)
def test_a_loss_after_a_crash_is_refused(tmp_path: Path, released: Path, loss: str) -> None:
    server = left_by_release(tmp_path, released)
    server.kill()
    LOSSES[loss](server.state)

    assert_refused(server)


@pytest.mark.parametrize("loss", ["emptied", "removed"])
def test_a_loss_after_a_stop_is_refused(tmp_path: Path, released: Path, loss: str) -> None:
    server = left_by_release(tmp_path, released)
    server.stop()
    LOSSES[loss](server.state)

    assert_refused(server)


def test_a_crash_is_no_loss_but_a_log_removed_after_the_upgrade_is(tmp_path: Path,
                                                                   released: Path) -> None:
    server = left_by_release(tmp_path, released)
    server.crash_and_restart()
    server.api.submit("d", demand=1)
    assert len(server.api.get("/v1/jobs")["jobs"]) == 4
    server.kill()
    LOSSES["log and index removed"](server.state)

    assert_refused(server)


def test_a_cluster_of_version_1_is_restored_so_that_the_release_can_lead(
        tmp_path: Path, released: Path, musterd: Callable[..., Server], etcd: Member,
        keys: dict[str, Any], request: pytest.FixtureRequest) -> None:
    old = Server(tmp_path / "old", QUICK | {"cluster": keys | {"node": "old"}})
    request.addfinalizer(old.close)
    old.build = released
    old.start()
    old.api.open("a", demand=2)
    lease = old.device(1).join()["lease"]
    new = musterd(**QUICK, cluster=keys | {"node": "new"})
    new.ctl("backup", "copy.db")
    new.stop()
    old.stop()
    prefix = f"/muster/{keys['name']}"
    etcd.ask("kv/deleterange", {"key": encoded(prefix + "/"), "range_end": encoded(prefix + "0")})
    assert "vanished" in run("musterd", "-c", old.config_path, status=1).stderr

    run("musterd", "-c", new.config_path, "--move-to", "etcd", "--from", new.folder / "copy.db")

    old.start()
    await_leader([old])
    new.start()
    assert settled(lambda: new.device(1).report(lease))["reply"] == "ok"
