"""The three servers, and two replicas of each process. A replica reaches a server of one node through a proxy."""

import asyncio
import os
import secrets
import sys
from contextlib import AsyncExitStack, asynccontextmanager

import aio_pika
import asyncpg
import psutil
from yarl import URL

from evalstore_local.concurrency import together
from evalstore_local.data_dir import claim
from evalstore_local.processes import TITLES, EvalstoreProcess
from evalstore_local.rabbitmq import MESH_VHOST
from evalstore_local.servers import running_servers
from tests.faults.proxy import proxy_to
from tests.faults.replicated import replicated_servers
from tests.faults.witnesses import Subscriber, watch_quotas
from tests.support.api_client import Api, data
from tests.support.paths import ROOT
from tests.support.scripted_agents import a2a_agent, drafting, openai_agent
from tests.support.stack import Stack

QUOTA = 30_000
SETTINGS = {
    "EVAL_DATASET_ARTIFACT_MAX_TOTAL_BYTES": str(QUOTA),
    "EVAL_DATASET_GEN_BATCH_SIZE": "2",
    "EVAL_SWEEP_INTERVAL": "2",
    "EVAL_UPLOAD_EXPIRY": "120",
    "PYTHONPATH": os.pathsep.join(str(ROOT / folder) for folder in (".", "shared", "services", "deploy")),
}
_LED_THROUGH_PROXIES = {"postgres": ["EVAL_DATABASE_URL"], "rabbitmq": ["EVAL_AMQP_URL", "EVAL_MESH_AMQP_URL"]}


class Replica(EvalstoreProcess):
    seconds_to_start = 120.0

    def __init__(self, kind, home, settings, traps):
        super().__init__(kind, home, settings, home.ports.pick(kind))
        self.kind, self.name, self.url = kind, home.path.name, f"http://127.0.0.1:{self.port}"
        self._command = [sys.executable, "-m", "tests.faults.launcher", kind, traps]

    async def is_frozen(self):
        return psutil.Process(self.pid).status() == psutil.STATUS_STOPPED

    def freeze(self):
        psutil.Process(self.pid).suspend()

    def thaw(self):
        if self.pid:
            psutil.Process(self.pid).resume()


class Cluster:
    def __init__(self, folder, servers):
        self.servers = servers
        self.token = secrets.token_hex()
        self.traps = folder / "traps"
        self.replicas = []
        self.apis = []
        """An HTTP client for each replica of the API."""
        self.proxies = {"postgres": {}, "rabbitmq": {}, "s3": {}}
        """By server, and then by replica. A presigned URL names its host, so all share the one to S3."""
        self.subscriber = Subscriber(self)
        self.bucket = servers.environment["EVAL_DATA_BUCKET_NAME"]

    def server(self, name):
        return getattr(self.servers, name)

    async def sql(self, query, *parameters):
        connection = await asyncpg.connect(self.servers.postgres.url)
        try:
            return await connection.fetch(query, *parameters)
        finally:
            await connection.close()

    async def objects(self, bucket=None):
        """Every key in the bucket, with its size."""
        pages = self.s3.get_paginator("list_objects_v2").paginate(Bucket=bucket or self.bucket)
        return {item["Key"]: item["Size"] async for page in pages for item in page.get("Contents", ())}

    def key_of(self, object_id):
        return f"{self.installation}/objects/{object_id}"

    @asynccontextmanager
    async def channel(self, vhost=MESH_VHOST):
        async with await aio_pika.connect(self.servers.rabbitmq.url(vhost)) as connection:
            yield await connection.channel()


@asynccontextmanager
async def running_cluster(folder, *, replicated=False):
    starting = replicated_servers if replicated else running_servers
    async with starting(folder / "servers") as servers, AsyncExitStack() as stack:
        cluster = Cluster(folder, servers)
        cluster.traps.mkdir()
        cluster.s3 = await stack.enter_async_context(Stack.s3(cluster))
        cluster.proxies["s3"]["all"] = await stack.enter_async_context(proxy_to(servers.s3.port))
        for kind in TITLES:
            for number in (1, 2):
                await _add_replica(cluster, stack, kind, folder / f"{kind}-{number}", has_proxies=not replicated)
        await together(*(replica.start() for replica in cluster.replicas))
        ((cluster.installation,),) = await cluster.sql("select id from installation")
        await _add_agents(cluster.apis[0], stack)
        await watch_quotas(cluster, QUOTA)
        await cluster.subscriber.subscribe()
        yield cluster


async def _add_replica(cluster, stack, kind, folder, *, has_proxies):
    settings = cluster.servers.environment | SETTINGS | {"EVAL_ADMIN_TOKEN": cluster.token}
    settings["EVAL_S3_ENDPOINT_URL"] = f"http://127.0.0.1:{cluster.proxies['s3']['all'].port}"
    servers = ["rabbitmq", "postgres"] if kind == "api" else ["rabbitmq"]
    for server in servers if has_proxies else ():
        proxy = await stack.enter_async_context(proxy_to(cluster.server(server).port))
        cluster.proxies[server][folder.name] = proxy
        settings |= {name: str(URL(settings[name]).with_port(proxy.port)) for name in _LED_THROUGH_PROXIES[server]}
    replica = Replica(kind, await stack.enter_async_context(claim(folder)), settings, cluster.traps)
    stack.push_async_callback(replica.kill)
    cluster.replicas.append(replica)
    if kind == "api":
        cluster.apis.append(await stack.enter_async_context(Api(replica.url, cluster.token)))


async def _add_agents(api, stack):
    """The orchestrator drafts a file in each batch, and the target takes files by reference: both leave objects."""
    script = drafting(delay=0.05, first={"input_file": {"filename": "drafted.txt", "content": "Drafted"}})
    await api.register("Orchestrator", await stack.enter_async_context(openai_agent(script)))

    async def answer(request):
        await asyncio.sleep(0.05)
        return "An answer"

    target = await stack.enter_async_context(a2a_agent(answer, direct=True))
    data(await api.put("/agents/Target", json=target.registration | {"fileDelivery": "uri"}))
