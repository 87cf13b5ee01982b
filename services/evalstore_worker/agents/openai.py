"""Any OpenAI-compatible chat endpoint. Closing the connection is the only way to cancel a request."""

import base64
import json
from dataclasses import replace
from functools import lru_cache
from typing import Any

from yarl import URL

from evalstore._internal.text_files import TextCheck, decode
from evalstore.evaluation.output import as_messages, joined, split_reasoning
from evalstore.models.agents import Agent, Usage
from evalstore_worker.agents import tools
from evalstore_worker.agents.calls import BadReply, Fault, Question, QuestionFile, Reply, Undeliverable, quote
from evalstore_worker.agents.http import Origin, Pool, at_path
from evalstore_worker.agents.statuses import Refused

_ENDPOINT = "/chat/completions"
_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), allow_nan=False)
# Servers differ in how they refuse a `response_format` that they lack.
_REFUSED_FORMAT = (400, 422, 500, 501)
# OpenAI refuses these parameters in a request that offers no tools.
_ONLY_WITH_TOOLS = ("tool_choice", "parallel_tool_calls")
# A larger count is no real one, and its sums could overflow the database's integers.
_MOST_TOKENS = 20_000_000


_IMAGES = ("image/gif", "image/jpeg", "image/png", "image/webp")


class OpenAiCaller:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool

    async def ask(self, agent: Agent, question: Question, deadline: float) -> Reply:
        try:
            reply = await _ask(Origin(self._pool, agent, deadline, may_defer=question.may_defer), question)
        except Refused as refusal:
            if refusal.filter_message is None:
                raise
            reply = Reply(refusal.filter_message, refused=True)
        if question.is_scored:
            answer, thoughts = split_reasoning(reply.text)
            return replace(reply, text=answer, reasoning=joined(reply.reasoning, thoughts))
        if reply.refused:
            cause = f"declined the request{quote(agent, reply.text)}"
            raise BadReply(agent, cause, "Reword the request, or use another model.")
        return reply


async def _ask(origin: Origin, question: Question) -> Reply:
    agent, names = origin.agent, tools.openai_names(question.tools)
    body = agent.parameters | {"model": agent.model, "messages": _conversation_of(agent, question, names)}
    if question.tools:
        functions = [tools.definition_of(tool) | {"name": names[tool.name]} for tool in question.tools]
        body["tools"] = [{"type": "function", "function": function} for function in functions]
    else:
        body = {name: value for name, value in body.items() if name not in _ONLY_WITH_TOOLS}
    if question.reply_schema:
        shape = {"name": "reply", "strict": True, "schema": question.reply_schema}
        try:
            return await _complete(
                origin, body | {"response_format": {"type": "json_schema", "json_schema": shape}}, names
            )
        except Refused as refusal:
            if refusal.status not in _REFUSED_FORMAT or refusal.filter_message is not None:
                raise
    return await _complete(origin, body, names)


async def _complete(origin: Origin, body: dict[str, Any], names: dict[str, str]) -> Reply:
    received = await origin.request("POST", _endpoint_of(origin.url), _ENCODER.encode(body).encode(errors="replace"))
    try:
        return _reply_of(json.loads(received), names)
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        cause = f"sent a reply that is not a chat completion{quote(origin.agent, received.decode(errors='replace'))}"
        advice = "Check that its url is the API's base URL, which usually ends in /v1."
        raise BadReply(origin.agent, cause, advice, fault=Fault.SETUP) from None


@lru_cache(maxsize=256)
def _endpoint_of(url: URL) -> URL:
    return at_path(url, url.raw_path.rstrip("/").removesuffix(_ENDPOINT) + _ENDPOINT)


def _reply_of(completion: Any, names: dict[str, str]) -> Reply:
    choice = completion["choices"][0]
    ending = choice.get("finish_reason")
    message = (choice.get("message") or {}) if ending == "content_filter" else choice["message"]
    content, refusal = message.get("content") or "", _text_of(message.get("refusal") or "")
    own_names = {sent: name for name, sent in names.items()}
    functions = [call["function"] for call in message.get("tool_calls") or ()]
    return Reply(
        _text_of(content) or refusal,
        [tools.call_of(own_names.get(f["name"], f["name"]), f.get("arguments")) for f in functions],
        reasoning=_reasoning_of(message),
        usage=_usage_of(completion),
        cut_off=ending == "length",
        refused=bool(refusal) or ending == "content_filter",
    )


def _text_of(content: str | list[dict[str, Any]]) -> str:
    if isinstance(content, str):
        return content
    return "".join(part["text"] for part in content if part["type"] == "text")


def _reasoning_of(message: dict[str, Any]) -> str:
    match message:
        case {"reasoning_content": str(text)} | {"reasoning": str(text)} if text:
            return text
        case {"content": list(parts)}:
            return joined(*(_text_of(part.get("thinking") or "") for part in parts))
    return ""


def _usage_of(completion: Any) -> Usage | None:
    match completion:
        case {"usage": {"prompt_tokens": int(read), "completion_tokens": int(written)}}:
            if 0 <= read < _MOST_TOKENS and 0 <= written < _MOST_TOKENS:
                return Usage(input_tokens=read, output_tokens=written)
    return None


def _conversation_of(agent: Agent, question: Question, names: dict[str, str]) -> list[dict[str, Any]]:
    messages = [{"role": "system", "content": agent.instructions}] if agent.instructions else []
    for turn, (asked, reply) in enumerate(question.earlier):
        messages += [*_messages_of(agent, asked), *as_messages(reply.text, reply.tool_calls, turn)]
    return [_renamed(message, names) for message in (*messages, *_messages_of(agent, question))]


def _renamed(message: dict[str, Any], names: dict[str, str]) -> dict[str, Any]:
    """The message, with its calls under the names that the tools are sent by."""

    def renamed(call: Any) -> Any:
        match call:
            case {"function": {"name": str(name)} as function}:
                return call | {"function": function | {"name": names.get(name, name)}}
        return call

    calls = message.get("tool_calls")
    return message | {"tool_calls": list(map(renamed, calls))} if isinstance(calls, list) else message


def _messages_of(agent: Agent, question: Question) -> list[dict[str, Any]]:
    """The question as the messages of a chat completion.

    The appendix and the file join the user's last message, since some models refuse two user messages in a row.
    """
    messages = [dict(message) for message in question.chat] or [{"role": "user", "content": question.text}]
    extras = [_text_part(question.appendix)] if question.appendix else []
    if question.file:
        extras.append(_file_part(agent, question.file))
    if extras:
        if not any(message["role"] == "user" for message in messages):
            messages.append({"role": "user"})
        last = next(message for message in reversed(messages) if message["role"] == "user")
        last["content"] = _joined(last.get("content") or "", extras)
    return messages


def _joined(content: Any, extras: list[dict[str, Any]]) -> str | list[Any]:
    if isinstance(content, list):
        return [*content, *extras]
    parts = [_text_part(str(content)), *extras]
    # Servers of text-only models may take nothing but a string.
    return "".join(part["text"] for part in parts) if all("text" in part for part in parts) else parts


def _file_part(agent: Agent, file: QuestionFile) -> dict[str, Any]:
    if not isinstance(file.content, bytes):
        cause = f"speaks openai, which cannot carry a reference to {file.name!r}"
        raise Undeliverable(agent, cause, "Register it with the fileDelivery inline.", final=True)
    if file.media_type in _IMAGES:
        url = f"data:{file.media_type};base64,{base64.b64encode(file.content).decode()}"
        return {"type": "image_url", "image_url": {"url": url}}
    check = TextCheck()
    check.feed(file.content, final=True)
    if check.fault:
        cause = f"speaks openai, which cannot carry {file.name!r} ({file.media_type}), as {check.fault}"
        raise Undeliverable(agent, cause, "Attach UTF-8 text, or a PNG, JPEG, GIF or WebP image.", final=True)
    return _text_part(f"\n\nFile {file.name}:\n{decode(file.content)}")


def _text_part(text: str) -> dict[str, Any]:
    return {"type": "text", "text": text}
