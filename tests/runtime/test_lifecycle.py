"""Real processes, from their start to SIGTERM."""

import asyncio
import re

import pytest
from yarl import URL

from tests.conftest import SPARE_VHOST
from tests.support.api_client import Api, data, error, eventually, unique
from tests.support.mesh_client import mesh_service
from tests.support.processes import database_closed, free_port, launched, samples
from tests.support.raw_http import begun, example_of
from tests.support.runs import Agents, adding, finished, start, sums
from tests.support.scripted_agents import in_turn, stalling


def api_settings(servers, **options):
    url = URL(servers.environment["EVAL_DATABASE_URL"]).with_query(options)
    return {"amqp_url": servers.rabbitmq.url(SPARE_VHOST), "admin_token": "token", "database_url": url}


async def logged(process, message):
    async def entries():
        return [entry for entry in process.log if message in entry["message"]]

    return await eventually(entries, 60)


async def test_an_api_without_its_database_is_alive_but_not_ready(servers, tmp_path):
    settings = api_settings(servers)
    settings["database_url"] = settings["database_url"].with_port(free_port())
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


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"sslmode": "SECRET"}, "option"),
        ({"connect_timeout": "SECRET"}, "option"),
        ({"sslmode": "require"}, "TLS"),
        ({"role": "pg_monitor"}, "permission denied"),
    ],
)
async def test_a_database_url_that_cannot_work_stops_the_api_by_name(servers, tmp_path, options, cause):
    async with launched("api", api_settings(servers, **options), tmp_path) as process:
        assert await process.exit_code() == 1

    (line,) = process.log_path.read_text().splitlines()
    assert "EVAL_DATABASE_URL" in line
    assert cause in line
    assert "SECRET" not in line


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"target_session_attrs": "standby"}, "TargetServerAttributeNotMatched"),
        ({"default_transaction_read_only": "on"}, "PostgreSQL is read-only"),
    ],
)
async def test_an_api_waits_for_a_host_that_it_can_use_and_names_a_mistyped_setting(servers, tmp_path, options, cause):
    settings = api_settings(servers, **options) | {"dataset_gen_timout": 5}
    async with launched("api", settings, tmp_path) as process:
        waiting, *_ = await logged(process, "waiting for the database")

        assert (cause in waiting["error"], waiting["check"]) == (True, "EVAL_DATABASE_URL")
        assert re.match("EVAL_DATASET_GEN_TIMOUT .* EVAL_DATASET_GEN_TIMEOUT", process.log[0]["message"])


async def test_the_loss_and_the_return_of_the_database_are_logged(custom_stack, caplog):
    caplog.set_level("INFO", "evalstore_runtime.observability.logs")

    async def until_logged(message):
        async def is_logged():
            return message in caplog.messages

        await eventually(is_logged)

    async with custom_stack(processes=["api"]) as stack:
        async with database_closed(stack):
            await until_logged("database unavailable")
        await until_logged("database available")


def artifact_store(servers, folder, **changes):
    variables = servers.environment | {"EVAL_AMQP_URL": servers.rabbitmq.url(SPARE_VHOST)}
    return launched("artifacts", {}, folder, **variables | changes)


@pytest.mark.parametrize("variable", ["AWS_SECRET_ACCESS_KEY", "EVAL_S3_ENDPOINT_URL"])
async def test_the_artifact_store_logs_once_why_storage_fails(servers, tmp_path, variable):
    value, cause = {
        "AWS_SECRET_ACCESS_KEY": ("SECRET", "credentials are wrong"),
        "EVAL_S3_ENDPOINT_URL": (f"http://127.0.0.1:{free_port()}", "EndpointConnectionError"),
    }[variable]
    async with artifact_store(servers, tmp_path, **{variable: value}) as process:
        await logged(process, "data bucket unavailable")
        for response in await asyncio.gather(*(process.probe("/readyz") for _ in range(5))):
            assert response.status_code == 503

        (entry,) = await logged(process, "data bucket unavailable")
    assert cause in entry["error"]
    assert value not in process.log_path.read_text()


async def test_the_artifact_store_logs_a_missing_bucket_and_then_that_it_is_there(stack, tmp_path):
    bucket = unique("late")
    async with artifact_store(stack.servers, tmp_path, EVAL_DATA_BUCKET_NAME=bucket) as process, stack.s3() as s3:
        (entry,) = await logged(process, "data bucket unavailable")
        assert "no such bucket" in entry["error"]
        assert "EVAL_DATA_BUCKET_NAME" in entry["check"]

        await s3.create_bucket(Bucket=bucket)
        assert len(await logged(process, "data bucket available")) == 1


async def test_aws_settings_that_cannot_work_stop_the_artifact_store_in_one_line(servers, tmp_path):
    async with artifact_store(servers, tmp_path, AWS_DEFAULT_REGION="eu west") as process:
        assert await process.exit_code() == 1

    (line,) = process.log_path.read_text().splitlines()
    assert "region" in line
