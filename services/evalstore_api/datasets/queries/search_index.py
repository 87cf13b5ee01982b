"""Says which parts of a large version can hold a text, so that a search reads only those.

The index is a bit-sliced signature file. A version's text is cut into blocks, and each block gets a signature: a bit
for the hash of each of its n-grams. A block can hold a text only if it has the bits of all that text's n-grams.
PostgreSQL checks every example that the index points to, so the index changes a search's time and never its result.

A trigram index in PostgreSQL would make every import several times slower. This one is built in the background by the
first search that could have used it, and each replica keeps its own in temporary files.
"""

import asyncio
import contextlib
import logging
import os
import tempfile
import weakref
from array import array
from collections.abc import AsyncGenerator, Callable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple
from uuid import UUID

from asyncpg import Record

from evalstore._internal.search import SEARCHED_PATHS, SEARCHED_TEXT_FIELDS
from evalstore_api.datasets.queries.datasets import Snapshot
from evalstore_runtime.observability.logs import describe

log = logging.getLogger(__name__)

FEWEST_EXAMPLES = 10_000
"""A smaller version is searched in a few milliseconds without an index."""
_MOST_BYTES = 400_000_000

_BLOCK_CHARACTERS = 4096
_HASH_BITS = 13
# Blocks overlap by this much, so a text of up to this length lies wholly within one of them.
_OVERLAP = 24
# From here on are the scripts of China, Japan and Korea, in which two characters say as much as four letters.
_FIRST_WIDE_CHARACTER = 0x2E80
_PAUSE_SECONDS = 0.1

_texts_of = itemgetter(*SEARCHED_TEXT_FIELDS, *SEARCHED_PATHS)

Batches = Callable[[], AsyncGenerator[list[Record], None]]
Range = tuple[int, int]
"""The first and the last of some sequence numbers."""


def _hash(first: Any, second: Any, third: Any, fourth: Any) -> Any:
    """Of the n-gram that starts with these code points. They are integers, or numpy's arrays of 32-bit ones."""
    rest = (third * 0xC2B2AE3D + fourth * 0x27D4EB2F) * (first < _FIRST_WIDE_CHARACTER)
    return ((first * 0x9E3779B1 + second * 0x85EBCA77 + rest) & 0xFFFFFFFF) >> (32 - _HASH_BITS)


def _hashes_of(search: str) -> set[int]:
    """Bits that the signature of a block with this text is sure to have. A very short text has none."""
    runs = ("".join(run) for is_plain, run in groupby(search, _is_plain) if is_plain)
    points = list(map(ord, max(runs, key=len, default="").upper()[:_OVERLAP]))
    grams = (points[start : start + 4] for start in range(len(points) - 1))
    return {_hash(*[*gram, 0, 0][:4]) for gram in grams if len(gram) == 4 or gram[0] >= _FIRST_WIDE_CHARACTER}


def _is_plain(character: str) -> bool:
    """Not if stored JSON would escape it, or if PostgreSQL may know another case of it that this Python does not."""
    lacks_other_case = (character.islower() or character.isupper()) and character.lower() == character.upper()
    return character.isprintable() and character not in '"\\' and not lacks_other_case


class _Segment(NamedTuple):
    """The blocks of one batch of examples. The file has a slice for each hash, with a bit for each block."""

    offset: int
    slice_bytes: int
    firsts: Sequence[int]
    lasts: Sequence[int]
    """The sequence numbers of the first and the last example that each block has a part of."""


class SearchIndex:
    def __init__(self, version: int) -> None:
        self.version, self.size = version, 0
        self._segments: list[_Segment] = []
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def add(self, rows: Sequence[Record]) -> None:
        import numpy as np  # Most replicas never build an index.
        from numpy.lib.stride_tricks import sliding_window_view

        texts = [" ".join(filter(None, _texts_of(row))).upper() for row in rows]
        ends = np.cumsum(list(map(len, texts)))
        starts = np.arange(0, ends[-1], _BLOCK_CHARACTERS)
        width = _BLOCK_CHARACTERS + _OVERLAP
        points = np.frombuffer("".join(texts).ljust(starts[-1] + width + 3).encode("utf-32-le"), "<u4")
        signatures = np.zeros((len(starts), 2**_HASH_BITS), bool)
        for signature, block in zip(
            signatures, sliding_window_view(points, width + 3)[::_BLOCK_CHARACTERS], strict=True
        ):
            signature[_hash(block[:-3], block[1:-2], block[2:-1], block[3:]).astype(np.intp)] = True
        slices = np.packbits(signatures.T, axis=1, bitorder="little")

        numbers = np.array([row["sequence_number"] for row in rows], np.int64)
        # A match is found through the block in which it starts, so the overlap's examples need not be listed.
        edges = (starts, np.minimum(starts + _BLOCK_CHARACTERS, ends[-1]) - 1)
        firsts, lasts = (array("q", numbers[np.searchsorted(ends, edge, "right")].tobytes()) for edge in edges)
        self._segments.append(_Segment(self.size, slices.shape[1], firsts, lasts))
        self.size += self._file.write(slices.tobytes())
        self._file.flush()

    def ranges_with(self, search: str, changed: Sequence[int]) -> list[Range] | None:
        """Where the text may be, given the numbers that have changed since. None if it is as quick to read all."""
        if not (hashes := _hashes_of(search)):
            return None
        ranges = [(number, number) for number in changed]
        most = len(changed) + sum(len(segment.firsts) for segment in self._segments) // 2
        for offset, slice_bytes, firsts, lasts in self._segments:
            blocks = -1
            for bit in hashes:
                blocks &= int.from_bytes(
                    os.pread(self._file.fileno(), slice_bytes, offset + bit * slice_bytes), "little"
                )
                if not blocks:
                    break
            while blocks:
                block = blocks.bit_length() - 1
                blocks ^= 1 << block
                ranges.append((firsts[block], lasts[block]))
            if len(ranges) > most:
                return None
        return _joined(ranges)


def _joined(ranges: list[Range]) -> list[Range]:
    """In order, and with no number in two."""
    joined: list[Range] = []
    for low, high in sorted(ranges):
        if joined and low <= joined[-1][1] + 1:
            joined[-1] = (joined[-1][0], max(high, joined[-1][1]))
        else:
            joined.append((low, high))
    return joined


class SearchIndexes:
    """The indexes of the datasets that were searched last. One is built at a time."""

    def __init__(self) -> None:
        self._kept: dict[UUID, SearchIndex] = {}
        self._too_large: set[tuple[UUID, int]] = set()
        self._searches = 0
        self.building: asyncio.Task[None] | None = None

    def get(self, dataset_id: UUID) -> SearchIndex | None:
        if index := self._kept.pop(dataset_id, None):
            self._kept[dataset_id] = index
        return index

    def build_soon(self, snapshot: Snapshot, batches: Batches) -> None:
        is_busy = self.building is not None and not self.building.done()
        if not is_busy and (snapshot.dataset_id, snapshot.version) not in self._too_large:
            self.building = asyncio.create_task(self._build(snapshot, batches))

    @contextlib.contextmanager
    def searching(self) -> Iterator[None]:
        """A build gives way to the searches that it is meant to speed up."""
        self._searches += 1
        try:
            yield
        finally:
            self._searches -= 1

    async def _build(self, snapshot: Snapshot, batches: Batches) -> None:
        try:
            index = SearchIndex(snapshot.version)
            async with contextlib.aclosing(batches()) as reading:
                async for rows in reading:
                    await asyncio.sleep(_PAUSE_SECONDS if self._searches else 0)
                    await asyncio.to_thread(index.add, rows)
                    if index.size > _MOST_BYTES:
                        self._too_large.add((snapshot.dataset_id, snapshot.version))
                        return
                    while index.size + sum(kept.size for kept in self._kept.values()) > _MOST_BYTES:
                        del self._kept[next(iter(self._kept))]
        except Exception as error:
            # Searches go on without it, and a later one starts another build.
            log.warning("search index not built", extra={"error": describe(error)})
        else:
            self._kept[snapshot.dataset_id] = index


search_indexes = SearchIndexes()
