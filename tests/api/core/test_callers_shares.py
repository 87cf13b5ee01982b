"""One caller's writes, and one kind of read, take only a share of the connection pool."""

import asyncio
from contextlib import AsyncExitStack

import asyncpg
import pytest

from tests.conftest import SPARE_VHOST
from tests.support.api_client import Api, data, eventually, unique
from tests.support.processes import until_metric
from tests.support.stack import running_stack

POOL = 8


@pytest.fixture(scope="module")
async def stack(servers):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("evalstore_runtime.observability.probes._FRESH_SECONDS", 0)
        async with running_stack(servers, vhost=SPARE_VHOST, processes=["api"], database_pool_size=POOL) as stack:
            yield stack


@pytest.fixture
async def blocker(stack):
    connection = await asyncpg.connect(stack.settings["database_url"])
    yield connection
    await connection.close()


async def blocked_writes(stack, api, blocker, datasets):
    """Adds an example to each of the datasets, while `blocker` holds their locks."""
    await blocker.execute("begin")
    await blocker.execute("select from datasets where id = any($1::uuid[]) for update", [d["id"] for d in datasets])
    writes = asyncio.gather(*(api.add(dataset) for dataset in datasets))
    await until_metric(stack, "capacity_used", len(datasets), limit="writes")
    return writes


async def test_writes_that_wait_for_many_locks_leave_connections_to_other_callers(stack, api, blocker):
    token = data(await api.post("/tokens", json={"name": unique(), "role": "editor"}))["token"]
    datasets = [await api.dataset() for _ in range(POOL + 2)]

    async def half_of_the_pool_waits():
        query = "select from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'"
        return len(await stack.sql(query)) == POOL // 2

    writes = await blocked_writes(stack, api, blocker, datasets)
    await eventually(half_of_the_pool_waits)
    async with Api(stack.url, token) as other:
        await other.add(await other.dataset())
    assert await api.examples(datasets[0]) == []
    await blocker.execute("rollback")

    assert len(await writes) == len(datasets)


async def test_many_callers_reads_of_one_kind_leave_connections_to_other_work(stack, api, dataset, blocker):
    async def three_fifths_of_the_pool_wait():
        query = "select from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'"
        return len(await stack.sql(query)) == 3 * (POOL // 5)

    async with AsyncExitStack() as roles:
        callers = [await roles.enter_async_context(stack.as_role("reader")) for _ in range(POOL + 2)]
        await blocker.execute("begin; lock table dataset_versions")
        reads = asyncio.gather(*(caller.get(f"/datasets/{dataset['id']}/versions") for caller in callers))
        await until_metric(stack, "capacity_used", len(callers), limit="reads")
        await eventually(three_fifths_of_the_pool_wait)
        assert (await api.refresh(dataset))["id"] == dataset["id"]
        await blocker.execute("rollback")

        assert {response.status_code for response in await reads} == {200}


async def test_clients_that_queue_for_one_dataset_do_not_use_up_their_tokens_share(stack, api, blocker):
    busy, free = await api.dataset(), await api.dataset()

    writes = await blocked_writes(stack, api, blocker, [busy] * 16)
    await api.add(free)
    assert await api.examples(busy) == []
    await blocker.execute("rollback")

    await writes
    assert len(await api.examples(busy)) == 16
