"""Turns a sample of an Inspect log into a trial's result."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from evalstore._internal import exact_json
from evalstore._internal.extras import needs_extra
from evalstore.errors import Invalid
from evalstore.evaluation.output import Output, answer_fields, fitted_transcript, joined, split_reasoning, storable
from evalstore.models.agents import Usage
from evalstore.models.examples import ToolCall
from evalstore.models.generations import JobError
from evalstore.models.trials import LONGEST_REASON

with needs_extra("inspect"):
    from inspect_ai.event import ErrorEvent, Event, ModelEvent, SpanBeginEvent
    from inspect_ai.log import EvalSample
    from inspect_ai.model import ChatMessage, ChatMessageAssistant, ChatMessageTool, ContentReasoning
    from inspect_ai.scorer import Score

_LETTERS = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
_SCORER_FAULTS = ("grader_failed", "scoring_failed")
_NOT_IN_A_NAME = re.compile(r"^\W|[^\w./-]")
_DEEPEST_ARGUMENTS = 32
_LONGEST_ERROR = 4_000


class LoggedScore(NamedTuple):
    scorer: str
    name: str
    """The scorer's, and for a dict of values also the key."""
    value: object
    reason: str | None
    fault: JobError | None
    """Why the scorer could not tell, if it said so."""

    @property
    def is_missing(self) -> bool:
        return self.value is None or (isinstance(self.value, float) and math.isnan(self.value))

    def number(self, sample: str) -> float:
        """As Inspect reads a value, except that it gives 0 for one that it does not understand."""
        value = self.value
        if isinstance(value, str):
            value = _LETTERS.get(value, _WORDS.get(value.lower(), value))
        with suppress(ValueError, OverflowError):
            if isinstance(value, str | int | float) and 0 <= float(value) <= 1:
                return float(value)
        raise Invalid(
            f"{sample} has the score {self.value!r:.100} from {self.name}, and a score is a number from 0 to 1, a "
            "bool, or C, P, I or N. Scale it, or name the scores to keep with `scores` or --score."
        )


def evaluator_name(name: str) -> str:
    return _NOT_IN_A_NAME.sub("_", name)[:100]


def scores_of(sample: EvalSample) -> Iterator[LoggedScore]:
    for scorer, score in (sample.scores or {}).items():
        reason = storable(score.explanation or "")[:LONGEST_REASON] or None
        values = score.value if isinstance(score.value, dict) else {None: score.value}
        for key, value in values.items():
            name = scorer if key is None else f"{scorer}/{key}"
            yield LoggedScore(scorer, name, value, reason, _fault_of(score, reason))


def outcome_of(sample: EvalSample) -> tuple[dict[str, Any], JobError | None]:
    """The fields of the result, without its scores, and the error of a scorer that raised."""
    solving, scoring = _phases(sample.events)
    fields = answer_fields([_output(sample, solving)])
    if sample.messages:
        fields["transcript"] = fitted_transcript([_said(message) for message in sample.messages])
    if sample.working_time is not None:
        fields["latency_ms"] = round(_seconds_solving(sample, solving, scoring) * 1000, 1)
    if sample.invalidation:
        cause = f"The sample was invalidated in Inspect. {sample.invalidation.reason or ''}"
        return fields | {"error": _error("NOT_MEASURED", cause), "measured": False}, None
    if not sample.error:
        return fields, None

    said = f"{sample.error.message[: _LONGEST_ERROR // 2]}\n{sample.error.traceback[-_LONGEST_ERROR // 2 :]}"
    if scoring and not any(isinstance(event, ErrorEvent) for event in solving):
        return fields, _error("EVALUATOR_FAILED", said)
    if not fields["response"]:
        del fields["response"]
    if _is_agents_fault(sample.error.message, solving):
        return fields | {"error": _error("AGENT_FAILED", said)}, None
    return fields | {"error": _error("NOT_MEASURED", said), "measured": False}, None


def _phases(events: list[Event]) -> tuple[list[Event], list[Event]]:
    """The events of the solvers, and those from the first scorer on. The sample's setup is in neither."""
    starts = {
        event.name: place
        for place, event in reversed(list(enumerate(events)))
        if isinstance(event, SpanBeginEvent) and event.type == event.name and event.name in ("solvers", "scorers")
    }
    end = starts.get("scorers", len(events))
    return events[starts.get("solvers", end) : end], events[end:]


def _is_agents_fault(message: str, solving: list[Event]) -> bool:
    """It is not if the setup or the sandbox failed, the eval was cancelled, or the model's provider gave an error."""
    if not solving or message.startswith(("CancelledError", "Cancelled", "SandboxUnavailableError")):
        return False
    calls = [event for event in solving if isinstance(event, ModelEvent)]
    return message.startswith("ModelRefusalError") or not (calls and (calls[-1].error or calls[-1].pending))


def _seconds_solving(sample: EvalSample, solving: list[Event], scoring: list[Event]) -> float:
    """Inspect's working time leaves out waits for a rate limit, but has the scorers' time in it."""
    if solving and scoring:
        return max(0, scoring[0].working_start - solving[0].working_start)
    return max(0, sample.working_time or 0)


def _output(sample: EvalSample, solving: list[Event]) -> Output:
    answers = [each for each in sample.messages if isinstance(each, ChatMessageAssistant) and each.source != "input"]
    parts = [part for each in answers if not isinstance(each.content, str) for part in each.content]
    thoughts = [(p.summary or "") if p.redacted else p.reasoning for p in parts if isinstance(p, ContentReasoning)]
    text, in_tags = split_reasoning(storable(sample.output.completion))
    stop = sample.output.stop_reason if sample.output.choices else None
    return Output(
        text,
        tool_calls=[call for each in answers for call in _calls(each)],
        usage=_usage(solving),
        reasoning=joined(*thoughts, in_tags),
        cut_off=sample.limit is not None or stop in ("max_tokens", "model_length"),
        refused=stop == "content_filter",
    )


def _usage(solving: list[Event]) -> Usage | None:
    """The sample's own total has a grader's tokens in it. Inspect counts cached input apart from the rest."""
    counts = [event.output.usage for event in solving if isinstance(event, ModelEvent) and event.output.usage]
    if not counts:
        return None
    read = sum(n.input_tokens + (n.input_tokens_cache_read or 0) + (n.input_tokens_cache_write or 0) for n in counts)
    return Usage(input_tokens=read, output_tokens=sum(count.output_tokens for count in counts))


def _said(message: ChatMessage) -> tuple[str, str, list[ToolCall]]:
    failure = message.error.message if isinstance(message, ChatMessageTool) and message.error else ""
    calls = _calls(message) if isinstance(message, ChatMessageAssistant) else []
    return message.role, storable(message.text or failure), calls


def _calls(message: ChatMessageAssistant) -> list[ToolCall]:
    calls = []
    for call in message.tool_calls or ():
        name, arguments = storable(call.function).strip() or "unnamed", None
        # A model can write arguments that cannot be stored. The call is then kept without them.
        with suppress(ValueError):
            exact_json.check_storable(call.arguments, _DEEPEST_ARGUMENTS)
            arguments = call.arguments
        calls.append(ToolCall(name=name, arguments=arguments))
    return calls


def _fault_of(score: Score, reason: str | None) -> JobError | None:
    return _error("EVALUATOR_FAILED", f"{score.reason}. {reason or ''}") if score.reason in _SCORER_FAULTS else None


def _error(code: str, message: str) -> JobError:
    return JobError(code=code, message=storable(message[:_LONGEST_ERROR]).strip())
