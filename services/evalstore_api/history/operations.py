"""Reading a dataset's versions, diffs and deleted examples and an example's history, and restoring a version."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import NamedTuple
from uuid import UUID

import msgspec
from asyncpg import Record

from evalstore._internal.rows import CONTENT_FIELDS
from evalstore.errors import UnsafeRestore
from evalstore.models.base import Page, PageMeta
from evalstore.models.history import (
    Change,
    FileName,
    GetDiff,
    GetHistory,
    GetVersion,
    HistoryEntry,
    ListDeleted,
    ListDestroyedFiles,
    ListOfDataset,
    Restore,
    RestoreResult,
    Version,
    VersionDetail,
)
from evalstore.models.selection import Selection
from evalstore.models.tokens import Role
from evalstore_api.core.database import Connection, Database
from evalstore_api.core.operation import Call, operation
from evalstore_api.core.paging import Count, Int32, page_of_known, window_of
from evalstore_api.core.replies import Encoded
from evalstore_api.datasets import artifacts
from evalstore_api.datasets.locks import locked
from evalstore_api.datasets.operations.releases import confirmation_of
from evalstore_api.datasets.queries import datasets, files, revisions
from evalstore_api.datasets.queries.datasets import Snapshot, snapshot_of
from evalstore_api.datasets.queries.matches import Matches
from evalstore_api.datasets.queries.revisions import ARTIFACT_COLUMNS
from evalstore_api.datasets.queries.selections import Reader
from evalstore_api.datasets.rendering import artifacts_of
from evalstore_api.datasets.versions import record_version
from evalstore_api.history import queries

_encode_lines = msgspec.json.Encoder().encode_lines
# Users keep digests, so this number never changes. See `_digest_line`.
_POSITIONAL_FIELDS = 10
_NAMED_FIELDS = sorted(CONTENT_FIELDS[_POSITIONAL_FIELDS:])


class _DiffCursor(NamedTuple):
    before: Int32
    after: Int32
    total: Count
    place: tuple[Count, Int32]


@operation("versions.list", "GET /datasets/{dataset_id}/versions", role=Role.READER)
async def list_versions(call: Call, request: ListOfDataset) -> Page[Version]:
    """List a dataset's versions, latest first. Version 0 is the empty dataset, and is not listed."""
    window = window_of(request, Int32)
    async with call.connection() as connection:
        dataset = await datasets.get(connection, request.dataset_id)
        start = dataset.version - window.skip if window.mark is None else window.mark - 1
        versions = await queries.versions_up_to(connection, dataset.id, start, window.size + 1)
    return window.page([v for v in versions if v.version], dataset.version, lambda version: version.version)


@operation("versions.get", "GET /datasets/{dataset_id}/versions/{version}", role=Role.READER, slow=True)
async def get_version(call: Call, request: GetVersion) -> VersionDetail:
    """Read a version, by its number or a release's name, with the digest of its content."""
    async with call.connection() as connection:
        snapshot = await snapshot_of(connection, request.dataset_id, request.version)
        found = await queries.versions_up_to(connection, request.dataset_id, snapshot.version, 1)
    if not found:
        raise datasets.dataset_not_found(request.dataset_id)
    return VersionDetail(**dict(found[0]), digest=await _digest_of(call.services.database, snapshot))


@operation(
    "versions.destroyed_files", "GET /datasets/{dataset_id}/versions/{version}/destroyed-files", role=Role.READER
)
async def list_destroyed_files(call: Call, request: ListDestroyedFiles) -> Page[FileName]:
    """List the files that a version's examples had, and whose bytes have been destroyed since, in sequence order."""
    window = window_of(request, Count)
    async with call.connection() as connection:
        snapshot = await snapshot_of(connection, request.dataset_id, request.version)
        placed = await files.in_version(connection, snapshot.dataset_id, snapshot.version, only_destroyed=True)
    numbers = set(request.sequence_numbers)
    names = [file.name for file in placed if not numbers or file.sequence_number in numbers]
    return window.page(names[window.offset : window.offset + window.size + 1], len(names), lambda _: 0)


@operation("examples.history", "GET /examples/{example_id}/history", role=Role.READER)
async def get_history(call: Call, request: GetHistory) -> Encoded[Page[HistoryEntry]]:
    """List every change to an example, latest first. It also works for a deleted one."""
    window = window_of(request, Int32)
    async with call.connection() as connection:
        await revisions.dataset_id_of(connection, request.example_id)
        steps, count = await queries.steps_of(
            connection,
            request.example_id,
            before=window.mark or revisions.CURRENT,
            skip=window.skip,
            limit=window.size + 1,
        )
        listed = steps[: window.size]
        next_mark = listed[-1].version.version if len(steps) > window.size else None
        meta = PageMeta(pagination=window.pagination(count, len(listed), next_mark))
        sizes = [step.difference.bytes for step in listed]
        return await page_of_known(call.services.database, connection, listed, sizes, _entries, meta)


@operation("examples.deleted", "GET /datasets/{dataset_id}/deleted-examples", role=Role.READER, slow=True)
async def list_deleted(call: Call, request: ListDeleted) -> Encoded[Page[HistoryEntry]]:
    """List the deletions of the examples that earlier versions hold and the latest does not, latest first."""
    window = window_of(request, tuple[Int32, Count])
    async with call.connection() as connection:
        dataset = await datasets.get(connection, request.dataset_id)
        steps, count = await queries.deletions(connection, dataset, request, window)
        listed = steps[: window.size]
        has_more = len(steps) > window.size
        next_mark = (listed[-1].version.version, listed[-1].difference.place[0]) if has_more else None
        meta = PageMeta(pagination=window.pagination(count, len(listed), next_mark))
        sizes = [step.difference.bytes for step in listed]
        return await page_of_known(call.services.database, connection, listed, sizes, _entries, meta)


@operation("datasets.diff", "GET /datasets/{dataset_id}/diff", role=Role.READER, slow=True)
async def get_diff(call: Call, request: GetDiff) -> Encoded[Page[Change]]:
    """List the examples that differ between two versions, in sequence order."""
    window = window_of(request, _DiffCursor)
    mark: _DiffCursor | None = window.mark
    dataset_id = request.dataset_id
    async with call.connection() as connection:
        after = await snapshot_of(connection, dataset_id, mark.after if mark else request.to_version)
        wanted = max(after.version - 1, 0) if request.from_version is None else request.from_version
        before = await snapshot_of(connection, dataset_id, mark.before if mark else wanted)
        versions = (before.version, after.version)
        total = mark.total if mark else await queries.count_differing(connection, before, after)
        differences = await queries.find_differences(
            connection,
            dataset_id,
            versions,
            limit=window.size,
            skip=window.skip,
            beyond=mark.place if mark else (0, 0),
            are_many=total * total > window.size * (before.example_count + after.example_count),
        )
        more = differences and window.offset + len(differences) < total
        next_mark = _DiffCursor(*versions, total, differences[-1].place) if more else None
        meta = PageMeta(pagination=window.pagination(total, len(differences), next_mark))
        sizes = [difference.bytes for difference in differences]
        return await page_of_known(call.services.database, connection, differences, sizes, queries.describe, meta)


async def _entries(connection: Connection, steps: Sequence[queries.Step]) -> list[HistoryEntry]:
    changes = await queries.describe(connection, [step.difference for step in steps])
    return [
        HistoryEntry(
            **dict(change),
            version=v.version,
            created_at=v.created_at,
            created_by=v.created_by,
            message=v.message,
        )
        for change, (v, _) in zip(changes, steps, strict=True)
    ]


def _with_files(result: RestoreResult, change: Callable[[list[FileName]], list[FileName]]) -> RestoreResult:
    return result.model_copy(
        update={name: change(getattr(result, name)) for name in ("missing_files", "destroyed_files")}
    )


def _unnamed(listed: list[FileName]) -> list[FileName]:
    """An idempotency record holds no filename, which a purge would have to erase."""
    return [file.model_copy(update={"filename": ""}) for file in listed]


async def _replay_restore(call: Call, _: Restore, record: str) -> RestoreResult:
    result = RestoreResult.model_validate_json(record)
    async with call.connection() as connection:
        named = await files.names_of(connection, {f.example_id for f in result.missing_files + result.destroyed_files})
    by_unnamed = dict(zip(_unnamed(named), named, strict=True))
    return _with_files(result, lambda listed: [by_unnamed[file] for file in listed if file in by_unnamed])


@operation(
    "datasets.restore", "POST /datasets/{dataset_id}/restore", role=Role.EDITOR, replay=_replay_restore, slow=True
)
async def restore(call: Call, request: Restore) -> RestoreResult:
    """Make a new version with the examples of an earlier one. It destroys no file unless forced or confirmed."""
    async with locked(call, request.dataset_id, request.if_version, dry_run=request.dry_run) as (tx, dataset):
        earlier = await snapshot_of(tx, dataset.id, request.version)
        missing = [file.name for file in await files.in_version(tx, dataset.id, earlier.version, only_destroyed=True)]
        dropped = await queries.restore_revisions(tx, dataset, earlier.version)
        settled = await artifacts.settle(call, tx, dataset, dropped)
        counts = await queries.count_by_kind(tx, dataset.id, dataset.version, dataset.version + 1)
        version = await record_version(
            call,
            tx,
            dataset,
            counts,
            message=request.message or f"Restored version {earlier.version}",
            last_sequence_number=earlier.last_sequence_number,
        )
        result = RestoreResult(
            **asdict(counts),
            version=dataset.version if request.dry_run else version,
            missing_files=missing,
            destroyed_files=settled.destroyed,
            confirmation=confirmation_of(
                (dataset.id.hex, dataset.version, earlier.version), missing, settled.destroyed
            ),
        )
        if not request.dry_run:
            _require_confirmation(request, result)
        await call.remember(tx, _with_files(result, _unnamed))
    return result


def _require_confirmation(request: Restore, result: RestoreResult) -> None:
    destroyed = result.destroyed_files
    if request.confirm not in (None, result.confirmation):
        effect = f" It would now destroy {artifacts.listed(destroyed)}." if destroyed else ""
        raise UnsafeRestore(
            f"The dataset or its releases changed after this restore was confirmed, so nothing was restored.{effect} "
            "Look at it again before you confirm it.",
            artifacts.as_problems(destroyed),
        )
    if destroyed and not (request.force or request.confirm):
        raise UnsafeRestore(
            f"This would destroy files that were attached since, and cannot be brought back: "
            f"{artifacts.listed(destroyed)}. Make a release to hold them, or pass force=true.",
            artifacts.as_problems(destroyed),
        )


async def _digest_of(database: Database, snapshot: Snapshot) -> str:
    """SHA-256 over one JSON line per example.

    It depends on content and order alone: on no id, time, origin or sequence number.
    """
    digest = hashlib.sha256()
    everything = Matches.all_of(snapshot)
    async for rows in Reader(snapshot, Selection()).batches(database, everything):
        async with database.connection() as connection:
            artifacts = await artifacts_of(connection, rows)
        files = {held: (a.filename, a.mime_type, a.content_hash, a.description) for held, a in artifacts.items()}
        digest.update(_encode_lines([_digest_line(row, files) for row in rows]))
    return digest.hexdigest()


def _digest_line(row: Record, files: Mapping[UUID, object]) -> tuple[object, ...]:
    """The first ten fields as stored, the two files, and then an object with any later fields that the example uses.

    So declaring a new field changes the digest of no example that leaves it empty.
    """
    line = (*row[1 : 1 + _POSITIONAL_FIELDS], *(files.get(row[column]) for column in ARTIFACT_COLUMNS.values()))
    later = {name: row[name] for name in _NAMED_FIELDS if row[name] is not None}
    return (*line, later) if later else line
