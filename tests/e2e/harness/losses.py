"""Ways for the state folder of a server that has crashed to lose what was acknowledged."""

import os
import re
from pathlib import Path
from typing import Callable

from .programs import run
from .server import Server

LOG_HEADER = 32
FRAME = 24 + 4096


def files(folder: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in folder.iterdir()
            if path.is_file() and not path.is_symlink()}


def remove(state: Path, pattern: str) -> None:
    for path in list(state.glob(pattern)):
        path.unlink()


def flip(state: Path, offset: int) -> None:
    log = bytearray((state / "muster.db-wal").read_bytes())
    log[offset] ^= 0xff
    (state / "muster.db-wal").write_bytes(log)


def flip_after_power_cut(state: Path, offset: int) -> None:
    """Only the two files that are synced are sure to be current."""
    flip(state, offset)
    remove(state, "muster.db-shm")
    remove(state, "commits")


LOSSES: dict[str, Callable[[Path], None]] = {
    "emptied": lambda state: os.truncate(state / "muster.db", 0),
    "removed": lambda state: remove(state, "muster.db"),
    "removed with its log": lambda state: remove(state, "muster.db*"),
    "log removed": lambda state: remove(state, "muster.db-wal"),
    "log and index removed": lambda state: remove(state, "muster.db-*"),
    "log cut short": lambda state: os.truncate(state / "muster.db-wal", LOG_HEADER + FRAME),
    "last commit damaged": lambda state: flip(state, -100),
    "log's header damaged": lambda state: flip_after_power_cut(state, 17),
    "first commit damaged": lambda state: flip_after_power_cut(state, LOG_HEADER + 100),
}


def assert_refused(server: Server) -> str:
    before = files(server.state)
    said = run("musterd", "-c", server.config_path, "--check", status=1).stderr
    assert re.search(r"muster\.db.*restore a backup.*afresh", said), said
    for flags in [], ["--takeover"]:
        assert run("musterd", "-c", server.config_path, *flags, status=1).stderr.endswith(said)
    assert files(server.state) == before
    return said
