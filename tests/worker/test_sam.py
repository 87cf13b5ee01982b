"""Solace Agent Mesh, through a scripted gateway. `make interop` holds the real one to the same behaviour."""

import base64
import json

import pytest

from evalstore.models.agents import Usage
from evalstore.models.examples import ToolCall
from evalstore_worker.agents import sam
from evalstore_worker.agents.calls import (
    AgentError,
    Fault,
    OutOfTime,
    Question,
    QuestionFile,
    Throttled,
    Undeliverable,
    Unreachable,
    counting_delays,
)
from tests.support.scripted_agents import HttpStatus, in_turn, raising, replying, sam_agent, stalling
from tests.support.scripted_agents.calling import agent_clients, ask, in_seconds, registered
from tests.support.scripted_agents.sam_gateway import (
    HEADER,
    Events,
    card,
    final,
    model_call,
    model_response,
    signal,
    text,
    tool_call,
    update,
)

HELLO = Question("Hello", is_scored=True)
WITH_FILE = Question("Read it", file=QuestionFile("a.txt", "text/plain", b"bytes"), is_scored=True)
CALLED = model_call(HEADER, "Hello")
BUSY = Events([CALLED, final(text("The LLM service rate limit has been exceeded."), state="failed")])


async def reply_from(gateway, question=HELLO, seconds=20, **changes):
    async with agent_clients() as agents:
        return await agents.ask(registered(gateway.registration, **changes), question, in_seconds(seconds))


async def reply_to(*events, question=HELLO, files=None):
    async with sam_agent(replying(Events(events))) as gateway:
        gateway.files = files or {}
        return await reply_from(gateway, question)


def message_in(request):
    return request.json["params"]["message"]


def file_part(name, content, media_type="text/plain"):
    return {"kind": "file", "file": {"name": name, "mimeType": media_type, "bytes": base64.b64encode(content).decode()}}


async def test_a_long_answer_arrives_exactly():
    answer = ' "é日😀"\r\ndata: x\n\n' * 30_000
    async with sam_agent(replying(answer)) as gateway:
        assert await ask(gateway.registration) == answer
    assert not gateway.cancelled


@pytest.mark.parametrize("path", ["", "/", "/api/v1"])
async def test_the_agents_name_is_by_default_the_registrations(path):
    async with sam_agent(replying("Hi"), name="Orchestrator") as gateway:
        assert await ask({"protocol": "sam", "url": gateway.registration["url"] + path}) == "Hi"
    assert gateway.requests[0].metadata == {"agent_name": "Orchestrator"}


async def test_every_request_has_the_token_and_no_reply_repeats_it(monkeypatch):
    monkeypatch.setenv("EVAL_AGENT_KEY_SAM", token := "a-token-of-some-length")
    async with sam_agent(replying(f"It is {token}"), token=token) as gateway:
        assert await ask(gateway.registration, key_env="EVAL_AGENT_KEY_SAM") == "It is [key]"
        with pytest.raises(Unreachable, match=r"HTTP 401.*Set the worker's EVAL_AGENT_KEY_SAM"):
            await ask(gateway.registration, discovered=True)


async def test_an_unknown_agent_is_never_sent_the_task():
    async with sam_agent(stalling()) as gateway:
        with pytest.raises(Unreachable, match=r"not among the agents that its gateway lists \(Scripted\)") as caught:
            await ask(gateway.registration, agentName="Nobody")
    assert (caught.value.fault, gateway.requests) == (Fault.SETUP, [])


async def test_a_silent_agent_is_not_waited_for_once_the_gateway_drops_it(monkeypatch):
    monkeypatch.setattr(sam, "_CARD_CACHE_SECONDS", 0.05)

    async def dying(request):
        gateway.cards = []
        return Events()

    async with sam_agent(dying) as gateway:
        with pytest.raises(Unreachable, match=r"not among the agents that its gateway lists \(none\)"):
            await ask(gateway.registration)


async def test_the_card_describes_a_registered_agent():
    async with sam_agent(stalling()) as gateway, agent_clients() as agents:
        gateway.cards = [
            card("Other"),
            card("Scripted", "Tracks", skills=[{"id": "a", "name": "Find", "examples": None}]),
        ]
        found = await agents.card(registered(gateway.registration), in_seconds(20), retry=False)
    assert (found.description, [skill.name for skill in found.skills]) == ("Tracks", ["Find"])


async def test_a_gateway_that_is_registered_as_a2a_is_told_apart():
    async with sam_agent(stalling()) as gateway:
        with pytest.raises(Unreachable, match="use the protocol sam"):
            await ask({"url": gateway.registration["url"]})


async def test_a_follow_up_shares_the_session_and_another_conversation_does_not():
    async with sam_agent(replying("Yes")) as gateway:
        first = await reply_from(gateway, WITH_FILE)
        await reply_from(gateway, Question("And?", earlier=[(WITH_FILE, first)]))
        await reply_from(gateway)
    opening, later, other = map(message_in, gateway.requests)
    assert opening["contextId"] == later["contextId"] != other["contextId"]
    assert (opening["parts"][1], later["parts"]) == (file_part("a.txt", b"bytes"), [text("And?")])


async def test_tool_calls_tokens_and_reasoning_come_from_the_events():
    reply = await reply_to(
        CALLED,
        signal("thinking_content", content="Hm"),
        signal("thinking_content", content="m."),
        update(text("Let me look.")),
        model_response(100, 10),
        tool_call("peer_Orders", id=12345678901234567890, at=3),
        model_response(7, 1),
        update(text("It has ")),
        tool_call("_continue_generation"),
        model_response(200, 20, interrupted=True),
        final(text("shipped"), token_usage={"total_input_tokens": 300, "total_output_tokens": 30}),
    )
    assert (reply.text, reply.reasoning, reply.cut_off) == ("It has shipped", "Hmm.", True)
    assert reply.tool_calls == [ToolCall(name="peer_Orders", arguments={"id": 12345678901234567890, "at": 3})]
    assert reply.usage == Usage(input_tokens=307, output_tokens=31)


async def test_a_gateway_that_cannot_stream_still_answers():
    ending = final(text("Hi"), token_usage={"total_input_tokens": 3, "total_output_tokens": 1})
    async with sam_agent(replying(Events([CALLED, ending])), verbs=["send"]) as gateway:
        reply = await reply_from(gateway)
    assert (reply.text, reply.usage) == ("Hi", Usage(input_tokens=3, output_tokens=1))


async def test_an_agent_that_does_not_stream_is_scored_only_if_its_session_has_the_file():
    async with sam_agent(replying("Read")) as gateway:
        gateway.cards = [card("Scripted", capabilities={"streaming": False})]
        with pytest.raises(Undeliverable, match="did not get the input file"):
            await reply_from(gateway, WITH_FILE)
        gateway.files = {("a.txt", "0"): b"bytes"}
        assert (await reply_from(gateway, WITH_FILE)).text == "Read"
    assert {request.json["method"] for request in gateway.requests} == {"message/send"}
    sent = [message_in(request)["parts"][-1]["file"] for request in gateway.requests]
    assert [(file["name"], gateway.uploads[file["uri"]]) for file in sent] == [("a.txt", b"bytes")] * 2


async def test_the_text_files_that_it_hands_over_follow_its_answer_once():
    attached = file_part("a.yaml", b"a: 1", "application/yaml")
    linked = {"kind": "file", "file": {"name": "b c.md", "uri": "artifact://gateway/user/session/b%20c.md?version=2"}}
    picture, binary = file_part("c.png", b"PNG", "image/png"), file_part("d.bin", b"\0\xff", "application/x-thing")
    ending = final(
        text("Done. "), attached, linked, picture, binary, produced_artifacts=[{"filename": "e", "version": 0}]
    )
    reply = await reply_to(update(attached), model_response(), ending, files={("b c.md", "2"): b"# B"})
    assert reply.text == "Done.\n\na: 1\n\n# B"


async def test_if_it_hands_over_none_those_that_its_model_wrote_are_fetched():
    saves = [("review.md", 0, {}), ("review.md", 1, {"function_call_id": "call-query"})]
    saves += [("rows.csv", 0, {"function_call_id": "call-query"}), ("draft.md", 0, {"tags": ["__working"]})]
    reply = await reply_to(
        tool_call("query"),
        *(signal("artifact_saved", filename=name, version=version, **more) for name, version, more in saves),
        model_response(),
        final(text(""), produced_artifacts=[{"filename": name, "version": version} for name, version, _ in saves]),
        files={(name, str(version)): f"{name} {version}".encode() for name, version, _ in saves},
    )
    assert reply.text == "review.md 1"


async def test_an_answer_that_happens_to_be_the_question_is_scored():
    assert (await reply_to(CALLED, model_response(), final(text("Hello")))).text == "Hello"


async def test_a_content_filters_block_is_a_refusal():
    said = "The request was blocked by content safety filters. Rephrase the request and try again."
    reply = await reply_to(CALLED, final(text(said), state="failed"))
    assert (reply.text, reply.refused) == (said, True)


def failing(said):
    return [CALLED, final(text(said), state="failed")]


NO_CREDIT = update(
    {"data": {"a2a_signal_type": "tool_execution_error", "error_message": "exceeded your current quota"}}
)


@pytest.mark.parametrize(
    ("events", "fault", "cause"),
    [
        ([CALLED, final(text(HEADER), text("Hello"))], Fault.OTHER, "sent our request back"),
        ([final(text("Hello"))], Fault.OTHER, "sent our request back"),
        ([model_response(), CALLED, final({"kind": "data", "data": {"rows": 3}})], Fault.OTHER, "no answer from its"),
        (failing("The LLM service rejected the authentication credentials."), Fault.SETUP, "could not use its model"),
        (failing("Unable to connect to the LLM service."), Fault.OTHER, "could not use its model"),
        ([NO_CREDIT, *BUSY], Fault.SETUP, "could not use its model"),
        (failing("An unexpected error occurred while processing your request."), Fault.AGENT, "failed the task"),
        ([CALLED, {"error": {"code": -32603, "message": "It has reached its limit."}}], Fault.AGENT, "its limit"),
        ([CALLED, {"error": {"code": -32000, "message": "Gateway processing error: x"}}], Fault.OTHER, "Gateway"),
        ([CALLED, update(state="input-required")], Fault.SETUP, "asked for credentials"),
        ([final(text("[Agent requires input/authentication]"), state="input-required")], Fault.SETUP, "credentials"),
        ([final(text("Saved"), produced_artifacts=[{"filename": "a", "version": 0}])], Fault.OTHER, "returned a file"),
        ([{"result": {"kind": "task"}}], Fault.AGENT, "not valid A2A"),
    ],
)
async def test_only_the_agents_own_failure_counts_against_it(events, fault, cause):
    with pytest.raises(AgentError, match=cause) as caught:
        await reply_to(*events)
    assert caught.value.fault is fault


@pytest.mark.parametrize("in_its_place", [[], ["[System Note: The file 'a.txt' could not be processed. Error: 403]"]])
async def test_a_task_whose_file_did_not_reach_the_model_is_cancelled(in_its_place):
    async with sam_agent(replying(Events([model_call(HEADER, "Read it", *in_its_place)]))) as gateway:
        with pytest.raises(Undeliverable, match="did not get the input file"):
            await reply_from(gateway, WITH_FILE)
    assert gateway.cancelled == gateway.requests


@pytest.mark.parametrize("trouble", [BUSY, Events([CALLED, None])], ids=["busy model", "broken stream"])
async def test_only_a_first_turn_is_asked_again_and_in_a_new_session(trouble):
    async with sam_agent(in_turn(replying(trouble), replying("Hi"), replying(trouble))) as gateway:
        first = await reply_from(gateway)
        with pytest.raises(Throttled if trouble is BUSY else Unreachable) as caught:
            await reply_from(gateway, Question("And?", earlier=[(HELLO, first)]))
    failed, answered, later = (message_in(request)["contextId"] for request in gateway.requests)
    assert (first.text, caught.value.fault) == ("Hi", Fault.OTHER)
    assert failed != answered == later


async def test_the_gateways_own_error_is_not_the_agents():
    async with sam_agent(raising(HttpStatus(500, body=json.dumps({"detail": "Unexpected"})))) as gateway:
        with pytest.raises(Unreachable, match="HTTP 500") as caught:
            await reply_from(gateway, seconds=0.5)
    assert caught.value.fault is Fault.OTHER


@pytest.mark.parametrize(
    ("events", "streams", "is_blamed"), [([CALLED], True, True), ([], True, False), ([], False, False)]
)
async def test_a_late_task_is_cancelled_and_is_the_agents_fault_only_if_it_took_the_task(events, streams, is_blamed):
    async with sam_agent(replying(Events(events))) as gateway:
        gateway.cards = [card("Scripted", capabilities={"streaming": streams})]
        with counting_delays() as delays, pytest.raises(OutOfTime):
            await reply_from(gateway, seconds=0.6)
    assert len(gateway.cancelled) == 1
    assert (delays.cause is None) is is_blamed
