"""Turns the value in a column into a field, and a field into a table's cell, so that reading undoes writing.

A value that cannot be its field raises ValueError.
"""

import re
from collections.abc import Callable, Sequence
from functools import cache, partial
from json import JSONDecodeError
from typing import Any
from uuid import UUID

from pydantic import TypeAdapter, ValidationError
from pydantic.alias_generators import to_camel

from evalstore._internal import exact_json
from evalstore._internal.faults import in_words
from evalstore._internal.rows import ID_COLUMN, JSON_FIELDS, MAX_SEQUENCE_NUMBER, Row
from evalstore.formats import _json_values as json_values
from evalstore.formats._json_values import Number, as_written, parse_cell
from evalstore.models.base import Model
from evalstore.models.examples import ExampleContent

# Spreadsheets and data frames save 12 as 12.0, or as 12,0.
_WHOLE_NUMBER = re.compile(r"\s*([+-]?[0-9]{1,20})(?:\.0*|,00?)?\s*")
_TAG_SEPARATOR = re.compile(r"[,;\n]")
_TOOL_NAME = re.compile(r"\s*[\w.-]+\s*")
_WRONG_FORM = ("list_type", "model_type")
_FORMS = {
    "choices": '["Yes", "No"], or give a column for each choice',
    "tools": '[{"name": "search"}]',
    "follow_ups": '[{"prompt": "And then?"}]',
    "expected_tool_calls": '[{"name": "search", "arguments": {"for": "shoes"}}]',
    "assertions": '[{"evaluator": "contains", "value": "nine"}]',
}

# Apostrophes before a formula get one more, so that taking one off is always right.
_FORMULA = re.compile(r"'*(?:[\t\r]|[ \n]*[=+\-@])")
_PLAIN_NUMBER = re.compile(r"[+-](?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
FORMULA_STARTS = frozenset("'\t\r \n=+-@")

_SPEAKER = frozenset({"role", "speaker", "from", "author", "sender", "who", "actor"})
_USER = frozenset({"user", "human", "customer", "user_content", "user_message"})
_ASSISTANT = frozenset({"assistant", "ai", "bot", "gpt", "chatbot", "final_response"})


def is_empty(value: Any) -> bool:
    if isinstance(value, str):
        return not value or value.isspace()
    return value is None or (not value and isinstance(value, (list, dict)))


def text(value: Any) -> str | None:
    if isinstance(value, str):
        return value if value and not value.isspace() else None
    return None if value is None else as_written(value)


def sequence_number(value: Any) -> int | None:
    if type(value) is str and len(value) < 16 and value.isdecimal():
        return int(value)
    if type(value) is int and abs(value) <= MAX_SEQUENCE_NUMBER:
        return value
    if (written := text(value)) is None:
        return None
    if (match := _WHOLE_NUMBER.fullmatch(written)) is None:
        raise ValueError(f"must be a whole number, not {written[:40]!r}")
    if abs(number := int(match[1])) > MAX_SEQUENCE_NUMBER:
        raise ValueError(f"must be within {MAX_SEQUENCE_NUMBER:,} of zero")
    return number


def key(value: Any) -> str | None:
    # One missing id makes a data frame save all the others as 3.0.
    return str(value).removesuffix(".0") if type(value) is Number else text(value)


def split(value: Any) -> str | None:
    return text(next(iter(value), None) if type(value) is list and len(value) < 2 else value)


def answers(value: Any) -> list[str]:
    """The right answers in a column. A list with no text in it, such as [1, 2], is one answer."""
    if isinstance(value, list) and not any(isinstance(item, dict | list) for item in value):
        found = [item for item in value if item is not None]
        if len(found) < 2 or any(isinstance(item, str) for item in found):
            return [answer for answer in map(text, found) if answer]
    return [answer] if (answer := text(value)) else []


def accepted_responses(value: Any) -> list[str]:
    value = _parsed(value, "[")
    if isinstance(value, list):
        return [as_written(item) for item in value if item is not None]
    return [answer] if (answer := text(value)) else []


def context(value: Any) -> str | list[str] | None:
    if isinstance(value, list):
        return [as_written(item) for item in value if item is not None]
    return None if value in (None, {}) else as_written(value)


def tags(value: Any) -> list[str]:
    value = _parsed(value, "[")
    if isinstance(value, str):
        value = [tag.strip() for tag in _TAG_SEPARATOR.split(value)]
    items = value if isinstance(value, list) else [value]
    if any(isinstance(item, dict | list) for item in items):
        raise ValueError("must be a list of texts; rename the column to keep it as metadata")
    return [tag for tag in map(text, items) if tag]


def metadata(value: Any) -> dict[str, Any]:
    if type(value) is str and value[:2] == '{"':  # As an export has it, in every row.
        try:
            value = json_values.parse(value)
        except JSONDecodeError:
            value = parse_cell(value)
    if isinstance(value, dict) or isinstance(value := _parsed(value, "{"), dict):
        return value
    return {} if is_empty(value) else {"metadata": value}


def sandbox(value: Any) -> dict[str, Any] | None:
    match _structure(value):
        case None:
            return None
        case str(kind):
            return {"type": kind, "config": None}
        case [str(kind), config] if text(kind):
            return {"type": kind, "config": config}
        case {"type": str(kind), **rest} if text(kind) and rest.keys() <= {"config"}:
            return {"type": kind, "config": rest.get("config")}
    raise ValueError('must be a type such as docker, or {"type": ..., "config": ...}')


def _structure(value: Any) -> Any:
    value = _parsed(value, ("{", "["))
    return None if is_empty(value) else value


def _parsed(value: Any, opening: str | tuple[str, ...]) -> Any:
    """Text that opens as a list or an object has to be one."""
    return parse_cell(value) if isinstance(value, str) and value.lstrip().startswith(opening) else value


def without_trailing_blanks(choices: list[str]) -> list[str]:
    """A table has as many columns of choices as its longest question needs."""
    while choices and not choices[-1].strip():
        choices.pop()
    return choices


def holds_turns(value: Any) -> bool:
    """Whether the value has, anywhere in it, what looks like the turns of a conversation."""
    if isinstance(value, list):
        return any(map(holds_turns, value))
    if not isinstance(value, dict):
        return False
    return _is_turn(value) or any(map(holds_turns, value.values()))


def _is_turn(members: dict[str, Any]) -> bool:
    speakers = {who.strip().lower() for name in members.keys() & _SPEAKER if isinstance(who := members[name], str)}
    is_exchange = bool(members.keys() & _USER and members.keys() & _ASSISTANT)
    return is_exchange or "speaker" in members or bool(speakers & (_ASSISTANT | {"model", "agent"}))


def _by_its_type(field: str, value: Any) -> Any:
    """A field with no converter of its own is read as a request's would be."""
    if not (type(value) is list and value and field in JSON_FIELDS):
        value = _parsed(value, ("[", "{")) if field in JSON_FIELDS else text(value)
        if is_empty(value):
            return None
    try:
        return _without_models(_validator(field)(value))
    except ValidationError as error:
        fault = error.errors()[0]
        place = f" at {'.'.join(map(str, fault['loc']))[:80]}" if fault["loc"] else ""
        hint = f". Write it as {_FORMS[field]}" if field in _FORMS and fault["type"] in _WRONG_FORM else ""
        raise ValueError(f"is not valid{place}: it {in_words(fault)}{hint}") from None


def from_plain_text(field: str, value: Any) -> Any:
    """For a field that `map` names: a cell of plain text, or each of several, is one item of its list."""
    if field not in _AS_ITEM:
        return value
    if isinstance(value, str):
        if field == "reference_context":
            value = context_from_cell(value)  # A passage may well start with "[1]".
        elif value.lstrip().startswith(("[", "{")):
            return value
    items = [value] if isinstance(value, str) else value
    if not isinstance(items, list):
        return value
    return [_AS_ITEM[field](item) if isinstance(item, str) else item for item in items if not is_empty(item)]


def _named(name: str) -> Any:
    """Text that is no bare name, such as a call with its arguments, is left to be refused."""
    return {"name": name.strip()} if _TOOL_NAME.fullmatch(name) else name


_AS_ITEM: dict[str, Callable[[str], Any]] = {
    "reference_context": str,
    "follow_ups": lambda prompt: {"prompt": prompt},
    "tools": _named,
    "expected_tool_calls": _named,
}


@cache
def _validator(field: str) -> Callable[[Any], Any]:
    return TypeAdapter(ExampleContent.model_fields[field].rebuild_annotation()).validator.validate_python


_alias = cache(to_camel)


def _without_models(value: Any) -> Any:
    """A list of an example's parts, as it is stored. The user's own JSON inside them is left as it is."""
    if type(value) is not list or not value or type(value[0]) is str or not isinstance(value[0], Model):
        return value
    parts = []
    for part in value:
        members = {}
        for name, member in part.__dict__.items():
            if type(member) is list:
                if member:
                    members[_alias(name)] = _without_models(member)
            elif member is not None:
                members[_alias(name)] = member
        parts.append(members)
    return parts


def tools(value: Any) -> Any:
    """Also takes OpenAI's form, in which each function has an object around it."""
    if isinstance(value := _parsed(value, "["), list):
        value = list(map(_unwrapped, value))
    return _by_its_type("tools", value)


def _unwrapped(tool: Any) -> Any:
    if isinstance(tool, dict) and isinstance(tool.get("function"), dict):
        return {name: member for name, member in tool["function"].items() if name != "strict"}
    return tool


_OWN_CONVERTERS: dict[str, Callable[[Any], Any]] = {
    "sequence_number": sequence_number,
    "key": key,
    "accepted_responses": accepted_responses,
    "context": context,
    "tags": tags,
    "split": split,
    "metadata": metadata,
    "sandbox": sandbox,
    "tools": tools,
}
CONVERTERS: dict[str, Callable[[Any], Any]] = {
    field: _OWN_CONVERTERS.get(field, partial(_by_its_type, field))
    for field in Row._fields
    if field not in ("prompt", "expected_response", "input")
}
"""The fields that depend on their own column alone. The other three are settled together."""
COMMONLY_NAMED = frozenset({"choices", "tools", "follow_ups", "expected_tool_calls", "reference_context", "assertions"})
"""Fields whose names other files use for other things. A value of another form is metadata, and no fault."""


def needs_apostrophe(text: str) -> bool:
    """Whether a spreadsheet would run the text as a formula."""
    return _FORMULA.match(text) is not None and _PLAIN_NUMBER.fullmatch(text) is None


def as_id(cell: object) -> UUID | None:
    try:
        return UUID(cell.strip()) if isinstance(cell, str) else None
    except ValueError:
        return None


def has_only_fields(header: Sequence[str]) -> bool:
    """Whether an export with `fields` could have this header. So could a file typed by hand."""
    return set(header) <= {*Row._fields, ID_COLUMN}


def is_export_header(header: Sequence[str]) -> bool:
    return list(header[:2]) == ["sequence_number", "prompt"] or (
        ("sequence_number" in header or ID_COLUMN in header) and has_only_fields(header)
    )


def context_to_cell(stored: str) -> str:
    """A list is JSON. Text is itself, unless it would be read as something else."""
    context = exact_json.loads(stored)
    return context if isinstance(context, str) and context_from_cell(context) == context else stored


def context_from_cell(cell: str) -> str | list[str]:
    if not cell.startswith(("[", '"')):
        return cell
    try:
        value = json_values.parse_cell(cell)
    except json_values.PARSE_ERRORS:
        return cell
    if isinstance(value, list):
        return value if all(isinstance(item, str) for item in value) else cell
    # Quotation marks are the author's own, unless they protect text that looks like a list.
    return cell if context_from_cell(value) == value else str(value)
