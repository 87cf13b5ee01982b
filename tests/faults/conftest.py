import asyncio

import pytest

from tests.faults.cluster import running_cluster
from tests.faults.load import new_load
from tests.faults.users import User


@pytest.fixture(scope="package")
async def cluster(tmp_path_factory):
    """These tests kill servers, so they share none with the others. Each leaves the cluster whole."""
    async with running_cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture
async def dataset(cluster):
    await asyncio.gather(*(replica.until_ready() for replica in cluster.replicas))
    return await cluster.apis[0].dataset()


@pytest.fixture
async def load(cluster):
    """A load that is not running: a journal and a dataset."""
    async with new_load(cluster) as load:
        yield load


@pytest.fixture
def user(load):
    """One who keeps trying, by HTTP."""
    return User(load.client("http", "user", attempts=[30]), load.dataset_id)
