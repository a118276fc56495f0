"""HTTP connections, for the API and for devices whose UDP is blocked."""

import ipaddress
import os
import ssl
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

if TYPE_CHECKING:
    import httpx

File = str | os.PathLike[str]


def base_url(address: str) -> str:
    """From HOST:PORT or a URL."""
    url = address if "://" in address else f"http://{address}"
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return url.rstrip("/")
    except ValueError:
        pass
    raise ValueError(f"{address!r} is neither HOST:PORT nor an http or https URL")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def trust(url: str, cacert: File | None) -> ssl.SSLContext:
    """Loading the machine's certificates is slow, so plain HTTP gets a context with none."""
    if urlsplit(url).scheme == "http":
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        return ssl.create_default_context(cafile=cacert)
    except OSError as error:
        raise ValueError(f"{cacert}: cannot read certificates from it: {error}") from None


def connect(url: str, context: ssl.SSLContext, timeout: float) -> "httpx.AsyncClient":
    """It uses the environment's proxy, except to reach this machine."""
    # Here, since it takes longer to load than all the rest, and most devices never need it.
    import httpx

    return httpx.AsyncClient(base_url=url, verify=context, timeout=timeout,
                             limits=httpx.Limits(max_connections=None, max_keepalive_connections=8),
                             trust_env=not _is_loopback(urlsplit(url).hostname or ""))
