"""evalstore's three processes, run inside the test's own, on the real servers and a database of their own."""

import os
import secrets
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from unittest.mock import patch

import asyncpg
import httpx
from yarl import URL

from evalstore_api import app as api_app
from evalstore_api.core.settings import ApiSettings
from evalstore_artifacts import app as artifacts_app
from evalstore_artifacts.settings import ArtifactSettings
from evalstore_local.servers import Servers, running_servers
from evalstore_worker import app as worker_app
from evalstore_worker.settings import WorkerSettings
from tests.servers.programs import MinIO, PgBouncer, SeaweedFS, running
from tests.support.api_client import Api, data, eventually, unique
from tests.support.s3 import s3_client

PROCESSES = {
    "api": (api_app.running, ApiSettings),
    "artifacts": (artifacts_app.running, ArtifactSettings),
    "worker": (worker_app.running, WorkerSettings),
}


class Stack:
    def __init__(self, servers, settings):
        self.servers, self.settings = servers, settings
        self.token = settings["admin_token"]
        self._running, self._ports = {}, {}

    @property
    def url(self):
        return f"http://127.0.0.1:{self._ports['api']}"

    async def start(self, name, **changes):
        """Start a process on the port that it had before, if any."""
        run, kind = PROCESSES[name]
        values = {key: value for key, value in (self.settings | changes).items() if key in kind.model_fields}
        for url in values.keys() & {"amqp_url", "mesh_amqp_url"}:
            # A test that is not async stops the loop that these processes share, and with it their heartbeats.
            values[url] = values[url] and str(URL(values[url]).update_query(heartbeat=600))
        if "database_url" in values and self.servers.pooler:
            values["database_url"] = self.servers.pooler.in_front_of(values["database_url"])
        self._running[name] = AsyncExitStack()
        settings = kind(**values, port=self._ports.get(name, 0))
        self._ports[name] = await self._running[name].enter_async_context(run(settings))
        await self.until_ready(name)

    async def stop(self, name):
        await self._running.pop(name).aclose()

    @asynccontextmanager
    async def without(self, name):
        await self.stop(name)
        try:
            yield
        finally:
            await self.start(name)

    async def until_ready(self, *names):
        async def all_checks_pass(name):
            return all(
                (await self.probes.get(f"http://127.0.0.1:{self._ports[name]}/readyz")).json()["checks"].values()
            )

        for name in names or self._running:
            await eventually(lambda name=name: all_checks_pass(name), 60)

    @asynccontextmanager
    async def as_role(self, role):
        name = unique(role)
        token = data(await self.api.post("/tokens", json={"name": name, "role": role}), 201)["token"]
        async with Api(self.url, token) as api:
            api.token, api.name = token, name
            yield api

    async def sql(self, query, *parameters):
        connection = await asyncpg.connect(self.settings["database_url"])
        try:
            return await connection.fetch(query, *parameters)
        finally:
            await connection.close()

    def s3(self):
        names = ("EVAL_S3_ENDPOINT_URL", "AWS_DEFAULT_REGION", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
        return s3_client(*(self.servers.environment[name] for name in names))

    async def objects(self):
        """This installation's S3 keys, without their prefix, to their sizes."""
        prefix = f"{(await self.sql('select id from installation'))[0]['id']}/"
        pages = self._s3.get_paginator("list_objects_v2").paginate(
            Bucket=self.settings["data_bucket_name"], Prefix=prefix
        )
        return {
            item["Key"].removeprefix(prefix): item["Size"] async for page in pages for item in page.get("Contents", ())
        }

    async def until_storage_is_exact(self):
        """S3 holds the standing artifacts and nothing else, and every dataset's count of bytes is right."""

        async def is_exact():
            standing = await self.sql(
                "select coalesce(shared_object_id, id) as id, size from artifacts where not destroyed"
            )
            return await self.objects() == {f"objects/{row['id']}": row["size"] for row in standing}

        await eventually(is_exact)
        assert not await self.sql(
            """
            select id from datasets d where artifact_bytes <>
                (select coalesce(sum(size), 0) from artifacts
                    where dataset_id = d.id and not destroyed and shared_object_id is null)
            """
        )


@dataclass(frozen=True)
class PrivateServers(Servers):
    pooler: PgBouncer | None = None
    """Between the API and PostgreSQL. A test's own queries do not pass through it."""


@asynccontextmanager
async def private_servers(folder, **options):
    """Real servers, whose S3 credentials take the place of the developer's own settings and AWS account.

    EVALSTORE_TEST_S3 names another S3 server, and EVALSTORE_TEST_POOLING the mode of a PgBouncer.
    """
    async with running_servers(folder, **options) as usual, AsyncExitStack() as others:
        servers = PrivateServers(**vars(usual))
        if name := os.environ.get("EVALSTORE_TEST_S3"):
            kind = {"minio": MinIO, "seaweedfs": SeaweedFS}[name]
            servers = replace(servers, s3=await others.enter_async_context(running(kind)))
        if mode := os.environ.get("EVALSTORE_TEST_POOLING"):
            # Each stack has a database, and so a pool, whose idle sessions would in time use up PostgreSQL's 100.
            pooler = running(PgBouncer, usual.postgres, mode, max_user_connections=80)
            servers = replace(servers, pooler=await others.enter_async_context(pooler))
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("EVAL_", "AWS_"))}
        credentials = {name: value for name, value in servers.environment.items() if name.startswith("AWS_")}
        with patch.dict(os.environ, inherited | credentials | {"AWS_EC2_METADATA_DISABLED": "true"}, clear=True):
            yield servers


@asynccontextmanager
async def running_stack(servers, *, vhost=None, processes=tuple(PROCESSES), prepare=None, **settings):
    """Settings are named as in Python. A stack on another vhost has no mesh unless it is given one."""
    found = {name.removeprefix("EVAL_").lower(): value for name, value in servers.environment.items()}
    if vhost:
        found |= {"amqp_url": servers.rabbitmq.url(vhost), "mesh_amqp_url": None}
    database = unique("test").replace("-", "_")
    admin = await asyncpg.connect(found["database_url"])
    await admin.execute(f"create database {database}")
    await admin.close()
    found |= {"database_url": str(URL(found["database_url"]).with_path(database)), "admin_token": secrets.token_hex()}

    stack = Stack(servers, found | settings)
    async with httpx.AsyncClient(trust_env=False) as stack.probes, stack.s3() as stack._s3:
        try:
            if prepare:
                await prepare(stack)
            for name in processes:
                await stack.start(name)
            async with Api(stack.url, stack.token) as stack.api:
                yield stack
        finally:
            for name in reversed(list(stack._running)):
                await stack.stop(name)
