"""A key in an agent's URL is refused, and one that version 0.1.0 stored is used and never shown."""

import json

import pytest
from aiohttp import web

from evalstore._internal.url_keys import with_keys_hidden
from tests.support.api_client import data, error, unique
from tests.support.runs import run_to_end, sums, trials_of
from tests.support.scripted_agents.openai_server import http_server

KEY = "s3cr3t%2Fvalue-0123456789"
QUERY = f"api-version=2024-10-21&api-key={KEY}"
URL = "http://127.0.0.1:1/v1"


class Stored:
    """An agent whose URL holds a key."""

    @classmethod
    async def at(cls, stack, url, **fields):
        agent = cls()
        agent.name, spec = unique(), json.dumps({"url": f"{url}?{QUERY}", **fields})
        await stack.sql("insert into agents (name, spec, discovered) values ($1, $2, false)", agent.name, spec)
        return agent


@pytest.mark.parametrize(
    "name", ["key", "api-key", "API_KEY", "api%2Dkey", "access_token", "sig", "code", "X-Amz-Signature", "password"]
)
def test_a_key_is_found_by_its_name(name):
    assert with_keys_hidden(f"{URL}?a=1&{name}=se=cr;et&b=2") == f"{URL}?a=1&{name}=[key]&b=2"


async def test_a_key_is_refused_with_advice_and_other_parameters_are_kept(api):
    for url in (f"{URL}?{QUERY}", f"{URL}?x=sk-s3cr3t0123456789abcdef", "http://me:s3cr3t@127.0.0.1:1"):
        response = await api.put(f"/agents/{unique()}", json={"url": url})
        assert "keyEnv" in error(response, 422)
        assert "s3cr3t" not in response.text
    harmless = f"{URL}?api-version=2024-10-21&max_tokens=5&design=a"
    assert data(await api.put(f"/agents/{unique()}", json={"url": harmless}))["url"] == harmless


async def test_a_stored_key_survives_an_edit_reaches_its_agent_and_is_never_shown(stack, api):
    received = []

    async def complete(request):
        received.append(request.rel_url.raw_query_string)
        if "1 + 1" in await request.text():
            return web.Response(status=400, text=f"Cannot POST {request.raw_path} as {request.query['api-key']}")
        return web.json_response({"choices": [{"message": {"content": request.raw_path}}]})

    async with http_server(web.post("/v1/chat/completions", complete)) as url:
        agent = await Stored.at(stack, f"{url}/v1", protocol="openai", model="m")
        path = f"/agents/{agent.name}"
        shown = data(await api.get(path))["url"]
        assert shown == f"{url}/v1?api-version=2024-10-21&api-key=[key]"
        edit = {"protocol": "openai", "model": "other", "url": shown}
        edited = data(await api.put(path, json=edit))
        assert "keyEnv" in error(await api.put(path, json=edit | {"url": shown.replace("/v1", "/v2")}), 422)
        error(await api.put(f"/agents/{unique()}", json=edit), 422)
        run = await run_to_end(api, await api.dataset(*sums(2)), agent)

    assert (edited["model"], received) == ("other", [QUERY, QUERY])
    trials, page = await trials_of(api, run), await api.get(f"{stack.url}/agents")
    assert all("[key]" in str(each) for each in (*trials, page.text))
    assert "s3cr3t" not in str([edited, run, trials, page.text, await api.everything("/agents")])
    await api.delete(path)


async def test_a_card_that_repeats_a_stored_key_still_leads_to_its_agent(stack, api):
    async def card(_):
        return web.json_response({"name": "a", "url": f"{url}/rpc?{QUERY}", "protocolVersion": "0.3.0"})

    async def answer(request):
        text = "2" if request.rel_url.raw_query_string == QUERY else "Wrong key"
        message = {"kind": "message", "messageId": "m", "role": "agent", "parts": [{"kind": "text", "text": text}]}
        return web.json_response({"jsonrpc": "2.0", "id": (await request.json())["id"], "result": message})

    async with http_server(web.get("/.well-known/agent-card.json", card), web.post("/rpc", answer)) as url:
        agent = await Stored.at(stack, url)
        run = await run_to_end(api, await api.dataset(*sums(1)), agent)
    assert [trial["response"] for trial in await trials_of(api, run)] == ["2"]
    await api.delete(f"/agents/{agent.name}")
