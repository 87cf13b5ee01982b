"""The commands that start a run or take one up again, wait for it, and exit as its gates say."""

import json
import math
import pkgutil
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from evalstore.client import Client, RunFailed, SelectionOptions
from evalstore.models.evaluators import BUILT_IN_KINDS, JUDGE, RUBRICS, Evaluator, evaluator_of
from evalstore.models.runs import ANY_EVALUATOR, Gates, Run, RunStatus
from evalstore.models.trials import MOST_REPEATS
from evalstore_cli import output
from evalstore_cli.exits import Exit
from evalstore_cli.options import connect, json_option, selection_options, version_option
from evalstore_cli.runs import print_gate_failures, print_json_of, print_run

if TYPE_CHECKING:
    from evalstore import Evaluation

_EPILOG = f"The evaluators are {', '.join(BUILT_IN_KINDS)}. With --judge, also {', '.join(RUBRICS)}."

Command = TypeVar("Command", bound=Callable[..., None])

Floors = Mapping[str, float]
"""The least mean for each evaluator. The one under "*" is for all that have none of their own."""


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


def _parse_shard(_: click.Context, __: click.Parameter, given: str | None) -> tuple[int, int] | None:
    if given is None:
        return None
    number, _slash, count = given.partition("/")
    if not (number.isdecimal() and count.isdecimal() and 1 <= int(number) <= int(count)):
        raise click.BadParameter(f"{given!r} needs a part from 1 and how many there are, such as 2/4.")
    return int(number) - 1, int(count)


def _only_once(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> str | None:
    if len(given) > 1:
        example = '{"name": "second", "kind": "llm_judge", "judgeAgent": "NAME"}'
        raise click.BadParameter(f"Give it once. For another judge, define an evaluator: -e '{example}'.")
    return given[0] if given else None


def _evaluator(text: str, option: str) -> Evaluator:
    try:
        return evaluator_of(json.loads(text) if text.lstrip().startswith("{") else text)
    except json.JSONDecodeError as error:
        raise click.BadParameter(f"The definition is not valid JSON: {error}.", param_hint=option) from None
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint=option) from None


def _imported(name: str, option: str) -> Callable[..., Any]:
    """The module is looked for in the working directory too, as `python -m` does."""
    if ":" not in name:
        raise click.BadParameter(f"{name!r} needs a module and a function, such as agent:answer.", param_hint=option)
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.insert(0, here)
    module, _, attribute = name.partition(":")
    try:
        function: Callable[..., Any] = pkgutil.resolve_name(
            f"{module.removesuffix('.py').replace('/', '.')}:{attribute}"
        )
    except (ImportError, AttributeError, ValueError) as error:
        raise click.BadParameter(f"{name} cannot be imported: {error}.", param_hint=option) from None
    return function


def _evaluators_of(
    given: Sequence[str], judge: str | None, rubrics: Sequence[str], floors: Iterable[str]
) -> list[Evaluator]:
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
            "-e",
            "--evaluator",
            "named",
            multiple=True,
            metavar="NAME",
            help="A name, JSON, or with --function a scorer as MODULE:NAME. Repeat it for more.",
        ),
    ):
        command = option(command)
    return command


def _gate_options(command: Command) -> Command:
    options = [
        click.option(
            "--baseline", metavar="RUN", help="By default, the latest run like this one that passed on the base branch."
        ),
        click.option(
            "--base-branch", metavar="NAME", help="Whose runs supply the baseline. By default, main or master."
        ),
        click.option(
            "--label",
            "labels",
            multiple=True,
            callback=_parse_labels,
            metavar="KEY=VALUE",
            help="Repeat it for more. branch and commit come from git or CI, unless given.",
        ),
        click.option(
            "--fail-under",
            "floors",
            multiple=True,
            callback=_parse_floors,
            metavar="[EVALUATOR=]X",
            help="Fail if that evaluator's mean, or any, is under X.",
        ),
        click.option(
            "--fail-on-regression", is_flag=True, help="Fail if a score dropped significantly from the baseline."
        ),
        click.option(
            "--max-errors",
            type=click.FloatRange(0, 1),
            default=Gates().max_errors,
            metavar="SHARE",
            help="Fail if a larger share of the trials was not measured. By default, 0.05.",
        ),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def report_options(command: Command) -> Command:
    file = click.Path(dir_okay=False, writable=True, path_type=Path)
    command = click.option("--junit", type=file, metavar="FILE", help="Write the gates as JUnit XML.")(command)
    return click.option("--summary", type=file, metavar="FILE", help="Write a summary in Markdown.")(command)


by_option = click.option(
    "--by",
    multiple=True,
    metavar="FIELD",
    help="Break the scores down by tag, split or a metadata path, worst first. Repeat it for more.",
)


def write_reports(evaluation: "Evaluation", summary: Path | None, junit: Path | None) -> None:
    for path, render in ((summary, evaluation.to_markdown), (junit, evaluation.to_junit)):
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(render(), encoding="utf-8")


@click.command("run", epilog=_EPILOG)
@click.argument("dataset")
@click.option("--agent", metavar="NAME", help="The registered agent to test, or a name for the function.")
@click.option("--function", metavar="MODULE:NAME", help="A Python function to test, which runs in this process.")
@click.option("--resume", metavar="RUN", help="With --function, do what this run lacks.")
@click.option("--run-key", metavar="KEY", help="With --function, commands that have the same key fill one run.")
@click.option("--shard", callback=_parse_shard, metavar="I/N", help="With --run-key, do one of N parts, from 1.")
@_evaluator_options
@click.option("--repeats", type=click.IntRange(1, MOST_REPEATS), metavar="K", help="Trials for each example.")
@click.option("--shuffle-choices", is_flag=True, help="Give each trial its example's choices in another order.")
@click.option("--seed", type=click.IntRange(0), metavar="N", help="Decides those orders. By default, 0.")
@_gate_options
@click.option("--concurrency", type=click.IntRange(1), metavar="N", help="The most trials at once. By default, 16.")
@click.option("--timeout", type=float, metavar="SECONDS", help="For each answer. By default, 180.")
@selection_options
@by_option
@report_options
@json_option
def run_command(
    dataset: str,
    agent: str | None,
    function: str | None,
    named: tuple[str, ...],
    judge: str | None,
    rubrics: tuple[str, ...],
    floors: Floors,
    fail_on_regression: bool,
    max_errors: float,
    selection: SelectionOptions,
    by: tuple[str, ...],
    summary: Path | None,
    junit: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Send DATASET's examples to an agent or a function, and score its responses.

    With no evaluator named, they follow from the examples. It exits with 8 if a gate fails, or if too little was
    measured or compared to tell. With --function, DATASET may be a file, and then no server is needed.
    """
    options["judge_agent"] = judge
    options["gates"] = Gates(fail_under=floors, fail_on_regression=fail_on_regression, max_errors=max_errors)
    given: dict[str, Any] = {
        name: value for name, value in (options | selection).items() if value is not None and value != ()
    }
    scorers = [text for text in named if ":" in text and not text.lstrip().startswith("{")]
    if not function:
        if not agent or scorers or given.keys() & {"resume", "run_key", "shard"}:
            raise click.UsageError("Give --agent, or --function, which a scorer, --resume and --shard also need.")
        client = connect()
        run = client.start_run(
            dataset, agent, evaluators=_evaluators_of(named, judge, rubrics, floors) or None, **given
        )
        _conclude(client, *_wait(client, run, summary, junit), as_json, summary, junit, by)
        return
    if "shard" in given and not given.keys() & {"resume", "run_key"}:
        raise click.UsageError("--shard needs --run-key, by which the shards find their run.")

    from evalstore.evaluation.runner import definitions_of

    # What the user's code prints must not mix with a table or JSON that another program reads.
    with redirect_stdout(sys.stderr):
        tested, functions = _imported(function, "--function"), [_imported(text, "--evaluator") for text in scorers]
        other_floors = [name for name in floors if name not in definitions_of(functions)[1]]
        evaluators: list[Any] = [
            *_evaluators_of([t for t in named if t not in scorers], judge, rubrics, other_floors),
            *functions,
        ]
        if Path(dataset).suffix and Path(dataset).is_file():
            if by:
                raise click.UsageError(f"--by needs a stored dataset, and {dataset} is a file.")
            evaluation = _evaluate_file(dataset, tested, evaluators, given)
        else:
            client = connect()
            evaluation = client.evaluate(dataset, tested, evaluators, agent_name=agent, summary=False, **given)
    if not (stored := evaluation.run):
        write_reports(evaluation, summary, junit)
        facts = {"scores": evaluation.scores, "gateFailures": evaluation.gate_failures, "warnings": evaluation.warnings}
        output.print_json(facts) if as_json else click.echo(str(evaluation))
        raise SystemExit(Exit.ATTENTION if evaluation.gate_failures else 0)
    if stored.status.has_ended:
        _conclude(client, stored, Exit.FAILED, as_json, summary, junit, by)
    else:
        output.print_json(stored) if as_json else output.note(f"This shard of {stored.id} is done. The last one gates.")


def _evaluate_file(path: str, tested: Callable[..., Any], evaluators: list[Any], given: dict[str, Any]) -> "Evaluation":
    from evalstore import evaluate, load

    if needing := given.keys() & {"resume", "run_key", "baseline", "base_branch", "version"}:
        raise click.UsageError(f"--{min(needing).replace('_', '-')} needs a stored dataset, and {path} is a file.")
    examples = load(path).select(**{name: given[name] for name in given.keys() & SelectionOptions.__annotations__})
    kept = given.keys() & {"repeats", "shuffle_choices", "seed", "concurrency", "timeout", "gates"}
    return evaluate(examples, tested, evaluators, summary=False, **{name: given[name] for name in kept})


def _wait(client: Client, run: Run, summary: Path | None = None, junit: Path | None = None) -> tuple[Run, Exit]:
    """The run once it has ended, and the exit code if it did not complete. Ctrl-C cancels it."""
    try:
        return _follow(client, run), Exit.FAILED
    except KeyboardInterrupt:
        return run if run.withheld else client.cancel_run(run), Exit.INTERRUPTED
    except RunFailed:
        if summary or junit:
            write_reports(client.get_evaluation(run), summary, junit)
        raise


def _conclude(
    client: Client,
    run: Run,
    ending: Exit,
    as_json: bool,
    summary: Path | None = None,
    junit: Path | None = None,
    by: Sequence[str] = (),
) -> None:
    print_json_of(client, run, by) if as_json else print_run(client, run, by)
    if summary or junit:
        write_reports(client.get_evaluation(run), summary, junit)
    if not run.status.is_complete:
        raise SystemExit(ending)
    if run.gate_failures:
        if as_json:
            print_gate_failures(run)
        raise SystemExit(Exit.ATTENTION)


def _follow(client: Client, run: Run) -> Run:
    with output.bar("Waiting for a worker") as update:

        def show(state: Run) -> None:
            if state.withheld:
                update(state.status.capitalize(), 0, None)
            elif state.status is not RunStatus.QUEUED:
                done = state.succeeded + state.failed
                failed = f", {state.failed:,} failed" if state.failed else ""
                update(f"{done:,} of {state.total:,} trials{failed}", done, state.total)

        return client.wait_for_run(run, progress=show)


@click.command("rerun")
@click.argument("run")
@version_option
@click.option(
    "--label", "labels", multiple=True, callback=_parse_labels, metavar="KEY=VALUE", help="Add or replace a label."
)
@by_option
@report_options
@json_option
def rerun(
    run: str, by: tuple[str, ...], summary: Path | None, junit: Path | None, as_json: bool, **options: Any
) -> None:
    """Start a new run like RUN, by default on the latest version. It exits with 8 if a gate fails."""
    client = connect()
    _conclude(client, *_wait(client, client.rerun(run, **options), summary, junit), as_json, summary, junit, by)


@click.command("retry")
@click.argument("run")
@json_option
def retry_run(run: str, as_json: bool) -> None:
    """Run again only what RUN did not measure, and apply its gates again."""
    client = connect()
    if client.get_run(run).external:
        raise click.UsageError(f"Its trials ran in your own process, so repeat that command with --resume {run}.")
    _conclude(client, *_wait(client, client.retry_run(run)), as_json)


@click.command("rescore", epilog=_EPILOG)
@click.argument("run")
@_evaluator_options
@json_option
def rescore_run(run: str, named: tuple[str, ...], judge: str | None, rubrics: tuple[str, ...], as_json: bool) -> None:
    """Score RUN's stored responses with further evaluators. Its agent is not called."""
    if not (evaluators := _evaluators_of(named, judge, rubrics, {})):
        raise click.UsageError("Name an evaluator to add, such as -e number.")
    client = connect()
    _conclude(client, *_wait(client, client.rescore_run(run, evaluators, judge_agent=judge)), as_json)


@click.command("import")
@click.argument("log", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--agent", "agent_name", metavar="NAME", help="By default, the log's task and model.")
@click.option("--score", "scores", multiple=True, metavar="NAME", help="Keep only this score. Repeat it for more.")
@_gate_options
@report_options
@json_option
def import_run(
    log: Path,
    floors: Floors,
    fail_on_regression: bool,
    max_errors: float,
    summary: Path | None,
    junit: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Store an Inspect LOG (.eval or .json) of a stored dataset as a run. It exits with 8 if a gate fails."""
    client = connect()
    gates = Gates(fail_under=floors, fail_on_regression=fail_on_regression, max_errors=max_errors)
    run = client.get_run(str(client.import_run(log, gates=gates, **options).id))
    _conclude(client, run, Exit.FAILED, as_json, summary, junit)
