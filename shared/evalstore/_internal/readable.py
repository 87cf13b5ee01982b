"""An example's choices, tools, follow-ups and their references as plain text, for the terminal and the web app.

Values are in the form that the API sends. The text leaves nothing out, so that a diff of it shows every change.
"""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from evalstore._internal.choices import letter_of

Part = Mapping[str, Any]

_DROP_REASONS = {
    "quotationNotFound": "without a true quotation",
    "repeat": "repeated",
    "nearDuplicate": "nearly repeated",
    "copy": "copied from the run",
    "noRoom": "with no room in the dataset",
    "schemaViolated": "that broke the schema",
    "surplus": "more than were asked for",
    "purged": "quoting a purged example",
}


def call_text(call: Part) -> str:
    arguments = call.get("arguments")
    return f"{call['name']}({'' if arguments is None else _json(arguments)})"


def dropped_text(dropped: Mapping[Any, int]) -> str:
    """A generation's counts of dropped drafts, by their reasons."""
    return ", ".join(f"{count:,} {_DROP_REASONS.get(reason, reason)}" for reason, count in dropped.items())


def _choices(choices: Sequence[str]) -> str:
    return "\n".join(_item(f"{letter_of(place)}. ", choice) for place, choice in enumerate(choices))


def _tools(tools: Sequence[Part]) -> str:
    return "\n".join(_item("", "\n".join(_tool_lines(tool))) for tool in tools)


def _tool_lines(tool: Part) -> Iterator[str]:
    yield tool["name"] + (f": {tool['description']}" if tool.get("description") else "")
    if tool.get("parameters") is not None:
        yield f"parameters: {_json(tool['parameters'])}"


def _follow_ups(turns: Sequence[Part]) -> str:
    # The example's own prompt is turn 1.
    return "\n".join(_item(f"Turn {number}: ", "\n".join(_turn_lines(turn))) for number, turn in enumerate(turns, 2))


def _turn_lines(turn: Part) -> Iterator[str]:
    yield turn["prompt"]
    if expected := turn.get("expectedResponse"):
        yield _item("expected: ", expected)
    yield from (_item("expected call: ", _expected_call(call)) for call in turn.get("expectedToolCalls", ()))
    yield from (_item("assertion: ", _assertion(assertion)) for assertion in turn.get("assertions", ()))


def _expected_calls(calls: Sequence[Part]) -> str:
    return "\n".join(map(_expected_call, calls))


def _expected_call(call: Part) -> str:
    return f"{call['name']}, with any arguments" if call.get("arguments") is None else call_text(call)


def _passages(passages: Sequence[str]) -> str:
    return "\n".join(_item(f"{number}. ", passage) for number, passage in enumerate(passages, 1))


def _assertions(assertions: Sequence[Part]) -> str:
    return "\n".join(_item("", _assertion(assertion)) for assertion in assertions)


def _assertion(assertion: Part) -> str:
    return str(assertion["evaluator"]) + (f": {assertion['value']}" if assertion.get("value") else "")


def _item(lead: str, text: str) -> str:
    """Later lines are indented, so that none can be taken for the next item."""
    return lead + text.replace("\n", "\n   ")


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


READABLE: dict[str, Callable[[Any], str]] = {
    "choices": _choices,
    "tools": _tools,
    "followUps": _follow_ups,
    "expectedToolCalls": _expected_calls,
    "referenceContext": _passages,
    "assertions": _assertions,
}
