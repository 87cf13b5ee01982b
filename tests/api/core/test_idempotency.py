import asyncio
import hashlib
import json
from datetime import timedelta

import aio_pika

from evalstore_api.core.commands import COMMANDS_QUEUE
from evalstore_api.transports.catalog import OPERATIONS
from evalstore_runtime.amqp.work import dead_letter_queue
from tests.support.api_client import data, error, eventually, unique
from tests.support.scripted_agents import a2a_agent, drafting

TESTED_ELSEWHERE = {"golden.create", "tokens.create", "deadLetters.replay", "deadLetters.delete"}


async def test_every_write_repeated_under_its_key_happens_once_and_gets_the_same_reply(stack, api):
    tried = set()

    async def twice(name, /, *, body=None, params=None, content=None, files=None, **path):
        operation, key = OPERATIONS[name], {"Idempotency-Key": unique()}
        request = {"json": body, "params": params, "content": content, "files": files, "headers": key}
        first, second = [await api.request(operation.method, operation.path.format(**path), **request) for _ in "12"]
        assert first.is_success, first.text
        assert (second.status_code, second.text.partition("X-Amz")[0]) == (
            first.status_code,
            first.text.partition("X-Amz")[0],
        )
        # Only an idempotency record can tell that the key has been used.
        error(await api.post("/datasets", json={"name": unique()}, headers=key), 409, "IDEMPOTENCY_KEY_REUSED")
        tried.add(name)
        return first.content and data(first)

    dataset = {"dataset_id": (await twice("datasets.create", body={"name": unique()}))["id"]}
    await twice("datasets.update", body={"description": "d"}, **dataset)
    example = {
        "example_id": (await twice("examples.create", body={"prompt": "p"}, params={"ifVersion": 0}, **dataset))["id"]
    }
    await twice("examples.update", body={"prompt": "q"}, **example)
    await twice("examples.batch", body={"add": [{"prompt": "r"}]}, **dataset)
    await twice("examples.import", content="prompt\ns\n", **dataset)
    await twice("artifacts.attach", files={"file": ("a.txt", b"a")}, role="inputArtifact", **example)
    await twice("datasets.copy", body={"name": unique()}, **dataset)
    await twice("artifacts.remove", role="inputArtifact", **example)
    await twice("examples.delete", **example)
    await twice("datasets.restore", body={"version": 1}, **dataset)
    assert (await api.refresh({"id": dataset["dataset_id"]}))["version"] == 8
    await twice("examples.tag", body={"all": True, "add": ["t"]}, **dataset)
    await twice("examples.delete_many", body={"sequenceNumbers": [1]}, **dataset)
    assert (await api.refresh({"id": dataset["dataset_id"]}))["version"] == 10
    await twice("uploads.start", body={"filename": "a", "size": 0, "contentHash": "0" * 64})
    await twice("datasets.import", content="prompt\ns\n", params={"name": unique()})
    await twice("datasets.apply", params={"name": unique()})

    async with a2a_agent(drafting()) as agent:
        await twice("agents.register", body=agent.registration, name="Orchestrator")
        asked = {"numExamples": 1, "focus": "x", "review": True, "wait": True}
        kept, dropped = (
            await twice("generations.start", body=asked, **dataset),
            await twice("datasets.generate", body=asked),
        )
        await twice("generations.accept", generation_id=kept["id"])
        await twice("generations.cancel", generation_id=dropped["id"])
        await twice("generations.dismiss", generation_id=dropped["id"])
        assert len(agent.requests) == 2
        asked = {"datasetId": dataset["dataset_id"], "targetAgent": "Orchestrator", "search": "Question", "wait": True}
        run = await twice("runs.start", body=asked | {"evaluators": ["valid_json"]})
        await twice("runs.accept", run_id=run["id"])
        await twice("runs.dismiss", run_id=run["id"])
        await twice("runs.cancel", run_id=run["id"])
        assert len(agent.requests) == 3
        await twice("runs.rerun", body={"wait": True}, run_id=run["id"])
        assert len(agent.requests) == 4
    asked = {"datasetId": dataset["dataset_id"], "targetAgent": "Own", "external": True, "evaluators": ["valid_json"]}
    own = {"run_id": data(await api.post("/runs", json=asked))["id"]}
    first, *_ = data(await api.get(f"/runs/{own['run_id']}/open-trials"))
    result = {"exampleId": first["example"]["id"], "response": "1", "scores": {"valid_json": 1}}
    await twice("runs.add_trials", body={"trials": [result]}, **own)
    await twice("runs.finish", **own)
    trial = {"trial_id": data(await api.get(f"/runs/{own['run_id']}/trials"))[0]["id"]}
    await twice("reviews.put", body={"value": 1, "reason": "Right"}, evaluator="valid_json", **trial)
    await twice("reviews.delete", evaluator="valid_json", **trial)
    tried_example = {"example_id": first["example"]["id"]}
    await twice(
        "reviews.confirm", body={"expectedResponse": "2", "ifVersion": first["example"]["version"]}, **tried_example
    )
    await twice("reviews.accept", **trial)
    await twice("health.dismiss", kind="flaky", **tried_example)
    await twice("health.reopen", kind="flaky", **tried_example)
    await twice("runs.set_gates", body={"maxErrors": 1}, **own)
    await twice("runs.rescore", body={"evaluators": ["rouge"], "wait": True}, **own)
    await twice("runs.retry", **own)
    await api.post(f"/runs/{own['run_id']}/cancel")

    project = {"name": (await twice("projects.create", body={"name": unique("team")}))["name"]}
    await twice("projects.update", body={"artifactBytesLimit": 1}, **project)
    await twice("projects.delete", **project)
    await twice("agents.delete", name="Orchestrator")
    await twice("releases.create", name="v1", **dataset)
    await twice("releases.delete", name="v1", **dataset)
    await twice("tokens.delete", token_id=data(await api.post("/tokens", json={"name": "t", "role": "reader"}))["id"])
    await twice("doctor.repair", body={"recountQuotas": True})
    await twice("datasets.delete", params={"force": True}, **dataset)

    assert tried | TESTED_ELSEWHERE == {name for name, operation in OPERATIONS.items() if operation.is_write}
    await stack.until_storage_is_exact()


async def test_concurrent_repeats_have_one_effect(stack, api, dataset, example):
    key = {"Idempotency-Key": unique()}
    attached = await asyncio.gather(*(api.attach(example, headers=key) for _ in range(6)))

    assert len({response.text for response in attached}) == 1
    error(await api.attach(example, b"other bytes", headers=key), 409, "IDEMPOTENCY_KEY_REUSED")
    assert (await api.refresh(dataset))["version"] == 2
    await stack.until_storage_is_exact()


async def test_a_refused_request_works_under_the_same_key_as_soon_as_its_cause_is_corrected(api, mesh):
    async def by_http(fields, key):
        return await api.post("/datasets", json=fields, headers={"Idempotency-Key": key})

    async def by_queue(fields, key):
        return await mesh.send("datasets.create", fields, message_id=key)

    async def correct_and_repeat(send):
        taken, key = await api.dataset(), unique()
        for _ in range(2):
            error(await send({"name": taken["name"]}, key), 409, "NAME_TAKEN")
        await api.delete(f"/datasets/{taken['id']}")
        assert data(await send({"name": taken["name"]}, key), 201) == data(await send({"name": taken["name"]}, key))

    await asyncio.gather(*(correct_and_repeat(send) for send in [by_http, by_queue] * 10))


async def test_a_key_belongs_to_its_caller_for_a_day_and_a_refusal_does_not_use_it(stack, api, dataset):
    path, key = f"/datasets/{dataset['id']}/examples", {"Idempotency-Key": unique()}

    error(await api.post(f"{path}?ifVersion=9", json={"prompt": "a"}, headers=key), 409, "VERSION_CONFLICT")
    data(await api.post(path, json={"prompt": "a"}, headers=key))
    async with stack.as_role("editor") as other:
        data(await other.post(path, json={"prompt": "b"}, headers=key))
    await stack.sql("update receipts set created_at = created_at - interval '25 hours'")
    data(await api.post(path, json={"prompt": "c"}, headers=key))
    assert await api.prompts(dataset) == ["a", "b", "c"]


async def test_a_saved_command_that_an_outage_made_a_dead_letter_has_no_second_effect(stack, api, mesh, dataset):
    key, command = unique(), {"datasetId": dataset["id"], "prompt": "Once"}
    data(await mesh.send("examples.create", command, message_id=key))

    async def let_pass(hours):
        mine, span = hashlib.sha256(key.encode()).digest(), timedelta(hours=hours)
        await stack.sql("update receipts set created_at = created_at - $2::interval where key_hash = $1", mine, span)
        await stack.sql(
            "update dead_letters set expires_at = expires_at - $2::interval where message_id = $1", key, span
        )

    await let_pass(2)  # The outage, during which the dead letter waits in the broker.
    headers = {"authorization": f"Bearer {stack.token}", "evalstore-operation": "examples.create"}
    async with await aio_pika.connect(stack.settings["mesh_amqp_url"]) as connection:
        message = aio_pika.Message(json.dumps(command).encode(), headers=headers, message_id=key)
        await (await connection.channel()).default_exchange.publish(message, dead_letter_queue(COMMANDS_QUEUE))
    (letter,) = await eventually(lambda: stack.sql("select id from dead_letters where message_id = $1", key))
    await let_pass(23)

    assert data(await api.post(f"/dead-letters/{letter['id']}/replay"))["status"] == 201
    assert await api.prompts(dataset) == ["Once"]
