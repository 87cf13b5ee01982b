"""What all writers share, and the writers that need no library: CSV, JSON, JSON Lines and bundles."""

import hashlib
import io
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from operator import itemgetter
from typing import Any

import msgspec

from evalstore._internal.rows import ID_COLUMN, JSON_FIELDS, Row
from evalstore.errors import EvalstoreError
from evalstore.formats import _reading as reading
from evalstore.formats._fields import FORMULA_STARTS, context_to_cell, needs_apostrophe
from evalstore.models.artifacts import Artifact, ArtifactRole

Rows = Sequence[Any]
"""Tuples or database records. Each starts with the columns of `Row`, in that order."""

_encode_lines = msgspec.json.Encoder().encode_lines
# JSON allows these in a string, but many programs split lines at them.
_LINE_BREAKS = {character.encode(): b"\\u%04x" % ord(character) for character in "\x85\u2028\u2029"}


def _id_of(record: Any) -> str:
    return str(record["example_id"])


class Writer(ABC):
    """Turns batches of rows into the bytes of a file. Call `write`, then `finish`, and always `close`."""

    media_type: str
    extension: str
    """Without a dot."""

    layout: Sequence[str] = Row._fields
    """The columns that rows start with."""

    def __init__(self, fields: Sequence[str]) -> None:
        self.fields = tuple(fields)
        self._getters = [_id_of if field == ID_COLUMN else itemgetter(self.layout.index(field)) for field in fields]

    @abstractmethod
    def write(self, rows: Rows) -> bytes:
        """Add the rows, and return the bytes that are ready."""

    @abstractmethod
    def finish(self) -> Iterator[bytes]:
        """The rest of the file."""

    def close(self) -> None:  # noqa: B027
        """Release whatever is held, finished or not."""

    def _columns(self, rows: Rows) -> dict[str, list[Any]]:
        return {field: list(map(get, rows)) for field, get in zip(self.fields, self._getters, strict=True)}

    def _cell_columns(self, rows: Rows) -> dict[str, list[Any]]:
        """The columns as a table has them. The other structured fields are JSON text already."""
        columns = self._columns(rows)
        if "context" in columns:
            columns["context"] = [stored and context_to_cell(stored) for stored in columns["context"]]
        return columns


class Pipe(io.RawIOBase):
    """A file that a library writes to, and whose bytes are passed on as they come."""

    def __init__(self) -> None:
        self._chunks: list[bytes] = []

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._chunks.append(bytes(data))
        return len(self._chunks[-1])

    def drain(self) -> bytes:
        data, self._chunks = b"".join(self._chunks), []
        return data


class CsvWriter(Writer):
    """Writes a column at a time, because `csv.writer` is several times slower on long text."""

    media_type = "text/csv; charset=utf-8"
    extension = "csv"

    def __init__(self, fields: Sequence[str], *, escape: bool, bom: bool) -> None:
        super().__init__(fields)
        self._escape = escape
        self._header = ("\ufeff" * bom + ",".join(fields) + "\r\n").encode()

    def write(self, rows: Rows) -> bytes:
        columns = [
            _numbers(column) if field == "sequence_number" else self._texts(column)
            for field, column in self._cell_columns(rows).items()
        ]
        header, self._header = self._header, b""
        return header + "\r\n".join([*map(",".join, zip(*columns, strict=True)), ""]).encode()

    def finish(self) -> Iterator[bytes]:
        yield self.write([])

    def _texts(self, column: list[str | None]) -> list[str]:
        formula_starts = FORMULA_STARTS if self._escape else ()
        written = []
        for text in column:
            if not text:
                written.append("")
                continue
            if text[0] in formula_starts and needs_apostrophe(text):
                text = f"'{text}"
            if '"' in text:
                text = '"' + text.replace('"', '""') + '"'
            # A spreadsheet may split at semicolons or tabs too, and run what follows one.
            elif "," in text or "\n" in text or "\r" in text or ";" in text or "\t" in text:
                text = f'"{text}"'
            written.append(text)
        return written


def _numbers(column: list[int | None]) -> list[str]:
    return ["" if number is None else str(number) for number in column]


class JsonLinesWriter(Writer):
    media_type = "application/x-ndjson"
    extension = "jsonl"

    def __init__(self, fields: Sequence[str]) -> None:
        super().__init__(fields)
        self._record = msgspec.defstruct("Record", self.fields, gc=False)

    def write(self, rows: Rows) -> bytes:
        columns = self._columns(rows)
        for field in JSON_FIELDS.intersection(columns):
            columns[field] = [stored and msgspec.Raw(stored) for stored in columns[field]]
        return self.write_records(list(map(self._record, *columns.values())))

    def write_records(self, records: Sequence[Any]) -> bytes:
        """As `write`, for any JSON values."""
        lines = _encode_lines(records)
        for character, escape in _LINE_BREAKS.items():
            # Looking for one byte is far quicker than looking for several.
            if character[-1:] in lines:
                lines = lines.replace(character, escape)
        return lines

    def finish(self) -> Iterator[bytes]:
        yield from ()


class JsonWriter(JsonLinesWriter):
    """Writes an array with an example on each line."""

    media_type = "application/json"
    extension = "json"
    _has_begun = False

    def write_records(self, records: Sequence[Any]) -> bytes:
        if not records:
            return b""
        opening, self._has_begun = b",\n" if self._has_begun else b"[\n", True
        return opening + super().write_records(records).replace(b"\n", b",\n", len(records) - 1)[:-1]

    def finish(self) -> Iterator[bytes]:
        yield b"\n]\n" if self._has_begun else b"[]\n"


class BundleWriter(Writer):
    """Writes a bundle as a stream: the examples, then their files, then the manifest."""

    media_type = "application/zip"
    extension = "zip"

    def __init__(self, fields: Sequence[str]) -> None:
        # Files find their examples by sequence number.
        super().__init__(fields if "sequence_number" in fields else ["sequence_number", *fields])
        self._lines = JsonLinesWriter(self.fields)
        self._pipe = Pipe()
        self._archive = zipfile.ZipFile(self._pipe, "w", zipfile.ZIP_DEFLATED, compresslevel=1)
        self._member = self._archive.open(reading.EXAMPLES_MEMBER, "w", force_zip64=True)
        self._manifest = reading.Manifest(reading.FORMAT_NAME, reading.FORMAT_VERSION, 0, [])

    def write(self, rows: Rows) -> bytes:
        self._member.write(self._lines.write(rows))
        self._manifest.example_count += len(rows)
        return self._pipe.drain()

    def add_file(
        self, sequence_number: int, role: ArtifactRole, artifact: Artifact, chunks: Iterable[bytes]
    ) -> Iterator[bytes]:
        """Add an example's file. Call it after the last `write`, and use up what it yields."""
        name, digest = f"files/{sequence_number}/{role.value}", hashlib.sha256()
        self._member.close()
        self._member = self._archive.open(name, "w", force_zip64=True)
        for chunk in chunks:
            digest.update(chunk)
            self._member.write(chunk)
            yield self._pipe.drain()
        if digest.hexdigest() != artifact.content_hash:
            raise EvalstoreError(f"The {role.value} of sequence number {sequence_number} fails its checksum.")
        self.list_file(sequence_number, role, artifact, member=name)

    def list_file(
        self, sequence_number: int, role: ArtifactRole, artifact: Artifact, *, member: str | None = None
    ) -> None:
        """Name a file in the manifest. With no member, the dataset that gets the bundle must hold its bytes."""
        details = artifact.model_dump(by_alias=False, exclude={"version"})
        self._manifest.files.append(reading.Attachment(sequence_number, role, member=member, **details))

    def finish(self) -> Iterator[bytes]:
        self._member.close()
        manifest = msgspec.json.format(msgspec.json.encode(self._manifest))
        self._archive.writestr(reading.MANIFEST_MEMBER, manifest)
        self._archive.close()
        yield self._pipe.drain()

    def close(self) -> None:
        self._member.close()
        self._archive.close()
