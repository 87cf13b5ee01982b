"""Reads what the check needs of a selection, a batch at a time."""

import asyncio
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from uuid import UUID

from asyncpg import Record

from evalstore.checks.cases import File, could_hold_answer
from evalstore.errors import ArtifactGone
from evalstore.models.artifacts import Artifact
from evalstore.rows import Row
from evalstore_api.call import Call
from evalstore_api.examples.reading import Reader
from evalstore_api.files import queries as files
from evalstore_api.files.operations import read_artifact
from evalstore_api.insights.child import PackedCase

_FILE_COLUMNS = ("input_artifact_id", "expected_artifact_id")
_EXAMPLES_DOWNLOADED_AT_ONCE = 4
_EXAMPLES_SENT_AT_ONCE = 500
_ROW_LENGTH = len(Row._fields)


async def read_cases(call: Call, reader: Reader, *, with_content: bool) -> AsyncGenerator[list[PackedCase], None]:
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
