"""Decides whether a completed run passes. A gate passes only if it had the evidence to fail."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from evalstore.models.runs import ANY_EVALUATOR, Difference, Gates, ScoreSummary

LEAST_PAIRED_SHARE = 0.5
LEAST_PAIRS = 5
"""With fewer, not even a drop from all right to all wrong is significant."""


@dataclass(frozen=True)
class Evidence:
    """What the gates need to know of a run, wherever it was executed."""

    total: int
    succeeded: int
    unmeasured: int
    scores: Mapping[str, ScoreSummary]
    is_first: bool = True
    """True if no earlier run like this one measured anything."""
    shared: list[str] = field(default_factory=list)
    """The evaluators that the baseline has too. Empty if there is no baseline."""
    differences: Mapping[str, Difference] = field(default_factory=dict)


def failures(gates: Gates, run: Evidence) -> list[str]:
    """A sentence for each gate that fails or lacks evidence."""
    found = [*too_little_measured(run, gates.max_errors)]
    if any(score.scored for score in run.scores.values()):
        found += _under_floors(gates, run)
        if gates.fail_on_regression:
            found += _regressions(run)
    return found


def too_little_measured(run: Evidence, max_errors: float) -> Iterator[str]:
    limit, share = f"which is more than {100 * max_errors:g}%", run.unmeasured / max(run.total, 1)
    if not any(score.scored for score in run.scores.values()):
        yield "Nothing was scored."
    elif not run.succeeded:
        # Its zeros would make a baseline that no later run could fall below.
        yield "The agent answered no trial."
    if share > max_errors:
        yield f"{run.unmeasured:,} of {run.total:,} trials were not measured, {limit}."
        return
    for evaluator, score in run.scores.items():
        # Its own errors count against the trials that it applies to, however few of the run those are.
        own = score.errors - run.unmeasured
        if own > 0 and (score.errors / run.total > max_errors or own / (own + score.scored) > max_errors):
            tried = score.errors + score.scored
            yield f"{evaluator} could not score {score.errors:,} of {tried:,} trials, {limit}."


def is_well_paired(difference: Difference | None, scored: int) -> bool:
    return (difference.pairs if difference else 0) >= LEAST_PAIRED_SHARE * scored


def _under_floors(gates: Gates, run: Evidence) -> Iterator[str]:
    for evaluator in dict.fromkeys([*run.scores, *gates.fail_under]):
        floor = gates.fail_under.get(evaluator, gates.fail_under.get(ANY_EVALUATOR))
        if evaluator == ANY_EVALUATOR or floor is None:
            continue
        mean = run.scores[evaluator].mean if evaluator in run.scores else None
        if mean is None:
            yield f"Nothing was scored by {evaluator}."
        elif mean < floor:
            yield f"{evaluator} is {mean:.6g}, which is under {floor:g}."


def _regressions(run: Evidence) -> Iterator[str]:
    unseen = "so a regression would go unseen"
    if dropped := [name for name, difference in run.differences.items() if difference.regressed]:
        yield f"The scores of {' and '.join(dropped)} regressed."
    elif not run.shared:
        if not run.is_first:
            yield f"Earlier runs exist, but none can be this run's baseline, {unseen}."
    elif thin := [
        name for name in run.shared if not is_well_paired(run.differences.get(name), run.scores[name].examples)
    ]:
        for name in thin:
            pairs, scored = run.differences[name].pairs if name in run.differences else 0, run.scores[name].examples
            yield f"Only {pairs:,} of {scored:,} examples are unchanged and scored by {name} in both runs, {unseen}."
    elif all(difference.pairs < LEAST_PAIRS for difference in run.differences.values()):
        yield f"Fewer than {LEAST_PAIRS} examples could be compared with the baseline, {unseen}."
