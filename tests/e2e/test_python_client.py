"""The Python client against the real server, with the Python device as its fleet."""

import asyncio
import multiprocessing
import threading
from uuid import UUID

import pytest

from harness import PATIENCE, free_port
from harness.certificate import Certificate
from harness.package import muster


@pytest.fixture
def server(musterd):
    return musterd(pacing={"wanted": 0.05, "idle": 0.1})


@pytest.fixture
def client(server):
    with muster.Client(server.api.address) as opened:
        yield opened


def join(server, number):
    return muster.Device(server.address, id=number).join(PATIENCE)


@pytest.mark.parametrize("auto", [False, True])
def test_rounds_come_in_turn_until_the_job_finishes(server, client, auto):
    job = client.submit(name="key.board", demand=1, total_round=3, auto=auto)
    assert next(job.rounds()).number == 1
    # As an owner that has restarted.
    job = client.submit(name="key.board", demand=1, total_round=3, auto=auto)
    numbers = []
    for round in job.rounds():
        with pytest.raises(TimeoutError, match="not filled yet"):
            round.wait("filled", timeout=0.01)
        with join(server, 7):
            assert round.wait("filled") == "open"
        assert round.wait() == "done"
        numbers.append(round.number)
    assert numbers == [1, 2, 3] and job.info["state"] == "finished"
    assert list(job.rounds()) == [] and job.round(2).state == "done"


def test_seats_and_reports_come_as_they_happen_and_once_across_a_restart(server, client):
    round = client.submit(name="keyboard", demand=2).open_round()
    changes, reports = round.watch(PATIENCE), round.reports(PATIENCE)

    def change():
        seat = next(changes)
        return seat.seat, seat.attempt, seat.state, seat.device and seat.device.int

    first = join(server, 1)
    assert change() == (0, 1, "running", 1)
    first.report(failed=True)
    assert change() == (0, 1, "free", None)
    join(server, 2).report()
    assert change() == (0, 2, "reported", 2)
    assert next(reports).device == UUID(int=2)

    server.kill()
    restart = threading.Timer(0.2, server.start)
    restart.start()
    assert client.job("keyboard").info["state"] == "active"
    restart.join()
    join(server, 3).report()
    assert change() == (1, 1, "reported", 3)
    assert [seat.device.int for seat in reports] == [3]
    assert list(changes) == [] and round.state == "done"
    assert [seat.took > 0 for seat in round.seats()] == [True, True]


def test_an_owner_checks_proofs_and_judges_seats(server, client):
    job = client.submit(name="keyboard", demand=1, confirm="owner", heartbeat_timeout=2)
    round = job.open_round()
    with join(server, 1) as task:
        cheat = job.verify(task.proof)
    assert cheat == muster.Claim(UUID(int=1), job.id, 1, 0, 1)
    with pytest.raises(muster.InvalidProof):
        client.submit(name="other", demand=1).verify(task.proof)
    round.fail(next(round.reports(PATIENCE)))

    with join(server, 2) as task:
        round.fail(cheat)
        with pytest.raises(muster.ApiError, match="has lost seat") as refusal:
            round.confirm(cheat)
        assert refusal.value.status == 409
        round.confirm(muster.verify(task.proof, job.key()))
        assert round.wait(timeout=PATIENCE) == "done"
    assert task.reported and task.lost is None
    with pytest.raises(ValueError, match="not in round 2"):
        job.open_round().confirm(cheat)


def test_rounds_are_steered_and_lists_are_whole(client):
    job = client.submit(name="keyboard", demand=5)
    round = job.open_round(demand=2)
    assert round.info["seats"] == 2
    round.resize(1500)
    assert [seat.seat for seat in round.seats()] == list(range(1500))
    assert job.explain()["waiting"] and client.plan()["jobs"][0]["name"] == "keyboard"
    assert client.plan(limit=1, start=1)["jobs"] == []
    with pytest.raises(TimeoutError):
        list(round.watch(timeout=0.01))
    round.seal()
    assert round.info["sealed"] and round.state == "open"
    round.end()
    assert round.state == "ended" and [each.name for each in client.jobs("idle")] == ["keyboard"]
    job.finish()
    assert client.jobs("idle") == [] and client.stats()["rounds"]["ended"] == 1
    assert client.supply("@ram:[4 +inf]")["condition"] == "@ram:[4 +inf]"


def test_errors_name_their_cause(client):
    with pytest.raises(muster.ApiError, match="demand") as refusal:
        client.submit(name="keyboard", demnad=1)
    assert refusal.value.status == 400
    for name in ("..", "a/rounds", "a?b"):
        with pytest.raises(muster.ApiError, match="there is no job"):
            client.job(name)
    address = f"127.0.0.1:{free_port()}"
    with pytest.raises(muster.ApiError, match=f"no answer from musterd at http://{address}"):
        muster.Client(address).stats()


def test_tokens_and_tls_under_asyncio(musterd, tmp_path, monkeypatch):
    token, tokens = "t" * 20, tmp_path / "tokens"
    tokens.touch(mode=0o600)
    tokens.write_text(f"tenant:research {token}\n")
    certificate = Certificate(tmp_path / "server").config
    server = musterd(auth={"api_tokens": str(tokens)}, api_tls=certificate)
    monkeypatch.setenv("MUSTER_API", f"https://{server.api.address}")
    monkeypatch.setenv("MUSTER_TOKEN", token)
    monkeypatch.delenv("MUSTER_CACERT", raising=False)

    async def submit(**options):
        async with muster.aio.Client(**options) as client:
            return (await client.submit(name="keyboard", demand=1)).info["tenant"]

    assert asyncio.run(submit(cacert=certificate["certificate"])) == "research"
    with pytest.raises(muster.ApiError, match="token"):
        asyncio.run(submit(cacert=certificate["certificate"], token="u" * 20))
    with pytest.raises(muster.ApiError, match="CERTIFICATE_VERIFY_FAILED"):
        asyncio.run(submit())


def test_a_forked_child_gets_a_thread_of_its_own(server, client):
    round = client.submit(name="keyboard", demand=1).open_round()
    child = multiprocessing.get_context("fork").Process(target=lambda: join(server, 7).report())
    child.start()
    try:
        assert round.wait(timeout=PATIENCE) == "done"
    finally:
        child.kill()
        child.join()
