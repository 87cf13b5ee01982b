"""The page of error codes: those of the error classes, and those that jobs and trials record."""

import ast
import inspect
import re
from collections.abc import Iterator
from pathlib import Path

from evalstore.errors import EvalstoreError
from scripts.reference.markdown import code, prose, table
from scripts.reference.source import modules

_CODE = re.compile(r"[A-Z]+(_[A-Z]+)+")
_RECORDS_A_CODE = re.compile(r"JobError|job_error|note_fault|BatchFailure|\.code = ")
_LOCAL = re.compile(r"evalstore_cli\.|evalstore\.(client|config|_internal\.extras)")

# These codes are plain text where they are recorded. `_require_complete` holds this table to the source.
_RECORDED = {
    "Generations": {
        "GENERATION_TIMEOUT": "`EVAL_DATASET_GEN_TIMEOUT` passed without a new draft.",
        "GENERATION_INVALID_RESPONSE": "The orchestrator's replies held no usable examples.",
        "GENERATION_NO_PROGRESS": "The orchestrator only repeated itself.",
        "GENERATION_QUOTATION_NOT_FOUND": "The drafts' quotations were not in the documents.",
        "EXAMPLE_PURGED": "A purge dropped drafts that were waiting for review, or erased the last passages.",
        "DATASET_DELETED": "The dataset was deleted meanwhile.",
    },
    "Runs": {
        "RUN_STALLED": "For `EVAL_RUN_STALL_TIMEOUT`, no worker took a trial or was busy with another.",
        "RUN_ABANDONED": "The caller of an external run sent nothing for its timeout plus `EVAL_RUN_STALL_TIMEOUT`.",
    },
    "Trials that score 0": {
        "AGENT_FAILED": "The agent's task failed, it sent an error or invalid A2A, it kept answering HTTP 500, "
        "or a function raised.",
        "AGENT_TIMEOUT": "The agent ran out of time while it was working.",
    },
    "Trials that are not measured": {
        "AGENT_UNREACHABLE": "No connection or card, a bad key, no credit, or an error of the agent's provider. "
        "A generation has this code if its orchestrator cannot be reached.",
        "AGENT_THROTTLED": "The agent kept answering HTTP 429, 503 or 529.",
        "WORKER_NOT_SET_UP": "The worker lacks the agent's key, or the mesh.",
        "EXAMPLE_ARTIFACT_UNDELIVERABLE": "The agent's protocol cannot carry the input file, or the request is over "
        "the mesh's 16 MB.",
        "EXAMPLE_ARTIFACT_UNROUTABLE_NAMESPACE": "`EVAL_ARTIFACT_SCOPE` rules out sending the file by URI.",
        "FILE_UNREADABLE": "A function's process could not read the example's file.",
        "NOT_MEASURED": "A function raised `NotMeasured`, or an Inspect sample failed for a reason outside the agent.",
        "TRIAL_LOST": "Workers took the trial five times, and never reported.",
        "TRIAL_NOT_REPORTED": "An external run was finished without a result for the trial.",
    },
    "Scores that are missing": {
        "JUDGE_INVALID_RESPONSE": "The judge's reply held no score from 0 to 1.",
        "JUDGE_TIMEOUT": "The judge ran out of time, or kept throttling.",
        "JUDGE_UNREACHABLE": "The judge could not be reached, or failed.",
        "JUDGE_NOT_NAMED": "The example has an `llm_judge` assertion, and the run has no `judgeAgent`.",
        "EVALUATOR_INVALID_PATTERN": "A `regex` evaluator's pattern is invalid.",
        "EVALUATOR_LIMIT_REACHED": "A built-in evaluator ran out of time or memory.",
        "EVALUATOR_FAILED": "A scorer of your own raised.",
        "EVALUATOR_TIMEOUT": "A scorer of your own ran out of time.",
        "EVALUATOR_INVALID_SCORE": "A scorer of your own returned something that is not a score.",
        "RESPONSE_NOT_KEPT": "A rescore met an answer of which only the start was kept.",
    },
    "The command line": {"LOCAL_FILE_ERROR": "A local file could not be read or written."},
}

_INTRODUCTION = """\
A refused request has one of these in its `code`. Python raises the class beside it, which is in `evalstore.errors` and
inherits from the first class of its status. [The HTTP API](../topics/http-api.md#errors) shows an error's form."""

_OF_JOBS = """\
A generation, a run or a trial records its code in `error`, and a score that is missing has one in the trial's
`scoreErrors`. A job can also record a request's code: `SCHEMA_VIOLATED` for drafts that broke the schema, say, or
`ARTIFACT_NO_LONGER_AVAILABLE` for a trial whose file is gone. A run that stops early has the code of its trials."""


def page() -> Iterator[str]:
    members = (member for module in modules() for member in vars(module).values())
    kinds = {kind for kind in members if inspect.isclass(kind) and issubclass(kind, EvalstoreError)}
    coded = [kind for kind in kinds if "code" in vars(kind)]
    coded.sort(key=lambda kind: (kind.status, "status" not in vars(kind), kind.code, kind.__name__))
    _require_complete({kind.code for kind in coded})

    local = [kind for kind in coded if _LOCAL.match(kind.__module__)]
    served = [kind for kind in coded if kind not in local and not kind.__module__.startswith("evalstore_worker")]
    yield from ("# Error codes", "## Requests", _INTRODUCTION)
    rows = [(str(kind.status), code(kind.code), code(_as_raised(kind)), prose(kind.__doc__)) for kind in served]
    yield table(("Status", "Code", "Python class", "Means"), rows)
    yield from ("## The client", "These arise in the caller's own process. Each is an `EvalstoreError`.")
    yield table(("Code", "Python class", "Means"), [(code(k.code), code(k.__name__), prose(k.__doc__)) for k in local])
    yield from ("## Jobs and trials", _OF_JOBS)
    for title, meanings in _RECORDED.items():
        yield from (f"### {title}", table(("Code", "Means"), [(code(name), text) for name, text in meanings.items()]))


def _as_raised(kind: type) -> str:
    """The client has only the classes of the public package."""
    return next(base.__name__ for base in kind.__mro__ if base.__module__ == "evalstore.errors")


def _require_complete(of_classes: set[str]) -> None:
    sources = filter(_RECORDS_A_CODE.search, (Path(module.__file__ or "").read_text("utf-8") for module in modules()))
    constants = (node.value for text in sources for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Constant))
    texts = {value for value in constants if isinstance(value, str) and not value.startswith(("EVAL_", "EVALSTORE_"))}
    used = {text for text in texts if _CODE.fullmatch(text)} - of_classes
    if differing := used ^ {name for meanings in _RECORDED.values() for name in meanings}:
        raise SystemExit(f"Add these codes to {__file__}, or remove them from it: {', '.join(sorted(differing))}.")
