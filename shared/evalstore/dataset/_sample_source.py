"""The note in a sample's metadata that says which stored example it was made from."""

from __future__ import annotations

import hashlib
from typing import TYPE_CHECKING, Self
from uuid import UUID

from pydantic import BaseModel

from evalstore._internal import exact_json
from evalstore.dataset._files import files_of
from evalstore.models.examples import Example

if TYPE_CHECKING:
    from inspect_ai.dataset import Sample
    from inspect_ai.log import EvalSample

SOURCE = "evalstore_source"


class SampleSource(BaseModel):
    dataset_id: UUID
    version: int
    example_id: UUID | None
    """None for an example that was added after the dataset was loaded."""
    digest: str

    @classmethod
    def of(cls, dataset_id: UUID, version: int, example: Example, sample: Sample) -> Self:
        digest = joint_digest(content_digest(example), asked_digest(sample))
        return cls(dataset_id=dataset_id, version=version, example_id=example.id, digest=digest)


def content_digest(example: Example) -> str:
    """Tags and splits are left out, since they only decide which examples are run."""
    row = example.to_row()._replace(tags=None, split=None)
    used = {name: value for name, value in row._asdict().items() if value is not None}
    return _digest([used, [[role.value, artifact.content_hash] for role, artifact in files_of(example)]])


def asked_digest(sample: Sample | EvalSample) -> str:
    """Of a chat, only the text counts, since a log may leave pictures out."""
    asked = sample.input if isinstance(sample.input, str) else [[each.role, each.text] for each in sample.input]
    targets = [sample.target] if isinstance(sample.target, str) else list(sample.target)
    return _digest([asked, sample.choices or [], targets])


def joint_digest(content: str, asked: str) -> str:
    """It changes with an edit to the example before it became a sample, and with one to the sample after."""
    return _digest([content, asked])


def _digest(value: object) -> str:
    return hashlib.sha256(exact_json.dumps(value).encode()).hexdigest()[:32]
