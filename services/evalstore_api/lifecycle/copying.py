"""Copies one version of a dataset into a new one. No example leaves PostgreSQL, and no file leaves S3."""

import asyncio
from collections.abc import Sequence

from evalstore.errors import Conflict, Unavailable
from evalstore.models.datasets import CreateDataset
from evalstore.models.history import CopiedDataset, CopyDataset
from evalstore.models.tokens import Role
from evalstore_api.core import audit
from evalstore_api.core.authorization import Owner, require_readable
from evalstore_api.core.database import Connection
from evalstore_api.core.ids import new_id
from evalstore_api.core.operation import Call, operation
from evalstore_api.datasets import artifacts, records, uploads
from evalstore_api.datasets.queries import datasets, files, pending_objects
from evalstore_api.datasets.queries.datasets import Dataset, Snapshot, snapshot_of
from evalstore_api.datasets.queries.files import PlacedFile
from evalstore_api.datasets.records import describe
from evalstore_api.datasets.versions import Counts, record_version, require_room
from evalstore_api.lifecycle import queries

_FILES_AT_ONCE = 8
_QUEUE_SECONDS = 120


class CopiesBusy(Unavailable):
    def __init__(self) -> None:
        super().__init__("Other copies are keeping this server busy. Try again shortly.")


@operation(
    "datasets.copy", "POST /datasets/{dataset_id}/copy", role=Role.EDITOR, status=201, slow=True, scope="project"
)
async def copy_dataset(call: Call, request: CopyDataset) -> CopiedDataset:
    """Create a dataset with the examples and files of one version of this one, but not its history."""
    async with call.connection() as connection:
        original = await datasets.get(connection, request.dataset_id)
        require_readable(call.caller, Owner(original.project, original.bundled, original.id))
        if await datasets.named(connection, call.project, request.name):
            raise datasets.name_taken(request.name)
        snapshot = await snapshot_of(connection, original.id, request.version)
        placed = await files.in_version(connection, original.id, snapshot.version)
    existing = [file for file in placed if not file.stored.destroyed]
    copy = _Copy(call, snapshot, existing)
    copy.require_room(original)
    await artifacts.require_in_storage(call, existing, refused=f"Version {snapshot.version} cannot be copied")
    fields = CreateDataset(
        name=request.name,
        description=original.description,
        category=original.category,
        target_type=original.target_type,
    )
    slot = call.services.semaphores.slot(_Copy, seconds=_QUEUE_SECONDS, busy=CopiesBusy)
    async with slot, uploads.uploading(call) as staging:
        await copy.duplicate_objects(staging)
        async with call.transaction() as tx:
            if not (dataset := await records.create(call, tx, fields)):
                raise datasets.name_taken(request.name)
            await copy.fill(tx, dataset, of_bundled=original.bundled)
            if original.schema:  # It is set last, since a copy also has the examples that break it.
                await datasets.update(tx, dataset._replace(schema=original.schema))
            copied = CopiedDataset(
                **dict(describe(call, await datasets.get(tx, dataset.id))),
                missing_files=[file.name for file in placed if file.stored.destroyed],
            )
            await call.remember(tx, copied)
            if original.project != call.project and not original.bundled:
                left = audit.Action("datasets.copy", original.project, {"datasetId": str(original.id)})
                await audit.insert(tx, call.caller.id, call.caller.name, left)
    return copied


class _Copy:
    """The steps of one copy. `existing` are the version's files that have not been destroyed."""

    def __init__(self, call: Call, original: Snapshot, existing: Sequence[PlacedFile]) -> None:
        self._call, self._original = call, original
        self._first_id = new_id()
        self._files = {queries.id_in_copy(self._first_id, file.sequence_number, file.role): file for file in existing}
        self._bytes = sum(file.stored.artifact.size for file in existing)
        self._counts = Counts(added=original.example_count)

    def require_room(self, original: Dataset) -> None:
        require_room(self._call, original._replace(example_count=0), self._counts)
        if self._bytes > (cap := self._call.settings.dataset_artifact_max_total_bytes):
            raise artifacts.quota_reached(needed=self._bytes, available=cap)

    async def duplicate_objects(self, staging: uploads.Uploads) -> None:
        call, ids = self._call, list(self._files)
        for start in range(0, len(ids), _FILES_AT_ONCE):
            group = ids[start : start + _FILES_AT_ONCE]
            await staging.expect_copies(group)
            # Waiting for all means that no copy is still under way when a failure has the others discarded.
            copies = (call.services.store.duplicate(self._files[new].stored.object_id, new) for new in group)
            for outcome in await asyncio.gather(*copies, return_exceptions=True):
                if outcome:
                    raise outcome

    async def fill(self, tx: Connection, dataset: Dataset, *, of_bundled: bool) -> None:
        original = self._original
        await queries.lock_for_copying(tx, original.dataset_id)
        # A bundled example is public and cannot be purged, so its copies have nothing to erase from each other.
        if not of_bundled:
            await queries.record_origins(tx, dataset.id, original.dataset_id, original.version, self._first_id)
        if self._files:
            await pending_objects.link(self._call, tx, *self._files)
            await queries.copy_artifacts(tx, dataset.id, self._first_id, self._files)
            await artifacts.require_room_in_project(tx, dataset.project, self._bytes)
        # The original may have changed since it was read. A version can only lose examples, and the count shows that.
        if await queries.copy_revisions(tx, dataset.id, self._first_id, original) != original.example_count:
            raise Conflict("The dataset was deleted, or an example purged, while it was being copied. Try again.")
        await record_version(
            self._call,
            tx,
            dataset,
            self._counts,
            message=f"Copied from version {original.version} of {original.dataset_name}",
            last_sequence_number=original.last_sequence_number,
            used_fields=original.used_fields,
        )
