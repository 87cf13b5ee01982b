"""Deleting a dataset or an example, and listing purges."""

from uuid import UUID

from evalstore.errors import Conflict
from evalstore.models.artifacts import HeldFiles
from evalstore.models.base import Page
from evalstore.models.datasets import DeleteDataset
from evalstore.models.events import DatasetDeleted
from evalstore.models.examples import DeleteExample
from evalstore.models.history import ListPurges, Purge, PurgeReport
from evalstore.models.tokens import Role
from evalstore_api.core.operation import Call, operation
from evalstore_api.core.paging import window_of
from evalstore_api.core.validation import invalid
from evalstore_api.datasets import artifacts, records
from evalstore_api.datasets.artifacts import removal_reply
from evalstore_api.datasets.locks import locked, locked_example
from evalstore_api.datasets.queries import datasets, releases
from evalstore_api.datasets.queries import purges as purge_queries
from evalstore_api.datasets.versions import Edits
from evalstore_api.generations import progress
from evalstore_api.lifecycle.purging import purge
from evalstore_api.runs import erasing
from evalstore_api.runs.queries import runs


@operation("datasets.delete", "DELETE /datasets/{dataset_id}", role=Role.EDITOR, status=204, slow=True)
async def delete_dataset(call: Call, request: DeleteDataset) -> None:
    """Delete a dataset with all its versions, and destroy its files."""
    async with locked(call, request.dataset_id, request.if_version) as (tx, dataset):
        if not request.force and (names := await releases.names(tx, dataset.id)):
            raise Conflict(
                f"The dataset has releases ({', '.join(names[:10])}), which scores may refer to. "
                "Pass force=true to delete it with them."
            )
        if not request.force and await runs.exist_for(tx, dataset.id):
            raise Conflict("The dataset has runs, whose results would be lost. Pass force=true to delete it with them.")
        await erasing.delete_runs(call.services, tx, dataset.id)
        await progress.cancel_all(call, tx, dataset.id)
        await artifacts.destroy_all(call, tx, dataset.id)
        await datasets.delete(tx, dataset.id)
        await records.announce(call, tx, DatasetDeleted, dataset)
        await call.remember(tx)


@operation("examples.delete", "DELETE /examples/{example_id}", role=Role.EDITOR, status=204)
async def delete_example(call: Call, request: DeleteExample) -> PurgeReport | HeldFiles | None:
    """Delete an example and destroy its files. Earlier versions keep its text, unless it is purged."""
    if request.purge:
        return await purge(call, request)
    if request.dry_run:
        raise invalid("dryRun", "is only for a purge")
    async with locked_example(call, request.example_id, request.if_version) as (tx, dataset, current):
        edits = Edits(call, tx, dataset)
        edits.remove(current)
        reply = removal_reply((await edits.save(request.message)).held_by_releases)
        await call.remember(tx, reply)
    return reply


@operation("purges.list", "GET /datasets/{dataset_id}/purges", role=Role.READER)
async def list_purges(call: Call, request: ListPurges) -> Page[Purge]:
    """List who purged examples from a dataset and when, latest first."""
    window = window_of(request, UUID)
    async with call.connection() as connection:
        snapshot = await datasets.snapshot_of(connection, request.dataset_id, request.version)
        version = None if request.version is None else snapshot.version
        purges, count = await purge_queries.page(connection, snapshot.dataset_id, version, window)
    return window.page(purges, count, lambda purge: purge.id)
