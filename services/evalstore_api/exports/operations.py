"""Exporting examples: the file is written a batch at a time, as the client reads it."""

import asyncio
import tempfile
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Sequence
from contextlib import aclosing, closing
from functools import partial

from asyncpg import Record

from evalstore._internal.rows import ID_COLUMN, Row
from evalstore.errors import ArtifactGone
from evalstore.formats import BundleWriter, LayoutWriter, Writer, create_layout_writer, create_writer
from evalstore.models.imports import ExportExamples
from evalstore.models.tokens import Role
from evalstore_api.core.database import Connection
from evalstore_api.core.operation import Call, operation
from evalstore_api.core.replies import PIECE_BYTES, FileReply
from evalstore_api.datasets import artifacts
from evalstore_api.datasets.artifacts import read_artifact
from evalstore_api.datasets.queries import datasets, files
from evalstore_api.datasets.queries.datasets import Snapshot, snapshot_of
from evalstore_api.datasets.queries.files import PlacedFile
from evalstore_api.datasets.queries.matches import Matches
from evalstore_api.datasets.queries.selections import Reader

_CHUNK_BYTES = 1024 * 1024
_BYTES_PER_LISTED_FILE = 2000
_TEXT_FORMATS = ("csv", "json", "jsonl")


@operation("examples.export", "GET /datasets/{dataset_id}/examples/export", role=Role.READER, is_export=True, slow=True)
async def export_examples(call: Call, request: ExportExamples) -> FileReply:
    """Download a selection of examples. Only a bundle has their files."""
    is_bundle = request.format == "bundle"
    async with call.connection() as connection:
        snapshot = await snapshot_of(connection, request.dataset_id, request.version)
        stem = await _file_stem(connection, snapshot, request.version)
        limit = None if is_bundle or request.conditions() else 1
        placed = await files.in_version(connection, snapshot.dataset_id, snapshot.version, limit=limit)
    reader = Reader(snapshot, request)
    matches = await reader.matches(call.services.database, with_fields=not request.fields)
    if placed and matches.numbers is not None:
        selected = set(matches.numbers)
        placed = [file for file in placed if file.sequence_number in selected]
    if is_bundle and (gone := [file.name for file in placed if file.stored.destroyed]):
        raise ArtifactGone(
            f"Version {snapshot.version} cannot be bundled, because these files were destroyed since: "
            f"{artifacts.listed(gone)}. Export its text as jsonl."
        )
    if is_bundle:
        # Once the reply has begun, an error can only break it off.
        await artifacts.require_in_storage(call, placed, refused=f"Version {snapshot.version} cannot be bundled")

    fields = request.fields or [*Row._fields[:3], *matches.used_fields]
    if placed and not (is_bundle or request.fields or request.layout):
        async with call.connection() as connection:
            # The files stay behind, so after an edit only an id could tell such examples apart.
            if await files.any_under_a_repeated_prompt(connection, snapshot.dataset_id, snapshot.version):
                fields = [*fields, ID_COLUMN]
    headers = {"Evalstore-Version": str(snapshot.version), "Evalstore-Example-Count": str(matches.total)}
    writer: Writer
    if request.layout:
        format = request.format if "format" in request.model_fields_set else "jsonl"
        writer = create_layout_writer(request.layout, format, [name for name in fields if name != ID_COLUMN])
        await _examine(call, writer, reader, matches)
        if writer.omitted:
            headers["Evalstore-Fields-Omitted"] = ",".join(sorted(writer.omitted))
    else:
        # In a thread, because the first use of a format imports its library.
        create = partial(create_writer, request.format, fields, escape=request.escape, bom=request.bom)
        writer = create() if request.format in _TEXT_FORMATS else await asyncio.to_thread(create)
    if placed and not is_bundle:
        headers["Evalstore-Files-Omitted"], placed = "true", []
    is_text = request.format in _TEXT_FORMATS
    chunks = _file_chunks(call, writer, reader, matches, placed, in_thread=bool(request.layout) or not is_text)
    await anext(chunks)  # From here on, closing the chunks closes the writer, even if the reply is refused.
    # The writers of binary formats keep buffers of about a batch's size.
    kept = 8 * len(matches.numbers or ()) + _BYTES_PER_LISTED_FILE * len(placed) + (0 if is_text else PIECE_BYTES)
    return FileReply(f"{stem}.{writer.extension}", writer.media_type, chunks, headers, kept)


async def _file_stem(connection: Connection, snapshot: Snapshot, asked: int | str | None) -> str:
    """A release or an earlier version is named as such, so that its file is not taken for the latest."""
    if isinstance(asked, str):
        return f"{snapshot.dataset_name}-{asked}"
    if asked is None or asked == (await datasets.get(connection, snapshot.dataset_id)).version:
        return snapshot.dataset_name
    return f"{snapshot.dataset_name}-version-{asked}"


async def _examine(call: Call, writer: LayoutWriter, reader: Reader, matches: Matches) -> None:
    """Read the selection an extra time, because once the reply has begun, a refusal could only break it off."""
    async with aclosing(reader.batches(call.services.database, matches)) as batches:
        async for rows in batches:
            await asyncio.to_thread(writer.examine, rows)


async def _file_chunks(
    call: Call,
    writer: Writer,
    reader: Reader,
    matches: Matches,
    placed: Sequence[PlacedFile],
    *,
    in_thread: bool,
) -> AsyncGenerator[bytes, None]:
    with closing(writer):
        yield b""
        async with aclosing(reader.batches(call.services.database, matches)) as batches:
            async for rows in batches:
                yield await _write_batch(writer, rows, in_thread=in_thread)
        if isinstance(writer, BundleWriter):
            for file in placed:
                async for chunk in _bundled_file_chunks(call, writer, file):
                    yield chunk
        async for chunk in _in_thread(writer.finish()):
            yield chunk


async def _write_batch(writer: Writer, rows: list[Record], *, in_thread: bool) -> bytes:
    chunk = await asyncio.to_thread(writer.write, rows) if in_thread else writer.write(rows)
    rows.clear()  # They would stay in memory for as long as the client took to read the chunk.
    return chunk


async def _bundled_file_chunks(call: Call, writer: BundleWriter, file: PlacedFile) -> AsyncIterator[bytes]:
    # Spooled, so that a slow client cannot stall the connection to S3.
    with tempfile.SpooledTemporaryFile(_CHUNK_BYTES) as spool:
        async for chunk in read_artifact(call, file.stored.id):
            spool.write(chunk)
        spool.seek(0)
        content = iter(partial(spool.read, _CHUNK_BYTES), b"")
        async for chunk in _in_thread(writer.add_file(file.sequence_number, file.role, file.stored.artifact, content)):
            yield chunk


async def _in_thread(chunks: Iterator[bytes]) -> AsyncIterator[bytes]:
    while (chunk := await asyncio.to_thread(next, chunks, None)) is not None:
        yield chunk
