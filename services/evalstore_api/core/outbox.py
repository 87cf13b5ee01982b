"""Messages commit with the change that causes them, and a relay publishes them afterwards."""

import asyncio
import json
from datetime import UTC, datetime
from operator import itemgetter
from typing import Literal
from uuid import UUID, uuid4

import aio_pika
from asyncpg import Record
from opentelemetry.trace import SpanKind

from evalstore.models.events import Event
from evalstore_api.core.background import Wakeup, repeat
from evalstore_api.core.database import Connection, Database
from evalstore_api.core.replies import encode
from evalstore_runtime.amqp.broker import Broker
from evalstore_runtime.amqp.mesh import EVENTS_EXCHANGE
from evalstore_runtime.amqp.work import Work, messaging_attributes
from evalstore_runtime.observability import tracing

Vhost = Literal["private", "mesh"]

_INSERT = "insert into outbox (vhost, routing_key, body, trace_headers) values ($1, $2, $3, $4)"
_BATCH = 200
_POLL_SECONDS = 1
# Under a stream of writes, events then go out in batches and not with a transaction each.
_EVENT_PAUSE = 0.05


class Outbox:
    def __init__(self, database: Database, installation: UUID, *, has_mesh: bool) -> None:
        self._database = database
        self._source = f"urn:evalstore:{installation}"
        self._has_mesh = has_mesh
        self._wakeups: dict[Vhost, Wakeup] = {"private": Wakeup(), "mesh": Wakeup()}

    async def add_work(self, tx: Connection, *works: Work) -> None:
        self._database.after_commit(tx, self._wakeups["private"].notify)
        trace = json.dumps(headers) if (headers := tracing.headers()) else None
        await tx.executemany(_INSERT, [("private", work.queue, work.model_dump_json(), trace) for work in works])

    async def add_event(self, tx: Connection, event: Event) -> None:
        if body := self.prepare_event(tx, event):
            await tx.execute(_INSERT, "mesh", event.routing_key, body, None)

    def prepare_event(self, tx: Connection, event: Event) -> str | None:
        """A CloudEvent for the caller to insert in `tx`, or None if there is no mesh to tell."""
        if not self._has_mesh:
            return None
        self._database.after_commit(tx, self._wakeups["mesh"].notify)
        envelope = {
            "specversion": "1.0",
            "id": uuid4(),
            "source": self._source,
            "type": event.type,
            "subject": event.subject,
            "time": datetime.now(UTC),
            "datacontenttype": "application/json",
            "data": event,
            **tracing.headers(),  # As CloudEvents' extension for distributed tracing has them.
        }
        return encode(envelope).decode()

    async def relay(self, vhost: Vhost, broker: Broker) -> None:
        async def relay_batch() -> bool:
            await broker.connected.wait()
            if vhost == "mesh":
                await asyncio.sleep(_EVENT_PAUSE)
            # The rows come back if the transaction fails, so only confirmed messages are retired.
            async with self._database.transaction() as tx:
                rows = await tx.fetch(
                    """
                    delete from outbox where vhost = $1 and id = any(array(
                        select id from outbox where vhost = $1 order by id limit $2 for update skip locked))
                    returning id, routing_key, body, trace_headers
                    """,
                    vhost,
                    _BATCH,
                )
                await asyncio.gather(*(_publish(broker, vhost, row) for row in sorted(rows, key=itemgetter("id"))))
            return len(rows) == _BATCH

        await repeat(relay_batch, every=_POLL_SECONDS, wakeup=self._wakeups[vhost])

    async def prune(self, connection: Connection, *, seconds: float, most: int) -> int:
        """Drop old messages that were never published, because their broker is long gone or no longer set."""
        count: int = await connection.fetchval(
            """
            with pruned as (
                delete from outbox where ctid = any(array(
                    select oldest.ctid from unnest(array['private', 'mesh']) v (vhost), lateral (
                        select ctid, created_at from outbox where vhost = v.vhost order by id limit $2
                    ) oldest
                    where created_at < now() - $1 * interval '1 second'))
                returning 1)
            select count(*) from pruned
            """,
            seconds,
            most,
        )
        return count


async def _publish(broker: Broker, vhost: Vhost, row: Record) -> None:
    is_work, key = vhost == "private", row["routing_key"]
    cause = json.loads(row["trace_headers"]) if row["trace_headers"] else None
    name, attributes = f"publish {key}", messaging_attributes(key)
    with tracing.span(name, SpanKind.PRODUCER, attributes, received=cause) if cause else tracing.UNTRACED:
        message = aio_pika.Message(
            row["body"].encode(),
            headers={**tracing.headers()},
            content_type="application/json" if is_work else "application/cloudevents+json",
            delivery_mode=aio_pika.DeliveryMode.PERSISTENT,
        )
        # Work must reach its queue, whereas nobody need be listening for an event.
        await broker.publish(message, key, exchange="" if is_work else EVENTS_EXCHANGE, mandatory=is_work)
