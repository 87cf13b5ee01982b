"""The logs and traces here are model-written."""

import json
import tracemalloc

import pytest

from evalstore.errors import ImportInvalid
from evalstore.formats import ExampleFile
from evalstore.formats.layouts import registry
from evalstore.models.examples import Example
from evalstore.models.imports import ReadOptions

ASK, REPLY = "Where is my parcel?", "It left the depot this morning."
USER, ASSISTANT = {"role": "user", "content": ASK}, {"role": "assistant", "content": REPLY}
COMPLETION = {"choices": [{"message": ASSISTANT}]}
CHAT = {"messages": [USER, ASSISTANT], "model": "m", "score": 0, "latency": 1.2}
BATCH_REQUEST = {"custom_id": "a", "method": "POST", "url": "/v1/chat/completions", "body": {"messages": [USER]}}
BATCH_RESULT = {"custom_id": "a", "response": {"status_code": 200, "body": COMPLETION}, "error": None}


@pytest.fixture
def imported(tmp_path):
    def read(*records, **options):
        path = tmp_path / "log.jsonl"
        path.write_text("".join(f"{json.dumps(record)}\n" for record in records))
        file = ExampleFile(path, ReadOptions(**options))
        examples = [Example.from_row(row) for _, row in file]
        return examples, file.report

    return read


def typed(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": attributes(value)}}
    return {"arrayValue": {"values": list(map(typed, value))}} if isinstance(value, list) else {"stringValue": value}


def attributes(values):
    return [{"key": key, "value": typed(value)} for key, value in values.items()]


def span(values, start=1, end=9, trace="t1", **more):
    times = {"startTimeUnixNano": str(start), "endTimeUnixNano": str(end)}
    return {"traceId": trace, "spanId": f"s{start}", "attributes": attributes(values), **times, **more}


def export(*spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": list(spans)}]}]}


def parts(*messages):
    return [{"role": each["role"], "parts": [{"type": "text", "content": each["content"]}]} for each in messages]


def call(messages, reply):
    return {"gen_ai.input.messages": json.dumps(parts(*messages)), "gen_ai.output.messages": json.dumps(parts(reply))}


def numbered(name, message):
    return {f"{name}.{member}": value for member, value in message.items()}


EVENTS = {"gen_ai.user.message": {"content": ASK}, "gen_ai.choice": {"message": {"content": REPLY}}}
SPAN_EVENTS = [{"name": name, "attributes": attributes(body)} for name, body in EVENTS.items()]
LOG_RECORDS = [
    {"traceId": "t1", "spanId": "s", "eventName": name, "body": typed(body)} for name, body in EVENTS.items()
]
LOGS = {
    "pair": [{"request": {"model": "m", "messages": [USER]}, "response": COMPLETION}],
    "responses": [{"request": {"model": "m", "input": ASK}, "response": {"output": [ASSISTANT]}}],
    "litellm": [{"call_type": "completion", "status": "success", "messages": [USER], "response": COMPLETION}],
    "batch": [BATCH_RESULT, BATCH_REQUEST],
    "genai": [export(span(call([USER], ASSISTANT)))],
    "structured": [export(span({"gen_ai.input.messages": parts(USER), "gen_ai.output.messages": parts(ASSISTANT)}))],
    "indexed": [export(span(numbered("gen_ai.prompt.0", USER) | numbered("gen_ai.completion.0", ASSISTANT)))],
    "span events": [export(span({}, events=SPAN_EVENTS))],
    "log events": [{"resourceLogs": [{"scopeLogs": [{"logRecords": LOG_RECORDS}]}]}],
    "openinference": [
        export(
            span(numbered("llm.input_messages.0.message", USER) | numbered("llm.output_messages.0.message", ASSISTANT))
        )
    ],
}


@pytest.mark.parametrize("records", LOGS.values(), ids=LOGS)
def test_a_logged_reply_is_only_metadata(imported, records):
    (example,), report = imported(*records)

    assert (example.prompt, example.input, example.expected_response) == (ASK, None, None)
    assert example.metadata["logged_response"] == REPLY
    assert report.layout in ("chat-log", "otlp")
    assert any("logged_response" in warning for warning in report.warnings)


@pytest.mark.parametrize("record", [CHAT, {"prompt": ASK, "response": REPLY, "latency_ms": 80}])
def test_what_may_be_a_log_is_refused_until_the_user_says_what_its_replies_are(imported, record):
    with pytest.raises(ImportInvalid, match=r"layout=chat-log.*expectedField=logged_response"):
        imported(record)

    assert imported(record, layout="chat-log")[0][0].expected_response is None
    assert imported(record, expected_field="logged_response")[0][0].expected_response == REPLY


def test_a_logged_failure_is_not_an_answer_even_when_the_replies_are_confirmed(imported):
    failures = [CHAT | {"status_code": 500}, CHAT | {"error": "Timed out"}]

    for records in ([CHAT, *failures], [*failures, CHAT]):
        examples, _ = imported(*records, expected_field="logged_response")
        assert [example.expected_response for example in examples] == [REPLY if r is CHAT else None for r in records]
        assert ["logged_error" in example.metadata for example in examples] == [r is not CHAT for r in records]


def test_the_agents_own_steps_and_a_logs_credentials_stay_out_of_the_task(imported):
    steps = [{"role": "assistant", "tool_calls": [{"id": "1"}]}, {"role": "tool", "content": "At the depot"}]
    tools = [{"type": "function", "function": {"name": "track"}}]
    request = {"messages": [USER, *steps], "tools": tools, "headers": {"Authorization": "Bearer made-up"}}

    (example,), report = imported({"request": request, "response": COMPLETION})

    assert (example.prompt, example.input, example.tools[0].name) == (ASK, None, "track")
    assert example.metadata["logged_steps"] == [*steps, ASSISTANT]
    assert "made-up" not in example.model_dump_json()
    assert any("headers" in warning for warning in report.warnings)


def test_a_batchs_results_alone_are_refused(imported):
    with pytest.raises(ImportInvalid, match="Join the batch's input and output"):
        imported(BATCH_RESULT)


def test_a_trace_gives_the_users_request_and_not_its_inner_calls(imported):
    inner = span(call([{"role": "user", "content": f"Depot notes. {ASK}"}], ASSISTANT), 2, 3, parentSpanId="s1")
    root = span({"openinference.span.kind": "AGENT", "input.value": ASK, "output.value": "Today."})
    failed = span(call([USER], ASSISTANT), trace="t2", status={"code": 2, "message": "Overloaded"})

    (first, second), report = imported(export(inner, failed, span({}, trace="t3")), export(root))

    assert (first.key, first.prompt, first.metadata) == ("t1", ASK, {"logged_response": "Today."})
    assert second.metadata == {"logged_error": {"error": "Overloaded", "response": REPLY}}
    assert any("Left out a trace" in warning for warning in report.warnings)


def test_an_agents_plan_is_no_part_of_the_users_request(imported):
    plan, go = {"role": "assistant", "content": "First I will ask the depot."}, {"role": "user", "content": "Go on."}
    calls = [call([{"role": "user", "content": "Make a plan."}], plan), call([USER, plan, go], plan)]
    calls.append(call([USER, plan, go, plan, go], ASSISTANT))

    (example,), _ = imported(export(*(span(each, 2 * n + 1, 2 * n + 2) for n, each in enumerate(calls))))

    assert (example.prompt, example.input, example.metadata["logged_response"]) == (ASK, None, REPLY)


def test_traces_without_messages_are_refused(imported):
    with pytest.raises(ImportInvalid, match="capture message content"):
        imported(export(span({"gen_ai.operation.name": "chat"})))


def long_traces(count):
    """Every trace's two spans are half a file apart."""
    question = {"role": "user", "content": "Why? " * 10_000}
    yield from (export(span(call([question], ASSISTANT), 2, 3, f"t{n}", parentSpanId="s1")) for n in range(count))
    root = {"openinference.span.kind": "AGENT", "input.value": ASK}
    yield from (export(span(root, trace=f"t{n}")) for n in range(count))


def long_batch(count):
    body = {"messages": [{"role": "system", "content": "Why? " * 10_000}, USER], "temperature": 0.5}
    yield from (BATCH_REQUEST | {"custom_id": f"t{n}", "body": body} for n in range(count))
    yield from (BATCH_RESULT | {"custom_id": f"t{n}"} for n in range(count))


@pytest.mark.parametrize("records", [long_traces, long_batch])
def test_parts_that_are_far_apart_are_joined_without_holding_the_file(tmp_path, records):
    (path := tmp_path / "log.jsonl").write_text("".join(f"{json.dumps(record)}\n" for record in records(300)))
    registry()

    tracemalloc.start()
    try:
        found = [(row.key, row.prompt, REPLY in row.metadata) for _, row in ExampleFile(path)]
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    assert found == [(f"t{n}", ASK, True) for n in range(300)]
    assert peak < path.stat().st_size / 3
