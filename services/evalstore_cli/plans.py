"""Shows what applying a config would do, or did."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from rich.text import Text

from evalstore.config import DatasetStep, Plan, Step
from evalstore_cli import output, safe_text, wording
from evalstore_cli.changes import print_changes
from evalstore_cli.examples import as_text
from evalstore_cli.flags import in_flags
from evalstore_cli.tables import print_fields
from evalstore_cli.word_diff import word_diff

_SHOWN_OF_A_KIND = 5
_STYLES = {"create": "green", "update": "yellow", "delete": "red", "unchanged": "dim", "blocked": "red"}


def print_plan(plan: Plan, *, verbose: bool) -> None:
    output.say(f"{plan.manifest or 'Config'} → {plan.url}", "dim")
    is_after_block = True
    for step in plan.steps:
        if is_after_block or step.action != "unchanged":
            output.say()
        is_after_block = step.action != "unchanged"
        name = safe_text.one_line(f"{'dataset' if isinstance(step, DatasetStep) else 'agent'} {step.name}")
        output.say(Text.assemble((name, "bold"), "  ", (_summary(step), _STYLES[step.action])))
        if step.obstacle:
            _print_obstacle(step.obstacle.message, step.obstacle.details)
            continue
        print_fields(_fields(step), indent=2)
        if isinstance(step, DatasetStep):
            _print_examples(step, verbose=verbose)
    output.say()
    for note in plan.notes:
        output.note(f"Note: {note}")


def _summary(step: Step) -> str:
    if not isinstance(step, DatasetStep) or step.action == "blocked":
        return step.action
    if step.action in ("create", "delete"):
        return f"{step.action}, with {wording.counted(step.created + step.deleted, 'example')}"
    if not step.examples_file:
        return f"{step.action}, examples left alone"
    if step.action == "unchanged":
        return f"unchanged, {wording.counted(step.unchanged, 'example')} at version {step.version}"
    return f"update: {wording.tally(**_counts(step), unchanged=step.unchanged - step.moved)}"


def _counts(step: DatasetStep) -> dict[str, int]:
    return {"added": step.created, "removed": step.deleted, "changed": step.updated, "moved": step.moved}


def _fields(step: Step) -> Iterator[tuple[str, str | Text]]:
    in_colour = output.in_colour()
    for edit in step.edits:
        before, after = _readable(edit.before), _readable(edit.after)
        is_new = step.action == "create"
        yield edit.field, safe_text.excerpt(after, 300) if is_new else word_diff(before, after, in_colour=in_colour)
    # The first apply is the time to notice a column that was taken for the wrong field.
    if isinstance(step, DatasetStep) and step.action == "create":
        yield from wording.mapping(step.mapping)


def _readable(value: str | list[dict[str, Any]] | None) -> str:
    """A text, or an agent's skills."""
    if isinstance(value, list):
        return "\n".join(" · ".join(as_text(part) for part in skill.values() if part) for skill in value)
    return value or ""


def _print_examples(step: DatasetStep, *, verbose: bool) -> None:
    """Some of each kind, so that many edits do not bury a removal."""
    for kind, count in _counts(step).items() if step.changes else ():
        known = [change for change in step.changes if change.change == kind]
        print_changes(shown := known if verbose else known[:_SHOWN_OF_A_KIND])
        if count > len(shown):
            hint = " (-v shows more)" * (len(known) > len(shown))
            output.say(f"  and {count - len(shown):,} {'more ' * bool(shown)}{kind}{hint}", "dim")
    for warning in step.warnings:
        output.warn(f"{step.name}: {warning}")


def _print_obstacle(message: str, details: list[str]) -> None:
    output.say(f"  {in_flags(message)}")
    if not all(detail in message for detail in details):
        for detail in details:
            output.say(f"    {detail}", "dim")


def print_outcome(plan: Plan, *, is_applied: bool) -> None:
    counts = Counter[str](step.action for step in plan.steps if step.applied or not is_applied)
    if not plan.is_blocked and counts.keys() <= {"unchanged"}:
        output.say("No changes: the server matches the config.", "bold")
    elif is_applied:
        done = {f"{action}d": counts[action] for action in ("create", "update", "delete")}
        output.say(f"Applied: {wording.tally(**done, unchanged=counts['unchanged'])}.", "bold")
        for step in plan.datasets:
            if step.applied and step.action in ("create", "update"):
                output.say(f"  {step.name} is at version {step.version}.")
    else:
        to_do = {f"to {action}": counts[action] for action in ("create", "update", "delete")}
        output.say(f"Plan: {wording.tally(**to_do, unchanged=counts['unchanged'], blocked=counts['blocked'])}.", "bold")
