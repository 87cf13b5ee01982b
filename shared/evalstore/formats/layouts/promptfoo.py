"""promptfoo: a config, a file of tests, or a table with `__expected` columns."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from evalstore._internal import inputs
from evalstore.formats import _chats as chats
from evalstore.formats import _fields as fields
from evalstore.formats import _names as names
from evalstore.formats import _paths as paths
from evalstore.formats._json_values import as_written, parse_or_keep
from evalstore.formats._reading import Record
from evalstore.formats.layouts import LABEL_FIELDS, Draft, LocalFile, Source, Unreadable
from evalstore.formats.layouts import _promptfoo_checks as checks
from evalstore.formats.layouts._tool_layout import UNUSED_CHECKS, ToolLayout
from evalstore.models.artifacts import ArtifactRole

_FILE = "file://"
_VARIABLE = re.compile(r"\{\{\s*([\w.]+)\s*\}\}")
_OTHER_SYNTAX = re.compile(r"\{[{%#]")
_BETWEEN_PROMPTS = re.compile(r"^---[ \t]*$", re.MULTILINE)
_EXPECTED_COLUMN = re.compile(r"__expected\d*")
_TEST_MEMBERS = frozenset({"description", "options", "metadata", "provider", "threshold"})
_CODE = (".js", ".cjs", ".mjs", ".ts", ".py", ".rb", ".sh")
_MEDIA = (".pdf", ".png", ".jpg", ".jpeg", ".gif", ".webp", ".wav", ".mp3", ".mp4", ".webm")


class Promptfoo(ToolLayout):
    name = "promptfoo"
    lists = frozenset({"tests"})
    shared = frozenset({"prompts", "defaultTest", "assertionTemplates"})
    by_name = LABEL_FIELDS | {"prompt", "input", "expected_response", "context"}
    reads_chosen = frozenset({"prompt"})
    sources = {"prompt": "prompts + vars", "assertions": "assert", "expected_response": "assert"}  # noqa: RUF012

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._config: Record | None = None
        self._default: Record = {"vars": {}}
        self._template: Any = None
        self._test_count = 0

    @classmethod
    def matches(cls, record: Record, source: Source) -> bool:
        if "tests" in record:
            return bool(record.keys() & {"prompts", "providers", "defaultTest"})
        if isinstance(record.get("assert"), list) or any(map(_EXPECTED_COLUMN.fullmatch, record)):
            return True
        return "vars" in record and source.list_name == "tests" and bool(source.document.keys() & cls.shared)

    def read(self, record: Record, line: int) -> Iterator[Draft]:
        if "tests" not in record:
            yield from self.read_other(record, line)
            return
        self._use(record)
        if others := [name for name in record if name not in self.shared and name != "tests"]:
            self.source.reading.warn(f"Read the examples in 'tests', and left out {names.listed(others)} beside them.")
        for entry in _listed(record["tests"]):
            yield from self._entry(entry, line)
        if not self._test_count:
            raise self.lacking("None of the config's tests could be read.")

    def read_other(self, item: Any, line: int) -> Iterable[Draft]:
        if self.source.list_name and (config := self.source.document) is not self._config:
            self._use(config)
        return self._entry(item, line)

    def _use(self, config: Record) -> None:
        self._config = config
        self._default = self._from_files(config.get("defaultTest"), None)
        self._default["vars"] = self._from_files(self._default.get("vars"), None)
        prompts = config.get("prompts")
        entries = list(prompts) if isinstance(prompts, dict) else _listed(prompts)
        templates = [template for entry in entries for template in self._templates(entry)]
        if len(templates) > 1:
            self.source.reading.warn(f"Used the first of the config's {len(templates):,} prompts.")
        self._template = templates[0] if templates else None

    def _templates(self, entry: Any) -> Iterator[Any]:
        """Each is a text, or a chat."""
        if isinstance(entry, dict):
            entry = entry.get("raw") or entry["id"]
        if not isinstance(entry, str) or not (entry.startswith(_FILE) or re.fullmatch(r"[^\s{]+\.\w+(:\w+)?", entry)):
            yield _as_chat(entry)
            return
        for path in self._data_files(entry, None):
            if path.suffix in (".yaml", ".yml"):
                yield [message for _, message in self.records_in(path)]
            else:
                text = self.text_in(path)
                parts = _BETWEEN_PROMPTS.split(text) if path.suffix == ".txt" else [text]
                yield from (_as_chat(part.strip()) for part in parts if part.strip())

    def _data_files(self, reference: str, beside: Path | None) -> list[Path]:
        reference = reference.removeprefix(_FILE)
        if re.sub(r":\w+$", "", reference).endswith(_CODE):
            self.note("Did not run these programs", reference)
            return []
        return self.find(reference, beside)

    def _from_files(self, value: Any, beside: Path | None) -> Record:
        """An object, which may be given as the files that hold its members."""
        if not value or isinstance(value, dict):
            return dict(value or {})
        found = [path for reference in _listed(value) for path in self._data_files(reference, beside)]
        return {name: item for path in found for _, part in self.records_in(path) for name, item in part.items()}

    def _entry(self, entry: Any, line: int) -> Iterator[Draft]:
        if isinstance(entry, dict) and "path" not in entry:
            yield self._test(entry, None, line)
            return
        for path in filter(self.is_new, self._data_files(entry if isinstance(entry, str) else entry["path"], None)):
            for place, test in self.records_in(path):
                if not isinstance(test, dict):
                    raise Unreadable(f"The test at line {place} of {path.name} is not an object.")
                yield self._test(test, path.parent, line)

    def _test(self, test: Record, beside: Path | None, line: int) -> Draft:
        self._test_count += 1
        if is_row := "vars" not in test and "assert" not in test and not test.keys() <= _TEST_MEMBERS:
            test = _from_row(test)
        variables = self._from_files(test.pop("vars", None), beside)
        if self._default["vars"]:
            variables = paths.copied(self._default["vars"]) | variables
        files: list[LocalFile] = []
        variables = {name: self._loaded(value, files) for name, value in variables.items()}
        options = {**(self._default.get("options") or {}), **(test.get("options") or {})}
        written = [*_listed(self._default.get("assert")), *_listed(test.pop("assert", None))]
        assertions = list(map(self._resolved, written))
        given = self._references(
            assertions, variables, line, is_usable="transform" not in options and "postprocess" not in options
        )
        kept = given["metadata"]
        kept |= self.set_aside(test, "providerOutput")

        if "prompt" in self.source.reading.chosen:
            return Draft(given, test | (variables if is_row else {"vars": variables}), files)
        if (task := self._rendered(self._template, variables)) is not None:
            if any(isinstance(value, list) for value in variables.values()):
                self.source.count("Gave a list of values as one, where promptfoo makes a test of each", line)
            if isinstance(task, str):
                task = f"{options.get('prefix') or ''}{task}{options.get('suffix') or ''}"
            kept["vars"] = variables
            return Draft({"prompt": task, "expected_response": None} | given, test, files)
        if self._template is not None:
            self.source.count("Gave a test's vars as its input, as the prompt is more than {{variables}}", line)
        # Without a prompt to say which variables the agent gets, those that the checks use are taken for answers.
        for name in _VARIABLE.findall(as_written(assertions)) if len(variables) > 1 else ():
            asked = inputs.prompt_of(variables, as_written)
            if (name := name.partition(".")[0]) in variables and variables[name] != asked and len(variables) > 1:
                kept[name] = variables.pop(name)
        if not variables:
            raise self.lacking("The test has no vars, and no prompt could be read for it.")
        if is_row and names.has_prompt(variables, None, weak=False):
            return Draft(given, test | variables, files)
        if len(variables) == 1 and not inputs.has_main_text(variables):
            return Draft({"prompt": next(iter(variables.values()))} | given, test, files)
        return Draft(given, test | {"vars": variables}, files)

    def _loaded(self, value: Any, files: list[LocalFile]) -> Any:
        """A variable's value. Text comes from its file, and a picture or the like is attached."""
        if isinstance(value, list):
            return [self._loaded(item, files) for item in value]
        if isinstance(value, dict):
            return {name: self._loaded(item, files) for name, item in value.items()}
        if not isinstance(value, str) or not value.startswith(_FILE):
            return value
        if value.lower().endswith(_MEDIA):
            files.append(LocalFile(ArtifactRole.INPUT, value.removeprefix(_FILE)))
            return Path(value).name
        return "\n\n".join(self.text_in(path).strip() for path in self._data_files(value, None)) or value

    def _resolved(self, assertion: Record) -> Record:
        if "$ref" not in assertion:
            return assertion
        templates = (self._config or {}).get("assertionTemplates") or {}
        found: Record = templates.get(assertion["$ref"].removeprefix("#/assertionTemplates/"), assertion)
        return found

    def _references(self, assertions: list[Record], variables: Record, line: int, *, is_usable: bool) -> Record:
        """The fields that the assertions give. `is_usable` is false if they are about a transformed response."""
        given: Record = {"assertions": [], "metadata": {}}
        for assertion in assertions:
            value = self._rendered(assertion.get("value"), variables)
            is_rendered = value is not None or assertion.get("value") is None
            found = checks.as_ours(assertion, value) if is_usable and is_rendered else []
            if not found:
                given["metadata"].setdefault("assert", []).append(assertion)
                self.note(UNUSED_CHECKS, as_written(assertion.get("type", "$ref")))
            elif found[0]["evaluator"] == "exact_match" and "expected_response" not in given:
                given["expected_response"] = found[0]["value"]
            else:
                given["assertions"] += found
                if checks.loses_case(assertion):
                    self.source.count("A contains check now ignores case, which in promptfoo it does not", line)
        return given

    def _rendered(self, template: Any, variables: Record) -> Any:
        """The template with its variables filled in. None if it uses filters or logic, which are never run."""
        if template is None or (isinstance(template, str) and "{" not in template):
            return template
        return self._filled_in(template, variables)

    def _filled_in(self, template: Any, variables: Record) -> Any:
        room = self.source.reading.limits.example_max_bytes

        def value_of(reference: re.Match[str]) -> str:
            nonlocal room
            path = tuple(reference[1].split("."))
            value = paths.value_at(dict(variables), path) if path[0] in variables else None
            text = "" if value is paths.MISSING else fields.text(value) or ""
            if not text:
                self.note("Left these variables empty where a test does not give them", reference[1])
            if (room := room - len(text)) < 0:
                raise Unreadable(self.source.reading.example_too_large)
            return text

        def filled(part: Any) -> Any:
            if isinstance(part, dict):
                return {name: filled(item) for name, item in part.items()}
            if isinstance(part, list):
                return list(map(filled, part))
            return _VARIABLE.sub(value_of, part) if isinstance(part, str) else part

        return None if _OTHER_SYNTAX.search(_VARIABLE.sub("", as_written(template))) else filled(template)


def _from_row(row: Record) -> Record:
    """The test that a table's row stands for. Its columns are variables, but for those that start with `__`."""
    test: Record = {"vars": {}, "assert": []}
    for column, cell in row.items():
        if not column.startswith("__"):
            test["vars"][column] = cell
        elif (text := fields.text(cell)) is None:
            continue
        elif _EXPECTED_COLUMN.fullmatch(column):
            test["assert"].append(checks.from_cell(text))
        elif column in ("__prefix", "__suffix"):
            test.setdefault("options", {})[column[2:]] = text
        else:
            test[column[2:]] = cell
    return test


def _as_chat(template: Any) -> Any:
    parsed = parse_or_keep(template) if isinstance(template, str) else template
    return parsed if chats.is_chat(parsed) else template


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]
