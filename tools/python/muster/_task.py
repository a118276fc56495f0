"""A seat in a device's hands, for asyncio."""

import asyncio
import contextlib
import math
from types import TracebackType
from typing import Callable

from . import _wire
from ._errors import Refused, TaskLost
from ._profile import Profile
from ._session import PING_SHARE, Session, back_off, jitter
from ._waiting import now, sleep, stop, within
from ._wire import Type

PATIENCE = 60.0

# For a last word from a program that is being stopped.
FAREWELL = 2.0

# Even with no heartbeat to keep, a device should learn that its round has closed.
PING_PERIOD_MAX = 30.0

# A device that waits for its work to count asks less often as time passes.
ASKING_PAUSE_MIN = 0.2
ASKING_PAUSE_MAX = 10.0

SAVED_PREFIX = "muster-task-1:"


def stay_ms(until: float) -> int:
    return int(min(max(until - now(), 0) * 1000, _wire.FOREVER))


def _encode_result(result: str | bytes | None) -> bytes:
    if not isinstance(result, (str, bytes, type(None))):
        raise TypeError(f"a result is a str or bytes, not {type(result).__name__}")
    encoded = result.encode() if isinstance(result, str) else result or b""
    if len(encoded) > _wire.RESULT_MAX:
        raise ValueError(f"the result has {len(encoded)} bytes, and the most is {_wire.RESULT_MAX}")
    return encoded


class Assignment:
    """What a device was told of its task."""

    def __init__(self, assign: _wire.Assign) -> None:
        self._assign = assign
        self.job = assign.job
        self.round = assign.round
        self.seat = assign.seat
        self.attempt = assign.attempt
        self.gang = assign.gang
        self.rank = assign.rank
        self.gang_size = assign.gang_size
        self.endpoint = assign.endpoint.decode(errors="replace")
        self.payload = assign.payload.decode(errors="replace")
        self.proof = assign.proof.hex()

    def __repr__(self) -> str:
        return (f"<Task job={self.job} round={self.round} seat={self.seat} "
                f"attempt={self.attempt}>")

    def save(self) -> str:
        """A text for Device.resume(), after the app restarts. It is a secret."""
        return SAVED_PREFIX + self._assign.lease.hex()


class Task(Assignment):
    """Keeps its lease alive until it is reported, left, detached or lost.

    As a context manager it reports done at the end, or failed on an exception.
    """

    def __init__(self, assign: _wire.Assign, session: Session, profile: Profile, *,
                 resumed: bool, stays_until: float, release: Callable[[], None],
                 claim: Callable[[], object] = lambda: None) -> None:
        super().__init__(assign)
        self.lost: str | None = None  # why the server took the seat away
        self.reported = False  # whether the server has stored the report
        self._result: str | bytes | None = None
        self._session = session
        self._profile = profile
        self._started = None if resumed else now()
        self._stays_until = stays_until
        self._claim = claim
        self._release = release
        self._deadline = session.asked_at + assign.time_left / 1000
        self._heartbeat = assign.heartbeat_timeout / 1000 or math.inf
        self._over = asyncio.Event()
        self._pinging = asyncio.create_task(self._keep_alive())

    @property
    def time_left(self) -> float:
        """Seconds until the lease runs out."""
        return max(self._deadline - now(), 0)

    @property
    def result(self) -> str | bytes | None:
        """What the report will carry to the job's owner: up to 256 bytes."""
        return self._result

    @result.setter
    def result(self, result: str | bytes | None) -> None:
        _encode_result(result)
        self._result = result

    def check(self) -> None:
        """Raises TaskLost if the seat was taken away. Call it between steps of long work."""
        if self.lost is not None:
            raise TaskLost(self.lost)

    async def wait_lost(self) -> str | None:
        """Waits until the task is over, and returns `lost`."""
        await self._over.wait()
        return self.lost

    async def report(self, failed: bool = False, timeout: float | None = PATIENCE, *,
                     result: str | bytes | None = None) -> bool:
        """Ends the task. Returns whether the report was stored; if not, `lost` says why.

        After TimeoutError the device is free, and Device.resume() can try again.
        """
        if result is not None:
            self.result = result
        took = 0 if self._started is None else max(int((now() - self._started) * 1e3), 1)
        await self._end(Type.REPORT, timeout, lambda: _wire.report(
            self._assign.lease, failed, min(took, _wire.FOREVER), stay_ms(self._stays_until),
            _encode_result(self._result)))
        return self.reported

    async def counted(self, timeout: float | None = PATIENCE) -> bool | None:
        """Once the task has ended: waits until it is decided whether its work counts.

        Under `confirm: owner`, a stored report does not count yet. None means that the server
        cannot tell, as it may not a minute after the round. Ask before the device joins again.
        Raises TimeoutError or Refused.
        """
        self._claim()
        try:
            gone = await within(timeout, self._ask_until_decided())
        except TimeoutError:
            raise TimeoutError(f"it was not decided within {timeout:g} s whether the work "
                               "counts") from None
        finally:
            self._release()
            await self._session.link.close()
        if gone.reason == "reported":
            return {"counted": True, "discarded": False}.get(gone.report_state)
        return None if gone.reason == "unknown" else False

    async def leave(self, timeout: float | None = PATIENCE) -> None:
        """Gives the seat back."""
        await self._end(Type.LEAVE, timeout, lambda: self._assign.lease)

    async def detach(self) -> None:
        """Stops keeping the lease alive and tells the server nothing, so that it can be resumed."""
        await stop(self._pinging)
        await self._finish()

    async def __aenter__(self) -> "Task":
        return self

    async def __aexit__(self, kind: type[BaseException] | None, error: BaseException | None,
                        trace: TracebackType | None) -> None:
        if error is None:
            await self.report()
            return
        with contextlib.suppress(TimeoutError):
            await self.report(True, PATIENCE if isinstance(error, Exception) else FAREWELL)

    async def _await_end(self) -> None:
        """Waits until the server has taken the seat, or its owner has confirmed it."""
        await asyncio.wait([self._pinging])

    async def _ask_until_decided(self) -> _wire.Gone:
        began = now()
        while True:
            reply = await self._session.ask(Type.PING, lambda: self._assign.lease)
            if isinstance(reply, _wire.Gone) and reply.report_state != "pending":
                return reply
            pause = (now() - began) / 4
            await sleep(jitter(min(max(pause, ASKING_PAUSE_MIN), ASKING_PAUSE_MAX)))

    async def _finish(self) -> None:
        if self._over.is_set():
            return
        try:
            await self._session.link.close()
        finally:
            self._release()
            self._over.set()

    async def _ask(self, type: Type, body: Callable[[], bytes]) -> _wire.Reply:
        try:
            return await self._session.ask(type, body, heartbeat=self._heartbeat)
        except Refused as refusal:
            return _wire.Gone(refusal.reason)

    async def _end(self, type: Type, timeout: float | None, body: Callable[[], bytes]) -> None:
        try:
            await stop(self._pinging)
            if self._over.is_set() or self.lost is not None:
                return
            reply = await within(timeout, self._ask(type, body))
            if isinstance(reply, _wire.Gone):
                self.lost = reply.reason
            elif isinstance(reply, _wire.Ok) and type == Type.REPORT:
                self.reported = True
                self._session.reported, self._session.reported_at = self._assign.lease, now()
                self._profile.learn_speed(reply.speed)
        except TimeoutError:
            raise TimeoutError(f"the server did not acknowledge the {type.name} "
                               f"within {timeout:g} s") from None
        finally:
            await self._finish()

    async def _keep_alive(self) -> None:
        period = min(self._heartbeat * PING_SHARE, PING_PERIOD_MAX)
        while True:
            # Soon after the deadline, find out whether the task is over.
            await sleep(min(jitter(period), self.time_left + back_off(0)))
            reply = await self._ask(Type.PING, lambda: self._assign.lease)
            if isinstance(reply, _wire.Gone):
                break
            if isinstance(reply, _wire.Assign):
                self._deadline = self._session.asked_at + reply.time_left / 1000
        # An owner that confirms the seat reports it for the device, which is no loss.
        if reply.reason != "reported":
            self.lost = reply.reason
            await self._finish()
