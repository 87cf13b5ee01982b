"""The model behind Agent Mesh in these tests. It follows a few plain instructions, and knows only what it is sent."""

import asyncio
import contextlib
import json
import re
from dataclasses import dataclass, field

from aiohttp import web

from tests.support.scripted_agents.openai_server import http_server

INPUT_TOKENS, OUTPUT_TOKENS = 100, 10
_FIRST_HALF = {"content": "one two thr"}
_STATUSES = {"Use a bad key": 401, "Meet an outage": 500}


@dataclass
class Model:
    url: str = ""
    prompts: list[str] = field(default_factory=list)
    stalled: asyncio.Event = field(default_factory=asyncio.Event)
    hung_up: asyncio.Event = field(default_factory=asyncio.Event)

    async def complete(self, request):
        messages = (await request.json())["messages"]
        asked = [_text_of(message) for message in messages if message["role"] == "user"]
        # Agent Mesh puts a note of its own before each turn.
        asked = [text for text in asked if not text.startswith("For context:")]
        self.prompts.append(asked[-1])
        for instruction, status in _STATUSES.items():
            if instruction in asked[-1]:
                return web.json_response(
                    {"error": {"message": "No."}}, status=status, headers={"x-should-retry": "false"}
                )
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        if "Never stop" in asked[-1]:
            await self._stall(response)
        result = _text_of(messages[-1]) if messages[-1]["role"] == "tool" else None
        if (delta := _answer(asked, result)) is not None:
            await _send(response, [{"index": 0, "delta": {"role": "assistant", **delta}}])
            reason = "tool_calls" if "tool_calls" in delta else "length" if delta == _FIRST_HALF else "stop"
            await _send(response, [{"index": 0, "delta": {}, "finish_reason": reason}])
            await _send(response, [], usage={"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS})
        await response.write(b"data: [DONE]\n\n")
        return response

    async def _stall(self, response):
        self.stalled.set()
        try:
            while True:
                await _send(response, [{"index": 0, "delta": {"content": "And so on. "}}])
                await asyncio.sleep(0.2)
        finally:
            self.hung_up.set()


@contextlib.asynccontextmanager
async def stand_in_model():
    model = Model()
    async with http_server(web.post("/v1/chat/completions", model.complete)) as url:
        model.url = f"{url}/v1"
        yield model


def _answer(asked, result):
    """The reply to the last question. `result` is that of the tool that was just called. None is no reply at all."""
    text = asked[-1]
    if '"examples"' in text:
        count = int(re.search(r"\d+", text.partition("\n")[2])[0])
        sums = [{"prompt": f"What is {n * 37} + {n * 101}?", "expected_response": f"{n * 138}"} for n in range(1, 99)]
        return {"content": json.dumps({"examples": sums[:count]})}
    if "Say nothing" in text:
        return None
    if "Count to four" in text:
        return _FIRST_HALF if result is None else {"content": "ee four"}
    if "Save a note" in text:
        return _saving("note.yaml", "application/yaml", "a: 1") if result is None else {"content": "Saved."}
    if "Ask Reader" in text:
        if result is None:
            return _call("peer_Reader", task_description="Write a report.")
        return {"content": "Reader has written it."}
    if "Write a report" in text:
        if result is None:
            return _saving("report.md", "text/markdown", "# Fine")
        return {"content": "Here it is: «artifact_return:report.md:0»"}
    if "Read the file" in text:
        if not (named := re.search(r"Metadata for artifact '(.+)'", text)):
            return {"content": "I have no file."}
        if result is None:
            return {"content": "Let me look."} | _call("load_artifact", filename=named[1], version=0)
        return {"content": re.search(r"code word is (\w+)", result)[1]}
    if "Double it" in text:
        return {"content": str(2 * _sum_in(asked[-2]))}
    return {"content": str(_sum_in(text)), "reasoning_content": "Adding up."}


def _sum_in(text):
    return sum(map(int, re.search(r"(\d+) \+ (\d+)", text).groups()))


def _saving(name, media_type, content):
    return {"content": f'One moment. «««save_artifact: filename="{name}" mime_type="{media_type}"\n{content}\n»»»'}


def _call(name, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"tool_calls": [{"index": 0, "id": f"call-{name}", "type": "function", "function": function}]}


def _text_of(message):
    content = message.get("content") or ""
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)


async def _send(response, choices, **fields):
    chunk = {"id": "stand-in", "object": "chat.completion.chunk", "model": "stand-in", "choices": choices, **fields}
    await response.write(f"data: {json.dumps(chunk)}\n\n".encode())
