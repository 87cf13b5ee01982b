"""Calls between our own processes, on the private vhost."""

import asyncio
import contextlib
import json
import logging
import time
import uuid
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, ClassVar, Generic, TypeVar

import aio_pika
from aio_pika.abc import AbstractChannel, AbstractIncomingMessage
from aio_pika.exceptions import CONNECTION_EXCEPTIONS
from opentelemetry.trace import Span, SpanKind
from prometheus_client import Histogram

from evalstore.errors import EvalstoreError, error_from_json, error_to_json
from evalstore.models.base import Model
from evalstore_runtime.amqp.broker import Broker, BrokerError, Unroutable, closing_as_error, publish_on
from evalstore_runtime.observability import tracing

log = logging.getLogger(__name__)

Reply = TypeVar("Reply", bound=Model)

_DIRECT_REPLY_TO = "amq.rabbitmq.reply-to"
_SERVER_CHECK_SECONDS = 0.25

_CALLS = Histogram(
    "evalstore_call_duration_seconds",
    "Calls from evalstore's other processes that this one answered.",
    ["call", "status"],
    buckets=(0.005, 0.025, 0.1, 0.5, 2.5, 10),
)


class Done(Model):
    """The reply that says only that the call succeeded."""


class Rpc(Model, Generic[Reply]):
    """A call. Its type argument is the reply, and `queue` says who answers."""

    queue: ClassVar[str]
    is_poll: ClassVar[bool] = False
    """True for a call that is repeated on a timer. It is not traced, since it would only clutter a trace."""

    @classmethod
    def reply_type(cls) -> type[Reply]:
        arguments = (base.__pydantic_generic_metadata__["args"] for base in cls.__mro__ if issubclass(base, Rpc))
        kind: type[Reply] = next(filter(None, arguments))[0]
        return kind


def calls_queue(name: str) -> str:
    """The plain name is taken, on a broker that 0.1.0 has used, by a queue of another type."""
    return f"{name}.calls"


class RpcClient:
    def __init__(self, broker: Broker) -> None:
        self._channel: AbstractChannel | None = None
        self._waiting: dict[str, asyncio.Future[AbstractIncomingMessage | None]] = {}
        broker.on_connect(self._listen_for_replies)

    async def call(self, request: Rpc[Reply], *, timeout: float) -> Reply:
        """Raises the handler's EvalstoreError, or BrokerError if no reply came in time."""
        # A call that no request caused, such as a sweep's, is not traced either.
        if request.is_poll or not tracing.headers():
            return await self._call(request, timeout, {})
        with _span(type(request), SpanKind.CLIENT):
            return await self._call(request, timeout, tracing.headers())

    async def _call(self, request: Rpc[Reply], timeout: float, headers: Mapping[str, str]) -> Reply:
        if (channel := self._channel) is None:
            raise BrokerError("the broker is not connected")
        call_id = uuid.uuid4().hex
        message = aio_pika.Message(
            request.model_dump_json().encode(),
            headers={**headers},
            type=type(request).__name__,
            message_id=call_id,
            correlation_id=call_id,
            reply_to=_DIRECT_REPLY_TO,
            expiration=timeout,
        )
        answer = self._waiting[call_id] = asyncio.get_running_loop().create_future()
        try:
            async with asyncio.timeout(timeout):
                await publish_on(channel, message, calls_queue(request.queue), mandatory=True)
                while (await asyncio.wait([answer], timeout=_SERVER_CHECK_SECONDS))[1]:
                    # Shielded, because aiormq closes the channel of a request that is cancelled.
                    if not await asyncio.shield(_has_server(channel, request.queue)) and not answer.done():
                        raise Unroutable(f"nothing is listening on {request.queue}")
        except TimeoutError:
            raise BrokerError(f"{request.queue} did not answer within {timeout:g} s") from None
        finally:
            del self._waiting[call_id]
        if (reply := answer.result()) is None:
            raise BrokerError("the broker connection closed")
        if isinstance(status := reply.headers.get("status"), int):
            raise error_from_json(status, json.loads(reply.body))
        return request.reply_type().model_validate_json(reply.body)

    async def _listen_for_replies(self, channel: AbstractChannel) -> None:
        replies = await channel.get_queue(_DIRECT_REPLY_TO, ensure=False)
        await replies.consume(self._receive, no_ack=True)
        channel.close_callbacks.add(self._abandon_calls)
        self._channel = channel

    async def _receive(self, reply: AbstractIncomingMessage) -> None:
        if (answer := self._waiting.get(reply.correlation_id or "")) and not answer.done():
            answer.set_result(reply)

    def _abandon_calls(self, channel: AbstractChannel | None, *_: object) -> None:
        if channel is self._channel:
            self._channel = None
            for answer in self._waiting.values():
                if not answer.done():
                    answer.set_result(None)


async def _has_server(channel: AbstractChannel, queue_name: str) -> bool:
    """Lets a call to a process that has stopped or died fail promptly, whatever its deadline."""
    try:
        with closing_as_error():
            queue = await channel.declare_queue(calls_queue(queue_name), passive=True)
    except (*CONNECTION_EXCEPTIONS, BrokerError):
        return False
    # A queue that is slow to answer is reported as empty and without consumers. With no server, it holds our call.
    return bool(queue.declaration_result.consumer_count or not queue.declaration_result.message_count)


def _span(
    call: type[Rpc[Any]], kind: SpanKind, received: Mapping[str, object] | None = None
) -> contextlib.AbstractContextManager[Span]:
    attributes = {"rpc.system": "rabbitmq", "rpc.service": call.queue, "rpc.method": call.__name__}
    return tracing.span(f"{call.queue}/{call.__name__}", kind, attributes, received=received)


Handlers = Mapping[type[Rpc[Any]], Callable[[Any], Awaitable[Model]]]


def serve_rpc(broker: Broker, handlers: Handlers, *, concurrency: int) -> None:
    """Answer the calls of one queue. A call whose server dies goes to another, so handlers are idempotent."""
    (queue_name,) = {kind.queue for kind in handlers}
    kinds = {kind.__name__: kind for kind in handlers}

    async def answer(message: AbstractIncomingMessage) -> aio_pika.Message:
        try:
            kind = kinds[message.type or ""]
            reply = await handlers[kind](kind.model_validate_json(message.body))
            return aio_pika.Message(reply.model_dump_json().encode())
        except EvalstoreError as error:
            refusal = error
        except Exception:
            log.exception("call failed", extra={"call": message.type})
            refusal = EvalstoreError(f"{queue_name} failed unexpectedly; its log has the details.")
        body = json.dumps(error_to_json(refusal)).encode()
        return aio_pika.Message(body, headers={"status": refusal.status})

    async def receive(message: AbstractIncomingMessage) -> None:
        kind, started = kinds.get(message.type or ""), time.perf_counter()
        is_traced = "traceparent" in message.headers
        with _span(kind, SpanKind.SERVER, message.headers) if kind and is_traced else tracing.UNTRACED:
            reply = await answer(message)
        status = reply.headers.get("status", 200)
        _CALLS.labels(kind.__name__ if kind else "none", status).observe(time.perf_counter() - started)
        reply.correlation_id = message.correlation_id
        with contextlib.suppress(BrokerError):  # The caller's own deadline covers this.
            await broker.publish(reply, message.reply_to or "")
        await message.ack()

    async def subscribe(channel: AbstractChannel) -> None:
        await channel.set_qos(prefetch_count=concurrency)
        # A classic queue lives on one node of a cluster, and can be neither used nor replaced while that node is down.
        queue = await channel.declare_queue(calls_queue(queue_name), durable=True, arguments={"x-queue-type": "quorum"})
        await broker.subscribe(queue, receive)

    broker.on_connect(subscribe)
