"""The commands that plan, apply and pull a config."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
from rich.text import Text

from evalstore import config
from evalstore._internal import safe_text
from evalstore.config import ConfigInvalid, DatasetStep, Plan, Step
from evalstore.errors import Invalid, error_from_json
from evalstore_cli import output, wording
from evalstore_cli.examples import as_text, print_changes, word_diff
from evalstore_cli.exits import Exit
from evalstore_cli.options import Action, connect, json_option, yes_option
from evalstore_cli.tables import Column, print_fields, print_table
from evalstore_cli.wording import in_flags

_CHANGES_PENDING = 2
_PULLED_COLUMNS = [
    Column("dataset", "bold", stretch=2),
    Column("version", is_number=True),
    Column("examples", is_number=True),
    Column("files", is_number=True, is_optional=True),
    Column("path", "dim", stretch=1),
]
_PATH = click.Path(path_type=Path, readable=False)

_url_option = click.option("--url", help="The server, in place of the manifest's target.url and of EVALSTORE_URL.")

_SHOWN_OF_A_KIND = 5
_STYLES = {"create": "green", "update": "yellow", "delete": "red", "unchanged": "dim", "blocked": "red"}


class _PlanningCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as error:
            # Its own exit code would tell a pipeline that changes are pending.
            error.exit_code = Exit.INVALID  # type: ignore[misc]
            raise


@click.group("config")
def config_command() -> None:
    """Keep datasets and agents in Git, as YAML beside files of examples."""


def _planning_options(action: Action) -> Action:
    for option in (
        json_option,
        click.option("-v", "--verbose", is_flag=True, help="Show up to 100 changes of each dataset."),
        click.option("--detailed-exit-code", is_flag=True, help="Exit with 2 if changes are pending."),
        click.option("--force", is_flag=True, help="Undo work done elsewhere, destroy files, and prune unasked."),
        click.option("--prune", is_flag=True, help="Delete the datasets that the manifest no longer lists."),
        _url_option,
        click.option("-m", "--manifest", type=_PATH, metavar="FILE", help="A manifest, in place of PATH."),
        click.argument("path", type=_PATH, required=False),
    ):
        action = option(action)
    return action


@config_command.command("plan", cls=_PlanningCommand)
@_planning_options
def plan(**options: Any) -> None:
    """Show what apply would do, and change nothing. PATH is a folder or a YAML file, by default this folder."""
    _reconcile(dry_run=True, **options)


@config_command.command("apply", cls=_PlanningCommand)
@_planning_options
@click.option("--dry-run", is_flag=True, help="The same as plan.")
@click.option("--message", help="A note to keep with each new version, such as a commit's id.")
@yes_option
def apply(**options: Any) -> None:
    """Make the server match the config. PATH is a folder or a YAML file, by default this folder.

    Nothing is written unless every file is valid and every dataset can be applied.
    """
    _reconcile(**options)


@config_command.command("pull")
@click.argument("datasets", nargs=-1)
@click.option("-o", "--output", "folder", type=_PATH, metavar="DIR", required=True, help="The folder to write to.")
@click.option("--with-files", is_flag=True, help="Write the examples' files too.")
@click.option("--name", help="A name for a new manifest, which --prune needs.")
@click.option("--force", is_flag=True, help="Overwrite changes that are only in the folder.")
@_url_option
@json_option
def pull(
    datasets: tuple[str, ...], folder: Path, name: str | None, url: str | None, as_json: bool, **how: bool
) -> None:
    """Write DATASETS as a config. By default, all datasets and registered agents."""
    with _placed_once(as_json):
        declarations = config.Declarations(folder, url)
        with connect(declarations.url, declarations.project) as client, output.bar("Pulling"):
            result = config.pull(client, declarations, datasets, manifest_name=name, **how)
    if as_json:
        output.print_json(result)
    else:
        rows = [(d.name, d.version, d.example_count, d.file_count or None, str(d.path)) for d in result.datasets]
        print_table(_PULLED_COLUMNS, rows)
        for path in result.removed:
            output.say(f"Removed {path}", "dim")
        pulled = wording.counted(len(result.datasets), "dataset")
        pulled += f" and {wording.counted(len(result.agents), 'agent')}" * bool(result.agents)
        written = f"{wording.counted(len(result.written), 'file')} written" if result.written else "nothing to write"
        output.say(f"Pulled {pulled} from {client.url} into {folder}: {written}.", "bold")
        if result.written:
            next_step = wording.command_line("config", "apply", folder)
            output.note(f"Run `{next_step}` before you edit, so that the server counts these examples as the config's.")
    for warning in result.warnings:
        output.warn(warning)


def _reconcile(
    *,
    path: Path | None,
    manifest: Path | None,
    url: str | None,
    prune: bool,
    force: bool,
    dry_run: bool,
    detailed_exit_code: bool,
    verbose: bool,
    as_json: bool,
    message: str | None = None,
    yes: bool = False,
) -> None:
    if path and manifest:
        # Not a usage error, whose exit code would say that changes are pending.
        raise Invalid("Give either PATH or -m MANIFEST, not both.")
    with _placed_once(as_json), output.bar("Reading the config"):
        wanted = config.read_config(manifest or path or Path(), url=url)
    with connect(wanted.url, wanted.project) as client:
        with output.bar("Comparing"):
            plan = config.plan(client, wanted, prune=prune, force=force)
        if not as_json:
            _print_plan(plan, verbose=verbose)
        if is_applied := not (dry_run or plan.is_blocked):
            _confirm_pruning(plan, yes=yes or force)
            with output.bar("Applying"):
                plan = config.apply(client, wanted, plan, force=force, message=message)
    output.print_json(plan) if as_json else _print_outcome(plan, is_applied=is_applied)
    _raise_obstacle(plan, is_applied=is_applied)
    if detailed_exit_code and plan.pending:
        click.get_current_context().exit(_CHANGES_PENDING)


@contextmanager
def _placed_once(as_json: bool) -> Iterator[None]:
    """A config's faults start with their file and line, which a list of problems would show again."""
    try:
        yield
    except ConfigInvalid as error:
        error.problems = tuple(problem if as_json else replace(problem, line=None) for problem in error.problems)
        raise


def _confirm_pruning(plan: Plan, *, yes: bool) -> None:
    if names := ", ".join(repr(step.name) for step in plan.datasets if step.action == "delete"):
        output.confirm(f"Delete {names} for good, with all versions and files?", yes=yes)


def _raise_obstacle(plan: Plan, *, is_applied: bool) -> None:
    for step in plan.steps:
        if obstacle := step.obstacle:
            message = f"Stopped at {step.name!r}: {obstacle.message}"
            if not is_applied:
                names = ", ".join(repr(other.name) for other in plan.steps if other.obstacle)
                message = f"{names} cannot be applied ({obstacle.code}), so nothing was changed."
            raise error_from_json(obstacle.status, {"code": obstacle.code, "message": message})


def _print_plan(plan: Plan, *, verbose: bool) -> None:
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
        if step.layout not in (None, "plain"):
            yield "layout", step.layout
        yield from wording.mapping(step.mapping)


def _readable(value: object) -> str:
    """A text, an agent's skills, or JSON such as a schema."""
    if isinstance(value, list):
        return "\n".join(" · ".join(as_text(part) for part in skill.values() if part) for skill in value)
    return as_text(value) if value else ""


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


def _print_outcome(plan: Plan, *, is_applied: bool) -> None:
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
