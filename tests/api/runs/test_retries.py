"""Retrying what a run did not measure, and scoring its stored answers with further evaluators."""

import json

from tests.support.api_client import data, error
from tests.support.runs import adding, counts_of, run_to_end, start, sums, trials_of
from tests.support.scripted_agents import HttpStatus, in_turn, raising, replying, stalling

FINE = replying({"reason": "Fine.", "score": 1})


async def retried(api, run):
    return data(await api.post(f"/runs/{run['id']}/retry?wait=true"))


async def rescored(api, run, *evaluators, **options):
    return data(await api.post(f"/runs/{run['id']}/rescore?wait=true", json={"evaluators": evaluators, **options}))


async def test_a_retry_asks_only_for_what_was_not_measured_and_applies_the_gates_again(api, agents):
    agent = await agents(in_turn(replying("Wrong"), raising(HttpStatus(400)), adding()))
    judge = await agents(in_turn(FINE, replying("Hm."), FINE))
    asked = {"evaluators": ["exact_match", "llm_judge"], "judgeAgent": judge.name, "concurrency": 1}
    run = await run_to_end(api, await api.dataset(*sums(4)), agent, **asked)
    before = await trials_of(api, run)
    assert (run["unmeasured"], bool(run["gateFailures"]), run["mayBeBaseline"]) == (1, True, False)

    run = await retried(api, run)
    assert (run["status"], run["gateFailures"], run["mayBeBaseline"]) == ("completed", [], True)
    assert counts_of(run) == {"mean": 0.75, "scored": 4, "skipped": 0, "errors": 0}
    assert counts_of(run, "llm_judge") == {"mean": 1, "scored": 4, "skipped": 0, "errors": 0}
    assert [request.text for request in agent.requests[4:]] == ["What is 2 + 2?"]
    after = await trials_of(api, run)
    assert [trial["id"] for trial in after] == [trial["id"] for trial in before]
    assert (after[2]["scoreErrors"], after[2]["judgeReason"], len(judge.requests)) == ({}, "Fine.", 5)
    assert await retried(api, run) == run


async def test_a_retry_finishes_a_cancelled_run(api, agents):
    agent = await agents(in_turn(stalling(), adding(), adding(), stalling(), adding()))
    run = await start(api, await api.dataset(*sums(6)), agent, concurrency=2)
    await agent.until_asked(4)
    assert "still running" in error(await api.post(f"/runs/{run['id']}/retry"), 409)
    data(await api.post(f"/runs/{run['id']}/cancel"))

    run = await retried(api, run)
    assert (run["status"], counts_of(run)["mean"], run["succeeded"], len(agent.requests)) == ("completed", 1, 6, 8)


async def test_a_retry_follows_a_mended_registration_but_never_mixes_two_models(api, agents):
    dataset, broken = await api.dataset(*sums(12)), await agents(raising(HttpStatus(401)))
    run = await run_to_end(api, dataset, broken, concurrency=1)
    assert (run["status"], run["unmeasured"]) == ("failed", 10)

    await agents(in_turn(raising(HttpStatus(400)), adding()), name=broken.name, model="mended")
    run = await retried(api, run)
    assert (run["error"], run["model"], run["succeeded"], run["unmeasured"]) == (None, "mended", 11, 1)
    await agents(adding(), name=broken.name, model="another")
    assert "mix the scores" in error(await api.post(f"/runs/{run['id']}/retry"), 409)


async def test_a_rescore_scores_every_turn_of_the_stored_answers_without_the_agent(api, agents):
    talk = {"prompt": "One?", "expectedResponse": "1", "followUps": [{"prompt": "Two?", "expectedResponse": "2"}]}
    agent, judge = await agents(replying("It is 2.")), await agents(FINE)
    run = await run_to_end(api, await api.dataset(*sums(1), talk, "No reference"), agent, concurrency=1)

    run = await rescored(api, run, "number", "correctness", judgeAgent=judge.name)
    assert (run["status"], run["evaluators"]) == ("completed", ["exact_match", "number", "correctness"])
    assert [trial["scores"]["number"] for trial in await trials_of(api, run)] == [1, 0.5, None]
    assert counts_of(run, "number") == {"mean": 0.75, "scored": 2, "skipped": 1, "errors": 0}
    assert (counts_of(run)["mean"], counts_of(run, "correctness")["mean"], len(agent.requests)) == (0, 1, 4)
    last_turn = json.loads(judge.requests[2].text.rpartition("\n")[2])
    assert last_turn["earlier_turns"] == [{"task": "One?", "response": "It is 2."}]

    redefined = {"evaluators": [{"name": "number", "kind": "contains"}]}
    assert "named number" in error(await api.post(f"/runs/{run['id']}/rescore", json=redefined), 422)


async def test_an_old_run_that_is_rescored_keeps_its_place_in_its_series(api, agents):
    dataset, agent = await api.dataset(*sums(12)), await agents(adding())
    first, second = await run_to_end(api, dataset, agent), await run_to_end(api, dataset, agent)
    await agents(replying("Wrong"), name=agent.name)
    regressed = await run_to_end(api, dataset, agent)

    assert (await rescored(api, first, "number"))["baseline"] is None
    second = await rescored(api, second, "number", "llm_judge", judgeAgent=(await agents(replying("Hm."))).name)
    assert (second["baseline"], second["mayBeBaseline"]) == (first["id"], True)
    assert data(await api.get(f"/runs/{regressed['id']}"))["hasOpenAlert"]

    data(await api.post(f"/runs/{regressed['id']}/dismiss"))
    assert not (await rescored(api, regressed, "valid_json"))["hasOpenAlert"]
    assert (await run_to_end(api, dataset, agent))["baseline"] == second["id"]
