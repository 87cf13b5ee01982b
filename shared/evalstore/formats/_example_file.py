"""The one reader of example files: it turns the records of any format into valid rows."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import lru_cache, partial
from hashlib import blake2b
from pathlib import Path
from typing import Any, NamedTuple
from uuid import UUID

from pydantic.alias_generators import to_camel

from evalstore._internal import exact_json
from evalstore._internal.choices import require_letters
from evalstore._internal.limits import Limits
from evalstore._internal.rows import ID_COLUMN, JSON_FIELDS, Row
from evalstore.errors import ImportInvalid
from evalstore.formats import _fields as fields
from evalstore.formats import _json_values as json_values
from evalstore.formats import _names as names
from evalstore.formats import _paths as paths
from evalstore.formats._columns import NO_PROMPT, ColumnPlan, FileMapping
from evalstore.formats._drafts import Drafts
from evalstore.formats._readers import read_records
from evalstore.formats._reading import Attachment, Reading, ReadReport, Record, Unit
from evalstore.formats._structured import StructuredRecord
from evalstore.formats.layouts import Draft, Layout
from evalstore.models.artifacts import ArtifactRole
from evalstore.models.imports import ReadOptions

_POSITION = {field: position for position, field in enumerate(Row._fields)}
_PROMPT, _KEY = _POSITION["prompt"], _POSITION["key"]
_EMPTY: list[Any] = [None] * len(Row._fields)
_new_row: Callable[[list[Any]], Row] = partial(tuple.__new__, Row)

_EXPECTED = "expected_response"
_require_letters = lru_cache(maxsize=1024)(require_letters)
"""A file has few different answers. A fault is raised, and so is never remembered."""

_DIGEST_SIZE = 15
_LINE_SIZE = 5
_FILES_IN_WARNING = 10


class NamedFile(NamedTuple):
    """A local file that a row names."""

    position: int
    """The row's index among the file's examples."""
    line: int
    role: ArtifactRole
    path: str
    """As the row has it. It is not checked, and may lead anywhere."""


class ExampleFile:
    """Iterates over a file's examples in file order, as `(line, row)`.

    Iterating raises `ImportInvalid` or `TooLarge`, perhaps only at the end, so keep nothing until then.
    `filename` is the author's name for the file, and a hint at its format.
    With `attaches_files`, the caller takes care of `named_files`. Without it, a warning names them.
    """

    def __init__(
        self,
        path: Path,
        options: ReadOptions | None = None,
        *,
        limits: Limits | None = None,
        filename: str | None = None,
        attaches_files: bool = False,
    ) -> None:
        self._attaches_files = attaches_files
        self._named_files: list[NamedFile] = []
        self._unattached: dict[str, None] = {}
        self._file_count = 0
        self._path = path
        self._filename = filename or path.name
        self._reading = Reading(options or ReadOptions(), limits or Limits())

    @property
    def unit(self) -> Unit:
        """What the numbers beside the rows count. It is known from the first row on."""
        return self._reading.unit

    @property
    def content_bytes(self) -> int:
        """The size of the examples read so far."""
        return self._reading.content_bytes

    @property
    def exported_id(self) -> UUID | None:
        """The example that the latest row was exported from, if the row says so."""
        return fields.as_id(cell) if (cell := self._reading.exported_id) else None

    @property
    def report(self) -> ReadReport:
        return self._reading.report

    @property
    def attachments(self) -> list[Attachment]:
        """The files of a bundle, once it has been read to its end."""
        return self._reading.attachments

    @property
    def named_files(self) -> list[NamedFile]:
        """With `attaches_files`, the local files that the rows read so far name."""
        return self._named_files

    def __iter__(self) -> Iterator[tuple[int, Row]]:
        reading = self._reading = Reading(self._reading.options, self._reading.limits)
        self._named_files, self._unattached, self._file_count = [], {}, 0
        mapping = FileMapping(reading)
        with mapping.named_in_refusals():
            try:
                yield from self._rows(reading, mapping)
                if reading.problems:
                    raise reading.failure()
            except ImportInvalid:
                mapping.check_prompt()
                raise
            mapping.check()
        mapping.fill_report()
        mapping.warn_of_no_reference()
        if self._unattached:
            reading.warn(
                f"The rows name files that were not sent, and so are not attached: {names.listed(self._unattached)} "
                f"({self._file_count:,} in all). Import with the command line or the Python client to attach them."
            )
        reading.finish_warnings()

    def _rows(self, reading: Reading, mapping: FileMapping) -> Iterator[tuple[int, Row]]:
        builder = _RowBuilder(reading, mapping)
        build, most = builder.build, reading.limits.dataset_max_examples
        count, plain_columns = 0, None

        def rows_of(found: Iterable[Draft], line: int) -> Iterator[tuple[int, Row]]:
            nonlocal count
            for draft in found:
                if (row := build(draft.rest, tuple(draft.rest), draft.line or line, draft, drafts.layout)) is None:
                    continue
                for file in draft.files:
                    self._note_file(NamedFile(count, draft.line or line, *file))
                if (count := count + 1) > most:
                    raise reading.too_many_rows()
                if not reading.problems:
                    yield draft.line or line, row

        with (
            closing(Drafts(self._path, self._filename, reading)) as drafts,
            closing(read_records(self._path, self._filename, reading)) as records,
        ):
            line, seen = 1, None
            for line, record in paths.with_joined_columns(records, reading) if reading.joined else records:
                columns = tuple(record) if type(record) is dict else None
                if columns != plain_columns or columns is None or drafts.layout:
                    if drafts.takes(record, line):
                        if columns != seen:
                            mapping.note_columns(seen := columns or ())
                        yield from rows_of(drafts.of(record, line), line)
                        continue
                    if (plain_columns := columns) is None:
                        reading.problem('Each example must be an object, such as {"prompt": "..."}.', line)
                        continue
                if (row := build(record, columns or (), line)) is None:
                    continue
                if (count := count + 1) > most:
                    raise reading.too_many_rows()
                if not reading.problems:
                    yield line, row
            yield from rows_of(drafts.remaining(), line)
        builder.finish()

    def _note_file(self, file: NamedFile) -> None:
        if self._attaches_files:
            self._named_files.append(file)
            return
        self._file_count += 1
        if len(self._unattached) < _FILES_IN_WARNING:
            self._unattached[file.path] = None


class _RowBuilder:
    """Makes a valid row, in canonical form, of each record."""

    def __init__(self, reading: Reading, mapping: FileMapping) -> None:
        self._reading = reading
        self._mapping = mapping
        self._max_depth, self._max_bytes = reading.limits.json_max_depth, reading.limits.example_max_bytes
        self._keys = _SeenKeys()
        self._filled: set[str] = set()
        self._foreign: set[str] = set()
        """The fields whose column has held a value of another form."""
        self._field: str | None = None
        """The field that is being converted, so that an error can name it."""

    def build(
        self,
        record: Record,
        columns: tuple[str, ...],
        line: int,
        draft: Draft | None = None,
        layout: Layout | None = None,
    ) -> Row | None:
        """The record's row, which uses the record up. None if it is blank or has a problem."""
        self._reading.exported_id = record.get(ID_COLUMN)
        try:
            if draft is None:
                values = self._values(record, self._mapping.plan(record, columns, line), line)
            else:
                plan = self._mapping.plan(record, columns, line, tuple(draft.fields), layout)
                values = self._values(record, plan, line, draft.fields)
            row, texts = self._stored_fields(values)
        except json_values.PARSE_ERRORS as error:
            field = self._field and to_camel(self._field)
            self._reading.problem(f"The {field or 'example'} {json_values.explain(error)}.", line, field)
            return None
        if row[_PROMPT] is None:
            self._without_prompt(values, line)
            return None
        text = "".join(texts)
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
            if row[_KEY] is None or self._has_good_key(row[_KEY], line):
                return _new_row(row)
        return None

    def _values(self, record: Record, plan: ColumnPlan, line: int, given: Record | None = None) -> dict[str, Any]:
        self._field = None
        if plan.is_verbatim:
            values, record = record, {}
        elif plan.is_one_to_one:
            values = {}
            for field, column in plan.whole:
                values[field] = record.pop(column)
        else:
            values = self._take(record, plan)
        if "context" in values and self._reading.tabular and isinstance(values["context"], str):
            values["context"] = fields.context_from_cell(values["context"])
        for field, convert in plan.converters:
            self._field = field
            if field not in fields.COMMONLY_NAMED:
                values[field] = convert(values.get(field))
            elif field in self._reading.chosen:
                values[field] = convert(fields.from_plain_text(field, values.get(field)))
            else:
                self._convert_or_keep(field, values, record, plan)
        if given:
            self._add_given(given, values, record)
        prompt, expected = values.get("prompt"), values.get("expected_response")
        if (
            type(prompt) is str
            and (type(expected) is str or expected is None)
            and (plan.is_plain or (plan.input_may_be_prompt and not self._reading.tabular))
            and not (given and given.get("input"))
        ):
            if not plan.is_plain:
                del values["input"]
            # What `fields.text` does with text. The two calls would add a few percent to every plain row.
            values["prompt"] = prompt if prompt and not prompt.isspace() else None
            values["expected_response"] = expected if expected and not expected.isspace() else None
        elif plan.prompt_is_a_member and _is_only_text(values.get("input"), prompt, expected):
            values["expected_response"] = fields.text(expected)
            self._mapping.note("input", plan.paths["input"])
        else:
            self._field = "input"
            StructuredRecord(values, record, plan, self._reading, self._mapping, line).settle()
        if values.get("choices"):
            self._check_letters(values)
        if record:
            self._keep_as_metadata(record, values)
        return values

    def _convert_or_keep(self, field: str, values: dict[str, Any], unmapped: Record, plan: ColumnPlan) -> None:
        try:
            values[field] = fields.CONVERTERS[field](values.get(field))
        except json_values.PARSE_ERRORS:
            column = ".".join(plan.paths[field])
            unmapped[column] = values.pop(field)
            # Metadata keeps the order of the file's columns.
            for name in filter(unmapped.__contains__, plan.columns):
                unmapped[name] = unmapped.pop(name)
            if field not in self._foreign:
                self._foreign.add(field)
                self._reading.warn(
                    f"Kept {column!r} as metadata where it does not have the form of {to_camel(field)}. "
                    "To be told what is wrong with it, name it in map."
                )
        else:
            if values[field]:
                self._filled.add(field)

    def finish(self) -> None:
        for field in self._foreign - self._filled:
            self._mapping.forget(field)

    def _add_given(self, given: Record, values: dict[str, Any], unmapped: Record) -> None:
        """Add the fields that a layout found."""
        for field, value in given.items():
            self._field = field
            if field == "metadata":
                if value:
                    unmapped.update(value)
            elif value is None or (convert := fields.CONVERTERS.get(field)) is None:
                values[field] = value
            else:
                values[field] = None if value == [] else convert(value)

    def _check_letters(self, values: dict[str, Any]) -> None:
        self._field = None
        try:
            _require_letters((values[_EXPECTED], *(values.get("accepted_responses") or ())), len(values["choices"]))
        except ValueError as error:
            raise ValueError(
                f"is not valid: {error}. For a choice's text or index, pass layout=multiple-choice. "
                'If these are not choices to pick from, pass map={"choices": ""}'
            ) from None

    def _take(self, record: Record, plan: ColumnPlan) -> dict[str, Any]:
        """Move the fields' values out of the record, which is left with the unmapped columns."""
        values = {}
        for field, path in plan.nested:
            if (value := paths.value_at(record, path)) is not paths.MISSING:
                values[field] = value
                self._mapping.note(field, path)
        for field, column in plan.whole:
            values[field] = record[column]
        for field, path in plan.nested:
            if field in values and not (field == "prompt" and plan.prompt_is_in_input):
                paths.remove_at(record, path)
        for column in plan.used_up:
            record.pop(column, None)
        return values

    def _keep_as_metadata(self, unmapped: Record, values: dict[str, Any]) -> None:
        self._field = "metadata"
        if self._reading.tabular and not all(unmapped.values()):
            unmapped = {column: value for column, value in unmapped.items() if value not in ("", None)}
        if not unmapped.keys() <= self._mapping.unmapped.keys():
            self._mapping.unmapped.update(dict.fromkeys(unmapped))
        if not (metadata := values.get("metadata")):
            values["metadata"] = unmapped
            return
        for column, value in unmapped.items():
            kept = metadata.setdefault(column, value)
            if kept != value and _spelling(kept) != _spelling(value):
                raise ValueError(f"and the column {column!r} give it different values; rename one")

    def _stored_fields(self, values: dict[str, Any]) -> tuple[list[Any], list[str]]:
        """The row, and the texts in it. Most of its fields are empty, so they are not gone through again."""
        row, texts = _EMPTY.copy(), []
        for field, value in values.items():
            if field in JSON_FIELDS:
                if not value:
                    continue
                self._field = field
                value = json_values.as_stored(value, self._max_depth)
            row[_POSITION[field]] = value
            if type(value) is str:
                texts.append(value)
        return row, texts

    def _without_prompt(self, values: dict[str, Any], line: int) -> None:
        # A sheet's rows are often numbered further down than they are filled.
        content = [value for field, value in values.items() if field not in ("sequence_number", "metadata")]
        if all(map(fields.is_empty, [*content, *(values.get("metadata") or {}).values()])):
            self._reading.skip_blank_row()
        else:
            self._reading.problem(NO_PROMPT, line, "prompt")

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


def _is_only_text(given: Any, prompt: Any, expected: Any) -> bool:
    """Whether an input that holds the prompt holds nothing else, and so leaves nothing to settle."""
    is_text = type(prompt) is str and (type(expected) is str or expected is None)
    return is_text and type(given) is dict and len(given) == 1 and bool(prompt.strip())


def _spelling(value: Any) -> str:
    """Equal for equal values that hold fractions, which compare only by identity."""
    return json_values.as_written([value])


class _SeenKeys:
    """Finds repeated keys in 20 bytes a key, where a dictionary of them would take about 150."""

    def __init__(self) -> None:
        self._buckets: defaultdict[int, bytearray] = defaultdict(bytearray)

    def add(self, key: str, line: int) -> int | None:
        """Remember the key's line or, if the key has been seen, return the line where it was."""
        digest = blake2b(key.encode(), digest_size=_DIGEST_SIZE).digest()
        bucket = self._buckets[hash(digest) & 0xFFFF]
        if (start := bucket.find(digest)) >= 0:
            return int.from_bytes(bucket[start + _DIGEST_SIZE :][:_LINE_SIZE])
        bucket += digest + line.to_bytes(_LINE_SIZE)
        return None
