"""Compares an evaluator's scores with people's verdicts. Both are read as pass or fail, by the same mark."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import NamedTuple
from uuid import UUID

from evalstore.models.reviews import Agreement, Disagreement, Review
from evalstore_api.core.database import Connection
from evalstore_api.core.operation import Caller
from evalstore_api.reviews import kappa, queries
from evalstore_api.reviews.queries import Verdict
from evalstore_api.runs.state import RunState


class ReviewedTrial(NamedTuple):
    id: UUID
    example_id: UUID
    score: float | None
    mean: float
    """Of people's values."""
    passes: int
    fails: int

    def sides(self, mark: float) -> tuple[bool, bool] | None:
        """Whether the evaluator passes it, and whether most people do. None if either has no verdict."""
        if self.score is None or self.passes == self.fails:
            return None
        return self.score >= mark, self.passes > self.fails


def reviewed_trials(verdicts: Iterable[Verdict], mark: float) -> list[ReviewedTrial]:
    values: defaultdict[tuple[UUID, UUID, float | None], list[float]] = defaultdict(list)
    for verdict in verdicts:
        values[verdict.trial_id, verdict.example_id, verdict.score].append(verdict.value)
    return [
        ReviewedTrial(*trial, fmean(given), passes := sum(value >= mark for value in given), len(given) - passes)
        for trial, given in values.items()
    ]


def disagreeing(trials: Iterable[ReviewedTrial], mark: float) -> list[ReviewedTrial]:
    """The widest gaps first, and among equal ones those with the most reviewers."""
    found = [trial for trial in trials if trial.sides(mark) in ((True, False), (False, True))]
    return sorted(found, key=lambda t: (-abs((t.score or 0) - t.mean), -t.passes - t.fails, t.id))


async def agreement_of(
    connection: Connection, job: RunState, caller: Caller, evaluator: str, mark: float, limit: int
) -> Agreement:
    verdicts = await queries.verdicts(connection, job, evaluator)
    agreement, differing = await asyncio.to_thread(_measure, evaluator, verdicts, mark)
    if not (listed := {trial.id: trial for trial in differing[:limit]}):
        return agreement
    reviews: defaultdict[UUID, list[Review]] = defaultdict(list)
    keys = [(trial.example_id, trial.id) for trial in listed.values()]
    for review in await queries.of_trials(connection, job, caller, evaluator, keys):
        reviews[review.trial_id].append(review)
    disagreements = [
        Disagreement(**row, score=listed[row["trial_id"]].score, reviews=reviews[row["trial_id"]])
        for row in await queries.excerpts(connection, evaluator, list(listed))
    ]
    return agreement.model_copy(update={"disagreements": disagreements})


def _measure(evaluator: str, verdicts: Sequence[Verdict], mark: float) -> tuple[Agreement, list[ReviewedTrial]]:
    trials = reviewed_trials(verdicts, mark)
    compared = [(trial.example_id, sides) for trial in trials if (sides := trial.sides(mark))]
    cells = Counter(sides for _, sides in compared)
    by_reviewer: defaultdict[str, list[tuple[UUID, kappa.Table]]] = defaultdict(list)
    for each in verdicts:
        if each.score is not None:
            by_reviewer[each.reviewer].append((each.example_id, kappa.table_of(each.score >= mark, each.value >= mark)))
    shared = [(t.example_id, kappa.table_between(t.passes, t.fails)) for t in trials if t.passes + t.fails > 1]
    unscored = sum(trial.score is None for trial in trials)
    agreement = Agreement(
        **dict(kappa.concordance((example_id, kappa.table_of(*sides)) for example_id, sides in compared)),
        evaluator=evaluator,
        pass_mark=mark,
        both_pass=cells[True, True],
        both_fail=cells[False, False],
        too_lenient=cells[True, False],
        too_strict=cells[False, True],
        tied=len(trials) - len(compared) - unscored,
        unscored=unscored,
        revised=sum(verdict.revised for verdict in verdicts),
        reviewers={name: kappa.concordance(tables) for name, tables in sorted(by_reviewer.items())},
        between_people=kappa.concordance(shared) if shared else None,
        disagreements=[],
    )
    return agreement, disagreeing(trials, mark)
