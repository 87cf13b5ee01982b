"""Listing, reading, adding and editing examples."""

from collections import Counter
from collections.abc import AsyncGenerator, Iterator
from contextlib import AsyncExitStack, aclosing, contextmanager
from dataclasses import replace
from typing import Annotated, Any, NamedTuple
from uuid import UUID

import msgspec
from asyncpg import Record

from evalstore._internal.rows import Row
from evalstore.errors import Forbidden, Invalid, NotFound, TooLarge
from evalstore.models.base import Model, Page, PageMeta
from evalstore.models.examples import (
    BatchResult,
    CreateExample,
    Example,
    ExampleBatch,
    ExampleContent,
    ExampleEdit,
    GetExample,
    ListExamples,
    SolverExample,
    Source,
    StreamExamples,
    UpdateExample,
)
from evalstore.models.selection import Selection
from evalstore.models.tokens import Role
from evalstore_api.core.database import Connection
from evalstore_api.core.operation import Call, operation
from evalstore_api.core.paging import Batch, Count, Int32, Name, bad_cursor, page_in_pieces, window_of
from evalstore_api.core.replies import PIECE_BYTES, Encoded, FileReply, encode, encode_lines
from evalstore_api.core.validation import as_invalid, validate
from evalstore_api.datasets import schemas
from evalstore_api.datasets.locks import locked, locked_example
from evalstore_api.datasets.merging import merged
from evalstore_api.datasets.queries import revisions
from evalstore_api.datasets.queries.datasets import snapshot_of
from evalstore_api.datasets.queries.revisions import Revision
from evalstore_api.datasets.queries.selections import Reader, changed_while_read, is_cut_short
from evalstore_api.datasets.rendering import render
from evalstore_api.datasets.versions import Edits, checked_row

_TYPED = Source(kind="typed").model_dump_json()


class _Order(NamedTuple):
    sort: Name
    first: Count | None
    example_count: Count


class _Cursor(NamedTuple):
    """A cursor keeps its version and conditions. Its count therefore holds for every later page."""

    dataset: Annotated[str, msgspec.Meta(max_length=8)]
    version: Int32
    after: Count
    total: Count
    conditions: dict[str, Any]
    order: _Order | None = None


class _SavedRevision(Model):
    """What an idempotency record keeps of a write: enough to read the example again, and none of its text."""

    example_id: UUID
    version: int


async def _replay_example(call: Call, _: object, record: str) -> Encoded[Example]:
    saved = _SavedRevision.model_validate_json(record)
    async with call.connection() as connection:
        return await _reply(call, connection, await revisions.require(connection, saved.example_id, saved.version))


@operation("examples.list", "GET /datasets/{dataset_id}/examples", role=Role.SOLVER)
async def list_examples(call: Call, request: ListExamples) -> Encoded[Page[Example] | Page[SolverExample]]:
    """List a selection of examples in sequence order unless it is sorted. A solver sees only what an agent may."""
    window = window_of(request, _Cursor)
    mark: _Cursor | None = window.mark
    selection = _resume(call, request, mark) if mark else request
    conditions, sort = selection.conditions(), selection.sort
    _require_selectable(call, selection, sort)

    after = next_size = 0

    async def batch_of(connection: Connection, rows: list[Record], listed: int) -> Batch:
        nonlocal after, next_size
        left = min(window.size, count - window.offset) - listed - len(rows)
        is_last = left <= 0 or (len(rows) < next_size and not is_cut_short(rows, PIECE_BYTES))
        # PostgreSQL sizes up every row that it is asked for, so it is asked for few more than will fit.
        after, next_size = rows[-1]["sequence_number"] if rows else after, min(left, 2 * len(rows))
        return Batch(await render(connection, rows, call.role), is_last)

    async def read_more(connection: Connection, listed: int) -> Batch:
        if sort:
            rows = await reader.page(connection, matches, window.offset + listed, next_size, PIECE_BYTES)
        else:
            rows = await reader.page_after(connection, after, next_size, PIECE_BYTES, count)
        batch = await batch_of(connection, rows, listed)
        if batch.is_last:
            # Only a purge changes a version, and that lowers its count of examples.
            now = await snapshot_of(connection, snapshot.dataset_id, snapshot.version)
            if now.example_count != snapshot.example_count:
                raise changed_while_read()
        return batch

    def meta(listed: int) -> PageMeta:
        more = listed and window.offset + listed < count
        order = _Order(sort, selection.first, snapshot.example_count) if sort else None
        next_mark = _Cursor(_short_id(request), snapshot.version, after, count, conditions, order) if more else None
        return PageMeta(pagination=window.pagination(count, listed, next_mark), version=snapshot.version)

    async with AsyncExitStack() as held:
        connection = await held.enter_async_context(call.connection())
        snapshot = await snapshot_of(connection, request.dataset_id, selection.version)
        reader = Reader(snapshot, selection)
        if mark and snapshot.version != mark.version:
            raise Invalid(f"The cursor belongs to version {mark.version}. Leave version out, or start again.")
        if mark is None or sort:
            # Waiting for more connections with one in hand could starve the pool.
            if conditions or sort:
                await held.aclose()
            matches = await reader.listed(call.services.database, sort, selection.first)
            if conditions or sort:
                connection = await held.enter_async_context(call.connection())
            # A sorted cursor is a position, and a purge would move the examples that follow it.
            if mark and mark.order and mark.order.example_count != snapshot.example_count:
                raise changed_while_read()
            count, next_size = matches.total, window.size
            rows = await reader.page(connection, matches, window.offset, next_size, PIECE_BYTES)
        else:
            count, next_size = mark.total, min(window.size, max(mark.total - window.offset, 0))
            rows = await reader.page_after(connection, mark.after, next_size, PIECE_BYTES, count)
        first = await batch_of(connection, rows, 0)
    return page_in_pieces(call.services.database, first, read_more, meta)


@operation("examples.stream", "GET /datasets/{dataset_id}/examples/stream", role=Role.SOLVER, is_export=True, slow=True)
async def stream_examples(call: Call, request: StreamExamples) -> FileReply:
    """Read a whole selection as JSON Lines. Each line is an example as listed, without empty fields or `datasetId`."""
    _require_selectable(call, request)
    database = call.services.database
    async with call.connection() as connection:
        snapshot = await snapshot_of(connection, request.dataset_id, request.version)
    reader = Reader(snapshot, request)
    matches = await reader.matches(database)

    async def lines_of(rows: list[Record]) -> bytes:
        async with database.connection() as connection:
            lines = encode_lines(await render(connection, rows, call.role, short=True))
        rows.clear()  # They would stay in memory for as long as the client took to read the lines.
        return lines

    async def chunks() -> AsyncGenerator[bytes, None]:
        async with aclosing(reader.batches(database, matches)) as batches:
            async for rows in batches:
                yield await lines_of(rows)

    headers = {"Evalstore-Version": str(snapshot.version), "Evalstore-Example-Count": str(matches.total)}
    kept = 8 * len(matches.numbers or ())
    return FileReply(f"{snapshot.dataset_name}.jsonl", "application/x-ndjson", chunks(), headers, kept)


def _require_selectable(call: Call, selection: Selection, sort: str | None = None) -> None:
    if call.role is Role.SOLVER and (sort or selection.conditions().keys() - {"sequence_number"}):
        raise Forbidden("The solver role may not search, filter or sort, which would reveal what it cannot read.")


@operation("examples.get", "GET /examples/{example_id}", role=Role.SOLVER)
async def get_example(call: Call, request: GetExample) -> Encoded[Example | SolverExample]:
    """Read an example."""
    async with call.connection() as connection:
        version = revisions.CURRENT - 1
        if request.version is not None:
            dataset_id = await revisions.dataset_id_of(connection, request.example_id)
            version = (await snapshot_of(connection, dataset_id, request.version)).version
        return await _reply(call, connection, await revisions.require(connection, request.example_id, version))


@operation(
    "examples.create",
    "POST /datasets/{dataset_id}/examples",
    role=Role.EDITOR,
    status=201,
    replay=_replay_example,
)
async def create_example(call: Call, request: CreateExample) -> Encoded[Example]:
    """Add an example after the existing ones."""
    row = checked_row(request, call.settings)
    async with locked(call, request.dataset_id, request.if_version) as (tx, dataset):
        edits = Edits(call, tx, dataset)
        added = edits.add(row, _TYPED)
        saved = _SavedRevision(example_id=added.example_id, version=added.valid_from)
        await edits.save(request.message, call.audit_entry(saved))
        await call.remember(tx, saved, is_audited=True)
        return await _reply(call, tx, added)


@operation("examples.update", "PATCH /examples/{example_id}", role=Role.EDITOR, replay=_replay_example)
async def update_example(call: Call, request: UpdateExample) -> Encoded[Example]:
    """Edit an example. Its prompt and its input stay in step."""
    async with locked_example(call, request.example_id, request.if_version) as (tx, dataset, current):
        edits = Edits(call, tx, dataset)
        base = None
        if request.base_version is not None and request.base_version < current.valid_from:
            base = await revisions.require(tx, current.example_id, request.base_version)
        revised = edits.rewrite(current, _edited_row(call, current, request, base))
        await edits.save(request.message)
        return await _remember_and_reply(call, tx, revised)


@operation("examples.batch", "POST /datasets/{dataset_id}/examples/batch", role=Role.EDITOR)
async def apply_batch(call: Call, request: ExampleBatch) -> BatchResult:
    """Add, edit and delete examples as one version. If any part fails, none is saved."""
    named = Counter([*(edit.id for edit in request.update), *request.delete])
    if repeated := [example_id for example_id, times in named.items() if times > 1]:
        raise Invalid(f"The batch names the example {repeated[0]} more than once.")
    new_rows = []
    for position, content in enumerate(request.add):
        with _naming(f"add.{position}"):
            new_rows.append(checked_row(content, call.settings))

    async with locked(call, request.dataset_id, request.if_version) as (tx, dataset):
        current = await revisions.valid_at(tx, list(named), dataset.version) if named else {}
        for example_id in named:
            if example_id not in current or current[example_id].dataset_id != dataset.id:
                raise NotFound(f"This dataset has no example with the id {example_id}.")
        edits = Edits(call, tx, dataset)
        for example_id in request.delete:
            edits.remove(current[example_id])
        for position, edit in enumerate(request.update):
            with _naming(f"update.{position}"):
                edits.rewrite(current[edit.id], _edited_row(call, current[edit.id], edit))
        created_ids = [edits.add(row, _TYPED).example_id for row in new_rows]
        try:
            version, counts, held_by_releases = await edits.save(request.message)
        except schemas.Refusal as refusal:
            places = {example_id: f"add.{position}" for position, example_id in enumerate(created_ids)}
            places |= {edit.id: f"update.{position}" for position, edit in enumerate(request.update)}
            raise schemas.refusal_by_place({places[v.example_id]: v.faults for v in refusal.violations}) from None
        result = BatchResult(
            created=counts.added,
            updated=counts.changed,
            deleted=counts.removed,
            unchanged=len(request.update) - counts.changed,
            version=version,
            created_ids=created_ids,
            held_by_releases=held_by_releases,
        )
        await call.remember(tx, result)
    return result


@contextmanager
def _naming(item: str) -> Iterator[None]:
    try:
        yield
    except (Invalid, TooLarge) as error:
        problems = [replace(p, field=f"{item}.{p.field}" if p.field else item) for p in error.problems]
        raise type(error)(f"In {item}: {error.message}", problems) from None


def _edited_row(call: Call, current: Revision, edit: ExampleEdit, base: Revision | None = None) -> Row:
    with as_invalid(type(edit)):
        before = ExampleContent.from_row((base or current).row)
        edited = edit.applied_to(before)
        if base:
            edited = merged(before, edited, ExampleContent.from_row(current.row))
        return checked_row(edited, call.settings)


async def _remember_and_reply(call: Call, tx: Connection, revision: Revision) -> Encoded[Any]:
    await call.remember(tx, _SavedRevision(example_id=revision.example_id, version=revision.valid_from))
    return await _reply(call, tx, revision)


async def _reply(call: Call, connection: Connection, revision: Revision) -> Encoded[Any]:
    (example,) = await render(connection, [revision], call.role)
    return Encoded(encode({"data": example}))


def _resume(call: Call, request: ListExamples, mark: _Cursor) -> ListExamples:
    if mark.dataset != _short_id(request):
        raise bad_cursor()
    if (conditions := request.conditions()) and conditions != mark.conditions:
        raise Invalid("The cursor belongs to another selection. Send the same conditions with it, or none.")
    version = mark.version if request.version is None else request.version
    sort, first, _ = mark.order or (None, None, None)
    if request.sort not in (None, sort):
        raise Invalid("The cursor belongs to another order. Send the same sort with it, or none.")
    fields = {"dataset_id": request.dataset_id, "version": version, "sort": sort, "first": first}
    return validate(ListExamples, mark.conditions | fields, call.settings)


def _short_id(request: ListExamples) -> str:
    return request.dataset_id.hex[-8:]
