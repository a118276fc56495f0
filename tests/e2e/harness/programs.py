"""Finds the built programs and runs them. A sanitizer's report fails the test."""

import json
import os
import re
import signal
import subprocess
import threading
from pathlib import Path
from typing import IO, Any, Optional, Sequence

import pytest

from .waiting import PATIENCE

ROOT = Path(__file__).resolve().parents[3]
DATA = ROOT.parent / "shared" / "data"
BUILD = ROOT / os.environ.get("MUSTER_BUILD", ".build/default")

SANITIZER_REPORT = re.compile(r"(ERROR|WARNING|SUMMARY): \w+Sanitizer|: runtime error: ")


def program(name: str, build: Path = BUILD) -> str:
    path = build / "tools" / name.removeprefix("muster-") / name
    assert path.exists(), f"{path} is not built; build it, or set MUSTER_BUILD"
    return str(path)


def sanitizer_flags() -> list[str]:
    """For compiling what is linked with this build."""
    options = json.loads((BUILD / "meson-info" / "intro-buildoptions.json").read_text())
    sanitizers = next(option["value"] for option in options if option["name"] == "b_sanitize")
    return [] if sanitizers == "none" else [f"-fsanitize={sanitizers}"]


# For a slow test that runs none of our C, or only what quicker tests run too.
plain_build_only = pytest.mark.skipif(bool(sanitizer_flags()),
                                      reason="slow, and shows nothing new under a sanitizer")


class Process:
    """One of our programs, in the background. `stdout` and `stderr` grow as it writes."""

    def __init__(self, name: str, *arguments: object, prefix: Sequence[str] = (),
                 cwd: Optional[Path] = None, env: Optional[dict[str, str]] = None,
                 build: Path = BUILD) -> None:
        self.command = [*prefix, program(name, build), *map(str, arguments)]
        inherited = {key: value for key, value in os.environ.items()
                     if not key.startswith("MUSTER_")}
        self._popen = subprocess.Popen(
            self.command, cwd=cwd, env=inherited | (env or {}), text=True, errors="replace",
            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        self.pid = self._popen.pid
        self._stdout: list[str] = []
        self._stderr: list[str] = []
        self._readers = [
            threading.Thread(target=self._read, args=pair, daemon=True)
            for pair in ((self._popen.stdout, self._stdout), (self._popen.stderr, self._stderr))]
        for reader in self._readers:
            reader.start()

    @staticmethod
    def _read(pipe: IO[str], lines: list[str]) -> None:
        with pipe:
            for line in pipe:
                lines.append(line)

    @property
    def stdout(self) -> str:
        return "".join(self._stdout)

    @property
    def stderr(self) -> str:
        return "".join(self._stderr)

    @property
    def returncode(self) -> Optional[int]:
        """None while it runs."""
        return self._popen.poll()

    def signal(self, number: int) -> None:
        self._popen.send_signal(number)

    def wait(self, status: Optional[int] = 0, timeout: float = PATIENCE) -> "Process":
        """Waits for it to exit with `status`, or with any if that is None."""
        try:
            self._popen.wait(timeout)
        finally:
            self._popen.kill()
            self._popen.wait()
            for reader in self._readers:
                reader.join(PATIENCE)
        story = f"{' '.join(self.command)} exited with {self.returncode}:\n{self.stderr}"
        assert not SANITIZER_REPORT.search(self.stderr), story
        assert status in (None, self.returncode), story + self.stdout
        return self

    def json(self, status: Optional[int] = 0, timeout: float = PATIENCE) -> Any:
        """Waits for it, and parses what it printed."""
        return json.loads(self.wait(status, timeout).stdout)

    def kill(self) -> None:
        self.signal(signal.SIGKILL)
        self.wait(status=None)


def run(name: str, *arguments: object, status: Optional[int] = 0, timeout: float = PATIENCE,
        **options: Any) -> Process:
    """Runs a program to its end. `options` are those of Process."""
    return Process(name, *arguments, **options).wait(status, timeout)


def run_json(name: str, *arguments: object, **options: Any) -> Any:
    return json.loads(run(name, *arguments, "--json", **options).stdout)
