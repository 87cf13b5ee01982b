from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from evalstore import config
from evalstore.client import Client
from evalstore.config import ConfigInvalid, Plan
from evalstore.errors import Invalid, error_from_json
from evalstore_cli import output, progress, wording
from evalstore_cli.exits import Exit
from evalstore_cli.options import Action, json_option, yes_option
from evalstore_cli.plans import print_outcome, print_plan
from evalstore_cli.tables import Column, print_table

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


class _PlanningCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as error:
            # Its own exit code would tell a pipeline that changes are pending.
            error.exit_code = Exit.INVALID  # type: ignore[misc]
            raise


@click.group("config")
def command() -> None:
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


@command.command("plan", cls=_PlanningCommand)
@_planning_options
def plan(**options: Any) -> None:
    """Show what apply would do, and change nothing. PATH is a folder or a YAML file, by default this folder."""
    _reconcile(dry_run=True, **options)


@command.command("apply", cls=_PlanningCommand)
@_planning_options
@click.option("--dry-run", is_flag=True, help="The same as plan.")
@click.option("--message", help="A note to keep with each new version, such as a commit's id.")
@yes_option
def apply(**options: Any) -> None:
    """Make the server match the config. PATH is a folder or a YAML file, by default this folder.

    Nothing is written unless every file is valid and every dataset can be applied.
    """
    _reconcile(**options)


@command.command("pull")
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
        with Client(declarations.url) as client, progress.bar("Pulling"):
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
    with _placed_once(as_json), progress.bar("Reading the config"):
        wanted = config.read_config(manifest or path or Path(), url=url)
    with Client(wanted.url) as client:
        with progress.bar("Comparing"):
            plan = config.plan(client, wanted, prune=prune, force=force)
        if not as_json:
            print_plan(plan, verbose=verbose)
        if is_applied := not (dry_run or plan.is_blocked):
            _confirm_pruning(plan, yes=yes or force)
            with progress.bar("Applying"):
                plan = config.apply(client, wanted, plan, force=force, message=message)
    output.print_json(plan) if as_json else print_outcome(plan, is_applied=is_applied)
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
