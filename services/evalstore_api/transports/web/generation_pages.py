"""The pages of generations."""

from aiohttp import web

from evalstore.models.generations import GenerationStatus
from evalstore_api.transports.web.visit import Json, Visit, view


@view("/generations/{generation}")
async def generation(visit: Visit) -> web.Response:
    return visit.render("generation.html", **await progress_of(visit))


@view("/generations/{generation}/progress")
async def progress(visit: Visit) -> web.Response:
    return visit.render("parts/generation.html", **await progress_of(visit))


async def progress_of(visit: Visit) -> Json:
    if not (generation_id := visit.asked("generation")):
        return {}
    job = await visit.get("generations.get", generationId=generation_id)
    waits = job["status"] == GenerationStatus.AWAITING_REVIEW
    return {"job": job, "drafts": await visit.every("generations.drafts", generationId=generation_id) if waits else []}


async def unfinished(visit: Visit, dataset_id: str | None = None) -> list[Json]:
    """The recent generations that are drafting or wait for a review."""
    if not visit.may("editor"):
        return []
    recent = await visit.reply("generations.list", datasetId=dataset_id, pageSize=200)
    return [job for job in recent["data"] if not GenerationStatus(job["status"]).has_ended]
