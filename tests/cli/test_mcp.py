"""`evalstore mcp`, with the SDK's own client."""

import json
import sys
from contextlib import asynccontextmanager

import pytest
from mcp import Client, StdioServerParameters

from evalstore import AsyncClient
from evalstore._mcp.replies import MOST_CHARACTERS
from evalstore._mcp.server import create_server
from tests.support.api_client import data, unique
from tests.support.runs import sums
from tests.support.shell import Shell


@pytest.fixture
def assistant(stack, monkeypatch):
    """`async with assistant(role) as client` connects to a server in this process."""

    @asynccontextmanager
    async def connect(role, **options):
        token = data(await stack.api.post("/tokens", json={"name": unique(), "role": role}))["token"]
        monkeypatch.setenv("EVALSTORE_URL", stack.url)
        monkeypatch.setenv("EVALSTORE_TOKEN", token)
        async with Client(create_server(**options)) as client:
            yield client

    return connect


async def text_of(client, tool, is_error=False, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error == is_error, result
    return result.content[0].text


async def call(client, tool, **arguments):
    return json.loads(await text_of(client, tool, **arguments))["data"]


async def test_an_assistant_adds_examples_and_reads_a_runs_failures_through_the_command(stack, tmp_path):
    command = StdioServerParameters(
        command=sys.executable, args=["-m", "evalstore_cli", "mcp"], env=Shell(stack, tmp_path).environment
    )
    name = unique()
    async with Client(command) as client, AsyncClient(stack.url, stack.token) as store:
        await call(client, "create_dataset", name=name)
        assert (await call(client, "add_examples", dataset=name, add=sums(3, tags=["sum"])))["created"] == 3
        assert [found["name"] for found in await call(client, "list_datasets", search=name)] == [name]
        assert (await call(client, "get_dataset", dataset=name))["exampleCount"] == 3
        assert (await call(client, "count_examples", dataset=name, by="tag"))[0]["count"] == 3
        (second,) = await call(client, "list_examples", dataset=name, search="2 + 2")
        assert (await call(client, "get_example", exampleId=second["id"]))["expectedResponse"] == "4"

        quiet = {"agent_name": "a", "progress": False, "summary": False}
        await store.evaluate(name, lambda task: "4", **quiet)
        await store.evaluate(name, lambda task: 1 / 0 if "3" in task.prompt else "2", **quiet)
        run, _ = await call(client, "list_runs", dataset=name)
        assert (await call(client, "get_run", runId=run["id"]))["failed"] == 1
        wrong = await call(client, "list_trials", runId=run["id"], sort="score", maxScore=0.99)
        assert [trial["sequenceNumber"] for trial in wrong] == [2, 3]
        (failed,) = await call(client, "list_trials", runId=run["id"], status="failed")
        assert "ZeroDivisionError" in failed["error"]["message"]
        worse = (await call(client, "compare_runs", runId=run["id"]))["worseExamples"]
        assert [example["sequenceNumber"] for example in worse] == [2]
        assert await call(client, "dataset_health", dataset=run["datasetId"], kind="suspectReference") == []


async def test_not_even_an_admins_assistant_can_change_or_delete_an_example(api, assistant):
    dataset = await api.dataset(*sums(1, key="one"))
    before = await api.examples(dataset)
    async with assistant("admin") as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        writing = [name for name, tool in tools.items() if not tool.annotations.read_only_hint]
        assert writing == ["create_dataset", "add_examples"]
        assert tools["add_examples"].input_schema["properties"].keys() == {"dataset", "add", "message", "ifVersion"}
        assert "minus" in tools["list_trials"].input_schema["properties"]["sort"]["description"]
        for attempt, cause in [
            ({"delete": [before[0]["id"]]}, "delete: Extra inputs"),
            ({"update": [{"id": before[0]["id"], "prompt": "New"}]}, "update: Extra inputs"),
            ({"add": [{"key": "one", "prompt": "New"}]}, "EXAMPLE_KEY_TAKEN"),
            ({"add": [{"prompt": "New", "expected": "Typo"}]}, "add.0.expected: Extra inputs"),
        ]:
            assert cause in await text_of(client, "add_examples", True, dataset=dataset["name"], **attempt)
    async with assistant("admin", read_only=True) as client:
        assert {tool.name for tool in (await client.list_tools()).tools} == tools.keys() - set(writing)
        assert "no tool" in await text_of(client, "add_examples", True, dataset=dataset["name"], add=sums(1))

    assert await api.examples(dataset) == before


async def test_the_tokens_role_holds(api, assistant):
    name = (await api.dataset({"prompt": "Why?", "expectedResponse": "Secret"}))["name"]
    async with assistant("reader") as client:
        assert "Secret" in await text_of(client, "list_examples", dataset=name)
        assert "FORBIDDEN" in await text_of(client, "add_examples", True, dataset=name, add=sums(1))
    async with assistant("solver") as client:
        shown = await text_of(client, "list_examples", dataset=name)
        assert "Why?" in shown
        assert "Secret" not in shown
        assert "FORBIDDEN" in await text_of(client, "list_runs", True)


async def test_a_large_reply_is_cut_and_its_pages_still_hold_every_example(api, assistant):
    large = {"prompt": "Start " + "é" * 50_000 + " end", "metadata": {"values": list(range(5000))}}
    name = (await api.dataset(*[large] * 12))["name"]
    async with assistant("reader") as client:
        text = await text_of(client, "list_examples", dataset=name)
        first = json.loads(text)
        rest = await call(client, "list_examples", dataset=name, cursor=first["meta"]["pagination"]["nextCursor"])
        assert "pageSize" in await text_of(client, "list_examples", True, dataset=name, pageSize=1000)

    assert len(text) <= MOST_CHARACTERS
    assert [example["sequenceNumber"] for example in first["data"] + rest] == list(range(1, 13))
    prompt = first["data"][0]["prompt"]
    assert (prompt[:5], "[cut: " in prompt, prompt[-3:]) == ("Start", True, "end")


async def test_with_no_server_a_tool_says_how_to_start_one(monkeypatch, tmp_path):
    monkeypatch.delenv("EVALSTORE_URL", raising=False)
    monkeypatch.setenv("EVALSTORE_DATA_DIR", str(tmp_path))
    async with Client(create_server()) as client:
        assert "evalstore up" in await text_of(client, "list_datasets", True)
