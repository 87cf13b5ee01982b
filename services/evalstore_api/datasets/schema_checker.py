"""Runs in a process of its own: checks examples against a dataset's schema.

A small schema can take exponential time, and the library holds the interpreter's lock while it works. So the API
never runs it, and this process ends itself when one message has used too much processor time.
"""

import signal
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from evalstore._internal import exact_json
from evalstore_runtime.subprocesses import Parent

if TYPE_CHECKING:
    from jsonschema_rs import ValidationError

Fields = tuple[str, str | None, str | None, str | None]
"""An example's prompt, input, metadata and expected response, as they are stored."""
Fault = tuple[str, str]
"""A path and a message."""

_MOST_CHARACTERS = 300
_TEXT_KEYWORDS = frozenset({"enum", "const", "pattern", "minLength", "maxLength", "format"})
_ANNOTATIONS = frozenset({"$schema", "$id", "$comment", "title", "description", "examples", "default"})


class Unusable(NamedTuple):
    """The reply if the schema itself is at fault."""

    path: str
    message: str


def serve(parent: Parent) -> None:
    """Answers each schema and batch of examples with the faults of those that break it, by their positions."""
    import jsonschema_rs  # noqa: F401  (The API has no use for it, and loading it must not count as a schema's time.)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # It ends with its parent.
    while True:
        schema, examples, seconds = parent.receive()
        signal.setitimer(signal.ITIMER_PROF, seconds)  # The signal has no handler, so it stops native code too.
        reply = _check(schema, examples)
        signal.setitimer(signal.ITIMER_PROF, 0)
        parent.send(reply)


def _check(schema: str, examples: Sequence[Fields]) -> dict[int, list[Fault]] | Unusable:
    if isinstance(checks := _compile(schema), Unusable):
        return checks
    faults: dict[int, list[Fault]] = {}
    for check in checks:
        for position, example in enumerate(examples):
            if fault := check(example):
                faults.setdefault(position, []).append(fault)
    return faults


@lru_cache(maxsize=8)
def _compile(schema: str) -> list[Callable[[Fields], Fault | None]] | Unusable:
    checks = []
    for field, part in exact_json.loads(schema).items():
        if isinstance(check := _check_of(field, part), Unusable):
            return check
        checks.append(check)
    return checks


def _check_of(field: str, schema: dict[str, Any]) -> Callable[[Fields], Fault | None] | Unusable:
    from jsonschema_rs import ValidationError, validator_for

    try:
        # The mask keeps examples' values out of the messages, which idempotency records and generations store.
        validator = validator_for(schema, offline=True, validate_formats=True, mask="the value")
    except ValidationError as error:
        path, message = _fault_of(f"schema.{field}", error)
        if error.kind.name == "$ref":
            return Unusable(path, f"may refer only to its own parts and to the standard drafts: {message}")
        return Unusable(path, f"is not valid JSON Schema: {message}")
    except ValueError as error:
        return Unusable(f"schema.{field}", f"is not valid JSON Schema: {error}"[:_MOST_CHARACTERS])

    value_of = {"input": _input_of, "metadata": _metadata_of}.get(field) or _reader_of_expected(schema)
    if value_of is None:
        return Unusable(f"schema.{field}", "needs a type: string to check the text, or another to check the JSON in it")

    def check(example: Fields) -> Fault | None:
        try:
            value = value_of(example)
        except ValueError:
            return field, "the text is not JSON"
        try:
            validator.validate(value)
        except ValidationError as error:
            path, message = _fault_of(field, error)
            if field == "input" and example[1] is None:
                return path, f"{message} (with no structured input, the prompt is checked)"
            if field == "expectedResponse" and example[3] is None:
                return path, "the example has none, and the schema does not allow null"
            return path, message
        return None

    return check


def _fault_of(field: str, error: "ValidationError") -> Fault:
    path = ".".join([field, *map(str, error.instance_path)])
    return path[:_MOST_CHARACTERS], error.message[:_MOST_CHARACTERS]


def _input_of(example: Fields) -> Any:
    return example[0] if example[1] is None else exact_json.loads(example[1])


def _metadata_of(example: Fields) -> Any:
    return exact_json.loads(example[2] or "{}")


def _reader_of_expected(schema: dict[str, Any]) -> Callable[[Fields], Any] | None:
    """None if the schema could be meant for either the text or its JSON. Any text would meet `required`, say."""
    if "type" in schema:
        is_text = "string" in schema["type"]  # The type is one name or a list of them.
        return (lambda example: example[3]) if is_text else (lambda example: exact_json.loads(example[3] or "null"))
    listed = [*schema.get("enum", ()), schema.get("const")]
    if schema.keys() <= _TEXT_KEYWORDS | _ANNOTATIONS and all(isinstance(value, str | None) for value in listed):
        return lambda example: example[3]
    return None
