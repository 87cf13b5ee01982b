"""Langfuse: a dataset's items, as its web app exports them or its API lists them."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from evalstore.formats import _chats as chats
from evalstore.formats import _names as names
from evalstore.formats._json_values import PARSE_ERRORS, as_written, parse, parse_or_keep
from evalstore.formats._reading import Record
from evalstore.formats.layouts import Draft, Source
from evalstore.formats.layouts._tool_layout import ToolLayout
from evalstore.formats.layouts._trajectories import take_calls, trajectory_in

_EXPECTED = ("expectedOutput", "expected_output")
_MARKS = frozenset({"sourceTraceId", "source_trace_id", "datasetName", "dataset_name", "datasetId"})
_TIMES = ("createdAt", "updatedAt", "validFrom")


class Langfuse(ToolLayout):
    name = "langfuse"
    lists = frozenset({"data", "items"})
    shared = frozenset({"meta"})
    sources = {"expected_tool_calls": "expectedOutput", "expected_response": "expectedOutput"}  # noqa: RUF012

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._is_first = True

    @classmethod
    def matches(cls, record: Record, source: Source) -> bool:
        if "input" not in record or not (columns := record.keys() & _EXPECTED):
            return False
        is_marked = bool(record.keys() & _MARKS) or record.get("status") in ("ACTIVE", "ARCHIVED")
        return is_marked or _holds_reference(record) or trajectory_in(record[columns.pop()]) is not None

    def read(self, record: Record, line: int) -> Iterator[Draft]:
        if self._is_first:
            self._is_first = False
            self._warn_of_other_pages()
        if self.source.reading.tabular:
            _decode_cells(record)
        if record.get("status") == "ARCHIVED":
            self.source.count("Left out an archived item, as Langfuse's experiments do", line)
            return
        if "@@@langfuseMedia:" in as_written(record.get("input")):
            self.source.count("An item refers to media that Langfuse holds, which is not attached", line)
        if "input" in record and not self.source.reading.chosen.keys() & {"prompt", "input"}:
            record["input"] = _as_asked(record["input"])
        given: Record = {}
        for column in record.keys() & _EXPECTED:
            record[column] = self.source.parsed(record[column])
            given |= take_calls(record, column)
            given |= _take_answer(record, column)
        yield Draft(given, record)

    def _warn_of_other_pages(self) -> None:
        match self.source.document.get("meta"):
            case {"totalPages": int(pages)} | {"total_pages": int(pages)} if pages > 1:
                self.source.reading.warn(
                    f"The file is one of {pages:,} pages of Langfuse's items. Import the others too."
                )


def _holds_reference(record: Record) -> bool:
    """An item that is yet to be uploaded has no marks. No agent's output has a member with a name like idealAnswer."""
    expected = record.get("expectedOutput")
    return isinstance(expected, dict) and any(names.rank("expected_response", name) in (0, 1) for name in expected)


def _take_answer(record: Record, column: str) -> Record:
    """The member of an expected output that is named as the answer. The others stay, to become metadata."""
    if not isinstance(expected := record.get(column), dict):
        return {}
    found = names.best("expected_response", expected)
    if len(found) != 1 or names.is_weak("expected_response", found[0]):
        return {}
    answer = expected.pop(found[0])
    if not expected:
        del record[column]
    return {"expected_response": answer}


def _decode_cells(row: Record) -> None:
    """Undo the JSON encoding of text in the web app's CSV, which differs between Langfuse's versions."""
    if row.get("status") in ('"ACTIVE"', '"ARCHIVED"'):  # From January to March 2026, every cell is JSON.
        row.update({column: _unquoted(cell) for column, cell in row.items()})
    elif str(row.get("createdAt")).startswith('"'):  # Since then, only the times are.
        row.update({column: _unquoted(row[column]) for column in _TIMES if column in row})
    elif "htmlSourcePath" in row:  # Before, text is JSON too, but keeps its quotation marks only if it has a comma.
        for column, cell in row.items():
            if isinstance(cell, str) and "," in cell:
                row[column] = _unquoted(cell)
            elif isinstance(cell, str) and "\\" in cell and (text := _unquoted(f'"{cell}"')) != f'"{cell}"':
                row[column] = text


def _unquoted(cell: Any) -> Any:
    if isinstance(cell, str) and cell.startswith('"'):
        with suppress(*PARSE_ERRORS):
            return parse(cell)
    return cell


def _as_asked(given: Any) -> Any:
    """An item that was made from a trace holds a traced function's arguments, or a chat, and perhaps as JSON text."""
    if isinstance(given, str) and (parsed := parse_or_keep(given)) is not given:
        is_traced = chats.messages_in(parsed) or (isinstance(parsed, dict) and parsed.keys() == {"args", "kwargs"})
        given = parsed if is_traced else given
    if not isinstance(given, dict) or given.keys() != {"args", "kwargs"}:
        return given
    match given["args"], given["kwargs"]:
        case [], dict(named) if named:
            return named
        case [only], {} if not given["kwargs"]:
            return only
    return given
