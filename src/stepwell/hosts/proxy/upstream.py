"""The way out: one HTTP client that adds nothing, follows no redirect and keeps no cookie."""

import ipaddress
import urllib.request
from collections.abc import Collection
from functools import lru_cache

import aiohttp
from multidict import CIMultiDict, MultiMapping
from yarl import URL

from stepwell.errors import InputError

_HOP_BY_HOP = {
    "connection",
    "http2-settings",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
}
_CONNECT_SECONDS = 30
_HEADER_BYTES = 65_536


def base_url(text: str, what: str) -> URL:
    """The text is never repeated in an error, since it may hold a key."""
    try:
        url = URL(text.strip())
        usable = url.scheme in ("http", "https") and bool(url.host) and url.port is not None
    except ValueError:
        usable = False
    if not usable:
        raise InputError(f"{what} must be an http or https address, such as https://api.deepseek.com")
    if url.user or url.password or url.query_string or url.fragment:
        raise InputError(f"{what} takes no user name, password or query; clients send their own credentials")
    return url


def joined(base: URL, path: str) -> URL:
    """`path` begins with a slash, and is passed on as it was written."""
    return URL(str(base).rstrip("/") + path, encoded=True)


def end_to_end(headers: MultiMapping[str], without: Collection[str] = ()) -> CIMultiDict[str]:
    named = (name.strip() for value in headers.getall("Connection", ()) for name in value.lower().split(","))
    dropped = {*_HOP_BY_HOP, *named, *without}
    return CIMultiDict((name, value) for name, value in headers.items() if name.lower() not in dropped)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@lru_cache(maxsize=16)
def network_proxy(scheme: str, host: str) -> str | None:
    """The one that the client would have used. aiohttp's own look-up would also add logins from .netrc."""
    if is_loopback(host) or urllib.request.proxy_bypass(host):
        return None
    return urllib.request.getproxies().get(scheme)


def why_failed(error: Exception) -> str:
    """aiohttp's other messages hold the whole address, whose query may hold a key."""
    return str(error) if isinstance(error, aiohttp.ClientConnectorError) else type(error).__name__


class Client:
    def __init__(self) -> None:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            # A model may think for as long as its client cares to wait.
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_SECONDS),
            auto_decompress=False,
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
            max_field_size=_HEADER_BYTES,
        )

    async def send(
        self, method: str, url: URL, headers: CIMultiDict[str], body: bytes
    ) -> aiohttp.ClientResponse:
        return await self._session.request(
            method,
            url,
            headers=headers,
            data=body or None,
            allow_redirects=False,
            proxy=network_proxy(url.scheme, url.host or ""),
        )

    async def close(self) -> None:
        await self._session.close()
