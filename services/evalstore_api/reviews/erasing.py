"""What becomes of reviews when an example is purged. They go with their run when that is deleted."""

from collections.abc import Collection
from uuid import UUID

from evalstore_api.core.database import Connection
from evalstore_api.datasets.quotations import Quotations
from evalstore_api.reviews import queries


async def erase(tx: Connection, dataset_id: UUID, example_ids: Collection[UUID], quotations: Quotations) -> set[UUID]:
    """Call it once the examples' trials are deleted. Returns the runs in which another review quoted them."""
    await queries.delete_of_examples(tx, example_ids)
    run_ids = set()
    for run_id, review_id, reason in await queries.quoting(tx, dataset_id, quotations.texts):
        if (redacted := await quotations.redact(reason)) != reason:
            await queries.set_reason(tx, run_id, review_id, redacted)
            run_ids.add(run_id)
    return run_ids
