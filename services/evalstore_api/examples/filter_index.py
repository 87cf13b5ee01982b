"""PostgreSQL appends a GIN index's new entries to a list, which every filter reads whole until a vacuum merges it."""

from contextlib import suppress

import asyncpg

from evalstore_api.bell import repeat
from evalstore_api.call import Services

LARGE_WRITE = 1000
"""The number of examples from which a write has the list merged at once."""
_EVERY_SECONDS = 600


async def merge_forever(services: Services) -> None:
    async def merge() -> None:
        with suppress(asyncpg.InsufficientPrivilegeError):  # Another role owns the index, and the vacuum will do.
            async with services.database.connection() as connection:
                await connection.execute("select gin_clean_pending_list('revisions_by_filter')")

    await repeat(merge, every=_EVERY_SECONDS, bell=services.large_write)
