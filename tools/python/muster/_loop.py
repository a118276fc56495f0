"""The thread on which the blocking classes run the asyncio ones, and so keep leases alive."""

import asyncio
import concurrent.futures
import os
import threading
from typing import Any, AsyncGenerator, Coroutine, Iterator, TypeVar

T = TypeVar("T")

# For an interrupted call to give back what it holds.
CLEAN_UP = 3.0


class _Background:
    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._lock = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None

    def loop(self) -> asyncio.AbstractEventLoop:
        with self._lock:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                threading.Thread(target=self._loop.run_forever, name="muster", daemon=True).start()
            return self._loop


_background = _Background()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_background.forget)


def run(work: Coroutine[Any, Any, T]) -> T:
    loop = _background.loop()
    started: list[asyncio.Task[Any] | None] = []

    async def note_and_work() -> T:
        started.append(asyncio.current_task())
        return await work

    result = asyncio.run_coroutine_threadsafe(note_and_work(), loop)
    try:
        return result.result()
    finally:
        # Cancelling `result` would not let this wait for the clean-up.
        if not result.done() and started and started[0] is not None:
            loop.call_soon_threadsafe(started[0].cancel)
            concurrent.futures.wait([result], CLEAN_UP)
        result.cancel()


def iterate(items: AsyncGenerator[T, None]) -> Iterator[T]:
    async def take() -> list[T]:
        try:
            return [await items.__anext__()]
        except StopAsyncIteration:
            return []

    while taken := run(take()):
        yield taken[0]
