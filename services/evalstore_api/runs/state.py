"""A run as the API holds it: a row of `runs` and its rows of `run_slots`, changed under its lock and then saved."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID

from evalstore.evaluation import fit
from evalstore.evaluation.tallies import Totals, rounded
from evalstore.models.agents import Agent
from evalstore.models.evaluators import FUNCTION, Evaluator
from evalstore.models.generations import JobError
from evalstore.models.runs import Alert, Difference, Gates, Percentiles, Run, RunStatus


class DueTrial(NamedTuple):
    """A trial that the run lacks, or that lacks a score."""

    example_id: UUID
    repeat: int
    sequence_number: int
    valid_from: int
    """With `example_id`, the revision."""
    bytes: int
    is_answered: bool
    """True if the agent's answer is stored, and is only to be scored."""


@dataclass
class Slot:
    """Room for one open trial."""

    number: int
    due_at: datetime
    sendings: int = 0
    sent_at: datetime | None = None
    silences: int = 0
    """How many sendings in a row went untaken while no worker was busy."""
    is_deferred: bool = False
    """True while the slot waits for the end of a pause, and no message for it is out."""
    taken_sending: int | None = None
    delivery: UUID | None = None
    """The one by which a worker has the slot, if any does."""
    taken_at: datetime | None = None
    trial_id: UUID | None = None
    starts: int = 0
    """How many workers have begun its trial."""
    trial: DueTrial | None = None

    def release(self) -> None:
        self.taken_sending = self.delivery = self.taken_at = None


@dataclass
class Dispatch:
    """How far the workers have come in one pass over the selection. A retry or a rescore starts another."""

    asks_agent: bool = True
    """False if the pass only scores stored answers."""
    after: tuple[int, int] = (0, 0)
    """The sequence number and repeat of the last trial that was given to a slot."""
    unassigned: int = 0
    """At most this many are still to be given to one."""
    assigned: int = 0
    slots: int = 0
    last_slot: int = 0
    is_sparse: bool = False
    """True if so few examples match that a list of their numbers serves better than a walk through the dataset."""
    asked: int = 0
    """How many trials have ended in which the agent was asked."""
    setup_faults: int = 0
    paused_until: datetime | None = None
    pauses: int = 0
    """How many there have been since a trial was last measured."""
    share: int = 0
    """The run's part of the workers' places, as it was at `shared_at`."""
    shared_at: datetime | None = None

    @property
    def unended(self) -> int:
        return self.unassigned + self.assigned


@dataclass
class RunState:
    id: UUID
    project: str
    dataset_id: UUID
    version: int
    selection: dict[str, Any]
    target_agent: str
    target: Agent | None
    """None if the run is external."""
    model: str | None
    is_priced: bool
    definitions: list[Evaluator]
    judges: dict[str, Agent]
    misfits: list[str]
    repeats: int
    shuffle_choices: bool
    seed: int
    concurrency: int
    timeout: float
    series: UUID
    created_by: str
    created_at: datetime
    total: int
    baseline: UUID | None
    names_baseline: bool
    labels: dict[str, str]
    base_branch: str | None
    gates: Gates
    status: RunStatus = RunStatus.QUEUED
    totals: Totals = field(default_factory=Totals)
    latency_ms: Percentiles | None = None
    dispatch: Dispatch = field(default_factory=Dispatch)
    due_at: datetime | None = None
    """Set while an external run takes results: when it counts as abandoned."""
    differences: dict[str, Difference] = field(default_factory=dict)
    anchors: dict[str, UUID] = field(default_factory=dict)
    """For each evaluator, the earlier run that set its level. Where there is none, this run sets it."""
    gate_failures: list[str] = field(default_factory=list)
    has_open_alert: bool = False
    """Read from the table `alerts`, and not saved with the run."""
    is_sound: bool = True
    """False if, as a baseline, the run could hide a regression."""
    accepted_by: str | None = None
    accepted_at: datetime | None = None
    error: JobError | None = None
    completed_at: datetime | None = None
    """When it first completed. This is its place in its series."""
    finished_at: datetime | None = None

    @property
    def has_ended(self) -> bool:
        return self.status.has_ended

    @property
    def url(self) -> str | None:
        return self.target.url if self.target else None

    @property
    def evaluators(self) -> list[str]:
        return [evaluator.name for evaluator in self.definitions]

    @property
    def built_in_places(self) -> list[int]:
        """Where the evaluators that workers can score are, among `definitions`."""
        return [place for place, evaluator in enumerate(self.definitions) if evaluator.kind != FUNCTION]

    @property
    def base_branches(self) -> list[str]:
        return [self.base_branch] if self.base_branch else ["main", "master"]

    @property
    def side_branch(self) -> str | None:
        """The run's branch, unless that is its base branch."""
        branch = self.labels.get("branch")
        return None if branch in self.base_branches else branch

    @property
    def baseline_since(self) -> datetime | None:
        return self.accepted_at or (self.completed_at if self.is_sound and self.alert is None else None)

    @property
    def alert(self) -> Alert | None:
        dropped = [name for name, difference in self.differences.items() if difference.regressed]
        return Alert(evaluators=dropped) if dropped else None

    def describe(self) -> Run:
        totals, scores = self.totals, self.totals.scores
        return Run(
            **vars(self),
            external=self.target is None,
            instructions=self.target and self.target.instructions,
            parameters=self.target.parameters if self.target else {},
            evaluators=self.evaluators,
            judge_agent=next((each.judge_agent for each in self.definitions if each.judge_agent), None),
            rubric=next((each.rubric for each in self.definitions if each.rubric), None),
            succeeded=totals.succeeded,
            failed=totals.failed,
            unmeasured=totals.unmeasured,
            scores=scores,
            warnings=[*self.misfits, *(fit.mostly_skipped(self.definitions, scores) if self.has_ended else ())],
            usage=totals.usage,
            cost=rounded(totals.cost) if self.is_priced and totals.with_usage else None,
            may_be_baseline=self.baseline_since is not None,
            alert=self.alert,
        )
