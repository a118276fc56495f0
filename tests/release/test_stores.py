"""Today's musterd opens the stores of each release and each format, and carries on from them."""

import json
import shutil
from pathlib import Path
from typing import Any, Iterator

import pytest

from harness import Server
from harness.cluster import Member
from harness.package import muster
from stores import ask, fill_etcd, offered, ping, server_on

FOLDERS = sorted(path.parent for path in Path(__file__).parent.glob("*/sqlite.db"))


@pytest.fixture(params=FOLDERS, ids=lambda folder: folder.name)
def release(request: pytest.FixtureRequest) -> Path:
    return Path(request.param)


@pytest.fixture(params=["sqlite", "etcd"])
def opened(request: pytest.FixtureRequest, release: Path,
           tmp_path: Path) -> Iterator[tuple[Server, Any]]:
    """A server on a copy of the store, and what the release answered about that store."""
    answers = json.loads((release / f"{request.param}-answers.json").read_text())
    etcd: Member | None = request.getfixturevalue("etcd") if request.param == "etcd" else None
    server = server_on(tmp_path / "musterd", answers["settings"], etcd)
    if etcd is None:
        server.state.mkdir(0o700)
        shutil.copyfile(release / "sqlite.db", server.state / "muster.db")
    else:
        fill_etcd(etcd, json.loads((release / "etcd.json").read_text()))
    server.start()
    yield server, answers
    server.close()


def known(now: Any, then: Any) -> Any:
    """`now`, without the keys that have been added since."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: known(now[key], then[key]) for key in now if key in then}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(known, now, then))
    return now


def test_it_opens_whole(opened: tuple[Server, Any]) -> None:
    server, answers = opened
    for _ in "as the release left it", "as today's musterd left it":
        for path, then in answers["api"].items():
            assert known(server.api.get(path), then) == then, path
        for then in answers["pings"]:
            reply = ping(server, then["device"], then["lease"])
            assert known(reply, then["reply"]) == then["reply"], then["device"]
        for runtime, devices in answers.get("offered", {}).items():
            assert offered(server, runtime) == devices
        server.stop()
        server.start()


def test_its_leases_and_jobs_go_on(opened: tuple[Server, Any]) -> None:
    server, answers = opened
    pings = {each["device"]: each for each in answers["pings"]}
    jobs = answers["api"]["/v1/jobs"]["jobs"]

    claim = muster.verify(pings[5]["reply"]["proof"], server.api.get("/v1/jobs/active/key")["key"])
    assert server.api.seats("active")[claim.seat]["state"] == "running"
    assert ask(server, 5, "report", pings[5]["lease"])["reply"] == "ok"
    assert server.api.seats("active")[claim.seat]["state"] == "reported"

    assert pings[14]["reply"]["reply"] == "hold"
    joined = ask(server, 99, "join", "--runtime", "gangs")
    assert joined["lease"] not in [each["lease"] for each in pings.values()]
    assert [seat["state"] for seat in server.api.seats("gangs")] == ["running"] * 4

    assert server.api.put("/v1/jobs/idle/rounds/3")["state"] == "open"
    assert server.api.submit("new", demand=1)["id"] == jobs[-1]["id"] + 1
