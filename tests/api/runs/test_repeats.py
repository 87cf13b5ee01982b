"""Several trials of each example, and choices in other orders. The example stays the unit of every figure."""

import re
from collections import Counter

import pytest

from tests.support.api_client import data
from tests.support.runs import adding, counts_of, run_to_end, sums, trials_of
from tests.support.scripted_agents import HttpStatus, replying


def by_attempt(outcomes):
    """`outcomes` has a text for each sum, with a letter for each attempt: right, wrong or unreachable."""
    attempts = Counter()

    async def script(request):
        n = int(re.search(r"\d+", request.text)[0])
        outcome, attempts[n] = outcomes[n - 1][attempts[n]], attempts[n] + 1
        if outcome == "u":
            raise HttpStatus(400)
        return str(2 * n) if outcome == "r" else "No idea"

    return script


async def test_each_example_counts_once_however_many_of_its_trials_were_measured(api, agents):
    dataset = await api.dataset(*sums(4))
    run = await run_to_end(api, dataset, await agents(by_attempt(["rrr", "rww", "www", "ruu"])), repeats=3)

    score = run["scores"]["exact_match"]
    assert (run["total"], run["unmeasured"], score["examples"], score["scored"]) == (12, 2, 4, 10)
    assert score["mean"] == pytest.approx((1 + 1 / 3 + 0 + 1) / 4)
    assert (score["passAtK"], score["passHatK"]) == (2 / 3, 1 / 3)
    trials = await trials_of(api, run, pageSize=2)
    assert [(t["sequenceNumber"], t["repeat"]) for t in trials] == [(n, k) for n in (1, 2, 3, 4) for k in (1, 2, 3)]
    assert len({trial["id"] for trial in trials}) == 12
    assert await trials_of(api, run, exampleId=trials[3]["exampleId"], pageSize=1) == trials[3:6]

    data(await api.delete(f"/examples/{trials[0]['exampleId']}?purge=true"))
    run = data(await api.get(f"/runs/{run['id']}"))
    assert (run["total"], run["scores"]["exact_match"]["passHatK"]) == (9, 0)
    assert counts_of(run)["mean"] == pytest.approx(4 / 9)


async def test_repeats_narrow_no_interval_and_add_no_evidence_of_a_regression(api, agents):
    dataset, agent = await api.dataset(*sums(6)), await agents(adding())
    once = await run_to_end(api, dataset, agent)
    often = await run_to_end(api, dataset, agent, repeats=10)
    await agents(adding(lambda n: n > 2), name=agent.name)
    worse = await run_to_end(api, dataset, agent, repeats=10)

    assert once["scores"]["exact_match"]["low"] == often["scores"]["exact_match"]["low"] < 0.6
    assert "passAtK" not in once["scores"]["exact_match"]
    difference = worse["differences"]["exact_match"]
    assert (worse["baseline"], difference["pairs"], difference["worse"], worse["alert"]) == (often["id"], 6, 2, None)


async def test_shuffled_choices_keep_their_right_answer_and_expose_a_liking_for_one_letter(api, agents):
    questions = [
        {"prompt": f"Which is red? ({n})", "choices": ["Blood", "Sky", "Grass", "Snow"], "expectedResponse": "A"}
        for n in range(10)
    ]
    dataset, options = await api.dataset(*questions), {"repeats": 4, "shuffleChoices": True}

    async def knowing(request):
        return re.search(r"(\w)\. Blood", request.text)[1]

    right = await run_to_end(api, dataset, await agents(knowing), **options)
    biased = await run_to_end(api, dataset, await agents(replying("A")), **options)
    reseeded = await run_to_end(api, dataset, await agents(replying("A")), seed=1, **options)

    assert (right["scores"]["choice"]["mean"], biased["scores"]["choice"]["mean"] < 0.5) == (1, True)
    trials = await trials_of(api, right)
    for trial in trials:
        assert trial["choices"]["ABCD".index(trial["expectedResponse"])] == "Blood"
        assert f"{trial['response']}. Blood" in trial["transcript"][0]["content"]
    orders = [[trial["choices"] for trial in await trials_of(api, run)] for run in (right, biased, reseeded)]
    assert orders[0] == orders[1] != orders[2]
