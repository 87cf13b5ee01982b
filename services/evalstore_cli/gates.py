"""Decides whether a run passes a CI job."""

import math
from collections.abc import Iterator, Mapping
from typing import get_args

import click

from evalstore.models.runs import Evaluator, Run

EVALUATORS = get_args(Evaluator)

Floors = Mapping[str, float]
"""The least mean for each evaluator. The one under "" is for all that have none of their own."""


def parse_floors(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> Floors:
    floors: dict[str, float] = {}
    for text in given:
        evaluator, _equals, number = text.rpartition("=")
        try:
            floor = float(number)
        except ValueError:
            floor = math.nan
        if not 0 <= floor <= 1:
            raise click.BadParameter(f"{text!r} needs a number from 0 to 1, such as 0.8 or rouge=0.8.")
        if evaluator and evaluator not in EVALUATORS:
            raise click.BadParameter(f"{evaluator!r} is not one of {', '.join(EVALUATORS)}.")
        floors[evaluator] = max(floor, floors.get(evaluator, 0))
    return floors


def failures(run: Run, floors: Floors, *, on_regression: bool) -> Iterator[str]:
    if not any(score.scored for score in run.scores.values()):
        yield "Nothing was scored."
        return
    for evaluator, score in run.scores.items():
        floor = floors.get(evaluator, floors.get(""))
        if score.mean is None:
            if floor is not None or on_regression:
                yield f"Nothing was scored by {evaluator}."
        elif floor is not None and score.mean < floor:
            yield f"{evaluator} is {score.mean:.6g}, which is under {floor:g}."
        if on_regression and run.baseline and score.scored and evaluator not in run.differences:
            yield f"No example is unchanged and scored by {evaluator} in both runs, so a regression would go unseen."
    if on_regression and run.alert:
        yield f"The scores of {' and '.join(run.alert.evaluators)} regressed."
