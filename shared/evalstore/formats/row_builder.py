"""Makes a valid row, in canonical form, of each record."""

from collections.abc import Callable
from functools import partial
from typing import Any

from pydantic.alias_generators import to_camel

from evalstore import exact_json
from evalstore.formats import cells, fields, json_values, paths
from evalstore.formats.exchanges import Exchange
from evalstore.formats.mapping import Mapping
from evalstore.formats.plans import Plan
from evalstore.formats.reading import Reading, Record
from evalstore.formats.seen_keys import SeenKeys
from evalstore.rows import JSON_FIELDS, Row

_POSITION = {field: position for position, field in enumerate(Row._fields)}
_PROMPT, _KEY = _POSITION["prompt"], _POSITION["key"]
_EMPTY: list[Any] = [None] * len(Row._fields)
_new_row: Callable[[list[Any]], Row] = partial(tuple.__new__, Row)


class RowBuilder:
    def __init__(self, reading: Reading, mapping: Mapping) -> None:
        self._reading = reading
        self._mapping = mapping
        self._max_depth, self._max_bytes = reading.limits.json_max_depth, reading.limits.example_max_bytes
        self._keys = SeenKeys()
        self._field: str | None = None
        """The field in hand, for a fault to be blamed on."""

    def build(self, record: Any, line: int) -> Row | None:
        """The record's row, which uses the record up. None if it is blank or has a problem."""
        if not isinstance(record, dict):
            self._reading.problem('Each example must be an object, such as {"prompt": "..."}.', line)
            return None
        try:
            values = self._values(record, self._mapping.plan(record, line), line)
            row = self._stored_fields(values)
        except json_values.PARSE_ERRORS as error:
            field = self._field and to_camel(self._field)
            self._reading.problem(f"The {field or 'example'} {json_values.explain(error)}.", line, field)
            return None
        if row[_PROMPT] is None:
            self._without_prompt(values, line)
        elif self._is_storable(row, line) and (row[_KEY] is None or self._has_good_key(row[_KEY], line)):
            return _new_row(row)
        return None

    def _values(self, record: Record, plan: Plan, line: int) -> dict[str, Any]:
        self._field = None
        if plan.is_one_to_one:
            values = {}
            for field, column in plan.whole:
                values[field] = record.pop(column)
        else:
            values = self._take(record, plan)
        if "context" in values and self._reading.tabular and isinstance(values["context"], str):
            values["context"] = cells.context_from_cell(values["context"])
        for field, convert in plan.converters:
            self._field = field
            values[field] = convert(values.get(field))
        prompt, expected = values.get("prompt"), values.get("expected_response")
        if type(prompt) is str and (type(expected) is str or expected is None) and plan.is_plain:
            # What `fields.text` does with text. The two calls would add a few percent to every plain row.
            values["prompt"] = prompt if prompt and not prompt.isspace() else None
            values["expected_response"] = expected if expected and not expected.isspace() else None
        else:
            self._field = "input"
            Exchange(values, record, plan, self._reading, self._mapping, line).settle()
        if record:
            self._keep_as_metadata(record, values)
        return values

    def _take(self, record: Record, plan: Plan) -> dict[str, Any]:
        """Move the fields' values out of the record, which is left with the loose columns."""
        values = {}
        for field, path in plan.nested:
            if (value := paths.follow(record, path)) is not paths.MISSING:
                values[field] = value
                self._mapping.note(field, path)
        for field, column in plan.whole:
            values[field] = record[column]
        for field, path in plan.nested:
            if field in values and not (field == "prompt" and plan.prompt_is_in_input):
                paths.remove(record, path)
        for column in plan.used_up:
            record.pop(column, None)
        return values

    def _keep_as_metadata(self, loose: Record, values: dict[str, Any]) -> None:
        self._field = "metadata"
        if self._reading.tabular and not all(loose.values()):
            loose = {column: value for column, value in loose.items() if value not in ("", None)}
        if not loose.keys() <= self._mapping.loose.keys():
            self._mapping.loose.update(dict.fromkeys(loose))
        if not (metadata := values.get("metadata")):
            values["metadata"] = loose
            return
        for column, value in loose.items():
            kept = metadata.setdefault(column, value)
            if kept != value and _spelling(kept) != _spelling(value):
                raise ValueError(f"and the column {column!r} give it different values; rename one")

    def _stored_fields(self, values: dict[str, Any]) -> list[Any]:
        row = _EMPTY.copy()
        for field, value in values.items():
            if field in JSON_FIELDS:
                self._field = field
                value = json_values.as_stored(value, self._max_depth) if value else None
            row[_POSITION[field]] = value
        return row

    def _without_prompt(self, values: dict[str, Any], line: int) -> None:
        # A sheet's rows are often numbered further down than they are filled.
        content = [value for field, value in values.items() if field not in ("sequence_number", "metadata")]
        if all(map(fields.is_empty, [*content, *(values.get("metadata") or {}).values()])):
            self._reading.skip_blank_row()
        else:
            chosen = self._reading.options.prompt_field
            prompt = f"prompt ({chosen!r})" if chosen else "prompt"
            self._reading.problem(f"The {prompt} is missing or blank, but the rest is not.", line, "prompt")

    def _is_storable(self, row: list[Any], line: int) -> bool:
        text = "".join(filter(None, row[1:]))
        try:
            size = len(text) if text.isascii() else len(text.encode())
        except UnicodeEncodeError:
            size = None
        if size is None or "\0" in text:
            self._blame_bad_text(row, line)
        elif size > self._max_bytes:
            self._reading.problem(self._reading.example_too_large, line)
        else:
            self._reading.content_bytes += size
            return True
        return False

    def _blame_bad_text(self, row: list[Any], line: int) -> None:
        for field, text in zip(map(to_camel, Row._fields[1:]), row[1:], strict=True):
            try:
                exact_json.check_storable(text, 0)
                (text or "").encode()
            except ValueError as error:
                self._reading.problem(f"The {field} {json_values.explain(error)}.", line, field)

    def _has_good_key(self, key: str, line: int) -> bool:
        reading = self._reading
        if len(key) > (limit := reading.limits.name_max_length):
            fault = f"The key is longer than the {limit} characters that EVAL_NAME_MAX_LENGTH allows."
        elif (first := self._keys.add(key, line)) is not None:
            fault = f"The key {key!r} is also that of {reading.unit} {first}."
        else:
            return True
        reading.problem(f"{fault} If this column is not a key, leave keyField empty.", line, "key")
        return False


def _spelling(value: Any) -> str:
    """Equal for equal values that hold fractions, which compare only by identity."""
    return json_values.as_written([value])
