"""The dashboard, and the pages of runs and agents."""

from collections import defaultdict

from aiohttp import web

from evalstore._internal import exact_json
from evalstore.models.evaluators import BUILT_IN_KINDS, RUBRICS
from evalstore.models.runs import RunStatus
from evalstore_api.transports.web.dataset_pages import agents_of, selection_of
from evalstore_api.transports.web.rendering import redirect
from evalstore_api.transports.web.visit import Json, Visit, view

_MOST_BASELINES = 100

_RECENT_RUNS = 200
_MOST_TRENDS = 6
_MOST_POINTS = 20
_SAMPLES = 25


@view("/runs")
async def list_runs(visit: Visit) -> web.Response:
    return visit.render(
        "runs.html",
        page=await visit.page("runs.list", datasetId=visit.asked("dataset"), hasAlert=visit.asked("alerts")),
        datasets=await _datasets_by_id(visit),
        agents=await agents_of(visit),
        evaluators=[*BUILT_IN_KINDS, *RUBRICS],
        selection=selection_of(visit),
    )


@view("/runs/{run}")
async def show_run(visit: Visit) -> web.Response:
    run = await visit.get("runs.get", runId=visit.asked("run"))
    if run.get("withheld"):
        return visit.render(
            "verdict.html", run=run, dataset=await visit.get("datasets.get", datasetId=run["datasetId"])
        )
    return visit.render(
        "run.html",
        run=run,
        dataset=await visit.get("datasets.get", datasetId=run["datasetId"]),
        page=await visit.page("runs.trials", runId=run["id"], status=visit.asked("status")),
        trial=await _opened(visit, run["id"]),
        agents=await agents_of(visit) if visit.may("editor") else [],
    )


@view("/runs/{run}/panel")
async def panel(visit: Visit) -> web.Response:
    run = await visit.get("runs.get", runId=visit.asked("run"))
    return visit.render("parts/trial_panel.html", run=run, **await _both_opened(visit, run))


@view("/runs/{run}/compare")
async def compare(visit: Visit) -> web.Response:
    run = await visit.get("runs.get", runId=visit.asked("run"))
    recent = await visit.reply("runs.list", datasetId=run["datasetId"], pageSize=_MOST_BASELINES)
    baseline = visit.asked("baseline")
    return visit.render(
        "compare.html",
        run=run,
        dataset=await visit.get("datasets.get", datasetId=run["datasetId"]),
        others=[other for other in recent["data"] if other["id"] != run["id"] and _is_complete(other)],
        comparison=baseline and await visit.get("runs.compare", runId=run["id"], baseline=baseline),
        **await _both_opened(visit, run),
    )


async def _datasets_by_id(visit: Visit) -> dict[str, Json]:
    return {dataset["id"]: dataset for dataset in await visit.every("datasets.list")}


def _is_complete(run: Json) -> bool:
    return RunStatus(run["status"]).is_complete


async def _both_opened(visit: Visit, run: Json) -> Json:
    return {"trial": await _opened(visit, run["id"]), "earlier": await _opened(visit, visit.asked("baseline"))}


async def _opened(visit: Visit, run_id: str | None) -> Json | None:
    """The address names an example, and after a dot any repeat but the first."""
    example_id, _, repeat = (visit.asked("example") or "").partition(".")
    if not run_id or not example_id:
        return None
    trials = await visit.every("runs.trials", runId=run_id, exampleId=example_id)
    return next((trial for trial in trials if str(trial["repeat"]) == (repeat or "1")), None)


@view("/dashboard/evals")
async def dashboard(visit: Visit) -> web.Response:
    if not visit.may("reader"):
        return redirect("/datasets")
    runs = await visit.reply("runs.list", pageSize=_RECENT_RUNS)
    return visit.render(
        "dashboard.html",
        datasets=await _datasets_by_id(visit),
        runs=runs,
        alerts=await visit.reply("runs.list", hasAlert=True, pageSize=5),
        trends=_trends(runs["data"]),
    )


@view("/datasets/{dataset}/samples")
async def samples(visit: Visit) -> web.Response:
    page = await visit.reply("examples.list", datasetId=visit.asked("dataset"), pageSize=_SAMPLES)
    return visit.render("parts/samples.html", page=page)


def _trends(latest_first: list[Json]) -> list[list[Json]]:
    """Series of runs whose scores can be set side by side, each oldest first."""
    series: defaultdict[str, list[Json]] = defaultdict(list)
    for run in filter(_is_complete, latest_first):
        series[exact_json.dumps([run["datasetId"], run["targetAgent"], run["selection"]])].append(run)
    return [runs[:_MOST_POINTS][::-1] for runs in series.values()][:_MOST_TRENDS]


@view("/agents")
async def agents(visit: Visit) -> web.Response:
    return visit.render("agents.html", agents=await visit.every("agents.list"))
