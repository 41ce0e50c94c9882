"""Tells loopback addresses, chooses a request's proxy, and builds TLS contexts for private CAs.

No session sets aiohttp's `trust_env`, which sends passwords from .netrc and ignores CIDRs in
NO_PROXY. One that should follow the environment has `environment_proxy` as a middleware.
"""

import ipaddress
import ssl
from collections.abc import Awaitable, Callable, Mapping
from functools import lru_cache
from typing import Any, TypeVar
from urllib.parse import urlsplit

from yarl import URL

T = TypeVar("T")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def proxy_for(url: str | URL, proxies: Mapping[str, str] | None = None) -> URL | None:
    """Returns the proxy for this URL, or None for a direct connection.

    `proxies` holds one for each scheme, and NO_PROXY under `no`. It defaults to the environment's.
    """
    if proxies is None:
        from urllib.request import getproxies_environment

        proxies = getproxies_environment()
    url = URL(url)
    proxy, host = proxies.get(url.scheme), (url.raw_host or "").rstrip(".")
    if not proxy or is_loopback(host):
        return None
    exceptions = proxies.get("no", "").lower().replace(",", " ").split()
    if any(_covers(entry, host, url.port) for entry in exceptions):
        return None
    return URL(proxy if "://" in proxy else f"http://{proxy}")


def _covers(entry: str, host: str, port: int | None) -> bool:
    """Judges one entry of NO_PROXY. As in Go, a name is not resolved to compare it with a CIDR."""
    if entry == "*":
        return True
    try:
        if "/" in entry or (entry.count(":") > 1 and "[" not in entry):
            return ipaddress.ip_address(host) in ipaddress.ip_network(entry, strict=False)
        parts = urlsplit(f"//{entry}")
        name = (parts.hostname or "").lstrip("*").strip(".")
        return parts.port in (None, port) and f".{host}".endswith(f".{name}")
    except ValueError:
        return False


async def environment_proxy(
    request: Any, send: Callable[[Any], Awaitable[T]], proxies: Mapping[str, str] | None = None
) -> T:
    """An aiohttp middleware that follows HTTPS_PROXY, HTTP_PROXY and NO_PROXY, at each redirect."""
    request.proxy = request.proxy or proxy_for(request.url, proxies)
    return await send(request)


@lru_cache(maxsize=2)
def tls_context(authorities: str, *, partial_chain: bool = False) -> ssl.SSLContext:
    """Builds the context, which is slow, once for each version of the authorities in PEM."""
    context = ssl.create_default_context()
    # Python 3.13 refuses a CA that lacks some extensions, as many corporate ones do. uv takes it.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if partial_chain:
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if authorities:
        context.load_verify_locations(cadata=authorities.encode("ascii", "ignore").decode())
    return context
