"""Runs a check in another process, and keeps its findings on disk for the pages that follow."""

import asyncio
import contextlib
import tempfile
import weakref
from array import array
from collections.abc import AsyncGenerator, Hashable, Iterator
from contextlib import aclosing
from functools import lru_cache
from uuid import UUID

from asyncpg import Record

from evalstore._internal.rows import Row
from evalstore.checks import File, could_hold_answer
from evalstore.errors import ArtifactGone, TooLarge, Unavailable
from evalstore.models.artifacts import Artifact
from evalstore.models.insights import FindingKind
from evalstore_api.checks import child
from evalstore_api.checks.child import PackedCase
from evalstore_api.core.operation import Call
from evalstore_api.datasets.artifacts import read_artifact
from evalstore_api.datasets.queries import files
from evalstore_api.datasets.queries.selections import Reader
from evalstore_runtime.subprocesses import Child, forked

_REPORTS_KEPT = 16
_QUEUE_SECONDS = 120

_FILE_COLUMNS = ("input_artifact_id", "expected_artifact_id")
_EXAMPLES_DOWNLOADED_AT_ONCE = 4
_EXAMPLES_SENT_AT_ONCE = 500
_ROW_LENGTH = len(Row._fields)


class ChecksBusy(Unavailable):
    def __init__(self) -> None:
        super().__init__("Other checks are keeping this server busy. Try again shortly.")


class Report:
    """The findings of one check, as JSON in a temporary file. They hold no example's text."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._ends = array("Q", [0])
        self._places: dict[FindingKind, range] = {}
        """Findings are in the order of their kinds, so each kind's lie together."""
        self._lock = asyncio.Lock()
        self._is_complete = False

    def places_of(self, kind: FindingKind | None) -> range:
        return self._places.get(kind, range(0)) if kind else range(len(self._ends) - 1)

    def read(self, places: range) -> list[bytes]:
        self._file.seek(self._ends[places.start])
        return [self._file.read(self._ends[place + 1] - self._ends[place]) for place in places]

    async def complete(self, call: Call, reader: Reader, against: Reader | None) -> None:
        """Of requests that come together, one does the work. If it fails, the next starts again."""
        async with self._lock:
            if self._is_complete:
                return
            async with (
                call.services.semaphores.slot(Report, seconds=_QUEUE_SECONDS, busy=ChecksBusy),
                forked(child.check_cases, memory_bytes=call.settings.import_memory_bytes) as checker,
            ):
                with contextlib.suppress(ConnectionError):  # Its last message says why it has ended.
                    await _send(call, checker, reader, with_content=True)
                    await _send(call, checker, against, with_content=False)
                await self._collect(call, checker)
            self._is_complete = True

    async def _collect(self, call: Call, checker: Child) -> None:
        self._file.seek(0)
        del self._ends[1:]
        self._places.clear()
        while isinstance(message := await checker.receive(), list):
            for kind, finding in message:
                place = len(self._ends) - 1
                self._places[kind] = range(self._places.get(kind, range(place, place)).start, place + 1)
                self._ends.append(self._ends[-1] + self._file.write(finding))
            await asyncio.sleep(0)  # Buffered batches would otherwise keep other requests waiting.
        if isinstance(message, Exception):
            raise message
        if message is None:
            raise TooLarge(
                f"The check took more than the {call.settings.import_memory_bytes:,} bytes of memory that "
                "EVAL_IMPORT_MEMORY_BYTES allows. Raise it, or check a selection, such as one split."
            )


@lru_cache(maxsize=_REPORTS_KEPT)
def report_of(subject: Hashable) -> Report:
    """This process's report on the subject, complete or not. Another replica makes the same one for itself."""
    return Report()


async def _send(call: Call, checker: Child, reader: Reader | None, *, with_content: bool) -> None:
    if reader:
        async with contextlib.aclosing(_read_cases(call, reader, with_content=with_content)) as batches:
            async for cases in batches:
                await checker.send(cases)
    await checker.send([])


async def _read_cases(call: Call, reader: Reader, *, with_content: bool) -> AsyncGenerator[list[PackedCase], None]:
    """What the check needs of a selection, a batch at a time."""
    matches = await reader.matches(call.services.database)
    async with aclosing(reader.batches(call.services.database, matches)) as batches:
        async for records in batches:
            if ids := {record[column] for record in records for column in _FILE_COLUMNS} - {None}:
                async with call.connection() as connection:
                    artifacts = await files.by_ids(connection, ids)
                for some in _pieces(records, _EXAMPLES_DOWNLOADED_AT_ONCE):
                    cases = (_with_files(call, record, artifacts, with_content=with_content) for record in some)
                    yield await asyncio.gather(*cases)
            else:
                for some in _pieces(records, _EXAMPLES_SENT_AT_ONCE):
                    yield [(record[:_ROW_LENGTH], record["example_id"].bytes, None, None) for record in some]
                    await asyncio.sleep(0)  # A whole batch would keep other requests waiting.


def _pieces(records: list[Record], size: int) -> Iterator[list[Record]]:
    return (records[start : start + size] for start in range(0, len(records), size))


async def _with_files(call: Call, record: Record, artifacts: dict[UUID, Artifact], *, with_content: bool) -> PackedCase:
    row, (input_id, expected_id) = Row._make(record[:_ROW_LENGTH]), (record[column] for column in _FILE_COLUMNS)
    given, expected = artifacts.get(input_id), artifacts.get(expected_id)
    is_searched = given is not None and could_hold_answer(given, row, has_expected_file=expected is not None)
    return (
        row,
        record["example_id"].bytes,
        await _file(call, input_id, given, with_content=with_content and is_searched),
        await _file(call, expected_id, expected, with_content=with_content),
    )


async def _file(call: Call, artifact_id: UUID, artifact: Artifact | None, *, with_content: bool) -> File | None:
    if artifact is None:
        return None
    if not with_content:
        return File(artifact.content_hash)
    try:
        return File(artifact.content_hash, b"".join([chunk async for chunk in read_artifact(call, artifact_id)]))
    except ArtifactGone:
        return File(artifact.content_hash, is_gone=True)
