#!/usr/bin/python3
"""Two jobs share 100 devices, and each learns to read digits by federated averaging.

Each device keeps a few of scikit-learn's digits to itself. muster gives it a seat, a proof and a
trainer's address. The trainer checks the proof, hands out the model, and confirms the seat when a
sound update comes back. Some devices vanish in mid-task, and their seats are filled again.
"""

import argparse
import asyncio
import json
import secrets
from contextlib import closing, suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import muster
from local_fleet import run_with_fleet
from local_server import local_server

DEVICES = 100
DROPOUT = 0.1
SHAPE = (65, 10)  # a softmax regression on 64 pixels and a bias

JOBS: dict[str, dict[str, Any]] = {
    "any-phone": {"demand": 20, "public_constraint": "@cpu_f:[2 +inf]"},
    "big-phones": {"demand": 20, "public_constraint": {"ram": 4},
                   "private_constraint": {"dataset_size": 12}},
}

Array = NDArray[Any]
Data = tuple[Array, Array]  # images and labels


def train(model: Array, images: Array, labels: Array) -> Array:
    for _ in range(20):
        scores = images @ model
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        error = odds / odds.sum(axis=1, keepdims=True) - np.eye(10)[labels]
        model = model - 2 * images.T @ error / len(labels)
    return model


def send(writer: asyncio.StreamWriter, message: object) -> None:
    writer.write(json.dumps(message).encode() + b"\n")


async def receive(reader: asyncio.StreamReader) -> Any:
    """None if the other side has hung up."""
    return json.loads(await asyncio.wait_for(reader.readline(), 30) or "null")


class Trainer:
    """A job's own server."""

    job: muster.aio.Job

    def __init__(self) -> None:
        self.model: Array = np.zeros(SHAPE)
        self.rounds: dict[int, muster.aio.Round] = {}
        self.updates: dict[muster.Claim, tuple[Array, int]] = {}
        self.opened = asyncio.Condition()
        self.turned_away = 0

    async def admit(self, proof: str) -> muster.Claim:
        claim = await self.job.verify(proof)
        # A device may hear of a new round before this server does.
        async with self.opened:
            await self.opened.wait_for(lambda: claim.round in self.rounds)
        if self.rounds[claim.round].state != "open":
            raise ValueError("its round is over")
        return claim

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(ValueError, TypeError, OSError, muster.ApiError):
            try:
                claim = await self.admit(await receive(reader))
            except muster.InvalidProof:
                self.turned_away += 1
                return
            send(writer, self.model.tolist())
            weights, samples = await receive(reader)
            update = np.array(weights, dtype=float)
            if update.shape == SHAPE and np.isfinite(update).all() and 0 < samples < 100:
                self.updates[claim] = update, samples
                await self.rounds[claim.round].confirm(claim)
            else:
                await self.rounds[claim.round].fail(claim)

    async def learn(self, test: Data) -> None:
        async for round in self.job.rounds():
            async with self.opened:
                self.rounds[round.number] = round
                self.opened.notify_all()
            await round.wait()
            counted = {(round.number, seat.seat, seat.attempt)
                       for seat in await round.seats() if seat.confirmed}
            models, samples = zip(*(update for claim, update in self.updates.items()
                                    if (claim.round, claim.seat, claim.attempt) in counted))
            self.model = np.average(models, axis=0, weights=samples)
            self.updates.clear()
            accuracy = np.mean((test[0] @ self.model).argmax(axis=1) == test[1])
            print(f"{self.job.name:10} round {round.number:2}: {len(models)} updates, "
                  f"accuracy {accuracy:.1%}", flush=True)


async def contribute(endpoint: str, proof: str, data: Data) -> bool:
    reader, writer = await asyncio.open_connection(*endpoint.split(":"))
    with closing(writer):
        send(writer, proof)
        if (model := await receive(reader)) is None:
            return False
        send(writer, [train(np.array(model), *data).tolist(), len(data[1])])
        await reader.read()
        return True


class Fleet:
    def __init__(self, server: str, fleet_key: str) -> None:
        self.server = server
        self.fleet_key = fleet_key
        self.random = np.random.default_rng(1)
        self.dropouts = 0

    async def run_device(self, number: int, data: Data) -> None:
        device = muster.aio.Device(
            self.server, id=number, key=muster.device_key(self.fleet_key, number),
            public={"cpu_f": 1 + number % 10, "ram": 2 + 2 * (number % 4)},
            private={"dataset_size": len(data[1])})
        while True:
            async with device.join() as task:
                if self.random.random() < DROPOUT:
                    self.dropouts += 1
                    await task.detach()
                    await asyncio.sleep(3)
                elif not await contribute(task.endpoint, task.proof, data):
                    await task.report(failed=True)


def load_data() -> tuple[list[Data], Data]:
    """Each device's share, of uneven size, and a fifth that is held out for testing."""
    images, labels = load_digits(return_X_y=True)
    images = np.column_stack([images / 16, np.ones(len(images))])
    images, test_images, labels, test_labels = train_test_split(
        images, labels, test_size=0.2, random_state=0, stratify=labels)
    cuts = np.cumsum([8 + number % 13 for number in range(DEVICES)])
    shares = list(zip(np.split(images, cuts), np.split(labels, cuts)))
    return shares[:DEVICES], (test_images, test_labels)


async def run_job(client: muster.aio.Client, name: str, rounds: int, test: Data) -> None:
    trainer = Trainer()
    async with await asyncio.start_server(trainer.serve, "127.0.0.1", 0) as listener:
        endpoint = f"127.0.0.1:{listener.sockets[0].getsockname()[1]}"
        trainer.job = await client.submit(
            name=name, endpoint=endpoint, total_round=rounds, over_selection=1.3,
            confirm="owner", heartbeat_timeout=2, **JOBS[name])
        # An impostor, with a proof that it made up.
        await contribute(endpoint, "01" + secrets.token_hex(64), test)
        await trainer.learn(test)
    print(f"{name}: finished; false proofs turned away: {trainer.turned_away}")


async def run(fleet: Fleet, api: str, rounds: int) -> None:
    shares, test = load_data()

    async def own() -> None:
        async with muster.aio.Client(api) as client:
            await asyncio.gather(*(run_job(client, name, rounds, test) for name in JOBS))

    await run_with_fleet(own(), (fleet.run_device(*each) for each in enumerate(shares)))
    print(f"{len(shares)} devices; dropouts: {fleet.dropouts}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=12, help="of each job (default 12)")
    rounds = parser.parse_args().rounds
    fleet_key = f"1 {secrets.token_hex(32)}"
    with local_server(fleet_key) as server:
        asyncio.run(run(Fleet(server.devices, fleet_key), server.api, rounds))


if __name__ == "__main__":
    main()
