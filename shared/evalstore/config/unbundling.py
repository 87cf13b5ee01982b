"""Turns an exported bundle into a CSV file and the files that its rows name."""

from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from evalstore import exact_json
from evalstore.config.file_names import portable
from evalstore.config.tables import DETAIL_COLUMNS, PATH_COLUMNS, local_limits
from evalstore.formats import ExampleFile, extract_attachment
from evalstore.formats.writers.base import Rows
from evalstore.formats.writers.delimited import CsvWriter

_BATCH_ROWS = 200

Cells = dict[str, dict[int, str]]
"""By column, then by sequence number."""


class _CsvWithFiles(CsvWriter):
    def __init__(self, fields: Sequence[str], cells: Cells) -> None:
        super().__init__(fields, escape=True, bom=False)
        self._header = (",".join([*fields, *cells]) + "\r\n").encode()
        self._cells = cells

    def _cell_columns(self, rows: Rows) -> dict[str, list[Any]]:
        files = {column: [cells.get(row[0]) for row in rows] for column, cells in self._cells.items()}
        return super()._cell_columns(rows) | files


def unbundle(bundle: Path, table: Path, files_folder: str, stage: Callable[[str], Path]) -> int:
    """`stage` gives the place to write a file to, from its path relative to the table. Returns how many there are."""
    examples = ExampleFile(bundle, limits=local_limits())
    keys = {key for _, row in examples if row.metadata for key in exact_json.loads(row.metadata)}
    cells: Cells = {column: {} for column in PATH_COLUMNS.values()}
    for file in (attachments := examples.attachments):
        name = portable(file.filename)
        reference = f"{files_folder}/{file.sequence_number}/{file.role.name.lower()}/{name}"
        extract_attachment(bundle, file, stage(reference))
        cells[PATH_COLUMNS[file.role]][file.sequence_number] = reference
        for field, column in DETAIL_COLUMNS[file.role].items():
            if (detail := getattr(file, field)) and (field, detail) != ("filename", name):
                cells.setdefault(column, {})[file.sequence_number] = detail

    writer = _CsvWithFiles(examples.report.columns, {_apart_from(keys, name): cells[name] for name in cells})
    rows = (row for _, row in examples)
    with table.open("wb") as target:
        while batch := list(islice(rows, _BATCH_ROWS)):
            target.write(writer.write(batch))
    return len(attachments)


def _apart_from(metadata_keys: set[str], column: str) -> str:
    """A reader merges a column with the metadata key of the same spelling, and overlooks underscores."""
    while column in metadata_keys:
        column += "_"
    return column
