import json

import pytest

from evalstore_api.checks import queries
from tests.support.api_client import data, error


async def counts(api, dataset, **query):
    return [(group["value"], group["count"]) for group in await api.everything(path(dataset), **query)]


def path(dataset):
    return f"/datasets/{dataset['id']}/groups"


def with_metadata(*documents):
    return [{"prompt": "p", "metadata": metadata} for metadata in documents]


async def test_groups_come_in_order_of_first_appearance_with_values_as_written(api):
    levels = [3, "3", 3.0, True, 1, None, 10**30, {"b": 1, "a": 2}, {"a": 2, "b": 1}]
    dataset = await api.dataset(*with_metadata(*({"a": {"level": level}} for level in levels), {}))

    groups = data(await api.get(path(dataset), params={"by": "a.level"}))

    assert [(group["name"], group["count"]) for group in groups] == [
        ("3", 2),
        ("3", 1),
        ("true", 1),
        ("1", 1),
        ("null", 2),
        (str(10**30), 1),
        ('{"b":1,"a":2}', 2),
    ]
    assert json.dumps([group["value"] for group in groups[:3]]) == '[3, "3", true]'


async def test_an_example_counts_once_under_each_of_its_tags(api):
    dataset = await api.dataset({"prompt": "p", "tags": ["web", "rev", "web"]}, {"prompt": "p", "tags": ["rev"]}, "p")

    assert await counts(api, dataset, by="tag") == [("web", 1), ("rev", 2), (None, 1)]


async def test_an_example_without_an_eval_groups_under_its_datasets_name(api):
    easy = {"eval_name": "hello", "variant_name": "easy"}
    dataset = await api.dataset(*with_metadata(easy, easy), {"prompt": "p", "key": "k"}, "p")
    name = dataset["name"]

    assert await counts(api, dataset, by="eval") == [("hello", 2), (name, 2)]
    assert await counts(api, dataset, by="variant") == [("hello (easy)", 2), (f"{name} (k)", 1), (f"{name} (4)", 1)]


async def test_field_reaches_metadata_that_is_named_like_a_key(api):
    dataset = await api.dataset({"prompt": "p", "split": "test", "metadata": {"split": "inner"}})

    assert await counts(api, dataset, by="split") == [("test", 1)]
    assert await counts(api, dataset, field="split") == [("inner", 1)]


async def test_a_path_stays_text_in_the_query(api):
    name = "a'); drop table datasets; --{0}"
    dataset = await api.dataset(*with_metadata({name: "x"}))

    assert await counts(api, dataset, by=name) == [("x", 1)]


async def test_a_cursor_keeps_its_version_and_its_question(api):
    dataset = await api.dataset(*with_metadata(*({"n": n} for n in range(3))))
    first = (await api.get(path(dataset), params={"by": "n", "pageSize": 2})).json()
    cursor = first["meta"]["pagination"]["nextCursor"]
    await api.add(dataset, metadata={"n": 3})

    assert first["meta"]["pagination"]["count"] == 3
    assert await counts(api, dataset, by="n", cursor=cursor) == [(2, 1)]
    assert await counts(api, dataset, by="n", pageSize=2, pageNumber=9) == []
    assert "another list" in error(await api.get(path(dataset), params={"by": "tag", "cursor": cursor}), 422)
    assert "version 1" in error(await api.get(path(dataset), params={"by": "n", "cursor": cursor, "version": 2}), 422)


@pytest.mark.parametrize("query", [{}, {"by": "tag", "field": "tag"}])
async def test_groups_need_exactly_one_key(api, dataset, query):
    assert "either by" in error(await api.get(path(dataset), params=query), 422)


async def test_a_solver_may_not_count_what_it_cannot_read(stack, dataset):
    async with stack.as_role("solver") as solver:
        error(await solver.get(path(dataset), params={"by": "split"}), 403)
    async with stack.as_role("reader") as reader:
        assert await counts(reader, dataset, by="split") == []


async def test_all_pages_of_many_groups_take_a_few_counts_and_not_one_each(api, monkeypatch):
    counts, listed = [], queries._Listed
    monkeypatch.setattr(queries, "_Listed", lambda *arguments: counts.append(arguments[0]) or listed(*arguments))
    monkeypatch.setattr(queries, "_GROUPS_AT_ONCE", 30)
    monkeypatch.setattr(queries, "_FEWEST_IN_PARALLEL", 0)
    values = [f"line\n{n} é" for n in range(50)]
    dataset = await api.dataset(*({"prompt": "?", "metadata": {"doc": value}} for value in values))

    async def pages(size):
        path, last = f"/datasets/{dataset['id']}/groups", 50 // size + 2
        asked = ({"by": "doc", "pageSize": size, "pageNumber": number} for number in range(1, last + 1))
        return [group["value"] for query in asked for group in data(await api.get(path, params=query))]

    assert await pages(4) == values
    assert counts == [0, 0, 30]

    monkeypatch.setattr(queries, "_BYTES_AT_ONCE", 200)
    assert await pages(7) == values
