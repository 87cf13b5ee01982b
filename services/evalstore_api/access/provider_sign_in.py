"""Signing a browser in at the OIDC provider: the authorisation code flow, with PKCE, state and nonce.

Until the browser returns, all that is known of a sign-in is in its cookie. So any replica can finish it, and a
stranger who only begins one stores nothing.
"""

import hmac
import logging
import re
import secrets
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, Self

import aiohttp
import jwt
from authlib.oauth2.auth import ClientAuth
from authlib.oauth2.client import DEFAULT_HEADERS
from authlib.oauth2.rfc6749.parameters import prepare_grant_uri, prepare_token_request
from authlib.oauth2.rfc7636 import create_s256_code_challenge
from authlib.oidc.core import CodeIDToken
from joserfc.errors import JoseError

from evalstore.errors import Forbidden, Unauthorized, Unavailable
from evalstore_api.access.authentication import CLOCK_SKEW_SECONDS, caller_of, role_claim, verify_jwt
from evalstore_api.core.identity_provider import BadAnswer, Provider, read_json
from evalstore_api.core.operation import Caller
from evalstore_api.core.settings import ApiSettings, is_tamperproof
from evalstore_runtime.observability.logs import describe

ATTEMPT_SECONDS = 600

log = logging.getLogger(__name__)

_Json = dict[str, Any]
_ERROR_CODE = re.compile(r"[a-z_]{1,50}")
_NO_ANSWER = (aiohttp.ClientError, TimeoutError, BadAnswer, ValueError)


class StaleSignIn(Unauthorized):
    def __init__(self) -> None:
        super().__init__("This sign-in has been used, has expired, or began in another browser. Sign in again.")


class ProviderDown(Unavailable):
    def __init__(self) -> None:
        super().__init__("The identity provider is not answering. Try again shortly, or sign in with a token.")


class Attempt(NamedTuple):
    """A sign-in that has begun."""

    state: str
    nonce: str
    verifier: str
    destination: str

    @classmethod
    def new(cls, destination: str) -> Self:
        return cls(secrets.token_urlsafe(16), secrets.token_urlsafe(16), secrets.token_urlsafe(32), destination)

    def as_cookie(self, settings: ApiSettings) -> str:
        return jwt.encode({"attempt": self, "exp": int(time.time()) + ATTEMPT_SECONDS}, _cookie_key(settings), "HS256")

    @classmethod
    def from_cookie(cls, settings: ApiSettings, cookie: str, state: str) -> Self:
        with suppress(jwt.PyJWTError, UnicodeError):
            attempt = cls(*jwt.decode(cookie, _cookie_key(settings), ["HS256"])["attempt"])
            if attempt.state == state:
                return attempt
        raise StaleSignIn


async def authorization_url(provider: Provider, settings: ApiSettings, attempt: Attempt, *, ask_again: bool) -> str:
    """With `ask_again`, the provider asks who the person is even if it remembers them."""
    if not await provider.answers_now():
        raise ProviderDown
    return prepare_grant_uri(
        _endpoint(provider, "authorization_endpoint"),
        client_id=settings.oidc_client_id or "",
        response_type="code",
        redirect_uri=settings.oidc_redirect_url,
        scope=list(dict.fromkeys(["openid", *settings.oidc_scopes.split()])),
        state=attempt.state,
        nonce=attempt.nonce,
        code_challenge=create_s256_code_challenge(attempt.verifier),
        code_challenge_method="S256",
        prompt="login" if ask_again else None,
    )


async def finish(provider: Provider, settings: ApiSettings, attempt: Attempt, answer: Mapping[str, str]) -> Caller:
    """Who signed in. `answer` is the query with which the provider sent the browser back."""
    if answer.get("iss", settings.oidc_issuer) != settings.oidc_issuer:
        raise _misconfigured("the answer names another issuer than EVAL_OIDC_ISSUER")
    if "error" in answer or not answer.get("code"):
        raise _refusal(answer.get("error"))
    # A replica that has only just started may not know the endpoints yet.
    if not provider.discovery and not await provider.answers_now():
        raise ProviderDown
    try:
        async with provider.http_session() as http:
            tokens = await _redeem(http, provider, settings, attempt, answer["code"])
            claims = await _identity(provider, settings, attempt, tokens)
            claims = await _completed(http, provider, settings, claims, str(tokens.get("access_token")))
    except _NO_ANSWER as error:
        log.warning("sign-in failed", extra={"error": str(error) if isinstance(error, BadAnswer) else describe(error)})
        raise ProviderDown from None
    try:
        caller = caller_of(claims, settings)
    except Forbidden:
        raise Forbidden(
            "The identity provider knows you, but your account has no role in evalstore. "
            f"Ask an admin for one. It is read from the claim {settings.oidc_role_claim!r}."
        ) from None
    lifetime = settings.oidc_session_lifetime
    return replace(caller, vouched_until=time.time() + lifetime) if lifetime else caller


async def _redeem(
    http: aiohttp.ClientSession, provider: Provider, settings: ApiSettings, attempt: Attempt, code: str
) -> _Json:
    form = prepare_token_request(
        "authorization_code", redirect_uri=settings.oidc_redirect_url, code=code, code_verifier=attempt.verifier
    )
    url, headers, form = _client_auth(provider, settings).prepare(
        "POST", _endpoint(provider, "token_endpoint"), dict(DEFAULT_HEADERS), form
    )
    async with http.post(url, data=form, headers=headers, allow_redirects=False) as response:
        tokens = await read_json(response, statuses=(200, 400, 401, 403))
    if "error" in tokens or response.status != 200:
        raise _refusal(tokens.get("error"))
    return tokens


def _client_auth(provider: Provider, settings: ApiSettings) -> ClientAuth:
    secret = (settings.oidc_client_secret or "").strip()
    offered = provider.discovery.get("token_endpoint_auth_methods_supported") or ()
    in_form = "client_secret_post" in offered and "client_secret_basic" not in offered
    method = "client_secret_post" if in_form else "client_secret_basic"
    return ClientAuth(settings.oidc_client_id, secret, method if secret else "none")


async def _identity(provider: Provider, settings: ApiSettings, attempt: Attempt, tokens: _Json) -> _Json:
    """The claims of the ID token, which must have been made for this client and this attempt."""
    if not isinstance(token := tokens.get("id_token"), str):
        raise _misconfigured("it sent no ID token")
    expected = {"nonce": attempt.nonce, "client_id": settings.oidc_client_id}
    try:
        claims = await verify_jwt(provider, settings, token, audience=settings.oidc_client_id)
        CodeIDToken(claims, jwt.get_unverified_header(token), params=expected).validate(leeway=CLOCK_SKEW_SECONDS)
    except Unauthorized as refusal:
        raise _misconfigured(refusal.message.replace("The token", "its ID token").rstrip(".")) from None
    except JoseError:
        raise _misconfigured("its ID token was not made for this sign-in") from None
    return claims


async def _completed(
    http: aiohttp.ClientSession, provider: Provider, settings: ApiSettings, claims: _Json, access_token: str
) -> _Json:
    """Some providers give roles and names only in the access token, and others only at the UserInfo endpoint."""

    def with_claims(more: _Json) -> _Json:
        return more | claims if more.get("sub") == claims["sub"] else claims

    if role_claim(claims, settings) is None:
        with suppress(Unauthorized):  # An access token need not be a JWT, nor be meant for evalstore.
            claims = with_claims(await verify_jwt(provider, settings, access_token, audience=settings.oidc_audience))
    has_roles = role_claim(claims, settings) is not None
    if "userinfo_endpoint" in provider.discovery and not (has_roles and "preferred_username" in claims):
        url, headers = _endpoint(provider, "userinfo_endpoint"), {"Authorization": f"Bearer {access_token}"}
        # A better name is not worth a failed sign-in.
        with suppress(*(_NO_ANSWER if has_roles else ())):
            async with http.get(url, headers=headers, allow_redirects=False) as response:
                claims = with_claims(await read_json(response))
    return claims


def _endpoint(provider: Provider, name: str) -> str:
    url = provider.discovery.get(name)
    if not (isinstance(url, str) and is_tamperproof(url)):
        raise _misconfigured(f"it publishes no {name} that starts with https://")
    return url


def _refusal(code: object) -> Unauthorized | Unavailable:
    """Only the error's code is repeated, since its description may quote the request."""
    match code:
        case "access_denied":
            return Unauthorized("The sign-in was cancelled, or the identity provider does not let you use evalstore.")
        case "invalid_grant":
            return StaleSignIn()
        case "server_error" | "temporarily_unavailable":
            return ProviderDown()
    is_code = isinstance(code, str) and _ERROR_CODE.fullmatch(code)
    return _misconfigured(f"it answered {code}" if is_code else "its answer cannot be read")


def _misconfigured(fault: str) -> Unauthorized:
    log.warning("sign-in failed", extra={"error": fault, "check": "EVAL_OIDC_*"})
    return Unauthorized(
        f"The identity provider could not sign you in: {fault}. Ask an admin to check the EVAL_OIDC_* settings."
    )


def _cookie_key(settings: ApiSettings) -> bytes:
    return hmac.digest(settings.admin_token.strip().encode(errors="surrogateescape"), b"sign-in attempt", "sha256")
