"""Dead letters, and the doctor's findings."""

from datetime import datetime
from uuid import UUID

from evalstore.models.artifacts import ArtifactRole
from evalstore.models.base import Model, Request
from evalstore.models.generations import JobError

MOST_LISTED = 1000


class DeadLetter(Model):
    """A queue command that kept failing. Its token and its body are never shown."""

    id: UUID
    operation: str
    message_id: str | None
    size: int
    created_at: datetime
    expires_at: datetime


class Replay(Model):
    """How a dead letter fared when it was tried again. Whatever the status, it is now off the list."""

    id: UUID
    status: int
    error: JobError | None


class DeadLetterRequest(Request):
    dead_letter_id: UUID


class ConnectionState(Model):
    name: str
    problem: str | None = None
    """What is wrong, or null if it works."""


class MissingObject(Model):
    """A file whose bytes are not in the bucket, or are not the bytes that were stored."""

    key: str
    dataset_id: UUID
    dataset_name: str
    example_id: UUID
    role: ArtifactRole
    filename: str
    size: int
    stored_size: int | None
    stored_hash: str | None = None
    """The SHA-256 of the bytes that are there, if they were read."""


class UnreferencedObject(Model):
    key: str
    size: int


class WrongQuota(Model):
    dataset_id: UUID
    dataset_name: str
    artifact_bytes: int
    held_bytes: int
    """What `artifactBytes` should be: the sum of the dataset's files."""


class StorageReport(Model):
    """The counts are whole, and each list stops at 1,000."""

    files: int
    objects: int
    missing_count: int
    missing: list[MissingObject]
    unreferenced_count: int
    unreferenced_bytes: int
    unreferenced: list[UnreferencedObject]


class Diagnosis(Model):
    connections: list[ConnectionState]
    storage: StorageReport | None
    """Null if the database or the bucket cannot be reached."""
    wrong_quotas: list[WrongQuota] | None
    """Up to 1,000. Null if the database cannot be reached."""

    @property
    def is_connected(self) -> bool:
        return not any(connection.problem for connection in self.connections)

    @property
    def has_findings(self) -> bool:
        return bool(self.wrong_quotas or (self.storage and (self.storage.missing or self.storage.unreferenced)))


class Diagnose(Request):
    pass


class VerifyContents(Request):
    after: UUID | None = None
    """The `next` of the reply before. Leave it out to begin with the first file."""


class ContentsReport(Model):
    """What reading some files from the bucket showed."""

    files: int
    """How many were checked."""
    bytes: int
    """Their size in all."""
    faulty: list[MissingObject]
    """Those whose object is absent, or holds other bytes."""
    next: UUID | None = None
    """Where the next call goes on. Null once every file has been checked."""


class Findings(Diagnosis):
    """A diagnosis as the client gives it, with the reports of all calls that verified contents joined into one."""

    contents: ContentsReport | None = None

    @property
    def has_findings(self) -> bool:
        return super().has_findings or bool(self.contents and self.contents.faulty)


class Repair(Request):
    delete_unreferenced: bool = False
    """Delete for good the objects that nothing refers to."""
    recount_quotas: bool = False
    """Set each wrong `artifactBytes` to the sum of its dataset's files."""


class Repaired(Model):
    deleted_objects: int
    deleted_bytes: int
    recounted_datasets: int
