"""evalstore's processes as real children, for what only shows there: signals, logs and the environment."""

import asyncio
import json
import os
import socket
import sys
from contextlib import asynccontextmanager, suppress

import asyncpg
import httpx
from prometheus_client.parser import text_string_to_metric_families
from yarl import URL

from tests.support.api_client import eventually


class Process:
    def __init__(self, child, port, log_path):
        self.child, self.port, self.log_path = child, port, log_path
        self.url = f"http://127.0.0.1:{port}"

    @property
    def log(self):
        return [json.loads(line) for line in self.log_path.read_text().splitlines()]

    async def probe(self, path):
        """None while it is not listening."""
        assert self.child.returncode is None, self.log_path.read_text()
        with suppress(httpx.TransportError):
            async with httpx.AsyncClient(trust_env=False, verify=False) as http:
                return await http.get(self.url + path)

    async def until_ready(self):
        async def is_ready():
            await asyncio.sleep(0.05)
            return (response := await self.probe("/readyz")) and all(response.json()["checks"].values())

        await eventually(is_ready, 60)

    async def terminate(self):
        """Send SIGTERM, and wait until it has been noticed."""

        async def is_stopping():
            return '"stopping"' in self.log_path.read_text()

        self.child.terminate()
        await eventually(is_stopping)

    async def exit_code(self):
        return await asyncio.wait_for(self.child.wait(), 30)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@asynccontextmanager
async def launched(name, settings, folder, **variables):
    """`settings` are named as in Python. It is not yet ready."""
    port = free_port()
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("EVAL_", "OTEL_"))}
    environment |= {f"EVAL_{key.upper()}": str(value) for key, value in settings.items() if value is not None}
    environment |= {"EVAL_PORT": str(port), "AWS_EC2_METADATA_DISABLED": "true"} | variables
    log_path = folder / f"{name}-{port}.log"
    with log_path.open("w") as log:
        child = await asyncio.create_subprocess_exec(
            sys.executable, "-P", "-m", f"evalstore_{name}", env=environment, stdout=log, stderr=log
        )
    try:
        yield Process(child, port, log_path)
    finally:
        if child.returncode is None:
            child.kill()
        await child.wait()


def samples(scraped):
    """A function from a metric's name and some of its labels to the sum of the matching samples, or None."""
    found = [sample for family in text_string_to_metric_families(scraped.text) for sample in family.samples]

    def value(name, **labels):
        matches = [s.value for s in found if s.name == f"evalstore_{name}" and labels.items() <= s.labels.items()]
        return sum(matches) if matches else None

    return value


async def until_metric(stack, name, expected, **labels):
    async def has_it():
        return samples(await stack.probes.get(f"{stack.url}/metrics"))(name, **labels) == expected

    await eventually(has_it, seconds=60)


@asynccontextmanager
async def database_closed(stack):
    """To this stack alone, PostgreSQL is down."""
    name = URL(stack.settings["database_url"]).name
    admin = await asyncpg.connect(stack.servers.environment["EVAL_DATABASE_URL"])
    try:
        await admin.execute(f"alter database {name} allow_connections false")
        await admin.execute("select pg_terminate_backend(pid) from pg_stat_activity where datname = $1", name)
        yield
    finally:
        await admin.execute(f"alter database {name} allow_connections true")
        await admin.close()
