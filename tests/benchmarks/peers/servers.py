"""Installs a peer into an environment of its own, and serves it on loopback from a new database."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
from asyncio.subprocess import PIPE
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import aiohttp
from yarl import URL

CHECKOUT = Path(__file__).parents[3]
UV = CHECKOUT / ".tools/bin/uv"
_QUIET = {"DO_NOT_TRACK": "1", "AWS_EC2_METADATA_DISABLED": "true"}


def install(name, *requirements):
    """The environment's `bin` folder."""
    environment = CHECKOUT / ".tools/peers" / name
    subprocess.run([UV, "venv", "--quiet", "--allow-existing", "--python", sys.executable, environment], check=True)
    subprocess.run([UV, "pip", "install", "--quiet", "--python", environment, *requirements], check=True, cwd=CHECKOUT)
    return environment / "bin"


async def run_program(bench, python, program, *arguments):
    """The last line that it prints."""
    server = {"EVALSTORE_URL": bench.connection["url"], "EVALSTORE_TOKEN": bench.connection["token"]}
    environment = server | _QUIET | {"HOME": str(bench.folder), "HF_HUB_OFFLINE": "1"}
    # Without -P, the other peers' modules beside the program would hide libraries of the same names.
    command = (python, "-P", program, *arguments)
    process = await asyncio.create_subprocess_exec(*command, env=environment, stdout=PIPE, stderr=PIPE)
    printed, complaints = await process.communicate()
    assert process.returncode == 0, complaints.decode()
    return printed.splitlines()[-1]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


async def new_database(bench, name):
    await bench.sql(f"create database {name}")
    return URL(bench.connection["databaseUrl"]).with_path(name)


@asynccontextmanager
async def serving(command, settings, health_url, folder):
    """An HTTP client of the peer, once it answers."""
    folder.mkdir()
    environment = {"PATH": f"{command[0].parent}:/usr/bin:/bin", "HOME": str(folder)} | _QUIET | settings
    with (folder / "log").open("w") as log:
        server = subprocess.Popen(command, env=environment, cwd=folder, stdout=log, stderr=log, process_group=0)
    try:
        patient = aiohttp.ClientTimeout(total=None)
        async with aiohttp.ClientSession(URL(health_url).origin(), timeout=patient, raise_for_status=True) as http:
            while not await _answers(http, URL(health_url).path):
                assert server.poll() is None, (folder / "log").read_text()
                await asyncio.sleep(0.2)
            yield http
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


async def _answers(http, path):
    with suppress(aiohttp.ClientError):
        async with http.get(path):
            return True
    return False
