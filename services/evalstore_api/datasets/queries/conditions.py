"""A selection as SQL."""

from collections.abc import Collection
from functools import cache, reduce
from typing import Any
from uuid import UUID

from evalstore._internal import exact_json
from evalstore._internal.rows import CONTENT_FIELDS
from evalstore._internal.search import SCORED_FIELDS, SEARCHED_PATHS, SEARCHED_TEXT_FIELDS
from evalstore.errors import Invalid
from evalstore.models.selection import Selection, folding_for

_DOCUMENT = "filter_document(dataset_id, metadata, tags)"
_MOST_PATHS = 50
_MOST_STEPS = 100
_HAS_REFERENCE = f"""
    num_nonnulls({", ".join(SCORED_FIELDS)}, expected_artifact_id) > 0
    or coalesce(follow_ups::jsonb @? '$[*].keyvalue() ? (@.key != "prompt")', false)
"""
_FOLDED = {"none": '{} collate "C"', "ascii": 'upper({} collate "C")', "unicode": 'upper({} collate "und-x-icu")'}

# Each of these leads the planner to one index. $1 is the dataset and $2 the version.
IN_ORDER = "dataset_id = $1 and sequence_number > 0 and valid_from <= $2 and valid_to > $2"
_BY_FILTER = "coalesce(metadata, tags) is not null and $2::int <@ int4range(valid_from, valid_to)"
# Ended revisions are looked at only for a version that has some, so history costs the latest version nothing.
_FILTERED = f"""(
    select * from example_revisions where {_BY_FILTER} and valid_to >= 2147483647
    union all
    select * from example_revisions where {_BY_FILTER} and valid_to <> 2147483647
        and exists (select from example_revisions where dataset_id = $1 and valid_to < 2147483647 and valid_to > $2)
) example_revisions"""


def routes_of(path: str) -> list[list[str]]:
    """The ways to read a dotted path, since a table's column may itself have dots in its name."""
    if path.count(".") >= _MOST_STEPS:
        raise Invalid(f"A metadata path may have at most {_MOST_STEPS} steps.")
    return [path.split("."), [path]] if "." in path else [[path]]


class Conditions:
    """Only fixed fragments are joined here: users' values are always parameters.

    The query uses the first `taken` parameters for itself, and `sql` numbers its own after those. A search
    looks only in `used_fields`, since PostgreSQL spends time even on a column that is empty.
    """

    def __init__(
        self, dataset_id: UUID, selection: Selection, taken: int, used_fields: Collection[str] = CONTENT_FIELDS
    ) -> None:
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
        if selection.sequence_numbers:
            clauses.append(f"sequence_number = any({self.bind(selection.sequence_numbers)}::bigint[])")
        if selection.except_sequence_numbers:
            # As a subquery the list is hashed. Compared with `<> all`, it would be read through for every row.
            listed = f"select unnest({self.bind(selection.except_sequence_numbers)}::bigint[])"
            clauses.append(f"sequence_number not in ({listed})")
        if selection.tag:
            clauses.append(self._contains_any([{"t": selection.tag}]))
            self.use_filter_index = True
        if selection.split:
            clauses.append(f"split = any({self.bind(selection.split)}::text[])")
        if selection.sandbox:
            clauses.append(f"sandbox::json ->> 'type' = any({self.bind(selection.sandbox)}::text[])")
        if selection.has_expected is not None:
            clauses.append(f"({_HAS_REFERENCE}) = {self.bind(selection.has_expected)}")
        if selection.search:
            clauses.append(self._search(selection.search, used_fields))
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

    def _search(self, text: str, used_fields: Collection[str]) -> str:
        folded = _FOLDED[folding_for(text)]

        def bound(form: str) -> str:
            return f"(select {folded.format(f'{self.bind(form)}::text')})"

        needle = bound(text)
        found = [f"strpos({folded.format(column)}, {needle}) > 0" for column in SEARCHED_TEXT_FIELDS]
        if columns := [column for column in SEARCHED_PATHS if column in used_fields]:
            escaped, in_json = bound(exact_json.dumps(text)[1:-1]), []
            for column in columns:
                # Parsing is slow, so only JSON that has the text somewhere is parsed, to see whether it is in a value.
                paths = ", ".join(f"'{path}'" for path in SEARCHED_PATHS[column])
                in_json.append(f"""
                    case when strpos({folded.format(column)}, {escaped}) > 0 then exists (
                        select from json_texts({column}, {paths}) as text
                        where strpos({folded.format("text")}, {needle}) > 0
                    ) end""")
            found.append(f"(coalesce({', '.join(columns)}) is not null and ({' or '.join(in_json)}))")
        if not (forms := _forms_of_a_letter(text)):
            return f"({' or '.join(found)})"
        # Folding every script is slow, and a text without this letter in any case cannot match.
        patterns = self.bind([f"%{form}%" for form in forms])
        with_letter = (
            f'{column} collate "C" like any({patterns}::text[])' for column in (*SEARCHED_TEXT_FIELDS, *columns)
        )
        return f"(case when {' or '.join(with_letter)} then {' or '.join(found)} else false end)"


def _forms_of_a_letter(text: str) -> list[str]:
    """For the text's last letter outside ASCII, every character whose capital holds its capital."""
    capitals = (letter.upper() for letter in reversed(text) if letter.lower() != letter.upper())
    capital = next((capital for capital in capitals if len(capital) == 1 and not capital.isascii()), None)
    return [capital, *(small for small, large in _capitals().items() if capital in large)] if capital else []


@cache
def _capitals() -> dict[str, str]:
    # Only Unicode's first two planes have letters with case.
    return {letter: letter.upper() for letter in map(chr, range(0x20000)) if letter.upper() != letter}


def matching_rows(conditions: Conditions) -> str:
    """What follows `from` to give every match, in any order. $1 is the dataset and $2 the version."""
    if conditions.use_filter_index:
        return f"{_FILTERED} where $2::int >= 0 and {conditions.sql}"
    return f"example_revisions where $2::int >= 0 and {IN_ORDER} and {conditions.sql}"


def numbered_rows(numbers: str) -> str:
    """What follows `from`, before an alias, to give the examples with these numbers. Their order is `place`."""
    # One look-up for each number. Given `= any(...)`, PostgreSQL 15 reads the whole dataset.
    return f"""
        unnest({numbers}::bigint[]) with ordinality as wanted (number, place),
        lateral (select * from example_revisions where {IN_ORDER} and sequence_number = number limit 1)"""
