"""Which server to call, and with which token."""

import ipaddress
import json
import os
from dataclasses import dataclass, field
from typing import Any, Self

import httpx

from evalstore._internal.local_stack import connection_file
from evalstore.client._errors import Unreachable
from evalstore.errors import Invalid

API_PREFIX = "/api/v1/platform/evaluations"
NOT_RUNNING = "evalstore is not running: start it with `evalstore up`, or set EVALSTORE_URL to a server's address."

_GIVEN = "the token argument"
_TOKEN_VARIABLES = ("EVALSTORE_TOKEN", "SAM_PLATFORM_TOKEN")


@dataclass(frozen=True)
class Address:
    url: str
    token: str | None = field(default=None, repr=False)
    token_source: str | None = None
    is_local_stack: bool = False
    project: str | None = None

    @classmethod
    def find(cls, url: str | None = None, token: str | None = None, project: str | None = None) -> Self:
        """What is not given comes from the environment, and then from the local stack."""
        project = project or os.environ.get("EVALSTORE_PROJECT") or None
        local = cls.of_local_stack()
        usual_url = os.environ.get("EVALSTORE_URL")
        if not (url := url or usual_url or (local.url if local else None)):
            raise Unreachable(NOT_RUNNING)
        url = _checked_url(url)
        is_local = local is not None and url == local.url

        tokens = [(token, _GIVEN), *((os.environ.get(name), name) for name in _TOKEN_VARIABLES)]
        if local and is_local:
            tokens.append((local.token, local.token_source or ""))
        elif local and usual_url == local.url:
            # `evalstore env` exported the local token for the local URL, not for this one.
            tokens[1:] = [pair for pair in tokens[1:] if pair[0] != local.token]
        for secret, source in tokens:
            if secret and (secret := secret.strip()):
                if not (secret.isascii() and secret.isprintable()):
                    raise Invalid(f"The token in {source} has characters that no token has.")
                return cls(url, secret, source, is_local, project)
        return cls(url, is_local_stack=is_local, project=project)

    @classmethod
    def of_local_stack(cls) -> Self | None:
        """The file outlives a stack that was killed, so only a connection shows that one is running."""
        path = connection_file()
        try:
            connection = json.loads(path.read_bytes())
            return cls(connection["url"], connection["token"], str(path), is_local_stack=True)
        except (OSError, ValueError, KeyError, TypeError):
            return None

    def __reduce__(self) -> tuple[Any, ...]:
        """A token that was found, and not given, stays out of a pickle. Whoever loads that finds one the same way."""
        return Address.find, (self.url, self.token if self.token_source == _GIVEN else None, self.project)

    @property
    def is_loopback(self) -> bool:
        host = httpx.URL(self.url).host
        try:
            return ipaddress.ip_address(host).is_loopback
        except ValueError:
            return host == "localhost"


def _checked_url(text: str) -> str:
    try:
        url = httpx.URL(text.strip())
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.userinfo:
        raise Invalid("The server's URL must not hold credentials. Put the token in EVALSTORE_TOKEN.")
    if url.scheme not in ("http", "https") or not url.host or url.query or url.fragment or (url.port or 0) > 65535:
        raise Invalid(f"{text!r} is not a server's URL, such as http://127.0.0.1:3000.")
    return str(url).rstrip("/").removesuffix(API_PREFIX)
