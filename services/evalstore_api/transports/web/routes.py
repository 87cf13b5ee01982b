"""The web app's routes, and signing in, which exchanges a token or a one-time link for a session."""

import re
from contextlib import suppress
from functools import partial
from urllib.parse import parse_qsl, urlencode
from uuid import UUID

from aiohttp import web
from aiohttp.typedefs import Handler

from evalstore._internal import exact_json
from evalstore.errors import Forbidden, NotFound, TooLarge, Unauthorized
from evalstore_api.access import queries as access
from evalstore_api.access import sessions
from evalstore_api.access.authentication import authenticate
from evalstore_api.core.authorization import visible_owner
from evalstore_api.core.dispatch import read_slot_for, report_failure
from evalstore_api.core.operation import Caller, Services
from evalstore_api.transports.http.cookies import bearer_of, cookie_name, identify, refuse_other_sites
from evalstore_api.transports.http.load_shedding import OPEN_REQUEST
from evalstore_api.transports.http.requests import read_whole
from evalstore_api.transports.http.responses import json_response
from evalstore_api.transports.web import access_pages, dataset_pages, run_pages
from evalstore_api.transports.web.rendering import html, redirect, serve_asset
from evalstore_api.transports.web.visit import View, Visit

_MODULES = (run_pages, dataset_pages, access_pages)
VIEWS = [member for module in _MODULES for member in vars(module).values() if isinstance(member, View)]

HOME = "/dashboard/evals"
# Browsers read a backslash as a slash and skip control characters, so either could lead to another host.
_OWN_PATH = re.compile(r"/(?!/)[!-\[\]-~]*")
_FORM_BYTES = 100_000
_PROJECT_COOKIE = "evalstore_project"


def add_web_app(app: web.Application, services: Services) -> None:
    app.middlewares.insert(0, _errors_as_pages)
    app.router.add_get("/", _go_home)
    app.router.add_get("/static/{edition}/{name}", serve_asset)
    # A HEAD, as link checkers send, must not use a link up.
    app.router.add_get("/sign-in", partial(_show_sign_in, services), allow_head=False)
    app.router.add_post("/sign-in", partial(_sign_in, services))
    app.router.add_post("/sign-in/links", partial(_create_link, services))
    app.router.add_post("/sign-out", partial(_sign_out, services))
    for view in VIEWS:
        app.router.add_get(view.path, partial(_show, services, view))


async def _go_home(_: web.Request) -> web.Response:
    return redirect(HOME)


async def _show(services: Services, view: View, http: web.Request) -> web.Response:
    try:
        visit = await _visit_of(services, await identify(services, http, is_page=True), http)
    except Unauthorized:
        return redirect("/sign-in?" + urlencode({"next": http.raw_path}, errors="replace"))
    http[OPEN_REQUEST].assign_to(visit.caller.id)
    try:
        async with read_slot_for(services, visit.caller, view.path, http.path):
            response = await view.show(visit)
        # The pages that follow stay in this page's project.
        if len(visit.projects) > 1 and http.cookies.get(_PROJECT_COOKIE) != visit.project:
            response.set_cookie(_PROJECT_COOKIE, visit.project, httponly=True, samesite="Lax")
        return response
    except Exception as error:
        status, body = report_failure(view.path, error)
        return visit.render("error.html", status, code=status, error=exact_json.loads(body))


async def _visit_of(services: Services, caller: Caller, http: web.Request) -> Visit:
    """A page is in the project of what it shows, or else in the one that was asked for, now or last."""
    async with services.database.connection() as connection:
        projects = await access.project_names(connection, None if caller.role else list(caller.grants))
    wanted = [http.query.get("project"), http.cookies.get(_PROJECT_COOKIE), caller.default_project]
    for kind in http.match_info.keys() & {"dataset", "run", "generation"}:
        with suppress(ValueError, NotFound):
            owner = await visible_owner(services, caller, f"{kind}_id", UUID(http.match_info[kind]))
            wanted.insert(0, None if owner.is_bundled else owner.project)
    project = next((name for name in (*wanted, *projects) if name and name in projects), caller.default_project)
    return Visit(services, caller, http, project, projects)


@web.middleware
async def _errors_as_pages(request: web.Request, handler: Handler) -> web.StreamResponse:
    """A person who follows a link to nowhere, or to a download that is refused, gets a page and not JSON."""
    response = await handler(request)
    is_error = response.status >= 400 and response.content_type == "application/json" and not response.prepared
    if is_error and request.headers.get("Accept", "").startswith("text/html,application/xhtml+xml"):
        assert isinstance(response, web.Response)
        error = exact_json.loads(response.text or "")
        return html(request, "error.html", {"code": response.status, "error": error}, response.status)
    return response


async def _show_sign_in(services: Services, http: web.Request) -> web.Response:
    if services.settings.no_auth:
        return redirect(_destination(http))
    if not (code := http.query.get("code")):
        return _form(http)
    caller = await sessions.find(services, "link", code)
    if caller and await sessions.end(services, "link", code):
        return await _start_session(services, http, caller)
    if await sessions.find(services, "session", http.cookies.get(cookie_name(http), "")):
        return redirect(HOME)
    return _form(http, "This link has been used or has expired. Sign in with a token.")


async def _sign_in(services: Services, http: web.Request) -> web.Response:
    refuse_other_sites(http)
    body = await read_whole(http, _FORM_BYTES, TooLarge("This is too long for a token."))
    token = dict(parse_qsl(body.decode(errors="replace"))).get("token", "")
    try:
        caller = await authenticate(services, token.strip())
    except (Unauthorized, Forbidden) as refusal:
        return _form(http, refusal.message)
    return await _start_session(services, http, caller)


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


async def _start_session(services: Services, http: web.Request, caller: Caller) -> web.Response:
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
