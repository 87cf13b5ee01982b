"""The web app's routes."""

from contextlib import suppress
from functools import partial
from urllib.parse import urlencode
from uuid import UUID

from aiohttp import web
from aiohttp.typedefs import Handler

from evalstore._internal import exact_json
from evalstore.errors import NotFound, Unauthorized
from evalstore_api.access import queries as access
from evalstore_api.core.authorization import visible_owner
from evalstore_api.core.dispatch import read_slot_for, report_failure
from evalstore_api.core.operation import Caller, Services
from evalstore_api.transports.http.cookies import identify
from evalstore_api.transports.http.load_shedding import OPEN_REQUEST
from evalstore_api.transports.web import (
    access_pages,
    check_pages,
    dataset_pages,
    generation_pages,
    health_pages,
    history_pages,
    review_pages,
    run_pages,
)
from evalstore_api.transports.web.rendering import html, redirect, serve_asset
from evalstore_api.transports.web.sign_in import HOME, add_sign_in
from evalstore_api.transports.web.visit import View, Visit

_MODULES = (
    run_pages,
    review_pages,
    health_pages,
    dataset_pages,
    history_pages,
    check_pages,
    generation_pages,
    access_pages,
)
VIEWS = [member for module in _MODULES for member in vars(module).values() if isinstance(member, View)]

_PROJECT_COOKIE = "evalstore_project"


def add_web_app(app: web.Application, services: Services) -> None:
    app.middlewares.insert(0, _errors_as_pages)
    app.router.add_get("/", _go_home)
    app.router.add_get("/static/{edition}/{name}", serve_asset)
    add_sign_in(app, services)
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
