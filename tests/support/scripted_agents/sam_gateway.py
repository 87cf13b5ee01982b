"""A scripted web gateway of Solace Agent Mesh. Its replies and events have the shapes that version 1.28.8 sends."""

import asyncio
import contextlib
import json
import uuid
from dataclasses import dataclass, field

from aiohttp import web

from tests.support.scripted_agents.openai_server import http_server
from tests.support.scripted_agents.scripts import HttpStatus, Request, ScriptedAgent, TaskState

HEADER = "Request received by gateway at: 2027-01-02T17:11:32.028789+00:00"


@dataclass
class Gateway(ScriptedAgent):
    cards: list[dict] = field(default_factory=list)
    files: dict[tuple[str, str], bytes] = field(default_factory=dict)
    """What it can serve, by name and version."""
    uploads: dict[str, bytes] = field(default_factory=dict)


class Events(list):
    """A script returns this to give all of a task's events itself. `None` among them drops the connection."""


def card(name, description="Answers questions", **fields):
    return {"name": name, "description": description, "skills": [], "url": f"solace:{name}", "iconUrl": None, **fields}


def text(words):
    return {"kind": "text", "text": words}


def update(*parts, state="working"):
    event = {"kind": "status-update", "taskId": "t", "contextId": "c", "final": False}
    return {"result": event | {"status": {"state": state, "message": _message(parts)}}}


def signal(kind, **fields):
    return update({"kind": "data", "data": {"type": kind, **fields}})


def model_call(*texts):
    return signal(
        "llm_invocation", request={"contents": [{"role": "user", "parts": [{"text": each} for each in texts]}]}
    )


def model_response(read=100, written=10, **data):
    return signal("llm_response", data=data, usage={"input_tokens": read, "output_tokens": written})


def tool_call(name, **arguments):
    return signal("tool_invocation_start", tool_name=name, tool_args=arguments, function_call_id=f"call-{name}")


def final(*parts, state="completed", **metadata):
    status = {"state": state, "message": _message(parts), "timestamp": "2027-01-02T17:11:33.000000+00:00"}
    return {"result": {"kind": "task", "id": "t", "contextId": "c", "status": status, "metadata": metadata}}


def _message(parts):
    return {"kind": "message", "messageId": "m", "role": "agent", "parts": list(parts)}


@contextlib.asynccontextmanager
async def sam_agent(script, *, name="Scripted", token=None, verbs=("stream", "send")):
    gateway = Gateway({"protocol": "sam", "agentName": name}, cards=[card(name)])
    tasks = {}

    def guarded(handler):
        async def guard(http_request):
            if token and http_request.headers.get("Authorization") != f"Bearer {token}":
                raise web.HTTPUnauthorized
            return await handler(http_request)

        return guard

    async def list_cards(_):
        return web.json_response(gateway.cards)

    async def submit(http_request):
        raw = await http_request.read()
        message = json.loads(raw)["params"]["message"]
        said = "".join(part.get("text", "") for part in message["parts"])
        headers = {key.lower(): value for key, value in http_request.headers.items()}
        gateway.requests.append(request := Request(said, message["metadata"], headers, raw))
        work = asyncio.ensure_future(script(request))
        await asyncio.sleep(0)
        if work.done() and isinstance(error := work.exception(), HttpStatus):
            return web.Response(status=error.status, headers=error.headers, text=error.body)
        tasks[task_id := f"gdk-task-{uuid.uuid4().hex}"] = request, work
        return web.json_response({"result": {"kind": "task", "id": task_id, "status": {"state": "submitted"}}})

    async def subscribe(http_request):
        request, work = tasks[http_request.match_info["task"]]
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(http_request)
        await response.write(b": SSE connection established\r\n\r\n")
        async for event in _events_of(request, work):
            if event is None:
                http_request.transport.abort()
                break
            is_last = "error" in event or event["result"]["kind"] == "task"
            if is_last or request.json["method"] == "message/stream":
                data = json.dumps({"jsonrpc": "2.0", "id": "t", **event})
                await response.write(f"event: {'final_response' if is_last else 'status_update'}\r\n".encode())
                await response.write(f"data: {data}\r\n\r\n".encode())
        # The stream stays open after the task has ended.
        await asyncio.Event().wait()

    async def cancel(http_request):
        request, work = tasks[(await http_request.json())["params"]["id"]]
        work.cancel()
        gateway.cancelled.append(request)
        return web.json_response({"message": "Cancellation request sent"}, status=202)

    async def download(http_request):
        content = gateway.files.get((http_request.match_info["name"], http_request.match_info["version"]))
        return web.Response(body=content, status=404 if content is None else 200)

    async def upload(http_request):
        form = await http_request.post()
        gateway.uploads[uri := f"artifact://gateway/user/{uuid.uuid4().hex}/file"] = form["upload_file"].file.read()
        return web.json_response({"uri": uri, "filename": form["filename"]}, status=201)

    async def list_versions(http_request):
        return web.json_response(
            [int(version) for name, version in gateway.files if name == http_request.match_info["name"]]
        )

    async with http_server(
        web.get("/api/v1/artifacts/{session}/{name}/versions", guarded(list_versions)),
        web.post("/api/v1/artifacts/upload", guarded(upload)),
        web.get("/api/v1/agentCards", guarded(list_cards)),
        *(web.post(f"/api/v1/message:{verb}", guarded(submit)) for verb in verbs),
        web.get("/api/v1/sse/subscribe/{task}", guarded(subscribe)),
        web.post("/api/v1/tasks/{task}:cancel", guarded(cancel)),
        web.get("/api/v1/artifacts/{session}/{name}/versions/{version}", guarded(download)),
    ) as url:
        gateway.registration["url"] = url
        try:
            yield gateway
        finally:
            for _, work in tasks.values():
                work.cancel()


async def _events_of(request, work):
    gives_its_own = work.done() and not work.exception() and isinstance(work.result(), Events)
    if not gives_its_own:
        has_file = any("file" in part for part in request.json["params"]["message"]["parts"])
        yield model_call(HEADER, request.text, *["--- Metadata for artifact ---"] * has_file)
    try:
        reply = await asyncio.shield(work)
    except TaskState as stop:
        reply = Events([final(text(stop.text), state=stop.state)])
    if not isinstance(reply, Events):
        part = text(reply if isinstance(reply, str) else json.dumps(reply))
        reply = [update(part), model_response(), final(part)]
    for event in reply:
        yield event
