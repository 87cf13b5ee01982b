"""Gives a conversation its scores. The worker and a caller's own process differ only in how they reach a judge."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from evalstore._internal import exact_json
from evalstore._internal.rows import Row
from evalstore.evaluation import heuristics
from evalstore.evaluation.judging import Material, Score, not_showing
from evalstore.evaluation.output import Output, kept_calls, storable
from evalstore.evaluation.task import Task
from evalstore.models.evaluators import JUDGE, Evaluator, pass_mark
from evalstore.models.examples import Assertion, FollowUp, ToolCall
from evalstore.models.generations import JobError
from evalstore.models.trials import KEPT_CHARACTERS, LONGEST_REASON

Result = float | JobError | None
"""A score, the reason why there is none, or None where there is no reference."""

NO_JUDGE = JobError(
    code="JUDGE_NOT_NAMED", message="The example has an llm_judge assertion. Start the run with a judgeAgent."
)


@dataclass(frozen=True, slots=True)
class Expected:
    """The references of one turn."""

    response: str | None = None
    accepted_responses: Sequence[str] = ()
    tool_calls: Sequence[ToolCall] = ()
    assertions: Sequence[Assertion] = ()


@dataclass(frozen=True, slots=True)
class References:
    """The side of an example that only evaluators get."""

    turns: Sequence[Expected]
    context: Sequence[str] = ()
    file_text: str | None = None
    """Of the expected file, which belongs to the first turn."""

    def answers(self, turn: int) -> list[str]:
        expected = self.turns[turn]
        return [expected.response or (self.file_text if turn == 0 else None) or "", *expected.accepted_responses]


def references_of(row: Row) -> References:
    def listed(stored: str | None, kind: Callable[..., Any] | None = None) -> Sequence[Any]:
        if not stored:
            return ()
        items: list[Any] = exact_json.loads(stored)
        return [kind(**item) for item in items] if kind else items

    calls, assertions = listed(row.expected_tool_calls, ToolCall), listed(row.assertions, Assertion)
    turns = [Expected(row.expected_response, listed(row.accepted_responses), calls, assertions)]
    for turn in listed(row.follow_ups, FollowUp):
        turns.append(Expected(turn.expected_response, (), turn.expected_tool_calls, turn.assertions))
    return References(turns, listed(row.reference_context))


class Check(NamedTuple):
    """The arguments of one call to a heuristic."""

    kind: str
    response: str | None
    references: Sequence[str]
    choices: Sequence[str] = ()

    def result(self) -> Result:
        try:
            return heuristics.score(self.kind, self.response, self.references, choices=self.choices)
        except heuristics.InvalidPattern as error:
            return JobError(code="EVALUATOR_INVALID_PATTERN", message=str(error))
        except TimeoutError:
            cause = "A regular expression took too long to match. Simplify it."
            return JobError(code="EVALUATOR_LIMIT_REACHED", message=cause)


@dataclass(slots=True)
class Scores:
    """The fields of a TrialResult that hold its scores."""

    scores: dict[str, float | None] = field(default_factory=dict)
    score_reasons: dict[str, str] = field(default_factory=dict)
    score_errors: dict[str, JobError] = field(default_factory=dict)

    def add(self, name: str, result: Result, reason: str | None = None) -> None:
        if isinstance(result, JobError):
            self.score_errors[name] = result
        else:
            self.scores[name] = result
        if reason:
            self.score_reasons[name] = storable(reason[:LONGEST_REASON])

    def fields(self) -> dict[str, Any]:
        notes = {"score_reasons": self.score_reasons, "score_errors": self.score_errors}
        return {"scores": self.scores} | {name: value for name, value in notes.items() if value}


RunChecks = Callable[[Sequence[Check]], Awaitable[Sequence[Result]]]
AskJudge = Callable[[Evaluator, Material, str | None], Awaitable[Score | JobError]]
"""Takes the evaluator that names the judge, what to show it, and the rubric."""


@dataclass(slots=True)
class Conversation:
    """A trial that is to be scored. It has fewer outputs than turns if the agent failed, and those turns score zero."""

    task: Task
    references: References
    outputs: Sequence[Output]

    async def score(self, evaluators: Sequence[Evaluator], run_checks: RunChecks, ask_judge: AskJudge) -> Scores:
        """Each evaluator gives the mean over the turns that it can score."""
        checks = self._checks(evaluators)
        checked = dict(zip(checks, await run_checks(list(checks.values())), strict=True))
        given = Scores()
        for evaluator in evaluators:
            results: list[Result] = []
            reasons: list[str] = []
            for turn in self._turns_for(evaluator):
                if evaluator.kind == "tool_calls":
                    made = self.outputs[turn].tool_calls if turn < len(self.outputs) else ()
                    results.append(score_tool_calls(made, self.references.turns[turn].tool_calls, evaluator.order))
                elif evaluator.may_ask_judge:
                    judge = partial(self._judge, ask_judge, evaluator, turn, reasons)
                    results.append(await self._judged(evaluator, turn, judge, checked))
                else:
                    results.append(checked[evaluator.name, turn, 0])
            given.add(evaluator.name, _unless_any_failed(results, mean), "\n".join(reasons))
        return given

    def _turns_for(self, evaluator: Evaluator) -> range:
        return range(0 if evaluator.skips_choices and self.task.choices else len(self.references.turns))

    def _checks(self, evaluators: Sequence[Evaluator]) -> dict[tuple[str, int, int], Check]:
        """All that the heuristics have to score, by evaluator, turn and place among the turn's assertions."""
        checks = {}
        for evaluator in evaluators:
            for turn in self._turns_for(evaluator):
                response = self.outputs[turn].text if turn < len(self.outputs) else None
                wanted: Sequence[tuple[str, str | None]] = [(evaluator.kind, evaluator.value)]
                if evaluator.kind == "assertions":
                    wanted = [(each.evaluator, each.value) for each in self.references.turns[turn].assertions]
                for place, (kind, value) in enumerate(wanted):
                    if kind not in (JUDGE, "tool_calls"):
                        answers = [value] if value else self.references.answers(turn)
                        checks[evaluator.name, turn, place] = Check(kind, response, answers, self.task.choices)
        return checks

    async def _judged(
        self,
        evaluator: Evaluator,
        turn: int,
        judge: Callable[[str | None], Awaitable[Result]],
        checked: dict[tuple[str, int, int], Result],
    ) -> Result:
        if evaluator.kind == JUDGE:
            return await judge(evaluator.rubric)
        assertions = self.references.turns[turn].assertions
        held = [
            await judge(each.value) if each.evaluator == JUDGE else checked[evaluator.name, turn, place]
            for place, each in enumerate(assertions)
        ]
        return _unless_any_failed(held, partial(_share_that_hold, assertions))

    async def _judge(
        self, ask: AskJudge, evaluator: Evaluator, turn: int, reasons: list[str], rubric: str | None
    ) -> Result:
        if not evaluator.judge_agent:
            return NO_JUDGE
        if turn >= len(self.outputs):
            return 0.0
        verdict = await ask(evaluator, self._material(turn), rubric)
        if isinstance(verdict, JobError):
            return verdict
        if verdict.reason:
            reasons.append(f"Turn {turn + 1}: {verdict.reason}" if self.task.follow_ups else verdict.reason)
        return verdict.value

    def _material(self, turn: int) -> Material:
        expected = self.references.turns[turn]
        known = {
            "earlier_turns": [self._exchange(earlier) for earlier in range(turn)],
            "tools": exact_json.loads(self.task.tools_json or "[]"),
            "expected_response": expected.response,
            "accepted_responses": expected.accepted_responses,
            "expected_file": None if turn else self.references.file_text,
            "expected_tool_calls": list(map(dict, expected.tool_calls)),
            "reference_context": self.references.context,
        }
        material = {name: value for name, value in known.items() if value} | self._exchange(turn)
        if any(len(output.text) > KEPT_CHARACTERS for output in self.outputs[: turn + 1]):
            return not_showing(material, f"A response beyond its first {KEPT_CHARACTERS:,} characters.")
        return material

    def _exchange(self, turn: int) -> Material:
        output = self.outputs[turn]
        asked = self.task.follow_ups[turn - 1] if turn else self.task.question + self.task.appendix
        more = {"tool_calls": list(map(dict, kept_calls(output))), "refused": output.refused, "cut_off": output.cut_off}
        said = {"task": asked, "response": output.text[:KEPT_CHARACTERS]}
        return said | {name: value for name, value in more.items() if value}


def mean(scores: Sequence[float | None]) -> float | None:
    given = [value for value in scores if value is not None]
    return sum(given) / len(given) if given else None


def score_tool_calls(made: Sequence[ToolCall], expected: Sequence[ToolCall], order: str = "any") -> float | None:
    """1 if each expected call was made, by a call of its own. None if no call is expected."""
    if not expected:
        return None
    if order != "any":
        later = iter(made)
        is_in_order = all(any(_satisfies(call, wanted) for call in later) for wanted in expected)
        return float(is_in_order and (order == "inOrder" or len(made) == len(expected)))
    unused = list(made)
    # Those that accept any arguments come last, so that none takes a call that a stricter one needs.
    for wanted in sorted(expected, key=lambda call: call.arguments is None):
        place = next((place for place, call in enumerate(unused) if _satisfies(call, wanted)), None)
        if place is None:
            return 0.0
        del unused[place]
    return 1.0


def _satisfies(call: ToolCall, wanted: ToolCall) -> bool:
    if call.name != wanted.name:
        return False
    return wanted.arguments is None or heuristics.is_same_json(call.arguments or {}, wanted.arguments)


def _share_that_hold(assertions: Sequence[Assertion], scores: Sequence[float | None]) -> float | None:
    """An assertion that had nothing to compare with, and so no score, is left out."""
    scored = [(each, value) for each, value in zip(assertions, scores, strict=True) if value is not None]
    return mean([float(value >= pass_mark(each.evaluator)) for each, value in scored])


def _unless_any_failed(results: Sequence[Result], combine: Callable[[list[float | None]], float | None]) -> Result:
    """A score of the remaining parts alone would be taken for a score of the whole."""
    scores = []
    for result in results:
        if isinstance(result, JobError):
            return result
        scores.append(result)
    return combine(scores)
