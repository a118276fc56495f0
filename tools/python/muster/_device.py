"""The device's side, for asyncio."""

import contextlib
import math
import re
from types import TracebackType
from typing import Any, Callable, Coroutine, Generator, Iterable, Mapping, Sequence

from . import _wire
from ._constraint import is_met
from ._errors import Error, Refused, TaskLost
from ._http import File
from ._keys import DeviceId, Key, parse_id
from ._link import Link
from ._profile import Profile
from ._session import Session, jitter, obey
from ._task import FAREWELL, PATIENCE, SAVED_PREFIX, Task, stay_ms
from ._values import Attribute
from ._waiting import now, sleep, within
from ._wire import Type

MISSED_PAUSE = 0.1

# For so long after a report, a cluster's node that is behind may assign the same lease again.
STALE_LEASE = 10

# The sizes that save a RETRY.
LIST_REQUEST_SIZE = 576
CHECKIN_SIZE = 80


class Joining:
    """A task to come: await it, or use it in `async with`."""

    def __init__(self, begin: Callable[[], Coroutine[Any, Any, Task]]) -> None:
        self._begin = begin

    def __await__(self) -> Generator[Any, None, Task]:
        return self._begin().__await__()

    async def __aenter__(self) -> Task:
        self._task = await self
        return self._task

    async def __aexit__(self, kind: type[BaseException] | None, error: BaseException | None,
                        trace: TracebackType | None) -> None:
        await self._task.__aexit__(kind, error, trace)


class BaseDevice:
    """`server` is HOST[:PORT], or a list of them to try in turn. `http` is the URL of the server's
    `listen_http`, for when UDP gets no answer, and `cacert` the certificates to trust there.
    `key` is for a server that authenticates, and `speed` an earlier run's `device.speed`. With
    `encrypt`, which needs the key, no request or reply travels in the clear.

    An attribute is a number, a list of tags, or a text. A text is read as the type that is asked
    for, so "3.10" may be a version and "arm64-v8a,x86" tags.

    A device has one task at a time, and holds a socket only while it seeks or has one.
    """

    def __init__(self, server: str | Sequence[str], *, id: DeviceId,
                 public: Mapping[str, Attribute] | None = None,
                 private: Mapping[str, Attribute] | None = None, runtimes: Iterable[str] = (),
                 key: str | None = None, http: str | None = None, cacert: File | None = None,
                 speed: float = 0, encrypt: bool = False) -> None:
        if encrypt and key is None:
            raise ValueError("encrypt=True needs the device's key")
        self.id = parse_id(id)
        self._profile = Profile(public or {}, private or {}, runtimes, speed)
        self._link = Link([server] if isinstance(server, str) else server, http, cacert)
        self._session = Session(self._link, self.id, None if key is None else Key.parse(key),
                                encrypt)
        self._busy = False
        # What must be given back if the search is called off.
        self._accepting: _wire.Entry | None = None
        self._lease = _wire.NO_LEASE

    @property
    def speed(self) -> float:
        """A running mean of what the server made of its reports: 1 is typical, 0 unknown."""
        return self._profile.speed

    def update(self, *, public: Mapping[str, Attribute] | None = None,
               private: Mapping[str, Attribute] | None = None, key: str | None = None) -> None:
        """Sets these attributes, or a new key, for all that it sends from now on."""
        parsed = self._session.key if key is None else Key.parse(key)
        self._profile.update(public or {}, private or {})
        self._session.key = parsed

    async def _join(self, timeout: float | None, stay: float | None) -> Task:
        began = self._claim()
        stay = stay if stay is not None else timeout
        stays_until = math.inf if stay is None else began + stay
        try:
            assign = await within(timeout, self._seek(stays_until))
        except BaseException as error:
            await self._give_up(error, began, self._session.heard_at >= began)
            raise
        return Task(assign, self._session, self._profile, resumed=False, stays_until=stays_until,
                    claim=self._claim, release=self._release)

    async def _resume(self, saved: str, timeout: float | None) -> Task:
        if not (match := re.fullmatch(SAVED_PREFIX + "([0-9a-f]{32})", saved.strip())):
            raise ValueError("this is not a text that Task.save() gave")
        began = self._claim()
        try:
            assign = await within(timeout, self._ask_after(bytes.fromhex(match[1])))
        except BaseException as error:
            await self._give_up(error, began, False)
            raise
        return Task(assign, self._session, self._profile, resumed=True, stays_until=math.inf,
                    claim=self._claim, release=self._release)

    def _claim(self) -> float:
        if self._busy:
            raise Error("the device has a task or is seeking one; report or leave that first")
        self._busy = True
        self._accepting, self._lease = None, _wire.NO_LEASE
        self._link.prefer_udp()
        return now()

    def _release(self) -> None:
        self._busy = False

    async def _give_up(self, error: BaseException, began: float, withdraw: bool) -> None:
        if isinstance(error, TimeoutError):
            silent = self._session.heard_at < began
            cause = "the server did not answer" if silent else "no task came"
            trouble = f" ({self._link.trouble})" if self._link.trouble else ""
            error.args = (f"{cause} within {now() - began:.1f} s{trouble}",)
        try:
            if withdraw and not isinstance(error, Refused):
                with contextlib.suppress(TimeoutError, Refused):
                    await within(FAREWELL, self._withdraw())
        finally:
            self._release()
            await self._link.close()

    async def _withdraw(self) -> None:
        # An ACCEPT may have won a seat, which only its reply lets the device give back.
        if self._accepting is not None:
            await self._accept(self._accepting)
        await self._session.ask(Type.LEAVE, lambda: self._lease)

    def _encode_profile(self) -> bytes:
        return self._profile.encode(self._session.attribute_list, self._session.attributes)

    async def _check_in(self, cursor: int, stays_until: float) -> _wire.Reply:
        pad_to = CHECKIN_SIZE + (_wire.MAC_SIZE if self._session.key else 0)
        if cursor != 0 or self._session.attribute_list == 0:
            pad_to = _wire.DATAGRAM_MAX if cursor != 0 else LIST_REQUEST_SIZE
        pad_to += _wire.NONCE_SIZE if self._session.encrypts else 0
        return await self._session.ask(Type.CHECKIN, lambda: _wire.checkin(
            cursor, stay_ms(stays_until), self._encode_profile()), pad_to)

    async def _find_offer(self, stays_until: float) -> _wire.Entry:
        cursor = 0
        while True:
            reply = await self._check_in(cursor, stays_until)
            assert isinstance(reply, (_wire.Offer, _wire.Wait))
            cursor = 0
            if isinstance(reply, _wire.Offer):
                cursor = reply.cursor
                for entry in reply.entries:
                    if is_met(entry.constraint, self._profile.attributes):
                        return entry
            if cursor == 0:
                await obey(reply.delay)

    async def _accept(self, entry: _wire.Entry) -> _wire.Reply:
        self._accepting = entry
        reply = await self._session.ask(
            Type.ACCEPT, lambda: _wire.accept(entry, self._encode_profile()))
        self._accepting = None
        if isinstance(reply, (_wire.Assign, _wire.Hold)):
            self._lease = reply.lease
        return reply

    async def _await_gang(self, reply: _wire.Reply) -> _wire.Assign:
        while isinstance(reply, _wire.Hold):
            await obey(reply.delay)
            reply = await self._session.ask(Type.PING, lambda: self._lease)
        if isinstance(reply, _wire.Gone):
            self._lease = _wire.NO_LEASE
            raise TaskLost(reply.reason)
        assert isinstance(reply, _wire.Assign)
        return reply

    async def _seek(self, stays_until: float) -> _wire.Assign:
        while True:
            with contextlib.suppress(TaskLost):
                entry = await self._find_offer(stays_until)
                assign = await self._await_gang(await self._accept(entry))
                if (assign.lease != self._session.reported or
                        now() - self._session.reported_at > STALE_LEASE):
                    return assign
            await sleep(jitter(MISSED_PAUSE))

    async def _ask_after(self, lease: bytes) -> _wire.Assign:
        self._lease = lease
        return await self._await_gang(await self._session.ask(Type.PING, lambda: lease))


class Device(BaseDevice):
    __doc__ = BaseDevice.__doc__

    def join(self, timeout: float | None = None, *, stay: float | None = None) -> Joining:
        """Seeks a task. Raises TimeoutError or Refused.

        `stay` is for how long the device expects to be reachable: by default, the timeout.
        """
        return Joining(lambda: self._join(timeout, stay))

    def resume(self, saved: str, timeout: float | None = PATIENCE) -> Joining:
        """Takes up a task from Task.save(). Raises TaskLost, TimeoutError or Refused."""
        return Joining(lambda: self._resume(saved, timeout))
