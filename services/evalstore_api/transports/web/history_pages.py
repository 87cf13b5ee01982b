"""The pages of a dataset's versions and releases, and of its deleted and erased examples."""

from collections.abc import Sequence
from contextlib import suppress

from aiohttp import web

from evalstore._internal.parts import changed_parts
from evalstore.errors import NotFound
from evalstore.models.artifacts import ArtifactRole
from evalstore_api.transports.web.visit import Json, Visit, view

_PURGES_NAMED = 5


@view("/datasets/{dataset}/versions")
async def versions(visit: Visit) -> web.Response:
    dataset = await _dataset(visit)
    page = await visit.reply("versions.list", datasetId=dataset["id"], pageSize=30, pageNumber=visit.asked("older"))
    return visit.render("versions.html", dataset=dataset, page=page, to=visit.asked("to") or dataset["version"])


@view("/datasets/{dataset}/changes")
async def changes(visit: Visit) -> web.Response:
    """A diff takes time in proportion to what changed, so it follows the page."""
    dataset = await _dataset(visit)
    between = {name: visit.asked(name) for name in ("from", "to")}
    page = await visit.page("datasets.diff", datasetId=dataset["id"], pageSize=25, **between)
    to = between["to"] or str(dataset["version"])
    start = between["from"] or (max(int(to) - 1, 0) if to.isascii() and to.isdigit() else to)
    # The version that a purge makes never held the example, so the earlier side is asked about too.
    purges = await _purges_of(visit, to)
    if not purges["data"]:
        purges = await _purges_of(visit, start)
    return visit.render("parts/changes.html", page=page, dataset=dataset, purges=purges, changed_parts=changed_parts)


@view("/datasets/{dataset}/releases")
async def releases(visit: Visit) -> web.Response:
    dataset = await _dataset(visit)
    page = await visit.page("releases.list", datasetId=dataset["id"])
    purges = {each["name"]: await _purges_of(visit, each["version"]) for each in page["data"] if each["redacted"]}
    return visit.render("releases.html", dataset=dataset, page=page, purges=purges)


@view("/datasets/{dataset}/deleted")
async def deleted(visit: Visit) -> web.Response:
    dataset = await _dataset(visit)
    page = await visit.page(
        "examples.deleted", datasetId=dataset["id"], search=(visit.asked("search") or "").strip() or None
    )
    return visit.render("deleted.html", dataset=dataset, page=page)


@view("/datasets/{dataset}/erased")
async def erased(visit: Visit) -> web.Response:
    dataset = await _dataset(visit)
    page = await visit.page("purges.list", datasetId=dataset["id"], version=visit.asked("version"))
    return visit.render("erased.html", dataset=dataset, page=page)


@view("/datasets/{dataset}/erasures")
async def erasures(visit: Visit) -> web.Response:
    """For the table of examples: what was erased from the version in view, or what became of a missing example."""
    dataset = await _dataset(visit)
    if version := visit.asked("version"):
        return visit.render("parts/erasures.html", dataset=dataset, purges=await _purges_of(visit, version))
    example_id, last = visit.asked("example"), None
    purges = await visit.every("purges.list", datasetId=dataset["id"])
    with suppress(NotFound):
        entries = (await visit.reply("examples.history", exampleId=example_id or "", pageSize=1))["data"]
        last = next(
            (e for e in entries if e["change"] == "removed" and e["before"]["datasetId"] == dataset["id"]), None
        )
    purge = next((each for each in purges if each["exampleId"] == example_id), None)
    return visit.render("parts/erasures.html", dataset=dataset, purge=purge, deletion=last)


async def mark_destroyed_files(visit: Visit, examples: Sequence[Json]) -> None:
    """Set `destroyed` on each of their files whose bytes are gone. The latest version has none."""
    with_files = [example for example in examples if any(map(example.get, ArtifactRole))]
    if not (with_files and visit.asked("version") and visit.may("reader")):
        return
    by_id = {example["id"]: example for example in with_files}
    numbers = [example["sequenceNumber"] for example in with_files]
    place = {"datasetId": visit.asked("dataset"), "version": visit.asked("version"), "sequenceNumbers": numbers}
    for file in await visit.every("versions.destroyed_files", **place):
        by_id[file["exampleId"]][file["role"]]["destroyed"] = True


async def _dataset(visit: Visit) -> Json:
    return await visit.get("datasets.get", datasetId=visit.asked("dataset"))


async def _purges_of(visit: Visit, version: int | str) -> Json:
    page = await visit.reply("purges.list", datasetId=visit.asked("dataset"), version=version, pageSize=_PURGES_NAMED)
    return page | {"version": version}
