"""How templates show values. Each gives plain text or data, which the template then escapes."""

import json
import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any, Literal
from urllib.parse import quote

from evalstore._internal import exact_json
from evalstore._internal.parts import message_part
from evalstore._internal.readable import READABLE, call_text, dropped_text
from evalstore._internal.text import stretches

_LABELS = {
    "inputArtifact": "Input file",
    "expectedArtifact": "Expected file",
    "followUps": "Follow-ups",
    "llm_judge": "LLM judge",
    "rouge": "ROUGE",
    "valid_json": "Valid JSON",
    "json_diff": "JSON diff",
}

Stretch = tuple[Literal["same", "del", "ins"], str]

_CONTEXT = 200
_MOST_SHOWN = 20_000
_MOST_IN_A_LINE = 100


def number(value: int) -> str:
    return f"{value:,}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def size(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:,.1f} TB"


def percent(score: float | None) -> str:
    return "\N{EN DASH}" if score is None else f"{score:.1%}".replace(".0%", "%")


def points(difference: float) -> str:
    return f"{difference * 100:+.1f}".replace("-", "\N{MINUS SIGN}") if difference else "0.0"


def days_from_now(days: int) -> str:
    return (datetime.now(UTC) + timedelta(days=days)).isoformat(timespec="seconds")


def is_past(moment: str) -> bool:
    return datetime.fromisoformat(moment) <= datetime.now(UTC)


def label(name: str) -> str:
    """A field, status or evaluator in words."""
    return _LABELS.get(name) or re.sub(r"_|(?=[A-Z])", " ", name).capitalize()


def clip(text: str, length: int = 280) -> str:
    return text if len(text) <= length else f"{text[:length]}…"


def indented(value: Any) -> str:
    """JSON with its key order and every digit, which a script would lose by parsing it."""
    return "" if value in (None, [], {}) else json.dumps(value, indent=2, ensure_ascii=False)


def as_json(value: Any) -> str:
    """Unlike Jinja's `tojson`, this keeps the order of keys."""
    return exact_json.dumps(value)


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else exact_json.dumps(value)


def in_a_line(value: Any) -> str:
    """The start of any JSON value, without its brackets and quotation marks, for a table's cell."""
    if isinstance(value, list):
        return ", ".join(map(in_a_line, value[:_MOST_IN_A_LINE]))
    if isinstance(value, dict):
        return ", ".join(f"{name}: {in_a_line(member)}" for name, member in islice(value.items(), _MOST_IN_A_LINE))
    return "" if value is None else as_text(value)


def field_text(example: dict[str, Any], field: str) -> str:
    """A field of an example, for reading."""
    value = example.get(field)
    if value and field in READABLE:
        return READABLE[field](value)
    if value and field == "tags":
        return ", ".join(value)
    return value if isinstance(value, str) else indented(value)


def conversation(structured: Any) -> list[tuple[str, str]]:
    """The role and text of each chat message. Empty for any other input."""
    messages = structured.get("messages") if isinstance(structured, dict) else structured
    if not isinstance(messages, list) or not all(isinstance(each, dict) and "role" in each for each in messages):
        return []
    return [(as_text(message["role"]), message_part(message).text) for message in messages]


def calls(made: list[dict[str, Any]]) -> list[str]:
    return [call_text(call) for call in made]


def transcript(messages: list[dict[str, Any]]) -> list[tuple[str, str]]:
    """The role and text of each message of a trial, with the tools that it called."""
    turns = []
    for message in messages:
        lines = [message["content"], *(f"Calls {call}" for call in calls(message.get("toolCalls", [])))]
        role = f"{message['role']} (its start)" if message.get("truncated") else message["role"]
        turns.append((role, "\n".join(filter(None, lines))))
    return turns


def segment(name: str) -> str:
    return quote(name, safe="")


def word_diff(before: str, after: str) -> list[Stretch]:
    """Two texts as one series of stretches, each kept, deleted or inserted."""
    marked: list[Stretch] = []
    for old, new in stretches(before, after):
        marked += [("same", old)] if old == new else [("del", old), ("ins", new)]
    return [(kind, _shortened(text, _CONTEXT if kind == "same" else _MOST_SHOWN)) for kind, text in marked if text]


FILTERS: dict[str, Callable[..., Any]] = {
    function.__name__: function
    for function in (
        as_json, as_text, calls, clip, conversation, counted, days_from_now, dropped_text, field_text, in_a_line,
        indented, is_past, label, number, percent, points, segment, size, transcript, word_diff,
    )
}  # fmt: skip


def _shortened(text: str, each_end: int) -> str:
    return text if len(text) <= 3 * each_end else f"{text[:each_end]} […] {text[-each_end:]}"
