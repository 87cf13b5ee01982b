"""The pages of a dataset's checks and schema."""

from aiohttp import web

from evalstore_api.transports.web.visit import Visit, shortened, view


@view("/datasets/{dataset}/check")
async def check(visit: Visit) -> web.Response:
    """The findings take time in proportion to the dataset, so they follow the page."""
    dataset = await visit.get("datasets.get", datasetId=visit.asked("dataset"))
    return visit.render("check.html", dataset=dataset, others=await visit.every("datasets.list"))


@view("/datasets/{dataset}/findings")
async def findings(visit: Visit) -> web.Response:
    dataset_id = visit.asked("dataset")
    page = await visit.page("datasets.check", datasetId=dataset_id, against=visit.asked("against"), pageSize=20)
    quoted = {
        example_id: shortened(await visit.get("examples.get", exampleId=example_id, version=page["meta"]["version"]))
        for finding in page["data"]
        for example_id in finding["exampleIds"][:3]
    }
    return visit.render("parts/findings.html", page=page, quoted=quoted, dataset_id=dataset_id)


@view("/datasets/{dataset}/schema")
async def schema(visit: Visit) -> web.Response:
    return visit.render("schema.html", dataset=await visit.get("datasets.get", datasetId=visit.asked("dataset")))


@view("/datasets/{dataset}/violations")
async def violations(visit: Visit) -> web.Response:
    dataset_id = visit.asked("dataset")
    page = await visit.page("datasets.violations", datasetId=dataset_id)
    return visit.render("parts/violations.html", page=page, dataset_id=dataset_id)
