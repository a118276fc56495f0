#!/usr/bin/python3
"""Eight workers count the primes below 100,000, in 100 shards. Shard 37's input is damaged."""

import asyncio
import math
from itertools import count

import muster
from local_fleet import run_with_fleet
from local_server import local_server

WORKERS = 8
SHARDS = [f"{start}-{start + 1000}" for start in range(0, 100_000, 1000)]
SHARDS[37] = "37000-3B000"

runs = count()


def count_primes(shard: str) -> int:
    start, end = map(int, shard.split("-"))
    return sum(all(number % divisor for divisor in range(2, math.isqrt(number) + 1))
               for number in range(max(start, 2), end))


async def run_worker(server: str, number: int) -> None:
    worker = muster.aio.Device(server, id=number)
    while True:
        async with worker.join() as task:
            next(runs)
            try:
                task.result = str(count_primes(task.payload))
            except ValueError as error:
                await task.report(failed=True, result=str(error))


async def own(api: str) -> None:
    async with muster.aio.Client(api) as client:
        job = await client.submit(name="primes", demand=len(SHARDS), total_round=1, reuse=True,
                                  max_attempts=3, skip_failed=True)
        round = await job.open_round(payloads=SHARDS)
        await round.wait()
        seats = await round.seats()
    counts = [int(seat.result or 0) for seat in seats if seat.state == "reported"]
    print(f"{sum(counts)} primes in {len(counts)} shards, from {next(runs)} runs")
    for seat in seats:
        if seat.state == "failed":
            print(f"shard {seat.seat} ({seat.payload}) was set aside: {seat.result}")


def main() -> None:
    with local_server() as server:
        asyncio.run(run_with_fleet(
            own(server.api), (run_worker(server.devices, number) for number in range(WORKERS))))


if __name__ == "__main__":
    main()
