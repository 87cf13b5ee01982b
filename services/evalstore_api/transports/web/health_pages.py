"""The page of a dataset's health, and an example's scores over time."""

from aiohttp import web

from evalstore_api.transports.web.visit import Json, Visit, view

_FINDINGS_SHOWN = 20
_RUNS_SHOWN = 60


@view("/datasets/{dataset}/health")
async def health(visit: Visit) -> web.Response:
    """The first reading of a large run takes a while, so the findings follow the page."""
    return visit.render("health.html", dataset=await visit.get("datasets.get", datasetId=visit.asked("dataset")))


@view("/datasets/{dataset}/health/findings")
async def findings(visit: Visit) -> web.Response:
    dataset = await visit.get("datasets.get", datasetId=visit.asked("dataset"))
    asked = {"datasetId": dataset["id"], "evaluator": visit.asked("evaluator")}
    wanted = {"kind": visit.asked("kind"), "dismissed": visit.asked("dismissed"), "pageSize": _FINDINGS_SHOWN}
    return visit.render(
        "parts/health.html",
        dataset=dataset,
        summary=await visit.get("health.summary", **asked),
        page=await visit.page("health.list", **asked, **wanted),
        logged=(await visit.reply("reviews.logged", datasetId=dataset["id"], pageSize=1))["meta"]["pagination"][
            "count"
        ],
    )


@view("/datasets/{dataset}/examples/{example}/scores")
async def example_scores(visit: Visit) -> web.Response:
    page = await visit.reply("health.scores", exampleId=visit.asked("example"), pageSize=_RUNS_SHOWN)
    series: dict[tuple[str, str], list[Json]] = {}
    for run in page["data"]:
        for evaluator, score in run["scores"].items():
            if score is not None:
                series.setdefault((run["targetAgent"], evaluator), []).insert(0, run | {"score": score})
    return visit.render("parts/example_scores.html", page=page, series=series)
