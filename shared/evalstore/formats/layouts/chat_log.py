"""Logged model calls: request and response pairs, LiteLLM's payloads, OpenAI's batch files, and plain chats."""

from collections.abc import Iterator
from typing import Any

from evalstore.formats import _chats as chats
from evalstore.formats import _json_values as json_values
from evalstore.formats._chats import Message
from evalstore.formats._reading import Record
from evalstore.formats.layouts import Draft, Layout, Source, Unreadable
from evalstore.formats.layouts import _logged as logged
from evalstore.formats.layouts._messages import messages_of
from evalstore.formats.layouts._spool import Spool

_REQUESTS = ("request", "request_body", "requestBody", "body")
_RESPONSES = ("response", "response_body", "responseBody", "completion", "output", "reply")
_QUESTIONS = ("messages", "conversation", "conversations", "input", "prompt", "question", "query")
_MEASUREMENTS = frozenset({"latency", "latency_ms", "latencyMs", "duration_ms", "response_time", "status_code"})
_IDS = frozenset({"trace_id", "traceId", "request_id", "requestId"})
_VERDICTS = frozenset({"score", "rating", "feedback", "error", "status"})
_ANSWERS = frozenset({"expected", "expected_response", "expected_output", "ideal", "reference", "ground_truth"})
_CREDENTIALS = frozenset({"headers", "extra_headers", "requester_custom_headers", "api_key", "authorization"})
_OUTCOMES = ("status_code", "status", "error", "error_str")
_CONFIRMED = "logged_response"
_FIRST_ERROR_STATUS = 400


class ChatLog(Layout):
    name = "chat-log"
    lists = frozenset({"logs", "requests"})
    # A log's `id` is often a conversation's, which many rows share.
    by_name = frozenset({"tags", "split", "metadata"})
    sources = {"prompt": "messages", "input": "messages", "tools": "tools"}  # noqa: RUF012

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._batch_requests, self._batch_results = Spool(), Spool()

    def close(self) -> None:
        self._batch_requests.close()
        self._batch_results.close()

    @classmethod
    def matches(cls, record: Record, source: Source) -> bool:
        answers = source.reading.chosen.get("expected_response")
        return answers == _CONFIRMED or _is_log(record, source) or (answers is None and _may_be_log(record, source))

    def read(self, record: Record, line: int) -> Iterator[Draft]:
        is_decided = self.source.options.layout or "expected_response" in self.source.reading.chosen
        if not is_decided and _may_be_log(record, self.source) and not _is_log(record, self.source):
            raise self.source.reading.refusal(
                "This looks like a log, and a logged reply may be wrong. Pass layout=chat-log to keep the replies as "
                f"metadata, for a person to confirm. If they are right, pass expectedField={_CONFIRMED}.",
                line,
            )
        if "custom_id" not in record or ("body" in record) == ("response" in record):
            yield self._draft(record, line)
            return
        # A batch's results come in any order, and without their requests.
        waiting = self._batch_requests if "body" in record else self._batch_results
        if (custom_id := str(record["custom_id"])) in waiting:
            raise Unreadable("An earlier line has the same custom_id.")
        waiting.add(custom_id, (record, line))

    def finish(self) -> Iterator[Draft]:
        for custom_id in self._batch_results:
            if custom_id not in self._batch_requests:
                [(_, line)] = self._batch_results[custom_id]
                raise self.source.reading.refusal(
                    "A batch's result has no prompt. Join the batch's input and output into one file.", line
                )
        for custom_id in self._batch_requests:
            [(request, line)] = self._batch_requests[custom_id]
            [(result, _)] = self._batch_results[custom_id] or [({}, 0)]
            try:
                draft = self._draft(request | result, line)
            except Unreadable as error:
                self.source.reading.problem(str(error), line, error.field)
            else:
                draft.fields["key"] = custom_id
                yield draft

    def _draft(self, record: Record, line: int) -> Draft:
        if self.source.reading.tabular:
            record = {name: self.source.parsed(value) for name, value in record.items()}
        record = self._without_credentials(record, line)
        request = _request_in(record, self.source) or record
        messages = _take_messages(request)
        settings = record["model_parameters"] if isinstance(record.get("model_parameters"), dict) else request
        tools = settings.pop("tools", None) or settings.pop("functions", None) or []
        response = next(filter(None, map(record.get, _RESPONSES)), None)
        body = response.get("body", response) if isinstance(response, dict) else response
        error = next(filter(None, map(_error_in, (record, response, body))), None)
        return Draft(logged.fields_of(messages, _replies_in(body), tools, error, self.source, line), record, line=line)

    def _without_credentials(self, value: Record, line: int) -> Record:
        kept, has_credentials = {}, False
        for name, item in value.items():
            if name.lower() in _CREDENTIALS:
                has_credentials |= bool(item)
            else:
                kept[name] = self._without_credentials(item, line) if isinstance(item, dict) else item
        if has_credentials:
            self.source.count("Left out logged headers and API keys, which a dataset's readers must not see", line)
        return kept


def _request_in(record: Record, source: Source) -> Record | None:
    for name in _REQUESTS:
        if isinstance(request := source.parsed(record.get(name)), dict):
            request = request["body"] if isinstance(request.get("body"), dict) else request
            if "messages" in request or ("model" in request and ("input" in request or "prompt" in request)):
                return request
    return None


def _is_log(record: Record, source: Source) -> bool:
    """Whether nothing but a log has this structure."""
    response = next((source.parsed(record[name]) for name in _RESPONSES if name in record), None)
    if "custom_id" in record and ("url" in record or record.keys() >= {"response", "error"}):
        return True
    if "messages" in record and ("call_type" in record or (isinstance(response, dict) and "choices" in response)):
        return _ANSWERS.isdisjoint(record)
    has_outcome = "error" in record or not record.keys().isdisjoint(_RESPONSES)
    return has_outcome and _ANSWERS.isdisjoint(record) and _request_in(record, source) is not None


def _may_be_log(record: Record, source: Source) -> bool:
    """Whether the record has a reply that would become the right answer, and what a logger writes beside one."""
    if not _ANSWERS.isdisjoint(record):
        return False
    is_measured = not _MEASUREMENTS.isdisjoint(record)
    if not (is_measured or not _IDS.isdisjoint(record) or ("model" in record and not _VERDICTS.isdisjoint(record))):
        return False
    questions = [chats.copied(source.parsed(record[name])) for name in _QUESTIONS if name in record]
    if any(chats.has_answer(chats.messages_in(question)) for question in questions):
        return True
    return is_measured and bool(questions) and not record.keys().isdisjoint(_RESPONSES)


def _take_messages(request: Record) -> list[Message]:
    name = next(filter(request.get, _QUESTIONS), None)
    if name is None:
        raise Unreadable("The logged request has no messages, input or prompt.", "prompt")
    asked = request.pop(name)
    if isinstance(asked, str) and not chats.messages_in(json_values.parse_or_keep(asked)):
        if name == "messages" and json_values.parse_or_keep(asked) is not asked:
            raise Unreadable("The logged messages must each have a role.", "input")
        asked = [{"role": "user", "content": asked}]
    # Anthropic's and OpenAI's Responses API keep the system message apart.
    system = request.pop("system", None) or request.pop("instructions", None)
    return [{"role": "system", "content": system}] * bool(system) + messages_of(asked)


def _replies_in(response: Any) -> list[Message]:
    if isinstance(response, str):
        return [{"role": "assistant", "content": response}]
    if isinstance(response, dict) and response.get("choices"):
        choice = response["choices"][0]
        return [{**(choice.get("message") or {"content": choice.get("text")}), "role": "assistant"}]
    if isinstance(response, dict):
        response = response.get("output") or [response]
    items = response if isinstance(response, list) else []
    said = (item for item in items if isinstance(item, dict) and item.get("role") == "assistant")
    return [{"role": "assistant", "content": item.get("content")} for item in said]


def _error_in(logged_part: Any) -> Any:
    if not isinstance(logged_part, dict) or logged_part.keys().isdisjoint(_OUTCOMES):
        return None
    status = str(logged_part.get("status_code") or logged_part.get("status"))
    has_failed = status in ("failure", "failed", "error") or (status.isdecimal() and int(status) >= _FIRST_ERROR_STATUS)
    return logged_part.get("error") or logged_part.get("error_str") or (f"status {status}" if has_failed else None)
