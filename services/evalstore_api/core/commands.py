"""A command is an operation's request as a message. Its reply has the status and body that HTTP would give."""

import contextlib
import logging
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NamedTuple

import aio_pika
from opentelemetry.trace import SpanKind

from evalstore.errors import Malformed, NotFound, TooLarge, Unavailable
from evalstore_api.core.authorization import require_any_role
from evalstore_api.core.dispatch import outcome_unknown, perform, read_slot, record_request, report_failure
from evalstore_api.core.limits import Holdings
from evalstore_api.core.operation import Caller, Operation, Services
from evalstore_api.core.replies import FileReply, pieces_of
from evalstore_api.core.validation import parse_fields, validate
from evalstore_runtime.amqp.broker import MAX_MESSAGE_BYTES, Broker, Rejected
from evalstore_runtime.amqp.work import messaging_attributes
from evalstore_runtime.observability import tracing

log = logging.getLogger(__name__)

COMMANDS_QUEUE = "evalstore.api.commands"
AT_ONCE = 128
# RabbitMQ closes the channel of a consumer that holds a message for 30 minutes, and with it all other commands.
_SLOW_SECONDS = 25 * 60

Identify = Callable[[], Awaitable[Caller]]


class TooManySlowCommands(Unavailable):
    def __init__(self) -> None:
        super().__init__("Many commands are already importing or waiting for jobs. Try again shortly.")


class ReplyTooLarge(TooLarge):
    """Unlike every other 4xx error, this one does not mean that nothing changed."""

    code = "REPLY_TOO_LARGE"

    def __init__(self, operation: Operation[Any, Any]) -> None:
        way_out = (
            "For the reply, repeat it over HTTP with its message_id as the Idempotency-Key."
            if operation.is_write
            else "Ask for a smaller pageSize, or use HTTP."
        )
        super().__init__(
            f"The command was carried out, but its reply has more than the {MAX_MESSAGE_BYTES:,} bytes "
            f"that the broker carries. {way_out}"
        )


class Command(NamedTuple):
    operation: str
    body: bytes
    message_id: str | None
    reply_to: str | None
    correlation_id: str | None


class Outcome(NamedTuple):
    status: int
    body: bytes


def is_command(operation: Operation[Any, Any]) -> bool:
    return operation.reply_type is not FileReply


async def execute(
    services: Services, command: Command, identify: Identify, headers: Mapping[str, object] | None = None
) -> Outcome:
    name = command.operation if command.operation in services.operations else "none"
    attributes, started = {**messaging_attributes(COMMANDS_QUEUE), "evalstore.operation": name}, time.perf_counter()
    with tracing.span(f"process {name}", SpanKind.CONSUMER, attributes, received=headers) as span:
        try:
            outcome = await _perform(services, command, identify)
        except Exception as error:
            outcome = _refusal(name, error)
        record_request(span, name, "queue", outcome.status, started)
    return outcome


def as_redelivered(services: Services, command: Command, outcome: Outcome) -> Outcome:
    """An earlier delivery may have saved the write, and during an outage its idempotency record cannot be read."""
    operation = services.operations.get(command.operation)
    if operation and operation.is_write and outcome.status == Unavailable.status:
        return _refusal(operation.name, outcome_unknown(operation))
    return outcome


async def send_reply(mesh: Broker, command: Command, outcome: Outcome) -> None:
    if command.reply_to:
        reply = aio_pika.Message(
            outcome.body,
            headers={"status": outcome.status},
            correlation_id=command.correlation_id,
            content_type="application/json",
        )
        try:
            await mesh.publish(reply, command.reply_to)
        except Rejected:
            # The command has been dealt with, so it must not be delivered again and end as a dead letter.
            log.warning("reply dropped: the caller's queue is full, or its node is down")


def _refusal(name: str, error: Exception) -> Outcome:
    status, body = report_failure(name, error)
    if len(body) > MAX_MESSAGE_BYTES:
        # An error may quote the command, as it does an unknown field's name.
        too_large = TooLarge(f"The command was refused with {status}, and the error is too large for the broker.")
        status, body = report_failure(name, too_large)
    return Outcome(status, body)


async def _perform(services: Services, command: Command, identify: Identify) -> Outcome:
    if (operation := services.operations.get(command.operation)) is None:
        raise NotFound(f"There is no operation named {command.operation!r}. /asyncapi.json lists them.")
    if not is_command(operation):
        raise NotFound(f"{operation.name} answers with a file, so it needs HTTP. Use examples.list or artifacts.get.")
    caller = await identify()
    require_any_role(operation, caller)
    if operation.is_write and not command.message_id:
        raise Malformed("A command that writes needs a message_id, so that a redelivery has no second effect.")
    if len(command.body) > (limit := services.settings.request_max_bytes):
        raise TooLarge(f"The command is larger than the {limit:,} bytes of EVAL_REQUEST_MAX_BYTES. Use uploads.start.")

    async with contextlib.AsyncExitStack() as stack:
        holdings = stack.enter_context(contextlib.closing(Holdings(caller.id)))
        holdings.hold(services.capacity.memory, len(command.body))
        request = validate(operation.request_type, parse_fields(command.body), services.settings)
        # Commands that may take minutes leave half of the deliveries to the others, and a caller takes only its share.
        if operation.may_take_long(request):
            for key, at_once in ((Command, AT_ONCE // 2), ((Command, caller.id), AT_ONCE * 3 // 8)):
                slot = services.semaphores.slot(key, seconds=0, busy=TooManySlowCommands, at_once=at_once)
                await stack.enter_async_context(slot)
        await stack.enter_async_context(read_slot(services, caller, operation, request))
        reply = await perform(
            operation, services, caller, request, idempotency_key=command.message_id, slow_seconds=_SLOW_SECONDS
        )
        body = b"" if reply is None else await _gathered(operation, reply)
    return Outcome(operation.status_of(request, reply), body)


async def _gathered(operation: Operation[Any, Any], reply: object) -> bytes:
    """A reply that is too large is refused before the rest of it is read."""
    pieces, size = [], 0
    async for piece in pieces_of(reply):
        if (size := size + len(piece)) > MAX_MESSAGE_BYTES:
            raise ReplyTooLarge(operation)
        pieces.append(piece)
    return b"".join(pieces)
