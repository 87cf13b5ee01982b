"""The conventions that hold on every route, and the documents that describe them."""

import json

import jsonschema
import pytest
from openapi_spec_validator import validate

from evalstore_api.transports.catalog import OPERATIONS
from tests.support.api_client import PREFIX, data, error
from tests.support.runs import run_to_end
from tests.support.scripted_agents import replying


@pytest.fixture(scope="module")
async def openapi(stack):
    return (await stack.probes.get(f"{stack.url}/openapi.json")).json()


def references(node):
    if isinstance(node, dict) and isinstance(node.get("$ref"), str):
        yield node["$ref"]
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from references(child)


def test_the_openapi_document_is_valid_and_has_every_operation(openapi):
    validate(openapi)

    described = {operation["operationId"] for path in openapi["paths"].values() for operation in path.values()}
    assert {".".join(name.split(".")[:2]) for name in described} == set(OPERATIONS)
    assert f"{PREFIX}/examples/{{exampleId}}/expectedArtifact/{{filename}}" in openapi["paths"]


async def test_replies_conform_to_the_openapi_document(stack, api, openapi, dataset, agents):
    example = await api.add(dataset, input={"query": "A prompt"}, sandbox={"type": "docker"}, context=["c"])
    data(await api.attach(example))
    data(await api.release(dataset, "v1"))
    agent = await agents(replying("1"))
    _, run = [await run_to_end(api, dataset, agent, evaluators=["valid_json"]) for _ in range(2)]
    ids = {"datasetId": dataset["id"], "exampleId": example["id"], "version": 2, "runId": run["id"]}

    not_json, without_id = {"export", "stream", "{filename}"}, {"{name}", "{generationId}"}

    async with stack.as_role("solver") as solver:
        for path, methods in openapi["paths"].items():
            if "get" in methods and not (not_json | without_id) & set(path.split("/")):
                for caller in (api, solver):
                    response = await caller.get(stack.url + path.format(**ids))
                    described = methods["get"]["responses"]
                    schema = described.get(str(response.status_code), described["default"])["content"][
                        "application/json"
                    ]
                    jsonschema.validate(response.json(), schema["schema"] | {"components": openapi["components"]})


async def test_the_asyncapi_document_has_every_command_and_event(stack):
    document = (await stack.probes.get(f"{stack.url}/asyncapi.json")).json()

    assert document["asyncapi"] == "3.0.0"
    assert {"examples.create", "generations.start", "evalstore.dataset.changed"} < set(document["operations"])
    assert "examples.export" not in document["operations"]
    for reference in references(document):
        target = document
        for step in reference.split("/")[1:]:
            assert step in target, reference
            target = target[step]


@pytest.mark.parametrize(
    ("body", "named"),
    [
        (b'{"name": ', "line 1"),
        (b"[]", "object"),
        (b'{"name": "a", "name": "b"}', "duplicate"),
        (b'{"name": "\\ud800"}', "JSON"),
        (b'{"name": NaN}', "JSON"),
    ],
)
async def test_a_body_that_is_not_one_json_object_is_400(api, body, named):
    assert named in error(await api.post("/datasets", content=body), 400)


async def test_no_query_parameter_is_ignored(api, dataset):
    path = f"/datasets/{dataset['id']}"

    assert "did you mean pageSize" in error(await api.get("/datasets?pagesize=5"), 422)
    assert "twice" in error(await api.get("/datasets?pageSize=5&page_size=6"), 422)
    assert "ifversion" in error(await api.patch(f"{path}?ifversion=1", json={}), 422)
    assert "name" in error(await api.patch(f"{path}?name=new", json={}), 422)
    assert "datasetId" in error(await api.patch(path, json={"datasetId": "another"}), 422)
    assert "NUL" in error(await api.get("/datasets?search=%00"), 422)
    error(await api.get("/datasets?search=%ff"), 400)


async def test_an_unknown_route_or_method_gets_the_error_body(api):
    assert "openapi" in error(await api.get("/nothing"), 404)
    response = await api.put("/datasets")
    error(response, 405)
    assert response.headers["Allow"] == "GET, POST"


async def test_a_body_saved_with_a_byte_order_mark_is_read(api, dataset):
    body = json.dumps({"prompt": "é"}).encode("utf-8-sig")

    assert data(await api.post(f"/datasets/{dataset['id']}/examples", content=body))["prompt"] == "é"
