"""A state folder that release 0.1.0 used last."""

from pathlib import Path

import pytest

from harness import Server
from harness.losses import LOSSES, assert_refused
from harness.programs import BUILD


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
