"""A2A 1.0 and 0.3 over HTTP, through a2a-sdk: finding an agent's card, sending a message and following its task."""

import asyncio
import contextlib
import itertools
import json
import math
import time
from collections import Counter
from collections.abc import Iterator
from contextvars import ContextVar
from datetime import datetime
from functools import lru_cache
from typing import Any, NamedTuple

import httpx
import msgspec
from a2a.client import Client, ClientConfig, ClientFactory
from a2a.client.card_resolver import parse_agent_card
from a2a.types import (
    AgentCard,
    CancelTaskRequest,
    GetTaskRequest,
    Message,
    SendMessageConfiguration,
    SendMessageRequest,
    Task,
)
from a2a.utils import telemetry
from a2a.utils.constants import TransportProtocol
from a2a.utils.errors import A2AError
from yarl import URL

from evalstore._internal.url_keys import HIDDEN
from evalstore.models.agents import Agent
from evalstore_worker.agents import a2a_messages
from evalstore_worker.agents.a2a_messages import MALFORMED
from evalstore_worker.agents.calls import AgentError, Cancellations, Fault, Question, Reply, Unreachable, note_delay
from evalstore_worker.agents.http import Origin, Pool, at_path, parse_url
from evalstore_worker.agents.statuses import Refused

# Polling doubles the cost of a quick task, and only serves to learn the id by which a slow one can be cancelled.
# So an agent that has answered this quickly, this many times in a row, is asked to block instead.
_QUICK_SECONDS = 0.5
_QUICK_STREAK = 32

_WELL_KNOWN = "/.well-known/"
_CARD_PATH = f"{_WELL_KNOWN}agent-card.json"
_CARD_CACHE_SECONDS = 10

_ORIGIN = ContextVar[Origin]("origin")
"""The origin of the call in progress. All calls to an agent share one a2a-sdk client, which is costly to build."""

# The SDK's own spans are exported nowhere, and still cost time.
telemetry.disable_tracing()


class _Endpoint(NamedTuple):
    """How to call an agent, according to its card."""

    client: Client
    key_header: str

    def through(self, origin: Origin) -> Client:
        """The client, whose requests from the current asyncio task now go through `origin`."""
        origin.key_header = self.key_header
        _ORIGIN.set(origin)
        return self.client


class _CannotBePolled(Exception):
    """A poll reached a replica of the agent that does not know the task."""


class A2aCaller:
    def __init__(self, pool: Pool, cancellations: Cancellations) -> None:
        self._pool = pool
        self._cancellations = cancellations
        self._endpoints = _RecentEndpoints()
        self._quick_streaks = Counter[tuple[str, datetime]]()
        self._unpollable = set[tuple[str, datetime]]()

    async def ask(self, agent: Agent, question: Question, deadline: float) -> Reply:
        try:
            return await self._ask(agent, question, deadline)
        except _CannotBePolled:
            self._unpollable.add((agent.name, agent.updated_at))
        try:
            return await self._ask(agent, question, deadline)
        except _CannotBePolled:
            cause = "does not know the task that it started, and does not block until a task ends"
            raise Unreachable(agent, cause, "Have its replicas share one task store.", fault=Fault.OTHER) from None

    async def _ask(self, agent: Agent, question: Question, deadline: float) -> Reply:
        origin = Origin(self._pool, agent, deadline, may_defer=question.may_defer)
        endpoint = await self._endpoints.fetch(origin)
        registration = agent.name, agent.updated_at
        is_quick = question.may_block and self._quick_streaks[registration] >= _QUICK_STREAK
        blocking = is_quick or registration in self._unpollable
        client = endpoint.through(origin)
        started = time.monotonic()
        # Shielded, since a task can be cancelled only once the answer to this has told us its id.
        sending = asyncio.create_task(_send(client, question, blocking=blocking))
        reply: Message | Task | None = None
        is_continued = False
        try:
            with a2a_messages.reading_a2a(agent):
                reply = await asyncio.shield(sending)
                # The agent is at work now, so a throttled poll is waited for.
                origin.may_defer = False
                pauses = _poll_pauses()
                while isinstance(reply, Task) and a2a_messages.is_working(reply):
                    await asyncio.sleep(next(pauses))
                    reply = await _poll(client, reply)
                answer = a2a_messages.reply_of(agent, question, reply)
                is_continued = bool(answer.waiting_task_id)
                return answer
        except Unreachable:
            self._endpoints.forget(agent)
            raise
        finally:
            origin.abandon()
            was_quick = reply is not None and time.monotonic() - started < _QUICK_SECONDS
            self._quick_streaks[registration] = self._quick_streaks[registration] + 1 if was_quick else 0
            if reply is None or (isinstance(reply, Task) and a2a_messages.is_open(reply) and not is_continued):
                self._cancellations.send(agent, self._cancel(agent, endpoint, sending))

    async def _cancel(self, agent: Agent, endpoint: _Endpoint, sending: asyncio.Task[Message | Task]) -> None:
        (opened,) = await asyncio.gather(sending, return_exceptions=True)
        if isinstance(opened, Task):
            client = endpoint.through(Origin(self._pool, agent, math.inf))
            await client.cancel_task(CancelTaskRequest(id=opened.id))


class _OriginClient(httpx.AsyncClient):
    """Hands a2a-sdk's requests to the current origin, so that they keep to the same rules as our own.

    It overrides the client and not only its transport, to skip httpx's costly handling of cookies and URLs.
    """

    def __init__(self) -> None:
        super().__init__(transport=httpx.AsyncBaseTransport())
        self.headers.clear()
        self._parse_url = lru_cache(maxsize=256)(httpx.URL)

    def build_request(self, method: str, url: httpx.URL | str, **options: Any) -> httpx.Request:
        # Given a stream, httpx adds no headers of its own. aiohttp sets the host and the length for each redirect.
        stream = httpx.ByteStream(b"" if (sent := options.get("json")) is None else msgspec.json.encode(sent))
        params, headers = options.get("params"), options.get("headers")
        return httpx.Request(method, self._parse_url(url), params=params, headers=headers, stream=stream)

    async def send(self, request: httpx.Request, **_: Any) -> httpx.Response:
        url, headers = parse_url(str(request.url)), dict([*self.headers.items(), *request.headers.items()])
        body = await _ORIGIN.get().request(request.method, url, request.read() or None, headers)
        if b'"timestamp"' in body and a2a_messages.drop_timestamp(reply := json.loads(body)):
            body = json.dumps(reply).encode()
        return httpx.Response(200, content=body, request=request)


async def _send(client: Client, question: Question, *, blocking: bool) -> Message | Task:
    configuration = SendMessageConfiguration(history_length=1, return_immediately=not blocking)
    request = SendMessageRequest(message=a2a_messages.message_of(question), configuration=configuration)
    (response,) = [response async for response in client.send_message(request)]
    return response.task if response.HasField("task") else response.message


async def _poll(client: Client, task: Task) -> Task:
    try:
        return await client.get_task(GetTaskRequest(id=task.id, history_length=1))
    except (A2AError, Refused) as error:
        if a2a_messages.is_task_not_found(error) or (isinstance(error, Refused) and error.status == 404):
            raise _CannotBePolled from None
        raise


def _poll_pauses() -> Iterator[float]:
    """Short at first, so that a quick answer is seen at once, and then longer, to spare a slow agent."""
    yield from (0.002, 0.01, 0.02, 0.04, 0.08)
    yield from itertools.repeat(0.15, 20)
    yield from itertools.repeat(0.5, 20)
    yield from itertools.repeat(1)


class _RecentEndpoints:
    """Keeps each for a few seconds, so that trials do not each request the card. A new registration is read anew."""

    def __init__(self) -> None:
        self._endpoints: dict[tuple[str | None, datetime], tuple[float, _Endpoint]] = {}
        bindings: list[str] = [TransportProtocol.JSONRPC, TransportProtocol.HTTP_JSON]
        self._clients = ClientFactory(
            ClientConfig(httpx_client=_OriginClient(), streaming=False, supported_protocol_bindings=bindings)
        )

    async def fetch(self, origin: Origin) -> _Endpoint:
        now, key = time.monotonic(), (origin.agent.url, origin.agent.updated_at)
        if (entry := self._endpoints.get(key)) and entry[0] > now:
            return entry[1]
        # An agent whose card cannot be had has not seen the question, and so has not failed at it.
        try:
            card = await fetch_card(origin)
        except asyncio.CancelledError:
            late = Unreachable(origin.agent, "did not send its card in time", "Check its log.", fault=Fault.OTHER)
            note_delay(late, time.monotonic() - now)
            raise
        except AgentError as error:
            error.fault = Fault.OTHER if error.fault is Fault.AGENT else error.fault
            raise
        try:
            endpoint = _Endpoint(self._clients.create(card), _key_header(card))
        except ValueError:
            cause = "has a card that offers neither JSON-RPC nor HTTP+JSON in A2A 1.0 or 0.3"
            raise Unreachable(origin.agent, cause, "Check its url and protocol.", final=True) from None
        self._endpoints = {known: entry for known, entry in self._endpoints.items() if entry[0] > now}
        self._endpoints[key] = now + _CARD_CACHE_SECONDS, endpoint
        return endpoint

    def forget(self, agent: Agent) -> None:
        self._endpoints.pop((agent.url, agent.updated_at), None)


async def fetch_card(origin: Origin) -> AgentCard:
    """The registered url may be the card's own, the one that the card is served under, or the endpoint."""
    path = origin.url.raw_path.rstrip("/")
    if path.endswith(".json"):
        base = path.partition(_WELL_KNOWN)[0] if _WELL_KNOWN in path else path.rpartition("/")[0]
        return await _read_card(origin, path, base)
    try:
        return await _read_card(origin, path + _CARD_PATH, path)
    except Refused as refusal:
        if path and refusal.status in (404, 405):
            with contextlib.suppress(Refused):
                card = await _read_card(origin, _CARD_PATH, "")
                # One host may serve several agents, so its root card counts only if it names this one.
                if any(parse_url(each.url).raw_path.rstrip("/") == path for each in card.supported_interfaces):
                    return card
        if refusal.status == 404:
            advice = "Check its registration. For the web gateway of Solace Agent Mesh, use the protocol sam."
            raise Unreachable(origin.agent, refusal.cause, advice, final=True) from None
        raise


def _key_header(card: AgentCard) -> str:
    """A key is sent as a bearer token, unless the card asks for nothing but API keys in headers."""
    schemes = [scheme.api_key_security_scheme for scheme in card.security_schemes.values()]
    if schemes and all(scheme.location == "header" and scheme.name for scheme in schemes):
        return min(scheme.name for scheme in schemes)
    return "Authorization"


async def _read_card(origin: Origin, path: str, base: str) -> AgentCard:
    body = await origin.request("GET", at_path(origin.url, path))
    try:
        card = parse_agent_card(json.loads(body))
        for interface in card.supported_interfaces:
            interface.url = str(_at_origin(origin, base, parse_url(interface.url)))
    except MALFORMED:
        cause = f"serves no valid agent card at {path}"
        raise Unreachable(origin.agent, cause, "Check its url and protocol.", final=True) from None
    return card


def _at_origin(origin: Origin, base: str, named: URL) -> URL:
    """Move an address in a card to the registered origin.

    Cards often name the address that the agent binds (0.0.0.0, or a port behind a proxy).
    """
    if origin.holds(named):
        # A key in the registered URL has been removed from the card, as from every reply.
        return at_path(origin.url, named.raw_path) if HIDDEN in named.query_string else named
    path = named.raw_path or "/"
    return at_path(origin.url, path if f"{path}/".startswith(f"{base}/") else base + path)
