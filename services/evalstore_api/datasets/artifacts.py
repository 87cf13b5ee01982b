"""A dataset's files: linking them to examples, destroying those that nothing holds, and reading them.

Whatever changes them runs under the dataset's lock, which keeps the quota exact.
"""

from collections.abc import AsyncGenerator, Collection, Sequence
from contextlib import aclosing
from typing import NamedTuple
from uuid import UUID

from evalstore.errors import ArtifactGone, ArtifactLost, DatasetQuotaReached, Problem, ProjectQuotaReached
from evalstore.models.artifacts import Artifact, HeldFiles
from evalstore.models.history import FileName
from evalstore_api.core.artifact_store import ObjectMissing
from evalstore_api.core.database import Connection
from evalstore_api.core.operation import Call
from evalstore_api.datasets.queries import datasets, files, pending_objects
from evalstore_api.datasets.queries.datasets import Dataset
from evalstore_api.datasets.queries.files import AdmittedFile, PlacedFile


class Settled(NamedTuple):
    destroyed: list[FileName]
    held_by_releases: list[str]


async def link(call: Call, tx: Connection, dataset_id: UUID, example_id: UUID, file: AdmittedFile) -> Artifact:
    """Make the file an artifact. The caller puts its id in a revision, and then calls `settle`."""
    if earlier := await files.with_bytes(tx, example_id, file):
        # The upload is discarded. Sharing the bytes keeps the versions that name the earlier artifact whole.
        return await files.insert(tx, dataset_id, example_id, file, earlier.object_id)
    await pending_objects.link(call, tx, file.id)
    return await files.insert(tx, dataset_id, example_id, file, None)


async def settle(call: Call, tx: Connection, before: Dataset, dropped: Collection[UUID]) -> Settled:
    """Destroy and credit the dropped artifacts' bytes if no current example or release holds them. Check the quota."""
    rows = await files.holders_of(tx, dropped)
    unheld = [row for row in rows if not row["is_current"] and not row["releases"]]
    if unheld:
        await pending_objects.discard(call, tx, [row["object_id"] for row in unheld])
    freed = sum(row["size"] for row in unheld)
    total = await files.mark_destroyed(tx, before.id, [each for row in unheld for each in row["ids"]], freed)
    releases = sorted({name for row in rows if not row["is_current"] for name in row["releases"]})
    # A dataset that is over a lowered cap may still shrink.
    cap = call.settings.dataset_artifact_max_total_bytes
    if total > cap and total > before.artifact_bytes:
        kept = before.artifact_bytes - freed
        raise quota_reached(needed=total - kept, available=cap - kept, held_by=releases)
    if total > before.artifact_bytes:
        await require_room_in_project(tx, before.project, total - before.artifact_bytes)
    return Settled([FileName(**row) for row in unheld], releases)


async def require_room_in_project(tx: Connection, project: str, added: int) -> None:
    """Call it once the bytes have been added to their dataset's count."""
    if (room := await datasets.room_in_project(tx, project)) is not None and room < 0:
        raise project_quota_reached(project, needed=added, available=room + added)


def project_quota_reached(project: str, *, needed: int, available: int) -> ProjectQuotaReached:
    return ProjectQuotaReached(
        f"This needs {needed:,} more bytes for files, and the project {project} has {max(available, 0):,} left. "
        "Remove a file, or ask an admin of the server to raise the project's artifactBytesLimit."
    )


async def destroy_all(call: Call, tx: Connection, dataset_id: UUID) -> None:
    await pending_objects.discard(call, tx, await files.object_ids(tx, dataset_id))


async def require_in_storage(call: Call, placed: Sequence[PlacedFile], *, refused: str) -> None:
    """Refuse work that promises these files, if S3 has lost any. `refused` starts the message."""
    sizes = await call.services.store.sizes({file.stored.object_id for file in placed})
    if suspects := [file for file in placed if sizes.get(file.stored.object_id) != file.stored.artifact.size]:
        async with call.connection() as connection:
            existing = await files.existing_among(connection, [file.stored.id for file in suspects])
        # One that was destroyed since it was listed is not lost, and the work will meet that by itself.
        if lost := [file for file in suspects if file.stored.id in existing]:
            raise ArtifactLost(
                f"{refused}, because S3 storage has lost these files: {listed([file.name for file in lost])}. "
                "Attach each again, or restore the bucket from a backup.",
                [
                    Problem(f"{file.name.filename!r} of example {file.sequence_number} is lost.", file.role)
                    for file in lost[:20]
                ],
            )


def listed(named: Sequence[FileName]) -> str:
    names = ", ".join(repr(file.filename) for file in named[:20])
    return names if len(named) <= 20 else f"{names} and {len(named) - 20:,} more"


def as_problems(destroyed: Sequence[FileName]) -> list[Problem]:
    return [
        Problem(f"{file.filename!r} of example {file.example_id} would be destroyed.", file.role)
        for file in destroyed[:20]
    ]


def removal_reply(held_by_releases: list[str]) -> HeldFiles | None:
    return HeldFiles(held_by_releases=held_by_releases) if held_by_releases else None


def quota_reached(*, needed: int, available: int, held_by: Collection[str] = ()) -> DatasetQuotaReached:
    held = f" The replaced file frees nothing, since releases hold it ({', '.join(held_by)})." if held_by else ""
    return DatasetQuotaReached(
        f"This needs {needed:,} bytes for files, and the dataset has {max(available, 0):,} left.{held} "
        "Remove a file or raise EVAL_DATASET_ARTIFACT_MAX_TOTAL_BYTES."
    )


async def read_artifact(call: Call, artifact_id: UUID) -> AsyncGenerator[bytes, None]:
    """The bytes of an artifact, or of a draft's file, which has no row among the artifacts."""
    store = call.services.store
    async with call.connection() as connection:
        stored = await files.get(connection, artifact_id)
    try:
        async with aclosing(
            store.get(await store.grant_download(stored.object_id if stored else artifact_id))
        ) as chunks:
            async for chunk in chunks:
                yield chunk
    except ObjectMissing:
        async with call.connection() as connection:
            stored = await files.get(connection, artifact_id)
        if stored is None or stored.destroyed:
            raise ArtifactGone("The file was removed or replaced a moment ago.") from None
        raise ArtifactLost(
            f"S3 storage has lost the file {stored.artifact.filename!r}. "
            "Attach it again, or restore the bucket from a backup."
        ) from None
