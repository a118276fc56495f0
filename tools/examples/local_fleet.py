"""Runs an example's devices for as long as its job's owner needs them."""

import asyncio
from typing import Any, Coroutine, Iterable

Program = Coroutine[Any, Any, None]


async def run_with_fleet(owner: Program, devices: Iterable[Program]) -> None:
    """A device ends only by an error, which is then raised."""
    tasks = [asyncio.create_task(program) for program in (owner, *devices)]
    try:
        await next(asyncio.as_completed(tasks))
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
