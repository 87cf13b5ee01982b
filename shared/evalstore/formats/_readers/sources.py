"""Opens a file as text, or unpacks it, within the limits."""

import codecs
import io
import os
import re
import shutil
import struct
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from typing import IO, TextIO, cast

import webencodings
from isal import igzip, igzip_lib

from evalstore.formats._reading import Reading

_HEAD_SIZE = 2**18
_ROWS_ABOVE_THE_EXAMPLES = 100

OpenBytes = Callable[[], IO[bytes]]

CHUNK_SIZE = 2**18
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, struct.error, EOFError, NotImplementedError, UnicodeDecodeError)
NOT_EXAMPLES = "Import a table of examples, such as CSV, JSON or xlsx, and attach other files to the examples"
_SAMPLE_SIZE = 4096
_CONTROLS = re.compile(r"[\x00-\x08\x0e-\x1a]")
_ENCRYPTED = 0x1
_LOCAL_HEADER = struct.Struct("<26xHH")


class TextFile:
    """A file as text: UTF-8, or what a byte-order mark or the `charset` option says."""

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
            self._refuse_binary()
            raise reading.refusal("This is not UTF-8 text. If it is UTF-16, set charset=utf-16le.", 1)

    def check_row_count(self, rows_in: Callable[[TextIO], Iterator[object]]) -> None:
        """Counting rows is many times quicker than reading them, so count first if there may be too many."""
        most = self._reading.max_rows + _ROWS_ABOVE_THE_EXAMPLES
        if 2 * self.head.count("\n") * self._reading.size > most * min(self._reading.size, _HEAD_SIZE):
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
            self._refuse_binary()
            guess = "shift_jis or charset=gbk" if self._charset.name == "windows-1252" else "windows-1252"
            message = (
                f"The text is not valid {self._charset.name}. "
                f"Save the file as UTF-8, or name its encoding: try charset={guess}."
            )
            raise self._reading.refusal(message, self._first_bad_line(), unit="line") from None

    def _refuse_binary(self) -> None:
        """For a file that is not valid text. No encoding would mend one that is full of control characters in all."""
        with self._open_bytes() as file:
            sample = file.read(_SAMPLE_SIZE)
        for encoding in ("latin-1", "utf-16le", "utf-16be", "utf-32le", "utf-32be"):
            with suppress(UnicodeError):
                text = codecs.getincrementaldecoder(encoding)().decode(sample)
                if len(_CONTROLS.findall(text)) <= max(len(text) // 50, 1):
                    return
        raise self._reading.refusal(f"The file is not text, and is in no format that holds examples. {NOT_EXAMPLES}.")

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


def unpacker(path: Path, reading: Reading) -> OpenBytes:
    """A way to open the file's content, gzipped or not, once it is certain that it unpacks to within the limit."""
    reading.size = path.stat().st_size
    if reading.size > reading.limits.import_max_bytes:
        raise reading.too_many_bytes()
    if not _is_gzip(path):
        return lambda: path.open("rb")
    # Unpacking is many times quicker than parsing, so a first pass refuses a bomb soonest.
    try:
        with igzip.open(path) as file:
            while file.read(CHUNK_SIZE):
                reading.size = file.tell()
                if reading.size > reading.limits.import_max_bytes:
                    raise reading.too_many_bytes()
    except (igzip.BadGzipFile, igzip_lib.IsalError, EOFError) as error:
        raise reading.refusal(f"The gzip file is damaged or cut short ({error}).") from None
    return lambda: cast("IO[bytes]", igzip.open(path))


@contextmanager
def plain_file(path: Path) -> Iterator[Path]:
    """The file itself or, if it is gzipped, a temporary copy that is not."""
    if not _is_gzip(path):
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="evalstore-") as folder:
        plain = Path(folder, "unpacked")
        with igzip.open(path) as source, plain.open("wb") as copy:
            shutil.copyfileobj(source, copy)
        yield plain


@contextmanager
def open_zip(source: Path | IO[bytes], reading: Reading) -> Iterator[zipfile.ZipFile]:
    """The zip. Its declared sizes can be trusted, since `zipfile` never reads past them."""
    try:
        with zipfile.ZipFile(source) as archive:
            members = archive.infolist()
            if sum(member.file_size for member in members) > reading.limits.import_max_bytes:
                raise reading.too_many_bytes()
            if not all(map(_is_ordinary, members)):
                raise reading.refusal("The zip has a password or an unusual compression. Save it without.")
            yield archive
    except ZIP_ERRORS as error:
        raise reading.refusal(f"The zip file is damaged or cut short ({error}).") from None


@contextmanager
def open_member(path: Path, name: str) -> Iterator[zipfile.ZipExtFile]:
    """A member of a zip that `open_zip` has accepted.

    `ZipFile` would read the whole directory each time, which for thousands of members takes minutes.
    """
    status = path.stat()
    member = _directory(path, status.st_ino, status.st_mtime_ns, status.st_size)[name]
    with path.open("rb") as file:
        file.seek(member.header_offset)
        name_length, extra_length = _LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))
        file.seek(name_length + extra_length, os.SEEK_CUR)
        yield zipfile.ZipExtFile(file, "r", member)


@lru_cache(maxsize=2)
def _directory(path: Path, *_identity: int) -> dict[str, zipfile.ZipInfo]:
    with zipfile.ZipFile(path) as archive:
        return {member.filename: member for member in archive.infolist()}


def _is_gzip(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"\x1f\x8b"


def _is_ordinary(member: zipfile.ZipInfo) -> bool:
    # Other methods are unpacked a whole block at a time, however large that turns out to be.
    known_method = member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
    return known_method and not member.flag_bits & _ENCRYPTED and member.header_offset >= 0
