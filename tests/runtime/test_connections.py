"""URLs with several hosts, and messages that outlast what the broker allows. `make failover` uses real clusters."""

import asyncio
from typing import ClassVar

import aio_pika
from yarl import URL

from evalstore_api.core import commands
from evalstore_api.core.database import open_database
from evalstore_api.core.settings import ApiSettings
from evalstore_runtime.amqp.broker import Broker
from evalstore_runtime.amqp.work import Work, consume_work
from tests.conftest import SPARE_VHOST
from tests.support.api_client import error, eventually
from tests.support.processes import free_port


class Numbered(Work):
    queue: ClassVar[str] = "numbered"
    number: int


def after_a_dead_host(url):
    return url.replace("@", f"@127.0.0.1:{free_port()},")


async def test_the_pool_passes_over_a_host_that_is_down(servers):
    settings = ApiSettings.model_construct(database_url=after_a_dead_host(servers.postgres.url))
    async with open_database(settings) as database, database.connection() as connection:
        assert await connection.fetchval("select inet_server_port()") == URL(servers.postgres.url).port


async def test_a_worker_passes_over_a_node_that_is_down_and_drops_work_that_it_cannot_read(servers, caplog):
    broker, handled = Broker(after_a_dead_host(servers.rabbitmq.url(SPARE_VHOST)), "worker"), asyncio.Queue()
    consume_work(broker, Numbered, handled.put, concurrency=1)
    async with broker.running():
        await eventually(broker.connected.wait)
        for body in (b'{"other": 1}', b'{"number": 2}'):
            await broker.publish(aio_pika.Message(body), Numbered.queue)

        assert await eventually(handled.get) == Numbered(number=2)
    assert "work failed" not in caplog.messages


async def test_a_slow_command_ends_before_the_broker_takes_it_back(mesh, monkeypatch):
    assert commands._SLOW_SECONDS < 30 * 60
    monkeypatch.setattr(commands, "_SLOW_SECONDS", 0)

    assert "did not finish in time" in error(await mesh.send("doctor.diagnose", {}), 503)
