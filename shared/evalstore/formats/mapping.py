"""The mapping of a whole file, whose records need not all have the same columns."""

from functools import lru_cache
from typing import Any

from pydantic.alias_generators import to_camel

from evalstore.errors import ImportInvalid
from evalstore.formats import names, plans
from evalstore.formats.plans import Plan
from evalstore.formats.reading import MAX_COLUMNS, Reading, Record
from evalstore.rows import Row

_MAX_CACHED_NAMES = 100_000
_EXPECTED = "expected_response"


class Mapping:
    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._plans: dict[tuple[Any, ...], Plan] = {}
        self._cached_names = 0
        self._last_flat_shape: tuple[Any, ...] | None = None
        self._last_plan = Plan({}, [])
        # Dictionaries serve as sets that keep the file's order.
        self._columns: dict[str, None] = {}
        self._sources: dict[str, dict[str, None]] = {field: {} for field in Row._fields}
        self.loose: dict[str, None] = {}
        """The columns that have been kept as metadata."""
        self._outranked: set[str] = set()

    def plan(self, record: Record, line: int) -> Plan:
        shape: tuple[Any, ...] = tuple(record)
        if shape == self._last_flat_shape:
            return self._last_plan
        nests = _nests(shape)
        for column in nests:
            if isinstance(nest := record[column], dict):
                shape += ((column, *nest),)
        if (plan := self._plans.get(shape)) is None:
            self._cached_names += sum(len(part) if isinstance(part, tuple) else 1 for part in shape)
            if self._cached_names > _MAX_CACHED_NAMES:
                self._plans, self._cached_names = {}, 0
            plan = self._plans[shape] = self._new_plan(record, line)
        self._last_flat_shape, self._last_plan = None if nests else shape, plan
        return plan

    def note(self, field: str, path: plans.ColumnPath) -> None:
        """Record where a field came from, when only a value could tell."""
        self._sources[field][".".join(path)] = None

    def _new_plan(self, record: Record, line: int) -> Plan:
        reading, is_first = self._reading, not self._columns
        self._columns.update(dict.fromkeys(record))
        if len(self._columns) > MAX_COLUMNS:
            raise reading.refusal(f"There are over {MAX_COLUMNS:,} columns. Nest some in 'metadata'.", line)
        try:
            plan = plans.plan_for(record, reading.options, self._outranked)
            self._keep_to_one_answer(record, plan)
        except plans.Ambiguous as error:
            raise self._refusal(str(error), error.field, line) from None
        if is_first and "prompt" not in plan.paths and record:
            raise self._no_column("prompt", line)
        if max(map(len, record), default=0) > names.MAX_NAME_LENGTH:
            raise reading.refusal(f"A column's name has over {names.MAX_NAME_LENGTH:,} characters.", line)
        for field, path in plan.paths.items():
            # Only its value tells whether a column such as `input` is structured, or a path leads anywhere.
            if len(path) == 1 and (field != "input" or plan.is_ours):
                self.note(field, path)
        taken = {path[0] for path in plan.paths.values()}.union(plan.ignored)
        self.loose.update((column, None) for column in record if column not in taken)
        if plan.ignored:
            reading.warn(f"Left out {names.listed(plan.ignored)}, which a server adds to each example.")
        return plan

    def _keep_to_one_answer(self, record: Record, plan: Plan) -> None:
        """An `answer` beside `ground_truth` is no reference, even in a record that lacks the latter."""
        if _EXPECTED not in plan.paths or self._reading.options.expected_field:
            return
        chosen = plan.paths[_EXPECTED][0]
        others = {name for name in record if name != chosen and names.rank(_EXPECTED, name) is not None}
        if used := [source for source in self._sources[_EXPECTED] if source.partition(".")[0] in others]:
            raise plans.Ambiguous(_EXPECTED, [*used, chosen])
        self._outranked |= others

    def check(self) -> None:
        """Once every record has been seen, refuse a mapping that is missing something."""
        chosen = plans.chosen_by(self._reading.options)
        if not self._columns:
            return
        for field, name in chosen.items():
            if name and not self._sources[field]:
                raise self._no_column(field, None)
        if _EXPECTED in chosen or self._sources[_EXPECTED]:
            return
        if doubtful := [name for name in self.loose if names.is_decoy(name) or names.rank(_EXPECTED, name)]:
            message = (
                f"{names.listed(doubtful)} may hold a model's own output or wrong answers. Name the column "
                "of right answers with expectedField, or leave expectedField empty if there is none."
            )
            raise self._refusal(message, _EXPECTED, None)

    def _no_column(self, field: str, line: int | None) -> ImportInvalid:
        options, option = self._reading.options, plans.OPTION_OF[field]
        if name := plans.chosen_by(options).get(field):
            message = f"{option} is {name!r}, but there is no such column or path."
        else:
            message = f"No column is known as the prompt. Name it with {option}."
        if field == "prompt" and options.header and self._reading.tabular:
            message += " If the first row is data, use header=false and column numbers (promptField=1)."
        return self._refusal(message, field, line)

    def _refusal(self, message: str, field: str, line: int | None) -> ImportInvalid:
        message += f" The columns are {names.listed(self._columns)}."
        return self._reading.refusal(message, None if self._reading.tabular else line, to_camel(field))

    def fill_report(self) -> None:
        report = self._reading.report
        found = {field: list(sources) for field, sources in self._sources.items() if sources}
        report.columns = list(self._columns) or report.columns
        report.whole_metadata = "metadata" in found
        for field, sources in found.items():
            report.mapping[to_camel(field)] = sources[0] if len(sources) == 1 else sources
        if self.loose:
            report.mapping["metadata"] = found["metadata"] = [*(self._sources["metadata"] | self.loose)]
        report.fields = frozenset(found) - {"sequence_number"}


@lru_cache(maxsize=64)
def _nests(columns: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(column for column in columns if names.normalise(column) in names.SHAPING)
