"""Sends a question to an agent, by the protocol of its registration."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager
from typing import Any

from a2a.types import AgentCard
from opentelemetry.trace import SpanKind
from prometheus_client import Histogram

from evalstore.models.agents import Agent
from evalstore_runtime.amqp.broker import Broker
from evalstore_runtime.observability import tracing
from evalstore_runtime.process import in_background
from evalstore_worker.agents import a2a, sam
from evalstore_worker.agents.a2a import A2aCaller
from evalstore_worker.agents.calls import (
    AgentError,
    Caller,
    Cancellations,
    NotSetUp,
    OutOfTime,
    Question,
    Reply,
    T,
    Unreachable,
)
from evalstore_worker.agents.http import Origin, Pool
from evalstore_worker.agents.mesh import NOT_FOR_AGENT_MESH, MeshCaller
from evalstore_worker.agents.openai import OpenAiCaller
from evalstore_worker.agents.sam import SamCaller

_QUESTIONS = Histogram(
    "evalstore_agent_duration_seconds",
    "Questions to agents, with their retries.",
    ["protocol", "outcome"],
    buckets=(0.1, 0.5, 1, 2.5, 5, 10, 30, 60, 180),
)


class AgentClients:
    """Deadlines are on the event loop's clock. Every failure is an AgentError."""

    def __init__(self, pool: Pool, callers: dict[str, Caller]) -> None:
        self._pool = pool
        self._callers = callers

    async def ask(self, agent: Agent, question: Question, deadline: float) -> Reply:
        attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": agent.name}
        outcome, started = "abandoned", time.perf_counter()
        try:
            with tracing.span(f"invoke_agent {agent.name}", SpanKind.CLIENT, attributes):
                reply = await self._ask_by_protocol(agent, question, deadline)
            outcome = "answered"
            return reply
        except AgentError as error:
            outcome = "timeout" if isinstance(error, OutOfTime) else "failed"
            raise
        finally:
            _QUESTIONS.labels(agent.protocol, outcome).observe(time.perf_counter() - started)

    async def _ask_by_protocol(self, agent: Agent, question: Question, deadline: float) -> Reply:
        if agent.protocol not in self._callers:
            cause = "is on the mesh, and the worker has no connection to one"
            raise NotSetUp(agent, cause, f"Set the worker's EVAL_MESH_AMQP_URL. {NOT_FOR_AGENT_MESH}", final=True)
        try:
            async with asyncio.timeout_at(deadline):
                return await self._callers[agent.protocol].ask(agent, question, deadline)
        except TimeoutError:
            raise OutOfTime(agent, "did not answer in time", "Check its log.", final=True) from None

    async def card(self, agent: Agent, deadline: float, *, retry: bool) -> AgentCard:
        """The card of an `a2a` or `sam` agent."""
        fetch = sam.fetch_card if agent.protocol == "sam" else a2a.fetch_card
        return await self._look_up(fetch, agent, deadline, retry=retry)

    async def gateway_cards(self, gateway: Agent, deadline: float) -> list[dict[str, Any]]:
        """The cards of all the agents behind an Agent Mesh gateway."""
        return await self._look_up(sam.fetch_cards, gateway, deadline, retry=False)

    async def _look_up(
        self, fetch: Callable[[Origin], Awaitable[T]], agent: Agent, deadline: float, *, retry: bool
    ) -> T:
        try:
            async with asyncio.timeout_at(deadline):
                return await fetch(Origin(self._pool, agent, deadline if retry else 0))
        except TimeoutError:
            raise Unreachable(agent, "did not send its card in time", "Check its log.", final=True) from None


@asynccontextmanager
async def open_agent_clients(mesh: Broker | None, namespace: str) -> AsyncIterator[AgentClients]:
    """Keeps the connections open until the last cancellation has gone out."""
    pool, cancellations = Pool(), Cancellations()
    callers: dict[str, Caller] = {
        "a2a": A2aCaller(pool, cancellations),
        "openai": OpenAiCaller(pool),
        "sam": SamCaller(pool, cancellations),
    }
    if mesh:
        callers["mesh"] = MeshCaller(mesh, namespace, cancellations)
    async with aclosing(pool), in_background(*([mesh.run()] if mesh else [])):
        try:
            yield AgentClients(pool, callers)
        finally:
            await cancellations.finish()
