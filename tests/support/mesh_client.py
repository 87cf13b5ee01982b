"""A mesh service, with the restricted credentials that one gets."""

import asyncio
import json
import uuid
from collections import defaultdict
from contextlib import asynccontextmanager
from typing import NamedTuple

import aio_pika

from tests.support.api_client import eventually


class Reply(NamedTuple):
    status_code: int
    text: str

    @property
    def is_success(self):
        return self.status_code < 300

    def json(self):
        return json.loads(self.text)


class MeshService:
    def __init__(self, channel, exchange, reply_to, token):
        self.channel, self.exchange, self.reply_to, self.token = channel, exchange, reply_to, token
        self.replies = defaultdict(asyncio.Queue)
        self.events = []

    async def publish(self, operation, body, **properties):
        defaults = {"headers": {"authorization": f"Bearer {self.token}"}, "reply_to": self.reply_to}
        encoded = body if isinstance(body, bytes) else json.dumps(body).encode()
        await self.exchange.publish(aio_pika.Message(encoded, **defaults | properties), operation)

    async def send(self, operation, body, **properties):
        call_id = uuid.uuid4().hex
        await self.publish(operation, body, correlation_id=call_id, **properties)
        return await self.reply(call_id)

    async def reply(self, call_id):
        async with asyncio.timeout(30):
            return await self.replies[call_id].get()

    async def events_about(self, subject, count):
        async def arrived():
            found = [event for event in self.events if event["subject"] == subject]
            return len(found) >= count and found

        return await eventually(arrived)

    async def take_reply(self, message):
        self.replies[message.correlation_id].put_nowait(Reply(message.headers["status"], message.body.decode()))

    async def take_event(self, message):
        event = json.loads(message.body)
        project = event["data"]["project"]
        assert message.routing_key == ("" if project == "default" else f"projects.{project}.") + event["type"]
        self.events.append(event)


@asynccontextmanager
async def mesh_service(url, token, *, events=True):
    async with await aio_pika.connect(url) as connection:
        channel = await connection.channel()
        replies = await channel.declare_queue(exclusive=True)
        service = MeshService(channel, await channel.get_exchange("evalstore.commands"), replies.name, token)
        await replies.consume(service.take_reply, no_ack=True)
        if events:
            announced = await channel.declare_queue(exclusive=True)
            await announced.bind("evalstore.events", "#")
            await announced.consume(service.take_event, no_ack=True)
        yield service
