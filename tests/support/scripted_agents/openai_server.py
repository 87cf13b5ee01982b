"""A scripted OpenAI-compatible chat endpoint."""

import asyncio
import contextlib
import json

from aiohttp import web

from tests.support.scripted_agents.scripts import HttpStatus, Request, ScriptedAgent


@contextlib.asynccontextmanager
async def openai_agent(script, *, model="scripted"):
    agent = ScriptedAgent({"protocol": "openai", "model": model})

    async def complete(http_request):
        raw = await http_request.read()
        headers = {name.lower(): value for name, value in http_request.headers.items()}
        request = Request(json.loads(raw)["messages"][-1]["content"], {}, headers, raw)
        agent.requests.append(request)
        try:
            reply = await script(request)
        except HttpStatus as error:
            return web.Response(status=error.status, headers=error.headers, text=error.body)
        except asyncio.CancelledError:
            agent.cancelled.append(request)
            raise
        message = {"role": "assistant", "content": reply if isinstance(reply, str) else json.dumps(reply)}
        if isinstance(reply, dict) and "tool_calls" in reply:
            functions = [call | {"arguments": json.dumps(call["arguments"])} for call in reply["tool_calls"]]
            calls = [{"id": f"call{n}", "type": "function", "function": each} for n, each in enumerate(functions)]
            message |= {"content": None, "tool_calls": calls}
        choice = {"index": 0, "message": message, "finish_reason": "stop"}
        return web.json_response({"object": "chat.completion", "model": model, "choices": [choice]})

    async with http_server(web.post("/v1/chat/completions", complete)) as url:
        agent.registration["url"] = f"{url}/v1"
        yield agent


@contextlib.asynccontextmanager
async def http_server(*routes, tls=None):
    """Serves aiohttp routes on a free port, and gives the URL."""
    app = web.Application(client_max_size=2**26)
    app.add_routes(routes)
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.05)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
        yield f"{'https' if tls else 'http'}://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()
