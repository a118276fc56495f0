"""program.py API SERVER plays an owner and devices, with the Python package 0.1.0."""

import asyncio
import sys
from typing import Any, Callable, TypeVar

import muster

API, SERVER = sys.argv[1:]
PATIENCE = 60

E = TypeVar("E", bound=Exception)


def raised(kind: type[E], call: Callable[..., Any], *arguments: object) -> E:
    try:
        call(*arguments)
    except kind as error:
        return error
    raise AssertionError(f"{call} did not raise {kind}")


def blocking(client: muster.Client) -> None:
    job = client.submit(name="blocking", demand=2, endpoint="host:1", payload="model",
                        confirm="owner", runtime="wasm", public_constraint={"ram": 4},
                        private_constraint={"dataset_size": 100})
    assert [each.id for each in client.jobs("idle")] == [client.job("blocking").id] == [job.id]
    assert raised(muster.ApiError, client.job, "absent").status == 404
    round = job.open_round(demand=3)
    assert client.set_plan({job.name: 5}, [("*", [job.name])])["jobs"][0]["score"] == 5
    assert job.explain()["waiting"] and client.plan()["mode"] == "online"

    device = muster.Device([SERVER], id=7, public={"ram": 1}, private={"dataset_size": 200},
                           runtimes=["wasm"], speed=2)
    device.update(public={"ram": 8})
    task = device.join(PATIENCE, stay=600)
    assert (task.job, task.round, task.seat, task.attempt, task.gang, task.rank, task.gang_size,
            task.endpoint, task.payload) == (job.id, 1, 0, 1, 0, 0, 1, "host:1", "model")
    claim = job.verify(task.proof)
    assert claim == muster.verify(task.proof, job.key()) == muster.Claim(device.id, job.id, 1, 0, 1)
    raised(muster.InvalidProof, job.verify, "01")
    saved = task.save()
    task.detach()
    with device.resume(saved) as task:
        task.check()
        assert task.time_left > 0 and task.lost is None
    assert task.reported and device.speed > 0

    seat = next(round.reports(PATIENCE))
    assert (seat.job, seat.round, seat.seat, seat.attempt, seat.device, seat.state, seat.gang,
            seat.rank, seat.confirmed) == (job.id, 1, 0, 1, device.id, "reported", 0, 0, False)
    assert seat.took is not None and next(round.watch(PATIENCE)) == seat == round.seats()[0]
    round.confirm(seat)

    other = muster.Device(SERVER, id=8, public={"ram": 8}, private={"dataset_size": 200},
                          runtimes=["wasm"])
    task = other.join(timeout=PATIENCE)
    round.fail(job.verify(task.proof))
    assert not task.report() and task.lost
    assert raised(muster.TaskLost, other.resume, task.save()).reason == task.lost

    round.resize(2)
    round.seal()
    round.refresh()
    assert (round.number, round.info["confirmed"], round.info["sealed"]) == (1, 1, True)
    round.end()
    assert round.wait("closed", PATIENCE) == job.round(1).state == "ended"
    assert client.stats()["reports"] > 0 and client.supply("@ram:[4 +inf]")["condition"]
    job.finish()
    assert job.info["state"] == "finished"


async def asynchronous() -> None:
    async with muster.aio.Client(API, patience=PATIENCE) as client:
        job = await client.submit(name="asynchronous", demand=1, total_round=2)
        device = muster.aio.Device(SERVER, id="00000000-0000-0000-0000-000000000009")
        async for round in job.rounds():
            async with device.join(PATIENCE) as task:
                assert task.round == round.number
            assert [seat.device async for seat in round.reports(PATIENCE)] == [device.id]
            assert await round.wait() == "done"


assert muster.device_key("1 " + "5a" * 32, 7) == (
    "013212b5f395828f403e5d2dde6e61de8fab2c06b7d90f51ac"
    "6d6f4d05370e659ca8e60cb31ef69f7cdee9a646b4210fe9")
with muster.Client(API, token=None, cacert=None) as owner:
    blocking(owner)
asyncio.run(asynchronous())
