"""Chooses a file's layout, and has it turn records into drafts of examples."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from evalstore._internal.rows import ID_COLUMN
from evalstore.errors import ImportInvalid
from evalstore.formats import _fields as fields
from evalstore.formats import _json_values as json_values
from evalstore.formats import _names as names
from evalstore.formats import _paths as paths
from evalstore.formats._readers import read_records
from evalstore.formats._reading import Reading, Record
from evalstore.formats.layouts import ALL_FIELDS, Draft, Layout, Source, Unreadable, registry

_MAX_SHAPES = 1000
# What Python raises where a record has a list for an object, say, or lacks a member.
_WRONG_SHAPE = (AttributeError, LookupError, TypeError, ValueError, RecursionError)


class Drafts:
    def __init__(self, path: Path, filename: str, reading: Reading) -> None:
        self._reading = reading
        self._path, self._filename = path, filename
        self._ahead = self._second_reading()
        self._ahead.skips_examples = True
        self._records_ahead = read_records(path, filename, self._ahead)
        self._source = Source(reading, filename, self._document, self._all_records)
        self._plain_shapes: set[tuple[str, ...]] = set()
        self.layout: Layout | None = None
        self._candidates: list[type[Layout]] = []
        if (forced := reading.options.layout) is None:
            # Whoever names the prompt's column has said how the file is arranged.
            is_named = "prompt" in reading.chosen
            self._candidates = [kind for kind in registry().values() if not is_named or "prompt" in kind.reads_chosen]
        elif forced != "plain":
            self._use(registry()[forced])
        reading.claims = self._claims

    def close(self) -> None:
        self._records_ahead.close()
        if self.layout:
            self.layout.close()

    def takes(self, record: Any, line: int) -> bool:
        """Whether the record is for a layout to read, and not for the general reader."""
        if self.layout:
            if not isinstance(record, dict) or self._reading.options.layout or self.layout.fits(record):
                return True
            if self.layout.unfit_warning and not all(map(fields.is_empty, record.values())):
                self._reading.count(self.layout.unfit_warning, line)
            return False
        if not isinstance(record, dict) or (shape := tuple(record)) in self._plain_shapes:
            return False
        if self._choose(record, self._candidates):
            return self.takes(record, line)
        if len(self._plain_shapes) < _MAX_SHAPES:
            self._plain_shapes.add(shape)
        return False

    def of(self, record: Any, line: int) -> Iterator[Draft]:
        assert self.layout
        layout = self.layout
        if not isinstance(record, dict):
            return self._checked(layout.read_other, (record, line), {}, line)
        chosen = paths.copies_at(record, self._overrides().values()) if self._reading.chosen else {}
        return self._checked(layout.read, (record, line), chosen, line)

    def remaining(self) -> Iterable[Draft]:
        return self._checked(self.layout.finish, (), {}, None) if self.layout else ()

    def _checked(
        self, read: Callable[..., Iterable[Draft]], arguments: tuple[Any, ...], chosen: Record, line: int | None
    ) -> Iterator[Draft]:
        try:
            for draft in read(*arguments):
                if self._reading.chosen:
                    self._override(draft, chosen)
                yield draft
        except ImportInvalid:
            raise
        except Unreadable as error:
            self._reading.problem(str(error), line, error.field)
        except _WRONG_SHAPE as error:
            reason = f"it has no {error}" if isinstance(error, KeyError) else json_values.explain(error)
            self._reading.problem(
                f"The record does not follow the {self._reading.report.layout} layout ({reason[:200]}). "
                "Correct it, or pass layout=plain and name the fields with map.",
                line,
            )

    def _overrides(self) -> dict[str, str]:
        assert self.layout
        return {field: name for field, name in self._reading.chosen.items() if field not in self.layout.reads_chosen}

    def _override(self, draft: Draft, chosen: Record) -> None:
        """Leave the fields that options name to the general reader, with their columns at hand."""
        overrides = self._overrides()
        kept = draft.fields.get("metadata") or {}
        draft.rest |= paths.copies_at({**kept, "metadata": kept}, overrides.values()) | paths.copied(chosen)
        for field in overrides:
            draft.fields.pop(field, None)
        if "prompt" in overrides:
            draft.fields.pop("input", None)
        if "expected_response" in overrides:
            draft.fields.pop("accepted_responses", None)

    def _claims(self, list_name: str, item: Any) -> bool:
        """Whether a document's list, of which this is the first item, holds a layout's records."""
        if not isinstance(item, dict):
            return False
        if self.layout:
            return list_name in self.layout.lists
        self._reading.list_name, before = list_name, self._reading.list_name
        try:
            return self._choose(item, [kind for kind in self._candidates if list_name in kind.lists])
        finally:
            self._reading.list_name = before

    def _choose(self, record: Record, candidates: list[type[Layout]]) -> bool:
        if _is_ours(record):
            return False
        for kind in candidates:
            if kind.matches(record, self._source):
                self._use(kind)
                return True
        return False

    def _use(self, kind: type[Layout]) -> None:
        self.layout = kind(self._source)
        self._reading.report.layout, self._reading.shared_members = kind.name, kind.shared

    def _second_reading(self) -> Reading:
        second = Reading(self._reading.options, self._reading.limits)
        second.documents = {}
        second.claims = lambda name, _: name == self._reading.list_name
        return second

    def _all_records(self) -> Iterator[Record]:
        second = self._second_reading()
        # The first reading reports the file's faults, in their order.
        with suppress(ImportInvalid), closing(read_records(self._path, self._filename, second)) as records:
            for _, record in paths.with_joined_columns(records, second):
                if isinstance(record, dict):
                    yield record

    def _document(self) -> Record:
        """The members around the current list. A second reader runs ahead, as some may come after the list."""
        number, found = self._reading.document_number, self._ahead.documents
        assert found is not None
        while number not in found and next(self._records_ahead, None):
            pass
        for passed in [earlier for earlier in found if earlier < number]:
            del found[passed]
        return found.get(number, {})


def _is_ours(record: Record) -> bool:
    if "prompt" not in record:
        return False
    if ID_COLUMN in record or any(names.rank("sequence_number", column) == 0 for column in record):
        return True
    # Someone who types our column names may still give the right choice by its text.
    return record.keys() <= ALL_FIELDS and "choices" not in record
