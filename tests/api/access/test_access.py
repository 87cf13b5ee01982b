"""Tokens, roles, and the mode without authentication."""

import io
import logging
import re
import uuid

import pytest

from evalstore_api.core.commands import is_command
from evalstore_api.transports.http.routes import all_routes
from evalstore_runtime.observability.logs import JsonFormatter
from tests.support.api_client import Api, data, error, unique
from tests.support.roles import may

ROLES = ["solver", "runner", "reader", "editor", "admin"]


def nowhere(stack, route):
    return stack.url + re.sub(r"{\w+}", str(uuid.uuid4()), route.full_path)


@pytest.mark.parametrize("role", ROLES)
async def test_every_operation_needs_its_role_by_http_and_by_queue(stack, mesh, role):
    async with stack.as_role(role) as caller:
        mesh.token = caller.token
        for route in all_routes():
            operation = route.operation
            is_refused = not may(role, operation)
            response = await caller.request(operation.method, nowhere(stack, route), params={"unknown": 1})
            assert response.status_code == (403 if is_refused else 422), operation.name
            if is_command(operation):
                assert (await mesh.send(operation.name, {"unknown": 1})).status_code == response.status_code


@pytest.mark.parametrize("token", [None, "wrong"])
async def test_only_probes_and_documents_need_no_token(stack, token):
    async with Api(stack.url, token) as stranger:
        for route in all_routes():
            response = await stranger.request(route.operation.method, nowhere(stack, route))
            assert (response.status_code, response.json()["code"]) == (401, "UNAUTHORIZED")
            assert response.headers["WWW-Authenticate"] == "Bearer"
        for path in ("/healthz", "/readyz", "/metrics", "/openapi.json", "/asyncapi.json"):
            assert (await stranger.get(stack.url + path)).status_code == 200


async def test_a_token_is_shown_once_stored_hashed_and_revoked_at_once(stack, api):
    request = {"json": {"name": "CI", "role": "reader"}, "headers": {"Idempotency-Key": unique()}}
    created = data(await api.post("/tokens", **request), 201)
    secret = created.pop("token")

    assert data(await api.post("/tokens", **request), 201) == created | {"token": None}
    assert created in await api.everything("/tokens", pageSize=2)
    for table in ("tokens", "receipts"):
        assert not await stack.sql(f"select from {table} t where strpos(t::text, $1) > 0", secret)
    async with Api(stack.url, secret) as holder:
        data(await holder.get("/datasets"))
        assert (await api.delete(f"/tokens/{created['id']}")).status_code == 204
        error(await holder.get("/datasets"), 401)


async def test_a_solver_sees_only_what_an_agent_may(stack, api, dataset):
    hidden = {
        "expectedResponse": "SECRET",
        "acceptedResponses": ["SECRET"],
        "metadata": {"m": "SECRET"},
        "key": "SECRET",
    }
    example = await api.add(dataset, "Visible", context="Also visible", tags=["SECRET"], split="SECRET", **hidden)
    await api.add(dataset, expectedResponse="SECRET")
    data(await api.attach(example, b"material"))
    data(await api.attach(example, b"SECRET", "SECRET.txt", "expectedArtifact"))
    path = f"/datasets/{dataset['id']}/examples"
    searched = (await api.get(path, params={"search": "SECRET", "pageSize": 1})).json()

    async with stack.as_role("solver") as solver:
        listed, one = await solver.get(path), await solver.get(f"/examples/{example['id']}")
        assert "SECRET" not in listed.text + one.text
        assert data(listed)[0] == data(one)
        assert set(data(one)) == {
            "id",
            "datasetId",
            "sequenceNumber",
            "prompt",
            "input",
            "context",
            "choices",
            "tools",
            "followUps",
            "inputArtifact",
        }
        assert (await solver.download(example)).content == b"material"
        error(await solver.download(example, "SECRET.txt", "expectedArtifact"), 403)
        error(await solver.get(f"/examples/{example['id']}/expectedArtifact"), 403)
        error(await solver.get(f"/examples/{example['id']}/inputArtifact?role=expectedArtifact"), 422)
        probes = [
            {"search": "S"},
            {"filter": '{"m": "S"}'},
            {"key": "S"},
            {"tag": "S"},
            {"split": "S"},
            {"hasExpected": False},
        ]
        for probe in [*probes, {"cursor": searched["meta"]["pagination"]["nextCursor"]}]:
            error(await solver.get(path, params=probe), 403)


async def test_without_authentication_only_this_machine_is_served(custom_stack):
    async with custom_stack(processes=["api"], no_auth=True) as stack, Api(stack.url, None) as anyone:
        data(await anyone.post("/datasets", json={"name": "mine"}, headers={"Origin": stack.url}), 201)

        for foreign in (
            {"Host": "rebound.example"},
            {"Host": "localhost.example:80"},
            {"Origin": "https://site.example"},
            {"Origin": "null"},
        ):
            error(await anyone.get("/datasets", headers=foreign), 403)
        async with stack.as_role("solver") as solver:
            error(await solver.get("/tokens"), 403)


async def test_logs_hold_no_token_query_or_example_text(stack, api, dataset, caplog):
    written = io.StringIO()
    handler = logging.StreamHandler(written)
    handler.setFormatter(JsonFormatter())
    logger = logging.getLogger("evalstore_api")
    logger.addHandler(handler)
    caplog.set_level(logging.DEBUG, "evalstore_api")
    await stack.sql("alter table example_revisions add constraint broken check (prompt <> 'SECRET fault') not valid")
    try:
        await api.get(f"/datasets/{dataset['id']}/examples", params={"filter": "SECRET"})
        await api.import_(dataset, "SECRET,column\na,b\n")
        failure = await api.post(f"/datasets/{dataset['id']}/examples", json={"prompt": "SECRET fault"})
    finally:
        logger.removeHandler(handler)
        await stack.sql("alter table example_revisions drop constraint broken")

    error(failure, 500)
    assert failure.json()["errorId"] in written.getvalue()
    assert "SECRET" not in written.getvalue() + failure.text
    assert stack.token not in written.getvalue()
