"""Takes commands from the broker, and decides which are answered, tried again or dead-lettered."""

import asyncio
import logging
from functools import partial
from typing import Any

import aio_pika
import tenacity
from aio_pika.abc import AbstractChannel, AbstractIncomingMessage

from evalstore.errors import Forbidden, Unauthorized, Unavailable
from evalstore_api.access.authentication import authenticate, bearer_token, hash_secret
from evalstore_api.core import dead_letters, idempotency
from evalstore_api.core.commands import AT_ONCE, COMMANDS_QUEUE, Command, Outcome, as_redelivered, execute, send_reply
from evalstore_api.core.dispatch import outcome_unknown, report_failure
from evalstore_api.core.heartbeat import UNKNOWN_ARRIVAL, current_arrival
from evalstore_api.core.operation import Caller, Services
from evalstore_runtime.amqp.broker import MAX_MESSAGE_BYTES, Broker, BrokerError
from evalstore_runtime.amqp.mesh import COMMANDS_EXCHANGE
from evalstore_runtime.amqp.work import dead_letter_queue, declare_delay_queue, declare_work_queue, delay_queue
from evalstore_runtime.observability import tracing

log = logging.getLogger(__name__)

_ATTEMPTS_AFTER_A_FAULT = 3
_POSTPONE_SECONDS = 5
_MOST_POSTPONEMENTS = 120
# A provider's token may expire while its command waits out an outage of ours. An admin may then still replay it.
_EXPIRY_GRACE_SECONDS = 900
# A postponed command comes back under another routing key, so these travel in its headers.
_OPERATION = "evalstore-operation"
_POSTPONEMENTS = "evalstore-postponements"
_PAUSES = tenacity.wait_random_exponential(multiplier=0.1, max=5)


async def consume_commands(services: Services, mesh: Broker, channel: AbstractChannel) -> None:
    await channel.set_qos(prefetch_count=AT_ONCE)
    queue = await declare_work_queue(channel, COMMANDS_QUEUE)
    await declare_delay_queue(channel, COMMANDS_QUEUE, seconds=_POSTPONE_SECONDS)
    await queue.bind(COMMANDS_EXCHANGE, "#")
    await mesh.subscribe(queue, partial(_receive, services, mesh))


async def keep_dead_letters(services: Services, channel: AbstractChannel) -> None:
    """Move dead letters to the database, where they can be listed without being taken."""

    @tenacity.retry(retry=tenacity.retry_if_exception_type(Unavailable), wait=_PAUSES)
    async def keep(message: AbstractIncomingMessage) -> None:
        deaths: Any = message.headers.get("x-death") or [{}]
        command = _command(message, routing_key=deaths[0].get("routing-keys", [""])[0])
        token, sender = _token(message), await _sender(services, message)
        async with services.database.transaction() as tx:
            await dead_letters.insert(tx, command, hash_secret(token) if token else None, sender)
            if sender and command.message_id:
                # The write may have been saved before a long outage, so its idempotency record must last as long.
                await idempotency.renew(tx, sender.id, command.message_id)
        await message.ack()

    await channel.set_qos(prefetch_count=AT_ONCE)
    await (await channel.get_queue(dead_letter_queue(COMMANDS_QUEUE), ensure=False)).consume(keep)


async def _receive(services: Services, mesh: Broker, message: AbstractIncomingMessage) -> None:
    command = _command(message, message.routing_key)
    # We may publish to any queue, so a reply must not be steered into one of our own.
    if (command.reply_to or "").startswith("evalstore."):
        log.warning("command dropped: its reply_to names a queue of ours")
        await message.ack()
        return

    # An earlier delivery's refusal may have reached the sender, whenever that was.
    may_have_been_answered = message.redelivered and command.reply_to
    current_arrival.set(UNKNOWN_ARRIVAL if may_have_been_answered else services.database.arrivals.now())
    outcome = await _execute(services, command, message)
    try:
        # A caller who listens hears of an outage at once. For any other, the command waits it out.
        if outcome.status == Unavailable.status and not command.reply_to:
            is_settled = await _postpone(mesh, message, command)
        elif outcome.status == Unauthorized.status and _POSTPONEMENTS in message.headers:
            is_settled = not _if_oidc(await _sender(services, message))
        else:
            if message.redelivered:
                outcome = _redelivered_outcome(services, command, outcome)
            await send_reply(mesh, command, outcome)
            is_settled = not _is_fault(outcome)
    except (BrokerError, Unavailable):
        await asyncio.sleep(1)
        await message.reject(requeue=True)
    else:
        await (message.ack() if is_settled else message.reject(requeue=False))


def _redelivered_outcome(services: Services, command: Command, outcome: Outcome) -> Outcome:
    """An earlier delivery may have been accepted, and its idempotency record cannot be found without the sender."""
    operation = services.operations.get(command.operation)
    if operation and operation.is_write and outcome.status == Unauthorized.status:
        return Outcome(*report_failure(operation.name, outcome_unknown(operation)))
    return as_redelivered(services, command, outcome)


def _is_fault(outcome: Outcome) -> bool:
    return outcome.status >= 500 and outcome.status != Unavailable.status


@tenacity.retry(
    retry=tenacity.retry_if_result(_is_fault),
    stop=tenacity.stop_after_attempt(_ATTEMPTS_AFTER_A_FAULT),
    wait=_PAUSES,
    retry_error_callback=lambda attempts: attempts.outcome and attempts.outcome.result(),
)
async def _execute(services: Services, command: Command, message: AbstractIncomingMessage) -> Outcome:
    return await execute(services, command, partial(authenticate, services, _token(message)), message.headers)


async def _sender(services: Services, message: AbstractIncomingMessage) -> Caller | None:
    try:
        return await authenticate(services, _token(message), grace_seconds=_EXPIRY_GRACE_SECONDS)
    except (Unauthorized, Forbidden):
        return None


def _if_oidc(sender: Caller | None) -> Caller | None:
    """The sender, if its token is from the OIDC provider."""
    return sender if sender and sender.vouched_until else None


async def _postpone(mesh: Broker, message: AbstractIncomingMessage, command: Command) -> bool:
    """Have the broker hold the command, so that it keeps no other waiting. False if it cannot wait any longer."""
    before = message.headers.get(_POSTPONEMENTS)
    postponements = before + 1 if isinstance(before, int) else 1
    # The broker takes slightly larger messages than we send.
    if postponements > _MOST_POSTPONEMENTS or len(command.body) > MAX_MESSAGE_BYTES:
        return False
    later = aio_pika.Message(
        command.body,
        headers={
            **{name: _text(message.headers[name]) for name in tracing.HEADERS if name in message.headers},
            "authorization": _authorization(message),
            _OPERATION: command.operation,
            _POSTPONEMENTS: postponements,
        },
        message_id=command.message_id,
        delivery_mode=aio_pika.DeliveryMode.PERSISTENT,
    )
    await mesh.publish(later, delay_queue(COMMANDS_QUEUE), mandatory=True)
    return True


def _command(message: AbstractIncomingMessage, routing_key: object) -> Command:
    return Command(
        operation=_text(message.headers.get(_OPERATION) or routing_key),
        body=message.body,
        message_id=message.message_id,
        reply_to=message.reply_to,
        correlation_id=message.correlation_id,
    )


def _token(message: AbstractIncomingMessage) -> str | None:
    return bearer_token(_authorization(message))


def _authorization(message: AbstractIncomingMessage) -> str:
    return _text(next((value for name, value in message.headers.items() if name.lower() == "authorization"), None))


def _text(value: object) -> str:
    """Clients send headers as text or as bytes."""
    text = value.decode(errors="replace") if isinstance(value, bytes | bytearray) else value
    return text.replace("\0", "") if isinstance(text, str) else ""
