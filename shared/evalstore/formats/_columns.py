"""Decides which column holds which field: for one set of columns, and for a whole file."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import islice
from typing import Any

from pydantic.alias_generators import to_camel, to_snake

from evalstore._internal.rows import ID_COLUMN, REFERENCE_FIELDS, Row
from evalstore.errors import ImportInvalid
from evalstore.formats import _chats as chats
from evalstore.formats import _fields as fields
from evalstore.formats import _names as names
from evalstore.formats._paths import ColumnPath
from evalstore.formats._reading import MAX_COLUMNS, Reading, Record
from evalstore.formats.layouts import ALL_FIELDS, Layout

_OPTION_OF = {"prompt": "promptField", "expected_response": "expectedField", "key": "keyField"}

NO_PROMPT = "The prompt is missing or blank, but the rest is not."

_MAX_CACHED_NAMES = 100_000
_EXPECTED = "expected_response"


class _Ambiguous(Exception):
    def __init__(self, field: str, columns: list[str]) -> None:
        way_out = f"Choose one with {_OPTION_OF[field]}" if field in _OPTION_OF else "Choose one with map"
        super().__init__(f"Any of {names.listed(columns)} could be the {to_camel(field)}. {way_out}.")
        self.field = field


class ColumnPlan:
    """Where each field is found, with all that follows from it worked out once."""

    def __init__(self, paths: dict[str, ColumnPath], ignored: list[str], columns: Collection[str] = ()) -> None:
        self.columns = tuple(columns)
        self.paths = paths
        self.ignored = ignored
        """What a server added to the example."""
        self.whole = [(field, path[0]) for field, path in paths.items() if len(path) == 1]
        self.nested = [(field, path) for field, path in paths.items() if len(path) > 1]
        self.used_up = [column for _, column in self.whole] + ignored
        self.is_one_to_one = not self.nested and not ignored and len(set(self.used_up)) == len(self.used_up)
        """Whether each field has a whole column to itself."""
        self.is_verbatim = self.is_one_to_one and sorted(self.whole) == sorted(zip(columns, columns, strict=True))
        """Whether every column is a field, under the field's own name."""
        self.converters = [(field, convert) for field, convert in fields.CONVERTERS.items() if field in paths]
        own = {field for field, column in self.whole if names.rank(field, column) == 0}
        self.is_ours = own >= {"prompt", "input"} and bool(own & {"sequence_number", "expected_response"})
        """Whether these may be the columns of an export, whose input is taken as it stands."""
        self.is_export = self.is_ours and ("sequence_number" in own or ID_COLUMN in ignored)
        """Anyone might type the other names."""
        prompt = paths.get("prompt", ("",))
        self.has_turns = names.normalise(prompt[-1]) in names.TURNS
        self.is_conversation = names.normalise(prompt[-1]) in names.CONVERSATIONS
        self.prompt_is_in_input = paths.get("input") == prompt[:1]
        self.prompt_is_a_member = self.prompt_is_in_input and len(prompt) == 2 and not self.is_conversation
        """Whether the prompt is one step inside the input, as `inputs.question` is."""
        self.is_plain = "input" not in paths and not self.is_conversation
        """Whether text in the prompt's column can be nothing but the prompt."""
        self.input_may_be_prompt = self.prompt_is_in_input and len(prompt) == 1 and not self.is_conversation
        """Whether that column is one like `input`, where the same holds unless the text is a cell of JSON."""


def _plan_for(
    record: Record, chosen: dict[str, str], wanted: Collection[str], not_expected: Collection[str]
) -> ColumnPlan:
    paths = {field: path for field, name in chosen.items() if name and (path := names.find(name, record))}
    ignored = [column for column in _added_by_server(record) if (column,) not in paths.values()]
    for field in names.RANKS:
        if field in chosen or field not in wanted:
            continue
        # The prompt may serve as the key as well, and usually lies within the input.
        sharing = {"prompt": "key", "input": "prompt"}.get(field)
        taken = {path[0] for other, path in paths.items() if other != sharing and len(path) == 1}
        free = [column for column in record if column not in taken and column not in ignored]
        if field == "expected_response":
            path = _find_expected(record, [name for name in free if name not in not_expected], paths)
        elif field == "input" and "prompt" in paths and names.rank(field, paths["prompt"][0]) is not None:
            path = paths["prompt"][:1]
        elif field == "tags":  # Tags with values are metadata.
            path = _only(field, [name for name in names.best(field, free) if not isinstance(record[name], dict)])
        else:
            path = _only(field, names.best(field, free)) or _in_envelope(field, record, paths)
        if path:
            paths[field] = _look_inside(field, path, record)
    return ColumnPlan(paths, ignored, record)


def _added_by_server(record: Record) -> list[str]:
    if not names.SERVER_MARKS.issubset(map(names.normalise, record)):
        return [ID_COLUMN] if ID_COLUMN in record else []
    return [column for column in record if names.normalise(column) in names.SERVER_FIELDS or column == ID_COLUMN]


def _only(field: str, candidates: list[str], within: ColumnPath = ()) -> ColumnPath | None:
    if len(candidates) > 1:
        raise _Ambiguous(field, [".".join((*within, name)) for name in candidates])
    return (*within, candidates[0]) if candidates else None


def _in_envelope(field: str, record: Record, paths: dict[str, ColumnPath]) -> ColumnPath | None:
    for column, nest in record.items():
        if not isinstance(nest, dict) or names.normalise(column) not in names.ENVELOPES:
            continue
        holds_the_prompt = len(prompt := paths.get("prompt", ())) == 2 and prompt[0] == column
        if field == "prompt" or (holds_the_prompt and field != "input"):
            free = [name for name in nest if (column, name) not in paths.values()]
            return _only(field, names.best(field, free), (column,))
    return None


def _find_expected(record: Record, free: list[str], paths: dict[str, ColumnPath]) -> ColumnPath | None:
    field = "expected_response"
    prompt = paths.get("prompt", ())
    if candidates := names.best(field, free):
        has_rival = _is_log_of_a_run(record) or (bool(prompt) and chats.has_answer(record[prompt[0]]))
        may_be_output = names.is_weak(field, candidates[0]) or candidates[0].startswith(("output.", "outputs."))
        is_graded = names.normalise(candidates[0]) == "answer" and names.GRADES & {*map(names.normalise, record)}
        return None if (has_rival and may_be_output) or is_graded else _only(field, candidates)
    # An answer left beside the question, inside the input, would reach the agent.
    if len(prompt) == 2 and isinstance(nest := record[prompt[0]], dict):
        beside = [name for name in names.best(field, nest) if not names.is_weak(field, name) or name == "solution"]
        return _only(field, beside, prompt[:1])
    return None


def _is_log_of_a_run(columns: Collection[str]) -> bool:
    return any(names.is_decoy(column) or names.normalise(column) in names.RUN_DETAILS for column in columns)


def _look_inside(field: str, path: ColumnPath, record: Record) -> ColumnPath:
    """The path to the text itself, where a column holds nested inputs or outputs."""
    nest = record[path[0]]
    if field not in ("prompt", "expected_response") or len(path) > 1 or not isinstance(nest, dict):
        return path
    if names.normalise(path[0]) not in names.NESTS:
        return path
    candidates = names.best(field, nest)
    if field == "expected_response" and not candidates:
        candidates = [name for name in nest if names.normalise(name) in names.NESTED_ANSWERS]
    return _only(field, candidates, path) or path


class FileMapping:
    """The mapping of a whole file, whose records need not all have the same columns."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._plans: dict[tuple[Any, ...], ColumnPlan] = {}
        self._cached_names = 0
        self._last_flat_shape: tuple[Any, ...] | None = None
        self._last_plan = ColumnPlan({}, [])
        # Dictionaries serve as sets that keep the file's order.
        self._columns: dict[str, None] = {}
        self._sources: dict[str, dict[str, None]] = {field: {} for field in Row._fields}
        self.unmapped: dict[str, None] = {}
        """The columns that have been kept as metadata."""
        self._outranked: set[str] = set()
        self._is_guessed = False
        """Whether the expected response has been looked for by name, and not only by a layout."""
        self._has_prompt = False

    def plan(
        self,
        record: Record,
        columns: tuple[str, ...],
        line: int,
        given: tuple[str, ...] = (),
        layout: Layout | None = None,
    ) -> ColumnPlan:
        """The plan for a record with these columns, or for what a layout left of one after giving some fields."""
        shape: tuple[Any, ...] = (*columns, None, *given) if layout else columns
        if shape == self._last_flat_shape:
            return self._last_plan
        nests = _nests(columns)
        for column in nests:
            if isinstance(nest := record[column], dict):
                shape += ((column, *nest),)
        if (plan := self._plans.get(shape)) is None:
            self._cached_names += sum(len(part) if isinstance(part, tuple) else 1 for part in shape)
            if self._cached_names > _MAX_CACHED_NAMES:
                self._plans, self._cached_names = {}, 0
            plan = self._plans[shape] = self._new_plan(record, line, given, layout)
        self._last_flat_shape, self._last_plan = None if nests else shape, plan
        return plan

    def note(self, field: str, path: ColumnPath) -> None:
        """Record where a field came from, when only a value could tell."""
        self._sources[field][".".join(path)] = None

    def source_of(self, field: str) -> ColumnPath:
        return (next(iter(self._sources[field]), field),)

    def note_columns(self, columns: Collection[str]) -> None:
        self._columns.update(dict.fromkeys(columns))

    def forget(self, field: str) -> None:
        """Record that the field's column has turned out to hold something else."""
        self._sources[field].clear()

    def _new_plan(self, record: Record, line: int, given: tuple[str, ...], layout: Layout | None) -> ColumnPlan:
        reading = self._reading
        wanted, chosen = ALL_FIELDS, reading.chosen
        if layout:
            wanted = layout.by_name.difference(given if "metadata" not in given else set(given) - {"metadata"})
            chosen = {field: name for field, name in chosen.items() if field not in given}
            self._note_given(given, layout)
        else:
            self.note_columns(record)
        if len(self._columns) > MAX_COLUMNS:
            raise reading.refusal(f"There are over {MAX_COLUMNS:,} columns. Nest some in 'metadata'.", line)
        try:
            plan = _plan_for(record, chosen, wanted, self._outranked)
            self._keep_to_one_answer(record, plan)
        except _Ambiguous as error:
            raise self._refusal(str(error), error.field, line) from None
        if "prompt" in plan.paths or "prompt" in given or "input" in given:
            self._has_prompt = True
        elif record and not self._has_prompt and (reading.tabular or layout):
            raise self._no_column("prompt", line)
        if max(map(len, record), default=0) > names.MAX_NAME_LENGTH:
            raise reading.refusal(f"A column's name has over {names.MAX_NAME_LENGTH:,} characters.", line)
        self._is_guessed |= _EXPECTED in wanted
        for field, path in plan.paths.items():
            # Only its value tells whether a column such as `input` is structured, or a path leads anywhere.
            if len(path) == 1 and (field != "input" or plan.is_ours):
                self.note(field, path)
        taken = {path[0] for path in plan.paths.values()}.union(plan.ignored)
        self.unmapped.update((column, None) for column in record if column not in taken)
        if plan.ignored and plan.ignored != [ID_COLUMN]:
            reading.warn(f"Left out {names.listed(plan.ignored)}, which a server adds to each example.")
        return plan

    def _note_given(self, given: tuple[str, ...], layout: Layout) -> None:
        for field in {*given, *(["prompt"] if "input" in given else [])} - {"metadata"}:
            self.note(field, (layout.sources.get(field, layout.name),))

    def check_prompt(self) -> None:
        """If no record has had a column for the prompt, say that in place of each record's lack of one.

        If some have, name that column.
        """
        reading = self._reading
        if not (lacks := [problem for problem in reading.problems if problem.message == NO_PROMPT]):
            return
        if not self._has_prompt and not reading.tabular:
            reading.forget_problems()
            raise self._no_column("prompt", lacks[0].line)
        # The first rows may have been read before any that has the column.
        if name := reading.chosen.get("prompt") or next(iter(self._sources["prompt"]), None):
            reading.reword_problems(NO_PROMPT, NO_PROMPT.replace("prompt", f"prompt ({name!r})"))
            raise reading.failure()

    def _keep_to_one_answer(self, record: Record, plan: ColumnPlan) -> None:
        """An `answer` beside `ground_truth` is no reference, even in a record that lacks the latter."""
        if _EXPECTED not in plan.paths or self._reading.chosen.get(_EXPECTED):
            return
        chosen = plan.paths[_EXPECTED][0]
        others = {name for name in record if name != chosen and names.rank(_EXPECTED, name) is not None}
        if used := [source for source in self._sources[_EXPECTED] if source.partition(".")[0] in others]:
            raise _Ambiguous(_EXPECTED, [*used, chosen])
        self._outranked |= others

    def check(self) -> None:
        """Once every record has been seen, refuse a mapping that is missing something."""
        chosen = self._reading.chosen
        if not self._columns:
            return
        if not self._has_prompt and self._reading.report.layout == "plain":
            raise self._no_column("prompt", None)
        for field, name in chosen.items():
            if name and not self._sources[field] and name not in self.unmapped:
                raise self._no_column(field, None)
        if _EXPECTED in chosen or self._sources[_EXPECTED] or not self._is_guessed:
            return
        if doubtful := [name for name in self.unmapped if names.is_decoy(name) or names.rank(_EXPECTED, name)]:
            message = (
                f"{names.listed(doubtful)} may hold a model's own output or wrong answers. Name the column "
                "of right answers with expectedField, or leave expectedField empty if there is none."
            )
            raise self._refusal(message, _EXPECTED, None)

    def warn_of_no_reference(self) -> None:
        if not self.unmapped or _EXPECTED in self._reading.chosen or not self._is_guessed:
            return
        if not any(self._sources[field] for field in REFERENCE_FIELDS):
            self._reading.warn(
                f"No column is known as the expected response, and {names.listed(self.unmapped, 10)} became "
                "metadata. Name the answers with expectedField, or leave it empty if there are none."
            )

    def _no_column(self, field: str, line: int | None) -> ImportInvalid:
        options, option = self._reading.options, _OPTION_OF.get(field)
        if name := self._reading.chosen.get(field):
            if any(to_snake(mapped) == field for mapped in options.map or ()):
                option = f"{to_camel(field)} in map"
            message = f"{option} is {name!r}, but there is no such column or path."
        else:
            message = f"No column is known as the prompt. Name it with {option}, or several with map."
        if field == "prompt" and options.header and self._reading.tabular:
            message += " If the first row is data, use header=false and column numbers (promptField=1)."
        return self._refusal(message, field, line)

    def _refusal(self, message: str, field: str, line: int | None) -> ImportInvalid:
        message += f" The columns are {names.listed(self._columns)}."
        return self._reading.refusal(message, None if self._reading.tabular else line, to_camel(field))

    @contextmanager
    def named_in_refusals(self) -> Iterator[None]:
        """Give a refusal the columns seen so far, whole, so that its reader can offer them to choose from."""
        try:
            yield
        except ImportInvalid as refusal:
            seen = islice(self._columns or self._reading.report.columns, MAX_COLUMNS)
            # A refusal has to be sent as UTF-8, and no option could name half a character.
            refusal.columns = [
                name
                for name in seen
                if len(name) <= names.MAX_NAME_LENGTH and name.encode(errors="ignore").decode() == name
            ]
            raise

    def fill_report(self) -> None:
        report = self._reading.report
        found = {field: list(sources) for field, sources in self._sources.items() if sources}
        report.columns = list(self._columns) or report.columns
        report.whole_metadata = "metadata" in found
        for field, sources in found.items():
            report.mapping[to_camel(field)] = sources[0] if len(sources) == 1 else sources
        if self.unmapped:
            report.mapping["metadata"] = found["metadata"] = [*(self._sources["metadata"] | self.unmapped)]
        report.fields = frozenset(found) - {"sequence_number"}


@lru_cache(maxsize=64)
def _nests(columns: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(column for column in columns if names.normalise(column) in names.SHAPING)
