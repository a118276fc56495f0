"""What a seat is given and what it gives back, through musterctl and the Python package."""

import asyncio
import json

import pytest

from harness import PATIENCE, run
from harness.package import muster
from harness.scheduling import MODES, QUICK


@pytest.fixture
def server(musterd):
    return musterd(**QUICK)


def test_each_round_of_training_has_its_own_model(server):
    device = muster.Device(server.address, id=7)
    with muster.Client(server.api.address) as client:
        job = client.submit(name="train", demand=1, endpoint="trainer:1", payload="model-0")
        for keys, given in [({"payload": "model-1"}, ("trainer:1", "model-1")),
                            ({"payload": "model-2", "endpoint": "b:2"}, ("b:2", "model-2")),
                            ({}, ("trainer:1", "model-0"))]:
            round = job.open_round(**keys)
            assert round.info["payload"] == keys.get("payload")
            with device.join(timeout=PATIENCE) as task:
                assert (task.endpoint, task.payload) == given
            assert round.wait() == "done"


@pytest.mark.parametrize("mode", MODES)
def test_of_100_shards_one_always_fails(musterd, mode):
    server = musterd(mode=mode, **QUICK)
    shards = [f"shard-{number}" for number in range(100)]
    runs = []

    async def work(number):
        device = muster.aio.Device(server.address, id=number)
        while True:
            task = await device.join()
            runs.append(task.payload)
            broken = task.payload == "shard-37"
            await task.report(broken, result="bad input" if broken else task.payload.upper())

    async def farm():
        workers = [asyncio.create_task(work(number)) for number in range(1, 26)]
        async with muster.aio.Client(server.api.address) as client:
            job = await client.submit(name="farm", demand=1, reuse=True, max_attempts=3,
                                      skip_failed=True)
            round = await job.open_round(payloads=iter(shards))
            seats = {seat.payload: seat async for seat in round.watch(PATIENCE)}
        for worker in workers:
            worker.cancel()
        await asyncio.gather(*workers, return_exceptions=True)
        return round, seats

    round, seats = asyncio.run(farm())
    assert (round.state, round.info["reported"], round.info["failed"]) == ("done", 99, 1)
    assert sorted(runs) == sorted(shards + ["shard-37"] * 2)
    broken = seats.pop("shard-37")
    assert (broken.seat, broken.state, broken.attempt) == (37, "failed", 3)
    assert (broken.reason, broken.result) == ("failed", "bad input")
    assert [seat.result for seat in seats.values()] == [shard.upper() for shard in seats]
    assert len(seats) == 99

    before = server.api.seats("farm")
    server.crash_and_restart()
    assert server.api.seats("farm") == before
    assert server.ctl("round", "wait", "farm").stdout.endswith("reported 99, failed 1.\n")


def test_a_device_asks_whether_its_work_counted(server):
    with muster.Client(server.api.address) as client:
        job = client.submit(name="judged", demand=1, over_selection=3, confirm="owner")
        round = job.open_round()
        tasks = [muster.Device(server.address, id=id).join(timeout=PATIENCE) for id in (1, 2, 3)]
        with pytest.raises(muster.Error, match="report or leave that first"):
            tasks[0].counted()
        assert all([task.report() for task in tasks])
        with pytest.raises(TimeoutError, match="not decided"):
            tasks[0].counted(timeout=0.1)
        lease = tasks[0].save().partition(":")[2]
        assert server.device(1).ping(lease)["report"] == "pending"
        rejected, accepted, _ = round.seats()
        round.fail(rejected)
        assert tasks[0].counted() is False
        round.confirm(accepted)
        assert [task.counted() for task in tasks] == [False, True, False]


def test_any_bytes_survive_as_a_result_and_stay_text(server):
    results = [bytes(range(256)), "\x1b[2J\"é\n".encode(), b""]
    with muster.Client(server.api.address) as client:
        round = client.submit(name="bytes", demand=4).open_round()
        for number, result in enumerate(results, 1):
            with muster.Device(server.address, id=number).join(timeout=PATIENCE) as task:
                with pytest.raises(ValueError, match="257 bytes, and the most is 256"):
                    task.report(result=bytes(257))
                task.result = result
        device = server.device(9)
        lease = device.join()["lease"]
        refusal = run("musterctl", *device.arguments("report", "--lease", lease, "--result",
                                                     "é" * 129), status=2)
        assert "--result has 258 bytes, and the most is 256" in refusal.stderr
        assert device.report(lease, "--result", "42")["reply"] == "ok"
        server.crash_and_restart()
        assert [seat.result_bytes for seat in round.seats()] == [*results[:2], None, b"42"]
    for command in "seats", "follow":
        lines = server.ctl("round", command, "bytes").stdout.splitlines()
        assert len(lines) == 5 and all(map(str.isprintable, lines))
        assert sum(line.endswith("  42") for line in lines) == 1


@pytest.mark.parametrize("name, saved", [
    ("plain.txt", "a 1\né\n[1, 2]".encode()),
    ("notepad.txt", "\ufeffa 1 \r\n\r\né\r\n[1, 2]\r\n\r\n".encode("utf-16-le")),
    ("excel.CSV", '\ufeffsep=,\r\na 1,\r\n"é",\r\n,\r\n"[1, 2]",\r\n'.encode()),
    ("list.json", json.dumps(["a 1", "é", [1, 2]], indent=2).encode()),
])
def test_a_file_of_payloads_is_read_as_it_was_saved(server, name, saved):
    (server.folder / name).write_bytes(saved)
    server.api.submit("farm", demand=1)
    for _ in range(2):
        opened = server.ctl_json("round", "open", "farm", "--payloads", name, "--endpoint", "e:1")
        assert (opened["number"], opened["demand"], opened["endpoint"]) == (1, 3, "e:1")
    assert [seat["payload"] for seat in server.api.seats("farm")] == ["a 1", "é", "[1, 2]"]
    assert "PAYLOAD" in server.ctl("round", "seats", "farm").stdout


def test_bad_payloads_are_refused_by_their_cause(server):
    server.api.submit("farm", demand=1)
    for saved, cause in [(b"a\n\n" + b"b" * 513, "bad.txt:3: this payload has 513 bytes"),
                         (b" \n", "bad.json has no payloads"),
                         (b"a\ncaf\xe9", "bad.json:2: the byte 0xe9 is not UTF-8"),
                         (b'["a",\n"b",]', "bad.json:2: this is not a list in JSON"),
                         (b'// shards\n["a"]', "bad.json:1: this is not a list in JSON"),
                         (b'{\n"shards": ["a"]}', "bad.txt:1: this is not a list in JSON"),
                         (b"a\n\nb,c\n", "bad.csv: row 3: this row has several cells")]:
        name = cause.replace(":", " ").split()[0]
        (server.folder / name).write_bytes(saved)
        assert cause in server.ctl("round", "open", "farm", "--payloads", name, status=2).stderr
    for body, status, cause in [({"payloads": ["a" * 500] * 17000}, 413, "8388608 bytes"),
                                ({"payloads": [[]] * 5000}, 413, "4096 lists"),
                                ({"payloads": ["a", None]}, 400, "seat 1")]:
        response = server.api.request("PUT", "/v1/jobs/farm/rounds/1", body)
        assert response.status == status and cause in response.text
    assert server.api.job("farm")["round"] is None
