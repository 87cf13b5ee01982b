"""Examples in another order than their sequence, and only the first few of a selection."""

import pytest

from evalstore_api.datasets.queries import matches
from tests.support.api_client import data, error


async def test_text_sorts_as_people_expect_and_what_is_missing_comes_last(api):
    prompts = ["case 10", "Zebra", "Case 9", "école", "apple"]
    keyed = zip(prompts, ["b", None, "10", "9", "A"], strict=True)
    dataset = await api.dataset(*({"prompt": prompt, "key": key} for prompt, key in keyed))

    assert await api.prompts(dataset, sort="prompt") == ["apple", "Case 9", "case 10", "école", "Zebra"]
    assert await api.prompts(dataset, sort="-sequenceNumber") == prompts[::-1]
    for sort, keys in (("key", ["9", "10", "A", "b", None]), ("-key", ["10", "9", "b", "A", None])):
        assert [example["key"] for example in await api.examples(dataset, sort=sort)] == keys
    await api.edit((await api.examples(dataset))[2], split="test")
    assert (await api.prompts(dataset, sort="-updatedAt"))[0] == "Case 9"


async def test_metadata_sorts_by_the_value_of_numbers_however_they_are_written(api):
    ordered = [-2.5, "-1", 0.25, "0.3", 9, "10", 2**70, 2**70 + 1, 1e30, "easy", "hard"]
    nested = [{"prompt": str(n), "metadata": {"a": {"b": value}}} for n, value in enumerate(ordered)]
    nested[4]["metadata"] = {"a.b": 9}
    without = [{"prompt": "null", "metadata": {"a": {"b": None}}}, {"prompt": "other", "metadata": {"a": 1}}, "none"]
    dataset = await api.dataset(*without, *reversed(nested))

    assert await api.prompts(dataset, sort="metadata.a.b") == [*map(str, range(len(ordered))), "null", "other", "none"]


async def test_a_sorted_cursor_keeps_its_order_selection_and_version(api):
    dataset = await api.dataset(*({"prompt": f"Q{n}", "tags": ["t"], "metadata": {"n": n % 3}} for n in range(7)), "No")
    path = f"/datasets/{dataset['id']}/examples"
    first = await api.get(path, params={"sort": "-metadata.n", "tag": "t", "pageSize": 3})
    cursor = first.json()["meta"]["pagination"]["nextCursor"]
    await api.add(dataset, "Later", tags=["t"], metadata={"n": 1})

    rest = await api.everything(path, cursor=cursor, pageSize=3)
    assert [example["prompt"] for example in data(first) + rest] == ["Q2", "Q5", "Q1", "Q4", "Q0", "Q3", "Q6"]
    assert "another order" in error(await api.get(path, params={"cursor": cursor, "sort": "prompt"}), 422)
    second = await api.get(path, params={"sort": "-metadata.n", "tag": "t", "pageSize": 3, "pageNumber": 2})
    assert [example["prompt"] for example in data(second)] == ["Q4", "Later", "Q0"]

    data(await api.delete(f"/examples/{data(first)[0]['id']}", params={"purge": True}))
    error(await api.get(path, params={"cursor": cursor}), 409)
    assert await api.prompts(dataset, sort="-metadata.n", tag="t", version=1) == ["Q5", "Q1", "Q4", "Q0", "Q3", "Q6"]


async def test_first_gives_the_start_of_the_whole_list(api, monkeypatch):
    monkeypatch.setattr(matches, "_EARLY_NUMBERS", 10)
    monkeypatch.setattr(matches, "_SORTED_AT_LEAST", 5)
    dataset = await api.dataset(*({"prompt": f"Q{n}", "tags": [f"t{n % 2}"]} for n in range(50)))

    for view in ({}, {"tag": "t1"}, {"search": "Q4"}, {"sort": "-prompt"}, {"sort": "prompt", "tag": "t0"}):
        whole = await api.prompts(dataset, **view)
        for first in (3, 7, 100):
            assert await api.prompts(dataset, first=first, pageSize=4, **view) == whole[:first], (view, first)


@pytest.mark.parametrize("sort", ["level", "prompt; drop table datasets", "--prompt"])
async def test_an_unknown_order_is_refused_with_the_known_ones(api, dataset, sort):
    assert "metadata.PATH" in error(await api.get(f"/datasets/{dataset['id']}/examples", params={"sort": sort}), 422)


async def test_a_solver_cannot_learn_references_from_an_order(stack, dataset):
    async with stack.as_role("solver") as solver:
        error(await solver.get(f"/datasets/{dataset['id']}/examples", params={"sort": "expectedResponse"}), 403)


async def test_groups_are_ranked_before_they_are_paged(api):
    dataset = await api.dataset(*({"prompt": "?", "metadata": {"source": source}} for source in "abcddeee"))
    largest = await api.get(
        f"/datasets/{dataset['id']}/groups", params={"by": "source", "sort": "-count", "pageSize": 3}
    )

    assert [(group["value"], group["count"]) for group in data(largest)] == [("e", 3), ("d", 2), ("a", 1)]
