"""Each server goes down and comes back, and no process of ours is restarted."""

import asyncio
from contextlib import asynccontextmanager

import psutil

from evalstore_runtime.amqp.broker import Broker
from tests.support.api_client import data, error, eventually, unique
from tests.support.scripted_agents import a2a_agent, drafting


@asynccontextmanager
async def killed(stack, server):
    await server.kill()
    try:
        yield
    finally:
        await server.start()
        await stack.until_ready()


async def test_examples_and_jobs_outlive_a_broker_outage(stack, api, dataset, example):
    data(await api.attach(example))
    async with a2a_agent(drafting()) as agent:
        await api.register("Orchestrator", agent)
        async with killed(stack, stack.servers.rabbitmq):
            error(await api.attach(example, b"new"), 503, "ARTIFACT_SERVICE_UNAVAILABLE")
            assert (await api.delete(f"/examples/{example['id']}")).status_code == 204
            await api.add(dataset)
            asked = await api.post(
                f"/datasets/{dataset['id']}/examples/generate", json={"numExamples": 5, "focus": "x"}
            )
            assert data(asked, 202)["status"] == "queued"
            assert (await stack.probes.get(f"{stack.url}/readyz")).status_code == 200

        assert data(await api.get(f"/generations/{data(asked)['id']}?wait=true"))["status"] == "succeeded"
    assert len(await api.examples(dataset)) == 6
    await stack.until_storage_is_exact()

    async def is_relayed():
        return not await stack.sql("select from outbox")

    await eventually(is_relayed)


async def test_files_answer_503_while_storage_is_down_and_none_is_orphaned(stack, api, dataset, example):
    other = await api.add(dataset)
    for holder in (example, other):
        data(await api.attach(holder))

    async with killed(stack, stack.servers.s3):
        error(await api.attach(example, b"new"), 503, "ARTIFACT_SERVICE_UNAVAILABLE")
        error(await api.download(example), 503, "ARTIFACT_SERVICE_UNAVAILABLE")
        assert (await api.delete(f"/examples/{other['id']}")).status_code == 204

    assert (await api.download(example)).content == b"text"
    await stack.until_storage_is_exact()


async def test_an_acknowledged_write_survives_the_database_being_killed(stack, api, mesh, dataset):
    path, name = f"/datasets/{dataset['id']}/examples", unique()
    writes = [asyncio.create_task(api.post(path, json={"prompt": str(n)})) for n in range(100)]
    await asyncio.wait(writes, return_when=asyncio.FIRST_COMPLETED)

    async with killed(stack, stack.servers.postgres):
        responses = await asyncio.gather(*writes)
        error(await api.get(path), 503)
        error(await mesh.send("datasets.list", {}), 503)
        await mesh.publish("datasets.create", {"name": name}, reply_to=None)
        assert (await stack.probes.get(f"{stack.url}/readyz")).status_code == 503
        assert (await stack.probes.get(f"{stack.url}/healthz")).status_code == 200

    assert {response.status_code for response in responses} <= {201, 503}
    assert {data(response)["prompt"] for response in responses if response.is_success} <= set(
        await api.prompts(dataset)
    )
    await eventually(lambda: api.everything("/datasets", name=name))


async def test_a_frozen_database_hangs_no_request(stack, api, dataset):
    postmaster = psutil.Process(stack.servers.postgres.pid)
    async with stack.as_role("editor") as editor:
        frozen = [postmaster, *postmaster.children()]
        for process in frozen:
            process.suspend()
        try:
            async with asyncio.timeout(60):
                responses = await asyncio.gather(editor.get("/datasets"), api.import_(dataset, "prompt\np\n"))
        finally:
            for process in frozen:
                process.resume()

    for response in responses:
        error(response, 503)
    assert (await api.add(dataset))["version"] == 1


async def test_a_broker_url_may_set_its_own_heartbeat(servers):
    async def heartbeat_of(url):
        broker, channels = Broker(url, "caller"), asyncio.Queue()
        broker.on_connect(channels.put)
        async with broker.running():
            return (await (await channels.get()).get_underlay_channel()).connection.connection_tune.heartbeat

    assert await heartbeat_of(servers.rabbitmq.url()) == 5
    assert await heartbeat_of(f"{servers.rabbitmq.url()}?heartbeat=600") == 600
