from functools import partial

import pytest

from evalstore_local.data_dir import claim
from evalstore_local.garage import Garage
from evalstore_local.install import installed_servers
from evalstore_local.postgres import Postgres
from evalstore_local.servers import Servers
from tests.containers.podman import build_image
from tests.containers.release import running_release
from tests.containers.traefik import running_traefik
from tests.support.managed_broker import ManagedRabbitMQ, started


@pytest.fixture(scope="package")
async def image():
    await build_image()


@pytest.fixture(scope="package")
async def servers(tmp_path_factory):
    async with claim(tmp_path_factory.mktemp("servers")) as home:
        prefix = await installed_servers()
        servers = Servers(Postgres(home, prefix), ManagedRabbitMQ(home, prefix), Garage(home, prefix))
        async with started(servers.rabbitmq.epmd), started(servers.postgres, servers.rabbitmq, servers.s3):
            yield servers


@pytest.fixture(scope="package")
async def traefik(tmp_path_factory):
    async with running_traefik(tmp_path_factory.mktemp("kubernetes")) as traefik:
        yield traefik


@pytest.fixture(scope="module")
def install(image, servers, traefik, tmp_path_factory):
    """`async with install(**values) as release`, for one release at a time."""
    return partial(running_release, servers, traefik, tmp_path_factory.mktemp("pods"))
