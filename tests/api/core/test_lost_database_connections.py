"""A pooled connection can be terminated between any two steps of the event loop, so each step is tried."""

import asyncio
import itertools
from collections import Counter
from contextlib import suppress

import asyncpg
import pytest

from evalstore.errors import Conflict, Unavailable
from evalstore_api.core.database import open_database
from evalstore_api.core.settings import ApiSettings


@pytest.fixture
async def database(servers):
    """With one slot in its pool, so that a leaked slot fails the next use."""
    settings = ApiSettings.model_construct(database_url=servers.postgres.url, database_pool_size=1)
    async with open_database(settings) as database:
        yield database


@pytest.fixture
def opened(monkeypatch):
    """The pool's connections, without the proxies that it hands out."""
    connections, connect = [], asyncpg.connect

    async def connect_and_note(*arguments, **options):
        connection = await connect(*arguments, **options)
        if options.get("server_settings", {}).get("application_name") != "evalstore heartbeat":
            connections.append(connection)
        return connection

    monkeypatch.setattr(asyncpg, "connect", connect_and_note)
    return connections


class Interrupted:
    """Runs a coroutine, and calls `interrupt` just after it suspends, or just before it resumes, for the nth time."""

    def __init__(self, coroutine, nth, interrupt):
        self.coroutine, self.nth, self.interrupt, self.was_reached = coroutine, nth, interrupt, False

    def __await__(self):
        with suppress(StopIteration):
            for step in itertools.count(0, 2):
                awaited = self.coroutine.send(None)
                self._reach(step)
                with suppress(Exception):  # The coroutine reads the future's error for itself.
                    yield awaited
                self._reach(step + 1)

    def _reach(self, step):
        if step == self.nth:
            self.was_reached = True
            self.interrupt()


@pytest.mark.parametrize("ending", ["commit", "dry run", "refusal"])
async def test_a_connection_terminated_at_any_step_gives_the_result_or_an_outage(opened, database, ending):
    outcomes, called_back = [], []

    async def write(nth):
        async with database.transaction(dry_run=ending == "dry run") as tx:
            transaction_ids.append(await tx.fetchval("select pg_current_xact_id()::text where $1", True))
            database.after_commit(tx, lambda: called_back.append(nth))
            if ending == "refusal":
                raise Conflict("Refused.")

    for nth in itertools.count():
        assert await database.is_reachable()
        transaction_ids, attempt = [], Interrupted(write(nth), nth, opened[-1].terminate)
        try:
            await attempt
            outcomes.append("done")
        except (Unavailable, Conflict) as error:
            outcomes.append(type(error))
        if outcomes[-1] == "done":
            async with database.connection() as connection:
                status = await connection.fetchval("select pg_xact_status($1::text::xid8)", *transaction_ids)
            assert (status, nth in called_back) == (("committed", True) if ending == "commit" else ("aborted", False))
        if not attempt.was_reached:
            break
        opened[-1].terminate()  # So that each round prepares its statement, and has the same steps.

    # The last four had their answer from PostgreSQL: one was about to read it, two were releasing, and one was spared.
    assert outcomes[-4:] == [Conflict if ending == "refusal" else "done"] * 4
    assert Counter(outcomes)[Unavailable] == len(outcomes) - 4 > 0


async def test_a_read_whose_connection_is_terminated_at_any_step_gives_the_result_or_an_outage(opened, database):
    async def read():
        async with database.connection() as connection:
            results.append(await connection.fetchval("select $1::int", 7))

    for nth in itertools.count():
        assert await database.is_reachable()
        results, attempt = [], Interrupted(read(), nth, opened[-1].terminate)
        try:
            await attempt
        except Unavailable:
            assert results == []
        else:
            assert results == [7]
        if not attempt.was_reached:
            break
        opened[-1].terminate()

    assert results == [7]


async def test_a_connection_that_postgresql_ended_unnoticed_is_an_outage_and_frees_its_slot(database, servers):
    admin = await asyncpg.connect(servers.postgres.url)
    for turns in range(5):
        with pytest.raises(Unavailable):  # noqa: PT012
            async with database.transaction() as tx:
                await admin.execute("select pg_terminate_backend($1, 5000)", tx.get_server_pid())
                for _ in range(turns):
                    await asyncio.sleep(0)
        assert await database.is_reachable()
    await admin.close()
