"""A2A's messages and tasks, the same over HTTP, over the mesh and through Agent Mesh's gateway."""

import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from a2a.compat.v0_3 import conversions
from a2a.compat.v0_3 import types as v03
from a2a.types import Message, Part, Role, Task, TaskState
from a2a.utils.errors import (
    A2AError,
    ContentTypeNotSupportedError,
    MethodNotFoundError,
    TaskNotFoundError,
    VersionNotSupportedError,
)
from google.protobuf.json_format import MessageToDict, ParseError
from google.protobuf.message import DecodeError
from pydantic import ValidationError

from evalstore._internal import exact_json
from evalstore.evaluation.output import joined, split_reasoning
from evalstore.models.agents import Agent
from evalstore_worker.agents import tools
from evalstore_worker.agents.calls import BadReply, Fault, Question, Reply, Undeliverable, Unreachable, quote

MALFORMED = (ValueError, TypeError, KeyError, OverflowError, RecursionError, ParseError, DecodeError)
"""What a2a-sdk and protobuf raise for JSON that they cannot take."""

_WORKING = (TaskState.TASK_STATE_UNSPECIFIED, TaskState.TASK_STATE_SUBMITTED, TaskState.TASK_STATE_WORKING)
_ASKING_BACK = TaskState.TASK_STATE_INPUT_REQUIRED
_REFUSING = TaskState.TASK_STATE_REJECTED
_WAITING_FOR_US = (_ASKING_BACK, TaskState.TASK_STATE_AUTH_REQUIRED)
_LARGEST_EXACT_FLOAT = 2**53


def message_of(question: Question) -> Message:
    message = Message(message_id=str(uuid.uuid4()), role=Role.ROLE_USER, parts=[Part(text=question.text)])
    if question.earlier:
        _, last = question.earlier[-1]
        message.context_id, message.task_id = last.context_id, last.waiting_task_id
        if not last.context_id:
            return _with_history(question)
    if question.metadata:
        message.metadata.update(question.metadata)
    if question.appendix:
        message.parts.add(text=question.appendix)
    if question.tools and not question.earlier:
        message.parts.add(text=tools.as_text(question.tools))
    if file := question.file:
        part = message.parts.add(filename=file.name, media_type=file.media_type)
        if isinstance(file.content, bytes):
            part.raw = file.content
        else:
            # Agent Mesh's artifact tools look for the file in the conversation's own session.
            part.url, message.context_id = file.content.uri, file.content.id.hex
    return message


def session_message_of(question: Question) -> v03.Message:
    """The message in A2A 0.3, for an agent that takes its session from the caller."""
    message = conversions.to_compat_message(message_of(question))
    message.context_id = message.context_id or uuid.uuid4().hex
    return message


def _with_history(question: Question) -> Message:
    """An agent that names no context keeps no conversation, so it is sent all of it again."""
    message = message_of(question.earlier[0][0])
    later = [*(asked for asked, _ in question.earlier[1:]), question]
    for (_, reply), asked in zip(question.earlier, later, strict=True):
        message.parts.add(text=f"\n\nYou answered:\n{reply.text}\n\nThe user then said:\n{asked.text}")
    return message


def update_task(task: Task, response: dict[str, Any]) -> None:
    """Bring the task up to date with one JSON-RPC response in A2A 0.3."""
    if "result" not in response or response["result"] is None:
        raise A2AError(str(response["error"]["message"]))
    drop_timestamp(response)
    match v03.SendStreamingMessageSuccessResponse.model_validate(response).result:
        case v03.Task() as whole:
            latest = conversions.to_core_task(whole)
            # The final task need not repeat the artifacts that were streamed before it.
            latest.artifacts.extend([] if latest.artifacts else task.artifacts)
            task.CopyFrom(latest)
        case v03.Message() as message:
            task.status.state = TaskState.TASK_STATE_COMPLETED
            task.status.message.CopyFrom(conversions.to_core_message(message))
        case v03.TaskStatusUpdateEvent() as event:
            task.id = event.task_id
            task.status.CopyFrom(conversions.to_core_task_status(event.status))
        case v03.TaskArtifactUpdateEvent() as event:
            _add_artifact(task, event)


def _add_artifact(task: Task, event: v03.TaskArtifactUpdateEvent) -> None:
    sent = conversions.to_core_artifact(event.artifact)
    held = next((artifact for artifact in task.artifacts if artifact.artifact_id == sent.artifact_id), None)
    if held is None:
        task.artifacts.append(sent)
    elif event.append:
        held.parts.extend(sent.parts)
    else:
        held.CopyFrom(sent)


def is_working(task: Task) -> bool:
    return task.status.state in _WORKING


def is_open(task: Task) -> bool:
    """True while the agent holds on to the task, so that leaving it calls for cancelling it."""
    return task.status.state in _WORKING + _WAITING_FOR_US


def reply_of(agent: Agent, question: Question, reply: Message | Task) -> Reply:
    """What the agent answered. Raises AgentError for a task that stopped short of completing."""
    context_id = reply.context_id or (question.earlier[-1][1].context_id if question.earlier else "")
    state = reply.status.state if isinstance(reply, Task) else TaskState.TASK_STATE_COMPLETED
    if isinstance(reply, Message):
        text, thoughts, task_id = _text_of(reply.parts), _thoughts_in(reply.parts), ""
    elif state == TaskState.TASK_STATE_COMPLETED or (question.is_scored and state in (_ASKING_BACK, _REFUSING)):
        text, thoughts = _task_text(question, reply), _task_thoughts(reply)
        task_id = reply.id if question.has_follow_up and state == _ASKING_BACK else ""
    else:
        raise _failure(agent, state, quote(agent, _text_of(reply.status.message.parts)))
    text, tagged = split_reasoning(text) if question.is_scored else (text, "")
    calls = tools.calls_in(text, question.tools)
    return Reply(text, calls, context_id, task_id, reasoning=joined(thoughts, tagged), refused=state == _REFUSING)


def _task_text(question: Question, task: Task) -> str:
    sections = [_text_of(artifact.parts) for artifact in task.artifacts]
    # The status of a task that stopped short is its question or its refusal, and no closing remark.
    if not (question.result_only and any(sections) and task.status.state == TaskState.TASK_STATE_COMPLETED):
        sections.append(_text_of(task.status.message.parts))
    if not any(sections):
        sections = [_text_of(said.parts) for said in task.history if said.role == Role.ROLE_AGENT][-1:]
    return "\n".join(filter(None, dict.fromkeys(sections)))


def _task_thoughts(task: Task) -> str:
    said = [message for message in task.history if message.role == Role.ROLE_AGENT]
    groups = [*(message.parts for message in said), *(each.parts for each in task.artifacts), task.status.message.parts]
    return joined(*dict.fromkeys(map(_thoughts_in, groups)))


def _thoughts_in(parts: Iterable[Part]) -> str:
    return "".join(part.text for part in parts if _is_thought(part))


def _is_thought(part: Part) -> bool:
    """Google's Agent Development Kit sends a model's reasoning as text parts with this mark."""
    return "adk_thought" in part.metadata and part.metadata["adk_thought"] is True


def is_task_not_found(error: Exception) -> bool:
    """a2a-sdk's server for A2A 0.3 reports it as an internal error, so that only the message tells."""
    return isinstance(error, TaskNotFoundError) or (isinstance(error, A2AError) and error.message == "Task not found")


@contextmanager
def reading_a2a(agent: Agent) -> Iterator[None]:
    """Turn what a2a-sdk raises for an error reply, or a malformed one, into AgentError."""
    try:
        yield
    except A2AError as error:
        cause = f"answered with an error{quote(agent, str(error.message))}"
        if isinstance(error, ContentTypeNotSupportedError):
            raise Undeliverable(agent, cause, "Attach a type of file that it takes.", final=True) from None
        if isinstance(error, MethodNotFoundError | VersionNotSupportedError):
            raise Unreachable(agent, cause, "Check that its card names the right version of A2A.", final=True) from None
        if is_task_not_found(error):
            raise Unreachable(agent, cause, "Have its replicas share one task store.", fault=Fault.OTHER) from None
        raise BadReply(agent, cause, "Check its log, and try again.") from None
    except MALFORMED as error:
        fault = quote(agent, _first_fault(error)) if isinstance(error, ValidationError) else ""
        raise BadReply(agent, f"sent a reply that is not valid A2A{fault}", "Check its protocol.") from None


def drop_timestamp(response: Any) -> bool:
    """Remove the status's timestamp from a JSON-RPC response, and return whether it had one.

    A2A 0.3 allows a time without a zone, which a2a-sdk refuses.
    """
    match response:
        case {"result": {"status": {"timestamp": str()} as status}}:
            del status["timestamp"]
            return True
    return False


def _first_fault(error: ValidationError) -> str:
    """The first fault in a reply. Those that come from trying it as another `kind` of reply are passed over."""
    faults = error.errors()
    other_kinds = [fault["loc"][:-1] for fault in faults if fault["loc"][-1:] == ("kind",)]
    for fault in faults:
        if fault["loc"] and not any(fault["loc"][: len(place)] == place for place in other_kinds):
            return f"{fault['loc'][-1]}: {fault['msg']}"
    return ""


def _failure(agent: Agent, state: TaskState, said: str) -> BadReply | Unreachable:
    match state:
        case TaskState.TASK_STATE_AUTH_REQUIRED:
            return Unreachable(agent, f"asked for credentials{said}", "Check its keyEnv.", final=True)
        case TaskState.TASK_STATE_REJECTED:
            return BadReply(agent, f"rejected the task{said}", "Use an agent that takes it.", final=True)
        case TaskState.TASK_STATE_INPUT_REQUIRED:
            return BadReply(agent, f"asked for more input{said}", "It must answer in one turn.")
        case TaskState.TASK_STATE_CANCELED:
            return BadReply(agent, f"cancelled the task{said}", "Check its log, and try again.")
        case _:
            return BadReply(agent, f"failed the task{said}", "Check its log, and try again.")


def _text_of(parts: Iterable[Part]) -> str:
    # Nothing goes between parts: an agent that streams may split its text anywhere.
    return "".join(_part_text(part) for part in parts if not _is_thought(part))


def _part_text(part: Part) -> str:
    if part.HasField("data"):
        return exact_json.dumps(_with_integers(MessageToDict(part.data)))
    if part.HasField("raw") and part.media_type.startswith(("text/", "application/json")):
        with suppress(UnicodeDecodeError):  # It is then passed over, like any binary file.
            return part.raw.decode()
    return part.text


def _with_integers(value: Any) -> Any:
    """Protobuf holds every number as a float, which would turn the answer 3 into 3.0."""
    if isinstance(value, dict):
        return {name: _with_integers(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_with_integers(item) for item in value]
    if isinstance(value, float) and value.is_integer() and abs(value) < _LARGEST_EXACT_FLOAT:
        return int(value)
    return value
