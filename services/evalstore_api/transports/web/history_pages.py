"""The pages of a dataset's versions and releases."""

from aiohttp import web

from evalstore_api.transports.web.visit import Visit, view


@view("/datasets/{dataset}/versions")
async def versions(visit: Visit) -> web.Response:
    dataset = await visit.get("datasets.get", datasetId=visit.asked("dataset"))
    page = await visit.reply("versions.list", datasetId=dataset["id"], pageSize=30, pageNumber=visit.asked("older"))
    return visit.render("versions.html", dataset=dataset, page=page, to=visit.asked("to") or dataset["version"])


@view("/datasets/{dataset}/changes")
async def changes(visit: Visit) -> web.Response:
    """A diff takes time in proportion to what changed, so it follows the page."""
    dataset_id = visit.asked("dataset")
    between = {name: visit.asked(name) for name in ("from", "to")}
    page = await visit.page("datasets.diff", datasetId=dataset_id, pageSize=25, **between)
    return visit.render("parts/changes.html", page=page, dataset_id=dataset_id)


@view("/datasets/{dataset}/releases")
async def releases(visit: Visit) -> web.Response:
    dataset = await visit.get("datasets.get", datasetId=visit.asked("dataset"))
    page = await visit.page("releases.list", datasetId=dataset["id"])
    return visit.render("releases.html", dataset=dataset, page=page)
