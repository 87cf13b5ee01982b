"""What the tests of runs share."""

import re
from contextlib import AsyncExitStack

from tests.support.api_client import data, eventually, unique
from tests.support.s3 import s3_client
from tests.support.scripted_agents import a2a_agent, mesh_agent, openai_agent, sam_agent

PROTOCOLS = ["a2a 1.0", "a2a 0.3", "mesh", "openai", "sam"]


def sums(count, **fields):
    return [{"prompt": f"What is {n} + {n}?", "expectedResponse": str(2 * n), **fields} for n in range(1, count + 1)]


def adding(is_right=lambda n: True):
    async def script(request):
        n = int(re.search(r"\d+", request.text)[0])
        return str(2 * n) if is_right(n) else "No idea"

    return script


class Agents(AsyncExitStack):
    """Starts scripted agents, and registers each under a `name` of its own."""

    def __init__(self, stack):
        super().__init__()
        self._stack = stack

    async def __call__(self, script, protocol="openai", *, name=None, api=None, **registration):
        name = name or unique("agent")
        match protocol.split():
            case ["a2a", version]:
                starting = a2a_agent(script, version=version)
            case ["mesh"]:
                starting = mesh_agent(self._stack.servers.mesh_amqp_url, name, script)
            case ["sam"]:
                starting = sam_agent(script)
            case _:
                starting = openai_agent(script)
        agent = await self.enter_async_context(starting)
        agent.name = name
        agent.registration |= registration
        await (api or self._stack.api).register(name, agent)
        return agent


def counts_of(run, evaluator="exact_match"):
    """An evaluator's mean, and how its trials count."""
    return {name: run["scores"][evaluator][name] for name in ("mean", "scored", "skipped", "errors")}


async def post_run(api, dataset, agent, *, wait=False, **options):
    body = {"datasetId": dataset["id"], "targetAgent": agent.name} | options
    return await api.post("/runs", params={"wait": wait}, json=body)


async def start(api, dataset, agent, **options):
    return data(await post_run(api, dataset, agent, **options), 202)


async def run_to_end(api, dataset, agent, **options):
    return data(await post_run(api, dataset, agent, wait=True, **options), 200)


async def recorded(api, dataset, results, **options):
    """An external run with these results, in the order of the examples and their repeats. Its scores are its own."""
    names = dict.fromkeys(name for result in results for name in result.get("scores", ())) or ["first"]
    evaluators = [{"name": name, "kind": "function"} for name in names]
    body = {"datasetId": dataset["id"], "targetAgent": "Recorded", "external": True, "evaluators": evaluators}
    run = data(await api.post("/runs", json=body | options), 202)
    due = data(await api.get(f"/runs/{run['id']}/open-trials"))
    trials = [
        {"exampleId": trial["example"]["id"], "repeat": trial["repeat"]} | result
        for trial, result in zip(due, results, strict=True)
    ]
    data(await api.post(f"/runs/{run['id']}/trials", json={"trials": trials}))
    return data(await api.post(f"/runs/{run['id']}/finish?wait=true"))


async def finished(api, run):
    return data(await api.get(f"/runs/{run['id']}?wait=true"))


async def trials_of(api, run, **query):
    return await api.everything(f"/runs/{run['id']}/trials", **query)


async def mesh_bucket(servers):
    """Every object that a mesh service's own credentials can read."""
    key, bucket = servers.s3.mesh_key, servers.environment["EVAL_MESH_BUCKET_NAME"]
    async with s3_client(servers.s3.url, servers.environment["AWS_DEFAULT_REGION"], key.id, key.secret) as s3:
        objects = {}
        for item in (await s3.list_objects_v2(Bucket=bucket)).get("Contents", ()):
            try:
                objects[item["Key"]] = await (await s3.get_object(Bucket=bucket, Key=item["Key"]))["Body"].read()
            except s3.exceptions.NoSuchKey:
                continue
        return objects


async def until_nothing_is_staged(servers):
    async def is_empty():
        return not await mesh_bucket(servers)

    await eventually(is_empty)
