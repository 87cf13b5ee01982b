"""The hot queries read about as many rows as they return, whatever PostgreSQL's statistics say."""

from contextlib import nullcontext
from types import SimpleNamespace
from uuid import UUID

import pytest

from evalstore.models.selection import Selection
from evalstore_api.core.database import open_database
from evalstore_api.core.settings import ApiSettings
from evalstore_api.datasets.queries import datasets, revisions
from evalstore_api.datasets.queries.datasets import snapshot_of
from evalstore_api.datasets.queries.selections import Reader
from evalstore_api.history import queries
from evalstore_api.imports.queries import pairs, staging
from evalstore_api.runs.queries import runs, selections
from tests.support.api_client import data, eventually, jsonl

EXAMPLES = 10_000
ROWS_READ = """
    select sum(pg_stat_get_xact_tuples_returned(oid)) from pg_class
    where oid = 'example_revisions'::regclass
        or oid in (select indexrelid from pg_index where indrelid = 'example_revisions'::regclass)
"""
BLOCKS_READ = ROWS_READ.replace("tuples_returned", "blocks_fetched")


def database_of(stack):
    settings = {name: value for name, value in stack.settings.items() if name in ApiSettings.model_fields}
    return open_database(ApiSettings(**settings))


async def fill(api, count):
    """Version 1 has the examples, and version 2 edits one of them."""
    dataset = await api.dataset()
    rows = ({"key": str(n), "prompt": f"Prompt {n}", "metadata": {"n": n, "all": True}} for n in range(count))
    data(await api.import_(dataset, jsonl(*rows)))
    example = await api.edit(data(await api.get(f"/datasets/{dataset['id']}/examples"))[0], prompt="Edited")
    return UUID(dataset["id"]), UUID(example["id"])


def hot_queries(tx, dataset_id, example_id):
    async def page(version=None, after=None, **conditions):
        snapshot = await snapshot_of(tx, dataset_id, version)
        reader = Reader(snapshot, Selection(**conditions))
        if after is None:
            matches = await reader.matches(SimpleNamespace(connection=lambda: nullcontext(tx)))
            return await reader.page(tx, matches, matches.total // 2, 10, 10**9)
        return await reader.page_after(tx, after, 10, 10**9, snapshot.example_count)

    async def restore():
        await queries.restore_revisions(tx, await datasets.get(tx, dataset_id), 1)

    async def pair_a_row():
        await staging.create_tables(tx)
        await tx.execute(
            """
            insert into incoming (id, prompt, sequence_number, own_number, key, exported_id)
            values (gen_random_uuid(), '?', 2, 2, '1', $1)
            """,
            example_id,
        )
        columns = pairs.Columns(("prompt",), None, ())
        options = {"rows": "true", "both": "true", "only_unique": False, "is_small_file": True}
        async with staging.whole_table_plans(tx):
            for name in ("key", "exported_id", "own_number", "sequence_number"):
                assert await pairs.insert_equal(tx, dataset_id, columns, pairs.Basis.NUMBER, [name], **options) == 1
                await tx.execute("delete from pairs")

    return {
        "a deep page by number": page,
        "a page of an old version": lambda: page(version=1),
        "a page by cursor": lambda: page(after=EXAMPLES // 2),
        "a rare filter": lambda: page(filter={"n": 7}),
        "a rare filter of an old version": lambda: page(version=1, filter={"n": 0}),
        "a common filter by cursor": lambda: page(after=1, filter={"all": True}),
        "an example by number": lambda: page(sequence_number=2),
        "an example by id": lambda: revisions.require(tx, example_id),
        "the count of a small diff": lambda: queries.count_by_kind(tx, dataset_id, 1, 2),
        "a small diff": lambda: queries.find_differences(tx, dataset_id, (1, 2), limit=10),
        "a page of a large diff": lambda: queries.find_differences(tx, dataset_id, (0, 2), limit=10, are_many=True),
        "what a schema checks of a small write": lambda: revisions.numbers_with_new_content(tx, dataset_id, 2),
        "the versions' summaries": lambda: queries.versions_up_to(tx, dataset_id, 2, 10),
        "a small restore": restore,
        "the example that an imported row names": pair_a_row,
    }


@pytest.mark.parametrize("statistics", ["none", "of a tiny table", "taken during an import", "fresh"])
async def test_hot_queries_do_not_read_the_whole_dataset(custom_stack, statistics):
    async with custom_stack(processes=["api"]) as stack:
        await stack.sql("alter table example_revisions set (autovacuum_enabled = false)")
        tiny = await fill(stack.api, 3)
        if statistics == "of a tiny table":
            await stack.sql("vacuum analyze example_revisions")
        if statistics == "taken during an import":
            # The table then has many pages, and hardly a row that ANALYZE can see.
            rows = jsonl(*({"prompt": f"{n:0500}"} for n in range(5 * EXAMPLES)))
            data(await stack.api.import_(await stack.api.dataset(), rows, dryRun=True))
            await stack.sql("analyze example_revisions")

        async with database_of(stack) as database:
            # The pool has this one connection, which plans each query now and keeps the plan.
            async with database.transaction(dry_run=True) as tx:
                for query in hot_queries(tx, *tiny).values():
                    await query()
            large = await fill(stack.api, EXAMPLES)
            if statistics == "fresh":
                await stack.sql("analyze example_revisions")
            await stack.sql("select gin_clean_pending_list('revisions_by_filter')")

            async with database.transaction(dry_run=True) as tx:
                for name, query in hot_queries(tx, *large).items():
                    before = [await tx.fetchval(counter) for counter in (ROWS_READ, BLOCKS_READ)]
                    await query()
                    rows, blocks = [
                        await tx.fetchval(c) - b for c, b in zip((ROWS_READ, BLOCKS_READ), before, strict=True)
                    ]
                    assert 0 < rows < 50, name
                    assert blocks < 60, name


async def test_a_large_import_leaves_no_index_entries_for_every_filter_to_read(custom_stack):
    async with custom_stack(processes=["api"]) as stack:
        await stack.sql("alter table example_revisions set (autovacuum_enabled = false)")
        await stack.sql("create extension pageinspect")
        await fill(stack.api, EXAMPLES)

        async def few_are_pending():
            (index,) = await stack.sql("select * from gin_metapage_info(get_raw_page('revisions_by_filter', 0))")
            return index["n_pending_tuples"] <= 2  # Those of the edit that follows the import.

        await eventually(few_are_pending)


async def test_a_filter_of_the_latest_version_reads_none_of_its_history(stack, api):
    dataset = await api.dataset()
    for night in range(10):
        rows = ({"key": str(n), "prompt": "?", "metadata": {"g": n % 10, "night": night}} for n in range(100))
        data(await api.import_(dataset, jsonl(*rows), mode="replace"))
    fetched = "select pg_stat_get_xact_tuples_fetched('example_revisions'::regclass)"

    async with database_of(stack) as database, database.transaction(dry_run=True) as tx:
        for version, most in ((10, 10), (3, 100)):
            reader = Reader(await snapshot_of(tx, UUID(dataset["id"]), version), Selection(filter={"g": 1}))
            before = await tx.fetchval(fetched)
            matches = await reader.matches(SimpleNamespace(connection=lambda: nullcontext(tx)))
            assert list(matches.numbers) == list(range(2, 101, 10))
            assert 0 < await tx.fetchval(fetched) - before <= most


async def test_a_run_of_a_rare_filter_reads_only_its_next_examples(stack, api):
    dataset = await api.dataset()
    data(await api.import_(dataset, jsonl(*({"prompt": f"{n}?", "metadata": {"g": n % 50}} for n in range(5000)))))
    body = {"datasetId": dataset["id"], "targetAgent": "Mine", "external": True, "filter": {"g": 7}, "repeats": 2}
    run = data(await api.post("/runs", json=body | {"evaluators": [{"name": "mine", "kind": "function"}]}), 202)

    async with database_of(stack) as database, database.transaction(dry_run=True) as tx:
        job = await runs.get(tx, UUID(run["id"]))

        async def three_after(*trial):
            due = await selections.due(tx, job, selections.Wanted(trial, places=(), unmeasured=True), 3)
            return [(each.sequence_number, each.repeat) for each in due]

        assert await three_after(0, 0) == [(8, 1), (8, 2), (58, 1)]
        before = await tx.fetchval(ROWS_READ)
        assert await three_after(58, 1) == [(58, 2), (108, 1), (108, 2)]
        assert await tx.fetchval(ROWS_READ) - before < 20
        assert await three_after(4958, 1) == [(4958, 2)]
        assert await three_after(4959, 0) == []
        assert await selections.count_due(tx, job, selections.Wanted((0, 0), places=(), unmeasured=True)) == 200

    data(await api.post(f"/runs/{run['id']}/finish", json={}))
    unreported = data(await api.get(f"/runs/{run['id']}/trials", params={"pageSize": 1000}))
    assert [trial["sequenceNumber"] for trial in unreported] == sorted(2 * [*range(8, 5000, 50)])
