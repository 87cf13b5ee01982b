"""The `podman` on the PATH, with the developer's own configuration and store of images."""

import asyncio
import json
from asyncio.subprocess import DEVNULL, PIPE

from tests.support.paths import ROOT

IMAGE = {"repository": "localhost/evalstore", "tag": "test"}
IMAGE_NAME = "{repository}:{tag}".format(**IMAGE)
DOCKERFILE = ROOT / "deploy" / "Dockerfile"


async def podman(*arguments):
    process = await asyncio.create_subprocess_exec(
        "podman", *map(str, arguments), stdin=DEVNULL, stdout=PIPE, stderr=PIPE
    )
    output, errors = await process.communicate()
    assert process.returncode == 0, f"podman {arguments[0]}: {(output + errors).decode()[-4000:]}"
    return output.decode()


async def inspect(name):
    (found,) = json.loads(await podman("inspect", name))
    return found


async def build_image():
    await podman("build", "--pull=missing", "--network=host", "--file", DOCKERFILE, "--tag", IMAGE_NAME, ROOT)
