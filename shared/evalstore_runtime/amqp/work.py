"""Durable work queues. Delivery is at least once and in any order."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import ClassVar, TypeVar

from aio_pika.abc import AbstractChannel, AbstractIncomingMessage, AbstractQueue
from opentelemetry.trace import SpanKind
from pamqp.common import Arguments
from prometheus_client import Counter, Gauge
from pydantic import ValidationError

from evalstore.models.base import Model
from evalstore_runtime.amqp.broker import Broker
from evalstore_runtime.observability import tracing

log = logging.getLogger(__name__)

_DELIVERY_LIMIT = 10
_PAUSE_AFTER_FAILURE = 1
_DAY_IN_MILLISECONDS = 86_400_000

_IN_PROGRESS = Gauge("evalstore_work_in_hand", "Batches or trials that this worker has taken.", ["queue"])
_FAILURES = Counter("evalstore_work_failures", "Messages that were handed back after a fault.", ["queue"])


class Work(Model):
    """A message on a work queue. `queue` says which."""

    queue: ClassVar[str]


WorkKind = TypeVar("WorkKind", bound=Work)


def messaging_attributes(destination: str) -> tracing.Attributes:
    return {"messaging.system": "rabbitmq", "messaging.destination.name": destination}


def dead_letter_queue(name: str) -> str:
    return f"{name}.dead"


async def declare_work_queue(channel: AbstractChannel, name: str) -> AbstractQueue:
    """Both ends declare the queue, so either may start first."""
    # Without a limit of our own, RabbitMQ 4 would drop a dead letter after 20 deliveries.
    retention: Arguments = {
        "x-queue-type": "quorum",
        "x-delivery-limit": 1_000_000,
        "x-message-ttl": _DAY_IN_MILLISECONDS,
    }
    await channel.declare_queue(dead_letter_queue(name), durable=True, arguments=retention)
    return await _declare_with_dead_lettering(
        channel, name, dead_letter_queue(name), {"x-delivery-limit": _DELIVERY_LIMIT}
    )


def delay_queue(name: str) -> str:
    return f"{name}.later"


async def declare_delay_queue(channel: AbstractChannel, name: str, *, seconds: int) -> None:
    """Declare a queue that has no consumer. Its messages expire into the queue `name` after `seconds`."""
    await _declare_with_dead_lettering(channel, delay_queue(name), name, {"x-message-ttl": seconds * 1000})


async def _declare_with_dead_lettering(
    channel: AbstractChannel, name: str, target: str, when: dict[str, int]
) -> AbstractQueue:
    arguments: Arguments = {
        "x-queue-type": "quorum",
        "x-dead-letter-exchange": "",
        "x-dead-letter-routing-key": target,
        "x-dead-letter-strategy": "at-least-once",
        "x-overflow": "reject-publish",
        **when,
    }
    return await channel.declare_queue(name, durable=True, arguments=arguments)


def consume_work(
    broker: Broker, kind: type[WorkKind], handle: Callable[[WorkKind], Awaitable[None]], *, concurrency: int
) -> None:
    """A message is acknowledged when `handle` returns, and delivered again if it raises."""
    in_progress, failures = _IN_PROGRESS.labels(kind.queue), _FAILURES.labels(kind.queue)

    async def receive(message: AbstractIncomingMessage) -> None:
        try:
            work = kind.model_validate_json(message.body)
        except ValidationError:
            # No further delivery would help, and the API ends or sends again any work that is overdue.
            log.warning("work dropped: another version of evalstore sent it", extra={"queue": kind.queue})
            await message.ack()
            return
        attributes = messaging_attributes(kind.queue)
        with tracing.span(f"process {kind.queue}", SpanKind.CONSUMER, attributes, received=message.headers) as span:
            try:
                with in_progress.track_inprogress():
                    await handle(work)
            except Exception as error:
                log.exception("work failed", extra={"queue": kind.queue})
                tracing.mark_failed(span, type(error).__name__)
                failures.inc()
                await asyncio.sleep(_PAUSE_AFTER_FAILURE)
                # Unlike nack, reject counts toward the delivery limit in every RabbitMQ version.
                await message.reject(requeue=True)
            else:
                await message.ack()

    async def subscribe(channel: AbstractChannel) -> None:
        await channel.set_qos(prefetch_count=concurrency)
        await broker.subscribe(await declare_work_queue(channel, kind.queue), receive)

    broker.on_connect(subscribe)
