"""A round and its seats, for asyncio."""

import base64
import math
import time
from dataclasses import dataclass
from typing import AsyncGenerator, Literal
from uuid import UUID

from ._api import HOLD, Api, Json
from ._keys import Claim

RoundState = Literal["open", "done", "failed", "ended"]
Until = Literal["closed", "filled"]


@dataclass(frozen=True)
class Seat:
    """A seat at one moment. `took` is the task's time in seconds, once it is reported.

    `payload` is the seat's own, in a round with payloads. `result` is what its latest attempt
    reported, as text, and `result_bytes` the same exactly. `reason` is why that attempt was lost.
    """

    job: int
    round: int
    seat: int
    attempt: int
    device: UUID | None
    state: Literal["free", "binding", "held", "running", "reported", "failed"]
    gang: int
    rank: int
    confirmed: bool
    took: float | None
    payload: str | None = None
    result: str | None = None
    result_bytes: bytes | None = None
    reason: str | None = None


class _Limit:
    """Cuts a long wait into requests."""

    def __init__(self, timeout: float | None) -> None:
        self._until = time.monotonic() + (math.inf if timeout is None else timeout)

    def hold(self) -> str:
        return f"{int(1000 * min(max(self._until - time.monotonic(), 0), HOLD))}ms"

    def check(self, complaint: str) -> None:
        if time.monotonic() >= self._until:
            raise TimeoutError(complaint)


class Round:
    """`info` is the API's JSON of the round, as of the latest call."""

    def __init__(self, api: Api, job_path: str, info: Json) -> None:
        self.info = info
        self.number: int = info["number"]
        self._api = api
        self._path = f"{job_path}/rounds/{self.number}"

    def __repr__(self) -> str:
        return f"<Round {self.number} of job {self.info['job']}: {self.state}>"

    @property
    def state(self) -> RoundState:
        state: RoundState = self.info["state"]
        return state

    async def refresh(self) -> None:
        self.info = await self._api.call("GET", self._path)

    async def wait(self, until: Until = "closed", timeout: float | None = None) -> RoundState:
        """Returns its state once it is closed, or filled. Raises TimeoutError."""
        limit = _Limit(timeout)
        while True:
            self.info = await self._api.call("GET", self._path, wait=until, timeout=limit.hold())
            if self.state != "open" or (until == "filled" and self.info["filled"]):
                return self.state
            limit.check(f"round {self.number} is not {until} yet")

    async def seats(self) -> list[Seat]:
        return [self._seat(seat) async for seat in self._api.pages(f"{self._path}/seats", "seats")]

    async def watch(self, timeout: float | None = None) -> AsyncGenerator[Seat, None]:
        """Yields each seat as it changes, from the round's start until it closes.

        A state that passes between two looks is skipped. Raises TimeoutError.
        """
        limit = _Limit(timeout)
        known: dict[int, Seat] = {}
        cursor = None
        while True:
            page = await self._api.call("GET", f"{self._path}/changes", after=cursor,
                                        timeout=limit.hold())
            self.info, cursor = page["round"], page["cursor"]
            for seat in map(self._seat, page["seats"]):
                # After a restart the server lists every seat again.
                if known.get(seat.seat) != seat:
                    known[seat.seat] = seat
                    yield seat
            if page["round"]["state"] != "open" and not page["more"]:
                return
            limit.check(f"round {self.number} is not closed yet")

    async def reports(self, timeout: float | None = None) -> AsyncGenerator[Seat, None]:
        """Yields each attempt once, as it is reported, until the round closes."""
        seen = set()
        async for seat in self.watch(timeout):
            if seat.state == "reported" and (seat.seat, seat.attempt) not in seen:
                seen.add((seat.seat, seat.attempt))
                yield seat

    async def confirm(self, seat: Seat | Claim) -> None:
        """Has that attempt count, under `confirm: owner`. ApiError 409: it has lost its seat."""
        await self._judge(seat, False)

    async def fail(self, seat: Seat | Claim) -> None:
        """Takes the seat from that attempt, to be filled again."""
        await self._judge(seat, True)

    async def resize(self, demand: int) -> None:
        self.info = await self._api.call("PATCH", self._path, {"demand": demand})

    async def seal(self) -> None:
        """Gives no more seats. Leases run on, and the round stays open."""
        self.info = await self._api.call("PATCH", self._path, {"sealed": True})

    async def end(self) -> None:
        """Closes it, and ends its leases."""
        self.info = await self._api.call("DELETE", self._path)

    def _seat(self, info: Json) -> Seat:
        result, encoded = info.get("result"), info.get("result_base64")
        exact = base64.b64decode(encoded) if encoded else result and result.encode()
        return Seat(self.info["job"], self.number, info["seat"], info["attempt"],
                    info["device"] and UUID(info["device"]), info["state"], info["gang"],
                    info["rank"], info["confirmed"], info["took"], info.get("payload"), result,
                    exact, info.get("reason"))

    async def _judge(self, seat: Seat | Claim, failed: bool) -> None:
        if (seat.job, seat.round) != (self.info["job"], self.number):
            raise ValueError(f"that is a seat in round {seat.round} of job {seat.job}, "
                             f"not in round {self.number} of job {self.info['job']}")
        await self._api.call("PUT", f"{self._path}/seats/{seat.seat}",
                             {"attempt": seat.attempt, "failed": failed})
