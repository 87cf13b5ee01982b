"""The `data` of the CloudEvents on the mesh. Events hold ids and names, and never an example's text."""

from typing import ClassVar
from uuid import UUID

from evalstore.models.base import DEFAULT_PROJECT, Model
from evalstore.models.generations import GenerationStatus
from evalstore.models.runs import Difference, RunStatus, ScoreSummary


class Event(Model):
    type: ClassVar[str]

    project: str
    dataset_id: UUID | None

    @property
    def routing_key(self) -> str:
        """A broker's topic permissions can confine a subscriber to the keys of one project."""
        return self.type if self.project == DEFAULT_PROJECT else f"projects.{self.project}.{self.type}"

    @property
    def subject(self) -> UUID | None:
        return self.dataset_id


class _DatasetEvent(Event):
    dataset_id: UUID
    name: str
    version: int


class DatasetCreated(_DatasetEvent):
    """A dataset was created."""

    type = "evalstore.dataset.created"


class DatasetChanged(_DatasetEvent):
    """A dataset has a new version, or a new name or description."""

    type = "evalstore.dataset.changed"


class DatasetDeleted(_DatasetEvent):
    """A dataset was deleted."""

    type = "evalstore.dataset.deleted"


class ReleaseCreated(_DatasetEvent):
    """A version was released. `name` is the release's."""

    type = "evalstore.release.created"


class ReleaseDeleted(_DatasetEvent):
    """A release was deleted. `name` is the release's."""

    type = "evalstore.release.deleted"


class ExamplePurged(Event):
    """An example was erased from all of a dataset's history. Whoever keeps a copy should erase it too."""

    type = "evalstore.example.purged"

    dataset_id: UUID
    example_id: UUID


class _GenerationEvent(Event):
    generation_id: UUID
    status: GenerationStatus
    requested: int
    created: int
    error_code: str | None

    @property
    def subject(self) -> UUID:
        return self.generation_id


class GenerationDrafted(_GenerationEvent):
    """A generation's drafts await review."""

    type = "evalstore.generation.drafted"


class GenerationFinished(_GenerationEvent):
    """A generation has ended."""

    type = "evalstore.generation.finished"


class _RunEvent(Event):
    dataset_id: UUID
    run_id: UUID
    version: int
    target_agent: str
    baseline: UUID | None

    @property
    def subject(self) -> UUID:
        return self.run_id


class RunFinished(_RunEvent):
    """A run has ended."""

    type = "evalstore.run.finished"

    status: RunStatus
    total: int
    succeeded: int
    failed: int
    scores: dict[str, ScoreSummary]
    regressed: bool
    error_code: str | None


class RunRegressed(_RunEvent):
    """A run scored significantly lower than its baseline."""

    type = "evalstore.run.regressed"

    differences: dict[str, Difference]


EVENTS: tuple[type[Event], ...] = (
    DatasetCreated,
    DatasetChanged,
    DatasetDeleted,
    ReleaseCreated,
    ReleaseDeleted,
    ExamplePurged,
    GenerationDrafted,
    GenerationFinished,
    RunFinished,
    RunRegressed,
)
