"""Every test here runs once for each release, whose fixtures are in a folder of its version."""

import os
import subprocess
from pathlib import Path

import pytest

from harness import LONG, ROOT
from probes import RELEASES

COMMIT = "8eee8b22bb1eec6dd5aaa534c2a8874895ffb8af"


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request: pytest.FixtureRequest) -> Path:
    return Path(request.param)


@pytest.fixture(scope="session")
def released(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """A build of release 0.1.0: MUSTER_RELEASE names one, or MUSTER_LONG=1 makes it from git."""
    if "MUSTER_RELEASE" in os.environ:
        return ROOT / os.environ["MUSTER_RELEASE"]
    if not LONG or subprocess.run(["git", "cat-file", "-e", COMMIT], cwd=ROOT).returncode != 0:
        pytest.skip("needs MUSTER_RELEASE, or MUSTER_LONG=1 and the release in git's history")
    tmp_path = tmp_path_factory.mktemp("released")
    source, archive = tmp_path / "release", tmp_path / "release.tar"
    subprocess.run(["git", "archive", "--prefix=release/", "-o", archive, COMMIT], cwd=ROOT,
                   check=True)
    subprocess.run(["tar", "xf", archive], cwd=tmp_path, check=True)
    subprocess.run(["meson", "setup", "build"], cwd=source, check=True)
    subprocess.run(["ninja", "-C", "build", "tools/musterd/musterd",
                    "tools/libmuster/libmuster.so.0.1.0"], cwd=source, check=True)
    return source / "build"
