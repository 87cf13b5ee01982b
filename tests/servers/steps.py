"""What the tests of other servers share."""

import asyncio
import os
from contextlib import asynccontextmanager
from dataclasses import replace
from unittest.mock import patch

from aiohttp import web

from tests.conftest import SPARE_VHOST
from tests.support.api_client import data, eventually
from tests.support.processes import launched
from tests.support.stack import running_stack


@asynccontextmanager
async def stack_on(servers, s3, **settings):
    """The API and the artifact store, on another S3 server."""
    with patch.dict(os.environ, {name: value for name, value in s3.settings.items() if name.startswith("AWS_")}):
        options = {"vhost": SPARE_VHOST, "processes": ["api", "artifacts"], "sweep_interval": 0.2} | settings
        async with running_stack(replace(servers, s3=s3), **options) as stack:
            yield stack


def artifact_store(servers, s3, folder, **variables):
    """As a process of its own, which need not become ready."""
    return launched("artifacts", {"amqp_url": servers.rabbitmq.url(SPARE_VHOST)}, folder, **s3.settings | variables)


async def until_problem(process, check, text):
    """Wait for /readyz to answer 503, and to give this text as the reason."""
    said = None

    async def is_named():
        nonlocal said
        await asyncio.sleep(0.1)
        if (response := await process.probe("/readyz")) is None:
            return False
        said = response.json()
        return response.status_code == 503 and text in said.get("problems", {}).get(check, "")

    try:
        await eventually(is_named, 30)
    except TimeoutError:
        raise AssertionError(f"/readyz said {said}") from None


async def attach_download_and_remove(stack):
    example = await stack.api.add(await stack.api.dataset())
    for content in (b"first", b"second"):
        data(await stack.api.attach(example, content))
        assert (await stack.api.download(example)).content == content
    assert (await stack.api.delete(f"/examples/{example['id']}")).status_code == 204
    await stack.until_storage_is_exact()


@asynccontextmanager
async def serving(handler):
    """Answer every request on a loopback port, and give its URL."""
    runner = web.ServerRunner(web.Server(handler))
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()
