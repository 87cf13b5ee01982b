import asyncio

import pytest

from evalstore_api.generations import worker_rpc
from evalstore_worker.generation import batches
from tests.support.api_client import data, error, eventually, unique
from tests.support.generations import dataset_of, finished, generate, prompts
from tests.support.scripted_agents import (
    HttpStatus,
    a2a_agent,
    drafting,
    in_turn,
    mesh_agent,
    raising,
    replying,
    stalling,
)

WITH_FILES = {
    "input_file": {"filename": "values.yaml", "content": "replicas: 2\n"},
    "expected_file": {"filename": "review.md", "content": "Fine."},
}


@pytest.mark.parametrize("protocol", ["a2a 1.0", "a2a 0.3", "mesh", "openai"])
async def test_examples_and_their_files_land_in_a_new_dataset(stack, api, mesh, orchestrator, protocol):
    name = unique()
    agent = await orchestrator(drafting(name=name, first=WITH_FILES, surplus=2), protocol)
    skills = [{"id": "track", "name": "Track parcels", "description": "Finds a parcel", "tags": []}]
    async with a2a_agent(stalling(), description="Helps shoppers", skills=skills) as target:
        await api.register("Support", target)
        generation = await finished(api, await generate(api, 5, targetAgent="Support", wait=False))

    assert (generation["status"], generation["created"], generation["error"]) == ("succeeded", 5, None)
    assert all(text in agent.requests[0].text for text in ("Helps shoppers", "Track parcels", "Refunds"))
    assert target.requests == []
    assert (await api.refresh(dataset_of(generation))).items() >= {
        "name": name,
        "version": 1,
        "artifactBytes": 17,
    }.items()
    first, *others = await api.examples(dataset_of(generation))
    assert first["source"] == {"kind": "generated", "agent": "Orchestrator", "generationId": generation["id"]}
    assert (len(others), first["inputArtifact"]["mimeType"]) == (4, "application/yaml")
    assert (await api.download(first, "review.md", "expectedArtifact")).content == b"Fine."
    (event,) = await mesh.events_about(generation["id"], 1)
    assert (event["type"], event["data"]["status"]) == ("evalstore.generation.finished", "succeeded")
    await stack.until_storage_is_exact()


@pytest.mark.parametrize("protocol", ["a2a 1.0", "mesh", "openai"])
async def test_repeats_shortfalls_and_broken_replies_are_made_up_for(api, orchestrator, protocol):
    cut_off = 'Here you are:\n```json\n[{"prompt": "Whole?"}, {"prompt": "Half wri'
    script = in_turn(
        replying("{not json"),
        replying(cut_off),
        prompts("whole", "Same", "same!"),
        drafting(surplus=-1),
        drafting(prefix="Last"),
    )
    await orchestrator(script, protocol)

    generation = await generate(api, 6)
    assert (generation["status"], generation["error"]) == ("succeeded", None)
    expected = ["Whole?", "Same", "Question 1?", "Question 2?", "Question 3?", "Last 1?"]
    assert await api.prompts(dataset_of(generation)) == expected


async def test_no_prompt_of_the_dataset_is_repeated_and_no_answer_is_shown(api, orchestrator):
    dataset = await api.dataset()
    rows = "".join(f"What is {n} + 1?,secret answer {n}\n" for n in range(3000))
    data(await api.import_(dataset, "prompt,answer\n" + rows))
    edited, deleted = data(await api.get(f"/datasets/{dataset['id']}/examples?pageSize=2"))
    agent = await orchestrator(in_turn(prompts("Please, what is 2999+1", "WHAT IS 7 + 1"), prompts("What is 7 - 1?")))

    assert (await generate(api, 1, dataset))["status"] == "succeeded"
    assert b"secret" not in agent.requests[0].raw
    assert 10 < agent.requests[0].text.count("What is") <= 50

    await api.edit(edited, prompt="Edited since")
    await api.delete(f"/examples/{deleted['id']}")
    await orchestrator(prompts("edited since", "what is 7-1", edited["prompt"], deleted["prompt"]))
    assert (await generate(api, 2, dataset))["status"] == "succeeded"
    assert (await api.prompts(dataset))[-3:] == ["What is 7 - 1?", edited["prompt"], deleted["prompt"]]


async def test_a_prompt_added_while_drafting_is_not_doubled(api, dataset, orchestrator):
    async def after_someone_types(request):
        await api.add(dataset, "First")
        return await prompts("Second")(request)

    await orchestrator(in_turn(prompts("first?"), after_someone_types, prompts("Third")))

    assert (await generate(api, 2, dataset))["created"] == 2
    assert await api.prompts(dataset) == ["First", "Second", "Third"]


async def test_an_agent_that_only_repeats_itself_ends_the_job_with_the_reason(api, orchestrator):
    agent = await orchestrator(prompts("One", "Two"))

    generation = await generate(api, 5)
    assert (generation["status"], generation["created"], len(agent.requests)) == ("partial", 2, 4)
    assert "3 of 5 examples are missing" in generation["error"]["message"]
    assert "repeated" in generation["error"]["message"]


@pytest.mark.parametrize(
    ("script", "code", "calls"),
    [(replying("I cannot."), "GENERATION_INVALID_RESPONSE", 3), (raising(HttpStatus(401)), "AGENT_UNREACHABLE", 1)],
)
async def test_a_job_with_nothing_drafted_fails_and_leaves_no_dataset(api, orchestrator, script, code, calls):
    agent, name = await orchestrator(script, "openai"), unique()

    generation = await generate(api, 5, name=name)
    assert (generation["status"], generation["error"]["code"], generation["datasetId"]) == ("failed", code, None)
    assert len(agent.requests) == calls
    assert await api.everything("/datasets", name=name) == []


async def test_a_large_request_goes_in_parallel_batches_and_shows_its_progress(api, orchestrator):
    draft, gate = drafting(), asyncio.Event()

    async def held(request):
        await gate.wait()
        return await draft(request)

    agent = await orchestrator(in_turn(draft, held))
    generation = await generate(api, 250, wait=False)
    await agent.until_asked(11)

    progress = data(await api.get(f"/generations/{generation['id']}"))
    assert (progress["status"], progress["drafted"], progress["created"]) == ("running", 20, 0)
    gate.set()
    assert len(set(await api.prompts(dataset_of(await finished(api, generation))))) == 250


@pytest.mark.parametrize("protocol", ["a2a 1.0", "mesh", "openai"])
async def test_cancelling_stops_the_agent_and_saves_nothing(stack, api, dataset, orchestrator, protocol):
    agent = await orchestrator(in_turn(drafting(surplus=-1, first=WITH_FILES), stalling()), protocol)
    generation = await generate(api, 3, dataset, wait=False)
    await agent.until_asked(2)

    assert data(await api.post(f"/generations/{generation['id']}/cancel"))["status"] == "cancelled"
    await agent.until_cancelled()
    assert await api.examples(dataset) == []
    await stack.until_storage_is_exact()


async def test_deleting_the_dataset_ends_its_generation(api, dataset, orchestrator):
    agent = await orchestrator(stalling())
    generation = await generate(api, 3, dataset, wait=False)
    await agent.until_asked()

    assert (await api.delete(f"/datasets/{dataset['id']}")).status_code == 204
    assert (await finished(api, generation))["error"]["code"] == "DATASET_DELETED"
    await agent.until_cancelled()


async def test_a_batch_whose_dataset_is_deleted_as_it_starts_ends_quietly(
    api, dataset, orchestrator, monkeypatch, caplog
):
    agent, read_task = await orchestrator(stalling()), worker_rpc._task_of
    caplog.set_level("INFO", "evalstore_worker")

    async def deleted_first(*arguments):
        await api.delete(f"/datasets/{dataset['id']}")
        return await read_task(*arguments)

    async def has_ended():
        return any(getattr(record, "outcome", None) == "unwanted" for record in caplog.records)

    monkeypatch.setattr(worker_rpc, "_task_of", deleted_first)
    await generate(api, 3, dataset, wait=False)
    await eventually(has_ended)

    assert "work failed" not in caplog.messages
    assert agent.requests == []


async def test_the_timeout_saves_what_was_drafted_and_ends_a_job_that_no_worker_takes(custom_stack, orchestrator):
    async with custom_stack(dataset_gen_timeout=2) as stack:
        api = stack.api
        agent = await orchestrator(in_turn(drafting(surplus=-3), stalling()), api=api)

        partial = await generate(api, 5)
        assert (partial["status"], partial["created"], partial["error"]["code"]) == ("partial", 2, "GENERATION_TIMEOUT")
        await agent.until_cancelled()

        async with stack.without("worker"):
            untaken = await generate(api, 5)
        assert (untaken["status"], untaken["error"]["code"]) == ("failed", "GENERATION_TIMEOUT")
        assert "No worker" in untaken["error"]["message"]
        assert sum(not dataset["bundled"] for dataset in await api.everything("/datasets")) == 1


async def test_a_job_goes_on_while_it_makes_progress_even_with_a_model_that_takes_one_call_at_a_time(
    custom_stack, orchestrator
):
    draft, busy = drafting(delay=0.22), asyncio.Lock()

    async def serial(request):
        async with busy:
            return await draft(request)

    async with custom_stack(dataset_gen_timeout=1, dataset_gen_batch_size=1) as stack:
        agent = await orchestrator(serial, "openai", api=stack.api)
        generation = await generate(stack.api, 14)

    assert (generation["status"], generation["created"]) == ("succeeded", 14), generation["error"]
    assert agent.cancelled, "The last of ten calls at once cannot be answered within the timeout."


async def test_a_call_is_given_up_before_the_broker_would_take_its_message_back(api, orchestrator, monkeypatch):
    assert batches._LONGEST_WAIT_SECONDS < batches._LONGEST_HOLD_SECONDS < 30 * 60
    monkeypatch.setattr(batches, "_LONGEST_WAIT_SECONDS", 0.7)
    agent = await orchestrator(in_turn(stalling(), drafting()), "openai")

    assert (await generate(api, 2))["status"] == "succeeded"
    await agent.until_cancelled()


@pytest.mark.parametrize("process", ["worker", "api", "artifacts"])
async def test_a_process_that_restarts_mid_job_doubles_and_loses_nothing(custom_stack, orchestrator, process):
    draft, gate = drafting(first=WITH_FILES), asyncio.Event()

    async def held(request):
        await gate.wait()
        return await draft(request)

    async with custom_stack() as stack:
        agent = await orchestrator(in_turn(draft, held), api=stack.api)
        generation = await generate(stack.api, 50, wait=False)
        await agent.until_asked(3)
        async with stack.without(process):
            gate.set()
            await asyncio.sleep(0.5)

        generation = await finished(stack.api, generation)
        drafted = await stack.api.prompts(dataset_of(generation))
        assert (generation["status"], len(drafted), len(set(drafted))) == ("succeeded", 50, 50)
        await stack.until_storage_is_exact()


@pytest.mark.parametrize(
    ("settings", "files", "code"),
    [
        ({"example_artifact_max_bytes": 11}, WITH_FILES, "EXAMPLE_ARTIFACT_TOO_LARGE"),
        ({"dataset_artifact_max_total_bytes": 16}, WITH_FILES, "DATASET_ARTIFACT_TOTAL_BYTES_CAP_REACHED"),
        ({"example_artifact_allowed_mime": "text/*"}, WITH_FILES, "ARTIFACT_TYPE_NOT_ALLOWED"),
        ({}, {"expected_file": {"filename": "a.txt", "content": "\x01"}}, "EXPECTED_ARTIFACT_NOT_TEXT"),
    ],
)
async def test_drafted_files_meet_the_rules_of_an_upload(custom_stack, orchestrator, settings, files, code):
    async with custom_stack(**settings) as stack:
        await orchestrator(drafting(first=files), api=stack.api)

        generation = await generate(stack.api, 3)
        assert (generation["status"], generation["created"], generation["error"]["code"]) == ("partial", 2, code)
        await stack.until_storage_is_exact()
        assert await stack.objects() == {}


async def test_drafts_wait_for_review_outside_the_timeout(custom_stack, orchestrator):
    async with custom_stack(dataset_gen_timeout=2, upload_expiry=2, sweep_interval=0.2) as stack:
        api, name = stack.api, unique()
        await orchestrator(drafting(first=WITH_FILES), api=api)
        generation = await generate(api, 3, review=True, name=name)
        path = f"/generations/{generation['id']}"
        assert (generation["status"], generation["datasetId"]) == ("awaitingReview", None)
        await api.dataset(name=name)
        await asyncio.sleep(2.6)

        first, _, third = await api.everything(f"{path}/drafts", pageSize=2)
        assert (await api.get(f"{path}/drafts/{first['id']}/inputArtifact")).content == b"replicas: 2\n"
        chosen = [first | {"prompt": "Edited", "expectedArtifact": None}, {"id": third["id"]}]
        error(await api.post(f"{path}/accept", json={"examples": chosen * 2}), 422)
        accepted = data(await api.post(f"{path}/accept", json={"examples": chosen}))

        assert (accepted["status"], accepted["created"], accepted["error"]) == ("succeeded", 2, None)
        assert (await api.refresh(dataset_of(accepted)))["name"] == f"{name} (2)"
        saved = await api.examples(dataset_of(accepted))
        assert [(e["prompt"], bool(e["inputArtifact"]), e["expectedArtifact"]) for e in saved] == [
            ("Edited", True, None),
            (third["prompt"], False, None),
        ]
        error(await api.post(f"{path}/accept"), 409)
        assert await api.everything(f"{path}/drafts") == []
        await stack.until_storage_is_exact()


@pytest.mark.parametrize(("body", "status", "saved"), [({}, "succeeded", 2), ({"examples": []}, "cancelled", 0)])
async def test_review_accepts_all_by_default_or_rejects_all(stack, api, dataset, orchestrator, body, status, saved):
    await orchestrator(drafting(first=WITH_FILES))
    generation = await generate(api, 2, dataset, review=True)

    assert data(await api.post(f"/generations/{generation['id']}/accept", json=body))["status"] == status
    assert len(await api.examples(dataset)) == saved
    assert [g["id"] for g in await api.everything("/generations", datasetId=dataset["id"])] == [generation["id"]]
    await stack.until_storage_is_exact()


async def test_nothing_is_generated_without_an_agent_and_the_error_says_how_to_add_one(custom_stack, orchestrator):
    async with custom_stack(processes=["api"], dataset_gen_agent="Writer") as stack:
        response = await stack.api.post("/datasets/generate", json={"numExamples": 5, "focus": "Refunds"})

        assert "evalstore agents add Writer" in error(response, 422, "AGENT_NOT_FOUND")


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ({"numExamples": 5, "targetAgent": "Nobody"}, "Nobody"),
        ({"numExamples": 5}, "focus"),
        ({"numExamples": 0, "focus": "x"}, "numExamples"),
        ({"numExamples": 5001, "focus": "x"}, "EVAL_GENERATION_MAX_EXAMPLES"),
    ],
)
async def test_a_bad_request_is_refused_before_any_work(api, orchestrator, body, named):
    await orchestrator(drafting())

    assert named in error(await api.post("/datasets/generate", json=body), 422)


async def test_announced_cards_add_agents_but_never_override_a_registered_one(stack, api):
    registered, announced = unique("agent"), unique("agent")
    mine = data(await api.put(f"/agents/{registered}", json={"url": "http://127.0.0.1:1", "description": "Mine"}))
    for name in (registered, announced):
        async with mesh_agent(stack.servers.mesh_amqp_url, name, stalling(), description="From its card") as agent:
            await agent.announce()

    async def discovered():
        return [agent for agent in await api.everything("/agents") if agent["name"] == announced]

    (found,) = await eventually(discovered)
    assert (found["protocol"], found["discovered"], found["description"], found["url"]) == (
        "mesh",
        True,
        "From its card",
        None,
    )
    assert data(await api.get(f"/agents/{registered}")) == mine


async def test_an_agent_cannot_make_itself_the_orchestrator(stack, api):
    async def is_discovered():
        return (await api.get("/agents/Orchestrator")).status_code == 200

    await api.delete("/agents/Orchestrator")
    async with mesh_agent(stack.servers.mesh_amqp_url, "Orchestrator", drafting()) as agent:
        await agent.announce()
        await eventually(is_discovered)
        request = {"json": {"numExamples": 1, "focus": "Refunds"}, "params": {"wait": True}}

        assert "--protocol mesh" in error(await api.post("/datasets/generate", **request), 422, "AGENT_NOT_FOUND")
        data(await api.put("/agents/Orchestrator", json={"protocol": "mesh"}))
        assert data(await api.post("/datasets/generate", **request))["created"] == 1


async def test_an_edit_into_a_repeat_is_refused_and_a_prompt_added_meanwhile_is_kept_once(api, dataset, orchestrator):
    await orchestrator(drafting())
    path = f"/generations/{(await generate(api, 2, dataset, review=True))['id']}"
    edited = [draft | {"prompt": "The same"} for draft in await api.everything(f"{path}/drafts")]

    assert "another draft" in error(await api.post(f"{path}/accept", json={"examples": edited}), 422)
    await api.add(dataset, "Question 1?")
    accepted = data(await api.post(f"{path}/accept"))
    assert (accepted["status"], accepted["created"]) == ("partial", 1)
