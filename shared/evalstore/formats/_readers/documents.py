"""Finds the examples in a JSON or YAML document: a list, one object, or an object around a list."""

from collections.abc import Generator, Iterator
from itertools import chain, islice
from typing import Any, Protocol

from evalstore.formats import _names as names
from evalstore.formats._reading import MAX_VALUES, TOO_MANY_VALUES, Reading, Record, Records


class Cursor(Protocol):
    """A place in a document that is too large to parse at once."""

    def at_list(self) -> bool: ...

    def at_object(self) -> bool: ...

    def items(self) -> Iterator[None]:
        """Enter the list, and stop at each item."""

    def members(self) -> Iterator[str]:
        """Enter the object, and stop at the value of each member."""

    def value(self, name: str | None = None) -> Any:
        """Parse the value here, which may be that of a named member."""

    def skip(self) -> None:
        """Pass over the value here, as quickly as may be."""

    def place(self) -> int:
        """The number by which an example that starts here is known."""

    def end_example(self) -> None:
        """All that is parsed between two calls counts against one example's size."""


def read(cursor: Cursor, reading: Reading) -> Records:
    reading.document_number += 1
    if cursor.at_list():
        yield from _examples(_items(cursor.items(), cursor), cursor)
    elif cursor.at_object():
        yield from _read_object(cursor, reading)
    else:
        yield from _examples(iter([(cursor.place(), cursor.value())]), cursor)


def _items(entries: Iterator[None], cursor: Cursor) -> Records:
    for _ in entries:
        yield cursor.place(), cursor.value()


def _skipped(entries: Iterator[None], cursor: Cursor) -> Records:
    for _ in entries:
        cursor.skip()
        yield 0, None


def _examples(items: Records, cursor: Cursor) -> Records:
    for item in items:
        cursor.end_example()
        yield item


def _read_object(cursor: Cursor, reading: Reading) -> Records:
    place = cursor.place()
    if (members := (yield from _unwrap(cursor, reading, is_outermost=True))) is not None:
        records = _records_in(members, reading.prompt_column)
        yield from _examples(((place, record) for record in records), cursor)


def _unwrap(cursor: Cursor, reading: Reading, *, is_outermost: bool) -> Generator[tuple[int, Any], None, Record | None]:
    """Yield the examples that the object wraps or, if it wraps none, return its members."""
    place, prompt_field = cursor.place(), reading.prompt_column
    members: Record = {}
    wrapper, is_claimed, room = None, False, MAX_VALUES
    for name in cursor.members():
        if name in members or name == wrapper:
            raise reading.refusal(f"The name {name[:80]!r} is used twice in one object.", place)
        if (room := room - 1) < 0:
            raise reading.refusal(TOO_MANY_VALUES, place)
        # Many an API puts its whole reply under `data`.
        if is_outermost and name == "data" and not members and wrapper is None and cursor.at_object():
            if (inner := (yield from _unwrap(cursor, reading, is_outermost=False))) is None:
                wrapper = name
            else:
                members[name] = inner
            continue
        if not cursor.at_list() or not _may_wrap(name):
            members[name] = cursor.value(name)
            continue
        items = _items(entries := cursor.items(), cursor)
        first = [item] if (item := next(items, None)) else []
        claimed = item is not None and reading.claims(name, item[1])
        if not (claimed or (item and _is_example(item[1], name, members, prompt_field))):
            members[name] = [value for _, value in islice(chain(first, items), room + 1)]
            if (room := room - len(members[name])) < 0:
                raise reading.refusal(TOO_MANY_VALUES, place)
        elif wrapper is None:
            wrapper = reading.list_name = name
            is_claimed = claimed
            if reading.skips_examples:
                items = _skipped(entries, cursor)
            yield from _examples(chain(first, items), cursor)
            reading.list_name = None
        else:
            raise reading.refusal(f"Both {wrapper!r} and {name!r} hold examples. Give each its own file.")
    if wrapper is None:
        return members
    if reading.documents is not None:
        reading.documents.setdefault(reading.document_number, members)
        return None
    members = {name: value for name, value in members.items() if name not in reading.shared_members}
    if not is_claimed and names.has_prompt(members, prompt_field, weak=False):
        raise reading.refusal(
            f"There is a prompt beside the examples in {wrapper!r}. "
            "Remove it or, if the whole object is one example, put the object in a list."
        )
    if members:
        reading.warn(f"Read the examples in {wrapper!r}, and left out {names.listed(members)} beside them.")
    return None


def _may_wrap(name: str) -> bool:
    return names.normalise(name) in names.WRAPPERS or names.normalise(name) not in names.KNOWN


def _is_example(item: Any, list_name: str, members: Record, prompt_field: str | None) -> bool:
    if not isinstance(item, dict):
        return False
    beside_a_prompt = names.has_prompt(members, prompt_field, weak=False)
    has_prompt = names.has_prompt(item, prompt_field, weak=False)
    if names.normalise(list_name) in names.WRAPPERS:
        return has_prompt or not beside_a_prompt
    return has_prompt and not beside_a_prompt


def _records_in(members: Record, prompt_field: str | None) -> list[Any]:
    """The examples in an object that has no list of them."""
    wrapped = [value for name, value in members.items() if names.normalise(name) in names.WRAPPERS]
    if [] in wrapped and not names.has_prompt(members, prompt_field, weak=False):
        return []
    if len(members) == 1 and wrapped and isinstance(wrapped[0], dict):
        return wrapped
    columns = [_as_column(value) for value in members.values()]
    prompts = [prompt_field] if prompt_field else names.best("prompt", members)
    if (
        prompts
        and names.normalise(prompts[0]) not in names.TURNS
        and all(isinstance(prompt, str) for prompt in _as_column(members.get(prompts[0])) or [None])
        and all(column and len(column) == len(columns[0]) for column in columns)
    ):
        return [dict(zip(members, row, strict=True)) for row in zip(*columns, strict=True)]
    return [members]


def _as_column(value: Any) -> list[Any]:
    """A column of a data frame, which is saved as a list or as an object keyed by row number."""
    if isinstance(value, dict) and all(map(str.isdecimal, value)):
        return list(value.values())
    return value if isinstance(value, list) else []
