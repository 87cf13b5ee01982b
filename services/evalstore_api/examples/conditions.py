"""A selection as SQL. Only fixed fragments are joined here: users' values are always parameters."""

from functools import reduce
from typing import Any
from uuid import UUID

from evalstore import exact_json
from evalstore.errors import Invalid
from evalstore.models.selection import Selection, folding_for

_DOCUMENT = "filter_document(dataset_id, metadata, tags)"
_MOST_PATHS = 50
_MOST_STEPS = 100
_SEARCHED = ("prompt", "expected_response")
_FOLDED = {"none": '{} collate "C"', "ascii": 'upper({} collate "C")', "unicode": 'upper({} collate "und-x-icu")'}


def routes_of(path: str) -> list[list[str]]:
    """The ways to read a dotted path, since a table's column may itself have dots in its name."""
    if path.count(".") >= _MOST_STEPS:
        raise Invalid(f"A metadata path may have at most {_MOST_STEPS} steps.")
    return [path.split("."), [path]] if "." in path else [[path]]


class Conditions:
    """`sql` numbers its parameters after `taken` that the query uses for itself."""

    def __init__(self, dataset_id: UUID, selection: Selection, taken: int) -> None:
        self._root = str(dataset_id)
        self._taken = taken
        self.parameters: list[Any] = []
        self.use_filter_index = False
        """True if the index on filter documents can find the matches without reading the dataset."""
        if len(selection.filter or ()) > _MOST_PATHS:
            raise Invalid(f"filter may name at most {_MOST_PATHS} paths.")
        clauses = [self._metadata(path, wanted) for path, wanted in (selection.filter or {}).items()]
        if selection.key:
            clauses.append(f"key = any({self.bind(selection.key)}::text[])")
        if selection.sequence_number:
            clauses.append(f"sequence_number = {self.bind(selection.sequence_number)}")
        if selection.tag:
            clauses.append(self._contains_any([{"t": selection.tag}]))
            self.use_filter_index = True
        if selection.split:
            clauses.append(f"split = any({self.bind(selection.split)}::text[])")
        if selection.sandbox:
            clauses.append(f"sandbox::json ->> 'type' = any({self.bind(selection.sandbox)}::text[])")
        if selection.has_expected is not None:
            has_expected = "num_nonnulls(expected_response, accepted_responses, expected_artifact_id) > 0"
            clauses.append(f"({has_expected}) = {self.bind(selection.has_expected)}")
        if selection.search:
            clauses.append(self._search(selection.search))
        self.are_none = not clauses
        self.sql = " and ".join(clauses) or "true"

    def bind(self, value: Any) -> str:
        self.parameters.append(value)
        return f"${self._taken + len(self.parameters)}"

    def follow(self, document: str, route: list[str]) -> str:
        # Not `#>`, which would take a step such as "0" into a list, where containment does not go.
        return document + "".join(f" -> {self.bind(step)}::text" for step in route)

    def _metadata(self, path: str, wanted: Any) -> str:
        alternatives = wanted if isinstance(wanted, list) else [wanted]
        routes = [["m", *route] for route in routes_of(path)]
        patterns = [
            reduce(lambda inner, step: {step: inner}, reversed(route), shape)
            for route in routes
            for value in alternatives
            for shape in (value, [value])
        ]
        clause = self._contains_any(patterns)
        if None not in alternatives:
            self.use_filter_index = True
            return clause
        found = (self.follow(_DOCUMENT, [self._root, *route]) for route in routes)
        return f"({clause} or coalesce({', '.join(found)}) is null)"

    def _contains_any(self, patterns: list[Any]) -> str:
        documents = [exact_json.dumps({self._root: pattern}) for pattern in patterns]
        return f"{_DOCUMENT} @> any({self.bind(documents)}::jsonb[])"

    def _search(self, text: str) -> str:
        folded = _FOLDED[folding_for(text)]
        needle = f"(select {folded.format(f'{self.bind(text)}::text')})"
        found = (f"strpos({folded.format(column)}, {needle}) > 0" for column in _SEARCHED)
        return f"({' or '.join(found)})"
