"""The keyword arguments that several methods share, and the ways to name a dataset or an example.

The server refuses an unknown keyword by name.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Protocol, TypedDict
from uuid import UUID

from evalstore.errors import Invalid
from evalstore.models.agents import AgentProtocol, Skill
from evalstore.models.artifacts import ArtifactRole
from evalstore.models.datasets import DatasetInfo, TargetType
from evalstore.models.evaluators import Evaluator
from evalstore.models.examples import Assertion, Example, FollowUp, Sandbox, Tool, ToolCall
from evalstore.models.imports import ExportLayout, FileDetail, ImportFormat, ImportMode, LayoutName
from evalstore.models.runs import Gates
from evalstore.models.schemas import DatasetSchema

VersionName = int | str
"""A version's number, or a release's name."""


DatasetRef = str | UUID | DatasetInfo
"""A name, an id, or what another call returned."""
ExampleRef = str | UUID | Example


class SelectionOptions(TypedDict, total=False):
    version: VersionName | None
    key: str | Sequence[str] | None
    sequence_number: int | None
    sequence_numbers: Sequence[int] | None
    except_sequence_numbers: Sequence[int] | None
    filter: Mapping[str, Any] | None
    tag: str | Sequence[str] | None
    split: str | Sequence[str] | None
    sandbox: str | Sequence[str] | None
    has_expected: bool | None
    search: str | None


class ExportOptions(SelectionOptions, total=False):
    fields: Sequence[str] | None
    layout: ExportLayout | None
    escape: bool
    bom: bool


EvaluatorRef = str | Evaluator | Mapping[str, Any]
"""An evaluator's name, or its definition."""


class EvaluateOptions(SelectionOptions, total=False):
    model: str | None
    repeats: int
    shuffle_choices: bool
    seed: int
    judge_agent: str | None
    rubric: str | None
    labels: Mapping[str, str]
    base_branch: str | None
    gates: Gates
    concurrency: int
    timeout: float
    if_version: int | None


class RunOptions(EvaluateOptions, total=False):
    evaluators: Sequence[EvaluatorRef] | None
    external: bool


class TrialOptions(SelectionOptions, total=False):
    evaluator: str | None
    min_score: float | None
    max_score: float | None
    has_score: bool | None
    sort: Literal["score", "-score", "latency", "-latency"] | None


class WriteOptions(TypedDict, total=False):
    if_version: int | None
    message: str | None


class DatasetFields(TypedDict, total=False):
    description: str | None
    category: str
    target_type: TargetType
    schema: DatasetSchema | Mapping[str, Any] | None


class DatasetEdit(DatasetFields, total=False):
    name: str
    if_version: int | None
    if_unchanged: Mapping[str, Any]


class ExampleFields(WriteOptions, total=False):
    prompt: str
    expected_response: str | None
    key: str | None
    input: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None
    accepted_responses: Sequence[str]
    context: str | Sequence[str] | None
    tags: Sequence[str]
    split: str | None
    metadata: Mapping[str, Any]
    sandbox: Sandbox | Mapping[str, Any] | None
    choices: Sequence[str]
    tools: Sequence[Tool | Mapping[str, Any]]
    follow_ups: Sequence[FollowUp | Mapping[str, Any]]
    expected_tool_calls: Sequence[ToolCall | Mapping[str, Any]]
    reference_context: Sequence[str]
    assertions: Sequence[Assertion | Mapping[str, Any]]


class FileOptions(WriteOptions, total=False):
    format: ImportFormat | None
    layout: LayoutName | None
    map: Mapping[str, str | Sequence[str]] | None
    choice_answer: Literal["letter", "text", "index0", "index1"] | None
    prompt_field: str | None
    expected_field: str | None
    key_field: str | None
    header: bool
    charset: str | None
    sheet: str | None
    escape: bool
    dry_run: bool
    force: bool
    roles: Sequence[ArtifactRole] | None
    file_details: Sequence[FileDetail]
    metadata_keys: Sequence[str] | None
    numbered: bool


class ImportFileOptions(FileOptions, total=False):
    mode: ImportMode


class ApplyOptions(FileOptions, total=False):
    description: str | None
    schema: DatasetSchema | Mapping[str, Any] | None
    manifest: str | None


class AgentFields(TypedDict, total=False):
    protocol: AgentProtocol
    url: str | None
    agent_name: str | None
    model: str | None
    key_env: str | None
    headers: Mapping[str, str]
    parameters: Mapping[str, Any]
    requests_per_minute: float | None
    description: str | None
    instructions: str | None
    skills: Sequence[Skill | str]
    tools: Sequence[Tool | Mapping[str, Any]]
    file_delivery: Literal["inline", "uri"] | None


class HasId(Protocol):
    @property
    def id(self) -> UUID | None: ...


Ref = str | UUID | HasId


def as_uuid(text: str) -> UUID | None:
    """Only the form in which ids are shown counts, so that a name of 32 hex digits stays a name."""
    try:
        return UUID(text) if str(UUID(text)) == text.lower() else None
    except ValueError:
        return None


def id_of(thing: Ref) -> UUID:
    if isinstance(thing, str):
        if found := as_uuid(thing):
            return found
        raise Invalid(f"{thing!r} is not an id.")
    if found := thing if isinstance(thing, UUID) else getattr(thing, "id", None):
        return found
    raise Invalid(f"This {type(thing).__name__} has no id. Pass a dataset's name, an id, or something that is stored.")
