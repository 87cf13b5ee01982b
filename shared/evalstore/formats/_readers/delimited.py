"""Reads CSV and TSV."""

import contextlib
import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import TextIO

from evalstore._internal import patches
from evalstore._internal.rows import ID_COLUMN
from evalstore.formats import _fields as fields
from evalstore.formats._readers import table
from evalstore.formats._readers.sources import TextFile
from evalstore.formats._reading import Reading, Records

_AFTER_APOSTROPHE = chr(ord("'") + 1)
_STRAY_QUOTE = "expected after"
_REMOVED = "Removed the apostrophe that an export puts before a formula-like cell"
_AMBIGUOUS = (
    "A cell has an apostrophe before what looks like a formula, and without sequence_number the header does not show "
    "whether an export put it there. Pass escape=true to remove such apostrophes, or escape=false to keep them."
)

_NO_SEPARATOR = "\ud800"
"""Stands for the separator of a single column. No decoded text holds it."""

_SEPARATORS = ("\t", ",", ";", "|")
_SEP_LINE = re.compile(r'"?sep=([^\r\n"])"?[,;\t]*(?:\r\n?|\n)', re.IGNORECASE)


def read(file: TextFile, reading: Reading) -> Records:
    patches.lift_csv_cell_limit()  # `_Parser` enforces the limit on an example's size.
    dialect = _sniff(file.head, reading)
    reading.report.format = "tsv" if dialect.separator == "\t" else "csv"
    is_quoted = dialect.separator != "\t" or not _has_bare_quotes(file, dialect, reading)
    file.check_row_count(lambda text: _Parser(text, dialect, reading, is_quoted=is_quoted).filled_rows())
    with file.open() as text:
        rows = _Parser(text, dialect, reading, is_quoted=is_quoted).rows()
        if (first := table.take_header(rows, dialect.header_position, reading)) is None:
            return
        line, header = first
        width = max(number for number, cell in enumerate(header, 1) if cell.strip())
        if not reading.options.header:
            rows, width = chain([first], rows), len(header)
        columns = table.column_names(header[:width], line, reading)
        if columns[-1] == ID_COLUMN:
            rows = _with_empty_ids(rows, width)
        rows = _regular_rows(rows, width, len(header), reading)
        if reading.options.escape and (fields.is_export_header(columns) or fields.has_only_fields(columns)):
            is_export = fields.is_export_header(columns) or "escape" in reading.options.model_fields_set
            rows = _without_apostrophes(rows, reading, is_export=is_export)
        yield from table.records(rows, columns, reading)


@dataclass(frozen=True)
class _Dialect:
    """How a delimited file is laid out. It is worked out from the file's start."""

    separator: str
    has_sep_line: bool = False
    header_position: int = 0
    is_spaced: bool = False
    """Whether a space follows each separator."""


class _Parser:
    def __init__(self, text: TextIO, dialect: _Dialect, reading: Reading, *, is_quoted: bool) -> None:
        self._text = text
        self._reading = reading
        self._offset = int(dialect.has_sep_line and bool(text.readline()))
        self._line = self._offset + 1
        # Doubled quotation marks can make a row twice the size of its example.
        self._room = self._max_size = 2 * reading.max_record_size
        self._reader = csv.reader(
            self._lines(),
            delimiter=dialect.separator,
            skipinitialspace=dialect.is_spaced,
            quoting=csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE,
            strict=True,
        )

    def _lines(self) -> Iterator[str]:
        readline = self._text.readline
        while line := readline(self._room + 1):
            self._room -= len(line)
            if self._room < 0:
                message = f"{self._reading.example_too_large} Is a quotation mark left unclosed?"
                raise self._reading.refusal(message, self._line)
            yield line

    def has_bare_quotes(self) -> bool:
        """Whether the first fault is a cell like `"Hi," she said`, and not a quote left open."""
        try:
            for _ in self._reader:
                self._start_next_row()
        except csv.Error as error:
            return _STRAY_QUOTE in str(error) and self._offset + self._reader.line_num == self._line
        return False

    def filled_rows(self) -> Iterator[list[str]]:
        """The rows up to the first fault, only to be counted."""
        with contextlib.suppress(csv.Error):
            for row in self._reader:
                self._start_next_row()
                if any(row):
                    yield row

    def rows(self) -> table.Rows:
        """Every row that parses, with the line that it starts on."""
        while True:
            try:
                for row in self._reader:
                    yield self._line, row
                    # What `_start_next_row` does. The call would add to every row.
                    self._line, self._room = self._offset + self._reader.line_num + 1, self._max_size
                return
            except csv.Error as error:
                if _STRAY_QUOTE in str(error):
                    fault = 'A quoted cell is not closed, or holds a quotation mark that is not doubled ("").'
                else:
                    fault = "A quotation mark opens a cell here and is never closed."
                self._reading.problem(fault, self._line)
                self._start_next_row()

    def _start_next_row(self) -> None:
        self._line = self._offset + self._reader.line_num + 1
        self._room = self._max_size


def _has_bare_quotes(file: TextFile, dialect: _Dialect, reading: Reading) -> bool:
    """Many programs write TSV with no quoting at all."""
    with file.open() as text:
        if is_bare := _Parser(text, dialect, reading, is_quoted=True).has_bare_quotes():
            reading.warn("The cells are not quoted, so every quotation mark was kept as text.")
    return is_bare


def _with_empty_ids(rows: table.Rows, width: int) -> table.Rows:
    """A row that is added to an export may end before the id. One that ends with an id lacks some other cell."""
    for line, row in rows:
        yield line, [*row, ""] if len(row) == width - 1 and row and not fields.as_id(row[-1]) else row


def _regular_rows(rows: table.Rows, width: int, header_width: int, reading: Reading) -> table.Rows:
    """Skip blank rows and refuse ragged ones. `width` leaves out the header's trailing separators."""
    # A separator may end every row but not the header. On just some rows, it marks shifted cells.
    first: tuple[int, int] | None = None
    for line, row in rows:
        if not (row and row[0].strip()) and table.is_blank(row):
            reading.skip_blank_row()
        elif len(row) < width or (len(row) > width and not table.is_blank(row[width:])):
            reading.problem(_ragged(len(row), width), line)
        elif first is None:
            first = line, len(row)
            yield line, row
        elif len(row) == first[1] or max(len(row), first[1]) <= header_width:
            yield line, row
        elif len(row) > first[1]:
            reading.problem(_ragged(len(row), width), line)
        else:
            reading.problem(_ragged(first[1], width), first[0])
            first = line, len(row)


def _ragged(count: int, width: int) -> str:
    way_out = "Quote a cell that holds a separator, and name every column."
    if count < width:
        way_out = "Quote a cell that holds a line break, and keep the separator of an empty cell."
    return f"The row has {count:,} cell{'s' * (count != 1)} where {width:,} are expected. {way_out}"


def _without_apostrophes(rows: table.Rows, reading: Reading, *, is_export: bool) -> table.Rows:
    for line, row in rows:
        if min(row) < _AFTER_APOSTROPHE:
            for position, cell in enumerate(row):
                if cell.startswith("'") and fields.needs_apostrophe(cell[1:]):
                    if not is_export:
                        raise reading.refusal(_AMBIGUOUS, line)
                    row[position] = cell[1:]
                    reading.count(_REMOVED, line)
        yield line, row


def _sniff(head: str, reading: Reading) -> _Dialect:
    separators: tuple[str, ...] = _SEPARATORS
    if sep_line := _SEP_LINE.match(head):
        separators, head = (sep_line[1],), head[sep_line.end() :]
    samples = {separator: _sample(head, separator, spaced=True) for separator in separators}
    headers = {
        separator: header
        for separator, rows in samples.items()
        if reading.options.header and (header := table.find_header(rows, reading.prompt_column))
    }
    if not headers:
        return _Dialect(_most_regular(samples), bool(sep_line))
    separator = max(headers, key=lambda separator: _merit(headers[separator], samples[separator]))
    position = headers[separator].position
    if len(samples[separator][position]) == 1:
        return _Dialect(_NO_SEPARATOR, bool(sep_line), position)
    as_saved = next(iter(_sample(head, separator, spaced=False)[position:]), [])
    labels = [label for label in as_saved[1:] if label]
    is_spaced = bool(labels) and all(label.startswith(" ") for label in labels)
    return _Dialect(separator, bool(sep_line), position, is_spaced)


def _merit(header: table.Header, rows: list[list[str]]) -> tuple[int, ...]:
    # A title of one word, such as `Questions`, would do as a header under any separator.
    is_split = len(rows[header.position]) > 1
    return is_split, -header.position, header.known_names, header.width


def _sample(head: str, separator: str, *, spaced: bool) -> list[list[str]]:
    rows: list[list[str]] = []
    reader = csv.reader(io.StringIO(head, newline=""), delimiter=separator, skipinitialspace=spaced)
    with contextlib.suppress(csv.Error):
        rows.extend(islice(reader, table.ROWS_SEARCHED))
    return rows


def _most_regular(samples: dict[str, list[list[str]]]) -> str:
    """With no names to go by: the separator that splits the first row, and most others alike."""
    merits = {}
    for separator, rows in samples.items():
        widths = [len(row) for row in rows if not table.is_blank(row)]
        if widths and widths[0] > 1 and (share := widths.count(widths[0]) / len(widths)) >= 0.5:
            # Text is full of commas, but seldom has a tab.
            merits[separator] = share, separator == "\t", widths[0]
    return max(merits, key=merits.__getitem__, default=_NO_SEPARATOR)
