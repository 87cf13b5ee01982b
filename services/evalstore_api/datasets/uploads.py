"""Uploading a file to S3.

An upload is first recorded as an intent. Its bytes then go to a staging key through a signed URL, the grant. Last, the
artifact store admits them: it checks their size, hash and type, and writes them to their final key.
"""

import contextlib
import hashlib
import unicodedata
from collections.abc import AsyncGenerator, AsyncIterator, Collection
from contextlib import aclosing, asynccontextmanager
from uuid import UUID

from evalstore._internal.limits import Limits
from evalstore.errors import (
    ArtifactTooLarge,
    ArtifactTypeNotAllowed,
    DatasetQuotaReached,
    ExpectedArtifactNotText,
    Invalid,
    TooLarge,
    Unavailable,
)
from evalstore.models.artifacts import ArtifactRole
from evalstore_api.core.artifact_store import ObjectMissing
from evalstore_api.core.ids import new_id
from evalstore_api.core.operation import Call, SpooledFile
from evalstore_api.core.validation import invalid, require_short
from evalstore_api.datasets.queries import pending_objects
from evalstore_api.datasets.queries.files import AdmittedFile
from evalstore_api.datasets.queries.pending_objects import Intent
from evalstore_runtime.messages.artifacts import Grant, UploadMismatch


def import_too_large(limits: Limits) -> TooLarge:
    return TooLarge(
        f"The file is larger than {limits.import_max_bytes:,} bytes. Split it, or raise EVAL_IMPORT_MAX_BYTES."
    )


def artifact_too_large(limits: Limits) -> ArtifactTooLarge:
    return ArtifactTooLarge(
        f"The file is larger than {limits.example_artifact_max_bytes:,} bytes. "
        "Attach a smaller one, or raise EVAL_EXAMPLE_ARTIFACT_MAX_BYTES."
    )


def require_artifact_size(size: int, limits: Limits) -> None:
    if size > limits.example_artifact_max_bytes:
        raise artifact_too_large(limits)


def without_folders(filename: str | None) -> str:
    """The last part of a filename, since some clients send the whole path."""
    return (filename or "").replace("\\", "/").rpartition("/")[2]


def new_intent(call: Call, *, filename: str | None, declared_type: str, size: int, content_hash: str) -> Intent:
    name = without_folders(filename)
    if not name.strip(". "):
        raise invalid("filename", "is missing; send the file as a multipart part named file, with its name")
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in name):
        raise invalid("filename", "holds a control character, or bytes that are not UTF-8")
    require_short("filename", name, call.settings)
    printable_type = declared_type if declared_type.isascii() and declared_type.isprintable() else ""
    return Intent(new_id(), name, printable_type, size, content_hash.lower())


async def grant_for(call: Call, intent: Intent) -> Grant:
    return await call.services.store.grant_upload(
        intent.id, size=intent.size, content_hash=intent.content_hash, seconds=call.settings.upload_expiry
    )


async def admit(
    call: Call, intent: Intent, role: ArtifactRole, description: str | None = None, *, original_id: UUID | None = None
) -> AdmittedFile:
    """The bytes are the intent's staged ones, or else those of the object `original_id`."""
    require_artifact_size(intent.size, call.settings)
    mime_type = await call.services.store.admit(
        intent.id,
        role,
        filename=intent.filename,
        declared_type=intent.declared_type,
        size=intent.size,
        content_hash=intent.content_hash,
        original_id=original_id,
    )
    return AdmittedFile(**intent._asdict(), role=role, mime_type=mime_type, description=description or None)


async def staged_bytes(call: Call, intent: Intent) -> AsyncGenerator[bytes, None]:
    """Raises UploadMismatch, at the latest after the last chunk, so use none of them before the end."""
    store, digest, size = call.services.store, hashlib.sha256(), 0
    try:
        async with aclosing(store.get(await store.grant_download(intent.id, staged=True))) as chunks:
            async for chunk in chunks:
                if (size := size + len(chunk)) > intent.size:
                    break
                digest.update(chunk)
                yield chunk
    except ObjectMissing:
        raise Invalid("No bytes were uploaded. PUT the file to the upload's url first.") from None
    if (size, digest.hexdigest()) != (intent.size, intent.content_hash):
        raise UploadMismatch.of(intent.filename)


class Uploads:
    """The intents that one request uses. See `uploading`."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self.own: list[UUID] = []
        """The uploads that the server started for this request."""
        self.callers: list[UUID] = []
        """The uploads that the caller started earlier, and named in this request."""

    async def stage(self, file: SpooledFile) -> Intent:
        call = self._call
        require_artifact_size(file.size, call.settings)
        intent = new_intent(
            call,
            filename=file.filename,
            declared_type=file.declared_type,
            size=file.size,
            content_hash=file.content_hash,
        )
        grant = await grant_for(call, intent)
        async with call.connection() as connection:
            await pending_objects.open_intent(call, connection, intent)
        self.own.append(intent.id)
        await call.services.store.put(grant, file.path)
        return intent

    async def expect_copies(self, ids: Collection[UUID]) -> None:
        """Call it before the store copies objects to these ids."""
        async with self._call.connection() as connection:
            await pending_objects.open_for_copies(self._call, connection, ids)
        self.own += ids

    async def resume(self, upload_id: UUID) -> Intent:
        """An upload whose bytes the caller has staged."""
        async with self._call.connection() as connection:
            intent = await pending_objects.require_intent(self._call, connection, upload_id)
        self.callers.append(upload_id)
        return intent


@asynccontextmanager
async def uploading(call: Call) -> AsyncIterator[Uploads]:
    """The uploads that the block has not linked are discarded at its end."""
    uploads = Uploads(call)
    try:
        yield uploads
    except (ArtifactTooLarge, ArtifactTypeNotAllowed, DatasetQuotaReached, ExpectedArtifactNotText, UploadMismatch):
        raise
    except BaseException:
        # Nothing is wrong with the bytes, so the caller may try again with them. A message whose handler
        # was cancelled along with its broker connection is delivered again, and needs them too.
        uploads.callers.clear()
        raise
    finally:
        if ids := uploads.own + uploads.callers:
            with contextlib.suppress(Unavailable):  # Their expiry then discards them.
                async with call.transaction() as tx:
                    await pending_objects.abandon(call, tx, ids)
