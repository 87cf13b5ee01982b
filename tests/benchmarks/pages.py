"""The web app's pages, and the parts that follow a page, for a signed-in browser."""

import json
import random
from functools import partial

import aiohttp

from tests.benchmarks.harness import median, report
from tests.benchmarks.rows import RARE_TOPIC, RARE_WORD
from tests.support.scripted_agents import openai_agent


async def two_runs(bench, dataset):
    """Of up to 5,000 examples, by an agent whose answers differ each time."""

    async def answer(_):
        return " ".join(random.choices(["the", "a", "so,", "and,", "café"], k=20))

    chosen = (
        {"language": "fr", "difficulty": [1, "1"]}
        if bench.size <= 100_000
        else {"topic": RARE_TOPIC, "difficulty": [1, "1"]}
    )
    request = {"datasetId": dataset.rpartition("/")[2], "targetAgent": "Shown", "filter": chosen, "wait": True}
    async with openai_agent(answer) as agent:
        await bench.fetch("PUT", "/agents/Shown", json=agent.registration)
        request["evaluators"] = ["exact_match", "levenshtein"]
        return [(await bench.data("POST", "/runs", json=request))["id"] for _ in range(2)]


async def measure(bench):
    url, dataset = bench.connection["url"], await bench.filled()
    (example,) = await bench.data("GET", f"{dataset}/examples", params={"pageSize": 1})
    baseline, run = await two_runs(bench, dataset)
    async with aiohttp.ClientSession(url, cookie_jar=aiohttp.CookieJar(unsafe=True)) as browser:

        async def show(path, query):
            async with browser.get(path, params=query, allow_redirects=False) as response:
                assert response.status == 200, await response.text()
                await response.read()

        (await browser.post("/sign-in", data={"token": bench.connection["token"]}, headers={"Origin": url})).close()
        for work, path, query in [
            ("Dashboard", "/dashboard/evals", {}),
            ("Golden datasets", "/dashboard/evals", {"tab": "golden"}),
            ("Datasets", "/datasets", {}),
            ("Examples, first page", dataset, {}),
            ("Examples, deep page", dataset, {"pageNumber": max(bench.size * 9 // 10 // 50, 1)}),
            ("Examples, with the editor open", dataset, {"example": example["id"]}),
            ("Examples, 1% filter", dataset, {"filter": json.dumps({"topic": RARE_TOPIC})}),
            ("Examples, 25% filter", dataset, {"filter": '{"language": "fr"}'}),
            ("Examples, rare search", dataset, {"search": RARE_WORD}),
            ("Examples, common search", dataset, {"search": "comma"}),
            ("Versions", f"{dataset}/versions", {}),
            ("Releases", f"{dataset}/releases", {}),
            ("Check", f"{dataset}/check", {}),
            ("Runs", "/runs", {}),
            ("A run", f"/runs/{run}", {}),
            ("A run, with a trial open", f"/runs/{run}", {"example": example["id"]}),
            ("Two runs compared", f"/runs/{run}/compare", {"baseline": baseline}),
            ("Agents", "/agents", {}),
            ("Tokens", "/tokens", {}),
            ("Part: the editor", f"{dataset}/panel", {"example": example["id"]}),
            ("Part: the changes of the whole import", f"{dataset}/changes", {}),
            ("Part: groups by topic", f"{dataset}/groups", {"by": "topic"}),
        ]:
            report(work, await median(partial(show, path, query), 9) * 1000, "ms")
