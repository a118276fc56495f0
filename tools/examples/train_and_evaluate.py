#!/usr/bin/python3
"""Phones fit a line to points that they keep to themselves. Others then evaluate it.

The model is so small that it travels as each round's payload, and an update as a result. A real
one would be fetched from the URL in the payload, as in federated.py.
"""

import asyncio
import json
import random
from statistics import fmean
from typing import Any

import muster
from local_fleet import run_with_fleet
from local_server import local_server

PHONES = 60
ROUNDS = 8

Model = list[float]  # slope and offset
Points = list[tuple[float, float]]


def train(model: Model, points: Points) -> Model:
    slope, offset = model
    for _ in range(6):
        errors = [(x, slope * x + offset - y) for x, y in points]
        slope -= 0.5 * fmean(x * error for x, error in errors)
        offset -= 0.5 * fmean(error for _, error in errors)
    return [slope, offset]


def loss(model: Model, points: Points) -> float:
    return fmean((model[0] * x + model[1] - y) ** 2 for x, y in points)


async def run_phone(server: str, number: int) -> None:
    draw = random.Random(number)
    points = [(x, 3 * x + 1 + draw.gauss(0, 0.1)) for x in (draw.uniform(-1, 1) for _ in range(20))]
    phone = muster.aio.Device(server, id=number)
    while True:
        async with phone.join() as task:
            work = train if task.endpoint == "train" else loss
            task.result = json.dumps(work(json.loads(task.payload), points))


async def run_round(job: muster.aio.Job, model: Model) -> list[Any]:
    round = await job.open_round(payload=json.dumps(model))
    return [json.loads(seat.result or "") async for seat in round.reports()]


async def own(api: str) -> None:
    async with muster.aio.Client(api) as client:
        training = await client.submit(name="train", endpoint="train", demand=5, series="line",
                                       total_round=ROUNDS, max_participation=2, min_separation=2)
        evaluation = await client.submit(name="evaluate", endpoint="evaluate", demand=20,
                                         total_round=1, series="line-test", exclude=["line"])
        model = [0.0, 0.0]
        for number in range(1, ROUNDS + 1):
            model = [fmean(column) for column in zip(*await run_round(training, model))]
            print(f"round {number}: y = {model[0]:.2f} x + {model[1]:.2f}")
        losses = await run_round(evaluation, model)
        trained = {each["device"] async for each in training.participants()}
        tested = {each["device"] async for each in evaluation.participants()}
    print(f"loss {fmean(losses):.3f} on {len(tested)} phones, of which {len(tested & trained)} "
          f"are among the {len(trained)} that trained")


def main() -> None:
    with local_server() as server:
        asyncio.run(run_with_fleet(
            own(server.api), (run_phone(server.devices, number) for number in range(PHONES))))


if __name__ == "__main__":
    main()
