"""Writing examples. Every request that changes any makes exactly one version of their dataset, here."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import compress
from typing import Any, NamedTuple
from uuid import UUID

from evalstore._internal.limits import Limits
from evalstore._internal.rows import CONTENT_FIELDS, JSON_FIELDS, Row
from evalstore.errors import TooLarge
from evalstore.models.events import DatasetChanged
from evalstore.models.examples import ExampleContent, used_fields
from evalstore_api.core import audit
from evalstore_api.core.background import repeat
from evalstore_api.core.database import Connection
from evalstore_api.core.ids import id_series
from evalstore_api.core.operation import Call, Services
from evalstore_api.core.validation import require_short, require_storable
from evalstore_api.datasets import artifacts, schemas
from evalstore_api.datasets.queries import datasets, revisions
from evalstore_api.datasets.queries.datasets import Dataset
from evalstore_api.datasets.queries.revisions import Revision

_LARGE_WRITE = 1000
"""A write of this many examples wakes `merge_forever`."""
_MERGE_EVERY_SECONDS = 600


@dataclass(frozen=True, slots=True)
class Counts:
    added: int = 0
    changed: int = 0
    moved: int = 0
    removed: int = 0

    @property
    def total(self) -> int:
        return self.added + self.changed + self.moved + self.removed


def require_room(call: Call, dataset: Dataset, counts: Counts) -> None:
    total, limit = dataset.example_count + counts.added - counts.removed, call.settings.dataset_max_examples
    if total > limit and total > dataset.example_count:
        raise TooLarge(f"The dataset would hold {total:,} examples, and EVAL_DATASET_MAX_EXAMPLES is {limit:,}.")


async def record_version(
    call: Call,
    tx: Connection,
    dataset: Dataset,
    counts: Counts,
    *,
    message: str | None,
    last_sequence_number: int,
    used_fields: Iterable[str] = (),
    revisions: Sequence[Revision] = (),
    audit_entry: audit.Entry | None = None,
) -> int:
    """Make the locked dataset's next version, with `revisions` and any that the caller has written for it."""
    if not counts.total:
        return dataset.version
    require_room(call, dataset, counts)
    if counts.total >= _LARGE_WRITE:
        call.services.database.after_commit(tx, call.services.large_write.notify)
    version = dataset.version + 1
    event = DatasetChanged(project=dataset.project, dataset_id=dataset.id, name=dataset.name, version=version)
    changed = dataset._replace(
        version=version,
        example_count=dataset.example_count + counts.added - counts.removed,
        last_sequence_number=last_sequence_number,
        used_fields=sorted({*dataset.used_fields, *used_fields}),
        updated_at=datetime.now(UTC),
    )
    await datasets.insert_version(
        tx,
        changed,
        revisions,
        counts=(counts.added, counts.changed, counts.moved, counts.removed),
        created_by=call.caller.name,
        message=message,
        event=(event.routing_key, call.services.outbox.prepare_event(tx, event)),
        audit_entry=audit_entry,
    )
    if dataset.schema and (counts.added or counts.changed):
        await schemas.require_met(call, tx, changed, is_all_new=counts.added == changed.example_count)
    return version


def checked_row(content: ExampleContent, limits: Limits) -> Row:
    """The content in its stored form, if it is within the limits."""
    require_short("key", content.key, limits)
    for name, value in used_fields(content).items():
        if name in JSON_FIELDS:
            require_storable(name, value, limits.json_max_depth)
    row = content.to_row()
    require_small(row, limits)
    return row


def require_small(row: Row, limits: Limits) -> None:
    size = sum(len(text.encode()) for text in row[1:] if text)
    if size > limits.example_max_bytes:
        raise TooLarge(
            f"An example has {size:,} bytes, and EVAL_EXAMPLE_MAX_BYTES is {limits.example_max_bytes:,}. "
            "Attach long material as a file."
        )


class Saved(NamedTuple):
    version: int
    counts: Counts
    held_by_releases: list[str]


class Edits:
    """Collects edits to a locked dataset, and saves them as one version."""

    def __init__(self, call: Call, tx: Connection, dataset: Dataset) -> None:
        self._call, self._tx, self._dataset = call, tx, dataset
        self._version = dataset.version + 1
        self._now = datetime.now(UTC)
        self._ids = id_series()
        self._last_sequence_number = dataset.last_sequence_number
        self._written: dict[UUID, Revision] = {}
        self._closed: dict[UUID, Revision] = {}

    def add(self, row: Row, source: str) -> Revision:
        self._last_sequence_number += 1
        example_id = UUID(next(self._ids))
        columns: dict[str, Any] = row._asdict() | {
            "sequence_number": self._last_sequence_number,
            "example_id": example_id,
            "dataset_id": self._dataset.id,
            "valid_from": self._version,
            "valid_to": revisions.CURRENT,
            "source": source,
            "input_artifact_id": None,
            "expected_artifact_id": None,
            "created_at": self._now,
            "updated_at": self._now,
        }
        added = Revision(**columns)
        self._written[example_id] = added
        return added

    def revise(self, current: Revision, **fields: Any) -> Revision:
        """`current` is the stored revision, or one that these edits have made."""
        if current._replace(**fields) == current:
            return current
        if current.valid_from != self._version:
            self._closed[current.example_id] = current
        revised = current.successor(self._version, self._now, **fields)
        self._written[current.example_id] = revised
        return revised

    def rewrite(self, current: Revision, row: Row) -> Revision:
        return self.revise(current, **dict(zip(CONTENT_FIELDS, row[1:], strict=True)))

    def remove(self, current: Revision) -> None:
        self._closed[current.example_id] = current

    async def save(self, message: str | None, audit_entry: audit.Entry | None = None) -> Saved:
        """`audit_entry` is stored with the version, which saves a round trip while other writers wait."""
        written, closed = list(self._written.values()), list(self._closed.values())
        changed = len(self._written.keys() & self._closed.keys())
        counts = Counts(added=len(written) - changed, changed=changed, removed=len(closed) - changed)
        if closed:
            await revisions.close(self._tx, closed, self._version)
        version = await record_version(
            self._call,
            self._tx,
            self._dataset,
            counts,
            message=message,
            last_sequence_number=self._last_sequence_number,
            used_fields={field for revision in written for field in compress(CONTENT_FIELDS, revision[1:])},
            revisions=written,
            audit_entry=audit_entry,
        )
        held_before = {artifact_id for revision in closed for artifact_id in revision.artifact_ids}
        held_now = {artifact_id for revision in written for artifact_id in revision.artifact_ids}
        if held_before == held_now:
            return Saved(version, counts, [])
        settled = await artifacts.settle(self._call, self._tx, self._dataset, held_before - held_now)
        return Saved(version, counts, settled.held_by_releases)


async def merge_forever(services: Services) -> None:
    """Keep filters quick after large writes.

    PostgreSQL appends a GIN index's new entries to a list, which every filter reads whole until a vacuum merges it.
    """

    async def merge() -> None:
        async with services.database.connection() as connection:
            await revisions.merge_filter_index(connection)

    await repeat(merge, every=_MERGE_EVERY_SECONDS, wakeup=services.large_write)
