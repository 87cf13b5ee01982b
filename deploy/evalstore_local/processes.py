"""evalstore's own three processes as children of the supervisor, and the settings that each is given."""

import asyncio
import json
import sys
from collections.abc import Mapping
from contextlib import closing
from http.client import HTTPConnection, HTTPException

from evalstore_local.child import Child
from evalstore_local.data_dir import HOST, DataDir

TITLES = {"api": "The dataset API", "artifacts": "The artifact store", "worker": "The generation worker"}

# Variables by prefix, with the processes that get them. Any other goes to all three.
_RECIPIENTS = {
    "EVAL_ADMIN_TOKEN": {"api"},
    "EVAL_DATABASE_URL": {"api"},
    "PG": {"api"},
    "AWS_": {"artifacts"},
    "EVAL_AGENT_KEY_": {"worker"},
    "EVAL_MESH_AMQP_URL": {"api", "worker"},
    # A shell that has run `evalstore env` holds the admin token under these names.
    "EVALSTORE_TOKEN": set(),
    "SAM_PLATFORM_TOKEN": set(),
}


class EvalstoreProcess(Child):
    seconds_to_start = 60.0
    seconds_to_stop = 5.0

    def __init__(self, name: str, data_dir: DataDir, settings: Mapping[str, str], port: int) -> None:
        self.port = port
        self._problems: dict[str, str] = {}
        # With -P, a folder in the working directory cannot stand in for a package.
        command = [sys.executable, "-P", "-m", f"evalstore_{name}"]
        super().__init__(name, TITLES[name], data_dir, command, process_environment(name, settings, port))

    async def is_ready(self) -> bool:
        try:
            status, problems = await asyncio.to_thread(self._ask_readiness)
        except (OSError, HTTPException, ValueError, KeyError):
            return False
        # The API calls itself ready without its broker, but a newcomer's first upload needs that too.
        # A full disk is no reason to wait, since making room may need the stack.
        self._problems = {name: problem for name, problem in problems.items() if name != "disks"}
        return status == 200 and not self._problems

    def describe_delay(self) -> str:
        if not self._problems:
            return super().describe_delay()
        causes = " ".join(self._problems.values()).rstrip(".")
        return f"could not reach its {' or '.join(self._problems)} in {self.seconds_to_start:.0f} seconds. {causes}"

    def _ask_readiness(self) -> tuple[int, dict[str, str]]:
        with closing(HTTPConnection(HOST, self.port, timeout=5)) as connection:
            connection.request("GET", "/readyz")
            response = connection.getresponse()
            return response.status, json.load(response).get("problems", {})


def process_environment(process: str, settings: Mapping[str, str], port: int) -> dict[str, str]:
    """The variables for one process. A secret goes only to the process that owns its resource."""
    environment = dict(settings)
    for prefix, recipients in _RECIPIENTS.items():
        if process not in recipients:
            environment = without_prefix(environment, prefix)
    if process == "worker":
        # Ctrl-C stops the API too, so a worker that waited for its agents would have nobody to report to.
        environment.setdefault("EVAL_DRAIN_TIMEOUT", "1")
    no_proxy = _with_loopback(settings.get("no_proxy") or settings.get("NO_PROXY") or "")
    return environment | {
        "EVAL_HOST": HOST,
        "EVAL_PORT": str(port),
        "PYTHONUNBUFFERED": "1",
        "NO_PROXY": no_proxy,
        "no_proxy": no_proxy,
    }


def without_prefix(environment: Mapping[str, str], prefix: str) -> dict[str, str]:
    return {name: value for name, value in environment.items() if not name.upper().startswith(prefix)}


def _with_loopback(no_proxy: str) -> str:
    # A star means "every host" only when it stands alone.
    return no_proxy if no_proxy == "*" else f"{no_proxy},{HOST}".lstrip(",")
