"""A dataset's examples file, and the files that its rows name."""

from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path, PureWindowsPath
from typing import IO, Any

from evalstore._internal import exact_json
from evalstore._internal.rows import Row
from evalstore.config._faults import ConfigInvalid, Faults, Place
from evalstore.config._folder import Folder, portable
from evalstore.errors import EvalstoreError, ImportInvalid, TooLarge
from evalstore.formats import ExampleFile, ReadReport, extract_attachment
from evalstore.formats import _names as names
from evalstore.formats._local import FoundFile, LocalExampleFile, Repacked, local_limits, metadata_columns
from evalstore.formats._reading import MAX_PROBLEMS
from evalstore.formats._writers.text import CsvWriter, Rows
from evalstore.models.artifacts import ArtifactRole
from evalstore.models.imports import ReadOptions

_PATH_COLUMNS = {ArtifactRole.INPUT: "input_file", ArtifactRole.EXPECTED: "expected_file"}
_DETAIL_COLUMNS = {
    role: {"filename": f"{column}_name", "mime_type": f"{column}_type", "description": f"{column}_description"}
    for role, column in _PATH_COLUMNS.items()
}
"""By the field of the artifact that each gives. Without them, its name is the last part of its path."""

_BATCH_ROWS = 200

Cells = dict[str, dict[int, str]]
"""By column, then by sequence number."""


@dataclass
class Table:
    """An examples file that has been read through and found valid."""

    path: Path
    options: ReadOptions
    report: ReadReport = field(default_factory=ReadReport)
    lines: list[int] = field(default_factory=list)
    numbers: list[int | None] = field(default_factory=list)
    file_columns: dict[str, str] = field(default_factory=dict)
    """Our name for each column about files, to the table's spelling of it."""
    files: list[FoundFile] = field(default_factory=list)
    names_others: bool = False
    """Whether its layout names other files, such as a suite's tests, apart from any columns about files."""
    named_paths: set[Path] = field(default_factory=set)

    @classmethod
    def read(cls, path: Path, options: ReadOptions, folder: Folder) -> "Table":
        table = cls.survey(path, options)
        if table.roles:
            table._find_files(folder)
        return table

    @classmethod
    def survey(cls, path: Path, options: ReadOptions) -> "Table":
        """The rows and columns, with no look at the files that they name."""
        table = cls(path, options)
        try:
            for line, row in (file := table._open()):
                table.lines.append(line)
                table.numbers.append(row.sequence_number)
        except (ImportInvalid, TooLarge) as error:
            raise table.blame(error) from None
        except OSError as error:
            raise Place(path).fault(f"The file cannot be read ({error.strerror}).") from None
        table.report, table.files = file.report, file.files
        table.names_others, table.named_paths = file.folder.is_consulted, file.folder.found
        if not (table.lines or file.report.columns or file.report.format == "json"):
            raise Place(path).fault("The file is empty. A dataset with no examples needs just the header: prompt")
        table._find_file_columns()
        return table

    @property
    def roles(self) -> list[ArtifactRole]:
        return [role for role, column in _PATH_COLUMNS.items() if column in self.file_columns]

    @property
    def needs_folder(self) -> bool:
        """Whether the server could not read the file by itself."""
        return self.names_others or bool(self.roles)

    @property
    def repacked(self) -> Repacked:
        roles = [role for role in ArtifactRole if role in self.roles or any(file.role == role for file in self.files)]
        return Repacked(self.report, self.numbers, self.files, roles, self.metadata_keys, self.lines)

    @property
    def file_details(self) -> list[str]:
        """The types and descriptions that the table has columns for, as an apply names them."""
        return [
            role.name.lower() + detail
            for role in self.roles
            for field, detail in (("mime_type", "Type"), ("description", "Description"))
            if _DETAIL_COLUMNS[role][field] in self.file_columns
        ]

    @property
    def metadata_keys(self) -> list[str] | None:
        """The keys that are columns of their own, or None if the table has the metadata as a whole."""
        return None if self.report.whole_metadata else self._metadata_columns

    @property
    def mapping(self) -> dict[str, str | list[str]]:
        """Each field and role, to the column that it comes from."""
        roles = {role.value: self.file_columns[_PATH_COLUMNS[role]] for role in self.roles}
        mapping = {**self.report.mapping, "metadata": self._metadata_columns, **roles}
        return {name: columns for name, columns in mapping.items() if columns}

    def blame(self, error: EvalstoreError, *, in_bundle: bool = False) -> ConfigInvalid:
        """A reader's error, with each fault at its line of this table."""
        if not error.problems:
            return Place(self.path).fault(error.message)
        lines = [p.line and (self.lines[p.line - 1] if in_bundle else p.line) for p in error.problems]
        return ConfigInvalid.of(
            Place(self.path, line).problem(problem.message, problem.field)
            for line, problem in zip(lines, error.problems, strict=True)
        )

    def write_bundle(self, target: IO[bytes], *, held: Container[str] = ()) -> None:
        """The table and its files. Bytes whose hash is `held` are left out."""
        self.repacked.write((row for _, row, _ in self._rows()), target, held=held)

    def _open(self) -> LocalExampleFile:
        return LocalExampleFile(self.path, self.options)

    @property
    def _metadata_columns(self) -> list[str]:
        return [name for name in metadata_columns(self.report) if name not in self.file_columns.values()]

    def _find_file_columns(self) -> None:
        for role, path_column in _PATH_COLUMNS.items():
            for ours in (path_column, *_DETAIL_COLUMNS[role].values()):
                found = [name for name in self._metadata_columns if names.normalise(name) == names.normalise(ours)]
                if len(found) > 1:
                    raise Place(self.path).fault(f"Any of {names.listed(found)} could be the {ours}. Keep one.")
                if found:
                    self.file_columns[ours] = found[0]
                elif ours == path_column:
                    break

    def _rows(self) -> Iterator[tuple[int, Row, dict[str, Any]]]:
        """Each row with its line, and with the cells about files taken out of its metadata."""
        for line, row in self._open():
            metadata = exact_json.loads(row.metadata or "{}")
            cells = {ours: metadata.pop(column, None) for ours, column in self.file_columns.items()}
            yield line, row._replace(metadata=exact_json.dumps(metadata) if metadata else None), cells

    def _find_files(self, folder: Folder) -> None:
        faults, max_bytes = Faults(), local_limits().example_artifact_max_bytes
        for position, (line, _, cells) in enumerate(self._rows()):
            place = Place(self.path, line)
            for role in self.roles:
                with faults.gathered():
                    if reference := _text_in(cells, _PATH_COLUMNS[role], place).strip():
                        path = folder.file(self.path.parent, reference, place)
                        _check_size(path, max_bytes, place)
                        name, kind, note = (_text_in(cells, column, place) for column in _DETAIL_COLUMNS[role].values())
                        name = name or PureWindowsPath(reference).name
                        self.files.append(FoundFile(position, role, path, name, kind, note or None))
            if len(faults) >= MAX_PROBLEMS:
                break
        faults.raise_any()


def _text_in(cells: dict[str, Any], column: str, place: Place) -> str:
    if not isinstance(cell := cells.get(column) or "", str):
        raise place.fault(f"{column} must be text.")
    return cell


def _check_size(path: Path, max_bytes: int, place: Place) -> None:
    if (size := path.stat().st_size) > max_bytes:
        raise place.fault(f"{path} has {size:,} bytes, and EVAL_EXAMPLE_ARTIFACT_MAX_BYTES allows {max_bytes:,}.")


def unbundle(bundle: Path, table: Path, files_folder: str, stage: Callable[[str], Path]) -> int:
    """Turn an exported bundle into a CSV file and the files that its rows name, and count those files.

    `stage` gives the place to write a file to, from its path relative to the table.
    """
    examples = ExampleFile(bundle, limits=local_limits())
    keys = {key for _, row in examples if row.metadata for key in exact_json.loads(row.metadata)}
    cells: Cells = {column: {} for column in _PATH_COLUMNS.values()}
    for file in (attachments := examples.attachments):
        name = portable(file.filename)
        reference = f"{files_folder}/{file.sequence_number}/{file.role.name.lower()}/{name}"
        extract_attachment(bundle, file, stage(reference))
        cells[_PATH_COLUMNS[file.role]][file.sequence_number] = reference
        for attribute, column in _DETAIL_COLUMNS[file.role].items():
            if (detail := getattr(file, attribute)) and (attribute, detail) != ("filename", name):
                cells.setdefault(column, {})[file.sequence_number] = detail

    writer = _CsvWithFiles(examples.report.columns, {_apart_from(keys, name): cells[name] for name in cells})
    rows = (row for _, row in examples)
    with table.open("wb") as target:
        while batch := list(islice(rows, _BATCH_ROWS)):
            target.write(writer.write(batch))
    return len(attachments)


class _CsvWithFiles(CsvWriter):
    """Writes CSV with further columns, which name each example's files."""

    def __init__(self, fields: Sequence[str], cells: Cells) -> None:
        super().__init__(fields, escape=True, bom=False)
        self._header = (",".join([*fields, *cells]) + "\r\n").encode()
        self._cells = cells

    def _cell_columns(self, rows: Rows) -> dict[str, list[Any]]:
        files = {column: [cells.get(row[0]) for row in rows] for column, cells in self._cells.items()}
        return super()._cell_columns(rows) | files


def _apart_from(metadata_keys: set[str], column: str) -> str:
    """A reader merges a column with the metadata key of the same spelling, and overlooks underscores."""
    while column in metadata_keys:
        column += "_"
    return column
