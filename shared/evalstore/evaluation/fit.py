"""Which evaluators suit a selection's references: the default ones, and a warning for each that plainly does not."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence

from evalstore._internal.rows import Row
from evalstore.models.evaluators import Evaluator
from evalstore.models.examples import Example, FollowUp
from evalstore.models.runs import ScoreSummary

SAMPLE_SIZE = 200

_DEFAULT_KINDS = ("choice", "tool_calls", "assertions", "exact_match")
_BY_TEXT = ("exact_match", "contains", "levenshtein", "rouge")
_MOST = 0.8
_LONGEST_SHORT_ANSWER = 8
_ENDING_CHARACTERS = 60
_ENDS_IN_A_NUMBER = re.compile(r"(?:####|(?i:answer(?: is)?:?)|\\boxed\{)\s*\$?-?[\d.,/]+\W*$")


def called_for(examples: Sequence[Example]) -> list[str]:
    """The default kinds whose references any of the examples has. The API asks the same of a selection in SQL."""
    turns: list[Example | FollowUp] = [*examples, *(turn for example in examples for turn in example.follow_ups)]
    plain = [example for example in examples if not example.choices]
    found = {
        "choice": len(plain) < len(examples),
        "tool_calls": any(turn.expected_tool_calls for turn in turns),
        "assertions": any(turn.assertions for turn in turns),
        "exact_match": any(
            example.expected_response
            or example.accepted_responses
            or example.expected_artifact
            or any(turn.expected_response for turn in example.follow_ups)
            for example in plain
        ),
    }
    return [kind for kind, is_found in found.items() if is_found]


def default_evaluators(called_for: Collection[str]) -> list[Evaluator]:
    """`called_for` has the kinds whose references any selected example has."""
    # `choice` reads a right answer in any wording, such as "It is B", which `exact_match` would count as wrong.
    return [
        Evaluator.model_validate({"name": kind, "skips_choices": kind == "exact_match" and "choice" in called_for})
        for kind in _DEFAULT_KINDS
        if kind in called_for or (not called_for and kind == "exact_match")
    ]


def misfits(evaluators: Sequence[Evaluator], sample: Sequence[Row]) -> Iterator[str]:
    """A sentence for each evaluator that would mark right answers as wrong, or wrong ones as right."""
    for evaluator in evaluators:
        rows = [row for row in sample if row.expected_response and not (row.choices and evaluator.skips_choices)]
        if evaluator.value or not rows:
            continue
        kind, name, most = evaluator.kind, evaluator.name, _MOST * len(rows)
        references = [row.expected_response or "" for row in rows]
        are_long = sum(len(text.split(None, _LONGEST_SHORT_ANSWER)) > _LONGEST_SHORT_ANSWER for text in references)
        are_worked = sum(bool(_ENDS_IN_A_NUMBER.search(text[-_ENDING_CHARACTERS:])) for text in references)
        if kind in _BY_TEXT and sum(bool(row.choices) for row in rows) >= most:
            yield f"{name} does not fit these references, which are the letters of choices. Use choice."
        elif kind in _BY_TEXT and are_worked >= most:
            yield f"{name} does not fit these references, which are working that ends in a number. Use number."
        elif kind in ("exact_match", "contains", "regex") and are_long >= most:
            yield (
                f"{name} does not fit these references, which are too long for a right answer to repeat word for word. "
                "Use correctness with a judge, or rouge."
            )


def mostly_skipped(evaluators: Sequence[Evaluator], scores: Mapping[str, ScoreSummary]) -> Iterator[str]:
    """A sentence for each evaluator that found no use for any reference, or for most where it is the only one."""
    for evaluator in evaluators:
        score = scores[evaluator.name]
        if score.skipped and (not score.scored or (len(evaluators) == 1 and score.skipped > score.scored)):
            trials = score.skipped + score.scored + score.errors
            share = f"{score.skipped:,} of {trials:,} trials"
            yield f"{evaluator.name} skipped {share}, whose examples have no reference that it can use."
