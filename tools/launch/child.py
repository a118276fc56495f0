"""A program in the background, which never outlives the one that started it."""

import ctypes
import json
import os
import select
import signal
import subprocess
import tempfile
import time
from pathlib import Path
from typing import IO, Any, Optional

from launch.command import EXIT_FAILURE, EXIT_USAGE, Failure

PATIENCE = 30.0
PR_SET_PDEATHSIG = 1


def die_with_parent() -> None:
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


def written_to(file: IO[bytes]) -> str:
    """Leaves the offset alone, which the child shares."""
    return os.pread(file.fileno(), os.fstat(file.fileno()).st_size, 0).decode(errors="replace")


class Child:
    """Use it in a `with` block, whose end stops it. Ctrl-C reaches only the parent."""

    def __init__(self, *command: object, cpu: Optional[int] = None) -> None:
        words = [str(word) for word in command]
        self.name = Path(words[0]).name
        self._stdout = tempfile.TemporaryFile()
        self._stderr = tempfile.TemporaryFile()
        try:
            self._process = subprocess.Popen(
                words, stdin=subprocess.DEVNULL, stdout=self._stdout, stderr=self._stderr,
                start_new_session=True, preexec_fn=die_with_parent)
        except OSError as error:
            raise Failure(f"cannot run {words[0]}: {error.strerror}") from error
        self.pid = self._process.pid
        self._was_killed = False
        if cpu is not None:
            os.sched_setaffinity(self.pid, {cpu})

    def __enter__(self) -> "Child":
        return self

    def __exit__(self, *_exception: object) -> None:
        self._process.terminate()
        try:
            self._process.wait(PATIENCE)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        self._stdout.close()
        self._stderr.close()

    def _failure(self) -> Failure:
        status = self._process.returncode
        said = written_to(self._stderr).rstrip()
        if status == EXIT_USAGE:
            return Failure(said, EXIT_USAGE)
        how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        return Failure(f"{self.name} {how}\n{said}".rstrip(), EXIT_FAILURE)

    def _ends_within(self, seconds: float) -> bool:
        """Popen.wait() would wake twenty times a second, in the midst of a measurement."""
        if self._process.poll() is not None:
            return True
        with open(os.pidfd_open(self.pid), "rb") as ending:
            return bool(select.select([ending], [], [], seconds)[0])

    def check_running(self, seconds: float = 0) -> None:
        """Fails if it has ended, or does within that time."""
        try:
            self._process.wait(seconds)
        except subprocess.TimeoutExpired:
            return
        raise self._failure()

    def await_line(self, marker: str, timeout: float = PATIENCE) -> str:
        """Waits for a whole line with `marker` in it, on either stream."""
        deadline = time.monotonic() + timeout
        while time.monotonic() < deadline:
            self.check_running()
            for stream in self._stdout, self._stderr:
                for line in written_to(stream).split("\n")[:-1]:
                    if marker in line:
                        return line
            time.sleep(0.02)
        raise Failure(f"{self.name} did not start\n{written_to(self._stderr)}")

    def wait(self, timeout: float = PATIENCE) -> str:
        """Waits for it to succeed, and returns what it printed."""
        if not self._ends_within(timeout):
            raise Failure(f"{self.name} did not end within {timeout:g} s")
        if self._process.wait() != 0:
            raise self._failure()
        return written_to(self._stdout)

    def log(self) -> str:
        return written_to(self._stderr)

    def kill(self) -> None:
        self._process.kill()
        self._was_killed = True

    def stop(self) -> str:
        self._process.terminate()
        return "" if self._was_killed else self.wait()


def run_json(*command: object, timeout: float = PATIENCE) -> Any:
    """Runs one of muster's programs to its end, with --json."""
    with Child(*command, "--json") as child:
        return json.loads(child.wait(timeout))
