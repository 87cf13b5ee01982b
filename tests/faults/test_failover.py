"""On replicated servers. `make failover` strikes more faults, and times them."""

import asyncio

import pytest

from tests.faults.campaign import campaign
from tests.faults.cluster import running_cluster
from tests.faults.strikes import Fault
from tests.support.api_client import data, eventually

pytestmark = pytest.mark.timeout(600)

_END_A_WAIT_FOR_THE_STANDBY = """
    select pg_terminate_backend(pid) from pg_stat_activity join pg_locks using (pid)
    where wait_event = 'SyncRep' and relation = 'example_revisions'::regclass and mode = 'RowExclusiveLock' limit 1
"""


@pytest.fixture(scope="module")
async def cluster(tmp_path_factory):
    async with running_cluster(tmp_path_factory.mktemp("replicated"), replicated=True) as cluster:
        yield cluster


async def test_every_promise_is_kept_when_the_primary_vanishes_and_the_brokers_leader_dies_at_once(cluster):
    faults = [Fault("lose_silently", "postgres", also=Fault("lose", "rabbitmq"))]

    assert (await campaign(cluster, faults, seed=1)).findings == []


async def test_a_repeat_is_not_acknowledged_from_a_commit_that_the_standby_lacks(cluster, dataset):
    """PostgreSQL shows such a commit to other sessions once its own has stopped waiting for the standby."""
    database, api = cluster.servers.postgres, cluster.apis[0]

    def add():
        return api.post(
            f"/datasets/{dataset['id']}/examples", json={"prompt": "Kept?"}, headers={"Idempotency-Key": "a"}
        )

    async def is_served():
        await asyncio.sleep(0.2)
        return (await api.get("/datasets")).is_success

    with database.replication.black_hole():
        attempts = [asyncio.create_task(add())]
        await eventually(lambda: cluster.sql(_END_A_WAIT_FOR_THE_STANDBY))
        await eventually(lambda: api.prompts(dataset))
        attempts.append(asyncio.create_task(add()))
        await asyncio.wait(attempts, timeout=3)
        await database.lose(silently=False)
    statuses = [response.status_code for response in await asyncio.gather(*attempts)]
    await database.restore()
    await eventually(is_served, 60)

    assert (statuses, await api.prompts(dataset)) == ([503, 503], [])
    data(await add())
    assert await api.prompts(dataset) == ["Kept?"]
