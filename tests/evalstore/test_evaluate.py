"""`Client.evaluate`: a function in this process, and a run on the server."""

import asyncio
import re

import pytest

from evalstore import AsyncClient, Client
from evalstore.errors import Conflict, Invalid
from evalstore.models.runs import Gates
from tests.support.api_client import data, eventually, unique
from tests.support.runs import sums
from tests.support.scripted_agents import replying


def solve(task):
    return str(2 * int(re.search(r"\d+", task.prompt)[0]))


def is_short(example, output):
    return len(output.text) < 2


async def editor_of(stack):
    return stack.url, data(await stack.api.post("/tokens", json={"name": unique(), "role": "editor"}))["token"]


@pytest.fixture
async def client(stack):
    async with AsyncClient(*await editor_of(stack)) as client:
        yield client


async def test_an_editor_evaluates_a_function_and_gates_it_against_the_last_run(stack, api, agents, capsys):
    dataset, judge = await api.dataset(*sums(8)), await agents(replying("1"))
    data(await api.attach((await api.examples(dataset))[0], b"2", role="inputArtifact"))
    client = Client(*await editor_of(stack))

    def evaluate(agent):
        evaluators = ["number", is_short, "correctness"]
        return client.evaluate(dataset["name"], agent, evaluators, agent_name="solver", judge_agent=judge.name)

    good = await asyncio.to_thread(evaluate, lambda task: task.file.text if task.file else solve(task))
    assert {name: score.mean for name, score in good.scores.items()} == {"number": 1, "is_short": 0.5, "correctness": 1}
    assert f"{stack.url}/runs/{good.id}" in capsys.readouterr().out
    await asyncio.to_thread(good.require, fail_under={"number": 0.9}, fail_on_regression=True)
    assert list((await asyncio.to_thread(good.to_pandas))["response"][:2]) == ["2", "4"]

    bad = await asyncio.to_thread(evaluate, lambda task: "0")
    with pytest.raises(AssertionError, match=r"(?s)number regressed.*Worst examples"):
        await asyncio.to_thread(bad.require, fail_on_regression=True)
    assert bad.run.baseline == good.id


async def test_a_run_that_fails_a_required_gate_is_no_baseline_whatever_it_passes_later(api, client):
    dataset = await api.dataset(*sums(8))
    run = await client.evaluate(dataset["id"], solve, [is_short])
    assert run.run.may_be_baseline

    with pytest.raises(AssertionError):
        await asyncio.to_thread(run.require, fail_under=0.9)
    await asyncio.to_thread(run.require, fail_under=0.1)
    assert not (await client.get_run(run)).may_be_baseline


async def test_an_interrupted_run_keeps_its_results_and_a_resume_does_only_the_rest(api, client):
    dataset, asked, stalled = await api.dataset(*sums(6)), [], asyncio.Event()

    async def agent(task):
        asked.append(task.prompt)
        if len(asked) == 4:
            stalled.set()
            await asyncio.Event().wait()
        return solve(task)

    def flaky(example, output):
        return 1 / (len(asked) != 2)

    running = asyncio.create_task(client.evaluate(dataset["id"], agent, ["number", flaky], concurrency=1))
    await stalled.wait()
    running.cancel()
    await asyncio.wait([running])
    (run,) = await client.list_runs(dataset["id"])
    assert (run.status, run.succeeded, run.scores["flaky"].errors) == ("running", 3, 1)

    with pytest.raises(Invalid, match="these functions: flaky"):
        await client.evaluate(dataset["id"], agent, resume=run)
    resumed = await client.evaluate(dataset["id"], agent, [flaky], resume=run)
    assert (resumed.id, resumed.status, resumed.scores["flaky"].scored, len(asked)) == (run.id, "completed", 6, 7)


async def test_shards_fill_one_run_and_the_last_one_finishes_it(api, client):
    dataset, asked = await api.dataset(*sums(9)), []

    def shard(number):
        def agent(task):
            return asked.append(task.prompt) or solve(task)

        return client.evaluate(dataset["id"], agent, run_key="pipeline 7", shard=(number, 3), repeats=2)

    early, also_early = await asyncio.gather(shard(0), shard(1))
    with pytest.raises(AssertionError, match="is running"):
        early.require()
    last = await shard(2)
    assert (early.id, also_early.id, last.status, last.scores["exact_match"].scored) == (
        last.id,
        last.id,
        "completed",
        18,
    )
    assert len(asked) == 18


async def test_a_run_outlasts_a_restart_of_the_server_and_being_taken_for_abandoned(custom_stack):
    gates = [asyncio.Event(), asyncio.Event()]

    async def agent(task):
        if gate := {"4": gates[0], "6": gates[1]}.get(solve(task)):
            await gate.wait()
        return solve(task)

    async with custom_stack(processes=["api"]) as stack, AsyncClient(*await editor_of(stack)) as client:
        dataset = await stack.api.dataset(*sums(3))
        running = asyncio.create_task(client.evaluate(dataset["id"], agent))
        await eventually(lambda: stack.sql("select from trials where sequence_number > 0"))
        async with stack.without("api"):
            gates[0].set()
            await asyncio.sleep(0.5)
        await eventually(lambda: stack.sql("select from trials where sequence_number = 2"))
        await stack.sql("update runs set due_at = now()")
        await eventually(lambda: stack.sql("select from runs where status = 'failed'"))
        gates[1].set()

        assert ((run := await running).status, run.scores["exact_match"].scored) == ("completed", 3)


@pytest.mark.parametrize("act", ["cancel", "purge"])
async def test_a_cancel_stops_the_function_and_a_purge_costs_only_its_example(api, client, act):
    dataset, gate = await api.dataset(*sums(3)), asyncio.Event()

    async def agent(task):
        await gate.wait()
        return solve(task)

    running = asyncio.create_task(client.evaluate(dataset["id"], agent))
    (run,) = await eventually(lambda: client.list_runs(dataset["id"]))
    await asyncio.sleep(0.2)
    if act == "cancel":
        await client.cancel_run(run)
        gate.set()
        with pytest.raises(Conflict, match="was cancelled"):
            await running
    else:
        data(await api.delete(f"/examples/{(await api.examples(dataset))[1]['id']}?purge=true"))
        gate.set()
        assert ((done := await running).status, done.total) == ("completed", 2)


async def test_what_a_later_call_asks_of_the_same_run_is_applied_or_refused(api, client):
    name = (await api.dataset(*sums(8)))["name"]
    run = await client.evaluate(name, solve, [is_short], run_key="build")

    gated = await client.evaluate(name, solve, [is_short], resume=run.id, gates=Gates(fail_under={"*": 0.9}))
    assert gated.gate_failures == ["is_short is 0.5, which is under 0.9."]
    with pytest.raises(Invalid, match="not scored by number"):
        await client.evaluate(name, solve, [is_short, "number"], resume=run.id)
    with pytest.raises(Conflict, match="The run key 'build' already started a run"):
        await client.evaluate(name, solve, ["number"], run_key="build")
    with pytest.raises(TypeError, match="stored dataset's name"):
        await client.evaluate(await client.load(name), solve)
