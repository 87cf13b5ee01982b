"""Reads and writes a config's YAML, in which every scalar is the text that was typed and has a line number."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import getitem
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError
from pydantic.alias_generators import to_snake
from pydantic_core import ErrorDetails

from evalstore._internal import yaml_walker
from evalstore._internal.text import near_miss
from evalstore._internal.yaml_walker import Steps, line_of, members_of
from evalstore.config._faults import ConfigInvalid, Place
from evalstore.errors import Problem

Shape = TypeVar("Shape", bound=BaseModel)

_MAX_BYTES = 4_000_000
_MAX_VALUES = 200_000
_MAX_DEPTH = 64
_TOO_LARGE = "The document is too large or too deep once its aliases are followed."
_PASTED = {
    rb"^```": "Remove the ``` lines of the Markdown code fence.",
    rb"^ *\t": "Indent with spaces, and not with tabs.",
    rb"(^ *|:)\xc2\xa0": "Replace the no-break space on this line, or the one above, with an ordinary space.",
}
_EXPECTED = {
    "string_type": "must be text. Quote a value that starts with '[' or '{', or holds ': '",
    "list_type": "must be a list, with '- ' before each item",
    "dict_type": "must hold fields, each as `name: value`",
    "model_type": "must hold fields, each as `name: value`",
    "missing": "is missing",
}

_REFERENCE = re.compile(
    r"(?P<escape>\$\$\{)"
    r"|\$\{(?P<name>[A-Za-z_]\w*)(?:(?P<operator>,|:-|:\+)(?P<other>(?:[^{}]|\{[^{}]*\})*+))?\}"
    r"|\$\{"
)
# Variables that each use the one before twice would otherwise fill the memory.
_MAX_GROWTH = 2_000_000


def read_documents(path: Path) -> list["Document"]:
    """The file's documents, but for empty ones."""
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_BYTES + 1)
        if len(content) > _MAX_BYTES:
            raise Place(path).fault(f"A config file may have {_MAX_BYTES:,} bytes. Put examples in an examples_file.")
        walker = _ConfigWalker(content, path)
        documents = [Document(path, node, walker.take_fault()) for node in walker.documents()]
    except RecursionError:
        raise Place(path, walker.place()).fault(_TOO_LARGE) from None
    except OSError as error:
        raise Place(path).fault(f"The file cannot be read ({error.strerror}).") from None
    except yaml.MarkedYAMLError as error:
        line = line_of(error)
        raise Place(path, line).fault(yaml_walker.syntax_message(error, _advice(content, line or 1))) from None
    except yaml.reader.ReaderError as error:
        place = Place(path, content.count(b"\n", 0, error.position) + 1)
        raise place.fault(f"The text cannot be read ({error.reason}). Save it as plain UTF-8 text.") from None
    return [document for document in documents if not _is_null(document.node)]


def _advice(content: bytes, line: int) -> str:
    """A parser notices some faults a line late, and cannot name those that come from pasting."""
    near = b"\n".join(content.split(b"\n")[max(line - 2, 0) : line])
    for pattern, advice in _PASTED.items():
        if re.search(pattern, near, re.MULTILINE):
            return advice
    return yaml_walker.SYNTAX_ADVICE


def _is_null(node: yaml.Node) -> bool:
    return isinstance(node, yaml.ScalarNode) and not node.style and (not node.value or node.value in yaml_walker.NULLS)


class _ConfigWalker(yaml_walker.Walker):
    """Keeps a document's first fault without raising it, since the document may turn out not to be ours."""

    def __init__(self, content: bytes, path: Path) -> None:
        super().__init__(content)
        self._path = path
        self._fault: ConfigInvalid | None = None

    def take_fault(self) -> ConfigInvalid | None:
        fault, self._fault = self._fault, None
        return fault

    def check_size(self, depth: int) -> None:
        if self.weight > _MAX_VALUES or depth > _MAX_DEPTH:
            self._note(_TOO_LARGE, self.place())

    def check_node(self, node: yaml.Node) -> None:
        if node.tag and node.tag != "!" and node.tag.startswith("!"):
            self._note(f"The tag {node.tag} is not supported. Quote text that starts with '!'.", line_of(node))
        if isinstance(node, yaml.ScalarNode) and "\0" in node.value:
            self._note("The text holds a NUL character, which cannot be stored.", line_of(node))
        for key, value in members_of(node):
            if not isinstance(key, yaml.ScalarNode):
                self._note("A field's name must be plain text. Quote a value that starts with '{'.", line_of(key))
            elif key.value == yaml_walker.MERGE_KEY and yaml_walker.bases_in(value) is None:
                self._note("<< merges fields only, as in `<<: *defaults`.", line_of(key))

    def note_repeat(self, first: yaml.Node, again: yaml.Node) -> None:
        self._note(f"{again.value} is given twice: here and on line {line_of(first)}.", line_of(again))

    def _note(self, message: str, line: int | None) -> None:
        self._fault = self._fault or Place(self._path, line).fault(message)


class Document:
    def __init__(self, path: Path, node: yaml.Node, fault: ConfigInvalid | None) -> None:
        self.path, self.node, self._fault = path, node, fault
        self._by_name: dict[yaml.Node, dict[str, yaml_walker.Member]] = {}

    def peek(self, name: str) -> str | None:
        """A field's text, or "" if it is more than text. No rule of ours applies, as the file may not be ours."""
        members = members_of(self.node)
        merged = [member for key, base in members if key.value == "<<" for member in members_of(base)]
        for key, value in (*members, *merged):
            if key.value == name:
                return str(value.value) if isinstance(value, yaml.ScalarNode) else ""
        return None

    @cached_property
    def fields(self) -> dict[str, Any]:
        """Texts, lists, dictionaries and None."""
        if self._fault:
            raise self._fault
        try:
            fields: dict[str, Any] = yaml_walker.to_plain(self.node, self._text_of, own_last=True)
        except RecursionError:
            raise self.place().fault(_TOO_LARGE) from None
        return fields

    def _text_of(self, scalar: yaml.ScalarNode, steps: Steps) -> str | None:
        if len(steps) > _MAX_DEPTH:  # Aliases nest values more deeply than the text does.
            raise Place(self.path, line_of(scalar)).fault(_TOO_LARGE)
        return None if _is_null(scalar) else str(scalar.value)

    def json_at(self, *steps: str) -> Any:
        """The value at these steps of `fields`, in which unquoted numbers and booleans are JSON's."""

        def value_of(scalar: yaml.ScalarNode, _: Steps) -> Any:
            if scalar.style or scalar.tag:
                return scalar.value
            return None if _is_null(scalar) else yaml_walker.typed(scalar.value)

        return reduce(getitem, steps, yaml_walker.to_plain(self.node, value_of, own_last=True))

    def place(self, *steps: str | int) -> Place:
        """Where the value is or, if it is not there, what should hold it."""
        start = node = self.node
        for step in steps:
            if isinstance(step, int) and isinstance(node, yaml.SequenceNode) and step < len(node.value):
                start = node = node.value[step]
            elif isinstance(step, str) and (member := self._member_named(step, node)):
                start, node = member
            else:
                break
        return Place(self.path, line_of(start))

    def _member_named(self, name: str, node: yaml.Node) -> yaml_walker.Member | None:
        if node not in self._by_name:
            named = (member for member in members_of(node) if isinstance(member[0], yaml.ScalarNode))
            self._by_name[node] = {_spelled_alike(key.value): (key, value) for key, value in named}
        return self._by_name[node].get(_spelled_alike(name))

    def substituted(self, value: Any, variables: "Variables", steps: Steps = ()) -> Any:
        if isinstance(value, dict):
            return {name: self.substituted(item, variables, (*steps, name)) for name, item in value.items()}
        if isinstance(value, list):
            return [self.substituted(item, variables, (*steps, index)) for index, item in enumerate(value)]
        try:
            return value and variables.substitute(value)
        except ValueError as error:
            raise self.place(*steps).fault(str(error)) from None

    def validated(self, shape: type[Shape], fields: dict[str, Any], steps: Steps = ()) -> Shape:
        """The fields that are at these steps, as a model. A known field with no value counts as left out."""
        given = {k: value for k, value in fields.items() if value is not None or to_snake(k) not in shape.model_fields}
        try:
            return shape.model_validate(given)
        except ValidationError as error:
            raise ConfigInvalid.of(self._problem(detail, shape, steps) for detail in error.errors()) from None

    def _problem(self, detail: ErrorDetails, shape: type[BaseModel], within: Steps) -> Problem:
        steps = (*within, *detail["loc"])
        field = ".".join(str(step) for step in steps if isinstance(step, str))
        if detail["type"] == "extra_forbidden":
            message = f"{field} is not a known field."
            if len(detail["loc"]) == 1 and (close := near_miss(to_snake(str(steps[-1])), shape.model_fields)):
                message += f" Did you mean {close}?"
            elif len(detail["loc"]) == 1:
                message += f" The fields here are {', '.join(shape.model_fields)}."
        elif fault := _EXPECTED.get(detail["type"]):
            message = f"{field} {fault}."
        else:
            fault = detail["msg"].removeprefix("Value error, ")
            message = f"{field} is not valid: {fault[:1].lower()}{fault[1:]}."
        return self.place(*steps).problem(message, field)


def _spelled_alike(name: str) -> str:
    """A model may report `keyEnv` for what was typed as `key_env`."""
    return name.replace("_", "").lower()


class Variables:
    """Substitutes `${VAR}`. That is done after parsing, so a variable's value is never read as YAML."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self._values: dict[str, str | ValueError] = dict(environment)

    def define(self, name: str, text: str) -> None:
        """A fault in the text counts only once the variable is used: it may be for a kind that is skipped."""
        try:
            self._values[name] = self.substitute(text)
        except ValueError as error:
            self._values[name] = error

    def substitute(self, text: str) -> str:
        """Raises ValueError with a sentence for the user."""
        growth = 0

        def replacement(reference: re.Match[str]) -> str:
            nonlocal growth
            value = self._value_of(reference)
            if (growth := growth + len(value)) > _MAX_GROWTH:
                raise ValueError(f"The variables add over {_MAX_GROWTH:,} characters to one value.")
            return value

        return _REFERENCE.sub(replacement, text)

    def _value_of(self, reference: re.Match[str]) -> str:
        if reference["escape"]:
            return "${"
        if not (name := reference["name"]):
            raise ValueError("'${' starts no variable here. Write ${NAME}, or $${ for the characters themselves.")
        if isinstance(value := self._values.get(name), ValueError):
            raise value
        match reference["operator"]:
            case "," if value is None:
                return self.substitute(reference["other"].strip())
            case ":-" if not value:
                return self.substitute(reference["other"])
            case ":+":
                return self.substitute(reference["other"]) if value else ""
        if value is None:
            raise ValueError(f"${{{name}}} is not set. Set it in the environment, or in the manifest's variables.")
        return value


def _escape(text: str) -> str:
    """What substitution turns into this text."""
    return text.replace("${", "$${")


@dataclass(frozen=True)
class Json:
    """A value for `dump` to write as `Document.json_at` reads it: with its nulls, and with no variables."""

    value: dict[str, Any]


def dump(fields: dict[str, Any]) -> bytes:
    """A document that reads back as it was, here and in other tools."""
    return yaml.dump(_escaped(fields), Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**30).encode()


class _Dumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)


def _text(dumper: yaml.SafeDumper, text: str) -> yaml.ScalarNode:
    # Only double quotation marks keep the rarer line breaks.
    style = '"' if not text.replace("\n", "").isprintable() else "|" if "\n" in text else None
    if yaml_walker.typed(text) != text:  # PyYAML takes 1e3 for text, and would leave it unquoted.
        style = "'"
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _text)


def _escaped(value: Any) -> Any:
    if isinstance(value, Json):
        return value.value
    if isinstance(value, dict):
        return {name: _escaped(item) for name, item in value.items() if item is not None}
    return [_escaped(item) for item in value] if isinstance(value, list) else _escape(value)


def relisted(manifest: bytes, added: dict[str, list[str]], removed: dict[str, list[str]]) -> bytes | None:
    """The manifest with other entries in `resources`, and the rest as it was. None if that would lose anything."""
    try:
        text = manifest.decode()
        root, wanted = yaml.compose(text, yaml.BaseLoader), yaml.load(text, yaml.BaseLoader)
        assert root
        resources = wanted["resources"] = dict(wanted.get("resources") or {})
        for plural in added | removed:
            kept = [entry for entry in resources.get(plural) or [] if entry not in removed.get(plural, ())]
            resources[plural] = kept + [entry for entry in added.get(plural, ()) if entry not in kept]
        spans = [(key.start_mark.index, _end_of(value)) for key, value in root.value if key.value == "resources"]
        start, end = spans[0] if spans else (len(text), len(text))
        section = yaml.dump({"resources": resources}, Dumper=_Dumper, sort_keys=False, allow_unicode=True)
        section = section.rstrip() if spans else "\n" * (not text.endswith("\n")) + section
        edited = text[:start] + section.replace("\n", "\r\n" if "\r\n" in text else "\n") + text[end:]
        is_whole = "#" not in text[start:end] and yaml.load(edited, yaml.BaseLoader) == wanted
    except (UnicodeError, yaml.YAMLError):
        return None
    return edited.encode() if is_whole else None


def _end_of(node: yaml.Node) -> int:
    """A block's own end lies past the comments that follow it."""
    while isinstance(node, yaml.CollectionNode) and not node.flow_style:
        node = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
    return int(node.end_mark.index)
