"""A dry run's examples as a run would divide them: what the agent gets, and what is withheld from it."""

from collections import Counter
from collections.abc import Sequence
from typing import Any
from uuid import UUID

from rapidfuzz.distance import Prefix

from evalstore._internal.parts import WITHHELD, Aligned, Part, aligned, message_part, parts_of
from evalstore.checks import Case
from evalstore.checks._checker import check
from evalstore.evaluation.task import task_of
from evalstore.models.examples import Example
from evalstore.models.history import Change
from evalstore.models.imports import PreviewedPart, Sides
from evalstore.models.insights import FindingKind

_OF_EACH_KIND = 10
_MOST_PARTS = 40
_LONGEST = 2000
_BEFORE_AN_EDIT = 200


def sides_of(changes: Sequence[Change]) -> list[Sides]:
    """Those that give their answer away count as a kind of their own, so that they are shown wherever they lie."""
    leaks, shown, counts = _leaks(changes), [], Counter[str]()
    for change in changes:
        kind = "leak" if change.example_id in leaks else change.change
        counts[kind] += 1
        if change.change == "moved" or counts[kind] > _OF_EACH_KIND:
            continue
        example = change.after or change.before
        assert example
        shown.append(
            Sides(
                change=change.change,
                sequence_number=example.sequence_number or 0,
                given=_previewed(_given(change.before), _given(change.after)),
                withheld=_previewed(_withheld(change.before), _withheld(change.after)),
                leak=leaks.get(change.example_id),
            )
        )
    return shown


def _leaks(changes: Sequence[Change]) -> dict[UUID, str]:
    """All the changes are checked and not only those shown, since an answer that many share is no leak."""
    cases = [Case(c.after.to_row(c.after.sequence_number), c.example_id.bytes) for c in changes if c.after]
    found = check(cases) if cases else ()
    return {finding.example_ids[0]: finding.detail for finding in found if finding.kind is FindingKind.ANSWER_LEAK}


def _given(example: Example | None) -> list[Part]:
    """From the very task that a run makes, so the preview cannot differ from it."""
    if example is None:
        return []
    task = task_of(example.to_row())
    later = [Part(f"Turn {number}", prompt) for number, prompt in enumerate(task.follow_ups, 2)]
    return [*map(message_part, task.messages), *parts_of(example.model_dump(), ("tools", "inputArtifact")), *later]


def _withheld(example: Example | None) -> list[Part]:
    if example is None:
        return []
    fields: dict[str, Any] = example.model_dump()
    turns = [
        Part(f"Turn {number}: {label.lower()}", text)
        for number, turn in enumerate(fields.pop("followUps"), 2)
        for label, text in parts_of(turn, WITHHELD)
    ]
    return [*parts_of(fields, WITHHELD), *turns]


def _previewed(before: Sequence[Part], after: Sequence[Part]) -> list[PreviewedPart]:
    parts = aligned(before, after)
    if (excess := len(parts) - _MOST_PARTS) > 0:
        kept = sorted(range(len(parts)), key=lambda place: parts[place].before == parts[place].after)[:_MOST_PARTS]
        note = f"{excess:,} more parts"
        parts = [
            *(parts[place] for place in sorted(kept)),
            Aligned("And", note if before else None, note if after else None),
        ]
    return list(map(_shortened, parts))


def _shortened(part: Aligned) -> PreviewedPart:
    """A long text that was edited is shown from just before its first edit."""
    label, before, after = part
    start = 0
    if before and after and before != after and max(len(before), len(after)) > _LONGEST:
        start = max(Prefix.similarity(before, after) - _BEFORE_AN_EDIT, 0)

    def cut(text: str | None) -> str | None:
        return text and "…" * (start > 0) + text[start : start + _LONGEST] + "…" * (len(text) > start + _LONGEST)

    return PreviewedPart(label=label[:_BEFORE_AN_EDIT], before=cut(before), after=cut(after))
