"""An OIDC provider's keys and endpoints. A background job fetches them, so no caller decides how often it is asked."""

import asyncio
import contextlib
import json
import math
import time
from typing import Any, NamedTuple

import aiohttp
import jwt

from evalstore.errors import Unavailable
from evalstore_api.core.background import wait_at_most
from evalstore_api.core.settings import is_tamperproof
from evalstore_runtime.observability.logs import OutageLog, describe

# No symmetric algorithm, with which whoever can check a token can also make one.
_ALGORITHMS = {
    "RSA": ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512"),
    "EC": ("ES256", "ES384", "ES512"),
    "OKP": ("EdDSA",),
}
_REFRESH_SECONDS = 300
_LEAST_PAUSE = 2
# Keys outlast an outage, but not for ever: the provider may have withdrawn one meanwhile.
_TRUSTED_SECONDS = 3600
_MOST_WAITING = 64
_MAX_DOCUMENT_BYTES = 1_000_000
_TIMEOUT = aiohttp.ClientTimeout(total=5)


class Key(NamedTuple):
    id: str | None
    public_key: Any
    algorithms: tuple[str, ...]


class BadAnswer(Exception):
    """Its text is safe to log."""


class Provider:
    def __init__(self, issuer: str) -> None:
        self._issuer = issuer
        self._keys: list[Key] = []
        self._fetched_at = -math.inf
        self._waiting = 0
        self._wanted, self._next_fetch = asyncio.Event(), asyncio.Event()
        self._outages = OutageLog("identity provider", settings="EVAL_OIDC_ISSUER")
        self.discovery: dict[str, Any] = {}
        """What it last published about itself."""
        self.fault: str | None = None
        """Why the last fetch failed."""

    async def is_reachable(self) -> bool:
        return bool(self._keys) and not self.fault

    async def keys_for(self, key_id: str | None) -> list[Key]:
        """Empty only if the provider, asked after this call began, has no such key."""
        if keys := self._matching(key_id):
            return keys
        if await self._ask():
            return self._matching(key_id)
        raise Unavailable("The identity provider cannot be asked for this token's key just now. Try again shortly.")

    async def answers_now(self) -> bool:
        return time.monotonic() - self._fetched_at < _LEAST_PAUSE or await self._ask()

    def http_session(self) -> aiohttp.ClientSession:
        # A proxy from the environment has a loopback of its own.
        return aiohttp.ClientSession(timeout=_TIMEOUT, trust_env=self._issuer.startswith("https:"))

    async def keep_fresh(self) -> None:
        async with self.http_session() as http:
            while True:
                fetch, self._next_fetch = self._next_fetch, asyncio.Event()
                self._wanted.clear()
                await self._refresh(http)
                fetch.set()
                await asyncio.sleep(_LEAST_PAUSE)
                await wait_at_most(self._wanted, 0 if self.fault else _REFRESH_SECONDS)

    async def _ask(self) -> bool:
        """Wait for a fetch that begins after this call, and say whether it succeeded."""
        if self.fault or self._waiting >= _MOST_WAITING:
            return False
        self._waiting += 1
        self._wanted.set()
        try:
            await self._next_fetch.wait()
        finally:
            self._waiting -= 1
        return not self.fault

    def _matching(self, key_id: str | None) -> list[Key]:
        is_trusted = time.monotonic() - self._fetched_at < _TRUSTED_SECONDS
        return [key for key in self._keys if is_trusted and key_id in (None, key.id)]

    async def _refresh(self, http: aiohttp.ClientSession) -> None:
        try:
            discovery = await _get(http, self._issuer.rstrip("/") + "/.well-known/openid-configuration")
            self._keys, self.discovery = await _fetch_keys(http, self._issuer, discovery), discovery
            self._fetched_at, self.fault = time.monotonic(), None
            self._outages.answered()
        except Exception as error:
            fault = str(error) if isinstance(error, BadAnswer) else f"it gave no usable answer ({describe(error)})"
            self._outages.failed(fault)
            self.fault = fault


async def _fetch_keys(http: aiohttp.ClientSession, issuer: str, discovery: dict[str, Any]) -> list[Key]:
    if discovery["issuer"] != issuer:
        raise BadAnswer(f"it calls itself {discovery['issuer']!r}, and EVAL_OIDC_ISSUER must be exactly that")
    if not is_tamperproof(discovery["jwks_uri"]):
        raise BadAnswer("its jwks_uri does not start with https://")
    keys = []
    for published in (await _get(http, discovery["jwks_uri"]))["keys"]:
        family = _ALGORITHMS.get(published.get("kty"), ())
        algorithms = tuple(name for name in family if published.get("alg", name) == name)
        if algorithms and published.get("use", "sig") == "sig":
            with contextlib.suppress(jwt.PyJWTError):  # One key of an unknown kind must not spoil the others.
                keys.append(Key(published.get("kid"), jwt.PyJWK(published).key, algorithms))
    if not keys:
        raise BadAnswer("it publishes no RSA, EC or EdDSA signing key")
    return keys


async def _get(http: aiohttp.ClientSession, url: str) -> dict[str, Any]:
    async with http.get(url, allow_redirects=False) as response:
        return await read_json(response)


async def read_json(response: aiohttp.ClientResponse, statuses: tuple[int, ...] = (200,)) -> dict[str, Any]:
    if response.status not in statuses:
        raise BadAnswer(f"it answered {response.status} at {response.url.path}")
    document = bytearray()
    async for chunk in response.content.iter_any():
        document += chunk
        if len(document) > _MAX_DOCUMENT_BYTES:
            raise BadAnswer(f"it sent more than {_MAX_DOCUMENT_BYTES:,} bytes at {response.url.path}")
    if not isinstance(fields := json.loads(document), dict):
        raise BadAnswer(f"it sent no JSON object at {response.url.path}")
    return fields
