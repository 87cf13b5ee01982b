"""Writes examples with the writers that the server uses."""

import errno
import json
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import islice, pairwise
from pathlib import Path
from typing import IO, get_args

from evalstore.dataset import validity
from evalstore.dataset.origin import ReadFile, files_of
from evalstore.errors import Invalid
from evalstore.formats import BundleWriter, Writer, create_writer
from evalstore.models.examples import Example
from evalstore.models.imports import EXPORT_FORMAT_OF_SUFFIX, ExportFormat
from evalstore.rows import Row

_BATCH_ROWS = 2000


def save(examples: Sequence[Example], path: Path, format: ExportFormat | None, read_file: ReadFile) -> None:
    format = format or EXPORT_FORMAT_OF_SUFFIX.get(path.suffix.lower())
    if format is None or format not in EXPORT_FORMAT_OF_SUFFIX.values():
        raise ValueError(
            f"Cannot tell how to write {path.name!r}. End its name with one of {', '.join(EXPORT_FORMAT_OF_SUFFIX)}, "
            f"or pass a format: {', '.join(get_args(ExportFormat))}."
        )
    if format != "bundle" and any(example.input_artifact or example.expected_artifact for example in examples):
        warnings.warn(f"{path.name} will not hold the examples' files. Save a .zip to keep them.", stacklevel=3)
    if not path.parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, "No such folder", str(path.parent))
    rows = list(_rows(examples))
    used = [field for place, field in enumerate(Row._fields) if place < 3 or any(row[place] for row in rows)]
    # Written aside, so that a failure leaves an earlier file as it was. That may be the very bundle being read.
    with tempfile.TemporaryDirectory(dir=path.parent) as folder, closing(create_writer(format, used)) as writer:
        draft = Path(folder, "draft")
        with draft.open("wb") as file:
            file.writelines(_chunks(writer, examples, iter(rows), read_file))
        draft.replace(path)


def write_whole_bundle(examples: Sequence[Example], file: IO[bytes], read_file: ReadFile) -> None:
    """With every field, even an empty one: an import keeps the stored value of a field that its file leaves out."""
    with closing(create_writer("bundle", Row._fields)) as writer:
        file.writelines(_chunks(writer, examples, _rows(examples), read_file))


def numbers_of(examples: Sequence[Example]) -> Sequence[int]:
    """The examples' own sequence numbers if those give their order, and otherwise 1, 2, 3."""
    numbers = [example.sequence_number or 0 for example in examples]
    is_in_order = all(first < second for first, second in pairwise([0, *numbers]))
    return numbers if is_in_order else range(1, len(examples) + 1)


def _rows(examples: Sequence[Example]) -> Iterator[Row]:
    validity.check_keys(examples)
    return map(_exact_row, numbers_of(examples), examples)


def _exact_row(number: int, example: Example) -> Row:
    validity.check_prompt(example, example.key or number)
    try:
        row = example.to_row(number)
        # A row has null in the place of NaN.
        if any(text and "null" in text for text in (row.input, row.metadata, row.sandbox)):
            free_form = [example.input, example.metadata, example.sandbox and example.sandbox.config]
            json.dumps(free_form, allow_nan=False, default=str)
    except (TypeError, ValueError) as error:
        raise Invalid(f"Example {example.key or number} holds a value that JSON cannot: {error}.") from None
    return row


def _chunks(writer: Writer, examples: Sequence[Example], rows: Iterator[Row], read_file: ReadFile) -> Iterator[bytes]:
    while batch := list(islice(rows, _BATCH_ROWS)):
        yield writer.write(batch)
    if isinstance(writer, BundleWriter):
        for number, example in zip(numbers_of(examples), examples, strict=True):
            for role, artifact in files_of(example):
                yield from writer.add_file(number, role, artifact, [read_file(example, role)])
    yield from writer.finish()
