"""One page of a selection."""

from contextlib import AsyncExitStack
from typing import Annotated, Any, NamedTuple

import msgspec

from evalstore.errors import EvalstoreError, Forbidden, Invalid, TooLarge
from evalstore.limits import Limits
from evalstore.models.base import DEFAULT_PAGE_SIZE, Page, PageMeta
from evalstore.models.example_requests import ListExamples
from evalstore.models.examples import Example, SolverExample
from evalstore.models.selection import Selection
from evalstore.models.tokens import Role
from evalstore_api.call import Call
from evalstore_api.datasets.snapshots import snapshot_of
from evalstore_api.examples.matches import Matches
from evalstore_api.examples.reading import Reader, is_cut_short
from evalstore_api.examples.rendering import render
from evalstore_api.operation import operation
from evalstore_api.paging import Count, Int32, bad_cursor, window_of
from evalstore_api.replies import Encoded, encode
from evalstore_api.validation import validate


class Mark(NamedTuple):
    """A cursor keeps its version and conditions. Its count therefore holds for every later page."""

    dataset: Annotated[str, msgspec.Meta(max_length=8)]
    version: Int32
    after: Count
    total: Count
    conditions: dict[str, Any]


@operation("examples.list", "GET /datasets/{dataset_id}/examples", role=Role.SOLVER)
async def list_examples(call: Call, request: ListExamples) -> Encoded[Page[Example] | Page[SolverExample]]:
    """List a selection of examples in sequence order. A solver sees only what an agent may."""
    window = window_of(request, Mark)
    mark: Mark | None = window.mark
    selection = _resume(call, request, mark) if mark else request
    conditions = selection.conditions()
    if call.caller.role is Role.SOLVER and conditions.keys() - {"sequence_number"}:
        raise Forbidden("The solver role may not search or filter, which would reveal what it cannot read.")

    max_bytes = max_page_bytes(call.settings)
    async with AsyncExitStack() as held:
        connection = await held.enter_async_context(call.connection())
        snapshot = await snapshot_of(connection, request.dataset_id, selection.version)
        reader = Reader(snapshot, selection)
        if mark is None:
            matches = Matches.all_of(snapshot)
            if conditions:
                await held.aclose()  # Waiting for more connections with one in hand could starve the pool.
                matches = await reader.matches(call.services.database)
                connection = await held.enter_async_context(call.connection())
            count, rows = matches.total, await reader.page(connection, matches, window.skip, window.size, max_bytes)
        elif snapshot.version != mark.version:
            raise Invalid(f"The cursor belongs to version {mark.version}. Leave version out, or start again.")
        else:
            count = mark.total
            size = min(window.size, max(count - window.offset, 0))
            rows = await reader.page_after(connection, mark.after, size, max_bytes, count)
        more = bool(rows) and window.offset + len(rows) < count
        if more and len(rows) < window.size and is_cut_short(rows, max_bytes):
            raise page_too_large(max_bytes)
        examples = await render(connection, rows, call.caller.role)

    next_mark = None
    if more:
        after = rows[-1]["sequence_number"]
        next_mark = Mark(_short_id(request), snapshot.version, after, count, conditions)
    meta = PageMeta(pagination=window.pagination(count, len(rows), next_mark), version=snapshot.version)
    return Encoded(encode({"data": examples, "meta": meta}))


def max_page_bytes(limits: Limits) -> int:
    """A page of the default size always fits."""
    return DEFAULT_PAGE_SIZE * limits.example_max_bytes


def page_too_large(max_bytes: int) -> EvalstoreError:
    return TooLarge(f"This page holds more than {max_bytes:,} bytes. Ask for a smaller pageSize, or export.")


def _resume(call: Call, request: ListExamples, mark: Mark) -> Selection:
    if mark.dataset != _short_id(request):
        raise bad_cursor()
    if (conditions := request.conditions()) and conditions != mark.conditions:
        raise Invalid("The cursor belongs to another selection. Send the same conditions with it, or none.")
    version = mark.version if request.version is None else request.version
    return validate(Selection, mark.conditions | {"version": version}, call.settings)


def _short_id(request: ListExamples) -> str:
    return request.dataset_id.hex[-8:]
