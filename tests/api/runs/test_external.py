"""Runs whose trials the caller executes and posts."""

import asyncio
from types import SimpleNamespace

import pytest

from tests.support.api_client import data, error, unique
from tests.support.runs import adding, counts_of, finished, start, sums, trials_of
from tests.support.scripted_agents import replying

MINE = {"name": "mine", "kind": "function"}


async def external(api, dataset, **options):
    run = await start(api, dataset, SimpleNamespace(name=unique("function")), external=True, **options)
    return run, [example["id"] for example in await api.examples(dataset)]


async def post(api, run, *trials):
    return await api.post(f"/runs/{run['id']}/trials", json={"trials": trials})


async def finish(api, run):
    return data(await api.post(f"/runs/{run['id']}/finish?wait=true"))


async def test_the_workers_add_the_built_in_scores_that_the_caller_left_out(api, agents):
    judge = await agents(replying("0.5"))
    asked = {"evaluators": [MINE, "number", "llm_judge"], "judgeAgent": judge.name, "model": "gpt-4o-mini"}
    run, (first, second, third) = await external(api, await api.dataset(*sums(3)), **asked)
    usage = {"inputTokens": 1000, "outputTokens": 100}
    data(await post(api, run, {"exampleId": first, "response": "So 2", "scores": {"mine": 1}, "usage": usage}))
    progress = data(
        await post(
            api,
            run,
            {"exampleId": first, "response": "A later answer", "scores": {"mine": 0}},
            {"exampleId": second, "response": "5", "scores": {"mine": None, "number": 0.25}},
            {"exampleId": third, "error": "It crashed."},
        )
    )
    assert (progress["status"], progress["succeeded"], progress["failed"]) == ("running", 2, 1)

    run = await finish(api, run)
    assert [list(trial["scores"].values()) for trial in await trials_of(api, run)] == [
        [1, 1, 0.5],
        [None, 0.25, 0.5],
        [0, 0, 0],
    ]
    assert (run["status"], run["gateFailures"], run["cost"] > 0) == ("completedWithWarnings", [], True)
    assert await finish(api, run) == run
    assert "takes no results" in error(await post(api, run), 409)


async def test_a_bad_result_is_refused_by_name_and_its_batch_is_not_stored(api, agents):
    dataset = await api.dataset(*sums(1, tags=["in"]), "Left out")
    run, (inside, outside) = await external(api, dataset, evaluators=[MINE], tag="in", repeats=2)
    good = {"exampleId": inside, "response": "2"}

    for bad, named in [
        ({"exampleId": outside}, outside),
        ({"exampleId": run["id"]}, "not in the run's selection"),
        ({"repeat": 3}, "trials.1.repeat"),
        ({"repeat": 1}, "second result"),
        ({"scores": {"other": 1}}, "'other'"),
        ({"measured": False}, "why nothing was measured"),
        *(({"scores": {"mine": score}}, "trials.1.scores.mine") for score in (1.5, -1, "1", [1])),
    ]:
        assert named in error(await post(api, run, good, good | {"repeat": 2} | bad), 422)
    assert await trials_of(api, run) == []
    worked = await start(api, dataset, await agents(adding()), tag="in")
    assert "external=true" in error(await post(api, worked, good), 409)


async def test_a_run_that_is_finished_early_passes_no_gate_and_can_be_filled_later(api):
    run, ids = await external(api, await api.dataset(*sums(4)), evaluators=[MINE])
    results = [{"exampleId": id, "response": "", "scores": {"mine": 1}} for id in ids]
    data(await post(api, run, results[0], results[1] | {"scores": {}}))

    run = await finish(api, run)
    assert (run["unmeasured"], run["mayBeBaseline"]) == (2, False)
    assert run["gateFailures"] == ["2 of 4 trials were not measured, which is more than 5%."]
    data(await api.post(f"/runs/{run['id']}/retry"))
    lacking = data(await api.get(f"/runs/{run['id']}/open-trials"))
    assert [(each["example"]["id"], bool(each["stored"])) for each in lacking] == [
        (ids[1], True),
        (ids[2], False),
        (ids[3], False),
    ]
    data(await post(api, run, {"exampleId": ids[1], "scores": {"mine": 0}}, *results[2:]))
    run = await finish(api, run)
    assert (counts_of(run, "mine"), run["mayBeBaseline"]) == (
        {"mean": 0.75, "scored": 4, "skipped": 0, "errors": 0},
        True,
    )


async def test_an_abandoned_run_ends_by_itself_and_says_so(custom_stack):
    async with custom_stack(processes=["api"], run_stall_timeout=0.5) as stack:
        run, (first, _) = await external(stack.api, await stack.api.dataset(*sums(2)), timeout=0.5)
        data(await post(stack.api, run, {"exampleId": first, "response": "2"}))

        run = await finished(stack.api, run)
        assert (run["status"], run["error"]["code"], run["succeeded"]) == ("failed", "RUN_ABANDONED", 1)


async def test_batches_that_race_count_each_trial_once(api):
    run, ids = await external(api, await api.dataset(*sums(30)), evaluators=[MINE], repeats=2)
    results = [{"exampleId": id, "repeat": k, "response": "", "scores": {"mine": k - 1}} for id in ids for k in (1, 2)]

    await asyncio.gather(*(post(api, run, *results[start::step]) for start, step in [(0, 2), (1, 2), (0, 3), (0, 1)]))
    score = (await finish(api, run))["scores"]["mine"]
    assert (score["mean"], score["scored"], score["passAtK"], score["passHatK"]) == (0.5, 60, 1, 0)


@pytest.mark.parametrize(
    ("query", "numbers"),
    [
        ({"sort": "score"}, [3, 1, 2, 4]),
        ({"sort": "-latency", "tag": "odd"}, [3, 1]),
        ({"evaluator": "mine", "minScore": 0.5, "sort": "-score"}, [2, 1]),
        ({"evaluator": "mine", "hasScore": False}, [4]),
        ({"search": "2 + 2", "maxScore": 1}, [2]),
    ],
)
async def test_trials_are_filtered_and_sorted_across_pages(api, query, numbers):
    examples = [example | {"tags": ["odd"] * (n % 2)} for n, example in enumerate(sums(4), 1)]
    run, ids = await external(api, await api.dataset(*examples), evaluators=[MINE])
    results = [
        {"exampleId": id, "response": "", "latencyMs": n, "scores": {"mine": score}}
        for n, (id, score) in enumerate(zip(ids, (0.5, 1, 0, None), strict=True))
    ]
    data(await post(api, run, *results))

    assert [trial["sequenceNumber"] for trial in await trials_of(api, run, pageSize=1, **query)] == numbers
