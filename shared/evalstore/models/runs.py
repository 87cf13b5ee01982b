"""A run sends each selected example to an agent, and scores the responses."""

import operator
from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any, Final, Literal
from uuid import UUID

from pydantic import Field, model_validator

from evalstore.models.agents import Usage
from evalstore.models.base import (
    DEFAULT_PROJECT,
    MAX_PAGE_SIZE,
    ConditionalWrite,
    InProject,
    Model,
    NonBlank,
    PageRequest,
    Request,
)
from evalstore.models.evaluators import Evaluator, EvaluatorName, Evaluators, Rubric
from evalstore.models.generations import JobError
from evalstore.models.selection import Selection, VersionName
from evalstore.models.trials import MOST_REPEATS, TrialResult

ANY_EVALUATOR: Final = "*"
MOST_RESULTS = 10_000
SCORE_STEPS = tuple(step / 10 for step in range(1, 11))
"""Where each bin of a distribution but the first starts."""

_Share = Annotated[float, Field(ge=0, le=1)]
_Label = Annotated[str, Field(min_length=1, max_length=250, pattern=r"^[^\x00-\x1f]*$")]


def _is_none(value: object) -> bool:
    return value is None


class RunStatus(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    COMPLETED = "completed"
    COMPLETED_WITH_WARNINGS = "completedWithWarnings"
    FAILED = "failed"
    CANCELLED = "cancelled"

    @property
    def has_ended(self) -> bool:
        return self not in (RunStatus.QUEUED, RunStatus.RUNNING)

    @property
    def is_complete(self) -> bool:
        """True if every example had its trial."""
        return self in (RunStatus.COMPLETED, RunStatus.COMPLETED_WITH_WARNINGS)


class ScoreSummary(Model):
    mean: float | None
    """Over the scored examples, each of which has the mean of its trials. A failure of the agent counts as zero."""
    low: float | None = None
    """The lower end of the mean's 95% confidence interval."""
    high: float | None = None
    pass_at_k: float | None = Field(None, exclude_if=_is_none)
    """With repeats, the share of the examples that passed in any trial. Only those with every trial scored count."""
    pass_hat_k: float | None = Field(None, exclude_if=_is_none)
    """Likewise, the share that passed in all trials."""
    examples: int = 0
    """How many have a score."""
    scored: int
    """How many trials have one."""
    skipped: int
    """Trials whose example has no reference for this evaluator."""
    errors: int
    """Trials that have no score because nothing was measured, or because the evaluator met an error."""
    distribution: list[int] = Field(default_factory=list)
    """How many trials scored under 0.1, from 0.1 to under 0.2, and so on. The last of the eleven counts is of 1."""


class Difference(Model):
    """One evaluator's scores, on the unchanged examples that it scored in both runs."""

    pairs: int
    baseline_mean: float
    mean: float
    difference: float
    """`mean` less `baselineMean`."""
    low: float
    """The lower end of the difference's 90% confidence interval."""
    high: float
    p_value: float
    """How often chance alone gives such a drop in any of the evaluators."""
    regressed: bool
    worse: int
    better: int


class Alert(Model):
    evaluators: list[str]
    """Those whose scores dropped significantly."""


class Gates(Request):
    """What a run must meet. One that does not is never a baseline, unless it is accepted."""

    fail_under: dict[EvaluatorName | Literal["*"], _Share] = Field(default_factory=dict)
    """The least mean for each evaluator. The one under `*` is for all that have none of their own."""
    fail_on_regression: bool = False
    """Fail if a score dropped significantly, or if too little could be compared with earlier runs."""
    max_errors: _Share = 0.05
    """The largest share of trials that may go unmeasured, and that any one evaluator may fail to score."""


class Percentiles(Model):
    p50: float
    p90: float
    p95: float
    p99: float


class Run(Model):
    """A job that sends each selected example to an agent, and scores the responses."""

    id: UUID
    project: str = DEFAULT_PROJECT
    withheld: bool = Field(False, exclude_if=operator.not_)
    """True if a runner read it. It then has only the fields of a verdict, and its counts read 0."""
    status: RunStatus
    dataset_id: UUID
    version: int
    selection: dict[str, Any]
    target_agent: str
    external: bool = False
    model: str | None = None
    """Like `instructions` and `parameters`, as the agent was registered when the run started."""
    instructions: str | None = None
    parameters: dict[str, Any] = Field(default_factory=dict)
    evaluators: list[str]
    """Their names."""
    definitions: list[Evaluator] = Field(default_factory=list)
    judge_agent: str | None
    """The judge of the first evaluator that has one."""
    rubric: str | None
    """The rubric of the first evaluator that has one."""
    repeats: int = 1
    shuffle_choices: bool = False
    seed: int = 0
    concurrency: int
    timeout: float
    total: int
    """The trials that the run is to have."""
    succeeded: int
    failed: int
    unmeasured: int = 0
    """Those of the failed trials that have no score, and so say nothing about the agent."""
    scores: dict[str, ScoreSummary]
    warnings: list[str] = Field(default_factory=list)
    """A sentence for each evaluator that plainly does not fit the examples' references."""
    usage: Usage | None = None
    """The tokens of the agent under test, over all trials."""
    cost: float | None = None
    """Of those tokens, in US dollars at the model's list price, where that is known."""
    latency_ms: Percentiles | None = None
    """Of the measured trials, once the run has ended."""
    baseline: UUID | None
    """The run that this one is compared with. A default one is chosen when this one completes."""
    differences: dict[str, Difference]
    alert: Alert | None
    has_open_alert: bool = False
    """True until the alert is accepted or dismissed, or a later run recovers or takes it over."""
    labels: dict[str, str] = Field(default_factory=dict)
    base_branch: str | None = None
    gates: Gates = Field(default_factory=Gates)
    gate_failures: list[str] = Field(default_factory=list)
    """Once the run has ended, a sentence for each gate that failed or lacked evidence."""
    may_be_baseline: bool = False
    """True if later runs may be compared with this one by default."""
    accepted_by: str | None
    """Who accepted the run as the new baseline."""
    accepted_at: datetime | None
    error: JobError | None
    """Why the run failed."""
    created_by: str
    created_at: datetime
    finished_at: datetime | None

    @model_validator(mode="before")
    @classmethod
    def _from_verdict(cls, given: Any) -> Any:
        if not (isinstance(given, dict) and given.get("withheld")):
            return given

        def filled(kind: type[Model], fields: dict[str, Any]) -> dict[str, Any]:
            required = {name: field for name, field in kind.model_fields.items() if field.is_required()}
            return {field.alias or name: _EMPTY.get(field.annotation) for name, field in required.items()} | fields

        scores = {name: filled(ScoreSummary, score) for name, score in given["scores"].items()}
        differences = {name: filled(Difference, change) for name, change in given["differences"].items()}
        return filled(cls, given | {"scores": scores, "differences": differences})


_EMPTY: dict[object, object] = {int: 0, float: 0, str: "", dict[str, Any]: {}}


class Means(Model):
    mean: float | None
    pass_at_k: float | None = Field(None, exclude_if=_is_none)
    pass_hat_k: float | None = Field(None, exclude_if=_is_none)


class ChangeInMeans(Model):
    baseline_mean: float
    mean: float
    difference: float
    regressed: bool


class RunVerdict(Model):
    """All that the `runner` role sees of a run. It has no count, and no text that could quote an example."""

    id: UUID
    project: str
    withheld: Literal[True]
    status: RunStatus
    dataset_id: UUID
    version: int
    target_agent: str
    evaluators: list[str]
    scores: dict[str, Means]
    """Null until the run is complete, since a mean that is watched would give away each trial's score."""
    baseline: UUID | None
    differences: dict[str, ChangeInMeans]
    alert: Alert | None
    has_open_alert: bool
    gate_failures: list[str]
    may_be_baseline: bool
    error: JobError | None
    created_at: datetime
    finished_at: datetime | None


class WorseExample(Model):
    example_id: UUID
    sequence_number: int
    prompt: str
    """Its first 200 characters."""
    baseline_scores: dict[str, float]
    scores: dict[str, float]
    """Only those that dropped."""


class Comparison(Model):
    run_id: UUID
    baseline: UUID
    differences: dict[str, Difference]
    """An evaluator without pairs is left out."""
    regressed: bool
    worse_examples: list[WorseExample]
    """The largest drops first."""
    edited: int = 0
    """How many examples are in both runs and are not compared, since their task or references changed in between."""


class _Scoring(Request):
    judge_agent: NonBlank | None = None
    """The registered agent that scores for each `llm_judge` or assertion that names no judge of its own."""
    rubric: Rubric | None = None
    """What to look for, for each `llm_judge` that has no rubric of its own."""


class StartRun(Selection, ConditionalWrite, InProject, _Scoring):
    dataset_id: UUID
    """The dataset to test on."""
    target_agent: NonBlank
    """The agent under test. The run keeps its registration as it is now."""
    evaluators: Evaluators | None = None
    """By default, those of `choice`, `tool_calls`, `assertions` and `exact_match` that fit the selected examples."""
    repeats: int = Field(1, ge=1, le=MOST_REPEATS)
    """Trials for each example."""
    shuffle_choices: bool = False
    """Give each trial its example's choices in another order."""
    seed: int = Field(0, ge=0, lt=2**31)
    """Decides those orders."""
    baseline: UUID | None = None
    """A completed run to compare with. By default, the latest like this one that earned it on the base branch."""
    labels: dict[_Label, _Label] = Field(default_factory=dict, max_length=50)
    """Any notes about the run. `branch` decides whose baseline it may become."""
    base_branch: _Label | None = None
    """Whose runs supply the default baseline: by default `main` or `master`. A run with no `branch` is on it."""
    gates: Gates = Field(default_factory=Gates)
    """What the run must meet to pass."""
    concurrency: int = Field(16, ge=1, le=256)
    """The most trials at once."""
    # The agent's turn and the judge's must fit in the 30 minutes that RabbitMQ lets a worker hold a message.
    timeout: float = Field(180, gt=0, le=600)
    """Seconds for the agent to answer all turns of an example, and again for the judges."""
    external: bool = False
    """True if the caller executes the trials and posts their results. `targetAgent` is then any name."""
    model: NonBlank | None = Field(None, max_length=250)
    """For an external run, the model that the agent uses, by which its tokens are priced."""
    wait: bool = False
    """Answer once the run has ended."""


class RunRequest(Request):
    run_id: UUID


class GetRun(RunRequest):
    wait: bool = False
    """Answer once the run has ended."""


class RescoreRun(GetRun, _Scoring):
    evaluators: Evaluators
    """Those to add to the run."""


class Rerun(GetRun):
    version: VersionName | None = None
    """A number or a release's name. By default, the latest."""
    labels: dict[_Label, _Label] = Field(default_factory=dict, max_length=50)
    """In place of the run's own with the same keys. Its `commit` is never kept, since the agent may have changed."""


class ListRuns(PageRequest, InProject):
    dataset_id: UUID | None = None
    """Only those of this dataset."""
    target_agent: str | None = None
    """Only those of this agent."""
    has_alert: bool | None = None
    """Has an open alert."""
    status: RunStatus | None = None
    branch: _Label | None = None
    """Has this as its label `branch`."""


class ListTrials(Selection, PageRequest, RunRequest):
    status: Literal["succeeded", "failed"] | None = None
    """Only those that ended in this way."""
    example_id: UUID | None = None
    """Only those of this example."""
    repeat: int | None = Field(None, ge=1, le=MOST_REPEATS)
    """Only each example's trial with this number."""
    evaluator: str | None = None
    """The one that the fields below go by. By default all do, and a trial's score is the mean of its scores."""
    min_score: _Share | None = None
    """Only those with at least this score."""
    max_score: _Share | None = None
    """Only those with at most this score."""
    has_score: bool | None = None
    """Only those with a score, or only those without."""
    passed: bool | None = None
    """False if a score is under its pass mark or was not measured. A trial that every evaluator skipped is neither."""
    measured: bool | None = None
    """False if a score is missing, because the trial measured nothing or because an evaluator met an error."""
    error_code: str | None = None
    """The trial, or an evaluator, met this error."""
    sort: Literal["score", "-score", "latency", "-latency"] | None = None
    """Ascending, or with a minus descending. By default, trials are in sequence order."""
    sort_evaluator: str | None = None
    """Whose score `sort` goes by, if not that of `evaluator`."""


class ListOpenTrials(RunRequest):
    after: int = Field(0, ge=0, lt=2**63 - 1)
    """Only those of examples with a higher sequence number."""
    after_repeat: int | None = Field(None, ge=0, le=MOST_REPEATS)
    """Also the later repeats of the example that has the number `after`."""
    shards: int = Field(1, ge=1, le=10_000)
    """Divides the examples by the remainder of their sequence numbers."""
    shard: int = Field(0, ge=0, lt=10_000)
    """Which of the `shards` to list, from 0."""
    limit: int = Field(MAX_PAGE_SIZE, ge=1, le=MAX_PAGE_SIZE)
    """The most trials to list."""


class AddTrials(RunRequest):
    trials: list[TrialResult] = Field(max_length=MOST_RESULTS)
    """An empty list only shows that the run is not abandoned."""


class SetGates(Gates, RunRequest):
    pass


class ExportTrials(RunRequest):
    format: Literal["csv", "jsonl"] = "csv"
    """The file's format."""
    escape: bool = True
    """In CSV, put an apostrophe before text that a spreadsheet would run as a formula."""
    bom: bool = False
    """Start CSV with a byte-order mark, by which Excel knows UTF-8."""


class CompareRuns(RunRequest):
    baseline: UUID | None = None
    """By default, the run's own."""
    limit: int = Field(100, ge=0, le=MAX_PAGE_SIZE)
    """The most examples to list."""
