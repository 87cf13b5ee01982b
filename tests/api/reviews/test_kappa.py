from uuid import UUID

import numpy as np
import pytest

from evalstore_api.reviews.kappa import concordance, table_between, table_of

SIDES = [(True, True), (True, False), (False, True), (False, False)]


def of_counts(counts, repeats=1):
    cells = [sides for sides, count in zip(SIDES, counts, strict=True) for _ in range(count)]
    return concordance((UUID(int=n), table_of(*sides)) for n, sides in enumerate(cells) for _ in range(repeats))


@pytest.mark.parametrize(
    ("counts", "kappa"), [((20, 5, 10, 15), 0.4), ((45, 15, 25, 15), 0.130435), ((0, 4, 4, 0), -1), ((6, 2, 0, 0), 0)]
)
def test_kappa_is_cohens(counts, kappa):
    found = of_counts(counts)
    assert found.kappa == pytest.approx(kappa, abs=1e-6)
    assert -1 <= found.low <= found.kappa <= found.high <= 1


def test_between_people_it_is_fleisss():
    votes = [(3, 0), (3, 0), (2, 1), (0, 3), (1, 2)]
    found = concordance((UUID(int=n), table_between(*each)) for n, each in enumerate(votes))
    assert found.kappa == pytest.approx((11 / 15 - 0.52) / (1 - 0.52))


def test_a_few_verdicts_that_agree_do_not_pass_for_certainty():
    assert of_counts((3, 0, 0, 2)).low < 0.3
    assert of_counts((5, 0, 0, 0)).kappa is None


def test_repeats_of_an_example_are_no_further_evidence():
    once, often = of_counts((20, 5, 10, 15)), of_counts((20, 5, 10, 15), repeats=10)
    assert (often.trials, often.low, often.high) == (500, pytest.approx(once.low), pytest.approx(once.high))


def test_the_interval_holds_the_true_kappa_about_as_often_as_it_says():
    samples = np.random.default_rng(1).multinomial(40, [0.6, 0.1, 0.1, 0.2], size=200)
    truth = (0.8 - 0.58) / (1 - 0.58)
    assert 0.91 <= np.mean([found.low <= truth <= found.high for found in map(of_counts, samples)]) <= 0.99
