"""The one reader of example files."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from evalstore.formats.bundles import Attachment
from evalstore.formats.mapping import Mapping
from evalstore.formats.readers import read_records
from evalstore.formats.reading import Reading, ReadReport, Unit
from evalstore.formats.row_builder import RowBuilder
from evalstore.limits import Limits
from evalstore.models.imports import ReadOptions
from evalstore.rows import Row


class ExampleFile:
    """Iterates over a file's examples in file order, as `(line, row)`.

    Iterating raises `ImportInvalid` or `TooLarge`, perhaps only at the end, so keep nothing until then.
    `filename` is the author's name for the file, and a hint at its format.
    """

    def __init__(
        self,
        path: Path,
        options: ReadOptions | None = None,
        *,
        limits: Limits | None = None,
        filename: str | None = None,
    ) -> None:
        self._path = path
        self._filename = filename or path.name
        self._reading = Reading(options or ReadOptions(), limits or Limits())

    @property
    def unit(self) -> Unit:
        """What the numbers beside the rows count. It is known from the first row on."""
        return self._reading.unit

    @property
    def content_bytes(self) -> int:
        """The size of the examples read so far."""
        return self._reading.content_bytes

    @property
    def report(self) -> ReadReport:
        return self._reading.report

    @property
    def attachments(self) -> list[Attachment]:
        """The files of a bundle, once it has been read to its end."""
        return self._reading.attachments

    def __iter__(self) -> Iterator[tuple[int, Row]]:
        reading = self._reading = Reading(self._reading.options, self._reading.limits)
        mapping = Mapping(reading)
        build = RowBuilder(reading, mapping).build
        room = reading.limits.dataset_max_examples
        with closing(read_records(self._path, self._filename, reading)) as records:
            for line, record in records:
                if (row := build(record, line)) is None:
                    continue
                if (room := room - 1) < 0:
                    raise reading.too_many_rows()
                if not reading.problems:
                    yield line, row
        if reading.problems:
            raise reading.failure()
        mapping.check()
        mapping.fill_report()
        reading.finish_warnings()
