"""What the artifact store does when the API asks."""

import asyncio
import hashlib
import io
import json
import logging
import re
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from os.path import commonprefix
from urllib.parse import quote
from uuid import UUID

from evalstore.errors import ArtifactGone, ArtifactServiceUnavailable, MeshBucketNotSet
from evalstore.models.admin import ConnectionState
from evalstore_artifacts.admission import admitted_type, read_declared_bytes
from evalstore_artifacts.bucket import Bucket, NoSuchObject, Spool, for_each
from evalstore_runtime.amqp.mesh import GATEWAY
from evalstore_runtime.amqp.rpc import Done, Handlers
from evalstore_runtime.messages.artifacts import (
    PAGE,
    Admission,
    Admit,
    Buckets,
    CheckBuckets,
    DeleteObjects,
    Destroy,
    DestroyCopies,
    Duplicate,
    FindObjects,
    Grant,
    GrantDownload,
    GrantUpload,
    Hashes,
    HashObjects,
    ListObjects,
    Objects,
    StageCopy,
    StagedCopy,
    SweepStaging,
    UploadMismatch,
)
from evalstore_runtime.observability.logs import describe
from evalstore_runtime.observability.probes import problem_of

log = logging.getLogger(__name__)

_CHECK_SECONDS = 3
_SPOOLED_IN_MEMORY_BYTES = 1_000_000
_SPOOLS_ON_DISK = 4

_UNSAFE = re.compile(r"[^A-Za-z0-9._-]|^[.-]|\.(?=\.|$)")
_NAME_LENGTH = 100


def _staging_key(installation: UUID, object_id: UUID | str) -> str:
    """Where an upload grant points. A grant can be replayed, so it never names the final object."""
    return f"{installation}/staging/{object_id}"


def final_key(installation: UUID, object_id: UUID | str) -> str:
    return f"{installation}/objects/{object_id}"


@dataclass(frozen=True)
class Operations:
    bucket: Bucket
    allowed_types: Sequence[str]
    _spools_on_disk: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(_SPOOLS_ON_DISK))

    def handlers(self) -> Handlers:
        return {
            GrantUpload: self.grant_upload,
            Admit: self.admit,
            Duplicate: self.duplicate,
            GrantDownload: self.grant_download,
            Destroy: self.destroy,
            SweepStaging: self.sweep_staging,
        }

    async def grant_upload(self, request: GrantUpload) -> Grant:
        return await self.bucket.grant_upload(
            _staging_key(request.installation, request.object_id),
            size=request.size,
            content_hash=request.content_hash,
            seconds=request.seconds,
        )

    async def admit(self, request: Admit) -> Admission:
        """The staged bytes stay until the API has them destroyed, so that a repeat gets the same answer."""
        source = _staging_key(request.installation, request.object_id)
        if request.original_id:
            source = final_key(request.installation, request.original_id)
        try:
            async with self._spool(request.size) as spool:
                await read_declared_bytes(self.bucket, source, request, spool)
                # In a thread, so that a huge text cannot hold up the heartbeats of the broker connection.
                mime_type = await asyncio.to_thread(admitted_type, spool, request, self.allowed_types)
                await self.bucket.write(final_key(request.installation, request.object_id), spool)
        except (NoSuchObject, UploadMismatch):
            if request.original_id:
                raise _original_gone() from None
            raise
        return Admission(mime_type=mime_type)

    @asynccontextmanager
    async def _spool(self, size: int) -> AsyncIterator[Spool]:
        if size <= _SPOOLED_IN_MEMORY_BYTES:
            yield io.BytesIO()
            return
        async with self._spools_on_disk:
            try:
                with tempfile.TemporaryFile(prefix="evalstore-") as spool:
                    yield spool
            except OSError as error:
                log.warning("cannot spool an upload", extra={"error": describe(error)})
                raise ArtifactServiceUnavailable(
                    f"The artifact store cannot write to its temporary folder ({error.strerror}). Try again shortly."
                ) from error

    async def duplicate(self, request: Duplicate) -> Done:
        original = final_key(request.installation, request.original_id)
        try:
            await self.bucket.copy(original, final_key(request.installation, request.object_id))
        except NoSuchObject:
            raise _original_gone() from None
        return Done()

    async def grant_download(self, request: GrantDownload) -> Grant:
        key = _staging_key if request.staged else final_key
        return await self.bucket.grant_download(key(request.installation, request.object_id))

    async def destroy(self, request: Destroy) -> Done:
        await self.bucket.delete(
            [_staging_key(request.installation, staged) for staged in request.staged]
            + [final_key(request.installation, final) for final in request.final]
        )
        return Done()

    async def sweep_staging(self, request: SweepStaging) -> Done:
        moment = datetime.now(UTC) - timedelta(seconds=request.older_than_seconds)
        await self.bucket.clear(_staging_key(request.installation, ""), older_than=moment)
        return Done()


def _original_gone() -> ArtifactGone:
    return ArtifactGone(
        "A file's bytes are not in S3. If it was removed or replaced a moment ago, try again. "
        "If not, `evalstore doctor --verify-contents` names the files that S3 has lost."
    )


@dataclass(frozen=True)
class Inspection:
    """Tells the API what the bucket holds, a page at a time, for `evalstore doctor`."""

    data: Bucket
    mesh: Bucket | None

    def handlers(self) -> Handlers:
        return {
            CheckBuckets: self.check_buckets,
            ListObjects: self.list_objects,
            FindObjects: self.find_objects,
            HashObjects: self.hash_objects,
            DeleteObjects: self.delete_objects,
        }

    async def check_buckets(self, _: CheckBuckets) -> Buckets:
        checks = (_state_of(bucket) for bucket in (self.data, self.mesh) if bucket)
        return Buckets(states=await asyncio.gather(*checks))

    async def list_objects(self, request: ListObjects) -> Objects:
        return Objects(sizes=await self.data.sizes(final_key(request.installation, ""), after=request.after, most=PAGE))

    async def find_objects(self, request: FindObjects) -> Objects:
        prefix, wanted = final_key(request.installation, ""), sorted(request.names)
        found: dict[str, int] = {}
        after = ""
        while wanted:
            # S3 lists the keys after a given one. Giving a wanted name less its last character starts the page there.
            sizes = await self.data.sizes(prefix, after=max(after, wanted[0][:-1]), most=len(wanted))
            if not sizes:
                break
            found |= {name: sizes[name] for name in wanted if name in sizes}
            after = max(sizes)
            wanted = [name for name in wanted if name > after]
        return Objects(sizes=found)

    async def hash_objects(self, request: HashObjects) -> Hashes:
        found = Hashes(sizes={}, hashes={})

        async def read(name: str) -> None:
            digest, size = hashlib.sha256(), 0
            with suppress(NoSuchObject):
                async with aclosing(self.data.read(final_key(request.installation, name))) as chunks:
                    async for chunk in chunks:
                        digest.update(chunk)
                        size += len(chunk)
                found.sizes[name], found.hashes[name] = size, digest.hexdigest()

        await for_each(request.names, read)
        return found

    async def delete_objects(self, request: DeleteObjects) -> Done:
        await self.data.delete([final_key(request.installation, name) for name in request.names])
        return Done()


async def _state_of(bucket: Bucket) -> ConnectionState:
    problem = await problem_of(bucket.is_usable, _CHECK_SECONDS)
    return ConnectionState(name=bucket.purpose, problem=problem)


@dataclass(frozen=True)
class Copies:
    """Copies of input files in the mesh bucket, laid out as Agent Mesh's artifact service reads them."""

    data: Bucket
    mesh: Bucket | None

    def handlers(self) -> Handlers:
        return {StageCopy: self.stage, DestroyCopies: self.destroy}

    async def stage(self, request: StageCopy) -> StagedCopy:
        mesh = self._require_mesh()
        key = _folder(request.namespace, request.copy_id) + _safe_name(request.filename)
        try:
            await self.data.copy(final_key(request.installation, request.object_id), f"{key}/0", into=mesh)
        except NoSuchObject:
            raise ArtifactGone(f"{request.filename!r} was removed or replaced, and its bytes are destroyed.") from None
        description = {"filename": request.filename, "mime_type": request.mime_type, "size_bytes": request.size}
        await mesh.write(f"{key}.metadata.json/0", io.BytesIO(json.dumps(description).encode()))
        return StagedCopy(id=request.copy_id, uri=f"artifact://{quote(key)}?version=0")

    async def destroy(self, request: DestroyCopies) -> Done:
        """The session's whole folder goes, with anything that the agent copied or saved there."""
        if mesh := self.mesh:
            for namespace in set(request.namespaces.values()):
                sessions = [copy.hex for copy, its_own in request.namespaces.items() if its_own == namespace]
                await asyncio.gather(*map(mesh.clear, await _session_folders(mesh, namespace, sessions)))
        return Done()

    def _require_mesh(self) -> Bucket:
        if self.mesh is None:
            raise MeshBucketNotSet("Sending a file by reference needs EVAL_MESH_BUCKET_NAME on the artifact store.")
        return self.mesh


async def _session_folders(mesh: Bucket, namespace: str, sessions: list[str]) -> list[str]:
    """Agent Mesh copies a file to the same session of its gateway's user, whose name is not known here.

    The ids of copies start with their time, so one listing for each user finds all of these sessions and few others.
    """
    start = commonprefix(sessions)  # noqa: RUF071 (not paths)

    async def held_by(user: str) -> set[str]:
        return {f"{user}{session}/" for session in sessions}.intersection(await mesh.folders(user + start))

    held = await for_each(await mesh.folders(f"{namespace}/"), held_by)
    return [folder for folders in held for folder in folders]


def _safe_name(filename: str) -> str:
    """A name that means the same in a key, a URI and a path. A long one keeps its end, for the extension."""
    return _UNSAFE.sub("_", filename[-_NAME_LENGTH:])


def _folder(namespace: str, copy_id: UUID) -> str:
    return f"{namespace}/{GATEWAY}/{copy_id.hex}/"
