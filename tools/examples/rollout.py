#!/usr/bin/python3
"""Sends a language pack to 1%, 10% and then all of the phones that can use it, once each.

The first build is broken, so muster pauses it after a few failures. The second reaches everyone.
"""

import asyncio
from collections import Counter

import muster
from local_fleet import run_with_fleet
from local_server import local_server

PHONES = 300
ATTRIBUTES = [{"name": "country", "type": "text"}, {"name": "app", "type": "version"}]
AUDIENCE = "@country:{DE | FR} @app:[3.10 (4]"
BROKEN, FIXED = "pack-1", "pack-2"

# How often each phone was given each build.
given: dict[str, Counter[int]] = {BROKEN: Counter(), FIXED: Counter()}


async def run_phone(server: str, number: int) -> None:
    phone = muster.aio.Device(server, id=number, public={
        "country": ["DE", "FR", "US"][number % 3],
        "app": ["3.9", "3.10", "3.10.2", "3.11"][number % 4]})
    while True:
        async with phone.join() as task:
            given[task.payload][number] += 1
            await task.report(failed=task.payload == BROKEN)


async def count_served(job: muster.aio.Job) -> int:
    return len([each async for each in job.participants()])


async def await_stage(job: muster.aio.Job) -> None:
    """Until every phone that fits has served or the job has paused, and no phone is at work.

    The supply is exact only for a small fleet. A real owner would give each stage a day or so.
    """
    while True:
        have_all_served = (await job.explain())["supply"]["devices"] == 0
        await job.refresh()
        if (have_all_served or job.info["paused"]) and job.info["round"]["running"] == 0:
            return
        await asyncio.sleep(0.1)


async def roll_out(client: muster.aio.Client, build: str) -> None:
    job = await client.submit(name=build, payload=build, public_constraint=AUDIENCE, percent=1,
                              max_participation=1, max_failures=3, demand=10, auto=True)
    for percent in 1, 10, 100:
        await job.update(percent=percent)
        await await_stage(job)
        print(f"{build} at {percent}%: {await count_served(job)} phones"
              + (", paused" if job.info["paused"] else ""))
        if job.info["paused"]:
            break
    await job.finish()


async def own(api: str) -> None:
    async with muster.aio.Client(api) as client:
        while (await client.stats())["live_devices"] < PHONES:
            await asyncio.sleep(0.1)
        for build in BROKEN, FIXED:
            await roll_out(client, build)


def main() -> None:
    with local_server(attributes=ATTRIBUTES) as server:
        asyncio.run(run_with_fleet(
            own(server.api), (run_phone(server.devices, number) for number in range(PHONES))))
    for build, counts in given.items():
        print(f"{build} was given {counts.total()} times, to {len(counts)} phones")


if __name__ == "__main__":
    main()
