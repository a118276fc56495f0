"""A clock that runs on while the machine sleeps, as the server's deadlines do, and waits by it."""

import asyncio
import math
import sys
import time
from typing import Any, Coroutine, TypeVar

T = TypeVar("T")

# The event loop's own clock stands still in a suspend, so no wait trusts it for longer than this.
LOOK_EVERY = 1.0

# On macOS it is CLOCK_MONOTONIC that counts a suspend, and on Windows time.monotonic().
_CLOCK = getattr(time, "CLOCK_MONOTONIC" if sys.platform == "darwin" else "CLOCK_BOOTTIME", None)


def now() -> float:
    return time.monotonic() if _CLOCK is None else time.clock_gettime(_CLOCK)


async def wait_for(future: asyncio.Future[Any], until: float) -> None:
    """Returns once the future is done or now() has reached `until`. It cancels nothing."""
    while not (await asyncio.wait([future], timeout=min(until - now(), LOOK_EVERY)))[0]:
        if now() >= until:
            return


async def sleep(seconds: float) -> None:
    await wait_for(asyncio.get_running_loop().create_future(), now() + seconds)


async def stop(task: asyncio.Task[Any]) -> None:
    """Cancels the task, and waits until it is over."""
    task.cancel()
    await asyncio.gather(task, return_exceptions=True)


async def within(timeout: float | None, work: Coroutine[Any, Any, T]) -> T:
    """As asyncio.wait_for(), which before Python 3.12 can swallow a cancellation."""
    task = asyncio.create_task(work)
    try:
        await wait_for(task, math.inf if timeout is None else now() + timeout)
        if task.done():
            return task.result()
        raise TimeoutError
    finally:
        if not task.done():
            await stop(task)
