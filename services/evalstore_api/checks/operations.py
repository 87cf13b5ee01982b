"""Counting a dataset's groups, and checking it for faults and against its schema."""

import contextlib
import hashlib
from typing import Annotated, NamedTuple
from uuid import UUID

import msgspec

from evalstore.errors import Conflict, Invalid, NotFound
from evalstore.models.base import Page, PageMeta, PageRequest
from evalstore.models.datasets import ListSchemaViolations
from evalstore.models.insights import CheckDataset, Finding, Group, ListGroups
from evalstore.models.schemas import SchemaViolation
from evalstore.models.selection import Selection
from evalstore.models.tokens import Role
from evalstore_api.checks import queries
from evalstore_api.checks.reports import report_of
from evalstore_api.core.authorization import Owner, require_readable
from evalstore_api.core.database import Connection
from evalstore_api.core.operation import Call, operation
from evalstore_api.core.paging import Count, Int32, Window, window_of
from evalstore_api.core.replies import Encoded, encode
from evalstore_api.datasets import schemas
from evalstore_api.datasets.queries import datasets
from evalstore_api.datasets.queries.datasets import Snapshot, snapshot_of
from evalstore_api.datasets.queries.selections import Reader

# A cursor holds a digest of its request's other parameters, so that it cannot continue another list.
_NOT_IN_DIGEST = {*PageRequest.model_fields, "version", "against_version"}


class _Cursor(NamedTuple):
    """A cursor keeps its versions, so that later pages continue the same list."""

    request_digest: Annotated[str, msgspec.Meta(max_length=32)]
    version: Int32
    against_version: Int32 | None = None
    total: Count = 0


class _ViolationsCursor(NamedTuple):
    schema_digest: Annotated[str, msgspec.Meta(max_length=32)]
    version: Int32
    after: Count
    total: Count


@operation("datasets.groups", "GET /datasets/{dataset_id}/groups", role=Role.READER)
async def list_groups(call: Call, request: ListGroups) -> Page[Group]:
    """Count a selection's examples by eval, variant, split, tag or metadata value, in order of first appearance."""
    window, request_digest = _resume(request)
    async with call.connection() as connection:
        snapshot = await _pinned(connection, request.dataset_id, request.version, window.mark and window.mark.version)
        max_bytes = 2 * call.settings.example_max_bytes
        listed, total = await queries.page_of_groups(
            connection, snapshot, request, window.offset, window.size, max_bytes
        )
    return Page(data=listed, meta=_meta(window, len(listed), _Cursor(request_digest, snapshot.version, None, total)))


@operation("datasets.check", "GET /datasets/{dataset_id}/check", role=Role.READER, slow=True)
async def check_dataset(call: Call, request: CheckDataset) -> Encoded[Page[Finding]]:
    """Find leaked answers, conflicts, duplicates, and overlap between splits or with another dataset."""
    window, request_digest = _resume(request)
    mark, other = window.mark, None
    async with call.connection() as connection:
        snapshot = await _pinned(connection, request.dataset_id, request.version, mark and mark.version)
        if request.against is not None:
            other_id = await _id_of(call, connection, request.against)
            other = await _pinned(connection, other_id, request.against_version, mark and mark.against_version)
    subjects = [(each.dataset_id, each.version, each.example_count) for each in (snapshot, other) if each]
    if len(set(subjects)) < len(subjects):
        raise Invalid("against names the very version being checked. Name another dataset, or add againstVersion.")

    # Only a purge changes a version, and that lowers its count of examples.
    report = report_of((_digest_of(request, "kind"), *subjects))
    await report.complete(call, Reader(snapshot, request), other and Reader(other, Selection()))
    places = report.places_of(request.kind)
    listed = list(map(msgspec.Raw, report.read(places[window.offset : window.offset + window.size])))
    meta = _meta(window, len(listed), _Cursor(request_digest, snapshot.version, other and other.version, len(places)))
    return Encoded(encode({"data": listed, "meta": meta}))


@operation("datasets.violations", "GET /datasets/{dataset_id}/schema/violations", role=Role.READER, slow=True)
async def list_schema_violations(call: Call, request: ListSchemaViolations) -> Page[SchemaViolation]:
    """List the examples that break the dataset's schema, in sequence order. Without a schema there are none."""
    window: Window[_ViolationsCursor] = window_of(request, _ViolationsCursor)
    mark = window.mark
    async with call.connection() as connection:
        dataset = await datasets.get(connection, request.dataset_id)
        snapshot = await snapshot_of(connection, dataset.id, mark.version) if mark else dataset.snapshot
    digest = hashlib.sha256(f"{dataset.id} {dataset.schema}".encode()).hexdigest()[:32]
    if mark and mark.schema_digest != digest:
        raise Conflict("The schema has changed since the first page, or the cursor is another list's. Start again.")

    # The first page reads every example, for the count. A later one reads only until it is full.
    seen, found = 0, list[SchemaViolation]()
    if dataset.schema:
        batches = schemas.violations_in(
            call, call.connection, dataset.schema, snapshot, after=mark.after if mark else 0
        )
        async with contextlib.aclosing(batches):
            async for violations in batches:
                found += violations[max(window.skip - seen, 0) :][: window.size + 1 - len(found)]
                seen += len(violations)
                if mark and len(found) > window.size:
                    break
    total = mark.total if mark else seen
    page = window.page(
        found, total, lambda last: _ViolationsCursor(digest, snapshot.version, last.sequence_number, total)
    )
    return Page(data=page.data, meta=PageMeta(pagination=page.meta.pagination, version=snapshot.version))


def _resume(request: ListGroups | CheckDataset) -> tuple[Window[_Cursor], str]:
    window: Window[_Cursor] = window_of(request, _Cursor)
    request_digest = _digest_of(request)
    if window.mark and window.mark.request_digest != request_digest:
        raise Invalid("The cursor belongs to another list. Send the same parameters with it, or start again.")
    return window, request_digest


def _digest_of(request: ListGroups | CheckDataset, *left_out: str) -> str:
    return hashlib.sha256(request.model_dump_json(exclude={*_NOT_IN_DIGEST, *left_out}).encode()).hexdigest()[:32]


async def _pinned(connection: Connection, dataset_id: UUID, asked: int | str | None, kept: int | None) -> Snapshot:
    snapshot = await snapshot_of(connection, dataset_id, kept if asked is None else asked)
    if kept not in (None, snapshot.version):
        raise Invalid(f"The cursor belongs to version {kept}. Leave the version out, or start again.")
    return snapshot


async def _id_of(call: Call, connection: Connection, id_or_name: str) -> UUID:
    with contextlib.suppress(ValueError, NotFound):
        dataset_id = UUID(id_or_name)
        owner = await datasets.get(connection, dataset_id)
        require_readable(call.caller, Owner(owner.project, owner.bundled, dataset_id))
        return dataset_id
    if dataset := await datasets.named(connection, call.project, id_or_name):
        return dataset.id
    raise NotFound(f"There is no dataset with the id or name {id_or_name[:255]!r} to check against.")


def _meta(window: Window[_Cursor], listed: int, mark: _Cursor) -> PageMeta:
    if window.mark and window.mark.total != mark.total:
        raise Conflict("An example was purged, or a file destroyed, since the first page. Start again.")
    more = window.offset + listed < mark.total
    return PageMeta(pagination=window.pagination(mark.total, listed, mark if more else None), version=mark.version)
