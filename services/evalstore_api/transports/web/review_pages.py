"""The pages on which people review trials and logged replies, and see how well the evaluators agree with them."""

from contextlib import suppress

from aiohttp import web
from pydantic.alias_generators import to_camel

from evalstore._internal.parts import changed_parts
from evalstore._internal.rows import REFERENCE_FIELDS, TASK_FIELDS
from evalstore.errors import NotFound
from evalstore.models.reviews import verdict_mark
from evalstore_api.transports.web.dataset_pages import Narrowing, selection_of
from evalstore_api.transports.web.visit import Json, Visit, view

_TASK = [*map(to_camel, TASK_FIELDS), "inputArtifact"]
_REFERENCES = [*map(to_camel, REFERENCE_FIELDS), "expectedArtifact"]


@view("/runs/{run}/review")
async def review(visit: Visit) -> web.Response:
    step = await visit.get(
        "reviews.step",
        runId=visit.asked("run"),
        trialId=visit.asked("trial"),
        evaluator=visit.asked("evaluator"),
        disagreements=visit.asked("disagreements"),
        **selection_of(visit),
    )
    context = await _run_and_dataset(visit)
    if step["trial"] and not step["blind"]:
        context |= await _example_now(visit, context["run"], step["trial"])
    mark = verdict_mark(step["evaluator"]["kind"])
    return visit.render("review.html", step=step, mark=mark, narrowing=Narrowing(visit), **context)


@view("/runs/{run}/trials/{trial}/reviews")
async def reviews_of_trial(visit: Visit) -> web.Response:
    """For a trial's panel, which shows its scores anyway."""
    named = {"runId": visit.asked("run"), "trialId": visit.asked("trial")}
    step, context = await visit.get("reviews.step", **named), await _run_and_dataset(visit)
    context |= await _example_now(visit, context["run"], step["trial"])
    reviews = await visit.every("reviews.list", **named)
    return visit.render("parts/trial_reviews.html", step=step, reviews=reviews, **context)


@view("/runs/{run}/agreement")
async def agreement(visit: Visit) -> web.Response:
    agreements = await visit.get("reviews.agreement", runId=visit.asked("run"), passMark=visit.asked("passMark"))
    return visit.render("agreement.html", agreements=agreements, **await _run_and_dataset(visit))


@view("/datasets/{dataset}/review")
async def logged_reply(visit: Visit) -> web.Response:
    dataset = await visit.get("datasets.get", datasetId=visit.asked("dataset"))
    page = await visit.reply("reviews.logged", datasetId=dataset["id"], after=visit.asked("after"), pageSize=1)
    return visit.render("logged_reply.html", dataset=dataset, page=page)


async def _run_and_dataset(visit: Visit) -> Json:
    run = await visit.get("runs.get", runId=visit.asked("run"))
    return {"run": run, "dataset": await visit.get("datasets.get", datasetId=run["datasetId"])}


async def _example_now(visit: Visit, run: Json, trial: Json) -> Json:
    """The trial's example as it is now, and how it has changed, so that a correction replaces nothing unseen."""
    with suppress(NotFound):
        now = await visit.get("examples.get", exampleId=trial["exampleId"])
        then = now
        if now["version"] > run["version"]:
            then = await visit.get("examples.get", exampleId=trial["exampleId"], version=run["version"])
        changed = [name for name in (*_TASK, *_REFERENCES) if now[name] != then[name]]
        change = changed_parts({"fields": changed, "before": then, "after": now}) if changed else []
        return {"example": now, "change": change, "has_same_task": set(changed).isdisjoint(_TASK)}
    return {"example": None}
