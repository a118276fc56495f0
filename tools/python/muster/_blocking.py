"""The blocking classes. Each call is that of the same name in muster.aio."""

from types import TracebackType
from typing import Any, Iterable, Iterator, Mapping, Sequence
from uuid import UUID

from . import _client, _round, _task
from ._api import Json
from ._client import Groups, JobState, Moment, Order
from ._device import BaseDevice
from ._http import File
from ._keys import Claim
from ._loop import iterate, run
from ._round import RoundState, Seat, Until
from ._task import PATIENCE


class Task(_task.Assignment):
    """A thread keeps its lease alive until it is reported, left, detached or lost.

    As a context manager it reports done at the end, or failed on an exception.
    """

    def __init__(self, task: _task.Task) -> None:
        super().__init__(task._assign)
        self._task = task

    @property
    def lost(self) -> str | None:
        """Why the server took the seat away, if it has."""
        return self._task.lost

    @property
    def reported(self) -> bool:
        """Whether the server has stored the report."""
        return self._task.reported

    @property
    def result(self) -> str | bytes | None:
        """What the report will carry to the job's owner: up to 256 bytes."""
        return self._task.result

    @result.setter
    def result(self, result: str | bytes | None) -> None:
        self._task.result = result

    @property
    def time_left(self) -> float:
        """Seconds until the lease runs out."""
        return self._task.time_left

    def check(self) -> None:
        """Raises TaskLost if the seat was taken away. Call it between steps of long work."""
        self._task.check()

    def report(self, failed: bool = False, timeout: float | None = PATIENCE, *,
               result: str | bytes | None = None) -> bool:
        """Ends the task. Returns whether the report was stored; if not, `lost` says why."""
        return run(self._task.report(failed, timeout, result=result))

    def counted(self, timeout: float | None = PATIENCE) -> bool | None:
        """Once the task has ended: waits until it is decided whether its work counts.

        None means that the server cannot tell. Raises TimeoutError.
        """
        return run(self._task.counted(timeout))

    def leave(self, timeout: float | None = PATIENCE) -> None:
        """Gives the seat back."""
        run(self._task.leave(timeout))

    def detach(self) -> None:
        """Stops keeping the lease alive and tells the server nothing, so that it can be resumed."""
        run(self._task.detach())

    def __enter__(self) -> "Task":
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None,
                 trace: TracebackType | None) -> None:
        run(self._task.__aexit__(kind, error, trace))


class Device(BaseDevice):
    __doc__ = BaseDevice.__doc__

    def join(self, timeout: float | None = None, *, stay: float | None = None) -> Task:
        """Seeks a task. Raises TimeoutError or Refused.

        `stay` is for how long the device expects to be reachable: by default, the timeout.
        """
        return Task(run(self._join(timeout, stay)))

    def resume(self, saved: str, timeout: float | None = PATIENCE) -> Task:
        """Takes up a task from Task.save(). Raises TaskLost, TimeoutError or Refused."""
        return Task(run(self._resume(saved, timeout)))


class Round:
    def __init__(self, round: _round.Round) -> None:
        self.number = round.number
        self._round = round

    def __repr__(self) -> str:
        return repr(self._round)

    @property
    def info(self) -> Json:
        """The API's JSON of the round, as of the latest call."""
        return self._round.info

    @property
    def state(self) -> RoundState:
        return self._round.state

    def refresh(self) -> None:
        run(self._round.refresh())

    def wait(self, until: Until = "closed", timeout: float | None = None) -> RoundState:
        """Returns its state once it is closed, or filled. Raises TimeoutError."""
        return run(self._round.wait(until, timeout))

    def seats(self) -> list[Seat]:
        return run(self._round.seats())

    def watch(self, timeout: float | None = None) -> Iterator[Seat]:
        """Yields each seat as it changes, from the round's start until it closes."""
        return iterate(self._round.watch(timeout))

    def reports(self, timeout: float | None = None) -> Iterator[Seat]:
        """Yields each attempt once, as it is reported, until the round closes."""
        return iterate(self._round.reports(timeout))

    def confirm(self, seat: Seat | Claim) -> None:
        """Has that attempt count, under `confirm: owner`. ApiError 409: it has lost its seat."""
        run(self._round.confirm(seat))

    def fail(self, seat: Seat | Claim) -> None:
        """Takes the seat from that attempt, to be filled again."""
        run(self._round.fail(seat))

    def resize(self, demand: int) -> None:
        run(self._round.resize(demand))

    def seal(self) -> None:
        """Gives no more seats. Leases run on, and the round stays open."""
        run(self._round.seal())

    def end(self) -> None:
        """Closes it, and ends its leases."""
        run(self._round.end())


class Job:
    def __init__(self, job: _client.Job) -> None:
        self.id = job.id
        self.name = job.name
        self._job = job

    def __repr__(self) -> str:
        return repr(self._job)

    @property
    def info(self) -> Json:
        """The API's JSON of the job, as of the latest refresh() or change."""
        return self._job.info

    def refresh(self) -> None:
        run(self._job.refresh())

    def rounds(self) -> Iterator[Round]:
        """Opens each round once the last has closed, starting with one that is open."""
        return map(Round, iterate(self._job.rounds()))

    def open_round(self, demand: int | None = None, *, payload: str | None = None,
                   endpoint: str | None = None, payloads: Iterable[str] | None = None) -> Round:
        """Opens the next round. What is not given is the job's.

        `payloads` has one for each seat, in the seats' order, and sets the demand.
        """
        return Round(run(self._job.open_round(demand, payload=payload, endpoint=endpoint,
                                              payloads=payloads)))

    def round(self, number: int) -> Round:
        return Round(run(self._job.round(number)))

    def key(self) -> str:
        """For muster.verify(), on a server that does not reach the API. It is as last seen."""
        return run(self._job.key())

    def rotate_key(self, key: str | None = None) -> str:
        """Has proofs signed with `key` from now on, by default a random one, and returns it."""
        return run(self._job.rotate_key(key))

    def verify(self, proof: str) -> Claim:
        """The device and seat that a proof stands for, of any round. Raises InvalidProof."""
        return run(self._job.verify(proof))

    def participants(self) -> Iterator[Json]:
        """The devices that have served its series, with how often and when."""
        return iterate(self._job.participants())

    def explain(self) -> Json:
        """Why it waits."""
        return run(self._job.explain())

    def finish(self) -> None:
        """Also ends its open round."""
        run(self._job.finish())

    def update(self, **keys: Any) -> None:
        """Changes keys of a job file, all or none. None gives a key its default."""
        run(self._job.update(**keys))

    def pause(self) -> None:
        """Gives no new seats. Leases run on."""
        run(self._job.pause())

    def resume(self) -> None:
        """Also starts the count for max_failures again."""
        run(self._job.resume())

    def delete(self) -> None:
        """Finishes it, and frees its name."""
        run(self._job.delete())


class Client:
    __doc__ = _client.Client.__doc__

    def __init__(self, api: str | None = None, *, token: str | None = None,
                 cacert: File | None = None, patience: float = _client.PATIENCE) -> None:
        self._client = _client.Client(api, token=token, cacert=cacert, patience=patience)

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        run(self._client.close())

    def submit(self, **spec: Any) -> Job:
        """Takes the keys of a job file. Submitting the same job again gives that job."""
        return Job(run(self._client.submit(**spec)))

    def apply(self, **spec: Any) -> Job:
        """Submits the job, or updates the one of that name to be just this, but for a pause."""
        return Job(run(self._client.apply(**spec)))

    def job(self, name: str) -> Job:
        return Job(run(self._client.job(name)))

    def jobs(self, state: JobState | None = None) -> list[Job]:
        return [Job(job) for job in run(self._client.jobs(state))]

    def series(self, name: str, tenant: str | None = None) -> Json:
        return run(self._client.series(name, tenant))

    def delete_series(self, name: str, tenant: str | None = None) -> None:
        """Forgets who has served it. ApiError 409: an unfinished job relies on it."""
        run(self._client.delete_series(name, tenant))

    def supply(self, condition: str = "*") -> Json:
        return run(self._client.supply(condition))

    def stats(self) -> Json:
        return run(self._client.stats())

    def offenders(self, kind: str | None = None, limit: int | None = None) -> list[Json]:
        """The devices that misbehave most, worst first. It needs an admin's token."""
        return run(self._client.offenders(kind, limit))

    def device(self, id: int | str | UUID, attributes: Mapping[str, float | str] | None = None,
               runtimes: Sequence[str] | None = None) -> Json:
        """What is known of a device, and in "jobs" why each open job is or is not offered to it.

        Without `attributes` it is judged by its last known. It needs an admin's token.
        """
        return run(self._client.device(id, attributes, runtimes))

    def drain(self, wait: bool = False, timeout: float | None = None) -> Json:
        """Has the server that is reached make no new offers. It needs an admin's token.

        `wait` waits until no offer is out and no holder is served there, or raises TimeoutError.
        """
        return run(self._client.drain(wait, timeout))

    def undrain(self) -> Json:
        return run(self._client.undrain())

    def rotate_secret(self) -> Json:
        return run(self._client.rotate_secret())

    def audit(self, *, job: str | None = None, series: str | None = None,
              device: UUID | int | str | None = None, node: str | None = None,
              tenant: str | None = None, token: str | None = None, action: str | None = None,
              since: Moment | None = None, before: Moment | None = None, order: Order = "newest",
              start: int | None = None) -> Iterator[Json]:
        """Who changed what, fetched a page at a time. `token` is a token's name, and `start` the
        id of an entry."""
        return iterate(self._client.audit(
            job=job, series=series, device=device, node=node, tenant=tenant, token=token,
            action=action, since=since, before=before, order=order, start=start))

    def plan(self, limit: int | None = None, start: int | None = None) -> Json:
        return run(self._client.plan(limit, start))

    def set_plan(self, scores: Mapping[str, float] | None = None, groups: Groups = ()) -> Json:
        """Tells the `external` policy the jobs' scores by name, and the groups."""
        return run(self._client.set_plan(scores, groups))
