"""Evaluators as named definitions, and what a run records of itself."""

import csv
import io
import json
import time

import pytest

from evalstore.models.evaluators import RUBRICS
from tests.support.api_client import error
from tests.support.runs import adding, finished, post_run, run_to_end, start, sums, trials_of
from tests.support.scripted_agents import HttpStatus, raising, replying


def judging(score):
    return replying({"reason": f"It is worth {score}.", "score": score})


async def test_a_run_has_several_judges_and_rubrics_and_is_compared_on_those_that_are_unchanged(api, agents):
    strict, mild, agent = await agents(judging(0.25)), await agents(judging(0.75)), await agents(adding())
    tone = {"name": "tone", "kind": "llm_judge", "judgeAgent": strict.name, "rubric": "Is it polite?"}
    digits = {"name": "prompt", "kind": "regex", "value": r"^\d+$"}
    dataset = await api.dataset(*sums(1, tags=["easy"], metadata={"topic": "sums"}))

    run = await run_to_end(api, dataset, agent, evaluators=[tone, "groundedness", digits], judgeAgent=mild.name)
    (trial,) = await trials_of(api, run)
    assert trial["scores"] == {"tone": 0.25, "groundedness": 0.75, "prompt": 1}
    assert trial["scoreReasons"] == {"tone": "It is worth 0.25.", "groundedness": "It is worth 0.75."}
    assert (trial["tags"], trial["metadata"], run["definitions"][0]) == (["easy"], {"topic": "sums"}, tone)
    assert "Is it polite?" in strict.requests[0].text
    assert RUBRICS["groundedness"] in mild.requests[0].text
    (row,) = csv.DictReader(io.StringIO((await api.get(f"/runs/{run['id']}/trials/export")).text))
    assert (row["tone"], row["prompt"], row["prompt score"]) == ("0.25", "What is 1 + 1?", "1.0")

    changed = [tone | {"rubric": "Is it  polite? "}, "groundedness", digits | {"value": "2"}]
    later = await run_to_end(api, dataset, agent, evaluators=changed, judgeAgent=strict.name)
    assert (later["baseline"], list(later["differences"])) == (run["id"], ["tone"])


async def test_a_definition_that_cannot_be_meant_is_refused(api, agents):
    dataset, agent = await api.dataset(*sums(1)), await agents(adding())
    for evaluators, named in [
        ([{"name": "tone"}], "needs a kind"),
        (["correctness"], "correctness needs a judgeAgent"),
        ([{"name": "rouge", "rubric": "Be kind"}], "takes no rubric"),
        ([{"name": "a", "kind": "rouge"}, {"name": "a", "kind": "number"}], "named a"),
        ([{"name": "=1+1", "kind": "rouge"}], "name"),
        ([{"name": "mine", "kind": "function"}], "external"),
    ]:
        assert named in error(await post_run(api, dataset, agent, evaluators=evaluators), 422)


async def test_a_run_says_when_its_evaluators_do_not_fit_the_references(api, agents):
    worked = [{"prompt": f"What is {n} + {n}?", "expectedResponse": f"Add them up.\n#### {2 * n}"} for n in range(3)]
    dataset, agent = await api.dataset(*worked), await agents(adding())

    run = await start(api, dataset, agent, evaluators=["exact_match", "number", "json_diff"])
    assert run["warnings"] == [
        "exact_match does not fit these references, which are working that ends in a number. Use number."
    ]
    assert "json_diff skipped 3 of 3 trials" in (await finished(api, run))["warnings"][1]
    assert (await run_to_end(api, dataset, agent, evaluators=["number"]))["warnings"] == []


async def test_a_run_records_what_it_tested_and_what_that_cost(api, agents):
    usage = {"prompt_tokens": 1000, "completion_tokens": 100}
    completing = raising(HttpStatus(200, body=json.dumps({"choices": [{"message": {"content": "2"}}], "usage": usage})))
    tested = {"model": "gpt-4o-mini", "instructions": "Be brief.", "parameters": {"temperature": 0}}
    dataset = await api.dataset(*sums(3))

    run = await run_to_end(api, dataset, await agents(completing, **tested))
    assert run.items() >= tested.items()
    assert run["usage"] == {"inputTokens": 3000, "outputTokens": 300}
    trials = await trials_of(api, run)
    assert run["cost"] == pytest.approx(3 * trials[0]["cost"]) == 3 * (1000 * 0.15 + 100 * 0.6) / 10**6
    _, middle, slowest = sorted(trial["latencyMs"] for trial in trials)
    assert (run["latencyMs"]["p50"], run["latencyMs"]["p99"]) == (middle, slowest)
    assert (await run_to_end(api, dataset, await agents(completing, model="our-own")))["cost"] is None
    behind_gateway = await agents(completing, model=f"openai/{run['model']}")
    assert (await run_to_end(api, dataset, behind_gateway))["cost"] == run["cost"]


async def test_runs_together_keep_to_an_agents_requests_per_minute_and_waiting_is_not_its_time(api, agents):
    arrivals = []

    async def noting(request):
        arrivals.append(time.monotonic())
        return await adding()(request)

    dataset, agent = await api.dataset(*sums(6)), await agents(noting, requestsPerMinute=300)
    began = time.monotonic()
    runs = [await start(api, dataset, agent, timeout=1.5) for _ in range(2)]

    assert [(await finished(api, run))["succeeded"] for run in runs] == [6, 6]
    assert all(arrival - began >= 0.2 * earlier - 0.01 for earlier, arrival in enumerate(arrivals))
