"""What is particular to a pooler. The ordinary tests run behind one too, with EVALSTORE_TEST_POOLING."""

import asyncio
import signal
from dataclasses import replace

import asyncpg
import pytest
from yarl import URL

from evalstore.errors import Unavailable
from evalstore_api.core.database import open_database
from evalstore_api.core.settings import ApiSettings
from tests.conftest import SPARE_VHOST
from tests.servers.programs import PgBouncer, running
from tests.support.api_client import Api, data, eventually
from tests.support.processes import launched
from tests.support.stack import running_stack

SETTINGS = "select current_setting('lock_timeout'), current_setting('enable_seqscan')"


@pytest.fixture(scope="module", params=["session", "transaction"])
async def pooler(request, servers):
    async with running(PgBouncer, servers.postgres, request.param) as pooler:
        yield pooler


async def test_our_settings_hold_for_our_statements_and_reach_no_other_client(servers, pooler):
    url = pooler.in_front_of(servers.postgres.url)
    async with open_database(ApiSettings.model_construct(database_url=url, lock_timeout=7)) as database:
        for block in (database.connection, database.transaction):
            async with block() as connection:
                assert tuple(await connection.fetchrow(SETTINGS)) == ("7s", "off")

    others = [await asyncpg.connect(url, statement_cache_size=0) for _ in range(5)]
    for other in others:
        await other.execute("begin")
        assert tuple(await other.fetchrow(SETTINGS)) == ("0", "on")
    await asyncio.gather(*(other.close() for other in others))


async def test_a_frozen_replica_loses_its_locks(servers, pooler, tmp_path):
    async with running_stack(replace(servers, pooler=pooler), vhost=SPARE_VHOST, processes=["api"]) as stack:
        dataset, direct = await stack.api.dataset(), stack.settings["database_url"]
        settings = {name: stack.settings[name] for name in ("amqp_url", "admin_token")}
        async with (
            launched("api", settings | {"database_url": pooler.in_front_of(direct)}, tmp_path) as replica,
            Api(replica.url, stack.token) as api,
        ):
            await replica.until_ready()
            # The write takes the dataset's lock, and is then held up until its replica is frozen.
            blocker = await asyncpg.connect(direct)
            await blocker.execute("begin; lock table example_revisions in share mode")
            write = asyncio.create_task(api.add(dataset, "frozen"))
            await eventually(lambda: stack.sql("select from pg_locks where not granted"))
            replica.child.send_signal(signal.SIGSTOP)
            await blocker.close()

            async def is_added():
                return (await stack.api.post(f"/datasets/{dataset['id']}/examples", json={"prompt": "p"})).is_success

            await eventually(is_added, 60)
            write.cancel()
        assert await stack.api.prompts(dataset) == ["p"]


async def test_the_api_outlasts_a_restart_of_the_pooler(servers, pooler):
    async with running_stack(replace(servers, pooler=pooler), vhost=SPARE_VHOST, processes=["api"]) as stack:
        dataset = await stack.api.dataset("before")
        await pooler.kill()
        await pooler.start()
        await stack.until_ready()

        await stack.api.add(dataset, "after")
        assert await stack.api.prompts(dataset) == ["before", "after"]


async def test_many_writers_share_a_few_sessions(servers):
    async with (
        running(PgBouncer, servers.postgres, "transaction", default_pool_size=5) as pooler,
        running_stack(replace(servers, pooler=pooler), vhost=SPARE_VHOST, processes=["api"]) as stack,
    ):

        async def import_and_edit(n):
            dataset = await stack.api.dataset()
            for answer in ("first", "second"):
                data(await stack.api.import_(dataset, f"key,prompt,expected_response\nk,p{n},{answer}\n"))
            await asyncio.gather(*(stack.api.add(dataset) for _ in range(5)))
            return (await stack.api.examples(dataset))[0]["expectedResponse"]

        assert await asyncio.gather(*map(import_and_edit, range(6))) == ["second"] * 6


@pytest.mark.parametrize(
    ("mode", "mistake", "cause"),
    [
        ("statement", lambda url: url, "statement pooling"),
        ("session", lambda url: url.with_password("SECRET"), "authentication failed"),
        ("transaction", lambda url: url.with_query(search_path="public"), "unsupported startup parameter"),
    ],
)
async def test_what_a_pooler_refuses_stops_the_api_by_name(servers, tmp_path, mode, mistake, cause):
    async with running(PgBouncer, servers.postgres, mode) as pooler:
        url = mistake(URL(pooler.in_front_of(servers.postgres.url)))
        settings = {"amqp_url": servers.rabbitmq.url(SPARE_VHOST), "admin_token": "token", "database_url": url}
        async with launched("api", settings, tmp_path) as process:
            assert await process.exit_code() == 1

    (line,) = process.log_path.read_text().splitlines()
    assert (cause in line, "EVAL_DATABASE_URL" in line, "SECRET" in line) == (True, True, False)


async def test_a_pool_that_is_too_small_is_named(servers, tmp_path):
    async with running(PgBouncer, servers.postgres, "session", default_pool_size=2) as pooler:
        url = pooler.in_front_of(servers.postgres.url)
        settings = {"amqp_url": servers.rabbitmq.url(SPARE_VHOST), "admin_token": "token", "database_url": url}
        async with launched("api", settings, tmp_path) as process:

            async def is_named():
                return "pooler has no connection to spare" in process.log_path.read_text()

            await eventually(is_named, 60)
            assert (await process.probe("/readyz")).status_code == 503


async def test_a_pool_that_runs_out_under_load_is_named(servers, caplog):
    async with running(PgBouncer, servers.postgres, "session", default_pool_size=2) as pooler:
        settings = ApiSettings.model_construct(database_url=pooler.in_front_of(servers.postgres.url))
        async with open_database(settings) as database, database.connection():
            with pytest.raises(Unavailable):
                async with database.connection():
                    pass

    assert "pooler has no connection to spare" in caplog.records[0].error
