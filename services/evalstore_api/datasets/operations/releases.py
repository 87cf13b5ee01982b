"""Listing, creating and deleting releases."""

import hashlib
from collections.abc import Sequence
from uuid import UUID

from evalstore.errors import Conflict, NotFound, Problem
from evalstore.models.base import Page
from evalstore.models.events import ReleaseCreated, ReleaseDeleted
from evalstore.models.history import CreateRelease, DeleteRelease, FileName, ListOfDataset, Release, ReleaseDeletion
from evalstore.models.tokens import Role
from evalstore_api.core.database import Connection
from evalstore_api.core.operation import Call, operation
from evalstore_api.core.paging import Int32, Name, window_of
from evalstore_api.core.validation import require_short
from evalstore_api.datasets import artifacts
from evalstore_api.datasets.locks import locked
from evalstore_api.datasets.queries import datasets, files, releases
from evalstore_api.datasets.queries.datasets import snapshot_of


@operation("releases.list", "GET /datasets/{dataset_id}/releases", role=Role.READER)
async def list_releases(call: Call, request: ListOfDataset) -> Page[Release]:
    """List a dataset's releases, latest version first."""
    window = window_of(request, tuple[Int32, Name])
    async with call.connection() as connection:
        await datasets.get(connection, request.dataset_id)
        count = len(await releases.names(connection, request.dataset_id))
        listed = await releases.page(connection, request.dataset_id, window)
    return window.page(listed, count, lambda release: (release.version, release.name))


@operation("releases.create", "PUT /datasets/{dataset_id}/releases/{name}", role=Role.EDITOR, slow=True)
async def create_release(call: Call, request: CreateRelease) -> Release:
    """Name a version for good, and keep its files."""
    require_short("name", request.name, call.settings)
    await _require_storage(call, request)
    async with locked(call, request.dataset_id, request.if_version) as (tx, dataset):
        version = (await snapshot_of(tx, dataset.id, request.version)).version
        earlier = await releases.find(tx, dataset.id, request.name)
        if earlier is None:
            await releases.claim_name(tx, dataset.id, request.name)
        elif earlier.release.version != version:
            raise Conflict(
                f"The release {request.name!r} {'named' if earlier.deleted else 'names'} version "
                f"{earlier.release.version}, and a release never moves. Choose another name for version {version}."
            )
        if earlier and not earlier.deleted:
            release = earlier.release
        else:
            await _require_files(tx, dataset.id, version)
            release = await releases.save(tx, dataset.id, request.name, version, call.caller.name)
            await call.services.outbox.add_event(
                tx, ReleaseCreated(project=dataset.project, dataset_id=dataset.id, **dict(release))
            )
        await call.remember(tx, release)
    return release


@operation("releases.delete", "DELETE /datasets/{dataset_id}/releases/{name}", role=Role.EDITOR, status=204)
async def delete_release(call: Call, request: DeleteRelease) -> ReleaseDeletion | None:
    """Delete a release. It destroys no file unless forced or confirmed."""
    async with locked(call, request.dataset_id, request.if_version, dry_run=request.dry_run) as (tx, dataset):
        stored = await releases.find(tx, dataset.id, request.name)
        if stored is None or stored.deleted:
            raise NotFound(f"The dataset has no release named {request.name!r}.")
        await releases.delete(tx, dataset.id, request.name)
        held = await files.in_version(tx, dataset.id, stored.release.version)
        destroyed = (await artifacts.settle(call, tx, dataset, [file.stored.id for file in held])).destroyed
        confirmation = confirmation_of((dataset.id.hex, request.name), destroyed)
        if request.dry_run:
            return ReleaseDeletion(destroyed_files=destroyed, confirmation=confirmation)
        if destroyed and not request.force and request.confirm != confirmation:
            way_out = (
                "They are not the ones that were confirmed, so look again."
                if request.confirm
                else "Pass force=true to delete it with them."
            )
            raise Conflict(
                f"Only the release {request.name!r} holds these files, which would be destroyed for good: "
                f"{artifacts.listed(destroyed)}. {way_out}",
                artifacts.as_problems(destroyed),
            )
        await call.services.outbox.add_event(
            tx, ReleaseDeleted(project=dataset.project, dataset_id=dataset.id, **dict(stored.release))
        )
        await call.remember(tx)
    return None


def confirmation_of(subject: tuple[object, ...], *lists: Sequence[FileName]) -> str:
    """Stands for a write that loses exactly these files.

    Deleting a release makes no version but changes which files are held, so `ifVersion` alone would not do.
    """
    named = [sorted(f"{file.example_id} {file.role} {file.version}" for file in listed) for listed in lists]
    return hashlib.sha256(repr((*subject, named)).encode()).hexdigest()[:32]


async def _require_storage(call: Call, request: CreateRelease) -> None:
    """S3 is asked before the lock is taken. A file that is attached in between has only just been stored."""
    async with call.connection() as connection:
        earlier = await releases.find(connection, request.dataset_id, request.name)
        if earlier and not earlier.deleted:
            return
        version = (await snapshot_of(connection, request.dataset_id, request.version)).version
        placed = await files.in_version(connection, request.dataset_id, version)
    await artifacts.require_in_storage(call, placed, refused=f"Version {version} cannot be released")


async def _require_files(tx: Connection, dataset_id: UUID, version: int) -> None:
    if gone := [file.name for file in await files.in_version(tx, dataset_id, version, only_destroyed=True)]:
        raise Conflict(
            f"Version {version} cannot be released, because these files were destroyed since: "
            f"{artifacts.listed(gone)}. Release a later version.",
            [Problem(f"{file.filename!r} of example {file.example_id} is gone.", file.role) for file in gone[:20]],
        )
