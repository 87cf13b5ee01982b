"""The list of commands. Each is imported only when it runs, so that `--help` is quick."""

import gc
import io
import os
import sys
from importlib import import_module
from typing import Any

import click

from evalstore._internal import patches
from evalstore.errors import EvalstoreError
from evalstore_cli.exits import Exit

# Under each heading: a command, its module in `evalstore_cli.commands`, and what it does.
COMMANDS = {
    "Datasets": {
        "import": ("imports", "Import a file, or a folder of eval.yaml files."),
        "export": ("imports", "Write a dataset as CSV, JSON, xlsx, Parquet or a bundle."),
        "list": ("datasets", "List the datasets."),
        "show": ("datasets", "Show a dataset's examples, or one example."),
        "copy": ("datasets", "Copy a dataset, such as a bundled one, with its files."),
        "groups": ("datasets", "Count the examples by split, tag or a metadata field."),
        "check": ("datasets", "Find duplicates, conflicts, leaked answers and overlap."),
        "schema": ("schemas", "Show or set the JSON Schemas that examples must meet."),
        "generate": ("generations", "Have an agent draft examples."),
        "generations": ("generations", "List the generations, and dismiss a failed one."),
        "review": ("generations", "Accept or reject a generation's drafts."),
        "edit": ("editing", "Rename or describe a dataset."),
        "tag": ("editing", "Add and remove tags on many examples."),
        "delete-examples": ("editing", "Delete many examples."),
        "delete": ("datasets", "Delete a dataset or an example."),
        "config": ("config", "Plan, apply and pull datasets that are kept in Git."),
    },
    "Evaluation": {
        "run": ("evaluating", "Test an agent or a function on a dataset, and gate a CI job."),
        "runs": ("runs", "List, compare, import, export and accept runs."),
        "reviews": ("reviews", "Give verdicts on trials, check the judges, and fix references."),
        "health": ("health", "Find wrong references and flaky examples, from a dataset's runs."),
        "mcp": ("mcp", "Let a coding assistant read datasets and runs, and add examples."),
    },
    "Files": {
        "attach": ("files", "Attach a file to an example."),
        "download": ("files", "Download an example's file."),
        "detach": ("files", "Remove an example's file."),
    },
    "History": {
        "log": ("history", "List a dataset's versions, or an example's changes."),
        "diff": ("history", "Show what changed between two versions."),
        "release": ("history", "Name a version for good, or list the releases."),
        "restore": ("history", "Bring back an earlier version."),
    },
    "Server": {
        "up": ("server", "Run evalstore and its servers on this machine."),
        "env": ("admin", "Print the address and token as shell exports."),
        "serve": ("server", "Run one of evalstore's processes."),
        "doctor": ("admin", "Check the connections, the bucket and the quotas."),
        "agents": ("admin", "List, add and remove agents."),
        "projects": ("access", "List, add and remove projects."),
        "tokens": ("access", "List, add and revoke tokens."),
        "audit": ("access", "List who did what."),
        "dead-letters": ("admin", "List and replay the queue commands that kept failing."),
    },
}
_MODULES = {name: module for section in COMMANDS.values() for name, (module, _) in section.items()}
_OBJECTS_BETWEEN_COLLECTIONS = 50_000


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        module = import_module(f"evalstore_cli.commands.{_MODULES[cmd_name]}")
        command: click.Command = getattr(module, f"{cmd_name.replace('-', '_')}_command")
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # --json belongs to each command, but is often typed before it.
        is_early = args[:1] == ["--json"] and len(args) > 1
        return super().parse_args(ctx, [*args[1:], "--json"] if is_early else args)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in _MODULES and not ctx.resilient_parsing:
            from evalstore._internal.text import near_miss

            close = near_miss(args[0], _MODULES, cutoff=0.6)
            ctx.fail(f"There is no command {args[0]!r}." + (f" Did you mean {close!r}?" if close else ""))
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _MODULES))
        for heading, section in COMMANDS.items():
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(width), summary) for name, (_, summary) in section.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            try:
                return super().invoke(ctx)
            finally:
                sys.stdout.flush()
        except (KeyboardInterrupt, click.Abort):
            click.echo(err=True)
            ctx.exit(Exit.INTERRUPTED)
        except BrokenPipeError:
            _abandon_output()
            ctx.exit(Exit.BROKEN_PIPE)
        except (EvalstoreError, OSError) as error:
            from evalstore_cli.failures import report

            _abandon_output()
            ctx.exit(report(ctx, error))


def _abandon_output() -> None:
    """Python flushes once more as it exits, and would complain again of a closed pipe or a full disk."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _show_version(ctx: click.Context, _: click.Parameter, is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import distributions

        # The command comes with either of two distributions.
        installed = [*distributions(name="evalstore"), *distributions(name="evalstore-client")][0]
        click.echo(f"evalstore {installed.version}")
        ctx.exit()


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.option(
    "--version",
    is_flag=True,
    expose_value=False,
    is_eager=True,
    callback=_show_version,
    help="Show the version and exit.",
)
@click.option("--project", metavar="NAME", help="By default EVALSTORE_PROJECT, or else the token's own.")
def evalstore(project: str | None) -> None:
    """Keep the datasets that you evaluate AI agents with.

    Commands call the server at EVALSTORE_URL with EVALSTORE_TOKEN, or else the one that `evalstore up` runs.
    """
    click.get_current_context().meta["project"] = project


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # A command is mostly imports, whose objects the collector would walk again and again, and once more at exit.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    patches.shorten_imports()
    try:
        evalstore(prog_name="evalstore")
    finally:
        gc.freeze()
