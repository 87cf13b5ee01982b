"""Helm, Kubernetes and Compose from conda-forge, installed on first use beside the servers."""

import asyncio
import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import rattler

from evalstore_local.install import INSTALLED_MARK, cache_dir
from evalstore_local.packages import CHANNEL

SPECS = (
    "docker-compose ==5.5.1",
    "etcd ==3.4.16",
    "kubernetes-client ==1.34.3",
    "kubernetes-helm ==4.2.0",
    "kubernetes-server ==1.34.3",
)


def run(name, *arguments, stdin=None):
    """A tool sees none of the developer's variables or files, which may lead to a real cluster."""
    environment = {"HOME": "/nonexistent", "KUBECONFIG": os.devnull}
    command = [program(name), *map(str, arguments)]
    return subprocess.run(command, input=stdin, env=environment, capture_output=True, text=True, timeout=120)


def output_of(result):
    assert result.returncode == 0, result.stderr
    return result.stdout


def complaint_of(result):
    assert result.returncode != 0, result.stdout
    return result.stderr


def program(name):
    return installed() / "bin" / name


@cache
def installed(specs=SPECS):
    prefix = cache_dir() / f"deploy-tools-{hashlib.sha256(repr(list(specs)).encode()).hexdigest()[:12]}"
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with (prefix.parent / "install.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / INSTALLED_MARK).exists():
            shutil.rmtree(prefix, ignore_errors=True)
            subprocess.run([sys.executable, "-P", __file__, prefix, *specs], check=True, timeout=900, umask=0o022)
            (prefix / INSTALLED_MARK).touch()
    return prefix


async def _install(prefix, specs):
    client = rattler.Client([rattler.networking.RetryMiddleware(3)])
    gateway = rattler.Gateway(cache_dir=prefix.parent / "repodata", client=client)
    platforms = [rattler.Subdir.current(), "noarch"]
    records = await rattler.solve(
        [CHANNEL], specs, gateway, platforms, virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, prefix, prefix.parent / "packages", client=client, show_progress=False)
    os._exit(0)  # rattler's threads can crash an ordinary exit.


if __name__ == "__main__":
    asyncio.run(_install(Path(sys.argv[1]), sys.argv[2:]))
