"""One connection to one RabbitMQ vhost, kept open for the life of a process."""

import asyncio
import contextlib
import itertools
import logging
import random
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator

import aio_pika
import aiohttp
import aiormq
import pamqp
from aio_pika.abc import AbstractChannel, AbstractConnection, AbstractIncomingMessage, AbstractMessage, AbstractQueue
from aio_pika.exceptions import CONNECTION_EXCEPTIONS, DeliveryError, PublishError
from yarl import URL

from evalstore._internal import patches
from evalstore.errors import Unavailable
from evalstore_runtime import process
from evalstore_runtime.observability.logs import describe
from evalstore_runtime.process import in_background
from evalstore_runtime.settings import one_url_per_host

log = logging.getLogger(__name__)
patches.read_every_amqp_message(pamqp)
patches.notice_a_silent_broker_sooner(aiormq)
patches.report_malformed_bodies(aiohttp)

SetUp = Callable[[AbstractChannel], Awaitable[object]]

# RabbitMQ 4 closes the channel of a message over 16 MiB.
MAX_MESSAGE_BYTES = 16_000_000
_TIMEOUT = 10
_CONNECT_SECONDS = 5
# A connection that has gone silent must be replaced within seconds, and so must its consumers at the broker's end.
# This is the shortest interval that RabbitMQ advises. With the grace that `patches` sets, we drop the connection after
# 12 s, and the broker does after 10 to 15 s.
_HEARTBEAT_SECONDS = 5
_CANCEL_SECONDS = 1
_BLOCKED_SECONDS = 0.5
_LOST = "The connection to RabbitMQ was lost."


class BrokerError(Exception):
    """A message may not have been delivered, or its reply did not come."""


class Unroutable(BrokerError):
    """No queue took a mandatory message."""


class Rejected(BrokerError):
    """The queue is full, or its node is down."""


class Broker:
    """Any fault drops the whole connection, and the next one declares and subscribes afresh.

    Recovery therefore runs the same code as every start. If the URL lists several hosts, it also moves to the next.
    """

    def __init__(self, url: str, name: str) -> None:
        self._urls = one_url_per_host(url)
        self._name = name
        self._set_ups: list[SetUp] = []
        self._connection: AbstractConnection | None = None
        self._channel: AbstractChannel | None = None
        self._fault = "RabbitMQ has not answered yet."
        self._subscriptions: list[tuple[AbstractQueue, str]] = []
        self._in_progress: set[asyncio.Task[object]] = set()
        self._is_consuming = True
        self.connected = asyncio.Event()

    def on_connect(self, set_up: SetUp) -> None:
        """Have `set_up` declare and subscribe, on a channel of its own. Call this before `run`."""
        self._set_ups.append(set_up)

    async def is_connected(self) -> bool:
        """A probe's check. Raises Unavailable with the cause if messages cannot be sent."""
        if not (self._connection and self._connection.transport):
            raise Unavailable(self._fault)
        try:
            await asyncio.wait_for(self._connection.transport.connection.ready(), _BLOCKED_SECONDS)
        except TimeoutError:
            raise Unavailable("RabbitMQ takes no messages, because its disk or its memory is nearly full.") from None
        return True

    async def subscribe(
        self, queue: AbstractQueue, receive: Callable[[AbstractIncomingMessage], Awaitable[None]]
    ) -> None:
        """Consume the queue. When the process stops, messages in progress get until its deadline to finish."""

        async def tracked(message: AbstractIncomingMessage) -> None:
            if task := asyncio.current_task():
                self._in_progress.add(task)
                task.add_done_callback(self._in_progress.discard)
            await receive(message)

        if self._is_consuming:
            self._subscriptions.append((queue, await queue.consume(tracked)))

    async def stop_consuming(self) -> None:
        """Cancel every consumer, which leaves the waiting messages to other replicas."""
        self._is_consuming = False
        with contextlib.suppress(*CONNECTION_EXCEPTIONS, TimeoutError):
            async with asyncio.timeout(_CANCEL_SECONDS):
                while self._subscriptions:
                    queue, tag = self._subscriptions.pop()
                    await queue.cancel(tag)

    async def count_consumers(self, queue_name: str) -> int:
        if self._channel is None:
            raise BrokerError("the broker is not connected")
        # A late request is left to run, because aiormq closes the channel of a request that is cancelled.
        asking = asyncio.ensure_future(self._channel.declare_queue(queue_name, passive=True))
        await asyncio.wait([asking], timeout=_TIMEOUT)
        if not asking.done() or asking.cancelled() or asking.exception():
            raise BrokerError("the broker did not answer")
        return asking.result().declaration_result.consumer_count or 0

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Stay connected for the block. Closing the connection then requeues the messages that did not finish."""
        async with in_background(self.run()):
            try:
                yield
            finally:
                await self.stop_consuming()
                await process.drain(self._in_progress, "messages")

    async def run(self) -> None:
        logged: set[str] = set()
        for url in itertools.cycle(self._urls):
            try:
                with closing_as_error():
                    self._fault = _brokers_words(await self._hold_connection(url)) or _LOST
                logged.clear()
            except Exception as error:
                self._fault = _brokers_words(error) or _why_not_connected(error)
            if self._fault not in logged:
                logged.add(self._fault)
                log.warning("broker unavailable", extra={"vhost": self._name, "error": self._fault})
            await asyncio.sleep(random.uniform(0.2, 0.5))

    async def publish(
        self, message: AbstractMessage, routing_key: str, *, exchange: str = "", mandatory: bool = False
    ) -> None:
        """Return once the broker has confirmed the message."""
        if self._channel is None:
            raise BrokerError("the broker is not connected")
        await publish_on(self._channel, message, routing_key, exchange=exchange, mandatory=mandatory)

    async def _hold_connection(self, url: str) -> BaseException | None:
        """Returns what broke it."""
        connection = await aio_pika.connect(
            url,
            timeout=_CONNECT_SECONDS,
            heartbeat=URL(url).query.get("heartbeat", _HEARTBEAT_SECONDS),
            client_properties={"connection_name": f"evalstore {self._name}"},
        )
        faults: asyncio.Queue[BaseException | None] = asyncio.Queue()
        try:
            async with asyncio.timeout(_TIMEOUT):
                # First, because a consumer may want to publish as soon as it is set up.
                self._channel = await _open_channel(connection, faults)
                for set_up in self._set_ups:
                    await set_up(await _open_channel(connection, faults))
            self._connection = connection
            self.connected.set()
            log.info("broker connected", extra={"vhost": self._name})
            return await faults.get()
        finally:
            self.connected.clear()
            self._connection = self._channel = None
            self._fault = _LOST
            self._subscriptions = []
            with contextlib.suppress(Exception):
                await asyncio.wait_for(connection.close(), 2)


async def _open_channel(connection: AbstractConnection, faults: asyncio.Queue[BaseException | None]) -> AbstractChannel:
    channel = await connection.channel(on_return_raises=True)
    channel.close_callbacks.add(lambda _, error: faults.put_nowait(error))
    # The broker cancels a consumer whose queue is deleted, and leaves the channel open.
    underlay = await channel.get_underlay_channel()
    underlay.on_consumer_cancel_callbacks.add(lambda *_: faults.put_nowait(None))
    return channel


def _brokers_words(fault: BaseException | None) -> str | None:
    """They name a queue, a vhost or a user, and never a password or a message's content."""
    if isinstance(fault, aiormq.exceptions.ChannelClosed | aiormq.exceptions.ConnectionClosed) and fault.args:
        return f"RabbitMQ says: {fault.args[-1]}"
    return None


def _why_not_connected(fault: Exception) -> str:
    match fault:
        case Exception(__cause__=ssl.SSLCertVerificationError() as cause):
            return f"RabbitMQ's certificate does not suit the URL's host or cafile: {cause.verify_message}"
        case Exception(__cause__=ssl.SSLError() as cause):
            return f"TLS to RabbitMQ failed ({cause.reason}). Check the URL's port, certfile and keyfile."
        case aiormq.exceptions.ProbableAuthenticationError():
            return "RabbitMQ refuses the URL's user or password."
        # aiormq drops the broker's reason for this one.
        case aiormq.exceptions.InvalidFrameError() if "Connection.OpenOk" in str(fault):
            return "RabbitMQ refuses the URL's vhost. It must exist, admit the user, and have connections to spare."
        case aiormq.exceptions.InvalidFrameError() | Exception(__cause__=asyncio.IncompleteReadError()):
            return "The URL's port does not answer in AMQP. A port with TLS needs amqps://."
        case TimeoutError():
            return "RabbitMQ did not answer in time."
    return f"RabbitMQ cannot be reached ({describe(fault)})."


async def publish_on(
    channel: AbstractChannel,
    message: AbstractMessage,
    routing_key: str,
    *,
    exchange: str = "",
    mandatory: bool = False,
) -> None:
    if len(message.body) > MAX_MESSAGE_BYTES:
        raise ValueError(f"a message of {len(message.body):,} bytes is too large for the broker")
    try:
        async with asyncio.timeout(_TIMEOUT):
            with closing_as_error():
                target = await channel.get_exchange(exchange, ensure=False)
                await target.publish(message, routing_key, mandatory=mandatory)
    except PublishError as error:
        raise Unroutable(f"nothing is listening on {routing_key}") from error
    except DeliveryError as error:
        raise Rejected("the broker rejected the message") from error
    except (*CONNECTION_EXCEPTIONS, TimeoutError) as error:
        raise BrokerError("the broker did not confirm the message") from error


@contextlib.contextmanager
def closing_as_error() -> Iterator[None]:
    """aiormq may end a request on a closing connection with a bare Exception, or with a cancellation.

    Both become BrokerError. A background job would take such a cancellation for its own, and end without a word.
    """
    try:
        yield
    except asyncio.CancelledError as error:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        raise BrokerError("the broker connection closed") from error
    except Exception as error:
        if type(error) is not Exception:
            raise
        raise BrokerError("the broker connection closed") from error
