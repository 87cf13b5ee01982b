"""Reads one example as a model writes it. What is plainly meant is taken, and what is left out is reported."""

from typing import Annotated, Any

import msgspec
from pydantic import AfterValidator, BeforeValidator, ValidationInfo, field_validator
from pydantic.alias_generators import to_snake

from evalstore._internal import exact_json
from evalstore._internal.choices import letter_of
from evalstore.models.base import Model, NonBlank, is_blank
from evalstore.models.examples import NewExample
from evalstore_worker.generation.reply_format import PLACEHOLDER

_MAX_DEPTH = 100

_TEXTS = {"expected_response", "key", "split", "value"}
_LISTS_OF_TEXTS = {"accepted_responses", "choices", "reference_context"}
_LISTS_OF_PARTS = {"tools", "follow_ups", "expected_tool_calls", "assertions"}
_OBJECTS = {"metadata", "arguments", "parameters"}
_OTHER_JSON = {"input", "context", "sandbox", "name", "description", "evaluator", "prompt"}


def is_storable(text: str) -> bool:
    try:
        return b"\0" not in text.encode()
    except UnicodeEncodeError:
        return False


def _as_json(value: Any) -> str:
    exact_json.check_storable(value, _MAX_DEPTH)
    try:
        return exact_json.dumps(value)
    except UnicodeEncodeError:
        raise ValueError("holds half of a surrogate pair") from None


def _as_text(value: Any) -> Any:
    """An answer such as 42, true or an object is kept as its JSON."""
    written = _as_json(value)
    return value if value is None or isinstance(value, str) else written


def _as_value(value: Any) -> Any:
    """The reply's decoder leaves each number as the text that it was written in."""
    parsed = exact_json.loads(_as_json(value))
    exact_json.check_storable(parsed, _MAX_DEPTH)
    return parsed


def _field(name: str, value: Any) -> Any:
    """The value of an example's field, or of a field of one of its parts, in the type that the field has."""
    if name in _TEXTS:
        return _as_text(value)
    if name in _LISTS_OF_TEXTS:
        return list(map(_as_text, _as_list(value)))
    if name in _LISTS_OF_PARTS:
        _as_json(value)
        return [_part(name, item) for item in _as_list(value)]
    if name in _OBJECTS:
        return _as_value(_as_object(value))
    return _as_value(value) if name in _OTHER_JSON else value


def _part(list_name: str, item: Any) -> Any:
    if isinstance(item, str):
        return {"prompt" if list_name == "follow_ups" else "name": item}
    if isinstance(item, dict):
        return {name: _field(to_snake(name), value) for name, value in item.items()}
    return item


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value in (None, "") else [value]


def _as_object(value: Any) -> Any:
    """A strict schema has the model write an object as text."""
    if not isinstance(value, str):
        return value
    try:
        return None if is_blank(value) else exact_json.loads(value)
    except ValueError:
        return value


def _refuse_placeholder(prompt: str) -> str:
    if prompt == PLACEHOLDER:
        raise ValueError("is the placeholder from the request")
    return prompt


class DraftedFile(Model):
    filename: Annotated[NonBlank, BeforeValidator(_as_value)]
    content: Annotated[str, BeforeValidator(_as_text)]


class DraftedExample(NewExample):
    """An example as the orchestrator wrote it, checked for being usable."""

    prompt: Annotated[NonBlank, AfterValidator(_refuse_placeholder)] = ""
    input_file: DraftedFile | None = None
    expected_file: DraftedFile | None = None

    @field_validator("*", mode="before")
    @classmethod
    def _in_its_type(cls, value: Any, field: ValidationInfo) -> Any:
        return _field(field.field_name or "", value)

    @property
    def expected_tools(self) -> set[str]:
        later = (call for turn in self.follow_ups for call in turn.expected_tool_calls)
        return {call.name for call in (*self.expected_tool_calls, *later)}


_SPELLINGS = {
    spelling: name for name, field in DraftedExample.model_fields.items() for spelling in (name, field.alias or name)
}


def read_example(written: Any, warnings: list[str]) -> DraftedExample:
    """Raises pydantic's ValidationError if the example is unusable."""
    if not isinstance(written, dict):
        return DraftedExample.model_validate(written)
    fields: dict[str, Any] = {}
    unknown = {}
    for spelling, value in written.items():
        if (name := _SPELLINGS.get(spelling)) and fields.get(name) is None:
            fields[name] = value
        elif value is not None:
            unknown[spelling] = value
    if not fields.get("input"):
        fields.setdefault("prompt", "")
    elif fields.get("prompt") is None:
        fields.pop("prompt", None)

    notes = [f"The field {name[:60]!r} is not one of an example, so it is kept in metadata." for name in unknown]
    fields["tags"] = _usable_tags(fields.get("tags"), notes)
    metadata = _as_object(fields.get("metadata")) or {}
    if not isinstance(metadata, dict):
        notes.append("A draft's metadata was not an object, so it is kept in metadata under 'metadata'.")
        metadata = {"metadata": metadata}
    fields["metadata"] = metadata | {f"{name}_" if name in metadata else name: item for name, item in unknown.items()}
    for name in ("input_file", "expected_file"):
        if isinstance(file := fields.get(name), dict):
            notes += (f"A file's field {key[:60]!r} was left out." for key in file.keys() - DraftedFile.model_fields)
    _letter_the_answer(fields)
    example = DraftedExample.model_validate(fields)
    warnings += notes
    return example


def _usable_tags(tags: Any, notes: list[str]) -> list[str]:
    """A bad tag is not worth losing an example for."""
    given = [tag for tag in _as_list(tags) if tag != PLACEHOLDER]
    usable = [tag for tag in given if isinstance(tag, str) and not is_blank(tag) and is_storable(tag)]
    if len(usable) < len(given):
        notes.append("A tag that was blank or not text was left out.")
    return list(dict.fromkeys(usable))


def _letter_the_answer(fields: dict[str, Any]) -> None:
    """Models often answer with a choice's text, where an example needs its letter."""
    choices, answer = fields.get("choices"), fields.get("expected_response")
    if isinstance(choices, list) and isinstance(answer, str | msgspec.Raw) and choices.count(answer) == 1:
        letters = list(map(letter_of, range(len(choices))))
        if answer not in letters:
            fields["expected_response"] = letters[choices.index(answer)]
