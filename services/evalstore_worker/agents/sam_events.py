"""What the events of an Agent Mesh task say: its answer, tool calls, tokens and files, and whose fault a failure is.

Agent Mesh gives no codes for its faults, so they are known by its wording. `make interop` checks that wording.
"""

import base64
import json
import re
from dataclasses import replace
from typing import Any, NamedTuple
from urllib.parse import parse_qs, unquote, urlsplit

from a2a.compat.v0_3 import types as v03
from a2a.types import Task, TaskState

from evalstore.evaluation.output import joined
from evalstore.models.agents import Agent, Usage
from evalstore.models.examples import ToolCall
from evalstore_worker.agents import a2a_messages, tools
from evalstore_worker.agents.calls import (
    BadReply,
    Fault,
    Question,
    Reply,
    Transient,
    Undeliverable,
    Unreachable,
    check_reply_size,
    quote,
)

_REQUEST_HEADER = "Request received by gateway at: "
_FILE_NOT_LOADED = re.compile(
    r"\[System Note: (The file .* could not be processed|File part ignored)|\[Error processing received part]"
)
_WANTS_CREDENTIALS = "[Agent requires input/authentication]"
_GATEWAY_ERROR = "Gateway processing error"
_TOO_MANY_STEPS = "This interaction has reached its processing limit"
_FILTERED = "The request was blocked by content safety filters"
_MODEL_IS_BUSY = ("The LLM service rate limit", "The LLM service is temporarily unavailable")
_MODEL_NOT_SET_UP = (
    "The LLM service rejected the authentication",
    "The configured LLM model was not found",
    "Access to the LLM model was denied",
    "The LLM usage budget",
)
_MODEL_FAILED = (
    "The LLM service",
    "Unable to connect to the LLM service",
    "The request to the LLM service timed out",
    "An error occurred while communicating with the LLM service",
)
_SCRATCH_TAG = "__working"
_NEVER_TEXT = ("audio/", "image/", "video/", "application/pdf", "application/zip")


class ReturnedFile(NamedTuple):
    name: str
    version: str = "latest"
    content: bytes | None = None
    """None if it has to be fetched from the gateway."""


def artifact_name(uri: str) -> str:
    return unquote(urlsplit(uri).path.rpartition("/")[2])


class TaskEvents:
    def __init__(self, agent: Agent, question: Question, message: v03.Message) -> None:
        self.has_begun = False
        self.has_ended = False
        self._agent = agent
        self._question = question
        self._sent = [part.root.text for part in message.parts if isinstance(part.root, v03.TextPart)]
        self._task = Task()
        self._metadata: dict[str, Any] = {}
        self._kept = 0
        self._model_calls = 0
        self._model_has_answered = False
        self._awaits_model = False
        self._is_cut_off = False
        self._tokens = (0, 0)
        self._thoughts: list[str] = []
        self._calls: list[ToolCall] = []
        self._call_ids: set[str] = set()
        self._last_exception = ""
        self._streamed: list[str] = []
        self._earlier_text: list[str] = []
        """What it said since its last tool call, and before its last call to its model."""
        self._returned: dict[str, ReturnedFile | None] = {}
        self._is_for_the_user: dict[str, bool] = {}

    @property
    def is_open(self) -> bool:
        return a2a_messages.is_open(self._task)

    def take(self, event: bytes) -> bool:
        """Returns whether more are to come. Raises AgentError once the task can give no answer worth having."""
        self.has_begun = True
        with a2a_messages.reading_a2a(self._agent):
            match response := json.loads(event):
                case {"result": {"kind": "status-update", "status": {"state": "input-required" | "auth-required"}}}:
                    # Agent Mesh pauses a task only for a person to sign in to one of its tools.
                    self._task.status.state, self.has_ended = TaskState.TASK_STATE_AUTH_REQUIRED, True
                case {"result": {"kind": "status-update", "status": {"message": {"parts": list(parts)}}}}:
                    for part in parts:
                        self._take_part(part)
                case {"result": {"kind": "status-update"}}:
                    pass
                case {"result": {"kind": "artifact-update"}}:
                    self._keep(len(event))
                    a2a_messages.update_task(self._task, response)
                case {"result": dict(task)}:
                    self._take_task(task)
                case {"error": str(said) | {"message": str(said)}}:
                    self._take_error(said, response)
                case _:
                    raise ValueError
        return not self.has_ended

    def returned_files(self) -> list[ReturnedFile]:
        """The files that it handed over, or if there are none, those that its model wrote."""
        if self._task.status.state != TaskState.TASK_STATE_COMPLETED:
            return []
        if self._returned:
            return [file for file in self._returned.values() if file]
        with a2a_messages.reading_a2a(self._agent):
            latest = {each["filename"]: each["version"] for each in self._metadata.get("produced_artifacts") or ()}
        return [ReturnedFile(str(name), str(latest[name])) for name in latest if self._is_for_the_user.get(name, True)]

    def reply(self, files: list[str]) -> Reply:
        """The answer, followed by the text of its files. Raises AgentError, or Transient if its model is busy."""
        status = self._task.status
        said = "".join(part.text for part in status.message.parts)
        if status.state == TaskState.TASK_STATE_FAILED:
            self._check_model(said)
            status.state = TaskState.TASK_STATE_REJECTED if said.startswith(_FILTERED) else status.state
        elif status.state == TaskState.TASK_STATE_INPUT_REQUIRED and _WANTS_CREDENTIALS in said:
            status.state = TaskState.TASK_STATE_AUTH_REQUIRED
        elif status.state == TaskState.TASK_STATE_COMPLETED:
            self._check_answer(said, has_more=bool(files or self._earlier_text or self._returned))
            if self._earlier_text or self._awaits_model:
                status.message.ClearField("parts")
                status.message.parts.add(text="".join(self._earlier_text) + said)
        with a2a_messages.reading_a2a(self._agent):
            reply = a2a_messages.reply_of(self._agent, self._question, self._task)
            return replace(
                reply,
                text="\n\n".join(filter(None, [reply.text.strip(), *files])) if files else reply.text,
                tool_calls=[*self._calls, *reply.tool_calls],
                reasoning=joined("".join(self._thoughts), reply.reasoning),
                usage=self._usage(),
                cut_off=self._is_cut_off,
            )

    def _take_task(self, task: dict[str, Any]) -> None:
        match task:
            case {"status": {"message": {"parts": list(parts)}}}:
                parts[:] = [part for part in parts if not self._take_file(part)]
        match task.pop("metadata", None):
            case dict(metadata):
                self._metadata = metadata
        a2a_messages.update_task(self._task, {"jsonrpc": "2.0", "id": None, "result": task})
        self.has_ended = True

    def _take_error(self, said: str, response: dict[str, Any]) -> None:
        self._task.status.state, self.has_ended = TaskState.TASK_STATE_FAILED, True
        has_worked = self._model_calls or said.startswith(_TOO_MANY_STEPS)
        if isinstance(response["error"], str) or said.startswith(_GATEWAY_ERROR) or not has_worked:
            cause = f"got no further than an error{quote(self._agent, said)}"
            raise Unreachable(self._agent, cause, "Check Agent Mesh's log.", fault=Fault.OTHER)
        self._task.status.message.parts.add(text=said)

    def _take_part(self, part: object) -> None:
        """The events of agents that this one hands work to come among its own, all but their text."""
        match part:
            case {"text": str(text)}:
                self._keep(len(text))
                self._streamed.append(text)
                self._model_has_answered = True
            case {"data": {"type": "llm_invocation"} as call}:
                self._model_calls, self._awaits_model = self._model_calls + 1, True
                if self._question.file and self._model_calls == 1:
                    self._check_file(call)
            case {"data": {"type": "llm_response"} as response}:
                self._take_response(response)
            case {"data": {"type": "thinking_content", "content": str(text)}}:
                self._keep(len(text))
                self._thoughts.append(text)
            case {"data": {"type": "tool_invocation_start", "tool_name": str(name)} as call}:
                self._take_call(name, call)
            case {"data": {"type": "artifact_saved", "filename": str(name)} as saved}:
                self._take_save(name, saved)
            case {"data": {"a2a_signal_type": "tool_execution_error", "error_message": str(text)}}:
                self._last_exception = text
            case _:
                self._take_file(part)

    def _take_response(self, response: dict[str, Any]) -> None:
        self._model_has_answered, self._awaits_model = True, False
        self._is_cut_off = isinstance(data := response.get("data"), dict) and data.get("interrupted") is True
        match response:
            case {"usage": {"input_tokens": int(read), "output_tokens": int(written)}}:
                self._tokens = self._tokens[0] + read, self._tokens[1] + written

    def _take_call(self, name: str, call: dict[str, Any]) -> None:
        """Agent Mesh calls tools of its own, such as `_notify_artifact_save`, in the middle of an answer."""
        if name.startswith("_"):
            self._earlier_text += self._streamed
        else:
            arguments = json.dumps(call.get("tool_args"))
            self._keep(len(arguments))
            self._calls.append(tools.call_of(name, arguments))
            self._call_ids.add(call.get("function_call_id") or name)
            self._earlier_text = []
        self._streamed = []

    def _take_save(self, name: str, saved: dict[str, Any]) -> None:
        """What a tool saves, such as the rows of a query, is a step on the way unless the agent hands it over."""
        is_step = saved.get("function_call_id") in self._call_ids or _SCRATCH_TAG in (saved.get("tags") or ())
        may_be_text = not str(saved.get("mime_type")).startswith(_NEVER_TEXT)
        self._is_for_the_user[name] = self._is_for_the_user.get(name, False) or (may_be_text and not is_step)

    def _take_file(self, part: object) -> bool:
        match part:
            case {"file": {"mimeType": str(kind)} as file} if kind.startswith(_NEVER_TEXT):
                self._returned[str(file.get("name"))] = None
            case {"file": {"bytes": str(content)} as file}:
                name = str(file.get("name"))
                self._keep(0 if name in self._returned else len(content))
                self._returned[name] = ReturnedFile(name, content=base64.b64decode(content))
            case {"file": {"uri": str(uri)}} | {"data": {"type": "deep_research_report", "uri": str(uri)}}:
                if (address := urlsplit(uri)).scheme == "artifact":
                    name = artifact_name(uri)
                    self._returned[name] = ReturnedFile(name, parse_qs(address.query).get("version", ["latest"])[0])
            case _:
                return False
        return True

    def _keep(self, size: int) -> None:
        self._kept += size
        check_reply_size(self._agent, self._kept)

    def _check_file(self, call: dict[str, Any]) -> None:
        """The file is the last part of the request. The model gets a note in its place, or nothing, if it is lost."""
        match call:
            case {"request": {"contents": [*_, {"parts": [*_, {"text": str(last)}]}]}}:
                if last == self._sent[-1]:
                    raise self.file_not_loaded("the gateway could not store it")
                if _FILE_NOT_LOADED.match(last):
                    raise self.file_not_loaded(last)

    def file_not_loaded(self, reason: str) -> Undeliverable:
        advice = "Its gateway and it need one artifact service that both can write to."
        if self._question.file and not isinstance(self._question.file.content, bytes):
            advice = (
                "Its artifact service must be the mesh bucket, with a key that can write there, and its namespace "
                "must be EVAL_MESH_NAMESPACE. Or register it with the fileDelivery inline."
            )
        return Undeliverable(self._agent, f"did not get the input file{quote(self._agent, reason)}", advice, final=True)

    def _check_answer(self, said: str, *, has_more: bool) -> None:
        """A task ends with its session's last event: if the model gave nothing, our request or a tool's result."""
        is_echo = not self._model_has_answered and (said.startswith(_REQUEST_HEADER) or said == "".join(self._sent))
        if is_echo or (self._awaits_model and not (said or has_more)):
            cause = "got no answer from its model" + (", and sent our request back" if is_echo else "")
            raise BadReply(self._agent, cause, "Check its model, and Agent Mesh's log.", fault=Fault.OTHER)
        # Without events, the note shows only if the model repeats it.
        if self._question.file and not self._model_calls and (note := _FILE_NOT_LOADED.search(said)):
            raise self.file_not_loaded(said[note.start() :])

    def _check_model(self, said: str) -> None:
        """A task also fails when its model's provider does, which says nothing about the agent."""
        cause, advice = f"could not use its model{quote(self._agent, said)}", "Check Agent Mesh's log."
        if said.startswith(_MODEL_NOT_SET_UP) or re.search("insufficient_quota|current quota", self._last_exception):
            raise Unreachable(self._agent, cause, advice, final=True)
        if said.startswith(_MODEL_IS_BUSY):
            raise Transient(Unreachable(self._agent, cause, advice, fault=Fault.OTHER), busy=True)
        if said.startswith(_MODEL_FAILED):
            raise Unreachable(self._agent, cause, advice, fault=Fault.OTHER)

    def _usage(self) -> Usage | None:
        """The task's own count leaves out the agents that it handed work to, and only a streamed task has events."""
        tokens = self._tokens
        match self._metadata:
            case {"token_usage": {"total_input_tokens": int(read), "total_output_tokens": int(written)}}:
                tokens = max(tokens, (read, written))
        return Usage(input_tokens=tokens[0], output_tokens=tokens[1]) if any(tokens) else None
