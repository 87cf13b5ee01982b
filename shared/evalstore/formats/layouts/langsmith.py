"""LangSmith: a dataset's examples as JSON, or as a table with a column for each input and each output."""

from collections.abc import Iterator

from evalstore.formats import _names as names
from evalstore.formats._reading import Record
from evalstore.formats.layouts import Draft, Source
from evalstore.formats.layouts._tool_layout import UNUSED_FILES, ToolLayout
from evalstore.formats.layouts._trajectories import take_calls

_BESIDE_COLUMNS = frozenset({"id", "metadata", "split", "splits"})
_QUESTIONS = frozenset({"question", "query", "input", "prompt"})


class LangSmith(ToolLayout):
    name = "langsmith"
    sources = {"expected_tool_calls": "outputs", "expected_response": "outputs", "prompt": "inputs"}  # noqa: RUF012

    @classmethod
    def matches(cls, record: Record, source: Source) -> bool:
        if "outputs" not in record:
            return source.reading.tabular and _is_flattened(record)
        # Other tools log runs in this shape. Of their marks, a dataset's example has only the trace that it came from.
        is_log = any(names.normalise(name) in names.RUN_DETAILS for name in record.keys() - {"trace_id"})
        is_shaped = isinstance(source.parsed(record.get("inputs")), dict) and "expectations" not in record
        return is_shaped and ("run_type" in record or not is_log)

    def read(self, record: Record, line: int) -> Iterator[Draft]:
        if "inputs" not in record and _is_flattened(record):
            yield self._from_columns(record)
            return
        logged = []
        if "run_type" in record:
            self.require_choice_of_answer("outputs")
            logged.append("outputs")
        for name in self.source.parsed(record.get("attachments") or record.get("attachment_urls")) or ():
            self.note(f"{UNUSED_FILES}, as LangSmith holds them", name)
        kept = self.set_aside(record, "trace_id", *logged)
        if "outputs" in record:
            record["outputs"] = self.source.parsed(record["outputs"])
        if self.source.reading.tabular and not self.source.reading.chosen:
            self._open_lone_question(record)
        given = take_calls(record, "outputs")
        yield Draft(given | {"metadata": kept | given.get("metadata", {})}, record)

    def _open_lone_question(self, row: Record) -> None:
        """The usual cell of inputs holds only the question, which the general reader finds sooner in an object."""
        if isinstance(given := self.source.parsed(row.get("inputs")), dict) and len(given) == 1:
            [(name, text)] = given.items()
            if name in _QUESTIONS and isinstance(text, str):
                row["inputs"] = given

    def _from_columns(self, record: Record) -> Draft:
        for side in ("input", "output"):
            columns = [name for name in record if name.startswith(f"{side}_")]
            cells = {name.removeprefix(f"{side}_"): record.pop(name) for name in columns}
            record[f"{side}s"] = {name: self.source.parsed(cell) for name, cell in cells.items()}
        given = take_calls(record, "outputs")
        # A lone column is the question or the answer, whatever it is called.
        for column, field in (("inputs", "prompt"), ("outputs", "expected_response")):
            if len(record.get(column) or ()) == 1:
                [given[field]] = record.pop(column).values()
        return Draft(given, record)


def _is_flattened(record: Record) -> bool:
    sides = {name.partition("_")[0] if "_" in name else "" for name in record.keys() - _BESIDE_COLUMNS}
    return sides - {"metadata"} == {"input", "output"} and "input_file" not in record
