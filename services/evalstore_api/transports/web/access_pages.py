"""The pages of tokens, projects and the audit log."""

from aiohttp import web

from evalstore.models.tokens import Role
from evalstore_api.transports.web.visit import Visit, view


@view("/tokens")
async def tokens(visit: Visit) -> web.Response:
    return visit.render("tokens.html", page=await visit.page("tokens.list", project=_listed_project(visit)))


@view("/projects")
async def projects(visit: Visit) -> web.Response:
    return visit.render("projects.html", page=await visit.page("projects.list"))


@view("/audit")
async def audit(visit: Visit) -> web.Response:
    wanted = {name: visit.asked(name) for name in ("action", "caller", "datasetId")}
    return visit.render("audit.html", page=await visit.page("audit.list", project=_listed_project(visit), **wanted))


def _listed_project(visit: Visit) -> str | None:
    """An admin of the whole server sees those of all projects together."""
    return None if visit.caller.role is Role.ADMIN else visit.project
