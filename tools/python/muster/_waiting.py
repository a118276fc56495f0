"""Time limits for coroutines."""

import asyncio
from typing import Any, Coroutine, TypeVar

T = TypeVar("T")


async def stop(task: asyncio.Task[Any]) -> None:
    """Cancels the task, and waits until it is over."""
    task.cancel()
    await asyncio.gather(task, return_exceptions=True)


async def within(timeout: float | None, work: Coroutine[Any, Any, T]) -> T:
    """As asyncio.wait_for(), which before Python 3.12 can swallow a cancellation."""
    task = asyncio.create_task(work)
    try:
        if (await asyncio.wait([task], timeout=timeout))[0]:
            return task.result()
        raise TimeoutError
    finally:
        if not task.done():
            await stop(task)
