import operator
from datetime import datetime
from typing import Annotated, Literal
from uuid import UUID

from pydantic import Field, field_validator

from evalstore.models.artifacts import ArtifactRole
from evalstore.models.base import Model, NonBlank, PageRequest, ProjectName
from evalstore.models.datasets import DatasetInfo, DatasetRequest, DatasetWrite, ExamplesWrite
from evalstore.models.examples import Example, ExampleRequest
from evalstore.models.selection import VersionName

ChangeKind = Literal["added", "changed", "moved", "removed"]


class Version(Model):
    version: int
    created_at: datetime
    created_by: str
    message: str | None
    summary: str | None = None
    """For a version without a message, what it did, such as "Changed the prompt of example 3"."""
    added: int
    changed: int
    moved: int
    """Examples whose sequence number alone changed."""
    removed: int
    example_count: int
    redacted: bool
    """True once an admin has purged an example that this version held."""
    releases: list[str]


class VersionDetail(Version):
    digest: str
    """SHA-256 of the examples' content, files and order. Equal datasets have equal digests on any server."""


class Change(Model):
    change: ChangeKind
    example_id: UUID
    fields: list[str]
    """The fields that differ. Empty for an example that was added or removed."""
    before: Example | None
    after: Example | None


class HistoryEntry(Change):
    version: int
    created_at: datetime
    created_by: str
    message: str | None


class FileName(Model):
    example_id: UUID
    role: ArtifactRole
    filename: str
    version: int


class RestoreResult(Model):
    version: int
    added: int
    changed: int
    moved: int
    removed: int
    missing_files: list[FileName]
    """Files of that version which were destroyed since. Their examples come back without them."""
    destroyed_files: list[FileName]
    """Files attached after that version, which nothing holds any longer."""
    confirmation: str = ""
    """Stands for this restore with exactly these two lists of files. See `confirm`."""


class Release(Model):
    name: str
    version: int
    created_at: datetime
    created_by: str
    redacted: bool = False
    """True once an admin has purged an example that its version held."""


class ReleaseDeletion(Model):
    """What deleting a release would do."""

    destroyed_files: list[FileName]
    """The files that nothing but this release holds."""
    confirmation: str
    """Stands for the deletion with exactly these files. See `confirm`."""


class ListOfDataset(PageRequest, DatasetRequest):
    pass


class ListDeleted(ListOfDataset):
    """Each condition applies to the example as it was when it was deleted."""

    search: NonBlank | None = Field(None, max_length=1000)
    key: NonBlank | None = None
    sequence_number: int | None = Field(None, ge=1, lt=2**63)


class ListPurges(ListOfDataset):
    version: VersionName | None = None
    """Only those that took an example from this version or release."""


class GetVersion(DatasetRequest):
    version: VersionName


class ListDestroyedFiles(PageRequest, GetVersion):
    sequence_numbers: list[Annotated[int, Field(ge=1, lt=2**63)]] = Field(default_factory=list)
    """Only those of the examples that have these numbers in the version."""


class GetHistory(PageRequest, ExampleRequest):
    pass


class GetDiff(PageRequest, DatasetRequest):
    from_version: VersionName | None = Field(None, alias="from")
    """By default, the version before `to`."""
    to_version: VersionName | None = Field(None, alias="to")
    """By default, the latest."""


class Restore(ExamplesWrite):
    version: VersionName
    """The number or release to bring back."""
    dry_run: bool = False
    """Report what would happen, and change nothing."""
    force: bool = False
    """Go ahead whichever files it destroys."""
    confirm: str | None = Field(None, max_length=100)
    """A dry run's `confirmation`. The restore goes ahead only if it does what that dry run reported."""


class DeleteRelease(DatasetWrite):
    name: str
    force: bool = False
    """Go ahead even if that destroys files which only this release holds."""
    dry_run: bool = False
    """Report the files that it would destroy, and change nothing."""
    confirm: str | None = Field(None, max_length=100)
    """A dry run's `confirmation`. The deletion goes ahead only if it destroys just the files that were reported."""


class CreateRelease(DatasetWrite):
    name: NonBlank
    version: VersionName | None = None
    """By default, the latest."""

    @field_validator("name")
    @classmethod
    def _refuse_numbers(cls, name: str) -> str:
        if name.isdigit():
            raise ValueError(f"would be read as a version number; try v{name}")
        return name


class CopyDataset(DatasetRequest):
    project: ProjectName | None = None
    """Where to put the copy. By default beside the original, or for a bundled one in the token's own project."""
    name: NonBlank
    """The new dataset's name."""
    version: VersionName | None = None
    """A number or a release's name. By default, the latest."""


class CopiedDataset(DatasetInfo):
    missing_files: list[FileName] = Field(default_factory=list, exclude_if=operator.not_)
    """The original's files that were destroyed since that version. Their examples are copied without them."""


class PurgedDataset(Model):
    """What a purge erased in one dataset."""

    dataset_id: UUID
    name: str
    example_ids: list[UUID]
    """The ids that the example had here. Each copy gives it a new one."""
    releases: list[str]
    """The releases that held it."""
    runs: list[UUID]
    """The runs that lost a trial, or that quoted it elsewhere, as in a selection."""
    files: int
    """How many files were destroyed."""


class PurgeReport(Model):
    """Where a purge reached. It holds none of the example's text."""

    id: UUID
    """The example that the request named."""
    datasets: list[PurgedDataset]
    """The example's own dataset, and then the others that held it, oldest first."""
    drafts: list[UUID]
    """The waiting drafts that were dropped."""
    dead_letters: list[UUID]
    """The dead letters that were deleted. Whatever else they asked for is not done."""
    held_by_releases: list[str] = Field(default_factory=list)
    """As in the reply to any deletion. It is empty, since no release can keep a purged file."""


class Purge(Model):
    """The record that an example was purged from a dataset."""

    id: UUID
    example_id: UUID
    sequence_number: int
    """The last that the example had."""
    purged_by: str
    purged_at: datetime
