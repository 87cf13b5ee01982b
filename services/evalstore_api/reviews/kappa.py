"""Cohen's kappa for verdicts of pass and fail, with an interval.

The interval is a Bayesian bootstrap over examples, so the repeats of one example do not count as separate evidence.
Each of the four cells starts with half an example (Jeffreys's prior). The usual normal interval has no such start, and
so has no width when a handful of verdicts all agree.
"""

from collections import Counter
from collections.abc import Iterable
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from evalstore.models.reviews import Concordance

Table = tuple[float, float, float, float]
"""How often both sides pass, only the first does, only the second does, and neither does."""

_PRIOR_EXAMPLES = 0.5
_DRAWS = 4000
_TAIL = 0.025


def table_of(first_passes: bool, second_passes: bool) -> Table:
    first, second = float(first_passes), float(second_passes)
    return first * second, first * (1 - second), (1 - first) * second, (1 - first) * (1 - second)


def table_between(passes: int, fails: int) -> Table:
    """For one trial's reviewers, the share of their pairs in each cell. Kappa over such tables is Fleiss's."""
    pairs = (passes + fails) * (passes + fails - 1)
    return passes * (passes - 1) / pairs, passes * fails / pairs, passes * fails / pairs, fails * (fails - 1) / pairs


def concordance(trials: Iterable[tuple[UUID, Table]]) -> Concordance:
    """Each trial is given as its example's id and its table."""
    by_example: dict[UUID, tuple[float, ...]] = {}
    for example_id, table in trials:
        earlier = by_example.get(example_id)
        by_example[example_id] = tuple(map(sum, zip(earlier, table, strict=True))) if earlier else table
    if not by_example:
        return Concordance(trials=0, agreement=None, kappa=None, low=None, high=None)
    # Examples with the same table share one weight, so the time does not grow with the number of reviews.
    distinct = sorted(Counter(by_example.values()).items())
    tables, examples = (np.array(column, dtype=float) for column in zip(*distinct, strict=True))
    whole = examples @ tables
    count, agreement = round(whole.sum()), float((whole[0] + whole[3]) / whole.sum())
    if whole.sum() in (whole[0], whole[3]):
        return Concordance(trials=count, agreement=agreement, kappa=None, low=None, high=None)

    random = np.random.default_rng(0)  # Seeded, so that the same reviews give the same interval.
    prior = random.gamma(_PRIOR_EXAMPLES, size=(_DRAWS, 4)) * count / len(by_example)
    drawn = _kappa(random.gamma(examples, size=(_DRAWS, len(examples))) @ tables + prior)
    kappa, (low, high) = float(_kappa(whole)), np.quantile(drawn, [_TAIL, 1 - _TAIL]).tolist()
    return Concordance(trials=count, agreement=agreement, kappa=kappa, low=min(low, kappa), high=max(high, kappa))


def _kappa(tables: NDArray[np.float64]) -> NDArray[np.float64]:
    both, first, second, neither = tables.T
    by_chance = (both + first) * (first + neither) + (both + second) * (second + neither)
    return np.asarray(2 * (both * neither - first * second) / by_chance)
