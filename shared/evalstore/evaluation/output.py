"""What an agent answered, and the record of a conversation, cut to what a result can carry."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from evalstore._internal import exact_json
from evalstore._internal.rows import Row
from evalstore.evaluation.task import Task, task_of
from evalstore.models.agents import Usage
from evalstore.models.evaluators import Evaluator
from evalstore.models.examples import ToolCall
from evalstore.models.trials import (
    KEPT_CHARACTERS,
    TRANSCRIPT_CHARACTERS,
    LaterAnswer,
    TranscriptMessage,
    Trial,
    TrialResult,
)

_OPENING = re.compile(r"^[ \t]*+<(think|thinking|reasoning)>", re.MULTILINE)
_UNQUOTED_CLOSING = re.compile(r"(?<![`'\"])</think>")
# Each block costs a pass over the reply.
_MOST_BLOCKS = 100
_NO_RESULT = "The call was received. Its result is not available."
_SHOWN_JSON = (
    *("tags", "metadata", "input", "context", "choices", "tools"),
    *("accepted_responses", "expected_tool_calls", "reference_context", "assertions"),
)


@dataclass(frozen=True, slots=True)
class Output:
    """An agent's answer in one turn."""

    text: str = ""
    """The answer."""
    tool_calls: Sequence[ToolCall] = ()
    """The calls that the agent made, each with a `name` and `arguments`."""
    usage: Usage | None = None
    """Its `input_tokens` and `output_tokens`."""
    reasoning: str = ""
    """What the agent thought before it answered. It is kept, and not scored."""
    cut_off: bool = False
    """True if the answer ended at the model's limit on tokens."""
    refused: bool = False
    """True if the model refused to answer."""


def answer_fields(outputs: Sequence[Output]) -> dict[str, Any]:
    """The fields of a TrialResult that hold a conversation's answers."""
    if not outputs:
        return {}
    fields: dict[str, Any] = {"response": (first := outputs[0]).text[:KEPT_CHARACTERS]}
    if len(first.text) > KEPT_CHARACTERS:
        fields["response_truncated"] = True
    if first.tool_calls:
        fields["tool_calls"] = kept_calls(first)
    if later := outputs[1:]:
        fields["follow_ups"] = [_later_answer(output, TRANSCRIPT_CHARACTERS // len(later)) for output in later]
    for output in outputs:
        if output.reasoning:
            thoughts = joined(fields.get("reasoning") or "", output.reasoning)
            fields["reasoning"] = storable(thoughts[:TRANSCRIPT_CHARACTERS]) or None
        if output.usage:
            fields["usage"] = _sum(fields["usage"], output.usage) if "usage" in fields else output.usage
        if output.cut_off:
            fields["cut_off"] = True
        if output.refused:
            fields["refused"] = True
    return fields


def outputs_of(result: TrialResult) -> list[Output]:
    """The answers that a result holds, to be scored again."""
    if result.response is None:
        return []
    first = Output(result.response, result.tool_calls, cut_off=result.cut_off, refused=result.refused)
    return [first, *(Output(later.response, later.tool_calls) for later in result.follow_ups)]


def transcript_of(task: Task, outputs: Sequence[Output]) -> list[TranscriptMessage]:
    """The last question has no answer if the agent failed on it."""
    return fitted_transcript(list(_said(task, outputs)))


def fitted_transcript(said: Sequence[tuple[str, str, Sequence[ToolCall]]]) -> list[TranscriptMessage]:
    """Each message is a role, a text and tool calls, and is cut to an equal share of what a transcript holds."""
    share = TRANSCRIPT_CHARACTERS // len(said)
    messages = []
    for role, text, calls in said:
        kept = _fitting(calls, share)
        is_cut = len(text) > share or len(kept) < len(calls)
        messages.append(TranscriptMessage(role=role, content=text[:share], tool_calls=kept, truncated=is_cut))
    return messages


def trial_of(example: Row, result: TrialResult, evaluators: Sequence[Evaluator], **more: Any) -> Trial:
    """`more` has the fields that neither the example nor the result gives."""
    task, outputs = task_of(example), outputs_of(result)
    was_asked = result.measured or outputs
    shown = {
        "sequence_number": example.sequence_number,
        "key": example.key,
        "split": example.split,
        "prompt": example.prompt,
        "expected_response": example.expected_response,
        **{name: exact_json.loads(stored) for name in _SHOWN_JSON if (stored := getattr(example, name))},
        "follow_ups": exact_json.loads(example.follow_ups or "[]"),
        "follow_up_answers": result.follow_ups,
        "status": "failed" if result.error else "succeeded",
        "transcript": result.transcript or (transcript_of(task, outputs) if was_asked else []),
        "scores": {each.name: result.scores.get(each.name) for each in evaluators},
        "score_reasons": result.score_reasons or {},
        "score_errors": result.score_errors or {},
        "judge_reason": judge_reason_of(result, evaluators),
    }
    return Trial.model_validate(vars(result) | shown | more)


def judge_reason_of(result: TrialResult, evaluators: Sequence[Evaluator]) -> str | None:
    reasons = result.score_reasons or {}
    return next((reasons[each.name] for each in evaluators if each.name in reasons and each.may_ask_judge), None)


def as_messages(text: str, tool_calls: Sequence[ToolCall], turn: int) -> list[dict[str, Any]]:
    """An answer as a chat API takes it back. Each call gets a result, since the API refuses one that has none."""
    calls = [
        {
            # Some servers take only ids of nine letters or digits.
            "id": f"t{turn:03}c{place:04}",
            "type": "function",
            "function": {"name": call.name, "arguments": exact_json.dumps(call.arguments or {})},
        }
        for place, call in enumerate(tool_calls)
    ]
    results = [{"role": "tool", "tool_call_id": call["id"], "content": _NO_RESULT} for call in calls]
    return [{"role": "assistant", "content": text} | ({"tool_calls": calls} if calls else {}), *results]


def kept_calls(output: Output) -> list[ToolCall]:
    return _fitting(output.tool_calls, TRANSCRIPT_CHARACTERS)


def storable(text: str) -> str:
    """Replace each NUL or half of a surrogate pair, which an agent's JSON can spell and PostgreSQL cannot hold."""
    if not text.isascii():
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text.replace("\0", "\ufffd")


def split_reasoning(text: str) -> tuple[str, str]:
    """The answer, and the reasoning that a model wrote in tags.

    An answer that only mentions a tag, in a line or a code block, is left whole.
    """
    if "<" not in text:
        return text, ""
    answer, thoughts = "", []
    # Some chat templates end the prompt with the opening tag, so that the reply has only the closing one.
    closing = _UNQUOTED_CLOSING.search(text)
    if closing and "<think>" not in (before := text[: closing.start()]) and not _is_in_code(before):
        thoughts, text = [before], text[closing.end() :]
    while (opening := _OPENING.search(text)) and not _is_in_code(before := answer + text[: opening.start()]):
        thought, is_closed, rest = text[opening.end() :].partition(f"</{opening[1]}>")
        if before.strip() and not is_closed:
            break
        answer, text = before, rest
        thoughts.append(thought)
        if len(thoughts) == _MOST_BLOCKS:
            break
    return ((answer + text).strip() if thoughts else text), joined(*thoughts)


def joined(*thoughts: str) -> str:
    return "\n\n".join(filter(None, map(str.strip, thoughts)))


def _is_in_code(before: str) -> bool:
    return before.count("```") % 2 == 1 or before.lstrip().startswith(('{"', '["', "{\n"))


def _sum(first: Usage, second: Usage) -> Usage:
    return Usage(
        input_tokens=first.input_tokens + second.input_tokens, output_tokens=first.output_tokens + second.output_tokens
    )


def _later_answer(output: Output, room: int) -> LaterAnswer:
    kept = _fitting(output.tool_calls, room)
    is_cut = len(output.text) > room or len(kept) < len(output.tool_calls)
    return LaterAnswer(response=output.text[:room], tool_calls=kept, truncated=is_cut)


def _said(task: Task, outputs: Sequence[Output]) -> Iterator[tuple[str, str, Sequence[ToolCall]]]:
    *earlier, last = task.chat or [{"role": "user", "content": task.question}]
    for message in earlier:
        yield str(message["role"]), _text_of(message), ()
    yield str(last["role"]), _text_of(last) + task.appendix, ()
    for turn, output in enumerate(outputs):
        yield "assistant", output.text, output.tool_calls
        if turn < len(task.follow_ups):
            yield "user", task.follow_ups[turn], ()


def _text_of(message: dict[str, Any]) -> str:
    said = {name: value for name, value in message.items() if name != "role"}
    content = said.get("content")
    return content if isinstance(content, str) and len(said) == 1 else exact_json.dumps(said)


def _fitting(calls: Sequence[ToolCall], room: int) -> list[ToolCall]:
    return [call for call in calls if (room := room - len(call.model_dump_json().encode())) >= 0]
