"""The ways in which users call an operation. Each turns what it is given into a coroutine."""

import asyncio
import hashlib
import json
import os
import re
import statistics
import subprocess
import sys
import time
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

import aiohttp
from yarl import URL

from evalstore import Client
from tests.benchmarks.harness import seconds
from tests.support.api_client import PREFIX, data, unique
from tests.support.mesh_client import mesh_service

COLUMNS_HEADING = f"  {'Milliseconds':<30}" + "".join(
    f"{column:>10}" for column in ("First", "HTTP", "Queue", "Python", "Command")
)
_SECONDS_EACH = 1
_MOST_TIMES = 15


async def report_feature(name, *calls, before=None):
    """A row under that heading. The very first call is shown apart, since some answers are kept for a while."""
    columns = [await _times(call, before) for call in calls]
    first = next(times[0] for times in columns if times)
    figures = [first, *(times and statistics.median_low(times) for times in columns)]
    cells = (f"{figure:>10,.{int(figure < 100)}f}" if figure else f"{'-':>10}" for figure in figures)
    print(f"  {name:<30}{''.join(cells)}", flush=True)


async def _times(call, before):
    times, end = [], time.monotonic() + _SECONDS_EACH
    while call and time.monotonic() < end and len(times) < _MOST_TIMES:
        if before:
            await before()
        times.append(await seconds(call()) * 1000)
    return times


class Interfaces:
    def __init__(self, bench, routes, mesh, client, storage):
        self._bench, self._routes, self._mesh, self._client, self._storage = bench, routes, mesh, client, storage

    async def http(self, operation, file=None, **fields):
        method, path = self._routes[".".join(filter(None, [operation, fields.pop("role", None)]))]
        path = re.sub(r"\{(\w+)\}", lambda name: fields.pop(name[1]), path)
        if method != "GET" and not file:
            return await self._bench.fetch(method, path, json=fields)
        query = {name: value if isinstance(value, str) else json.dumps(value) for name, value in fields.items()}
        if not file:
            return await self._bench.drain(path, params=query)
        with file.open("rb") as content:
            return await self._bench.fetch(method, path, params=query, data={"file": content})

    async def queue(self, operation, file=None, **fields):
        if file:
            fields["uploadId"] = await self._upload(file)
        if operation == "artifacts.download":
            del fields["filename"]
            async with self._storage.get(
                URL((await self._send("artifacts.get", fields))["url"], encoded=True)
            ) as reply:
                return await reply.read()
        return await self._send(operation, fields)

    async def python(self, method, *arguments, **options):
        def call():
            result = getattr(self._client, method)(*arguments, **options)
            if method == "start_run":
                return self._client.wait_for_run(result)
            return result.wait() if method == "generate" else result

        return await asyncio.to_thread(call)

    async def command(self, *arguments):
        connection = self._bench.connection
        environment = os.environ | {"EVALSTORE_URL": connection["url"], "EVALSTORE_TOKEN": connection["token"]}
        command = [Path(sys.executable).with_name("evalstore"), *map(str, arguments)]
        done = await asyncio.to_thread(partial(subprocess.run, command, env=environment, capture_output=True))
        assert done.returncode in (0, 8), done.stderr  # 8 says that a check found something.

    async def _send(self, operation, fields):
        await self._mesh.publish(operation, fields, correlation_id=(call := unique()), message_id=call)
        reply = await self._mesh.replies[call].get()
        return data(reply, reply.status_code if reply.is_success else 200)

    async def _upload(self, file):
        with file.open("rb") as content:
            digest = hashlib.file_digest(content, "sha256").hexdigest()
            wanted = {"filename": file.name, "size": content.tell(), "contentHash": digest}
            upload = await self._send("uploads.start", wanted)
            content.seek(0)
            await self._storage.put(URL(upload["url"], encoded=True), data=content, headers=upload["headers"])
        return upload["uploadId"]


@asynccontextmanager
async def open_interfaces(bench):
    url, token = bench.connection["url"], bench.connection["token"]
    async with bench.http.get(f"{url}/openapi.json") as document:
        paths = (await document.json())["paths"]
    routes = {
        operation["operationId"]: (method.upper(), path.removeprefix(PREFIX))
        for path, operations in paths.items()
        for method, operation in operations.items()
    }
    async with (
        mesh_service(bench.connection["meshAmqpUrl"], token, events=False) as mesh,
        aiohttp.ClientSession(raise_for_status=True) as storage,
    ):
        with Client(url=url, token=token) as client:
            yield Interfaces(bench, routes, mesh, client, storage)
