"""What `search`, `hasExpected` and `sort` look at in an example. The server's SQL is built from these declarations."""

from collections.abc import Iterator
from typing import Any

from evalstore._internal import exact_json
from evalstore._internal.rows import Row

SEARCHED_TEXT_FIELDS = ("prompt", "expected_response")
SEARCHED_PATHS = {
    "input": ("$.content", "$.content.text", "$.messages.content", "$.messages.content.text"),
    "accepted_responses": ("$",),
    "choices": ("$",),
    "tools": ("$.name", "$.description"),
    "follow_ups": (
        *("$.prompt", "$.expectedResponse", "$.assertions.value"),
        *("$.expectedToolCalls.name", "$.expectedToolCalls.arguments.**"),
    ),
    "expected_tool_calls": ("$.name", "$.arguments.**"),
    "reference_context": ("$",),
    "assertions": ("$.value",),
}
"""Where each JSON field has its texts. As in SQL's lax JSON paths, a list stands for its items, and ** is any depth."""

SCORED_FIELDS = ("expected_response", "accepted_responses", "expected_tool_calls", "reference_context", "assertions")
"""The references that a response can be scored against. An expected file is one too, as is any of a follow-up's."""


def searched_texts(row: Row) -> Iterator[str]:
    """The texts that a search looks in. A match lies within one of them."""
    yield from filter(None, (getattr(row, field) for field in SEARCHED_TEXT_FIELDS))
    for field, paths in SEARCHED_PATHS.items():
        if stored := getattr(row, field):
            document = exact_json.loads(stored)
            for path in paths:
                yield from _texts_at(document, path.split(".")[1:])


def has_reference(row: Row) -> bool:
    """Whether anything in the row can be scored against. The caller adds the expected file, which a row lacks."""
    if any(getattr(row, field) for field in SCORED_FIELDS):
        return True
    return any(turn.keys() != {"prompt"} for turn in exact_json.loads(row.follow_ups or "[]"))


def value_at(metadata: dict[str, Any], path: str) -> Any:
    """The value that a sort by this dotted path goes by, or None. A column's own name may have dots in it."""
    value: Any = metadata
    for step in path.split("."):
        value = value.get(step) if isinstance(value, dict) else None
    return metadata.get(path) if value is None else value


def _texts_at(value: Any, steps: list[str]) -> Iterator[str]:
    for item in value if isinstance(value, list) else [value]:
        if isinstance(item, str) and steps in ([], ["**"]):
            yield item
        elif steps == ["**"] and isinstance(item, dict | list):
            yield from _texts_at(list(item.values()) if isinstance(item, dict) else item, steps)
        elif steps and isinstance(item, dict):
            yield from _texts_at(item.get(steps[0]), steps[1:])
