"""Every request that changes examples makes exactly one version, here."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import asyncpg

from evalstore.errors import KeyTaken, TooLarge
from evalstore.models.events import DatasetChanged
from evalstore_api.call import Call
from evalstore_api.database import Connection
from evalstore_api.datasets.queries import Dataset
from evalstore_api.examples.filter_index import LARGE_WRITE
from evalstore_api.examples.revisions import Revision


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
) -> int:
    """Make the locked dataset's next version, with `revisions` and any that the caller has written for it."""
    if not counts.total:
        return dataset.version
    require_room(call, dataset, counts)
    if counts.total >= LARGE_WRITE:
        call.services.database.after_commit(tx, call.services.large_write.ring)
    version = dataset.version + 1
    event = DatasetChanged(dataset_id=dataset.id, name=dataset.name, version=version)
    # One statement, since every round trip under the lock is time that all other writers wait.
    try:
        await tx.execute(
            """
            with revisions as (
                insert into example_revisions select * from unnest($1::example_revisions[])
            ), event as (
                insert into outbox (vhost, routing_key, body) select 'mesh', $2, $3 where $3::text is not null
            ), dataset as (
                update datasets
                set version = $5, example_count = $6, last_sequence_number = $7, used_fields = $8, updated_at = $9
                where id = $4
            )
            insert into dataset_versions (
                dataset_id, version, example_count, last_sequence_number, created_at,
                created_by, message, added, changed, moved, removed)
            values ($4, $5, $6, $7, $9, $10, $11, $12, $13, $14, $15)
            """,
            revisions,
            event.type,
            call.services.outbox.prepare_event(tx, event),
            dataset.id,
            version,
            dataset.example_count + counts.added - counts.removed,
            last_sequence_number,
            sorted({*dataset.used_fields, *used_fields}),
            datetime.now(UTC),
            call.caller.name,
            message,
            counts.added,
            counts.changed,
            counts.moved,
            counts.removed,
        )
    except asyncpg.UniqueViolationError as error:
        # The detail reads: Key (dataset_id, key)=(<id>, <key>) already exists.
        key = (error.detail or "").partition(f"{dataset.id}, ")[2].rpartition(")")[0]
        raise KeyTaken(f"Another example in this dataset has the key {key!r}. Keys must be unique.") from None
    return version
