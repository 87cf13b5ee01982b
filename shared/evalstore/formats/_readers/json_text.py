"""Reads JSON and JSON Lines a value at a time, so that a file of any size needs the memory of one example."""

import json
import re
from collections.abc import Iterator
from functools import partial
from typing import Any, TextIO

from evalstore.errors import ImportInvalid
from evalstore.formats import _json_values as json_values
from evalstore.formats._readers import documents
from evalstore.formats._readers.sources import CHUNK_SIZE, TextFile, lines_starting
from evalstore.formats._reading import Reading, Records

_NOT_WHITESPACE = re.compile(r"[^ \t\r\n]")
# This near the end of the buffer, a value or a fault may be only a token that is cut in two.
_LONGEST_TOKEN = len("\\ud83d\\ude00")
_UNCHECKED = json.JSONDecoder()


def read_document(file: TextFile, reading: Reading) -> Records:
    reading.unit = "item"
    with file.open() as text:
        cursor = _JsonCursor(text, reading)
        while cursor.peek():
            yield from documents.read(cursor, reading)


def read_lines(file: TextFile, reading: Reading) -> Records:
    max_size = reading.max_record_size
    file.check_row_count(partial(lines_starting, "{"))
    with file.open() as text:
        for line, content in enumerate(iter(partial(text.readline, max_size), ""), 1):
            while content[-1] not in "\r\n" and (more := text.readline(max_size)):
                content += more
                if json_values.is_too_large(content, max_size):
                    raise reading.refusal(reading.example_too_large, line)
            # Files that were joined end to end keep their byte-order marks.
            if content[0] != "{" and (not (content := content.lstrip("\ufeff")) or content.isspace()):
                reading.skip_blank_row()
                continue
            try:
                record = json_values.parse(content)
            except json_values.PARSE_ERRORS as error:
                if content.lstrip().startswith(("//", "#", "/*")):
                    reading.problem("The line is a comment, which JSON Lines does not allow. Remove it.", line)
                    continue
                place = f", at column {error.pos + 1}" if isinstance(error, json.JSONDecodeError) else ""
                reading.problem(f"The line {json_values.explain(error)}{place}.", line)
            else:
                yield line, record


class _JsonCursor:
    def __init__(self, text: TextIO, reading: Reading) -> None:
        self._text = text
        self._reading = reading
        self._buffer = ""
        self._position = 0
        self._lines_before = 0
        self._columns_before = 0
        self._examples = 0
        self._size_held = 0

    def at_list(self) -> bool:
        return self.peek() == "["

    def at_object(self) -> bool:
        return self.peek() == "{"

    def place(self) -> int:
        return self._examples + 1

    def end_example(self) -> None:
        self._examples += 1
        self._size_held = 0

    def items(self) -> Iterator[None]:
        return self._entries("]")

    def members(self) -> Iterator[str]:
        for _ in self._entries("}"):
            if self.peek() != '"':
                raise self._syntax_error("Expecting property name enclosed in double quotes")
            name = self.value()
            if self.peek() != ":":
                raise self._syntax_error("Expecting ':' delimiter")
            self._position += 1
            yield name

    def _entries(self, closing: str) -> Iterator[None]:
        self._position += 1
        if self.peek() != closing:
            yield
            while self.peek() == ",":
                self._position += 1
                if self.peek() == closing:
                    raise self._syntax_error("A comma follows the last item")
                yield
            if self.peek() != closing:
                raise self._syntax_error(f"Expecting ',' or '{closing}'")
        self._position += 1

    def peek(self) -> str:
        """Pass over whitespace and return the next character, or nothing at the end of the file."""
        # Looking at one character is several times quicker than the pattern, and is usually enough.
        if (found := self._buffer[self._position : self._position + 1]) > " ":
            return found
        while (match := _NOT_WHITESPACE.search(self._buffer, self._position)) is None:
            self._position = len(self._buffer)
            if not self._read_more():
                return ""
        self._position = match.start()
        return match[0]

    def skip(self) -> None:
        self.value(decoder=_UNCHECKED)

    def value(self, name: str | None = None, decoder: json.JSONDecoder = json_values.DECODER) -> Any:
        self.peek()
        while True:
            try:
                value, end = decoder.raw_decode(self._buffer, self._position)
            except json.JSONDecodeError as error:
                near_end = error.pos + _LONGEST_TOKEN > len(self._buffer)
                if not ((near_end or error.msg.startswith("Unterminated")) and self._read_more()):
                    self._position = error.pos
                    raise self._syntax_error(error.msg) from None
            except json_values.PARSE_ERRORS as error:
                raise self._reading.refusal(f"The item {json_values.explain(error)}.", self.place()) from None
            else:
                if end + _LONGEST_TOKEN <= len(self._buffer) or not self._read_more():
                    self._advance_to(end)
                    return value

    def _advance_to(self, end: int) -> None:
        # An object is read a member at a time, and its members are held until it ends.
        size, max_size = end - self._position, self._reading.max_record_size
        if self._size_held + size > max_size:
            size = json_values.least_size(self._buffer[self._position : end])
        self._size_held += size + 4
        if self._size_held > 2 * max_size:
            raise self._too_large()
        self._position = end

    def _read_more(self) -> bool:
        """Drop what has been parsed and double the rest. At the end of the file, change nothing."""
        rest = self._buffer[self._position :]
        if json_values.is_too_large(rest[:-_LONGEST_TOKEN], self._reading.max_record_size):
            raise self._too_large()
        if not (more := self._text.read(max(CHUNK_SIZE, min(len(rest), self._reading.max_record_size)))):
            return False
        self._lines_before, self._columns_before = self._lines_and_columns()
        self._buffer, self._position = rest + more, 0
        return True

    def _lines_and_columns(self) -> tuple[int, int]:
        """How many whole lines, and how many characters of one more, come before the position."""
        if (line_end := self._buffer.rfind("\n", 0, self._position)) < 0:
            return self._lines_before, self._columns_before + self._position
        return self._lines_before + self._buffer.count("\n", 0, line_end + 1), self._position - line_end - 1

    def _too_large(self) -> ImportInvalid:
        return self._reading.refusal(self._reading.example_too_large, self.place())

    def _syntax_error(self, reason: str) -> ImportInvalid:
        lines, columns = self._lines_and_columns()
        if self._position >= len(self._buffer):
            reason = "It ends too soon, as a file that was cut short does"
        elif self._buffer.startswith(("//", "/*"), self._position):
            reason = "JSON has no comments"
        fault = json_values.explain(json.JSONDecodeError(reason, "", 0))
        message = f"The text {fault}, at column {columns + 1}, in item {self.place()}."
        return self._reading.refusal(message, lines + 1, unit="line")
