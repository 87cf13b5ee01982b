import random

import pytest

from evalstore._internal.rows import Row
from evalstore.evaluation import fit
from evalstore.evaluation.scoring import score_tool_calls
from evalstore.evaluation.shuffling import shuffled
from evalstore.evaluation.tallies import Counted, Totals
from evalstore.models.evaluators import Evaluator
from evalstore.models.examples import NewExample, ToolCall

ROUGE = [Evaluator.model_validate("rouge")]


def summary_of(scores):
    totals = Totals()
    totals.add_evaluators(ROUGE)
    for score in scores:
        totals.count([Counted(False, True, [score], [False])], ROUGE, 1)
    return totals.scores["rouge"]


@pytest.mark.parametrize("count", [5, 30, 200])
@pytest.mark.parametrize(
    ("draw", "truth"),
    [
        (lambda dice: float(dice.random() < 0.5), 0.5),
        (lambda dice: float(dice.random() < 0.95), 0.95),
        (lambda dice: dice.betavariate(8, 2), 0.8),
    ],
    ids=["even", "mostly right", "partial credit"],
)
def test_an_interval_holds_the_true_mean_about_as_often_as_it_says(count, draw, truth):
    dice = random.Random(count)
    summaries = [summary_of(draw(dice) for _ in range(count)) for _ in range(300)]

    assert sum(each.low <= truth <= each.high for each in summaries) >= 0.92 * len(summaries)
    assert all(0 <= each.low <= each.mean <= each.high <= 1 for each in summaries)


def test_the_interval_of_right_and_wrong_answers_is_agresti_and_coulls():
    summary = summary_of([1] * 90 + [0] * 10)

    assert (summary.low, summary.high) == pytest.approx((0.8239, 0.9465), abs=1e-4)


@pytest.mark.parametrize(
    ("made", "scores"), [("ab", (1, 1, 1)), ("ba", (1, 0, 0)), ("axb", (1, 1, 0)), ("a", (0, 0, 0))]
)
def test_tool_calls_are_held_to_the_order_that_is_asked_for(made, scores):
    made, expected = ([ToolCall(name=name) for name in names] for names in (made, "ab"))

    assert tuple(score_tool_calls(made, expected, order) for order in ("any", "inOrder", "exact")) == scores


@pytest.mark.parametrize(
    "fields",
    [
        {"choices": ["Red", "Blue", "Green", "All of the above"]},
        {"choices": ["Red", "Blue", "Green", "Both A and B"]},
        {"prompt": "Which? A) Red B) Blue C) Green D) Grey"},
        {"assertions": [{"evaluator": "contains", "value": "A"}]},
    ],
)
def test_choices_that_are_named_by_their_place_are_not_shuffled(fields):
    plain = {"prompt": "Which?", "choices": ["Red", "Blue", "Green", "Grey"], "expectedResponse": "A"}
    row, fixed = NewExample(**plain).to_row(), NewExample(**plain | fields).to_row()

    assert {shuffled(fixed, 0, repeat) for repeat in range(30)} == {fixed}
    assert {shuffled(row, 0, repeat).expected_response for repeat in range(30)} == set("ABCD")


@pytest.mark.parametrize(
    ("evaluator", "row", "advice"),
    [
        ("contains", Row(1, "Which?", "A", choices='["Yes","No"]'), "Use choice."),
        ("exact_match", Row(1, "Why?", "Because the policy allows a return within thirty days."), "or rouge."),
        ("rouge", Row(1, "Why?", "Because the policy allows a return within thirty days."), None),
        ("exact_match", Row(1, "Capital?", "Paris"), None),
    ],
)
def test_an_evaluator_that_does_not_fit_is_named_with_one_that_does(evaluator, row, advice):
    warnings = list(fit.misfits([Evaluator.model_validate(evaluator)], [row] * 5))

    assert [warning.endswith(advice) for warning in warnings] == ([True] if advice else [])
