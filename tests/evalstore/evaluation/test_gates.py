"""A gate passes only on evidence."""

import subprocess
import sys

import pytest

from evalstore.evaluation.gates import Evidence, failures
from evalstore.models.runs import Difference, Gates, ScoreSummary


def run(*, unmeasured=0, errors=0, skipped=0, failed=0, pairs=None, **facts):
    scored = 100 - unmeasured - errors - skipped
    counts = {"examples": scored, "scored": scored, "skipped": skipped, "errors": unmeasured + errors}
    score = ScoreSummary(mean=1 if scored else None, **counts)
    if pairs is not None:
        figures = dict.fromkeys(Difference.model_fields, 0) | {"pairs": pairs}
        facts |= {"shared": ["rouge"], "differences": {"rouge": Difference(**figures)} if pairs else {}}
    return Evidence(100, 100 - unmeasured - failed, unmeasured, {"rouge": score}, **facts)


@pytest.mark.parametrize(
    ("evidence", "said"),
    [
        (run(), None),
        (run(unmeasured=5), None),
        (run(unmeasured=6), "6 of 100 trials were not measured, which is more than 5%."),
        (run(errors=6), "rouge could not score 6 of 100"),
        (run(unmeasured=3, errors=3), "rouge could not score 6 of 100"),
        (run(errors=2, skipped=90), "rouge could not score 2 of 10"),
        (run(skipped=100), "Nothing was scored."),
        (run(failed=99), None),
        (run(failed=100), "The agent answered no trial."),
        (run(is_first=False), "Earlier runs exist"),
        (run(pairs=50), None),
        (run(pairs=49), "Only 49 of 100"),
        (run(pairs=0), "Only 0 of 100"),
        (run(pairs=4, skipped=96), "Fewer than 5"),
    ],
)
def test_a_perfect_mean_passes_only_if_enough_was_measured_and_paired(evidence, said):
    found = failures(Gates(fail_under={"*": 1}, fail_on_regression=True), evidence)

    assert [said in failure for failure in found] == ([True] if said else [])


def test_gates_need_no_numpy():
    subprocess.run(
        [sys.executable, "-c", "import sys, evalstore.evaluation.gates; assert 'numpy' not in sys.modules"], check=True
    )
