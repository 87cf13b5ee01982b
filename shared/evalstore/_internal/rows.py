"""An example in its flat form: what files are read into, written from, and the database stores.

`Row` declares each field of an example once. Storage, rendering, diffs, digests and exports follow from it.
To add a field:

1. Declare it at the end of `Row`.
2. Give it a type in `evalstore.models.examples.ExampleContent`.
3. Write a migration that adds its text column to `example_revisions`, and that replaces the SQL functions
   `revision_bytes` and `same_content` with ones that cover it.
4. If an agent is to get it, add it to `evalstore.evaluation.task`. If it is to be searched, add it to `search`.
"""

from collections.abc import Iterable
from enum import Enum, auto
from typing import Annotated, Literal, NamedTuple, get_type_hints


class Side(Enum):
    """Who is given a field when an agent is evaluated."""

    TASK = auto()
    """The agent under test, and the `solver` role."""
    REFERENCE = auto()
    """Only evaluators. A field belongs here if any part of it could give the answer away."""
    NEITHER = auto()


class Declared(NamedTuple):
    stored_as: Literal["text", "json"]
    side: Side
    empty: Literal["null", "[]", "{}"] = "null"
    """The JSON that the API shows for an example that does not use the field."""


class Row(NamedTuple):
    """JSON fields hold `exact_json.dumps` text, so bulk paths never parse them. An absent or empty field is None."""

    sequence_number: int | None
    prompt: Annotated[str, Declared("text", Side.TASK)]
    expected_response: Annotated[str | None, Declared("text", Side.REFERENCE)] = None
    key: Annotated[str | None, Declared("text", Side.NEITHER)] = None
    input: Annotated[str | None, Declared("json", Side.TASK)] = None
    accepted_responses: Annotated[str | None, Declared("json", Side.REFERENCE, empty="[]")] = None
    context: Annotated[str | None, Declared("json", Side.TASK)] = None
    tags: Annotated[str | None, Declared("json", Side.NEITHER, empty="[]")] = None
    split: Annotated[str | None, Declared("text", Side.NEITHER)] = None
    metadata: Annotated[str | None, Declared("json", Side.NEITHER, empty="{}")] = None
    sandbox: Annotated[str | None, Declared("json", Side.NEITHER)] = None
    choices: Annotated[str | None, Declared("json", Side.TASK, empty="[]")] = None
    tools: Annotated[str | None, Declared("json", Side.TASK, empty="[]")] = None
    # Each follow-up holds its own references. Only a task, which `evaluation.task` makes, has their prompts alone.
    follow_ups: Annotated[str | None, Declared("json", Side.REFERENCE, empty="[]")] = None
    expected_tool_calls: Annotated[str | None, Declared("json", Side.REFERENCE, empty="[]")] = None
    reference_context: Annotated[str | None, Declared("json", Side.REFERENCE, empty="[]")] = None
    assertions: Annotated[str | None, Declared("json", Side.REFERENCE, empty="[]")] = None


CONTENT_FIELDS = Row._fields[1:]
_HINTS = get_type_hints(Row, include_extras=True)
FIELDS: dict[str, Declared] = {name: _HINTS[name].__metadata__[0] for name in CONTENT_FIELDS}
JSON_FIELDS = frozenset(name for name, field in FIELDS.items() if field.stored_as == "json")
TASK_FIELDS = tuple(name for name, field in FIELDS.items() if field.side is Side.TASK)
REFERENCE_FIELDS = tuple(name for name, field in FIELDS.items() if field.side is Side.REFERENCE)

MAX_SEQUENCE_NUMBER = 10**15

ID_COLUMN = "evalstore_id"
"""Each example's id, as a column of an export. It says which example a row is, and is not content."""


def settled_numbers(given: Iterable[int | None]) -> list[int]:
    """The distinct sequence numbers that an import gives a file's rows. A row without one follows the row above."""
    wanted, last = [], -MAX_SEQUENCE_NUMBER - 1
    for number in given:
        wanted.append(last := last if number is None else number)
    numbers, last = [0] * len(wanted), 0
    for position in sorted(range(len(wanted)), key=wanted.__getitem__):
        numbers[position] = last = max(wanted[position], last + 1)
    return numbers
