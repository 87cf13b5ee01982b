"""A broker that is set up otherwise than that of `evalstore up`."""

import subprocess
from contextlib import asynccontextmanager
from dataclasses import replace
from unittest.mock import patch

import aio_pika
import pytest
from yarl import URL

from evalstore_local import rabbitmq
from evalstore_local.child import answers
from evalstore_local.install import installed_servers
from evalstore_runtime.messages.trials import RunSlot
from tests.servers.programs import running
from tests.servers.steps import attach_download_and_remove, until_problem
from tests.support.api_client import data, error, eventually
from tests.support.mesh_client import mesh_service
from tests.support.processes import free_port, launched
from tests.support.runs import Agents, adding, finished, start, sums
from tests.support.stack import running_stack

TLS = """\
listeners.ssl.1 = 127.0.0.1:{port}
ssl_options.cacertfile = {folder}/ca.pem
ssl_options.certfile = {folder}/broker.pem
ssl_options.keyfile = {folder}/broker.key
ssl_options.verify = verify_peer
ssl_options.fail_if_no_peer_cert = true
"""


@asynccontextmanager
async def broker_with(config):
    with patch.object(rabbitmq, "CONFIG", rabbitmq.CONFIG.replace("disk_free_limit", "# ") + config):
        async with running(rabbitmq.RabbitMQ, await installed_servers()) as broker:
            yield broker


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    """The broker's is for 127.0.0.1 alone."""
    folder = tmp_path_factory.mktemp("certificates")
    signed = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:false -addext subjectAltName=IP:127.0.0.1"
    for name, options in (("ca", "-addext keyUsage=keyCertSign"), ("broker", signed), ("client", signed)):
        command = f"openssl req -x509 -newkey rsa:2048 -noenc -subj /CN={name} -keyout {name}.key -out {name}.pem"
        subprocess.run(f"{command} {options}".split(), cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture(scope="module")
async def broker(certificates):
    """It has a port with TLS, and makes a quorum queue of any whose type is not named."""
    port = free_port()
    async with broker_with(TLS.format(port=port, folder=certificates) + "default_queue_type = quorum\n") as broker:
        files = {"cafile": "ca.pem", "certfile": "client.pem", "keyfile": "client.key"}
        options = {option: str(certificates / name) for option, name in files.items()}
        broker.tls_url = URL(broker.url()).with_scheme("amqps").with_port(port).with_query(options)
        await eventually(lambda: answers(port))
        yield broker


async def test_every_process_works_over_tls_and_with_another_default_queue_type(servers, broker):
    urls = {"amqp_url": broker.tls_url, "mesh_amqp_url": broker.tls_url.with_path("mesh", keep_query=True)}
    async with (
        running_stack(replace(servers, rabbitmq=broker), **{name: str(url) for name, url in urls.items()}) as stack,
        mesh_service(stack.servers.mesh_amqp_url, stack.token) as mesh,
        Agents(stack) as agents,
    ):
        await attach_download_and_remove(stack)
        data(await mesh.send("datasets.create", {"name": "by queue"}), 201)
        run = await start(stack.api, await stack.api.dataset(*sums(3)), await agents(adding(), "mesh"))
        assert (await finished(stack.api, run))["status"] == "completed"


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda url, _: url.without_query_params("cafile"), "certificate does not suit"),
        (lambda url, _: url.with_host("localhost"), "certificate does not suit"),
        (lambda url, _: url.without_query_params("certfile", "keyfile"), "certfile and keyfile"),
        (lambda url, _: url.with_scheme("amqp"), "needs amqps://"),
        (lambda url, broker: url.with_port(broker.port), "TLS to RabbitMQ failed"),
        (lambda url, _: url.with_password("SECRET"), "user or password"),
        (lambda url, _: url.with_path("absent", keep_query=True), "refuses the URL's vhost"),
        (lambda url, broker: broker.url("mesh", user="mesh"), "access to queue"),
    ],
    ids=["authority", "host", "client certificate", "no TLS", "port without TLS", "password", "vhost", "rights"],
)
async def test_a_url_that_cannot_work_stops_readiness_with_its_cause(broker, tmp_path, mistake, cause):
    async with launched("worker", {"amqp_url": mistake(broker.tls_url, broker)}, tmp_path) as process:
        await until_problem(process, "broker", cause)

    assert cause in process.log_path.read_text()
    assert "SECRET" not in process.log_path.read_text()


async def test_a_queue_of_another_type_is_named_and_deleting_it_mends_that(broker, tmp_path):
    async with await aio_pika.connect(broker.url()) as connection:
        await (channel := await connection.channel()).queue_delete(RunSlot.queue)
        await channel.declare_queue(RunSlot.queue, durable=True, arguments={"x-queue-type": "classic"})

        async with launched("worker", {"amqp_url": broker.url()}, tmp_path) as process:
            await until_problem(process, "broker", f"for queue '{RunSlot.queue}'")
            await channel.queue_delete(RunSlot.queue)
            await process.until_ready()


async def test_a_broker_whose_disk_is_full_shows_in_readiness_and_examples_still_work(custom_stack):
    async def start_api(stack):
        with patch.object(stack, "until_ready"):
            await stack.start("api")

    async with (
        broker_with("disk_free_limit.absolute = 1000000GB\n") as broker,
        custom_stack(processes=[], prepare=start_api, amqp_url=broker.url(), sweep_interval=0.2) as stack,
    ):

        async def is_named():
            return "its disk or its memory is nearly full" in (await stack.probes.get(f"{stack.url}/readyz")).text

        await eventually(is_named)
        example = await stack.api.add(await stack.api.dataset())
        error(await stack.api.attach(example), 503, "ARTIFACT_SERVICE_UNAVAILABLE")
