"""Looking into results: distributions, errors, groups, runs side by side, trends, and running again."""

import pytest

from tests.support.api_client import data, error
from tests.support.runs import adding, recorded, run_to_end, sums, trials_of
from tests.support.scripted_agents import HttpStatus, raising

JUDGE_ERROR = {"code": "JUDGE_TIMEOUT", "message": "The judge took too long."}
NO_CREDIT = {"error": {"code": "AGENT_NO_CREDIT", "message": "No credit."}, "measured": False}


def scored(first, second=None, response="An answer"):
    return {"response": response, "scores": {"first": first, "second": second}}


async def groups_of(api, run, by, **query):
    return await api.everything(f"/runs/{run['id']}/groups", by=by, **query)


def ranking(groups, evaluator="first"):
    return [(group["value"], group["count"], group["scores"][evaluator]["mean"]) for group in groups]


async def numbers_of(api, run, **query):
    return [trial["sequenceNumber"] for trial in await trials_of(api, run, **query)]


async def test_trials_are_told_apart_by_outcome_and_errors_are_counted_by_cause(api):
    unjudged = {"response": "An answer", "scores": {"first": 1}, "scoreErrors": {"second": JUDGE_ERROR}}
    results = [scored(1, 1), scored(0.3, 1), unjudged, {"error": "It raised."}, NO_CREDIT, NO_CREDIT, scored(None)]
    run = await recorded(api, await api.dataset(*sums(7)), results)

    for query, numbers in (
        ({"passed": True}, [1]),
        ({"passed": False}, [2, 3, 4, 5, 6]),
        ({"passed": True, "evaluator": "first"}, [1, 3]),
        ({"measured": False}, [3, 5, 6]),
        ({"measured": True, "evaluator": "first"}, [1, 2, 3, 4, 7]),
        ({"errorCode": "JUDGE_TIMEOUT"}, [3]),
        ({"errorCode": "JUDGE_TIMEOUT", "evaluator": "first"}, []),
        ({"errorCode": "AGENT_NO_CREDIT", "pageSize": 1}, [5, 6]),
    ):
        assert await numbers_of(api, run, **query) == numbers, query
    assert await numbers_of(api, run, evaluator="second", minScore=1, sort="score", sortEvaluator="first") == [2, 1]
    for query in ({"pageNumber": 2}, {"pageNumber": 9}):
        page = await api.get(f"/runs/{run['id']}/trials", params={"passed": False, "pageSize": 2} | query)
        assert page.json()["meta"]["pagination"]["count"] == 5
    assert [tuple(each.values()) for each in data(await api.get(f"/runs/{run['id']}/errors"))] == [
        ("AGENT_NO_CREDIT", None, False, 2, "No credit."),
        ("AGENT_FAILED", None, True, 1, "It raised."),
        ("JUDGE_TIMEOUT", "second", False, 1, "The judge took too long."),
    ]
    assert run["scores"]["first"]["distribution"] == [1, 0, 0, 1, 0, 0, 0, 0, 0, 0, 2]


async def test_groups_are_ranked_worst_first_on_the_version_that_was_run(api):
    dataset = await api.dataset(
        {"prompt": "1", "tags": ["easy"], "split": "test", "metadata": {"a": {"b": 1}, "tag": "x'); --"}},
        {"prompt": "2", "tags": ["easy", "long"], "split": "test", "metadata": {"a.b": [1.0, 1, "1"]}},
        {"prompt": "3", "tags": ["long"], "metadata": {"a": {"b": []}}},
        {"prompt": "4", "tags": ["skipped"]},
        {"prompt": "5"},
    )
    run = await recorded(api, dataset, [scored(1, 0), scored(0.5, 0), scored(0, 1), scored(None), scored(1, 1)])
    await api.edit((await api.examples(dataset))[2], tags=["easy"])

    by_tag = await groups_of(api, run, "tag", evaluator="first", pageSize=1)
    assert ranking(by_tag) == [("long", 2, 0.25), ("easy", 2, 0.75), (None, 1, 1), ("skipped", 1, None)]
    assert ranking(await groups_of(api, run, "tag", evaluator="second"), "second")[0] == ("easy", 2, 0)
    assert ranking(await groups_of(api, run, "split")) == [("test", 2, 0.75), (None, 3, 0.5)]
    assert ranking(await groups_of(api, run, "a.b")) == [("1", 1, 0.5), (1, 2, 0.75), (None, 3, 0.5)]
    assert ranking(await groups_of(api, run, "metadata.tag", split="test")) == [(None, 1, 0.5), ("x'); --", 1, 1)]
    assert await groups_of(api, run, "tag", split="train") == []
    (everything,) = await groups_of(api, run, "no such field")
    assert everything["scores"]["first"].items() <= run["scores"]["first"].items()
    assert "first, second" in error(await api.get(f"/runs/{run['id']}/groups?by=tag&evaluator=third"), 422)


async def test_groups_count_an_example_once_and_follow_a_retry_and_a_purge(api):
    dataset = await api.dataset(*({"prompt": f"Question {name}", "tags": [name, "all"]} for name in ("kept", "secret")))
    kept, secret = await api.examples(dataset)
    run = await recorded(api, dataset, [scored(1), NO_CREDIT, scored(0), scored(0.5)], repeats=2)
    assert ranking(await groups_of(api, run, "tag")) == [("secret", 1, 0.25), ("all", 2, 0.625), ("kept", 1, 1)]

    data(await api.post(f"/runs/{run['id']}/retry"), 202)
    again = {"exampleId": kept["id"], "repeat": 2} | scored(0)
    data(await api.post(f"/runs/{run['id']}/trials", json={"trials": [again]}))
    data(await api.post(f"/runs/{run['id']}/finish?wait=true"))
    assert ranking(await groups_of(api, run, "tag"))[-1] == ("kept", 1, 0.5)

    data(await api.delete(f"/examples/{secret['id']}?purge=true"))
    assert sorted(ranking(await groups_of(api, run, "tag"))) == [("all", 1, 0.5), ("kept", 1, 0.5)]
    assert data(await api.get(f"/runs/{run['id']}"))["scores"]["first"]["distribution"] == [1, *[0] * 9, 1]


async def test_a_sorted_list_and_the_trials_to_review_follow_a_retry_and_a_purge(api):
    dataset = await api.dataset("Kept", "Retried", "Secret")
    _, retried, secret = await api.examples(dataset)
    run = await recorded(api, dataset, [scored(1), NO_CREDIT, scored(0.5)])
    path = f"/runs/{run['id']}"

    async def shown():
        trials = await api.everything(f"{path}/trials", sort="score", evaluator="first", pageSize=2)
        return [trial["prompt"] for trial in trials], data(await api.get(f"{path}/review"))["total"]

    assert await shown() == (["Secret", "Kept", "Retried"], 2)
    data(await api.post(f"{path}/retry"), 202)
    data(await api.post(f"{path}/trials", json={"trials": [{"exampleId": retried["id"]} | scored(0)]}))
    data(await api.post(f"{path}/finish?wait=true"))
    assert await shown() == (["Retried", "Secret", "Kept"], 3)
    data(await api.delete(f"/examples/{secret['id']}?purge=true"))
    assert await shown() == (["Retried", "Kept"], 2)


async def test_every_example_that_changed_is_listed_across_up_to_five_runs(api):
    dataset = await api.dataset(*sums(6))
    examples = await api.examples(dataset)
    base = await recorded(api, dataset, [*[scored(1, 0, "Before")] * 3, *[scored(0.5, 0, "Before")] * 3])
    await api.edit(examples[4], expectedResponse="Ten")
    await api.delete(f"/examples/{examples[5]['id']}")
    second = await recorded(
        api, dataset, [scored(0.9, 0), scored(0, 1, "x" * 2001), NO_CREDIT, scored(1, 0), scored(0)]
    )
    third = await recorded(api, dataset, [scored(1, 0), scored(1, 0), scored(0.5, 0), scored(0.5, 0), scored(0)])

    async def listed(**query):
        found = await api.everything(f"/runs/{second['id']}/diff", baseline=base["id"], pageSize=2, **query)
        return {example["sequenceNumber"]: example for example in found}

    assert list(await listed()) == [1, 2, 3, 4, 5]
    assert list(await listed(change="worse")) == [2, 1]
    assert list(await listed(change="better")) == [2, 4]
    assert list(await listed(change="better", evaluator="first")) == [4]
    assert [answer["edited"] for answer in (await listed(change="edited"))[5]["answers"]] == [False, True]
    assert data(await api.get(f"/runs/{second['id']}/compare", params={"baseline": base["id"]}))["edited"] == 1
    worse = await listed(change="worse", also=third["id"])
    assert list(worse) == [2, 3, 1]
    before, mixed, same = worse[2]["answers"]
    assert (before["runId"], before["response"], worse[2]["expectedResponse"]) == (base["id"], "Before", "4")
    assert (mixed["worse"], mixed["better"], mixed["truncated"], len(mixed["response"])) == (True, True, True, 2000)
    assert (same["worse"], same["better"], same["scores"]) == (False, False, {"first": 1, "second": 0})
    assert (worse[3]["answers"][1]["error"], worse[3]["answers"][1]["worse"]) == ("No credit.", False)

    foreign = await recorded(api, await api.dataset("Another"), [scored(1)])
    for also, cause in (([base], "twice"), ([foreign], "another dataset"), ([third] * 4, "3")):
        query = {"baseline": base["id"], "also": [run["id"] for run in also]}
        assert cause in error(await api.get(f"/runs/{second['id']}/diff", params=query), 422)


async def test_with_repeats_the_trials_that_differ_most_are_shown(api):
    dataset = await api.dataset(*sums(1))
    base = await recorded(api, dataset, [scored(0), scored(1), scored(1)], repeats=3)
    later = await recorded(api, dataset, [scored(1), scored(0.1), scored(0)], repeats=3)

    (worse,) = await api.everything(f"/runs/{later['id']}/diff", change="worse")
    (better,) = await api.everything(f"/runs/{base['id']}/diff", baseline=later["id"], change="better")
    assert [answer["repeat"] for answer in (*worse["answers"], *better["answers"])] == [2, 3, 3, 2]


async def test_trends_have_dates_and_commits_and_leave_out_single_runs(api):
    dataset = await api.dataset(*sums(1))
    runs = [await recorded(api, dataset, [scored(n / 2)], labels={"commit": f"c{n}"}) for n in range(3)]
    for _ in range(2):
        await recorded(api, dataset, [scored(1)], labels={"branch": "fix"})
    await recorded(api, dataset, [scored(1)], targetAgent="One-off")

    main, fix = await api.everything("/trends", datasetId=dataset["id"], pageSize=1)
    assert [(point["runId"], point["commit"], point["means"]) for point in main["points"]] == [
        (run["id"], f"c{n}", {"first": n / 2}) for n, run in enumerate(runs)
    ]
    assert runs[0]["createdAt"] < main["points"][0]["completedAt"] < runs[1]["createdAt"]
    assert (main["branch"], fix["branch"], len(fix["points"])) == (None, "fix", 2)
    assert len(await api.everything("/runs", datasetId=dataset["id"], branch="fix", status="completed")) == 2
    assert await api.everything("/runs", datasetId=dataset["id"], status="cancelled") == []


async def test_a_run_is_run_again_as_it_was_on_the_latest_version(api, agents):
    dataset, agent = await api.dataset(*sums(2, tags=["a"]), "Left out 1"), await agents(adding())
    setup = {
        "evaluators": [{"name": "even", "kind": "regex", "value": "[02468]$"}, "number"],
        "gates": {"failUnder": {"number": 1}},
        "labels": {"branch": "fix", "commit": "abc"},
    }
    first = await run_to_end(api, dataset, agent, tag="a", repeats=2, concurrency=3, **setup)
    await api.edit((await api.examples(dataset))[0], expectedResponse="3")

    again = data(await api.post(f"/runs/{first['id']}/rerun?wait=true", json={"labels": {"why": "check"}}))
    for name in ("selection", "definitions", "gates", "repeats", "concurrency", "total", "targetAgent"):
        assert again[name] == first[name]
    assert (again["version"], again["scores"]["number"]["mean"]) == (first["version"] + 1, 0.5)
    assert (again["labels"], again["baseline"]) == ({"branch": "fix", "why": "check"}, first["id"])
    pinned = data(await api.post(f"/runs/{again['id']}/rerun", json={"version": first["version"], "wait": True}))
    assert pinned["scores"]["number"]["mean"] == 1
    external = await recorded(api, dataset, [scored(1)] * 3)
    assert "own process" in error(await api.post(f"/runs/{external['id']}/rerun"), 409)


@pytest.mark.parametrize("has_baseline", [False, True])
async def test_a_run_that_the_agent_never_answered_cannot_be_accepted(api, has_baseline):
    dataset = await api.dataset(*sums(6))
    good = has_baseline and await recorded(api, dataset, [scored(1)] * 6)
    dead = await recorded(api, dataset, [{"error": "It raised."}] * 6)

    assert "answered no trial" in error(await api.post(f"/runs/{dead['id']}/accept"), 409)
    assert (await recorded(api, dataset, [scored(0.36)] * 6))["baseline"] == (good["id"] if good else None)


async def test_a_run_that_stops_for_a_bad_key_lacks_evidence_until_it_is_retried(api, agents):
    agent = await agents(lambda request: agent.script(request))
    agent.script = raising(HttpStatus(401))
    run = await run_to_end(api, await api.dataset(*sums(12)), agent, concurrency=1)
    assert (run["status"], "could not be measured" in run["gateFailures"][0]) == ("failed", True)

    agent.script = adding()
    assert data(await api.post(f"/runs/{run['id']}/retry?wait=true"))["gateFailures"] == []
