"""An example, and the requests that read and write examples."""

import operator
from datetime import datetime
from typing import Annotated, Any, Literal, Self
from uuid import UUID

from pydantic import (
    AfterValidator,
    ConfigDict,
    Field,
    SerializerFunctionWrapHandler,
    ValidationInfo,
    create_model,
    field_validator,
    model_serializer,
    model_validator,
)

from evalstore._internal import exact_json, inputs
from evalstore._internal.choices import require_letters
from evalstore._internal.rows import CONTENT_FIELDS, FIELDS, JSON_FIELDS, TASK_FIELDS, Row
from evalstore.models.artifacts import Artifact
from evalstore.models.base import Model, NonBlank, PageRequest, Request, VersionedWrite, VersionNumber, is_blank
from evalstore.models.datasets import DatasetRequest, ExamplesWrite
from evalstore.models.selection import Selection, VersionName

_content_of = operator.itemgetter(*CONTENT_FIELDS)
_ARE_JSON = [name in JSON_FIELDS for name in CONTENT_FIELDS]

Context = Annotated[str | list[str] | None, AfterValidator(lambda context: context or None)]


def _blank_as_none(text: str | None) -> str | None:
    return None if text is None or is_blank(text) else text


def _check_input(structured: inputs.StructuredInput | None) -> inputs.StructuredInput | None:
    if isinstance(structured, list) and not all(isinstance(item.get("role"), str) for item in structured):
        raise ValueError("must be an object, or chat messages that each have a role")
    return structured or None


OptionalText = Annotated[str | None, AfterValidator(_blank_as_none)]
Input = Annotated[inputs.StructuredInput | None, AfterValidator(_check_input)]


class Sandbox(Request):
    type: NonBlank
    config: Any = None


class _Part(Request):
    """A part of an example. Its absent members are left out, both where it is stored and where it is sent."""

    @model_serializer(mode="wrap")
    def _without_absent(self, serialize: SerializerFunctionWrapHandler):  # type: ignore[no-untyped-def]
        # With a return type, pydantic would describe every part as that type in the API's documents.
        return {name: value for name, value in serialize(self).items() if not _is_absent(value)}


def _is_absent(value: object) -> bool:
    return value is None or value == []


class Tool(_Part):
    """A function that the agent may call."""

    name: NonBlank
    description: OptionalText = None
    parameters: dict[str, Any] | None = None
    """A JSON Schema of its arguments."""


class ToolCall(_Part):
    name: NonBlank
    arguments: dict[str, Any] | None = None
    """In an expected call, None accepts any arguments."""


class Assertion(_Part):
    """A check of the response to one example."""

    evaluator: Literal[
        "exact_match", "contains", "regex", "number", "levenshtein", "rouge", "valid_json", "json_diff", "llm_judge"
    ]
    value: OptionalText = None
    """The text to compare with, the pattern, or the judge's rubric. By default, the expected response."""


class FollowUp(_Part):
    """A later turn of the user's, in the same conversation."""

    prompt: NonBlank
    expected_response: OptionalText = None
    expected_tool_calls: list[ToolCall] = Field(default_factory=list)
    assertions: list[Assertion] = Field(default_factory=list)


class Source(Model):
    """Where an example came from."""

    kind: Literal["typed", "imported", "generated"]
    file: str | None = Field(None, exclude_if=operator.not_)
    agent: str | None = Field(None, exclude_if=operator.not_)
    generation_id: UUID | None = Field(None, exclude_if=operator.not_)


class ExampleContent(Model):
    """The part of an example that its author writes."""

    # The type of each field that `Row` declares. The other models of an example take their fields from here.
    prompt: str
    """What the agent is asked. With an `input`, it is that input's main text."""
    expected_response: OptionalText = None
    """The right answer. Blank text is null."""
    key: OptionalText = None
    """The author's own id, unique within the dataset."""
    input: Input = None
    """The original input where it was more than text: an object, or chat messages."""
    accepted_responses: list[str] = Field(default_factory=list)
    """Further right answers."""
    context: Context = None
    """A text, or a list of passages, that the agent is given with the prompt."""
    tags: list[NonBlank] = Field(default_factory=list)
    """Labels to select and group by."""
    split: OptionalText = None
    """The part of the dataset that it belongs to, such as `train` or `test`."""
    metadata: dict[str, Any] = Field(default_factory=dict)
    """Any JSON object. It never reaches the agent."""
    sandbox: Sandbox | None = None
    """The environment that Inspect AI runs it in."""
    choices: list[str] = Field(default_factory=list)
    """The agent gets them lettered from A, and the expected response is the letter."""
    tools: list[Tool] = Field(default_factory=list)
    """The functions that the agent is offered."""
    follow_ups: list[FollowUp] = Field(default_factory=list)
    """The user's later turns in the same conversation, each with its own references."""
    expected_tool_calls: list[ToolCall] = Field(default_factory=list)
    """The calls that a right answer makes."""
    reference_context: list[str] = Field(default_factory=list)
    """Passages that support the answer. Unlike `context`, they never reach the agent."""
    assertions: list[Assertion] = Field(default_factory=list)
    """Checks of the response that apply to this example alone."""

    def to_row(self, sequence_number: int | None = None) -> Row:
        values: list[Any] = [
            (exact_json.dumps(_without_models(value)) if is_json else value) if value else None
            for value, is_json in zip(_content_of(vars(self)), _ARE_JSON, strict=True)
        ]
        return Row(sequence_number, *values)

    @classmethod
    def from_row(cls, row: Row, **more: Any) -> Self:
        fields = {
            name: exact_json.loads(value) if name in JSON_FIELDS else value
            for name, value in zip(CONTENT_FIELDS, row[1:], strict=True)
            if value is not None
        }
        return cls(**fields, **more)


def used_fields(content: ExampleContent) -> dict[str, Any]:
    """The fields that are not empty, as plain JSON values."""
    return {name: _without_models(value) for name in CONTENT_FIELDS if (value := getattr(content, name))}


def _without_models(value: Any) -> Any:
    """A model, or a list of them, as dictionaries. `model_dump` would also rewrite the user's JSON inside them."""
    if type(value) is dict:
        return value
    if isinstance(value, Model):
        members = {field.alias: getattr(value, name) for name, field in type(value).model_fields.items()}
        absent = {name for name, member in members.items() if isinstance(value, _Part) and _is_absent(member)}
        return {name: _without_models(member) for name, member in members.items() if name not in absent}
    if isinstance(value, list) and value and isinstance(value[0], Model):
        return [_without_models(item) for item in value]
    return value


def _type_of(name: str) -> Any:
    return ExampleContent.model_fields[name].rebuild_annotation()


class NewExample(ExampleContent, Request):
    prompt: str = ""
    """May be left out when `input` is given: it is then the input's main text."""

    @field_validator(*(name for name, field in FIELDS.items() if field.empty != "null"), mode="before")
    @classmethod
    def _null_as_empty(cls, value: object, field: ValidationInfo) -> object:
        return exact_json.loads(FIELDS[field.field_name or ""].empty) if value is None else value

    @model_validator(mode="after")
    def _keep_prompt_in_step(self) -> Self:
        if self.input and "prompt" not in self.model_fields_set:
            self.__dict__["prompt"] = inputs.prompt_of(self.input)
        if is_blank(self.prompt):
            raise ValueError("prompt must not be missing or blank")
        if self.input and not inputs.agree(self.input, self.prompt):
            raise ValueError("prompt differs from the main text of input; send one, or make them equal")
        if self.choices:
            require_letters([self.expected_response, *self.accepted_responses], len(self.choices))
        return self


_optional: dict[str, Any] = {
    name: (_type_of(name) if field.empty == "null" else _type_of(name) | None, None) for name, field in FIELDS.items()
}
_OptionalFields: Any = create_model("_OptionalFields", __base__=Request, **_optional)


class ExampleEdit(_OptionalFields, Request):
    """Only the fields that are sent change. Null clears a field."""

    prompt: NonBlank | None = None
    input: Input = None
    metadata: dict[str, Any] | None = None
    """Replaces the metadata as a whole."""

    def applied_to(self, old: ExampleContent) -> NewExample:
        """The edited content. Raises pydantic's ValidationError if the result is no valid example."""
        sent = self.model_fields_set & ExampleContent.model_fields.keys()
        fields = {name: getattr(self if name in sent else old, name) for name in ExampleContent.model_fields}
        # Forms send every field back, so a prompt or input counts as edited only if it differs.
        prompt_edited = fields["prompt"] != old.prompt
        input_edited = fields["input"] != old.input
        holds_prompt = self.input and inputs.holds(self.input, fields["prompt"])
        if self.prompt and prompt_edited and fields["input"] and not (input_edited and holds_prompt):
            fields["input"] = inputs.input_after_edit(fields["input"], old.prompt, self.prompt)
        elif self.input and input_edited and not prompt_edited:
            fields["prompt"] = inputs.prompt_after_edit(old.input, old.prompt, self.input)
        return NewExample(**{name: value for name, value in fields.items() if value is not None})


class Example(ExampleContent):
    """A prompt and what a right answer looks like. Its id, number, files, source and times are set once it is
    stored."""

    # So that `Example(prompt=..., expected=...)` is an error, and not an example without its answer.
    model_config = ConfigDict(extra="forbid")

    id: UUID | None = None
    dataset_id: UUID | None = None
    sequence_number: int | None = None
    """Orders the dataset. Deleting an example leaves a gap."""
    input_artifact: Artifact | None = None
    expected_artifact: Artifact | None = None
    source: Source | None = None
    version: int | None = None
    """The dataset version that last changed this example."""
    created_at: datetime | None = None
    updated_at: datetime | None = None


_task: dict[str, Any] = {name: (_type_of(name), ...) for name in TASK_FIELDS}
_TaskFields: Any = create_model(
    "_TaskFields", __base__=Model, id=(UUID, ...), dataset_id=(UUID, ...), sequence_number=(int, ...), **_task
)


class SolverFollowUp(Model):
    prompt: str


class SolverExample(_TaskFields, Model):
    """All that the `solver` role sees of an example."""

    follow_ups: list[SolverFollowUp]
    input_artifact: Artifact | None


class ExampleRequest(Request):
    example_id: UUID


class GetExample(ExampleRequest):
    version: VersionName | None = None
    """A dataset version's number, or a release's name. By default, the latest."""


SORT_FIELDS = ("sequenceNumber", "prompt", "expectedResponse", "key", "split", "createdAt", "updatedAt")


def _check_sort(sort: str) -> str:
    name = sort.removeprefix("-")
    if name not in SORT_FIELDS and not name.startswith("metadata."):
        raise ValueError(f"must be one of {', '.join(SORT_FIELDS)} or metadata.PATH, with - before it for descending")
    return sort


class ListExamples(Selection, PageRequest, DatasetRequest):
    sort: Annotated[str, AfterValidator(_check_sort)] | None = None
    """`prompt`, `expectedResponse`, `key`, `split`, `createdAt`, `updatedAt`, `sequenceNumber` or `metadata.PATH`.

    With `-` before it, descending. Examples without the value come last, and equal ones stay in sequence order.
    """
    first: int | None = Field(None, ge=1, lt=2**31)
    """List and count only this many, which spares finding all the others."""


class StreamExamples(Selection, DatasetRequest):
    pass


class CreateExample(NewExample, ExamplesWrite):
    pass


class UpdateExample(ExampleEdit, VersionedWrite, ExampleRequest):
    base_version: VersionNumber | None = None
    """The version that was edited. Only what differs from it is saved, so others' later edits to the rest are kept."""


class DeleteExample(VersionedWrite, ExampleRequest):
    purge: bool = False
    """For admins: also erase its text and files from all history and every copy, and report where that reached."""
    dry_run: bool = False
    """With `purge`: report where it would reach, and change nothing."""


class BatchEdit(ExampleEdit):
    id: UUID


class ExampleBatch(ExamplesWrite):
    add: list[NewExample] = Field(default_factory=list)
    """New examples."""
    update: list[BatchEdit] = Field(default_factory=list)
    """Edits, each with its example's `id`."""
    delete: list[UUID] = Field(default_factory=list)
    """The ids of the examples to delete."""


class BatchResult(Model):
    created: int
    updated: int
    deleted: int
    unchanged: int
    version: int
    created_ids: list[UUID]
    held_by_releases: list[str]
    """The releases that keep a deleted example's file from being destroyed."""


class BulkWrite(Selection, ExamplesWrite):
    all: bool = False
    """Needed when there is no condition, so that a forgotten one cannot reach the whole dataset."""


class TagExamples(BulkWrite):
    add: list[NonBlank] = Field(default_factory=list, max_length=100)
    remove: list[str] = Field(default_factory=list, max_length=100)


class DeleteExamples(BulkWrite):
    dry_run: bool = False
    """Count what would be deleted, and change nothing."""


class BulkResult(Model):
    count: int
    """How many examples were changed or deleted."""
    version: int
    """The dataset's version afterwards. After a dry run, the one that was counted."""
    files: int = 0
    """How many files the deleted examples had."""
    held_by_releases: list[str] = Field(default_factory=list)
    """The releases that keep some of those files from being destroyed."""
