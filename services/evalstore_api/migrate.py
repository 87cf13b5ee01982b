"""Brings the schema up to date from the numbered files in migrations/."""

import logging
from importlib.resources import files
from uuid import UUID

import asyncpg

from evalstore_api.database import Database
from evalstore_api.database_wait import waiting_for_database

log = logging.getLogger(__name__)

_ADVISORY_LOCK = int.from_bytes(b"evalstor")


@waiting_for_database
async def migrate(database: Database) -> UUID:
    """Wait for the database, migrate it, and return the installation's id."""
    try:
        return await _migrate(database)
    except (asyncpg.InsufficientPrivilegeError, asyncpg.ReadOnlySQLTransactionError) as error:
        raise SystemExit(
            f"The database cannot be migrated: {error.args[0]}. "
            "EVAL_DATABASE_URL must name the primary server, and a user who owns the database."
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
