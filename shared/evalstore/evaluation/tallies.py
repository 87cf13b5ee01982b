"""Adds trials up into a run's scores. The example is the unit of each mean, however many trials it had."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from evalstore.models.agents import Usage
from evalstore.models.evaluators import FUNCTION, Evaluator, pass_mark
from evalstore.models.runs import SCORE_STEPS, ScoreSummary
from evalstore.models.trials import TrialResult

# Sums depend on the order in which trials end. Without this, ten scores of 0.7 could miss a gate of 0.7.
_DIGITS = 10
_Z_95 = 1.959964


def rounded(number: float) -> float:
    return round(number, _DIGITS)


class Counted(NamedTuple):
    """What the totals need to know of a trial."""

    failed: bool
    measured: bool
    scores: list[float | None]
    """Like `skipped`, in the order of the run's evaluators. One that is null and was not skipped is missing."""
    skipped: list[bool]
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None

    @classmethod
    def of(cls, result: TrialResult, evaluators: Sequence[Evaluator], cost: float | None = None) -> "Counted":
        given, failed = result.scores, result.error is not None
        if not result.measured:
            given = {}
        elif failed:
            given = {each.name: 0.0 for each in evaluators if each.kind == FUNCTION} | given
        scores = [given.get(each.name) for each in evaluators]
        skipped = [given.get(each.name, 0) is None for each in evaluators]
        if usage := result.usage:
            return cls(failed, result.measured, scores, skipped, usage.input_tokens, usage.output_tokens, cost)
        return cls(failed, result.measured, scores, skipped)

    def lacks(self, place: int) -> bool:
        return self.scores[place] is None and not self.skipped[place]


@dataclass
class Tally:
    """One evaluator's sums."""

    scored: int = 0
    skipped: int = 0
    errors: int = 0
    examples: int = 0
    points: float = 0
    """The sum of the examples' means."""
    squares: float = 0
    complete: int = 0
    """With repeats, the examples that have a score in every trial."""
    any_passed: int = 0
    all_passed: int = 0
    distribution: list[int] = field(default_factory=lambda: [0] * (len(SCORE_STEPS) + 1))

    def describe(self) -> ScoreSummary:
        mean, low, high = self.estimate()
        return ScoreSummary(
            mean=mean,
            low=low,
            high=high,
            pass_at_k=self.any_passed / self.complete if self.complete else None,
            pass_hat_k=self.all_passed / self.complete if self.complete else None,
            examples=self.examples,
            scored=self.scored,
            skipped=self.skipped,
            errors=self.errors,
            distribution=self.distribution,
        )

    def estimate(self) -> tuple[float, float, float] | tuple[None, None, None]:
        """The mean, and Agresti and Coull's interval as it extends to any scores from 0 to 1.

        That is the normal interval after adding about two scores of 0 and two of 1, so that a few examples that all
        agree do not give an interval of no width.
        """
        if not self.examples:
            return None, None, None
        mean, added = self.points / self.examples, _Z_95**2
        count = self.examples + added
        centre = (self.points + added / 2) / count
        margin = _Z_95 * math.sqrt(max(0, (self.squares + added / 2) / count - centre**2) / count)
        return rounded(mean), rounded(max(0, min(mean, centre - margin))), rounded(min(1, max(mean, centre + margin)))


@dataclass
class Totals:
    tallies: dict[str, Tally] = field(default_factory=dict)
    succeeded: int = 0
    failed: int = 0
    unmeasured: int = 0
    with_usage: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0

    @property
    def ended(self) -> int:
        return self.succeeded + self.failed

    @property
    def scores(self) -> dict[str, ScoreSummary]:
        return {name: tally.describe() for name, tally in self.tallies.items()}

    @property
    def usage(self) -> Usage | None:
        counts = {"input_tokens": self.input_tokens, "output_tokens": self.output_tokens}
        return Usage.model_construct(None, **counts) if self.with_usage else None

    def add_evaluators(self, evaluators: Sequence[Evaluator]) -> None:
        """The trials that have already ended lack their scores."""
        for evaluator in evaluators:
            self.tallies.setdefault(evaluator.name, Tally(errors=self.ended))

    def add_unmeasured(self, trials: int) -> None:
        self.failed += trials
        self.unmeasured += trials
        for tally in self.tallies.values():
            tally.errors += trials

    def count(self, trials: Sequence[Counted], evaluators: Sequence[Evaluator], repeats: int, times: int = 1) -> None:
        """Add all the trials that one example has so far, or with `times=-1` take them out."""
        for trial in trials:
            self.failed += times * trial.failed
            self.succeeded += times * (not trial.failed)
            self.unmeasured += times * (not trial.measured)
            if trial.input_tokens is not None:
                self.with_usage += times
                self.input_tokens += times * trial.input_tokens
                self.output_tokens += times * (trial.output_tokens or 0)
                self.cost += times * (trial.cost or 0)
        for place, evaluator in enumerate(evaluators):
            tally, scores = self.tallies[evaluator.name], []
            for trial in trials:
                if (score := trial.scores[place]) is not None:
                    scores.append(score)
                    tally.distribution[bisect_right(SCORE_STEPS, score)] += times
                elif trial.skipped[place]:
                    tally.skipped += times
                else:
                    tally.errors += times
            if scores:
                mean = sum(scores) / len(scores)
                tally.scored += times * len(scores)
                tally.examples += times
                tally.points += times * mean
                tally.squares += times * mean * mean
            if len(scores) == repeats > 1:
                tally.complete += times
                tally.any_passed += times * (max(scores) >= pass_mark(evaluator.kind))
                tally.all_passed += times * (min(scores) >= pass_mark(evaluator.kind))
