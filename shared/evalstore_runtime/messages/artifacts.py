"""What the API asks of the artifact store. File bytes never cross the broker."""

import re
from typing import ClassVar, Self
from uuid import UUID

from evalstore.errors import Invalid
from evalstore.models.admin import ConnectionState
from evalstore.models.artifacts import ArtifactRole
from evalstore.models.base import Model
from evalstore_runtime.amqp.rpc import Done, Reply, Rpc

PAGE = 1000
"""As many keys as S3 lists, or deletes, in one request."""

DISK_FULL = re.compile("disk is full|no space left on device", re.IGNORECASE)
"""Found in a refusal by S3 storage or the artifact store. Garage has no status for it, and MinIO often answers 500."""


class UploadMismatch(Invalid):
    """The bytes that were uploaded do not have the size or the SHA-256 that was declared."""

    code = "UPLOAD_MISMATCH"

    @classmethod
    def of(cls, filename: str) -> Self:
        return cls(
            f"The bytes that were uploaded as {filename!r} do not have the size and contentHash that were declared. "
            "Start another upload."
        )


class Grant(Model):
    """A presigned request for one object. A PUT must send exactly these headers."""

    url: str
    headers: dict[str, str]


class Admission(Model):
    mime_type: str


class ToArtifactStore(Rpc[Reply]):
    queue: ClassVar[str] = "evalstore.artifacts"

    installation: UUID
    """Starts every key, so that two installations can share a bucket."""


class GrantUpload(ToArtifactStore[Grant]):
    object_id: UUID
    size: int
    content_hash: str
    seconds: int


class Admit(ToArtifactStore[Admission]):
    """Check the staged bytes and write them to their final key, or raise the refusal."""

    object_id: UUID
    role: ArtifactRole
    filename: str
    declared_type: str
    size: int
    content_hash: str
    original_id: UUID | None = None
    """A final object that has the bytes, in place of a staged one."""


class Duplicate(ToArtifactStore[Done]):
    """Copy an object to another final key. Raises ArtifactGone if it is destroyed."""

    original_id: UUID
    object_id: UUID


class GrantDownload(ToArtifactStore[Grant]):
    object_id: UUID
    staged: bool = False


class Destroy(ToArtifactStore[Done]):
    """Delete up to 1,000 keys in all. A key that does not exist is no error."""

    staged: list[UUID]
    final: list[UUID]


class SweepStaging(ToArtifactStore[Done]):
    older_than_seconds: float


class StagedCopy(Model):
    id: UUID
    uri: str


class StageCopy(ToArtifactStore[StagedCopy]):
    """Copy an object to the mesh bucket, where an agent can read it. Raises ArtifactGone if it is destroyed."""

    object_id: UUID
    copy_id: UUID
    namespace: str
    filename: str
    mime_type: str
    size: int


class DestroyCopies(ToArtifactStore[Done]):
    """Delete copies from the mesh bucket. A copy that does not exist is no error."""

    namespaces: dict[UUID, str]
    """The namespace of each copy, by its id."""


# The rest serves `evalstore doctor`. An object's name is its key without the installation's prefix.
class Buckets(Model):
    states: list[ConnectionState]


class Objects(Model):
    sizes: dict[str, int]
    """By name, in the order of the names."""


class Hashes(Objects):
    hashes: dict[str, str]
    """The SHA-256 of each object that exists."""


class CheckBuckets(ToArtifactStore[Buckets]):
    pass


class ListObjects(ToArtifactStore[Objects]):
    """A page of the final objects. It is empty at the end."""

    after: str


class FindObjects(ToArtifactStore[Objects]):
    """The objects that exist, among up to a page of names."""

    names: list[str]


class HashObjects(ToArtifactStore[Hashes]):
    names: list[str]


class DeleteObjects(ToArtifactStore[Done]):
    names: list[str]
