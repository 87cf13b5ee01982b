"""Which settings each process is given. A secret goes only to the process that owns its resource."""

from collections.abc import Mapping

from evalstore_local.ports import HOST

# Variables by prefix, with the processes that get them. Any other goes to all three.
RECIPIENTS = {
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


def without(environment: Mapping[str, str], prefix: str) -> dict[str, str]:
    return {name: value for name, value in environment.items() if not name.upper().startswith(prefix)}


def process_environment(process: str, settings: Mapping[str, str], port: int) -> dict[str, str]:
    environment = dict(settings)
    for prefix, recipients in RECIPIENTS.items():
        if process not in recipients:
            environment = without(environment, prefix)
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


def _with_loopback(no_proxy: str) -> str:
    # A star means "every host" only when it stands alone.
    return no_proxy if no_proxy == "*" else f"{no_proxy},{HOST}".lstrip(",")
