import json

import pytest
from aiohttp import web

from evalstore.models.examples import ToolCall
from evalstore_worker.agents.calls import BadReply, Question, Reply
from tests.support.scripted_agents import HttpStatus, in_turn, openai_agent, raising, replying
from tests.support.scripted_agents.calling import agent_clients, ask, in_seconds, registered
from tests.support.scripted_agents.openai_server import http_server

SCHEMA = {"type": "object"}


async def ask_for(body):
    async def handler(_):
        return web.json_response(body)

    async with http_server(web.post("/chat/completions", handler)) as url:
        return await ask({"protocol": "openai", "model": "m", "url": url})


@pytest.mark.parametrize("ending", ["", "/", "/chat/completions"])
async def test_the_request_is_a_chat_completion_with_the_instructions_as_system_message(ending):
    async with openai_agent(replying("Hello"), model="small") as agent:
        url = agent.registration["url"] + ending
        await ask(agent.registration, Question("Hi", reply_schema=SCHEMA), url=url, instructions="Be brief.")

    assert agent.requests[0].json == {
        "model": "small",
        "messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}],
        "response_format": {"type": "json_schema", "json_schema": {"name": "reply", "strict": True, "schema": SCHEMA}},
    }


@pytest.mark.parametrize("status", [400, 422])
async def test_a_server_that_rejects_response_format_is_asked_without_it(status):
    async def script(request):
        if "response_format" in request.json:
            raise HttpStatus(status)
        return "Hello"

    async with openai_agent(script) as agent:
        assert await ask(agent.registration, Question("Hi", reply_schema=SCHEMA)) == "Hello"


async def test_content_in_parts_is_joined_without_its_reasoning():
    parts = [
        {"type": "thinking", "thinking": "Hm"},
        {"type": "text", "text": "Hel"},
        {"type": "text", "text": "lo"},
    ]

    assert await ask_for({"choices": [{"message": {"content": parts}}]}) == "Hello"


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"choices": [{"message": {"content": None, "refusal": "I will not."}}]}, "declined.*I will not"),
        ({"detail": "No such model"}, "not a chat completion.*No such model"),
        ({"choices": []}, "not a chat completion"),
        ({"choices": [{"message": {"content": 3}}]}, "not a chat completion"),
    ],
)
async def test_a_reply_without_an_answer_says_why(body, cause):
    with pytest.raises(BadReply, match=cause):
        await ask_for(body)


async def test_a_providers_error_inside_a_200_is_retried():
    failure = HttpStatus(200, body='{"error": {"code": 502, "message": "Upstream is down"}}')
    async with openai_agent(in_turn(raising(failure), replying("Hello"))) as agent:
        assert await ask(agent.registration) == "Hello"


async def test_a_completion_that_ends_in_a_tool_call_has_no_content_and_is_an_answer():
    call = {"id": "1", "type": "function", "function": {"name": "weather", "arguments": '{"city": "Oslo"}'}}
    choice = {"message": {"content": None, "tool_calls": [call]}, "finish_reason": "tool_calls"}
    script = raising(HttpStatus(200, body=json.dumps({"choices": [choice]})))
    async with openai_agent(script) as agent, agent_clients() as agents:
        reply = await agents.ask(registered(agent.registration), Question("Rain?", is_scored=True), in_seconds(20))

    assert reply == Reply("", [ToolCall(name="weather", arguments={"city": "Oslo"})])
