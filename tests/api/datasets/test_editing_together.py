"""Edits that meet other people's: merged examples, a dataset's details, and tagging or deleting a selection."""

import pytest

from evalstore.models.examples import ExampleEdit, NewExample, used_fields
from evalstore_api.datasets.merging import merged
from tests.support.api_client import data, error


def chat(*turns):
    return [{"role": role, "content": content} for role, _, content in (turn.partition(": ") for turn in turns)]


CHAT = {"input": chat("system: Brief", "user: Hi")}
CHOICES = {"prompt": "?", "choices": ["x", "y"], "expected_response": "A"}


@pytest.mark.parametrize(
    ("base", "mine", "theirs", "expected"),
    [
        (
            CHAT,
            {"input": chat("system: Long", "user: Hi")},
            {"prompt": "Hello"},
            {"prompt": "Hello", "input": chat("system: Long", "user: Hello")},
        ),
        (
            {"input": chat("user: Hi", "assistant: Yes?", "user: Bye")},
            {"input": chat("system: New", "user: Mine", "assistant: Yes?", "user: Bye")},
            {"input": chat("user: Theirs", "assistant: What?", "user: Bye")},
            {"input": chat("system: New", "user: Mine", "assistant: What?", "user: Bye")},
        ),
        (CHAT, {"prompt": "Mine"}, {"prompt": "Theirs"}, {"input": chat("system: Brief", "user: Mine")}),
        ({"prompt": "?"}, {"tags": ["a", "c"]}, {"tags": ["b", "c"]}, {"tags": ["b", "c", "a"]}),
        (
            {"prompt": "?", "metadata": {"a": 1, "b": 1, "c": 1}},
            {"metadata": {"a": True, "b": 1}},
            {"metadata": {"a": 1, "b": 2**70, "c": 1, "d": 1}},
            {"metadata": {"a": True, "b": 2**70, "d": 1}},
        ),
        (CHOICES, {"expected_response": "B"}, {"choices": ["x!", "y"]}, {"choices": ["x!", "y"]}),
        (
            CHOICES,
            {"expected_response": "B"},
            {"choices": ["w", "x", "y"], "expected_response": "B"},
            {"choices": ["x", "y"], "expected_response": "B"},
        ),
    ],
)
def test_a_merge_keeps_what_only_the_other_person_changed(base, mine, theirs, expected):
    before = NewExample(**base)
    fields = used_fields(merged(before, *(ExampleEdit(**edit).applied_to(before) for edit in (mine, theirs))))

    assert repr({name: fields[name] for name in expected}) == repr(expected)


async def test_a_system_message_and_the_prompt_change_in_one_edit_or_in_two_peoples(api, dataset):
    example = await api.add(dataset, "Hi", **CHAT)

    both = await api.edit(example, prompt="Hello", input=chat("system: Long", "user: Hi"))
    assert both["input"] == chat("system: Long", "user: Hello")
    late = await api.edit(example, input=chat("system: Kind", "user: Hi"), baseVersion=example["version"])
    assert (late["prompt"], late["input"]) == ("Hello", chat("system: Kind", "user: Hello"))


async def test_a_prompt_that_is_not_its_messages_first_text_outlives_an_edit_of_another_message(api, dataset):
    asked = {"role": "user", "content": [{"type": "text", "text": "Look."}, {"type": "text", "text": "Why?"}]}
    example = await api.add(dataset, "Why?", input=[asked])

    assert (await api.edit(example, input=[*chat("system: Brief"), asked]))["prompt"] == "Why?"


async def test_a_detail_that_someone_changed_is_not_overwritten(api, dataset):
    async def save(was, **edit):
        return await api.patch(f"/datasets/{dataset['id']}", json=edit | {"ifUnchanged": was})

    schema = {"metadata": {"maximum": 2**70}, "input": {"type": "string"}}
    data(await save({"description": None, "schema": None}, description="First", schema=schema))
    assert "description has changed" in error(await save({"description": None}, description="Second"), 409)
    data(await save({"description": None}, description="First"))
    data(await save({"schema": (await api.refresh(dataset))["schema"]}, schema=None))
    assert (await api.refresh(dataset))["description"] == "First"


def in_bulk(api, dataset, action, **body):
    return api.post(f"/datasets/{dataset['id']}/examples/{action}", json=body)


async def test_tagging_a_selection_keeps_edits_made_since_it_was_seen(api):
    odd = 'é "\\/\n\x1f\x7f\u2028😀'
    dataset = await api.dataset(*({"prompt": f"Q{n}", "tags": ["old", odd]} for n in range(1, 6)))
    first, second, *_ = await api.examples(dataset)
    await api.edit(first, prompt="Edited", tags=["theirs", odd])
    data(await api.delete(f"/examples/{second['id']}", params={"purge": True}))
    await api.add(dataset, "Unseen", tags=["old"])

    asked = {"version": 1, "tag": "old", "exceptSequenceNumbers": [4], "add": ["new", odd], "remove": ["old"]}
    result = data(await in_bulk(api, dataset, "tag", **asked, message="Why"))

    examples = await api.examples(dataset)
    assert [(e["prompt"], e["tags"]) for e in examples] == [
        *[("Edited", ["theirs", odd, "new"]), ("Q3", [odd, "new"]), ("Q4", ["old", odd])],
        *[("Q5", [odd, "new"]), ("Unseen", ["old"])],
    ]
    version = data(await api.get(f"/datasets/{dataset['id']}/versions/{result['version']}"))
    assert (result["count"], version["changed"], version["message"]) == (3, 3, "Why")
    # The same tags written by an edit are the same text, so neither of these makes a version.
    assert (await api.edit(examples[1], tags=[odd, "new"]))["version"] == result["version"]
    assert data(await in_bulk(api, dataset, "tag", **asked)) == result | {"count": 0}


async def test_deleting_a_selection_is_refused_only_for_an_edit_to_one_of_its_own(stack, api):
    dataset = await api.dataset("One", "Two", "Three")
    one, two, three = await api.examples(dataset)
    data(await api.attach(one))
    await api.edit(three, prompt="Edited")

    assert "(#3)" in error(await in_bulk(api, dataset, "delete", version=2, all=True), 409)
    assert "have files" in error(await in_bulk(api, dataset, "delete", search="O"), 409)
    planned = data(await in_bulk(api, dataset, "delete", version=2, sequenceNumbers=[1, 2], dryRun=True))
    assert (planned["count"], planned["files"], len(await api.examples(dataset))) == (2, 1, 3)
    assert data(await in_bulk(api, dataset, "delete", version=2, sequenceNumbers=[1, 2]))["count"] == 2

    assert await api.prompts(dataset) == ["Edited"]
    assert await api.prompts(dataset, version=2, sequenceNumbers="1,2") == [one["prompt"], two["prompt"]]
    assert (await api.refresh(dataset))["artifactBytes"] == 0
    await stack.until_storage_is_exact()


@pytest.mark.parametrize(
    "selection",
    [{"filter": {"topic": "refunds"}}, {"tag": "hard"}, {"search": "refund"}, {"split": "test"}, {"key": "k"}],
)
async def test_tagging_and_deleting_reach_only_the_selection_and_only_its_dataset(api, selection):
    chosen = {"prompt": "A refund", "metadata": {"topic": "refunds"}, "tags": ["hard"], "split": "test", "key": "k"}
    spared = {"prompt": "A parcel", "metadata": {"topic": "post"}, "tags": ["easy"]}
    dataset, neighbour = await api.dataset(chosen, spared), await api.dataset(chosen, spared)
    (_, other), others = await api.examples(dataset), await api.examples(neighbour)

    assert data(await in_bulk(api, dataset, "tag", add=["money"], **selection))["count"] == 1
    assert data(await in_bulk(api, dataset, "tag", add=["late"], version=1, **selection))["count"] == 1
    assert await api.prompts(dataset, tag=["money", "late"]) == ["A refund"]
    assert "(#1)" in error(await in_bulk(api, dataset, "delete", version=1, **selection), 409)
    assert data(await in_bulk(api, dataset, "delete", **selection))["count"] == 1

    assert (await api.examples(dataset), await api.examples(neighbour)) == ([other], others)


@pytest.mark.parametrize("selection", [{}, {"sequenceNumbers": [], "all": True}, {"exceptSequenceNumbers": [9]}])
async def test_a_forgotten_or_empty_condition_cannot_reach_every_example(api, dataset, example, selection):
    error(await in_bulk(api, dataset, "delete", **selection), 422)
    error(await in_bulk(api, dataset, "tag", add=["a"], **selection), 422)
    assert await api.examples(dataset) == [example]


async def test_an_export_of_a_release_or_an_earlier_version_says_so_in_its_name(api, dataset, example):
    data(await api.release(dataset, "v1"))
    await api.add(dataset)

    for version, ending in (("v1", "-v1"), (1, "-version-1"), (2, "")):
        disposition = (await api.export(dataset, version=version, format="csv")).headers["Content-Disposition"]
        assert f"{dataset['name']}{ending}.csv" in disposition
