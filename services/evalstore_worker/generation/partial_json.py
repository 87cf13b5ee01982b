"""Finds the whole examples in a reply, whatever surrounds them and wherever it breaks off.

Only what the JSON decoder reads to its closing brace counts. Libraries that repair JSON close a
half-written example instead, which would store half an answer as if it were the right one.
"""

import contextlib
import json
import re
from dataclasses import dataclass, field
from typing import Any

import msgspec
from pydantic import ValidationError

from evalstore.models.base import is_blank
from evalstore_worker.generation.drafted_examples import DraftedExample, is_storable, read_example
from evalstore_worker.generation.reply_format import PLACEHOLDER

# Numbers stay as they were written, and a raw line break in a string is allowed.
_DECODER = json.JSONDecoder(parse_int=msgspec.Raw, parse_float=msgspec.Raw, parse_constant=msgspec.Raw, strict=False)

_REASONING = "think|thinking|reasoning"
_JSON_OR_REASONING = re.compile(rf'(?:\[\s*+)?\{{\s*+"|<(?P<opening>{_REASONING})>|</(?P<closing>{_REASONING})>')
_PROMPT_OR_LIST = re.compile(r'"prompt"\s*+:|(?P<list>\[)\s*+(?=\{\s*+")')
_TRAILING_COMMA = re.compile(r",\s*+(?=[\]}])")

# Each fault can cost a pass over the reply, so a long reply is allowed fewer.
_FAULT_BUDGET = 200_000_000
_MAX_EXAMPLES = 10_000
_MAX_NAME_LENGTH = 200
_MAX_DESCRIPTION_LENGTH = 2_000
_HEADER_FIELDS = ("name", "description", "examples")


@dataclass(slots=True)
class ParsedReply:
    examples: list[DraftedExample]
    name: str | None
    description: str | None
    faults: list[str]
    """What was wrong with each example that was dropped."""
    broken: bool
    """True if some JSON was cut off or malformed."""
    warnings: list[str]
    """What else of the reply was left out or moved."""


@dataclass(slots=True)
class _Found:
    listed: list[Any] = field(default_factory=list)
    unlisted: list[Any] = field(default_factory=list)
    """Examples outside any list: JSON Lines, or else just an illustration in the prose."""
    header: dict[str, Any] = field(default_factory=dict)
    in_broken_list: bool = False
    broken: bool = False


def parse_reply(reply: str) -> ParsedReply:
    found = _scan(reply)
    candidates = found.listed or found.unlisted
    examples, faults = [], []
    warnings: list[str] = []
    for candidate in candidates[:_MAX_EXAMPLES]:
        try:
            examples.append(read_example(candidate, warnings))
        except ValidationError as error:
            fault = error.errors(include_input=False)[0]
            place = ".".join(map(str, fault["loc"])) or "example"
            faults.append(f"{place}: {fault['msg'].removeprefix('Value error, ')}")
    faults += [f"example: is past the first {_MAX_EXAMPLES:,} of the reply"] * (len(candidates) - _MAX_EXAMPLES)
    if found.listed and found.unlisted:
        warnings.append("An example outside the reply's list was taken for an illustration, and left out.")
    if found.broken:
        warnings.append("A reply's JSON was cut off or malformed. Only its whole examples were read.")
    elif not candidates:
        warnings.append("A reply held no examples.")
    warnings += (
        f"A reply's field {name[:60]!r} was left out, since it is outside any example."
        for name, value in found.header.items()
        if value and name not in _HEADER_FIELDS
    )
    name = _label(found.header, "name", _MAX_NAME_LENGTH, warnings)
    description = _label(found.header, "description", _MAX_DESCRIPTION_LENGTH, warnings)
    return ParsedReply(examples, name, description, faults, found.broken, list(dict.fromkeys(warnings)))


def _scan(text: str) -> _Found:
    found, position, budget = _Found(), 0, _FAULT_BUDGET
    while budget > 0 and (start := _JSON_OR_REASONING.search(text, position)):
        if tag := start["opening"]:
            position = text.find(f"</{tag}>", start.end())
            if position < 0:
                break
        elif start["closing"]:
            # Some chat templates open the tag themselves, so all that came before was reasoning.
            found, position = _Found(), start.end()
        else:
            try:
                value, position = _DECODER.raw_decode(text, start.start())
                _collect(found, value, listed=found.in_broken_list)
            except json.JSONDecodeError as error:
                budget -= len(text)
                text, position = _recover(found, start.start(), error)
            except RecursionError:
                found.broken = True
                break
    return found


def _collect(found: _Found, value: Any, *, listed: bool) -> None:
    if isinstance(value, list):
        # Whatever stands beside an example was meant as one, so it is read or else reported.
        _collect_items(found, value, are_examples=any(map(_is_example, value)))
    elif isinstance(value, dict):
        if "examples" in value and not (listed and "prompt" in value):
            found.header = value
        elif _is_example(value):
            (found.listed if listed else found.unlisted).append(value)
            return
        for name, item in value.items():
            if name == "examples" and isinstance(item, list):
                _collect_items(found, item, are_examples=True)
            else:
                _collect(found, item, listed=listed)


def _collect_items(found: _Found, items: list[Any], *, are_examples: bool) -> None:
    for item in items:
        count = len(found.listed)
        if not (are_examples and isinstance(item, dict) and "input" in item):
            _collect(found, item, listed=True)
        if are_examples and len(found.listed) == count:
            found.listed.append(item)


def _is_example(value: Any) -> bool:
    return isinstance(value, dict) and bool(value.keys() & {"prompt", "expected_response", "expectedResponse"})


def _recover(found: _Found, start: int, error: json.JSONDecodeError) -> tuple[str, int]:
    """The text to read on in, and from where, after the value at `start` proved broken."""
    text = error.doc
    comma = _TRAILING_COMMA.match(text, max(start, text.rfind(",", start, error.pos + 1)))
    if comma and error.pos in comma.span():
        return text[: comma.start()] + text[comma.end() :], start
    found.broken = True
    if (inner := _PROMPT_OR_LIST.search(text, start, error.pos)) and inner["list"]:
        # A list, or the object around one. Its items are read one by one.
        with contextlib.suppress(ValueError):
            found.header = _DECODER.decode(text[start : inner.start()] + "[]}")
        found.in_broken_list = True
        return text, inner.end()
    cut_off = error.msg.startswith("Unterminated string")
    return text, len(text) if cut_off else error.pos


def _label(header: dict[str, Any], name: str, max_length: int, warnings: list[str]) -> str | None:
    value = header.get(name)
    if value in (None, PLACEHOLDER) or (isinstance(value, str) and is_blank(value)):
        return None
    if isinstance(value, str) and len(value) <= max_length and is_storable(value):
        return value.strip()
    warnings.append(f"A reply's {name} was left out, since it is not text of up to {max_length:,} characters.")
    return None
