"""Checks one job's proofs, and follows the rotations of its key."""

import asyncio
import math
import time
from contextlib import suppress

from ._api import Api
from ._errors import ApiError, InvalidProof
from ._keys import Claim, read_claim, verify
from ._waiting import within

# Each look at the key that a proof causes adds to a debt, which time between looks pays off. They
# stop while it is over LOOK_CREDIT seconds, so strangers cannot hold up the server that checks.
LOOK_GAP = 0.25
LOOK_SPACING = 10
LOOK_CREDIT = 2.0
LOOK_TIMEOUT = 2.0


class Verifier:
    def __init__(self, api: Api, job_path: str, job_id: int) -> None:
        self._api = api
        self._path = job_path
        self._id = job_id
        self._key: str | None = None
        # Each with the last round that it can have signed for.
        self._former: dict[str, int] = {}
        self._lock = asyncio.Lock()
        self._paid_at = -math.inf

    async def key(self) -> str:
        return self._key or await self.look()

    async def look(self) -> str:
        key = str((await self._api.call("GET", f"{self._path}/key"))["key"])
        former = self._key
        if former is not None and former != key:
            job = await self._api.call("GET", self._path)
            if job["id"] != self._id:
                # Another job has the name now.
                return former
            self._former[former] = job["round"]["number"] if job["round"] else 0
        self._key = key
        return key

    async def verify(self, proof: str) -> Claim:
        await self.key()
        if read_claim(proof).job != self._id:
            raise InvalidProof("the proof is another job's")
        with suppress(InvalidProof):
            return self._check(proof)
        async with self._lock:
            with suppress(InvalidProof):
                return self._check(proof)
            if (began := time.monotonic()) >= self._paid_at - LOOK_CREDIT:
                with suppress(ApiError, TimeoutError):
                    await within(LOOK_TIMEOUT, self.look())
                took = time.monotonic() - began
                debt = min(max(LOOK_GAP, LOOK_SPACING * took), LOOK_CREDIT)
                self._paid_at = max(self._paid_at, began) + took + debt
        return self._check(proof)

    def _check(self, proof: str) -> Claim:
        assert self._key is not None
        claim = verify(proof, [self._key, *self._former])
        if self._former:
            verify(proof, [self._key, *(key for key, last in self._former.items()
                                        if claim.round <= last)])
        return claim
