"""Turns bytes into text: UTF-8, or what a byte-order mark or the `charset` option says."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import TextIO

import webencodings

from evalstore.formats.readers.packing import CHUNK_SIZE, OpenBytes
from evalstore.formats.reading import Reading

_HEAD_SIZE = 2**18
_ROWS_ABOVE_THE_EXAMPLES = 100


class TextFile:
    def __init__(self, open_bytes: OpenBytes, reading: Reading) -> None:
        self._open_bytes = open_bytes
        self._reading = reading
        label = reading.options.charset or "utf-8"
        charset = webencodings.lookup(label) or webencodings.lookup(label.replace("-", ""))
        if charset is None or charset.name in ("replacement", "x-user-defined"):
            raise reading.refusal(f"The charset {label!r} is unknown. Try windows-1252, shift_jis or gbk.")
        with open_bytes() as file:
            head, self._charset = webencodings.decode(file.read(_HEAD_SIZE), charset)
        self.head: str = head
        """The start of the text, to tell its format by."""
        if "\0" in head[:4]:
            raise reading.refusal("This is not UTF-8 text. If it is UTF-16, set charset=utf-16le.", 1)

    def check_row_count(self, rows_in: Callable[[TextIO], Iterator[object]], one_per_row: str = "\n") -> None:
        """Counting rows is many times quicker than reading them, so count first if there may be too many."""
        most = self._reading.max_rows + _ROWS_ABOVE_THE_EXAMPLES
        if 2 * self.head.count(one_per_row) * self._reading.size > most * min(self._reading.size, _HEAD_SIZE):
            with self.open() as text:
                if next(islice(rows_in(text), most, None), None) is not None:
                    raise self._reading.too_many_rows()

    @contextmanager
    def open(self) -> Iterator[TextIO]:
        """The text, with its line ends as they are."""
        try:
            with self._decoded("strict") as text:
                yield text
        except UnicodeError:
            guess = "shift_jis or charset=gbk" if self._charset.name == "windows-1252" else "windows-1252"
            message = (
                f"The text is not valid {self._charset.name}. "
                f"Save the file as UTF-8, or name its encoding: try charset={guess}."
            )
            raise self._reading.refusal(message, self._first_bad_line(), unit="line") from None

    @contextmanager
    def _decoded(self, errors: str) -> Iterator[TextIO]:
        with io.TextIOWrapper(self._open_bytes(), self._charset.codec_info.name, errors, newline="") as text:
            if text.read(1) != "\ufeff":
                text.seek(0)
            yield text

    def _first_bad_line(self) -> int:
        """A decoder's error has no line. The line is where two ways of passing over errors first differ."""
        line = 1
        with self._decoded("replace") as marked, self._decoded("ignore") as unmarked:
            for piece in iter(partial(marked.readline, _HEAD_SIZE), ""):
                if piece != unmarked.readline(_HEAD_SIZE):
                    break
                line += piece.endswith(("\n", "\r"))
        return line


def lines_starting(start: str, text: TextIO) -> Iterator[str]:
    return (line for line in iter(partial(text.readline, CHUNK_SIZE), "") if line.startswith(start))
