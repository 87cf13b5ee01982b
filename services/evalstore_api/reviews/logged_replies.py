"""Reads what an agent did in production from the metadata that the layouts of logs and traces leave."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from pydantic import ValidationError

from evalstore.formats.layouts import Unreadable
from evalstore.formats.layouts._messages import calls_in, tool_calls_of
from evalstore.models.base import is_blank
from evalstore.models.examples import ToolCall


class Reply(NamedTuple):
    response: str | None
    tool_calls: list[ToolCall]
    failed: bool


def reply_of(metadata: Mapping[str, Any]) -> Reply:
    """Anyone may have edited the metadata since the import, so no part of it is taken to have its shape."""
    error, steps = metadata.get("logged_error"), metadata.get("logged_steps")
    text = error.get("response") if isinstance(error, dict) else metadata.get("logged_response")
    try:
        calls = [ToolCall(**call) for step in (steps if isinstance(steps, list) else ()) for call in _calls_in(step)]
    except (Unreadable, ValidationError):
        # A model may write arguments that are no JSON. The calls before that one would be only a part of the answer.
        calls = []
    return Reply(text if isinstance(text, str) and not is_blank(text) else None, calls, bool(error))


def _calls_in(message: Any) -> Iterator[dict[str, Any]]:
    """As OpenAI writes them, or in Anthropic's or Bedrock's blocks."""
    if not isinstance(message, dict) or message.get("role") != "assistant":
        return
    yield from calls_in(message)
    for block in content if isinstance(content := message.get("content"), list) else ():
        if isinstance(block, dict):
            yield from tool_calls_of(block if block.get("type") == "tool_use" else block.get("toolUse"))
