"""Requests to the HTTP API. Each is safe to repeat, so an outage is waited out."""

import asyncio
import os
import time
from typing import TYPE_CHECKING, Any, AsyncIterator

from . import _http
from ._errors import ApiError
from ._session import back_off

if TYPE_CHECKING:
    import httpx

DEFAULT_API = "127.0.0.1:7421"

# The longest that the server is asked to hold a response, and that any may take.
HOLD = 20.0
TIMEOUT = 60.0

UNAVAILABLE = (502, 503, 504)

Json = dict[str, Any]


class Api:
    def __init__(self, address: str | None, token: str | None, cacert: _http.File | None,
                 patience: float) -> None:
        self._url = _http.base_url(address or os.environ.get("MUSTER_API") or DEFAULT_API)
        self._trust = _http.trust(self._url, cacert or os.environ.get("MUSTER_CACERT") or None)
        token = (os.environ.get("MUSTER_TOKEN", "") if token is None else token).strip()
        if not (token.isascii() and token.isprintable()):
            raise ValueError("the token has characters that no token has")
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._patience = patience
        self._client: "httpx.AsyncClient | None" = None
        self._reached = False

    async def close(self) -> None:
        client, self._client = self._client, None
        if client is not None:
            await client.aclose()

    async def call(self, method: str, path: str, body: Json | None = None,
                   **parameters: Any) -> Json:
        query = {name: value for name, value in parameters.items() if value is not None}
        give_up_at = None
        tries = 0
        while True:
            try:
                return await self._try(method, path, body, query)
            except ApiError as error:
                give_up_at = give_up_at or time.monotonic() + self._patience
                # A server that has never answered is more likely mistyped than down.
                passing = self._reached and error.status in (None, *UNAVAILABLE)
                if not passing or time.monotonic() >= give_up_at:
                    raise
            await asyncio.sleep(back_off(tries, 2))
            tries += 1

    async def pages(self, path: str, key: str, **parameters: Any) -> AsyncIterator[Json]:
        while True:
            page = await self.call("GET", path, **parameters)
            for item in page[key]:
                yield item
            if page["next"] is None:
                return
            parameters["from"] = page["next"]

    async def _try(self, method: str, path: str, body: Json | None, query: Json) -> Json:
        import httpx

        self._client = self._client or _http.connect(self._url, self._trust, TIMEOUT)
        try:
            response = await self._client.request(method, path, json=body, params=query,
                                                  headers=self._headers)
        except (httpx.HTTPError, OSError) as error:
            cause = str(error) or type(error).__name__
            raise ApiError(f"no answer from musterd at {self._url}: {cause}") from error
        self._reached = True
        status = response.status_code
        try:
            answer = response.json()
        except ValueError:
            answer = None
        if status == 414 and not isinstance(answer, dict):
            raise ApiError("this is too long for a URL, which may have 30 KiB once it is escaped",
                           status)
        if not isinstance(answer, dict):
            raise ApiError(f"{self._url} answered {status}, and not as musterd's API does", status)
        if status >= 300:
            raise ApiError(answer.get("error", f"HTTP status {status}"), status)
        return answer
