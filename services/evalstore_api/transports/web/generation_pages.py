"""The pages of generations."""

from aiohttp import web

from evalstore._internal.parts import GIVEN, WITHHELD, parts_of
from evalstore.models.generations import Generation, GenerationStatus
from evalstore_api.transports.web.access_pages import dataset_names
from evalstore_api.transports.web.visit import Json, Visit, view

_MOST_NOTICES = 20
_WITH_CONTROLS = ("prompt", "expectedResponse", "tags", "inputArtifact", "expectedArtifact")
_READ_ONLY = [field for field in (*GIVEN, *WITHHELD) if field not in _WITH_CONTROLS]


@view("/generations")
async def list_generations(visit: Visit) -> web.Response:
    page = await visit.page("generations.list", pending=visit.asked("pending"))
    names = await dataset_names(visit, [job["datasetId"] for job in page["data"]])
    return visit.render("generations.html", page=page, names=names)


@view("/datasets/{dataset}/generations")
async def generations_of_dataset(visit: Visit) -> web.Response:
    dataset = await visit.get("datasets.get", datasetId=visit.asked("dataset"))
    page = await visit.page("generations.list", datasetId=dataset["id"], pending=visit.asked("pending"))
    return visit.render("dataset_generations.html", dataset=dataset, page=page)


@view("/generations/{generation}")
async def generation(visit: Visit) -> web.Response:
    context = await progress_of(visit)
    job = context["job"]
    if visit.asked("again") and visit.may("editor"):
        context["agents"] = [agent["name"] for agent in await visit.every("agents.list")]
        context["earlier"] = job | {"count": Generation.model_validate(job).count_to_retry}
    names = await dataset_names(visit, [job["datasetId"]])
    return visit.render("generation.html", dataset_name=names.get(job["datasetId"]), **context)


@view("/generations/{generation}/progress")
async def progress(visit: Visit) -> web.Response:
    return visit.render("parts/generation.html", **await progress_of(visit))


@view("/dashboard/generations")
async def notices(visit: Visit) -> web.Response:
    return visit.render("parts/unfinished.html", generations=await unfinished(visit, visit.asked("dataset")))


async def progress_of(visit: Visit) -> Json:
    if not (generation_id := visit.asked("generation")):
        return {}
    job = await visit.get("generations.get", generationId=generation_id)
    waits = job["status"] == GenerationStatus.AWAITING_REVIEW
    drafts = await visit.every("generations.drafts", generationId=generation_id) if waits else []
    return {"job": job, "drafts": [draft | {"parts": parts_of(draft, _READ_ONLY)} for draft in drafts]}


async def unfinished(visit: Visit, dataset_id: str | None = None) -> list[Json]:
    """The latest generations that are drafting, wait for a review, or fell short and have not been dismissed."""
    if not visit.may("editor"):
        return []
    pending = await visit.reply("generations.list", datasetId=dataset_id, pending=True, pageSize=_MOST_NOTICES)
    jobs: list[Json] = pending["data"]
    return jobs
