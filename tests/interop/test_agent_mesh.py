"""Generation and runs through a real Solace Agent Mesh. Only its model is a stand-in."""

import asyncio
from types import SimpleNamespace

import pytest

from tests.interop.model import INPUT_TOKENS, OUTPUT_TOKENS
from tests.support.api_client import data, eventually, unique
from tests.support.runs import counts_of, finished, mesh_bucket, run_to_end, start, trials_of

READER = SimpleNamespace(name="Reader")


async def registered(stack, agent_name, **fields):
    registration = {"protocol": "sam", "url": stack.settings["sam_gateway_url"], "agentName": agent_name, **fields}
    agent = SimpleNamespace(name=unique("agent"), registration=registration)
    await stack.api.register(agent.name, agent)
    return agent


async def trial_of(api, example, agent=READER, *, file=None):
    dataset = await api.dataset()
    added = await api.add(dataset, **example)
    if file:
        data(await api.attach(added, file, "my notes #1, 100%25..txt"))
    (trial,) = await trials_of(api, await run_to_end(api, dataset, agent))
    return trial


def tokens_of(calls):
    return {"inputTokens": calls * INPUT_TOKENS, "outputTokens": calls * OUTPUT_TOKENS}


async def test_it_generates_a_dataset_and_is_evaluated_on_it_with_no_registration(api, model):
    dataset = await api.dataset()
    request = {"targetAgent": "Reader", "numExamples": 5}
    generation = data(await api.post(f"/datasets/{dataset['id']}/examples/generate?wait=true", json=request))

    assert generation["status"] == "succeeded"
    assert "Does sums and reads files." in model.prompts[-1]
    assert "Adds two numbers." in model.prompts[-1]
    assert "load_artifact" in model.prompts[-1]
    run = await run_to_end(api, dataset, READER)
    assert counts_of(run) == {"mean": 1, "scored": 5, "skipped": 0, "errors": 0}
    assert run["usage"] == tokens_of(5)
    assert {trial["reasoning"] for trial in await trials_of(api, run)} == {"Adding up."}


@pytest.mark.parametrize("delivery", ["inline", "uri"])
async def test_it_reads_an_input_file_with_its_own_tool(stack, api, delivery):
    agent = await registered(stack, "Reader", fileDelivery=delivery)
    example = {
        "prompt": "Read the file.",
        "expectedResponse": delivery,
        "expectedToolCalls": [{"name": "load_artifact"}],
    }
    content = f"The code word is {delivery}.".encode()
    trial = await trial_of(api, example, agent, file=content)

    assert trial["scores"] == {"exact_match": 1, "tool_calls": 1}
    assert trial["usage"] == tokens_of(2)

    async def no_copy_is_left():
        return content not in (await mesh_bucket(stack.servers)).values()

    if delivery == "uri":
        await eventually(no_copy_is_left)


@pytest.mark.parametrize("delivery", ["inline", "uri"])
async def test_an_agent_that_does_not_stream_reads_and_returns_files(stack, api, delivery):
    agent = await registered(stack, "Quiet", fileDelivery=delivery)
    read = await trial_of(api, {"prompt": "Read the file."}, agent, file=b"The code word is plum.")
    written = await trial_of(api, {"prompt": "Save a note."}, agent)

    assert (read["response"], read["usage"]) == ("plum", tokens_of(2))
    assert written["response"] == "Saved.\n\na: 1\n"


@pytest.mark.parametrize("delivery", ["inline", "uri"])
@pytest.mark.parametrize("name", ["Outsider", "QuietOutsider"])
async def test_a_file_that_it_cannot_load_is_not_scored(stack, api, name, delivery):
    agent = await registered(stack, name, fileDelivery=delivery)
    trial = await trial_of(api, {"prompt": "Read the file.", "expectedResponse": "x"}, agent, file=b"Unseen")

    assert (trial["measured"], trial["error"]["code"]) == (False, "EXAMPLE_ARTIFACT_UNDELIVERABLE")


async def test_a_follow_up_continues_the_session(api):
    later = [{"prompt": "Double it.", "expectedResponse": "14"}]
    trial = await trial_of(api, {"prompt": "What is 3 + 4?", "expectedResponse": "7", "followUps": later})

    assert trial["scores"] == {"exact_match": 1}


@pytest.mark.parametrize(
    ("prompt", "response"),
    [
        ("Write a report.", "One moment. Here it is:\n\n# Fine\n"),
        ("Save a note.", "One moment. Saved.\n\na: 1\n"),
        ("Count to four.", "one two three four"),
    ],
)
async def test_the_response_is_the_whole_answer_and_its_files(api, prompt, response):
    trial = await trial_of(api, {"prompt": prompt})

    assert (trial["response"], trial["toolCalls"], trial["cutOff"]) == (response, [], False)


async def test_work_that_it_hands_to_another_agent_counts(api):
    trial = await trial_of(api, {"prompt": "Ask Reader."}, SimpleNamespace(name="OrchestratorAgent"))

    assert [call["name"] for call in trial["toolCalls"]] == ["peer_Reader"]
    assert trial["response"] == "Reader has written it.\n\n# Fine\n"
    assert trial["usage"] == tokens_of(4)


@pytest.mark.parametrize(
    ("prompt", "cause"),
    [
        ("Say nothing.", "sent our request back"),
        ("Use a bad key.", "rejected the authentication"),
        ("Meet an outage.", "could not use its model"),
    ],
)
@pytest.mark.parametrize("name", ["Reader", "Quiet"])
async def test_a_fault_of_its_model_is_not_scored(api, name, prompt, cause):
    trial = await trial_of(api, {"prompt": prompt, "expectedResponse": prompt}, SimpleNamespace(name=name))

    assert (trial["measured"], trial["response"]) == (False, None)
    assert cause in trial["error"]["message"]


async def test_an_unknown_agent_is_refused_without_waiting(stack, api):
    trial = await trial_of(api, {"prompt": "Hello?"}, await registered(stack, "Nobody"))

    assert (trial["measured"], trial["error"]["code"]) == (False, "AGENT_UNREACHABLE")
    assert "Reader" in trial["error"]["message"]


async def test_cancelling_a_run_stops_the_model(api, model):
    run = await start(api, await api.dataset("Never stop."), READER)
    await asyncio.wait_for(model.stalled.wait(), 30)
    data(await api.post(f"/runs/{run['id']}/cancel"))

    await asyncio.wait_for(model.hung_up.wait(), 30)
    assert (await finished(api, run))["status"] == "cancelled"
