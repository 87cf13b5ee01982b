from enum import StrEnum
from uuid import UUID

from pydantic import Field

from evalstore.models.base import InProject, Model, NonBlank, PageRequest, Request, VersionedWrite, VersionNumber
from evalstore.models.datasets import DatasetRequest


class ArtifactRole(StrEnum):
    INPUT = "inputArtifact"
    """The material that the agent works on."""
    EXPECTED = "expectedArtifact"
    """The reference that evaluators grade against. It must be text, and no agent under test sees it."""


class Artifact(Model):
    """A file attached to an example."""

    filename: str
    mime_type: str
    size: int
    version: int
    """Counts from 0 and never repeats within its example and role."""
    content_hash: str
    """SHA-256, in hex."""
    description: str | None


class AttachedArtifact(Artifact):
    held_by_releases: list[str] = Field(default_factory=list, exclude_if=lambda names: not names)
    """The releases that keep the replaced file, which therefore still counts toward the quota."""


class ListedArtifact(Artifact):
    example_id: UUID
    role: ArtifactRole


class HeldFiles(Model):
    """The reply to a removal that could not destroy a file, in place of the usual empty one."""

    held_by_releases: list[str]


class ArtifactLink(Artifact):
    url: str
    """Serves the bytes for five minutes, without a token."""


class ListArtifacts(PageRequest, DatasetRequest):
    pass


class ArtifactRequest(Request):
    example_id: UUID
    role: ArtifactRole


class AttachArtifact(ArtifactRequest, VersionedWrite):
    description: str | None = Field(None, max_length=10_000)
    """What the file is."""
    upload_id: UUID | None = None
    """From `uploads.start`, in place of a file in the request."""


class RemoveArtifact(ArtifactRequest, VersionedWrite):
    pass


class GetArtifact(ArtifactRequest):
    filename: str | None = None
    """Names an earlier file. By default, the current one."""
    version: VersionNumber | None = None
    """The artifact's own version, to name an earlier file."""


class StartUpload(InProject):
    filename: NonBlank
    """The file's name."""
    size: int = Field(ge=0)
    """Its size in bytes."""
    content_hash: str = Field(pattern=r"^[0-9a-fA-F]{64}$")
    """SHA-256, in hex."""
    mime_type: str = Field("", max_length=500)
    """Its media type. By default, told from its name and content."""


class Upload(Model):
    """PUT the bytes to `url` with exactly these headers, then pass `uploadId` to an attach, an import or a source."""

    upload_id: UUID
    url: str
    headers: dict[str, str]
