"""Real processes, from their start to SIGTERM."""

import asyncio

import pytest
from yarl import URL

from tests.api_client import Api, data, error, eventually, unique
from tests.conftest import SPARE_VHOST
from tests.mesh_client import mesh_service
from tests.processes import free_port, launched, samples
from tests.raw_http import begun, example_of
from tests.runs import Agents, adding, finished, start, sums
from tests.scripted_agents import in_turn, stalling


async def test_an_api_without_its_database_is_alive_but_not_ready(servers, tmp_path):
    settings = {"amqp_url": servers.rabbitmq.url(SPARE_VHOST), "admin_token": "token"}
    settings["database_url"] = URL(servers.environment["EVAL_DATABASE_URL"]).with_port(free_port())
    async with launched("api", settings, tmp_path) as process, Api(process.url, "token") as api:
        assert (await eventually(lambda: process.probe("/healthz"), 60)).status_code == 200

        assert (await process.probe("/readyz")).status_code == 503
        assert samples(await process.probe("/metrics"))("dependency_up", dependency="database") == 0
        assert "database" in error(await api.get("/datasets"), 503)
        await process.terminate()
        assert await process.exit_code() == 0


async def test_sigterm_lets_the_api_finish_an_upload_and_a_command_and_a_second_ends_the_rest(custom_stack, tmp_path):
    async with custom_stack(processes=["api"]) as stack:
        api, vhost = stack.api, stack.settings["amqp_url"]
        data(await api.put("/agents/Orchestrator", json={"protocol": "openai", "url": stack.url, "model": "unasked"}))
        job = data(await api.post("/datasets/generate", json={"numExamples": 1, "focus": "x"}))["id"]
        path, body = f"/datasets/{(await api.dataset())['id']}/examples", example_of(1000)

        async with launched("api", stack.settings | {"mesh_amqp_url": vhost}, tmp_path) as replica:
            await replica.until_ready()
            async with (
                mesh_service(vhost, stack.token, events=False) as mesh,
                begun(replica.url, stack.token, "POST", path, length=len(body)) as upload,
                begun(replica.url, stack.token, "POST", path, length=len(body)) as endless,
            ):
                await upload.send(body[:500])
                await mesh.publish("generations.get", {"generationId": job, "wait": True}, correlation_id="in hand")
                data(await mesh.send("datasets.list", {}))
                await replica.terminate()

                async def has_stopped_listening():
                    return not await replica.probe("/readyz")

                await eventually(has_stopped_listening)
                await mesh.publish("datasets.create", {"name": (late := unique())}, correlation_id="late")
                await upload.send(body[500:])
                answered = await upload.response()
                assert (answered.status_code, answered.headers["Connection"]) == (201, "close")
                data(await api.post(f"/generations/{job}/cancel"))
                assert data(await mesh.reply("in hand"))["status"] == "cancelled"

                replica.child.terminate()
                assert "stopping" in error(await endless.response(), 503)
                assert await replica.exit_code() == 0

                assert await api.everything("/datasets", name=late) == []
                await stack.stop("api")
                await stack.start("api", mesh_amqp_url=vhost)
                assert data(await mesh.reply("late"), 201)["name"] == late


async def test_sigterm_lets_a_worker_finish_what_it_can_in_time_and_hand_back_the_rest(custom_stack, tmp_path):
    gate = asyncio.Event()

    async def held(request):
        await gate.wait()
        return await adding()(request)

    async with custom_stack(processes=["api"]) as stack, Agents(stack) as agents:
        agent = await agents(in_turn(held, stalling(), adding()))
        run = await start(stack.api, await stack.api.dataset(*sums(3)), agent, concurrency=2)
        async with launched("worker", stack.settings | {"drain_timeout": 2}, tmp_path) as worker:
            await worker.until_ready()
            await agent.until_asked(2)
            await worker.terminate()
            await asyncio.sleep(0.5)
            assert samples(await worker.probe("/metrics"))("work_in_hand") == 2
            gate.set()
            assert await worker.exit_code() == 0

        assert (len(agent.requests), agent.cancelled) == (2, agent.requests[1:])
        assert data(await stack.api.get(f"/runs/{run['id']}"))["succeeded"] == 1
        await stack.start("worker")
        assert (await finished(stack.api, run))["succeeded"] == 3
        assert len(agent.requests) == 4


@pytest.mark.parametrize("option", ["sslmode", "connect_timeout"])
async def test_a_database_url_that_cannot_work_stops_the_api_by_name(servers, tmp_path, option):
    settings = {"amqp_url": servers.rabbitmq.url(SPARE_VHOST), "admin_token": "token"}
    settings["database_url"] = URL(servers.environment["EVAL_DATABASE_URL"]).with_query({option: "SECRET"})
    async with launched("api", settings, tmp_path) as process:
        assert await process.exit_code() == 1

    (line,) = process.log_path.read_text().splitlines()
    assert "EVAL_DATABASE_URL" in line
    assert "SECRET" not in line
