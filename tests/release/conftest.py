"""Every test here runs once for each release, whose fixtures are in a folder of its version."""

from pathlib import Path
from typing import Iterator

import pytest

from harness.cluster import Member
from probes import RELEASES


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request: pytest.FixtureRequest) -> Path:
    return Path(request.param)


@pytest.fixture(scope="module")
def etcd(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Member]:
    member = Member(tmp_path_factory.mktemp("etcd"))
    yield member.await_ready()
    member.kill()
