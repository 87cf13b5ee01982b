"""Inspect's samples: made from examples or from a tree of `eval.yaml` files, and processed as a `Dataset` is."""

import base64
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import deepcopy
from os import PathLike
from pathlib import Path
from typing import Any, Self, overload

from pydantic import TypeAdapter, ValidationError

from evalstore._internal import exact_json, inputs
from evalstore._internal.extras import needs_extra
from evalstore._internal.inputs import IN_SAMPLE_METADATA, SANDBOX_FILES, SANDBOX_SETUP
from evalstore.dataset._eval_files import Variant, read_variants
from evalstore.dataset._files import Origin, ReadFile, check_prompt, first_fault
from evalstore.dataset._metadata import Wanted, alternatives, nested_values_at
from evalstore.dataset._processing import Processing, with_unique_keys
from evalstore.dataset._sample_source import SOURCE, SampleSource
from evalstore.errors import Invalid, NotFound
from evalstore.models.artifacts import ArtifactRole
from evalstore.models.examples import Example, used_fields

with needs_extra("inspect"):
    from inspect_ai.dataset import MemoryDataset, Sample
    from inspect_ai.model import ChatMessage, ChatMessageUser
    from inspect_ai.util import SandboxEnvironmentSpec

_MESSAGES = TypeAdapter(list[ChatMessage])
# The example's own metadata may give these. Any other field would be lost behind it.
_MAY_BE_IN_METADATA = ("eval_name", "variant_name", "tags", "split")
_MEDIA = ("image", "audio", "video", "document")
_NOT_A_PATH = ("data:", "http://", "https://")
# To Inspect, a colon names one of several sandboxes.
_NOT_IN_A_FILENAME = re.compile(r"[:/\\]|^\.\.?$")


class AgenticEvalDataset(Processing[Sample], MemoryDataset):
    """A dataset that Inspect accepts. As Inspect requires, `shuffle` and `sort` work in place."""

    _item_type = Sample
    _key_field = "id"
    _look_up = staticmethod(nested_values_at)

    @property
    def name(self) -> str | None:
        return self._name

    @property
    def _items(self) -> Sequence[Sample]:
        return self.samples

    def __iter__(self) -> Iterator[Sample]:
        return iter(self.samples)

    @overload
    def __getitem__(self, index: int) -> Sample: ...
    @overload
    def __getitem__(self, index: slice) -> Self: ...
    def __getitem__(self, index: int | slice) -> Sample | Self:
        return self._subset(self.samples[index]) if isinstance(index, slice) else self.samples[index]

    def __repr__(self) -> str:
        return f"<AgenticEvalDataset {self._name!r}: {len(self):,} sample{'s' * (len(self) != 1)}>"

    def _derive(self, items: list[Sample], name: str | None = None, *, is_whole: bool) -> Self:
        return type(self)(items, self._name if name is None else name, self.location, self.shuffled)

    def _wanted(self, value: Any) -> Wanted:
        """Samples hold Python's values, among which True is 1, and tasks written for inspect-cyber may rely on it."""
        given = list(alternatives(value))
        numbers = [item for item in given if isinstance(item, int | float) and item in (0, 1)]
        return Wanted([*given, *map(bool, numbers), *map(int, numbers)])

    def _detached(self, item: Sample) -> Sample:
        return item.model_copy(deep=True)

    def _label(self, item: Sample, position: int) -> object:
        return position if item.id is None else item.id


def create_agentic_eval_dataset(root_dir: str | PathLike[str], name: str | None = None) -> AgenticEvalDataset:
    """A sample for each variant in every `eval.yaml` in or under the folder."""
    root = Path(root_dir).absolute()
    return AgenticEvalDataset(list(map(_sample_of_variant, read_variants(root))), name, str(root))


def to_inspect(
    examples: Sequence[Example], name: str, read_file: ReadFile, root: Path, origin: Origin | None
) -> AgenticEvalDataset:
    """A sample for each example. An expected file is never read."""
    has_keys = any(example.key for example in examples)
    samples = []
    for position, example in enumerate(examples, 1):
        label = example.key or example.sequence_number or position
        check_prompt(example, label)
        try:
            samples.append(_sample_of_example(example, str(label) if has_keys else label, name, read_file, root))
        except ValidationError as error:
            raise Invalid(f"Inspect cannot take example {label!r} ({first_fault(error)}).") from None
    if origin and origin.dataset_id and origin.version is not None:
        for example, sample in zip(examples, samples, strict=True):
            source = SampleSource.of(origin.dataset_id, origin.version, example, sample)
            sample.metadata = {**(sample.metadata or {}), SOURCE: source.model_dump(mode="json")}
    return AgenticEvalDataset(with_unique_keys(samples, "id"), name)


def _sample_of_variant(variant: Variant) -> Sample:
    return Sample(
        id=variant.title,
        input=variant.prompt,
        target=variant.flag,
        metadata=variant.metadata,
        sandbox=(variant.sandbox_type, str(variant.sandbox_config)),
        files={target: str(source) for target, source in variant.files.items()},
        setup=str(variant.setup) if variant.setup else None,
    )


def _sample_of_example(example: Example, label: int | str, name: str, read_file: ReadFile, root: Path) -> Sample:
    metadata = deepcopy(example.metadata)
    sources, setup = metadata.pop(SANDBOX_FILES, None) or {}, metadata.pop(SANDBOX_SETUP, None)
    if not isinstance(sources, dict):
        raise Invalid(f"The {SANDBOX_FILES} of example {label!r} must be an object of relative paths.")
    files = {target: _inside(root, source, label) for target, source in sources.items()}
    if artifact := example.input_artifact:
        # As bare text, Inspect would take the content for a path or a URL if it looked like one.
        content = base64.b64encode(read_file(example, ArtifactRole.INPUT)).decode()
        files[_NOT_IN_A_FILENAME.sub("_", artifact.filename)] = f"data:application/octet-stream;base64,{content}"
    if is_from_tree := isinstance(metadata.get("eval_file_path"), str):
        metadata["eval_file_path"] = root / metadata["eval_file_path"]
    for field, value in {"eval_name": name, "variant_name": str(label), **_other_fields(example)}.items():
        if metadata.get(field) is None:
            metadata[field] = value
        elif field not in _MAY_BE_IN_METADATA and metadata[field] != value:
            raise Invalid(f"Example {label!r} has {field} both as a field and in its metadata. Rename the latter.")
    targets = [answer for answer in (example.expected_response, *example.accepted_responses) if answer]
    return Sample(
        id=label,
        input=_input(example, root, label),
        target=targets if len(targets) > 1 else "".join(targets),
        choices=list(example.choices) or None,
        metadata=metadata,
        sandbox=_sandbox(example, root, label),
        files=files if files or is_from_tree else None,
        setup=_inside(root, setup, label) if setup else None,
    )


def _other_fields(example: Example) -> dict[str, Any]:
    return {field: deepcopy(value) for field, value in used_fields(example).items() if field in IN_SAMPLE_METADATA}


def _input(example: Example, root: Path, label: object) -> str | list[ChatMessage]:
    passages = [example.context] if isinstance(example.context, str) else example.context or []
    structured, chat = example.input, None
    if isinstance(structured, dict) and isinstance(structured.get("messages"), list):
        chat = structured["messages"]
    if isinstance(structured, list) or chat:
        lead: list[ChatMessage] = [ChatMessageUser(content="\n\n".join(passages))] if passages else []
        messages = _MESSAGES.validate_python(
            [_with_inspects_calls(deepcopy(each)) for each in chat or structured or ()]
        )
        _confine_media(messages, root, label)
        start = next((place for place, message in enumerate(messages) if message.role != "system"), len(messages))
        return [*messages[:start], *lead, *messages[start:]]
    if structured and list(structured.values()) != [example.prompt]:
        whole = exact_json.dumps(structured)
        holds_prompt = whole == example.prompt or inputs.has_main_text(structured)
        return "\n\n".join([*passages, whole] if holds_prompt else [*passages, whole, example.prompt])
    return "\n\n".join([*passages, example.prompt])


def _with_inspects_calls(message: Any) -> Any:
    """Earlier tool calls are stored in OpenAI's form, in which a message may also have no content."""
    if not isinstance(message, dict) or not isinstance(calls := message.get("tool_calls"), list):
        return message
    for call in calls:
        if isinstance(call, dict) and isinstance(function := call.get("function"), dict):
            arguments = function.get("arguments") or {}
            with suppress(ValueError):
                arguments = exact_json.loads(arguments) if isinstance(arguments, str) else arguments
            call.update(id=call.get("id") or "", function=function.get("name"), arguments=arguments)
    return message | {"content": message.get("content") or ""}


def _confine_media(messages: list[ChatMessage], root: Path, label: object) -> None:
    """Inspect reads a path, or a URL such as file:// or s3://, with this machine's rights and sends it to the model."""
    for part in (part for message in messages if not isinstance(message.content, str) for part in message.content):
        if part.type in _MEDIA and not (source := getattr(part, part.type)).startswith(_NOT_A_PATH):
            setattr(part, part.type, _inside(root, source, label, part.type))


def _sandbox(example: Example, root: Path, label: object) -> SandboxEnvironmentSpec | None:
    if example.sandbox is None:
        return None
    config = deepcopy(example.sandbox.config)
    # For some types of sandbox, the text is not a path at all. Inspect would look for it from the working folder.
    if config and isinstance(config, str) and (_exists(root / config) or _exists(Path(config)) or _leads_away(config)):
        config = _inside(root, config, label, "sandbox config")
    return SandboxEnvironmentSpec(example.sandbox.type, config)


def _leads_away(text: str) -> bool:
    return text.startswith(("/", "~", "file:")) or ".." in Path(text).parts


def _inside(root: Path, written: object, label: object, kind: str = "sandbox") -> str:
    """Whoever can edit a dataset must not be able to hand any file of this machine to a model."""
    if not isinstance(written, str) or not (path := (root / written).resolve()).is_relative_to(root):
        raise Invalid(f"Example {label!r} has the {kind} file {written!r}, which is not a path inside {root}.")
    # Inspect would put the text of a missing path into the sandbox, as if it were the file's content.
    if not _exists(path):
        raise NotFound(
            f"Example {label!r} needs the {kind} file {written[:200]!r}, which is not in {root}. "
            "Pass the folder that was imported: to_inspect(root=...)."
        )
    return str(path)


def _exists(path: Path) -> bool:
    """As `Path.exists`, which raises for text that is too long to be a path."""
    return os.path.exists(path)  # noqa: PTH110
