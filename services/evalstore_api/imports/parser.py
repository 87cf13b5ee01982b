"""Runs in a process of its own: reads a file, and sends its rows to the API as records ready for COPY.

It imports no server library, so that the process it is forked from stays small.
"""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from uuid import UUID

from evalstore._internal.limits import Limits
from evalstore._internal.rows import MAX_SEQUENCE_NUMBER, Row
from evalstore.formats import Attachment, ExampleFile, ReadReport
from evalstore.formats.layouts import registry
from evalstore.models.imports import ReadOptions
from evalstore_api.core.ids import id_series
from evalstore_runtime.subprocesses import Interruption, Parent

_BATCH_BYTES = 400_000
_BATCH_ROWS = 1000
_PREVIEW_ROWS = 10

registry()  # Loaded before the fork, so that no import pays for loading the layouts.


@dataclass(frozen=True)
class ParseJob:
    path: Path
    filename: str | None
    options: ReadOptions
    limits: Limits
    memory_bytes: int
    numbers_count: bool = True
    """False if a bundle's sequence numbers are there only to tie its files to their rows."""
    may_be_empty: bool = False


@dataclass(frozen=True)
class Parsed:
    """The last message, sent once the whole file has proved valid."""

    report: ReadReport
    attachments: list[Attachment]
    count: int
    last_sequence_number: int
    is_numbered: bool
    is_in_order: bool
    preview: list[Row]
    unit: str
    first_id: UUID
    lines: Sequence[int]

    def line_of(self, row_id: UUID) -> int:
        """Where a row is in the file, counted in `unit`s. The rows' ids are consecutive."""
        return self.lines[row_id.int - self.first_id.int]


class NeedsMatching(Interruption):
    """The rows cannot go straight into the dataset."""


def parse(parent: Parent, job: ParseJob, placement: tuple[object, ...] | None) -> Parsed:
    """A record is a sequence number, the content, a new id, and `placement` or else what the row says of its place."""
    file = ExampleFile(job.path, job.options, limits=job.limits, filename=job.filename)
    batch: list[tuple[object, ...]] = []
    preview: list[Row] = []
    seen: set[int] = set()
    count = sent_bytes = number = repeats = first_repeat = 0
    given, is_in_order = -MAX_SEQUENCE_NUMBER - 1, True
    first_id, lines = next(ids := id_series()), array("I")
    for (line, row), example_id in zip(file, chain([first_id], ids), strict=False):
        lines.append(line)
        content = row[1:]
        # The file's numbers are kept as far as they can be. A row without one follows the row above it.
        if (own := row[0]) is not None:
            if own < given:
                if placement:
                    raise NeedsMatching
                is_in_order = False
            given = own
        number = given if given > number else number + 1
        place = placement or (given, own if job.numbers_count else None, file.exported_id)
        batch.append((number, *content, example_id, *place))

        if row.key is None:
            if (fingerprint := hash(content)) in seen:
                repeats, first_repeat = repeats + 1, first_repeat or line
            seen.add(fingerprint)
        if (count := count + 1) <= _PREVIEW_ROWS and len(batch) == count:
            preview.append(row)
        if len(batch) == _BATCH_ROWS or file.content_bytes - sent_bytes > _BATCH_BYTES:
            parent.send(batch)
            batch, sent_bytes = [], file.content_bytes
    if placement and file.attachments:
        raise NeedsMatching
    parent.send(batch)
    if repeats:
        file.report.warnings.append(
            f"Rows that repeat an earlier row were kept ({repeats:,} in all, first at {file.unit} {first_repeat})."
        )
    is_numbered = job.numbers_count and given >= -MAX_SEQUENCE_NUMBER
    return Parsed(
        file.report,
        file.attachments,
        count,
        number,
        is_numbered,
        is_in_order,
        preview,
        file.unit,
        UUID(first_id),
        lines,
    )
