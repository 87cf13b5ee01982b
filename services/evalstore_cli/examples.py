"""Finds the example that the user means, and shows examples and how they changed."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from typing import Any
from uuid import UUID

from pydantic.alias_generators import to_snake
from rich.text import Text

from evalstore._internal import safe_text
from evalstore._internal.readable import READABLE
from evalstore._internal.search import value_at
from evalstore._internal.text import stretches
from evalstore.client import Client, RoleName, VersionName, as_uuid
from evalstore.errors import Forbidden, Invalid, NotFound
from evalstore.models.artifacts import Artifact
from evalstore.models.datasets import DatasetInfo
from evalstore.models.examples import Example, used_fields
from evalstore.models.generations import Draft, DraftFile
from evalstore.models.history import Change
from evalstore_cli import output, wording
from evalstore_cli.tables import Cell, Column, print_fields, print_table

HOW_TO_NAME = "EXAMPLE is a sequence number, a key or an id. Where that is ambiguous, write number:7 or key:7."

_COLUMNS = [
    Column("#", "dim", is_number=True),
    Column("key", "cyan", stretch=1, is_optional=True),
    Column("prompt", stretch=3),
    Column("expected", stretch=2, is_optional=True),
    Column("files", "magenta", stretch=1, is_optional=True),
    Column("split", "dim", stretch=1, is_optional=True),
    Column("tags", "dim", stretch=1, is_optional=True),
]
_TASK_COLUMNS = [Column("choices", stretch=2, is_optional=True), Column("also has", "dim", stretch=1, is_optional=True)]

_MARKS = {"added": ("+", "green"), "removed": ("-", "red"), "changed": ("~", "yellow"), "moved": (">", "cyan")}

_CONTEXT = 60


def find_example(client: Client, dataset: DatasetInfo, name: str, version: VersionName | None = None) -> Example:
    kind, _, rest = name.partition(":")
    found: list[Example | None]
    if kind == "key" and rest:
        found = [client.find_example(dataset, key=rest, version=version)]
    elif kind == "number" and _is_number(rest):
        found = [client.find_example(dataset, number=int(rest), version=version)]
    elif _is_number(name):
        found = [client.find_example(dataset, number=int(name), version=version)]
        with suppress(Forbidden):  # A solver sees no keys.
            found.append(client.find_example(dataset, key=name, version=version))
    else:
        by_id = _by_id(client, dataset, name, version)
        found = [by_id or client.find_example(dataset, key=name, version=version)]

    examples = list({example.id: example for example in found if example}.values())
    if not examples:
        raise NotFound(f"{dataset.name!r} has no example {name!r}.")
    if len(examples) > 1:
        raise Invalid(f"{name} is one example's sequence number and another's key. Write number:{name} or key:{name}.")
    return examples[0]


def find_example_id(client: Client, dataset: DatasetInfo, name: str) -> UUID:
    """Also finds an example that was deleted, which lives on in the history."""
    if example_id := as_uuid(name):
        with suppress(NotFound):
            for entry in client.history(example_id, limit=1):
                if (example := entry.after or entry.before) and example.dataset_id == dataset.id:
                    return example_id
    try:
        found = find_example(client, dataset, name).id
    except NotFound:
        if (found := _deleted_id(client, dataset, name)) is None:
            raise
    assert found
    return found


def _deleted_id(client: Client, dataset: DatasetInfo, name: str) -> UUID | None:
    kind, _, rest = name.partition(":")
    key = rest if kind == "key" and rest else None if kind == "number" and _is_number(rest) else name
    number = rest if kind == "number" else name
    entries = [
        *(client.list_deleted(dataset, key=key, limit=10) if key and key.strip() else ()),
        *(client.list_deleted(dataset, number=int(number), limit=10) if _is_number(number) and int(number) else ()),
    ]
    ids = list(dict.fromkeys(entry.example_id for entry in entries))
    if len(ids) > 1:
        raise Invalid(f"{name} names several deleted examples. Give one of their ids: {', '.join(map(str, ids))}.")
    return ids[0] if ids else None


def file_of(example: Example, role: RoleName) -> Artifact:
    file, other = example.input_artifact, example.expected_artifact
    if role == "expected":
        file, other = other, file
    if file is None:
        hint = " Leave out --expected for its input file." if role == "expected" else " --expected names its other one."
        raise NotFound(f"Example {label(example)} has no {role} file.{hint if other else ''}")
    return file


def label(example: Example) -> str:
    return f"#{example.sequence_number}" + (f" {safe_text.excerpt(example.key, 40)}" if example.key else "")


def print_examples(examples: Iterable[Example], metadata_paths: Sequence[str] = ()) -> None:
    # Scripts read the columns by position, and `--json` has the rest.
    with_task = output.on_terminal()

    def cells(example: Example) -> tuple[Cell, ...]:
        chosen = (value_at(example.metadata, path) for path in metadata_paths)
        texts = (None if value is None else as_text(value) for value in chosen)
        return *_row(example), *(_task_cells(example) if with_task else ()), *texts

    chosen_columns = [Column(path, stretch=1) for path in metadata_paths]
    print_table([*_COLUMNS, *(_TASK_COLUMNS if with_task else ()), *chosen_columns], map(cells, examples))


def content_fields(example: Example | Draft) -> Iterator[tuple[str, str | None]]:
    """What an author wrote, each part under a label. The text is not yet made safe."""
    used = used_fields(example)
    readable = {to_snake(name): as_lines(used.get(to_snake(name), [])) for name, as_lines in READABLE.items()}
    yield "key", example.key
    yield "prompt", example.prompt
    yield "choices", readable["choices"]
    yield "expected", example.expected_response
    yield "also accepted", "\n".join(example.accepted_responses)
    yield "input", _input_text(example.input)
    yield "context", "\n\n".join(example.context) if isinstance(example.context, list) else example.context
    yield "tools", readable["tools"]
    yield "expected calls", readable["expected_tool_calls"]
    yield "reference context", readable["reference_context"]
    yield "assertions", readable["assertions"]
    yield "follow-ups", readable["follow_ups"]
    yield "tags", ", ".join(example.tags)
    yield "split", example.split
    if sandbox := example.sandbox:
        yield "sandbox", sandbox.type + ("" if sandbox.config is None else f" {as_text(sandbox.config)}")
    yield "input file", _file_text(example.input_artifact)
    yield "expected file", _file_text(example.expected_artifact)


def as_text(value: Any) -> str:
    return value if isinstance(value, str) and value else json.dumps(value, ensure_ascii=False)


def heading(text: str, detail: str) -> Text:
    return Text.assemble((safe_text.one_line(text), "bold"), "  ", (safe_text.one_line(detail), "dim"))


def _by_id(client: Client, dataset: DatasetInfo, name: str, version: VersionName | None) -> Example | None:
    if as_uuid(name):
        with suppress(NotFound):
            example = client.get_example(name, version=version)
            return example if example.dataset_id == dataset.id else None
    return None


def _is_number(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) < 20 and text == str(int(text))


def _row(example: Example) -> tuple[Cell, ...]:
    files = (file.filename for file in (example.input_artifact, example.expected_artifact) if file)
    return (
        str(example.sequence_number),
        example.key,
        example.prompt,
        example.expected_response,
        ", ".join(files),
        example.split,
        ", ".join(example.tags),
    )


def _task_cells(example: Example) -> tuple[Cell, ...]:
    parts: dict[str, Sequence[object]] = {
        "tool": example.tools,
        "follow-up": example.follow_ups,
        "expected call": example.expected_tool_calls,
        "reference passage": example.reference_context,
        "assertion": example.assertions,
    }
    counts = (wording.counted(len(items), noun) for noun, items in parts.items() if items)
    return READABLE["choices"](example.choices).replace("\n", " "), ", ".join(counts)


def _input_text(structured: Any) -> str | None:
    if isinstance(structured, list) and all(message.keys() == {"role", "content"} for message in structured):
        return "\n".join(f"{message['role']}: {as_text(message['content'])}" for message in structured)
    return json.dumps(structured, ensure_ascii=False, indent=2) if structured else None


def _file_text(artifact: Artifact | DraftFile | None) -> str | None:
    if artifact is None:
        return None
    description = artifact.description if isinstance(artifact, Artifact) else None
    return wording.file_summary(artifact) + (f"\n{description}" if description else "")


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


def word_diff(before: str, after: str, *, in_colour: bool) -> Text:
    """Two texts as one, with the words that differ marked. Without colour, the marks are git's."""
    text = Text()
    spans = stretches(before, after)
    for number, (old, new) in enumerate(spans):
        if old == new:
            text.append(safe_text.block(_shortened(old, is_first=number == 0, is_last=number == len(spans) - 1)))
            continue
        for words, style, marks in ((old, "red strike", "[--]"), (new, "green underline", "{++}")):
            if words:
                # A change of spacing alone could not be seen.
                shown = safe_text.one_line(words.replace(" ", "·")) if words.isspace() else safe_text.block(words)
                text.append(shown if in_colour else marks[:2] + shown + marks[2:], style)
    return text


def _shortened(text: str, *, is_first: bool, is_last: bool) -> str:
    if len(text) <= 3 * _CONTEXT:
        return text
    start, end = text[:_CONTEXT], text[-_CONTEXT:]
    start, end = start.rpartition(" ")[0] or start, end.partition(" ")[2] or end
    return ("" if is_first else f"{start} ") + "…" + ("" if is_last else f" {end}")
