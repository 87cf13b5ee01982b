"""Shows how examples changed."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from pydantic.alias_generators import to_snake
from rich.text import Text

from evalstore.models.examples import Example
from evalstore.models.history import Change
from evalstore_cli import output, safe_text, wording
from evalstore_cli.examples import as_text, content_fields, label
from evalstore_cli.tables import print_fields
from evalstore_cli.word_diff import word_diff

_MARKS = {"added": ("+", "green"), "removed": ("-", "red"), "changed": ("~", "yellow"), "moved": (">", "cyan")}


def print_changes(changes: Sequence[Change], *, in_full: bool = True) -> None:
    for shift, group in groupby(changes, _shift):
        run = list(group)
        if shift and len(run) > 2:
            # One row put in near the top moves all the others.
            first, last = _number(run[0]), _number(run[-1])
            places = f"#{first - shift} to #{last - shift} are now #{first} to #{last}"
            output.say(f"> {wording.counted(len(run), 'example')} moved: {places}", "cyan")
        else:
            for change in run:
                print_change(change, in_full=in_full)


def print_change(change: Change, *, in_full: bool = True) -> None:
    example = change.after or change.before
    assert example
    mark, style = _MARKS[change.change]
    place = label(example)
    if change.before and change.before.sequence_number != example.sequence_number:
        place += f" (moved from #{change.before.sequence_number})"
    if not in_full and change.change == "changed":
        place += f" ({', '.join(to_snake(field) for field in change.fields if field != 'sequenceNumber')})"
    line = Text.assemble((f"{mark} {place}", style), "  ", safe_text.excerpt(example.prompt, 200))
    if output.on_terminal():
        line.truncate(output.out.width, overflow="ellipsis")
    output.say(line)
    if in_full and change.change == "changed" and change.before:
        print_fields(_differences(change.before, example), indent=4)


def summary(changes: Sequence[Change]) -> str:
    counts = Counter[str](change.change for change in changes)
    return wording.tally(**{kind: counts[kind] for kind in ("added", "changed", "moved", "removed")})


def _differences(before: Example, after: Example) -> Iterator[tuple[str, Text]]:
    in_colour = output.in_colour()
    old, new = _compared(before, after), _compared(after, before)
    differing = [name for name in old | new if old.get(name) != new.get(name)]
    for name in differing:
        yield name, word_diff(old.get(name, ""), new.get(name, ""), in_colour=in_colour)
    if not differing:
        # Such as the order of the metadata's keys, or one tag "a, b" in the place of two.
        old_json, new_json = (_as_json(example) for example in (before, after))
        yield "as JSON", word_diff(old_json, new_json, in_colour=in_colour)


def _compared(example: Example, other: Example) -> dict[str, str]:
    fields = {name: value for name, value in content_fields(example) if value}
    for name, artifact in (("input file", example.input_artifact), ("expected file", example.expected_artifact)):
        if artifact:
            fields[name] = f"{artifact.content_hash[:8]} {fields[name]}"
    for key, value in example.metadata.items():
        is_retyped = type(other.metadata.get(key, value)) is not type(value)
        fields[f"metadata.{key}"] = json.dumps(value, ensure_ascii=False) if is_retyped else as_text(value)
    return fields


def _as_json(example: Example) -> str:
    return " ".join(value for value in example.to_row() if isinstance(value, str))


def _number(change: Change) -> int:
    return (change.after and change.after.sequence_number) or 0


def _shift(change: Change) -> int | None:
    if change.change != "moved" or not change.before:
        return None
    return _number(change) - (change.before.sequence_number or 0)
