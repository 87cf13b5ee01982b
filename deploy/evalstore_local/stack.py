"""The whole local stack, from its start to its stop."""

import asyncio
import json
from collections.abc import Mapping
from pathlib import Path

from evalstore.local_stack import connection_file
from evalstore_local.child import Child
from evalstore_local.concurrency import race, together, undisturbed
from evalstore_local.connection import describe_connection
from evalstore_local.data_dir import DataDir, claim
from evalstore_local.local_servers import LocalServers
from evalstore_local.messages import say, welcome
from evalstore_local.ports import HOST
from evalstore_local.private_files import kept_secret, write_private
from evalstore_local.processes import EvalstoreProcess
from evalstore_local.sign_in import request_link
from evalstore_local.supervision import keep_running


async def up(path: Path, port: int, given: Mapping[str, str]) -> None:
    """Run until cancelled. `given` is the user's environment."""
    async with claim(path) as data_dir:
        # Before the install, so that a taken port is reported at once.
        port = data_dir.ports.require(port) if port else data_dir.ports.pick("api")
        stack = Stack(data_dir, await LocalServers.needed_by(given, data_dir), port, given)
        try:
            say("Starting evalstore...")
            await stack.start()
            stack.write_connection_file()
            no_auth = given.get("EVAL_NO_AUTH") == "true"
            link = None if no_auth else await stack.sign_in_link()
            say(welcome(stack.url, data_dir.path, no_auth=no_auth, sign_in_link=link))
            await stack.supervise()
        finally:
            await undisturbed(stack.stop())


class Stack:
    def __init__(self, data_dir: DataDir, servers: LocalServers, port: int, given: Mapping[str, str]) -> None:
        self.url = f"http://{HOST}:{port}"
        self._connection_file = connection_file(data_dir.path)
        self._servers = servers
        self._helpers: list[Child] = [servers.rabbitmq.epmd] if servers.rabbitmq else []
        token = given.get("EVAL_ADMIN_TOKEN") or kept_secret(data_dir.path / "admin-token")
        self._settings = servers.settings(given) | {"EVAL_ADMIN_TOKEN": token}
        ports = {"api": port} | {name: data_dir.ports.pick(name) for name in ("artifacts", "worker")}
        self._processes = [EvalstoreProcess(name, data_dir, self._settings, ports[name]) for name in ports]

    async def start(self) -> None:
        # The processes load while the servers boot, and retry their connections until then.
        for process in self._processes:
            await process.launch()
        await race(self._until_ready(), *(process.must_not_end() for process in self._processes))
        for warning in sorted({warning for process in self._processes for warning in process.log.ignored_settings()}):
            say(warning)

    async def supervise(self) -> None:
        children = [*self._processes, *self._servers.all, *self._helpers]
        await together(*(keep_running(child, self.write_connection_file) for child in children))

    async def stop(self) -> None:
        try:
            self._connection_file.unlink(missing_ok=True)
        finally:
            # The processes go first, so that they can finish what they have begun.
            for children in (self._processes, self._servers.all, self._helpers):
                await asyncio.gather(*(child.stop() for child in children))

    async def sign_in_link(self) -> str | None:
        return await asyncio.to_thread(request_link, self.url, self._settings["EVAL_ADMIN_TOKEN"])

    def write_connection_file(self) -> None:
        connection = describe_connection(self.url, self._settings, self._servers, self._processes)
        write_private(self._connection_file, json.dumps(connection, indent=2) + "\n")

    async def _until_ready(self) -> None:
        await together(*(server.start() for server in self._servers.all))
        await together(*(process.until_ready() for process in self._processes))
