"""An agent that adds a number to itself for very little CPU, so that it leaves the machine to the stack.

It speaks `openai` under /v1, and A2A 1.0 at the root.
"""

import argparse
import asyncio
import json
import re

import uvloop
from aiohttp import web

parser = argparse.ArgumentParser()
parser.add_argument("--port", type=int, required=True)
parser.add_argument("--seconds", type=float, default=0, help="how long each answer takes")
options = parser.parse_args()


async def answer(question):
    if options.seconds:
        await asyncio.sleep(options.seconds)
    return str(2 * int(re.search(r"\d+", question)[0]))


async def complete(request):
    question = json.loads(await request.read())["messages"][-1]["content"]
    choice = {"message": {"role": "assistant", "content": await answer(question)}, "finish_reason": "stop"}
    return web.json_response({"choices": [choice], "usage": {"prompt_tokens": 7, "completion_tokens": 1}})


async def send_message(request):
    call = json.loads(await request.read())
    asked = call["params"]["message"]
    parts = [{"text": await answer(asked["parts"][0]["text"])}]
    message = {"messageId": f"re-{asked['messageId']}", "role": "ROLE_AGENT", "parts": parts}
    return web.json_response({"jsonrpc": "2.0", "id": call["id"], "result": {"message": message}})


async def card(request):
    interface = {"url": str(request.url.origin()), "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}
    return web.json_response({"name": "Adder", "version": "1", "supportedInterfaces": [interface]})


app = web.Application()
app.router.add_post("/v1/chat/completions", complete)
app.router.add_post("/", send_message)
app.router.add_get("/.well-known/agent-card.json", card)
web.run_app(app, host="127.0.0.1", port=options.port, backlog=1024, access_log=None, loop=uvloop.new_event_loop())
