"""A run's results as a table, written by the code that exports examples."""

from collections.abc import AsyncGenerator, Iterator, Sequence
from typing import Any

from evalstore._internal import exact_json
from evalstore.errors import Conflict
from evalstore.formats import CsvWriter, JsonLinesWriter, Writer
from evalstore.models.runs import ExportTrials, ListTrials
from evalstore.models.trials import Trial
from evalstore_api.core.database import Database
from evalstore_api.runs import trials
from evalstore_api.runs.queries import runs
from evalstore_api.runs.queries import trials as queries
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
        return writer.write([list(_cells(trials.describe(job, trial))) for trial in stored])

    while not has_ended:
        yield await piece()
    for chunk in writer.finish():
        yield chunk


def _cells(trial: Trial) -> Iterator[Any]:
    yield from (trial.sequence_number, str(trial.example_id), trial.key, trial.prompt, trial.expected_response)
    yield from (trial.status, trial.response, *trial.scores.values(), trial.judge_reason, trial.latency_ms)
    yield from (trial.error.code, trial.error.message) if trial.error else (None, None)
    yield "\n".join(f"{evaluator}: {error.message}" for evaluator, error in trial.score_errors.items()) or None
    yield trial.response_truncated
    for file in (trial.input_artifact, trial.expected_artifact):
        yield from (file.filename, file.version) if file else (None, None)
    yield from (trial.measured, trial.reasoning)
    yield from (trial.usage.input_tokens, trial.usage.output_tokens) if trial.usage else (None, None)
    yield from (trial.cut_off, trial.refused, trial.repeat, trial.cost, trial.score_reasons or None)
    yield from (list(map(dict, trial.tool_calls)) or None, trial.tags or None, trial.split, trial.metadata or None)


def _text(cell: object) -> str | None:
    return cell if cell is None or isinstance(cell, str) else exact_json.dumps(cell)
