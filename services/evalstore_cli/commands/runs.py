"""The commands that list, show, compare and export runs."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any, Literal, get_args

import click

from evalstore.client import SelectionOptions
from evalstore.models.results import ChangeInScores
from evalstore.models.runs import RunStatus
from evalstore_cli import output
from evalstore_cli.commands.evaluating import (
    by_option,
    import_run,
    report_options,
    rerun,
    rescore_run,
    retry_run,
    write_reports,
)
from evalstore_cli.options import connect, json_option, limit_options, listing_group, selection_options
from evalstore_cli.runs import (
    figure,
    print_comparison,
    print_groups,
    print_json_of,
    print_run,
    print_side_by_side,
    print_trend,
    print_trials,
)
from evalstore_cli.tables import Column, note_the_rest, print_table

_COLUMNS = [
    Column("id", "dim"),
    Column("agent", "bold", stretch=1),
    Column("status"),
    Column("scores", stretch=2),
    Column("alert", "red", is_optional=True),
    Column("trials", is_number=True, is_optional=True),
    Column("started", "dim", is_optional=True),
]


runs_command = listing_group("runs", "Look into the runs that `evalstore run` made.")


@runs_command.command("list")
@click.argument("dataset", required=False)
@click.option("--agent", metavar="NAME", help="Only this agent's.")
@click.option("--alerts", is_flag=True, help="Only those with an open alert.")
@click.option("--status", type=click.Choice([status.value for status in RunStatus]), help="Only those in this state.")
@click.option("--branch", metavar="NAME", help="Only those with this label `branch`.")
@limit_options(on_terminal=20)
@json_option
def list_runs(dataset: str | None, alerts: bool, as_json: bool, **options: Any) -> None:
    """List runs, latest first. This is the default."""
    found = connect().list_runs(dataset, has_alert=alerts or None, **options)
    if as_json:
        output.print_json(found)
        return
    rows = [
        (
            *(str(run.id), run.target_agent, run.status),
            ", ".join(f"{name} {figure(score.mean) or '-'}" for name, score in run.scores.items()),
            "regressed" if run.has_open_alert else ("accepted" if run.accepted_at else "closed") if run.alert else None,
            *(None if run.withheld else run.total, run.created_at),
        )
        for run in found
    ]
    print_table(_COLUMNS, rows)
    note_the_rest(found, "run") if found.total else output.note("There are no such runs.")


@runs_command.command("show")
@click.argument("run")
@by_option
@report_options
@json_option
def show_run(run: str, by: tuple[str, ...], summary: Path | None, junit: Path | None, as_json: bool) -> None:
    """Show a run's scores, beside its baseline's."""
    client = connect()
    found = client.get_run(run)
    print_json_of(client, found, by) if as_json else print_run(client, found, by)
    if summary or junit:
        write_reports(client.get_evaluation(found), summary, junit)


@runs_command.command("trials")
@click.argument("run")
@click.option("--failed", is_flag=True, help="Only the trials that ended with an error, and not with an answer.")
@click.option("--passed/--not-passed", default=None, help="Only those whose scores all pass, or only the others.")
@click.option("--measured/--not-measured", default=None, help="Only those that lack no score, or only the others.")
@click.option("--error-code", metavar="CODE", help="Only those that met this error.")
@click.option("-e", "--evaluator", metavar="NAME", help="Whose score counts. By default all do, by their mean.")
@click.option("--min-score", type=click.FloatRange(0, 1), metavar="X", help="Only those with at least this score.")
@click.option("--max-score", type=click.FloatRange(0, 1), metavar="X", help="Only those with at most this score.")
@click.option("--sort", type=click.Choice(["score", "-score", "latency", "-latency"]), help="A minus is descending.")
@selection_options
@limit_options(on_terminal=50)
@json_option
def list_trials(
    run: str, failed: bool, selection: SelectionOptions, limit: int | None, as_json: bool, **options: Any
) -> None:
    """List a run's responses and their scores."""
    client = connect()
    trials = client.list_trials(run, status="failed" if failed else None, limit=limit, **selection, **options)
    if as_json:
        output.print_json(trials)
    else:
        print_trials(client.get_run(run), trials)
        note_the_rest(trials, "trial")


@runs_command.command("groups")
@click.argument("run")
@click.option("--by", required=True, metavar="FIELD", help="tag, split or a dotted metadata path.")
@click.option("-e", "--evaluator", metavar="NAME", help="Whose mean ranks the groups. By default, the mean of all.")
@selection_options
@limit_options(on_terminal=50)
@json_option
def list_groups(run: str, by: str, selection: SelectionOptions, as_json: bool, **options: Any) -> None:
    """Break a run's scores down by tag, split or metadata, worst first."""
    groups = connect().list_run_groups(run, by, **selection, **options)
    if as_json:
        output.print_json(groups)
    else:
        print_groups(by, groups)
        note_the_rest(groups, "group")


@runs_command.command("errors")
@click.argument("run")
@json_option
def list_errors(run: str, as_json: bool) -> None:
    """Count a run's trials by why they failed or lack a score."""
    errors = connect().list_run_errors(run)
    if as_json:
        output.print_json(errors)
        return
    columns = [Column("trials", is_number=True), Column("code", "bold"), Column("evaluator", is_optional=True)]
    rows = [
        (each.count, each.code, each.evaluator, "scored 0" if each.measured else "not measured", each.message)
        for each in errors
    ]
    print_table([*columns, Column("outcome"), Column("message", stretch=1)], rows)
    if not errors:
        output.note("No trial met an error.")


@runs_command.command("compare")
@click.argument("run")
@click.argument("baseline", required=False)
@click.option("-n", "--limit", type=click.IntRange(0), default=20, metavar="N", help="List this many. By default, 20.")
@json_option
def compare_runs(run: str, baseline: str | None, limit: int, as_json: bool) -> None:
    """Compare RUN with its baseline or another run, and list the examples that dropped the most."""
    comparison = connect().compare_runs(run, baseline, limit=limit)
    output.print_json(comparison) if as_json else print_comparison(comparison)


@runs_command.command("diff")
@click.argument("run")
@click.argument("also", metavar="[RUN]...", nargs=-1)
@click.option(
    "--baseline", metavar="RUN", help="What the runs are compared with. By default, the first one's baseline."
)
@click.option(
    "--only",
    "change",
    type=click.Choice(get_args(ChangeInScores)),
    help="The examples that got worse or better, most changed first, or those that were edited in between.",
)
@click.option("-e", "--evaluator", metavar="NAME", help="Whose scores count as worse or better. By default, any.")
@limit_options(on_terminal=20)
@json_option
def diff_runs(run: str, also: tuple[str, ...], baseline: str | None, as_json: bool, **options: Any) -> None:
    """Show the answers of a baseline and of one to four runs, example by example, with the words that differ."""
    client = connect()
    examples = client.diff_runs(run, baseline, also=also, **options)
    if as_json:
        output.print_json(examples)
        return
    runs = [client.get_run(each) for each in (run, *also)]
    print_side_by_side([client.get_run(baseline or str(runs[0].baseline)), *runs], examples)
    note_the_rest(examples, "example") if examples.total else output.note("There are no such examples.")


@runs_command.command("trends")
@click.argument("dataset", required=False)
@click.option("--agent", metavar="NAME", help="Only this agent's.")
@limit_options(on_terminal=5)
@json_option
def list_trends(dataset: str | None, as_json: bool, **options: Any) -> None:
    """Show how scores have moved over time, with dates and commits, for each series of two or more runs."""
    client = connect()
    trends = client.list_trends(dataset, **options)
    if as_json:
        output.print_json(trends)
        return
    for trend in trends:
        print_trend(trend, client.get_dataset(trend.dataset_id).name)
        output.note()
    note_the_rest(trends, "trend") if trends.total else output.note("No series has two completed runs yet.")


@runs_command.command("export")
@click.argument("run")
@click.option("-o", "--output", "path", metavar="FILE", default="-", help="By default, standard output.")
@click.option("--format", type=click.Choice(["csv", "jsonl"]), help="By default, told from FILE, or else csv.")
@click.option("--bom", is_flag=True, help="Start a CSV with the mark by which Excel recognises UTF-8.")
@click.option("--no-escape", is_flag=True, help="Put no apostrophe before CSV cells that look like formulas.")
@json_option
def export_trials(
    run: str, path: str, format: Literal["csv", "jsonl"] | None, bom: bool, no_escape: bool, as_json: bool
) -> None:
    """Write a run's results to a file."""
    to_stdout = path == "-"
    if to_stdout and as_json:
        raise click.UsageError("--json needs -o FILE. For the results as JSON, use --format jsonl.")
    with (
        output.stdout_file() if to_stdout else nullcontext(path) as target,
        output.transfer("Exporting", is_wanted=not to_stdout) as report,
    ):
        connect().export_trials(run, target, format=format, bom=bom, escape=not no_escape, progress=report)
    if not to_stdout:
        output.print_json({"path": path}) if as_json else output.note(f"Wrote the results to {path}.", "")


@runs_command.command("accept")
@click.argument("run")
@json_option
def accept_run(run: str, as_json: bool) -> None:
    """Make RUN the baseline of the next run like it, and close its alert."""
    accepted = connect().accept_run(run)
    output.print_json(accepted) if as_json else output.say(f"{accepted.id} is the new baseline.")


@runs_command.command("dismiss")
@click.argument("run")
@json_option
def dismiss_alert(run: str, as_json: bool) -> None:
    """Close RUN's alert, and leave the baseline as it is."""
    dismissed = connect().dismiss_alert(run)
    output.print_json(dismissed) if as_json else output.say(f"The alert of {dismissed.id} is closed.")


@runs_command.command("cancel")
@click.argument("run")
@json_option
def cancel_run(run: str, as_json: bool) -> None:
    """Stop a run, and keep the trials that have ended."""
    ended = connect().cancel_run(run)
    output.print_json(ended) if as_json else output.say(f"{ended.id} is {ended.status}.")


runs_command.add_command(import_run)
runs_command.add_command(rerun)
runs_command.add_command(retry_run)
runs_command.add_command(rescore_run)
