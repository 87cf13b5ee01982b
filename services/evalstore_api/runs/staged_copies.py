"""The copies of input files that are staged in the mesh bucket.

A copy is recorded under its run's lock before it is written, and the transaction that ends its trial makes it due.
Every trial ends, so no crash can leave a copy behind.
"""

from collections.abc import Collection
from uuid import UUID

from evalstore_api.core import sweeper
from evalstore_api.core.artifact_store import STORAGE_CALL_SECONDS
from evalstore_api.core.database import Connection
from evalstore_api.core.ids import new_id
from evalstore_api.core.operation import Services
from evalstore_api.runs import tasks
from evalstore_api.runs.queries import copies as queries
from evalstore_api.runs.state import RunState

# Destroying a copy costs a few requests to S3.
_BATCH = 32
# The call that writes a copy may wait its whole time in the queue, and S3 may then be slow too.
_WRITABLE_SECONDS = 4 * STORAGE_CALL_SECONDS


async def record(services: Services, tx: Connection, run_id: UUID, trial_id: UUID) -> UUID:
    copy_id = new_id()
    await queries.insert_copy(tx, copy_id, services.settings.mesh_namespace, run_id, trial_id, _WRITABLE_SECONDS)
    return copy_id


async def release(services: Services, tx: Connection, job: RunState, trial_ids: Collection[UUID]) -> None:
    """Have these trials' copies destroyed, once `tx` commits."""
    may_have_any = trial_ids and job.target and tasks.preferred_delivery(job.target) == "uri"
    if may_have_any and await queries.release_copies(tx, job.id, trial_ids):
        services.database.after_commit(tx, services.sweep_due.notify)


async def recheck(services: Services, copy_id: UUID) -> None:
    """Call this after writing. If the trial ended meanwhile, the sweep may have come too early."""
    async with services.database.connection() as connection:
        if await queries.make_copy_due_if_released(connection, copy_id):
            services.sweep_due.notify()


async def sweep_forever(services: Services) -> None:
    await sweeper.sweep_forever(
        services,
        batch=_BATCH,
        lease=queries.lease_copies,
        destroy=lambda rows: services.store.destroy_copies({row["id"]: row["namespace"] for row in rows}),
        delete=queries.delete_copies,
        reschedule=queries.reschedule_copies,
    )
