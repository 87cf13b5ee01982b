"""Reads a tree of `eval.yaml` files into variants, and those into examples that can be stored. It needs no Inspect."""

import os
import warnings
from collections.abc import Hashable, Iterable, Iterator
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from evalstore._internal import exact_json, yaml_walker
from evalstore._internal.inputs import SANDBOX_FILES, SANDBOX_SETUP
from evalstore._internal.limits import Limits
from evalstore.dataset._metadata import variant_title
from evalstore.errors import ImportInvalid
from evalstore.models.base import is_blank
from evalstore.models.examples import Example, Sandbox

_FILE_NAMES = ("eval.yaml", "eval.yml")

_TYPED_TAGS = (":bool", ":int", ":float", ":null")
_KEY_TAGS = (":merge", ":value")
_VALUES_FROM_ALIASES = 200_000


class InvalidTree(ImportInvalid, ValueError):
    """A ValueError too, which is what tasks written for inspect-cyber catch."""


class _Part(BaseModel):
    model_config = ConfigDict(extra="allow")


class _SandboxFields(_Part):
    type: str
    config: str


class _Inherited(_Part):
    flag: str | None = None
    sandbox: _SandboxFields | None = None
    setup: str | None = None
    files: dict[str, str] = Field(default_factory=dict)
    metadata: dict[str, Any] = Field(default_factory=dict)


class _VariantFields(_Inherited):
    prompt: str


class _EvalFields(_Inherited):
    name: str
    variants: dict[str, _VariantFields] = Field(min_length=1)


@dataclass(frozen=True, slots=True)
class Variant:
    """One variant of an eval, with all that it inherits. Its paths are absolute, and exist."""

    eval_file: Path
    title: str
    prompt: str
    flag: str
    sandbox_type: str
    sandbox_config: Path
    setup: Path | None
    files: dict[str, Path]
    metadata: dict[str, Any]


def read_examples(root: Path) -> list[Example]:
    """An example for each variant. `root` is resolved, and the examples' paths are relative to it."""
    variants = read_variants(root, refuse_repeated_keys=True)
    if not variants:
        raise ImportInvalid(f"There is no eval.yaml in or under {root}.")
    first_with_title: dict[str, Variant] = {}
    for variant in variants:
        if (first := first_with_title.setdefault(variant.title, variant)) is not variant:
            raise ImportInvalid(f"{first.eval_file} and {variant.eval_file} both have {variant.title!r}. Rename one.")
    return [_example(variant, number, root) for number, variant in enumerate(variants, 1)]


def read_variants(root: Path, *, refuse_repeated_keys: bool = False) -> list[Variant]:
    """Files in order of their paths, and each file's variants as it lists them."""
    if not root.is_dir():
        raise InvalidTree(f"{root} is not a folder. Name the folder that holds the eval.yaml files.")
    parsed = ((path, _parse(path, refuse_repeated_keys)) for path in sorted(_eval_files(root)))
    return [_inherit(path, whole, name) for path, whole in parsed for name in whole.variants]


def _eval_files(root: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise InvalidTree(f"The folder {error.filename} cannot be searched for evals: {error.strerror}.")

    for folder, subfolders, names in os.walk(root, onerror=refuse):
        subfolders[:] = [name for name in subfolders if not name.startswith(".")]
        if len(found := [Path(folder, name) for name in names if name in _FILE_NAMES]) > 1:
            raise InvalidTree(f"{folder} has both an eval.yaml and an eval.yml. Give each a folder of its own.")
        yield from found


def _parse(path: Path, refuse_repeated_keys: bool) -> _EvalFields:
    try:
        document = _EvalWalker(path.read_bytes(), refuse_repeated_keys).load()
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        line, fault = yaml_walker.line_of(error), getattr(error, "problem", " ".join(str(error).split()))
        raise InvalidTree(f"{path} is not valid YAML{f' at line {line}' if line else ''}: {fault}.") from None
    if not isinstance(document, dict):
        raise InvalidTree(f"{path} must have a name and variants, each on a line such as `name: hello`.")
    try:
        whole = _EvalFields.model_validate(document)
    except ValidationError as error:
        faults = (
            f"{'.'.join(map(str, fault['loc']))}: {_explain(fault['type'], fault['msg'])}" for fault in error.errors()
        )
        raise InvalidTree(f"{path} is invalid. {'; '.join(faults)}.") from None
    if unknown := {name for part in (whole, *whole.variants.values()) for name in part.model_extra or ()}:
        warnings.warn(f"{path} has fields that mean nothing here: {', '.join(sorted(unknown))}.", stacklevel=2)
    return whole


class _EvalWalker(yaml_walker.Walker):
    """Gives values the types that inspect-cyber does, which are those of PyYAML's safe loader."""

    def __init__(self, content: bytes, refuse_repeated_keys: bool) -> None:
        super().__init__(content)
        self._max_values = len(content) + _VALUES_FROM_ALIASES
        self._refuse_repeated_keys = refuse_repeated_keys
        self._types: Any = yaml.SafeLoader("")

    def load(self) -> Any:
        root = next(self.documents(), None)
        if self.next_document():
            raise yaml.MarkedYAMLError(problem="but found another document", problem_mark=self.event.start_mark)
        return root and self._types.construct_document(root)

    def check_size(self, depth: int) -> None:
        if self.weight > self._max_values:
            problem = "its aliases make it too large, or one refers to itself"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=self.event.start_mark)

    def check_node(self, node: yaml.Node) -> None:
        if node.tag in (None, "!"):
            is_quoted = node.tag is None and bool(getattr(node, "style", None))
            node.tag = self._types.resolve(type(node), node.value, (not is_quoted, is_quoted))
        if not isinstance(node, yaml.ScalarNode) or node.tag.endswith(_KEY_TAGS):
            return
        # PyYAML converts a scalar without checking it, so `!!bool maybe` is a KeyError with no line.
        try:
            self._types.construct_object(node)
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
            problem = f"the value is no valid {node.tag.rpartition(':')[2]}; put it in quotes"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark) from None

    def names_of(self, key: yaml.ScalarNode) -> Iterable[Hashable]:
        # `yes` and `on` are one key once they are read, and `1` and "1" once they are stored.
        return [key.value, self._types.construct_object(key)] if key.tag.endswith(_TYPED_TAGS) else [key.value]

    def note_repeat(self, first: yaml.Node, again: yaml.Node) -> None:
        if self._refuse_repeated_keys:
            raise yaml.MarkedYAMLError(problem=f"{again.value!r} is given twice", problem_mark=again.start_mark)


def _explain(kind: str, message: str) -> str:
    known = {"missing": "is missing", "string_type": "must be text, in quotes if need be"}
    return (
        "must have a type and a config" if kind == "model_type" and "Sandbox" in message else known.get(kind, message)
    )


def _inherit(path: Path, whole: _EvalFields, name: str) -> Variant:
    def existing(written: str) -> Path:
        try:
            if (found := (path.parent / written).resolve()).exists():
                return found
        except (OSError, RuntimeError, ValueError) as error:  # Too long, a loop of links, or a NUL.
            raise InvalidTree(f"{path} names {written[:200]!r}, which cannot be a path ({error}).") from None
        raise InvalidTree(f"{path} names {written!r}, but there is no {found}. Paths start from its own folder.")

    variant = whole.variants[name]
    if (sandbox := variant.sandbox or whole.sandbox) is None:
        raise InvalidTree(f"{path} has no sandbox for the variant {name!r}. Give the eval or the variant one.")
    setup = variant.setup or whole.setup
    names = {"eval_name": whole.name, "eval_file_path": path, "variant_name": name}
    return Variant(
        eval_file=path,
        title=variant_title(whole.name, name),
        prompt=variant.prompt,
        flag=variant.flag or whole.flag or "",
        sandbox_type=sandbox.type,
        sandbox_config=existing(sandbox.config),
        setup=existing(setup) if setup else None,
        files={target: existing(source) for target, source in (whole.files | variant.files).items()},
        metadata=names | deepcopy(whole.metadata | variant.metadata),
    )


def _example(variant: Variant, number: int, root: Path) -> Example:
    def relative(path: Path) -> str:
        if not path.is_relative_to(root):
            raise _refusal(variant, f"uses {path}, which is outside {root}. Name a folder that holds both")
        return path.relative_to(root).as_posix()

    if is_blank(variant.prompt) or is_blank(variant.sandbox_type):
        raise _refusal(variant, "has a blank prompt or sandbox type")
    if taken := variant.metadata.keys() & {SANDBOX_FILES, SANDBOX_SETUP}:
        raise _refusal(variant, f"has the metadata field {min(taken)}, in which its paths are stored. Rename it")
    try:
        metadata: dict[str, Any] = msgspec.to_builtins(variant.metadata, str_keys=True, enc_hook=relative)
        exact_json.check_storable(metadata, Limits().json_max_depth)
        exact_json.loads(exact_json.dumps(metadata))
    except (TypeError, ValueError, RecursionError) as error:
        raise _refusal(variant, f"has metadata that cannot be stored ({error})") from None
    if "\0" in "".join([variant.title, variant.prompt, variant.flag, variant.sandbox_type, *variant.files]):
        raise _refusal(variant, "holds a NUL character, which cannot be stored")
    if variant.files:
        metadata[SANDBOX_FILES] = {target: relative(source) for target, source in variant.files.items()}
    if variant.setup:
        metadata[SANDBOX_SETUP] = relative(variant.setup)
    return Example(
        sequence_number=number,
        key=variant.title,
        prompt=variant.prompt,
        expected_response=variant.flag,
        metadata=metadata,
        sandbox=Sandbox(type=variant.sandbox_type, config=relative(variant.sandbox_config)),
    )


def _refusal(variant: Variant, fault: str) -> ImportInvalid:
    return ImportInvalid(f"{variant.title!r} in {variant.eval_file} {fault}.")
