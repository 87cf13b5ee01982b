"""What a dataset's runs say about its examples."""

from datetime import datetime
from enum import StrEnum
from uuid import UUID

from evalstore.models.base import InProject, Model, PageRequest
from evalstore.models.datasets import DatasetRequest
from evalstore.models.examples import ExampleRequest
from evalstore.models.reviews import Reference


class HealthKind(StrEnum):
    """Findings are listed in this order. An example has at most one."""

    SUSPECT_REFERENCE = "suspectReference"
    ALWAYS_FAILS = "alwaysFails"
    FLAKY = "flaky"


class GivenAnswer(Model):
    """An answer that agents gave, and the trial with its shortest wording."""

    text: str
    """At most 600 characters of the choice, the tool calls, the response, or the agent's error."""
    turn: int
    """Which turn of the conversation it answers, from 1."""
    passed: bool
    agents: list[str]
    run_id: UUID
    trial_id: UUID
    repeat: int
    into: list[Reference]
    """The references that `POST /trials/{id}/accept` could put it in."""


class HealthFinding(Model):
    kind: HealthKind
    example_id: UUID
    detail: str
    sequence_number: int
    version: int
    """The dataset's version that the finding holds for. A fix passes it as `ifVersion`."""
    prompt: str
    """Like `reference`, at most 600 characters of it."""
    reference: str | None
    """What was expected in the turn of the first answer."""
    trials: int
    """How many of the example's trials count, of which `passed` passed."""
    passed: int
    answers: list[GivenAnswer]
    """Up to five. For a suspect reference, the first is the one that the agents agree on."""


class HealthSummary(Model):
    """What the findings rest on, and how many there are."""

    runs: list[UUID]
    agents: list[str]
    evaluators: list[str]
    """All that those runs have."""
    trials: int
    examples: int
    findings: dict[HealthKind, int]
    dismissed: int
    outdated: int
    """The trials that do not count, because their example has been changed or deleted since."""


class ExampleScores(Model):
    """How one example fared in one run."""

    run_id: UUID
    target_agent: str
    model: str | None
    labels: dict[str, str]
    version: int
    created_at: datetime
    trials: int
    scores: dict[str, float | None]
    """Each evaluator's mean over the example's trials."""
    outdated: bool
    """True if the example's task or references have changed since."""


class GetHealth(DatasetRequest, InProject):
    evaluator: str | None = None
    """Whose score tells a pass from a failure. By default, those of each run that best tell right from wrong."""


class ListHealthFindings(GetHealth, PageRequest):
    kind: HealthKind | None = None
    """Only the findings of this kind."""
    dismissed: bool = False
    """List the findings that were dismissed, in place of the open ones."""


class DismissFinding(ExampleRequest, InProject):
    kind: HealthKind
    """The kind of finding."""


class ListExampleScores(PageRequest, ExampleRequest, InProject):
    pass
