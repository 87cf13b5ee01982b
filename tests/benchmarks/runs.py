"""Runs against agents that do no work. Each is a process of its own, except the a2a-sdk server and the mesh agent."""

import asyncio
import json
import math
import os
import random
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import aiohttp
import psutil

from tests.benchmarks.harness import median, report, seconds
from tests.benchmarks.peers.runners import evaluate
from tests.benchmarks.rows import RARE_TOPIC
from tests.support.runs import adding, sums
from tests.support.scripted_agents import a2a_agent, mesh_agent
from tests.support.scripted_agents.example import example_agent

TRIALS = 2000
PROCESSES = ("api", "worker", "postgres", "rabbitmq")
SLOW_SECONDS, SLOW_AT_ONCE = 2, 256
SMALL_TRIALS = 100


def cheap_agent(delay=0):
    return example_agent("--seconds", str(delay), program=Path(__file__).with_name("instant_agent.py"))


def as_openai(url):
    return {"protocol": "openai", "model": "adder", "url": f"{url}/v1"}


def check(run, trials):
    assert (run["succeeded"], run["scores"]["exact_match"]["mean"]) == (trials, 1)


def cpu_seconds(pid, *, with_children=True):
    root, total = psutil.Process(pid), 0
    for process in (root, *(root.children(recursive=True) if with_children else ())):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[: 4 if with_children else 2])
    return total


async def measure(bench):
    dataset, small = await bench.dataset(), await bench.dataset()
    await bench.fetch("POST", f"{dataset}/examples/batch", json={"add": sums(TRIALS)})
    await bench.fetch("POST", f"{small}/examples/batch", json={"add": sums(SMALL_TRIALS)})

    def start(dataset, agent="Timed", **options):
        body = {"datasetId": dataset.rpartition("/")[2], "targetAgent": agent, **options}
        return bench.data("POST", "/runs", json=body)

    async def run_small():
        check(await start(small, evaluators=["exact_match"], wait=True), SMALL_TRIALS)

    def start_slow(**options):
        return start(dataset, "Slow", evaluators=["exact_match"], concurrency=SLOW_AT_ONCE, **options)

    async def time_run(label, registration, pid=None, evaluators=("exact_match",), **options):
        def spent():
            ours = {name: cpu_seconds(bench.connection["pids"][name]) for name in PROCESSES}
            return ours | {"agent": cpu_seconds(pid or os.getpid(), with_children=False)}

        await bench.fetch("PUT", "/agents/Timed", json=registration)
        await run_small()
        before, started = spent(), time.perf_counter()
        run = await start(dataset, evaluators=evaluators, wait=True, **options)
        elapsed = time.perf_counter() - started
        check(run, TRIALS)
        each = ", ".join(f"{name} {(cpu - before[name]) / TRIALS * 1000:.2f}" for name, cpu in spent().items())
        report(label, TRIALS / elapsed, "/s", f"CPU ms per trial: {each}")
        return run

    async with cheap_agent() as (url, pid), cheap_agent(SLOW_SECONDS) as (slow_url, _):
        await time_run("Trials, A2A", {"url": url}, pid)
        await time_run("Trials, openai", as_openai(url), pid)
        await time_run("Trials, openai, 64 at once", as_openai(url), pid, concurrency=64)
        three = ["exact_match", "levenshtein", "rouge"]
        run = await time_run("Trials, openai, three evaluators", as_openai(url), pid, three)

        await bench.fetch("PUT", "/agents/Slow", json=as_openai(slow_url))
        started = time.perf_counter()
        check(await start_slow(wait=True), TRIALS)
        elapsed, ideal = time.perf_counter() - started, math.ceil(TRIALS / SLOW_AT_ONCE) * SLOW_SECONDS
        label = f"{TRIALS:,} trials of {SLOW_SECONDS} s each, {SLOW_AT_ONCE} at once"
        report(label, elapsed, "s", f"{elapsed / ideal:.2f}x the ideal {ideal} s")

        alone = await median(run_small)
        slow = f"/runs/{(await start_slow())['id']}"
        # By then the slow run holds all the slots that it can get.
        await asyncio.sleep(SLOW_SECONDS / 2)
        # Timed once, since a small run that had to wait would leave no slow run for a second one.
        beside = await seconds(run_small())
        await bench.fetch("POST", f"{slow}/cancel")
        label = f"A run of {SMALL_TRIALS} trials beside that one"
        report(label, beside * 1000, "ms", f"{beside / alone:.1f}x its {alone * 1000:,.0f} ms alone")
    async with example_agent() as (url, pid):
        await time_run("Trials, A2A example agent", {"url": url}, pid)
    async with a2a_agent(adding()) as agent:
        await time_run("Trials, a2a-sdk server that answers with tasks", agent.registration)
    async with mesh_agent(bench.connection["meshAmqpUrl"], "Timed", adding()) as agent:
        await time_run("Trials, mesh", agent.registration)

        async def start_and_cancel():
            await bench.fetch("POST", f"/runs/{(await start(large))['id']}/cancel")

        large = await bench.filled()
        report(f"Start and cancel a run of {bench.size:,} examples", await median(start_and_cancel) * 1000, "ms")
    await large_runs(bench, large)
    for label, path in (("Compare two runs", "compare"), ("Export as CSV a run", "trials/export")):
        elapsed = await median(lambda path=path: bench.fetch("GET", f"/runs/{run['id']}/{path}"))
        report(f"{label} of {TRIALS:,} trials", elapsed * 1000, "ms")


async def large_runs(bench, dataset):
    dataset_id = dataset.rpartition("/")[2]
    for label in ("first", "second"):
        elapsed, megabytes = await evaluate(bench, sys.executable, "evalstore", dataset_id)
        report(
            f"Client.evaluate of {bench.size:,} examples, {label}", bench.size / elapsed, "/s", f"{megabytes:.0f} MB"
        )
    ids = [await varied_run(bench, dataset_id, seed) for seed in range(5)]
    run, url = f"/runs/{ids[-1]}", bench.connection["url"]
    five = [("baseline", ids[0]), *(("also", each) for each in ids[1:-1])]
    common, rare = json.dumps({"language": "fr"}), json.dumps({"topic": RARE_TOPIC})

    async def time_reading(label, reading):
        first = await seconds(reading())
        report(label, await median(reading, 5) * 1000, "ms", f"{first * 1000:,.0f} ms the first time")

    for label, path, query in (
        ("A page of a run's trials", "trials", {}),
        ("  sorted by score", "trials", {"sort": "score"}),
        ("  that did not pass, slowest first", "trials", {"passed": "false", "sort": "-latency"}),
        ("  of a 1% filter", "trials", {"filter": rare}),
        ("  of a 25% filter, sorted by score", "trials", {"filter": common, "sort": "score"}),
        ("Its groups by a metadata field of 100 values", "groups", {"by": "topic"}),
        ("  by one of 4 values", "groups", {"by": "language"}),
    ):
        await time_reading(label, partial(bench.fetch, "GET", f"{run}/{path}", params={"pageSize": 50, **query}))
    # Each pair is of runs that have not been read yet.
    for label, path in (
        ("Two runs compared", f"/runs/{ids[1]}/compare?baseline={ids[0]}"),
        ("  a page of the examples that got worse", f"/runs/{ids[3]}/diff?baseline={ids[2]}&change=worse&pageSize=50"),
    ):
        await time_reading(label, partial(bench.fetch, "GET", path))
    await time_reading(
        "  of five runs", partial(bench.fetch, "GET", f"{run}/diff", params=[*five, ("change", "worse")])
    )

    async with aiohttp.ClientSession(url, cookie_jar=aiohttp.CookieJar(unsafe=True)) as browser:

        async def show(path, query):
            async with browser.get(path, params=query, allow_redirects=False) as response:
                assert response.status == 200, await response.text()
                await response.read()

        (await browser.post("/sign-in", data={"token": bench.connection["token"]}, headers={"Origin": url})).close()
        for label, path, query in (
            ("The run's web page", run, {}),
            ("  with failed trials, sorted by score", run, {"passed": "false", "sort": "score:close"}),
            ("  broken down, with one group chosen", run, {"by": "language", "filter": common}),
            ("  compared with its baseline", f"{run}/compare", {"baseline": ids[0]}),
            ("  compared with four runs", f"{run}/compare", five),
        ):
            await time_reading(label, partial(show, path, query))


async def varied_run(bench, dataset_id, seed):
    """An external run with two evaluators, whose scores and latencies are drawn at random."""
    rng, evaluators = random.Random(seed), [{"name": name, "kind": "function"} for name in ("right", "close")]
    body = {"datasetId": dataset_id, "targetAgent": "Varied", "external": True, "evaluators": evaluators}
    run_id, after = (await bench.data("POST", "/runs", json=body))["id"], 0
    while due := await bench.data("GET", f"/runs/{run_id}/open-trials", params={"after": after}):
        examples = [trial["example"] for trial in due]
        results = [
            {
                "exampleId": example["id"],
                "response": f"{example['expectedResponse']} {seed}",
                "latencyMs": rng.expovariate(1 / 800),
                "scores": {"right": float(rng.random() < 0.8), "close": rng.random()},
            }
            for example in examples
        ]
        await bench.fetch("POST", f"/runs/{run_id}/trials", json={"trials": results})
        after = examples[-1]["sequenceNumber"]
    await bench.fetch("POST", f"/runs/{run_id}/finish?wait=true")
    return run_id
