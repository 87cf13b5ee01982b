"""Reads YAML an example at a time. Its scalars are text, except in metadata and in structured values."""

from collections.abc import Iterator
from functools import lru_cache, partial
from typing import Any, TextIO

import yaml

from evalstore._internal import yaml_walker
from evalstore.errors import ImportInvalid, TooLarge
from evalstore.formats import _json_values as json_values
from evalstore.formats import _names as names
from evalstore.formats._readers import documents
from evalstore.formats._readers.sources import TextFile, lines_starting
from evalstore.formats._reading import MAX_VALUES, TOO_DEEP, TOO_MANY_VALUES, Reading, Records

# Aliases may multiply a file's values this many times, beyond a first allowance.
_MAX_EXPANSION, _FREE_VALUES = 100, 200_000


def read(file: TextFile, reading: Reading) -> Records:
    file.check_row_count(partial(lines_starting, "- "))
    with file.open() as text:
        try:
            cursor = _YamlCursor(text, reading)
            while cursor.next_document():
                yield from documents.read(cursor, reading)
        except yaml.MarkedYAMLError as error:
            line = yaml_walker.line_of(error)
            if "nesting depth" in str(error.problem):
                raise reading.refusal(f"The example {TOO_DEEP}.", line) from None
            raise reading.refusal(yaml_walker.syntax_message(error), line) from None
        except yaml.reader.ReaderError as error:
            message = f"YAML cannot hold the control character U+{error.character:04X}. Remove or escape it."
            raise reading.refusal(message, _line_holding(chr(error.character), file)) from None


def _line_holding(character: str, file: TextFile) -> int | None:
    with file.open() as text:
        return next((number for number, line in enumerate(text, 1) if character in line), None)


class _YamlCursor(yaml_walker.Walker):
    def __init__(self, text: TextIO, reading: Reading) -> None:
        self._text = text
        self._reading = reading
        self._max_depth, self._max_bytes = reading.limits.json_max_depth + 1, reading.limits.import_max_bytes
        self._size_before_example = self._written_before_example = self._unparsed = 0
        self._last_parsed: Any = None
        self.event = None
        super().__init__(self)

    def read(self, size: int = 2**14, /) -> str:
        """Feeds the parser, which would hold a scalar of any length."""
        if self.event is not self._last_parsed:
            self._last_parsed, self._unparsed = self.event, 0
        self._unparsed += size
        if self._unparsed > 6 * self._reading.max_record_size:
            raise self._refusal(self._reading.example_too_large)
        return self._text.read(size)

    def next_document(self) -> bool:
        while (is_found := super().next_document()) and getattr(self.event, "value", None) == "":
            self.advance()
        return is_found

    def at_list(self) -> bool:
        return isinstance(self.event, yaml.SequenceStartEvent)

    def at_object(self) -> bool:
        return isinstance(self.event, yaml.MappingStartEvent)

    def end_example(self) -> None:
        self._size_before_example, self._written_before_example = self.size, self.values_written

    def members(self) -> Iterator[str]:
        for _ in self.items():
            yield self.key().value

    def key(self, depth: int = 0) -> yaml.Node:
        if type(event := self.event) is not yaml.ScalarEvent:
            raise self._refusal("A name must be plain text. Quote a value that starts with '{'.")
        event.tag = None  # A name is text, whatever its tag.
        return super().key(depth)

    def value(self, name: str | None = None) -> Any:
        try:
            return yaml_walker.to_plain(self.node(), self._value_of, () if name is None else (name,))
        except RecursionError:  # Aliases nest values more deeply than the text does.
            raise self._refusal(f"The example {TOO_DEEP}.") from None

    def follow_alias(self, depth: int) -> yaml.Node:
        if not self.is_complete(self.event.anchor):
            raise self._refusal(f"No anchor {self.event.anchor!r} is complete. Quote text that starts with *.")
        return super().follow_alias(depth)

    def check_size(self, depth: int) -> None:
        if depth > self._max_depth:
            raise self._refusal(f"The example {TOO_DEEP}.")
        if self.values > _FREE_VALUES + _MAX_EXPANSION * self.values_written:
            raise TooLarge(
                f"The file's aliases multiply it over {_MAX_EXPANSION} times, which is refused whatever "
                "EVAL_IMPORT_MAX_BYTES allows. Write the values out, or save the file as JSON."
            )
        if self.size > self._max_bytes:
            raise self._reading.too_many_bytes()
        if self.size - self._size_before_example > self._reading.max_record_size:
            raise self._refusal(self._reading.example_too_large)
        if self.values_written - self._written_before_example > MAX_VALUES:
            raise self._refusal(TOO_MANY_VALUES)

    def check_node(self, node: yaml.Node) -> None:
        if node.tag and node.tag.startswith("!") and isinstance(node, yaml.ScalarNode):
            fault = f"YAML takes {node.tag[:80]!r} for a tag. Quote text that starts with !."
            self._reading.problem(fault, yaml_walker.line_of(node))

    def note_repeat(self, first: yaml.Node, again: yaml.Node) -> None:
        self._reading.problem(f"The name {again.value[:80]!r} is used twice in one object.", self.place())

    def _value_of(self, scalar: yaml.ScalarNode, steps: yaml_walker.Steps) -> Any:
        text = scalar.value
        if scalar.style or scalar.tag:
            return text
        name, is_metadata, is_typed = _meaning_of(steps)
        if text in yaml_walker.NULLS:
            if not is_metadata:
                self._note_null(text, scalar.start_mark.line + 1, name)
            return None
        return None if not text else yaml_walker.typed(text, json_values.number) if is_typed else text

    def _note_null(self, null: str, line: int, name: str | None) -> None:
        # `null` may well be what a question about code expects. Under our own name, it is the API's "none".
        is_answer = name and names.rank("expected_response", name) and not names.is_weak("expected_response", name)
        if is_answer and self._reading.chosen.get("expected_response") in (None, name):
            fault = f"The {name} {null} could be that text or no answer. Quote it, or leave the value empty."
            self._reading.problem(fault, line, "expectedResponse")
        else:
            self._reading.count("Read an unquoted null as no value; quote it to keep the word", line)

    def _refusal(self, message: str) -> ImportInvalid:
        return self._reading.refusal(message, self.place())


@lru_cache(maxsize=1024)
def _meaning_of(steps: yaml_walker.Steps) -> tuple[str | None, bool, bool]:
    """A scalar's nearest name, whether it is in metadata, and whether it may be a number or a boolean."""
    path = [step for step in steps if isinstance(step, str)]
    if not path:
        return None, False, False
    is_metadata = names.rank("metadata", path[0]) is not None
    # The spelling of a question, an answer or a message counts wherever it stands.
    return path[-1], is_metadata, is_metadata or (len(path) > 1 and names.normalise(path[-1]) not in names.TEXTS)
