"""Revisions as JSON. Stored JSON is passed through as it is, so no digit or key order can change."""

from collections.abc import Mapping, Sequence
from itertools import repeat
from operator import itemgetter
from typing import Any
from uuid import UUID

from msgspec import Raw, defstruct

from evalstore._internal.rows import FIELDS, JSON_FIELDS
from evalstore.evaluation.task import task_of
from evalstore.models.artifacts import Artifact
from evalstore.models.examples import Example, SolverExample
from evalstore.models.tokens import Role
from evalstore_api.core.database import Connection
from evalstore_api.core.replies import encode
from evalstore_api.datasets.queries import files
from evalstore_api.datasets.queries.revisions import Revision

_KEY_FIRST = sorted(FIELDS, key=lambda name: name != "key")
_EXAMPLE_FIELDS = (
    *("id", "dataset_id", "sequence_number", *_KEY_FIRST),
    *("input_artifact", "expected_artifact", "source", "version", "created_at", "updated_at"),
)
_ExampleJson: Any = defstruct("ExampleJson", _EXAMPLE_FIELDS, rename="camel", gc=False)
_in_order = itemgetter(*_EXAMPLE_FIELDS)
_SolverJson: Any = defstruct("SolverJson", list(SolverExample.model_fields), rename="camel", gc=False)
_EMPTY_JSON = {name: Raw(FIELDS[name].empty) for name in JSON_FIELDS}
_ShortJson: Any = defstruct(
    "ShortJson",
    [(name, Any, _EMPTY_JSON.get(name)) for name in _EXAMPLE_FIELDS],
    rename="camel",
    gc=False,
    omit_defaults=True,
)
_INPUT_ARTIFACT = Revision._fields.index("input_artifact_id")
_EXPECTED_ARTIFACT = Revision._fields.index("expected_artifact_id")

RevisionLike = Any
"""A Revision, or a database record that starts with the same columns."""


async def render(
    connection: Connection, revisions: Sequence[RevisionLike], role: Role, *, short: bool = False
) -> list[object]:
    """The examples as the role may see them, ready for `encode`. Short ones lack empty fields and the dataset's id."""
    if not revisions:
        return []
    # Working a column at a time keeps the loop over fields out of the rows.
    columns: dict[str, Any] = dict(zip(Revision._fields, zip(*revisions, strict=False), strict=False))
    has_files = any(columns["input_artifact_id"]) or any(columns["expected_artifact_id"])
    artifacts = await artifacts_of(connection, revisions) if has_files else {}
    if role is Role.SOLVER:
        return [_for_solver(Revision._make(row[: len(Revision._fields)]), artifacts) for row in revisions]
    unused = (None,) * len(revisions)
    for name, empty in _EMPTY_JSON.items():
        texts = columns[name]
        columns[name] = repeat(empty) if texts == unused else [Raw(text) if text else empty for text in texts]
    columns.update(
        id=columns["example_id"],
        input_artifact=map(artifacts.get, columns["input_artifact_id"]) if has_files else unused,
        expected_artifact=map(artifacts.get, columns["expected_artifact_id"]) if has_files else unused,
        source=map(Raw, columns["source"]),
        version=columns["valid_from"],
    )
    if short:
        return list(map(_ShortJson, *_in_order(columns | {"dataset_id": unused})))
    return list(map(_ExampleJson, *_in_order(columns)))


async def as_models(connection: Connection, revisions: Sequence[RevisionLike]) -> list[Example]:
    """For replies that hold examples inside other models."""
    return [Example.model_validate_json(encode(e)) for e in await render(connection, revisions, Role.READER)]


async def artifacts_of(connection: Connection, revisions: Sequence[RevisionLike]) -> Mapping[UUID, Artifact]:
    ids = [held for r in revisions for held in (r[_INPUT_ARTIFACT], r[_EXPECTED_ARTIFACT]) if held is not None]
    return await files.by_ids(connection, ids) if ids else {}


def _for_solver(revision: Revision, artifacts: Mapping[UUID, Artifact]) -> object:
    task = task_of(revision)
    return _SolverJson(
        id=revision.example_id,
        dataset_id=revision.dataset_id,
        sequence_number=revision.sequence_number,
        prompt=task.prompt,
        input=Raw(task.input_json or "null"),
        context=task.context,
        choices=task.choices,
        tools=Raw(task.tools_json or "[]"),
        follow_ups=[{"prompt": prompt} for prompt in task.follow_ups],
        input_artifact=revision.input_artifact_id and artifacts.get(revision.input_artifact_id),
    )
