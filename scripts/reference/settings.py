"""The page of settings, from the three processes' settings classes."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Literal, get_args, get_origin

from pydantic.fields import FieldInfo
from pydantic_settings import BaseSettings

from evalstore_api.core.settings import ApiSettings
from evalstore_artifacts.settings import ArtifactSettings
from evalstore_worker.settings import WorkerSettings
from scripts.reference.markdown import code, prose, series, table
from scripts.reference.source import PROCESSES, attribute_docs

_KINDS: tuple[type[BaseSettings], ...] = (ApiSettings, ArtifactSettings, WorkerSettings)
# A setting is in the first section whose pattern is found in its name.
_SECTIONS = {
    "Signing in": r"^(admin_token|no_auth|oidc_)",
    "Connections": r"_url$|^(host|port|database_|mesh_|s3_)|bucket",
    "Limits": r"max_|_bytes$|allowed_mime",
    "Generations and runs": r"^(dataset_gen_|worker_|run_|artifact_scope)",
    "Timers and logs": "",
}

_INTRODUCTION = """\
Each setting is an environment variable. A bad value stops its process at start with a message that names it, and
a name that looks mistyped gets a warning in the log. [`evalstore up`](../topics/local-stack.md#settings) fills in the
connections itself, and passes the other settings on. `evalstore serve api`, `artifacts` or `worker` runs one process
on [servers of your own](../topics/servers.md)."""

# No settings class holds these, since libraries and the client read them, or their names are the user's own.
_OTHERS = """\
| Variable | Read by | Meaning |
| --- | --- | --- |
| `EVAL_AGENT_KEY_*` | worker | [Agents' keys](../topics/agents.md#keys). |
| `AWS_*` | artifact store | The S3 credentials and region, as for any AWS library. |
| `OTEL_EXPORTER_OTLP_ENDPOINT` | all | Turns on [traces](../topics/operating.md#traces). Other `OTEL_*` apply too. |
| `EVALSTORE_URL` | client | The server. By default, the stack that `evalstore up` runs. |
| `EVALSTORE_TOKEN` | client | The token. By default `SAM_PLATFORM_TOKEN`, or else the local stack's. |
| `EVALSTORE_PROJECT` | client | The [project](../topics/teams.md). By default the token's own, or else `default`. |
| `EVALSTORE_DATA_DIR` | client, `evalstore up` | The local stack's [data](../topics/local-stack.md#where-things-are). |
| `EVALSTORE_CACHE_DIR` | `evalstore up` | Where the servers' programs are installed. |"""


def page() -> Iterator[str]:
    yield from ("# Settings", _INTRODUCTION)
    readers = defaultdict(list)
    for kind in _KINDS:
        for name in kind.model_fields:
            readers[name].append(kind)
    sections: dict[str, list[tuple[str, ...]]] = {title: [] for title in _SECTIONS}
    for name, kinds in readers.items():
        title = next(title for title, pattern in _SECTIONS.items() if re.search(pattern, name))
        sections[title].append(_row(name, kinds))
    for title, rows in sections.items():
        yield from (f"## {title}", table(("Setting", "Process", "Default", "Meaning"), rows))
    yield from ("## Other variables", _OTHERS)


def _row(name: str, kinds: list[type[BaseSettings]]) -> tuple[str, ...]:
    processes = [PROCESSES[kind.__module__.partition(".")[0]] for kind in kinds]
    defaults = [_default(kind.model_fields[name]) for kind in kinds]
    if len(set(defaults)) > 1:
        defaults = [f"{default} ({process})" for default, process in zip(defaults, processes, strict=True)]
    meaning = next((docs[name] for kind in kinds if name in (docs := attribute_docs(kind))), None)
    annotation = kinds[0].model_fields[name].annotation
    literals = [kind for kind in (annotation, *get_args(annotation)) if get_origin(kind) is Literal]
    choices = [f"One of {series(map(code, get_args(literal)))}." for literal in literals]
    return (
        code(f"EVAL_{name.upper()}"),
        "all" if len(kinds) == len(_KINDS) else ", ".join(processes),
        ", ".join(dict.fromkeys(defaults)),
        " ".join([prose(meaning), *choices]),
    )


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    default = field.get_default(call_default_factory=True)
    return "" if default in (None, []) else code(str(default).lower() if isinstance(default, bool) else default)
