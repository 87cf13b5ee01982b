"""Projects keep teams apart: for every operation, by HTTP and by queue."""

import asyncio
import json
import re
from datetime import UTC, datetime, timedelta
from uuid import UUID, uuid4

import asyncpg
import pytest

from evalstore_api.core import audit
from evalstore_api.core.commands import is_command
from evalstore_api.transports.http.routes import all_routes
from tests.support.api_client import Api, data, error, unique
from tests.support.roles import RANKED, is_for_the_server, may
from tests.support.runs import adding, post_run, run_to_end, sums
from tests.support.scripted_agents import drafting, replying
from tests.support.teams import Team

IDS = ("dataset_id", "example_id", "run_id", "generation_id", "token_id", "dead_letter_id", "trial_id")
# A value for each other field that some request needs. An operation with a new one fails here until it is added.
NEEDED = {
    "name": "thing",
    "prompt": "A prompt",
    "version": 1,
    "filename": "notes.txt",
    "size": 1,
    "content_hash": "0" * 64,
    "draft_id": str(uuid4()),
    "num_examples": 1,
    "focus": "Sums",
    "target_agent": "Target",
    "evaluators": ["rouge"],
    "trials": [],
    "items": [],
    "url": "http://127.0.0.1:1",
    "by": "tag",
    "from_": 0,
    "evaluator": "exact_match",
    "value": 1,
    "kind": "flaky",
}
OPTIONAL = {"prompt", "focus", "url", "by"}


@pytest.fixture(autouse=True)
async def no_dead_letters_left(stack):
    """The server's admin sees those of every project, and other tests share the server."""
    yield
    await stack.sql("delete from dead_letters")


@pytest.fixture
async def ours(stack):
    async with Team(stack) as team:
        yield team


@pytest.fixture
async def theirs(stack):
    async with Team(stack) as team:
        yield team


async def fill(stack, team, agents):
    """One of everything that a request can name by id."""
    api = team.admin
    dataset = await api.dataset(*sums(1))
    await agents(drafting(), api=api, name="Orchestrator")
    run = await run_to_end(api, dataset, await agents(adding(), api=api, name="Target"))
    asked = {"numExamples": 1, "focus": "Sums", "review": True}
    generation = data(await api.post("/datasets/generate?wait=true", json=asked))
    letter = "insert into dead_letters (id, operation, body, project) values ($1, 'datasets.list', '{}', $2)"
    await stack.sql(letter, letter_id := uuid4(), team.name)
    (trial,) = await api.everything(f"/runs/{run['id']}/trials")
    found = [dataset, *await api.examples(dataset), run, generation, {"id": (await team.member("reader")).token_id}]
    return dict(zip(IDS, [*(each["id"] for each in found), str(letter_id), trial["id"]], strict=True))


def fields_for(route, ids, project):
    """A valid request about these things. One that names nothing by id names the project."""
    model = route.operation.request_type.model_fields
    needed = [name for name, field in model.items() if field.is_required() or name in route.operation.path_fields]
    known = NEEDED | ids | {"role": "reader"} | route.fixed_fields
    fields = {name: known[name] for name in {*needed, *(OPTIONAL & model.keys())}}
    if not fields.keys() & ids.keys() and "project" in model:
        fields["project"] = project
    return {model[name].alias: value for name, value in fields.items()}


async def send(stack, api, route, fields):
    camel = {name: field.alias for name, field in route.operation.request_type.model_fields.items()}
    rest = {name: value for name, value in fields.items() if name not in route.fixed_fields}
    path = re.sub(r"{(\w+)}", lambda name: str(rest.pop(camel[name[1]])), route.full_path)
    return await api.request(
        route.operation.method, stack.url + path, **{"json" if route.has_json_body else "params": rest}
    )


def without_names(reply, *names):
    body = reply.json()
    return reply.status_code, body["code"], re.sub("|".join(names), "NAME", body.get("message") or body["error"])


async def test_to_every_role_another_projects_things_are_as_if_they_did_not_exist(stack, mesh, agents, ours, theirs):
    real, made_up = await fill(stack, theirs, agents), {name: str(uuid4()) for name in IDS}
    names = [*real.values(), *made_up.values(), theirs.name, "no-such-project"]
    logged = await theirs.admin.everything("/audit")

    for role in [*RANKED, "runner"]:
        caller = await ours.member(role)
        mesh.token = caller.token
        for route in (route for route in all_routes() if route.operation.name != "projects.list"):
            operation, fields = route.operation, fields_for(route, real, theirs.name)
            hidden = await send(stack, caller, route, fields)
            is_allowed = may(role, operation) and not is_for_the_server(operation)
            assert hidden.status_code == (404 if is_allowed else 403), (role, operation.name, hidden.text)
            if role == "admin":
                absent = await send(stack, caller, route, fields_for(route, made_up, "no-such-project"))
                assert without_names(hidden, *names) == without_names(absent, *names)
            if is_command(operation):
                queued = await mesh.send(operation.name, fields, message_id=unique())
                assert queued.status_code == hidden.status_code, (role, operation.name)
    later = await theirs.admin.everything("/audit")
    assert later == logged


@pytest.mark.parametrize("role", [*RANKED, "runner"])
async def test_in_its_own_project_a_token_may_do_just_what_its_role_may(stack, agents, ours, role):
    ids, caller = await fill(stack, ours, agents), await ours.member(role)
    # What destroys comes last, and the dataset after what is in it.
    routes = sorted(all_routes(), key=lambda route: (route.operation.method == "DELETE", route.path.count("/") == 2))

    for route in routes:
        operation = route.operation
        reply = await send(stack, caller, route, fields_for(route, ids, ours.name))
        is_refused = not may(role, operation) or is_for_the_server(operation)
        if role == "solver" and route.fixed_fields.get("role") == "expectedArtifact":
            is_refused = True
        assert (reply.status_code == 403, reply.status_code < 500) == (is_refused, True), (operation.name, reply.text)


async def test_lists_searches_and_names_show_no_trace_of_another_project(stack, api, agents, ours, theirs):
    ids, mine = await fill(stack, theirs, agents), ours.admin
    twin = data(await theirs.admin.get(f"/datasets/{ids['dataset_id']}"))

    for path in ("/runs", "/generations", "/agents", "/dead-letters"):
        assert (await mine.get(path)).json()["meta"]["pagination"]["count"] == 0
        assert data(await theirs.admin.get(path))
    assert data(await mine.get("/runs", params={"datasetId": twin["id"]})) == []
    assert [token["id"] for token in await mine.everything("/tokens")] == [mine.token_id]
    assert [project["name"] for project in await mine.everything("/projects")] == [ours.name]
    assert {each["bundled"] for each in await mine.everything("/datasets")} == {True}
    assert (await mine.get(f"{stack.url}/api/evals/datasets")).json()["totalCount"] == 4
    assert (
        await mine.everything("/datasets", search=twin["name"])
        == await api.everything("/datasets", name=twin["name"])
        == []
    )

    own = await mine.dataset(*sums(1), name=twin["name"])
    assert (own["project"], own["id"] != twin["id"]) == (ours.name, True)
    assert "no dataset" in error(await mine.get(f"/datasets/{own['id']}/check", params={"against": twin["id"]}), 404)
    error(await mine.post(f"/datasets/{twin['id']}/copy", json={"name": "x", "project": ours.name}), 404)
    error(await mine.post(f"/datasets/{own['id']}/copy", json={"name": "x", "project": theirs.name}), 404)
    error(await mine.post(f"/datasets/{own['id']}/examples/batch", json={"delete": [ids["example_id"]]}), 404)
    assert "Target" in error(await mine.post("/runs", json={"datasetId": own["id"], "targetAgent": "Target"}), 422)
    assert (await theirs.admin.refresh(twin))["exampleCount"] == 1


async def test_projects_share_the_bundled_datasets_but_not_their_runs_or_baselines(agents, mesh, ours, theirs):
    bundled = (await ours.admin.everything("/datasets"))[0]
    runs = [
        await run_to_end(
            team.admin, bundled, await agents(replying("No"), api=team.admin, name="Same"), key="finance_01"
        )
        for team in (theirs, ours)
    ]

    assert [(run["project"], run["baseline"]) for run in runs] == [(theirs.name, None), (ours.name, None)]
    assert [run["id"] for run in await ours.admin.everything("/runs", datasetId=bundled["id"])] == [runs[1]["id"]]
    error(await ours.admin.get(f"/runs/{runs[1]['id']}/compare", params={"baseline": runs[0]["id"]}), 404)
    named = {"datasetId": bundled["id"], "targetAgent": "Same", "baseline": runs[0]["id"]}
    error(await ours.admin.post("/runs", json=named), 404)
    error(await ours.admin.post("/datasets", json={"name": bundled["name"]}), 409)
    assert data(await ours.admin.post(f"/datasets/{bundled['id']}/copy", json={"name": "Ours"}))["project"] == ours.name
    (event,) = await mesh.events_about(runs[1]["id"], 1)
    assert event["data"]["project"] == ours.name


async def test_a_purge_reaches_a_copy_in_another_project_only_for_an_admin_of_both(api, ours, theirs):
    original = await theirs.admin.dataset("A first secret of some length", "A second secret of some length")
    copy = data(await api.post(f"/datasets/{original['id']}/copy", json={"name": "Copy", "project": ours.name}))
    first, second = await ours.admin.examples(copy)

    report = data(await ours.admin.delete(f"/examples/{first['id']}?purge=true"))
    assert [each["datasetId"] for each in report["datasets"]] == [copy["id"]]
    data(await api.delete(f"/examples/{second['id']}?purge=true"))
    assert await theirs.admin.prompts(original) == [first["prompt"]]
    actions = [entry["action"] for entry in await theirs.admin.everything("/audit", datasetId=original["id"])]
    assert actions == ["examples.purge", "datasets.copy", "examples.batch", "datasets.create"]


async def test_a_projects_admin_cannot_spend_a_key_that_is_not_the_projects(api, ours):
    (project,) = await ours.admin.everything("/projects")
    agent = {"url": "http://127.0.0.1:1"}

    data(await ours.admin.put("/agents/Own", json=agent | {"keyEnv": f"{project['keyPrefix']}MODEL"}))
    for foreign in ({"keyEnv": "EVAL_AGENT_KEY_SHARED"}, {"headers": {"api-key": "${EVAL_AGENT_KEY_SHARED}"}}):
        assert "EVAL_AGENT_KEY_SHARED" in error(await ours.admin.put("/agents/Own", json=agent | foreign), 403)
    assert "share the mesh" in error(await ours.admin.put("/agents/Own", json={"protocol": "mesh"}), 403)

    granted = agent | {"keyEnv": "EVAL_AGENT_KEY_SHARED"}
    data(await api.put("/agents/Granted", json=granted | {"project": ours.name}))
    data(await ours.admin.put("/agents/Granted", json=granted | {"description": "Ours to describe"}))
    error(await ours.admin.put("/agents/Granted", json=granted | {"url": "http://127.0.0.1:2"}), 403)


async def test_a_projects_admin_makes_tokens_only_there_and_a_token_expires(stack, api, ours):
    soon = (datetime.now(UTC) + timedelta(hours=1)).isoformat()
    token = data(await ours.admin.post("/tokens", json={"name": unique(), "role": "admin", "expiresAt": soon}))
    assert (token["project"], token["lastUsedAt"]) == (ours.name, None)
    error(
        await ours.admin.post("/tokens", json={"name": "Old", "role": "reader", "expiresAt": "2020-01-01T00:00Z"}), 422
    )
    everywhere = data(await api.post("/tokens", json={"name": unique(), "role": "reader"}))
    error(await ours.admin.delete(f"/tokens/{everywhere['id']}"), 404)

    async with Api(stack.url, token["token"]) as holder:
        assert all(each["lastUsedAt"] for each in await holder.everything("/tokens"))
        await stack.sql("update tokens set expires_at = now() where id = $1", token["id"])
        assert "expired" in error(await holder.get("/datasets"), 401)


async def test_uploads_to_several_datasets_cannot_pass_the_projects_quota_together(api, ours):
    data(await api.put(f"/projects/{ours.name}", json={"artifactBytesLimit": 25}))
    datasets = [await ours.admin.dataset("One") for _ in range(4)]
    examples = [(await ours.admin.examples(dataset))[0] for dataset in datasets]

    replies = await asyncio.gather(*(ours.admin.attach(example, b"ten bytes!") for example in examples))
    refused = [reply for reply in replies if not reply.is_success]
    assert ["has 5 left" in error(reply, 413, "PROJECT_ARTIFACT_BYTES_LIMIT_REACHED") for reply in refused] == [
        True
    ] * 2
    full = next(dataset for dataset, reply in zip(datasets, replies, strict=True) if reply.is_success)
    error(await ours.admin.post(f"/datasets/{full['id']}/copy", json={"name": "Copy"}), 413)
    assert (await ours.admin.everything("/projects"))[0]["artifactBytes"] == 20


async def test_only_an_empty_project_is_deleted_and_its_name_inherits_nothing(api, ours):
    path = f"/projects/{ours.name}"
    error(await api.post("/projects", json={"name": ours.name.upper().replace("-", "_")}), 409)
    assert "tokens" in error(await api.delete(path), 409)
    await api.delete(f"/tokens/{ours.admin.token_id}")

    assert (await api.delete(path)).status_code == 204
    error(await api.get("/datasets", params={"project": ours.name}), 404)
    data(await api.post("/projects", json={"name": ours.name}))
    assert await api.everything("/audit", project=ours.name) == []


async def test_a_runner_gets_a_verdict_and_nothing_about_any_example(agents, ours):
    dataset = await ours.admin.dataset(*sums(37, split="test"), {"prompt": "SECRET 1", "split": "train"})
    agent, runner = await agents(adding(lambda n: n < 20), api=ours.admin), await ours.member("runner")
    narrow = await run_to_end(ours.admin, dataset, agent, search="SECRET", labels={"about": "SECRET"})

    run = await run_to_end(runner, dataset, agent, split="test", gates={"failUnder": {"*": 0.9}})
    assert (run["status"], run["scores"]) == ("completed", {"exact_match": {"mean": pytest.approx(19 / 37)}})
    assert run["gateFailures"] == ["exact_match is 0.513514, which is under 0.9."]
    seen = await runner.everything("/runs")
    assert seen == [run, data(await runner.get(f"/runs/{narrow['id']}"))]
    assert not re.search(r'SECRET|"total"|"scored"|: 37\b', json.dumps(seen))
    for narrowing in (
        *({"search": "1"}, {"key": "k"}, {"tag": "t"}, {"sequenceNumber": 1}, {"filter": {"a": 1}}),
        *({"hasExpected": False}, {"version": 1}, {"external": True}, {"rubric": "Is it 2?", "judgeAgent": "J"}),
        {"evaluators": [{"name": "probe", "kind": "contains", "value": "SECRET"}]},
        {"evaluators": [{"name": "correctness", "rubric": "Is it 2?", "judgeAgent": "J"}]},
    ):
        assert "runner" in error(await post_run(runner, dataset, agent, **narrowing), 403)


async def test_the_audit_log_has_each_committed_write_and_export_once_and_no_example_text(stack, ours):
    editor = await ours.member("editor")
    dataset = await editor.dataset(name="Logged")
    for _ in range(2):
        secret = {"prompt": "SECRET", "key": "SECRET", "message": "SECRET"}
        example = data(
            await editor.post(f"/datasets/{dataset['id']}/examples", json=secret, headers={"Idempotency-Key": "k"})
        )
    error(await editor.patch(f"/examples/{example['id']}", json={"prompt": " "}), 422)
    data(await editor.import_(dataset, "prompt\nSECRET 2\n", dryRun=True))
    await editor.export(dataset, search="SECRET")
    await editor.examples(dataset)
    await editor.post(f"{stack.url}/sign-in", data={"token": editor.token}, headers={"Sec-Fetch-Site": "same-origin"})

    entries = await ours.admin.everything("/audit", caller=editor.name)
    assert [entry["action"] for entry in entries] == ["signIn", "examples.export", "examples.create", "datasets.create"]
    assert entries[2]["subject"] == {"datasetId": dataset["id"], "exampleId": example["id"], "version": 1}
    assert entries[3]["subject"] == {"datasetId": dataset["id"], "name": "Logged", "version": 0}
    assert "SECRET" not in json.dumps(entries)
    made = await ours.admin.everything("/audit", action="tokens.create")
    assert made[0]["subject"] == {"id": editor.token_id, "name": editor.name, "role": "editor"}


async def test_entries_go_once_they_are_older_than_the_retention(stack, ours):
    await stack.sql(
        "insert into audit_entries values ($1, $2, now(), 'old', 'old', 'signIn', '{}')", UUID(int=1), ours.name
    )
    connection = await asyncpg.connect(stack.settings["database_url"])
    assert await audit.prune(connection, seconds=86_400, most=10) == 1
    await connection.close()

    assert [entry["action"] for entry in await ours.admin.everything("/audit")] == ["tokens.create"]


async def test_a_generation_cannot_draft_from_another_projects_run(ours, theirs, agents):
    run = await run_to_end(
        theirs.admin, await theirs.admin.dataset(*sums(1)), await agents(replying("0"), api=theirs.admin)
    )
    orchestrator = await agents(drafting(), api=ours.admin, name="Orchestrator")

    async def refusal(run_id):
        response = await ours.admin.post("/datasets/generate", json={"numExamples": 1, "like": {"runId": run_id}})
        return error(response, 404).replace(run_id, "ID")

    assert await refusal(run["id"]) == await refusal(str(uuid4()))
    assert orchestrator.requests == []


async def test_a_generation_whose_files_pass_the_projects_quota_ends_with_the_other_drafts(api, ours, agents):
    data(await api.put(f"/projects/{ours.name}", json={"artifactBytesLimit": 5}))
    file = {"filename": "notes.txt", "content": "ten bytes!"}
    await agents(drafting(first={"input_file": file}), api=ours.admin, name="Orchestrator")

    job = data(await ours.admin.post("/datasets/generate?wait=true", json={"numExamples": 3, "focus": "Sums"}))

    assert (job["status"], job["created"], job["error"]["code"]) == (
        "partial",
        2,
        "PROJECT_ARTIFACT_BYTES_LIMIT_REACHED",
    )
