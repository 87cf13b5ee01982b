"""The index of a large version spares a search most of its reading, and never changes what it finds."""

import random
from uuid import UUID

import pytest

from evalstore_api.datasets.queries import conditions, matches, search_index
from evalstore_api.datasets.queries.search_index import search_indexes
from tests.support.api_client import data, jsonl

ALPHABETS = ["abcdefgSs", "éÉßſıİiIﬁǅǆµΜμ", "σςΣάΐᾳΑΙ", "ДдᲁжЖёЁ", "退款政策한글", 'ab"\\\n\t%_ɤ😀𐐨𐐀']


@pytest.fixture(autouse=True)
def small_versions_are_indexed(monkeypatch):
    monkeypatch.setattr(matches, "FEWEST_EXAMPLES", 0)
    monkeypatch.setattr(matches, "_ROWS_PER_SCAN", 100)
    monkeypatch.setattr(search_index, "_BLOCK_CHARACTERS", 64)


async def found(api, dataset, search, **selection):
    return [example["sequenceNumber"] for example in await api.examples(dataset, search=search, **selection)]


async def indexed(api, dataset):
    if search_indexes.building:
        await search_indexes.building
    await found(api, dataset, "anything")
    await search_indexes.building
    return search_indexes.get(UUID(dataset["id"]))


async def test_in_any_script_a_search_finds_what_postgresql_alone_finds(stack, api):
    rng = random.Random(1)
    texts = ["x" + "".join(rng.choices(rng.choice(ALPHABETS), k=rng.choice([5, 30, 200]))) for _ in range(300)]
    fields = [lambda text: {"prompt": text}, lambda text: {"prompt": "?", "reference_context": [text]}]
    dataset = await api.dataset()
    data(await api.import_(dataset, jsonl(*(rng.choice(fields)(text) for text in texts))))
    index, narrowed = await indexed(api, dataset), 0

    for text in rng.sample(texts, 150):
        start = rng.randrange(len(text) - 1)
        search = rng.choice([str, str.upper, str.lower])(text[start : start + rng.choice([1, 3, 6, 12, 40])])
        folded = conditions._FOLDED[conditions.folding_for(search)]
        expected = await stack.sql(
            f"select number from unnest($1::text[]) with ordinality as texts (text, number)"
            f"where strpos({folded.format('text')}, {folded.format('$2::text')}) > 0 order by 1",
            texts,
            search,
        )
        assert await found(api, dataset, search) == [number for (number,) in expected], search
        narrowed += index.ranges_with(search, []) is not None
    assert narrowed > 50


async def test_it_serves_earlier_and_later_versions_until_much_has_changed(api):
    dataset = await api.dataset()
    data(await api.import_(dataset, jsonl(*({"prompt": f"A question about {n}, of many words"} for n in range(300)))))
    examples = await api.examples(dataset)
    await api.edit(examples[9], prompt="Zebras")
    await api.edit(examples[9], prompt="Horses")
    await api.edit(examples[99], prompt="Zebras")
    index = await indexed(api, dataset)
    await api.edit(examples[199], prompt="Zebras")
    await api.add(dataset, "Zebras")
    await api.edit(examples[99], prompt="Horses")

    by_version = [await found(api, dataset, "zebras", version=version) for version in range(1, 8)]

    assert by_version == [[], [10], [], [100], [100, 200], [100, 200, 301], [200, 301]]
    assert await indexed(api, dataset) is index
    assert sum(high - low + 1 for low, high in index.ranges_with("zebras", [])) < 10

    data(await api.import_(dataset, jsonl(*({"prompt": f"Zebras {n}"} for n in range(20)))))
    assert await found(api, dataset, "zebras") == [200, *range(301, 322)]
    assert (await indexed(api, dataset)).version == 8


async def test_a_version_whose_index_would_be_too_large_is_searched_without_one(api, monkeypatch):
    monkeypatch.setattr(search_index, "_MOST_BYTES", 100)
    dataset = await api.dataset("Zebras", "Horses")

    assert await indexed(api, dataset) is None
    attempt = search_indexes.building
    assert await found(api, dataset, "zebras") == [1]
    assert search_indexes.building is attempt
