"""Signing in, which exchanges a token, a one-time link or the OIDC provider's word for a session."""

import re
from functools import partial
from urllib.parse import parse_qsl, urljoin

from aiohttp import web

from evalstore.errors import Forbidden, TooLarge, Unauthorized, Unavailable
from evalstore_api.access import provider_sign_in, sessions
from evalstore_api.access.authentication import authenticate
from evalstore_api.access.provider_sign_in import Attempt
from evalstore_api.core.identity_provider import Provider
from evalstore_api.core.operation import Caller, Services
from evalstore_api.core.settings import CALLBACK_PATH
from evalstore_api.transports.http.cookies import bearer_of, cookie_name, refuse_other_sites
from evalstore_api.transports.http.requests import read_whole
from evalstore_api.transports.http.responses import json_response
from evalstore_api.transports.web.rendering import html, redirect

HOME = "/dashboard/evals"
# Browsers read a backslash as a slash and skip control characters, so either could lead to another host.
_OWN_PATH = re.compile(r"/(?!/)[!-\[\]-~]*")
_FORM_BYTES = 100_000

_PROVIDER_PATH = "/sign-in/provider"
_ATTEMPT_COOKIE = "evalstore_sign_in_"
# Together these keep the Cookie header under the 8 kB that servers and proxies allow.
_MOST_ATTEMPTS = 3
_LONGEST_KEPT_PATH = 1200


def add_sign_in(app: web.Application, services: Services) -> None:
    # A HEAD, as link checkers send, must not use a link up.
    app.router.add_get("/sign-in", partial(_show_sign_in, services), allow_head=False)
    app.router.add_post("/sign-in", partial(_sign_in, services))
    app.router.add_post("/sign-in/links", partial(_create_link, services))
    app.router.add_post("/sign-out", partial(_sign_out, services))
    if (provider := services.provider) and services.settings.oidc_client_id:
        app.router.add_get(_PROVIDER_PATH, partial(_go_to_provider, services, provider), allow_head=False)
        app.router.add_get(CALLBACK_PATH, partial(_return_from_provider, services, provider), allow_head=False)


async def _show_sign_in(services: Services, http: web.Request) -> web.Response:
    if services.settings.no_auth:
        return redirect(_destination(http))
    if not (code := http.query.get("code")):
        return _form(services, http)
    caller = await sessions.find(services, "link", code)
    if caller and await sessions.end(services, "link", code):
        return await _start_session(services, http, caller, _destination(http))
    if await _has_session(services, http):
        return redirect(HOME)
    return _form(services, http, "This link has been used or has expired. Sign in with a token.")


async def _sign_in(services: Services, http: web.Request) -> web.Response:
    refuse_other_sites(http)
    body = await read_whole(http, _FORM_BYTES, TooLarge("This is too long for a token."))
    token = dict(parse_qsl(body.decode(errors="replace"))).get("token", "")
    try:
        caller = await authenticate(services, token.strip())
    except (Unauthorized, Forbidden) as refusal:
        return _form(services, http, refusal.message)
    return await _start_session(services, http, caller, _destination(http))


async def _sign_out(services: Services, http: web.Request) -> web.Response:
    refuse_other_sites(http)
    await sessions.end(services, "session", http.cookies.get(cookie_name(http), ""))
    response = redirect("/sign-in")
    response.del_cookie(cookie_name(http))
    return response


async def _create_link(services: Services, http: web.Request) -> web.Response:
    """Needs the token itself, so that a session cannot prolong itself."""
    caller = await bearer_of(services, http)
    return json_response(201, {"path": f"/sign-in?code={await sessions.start(services, 'link', caller)}"})


async def _go_to_provider(services: Services, provider: Provider, http: web.Request) -> web.Response:
    settings, destination = services.settings, _destination(http)
    attempt = Attempt.new(destination if len(destination) <= _LONGEST_KEPT_PATH else HOME)
    try:
        url = await provider_sign_in.authorization_url(provider, settings, attempt, ask_again="again" in http.query)
    except (Unauthorized, Unavailable) as refusal:
        return _form(services, http, refusal.message, refusal.status)
    response = redirect(url)
    # Each tab has a cookie of its own. Browsers send the oldest first, and too many would overflow the header.
    for abandoned in [name for name in http.cookies if name.startswith(_ATTEMPT_COOKIE)][: 1 - _MOST_ATTEMPTS]:
        response.del_cookie(abandoned, path="/sign-in")
    response.set_cookie(
        _ATTEMPT_COOKIE + attempt.state,
        attempt.as_cookie(settings),
        max_age=provider_sign_in.ATTEMPT_SECONDS,
        path="/sign-in",
        httponly=True,
        samesite="Lax",
        secure=_is_https(services, http),
    )
    return response


async def _return_from_provider(services: Services, provider: Provider, http: web.Request) -> web.Response:
    state = http.query.get("state", "")
    cookie = _ATTEMPT_COOKIE + state
    try:
        attempt = Attempt.from_cookie(services.settings, http.cookies.get(cookie, ""), state)
    except Unauthorized as refusal:
        # The Back button brings a person who has signed in here again.
        return redirect(HOME) if await _has_session(services, http) else _form(services, http, refusal.message)
    try:
        caller = await provider_sign_in.finish(provider, services.settings, attempt, http.query)
        response = await _start_session(services, http, caller, attempt.destination)
    except (Unauthorized, Forbidden, Unavailable) as refusal:
        response = _form(services, http, refusal.message, refusal.status, attempt.destination)
    response.del_cookie(cookie, path="/sign-in")
    return response


async def _has_session(services: Services, http: web.Request) -> bool:
    return bool(await sessions.find(services, "session", http.cookies.get(cookie_name(http), "")))


async def _start_session(services: Services, http: web.Request, caller: Caller, destination: str) -> web.Response:
    if earlier := http.cookies.get(cookie_name(http)):
        await sessions.end(services, "session", earlier)
    response = redirect(destination)
    response.set_cookie(
        cookie_name(http),
        await sessions.start(services, "session", caller),
        max_age=int(sessions.lifetime("session", caller).total_seconds()),
        httponly=True,
        samesite="Lax",
        secure=_is_https(services, http),
    )
    return response


def _is_https(services: Services, http: web.Request) -> bool:
    if http.path in (_PROVIDER_PATH, CALLBACK_PATH):
        return (services.settings.oidc_redirect_url or "").startswith("https:")
    return http.headers.get("X-Forwarded-Proto") == "https" or http.headers.get("Origin", "").startswith("https:")


def _destination(http: web.Request) -> str:
    wanted = http.query.get("next", "")
    return wanted if _OWN_PATH.fullmatch(wanted) else HOME


def _form(
    services: Services, http: web.Request, problem: str | None = None, status: int = 401, destination: str | None = None
) -> web.Response:
    callback = services.settings.oidc_redirect_url
    context = {
        "problem": problem,
        "next": destination or _destination(http),
        # On the callback's own host, or the attempt's cookie would not come back.
        "provider_url": callback and urljoin(callback, _PROVIDER_PATH),
        "lacks_role": status == 403,
    }
    return html(http, "sign_in.html", context, status if problem else 200)
