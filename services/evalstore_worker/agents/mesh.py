"""A2A 0.3 JSON-RPC over the mesh vhost, for services on RabbitMQ. A request's id is also its task's id."""

import asyncio
import json
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import aio_pika
from a2a.types import Task
from aio_pika.abc import AbstractChannel, AbstractIncomingMessage

from evalstore.models.agents import Agent
from evalstore_runtime.amqp.broker import MAX_MESSAGE_BYTES, Broker, BrokerError, Unroutable
from evalstore_runtime.amqp.mesh import AGENTS_EXCHANGE, GATEWAY, a2a_topic, declare_exchanges
from evalstore_runtime.observability import tracing
from evalstore_worker.agents import a2a_messages
from evalstore_worker.agents.calls import (
    BadReply,
    Cancellations,
    Fault,
    NotSetUp,
    Question,
    Reply,
    Transient,
    Undeliverable,
    Unreachable,
    check_reply_size,
    with_retries,
)

NOT_FOR_AGENT_MESH = (
    "A Solace Agent Mesh agent does not listen on RabbitMQ: register it with the protocol sam and the url of its web "
    "gateway, or remove this registration and set EVAL_SAM_GATEWAY_URL."
)

_POLL_SECONDS = 1
_POLL_ID_PREFIX = "poll-"
_MAX_ROUTING_KEY_BYTES = 255


class _Inbox:
    """The replies to one call."""

    def __init__(self, topic: str) -> None:
        self.topic = topic
        self.bodies = asyncio.Queue[bytes | BrokerError]()

    async def next(self) -> bytes:
        if isinstance(body := await self.bodies.get(), BrokerError):
            raise body
        return body


class _MeshReplies:
    """The worker's queue on the mesh vhost. It passes each reply to the inbox of its call."""

    def __init__(self, broker: Broker, namespace: str) -> None:
        self._broker = broker
        self._prefix = a2a_topic(namespace, f"gateway.response.{GATEWAY}.")
        self._inboxes: dict[str, _Inbox] = {}
        broker.on_connect(self._subscribe)

    @contextmanager
    def inbox(self, task_id: str) -> Iterator[_Inbox]:
        if not self._broker.connected.is_set():
            raise BrokerError("the broker is not connected")
        inbox = _Inbox(self._prefix + task_id)
        self._inboxes[inbox.topic] = inbox
        try:
            yield inbox
        finally:
            del self._inboxes[inbox.topic]

    async def _subscribe(self, channel: AbstractChannel) -> None:
        await declare_exchanges(channel)
        # Every replica receives every reply and keeps its own, which spares each call a binding.
        replies = await channel.declare_queue("", exclusive=True)
        await replies.bind(AGENTS_EXCHANGE, f"{self._prefix}*")
        await replies.consume(self._deliver, no_ack=True)
        channel.close_callbacks.add(self._abandon_calls)

    async def _deliver(self, reply: AbstractIncomingMessage) -> None:
        if inbox := self._inboxes.get(reply.routing_key or ""):
            inbox.bodies.put_nowait(reply.body)

    def _abandon_calls(self, *_: object) -> None:
        for inbox in self._inboxes.values():
            inbox.bodies.put_nowait(BrokerError("the queue of replies went with its connection"))


class MeshCaller:
    def __init__(self, broker: Broker, namespace: str, cancellations: Cancellations) -> None:
        self._broker = broker
        self._namespace = namespace
        self._cancellations = cancellations
        self._replies = _MeshReplies(broker, namespace)

    async def ask(self, agent: Agent, question: Question, deadline: float) -> Reply:
        return await with_retries(agent, partial(self._attempt, agent, question), deadline)

    async def _attempt(self, agent: Agent, question: Question) -> Reply:
        task = Task(id=uuid.uuid4().hex)
        try:
            with self._replies.inbox(task.id) as inbox:
                return await self._converse(agent, question, task, inbox)
        except Unroutable:
            cause = f"is not listening on the mesh, in the namespace {self._namespace!r}"
            advice = (
                f"If it is a service on your RabbitMQ, start it, or check EVAL_MESH_NAMESPACE. {NOT_FOR_AGENT_MESH}"
            )
            raise Unreachable(agent, cause, advice, final=True) from None
        except BrokerError:
            cause = "is on the mesh, whose broker the worker cannot reach"
            raise Transient(NotSetUp(agent, cause, "Check EVAL_MESH_AMQP_URL.", fault=Fault.OTHER)) from None

    async def _converse(self, agent: Agent, question: Question, task: Task, inbox: _Inbox) -> Reply:
        message = a2a_messages.session_message_of(question)
        params = {
            "message": message.model_dump(mode="json", exclude_none=True),
            "configuration": {"blocking": True},
        }
        try:
            await self._request(agent, inbox, "message/send", params, task.id)
            await self._follow(agent, task, inbox)
        except (asyncio.CancelledError, BadReply):
            self._cancel(agent, task, inbox)
            raise
        if a2a_messages.is_open(task):
            self._cancel(agent, task, inbox)
        with a2a_messages.reading_a2a(agent):
            reply = a2a_messages.reply_of(agent, question, task)
        # Each request here is a task of its own, so the next turn shares only the session.
        return replace(reply, context_id=message.context_id or "", waiting_task_id="")

    async def _follow(self, agent: Agent, task: Task, inbox: _Inbox) -> None:
        while a2a_messages.is_working(task):
            try:
                async with asyncio.timeout(_POLL_SECONDS):
                    body = await inbox.next()
            except TimeoutError:
                # An agent that has answered "working" may send the rest, or may wait to be asked.
                if task.HasField("status"):
                    poll_id = _POLL_ID_PREFIX + uuid.uuid4().hex
                    await self._request(agent, inbox, "tasks/get", {"id": task.id}, poll_id)
            else:
                with a2a_messages.reading_a2a(agent):
                    _update(task, json.loads(body))
                check_reply_size(agent, task.ByteSize())

    def _cancel(self, agent: Agent, task: Task, inbox: _Inbox) -> None:
        request = self._request(agent, inbox, "tasks/cancel", {"id": task.id}, uuid.uuid4().hex)
        self._cancellations.send(agent, request)

    async def _request(self, agent: Agent, inbox: _Inbox, method: str, params: dict[str, Any], request_id: str) -> None:
        topic = a2a_topic(self._namespace, f"agent.request.{agent.name}")
        if len(topic.encode()) > _MAX_ROUTING_KEY_BYTES:
            raise Unreachable(agent, "has a name too long for a routing key", "Shorten it.", final=True)
        message = aio_pika.Message(
            json.dumps({"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}).encode(),
            content_type="application/json",
            headers={"replyTo": inbox.topic, "clientId": GATEWAY, "userId": GATEWAY, **tracing.headers()},
        )
        if len(message.body) > MAX_MESSAGE_BYTES:
            cause = (
                f"is on the mesh, which carries {MAX_MESSAGE_BYTES:,} bytes, and the request has {len(message.body):,}"
            )
            raise Undeliverable(agent, cause, "Register it with the fileDelivery uri.", final=True)
        await self._broker.publish(message, topic, exchange=AGENTS_EXCHANGE, mandatory=True)


def _update(task: Task, response: dict[str, Any]) -> None:
    # Not every agent answers polls, and one that does not will still send its result.
    has_result = "result" in response and response["result"] is not None
    if has_result or not str(response["id"]).startswith(_POLL_ID_PREFIX):
        a2a_messages.update_task(task, response)
