"""Holds examples to their dataset's schema, and finds those that break it."""

from collections.abc import AsyncGenerator, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, aclosing, nullcontext
from itertools import islice
from operator import itemgetter

from asyncpg import Record

from evalstore._internal import exact_json
from evalstore._internal.rows import Row
from evalstore.errors import Invalid, Problem, SchemaViolated
from evalstore.models.schemas import MAX_SCHEMA_BYTES, DatasetSchema, SchemaFault, SchemaReport, SchemaViolation
from evalstore.models.selection import Selection
from evalstore_api.core.database import Connection
from evalstore_api.core.operation import Call, CallerBusy
from evalstore_api.core.replies import PIECE_BYTES
from evalstore_api.core.validation import invalid, require_storable
from evalstore_api.datasets import schema_checker
from evalstore_api.datasets.queries import revisions
from evalstore_api.datasets.queries.datasets import Dataset, Snapshot
from evalstore_api.datasets.queries.matches import Matches
from evalstore_api.datasets.queries.selections import Reader, is_cut_short
from evalstore_api.datasets.schema_checker import Unusable

Connect = Callable[[], AbstractAsyncContextManager[Connection]]

_MOST_LISTED = 20
_MOST_IN_MESSAGE = 3
_BATCH_ROWS = 2000
_QUEUE_SECONDS = 10
# The processor time that one batch may take.
_BASE_SECONDS = 0.5
_SECONDS_PER_CHARACTER = 1e-6

_checked_fields = itemgetter(*map(Row._fields.index, ("prompt", "input", "metadata", "expected_response")))


class Refusal(SchemaViolated):
    """Names examples by their sequence numbers. An operation that knows them by other names rewords it."""

    def __init__(self, violations: Sequence[SchemaViolation]) -> None:
        self.violations = violations
        problems = [
            Problem(f"Example {each.sequence_number}: {in_words(fault)}", fault.path)
            for each in violations
            for fault in each.faults
        ]
        super().__init__(summary_of(problem.message for problem in problems), problems)


def refusal_by_place(faults: Mapping[str, Sequence[SchemaFault]]) -> SchemaViolated:
    """For a request with lists of examples. Each key is an example's place in it, such as `add.3`."""
    problems = [
        Problem(f"In {place}: {in_words(fault)}", f"{place}.{fault.path}")
        for place in islice(faults, _MOST_LISTED)
        for fault in faults[place]
    ]
    return SchemaViolated(summary_of(problem.message for problem in problems), problems)


def in_words(fault: SchemaFault) -> str:
    return f"{fault.path} breaks the dataset's schema: {fault.message}."


def summary_of(sentences: Iterable[str], headline: str = "Nothing was saved.") -> str:
    listed = list(sentences)
    more = len(listed) - _MOST_IN_MESSAGE
    return " ".join([headline, *listed[:_MOST_IN_MESSAGE], *([f"And at least {more} more."] if more > 0 else [])])


async def checked_text(call: Call, schema: DatasetSchema | None) -> str | None:
    """The schema in its stored form, if it can be used."""
    if not (schema and (text := schema.text)):
        return None
    require_storable("schema", schema.model_dump(), call.settings.json_max_depth)
    if (size := len(text.encode())) > MAX_SCHEMA_BYTES:
        raise invalid("schema", f"has {size:,} bytes, and may have at most {MAX_SCHEMA_BYTES:,}")
    await faults_of(call, text, [Row(None, "")])  # One example shows up a schema that is slow whatever it is given.
    return text


def parsed(text: str | None) -> DatasetSchema | None:
    return DatasetSchema(**exact_json.loads(text)) if text else None


async def faults_of(call: Call, schema: str, rows: Sequence[Row | Record]) -> dict[int, list[SchemaFault]]:
    """The faults of the rows that have any, by position. Each row starts with the fields of a Row."""
    examples = list(map(_checked_fields, rows))
    seconds = _BASE_SECONDS + _SECONDS_PER_CHARACTER * sum(len(text) for each in examples for text in each if text)
    # There is no limit over all callers, since one caller's slow schema would then make the others wait.
    async with call.services.semaphores.slot((call.caller.id, "schemas"), seconds=_QUEUE_SECONDS, busy=CallerBusy):
        reply = await call.services.schema_checkers.ask(schema_checker.serve, (schema, examples, seconds))
    if reply is None:
        raise Invalid(
            "The schema takes too much time or memory to check. Simplify its patterns and its nested references.",
            [Problem("takes too much time or memory to check", "schema")],
        )
    if isinstance(reply, Unusable):
        raise invalid(*reply)
    return {
        position: [SchemaFault(path=path, message=message) for path, message in reply[position]]
        for position in sorted(reply)
    }


async def require_met(call: Call, tx: Connection, dataset: Dataset, *, is_all_new: bool) -> None:
    """Refuse the dataset's latest version if any content that it brought breaks the schema."""
    assert dataset.schema
    numbers = None if is_all_new else await revisions.numbers_with_new_content(tx, dataset.id, dataset.version)
    found: list[SchemaViolation] = []
    batches = violations_in(call, lambda: nullcontext(tx), dataset.schema, dataset.snapshot, numbers=numbers)
    async with aclosing(batches):
        async for violations in batches:
            if len(found := found + violations) >= _MOST_LISTED:
                break
    if found:
        raise Refusal(found[:_MOST_LISTED])


async def report_on(call: Call, tx: Connection, dataset: Dataset) -> SchemaReport | None:
    """Which examples of the locked dataset break its schema, if it has one."""
    if not dataset.schema:
        return None
    count, first = 0, list[SchemaViolation]()
    async for violations in violations_in(call, lambda: nullcontext(tx), dataset.schema, dataset.snapshot):
        count, first = count + len(violations), (first + violations)[:_MOST_LISTED]
    return SchemaReport(count=count, first=first)


async def violations_in(
    call: Call,
    connect: Connect,
    schema: str,
    snapshot: Snapshot,
    *,
    after: int = 0,
    numbers: Sequence[int] | None = None,
) -> AsyncGenerator[list[SchemaViolation], None]:
    """A batch at a time, in order: of the examples with these sequence numbers, or else of all that follow `after`."""
    reader, done, size = Reader(snapshot, Selection()), 0, _BATCH_ROWS
    while True:
        async with connect() as connection:
            if numbers is None:
                rows = await reader.page_after(connection, after, size, PIECE_BYTES, snapshot.example_count)
            else:
                rows = await reader.page(connection, Matches(len(numbers), numbers), done, size, PIECE_BYTES)
        if not rows:
            return
        yield [
            SchemaViolation(example_id=rows[at]["example_id"], sequence_number=rows[at][0], faults=faults)
            for at, faults in (await faults_of(call, schema, rows)).items()
        ]
        if len(rows) < size and not is_cut_short(rows, PIECE_BYTES):
            return
        # PostgreSQL sizes up every row that it is asked for, so it is asked for few more than will fit.
        after, done, size = rows[-1]["sequence_number"], done + len(rows), min(2 * len(rows), _BATCH_ROWS)
