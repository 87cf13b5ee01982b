"""The pages of tokens, projects and the audit log."""

from collections.abc import Iterable
from contextlib import suppress

from aiohttp import web

from evalstore.errors import NotFound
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
    page = await visit.page("audit.list", project=_listed_project(visit), **wanted)
    names = await dataset_names(visit, [entry["subject"].get("datasetId") for entry in page["data"]])
    return visit.render("audit.html", page=page, names=names)


async def dataset_names(visit: Visit, ids: Iterable[str | None]) -> dict[str, str]:
    """By id, for those that still exist."""
    names = {}
    for dataset_id in set(filter(None, ids)):
        with suppress(NotFound):
            names[dataset_id] = (await visit.get("datasets.get", datasetId=dataset_id))["name"]
    return names


def _listed_project(visit: Visit) -> str | None:
    """An admin of the whole server sees those of all projects together."""
    return None if visit.caller.role is Role.ADMIN else visit.project
