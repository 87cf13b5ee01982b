"""A run's results as a table, written by the code that exports examples."""

from collections.abc import AsyncGenerator, Sequence
from typing import Any

from evalstore._internal import exact_json
from evalstore.errors import Conflict
from evalstore.evaluation.output import judge_reason_of
from evalstore.formats import CsvWriter, JsonLinesWriter, Writer
from evalstore.models.runs import ExportTrials, ListTrials
from evalstore_api.core.database import Database
from evalstore_api.runs import trials
from evalstore_api.runs.queries import runs
from evalstore_api.runs.queries import trials as queries
from evalstore_api.runs.queries.trials import StoredTrial
from evalstore_api.runs.state import RunState

_BATCH_ROWS = 1000

_BEFORE_SCORES = ("sequence_number", "example_id", "key", "prompt", "expected_response", "status", "response")
_AFTER_SCORES = (
    *("judge_reason", "latency_ms", "error_code", "error", "score_errors", "response_truncated"),
    *("input_file", "input_file_version", "expected_file", "expected_file_version"),
    *("measured", "reasoning", "input_tokens", "output_tokens", "cut_off", "refused"),
    *("repeat", "cost", "score_reasons", "tool_calls", "tags", "split", "metadata"),
)


class _Csv(CsvWriter):
    def __init__(self, columns: Sequence[str], fields: Sequence[str], request: ExportTrials) -> None:
        self.layout = columns
        super().__init__(fields, escape=request.escape, bom=request.bom)

    def _cell_columns(self, rows: Any) -> dict[str, list[Any]]:
        return {field: list(map(_text, column)) for field, column in self._columns(rows).items()}


class _JsonLines(JsonLinesWriter):
    def __init__(self, columns: Sequence[str], fields: Sequence[str]) -> None:
        self.layout = columns
        Writer.__init__(self, fields)

    def write(self, rows: Any) -> bytes:
        cells = zip(*self._columns(rows).values(), strict=True)
        return self.write_records([dict(zip(self.fields, row, strict=True)) for row in cells])


def writer_for(job: RunState, request: ExportTrials) -> Writer:
    # A name may hold no space, so an evaluator that is named like another column gets one that is free.
    scores = [f"{name} score" if name in (*_BEFORE_SCORES, *_AFTER_SCORES) else name for name in job.evaluators]
    columns = (*_BEFORE_SCORES, *scores, *_AFTER_SCORES)
    fields = [column for column in columns if column != "judge_reason" or job.judges]
    return _Csv(columns, fields, request) if request.format == "csv" else _JsonLines(columns, fields)


async def write(database: Database, job: RunState, writer: Writer) -> AsyncGenerator[bytes, None]:
    """A connection is held for one batch at a time, and never while the client reads."""
    after, has_ended, everything = (0, 0), False, ListTrials(run_id=job.id)

    async def piece() -> bytes:
        nonlocal after, has_ended
        async with database.connection() as connection:
            keys, _ = await queries.find(connection, job, everything, None, after=after, skip=0, limit=_BATCH_ROWS)
            if has_ended := not keys:
                if not await runs.exist_for(connection, job.dataset_id):
                    raise Conflict("The dataset was deleted while its run was being read.")
                return b""
            stored, used = await queries.read(connection, job, keys)
        after = keys[used - 1].sequence_number, keys[used - 1].repeat
        return writer.write([_cells(job, trial) for trial in stored])

    while not has_ended:
        yield await piece()
    for chunk in writer.finish():
        yield chunk


def _cells(job: RunState, trial: StoredTrial) -> list[Any]:
    """Not by way of a Trial, most of whose cost is in fields that are no columns."""
    result, example = trial.result, trials.as_given(job, trial.example, trial.result.repeat)
    error, usage, files = result.error, result.usage, (trial.input_file, trial.expected_file)
    score_errors = (f"{evaluator}: {each.message}" for evaluator, each in (result.score_errors or {}).items())
    return [
        *(example.sequence_number, str(result.example_id), example.key, example.prompt, example.expected_response),
        *("failed" if error else "succeeded", result.response, *map(result.scores.get, job.evaluators)),
        *(judge_reason_of(result, job.definitions), result.latency_ms),
        *((error.code, error.message) if error else (None, None)),
        *("\n".join(score_errors) or None, result.response_truncated),
        *(cell for file in files for cell in ((file.filename, file.version) if file else (None, None))),
        *(result.measured, result.reasoning, *((usage.input_tokens, usage.output_tokens) if usage else (None, None))),
        *(result.cut_off, result.refused, result.repeat, trial.cost, result.score_reasons or None),
        *(list(map(dict, result.tool_calls or ())) or None, _parsed(example.tags), example.split),
        _parsed(example.metadata),
    ]


def _parsed(stored: str | None) -> Any:
    return (stored and exact_json.loads(stored)) or None


def _text(cell: object) -> str | None:
    return cell if cell is None or isinstance(cell, str) else exact_json.dumps(cell)
