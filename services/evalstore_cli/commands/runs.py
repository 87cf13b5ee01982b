"""The commands that start, gate and show runs."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any, Literal, TypeVar

import click
from pydantic import ValidationError
from rich.text import Text

from evalstore.client import Client, SelectionOptions
from evalstore.models.evaluators import BUILT_IN_KINDS, JUDGE, RUBRICS, Evaluator
from evalstore.models.runs import ANY_EVALUATOR, Comparison, Difference, Gates, Run, RunStatus, ScoreSummary
from evalstore.models.trials import MOST_REPEATS, Trial
from evalstore_cli import output, wording
from evalstore_cli.exits import Exit
from evalstore_cli.options import connect, json_option, limit_options, selection_options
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

_EPILOG = f"The evaluators are {', '.join(BUILT_IN_KINDS)}. With --judge, also {', '.join(RUBRICS)}."

Command = TypeVar("Command", bound=Callable[..., None])

Floors = Mapping[str, float]
"""The least mean for each evaluator. The one under "*" is for all that have none of their own."""

_MOST_SHOWN = 5
_SCORES = [
    Column("evaluator", "bold"),
    *(Column(name, is_number=True) for name in ("mean", "scored", "skipped", "errors")),
    *(Column(name, is_number=True, is_optional=True) for name in ("95% interval", "pass@k", "pass^k")),
]
_DIFFERENCES = [
    Column("evaluator", "bold"),
    *(Column(name, is_number=True) for name in ("pairs", "before", "after", "change", "90% interval", "p")),
    Column("verdict", "red", is_optional=True),
]
_NUMBER, _PROMPT = Column("#", "dim", is_number=True), Column("prompt", stretch=2)


def _parse_floors(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> Floors:
    floors: dict[str, float] = {}
    for text in given:
        evaluator, _equals, number = text.rpartition("=")
        try:
            floor = float(number)
        except ValueError:
            floor = math.nan
        if not 0 <= floor <= 1:
            raise click.BadParameter(f"{text!r} needs a number from 0 to 1, such as 0.8 or rouge=0.8.")
        name = evaluator or ANY_EVALUATOR
        floors[name] = max(floor, floors.get(name, 0))
    return floors


def _parse_labels(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    labels: dict[str, str] = {}
    for text in given:
        key, _equals, value = text.partition("=")
        if not key or not value:
            raise click.BadParameter(f"{text!r} needs a key and a value, such as model=small.")
        if labels.setdefault(key, value) != value:
            raise click.BadParameter(f"{key!r} is given two values.")
    return labels


def _only_once(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> str | None:
    if len(given) > 1:
        example = '{"name": "second", "kind": "llm_judge", "judgeAgent": "NAME"}'
        raise click.BadParameter(f"Give it once. For another judge, define an evaluator: -e '{example}'.")
    return given[0] if given else None


def _evaluator(text: str, option: str) -> Evaluator:
    try:
        return Evaluator.model_validate(json.loads(text) if text.lstrip().startswith("{") else text)
    except ValidationError as error:
        fault = error.errors()[0]
        cause = " ".join([*map(str, fault["loc"]), fault["msg"].removeprefix("Value error, ")])
        raise click.BadParameter(f"{cause}.", param_hint=option) from None
    except ValueError as error:
        raise click.BadParameter(f"The definition is not valid JSON: {error}.", param_hint=option) from None


def _evaluators_of(given: Sequence[str], judge: str | None, rubrics: Sequence[str], floors: Floors) -> list[Evaluator]:
    """Those that -e gives, and those that the other options call for. Each rubric is an evaluator of its own."""
    by_name = [_evaluator(text, "--evaluator") for text in given]
    if rubrics:
        by_name = [each for each in by_name if each != _evaluator(JUDGE, "--rubric")]
    for number, rubric in enumerate(rubrics, 1):
        definition = {"name": JUDGE if number == 1 else f"{JUDGE}_{number}", "kind": JUDGE, "rubric": rubric}
        by_name.append(_evaluator(json.dumps(definition), "--rubric"))
    named = {ANY_EVALUATOR, *(each.name for each in by_name)}
    by_name += [_evaluator(name, "--fail-under") for name in floors if name not in named]
    if judge and not any(each.may_ask_judge for each in by_name):
        by_name.append(_evaluator(JUDGE, "--judge"))
    return by_name


def _evaluator_options(command: Command) -> Command:
    judge_help = "The registered agent that scores for llm_judge and the shipped rubrics."
    for option in (
        click.option("--rubric", "rubrics", multiple=True, help="What the judge is to look for. Repeat it for more."),
        click.option("--judge", multiple=True, callback=_only_once, metavar="NAME", help=judge_help),
        click.option(
            "-e", "--evaluator", "named", multiple=True, metavar="NAME", help="A name, or JSON. Repeat it for more."
        ),
    ):
        command = option(command)
    return command


@click.command("run", epilog=_EPILOG)
@click.argument("dataset")
@click.option("--agent", metavar="NAME", required=True, help="The registered agent to test.")
@_evaluator_options
@click.option("--repeats", type=click.IntRange(1, MOST_REPEATS), metavar="K", help="Trials for each example.")
@click.option("--shuffle-choices", is_flag=True, help="Give each trial its example's choices in another order.")
@click.option("--seed", type=click.IntRange(0), metavar="N", help="Decides those orders. By default, 0.")
@click.option(
    "--baseline", metavar="RUN", help="By default, the latest run like this one that passed on the base branch."
)
@click.option("--base-branch", metavar="NAME", help="Whose runs supply the baseline. By default, main or master.")
@click.option(
    "--label",
    "labels",
    multiple=True,
    callback=_parse_labels,
    metavar="KEY=VALUE",
    help="Repeat it for more. branch and commit come from git or CI, unless given.",
)
@click.option("--concurrency", type=click.IntRange(1), metavar="N", help="The most trials at once. By default, 16.")
@click.option("--timeout", type=float, metavar="SECONDS", help="For each answer. By default, 180.")
@click.option(
    "--fail-under",
    "floors",
    multiple=True,
    callback=_parse_floors,
    metavar="[EVALUATOR=]X",
    help="Fail if that evaluator's mean, or any, is under X.",
)
@click.option("--fail-on-regression", is_flag=True, help="Fail if a score dropped significantly from the baseline.")
@click.option(
    "--max-errors",
    type=click.FloatRange(0, 1),
    default=Gates().max_errors,
    metavar="SHARE",
    help="Fail if a larger share of the trials was not measured. By default, 0.05.",
)
@selection_options
@json_option
def run_command(
    dataset: str,
    agent: str,
    named: tuple[str, ...],
    judge: str | None,
    rubrics: tuple[str, ...],
    floors: Floors,
    fail_on_regression: bool,
    max_errors: float,
    selection: SelectionOptions,
    as_json: bool,
    **options: Any,
) -> None:
    """Send DATASET's examples to an agent, and score its responses. Ctrl-C cancels.

    With no evaluator named, they follow from the examples. It exits with 8 if a gate fails, or if too little was
    measured or compared to tell.
    """
    options["gates"] = Gates(fail_under=floors, fail_on_regression=fail_on_regression, max_errors=max_errors)
    options |= {"evaluators": _evaluators_of(named, judge, rubrics, floors) or None, "judge_agent": judge}
    given = {name: value for name, value in options.items() if value is not None}
    client = connect()
    _see_through(client, client.start_run(dataset, agent, **given, **selection), as_json)


def _see_through(client: Client, run: Run, as_json: bool) -> None:
    """Wait for the run, show it, and exit as its gates say."""
    for warning in run.warnings:
        output.warn(warning)
    shown = run.warnings
    try:
        run, ending = _follow(client, run), Exit.FAILED
    except KeyboardInterrupt:
        run, ending = client.cancel_run(run), Exit.INTERRUPTED

    output.print_json(run) if as_json else _print_run(client, run, shown)
    if not run.status.is_complete:
        raise SystemExit(ending)
    if run.gate_failures:
        if as_json:
            _print_gate_failures(run)
        raise SystemExit(Exit.ATTENTION)


def _follow(client: Client, run: Run) -> Run:
    with output.bar("Waiting for a worker") as update:

        def show(state: Run) -> None:
            if state.status is not RunStatus.QUEUED:
                done = state.succeeded + state.failed
                failed = f", {state.failed:,} failed" if state.failed else ""
                update(f"{done:,} of {state.total:,} trials{failed}", done, state.total)

        return client.wait_for_run(run, progress=show)


@click.group("runs", invoke_without_command=True)
@json_option
@click.pass_context
def runs_command(ctx: click.Context, as_json: bool) -> None:
    """Look into the runs that `evalstore run` made."""
    if ctx.invoked_subcommand is None:
        ctx.invoke(list_runs, as_json=as_json)


@runs_command.command("list")
@click.argument("dataset", required=False)
@click.option("--agent", metavar="NAME", help="Only this agent's.")
@click.option("--alerts", is_flag=True, help="Only those with an open alert.")
@limit_options(on_terminal=20)
@json_option
def list_runs(dataset: str | None, agent: str | None, alerts: bool, limit: int | None, as_json: bool) -> None:
    """List runs, latest first. This is the default."""
    found = connect().list_runs(dataset, agent=agent, has_alert=alerts or None, limit=limit)
    if as_json:
        output.print_json(found)
        return
    rows = [
        (
            *(str(run.id), run.target_agent, run.status),
            ", ".join(f"{name} {_figure(score.mean) or '-'}" for name, score in run.scores.items()),
            "regressed" if run.has_open_alert else ("accepted" if run.accepted_at else "closed") if run.alert else None,
            *(run.total, run.created_at),
        )
        for run in found
    ]
    print_table(_COLUMNS, rows)
    note_the_rest(found, "run") if found.total else output.note("There are no such runs.")


@runs_command.command("show")
@click.argument("run")
@json_option
def show_run(run: str, as_json: bool) -> None:
    """Show a run's scores, beside its baseline's."""
    client = connect()
    found = client.get_run(run)
    output.print_json(found) if as_json else _print_run(client, found)


@runs_command.command("trials")
@click.argument("run")
@click.option("--failed", is_flag=True, help="Only the trials that failed.")
@limit_options(on_terminal=50)
@json_option
def list_trials(run: str, failed: bool, limit: int | None, as_json: bool) -> None:
    """List a run's responses and their scores."""
    client = connect()
    trials = client.list_trials(run, status="failed" if failed else None, limit=limit)
    if as_json:
        output.print_json(trials)
    else:
        _print_trials(client.get_run(run), trials)
        note_the_rest(trials, "trial")


@runs_command.command("compare")
@click.argument("run")
@click.argument("baseline", required=False)
@click.option("-n", "--limit", type=click.IntRange(0), default=20, metavar="N", help="List this many. By default, 20.")
@json_option
def compare_runs(run: str, baseline: str | None, limit: int, as_json: bool) -> None:
    """Compare RUN with its baseline or another run, and list the examples that dropped the most."""
    comparison = connect().compare_runs(run, baseline, limit=limit)
    output.print_json(comparison) if as_json else _print_comparison(comparison)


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


@runs_command.command("retry")
@click.argument("run")
@json_option
def retry_run(run: str, as_json: bool) -> None:
    """Run again only what RUN did not measure, and apply its gates again."""
    client = connect()
    _see_through(client, client.retry_run(run), as_json)


@runs_command.command("rescore", epilog=_EPILOG)
@click.argument("run")
@_evaluator_options
@json_option
def rescore_run(run: str, named: tuple[str, ...], judge: str | None, rubrics: tuple[str, ...], as_json: bool) -> None:
    """Score RUN's stored responses with further evaluators. Its agent is not called."""
    if not (evaluators := _evaluators_of(named, judge, rubrics, {})):
        raise click.UsageError("Name an evaluator to add, such as -e number.")
    client = connect()
    _see_through(client, client.rescore_run(run, evaluators, judge_agent=judge), as_json)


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


def _print_gate_failures(run: Run) -> None:
    for failure in run.gate_failures:
        output.note(Text.assemble(("Failed: ", "bold red"), failure))


def _figure(score: float | None) -> str | None:
    return None if score is None else f"{score:.3f}"


def _score_row(name: str, score: ScoreSummary) -> tuple[str | int | None, ...]:
    interval = None if score.mean is None else f"{_figure(score.low)} to {_figure(score.high)}"
    counts = (score.scored, score.skipped, score.errors)
    return name, _figure(score.mean), *counts, interval, _figure(score.pass_at_k), _figure(score.pass_hat_k)


def _print_expense(run: Run) -> None:
    facts = []
    if run.usage:
        facts.append(f"{run.usage.input_tokens:,} tokens in and {run.usage.output_tokens:,} out")
    if run.cost is not None:
        facts.append(f"${run.cost:,.4f} at list price")
    if run.latency_ms:
        facts.append(f"latency {run.latency_ms.p50:,.0f} ms (median) and {run.latency_ms.p95:,.0f} ms (p95)")
    if facts:
        output.note("; ".join(facts).capitalize() + ".")


def _print_run(client: Client, run: Run, warnings_shown: Sequence[str] = ()) -> None:
    counts = wording.tally(succeeded=run.succeeded, failed=run.failed) if run.succeeded + run.failed else "none ended"
    status = run.status.name.lower().replace("_", " ")
    trials = wording.counted(run.total, "trial")
    output.note(f"Run {run.id} of {run.target_agent} on version {run.version}: {status}. {trials}, {counts}.", "bold")
    if run.error:
        output.warn(run.error.message)
    if run.unmeasured:
        output.warn(f"Nothing was measured in {run.unmeasured:,} of {trials}. The means leave them out.")
    for warning in run.warnings:
        if warning not in warnings_shown:
            output.warn(warning)
    print_table(_SCORES, [_score_row(name, score) for name, score in run.scores.items()])
    _print_expense(run)
    for trial in client.list_trials(run, status="failed", limit=_MOST_SHOWN) if run.failed else ():
        output.warn(f"#{trial.sequence_number}: {_fault(trial)}")
    if run.failed > _MOST_SHOWN or any(score.errors > run.failed for score in run.scores.values()):
        output.note(f"To see every error: {wording.command_line('runs', 'trials', run.id)}")
    if run.status.has_ended and (run.error or any(score.errors for score in run.scores.values())):
        output.note(f"To run again what was not measured: {wording.command_line('runs', 'retry', run.id)}")
    if run.status.is_complete:
        _print_baseline(run)
    _print_gate_failures(run)


def _print_comparison(comparison: Comparison) -> None:
    _print_differences(comparison.differences)
    rows = [
        (
            example.sequence_number,
            example.prompt,
            ", ".join(
                f"{name} {example.baseline_scores[name]:.3g} → {now:.3g}" for name, now in example.scores.items()
            ),
        )
        for example in comparison.worse_examples
    ]
    if rows:
        output.say()
        print_table([_NUMBER, _PROMPT, Column("got worse", stretch=3)], rows)


def _print_trials(run: Run, trials: Sequence[Trial]) -> None:
    scores = [Column(name, is_number=True) for name in run.evaluators]
    last = [
        Column("error", "yellow", stretch=3, is_optional=True),
        Column("note", "dim", is_optional=True),
        Column("ms", "dim", is_number=True, is_optional=True),
        Column("repeat", "dim", is_number=True, is_optional=True),
    ]
    rows = [
        (
            *(trial.sequence_number, trial.prompt, trial.response, *map(_figure, trial.scores.values())),
            *(_fault(trial), _note(trial), None if trial.latency_ms is None else round(trial.latency_ms)),
            trial.repeat if run.repeats > 1 else None,
        )
        for trial in trials
    ]
    print_table([_NUMBER, _PROMPT, Column("response", stretch=2), *scores, *last], rows)


def _print_baseline(run: Run) -> None:
    if run.baseline:
        output.note()
        output.note(f"Against the baseline {run.baseline}:", "bold")
        _print_differences(run.differences)
    else:
        output.note("It has no baseline.")
    if run.accepted_by:
        output.note(f"Accepted as the new baseline by {run.accepted_by}.")
        return
    if run.alert:
        output.note(f"To see what got worse: {wording.command_line('runs', 'compare', run.id)}")
    if not run.may_be_baseline and any(score.scored for score in run.scores.values()):
        output.note(f"To make it the baseline: {wording.command_line('runs', 'accept', run.id)}")


def _print_differences(differences: Mapping[str, Difference]) -> None:
    if not differences:
        output.warn("No example is unchanged and scored in both runs, so nothing was compared.")
    rows = [
        (
            *(name, d.pairs, _figure(d.baseline_mean), _figure(d.mean), f"{d.difference:+.3f}"),
            *(f"{d.low:+.3f} to {d.high:+.3f}", f"{d.p_value:.2g}", "regressed" if d.regressed else None),
        )
        for name, d in differences.items()
    ]
    print_table(_DIFFERENCES, rows)


def _note(trial: Trial) -> str | None:
    notes = {"not measured": not trial.measured, "cut off": trial.cut_off, "refused": trial.refused}
    return ", ".join(note for note, applies in notes.items() if applies) or None


def _fault(trial: Trial) -> str:
    return " ".join(error.message for error in (trial.error, *trial.score_errors.values()) if error)
