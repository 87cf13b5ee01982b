"""A real Solace Agent Mesh, with the mesh bucket as its artifact service, beside a stack that knows only its URL."""

import asyncio
import os
import socket
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from evalstore_local.garage import MESH_BUCKET
from tests.interop.model import stand_in_model
from tests.support.api_client import eventually
from tests.support.stack import running_stack

AGENTS = ["OrchestratorAgent", "Outsider", "Quiet", "QuietOutsider", "Reader"]

# Nothing is reported or fetched from anywhere.
OFFLINE = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "DO_NOT_TRACK": "1",
    "HF_HUB_OFFLINE": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_TELEMETRY": "False",
    "OTEL_SDK_DISABLED": "true",
}


@pytest.fixture(scope="session")
def sam_command():
    return os.environ.get("EVALSTORE_TEST_SAM") or pytest.skip("`make interop` installs Agent Mesh and runs these")


@pytest.fixture(scope="session")
async def model():
    async with stand_in_model() as model:
        yield model


@pytest.fixture(scope="session")
async def stack(sam_command, servers, model, tmp_path_factory):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    folder = tmp_path_factory.mktemp("agent-mesh")
    environment = OFFLINE | {
        "PATH": os.defpath,
        "HOME": str(folder),
        "MODEL_URL": model.url,
        "GATEWAY_PORT": str(port),
        "MESH_BUCKET": MESH_BUCKET,
        "S3_ENDPOINT_URL": servers.s3.url,
        "AWS_ACCESS_KEY_ID": servers.s3.mesh_key.id,
        "AWS_SECRET_ACCESS_KEY": servers.s3.mesh_key.secret,
    }
    settings = {"sam_gateway_url": f"http://127.0.0.1:{port}", "dataset_gen_agent": "OrchestratorAgent"}
    async with agent_mesh(sam_command, folder, environment) as process, running_stack(servers, **settings) as stack:

        async def lists_all():
            assert process.returncode is None, (folder / "log").read_text()
            await asyncio.sleep(0.5)
            return [agent["name"] for agent in await stack.api.everything("/agents")] == AGENTS

        await eventually(lists_all, 180)
        yield stack


@asynccontextmanager
async def agent_mesh(command, folder, environment):
    arguments = "run", "--system-env", Path(__file__).with_name("agent-mesh.yaml")
    with (folder / "log").open("wb") as log:
        process = await asyncio.create_subprocess_exec(
            command, *arguments, cwd=folder, env=environment, stdin=asyncio.subprocess.DEVNULL, stdout=log, stderr=log
        )
    try:
        yield process
    finally:
        if process.returncode is None:
            process.kill()
        await process.wait()
