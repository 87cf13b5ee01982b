"""Carries an edit that was made to an earlier revision over to the current one."""

from collections.abc import Callable
from difflib import SequenceMatcher
from typing import Any

from evalstore._internal import exact_json, inputs
from evalstore.models.examples import ExampleContent, NewExample, used_fields

_ABSENT: Any = object()
_LONGEST_MERGED_LIST = 500
"""Aligning two lists takes quadratic time."""
_LETTERED = ("choices", "expected_response", "accepted_responses")


def merged(base: ExampleContent, mine: ExampleContent, theirs: ExampleContent) -> NewExample:
    """`theirs`, with all that `mine` changed in `base`. Where both changed one value, it is mine."""
    before, ours, others = used_fields(base), used_fields(mine), used_fields(theirs)
    fields = {
        name: _merged(*(side.get(name, _empty_like(name, before, ours, others)) for side in (before, ours, others)))
        for name in ours | others
    }
    lettered = [[side.get(name) for name in _LETTERED] for side in (before, ours, others)]
    if lettered[0] not in lettered[1:] and (_reletters(base, mine) or _reletters(base, theirs)):
        # A letter names a choice by its place, so one side's letter cannot be used with the other's list.
        fields |= {name: ours.get(name, _ABSENT) for name in _LETTERED}
    fields = {name: value for name, value in fields.items() if value is not _ABSENT}
    if (structured := fields.get("input")) and not inputs.agree(structured, fields["prompt"]):
        if fields["prompt"] == base.prompt or mine.input:
            fields["prompt"] = inputs.prompt_of(structured)
        else:
            fields["input"] = inputs.input_after_edit(structured, inputs.prompt_of(structured), mine.prompt)
    return NewExample(**fields)


def _empty_like(name: str, *sides: dict[str, Any]) -> Any:
    """What stands for a field that one side does not use, so that two people's first tags are both kept."""
    kinds = {type(side[name]) for side in sides if name in side}
    return [] if kinds == {list} else {} if kinds == {dict} and name == "metadata" else _ABSENT


def _reletters(base: ExampleContent, edited: ExampleContent) -> bool:
    """Whether a choice was added, removed or moved, and not merely reworded."""
    if len(base.choices) != len(edited.choices):
        return True
    return any(new != old and new in base.choices for old, new in zip(base.choices, edited.choices, strict=True))


def _text(value: Any) -> str:
    # Python takes 1, 1.0 and True for equal.
    return "" if value is _ABSENT else exact_json.dumps(value)


def _merged(base: Any, mine: Any, theirs: Any) -> Any:
    if _text(mine) == _text(base):
        return theirs
    if _text(theirs) in (_text(base), _text(mine)):
        return mine
    sides = (base, mine, theirs)
    if all(isinstance(side, dict) for side in sides):
        members = {name: _merged(*(side.get(name, _ABSENT) for side in sides)) for name in theirs | mine}
        return {name: value for name, value in members.items() if value is not _ABSENT}
    if all(isinstance(side, list) and len(side) <= _LONGEST_MERGED_LIST for side in sides):
        return _merged_list(base, mine, theirs)
    return mine


def _merged_list(base: list[Any], mine: list[Any], theirs: list[Any]) -> list[Any]:
    (my_items, my_additions), (their_items, their_additions) = _aligned(base, mine), _aligned(base, theirs)
    added_by_them = {_text(item) for added in their_additions for item in added}
    items = []
    for place in range(len(base) + 1):
        items += their_additions[place]
        items += [item for item in my_additions[place] if _text(item) not in added_by_them]
        if place < len(base):
            items.append(_merged(base[place], my_items[place], their_items[place]))
    return [item for item in items if item is not _ABSENT]


def _aligned(base: list[Any], edited: list[Any]) -> tuple[list[Any], list[list[Any]]]:
    """What became of each item of `base`, and the items that were added before each, and at the end."""
    items: list[Any] = []
    additions: list[list[Any]] = [[] for _ in range(len(base) + 1)]
    for old, new in _stretches(base, edited, _text):
        # Among the items that differ, an edited message is told from an added one by its role.
        for was, now in _stretches(old, new, _kind):
            items += [*now, *[_ABSENT] * len(was)][: len(was)]
            additions[len(items)] += now[len(was) :]
    return items, additions


def _stretches(old: list[Any], new: list[Any], key: Callable[[Any], str]) -> list[tuple[list[Any], list[Any]]]:
    """Both lists cut into runs that correspond, whose keys are alike and unlike in turn."""
    matcher = SequenceMatcher(None, list(map(key, old)), list(map(key, new)), autojunk=False)
    return [(old[start:end], new[new_start:new_end]) for _, start, end, new_start, new_end in matcher.get_opcodes()]


def _kind(item: Any) -> str:
    return _text([item.get(name) for name in ("role", "name", "evaluator")]) if isinstance(item, dict) else ""
