"""Reduces a response to the answer in it, so that two wordings of one answer can be told from two answers."""

import json
import re
import unicodedata
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from evalstore._internal import exact_json
from evalstore._internal.choices import letter_of
from evalstore._internal.rows import Row
from evalstore.evaluation.answers import chosen_letter, last_number
from evalstore.evaluation.output import Output
from evalstore.evaluation.scoring import references_of, score_tool_calls
from evalstore.models.base import is_blank
from evalstore.models.evaluators import JUDGE, Evaluator
from evalstore.models.reviews import Reference
from evalstore.models.trials import TrialResult

_WORD = re.compile(r"[-+]?\d+(?:[.,]\d+)*|\w+[+#]*|[^\w\s.,;:!?'\"*`\u2019\u201c\u201d]")
_FILLERS = frozenset(("a", "an", "the", "it", "s", "is", "are", "was", "that", "answer", "final", "i", "think"))
_DECLINING = re.compile(
    r"\b(?:i (?:do not|don.t) know|no idea|(?:i am|i.m) (?:not sure|sorry|unable)|i (?:cannot|can.t))\b", re.IGNORECASE
)
# A number alone, or under its working as GSM8K has it.
_NUMERIC_REFERENCE = re.compile(r"(?:\A|####)\s*[-$€£]*\d[\d,]*(?:[./]\d+)?%?\s*\Z")
_READ_CHARACTERS = 4000
"""Of a longer text, only the end is read."""


class FinalAnswer(NamedTuple):
    """Where a conversation first departs from its references, and what the agent said there."""

    turn: int
    text: str | None
    """None if the agent gave no answer, or there is no reference to hold one against."""
    is_tool_call: bool = False


AS_EXPECTED = FinalAnswer(0, "")
"""Every turn has the answer of a reference, though perhaps in other words."""


def final_answer(example: Row, as_given: Row, outputs: Sequence[Output], *, by_number: bool) -> FinalAnswer:
    """`as_given` is the example as the trial had it. `by_number` is true if it was scored by its last number."""
    references, is_compared = references_of(example), False
    for turn, (expected, output) in enumerate(zip(references.turns, outputs, strict=False)):
        if expected.tool_calls and not score_tool_calls(output.tool_calls, expected.tool_calls):
            calls = sorted(json.dumps([call.name, call.arguments or {}], sort_keys=True) for call in output.tool_calls)
            return FinalAnswer(turn, " ".join(calls) or None, is_tool_call=bool(calls))
        asserted = [each.value for each in expected.assertions if each.value and each.evaluator != JUDGE]
        wanted = [text[-_READ_CHARACTERS:] for text in (*references.answers(turn), *asserted) if text]
        is_compared = is_compared or bool(wanted or expected.tool_calls)
        if not wanted:
            continue
        response = output.text[-_READ_CHARACTERS:]
        if example.choices and not turn:
            given, right = stored_letter(response, example, as_given), set[str | None](wanted)
        else:
            reduce = _reduction(example.prompt, wanted[0], by_number=by_number)
            given, right = reduce(response), set(map(reduce, wanted))
        if given is None or given not in right:
            return FinalAnswer(turn, given)
    return AS_EXPECTED if is_compared and len(outputs) >= len(references.turns) else FinalAnswer(0, None)


def stored_letter(response: str, example: Row, as_given: Row) -> str | None:
    """The letter that the response's choice has in the example. The trial may have had the choices shuffled."""
    stored, given = exact_json.loads(example.choices or "[]"), exact_json.loads(as_given.choices or "[]")
    letter = chosen_letter(response, given)
    if letter is None or given == stored:
        return letter
    return next(letter_of(stored.index(text)) for place, text in enumerate(given) if letter_of(place) == letter)


def obstacle_to(
    reference: Reference, result: TrialResult, example: Row, as_given: Row, evaluators: Sequence[Evaluator]
) -> str | None:
    """Why the trial's first answer cannot become this reference of its example, if it cannot."""
    if result.cut_off or result.response_truncated:
        return "The answer was cut off, so it is no reference. Edit the example instead."
    if reference == "expectedToolCalls":
        return None if result.tool_calls else "The agent called no tool in this trial."
    if is_blank(result.response or ""):
        return "The trial has no response to take." + (" Take its tool calls instead." if result.tool_calls else "")
    if example.choices and not stored_letter(result.response or "", example, as_given):
        return "The response names none of the example's choices, or several. Edit the example instead."
    checks = [(each.kind, each.value) for each in evaluators]
    checks += [(each.evaluator, each.value) for each in references_of(example).turns[0].assertions]
    if ("regex", None) in checks:
        return "This example's references are read as regular expressions, and a response is none. Edit it instead."
    return None


def references_open_to(
    result: TrialResult, example: Row, as_given: Row, evaluators: Sequence[Evaluator]
) -> list[Reference]:
    """Those that the trial's first answer could become."""
    references: tuple[Reference, ...] = ("acceptedResponses", "expectedResponse", "expectedToolCalls")
    return [each for each in references if not obstacle_to(each, result, example, as_given, evaluators)]


def _reduction(prompt: str, reference: str, *, by_number: bool) -> Callable[[str], str | None]:
    if _NUMERIC_REFERENCE.search(reference) or (by_number and _final_number(reference)):
        return _final_number
    return partial(_key_words, prompt_words=frozenset(_words_of(prompt[-_READ_CHARACTERS:])))


def _final_number(text: str) -> str | None:
    with suppress(ValueError, OverflowError):
        number = last_number(text)
        return str(number if number.denominator == 1 else float(number))
    return None


def _words_of(text: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold())


def _key_words(text: str, prompt_words: frozenset[str]) -> str | None:
    """The words that the text adds to its prompt. None if it is blank, or declines to answer.

    "It is Canberra." and "The capital of Australia is Canberra" then both come to "canberra".
    """
    if _DECLINING.search(text):
        return None
    words = _words_of(text)
    meant = [word for word in words if word not in _FILLERS] or words
    return " ".join([word for word in meant if word not in prompt_words] or meant) or None
