"""Exchanges a token, or a one-time link, for a session."""

import re
from urllib.parse import parse_qsl

from aiohttp import web

from evalstore.errors import Forbidden, TooLarge, Unauthorized
from evalstore_api.call import Caller, Services
from evalstore_api.http.bodies import read_whole
from evalstore_api.http.responses import json_response
from evalstore_api.tokens.authentication import authenticate
from evalstore_api.web import sessions
from evalstore_api.web.cookies import bearer_of, cookie_name, refuse_other_sites
from evalstore_api.web.rendering import html, redirect

HOME = "/dashboard/evals"
# Browsers read a backslash as a slash and skip control characters, so either could lead to another host.
_OWN_PATH = re.compile(r"/(?!/)[!-\[\]-~]*")
_FORM_BYTES = 100_000


async def show_form(services: Services, http: web.Request) -> web.Response:
    if services.settings.no_auth:
        return redirect(_destination(http))
    if not (code := http.query.get("code")):
        return _form(http)
    caller = await sessions.find(services, "link", code)
    if caller and await sessions.end(services, "link", code):
        return await _admit(services, http, caller)
    if await sessions.find(services, "session", http.cookies.get(cookie_name(http), "")):
        return redirect(HOME)
    return _form(http, "This link has been used or has expired. Sign in with a token.")


async def sign_in(services: Services, http: web.Request) -> web.Response:
    refuse_other_sites(http)
    body = await read_whole(http, _FORM_BYTES, TooLarge("This is too long for a token."))
    token = dict(parse_qsl(body.decode(errors="replace"))).get("token", "")
    try:
        caller = await authenticate(services, token.strip())
    except (Unauthorized, Forbidden) as refusal:
        return _form(http, refusal.message)
    return await _admit(services, http, caller)


async def sign_out(services: Services, http: web.Request) -> web.Response:
    refuse_other_sites(http)
    await sessions.end(services, "session", http.cookies.get(cookie_name(http), ""))
    response = redirect("/sign-in")
    response.del_cookie(cookie_name(http))
    return response


async def create_link(services: Services, http: web.Request) -> web.Response:
    """Needs the token itself, so that a session cannot prolong itself."""
    caller = await bearer_of(services, http)
    return json_response(201, {"path": f"/sign-in?code={await sessions.start(services, 'link', caller)}"})


async def _admit(services: Services, http: web.Request, caller: Caller) -> web.Response:
    if earlier := http.cookies.get(cookie_name(http)):
        await sessions.end(services, "session", earlier)
    response = redirect(_destination(http))
    response.set_cookie(
        cookie_name(http),
        await sessions.start(services, "session", caller),
        max_age=int(sessions.lifetime("session", caller).total_seconds()),
        httponly=True,
        samesite="Lax",
        secure=http.headers.get("X-Forwarded-Proto") == "https" or http.headers.get("Origin", "").startswith("https:"),
    )
    return response


def _destination(http: web.Request) -> str:
    wanted = http.query.get("next", "")
    return wanted if _OWN_PATH.fullmatch(wanted) else HOME


def _form(http: web.Request, problem: str | None = None) -> web.Response:
    return html(http, "sign_in.html", {"problem": problem, "next": _destination(http)}, 401 if problem else 200)
