"""One request at a time, repeated until it is answered. Times are seconds."""

import math
import random
from typing import Callable
from uuid import UUID

from . import _wire
from ._errors import Refused
from ._keys import Key
from ._link import Link
from ._waiting import now, sleep
from ._wire import Type

FIRST_PAUSE = 0.3
DOUBLINGS = 5
PROMPT_RETRIES = 3
SENDS_TO_BELIEVE_REFUSAL = 3
DELAY_MAX = 3600

# Of the heartbeat timeout: the most between two tries, and between two PINGs.
TRY_SHARE = 0.1
PING_SHARE = 0.25

ANSWERS = {
    Type.CHECKIN: (Type.OFFER,),
    Type.ACCEPT: (Type.ASSIGN, Type.HOLD, Type.GONE),
    Type.PING: (Type.ASSIGN, Type.HOLD, Type.GONE),
    Type.REPORT: (Type.OK, Type.GONE),
    Type.LEAVE: (Type.OK, Type.GONE),
}

# An application that seeds `random` alike on every device must not have them all act in step.
_random = random.SystemRandom()


def jitter(mean: float) -> float:
    return mean * _random.uniform(0.5, 1.5)


def back_off(tries: int, longest: float = math.inf) -> float:
    return jitter(min(FIRST_PAUSE * (1 << min(tries, DOUBLINGS)), longest))


async def obey(delay_ms: int, longest: float = DELAY_MAX) -> None:
    longest = min(longest, DELAY_MAX)
    await sleep(delay_ms / 1000 if delay_ms / 1000 <= longest else jitter(longest))


class Session:
    def __init__(self, link: Link, device: UUID, key: Key | None, encrypts: bool) -> None:
        self.link = link
        self.key = key
        self.encrypts = encrypts
        self.attribute_list = 0
        self.attributes: list[tuple[str, int]] = []  # each name with its type
        self.asked_at = 0.0  # when the latest request was last sent
        self.heard_at = -math.inf
        self.reported = _wire.NO_LEASE  # the latest whose report was acknowledged
        self.reported_at = -math.inf
        self._device = device.bytes
        self._clock = 0
        self._serial = _random.getrandbits(32)

    async def ask(self, type: Type, body: Callable[[], bytes], pad_to: int = 0,
                  heartbeat: float = math.inf) -> _wire.Reply:
        """Follows RETRY, and WAIT unless it is a check-in's real answer. Raises Refused."""
        retries = 0
        while True:
            reply = await self._exchange(type, body, pad_to, heartbeat * TRY_SHARE)
            retries = retries + 1 if isinstance(reply, _wire.Retry) else 0
            if isinstance(reply, _wire.Refusal):
                raise Refused(reply.reason)
            if isinstance(reply, _wire.Retry):
                pad_to = max(pad_to, reply.pad_to)
                if reply.attribute_list != 0:
                    self.attribute_list = reply.attribute_list
                    self.attributes = list(zip(reply.names, reply.types or bytes(len(reply.names))))
                if retries > PROMPT_RETRIES:
                    await sleep(
                        back_off(retries - PROMPT_RETRIES - 1, heartbeat * TRY_SHARE))
            elif isinstance(reply, _wire.Wait) and (type != Type.CHECKIN or
                                                    reply.reason == _wire.BUSY):
                await obey(reply.delay, heartbeat * PING_SHARE)
            else:
                return reply

    async def _exchange(self, type: Type, body: Callable[[], bytes], pad_to: int,
                        longest_pause: float) -> _wire.Reply:
        self._serial = (self._serial + 1) % 2**32
        sends = 0
        while True:
            await self.link.send(_wire.write_request(
                type, body(), clock=self._clock, serial=self._serial, device=self._device,
                key=self.key, encrypted=self.encrypts, pad_to=pad_to, flags=_wire.KNOWS_TYPES))
            self.asked_at = now()
            until = self.asked_at + back_off(sends, longest_pause)
            sends += 1
            while (datagram := await self.link.receive(until)) is not None:
                if (reply := self._take(datagram, type, sends)) is not None:
                    return reply

    def _take(self, datagram: bytes, asked: Type, sends: int) -> _wire.Reply | None:
        try:
            header, reply = _wire.read_reply(datagram, self.key)
        except _wire.Malformed:
            return None
        if (header.device, header.serial) != (self._device, self._serial):
            return None
        if isinstance(reply, _wire.Refusal):
            # Anyone who saw the request can forge one, but not stop the real answers.
            doubtful = self.key and header.key == 0 and sends < SENDS_TO_BELIEVE_REFUSAL
            # A server that could read the request would have encrypted its refusal.
            if self.encrypts and reply.reason == "feature" and not header.flags & _wire.ENCRYPTED:
                reply = _wire.Refusal("cannot_decrypt")
            return None if doubtful else reply
        if header.type not in (Type.WAIT, Type.RETRY, *ANSWERS[asked]):
            return None
        self._clock = header.clock
        self.heard_at = now()
        self.link.note_answer()
        return reply
