"""Attaching, listing, downloading and removing the files of examples."""

from uuid import UUID

from evalstore.errors import ArtifactGone, Forbidden, Invalid, NotFound
from evalstore.models.artifacts import (
    ArtifactLink,
    ArtifactRole,
    AttachArtifact,
    AttachedArtifact,
    GetArtifact,
    HeldFiles,
    ListArtifacts,
    ListedArtifact,
    RemoveArtifact,
    StartUpload,
    Upload,
)
from evalstore.models.base import Model, Page
from evalstore.models.tokens import Role
from evalstore_api.core.operation import Call, operation
from evalstore_api.core.paging import window_of
from evalstore_api.core.replies import FileReply
from evalstore_api.datasets import artifacts, uploads
from evalstore_api.datasets.artifacts import read_artifact
from evalstore_api.datasets.locks import locked_example
from evalstore_api.datasets.queries import datasets, files, pending_objects, revisions
from evalstore_api.datasets.queries.files import AdmittedFile, StoredArtifact
from evalstore_api.datasets.queries.revisions import ARTIFACT_COLUMNS
from evalstore_api.datasets.versions import Edits


class _SavedFile(Model):
    """What an idempotency record keeps of an artifact or an upload."""

    id: UUID
    held_by_releases: tuple[str, ...] = ()


async def _replay_attach(call: Call, request: AttachArtifact, record: str) -> AttachedArtifact:
    saved = _SavedFile.model_validate_json(record)
    async with call.connection() as connection:
        if not (stored := await files.get(connection, saved.id)):
            raise revisions.example_not_found(request.example_id)
    return AttachedArtifact(**dict(stored.artifact), held_by_releases=list(saved.held_by_releases))


async def _replay_upload(call: Call, _: StartUpload, record: str) -> Upload:
    async with call.connection() as connection:
        intent = await pending_objects.require_intent(call, connection, _SavedFile.model_validate_json(record).id)
    return Upload(upload_id=intent.id, **dict(await uploads.grant_for(call, intent)))


@operation(
    "artifacts.attach",
    "POST /examples/{example_id}/{role}",
    role=Role.EDITOR,
    takes_file="artifact",
    replay=_replay_attach,
)
async def attach_artifact(call: Call, request: AttachArtifact) -> AttachedArtifact:
    """Attach a file, or replace the role's file and destroy the old one."""
    async with call.connection() as connection:
        await revisions.require(connection, request.example_id)
    async with uploads.uploading(call) as staging:
        if call.file and not request.upload_id:
            intent = await staging.stage(call.file)
        elif request.upload_id and not call.file:
            intent = await staging.resume(request.upload_id)
        else:
            raise Invalid("Send either a multipart part named file, or an uploadId.")
        file = await uploads.admit(call, intent, request.role, request.description)
        await _restore_lost_object(call, request.example_id, file)

        async with locked_example(call, request.example_id, request.if_version) as (tx, dataset, current):
            column = ARTIFACT_COLUMNS[request.role]
            old = await files.get(tx, getattr(current, column))
            held_by: list[str] = []
            if old and file.is_same_as(old.artifact):
                artifact_id, artifact = old.id, old.artifact
            else:
                artifact_id = file.id
                artifact = await artifacts.link(call, tx, dataset.id, current.example_id, file)
                edits = Edits(call, tx, dataset)
                edits.revise(current, **{column: file.id})
                held_by = (await edits.save(request.message)).held_by_releases
            await call.remember(tx, _SavedFile(id=artifact_id, held_by_releases=tuple(held_by)))
    return AttachedArtifact(**dict(artifact), held_by_releases=held_by)


async def _restore_lost_object(call: Call, example_id: UUID, file: AdmittedFile) -> None:
    """Attaching the same bytes again restores an object that S3 has lost, also for the releases that hold it."""
    async with call.connection() as connection:
        held = await files.with_bytes(connection, example_id, file)
    if held is None:
        return
    await call.services.store.duplicate(file.id, held.object_id)
    async with call.transaction() as tx:
        if not await files.existing_among(tx, [held.id]):  # Removed meanwhile, and perhaps swept before the copy.
            await pending_objects.discard(call, tx, [held.object_id])


@operation("artifacts.remove", "DELETE /examples/{example_id}/{role}", role=Role.EDITOR, status=204)
async def remove_artifact(call: Call, request: RemoveArtifact) -> HeldFiles | None:
    """Remove the role's file and destroy it, unless a release holds it."""
    async with locked_example(call, request.example_id, request.if_version) as (tx, dataset, current):
        edits = Edits(call, tx, dataset)
        edits.revise(current, **{ARTIFACT_COLUMNS[request.role]: None})
        reply = artifacts.removal_reply((await edits.save(request.message)).held_by_releases)
        await call.remember(tx, reply)
    return reply


@operation("artifacts.list", "GET /datasets/{dataset_id}/artifacts", role=Role.READER)
async def list_artifacts(call: Call, request: ListArtifacts) -> Page[ListedArtifact]:
    """List the files whose bytes a dataset holds, for its examples or for its releases, oldest first."""
    window = window_of(request, UUID)
    async with call.connection() as connection:
        await datasets.get(connection, request.dataset_id)
        rows, count = await files.existing_page(connection, request.dataset_id, window)
    listed = [ListedArtifact(**row) for row in rows]
    ids = {file: row["id"] for file, row in zip(listed, rows, strict=True)}
    return window.page(listed, count, ids.__getitem__)


@operation("artifacts.get", "GET /examples/{example_id}/{role}", role=Role.SOLVER)
async def get_artifact(call: Call, request: GetArtifact) -> ArtifactLink:
    """Describe a file, with a short-lived URL for its bytes."""
    stored = await _find_artifact(call, request)
    grant = await call.services.store.grant_download(stored.object_id)
    return ArtifactLink(**dict(stored.artifact), url=grant.url)


@operation("artifacts.download", "GET /examples/{example_id}/{role}/{filename}", role=Role.SOLVER)
async def download_artifact(call: Call, request: GetArtifact) -> FileReply:
    """Download a file."""
    stored = await _find_artifact(call, request)
    artifact = stored.artifact
    headers = {"Content-Length": str(artifact.size), "ETag": f'"{artifact.content_hash}"'}
    return FileReply(artifact.filename, artifact.mime_type, read_artifact(call, stored.id), headers)


@operation("uploads.start", "POST /uploads", role=Role.EDITOR, status=201, replay=_replay_upload)
async def start_upload(call: Call, request: StartUpload) -> Upload:
    """Get a URL to PUT a file to, for a later attach or import."""
    if request.size > max(call.settings.import_max_bytes, call.settings.example_artifact_max_bytes):
        raise uploads.import_too_large(call.settings)
    intent = uploads.new_intent(
        call,
        filename=request.filename,
        declared_type=request.mime_type,
        size=request.size,
        content_hash=request.content_hash,
    )
    grant = await uploads.grant_for(call, intent)
    async with call.transaction() as tx:
        await pending_objects.open_intent(call, tx, intent)
        await call.remember(tx, _SavedFile(id=intent.id))
    return Upload(upload_id=intent.id, **dict(grant))


async def _find_artifact(call: Call, request: GetArtifact) -> StoredArtifact:
    if call.role is Role.SOLVER and request.role is not ArtifactRole.INPUT:
        raise Forbidden("The solver role may download input files only.")
    async with call.connection() as connection:
        await revisions.dataset_id_of(connection, request.example_id)
        latest = await revisions.valid_at(connection, [request.example_id], revisions.CURRENT - 1)
        candidates = await files.of_role(connection, request.example_id, request.role)
    current_ids = {held for revision in latest.values() for held in revision.artifact_ids}
    if request.filename is None and request.version is None:
        # A file that only a release still holds must be asked for by name, so that none takes it for the current one.
        candidates = [
            stored for n, stored in enumerate(candidates) if stored.id in current_ids or (stored.destroyed and not n)
        ]
    for stored in sorted(candidates, key=lambda stored: stored.id not in current_ids):
        artifact = stored.artifact
        if request.filename in (None, artifact.filename) and request.version in (None, artifact.version):
            if stored.destroyed:
                raise ArtifactGone(
                    f"{artifact.filename!r} (version {artifact.version}) was removed or replaced, "
                    "and its bytes are destroyed."
                )
            return stored
    named = f" named {request.filename!r}" if request.filename else ""
    numbered = f" at version {request.version}" if request.version is not None else ""
    raise NotFound(f"The example has no {request.role}{named}{numbered}.")
