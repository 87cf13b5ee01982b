"""People's verdicts on trials, and how well an evaluator agrees with them."""

import pytest

from tests.support.api_client import data, error, unique
from tests.support.reviews import JUDGE, judged, recorded, review
from tests.support.runs import sums, trials_of


async def step_of(api, run, **query):
    return data(await api.get(f"/runs/{run['id']}/review", params=query))


async def agreement_of(api, run, **query):
    (agreement,) = data(await api.get(f"/runs/{run['id']}/agreement", params=query))
    return agreement


async def test_a_verdict_sits_beside_the_score_and_each_person_has_one(stack, api):
    run = await judged(api, await api.dataset(*sums(2)), [1, 0])
    first = run["trials"][0]
    async with stack.as_role("editor") as other:
        data(await review(other, first, 1))
        data(await review(api, first, 0.5, "Half of it"))
        saved = data(await review(api, first, 0, "It is wrong"))
        assert (saved["value"], saved["reason"], saved["score"], saved["revised"]) == (0, "It is wrong", 1, True)
        listed = await api.everything(f"/runs/{run['id']}/reviews", pageSize=1)
        assert [(each["value"], each["own"]) for each in listed] == [(1, False), (0, True)]
        assert await trials_of(api, run) == run["trials"]
        assert data(await api.get(f"/runs/{run['id']}"))["scores"] == run["scores"]

        path = f"/trials/{first['id']}/reviews/judge"
        error(await other.delete(path, params={"reviewer": saved["reviewer"]}), 403)
        assert (await api.delete(path)).status_code == 204
        error(await api.delete(path), 404)
        assert (await api.delete(path, params={"reviewer": other.name})).status_code == 204
    assert await api.everything(f"/runs/{run['id']}/reviews") == []


async def test_a_verdict_needs_a_measured_trial_one_of_its_evaluators_and_a_value_in_range(api):
    results = [{"response": "2", "scores": {"team/tone": 1}}, {"error": "No credit", "measured": False}]
    run = await recorded(api, await api.dataset(*sums(2)), "A", results, evaluators=[JUDGE | {"name": "team/tone"}])
    answered, unmeasured = run["trials"]

    assert data(await review(api, answered, 1, evaluator="team%2Ftone"))["evaluator"] == "team/tone"
    assert "team/tone" in error(await review(api, answered, 1, evaluator="other"), 422)
    assert "value" in error(await review(api, answered, 1.5, evaluator="team%2Ftone"), 422)
    assert "Nothing was measured" in error(await review(api, unmeasured, 1, evaluator="team%2Ftone"), 409)


async def test_each_trial_comes_once_with_scores_and_other_verdicts_hidden_until_ones_own(stack, api):
    dataset = await api.dataset(*sums(4), *sums(2, tags=["few"]))
    run, seen = await judged(api, dataset, [1, 0, 1, 0, 1, None]), []
    async with stack.as_role("editor") as other, stack.as_role("reader") as reader:
        for trial in run["trials"]:
            data(await review(other, trial, 1, "Another person's note"))
        while (step := await step_of(api, run))["trial"]:
            assert (step["blind"], step["total"], step["reviewed"]) == (True, 5, len(seen))
            assert (step["trial"]["scores"], step["reviews"], step["previous"]) == ({}, [], (seen or [None])[-1])
            assert "reason " not in str(step)
            seen.append(step["trial"]["id"])
            data(await review(api, step["trial"], 1))
            shown = await step_of(api, run, trialId=seen[-1])
            assert (shown["blind"], len(shown["reviews"]), shown["trial"] in run["trials"]) == (False, 2, True)
        assert sorted(seen) == sorted(trial["id"] for trial in run["trials"][:5])
        assert (await step_of(reader, run))["trial"]["scores"]
    assert (await step_of(api, run, tag="few"))["total"] == 1
    differing = await step_of(api, run, disagreements=True)
    assert (differing["total"], differing["previous"], differing["trial"]["scores"]) == (2, None, {"judge": 0})
    elsewhere = (await judged(api, dataset, [1] * 6))["trials"][0]
    error(await api.get(f"/runs/{run['id']}/review", params={"trialId": elsewhere["id"]}), 404)


async def test_a_verdict_for_one_judge_does_not_show_anothers_score(api):
    result = {"response": "2", "scores": {"judge": 1, "tone": 0}, "scoreReasons": {"tone": "Curt"}}
    evaluators = [JUDGE, JUDGE | {"name": "tone"}, "number"]
    run = await recorded(api, await api.dataset(*sums(1)), "A", [result], evaluators=evaluators)
    data(await review(api, run["trials"][0], 1))

    shown = (await step_of(api, run, trialId=run["trials"][0]["id"]))["trial"]
    assert (shown["scores"], shown["scoreReasons"]) == ({"judge": 1, "number": 1}, {})
    assert (await step_of(api, run, evaluator="tone"))["blind"]


async def test_agreement_gives_kappa_and_the_trials_in_which_the_judge_differs(stack, api):
    pairs = [(1, 1)] * 5 + [(0, 0)] * 3 + [(0.6, 0), (1, 0), (0.25, 1), (None, 1)]
    run = await judged(api, await api.dataset(*sums(12)), [score for score, _ in pairs])
    assert (await agreement_of(api, run))["kappa"] is None
    for trial, (_, value) in zip(run["trials"], pairs, strict=True):
        data(await review(api, trial, value, "My note"))

    found = await agreement_of(api, run)
    counts = [found[name] for name in ("trials", "bothPass", "bothFail", "tooLenient", "tooStrict", "unscored")]
    assert counts == [11, 5, 3, 2, 1, 1]
    by_chance = (7 * 6 + 4 * 5) / 11**2
    assert found["kappa"] == pytest.approx((8 / 11 - by_chance) / (1 - by_chance))
    assert -0.3 < found["low"] < 0.1 < 0.7 < found["high"] < 0.95
    assert [each["sequenceNumber"] for each in found["disagreements"]] == [10, 11, 9]
    widest = found["disagreements"][0]
    assert (widest["scoreReason"], widest["reviews"][0]["reason"]) == ("The judge's reason 10", "My note")
    assert (await agreement_of(api, run, passMark=0.7))["tooLenient"] == 1

    async with stack.as_role("editor") as other:
        for place, value in ((0, 1), (5, 0), (9, 1)):
            data(await review(other, run["trials"][place], value))
    found = await agreement_of(api, run, limit=1)
    assert (found["trials"], found["tied"], len(found["disagreements"])) == (10, 1, 1)
    assert (found["reviewers"][other.name]["kappa"], found["betweenPeople"]["agreement"]) == (1, pytest.approx(2 / 3))


async def test_a_purge_erases_an_examples_reviews_and_what_other_notes_quote(stack, api):
    secret = unique("A secret prompt")
    dataset = await api.dataset(secret, "Another prompt")
    run = await judged(api, dataset, [1, 1])
    for trial in run["trials"]:
        body, key = {"value": 0, "reason": f"As in {secret}"}, {"Idempotency-Key": unique()}
        data(await api.put(f"/trials/{trial['id']}/reviews/judge", json=body, headers=key))

    data(await api.delete(f"/examples/{run['trials'][0]['exampleId']}?purge=true"))
    assert [each["reason"] for each in await api.everything(f"/runs/{run['id']}/reviews")] == ["As in [purged]"]
    for table in ("reviews", "receipts", "audit_entries"):
        assert not await stack.sql(f"select from {table} t where strpos(t::text, $1) > 0", secret)
    assert (await api.delete(f"/datasets/{dataset['id']}?force=true")).is_success
    assert not await stack.sql("select from reviews where run_id = $1", run["id"])
