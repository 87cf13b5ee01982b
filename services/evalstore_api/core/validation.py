"""Turns the fields of a request into its model, or into an error that names each fault."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic.alias_generators import to_camel
from pydantic_core import ErrorDetails

from evalstore._internal import exact_json
from evalstore._internal.faults import in_words
from evalstore._internal.limits import Limits
from evalstore._internal.text import near_miss
from evalstore.errors import Invalid, Malformed, NotFound, Problem
from evalstore.models.base import Request

Input = TypeVar("Input", bound=Request)

_MOST_PROBLEMS = 20
_UNION_MEMBER = re.compile(r"str|int|float|bool|constrained-\w+|[\w-]+\[.*\]")
# Examples are held to the depth limit where they are saved. A request wraps them in up to two more levels.
_WRAPPING = 2


def parse_fields(body: bytes) -> dict[str, Any]:
    try:
        fields = exact_json.loads(body.removeprefix(b"\xef\xbb\xbf")) if body.strip() else {}
    except ValueError as error:
        if "recursion limit" in str(error):
            raise Invalid("The request is nested more deeply than EVAL_JSON_MAX_DEPTH allows.") from None
        raise Malformed(f"The request is not valid JSON: {error}.") from None
    if not isinstance(fields, dict):
        raise Malformed("The request must be a JSON object.")
    return fields


def validate(kind: type[Input], fields: dict[str, Any], limits: Limits) -> Input:
    for name, value in fields.items():
        require_storable(name, value, limits.json_max_depth + _WRAPPING)
    with as_invalid(kind):
        return kind.model_validate(fields)


def require_storable(field: str, value: object, max_depth: int) -> None:
    try:
        exact_json.check_storable(value, max_depth)
    except ValueError as error:
        raise invalid(field, str(error)) from None


def require_short(field: str, text: str | None, limits: Limits) -> None:
    if text and len(text) > limits.name_max_length:
        raise invalid(field, f"has {len(text):,} characters, and EVAL_NAME_MAX_LENGTH is {limits.name_max_length}")


def invalid(field: str, fault: str) -> Invalid:
    return Invalid(f"{field} {fault}.", [Problem(fault, field)])


@contextmanager
def as_invalid(kind: type[Request]) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        faults = error.errors(include_url=False)[:_MOST_PROBLEMS]
        for fault in faults:
            if fault["type"] == "uuid_parsing" and len(fault["loc"]) == 1:
                raise NotFound(f"{fault['input']!r} is not an id. Ids are UUIDs, which lists show.") from None
        problems = [Problem(_explain(fault, kind), _place(fault)) for fault in faults]
        raise Invalid(f"The request is invalid. {summary_of(problems)}.", problems) from None


def summary_of(problems: Sequence[Problem]) -> str:
    return "; ".join(f"{p.field}: {p.message}" if p.field else p.message for p in problems[:3])


def _place(fault: ErrorDetails) -> str | None:
    """The field's path, without the labels that pydantic gives to the members of a union."""
    is_named = fault["type"] == "extra_forbidden"
    steps = [str(step) for step in fault["loc"] if is_named or not _UNION_MEMBER.fullmatch(str(step))]
    return ".".join(steps) or None


def _explain(fault: ErrorDetails, kind: type[Request]) -> str:
    if fault["type"] != "extra_forbidden":
        return in_words(fault)
    known = [to_camel(name) for name in kind.model_fields] if len(fault["loc"]) == 1 else []
    given = str(fault["loc"][-1])[:100]
    if to_camel(given) in known:
        return "is given twice, in two spellings"
    by_folded = {name.casefold(): name for name in known}
    guess = near_miss(given, by_folded, cutoff=0.6)
    return f"is not a known field (did you mean {by_folded[guess]}?)" if guess else "is not a known field"
