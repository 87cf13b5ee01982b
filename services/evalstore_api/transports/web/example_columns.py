"""The columns of the table of examples: which there are, which a person chose, and what their cells show."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple
from urllib.parse import parse_qs

from evalstore._internal.search import value_at
from evalstore.models.examples import SORT_FIELDS
from evalstore_api.transports.web.filters import field_text, in_a_line, label
from evalstore_api.transports.web.visit import Json, Visit

_COOKIE = "evalstore_columns"
_FILES = ("inputArtifact", "expectedArtifact")
_FIELDS = (
    *("prompt", "expectedResponse", "labels", "key", "split", "tags", "acceptedResponses", "context", "choices"),
    *("tools", "expectedToolCalls", "referenceContext", "assertions", "followUps", "createdAt", "updatedAt"),
    *_FILES,
)
_TITLES = {
    "expectedResponse": "Expected Response",
    "labels": "Tags and Metadata",
    "followUps": "Follow-ups",
    "createdAt": "Created",
    "updatedAt": "Updated",
    "inputArtifact": "Input File",
    "expectedArtifact": "Expected File",
}
_MOST_COLUMNS = 40
_MOST_PATHS = 60
_DEEPEST_PATH = 3
_LINE_LENGTH = 30
_CHIP_PADDING = 3

Label = tuple[str, str | None, Any]
"""Whether it is a split, a tag or metadata, its field if it is metadata, and its value."""


class Column(NamedTuple):
    name: str
    """A field of an example, `metadata.PATH`, or `labels` for the split, tags and metadata that no other shows."""

    @property
    def path(self) -> str | None:
        return self.name.removeprefix("metadata.") if self.name.startswith("metadata.") else None

    @property
    def title(self) -> str:
        return self.path or _TITLES.get(self.name) or label(self.name).title()

    @property
    def sorts(self) -> bool:
        return bool(self.path) or self.name in SORT_FIELDS

    def text(self, example: Json) -> str:
        if self.path:
            return in_a_line(value_at(example.get("metadata", {}), self.path))
        if self.name in ("acceptedResponses", "context"):
            return in_a_line(example.get(self.name))
        return field_text(example, self.name)


class Columns:
    def __init__(self, visit: Visit, dataset_id: str, examples: Sequence[Json], *, can_attach: bool) -> None:
        self.paths = list(islice(dict.fromkeys(_all_paths(examples)), _MOST_PATHS))
        """The metadata fields of the examples on this page."""
        remembered = parse_qs(visit.http.cookies.get(_COOKIE, "")).get(dataset_id, [])
        asked = [name for name in visit.http.query.getall("column", remembered) if name in _FIELDS or Column(name).path]
        names = dict.fromkeys(["prompt", *(asked or _usual(visit, examples, can_attach))])
        # Metadata goes before the files, which are last.
        self.shown = sorted(map(Column, islice(names, _MOST_COLUMNS)), key=lambda each: each.name in _FILES)
        self.offered = list(dict.fromkeys([*map(Column, _FIELDS), *(Column(f"metadata.{p}") for p in self.paths)]))
        self.offered += [column for column in self.shown if column not in self.offered]

    @staticmethod
    def in_two_lines(labels: Sequence[Label]) -> tuple[list[list[Label]], Sequence[Label]]:
        """The lines of a cell, and the labels that are left over. The server cannot measure, so it counts letters."""
        lines: list[list[Label]] = []
        room = 0
        for place, (_, name, value) in enumerate(labels):
            length = len(name or "") + len(in_a_line(value)) + _CHIP_PADDING
            if length > room:
                if len(lines) == 2:
                    return lines, labels[place:]
                lines.append([])
                room = _LINE_LENGTH
            lines[-1].append(labels[place])
            room -= length
        return lines, []

    @staticmethod
    def tags(example: Json) -> list[Label]:
        return [("tag", None, tag) for tag in example.get("tags", ())]

    def labels(self, example: Json) -> list[Label]:
        """Those that have no column of their own."""
        names = {column.name for column in self.shown}
        split = [example["split"]] if example.get("split") and "split" not in names else []
        fields = [item for item in example.get("metadata", {}).items() if f"metadata.{item[0]}" not in names]
        # A short value says more in a chip than the start of a long one does.
        fields.sort(key=lambda item: len(text := in_a_line(item[1])) > 40 or not text)
        return [
            *(("split", None, value) for value in split),
            *(self.tags(example) if "tags" not in names else ()),
            *(("metadata", name, value) for name, value in fields),
        ]


def _usual(visit: Visit, examples: Sequence[Json], can_attach: bool) -> Iterator[str]:
    def is_used(*names: str) -> bool:
        return any(example.get(name) for example in examples for name in names)

    if visit.may("reader"):
        yield "expectedResponse"
    if is_used("split", "tags", "metadata"):
        yield "labels"
    yield from (role for role in _FILES if can_attach or is_used(role))


def _all_paths(examples: Sequence[Json]) -> Iterator[str]:
    def paths_in(fields: Json, depth: int) -> Iterator[str]:
        for name, value in islice(fields.items(), _MOST_PATHS):
            if isinstance(value, dict) and value and depth < _DEEPEST_PATH:
                yield from (f"{name}.{rest}" for rest in paths_in(value, depth + 1))
            elif name:
                yield name

    for example in examples:
        yield from paths_in(example.get("metadata", {}), 1)
