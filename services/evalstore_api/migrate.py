"""Brings the schema up to date from the numbered files in migrations/."""

import logging
from importlib.resources import files
from uuid import UUID

import asyncpg
import tenacity

from evalstore.errors import Unavailable
from evalstore_api.database import Database
from evalstore_runtime.logs import describe

log = logging.getLogger(__name__)

_ADVISORY_LOCK = int.from_bytes(b"evalstor")
_MISCONFIGURATIONS = (asyncpg.InvalidAuthorizationSpecificationError, asyncpg.InvalidCatalogNameError)
_BAD_OPTIONS = (asyncpg.ClientConfigurationError, asyncpg.UndefinedObjectError, asyncpg.InvalidParameterValueError)


def _report_wait(attempt: tenacity.RetryCallState) -> None:
    error = attempt.outcome.exception() if attempt.outcome else None
    cause = error.__cause__ if error else None
    if isinstance(cause, _MISCONFIGURATIONS):
        raise SystemExit(f"PostgreSQL refuses EVAL_DATABASE_URL: {cause}.")
    if isinstance(cause, _BAD_OPTIONS):  # Their text may quote the URL.
        raise SystemExit(
            "EVAL_DATABASE_URL has an option that cannot be used. Some of libpq's, such as connect_timeout, are not "
            "known here, and sslmode=verify-full needs sslrootcert=FILE, a file of trusted certificates that exists."
        )
    if cause and attempt.attempt_number % 50 == 1:
        log.warning("waiting for the database", extra={"error": describe(cause)})


waiting_for_database = tenacity.retry(
    retry=tenacity.retry_if_exception_type(Unavailable),
    wait=tenacity.wait_random(0.1, 0.3),
    before_sleep=_report_wait,
)


@waiting_for_database
async def migrate(database: Database) -> UUID:
    """Wait for the database, migrate it, and return the installation's id."""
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
