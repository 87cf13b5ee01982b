"""Loaded by schemathesis, whose made-up ids would otherwise get nothing but 404.

It runs in a folder that holds `real.json`: values that exist, by field, for all operations and for single ones.
"""

import json
from collections import Counter
from pathlib import Path

import schemathesis

REAL = json.loads(Path("real.json").read_text())
# A made-up value in one of these ends the request before anything else in it is looked at.
OBSTACLES = ("cursor", "ifVersion", "uploadId", "Idempotency-Key")
TABLE = b"id,question,answer,topic\n1,Why?,Because.,a\n2,=How?,,b\n"
READABLE = {"file": TABLE, "promptField": "question", "expectedField": "answer", "keyField": "id", "charset": "utf-8"}

calls = Counter()


@schemathesis.hook
def before_load_schema(_, document):
    """With `default` among an operation's responses, any status at all would conform."""
    for operation in (operation for path in document["paths"].values() for operation in path.values()):
        del operation["responses"]["default"]


@schemathesis.hook
def before_call(_, case, __):
    name = case.operation.definition.raw["operationId"]
    real = READABLE | REAL["*"] | REAL.get(name.partition(".")[0], {}) | REAL.get(name, {})
    calls[name] += 1
    if calls[name] % 8:
        case.path_parameters = _with_real(case.path_parameters, real)
    if calls[name] % 2:
        case.query, case.headers, case.body = (_with_real(part, real) for part in (case.query, case.headers, case.body))
        if case.media_type == "application/octet-stream":
            case.body, case.query = TABLE, _without(case.query, ["format", "header"])
    # With no worker, a new job never ends.
    if case.method.upper() == "POST":
        case.query, case.body = (_without(part, ["wait"]) for part in (case.query, case.body))


@schemathesis.hook
def after_call(_, case, response):
    with Path("statuses.txt").open("a") as statuses:
        print(case.operation.definition.raw["operationId"], response.status_code, file=statuses)


def _with_real(fields, real):
    fields = _without(fields, OBSTACLES)
    return {name: real.get(name, value) for name, value in fields.items()} if hasattr(fields, "items") else fields


def _without(fields, names):
    return {name: value for name, value in fields.items() if name not in names} if hasattr(fields, "items") else fields
