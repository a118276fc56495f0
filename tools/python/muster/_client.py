"""The job owner's side, for asyncio."""

import asyncio
import json
import secrets
import time
import warnings
from datetime import datetime, timezone
from typing import Any, AsyncGenerator, Iterable, Literal, Mapping, Sequence
from urllib.parse import quote
from uuid import UUID

from ._api import Api, Json
from ._errors import ApiError, JobWarning
from ._http import File
from ._keys import Claim
from ._round import Round
from ._verifier import Verifier

JobState = Literal["idle", "active", "finished"]

# Each is a condition on devices, and the names of the jobs for them, best first.
Groups = Sequence[tuple[str, Sequence[str]]]

Order = Literal["newest", "oldest"]

# A time, which is local unless it has a zone; or how long ago, in seconds or such as "2h".
Moment = datetime | float | str

PATIENCE = 60.0
DRAIN_POLL = 0.1
PAGE_MAX = 10000


def _segment(name: str) -> str:
    # Dots too, or a name of them alone would be read as a folder.
    return quote(name, safe="").replace(".", "%2E")


def _job_path(name: str) -> str:
    return "/v1/jobs/" + _segment(name)


def _moment(moment: Moment | None) -> float | str | None:
    return moment.astimezone(timezone.utc).isoformat() if isinstance(moment, datetime) else moment


def _heed(info: Json) -> Json:
    if info.get("warning"):
        warnings.warn(f"{info['name']}: {info['warning']}", JobWarning, stacklevel=3)
    return info


class Job:
    """`info` is the API's JSON of the job, as of the latest refresh() or change."""

    def __init__(self, api: Api, info: Json) -> None:
        self.info = info
        self.id: int = info["id"]
        self.name: str = info["name"]
        self._api = api
        self._path = _job_path(self.name)
        self._verifier = Verifier(api, self._path, self.id)

    def __repr__(self) -> str:
        return f"<Job {self.name}: {self.info['state']}>"

    async def refresh(self) -> None:
        self.info = await self._api.call("GET", self._path)

    async def rounds(self) -> AsyncGenerator[Round, None]:
        """Opens each round once the last has closed, until the job finishes.

        It starts with the round that is open, if any, so an owner that restarts carries on.
        """
        await self.refresh()
        latest = self.info["round"]
        number = 1 if latest is None else latest["number"] + (latest["state"] != "open")
        while True:
            try:
                round = await self._open(number, {})
            except ApiError as error:
                if error.status != 409:
                    raise
                await self.refresh()
                if self.info["state"] != "finished":
                    raise
                return
            yield round
            if round.state == "open":
                await round.wait()
            number += 1

    async def open_round(self, demand: int | None = None, *, payload: str | None = None,
                         endpoint: str | None = None,
                         payloads: Iterable[str] | None = None) -> Round:
        """Opens the next round. What is not given is the job's.

        `payloads` has one for each seat, in the seats' order, and sets the demand.
        """
        if isinstance(payloads, (str, bytes)):
            raise ValueError("payloads is a list, with a text for each seat; use payload for one")
        keys = {"demand": demand, "payload": payload, "endpoint": endpoint,
                "payloads": None if payloads is None else list(payloads)}
        await self.refresh()
        return await self._open(self.info["round"]["number"] + 1 if self.info["round"] else 1,
                                {key: value for key, value in keys.items() if value is not None})

    async def round(self, number: int) -> Round:
        return Round(self._api, self._path,
                     await self._api.call("GET", f"{self._path}/rounds/{number:d}"))

    async def key(self) -> str:
        """For muster.verify(), on a server that does not reach the API. It is as last seen."""
        return await self._verifier.key()

    async def rotate_key(self, key: str | None = None) -> str:
        """Has proofs signed with `key` from now on, by default a random one, and returns it."""
        await self._verifier.look()
        await self._api.call("PUT", f"{self._path}/key",
                             {"key": secrets.token_hex(32) if key is None else key.strip()})
        return await self._verifier.look()

    async def verify(self, proof: str) -> Claim:
        """The device and seat that a proof stands for. Raises InvalidProof.

        A proof does not expire, so check its round. The server is asked for the key at first, and
        again if a proof does not fit. A former key stays good for the rounds that had opened.
        """
        return await self._verifier.verify(proof)

    async def participants(self) -> AsyncGenerator[Json, None]:
        """The devices that have served its series, with how often and when."""
        async for each in self._api.pages(f"{self._path}/participants", "participants"):
            yield each

    async def explain(self) -> Json:
        """Why it waits."""
        return await self._api.call("GET", f"{self._path}/explain")

    async def finish(self) -> None:
        """Also ends its open round."""
        self.info = await self._api.call("DELETE", self._path)

    async def update(self, **keys: Any) -> None:
        """Changes keys of a job file, all or none. None gives a key its default."""
        self.info = _heed(await self._api.call("PATCH", self._path, keys))

    async def pause(self) -> None:
        """Gives no new seats. Leases run on."""
        self.info = await self._api.call("PATCH", self._path, {"paused": True})

    async def resume(self) -> None:
        """Also starts the count for max_failures again."""
        await self.update(paused=False)

    async def delete(self) -> None:
        """Finishes it, and frees its name."""
        try:
            self.info = await self._api.call("DELETE", self._path, purge="true")
        except ApiError as error:
            # A repeat after a lost response finds it gone.
            if error.status != 404:
                raise

    async def _open(self, number: int, keys: Json) -> Round:
        return Round(self._api, self._path, await self._api.call(
            "PUT", f"{self._path}/rounds/{number}", keys))


class Client:
    """`api` is HOST:PORT or a URL. It, `token` and `cacert` default to $MUSTER_API, $MUSTER_TOKEN
    and $MUSTER_CACERT. Once the server has answered, calls wait out an outage of `patience`
    seconds. They raise ApiError.
    """

    def __init__(self, api: str | None = None, *, token: str | None = None,
                 cacert: File | None = None, patience: float = PATIENCE) -> None:
        self._api = Api(api, token, cacert, patience)

    async def __aenter__(self) -> "Client":
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._api.close()

    async def submit(self, **spec: Any) -> Job:
        """Takes the keys of a job file. Submitting the same job again gives that job."""
        return Job(self._api, _heed(await self._api.call("POST", "/v1/jobs", spec)))

    async def apply(self, **spec: Any) -> Job:
        """Submits the job, or updates the one of that name to be just this, but for a pause."""
        try:
            job = await self.job(spec["name"]) if "name" in spec else None
        except ApiError as error:
            if error.status != 404:
                raise
            job = None
        if job is None:
            return await self.submit(**spec)
        given = {key.lower() for key in spec} | {"paused"}
        described = await self._api.call("GET", "/v1/openapi.json")
        known = described["components"]["schemas"]["JobSpec"]["properties"]
        await job.update(**{key: None for key in known if key not in given}, **spec)
        return job

    async def job(self, name: str) -> Job:
        return Job(self._api, await self._api.call("GET", _job_path(name)))

    async def jobs(self, state: JobState | None = None) -> list[Job]:
        return [Job(self._api, info)
                async for info in self._api.pages("/v1/jobs", "jobs", state=state)]

    async def series(self, name: str, tenant: str | None = None) -> Json:
        return await self._api.call("GET", f"/v1/series/{_segment(name)}", tenant=tenant)

    async def delete_series(self, name: str, tenant: str | None = None) -> None:
        """Forgets who has served it. ApiError 409: an unfinished job relies on it."""
        await self._api.call("DELETE", f"/v1/series/{_segment(name)}", tenant=tenant)

    async def supply(self, condition: str = "*") -> Json:
        return await self._api.call("GET", "/v1/supply", condition=condition)

    async def stats(self) -> Json:
        return await self._api.call("GET", "/v1/stats")

    async def offenders(self, kind: str | None = None, limit: int | None = None) -> list[Json]:
        """The devices that misbehave most, worst first. It needs an admin's token."""
        answer = await self._api.call("GET", "/v1/offenders", kind=kind, limit=limit)
        return list(answer["offenders"])

    async def device(self, id: int | str | UUID,
                     attributes: Mapping[str, float | str] | None = None,
                     runtimes: Sequence[str] | None = None) -> Json:
        """What is known of a device, and in "jobs" why each open job is or is not offered to it.

        Without `attributes` it is judged by its last known. It needs an admin's token.
        """
        if isinstance(runtimes, str):
            raise ValueError("runtimes is a list of names")
        path = f"/v1/devices/{_segment(str(id))}"
        query: Json = {"attributes": None if attributes is None else json.dumps(dict(attributes)),
                       "runtimes": None if runtimes is None else ",".join(runtimes),
                       "limit": PAGE_MAX}
        device = await self._api.call("GET", path, **query)
        if device["next"] is not None:
            query["from"], device["next"] = device["next"], None
            device["jobs"] += [job async for job in self._api.pages(path, "jobs", **query)]
        return device

    async def drain(self, wait: bool = False, timeout: float | None = None) -> Json:
        """Has the server that is reached make no new offers. It needs an admin's token.

        `wait` waits until no offer is out and no holder is served there, or raises TimeoutError.
        """
        began = time.monotonic()
        drain = await self._api.call("PUT", "/v1/drain")
        while wait and not drain["done"]:
            if not drain["drained"]:
                raise ApiError("the drain was ended meanwhile, by undrain or a restart", 409)
            if timeout is not None and time.monotonic() - began >= timeout:
                raise TimeoutError("devices still rely on the server; it stays drained")
            await asyncio.sleep(DRAIN_POLL)
            drain = await self._api.call("GET", "/v1/drain")
        return drain

    async def undrain(self) -> Json:
        return await self._api.call("DELETE", "/v1/drain")

    async def rotate_secret(self) -> Json:
        """Replaces the secret that lets a node join the cluster. It needs an admin's token."""
        return await self._api.call("POST", "/v1/cluster/secret")

    async def audit(self, *, job: str | None = None, series: str | None = None,
                    device: UUID | int | str | None = None, node: str | None = None,
                    tenant: str | None = None, token: str | None = None,
                    action: str | None = None, since: Moment | None = None,
                    before: Moment | None = None, order: Order = "newest",
                    start: int | None = None) -> AsyncGenerator[Json, None]:
        """Who changed what, fetched a page at a time. `token` is a token's name, and `start` the
        id of an entry."""
        async for entry in self._api.pages(
                "/v1/audit", "entries", job=job, series=series, device=device, node=node,
                tenant=tenant, token=token, action=action, since=_moment(since),
                before=_moment(before), order=order, **{"from": start}):
            yield entry

    async def plan(self, limit: int | None = None, start: int | None = None) -> Json:
        """All of it, or with `limit` a page. `start` is an earlier page's "next"."""
        return await self._api.call("GET", "/v1/plan", None, limit=limit, **{"from": start})

    async def set_plan(self, scores: Mapping[str, float] | None = None,
                       groups: Groups = ()) -> Json:
        """Tells the `external` policy the jobs' scores by name, and the groups."""
        return await self._api.call("PUT", "/v1/plan", {
            "scores": dict(scores or {}),
            "groups": [{"condition": condition, "jobs": list(jobs)} for condition, jobs in groups],
        })
