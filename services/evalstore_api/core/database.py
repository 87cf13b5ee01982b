"""The connection pool, which turns PostgreSQL's outages and lock waits into our errors, and the migrations."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from importlib.resources import files
from typing import TYPE_CHECKING, Any, TypeAlias
from uuid import UUID

import asyncpg
import tenacity
from asyncpg.pool import PoolConnectionProxy

from evalstore.errors import Unavailable
from evalstore_api.core import disks
from evalstore_api.core.connections import (
    CONNECT_SECONDS,
    CONNECTION_FAULTS,
    Connector,
    explain,
    misconfiguration,
    set_locally,
)
from evalstore_api.core.heartbeat import ArrivalClock, Heartbeat
from evalstore_api.core.settings import ApiSettings
from evalstore_runtime.process import in_background

OUTAGES = (
    ConnectionError,
    asyncpg.PostgresConnectionError,
    asyncpg.OperatorInterventionError,
    asyncpg.InsufficientResourcesError,
)

log = logging.getLogger(__name__)

# Every query is written for one index. With these, it is planned once, and the plan holds
# whether the table was empty or huge when statistics were last taken.
_PLANNER_SETTINGS = {
    "plan_cache_mode": "force_generic_plan",
    "enable_seqscan": "off",
    "enable_sort": "off",
    "random_page_cost": "1.1",
    "jit": "off",
}
USUAL_PLANS = set_locally(_PLANNER_SETTINGS)
"""Undoes a transaction's own changes to these. Behind a pooler, `set local ... to default` would give the server's."""

_ADVISORY_LOCK = int.from_bytes(b"evalstor")
_POSTGRESQL_EPOCH = datetime(2000, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)

if TYPE_CHECKING:
    Connection: TypeAlias = PoolConnectionProxy[asyncpg.Record]
else:
    Connection = PoolConnectionProxy


class DatasetBusy(Unavailable):
    """Other writes held the dataset for longer than `EVAL_LOCK_TIMEOUT`. Nothing changed; try again."""

    code = "DATASET_BUSY"

    def __init__(self) -> None:
        super().__init__("Another request, such as an import, is changing this dataset. Try again shortly.")


class Database:
    def __init__(self, pool: asyncpg.Pool[asyncpg.Record]) -> None:
        self._pool = pool
        self.arrivals = ArrivalClock()
        self._after_commit: dict[Connection, set[Callable[[], None]]] = {}

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[Connection]:
        try:
            async with asyncio.timeout(CONNECT_SECONDS):  # The pool's own timeout would start a task.
                connection = await self._pool.acquire()
        except CONNECTION_FAULTS as error:
            raise _outage() from error
        try:
            yield connection
        except asyncio.CancelledError:
            # Cancelling only the query needs a server that answers, and the deadline has passed.
            _terminate(connection)
            raise
        except (asyncpg.LockNotAvailableError, asyncpg.DeadlockDetectedError) as error:
            raise DatasetBusy from error
        except asyncpg.ReadOnlySQLTransactionError as error:
            # After a failover, the same address may lead a new connection to the new primary.
            _terminate(connection)
            raise _outage() from error
        except asyncpg.DiskFullError as error:
            raise Unavailable(disks.DATABASE.found_full()) from error
        except OUTAGES as error:
            raise _outage() from error
        # asyncpg raises the last when a connection is terminated between the steps of one query.
        except (asyncpg.InterfaceError, asyncpg.InternalClientError, AttributeError) as error:
            if _is_lost(connection):
                raise _outage() from error
            raise
        finally:
            # The pool releases in a task of its own, and raises if the connection is lost before or during that.
            # It has the slot back all the same, and the block's result, such as a commit, stands.
            with suppress(*CONNECTION_FAULTS):
                await self._pool.release(connection, timeout=CONNECT_SECONDS)

    @asynccontextmanager
    async def transaction(self, *, dry_run: bool = False) -> AsyncIterator[Connection]:
        """A dry run does all the work and then rolls back, so it meets every refusal that a real run would."""
        async with self.connection() as tx:
            transaction = tx.transaction()
            await transaction.start()
            callbacks = self._after_commit[tx] = set()
            try:
                yield tx
            except Exception:
                await transaction.rollback()
                raise
            finally:
                del self._after_commit[tx]
            await (transaction.rollback() if dry_run else transaction.commit())
        for callback in () if dry_run else callbacks:
            callback()

    def after_commit(self, tx: Connection, callback: Callable[[], None]) -> None:
        self._after_commit[tx].add(callback)

    async def is_reachable(self) -> bool:
        """Raises Unavailable with the cause if it is not."""
        try:
            async with self.connection() as connection:
                return bool(await connection.fetchval("select true"))
        except Unavailable as error:
            raise Unavailable(explain(error.__cause__ or error)) from error


@asynccontextmanager
async def open_database(settings: ApiSettings) -> AsyncIterator[Database]:
    session = _PLANNER_SETTINGS | {
        "lock_timeout": str(max(1, round(settings.lock_timeout * 1000))),
        # So that a query stops, and frees its locks, soon after we have given up on it.
        "client_connection_check_interval": "2s",
    }
    heartbeat = Heartbeat(Connector(settings.database_url, session))
    pool = asyncpg.create_pool(
        min_size=0,
        max_size=settings.database_pool_size,
        init=_share_times,
        reset=_keep_session,
        connect=heartbeat.connect,
    )
    database = Database(pool)
    async with pool, in_background(heartbeat.beat_forever(), database.arrivals.tick_forever()):
        yield database


def _terminate(connection: Connection) -> None:
    if not _is_lost(connection):
        connection.terminate()


async def _share_times(connection: asyncpg.Connection[Any]) -> None:
    """Examples that were written together have the same times, and decoding each anew is a third of reading them."""
    await connection.set_type_codec(
        "timestamptz", schema="pg_catalog", format="tuple", encoder=_encode_time, decoder=_decode_time
    )


def _encode_time(time: datetime) -> tuple[int]:
    return ((time.astimezone(UTC) - _POSTGRESQL_EPOCH) // _MICROSECOND,)


@lru_cache(maxsize=1024)
def _decode_time(stored: tuple[int]) -> datetime:
    try:
        return _POSTGRESQL_EPOCH + stored[0] * _MICROSECOND
    except OverflowError:  # PostgreSQL's 'infinity' and '-infinity'.
        return datetime.max.replace(tzinfo=UTC) if stored[0] > 0 else datetime.min.replace(tzinfo=UTC)


async def _keep_session(_: Any) -> None:
    """Nothing that we set outlives its transaction, so the usual reset would only cost a round trip."""


def _is_lost(connection: Connection) -> bool:
    try:
        return connection.is_closed()
    except asyncpg.InterfaceError:  # The pool has already taken the dead connection back.
        return True


def _outage() -> Unavailable:
    return Unavailable("The database is unreachable or too busy. Try again shortly.")


def _report_wait(attempt: tenacity.RetryCallState) -> None:
    error = attempt.outcome.exception() if attempt.outcome else None
    if cause := error and error.__cause__:
        if fault := misconfiguration(cause):
            raise SystemExit(fault)
        if attempt.attempt_number % 50 == 1:
            log.warning("waiting for the database", extra={"error": explain(cause), "check": "EVAL_DATABASE_URL"})


# For use at start: waits for a database that is down, and exits with the cause if no waiting would help.
waiting_for_database = tenacity.retry(
    retry=tenacity.retry_if_exception_type(Unavailable),
    wait=tenacity.wait_random(0.1, 0.3),
    before_sleep=_report_wait,
)


@waiting_for_database
async def migrate(database: Database) -> UUID:
    """Wait for the database, apply the numbered files in migrations/, and return the installation's id."""
    try:
        return await _migrate(database)
    except asyncpg.InsufficientPrivilegeError as error:
        raise SystemExit(
            f"The database cannot be migrated: {error.args[0]}. EVAL_DATABASE_URL must name a user who owns it."
        ) from None


async def _migrate(database: Database) -> UUID:
    migrations = {path.name: path for path in files("evalstore_api").joinpath("migrations").iterdir()}
    async with database.transaction() as tx:
        if (encoding := await tx.fetchval("show server_encoding")) != "UTF8":
            raise SystemExit(f"The database's encoding is {encoding}. Create it with ENCODING 'UTF8'.")
        # Replicas start together. One migrates, and the others wait for as long as that takes.
        await tx.execute("set local lock_timeout = 0; set local enable_seqscan = on; set local enable_sort = on")
        await tx.execute("select pg_advisory_xact_lock($1)", _ADVISORY_LOCK)
        await tx.execute(
            "create table if not exists migrations (name text primary key, applied_at timestamptz default now())"
        )
        applied = {row["name"] for row in await tx.fetch("select name from migrations")}
        if unknown := applied - migrations.keys():
            raise SystemExit(f"A newer evalstore has migrated this database ({max(unknown)}). Upgrade this one.")
        for name in sorted(migrations.keys() - applied):
            await tx.execute(migrations[name].read_text(encoding="utf-8"))
            await tx.execute("insert into migrations (name) values ($1)", name)
            log.info("migrated", extra={"migration": name})
        installation: UUID = await tx.fetchval("select id from installation")
    return installation
