"""Deletes the rows that have outlived their use, in batches, so that no transaction is long."""

import logging

from prometheus_client import Counter

from evalstore_api.access import queries as access
from evalstore_api.core import audit, dead_letters, idempotency
from evalstore_api.core.background import repeat
from evalstore_api.core.operation import Services

log = logging.getLogger(__name__)

_BATCH = 10_000
_EVERY_SECONDS = 600

_DROPPED = Counter("evalstore_outbox_dropped", "Messages that were not published within EVAL_OUTBOX_RETENTION.")


async def prune_forever(services: Services) -> None:
    async def prune() -> bool:
        async with services.database.connection() as connection:
            await dead_letters.prune(connection)
            await access.prune_sessions(connection)
            forgotten = await idempotency.prune(connection, most=_BATCH)
            aged = await audit.prune(connection, seconds=services.settings.audit_retention_days * 86_400, most=_BATCH)
            dropped = await services.outbox.prune(connection, seconds=services.settings.outbox_retention, most=_BATCH)
        if dropped:
            _DROPPED.inc(dropped)
            log.warning("unpublished messages dropped", extra={"count": dropped})
        return max(forgotten, aged, dropped) >= _BATCH

    await repeat(prune, every=_EVERY_SECONDS)
