"""Tests wait for conditions, never for a fixed time, so that they pass on a loaded machine."""

import os
import time
from typing import Callable, Optional, TypeVar

PATIENCE = 60.0

# Whether to run the tests that take minutes, and at full length.
LONG = os.environ.get("MUSTER_LONG") == "1"

T = TypeVar("T")


def wait_until(check: Callable[[], Optional[T]], what: str = "the condition",
               timeout: float = PATIENCE) -> T:
    """Returns the first true value of `check`."""
    deadline = time.monotonic() + timeout
    pause = 0.005
    while not (value := check()):
        assert time.monotonic() < deadline, f"gave up after {timeout} s of waiting for {what}"
        time.sleep(pause)
        pause = min(2 * pause, 0.1)
    return value
