"""Reads Parquet, in batches small enough that no encoding can blow one up."""

import datetime
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow
import pyarrow.parquet

from evalstore.formats import names
from evalstore.formats.json_values import number
from evalstore.formats.reading import Reading, Records

_BATCH_BYTES = 2**25
_MAX_BATCH_ROWS = 2048


def read(path: Path, reading: Reading) -> Records:
    reading.unit, reading.tabular = "row", True
    line = 0
    for columns, batch in _batches(path, reading):
        for row in zip(*batch, strict=True):
            line += 1
            record = {}
            try:
                for column, value in zip(columns, row, strict=True):
                    record[column] = value if type(value) is str else _plain(value, line, reading)
            except UnicodeDecodeError:
                reading.problem(f"The column {column!r} holds bytes that are not text. Drop it.", line)
            else:
                yield line, record


def _batches(path: Path, reading: Reading) -> Iterator[tuple[list[str], list[list[Any]]]]:
    try:
        with pyarrow.parquet.ParquetFile(path, pre_buffer=False, buffer_size=2**20) as file:
            columns = reading.report.columns = file.schema_arrow.names
            if len(set(columns)) < len(columns):
                raise reading.refusal(f"Two of the columns {names.listed(columns)} have the same name.")
            room = reading.limits.import_max_bytes
            for index, batch_rows in enumerate(_batch_sizes(file, reading)):
                for batch in file.iter_batches(batch_rows, [index], use_threads=False):
                    if (room := room - _unpacked_size(batch)) < 0:
                        raise reading.too_many_bytes()
                    yield columns, [_to_list(column) for column in batch.columns]
    except MemoryError:
        raise
    except (pyarrow.ArrowException, OSError, ValueError, KeyError, OverflowError, TypeError) as error:
        raise reading.refusal(f"The Parquet file is damaged or cannot be read ({error}).") from None


def _batch_sizes(file: Any, reading: Reading) -> list[int]:
    """Check what the footer declares, and say how many rows of each group are safe to read at once."""
    if file.metadata.num_rows > reading.limits.dataset_max_examples:
        raise reading.too_many_rows()
    sizes, total = [], 0
    for index in range(file.num_row_groups):
        # Damaged column metadata aborts the process when asked for, but raises when met in a read of no rows.
        next(file.reader.iter_batches(0, [index], use_threads=False), None)
        group = file.metadata.row_group(index)
        chunks = list(map(group.column, range(group.num_columns)))
        # A run of equal values takes next to no room in the file, but at least a byte each once read.
        size = sum(max(chunk.total_uncompressed_size, chunk.num_values) for chunk in chunks)
        if (total := total + size) > reading.limits.import_max_bytes:
            raise reading.too_many_bytes()
        if (row_size := size // max(group.num_rows, 1)) > 2 * reading.max_record_size:
            raise reading.refusal(reading.example_too_large)
        largest_row = 8 * row_size + sum(map(_shared_size, chunks)) + 1
        sizes.append(max(1, min(_BATCH_BYTES // largest_row, _MAX_BATCH_ROWS)))
    return sizes


def _shared_size(chunk: Any) -> int:
    """About how many of the chunk's bytes every one of its rows could repeat."""
    if "DELTA_BYTE_ARRAY" in chunk.encodings:
        return int(chunk.total_uncompressed_size)
    if not chunk.has_dictionary_page:
        return 0
    packed = max(chunk.data_page_offset - chunk.dictionary_page_offset, 0)
    return int(packed * chunk.total_uncompressed_size // max(chunk.total_compressed_size, 1))


def _unpacked_size(batch: Any) -> int:
    return sum(_decoded(column).nbytes for column in batch.columns)


def _decoded(column: Any) -> Any:
    return column.dictionary_decode() if pyarrow.types.is_dictionary(column.type) else column


def _to_list(column: Any) -> list[Any]:
    column = _decoded(column)
    if (pyarrow.types.is_timestamp(column.type) or pyarrow.types.is_time(column.type)) and column.type.unit == "ns":
        # Python's own times stop at microseconds.
        return [text and text.replace(" ", "T") for text in column.cast(pyarrow.string()).to_pylist()]
    if pyarrow.types.is_float32(column.type):
        # By way of text, 0.1 stays 0.1 and does not become 0.10000000149011612.
        return [text and float(text) for text in column.cast(pyarrow.string()).to_pylist()]
    values: list[Any] = column.to_pylist(maps_as_pydicts="strict")
    return values


def _name(key: Any) -> str:
    return key.decode() if isinstance(key, bytes) else str(key)


def _plain(value: Any, line: int, reading: Reading) -> Any:
    """The value as JSON would have it."""
    match value:
        case None | str() | int():
            return value
        case float() if math.isnan(value):
            reading.count("Read NaN as no value", line)
            return None
        case float() if math.isfinite(value):
            return number(repr(value))
        case list():
            return [_plain(item, line, reading) for item in value]
        case dict():
            return {_name(name): _plain(item, line, reading) for name, item in value.items()}
        case bytes():
            return value.decode()
        case datetime.date() | datetime.time():
            return value.isoformat()
    return str(value)
