"""Runs the tests in on_a_node.py, in namespaces that keep a kubelet away from this machine's network and files."""

import asyncio
import os
import shutil
import sys

import pytest

from evalstore_local.install import installed_servers
from tests.containers import node
from tests.containers.podman import IMAGE_NAME, podman
from tests.deploy.tools import installed
from tests.support.paths import ROOT


@pytest.mark.timeout(1800)
@pytest.mark.skipif(os.geteuid() or not shutil.which("containerd"), reason="a kubelet needs root and containerd")
async def test_the_chart_runs_under_a_real_kubelet(image, tmp_path):
    # Nothing can be downloaded inside the namespaces.
    await installed_servers()
    installed()
    installed(node.SPECS)
    (tmp_path / "Dockerfile").write_text(f'FROM {IMAGE_NAME}\nENTRYPOINT ["sleep", "infinity"]\n')
    await podman("build", "--tag", node.PAUSE_IMAGE, tmp_path)
    images = tmp_path / "images.tar"
    await podman("save", "--multi-image-archive", "--output", images, IMAGE_NAME, node.PAUSE_IMAGE)

    command = [sys.executable, "-m", "pytest", "tests/containers/on_a_node.py", f"--basetemp={tmp_path / 'node'}"]
    environment = os.environ | {"EVALSTORE_TEST_IMAGES": str(images)}
    process = await asyncio.create_subprocess_exec(*node.UNSHARE, *command, cwd=ROOT, env=environment)

    assert await process.wait() == 0
