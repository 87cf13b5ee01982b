"""What a dataset's runs say about its examples."""

from tests.support.api_client import data, error, unique
from tests.support.reviews import JUDGE, recorded
from tests.support.runs import adding, run_to_end, sums
from tests.support.teams import Team


async def findings_of(api, dataset, **query):
    return await api.everything(f"/datasets/{dataset['id']}/health", **query)


async def kinds_of(api, dataset, **query):
    return [(finding["sequenceNumber"], finding["kind"]) for finding in await findings_of(api, dataset, **query)]


async def summary_of(api, dataset):
    return data(await api.get(f"/datasets/{dataset['id']}/health/summary"))


async def test_a_reference_that_agents_contradict_alike_is_suspect_until_it_is_fixed(api, agents):
    dataset = await api.dataset(*sums(4))
    wrong = (await api.examples(dataset))[2]
    await api.edit(wrong, expectedResponse="7")
    first, second = await agents(adding()), await agents(adding())
    assert await findings_of(api, dataset) == []
    for _ in range(2):
        await run_to_end(api, dataset, first)
    assert await kinds_of(api, dataset) == [(3, "alwaysFails")]

    await run_to_end(api, dataset, second)
    before = await api.edit(wrong, tags=["changes nothing"])
    (finding,) = await findings_of(api, dataset)
    (answer,) = finding["answers"]
    assert (finding["kind"], finding["exampleId"], finding["reference"]) == ("suspectReference", wrong["id"], "7")
    assert (answer["text"], answer["agents"]) == ("6", sorted([first.name, second.name]))
    assert finding["detail"] == "2 of 2 agents answer 6, which is not the reference."

    fix = {"into": "expectedResponse", "ifVersion": finding["version"]}
    data(await api.post(f"/trials/{answer['trialId']}/accept", json=fix))
    assert await findings_of(api, dataset) == []
    assert (await summary_of(api, dataset))["outdated"] == 3
    await run_to_end(api, dataset, second, labels={"commit": "abc"})
    history = await api.everything(f"/examples/{wrong['id']}/scores", pageSize=3)
    assert [(run["scores"]["exact_match"], run["outdated"]) for run in history] == [(1, False), *[(0, True)] * 3]
    assert (history[0]["targetAgent"], history[0]["labels"]) == (second.name, {"commit": "abc"})

    data(await api.post(f"/datasets/{dataset['id']}/restore", json={"version": before["version"]}))
    assert await kinds_of(api, dataset) == [(3, "suspectReference")]
    data(await api.delete(f"/examples/{wrong['id']}?purge=true"))
    assert await findings_of(api, dataset) == []


async def test_each_kind_is_told_from_the_others_and_from_what_only_looks_like_it(api):
    def asking(expected):
        return {"prompt": "What is the capital of Australia?", "expectedResponse": expected}

    crash = {"error": "It crashed"}
    # For each example, the answers of the agents A (twice), B and C.
    cases = [
        ("Sydney", ["Canberra", "Canberra", "It is Canberra.", "The capital of Australia is canberra"]),
        ("Canberra", ["Perth", "Perth", "Darwin", "Hobart"]),
        ("Canberra", ["I don't know."] * 4),
        ("Canberra", ["It is Canberra."] * 4),
        ("Canberra", [crash] * 4),
        ("Canberra", ["Canberra", "Perth", "Canberra", "Canberra"]),
        ("Canberra", ["Canberra", crash, "Canberra", "Canberra"]),
        ("Canberra", ["Canberra", "Canberra", "Sydney", "Sydney"]),
        *[("Canberra", ["Canberra"] * 4)] * 12,
    ]
    dataset = await api.dataset(*(asking(expected) for expected, _ in cases))
    once, again, *others = zip(*(answers for _, answers in cases), strict=True)
    for agent, repeats in zip("ABC", ([once, again], *([each] for each in others)), strict=True):
        await recorded(api, dataset, agent, *repeats, evaluators=["exact_match"])

    found = {each["sequenceNumber"]: each for each in await findings_of(api, dataset, pageSize=2)}
    assert {number: each["kind"] for number, each in found.items()} == {
        1: "suspectReference",
        **dict.fromkeys((2, 3, 4, 5), "alwaysFails"),
        6: "flaky",
    }
    assert [answer["text"] for answer in found[1]["answers"]] == ["Canberra"]
    assert "too strict" in found[4]["detail"]
    assert "error" in found[5]["detail"]
    assert found[6]["detail"].startswith("A passed 1 of its 2 trials")
    assert await kinds_of(api, dataset, kind="flaky") == [(6, "flaky")]
    summary = await summary_of(api, dataset)
    assert summary["findings"] == {"suspectReference": 1, "alwaysFails": 4, "flaky": 1}
    assert (summary["agents"], summary["trials"], summary["examples"]) == (["A", "B", "C"], 80, 20)


async def test_agents_agree_across_shuffled_choices_in_tool_calls_and_in_later_turns(api):
    dataset = await api.dataset(
        {"prompt": "The sky is", "choices": ["red", "green", "blue", "black"], "expectedResponse": "A"},
        {"prompt": "Find it", "expectedToolCalls": [{"name": "search"}]},
        {"prompt": "1 + 1?", "expectedResponse": "2", "followUps": [{"prompt": "Doubled?", "expectedResponse": "5"}]},
    )
    for seed, arguments in enumerate(({"a": 1, "b": 2}, {"b": 2, "a": 1}, {"a": 1, "b": 2})):
        called = {"response": f"Wait {seed}", "toolCalls": [{"name": "find", "arguments": arguments}]}
        answers = ["blue", called, {"response": "2", "followUps": [{"response": "So it is 4"}]}]
        options = {"evaluators": ["choice", "tool_calls", "number"], "shuffleChoices": True, "seed": seed}
        await recorded(api, dataset, "One name", answers, model=f"model-{seed}", **options)

    found = sorted(await findings_of(api, dataset, kind="suspectReference"), key=lambda each: each["sequenceNumber"])
    assert [(each["reference"], *(each["answers"][0][name] for name in ("turn", "into"))) for each in found] == [
        ("A. red", 1, ["acceptedResponses", "expectedResponse"]),
        ("search, with any arguments", 1, ["expectedToolCalls"]),
        ("5", 2, []),
    ]
    assert found[0]["answers"][0]["text"] == "C. blue"
    assert found[0]["answers"][0]["agents"] == [f"One name (model-{n})" for n in range(3)]


async def test_across_runs_only_a_change_that_goes_back_is_flaky_and_the_best_evaluator_decides(api):
    dataset = await api.dataset(*sums(3))
    for answers in (["So 2", "So 4", "So 6"], ["So 1", "So 1", "So 6"], ["So 2", "So 1", "So 6"]):
        results = [{"response": answer, "scores": {"judge": 0}} for answer in answers]
        run = await recorded(api, dataset, "A", results, evaluators=[JUDGE, "exact_match", "number"])

    assert await kinds_of(api, dataset) == [(1, "flaky")]
    assert {kind for _, kind in await kinds_of(api, dataset, evaluator="exact_match")} == {"alwaysFails"}
    assert (await summary_of(api, dataset))["evaluators"] == ["exact_match", "judge", "number"]
    assert "number" in error(await api.get(f"/datasets/{dataset['id']}/health?evaluator=contains"), 422)
    data(await api.post(f"/runs/{run['id']}/rescore?wait=true", json={"evaluators": ["contains"]}))
    assert await kinds_of(api, dataset, evaluator="contains") == []


async def test_an_answer_that_only_weak_agents_share_is_named_but_not_suspect(api):
    dataset = await api.dataset(*sums(20))
    for agent, slip in (("A", 100), ("B", 200)):
        await recorded(api, dataset, agent, ["7", "I don't know", *(str(slip + n) for n in range(18))])

    found = {each["sequenceNumber"]: each for each in await findings_of(api, dataset)}
    assert {each["kind"] for each in found.values()} == {"alwaysFails"}
    assert "2 of 2 agents answer 7, so check the reference" in found[1]["detail"]
    assert [number for number, each in found.items() if "check the reference" in each["detail"]] == [1]


async def test_a_dismissal_lasts_until_the_example_changes(api):
    dataset = await api.dataset(*sums(1))
    (example,) = await api.examples(dataset)
    path = f"/examples/{example['id']}/dismissed-findings/alwaysFails"
    await recorded(api, dataset, "A", ["1"], ["3"])

    assert (await api.put(path)).status_code == 204
    await api.edit(example, tags=["hard"])
    assert (await kinds_of(api, dataset), await kinds_of(api, dataset, dismissed=True)) == ([], [(1, "alwaysFails")])
    assert (await api.delete(path)).status_code == 204
    assert await kinds_of(api, dataset) == [(1, "alwaysFails")]

    await api.put(path)
    await api.edit(example, prompt="Add 1 and 1")
    await recorded(api, dataset, "A", ["1"], ["3"])
    assert await kinds_of(api, dataset) == [(1, "alwaysFails")]


async def test_a_bundled_datasets_health_is_each_projects_own(stack):
    async with Team(stack) as ours, Team(stack) as theirs:
        bundled = (await ours.admin.everything("/datasets"))[0]
        answers = ["No"] * bundled["exampleCount"]
        await recorded(theirs.admin, bundled, unique(), answers, answers, evaluators=["exact_match"])
        first, *others = await findings_of(theirs.admin, bundled)
        await ours.admin.put(f"/examples/{first['exampleId']}/dismissed-findings/alwaysFails")

        assert await findings_of(theirs.admin, bundled) == [first, *others]
        assert (await summary_of(ours.admin, bundled))["runs"] == []
        assert await ours.admin.everything(f"/examples/{first['exampleId']}/scores") == []
