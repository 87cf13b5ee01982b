"""HTTP to one agent: only to its registered origin, with its key, with retries, and bounded in size."""

import asyncio
import os
import ssl
import urllib.request
import zlib
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from contextlib import aclosing, suppress
from functools import lru_cache, partial
from urllib.parse import urljoin

import aiohttp
import httpx
from aiohttp.http import HttpProcessingError
from multidict import CIMultiDict
from yarl import URL

from evalstore.models.agents import KEY_IN_HEADER, Agent
from evalstore_runtime.observability import tracing
from evalstore_worker.agents import keys
from evalstore_worker.agents.calls import (
    MAX_REPLY_BYTES,
    BadReply,
    Fault,
    NotSetUp,
    Transient,
    Unreachable,
    check_reply_size,
    quote,
    with_retries,
)
from evalstore_worker.agents.statuses import error_in, refusal_of

_MAX_REDIRECTS = 3
_REDIRECTS_TO_GET = (301, 302, 303)
_REDIRECTS = (*_REDIRECTS_TO_GET, 307, 308)
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
_CONNECT_SECONDS = 4
# Less than the 5 s after which uvicorn and Node close a connection, so that no request meets one that is closing.
_IDLE_SECONDS = 4
_MAX_HEADER_BYTES = 65_536
# A proxy from the environment has a loopback of its own, where no local agent or S3 listens.
_LOOPBACK = ("127.0.0.1", "localhost", "::1")

_Read = Callable[[aiohttp.ClientResponse], Awaitable[bytes]]


def open_http_client() -> httpx.AsyncClient:
    """The worker's connections to S3."""
    return httpx.AsyncClient(
        timeout=httpx.Timeout(None, connect=_CONNECT_SECONDS),
        limits=httpx.Limits(max_connections=None, max_keepalive_connections=64),
        mounts={str(URL.build(scheme="all", host=host)): None for host in _LOOPBACK},
        verify=_tls_context(),
    )


class Pool:
    """The worker's connections to agents. It uses aiohttp, which takes a tenth of httpx's CPU time for a request."""

    def __init__(self) -> None:
        # aiohttp's `trust_env` would look for a proxy in a thread for each request, and would also send ~/.netrc.
        self.proxy_for = lru_cache(maxsize=256)(_proxy_for)
        # Callers bound their own concurrency, and everything after connecting by their own deadline.
        self.session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS, ssl=_tls_context()),
            timeout=aiohttp.ClientTimeout(connect=_CONNECT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            max_field_size=_MAX_HEADER_BYTES,
        )

    async def aclose(self) -> None:
        await self.session.close()


class Origin:
    """Sends the requests of one call to an agent."""

    def __init__(self, pool: Pool, agent: Agent, deadline: float, *, may_defer: bool = False) -> None:
        self.agent = agent
        self.may_defer = may_defer
        self.url = _url_of(agent)
        self.key_header = "Authorization"
        self._keys = _usable_keys(agent)
        self._pool = pool
        self._deadline = deadline
        self._abandoned = False

    def holds(self, url: URL) -> bool:
        return (url.scheme, url.raw_host, url.port) == (self.url.scheme, self.url.raw_host, self.url.port)

    def abandon(self) -> None:
        """Let a request under way finish, and start or retry no other."""
        self._abandoned = True

    async def request(
        self, method: str, url: URL, content: bytes | None = None, headers: Mapping[str, str] | None = None
    ) -> bytes:
        """Gives the body of a successful response, or raises AgentError. `content` is JSON unless a header says not."""
        return await self._request(method, url, content, {**(headers or {}), "Accept-Encoding": "gzip"}, self._read)

    async def follow(self, url: URL, take: Callable[[bytes], bool]) -> None:
        """Pass the data of each server-sent event to `take`, until that returns False or the stream ends or breaks."""

        async def read(response: aiohttp.ClientResponse) -> bytes:
            if response.status != 200:
                return await self._read(response)
            # A stream that breaks is not opened again, since the events in between would be missing.
            with suppress(aiohttp.ClientError, HttpProcessingError):
                async with aclosing(self._events(response)) as events:
                    async for event in events:
                        if not take(keys.hidden_in_reply(self.agent, event)):
                            break
            return b""

        await self._request("GET", url, None, {"Accept": "text/event-stream", "Accept-Encoding": "identity"}, read)

    async def _request(
        self, method: str, url: URL, content: bytes | None, headers: Mapping[str, str], read: _Read
    ) -> bytes:
        sent = CIMultiDict({**headers, **tracing.headers()})
        if content:
            sent.setdefault("Content-Type", "application/json")
        if self.agent.key_env:
            scheme = "Bearer " if self.key_header.lower() == "authorization" else ""
            sent[self.key_header] = scheme + self._keys[self.agent.key_env]
        for name, value in self.agent.headers.items():
            sent[name] = KEY_IN_HEADER.sub(lambda found: self._keys[found[1]], value).strip()
        attempt = partial(self._attempt, method, url, content, sent, read)
        return await with_retries(self.agent, attempt, self._deadline, may_defer=self.may_defer)

    async def _attempt(
        self, method: str, url: URL, content: bytes | None, headers: Mapping[str, str], read: _Read
    ) -> bytes:
        if self._abandoned:
            raise asyncio.CancelledError
        proxy = self._pool.proxy_for(self.url)
        for _ in range(1 + _MAX_REDIRECTS):
            if not self.holds(url):
                cause = f"redirects to another origin{quote(self.agent, _shown(url.with_path('/')))}"
                raise Unreachable(self.agent, cause, "If you trust that address, register it.", final=True)
            try:
                async with self._pool.session.request(
                    method, url, data=content, headers=headers, proxy=proxy, allow_redirects=False
                ) as response:
                    body = await read(response)
                if response.status not in _REDIRECTS or "Location" not in response.headers:
                    break
                url = parse_url(urljoin(str(url), response.headers["Location"]))
            except (aiohttp.ClientError, HttpProcessingError, ValueError) as error:
                raise Transient(self._unreachable(error)) from None
            if response.status in _REDIRECTS_TO_GET:
                method, content = "GET", None
        # In A2A, an error in a successful response is JSON-RPC's, which a2a-sdk reads.
        if 200 <= response.status < 300 and not (self.agent.protocol == "openai" and error_in(body)):
            return keys.hidden_in_reply(self.agent, body)
        raise refusal_of(self.agent, response, body, _shown(response.url))

    async def _read(self, response: aiohttp.ClientResponse) -> bytes:
        received = bytearray()
        while chunk := await response.content.readany():
            received += chunk
            check_reply_size(self.agent, len(received))
        if response.headers.get("Content-Encoding", "").lower() not in ("gzip", "deflate"):
            return bytes(received)
        try:
            body = zlib.decompressobj(_GZIP_OR_ZLIB).decompress(received, MAX_REPLY_BYTES + 1)
        except zlib.error:
            raise BadReply(self.agent, "sent a badly compressed reply", "Check its server.") from None
        check_reply_size(self.agent, len(body))
        return body

    async def _events(self, response: aiohttp.ClientResponse) -> AsyncGenerator[bytes, None]:
        """aiohttp's own reader of lines refuses long ones, and one event may hold a whole file."""
        line, event = bytearray(), bytearray()
        while chunk := await response.content.readany():
            *ends, rest = chunk.split(b"\n")
            for end in ends:
                whole, line = (line + end).removesuffix(b"\r"), bytearray()
                if whole.startswith(b"data:"):
                    event += whole.removeprefix(b"data:").removeprefix(b" ") + b"\n"
                    check_reply_size(self.agent, len(event))
                elif event and not whole:
                    yield bytes(event[:-1])
                    event.clear()
            line += rest
            check_reply_size(self.agent, len(line))

    def _unreachable(self, error: Exception) -> Unreachable:
        # The text of these errors has a URL, which may be the proxy's with its password.
        match error:
            case aiohttp.ClientResponseError():
                said = error.message
            case aiohttp.InvalidURL() | aiohttp.ConnectionTimeoutError():
                said = ""
            case _:
                said = str(error)
        cause = f"cannot be reached at {_shown(self.url)}{quote(self.agent, said or type(error).__name__)}"
        advice = "Check that it is running, and that the worker can reach its url."
        never_connected = isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError)
        fault = Fault.SETUP if never_connected else Fault.OTHER
        return Unreachable(self.agent, cause, advice, final=never_connected, fault=fault)


@lru_cache(maxsize=256)
def parse_url(text: str) -> URL:
    """Raises ValueError. httpx quotes the text, since yarl would also undo escapes such as `%3A`."""
    try:
        url = URL(str(httpx.URL(text).copy_with(userinfo=b"")), encoded=True)
    except httpx.InvalidURL as error:
        raise ValueError(str(error)) from None
    _ = url.port  # yarl checks the port only when it is read.
    return url


def at_path(url: URL, raw_path: str) -> URL:
    """Paths are handled as they are sent. `url.path` is decoded, which would turn a `%2F` into a separator."""
    return url.with_path(raw_path, encoded=True, keep_query=True)


def _url_of(agent: Agent) -> URL:
    try:
        return parse_url(agent.url or "")
    except ValueError:
        raise Unreachable(agent, "has a malformed url", "Register it again.", final=True) from None


def _usable_keys(agent: Agent) -> dict[str, str]:
    found = keys.keys_of(agent)
    for variable, key in found.items():
        if not (key and key.isascii() and key.isprintable()):
            state = "holds characters that no header can carry" if key else "is not set in the worker's environment"
            cause = f"takes its key from {variable}, which {state}"
            raise NotSetUp(agent, cause, "Set it to the key, and restart the worker.", final=True)
    return found


def _proxy_for(url: URL) -> str | None:
    proxies = urllib.request.getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or url.raw_host in _LOOPBACK or urllib.request.proxy_bypass(f"{url.raw_host}:{url.port}"):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _tls_context() -> ssl.SSLContext:
    """Trusts the certificates that the environment names, or else certifi's and the system's."""
    context = httpx.create_ssl_context()
    if not (os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR")):
        context.load_default_certs()
    return context


def _shown(url: URL) -> str:
    return str(url.with_query(None).with_fragment(None))
