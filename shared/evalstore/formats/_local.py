"""A file of examples on the caller's machine, with the files that it names, and how the two are sent as one."""

import hashlib
import os
import re
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

from evalstore._internal.limits import Limits
from evalstore._internal.rows import CONTENT_FIELDS, Row, settled_numbers
from evalstore.errors import EvalstoreError, ImportInvalid
from evalstore.formats._example_file import ExampleFile
from evalstore.formats._folder import Folder, LocalOptions, OutOfReach
from evalstore.formats._reading import ReadReport
from evalstore.formats._writers.text import BundleWriter, JsonLinesWriter
from evalstore.models.artifacts import Artifact, ArtifactRole
from evalstore.models.imports import ImportResult, ReadOptions

_PLACE = re.compile(r"(?<=\. )Line (\d+): ")
_CHUNK_BYTES = 2**20
_FILES_IN_WARNING = 10
_LAYOUTS_THAT_NAME_FILES = frozenset({"agent-mesh", "promptfoo", "inspect"})
_ROWS_TO_FIND_LAYOUT = 100


class FoundFile(NamedTuple):
    position: int
    """Its row's index among the examples."""
    role: ArtifactRole
    path: Path
    filename: str
    mime_type: str = ""
    """If it is empty, the server tells it from the name and the content."""
    description: str | None = None

    def artifact(self) -> Artifact:
        return Artifact(
            filename=self.filename,
            mime_type=self.mime_type,
            description=self.description,
            size=self.path.stat().st_size,
            content_hash=sha256_of(self.path),
            version=0,
        )


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def local_limits() -> Limits:
    """Read from the variables that a server reads, so that a refusal's advice to raise one holds here too."""
    given = {name: os.environ.get(f"EVAL_{name.upper()}", "") for name in Limits.model_fields}
    return Limits(**{name: int(value) for name, value in given.items() if value.isdecimal() and int(value)})


class LocalExampleFile(ExampleFile):
    """An `ExampleFile` that may name others in its own folder, or below it."""

    def __init__(self, path: Path, options: ReadOptions, *, filename: str | None = None) -> None:
        self.folder = Folder(path.parent)
        self.files: list[FoundFile] = []
        """The files to attach, once every row has been read. The report's warnings name those that cannot be."""
        local = LocalOptions(**{name: getattr(options, name) for name in ReadOptions.model_fields}, folder=self.folder)
        super().__init__(path, local, limits=local_limits(), filename=filename, attaches_files=True)

    def __iter__(self) -> Iterator[tuple[int, Row]]:
        yield from super().__iter__()
        found: dict[tuple[int, ArtifactRole], FoundFile] = {}
        faults = []
        for position, line, role, reference in self.named_files:
            try:
                path = self.folder.find(reference)
                if (position, role) in found:
                    raise OutOfReach("is its example's second, and an example holds one")
                found[position, role] = FoundFile(position, role, path, path.name)
            except OutOfReach as error:
                faults.append(f"{reference[:200]!r} ({self.unit} {line}) {error}")
        self.files = list(found.values())
        if faults:
            more = f"; and {len(faults) - _FILES_IN_WARNING:,} more" if faults[_FILES_IN_WARNING:] else ""
            self.report.warnings.append(f"Some files were not attached: {'; '.join(faults[:_FILES_IN_WARNING])}{more}.")


@dataclass
class Repacked:
    """What a file was found to hold, in a form that a server can read without its folder."""

    report: ReadReport
    numbers: Sequence[int | None]
    files: Sequence[FoundFile]
    roles: Sequence[ArtifactRole]
    """The roles that the file speaks of. With none, the examples are sent as JSON Lines, and otherwise as a bundle."""
    metadata_keys: list[str] | None
    """The keys that are columns of their own, or None if the file has the metadata as a whole."""
    lines: Sequence[int]
    """Where each row is in the file."""
    unit: str = "line"

    @property
    def options(self) -> dict[str, Any]:
        """Those that make an import treat it as it would the file itself."""
        return {
            "format": "bundle" if self.roles else "jsonl",
            "roles": self.roles,
            "metadata_keys": self.metadata_keys,
            "numbered": any(number is not None for number in self.numbers),
        }

    def described(self, result: ImportResult) -> ImportResult:
        """The result with the file's own layout and columns, which the server never saw."""
        report = self.report
        own = {"layout": report.layout, "mapping": report.mapping, "columns": report.columns, "skipped": report.skipped}
        return result.model_copy(update=own | {"warnings": list(dict.fromkeys(report.warnings + result.warnings))})

    def relocated(self, error: ImportInvalid) -> ImportInvalid:
        """The server's refusal, with the file's own lines in place of those of what was sent."""
        problems = [replace(each, line=each.line and self.lines[each.line - 1]) for each in error.problems]
        message = _PLACE.sub(lambda place: f"{self.unit.title()} {self.lines[int(place[1]) - 1]}: ", error.message)
        return ImportInvalid(message, problems)

    def write(self, rows: Iterable[Row], target: IO[bytes], *, held: Container[str] = ()) -> None:
        """Write a field for each of the file's columns. Bytes whose hash is `held` are left out."""
        fields = ["sequence_number", *(name for name in CONTENT_FIELDS if name in {"prompt", *self.report.fields})]
        if self.metadata_keys == [] and "metadata" in fields:
            fields.remove("metadata")
        # A bundle needs sequence numbers, to say which row a file belongs to.
        numbers = settled_numbers(self.numbers)
        with closing((BundleWriter if self.roles else JsonLinesWriter)(fields)) as writer:
            for number, row in zip(numbers, rows, strict=True):
                target.write(writer.write([row._replace(sequence_number=number)]))
            for file in self.files:
                assert isinstance(writer, BundleWriter)
                if (artifact := file.artifact()).content_hash in held:
                    writer.list_file(numbers[file.position], file.role, artifact)
                    continue
                with file.path.open("rb") as content:
                    chunks = iter(partial(content.read, _CHUNK_BYTES), b"")
                    target.writelines(writer.add_file(numbers[file.position], file.role, artifact, chunks))
            target.writelines(writer.finish())


def metadata_columns(report: ReadReport) -> list[str]:
    found = report.mapping.get("metadata", [])
    return [found] if isinstance(found, str) else found


def repack(path: Path, options: ReadOptions, filename: str | None, target: IO[bytes]) -> Repacked | None:
    """Write the examples and their files to `target`. None if the file names no other, and can be sent as it is."""
    file, numbers, lines = LocalExampleFile(path, options, filename=filename), [], []
    try:
        for line, row in file:
            lines.append(line)
            numbers.append(row.sequence_number)
            may_name_files = file.folder.is_consulted or file.report.layout in _LAYOUTS_THAT_NAME_FILES
            if len(numbers) == _ROWS_TO_FIND_LAYOUT and not may_name_files:
                return None
    except EvalstoreError:
        if file.folder.is_consulted:
            raise
        return None  # The server is the judge of a file that stands alone, as its limits may be higher.
    if not file.folder.is_consulted:
        return None
    keys = None if file.report.whole_metadata else metadata_columns(file.report)
    roles = sorted({found.role for found in file.files})
    repacked = Repacked(file.report, numbers, file.files, roles, keys, lines, file.unit)
    repacked.write((row for _, row in file), target)
    return repacked
