"""What a draft may hold, which drafts are dropped, and drafting from a run's failures."""

import json
from uuid import uuid4

import pytest

from tests.support.agent_task import AGENT_TASK
from tests.support.api_client import data, error
from tests.support.generations import dataset_of, examples, generate, prompts
from tests.support.runs import run_to_end
from tests.support.scripted_agents import HttpStatus, drafting, in_turn, replying, stalling

LONG = "How do I return a damaged parcel that the courier left outside my front door?"
TOOL = {"name": "track", "description": "Finds a parcel", "parameters": {"type": "object"}}


def calling(prompt, name):
    return {"prompt": prompt, "expected_tool_calls": [{"name": name, "arguments": {"order": 7}}]}


@pytest.mark.parametrize("review", [False, True])
async def test_a_draft_keeps_every_field_of_an_example(api, dataset, orchestrator, review):
    whole = AGENT_TASK | {
        "prompt": "Which?",
        "expectedResponse": "A",
        "acceptedResponses": ["B"],
        "input": {"prompt": "Which?", "order": 7},
        "context": ["Some context."],
        "key": "which",
        "split": "test",
        "tags": ["x"],
        "metadata": {"z": 10**30, "a": 1.5},
        "sandbox": {"type": "docker", "config": "compose.yaml"},
    }
    await orchestrator(examples(whole))

    generation = await generate(api, 1, dataset, review=review)
    if review:
        listed = await api.everything(f"/generations/{generation['id']}/drafts")
        data(await api.post(f"/generations/{generation['id']}/accept", json={"examples": listed}))

    (saved,) = await api.examples(dataset)
    assert json.dumps({name: saved[name] for name in whole}) == json.dumps(whole)
    assert (generation["warnings"], generation["dropped"]) == ([], {})


async def test_nothing_in_a_reply_is_dropped_without_a_word(api, orchestrator):
    dataset = await api.dataset({"prompt": "Old", "key": "taken"})
    reply = [{"prompt": "One", "key": "taken", "level": 3}, {"prompt": " "}, {"prompt": "old"}, {"prompt": "Extra"}]
    await orchestrator(examples(*reply))

    generation = await generate(api, 1, dataset)

    assert generation["dropped"] == {"unusable": 1, "repeat": 1, "surplus": 1}
    assert [sum(word in text for text in generation["warnings"]) for word in ("key", "'level'", "blank")] == [1, 1, 1]
    saved = (await api.examples(dataset))[1]
    assert (saved["key"], saved["metadata"]) == (None, {"level": 3})


@pytest.mark.parametrize(("protocol", "offered"), [("openai", [TOOL]), ("a2a 1.0", [])])
async def test_a_target_with_tools_gets_expected_calls_to_them(api, agents, orchestrator, protocol, offered):
    target = await agents(stalling(), protocol, tools=[TOOL])
    agent = await orchestrator(examples(calling("Invented?", "teleport"), calling("Where?", "track")), "openai")

    generation = await generate(api, 1, targetAgent=target.name)

    assert "Finds a parcel" in agent.requests[0].text
    (saved,) = await api.examples(dataset_of(generation))
    assert (saved["expectedToolCalls"], saved["tools"]) == ([{"name": "track", "arguments": {"order": 7}}], offered)
    assert "no tool named 'teleport'" in generation["warnings"][0]


async def test_drafts_offer_the_tools_that_the_datasets_examples_do(api, orchestrator):
    dataset = await api.dataset({"prompt": "Old", "tools": [TOOL]})
    await orchestrator(examples(calling("Where?", "track")))

    await generate(api, 1, dataset)

    assert (await api.examples(dataset))[1]["tools"] == [TOOL]


async def test_near_duplicates_are_dropped_as_check_finds_them(api, orchestrator):
    others = [f"Tell me about {topic} number {n}" for topic in ("cats", "dogs") for n in range(50)]
    dataset = await api.dataset(*others, LONG)
    gift = "Can the shop wrap a birthday present and send it straight to my sister abroad?"
    script = in_turn(
        prompts(LONG.replace("damaged", "damagde"), gift, gift.replace("straight", "straigth")),
        prompts(gift.replace("sister", "little sister"), LONG.replace("How do I", "How do I not")),
        prompts(LONG.replace("a damaged", "2 damaged")),
    )
    await orchestrator(script)

    generation = await generate(api, 3, dataset)

    assert (generation["status"], generation["dropped"]) == ("succeeded", {"nearDuplicate": 3})
    assert await api.everything(f"/datasets/{dataset['id']}/check") == []


async def test_the_prompts_of_a_template_are_not_near_duplicates(api, orchestrator):
    things = ["lamp", "kettle", "chair", "mirror", "carpet", "toaster", "blanket", "printer"]
    await orchestrator(prompts(*(LONG.replace("parcel", thing) for thing in things)))

    assert (await generate(api, len(things)))["dropped"] == {}


async def test_a_near_duplicate_that_is_added_while_drafting_is_not_doubled(api, dataset, orchestrator):
    async def after_someone_types(request):
        await api.add(dataset, LONG)
        return await prompts("Second")(request)

    await orchestrator(in_turn(prompts(LONG.replace("courier", "couriar")), after_someone_types, prompts("Third")))

    assert (await generate(api, 2, dataset))["dropped"] == {"nearDuplicate": 1}
    assert await api.prompts(dataset) == [LONG, "Second", "Third"]


async def test_like_shows_only_the_failed_prompts_and_keeps_no_copy(stack, api, agents, orchestrator):
    hidden = {"expectedResponse": "secret answer", "context": "secret context", "metadata": {"note": "secret note"}}
    dataset = await api.dataset(
        {"prompt": LONG, **hidden},
        {"prompt": "Passed", "expectedResponse": "secret reply"},
        {"prompt": "Unmeasured", **hidden},
    )

    async def answering(request):
        if "Unmeasured" in request.text:
            raise HttpStatus(402)
        return "secret reply"

    run = await run_to_end(api, dataset, await agents(answering))
    assert run["unmeasured"] == 1
    await api.edit((await api.examples(dataset))[0], prompt="Edited since")
    reworded = {"prompt": LONG.replace("front door", "own front door"), "expected_response": "Another answer"}
    agent = await orchestrator(in_turn(examples({"prompt": LONG.upper()}, reworded), drafting()))

    generation = await generate(api, 2, dataset, like={"runId": run["id"]}, focus=None)

    assert (generation["status"], generation["dropped"]) == ("succeeded", {"copy": 2})
    assert generation["like"] == {"runId": run["id"], "evaluator": None}
    assert (await api.prompts(dataset))[3:] == ["Question 1?", "Question 2?"]
    for request in agent.requests:
        assert LONG in request.text
        assert not any(word in request.raw for word in (b"secret", b"Passed", b"Unmeasured", b"Edited"))
    assert not await stack.sql("select from failed_examples where generation_id = $1::text::uuid", generation["id"])


async def test_like_needs_a_run_with_failures(api, agents, orchestrator):
    dataset = await api.dataset({"prompt": "Say it", "expectedResponse": "yes"})
    run = await run_to_end(api, dataset, await agents(replying("Well, yes")), evaluators=["contains", "exact_match"])
    await orchestrator(drafting())

    async def like(**fields):
        return await api.post("/datasets/generate?wait=true", json={"numExamples": 1, "like": fields})

    assert "failed no example" in error(await like(runId=run["id"], evaluator="contains"), 422)
    assert "contains, exact_match" in error(await like(runId=run["id"], evaluator="tone"), 422)
    assert "no run" in error(await like(runId=str(uuid4())), 404)
    assert data(await like(runId=run["id"]), 200)["created"] == 1
