"""Held-out sets: what the `runner` role may ask of a run, and what it is shown.

A mean over a few examples, or by an evaluator of the runner's own making, would tell it about single examples.
"""

import re

from evalstore.errors import Forbidden
from evalstore.models.evaluators import BUILT_IN_KINDS, RUBRICS
from evalstore.models.generations import JobError
from evalstore.models.runs import Run, RunVerdict, StartRun

_COUNTS = re.compile(r"\b[\d,]+ of [\d,]+ (trials|examples)\b")
_WITHHELD = "The run failed. A reader of its project can see why."


def require_broad(request: StartRun) -> None:
    if narrowing := sorted(request.conditions().keys() - {"split"}):
        raise Forbidden(f"A runner may select only by split, and not by {narrowing[0]}.")
    if isinstance(request.version, int):
        raise Forbidden("A runner may run the latest version or a release, and not a version by its number.")
    if request.external:
        raise Forbidden("A runner may test only a registered agent, since an external run reads the examples.")
    # An evaluator with a text of the runner's own could ask questions of the references, or of an agent's echo.
    own_texts = [
        each.value or (each.rubric and each.rubric != RUBRICS.get(each.name)) for each in request.evaluators or ()
    ]
    if request.rubric or any(own_texts):
        names = ", ".join([*BUILT_IN_KINDS, *RUBRICS])
        raise Forbidden(f"A runner may give no rubric or value of its own. Choose among {names}.")


def verdict_of(run: Run) -> RunVerdict:
    is_complete = run.status.is_complete
    return RunVerdict.model_validate(
        vars(run)
        | {
            "withheld": True,
            "scores": {name: vars(score) if is_complete else {"mean": None} for name, score in run.scores.items()},
            "differences": {name: vars(difference) for name, difference in run.differences.items()},
            "gate_failures": [_without_counts(failure) for failure in run.gate_failures],
            # An agent's error may repeat its request.
            "error": run.error and JobError(code=run.error.code, message=_WITHHELD),
        }
    )


def _without_counts(sentence: str) -> str:
    return _COUNTS.sub(lambda found: f"{'some' if found.start() else 'Some'} {found[1]}", sentence)
