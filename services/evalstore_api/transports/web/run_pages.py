"""The dashboard, and the pages of runs and agents."""

import asyncio
import contextlib
import math
from collections.abc import Sequence
from urllib.parse import urlencode

from aiohttp import web

from evalstore.errors import Gone, NotFound
from evalstore.models.evaluators import BUILT_IN_KINDS, RUBRICS
from evalstore.models.results import MOST_SIDE_BY_SIDE
from evalstore.models.runs import SCORE_STEPS, RunStatus
from evalstore_api.transports.web.dataset_pages import Narrowing, agents_of, selection_of
from evalstore_api.transports.web.rendering import redirect
from evalstore_api.transports.web.visit import Json, Visit, view

_EVALUATORS = [*BUILT_IN_KINDS, *RUBRICS]
_TRIAL_FILTERS = ("status", "evaluator", "minScore", "maxScore", "passed", "measured", "errorCode")
# The least and the greatest score in each bin of a distribution.
_BINS = list(zip((0, *SCORE_STEPS), (*(math.nextafter(step, 0) for step in SCORE_STEPS), 1), strict=True))
_GROUPS = 8
_MOST_FIELDS = 30
_MOST_CANDIDATES = 100
_DIFFS = 25
_LATEST_RUNS = 8
_ALERTS = 5
_TRENDS = 6
_SAMPLES = 25


@view("/runs")
async def list_runs(visit: Visit) -> web.Response:
    filters = {
        "datasetId": "dataset",
        "targetAgent": "agent",
        "hasAlert": "alerts",
        "status": "status",
        "branch": "branch",
    }
    return visit.render(
        "runs.html",
        page=await visit.page("runs.list", **{field: visit.asked(name) for field, name in filters.items()}),
        datasets=await _datasets_by_id(visit),
        agents=await agents_of(visit),
        evaluators=_EVALUATORS,
        statuses=list(RunStatus),
        most_compared=MOST_SIDE_BY_SIDE,
        selection=selection_of(visit),
    )


@view("/runs/{run}")
async def show_run(visit: Visit) -> web.Response:
    run = await visit.get("runs.get", runId=visit.asked("run"))
    dataset = await visit.get("datasets.get", datasetId=run["datasetId"])
    if run.get("withheld"):
        return visit.render("verdict.html", run=run, dataset=dataset)
    narrowing = Narrowing(visit)
    if field := visit.asked("field"):
        return redirect(visit.http.rel_url.raw_path + narrowing.as_typed(field, visit.asked("value")))
    page, groups, errors = await asyncio.gather(
        _trials(visit, run), _groups(visit, run, narrowing), _errors(visit, run)
    )
    return visit.render(
        "run.html",
        run=run,
        dataset=dataset,
        page=page,
        groups=groups,
        errors=errors,
        bins=_BINS,
        narrowing=narrowing,
        selection=urlencode(selection_of(visit), doseq=True),
        fields=list(dict.fromkeys(name for trial in page["data"] for name in trial["metadata"]))[:_MOST_FIELDS],
        evaluators=_EVALUATORS,
        agents=await agents_of(visit),
        **await _opened(visit, run),
    )


@view("/runs/{run}/panel")
async def panel(visit: Visit) -> web.Response:
    run = await visit.get("runs.get", runId=visit.asked("run"))
    return visit.render("parts/trial_panel.html", run=run, **await _opened(visit, run))


async def _trials(visit: Visit, run: Json) -> Json:
    """The address sorts by one evaluator's column as `score:NAME`, so that another's can filter meanwhile."""
    sort, _, evaluator = (visit.asked("sort") or "").partition(":")
    wanted = {name: visit.asked(name) for name in _TRIAL_FILTERS} | selection_of(visit)
    return await visit.page(
        "runs.trials", runId=run["id"], sort=sort or None, sortEvaluator=evaluator or None, **wanted
    )


async def _groups(visit: Visit, run: Json, narrowing: Narrowing) -> Json | None:
    if not (by := visit.asked("by")):
        return None
    # The choice of a group is left out, so that the other groups stay in the list.
    unchosen = {by: None} if by in ("tag", "split") else {"filter": narrowing.without(by.removeprefix("metadata."))}
    paging = {"evaluator": visit.asked("rank"), "pageSize": _GROUPS, "pageNumber": visit.asked("groupsPage")}
    return await visit.reply("runs.groups", runId=run["id"], by=by, **paging, **selection_of(visit) | unchosen)


async def _errors(visit: Visit, run: Json) -> list[Json]:
    has_any = run["failed"] or any(score["errors"] for score in run["scores"].values())
    return list((await visit.reply("runs.errors", runId=run["id"]))["data"]) if has_any else []


async def _opened(visit: Visit, run: Json) -> Json:
    """The open trial, and its example as it is now. The address names an example, and after a dot a later repeat."""
    example_id, _, repeat = (visit.asked("example") or "").partition(".")
    if not example_id:
        return {}
    found = await visit.reply("runs.trials", runId=run["id"], exampleId=example_id, repeat=repeat or 1)
    context: Json = {"trial": next(iter(found["data"]), None)}
    with contextlib.suppress(NotFound, Gone):
        context["latest"] = context["trial"] and await visit.get("examples.get", exampleId=example_id)
    return context


@view("/runs/{run}/compare")
async def compare(visit: Visit) -> web.Response:
    if not visit.may("reader"):
        return redirect(visit.http.rel_url.raw_path.removesuffix("/compare"))
    runs = await _side_by_side(visit)
    ids = [run["id"] for run in runs]
    recent = await visit.reply("runs.list", datasetId=runs[-1]["datasetId"], pageSize=_MOST_CANDIDATES)
    return visit.render(
        "compare.html",
        runs=runs,
        dataset=await visit.get("datasets.get", datasetId=runs[-1]["datasetId"]),
        candidates=[run for run in recent["data"] if run["id"] not in ids and _is_comparable(run, runs[0])],
        has_room=len(runs) < MOST_SIDE_BY_SIDE,
        address_of=_comparison_address,
        **(await _compared(visit, ids) | await _opened_in_each(visit, runs) if len(runs) > 1 else {}),
    )


@view("/runs/{run}/compare/panel")
async def compare_panel(visit: Visit) -> web.Response:
    runs = await _side_by_side(visit)
    return visit.render("parts/compare_panel.html", runs=runs, **await _opened_in_each(visit, runs))


async def _side_by_side(visit: Visit) -> list[Json]:
    """The baseline first, if there is one."""
    run = await visit.get("runs.get", runId=visit.asked("run"))
    named = [visit.asked("baseline") or run["baseline"], run["id"], *visit.http.query.getall("also", ())]
    ids = list(dict.fromkeys(filter(None, named)))[:MOST_SIDE_BY_SIDE]
    return [run if each == run["id"] else await visit.get("runs.get", runId=each) for each in ids]


def _is_comparable(run: Json, other: Json) -> bool:
    return RunStatus(run["status"]).is_complete and not set(run["evaluators"]).isdisjoint(other["evaluators"])


def _comparison_address(ids: Sequence[str]) -> str:
    baseline, run, *also = ids
    return f"/runs/{run}/compare?" + urlencode({"baseline": baseline, "also": also}, doseq=True)


async def _compared(visit: Visit, ids: list[str]) -> Json:
    baseline, run, *also = ids
    change = visit.asked("change") or "worse"
    runs = {"runId": run, "baseline": baseline, "also": also, "evaluator": visit.asked("evaluator")}
    page = await visit.page("runs.diff", **runs, change=None if change == "all" else change, pageSize=_DIFFS)
    others = [each for each in ("worse", "better") if each != change]
    comparisons, lists = await asyncio.gather(
        asyncio.gather(*(visit.get("runs.compare", runId=each, baseline=baseline, limit=0) for each in ids[1:])),
        asyncio.gather(*(visit.reply("runs.diff", **runs, change=each, pageSize=1) for each in others)),
    )
    counts = {
        name: listed["meta"]["pagination"]["count"]
        for name, listed in zip([change, *others], [page, *lists], strict=True)
    }
    return {"change": change, "page": page, "comparisons": comparisons, "counts": counts}


async def _opened_in_each(visit: Visit, runs: list[Json]) -> Json:
    """Each run's trial of the open example. Of repeats, it is the one that the table shows."""
    trials = []
    for place, run in enumerate(runs if visit.asked("example") else ()):
        wants_best = (place == 0) != (visit.asked("change") == "better")
        evaluator = visit.asked("evaluator") if visit.asked("evaluator") in run["evaluators"] else None
        order = {"sort": "-score" if wants_best else "score", "evaluator": evaluator, "pageSize": 1}
        found = await visit.reply("runs.trials", runId=run["id"], exampleId=visit.asked("example"), **order)
        trials.append(next(iter(found["data"]), None))
    return {"opened": trials}


@view("/dashboard/evals")
async def dashboard(visit: Visit) -> web.Response:
    if not visit.may("reader"):
        return redirect("/datasets")
    return visit.render(
        "dashboard.html",
        datasets=await _datasets_by_id(visit),
        runs=await visit.reply("runs.list", pageSize=_LATEST_RUNS),
        alerts=await visit.reply("runs.list", hasAlert=True, pageSize=_ALERTS),
        trends=await visit.page("runs.trends", pageSize=_TRENDS),
    )


@view("/datasets/{dataset}/samples")
async def samples(visit: Visit) -> web.Response:
    page = await visit.reply("examples.list", datasetId=visit.asked("dataset"), pageSize=_SAMPLES)
    return visit.render("parts/samples.html", page=page)


@view("/agents")
async def agents(visit: Visit) -> web.Response:
    return visit.render("agents.html", agents=await visit.every("agents.list"))


async def _datasets_by_id(visit: Visit) -> dict[str, Json]:
    return {dataset["id"]: dataset for dataset in await visit.every("datasets.list")}
