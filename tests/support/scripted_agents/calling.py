"""Calls a scripted agent as the worker does."""

import asyncio
import contextlib
from datetime import UTC, datetime

from evalstore.models.agents import Agent
from evalstore_runtime.amqp.broker import Broker
from evalstore_worker.agents.calls import Question
from evalstore_worker.agents.clients import open_agent_clients

QUESTION = Question("Write 2 examples.")


def registered(registration, name="Orchestrator", **changes):
    return Agent(**registration | changes, name=name, updated_at=datetime.now(UTC))


def in_seconds(seconds):
    return asyncio.get_running_loop().time() + seconds


@contextlib.asynccontextmanager
async def agent_clients(mesh_url=None, namespace="default"):
    mesh = Broker(mesh_url, "test") if mesh_url else None
    async with open_agent_clients(mesh, namespace) as agents:
        if mesh:
            await mesh.connected.wait()
        yield agents


async def ask(registration, question=QUESTION, *, seconds=20, **changes):
    """One question over HTTP. By the time it returns or raises, any cancellation has been sent."""
    async with agent_clients() as agents:
        return (await agents.ask(registered(registration, **changes), question, in_seconds(seconds))).text
