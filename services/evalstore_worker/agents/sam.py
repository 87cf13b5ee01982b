"""Solace Agent Mesh, through its web gateway: its agents' cards, starting and cancelling a task, and its files."""

import asyncio
import json
import re
import time
import uuid
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import quote as percent_encode

import httpx
from a2a.compat.v0_3 import types as v03
from a2a.types import AgentCard
from google.protobuf.json_format import ParseDict
from yarl import URL

from evalstore._internal.text_files import as_text
from evalstore.models.agents import Agent
from evalstore_worker.agents import a2a_messages
from evalstore_worker.agents.a2a_messages import MALFORMED
from evalstore_worker.agents.calls import (
    AgentError,
    Cancellations,
    Fault,
    Question,
    QuestionFile,
    Reply,
    Transient,
    Undeliverable,
    Unreachable,
    check_reply_size,
    note_delay,
    quote,
    with_retries,
)
from evalstore_worker.agents.http import Origin, Pool, at_path
from evalstore_worker.agents.sam_events import ReturnedFile, TaskEvents, artifact_name
from evalstore_worker.agents.statuses import Refused
from evalstore_worker.waiting import while_wanted

_API = "/api/v1"
_CARD_CACHE_SECONDS = 10
_UNKNOWN_SESSION = "Session not found"
_NO_SUCH_ROUTE = (404, 405)
# The gateway puts a file's name in a URI without escaping it, and refuses to store one with two dots in a row.
_UNFIT_FOR_NAME = re.compile(r"[#?%\\]|\.(?=\.)|^\s|\s$")


class _NotListed(Unreachable):
    """The gateway has no card for the agent."""


class _Started(NamedTuple):
    task_id: str
    is_streamed: bool


class SamCaller:
    def __init__(self, pool: Pool, cancellations: Cancellations) -> None:
        self._pool = pool
        self._cancellations = cancellations
        self._cards: dict[tuple[str, datetime], tuple[float, dict[str, Any]]] = {}

    async def ask(self, agent: Agent, question: Question, deadline: float) -> Reply:
        # A session keeps a question that failed, so one is asked again only if it can start a new session.
        is_repeatable = not question.earlier and (question.file is None or isinstance(question.file.content, bytes))
        if file := question.file:
            question = replace(question, file=replace(file, name=_UNFIT_FOR_NAME.sub("_", file.name)))
        attempt = partial(self._attempt, agent, question, deadline)
        return await with_retries(agent, attempt, deadline if is_repeatable else 0, may_defer=question.may_defer)

    async def _attempt(self, agent: Agent, question: Question, deadline: float) -> Reply:
        origin = Origin(self._pool, agent, deadline, may_defer=question.may_defer)
        message = a2a_messages.session_message_of(question)
        message.metadata = (message.metadata or {}) | {"agent_name": _name_of(agent)}
        events = TaskEvents(agent, question, message)
        began = time.monotonic()
        starting: asyncio.Task[_Started] | None = None
        started: _Started | None = None
        try:
            card = await self._recent_card(origin)
            # Shielded, since a task can be cancelled only once the answer to this has told us its id.
            starting = asyncio.create_task(_start(origin, card, message, question.file))
            started = await asyncio.shield(starting)
            # The agent is at work now, so a busy gateway is waited for.
            origin.may_defer = False
            following = origin.follow(_route(origin, "sse", "subscribe", started.task_id), events.take)
            await while_wanted(following, self._fail_if_dropped(agent, events))
            if not events.has_ended:
                cause = "is behind a gateway whose stream of events ended before the task did"
                advice = "Check the gateway's log, and the timeouts of any proxy in front of it."
                raise Transient(Unreachable(agent, cause, advice, fault=Fault.OTHER))
            files = _SessionFiles(origin, message, started)
            # Without events, the session is all that shows whether the agent got its file.
            if question.file and not started.is_streamed and (doubt := await files.doubt_about(question.file)):
                raise events.file_not_loaded(doubt)
            reply = events.reply(await files.texts_of(events.returned_files()))
            # Each request here is a task of its own, so the next turn shares only the session.
            return replace(reply, context_id=message.context_id or "", waiting_task_id="")
        except asyncio.CancelledError:
            # An agent that has died stays listed for a while, so only an event shows that it took the task.
            if not events.has_begun:
                advice = "Check that it is running, and the gateway's log."
                note_delay(
                    Unreachable(agent, "never said that it took up the task", advice, fault=Fault.OTHER),
                    time.monotonic() - began,
                )
            raise
        finally:
            origin.abandon()
            if starting and events.is_open:
                self._cancellations.send(agent, self._cancel(agent, starting))

    async def _recent_card(self, origin: Origin) -> dict[str, Any]:
        now, registration = time.monotonic(), (origin.agent.name, origin.agent.updated_at)
        if (entry := self._cards.get(registration)) and entry[0] > now:
            return entry[1]
        card = await _own_card(origin)
        self._cards = {known: entry for known, entry in self._cards.items() if entry[0] > now}
        self._cards[registration] = now + _CARD_CACHE_SECONDS, card
        return card

    async def _fail_if_dropped(self, agent: Agent, events: TaskEvents) -> None:
        """An agent that died before the task came stays silent, and it is a while before the gateway drops its card."""
        while True:
            await asyncio.sleep(_CARD_CACHE_SECONDS)
            try:
                if not events.has_begun:
                    await self._recent_card(Origin(self._pool, agent, deadline=0))
            except AgentError as error:
                # The task's own stream shows whether the gateway is still there.
                if isinstance(error, _NotListed):
                    raise

    async def _cancel(self, agent: Agent, starting: asyncio.Task[_Started]) -> None:
        (started,) = await asyncio.gather(starting, return_exceptions=True)
        if isinstance(started, _Started):
            # One attempt, since a gateway without a database always answers 501.
            origin = Origin(self._pool, agent, deadline=0)
            url = _route(origin, "tasks", f"{started.task_id}:cancel")
            await origin.request("POST", url, _json_rpc("tasks/cancel", {"id": started.task_id}))


async def fetch_cards(origin: Origin) -> list[dict[str, Any]]:
    """The name, description and skills of each agent that the gateway lets this caller use."""
    return [_description_in(card) for card in await _whole_cards(origin)]


async def fetch_card(origin: Origin) -> AgentCard:
    card = await _own_card(origin)
    with a2a_messages.reading_a2a(origin.agent):
        with_tools = _description_in(card) | {"capabilities": card.get("capabilities") or {}}
        return ParseDict(with_tools, AgentCard(), ignore_unknown_fields=True)


def _description_in(card: dict[str, Any]) -> dict[str, Any]:
    """The rest of a card is mostly about its tools, and takes tens of kilobytes."""
    return {field: card[field] for field in ("name", "description", "skills") if card.get(field)}


async def _whole_cards(origin: Origin) -> list[dict[str, Any]]:
    url = _route(origin, "agentCards")
    body = await origin.request("GET", url)
    with suppress(*MALFORMED):
        if isinstance(cards := json.loads(body), list):
            return [card for card in cards if isinstance(card["name"], str)]
    cause = f"has no list of agent cards at {url.raw_path}"
    raise Unreachable(origin.agent, cause, "Check that its url is that of Agent Mesh's web gateway.", final=True)


async def _own_card(origin: Origin) -> dict[str, Any]:
    """The gateway accepts a task for any name, and for one that it does not know, never answers."""
    name, cards = _name_of(origin.agent), {card["name"]: card for card in await _whole_cards(origin)}
    if name not in cards:
        cause = f"is not among the agents that its gateway lists{quote(origin.agent, ', '.join(cards) or 'none')}"
        advice = f"Start the agent {name!r} in Agent Mesh, or give one of those names as the agentName."
        raise _NotListed(origin.agent, cause, advice, final=True)
    return cards[name]


async def _start(origin: Origin, card: dict[str, Any], message: v03.Message, file: QuestionFile | None) -> _Started:
    """Only a streamed task has events. An agent whose card says that it does not stream refuses such a task."""
    match card:
        case {"capabilities": {"streaming": False}}:
            pass
        case _:
            try:
                return _Started(await _submit(origin, "stream", message), is_streamed=True)
            except Refused as refusal:
                if refusal.status not in _NO_SUCH_ROUTE:
                    raise
    if file and isinstance(file.content, bytes):
        # The gateway puts an inline file in the session, whether or not the agent can read it there. A file in another
        # session is copied in by the agent itself, and that copy shows that it could.
        uri = await _upload(origin, file.name, file.media_type, file.content)
        for part in message.parts:
            if isinstance(part.root, v03.FilePart):
                part.root.file = v03.FileWithUri(uri=uri, name=file.name, mime_type=file.media_type)
    return _Started(await _submit(origin, "send", message), is_streamed=False)


async def _upload(origin: Origin, name: str, media_type: str, content: bytes) -> str:
    """Store a file in a new session, and return its URI."""
    form = httpx.Request("POST", "/", data={"filename": name}, files={"upload_file": ("file", content, media_type)})
    url, headers = _route(origin, "artifacts", "upload"), {"Content-Type": form.headers["Content-Type"]}
    try:
        body = await origin.request("POST", url, form.read(), headers)
    except Refused as refusal:
        cause = f"is behind a gateway that did not store the input file, and {refusal.cause}"
    else:
        with suppress(*MALFORMED):
            if isinstance(uri := json.loads(body)["uri"], str):
                return uri
        cause = "is behind a gateway that named no place for the input file"
    raise Undeliverable(origin.agent, cause, "Let the token create artifacts, and check the gateway's log.")


async def _submit(origin: Origin, verb: str, message: v03.Message) -> str:
    request = _json_rpc(f"message/{verb}", {"message": message.model_dump(mode="json", exclude_none=True)})
    body = await origin.request("POST", _route(origin, f"message:{verb}"), request)
    with suppress(*MALFORMED):
        if isinstance(task_id := json.loads(body)["result"]["id"], str):
            return task_id
    cause = f"is behind a gateway that started no task{quote(origin.agent, body.decode(errors='replace'))}"
    raise Unreachable(origin.agent, cause, "Check the gateway's log.", fault=Fault.OTHER)


class _SessionFiles:
    """The files in the session of a task that has ended."""

    def __init__(self, origin: Origin, message: v03.Message, started: _Started) -> None:
        self._origin = origin
        self._message = message
        self._may_be_unknown = not started.is_streamed

    async def doubt_about(self, file: QuestionFile) -> str | None:
        """None if the agent has copied its input file into the session."""
        name = file.name if isinstance(file.content, bytes) else artifact_name(file.content.uri)
        try:
            versions = await self._get(name, "versions")
        except Refused as refusal:
            return f"asked whether it is in the session, the gateway {refusal.cause}"
        with suppress(*MALFORMED):
            match json.loads(versions):
                case [int(), *_]:
                    return None
        return "it is not in the session"

    async def texts_of(self, files: list[ReturnedFile]) -> list[str]:
        """A file that is not text is passed over."""
        texts: list[str] = []
        for file in files:
            if text := as_text(await self._download(file) if file.content is None else file.content):
                texts.append(text)
                check_reply_size(self._origin.agent, sum(map(len, texts)))
        return texts

    async def _download(self, file: ReturnedFile) -> bytes:
        try:
            return await self._get(file.name, "versions", file.version)
        except AgentError as error:
            agent = self._origin.agent
            cause = f"returned a file{quote(agent, file.name)}, and asked for it, the gateway {error.cause}"
            advice = "Give the agent and the gateway the same artifact service, and let the token load artifacts."
            raise Unreachable(agent, cause, advice, fault=Fault.OTHER) from None

    async def _get(self, *segments: str) -> bytes:
        url = _route(self._origin, "artifacts", self._message.context_id or "", *segments)
        try:
            return await self._origin.request("GET", url)
        except Refused as refusal:
            if not (self._may_be_unknown and _UNKNOWN_SESSION in refusal.cause):
                raise
        # A gateway with a database serves only the files of sessions that it has recorded, and it records one only
        # for a streamed message. This agent does not stream, so it turns the empty message away unread.
        self._may_be_unknown = False
        await _submit(self._origin, "stream", self._message.model_copy(update={"parts": []}))
        return await self._origin.request("GET", url)


def _name_of(agent: Agent) -> str:
    return agent.agent_name or agent.name


def _route(origin: Origin, *segments: str) -> URL:
    base = origin.url.raw_path.rstrip("/").removesuffix(_API)
    encoded = (percent_encode(segment, safe=":", errors="replace") for segment in segments)
    return at_path(origin.url, "/".join([base + _API, *encoded]))


def _json_rpc(method: str, params: dict[str, Any]) -> bytes:
    return json.dumps({"jsonrpc": "2.0", "id": uuid.uuid4().hex, "method": method, "params": params}).encode()
