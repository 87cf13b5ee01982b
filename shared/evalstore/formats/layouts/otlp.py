"""OTLP JSON traces. A trace gives one example: the request that the user made."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, NamedTuple

from evalstore.formats._chats import Message
from evalstore.formats._reading import Record
from evalstore.formats.layouts import Draft, Layout, Source, Unreadable
from evalstore.formats.layouts import _logged as logged
from evalstore.formats.layouts._spans import Event, Exchange, attributes_of, exchange_of, value_of
from evalstore.formats.layouts._spool import Spool

# Grafana Tempo uses the older names, which come last.
_RESOURCES = ("resourceSpans", "resourceLogs", "resource_spans", "batches")
_SCOPES = ("scopeSpans", "scopeLogs", "scope_spans", "instrumentationLibrarySpans")
_USED_ATTRIBUTES = ("gen_ai.", "llm.", "input.value", "output.value", "openinference.", "traceloop.span.kind")
# A shorter one, such as a router's "yes", could be in the history by chance.
_SHORTEST_REPEATED_REPLY = 20
_ERROR_CODES = (2, "STATUS_CODE_ERROR")


@dataclass(slots=True)
class _Span:
    """A span, and the events that were logged in it. Either may come first, or alone."""

    start: int = 0
    end: int = 0
    attributes: Record = field(default_factory=dict)
    events: list[Event] = field(default_factory=list)
    error: str | None = None
    is_root: bool = False


class _Step(NamedTuple):
    span: _Span
    exchange: Exchange


@dataclass(slots=True)
class _Trace:
    line: int
    service: Any
    spans: dict[str, _Span]


class Otlp(Layout):
    name = "otlp"
    lists = frozenset(_RESOURCES)
    sources = {"prompt": "spans", "input": "spans", "tools": "spans", "key": "traceId"}  # noqa: RUF012

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        # A trace's spans may be anywhere in the file, so no example is known before its end.
        self._parts = Spool()

    def close(self) -> None:
        self._parts.close()

    @classmethod
    def matches(cls, record: Record, source: Source) -> bool:
        return any(not resource.keys().isdisjoint(_SCOPES) for resource in _listed(record, _RESOURCES) or [record])

    def read(self, record: Record, line: int) -> tuple[()]:
        if record.keys().isdisjoint((*_RESOURCES, *_SCOPES, "resource")):
            raise Unreadable("The record is not OTLP JSON: it has no resourceSpans.")
        for resource in _listed(record, _RESOURCES) or [record]:
            service = attributes_of(resource.get("resource") or {}).get("service.name")
            for scope in _listed(resource, _SCOPES):
                for written in _listed(scope, ("spans",)):
                    self._keep(written, service, line, _span_members(written))
                for written in _listed(scope, ("logRecords",)):
                    if not (event := _event(written)):
                        continue
                    if not _member(written, "traceId", "trace_id"):
                        self.source.count("Left out a logged event that belongs to no trace", line)
                        continue
                    self._keep(written, service, line, event=(int(written.get("timeUnixNano", 0)), event))
        return ()

    def _keep(
        self,
        written: Record,
        service: Any,
        line: int,
        members: tuple[Any, ...] | None = None,
        event: tuple[int, Event] | None = None,
    ) -> None:
        """Set aside a span's members, or an event that was logged in it and its time."""
        if not (trace_id := _member(written, "traceId", "trace_id")):
            raise Unreadable("A span has no traceId.")
        self._parts.add(trace_id, (line, service, _member(written, "spanId", "span_id"), members, event))

    def _trace(self, trace_id: str) -> _Trace:
        parts = self._parts[trace_id]
        spans: dict[str, _Span] = {}
        for _, _, span_id, members, timed_event in parts:
            earlier = spans.get(span_id)
            if members:
                span = spans[span_id] = _Span(*members)
                span.events[:0] = earlier.events if earlier else ()
            else:
                time, event = timed_event
                span = spans[span_id] = earlier or _Span()
                span.events.append(event)
                span.start, span.end = span.start or time, max(span.end, time)
        return _Trace(parts[0][0], parts[0][1], spans)

    def finish(self) -> Iterator[Draft]:
        has_request = False
        for trace_id in self._parts:
            trace = self._trace(trace_id)
            try:
                draft = self._draft(trace_id, trace)
            except Unreadable as error:
                raise self.source.reading.refusal(f"In trace {trace_id[:80]}: {error}", trace.line) from None
            if draft:
                has_request = True
                yield draft
            else:
                self.source.count("Left out a trace that records no message of a user's", trace.line)
        if not has_request:
            raise self.source.reading.refusal(
                "No trace records a user's message. Have the instrumentation capture message content."
            )

    def _draft(self, trace_id: str, trace: _Trace) -> Draft | None:
        spans = sorted(trace.spans.values(), key=lambda span: (span.start, -span.end, not span.is_root))
        steps = [
            _Step(span, exchange)
            for span in spans
            if (exchange := exchange_of(span.attributes, span.events)) and logged.request_end(exchange.messages)
        ]
        if not steps:
            return None
        first, last = steps[0], max(reversed(steps), key=attrgetter("span.end"))
        if first.exchange.is_model_call:
            first = self._opening_call(steps, last, trace.line) if len(steps) > 1 else first
        elif first.exchange.replies:
            last = first
        else:
            last = next((step for step in reversed(steps) if step.exchange.replies), first)
        messages, later = _before_own_replies(first, steps), last.exchange.messages
        work = later[len(messages) :] if later[: len(messages)] == messages else []
        error = next((span.error for span in spans if span.error and (span.is_root or span is last.span)), None)
        replies = [*work, *last.exchange.replies[:1]]
        fields = logged.fields_of(messages, replies, first.exchange.tools, error, self.source, trace.line)
        if first.exchange.other_input:
            self.source.count("Took the question from a larger input, kept as the metadata logged_input", trace.line)
        models = (span.attributes.get(name) for span in spans for name in ("gen_ai.request.model", "llm.model_name"))
        model = next(filter(None, models), None)
        about = {"service": trace.service, "model": model, "logged_input": first.exchange.other_input}
        fields["metadata"] |= {name: value for name, value in about.items() if value}
        return Draft({**fields, "key": trace_id}, line=trace.line)

    def _opening_call(self, steps: list[_Step], last: _Step, line: int) -> _Step:
        """The call that began the conversation which the last one ends. Others plan, route or guard."""
        ended = last.exchange.messages
        opening = next(step for step in steps if ended[: len(step.exchange.messages)] == step.exchange.messages)
        if opening is not steps[0]:
            self.source.count("Chose a trace's request among model calls that ask different things; check it", line)
        return steps[0] if opening is last else opening


def _before_own_replies(call: _Step, steps: list[_Step]) -> list[Message]:
    """The call's messages up to one that repeats a reply from earlier in the trace, such as the agent's plan."""
    if len(steps) == 1 and call.span.end > call.span.start:
        return call.exchange.messages
    earlier = (reply for step in steps if step.span.end <= call.span.start for reply in step.exchange.replies)
    said = [text for reply in earlier if len(text := str(reply["content"])) >= _SHORTEST_REPEATED_REPLY]
    messages = call.exchange.messages
    for position, message in enumerate(messages):
        is_repeated = message["role"] == "assistant" and any(text in str(message["content"]) for text in said)
        if is_repeated and logged.request_end(messages[:position]):
            return messages[:position]
    return messages


def _span_members(written: Record) -> tuple[Any, ...]:
    """Those of a `_Span`, in its order. A tuple is several times quicker to set aside."""
    attributes, status, error = attributes_of(written), written.get("status") or {}, None
    if status.get("code") in _ERROR_CODES or "error.type" in attributes:
        error = status.get("message") or attributes.get("error.type") or "error"
    return (
        int(_member(written, "startTimeUnixNano", "start_time_unix_nano") or 0),
        int(_member(written, "endTimeUnixNano", "end_time_unix_nano") or 0),
        {name: value for name, value in attributes.items() if name.startswith(_USED_ATTRIBUTES)},
        list(filter(None, map(_event, written.get("events") or ()))),
        error,
        not _member(written, "parentSpanId", "parent_span_id"),
    )


def _event(written: Record) -> Event | None:
    attributes = attributes_of(written)
    name = _member(written, "name", "eventName") or attributes.get("event.name") or ""
    body = value_of(written.get("body"))
    return (name, attributes | (body if isinstance(body, dict) else {})) if name.startswith("gen_ai.") else None


def _member(written: Record, name: str, other_spelling: str) -> Any:
    return written.get(name) or written.get(other_spelling) or None


def _listed(holder: Record, names: tuple[str, ...]) -> list[Record]:
    found = []
    for name in names:
        if name in holder and isinstance(items := holder[name], list):
            for item in items:
                if isinstance(item, dict):
                    found.append(item)
    return found
