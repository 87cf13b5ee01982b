"""The example agent of the docs, or another that takes `--port`, as a process of its own."""

import asyncio
import contextlib
import socket
import sys

from tests.support.api_client import eventually
from tests.support.paths import ROOT

EXAMPLE = ROOT / "docs" / "examples" / "agent.py"


@contextlib.asynccontextmanager
async def example_agent(*options, program=EXAMPLE):
    """Gives its URL and its pid."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    async def is_listening():
        assert process.returncode is None
        with contextlib.suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
            return True

    process = await asyncio.create_subprocess_exec(
        sys.executable, program, "--port", str(port), *options, stdout=asyncio.subprocess.DEVNULL
    )
    try:
        await eventually(is_listening)
        yield f"http://127.0.0.1:{port}", process.pid
    finally:
        process.kill()
        await process.wait()
