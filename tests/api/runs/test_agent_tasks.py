"""Choices, tools and follow-ups reach the agent, their references do not, and each turn is scored."""

import csv
import io
import json

import pytest

from tests.support.api_client import data
from tests.support.runs import PROTOCOLS, run_to_end, trials_of
from tests.support.scripted_agents import TaskState, a2a_agent, in_turn, raising, replying

TOOL = {"name": "geo.find", "description": "Finds a place", "parameters": {"type": "object", "title": "Whereabouts"}}
SECRETS = {
    "expectedResponse": "SECRET",
    "expectedToolCalls": [{"name": "SECRET", "arguments": {"SECRET": "SECRET"}}],
    "assertions": [{"evaluator": "contains", "value": "SECRET"}, {"evaluator": "llm_judge", "value": "SECRET"}],
}
TALK = {"prompt": "One?", "expectedResponse": "1", "followUps": [{"prompt": "Two?", "expectedResponse": "2"}]}


def message_of(request):
    return request.json["params"]["message"]


@pytest.mark.parametrize("protocol", PROTOCOLS)
async def test_the_agent_gets_the_whole_task_turn_by_turn_and_never_a_reference(api, agents, protocol):
    rest = {"tools": [TOOL], "referenceContext": ["SECRET"], "metadata": {"a": "SECRET"}, "context": "An atlas"}
    rest["followUps"] = [{"prompt": "Second?"} | SECRETS, {"prompt": "Third?"} | SECRETS]
    dataset = await api.dataset(
        {"prompt": "First?", "acceptedResponses": ["SECRET"]} | SECRETS | rest,
        {"prompt": "First?", "choices": ["Oslo", "Rome"]} | SECRETS | rest | {"expectedResponse": "B"},
    )
    agent = await agents(replying("Hm"), protocol)

    run = await run_to_end(api, dataset, agent, concurrency=1)

    assert (run["succeeded"], len(agent.requests)) == (2, 6)
    assert not any(b"SECRET" in request.raw for request in agent.requests)
    first, second, third = agent.requests[3:]
    assert "An atlas\n\nA. Oslo\nB. Rome\n\nAnswer with the letter" in first.text
    assert all(text in first.raw for text in (b"Finds a place", b"Whereabouts"))
    assert (b"Second?" in first.raw, b"Third?" in second.raw) == (False, False)
    assert (second.text, third.text) == ("Second?", "Third?")
    if protocol == "openai":
        assert [m["content"] for m in third.json["messages"]] == [first.text, "Hm", "Second?", "Hm", "Third?"]
        assert third.json["tools"] == [{"type": "function", "function": TOOL | {"name": "geo_find"}}]
    else:
        contexts = [message_of(request).get("contextId") for request in agent.requests]
        assert contexts[1] == contexts[2] != contexts[4] == contexts[5]
        assert contexts[3] == (contexts[4] if protocol in ("mesh", "sam") else None)


@pytest.mark.parametrize("protocol", PROTOCOLS)
async def test_each_turn_is_recorded_and_scored_against_its_own_references(api, agents, protocol):
    call = {"name": "geo.find", "arguments": {"city": "Rome", "n": 2}}
    checks = [("regex", r"\bkm$"), ("number", "1200"), ("contains", "miles"), ("llm_judge", "Is polite")]
    follow_ups = [
        {"prompt": "Find it", "expectedToolCalls": [call]},
        {"prompt": "How far?", "assertions": [{"evaluator": name, "value": value} for name, value in checks]},
    ]
    example = {"prompt": "Which?", "choices": ["Oslo", "Rome"], "expectedResponse": "B", "tools": [TOOL]}
    dataset = await api.dataset(example | {"followUps": follow_ups})
    calling = {"tool_calls": [call | {"name": "geo_find"} if protocol == "openai" else call]}
    agent = await agents(in_turn(*map(replying, ["It is **B**.", calling, "1,200 km"])), protocol)
    judge = await agents(replying({"reason": "Civil", "score": 0.9}))

    run = await run_to_end(api, dataset, agent, judgeAgent=judge.name)

    (trial,) = await trials_of(api, run)
    assert trial["scores"] == {"choice": 1, "tool_calls": 1, "assertions": 0.75}
    assert (trial["response"], trial["toolCalls"], trial["judgeReason"]) == ("It is **B**.", [], "Turn 3: Civil")
    assert [message["role"] for message in trial["transcript"]] == ["user", "assistant"] * 3
    assert trial["transcript"][3]["toolCalls"] == [call]
    assert all(text in judge.requests[0].text for text in ("Is polite", "Which?", "1,200 km"))
    if protocol == "openai":
        called, result = agent.requests[2].json["messages"][3:5]
        assert [(c["id"], c["function"]["name"]) for c in called["tool_calls"]] == [
            (result["tool_call_id"], "geo_find")
        ]
    path = f"/runs/{run['id']}/trials/export"
    assert json.loads((await api.get(f"{path}?format=jsonl")).text)["assertions"] == 0.75
    assert next(csv.DictReader(io.StringIO((await api.get(path)).text)))["assertions"] == "0.75"


async def test_a_failed_turn_scores_zero_and_keeps_the_earlier_ones(api, agents):
    agent = await agents(in_turn(replying("1"), raising(TaskState("failed"))), "a2a 1.0")

    (trial,) = await trials_of(api, await run_to_end(api, await api.dataset(TALK), agent))

    assert (trial["status"], trial["response"], trial["scores"]) == ("failed", "1", {"exact_match": 0.5})
    assert [message["content"] for message in trial["transcript"]] == ["One?", "1", "Two?"]


@pytest.mark.parametrize("protocol", ["a2a 1.0", "mesh"])
async def test_a_follow_up_answers_an_agent_that_asks_back(api, agents, protocol):
    agent = await agents(in_turn(raising(TaskState("input-required", "1")), replying("2")), protocol)

    (trial,) = await trials_of(api, await run_to_end(api, await api.dataset(TALK), agent))

    assert (trial["error"], trial["scores"]) == (None, {"exact_match": 1})
    assert ("taskId" in message_of(agent.requests[1])) == (protocol != "mesh")


async def test_an_agent_that_keeps_no_conversation_is_sent_all_of_it(api):
    async with a2a_agent(replying("Uno"), direct=True) as agent:
        agent.name = "Stateless"
        await api.register(agent.name, agent)
        await run_to_end(api, await api.dataset(TALK), agent)

    assert agent.requests[1].text == "One?\n\nYou answered:\nUno\n\nThe user then said:\nTwo?"


async def test_an_assertion_that_cannot_be_checked_is_an_error_and_never_a_score(api, agents):
    checks = [("regex", "("), ("regex", "(a|aa)+$"), ("llm_judge", "Is polite")]
    holding = {"evaluator": "contains", "value": "a"}
    dataset = await api.dataset(
        *({"prompt": "?", "assertions": [holding, {"evaluator": name, "value": value}]} for name, value in checks)
    )

    trials = await trials_of(api, await run_to_end(api, dataset, await agents(replying("a" * 80 + "!"))))

    codes = [trial["scoreErrors"]["assertions"]["code"] for trial in trials]
    assert codes == ["EVALUATOR_INVALID_PATTERN", "EVALUATOR_LIMIT_REACHED", "JUDGE_NOT_NAMED"]


async def test_a_purge_reaches_the_transcripts_and_tool_calls_of_other_trials(api, agents):
    private = 'The "private" address of a customer'
    dataset = await api.dataset({"prompt": "?", "followUps": [{"prompt": private}]}, TALK)
    calling = {"tool_calls": [{"name": "f", "arguments": {private: [private]}}]}
    agent = await agents(in_turn(*map(replying, ["", "", calling, private])))
    run = await run_to_end(api, dataset, agent, concurrency=1)

    data(await api.delete(f"/examples/{(await api.examples(dataset))[0]['id']}?purge=true"))

    (trial,) = await trials_of(api, run)
    assert "private" not in json.dumps(trial)
    assert trial["toolCalls"] == [{"name": "f", "arguments": {"[purged]": ["[purged]"]}}]
