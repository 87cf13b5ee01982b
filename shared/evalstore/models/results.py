"""Ways to look into the results of runs: by group, by error, side by side, and over time."""

from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from pydantic import Field

from evalstore.models.base import InProject, Model, NonBlank, PageRequest
from evalstore.models.examples import ToolCall
from evalstore.models.runs import RunRequest
from evalstore.models.selection import Selection

MOST_SIDE_BY_SIDE = 5
EXCERPT_CHARACTERS = 2000

ChangeInScores = Literal["worse", "better", "edited"]


class ListRunGroups(Selection, PageRequest, RunRequest):
    by: NonBlank
    """`tag`, `split` or a dotted metadata path. `metadata.tag` is the metadata's own field of that name."""
    evaluator: str | None = None
    """Whose mean the groups are ranked by. By default, the mean of all evaluators' means."""


class Estimate(Model):
    mean: float | None
    low: float | None
    """The lower end of the mean's 95% confidence interval."""
    high: float | None
    examples: int
    """How many have a score."""


class RunGroup(Model):
    """A run's examples that share a value. One with a list of values counts in the group of each."""

    value: Any
    """Null for the examples that have none."""
    count: int
    """Its examples, however many trials each had."""
    scores: dict[str, Estimate]


class RunError(Model):
    """The trials of a run that met the same kind of error."""

    code: str
    evaluator: str | None
    """The one that could not score them. Null if the trials themselves failed."""
    measured: bool
    """True if the agent failed, which scores 0. False if the trials have no score for it."""
    count: int
    message: str
    """The start of one of their messages."""


class DiffRuns(PageRequest, RunRequest):
    baseline: UUID | None = None
    """What each of the other runs is compared with. By default, this run's own baseline."""
    also: list[UUID] = Field(default_factory=list, max_length=MOST_SIDE_BY_SIDE - 2)
    """Further runs to set beside the two."""
    change: ChangeInScores | None = None
    """Only the examples that any run scored lower or higher on, most changed first, or those edited in between."""
    evaluator: str | None = None
    """Whose scores count as worse or better. By default, those of any evaluator that a run shares with the baseline."""


class Answer(Model):
    """What one run made of an example."""

    run_id: UUID
    repeat: int
    """The trial that is shown: the baseline's best and another run's worst, or the other way round for `better`."""
    response: str | None
    """Its first 2,000 characters."""
    tool_calls: list[ToolCall]
    """Left out if they have more than 2,000 characters."""
    truncated: bool
    """True if the trial has more of either."""
    error: str | None
    """The start of the message, if the trial failed."""
    scores: dict[str, float | None]
    """The means of the example's trials."""
    worse: bool
    """True if a score is lower than in the baseline. Another may be higher."""
    better: bool
    edited: bool
    """True if the example's task or references differ from the baseline's, so that the scores are not compared."""


class ExampleDiff(Model):
    """An example as the baseline had it, with each run's answer."""

    example_id: UUID
    sequence_number: int
    prompt: str
    """Like `expectedResponse`, its first 200 characters."""
    expected_response: str | None
    answers: list[Answer | None]
    """The baseline's, the run's, and then those of `also`. Null where a run lacks the example."""


class ListTrends(PageRequest, InProject):
    dataset_id: UUID | None = None
    target_agent: str | None = None


class TrendPoint(Model):
    run_id: UUID
    completed_at: datetime
    version: int
    commit: str | None
    """The run's label of that name."""
    means: dict[str, float]
    """Of the evaluators that are defined as in the trend's latest run."""
    regressed: list[str]
    """The evaluators whose scores dropped significantly."""


class Trend(Model):
    """The completed runs of one agent on one selection of a dataset, on one branch."""

    dataset_id: UUID
    target_agent: str
    selection: dict[str, Any]
    branch: str | None
    """Null for the base branch."""
    evaluators: list[str]
    """Those of its latest run."""
    points: list[TrendPoint]
    """The latest 30, oldest first."""
