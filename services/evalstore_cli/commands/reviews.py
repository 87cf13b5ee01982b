"""The commands that give verdicts on trials, compare evaluators with them, and confirm logged replies."""

from collections.abc import Iterator, Sequence
from typing import Any

import click

from evalstore._internal.readable import call_text
from evalstore.client import Client, SelectionOptions
from evalstore.errors import Conflict
from evalstore.models.examples import Example, ExampleContent, ToolCall
from evalstore.models.reviews import Agreement, Concordance, LoggedReply, Reference, ReviewStep, verdict_mark
from evalstore.models.trials import Trial
from evalstore_cli import output, wording
from evalstore_cli.examples import content_fields, find_example, heading
from evalstore_cli.options import connect, json_option, limit_options, message_option, selection_options
from evalstore_cli.runs import figure
from evalstore_cli.tables import Column, note_the_rest, print_fields, print_table

_VERDICTS = {"pass": 1.0, "half": 0.5, "fail": 0.0}
_INTO: dict[str, Reference] = {
    "accepted": "acceptedResponses",
    "expected": "expectedResponse",
    "calls": "expectedToolCalls",
}
_FIXES: dict[Reference, str] = {
    "acceptedResponses": "accept the response too",
    "expectedResponse": "replace the expected response",
    "expectedToolCalls": "expect these tool calls",
}

_evaluator_option = click.option("-e", "--evaluator", metavar="NAME", help="Only this one of the run's evaluators.")
_if_version_option = click.option(
    "--if-version", type=click.IntRange(0), metavar="N", help="Refuse if the example has changed since this version."
)


@click.group("reviews")
def reviews_command() -> None:
    """Give verdicts on trials, see how well the evaluators agree with them, and correct references."""


@reviews_command.command("start")
@click.argument("run")
@click.option(
    "-e", "--evaluator", metavar="NAME", help="By default the run's first judge, or else its first evaluator."
)
@selection_options
@json_option
def start(run: str, evaluator: str | None, selection: SelectionOptions, as_json: bool) -> None:
    """Go through RUN's trials in random order. Each score is hidden until you have given your verdict.

    With --json, or with no terminal, print the next trial that you have not reviewed.
    """
    client = connect()
    step = client.next_review(run, evaluator, **selection)
    if as_json:
        output.print_json(step)
        return
    while step.trial:
        _print_trial(step, step.trial)
        if not output.can_ask():
            command = wording.command_line("reviews", "add", step.trial.id, step.evaluator.name, "pass")
            output.note(f"To give a verdict: {command}")
            return
        answer = _ask("Verdict", [*_VERDICTS, "skip", "quit"])
        if answer in _VERDICTS:
            _give_verdict(client, run, step, step.trial, _VERDICTS[answer])
        if answer == "quit" or not step.next_unreviewed:
            break
        step = client.next_review(run, evaluator, trial=step.next_unreviewed, **selection)
    _print_agreement(client.agreement(run, step.evaluator.name, limit=0))


@reviews_command.command("add")
@click.argument("trial")
@click.argument("evaluator")
@click.argument("verdict")
@click.option("--note", help="Why.")
@json_option
def add(trial: str, evaluator: str, verdict: str, note: str | None, as_json: bool) -> None:
    """Give your VERDICT on a TRIAL: pass, half, fail, or a number from 0 to 1. The score stays as it is."""
    try:
        value = _VERDICTS[verdict] if verdict in _VERDICTS else float(verdict)
    except ValueError:
        raise click.UsageError(f"{verdict!r} is not pass, half, fail, or a number from 0 to 1.") from None
    review = connect().review_trial(trial, evaluator, value, note)
    if as_json:
        output.print_json(review)
    else:
        output.say(f"Saved {figure(review.value)}. {evaluator} gave {figure(review.score) or 'no score'}.")


@reviews_command.command("remove")
@click.argument("trial")
@click.argument("evaluator")
@click.option("--reviewer", metavar="NAME", help="For admins: whose verdict. By default, your own.")
@json_option
def remove(trial: str, evaluator: str, reviewer: str | None, as_json: bool) -> None:
    """Withdraw a verdict on a TRIAL."""
    connect().delete_review(trial, evaluator, reviewer=reviewer)
    output.print_json({"trialId": trial, "evaluator": evaluator}) if as_json else output.say(
        "The verdict is withdrawn."
    )


@reviews_command.command("list")
@click.argument("run")
@_evaluator_option
@limit_options(on_terminal=50)
@json_option
def list_reviews(run: str, evaluator: str | None, limit: int | None, as_json: bool) -> None:
    """List people's verdicts on RUN's trials, beside the scores."""
    found = connect().list_reviews(run, evaluator, limit=limit)
    if as_json:
        output.print_json(found)
        return
    columns = [
        *(Column("#", "dim", is_number=True), Column("evaluator"), Column("score", is_number=True)),
        *(Column("verdict", "bold", is_number=True), Column("by"), Column("note", stretch=1)),
        Column("trial", "dim", is_optional=True),
    ]
    rows = [
        (r.sequence_number, r.evaluator, figure(r.score), figure(r.value), r.reviewer, r.reason, str(r.trial_id))
        for r in found
    ]
    print_table(columns, rows)
    note_the_rest(found, "review") if found.total else output.note("Nobody has reviewed this run.")


@reviews_command.command("agreement")
@click.argument("run")
@_evaluator_option
@click.option("--pass-mark", type=click.FloatRange(0, 1), metavar="X", help="The least value that counts as a pass.")
@click.option("-n", "--limit", type=click.IntRange(0), default=20, metavar="N", help="List this many disagreements.")
@json_option
def agreement(run: str, evaluator: str | None, pass_mark: float | None, limit: int, as_json: bool) -> None:
    """Show how well RUN's evaluators agree with people, and where they do not."""
    found = connect().agreement(run, evaluator, pass_mark=pass_mark, limit=limit)
    output.print_json(found) if as_json else _print_agreement(found)


@reviews_command.command("accept")
@click.argument("trial")
@click.option(
    "--into",
    type=click.Choice(list(_INTO)),
    default="accepted",
    help="Add it to the accepted responses, which is the default, or replace the expected response or tool calls.",
)
@_if_version_option
@message_option
@json_option
def accept(trial: str, into: str, as_json: bool, **options: Any) -> None:
    """Make a TRIAL's answer a right answer of its example."""
    _print_saved(connect().accept_answer(trial, _INTO[into], **options), as_json)


@reviews_command.command("logged")
@click.argument("dataset")
@limit_options(on_terminal=50)
@json_option
def logged(dataset: str, limit: int | None, as_json: bool) -> None:
    """List DATASET's examples from logs whose replies nobody has confirmed."""
    found = connect().list_logged_replies(dataset, limit=limit)
    if as_json:
        output.print_json(found)
        return
    columns = [Column("#", "dim", is_number=True), Column("prompt", stretch=1), Column("logged reply", stretch=1)]
    rows = [
        (each.example.sequence_number, each.example.prompt, "(failed)" if each.failed else _reply_text(each))
        for each in found
    ]
    print_table(columns, rows)
    note_the_rest(found, "example") if found.total else output.note("No logged reply awaits confirmation.")


@reviews_command.command("confirm")
@click.argument("dataset")
@click.argument("example", required=False)
@click.option("--expected", metavar="TEXT", help="The right answer, if the logged reply is not.")
@click.option("--tool-calls/--no-tool-calls", default=None, help="Expect the logged calls. By default, if no text is.")
@_if_version_option
@message_option
@json_option
def confirm(dataset: str, example: str | None, expected: str | None, as_json: bool, **options: Any) -> None:
    """Make an EXAMPLE's logged reply its reference. Without one, go through all that await it."""
    client = connect()
    if example:
        found = find_example(client, client.get_dataset(dataset), example)
        _print_saved(client.confirm_reply(found, expected, **options), as_json)
    elif expected or as_json or options["if_version"] is not None or not output.can_ask():
        raise click.UsageError("Name the example. `evalstore reviews logged` lists them.")
    else:
        _confirm_each(client, dataset, options)


def _ask(question: str, answers: Sequence[str], default: str | None = None) -> str:
    """An answer's first letter will do."""
    by_start = {answer[0]: answer for answer in answers} | {answer: answer for answer in answers}
    listed = ", ".join(f"[{answer[0]}]{answer[1:]}" for answer in answers)
    choice = click.Choice(list(by_start), case_sensitive=False)
    return by_start[click.prompt(f"{question}: {listed}", default, type=choice, show_choices=False, err=True)]


def _give_verdict(client: Client, run: str, step: ReviewStep, trial: Trial, value: float) -> None:
    name, mark = step.evaluator.name, verdict_mark(step.evaluator.kind)
    note = click.prompt("Note", default="", show_default=False, err=True)
    score = client.review_trial(trial, name, value, note).score
    agrees = score is None or (score >= mark) == (value >= mark)
    output.say(f"{name} gave {figure(score) or 'no score'}.", "" if agrees else "yellow")
    if scored := client.next_review(run, name, trial=trial).trial:
        print_fields([("reason", scored.score_reasons.get(name))], indent=2)
    if not agrees and value >= mark and step.into:
        fixes = {_FIXES[reference]: reference for reference in step.into}
        if fix := fixes.get(_ask("Correct the example", [*fixes, "no"], default="no")):
            try:
                _print_saved(client.accept_answer(trial, fix), as_json=False)
            except Conflict as refusal:
                output.warn(refusal.message)
    output.say()


def _confirm_each(client: Client, dataset: str, options: dict[str, Any]) -> None:
    after = 0
    while waiting := client.list_logged_replies(dataset, after=after, limit=1):
        reply, after = waiting[0], waiting[0].example.sequence_number or 0
        output.say(heading(f"Example {after}", f"{waiting.total:,} to go"))
        said = "failed call" if reply.failed else "logged reply"
        print_fields([*content_fields(reply.example), (said, _reply_text(reply) or "(none)")], indent=2)
        is_usable = not reply.failed and _reply_text(reply)
        answer = _ask("The reply", [*(["confirm"] if is_usable else []), "write the right one", "skip", "quit"])
        if answer == "quit":
            return
        if answer != "skip":
            text = None if answer == "confirm" else click.prompt("Expected response", err=True)
            try:
                options["if_version"] = reply.example.version
                client.confirm_reply(reply.example, text, **options)
            except Conflict as refusal:
                output.warn(refusal.message)
        output.say()
    output.note("That was the last logged reply.")


def _print_trial(step: ReviewStep, trial: Trial) -> None:
    output.say(heading(f"Example {trial.sequence_number}", f"{step.reviewed:,} of {step.total:,} reviewed"))
    example = Example(**{name: value for name, value in trial if name in ExampleContent.model_fields})
    print_fields([("rubric", step.evaluator.rubric), *content_fields(example), *_answers_in(trial)], indent=2)


def _answers_in(trial: Trial) -> Iterator[tuple[str, str | None]]:
    yield "response", trial.response
    yield "calls", _calls_text(trial.tool_calls)
    for number, later in enumerate(trial.follow_up_answers, 2):
        yield f"response {number}", later.response
        yield f"calls {number}", _calls_text(later.tool_calls)


def _calls_text(calls: Sequence[ToolCall]) -> str:
    return "\n".join(call_text(dict(call)) for call in calls)


def _reply_text(reply: LoggedReply) -> str:
    return "\n".join(filter(None, [_calls_text(reply.tool_calls), reply.response]))


def _print_saved(example: Example, as_json: bool) -> None:
    if as_json:
        output.print_json(example)
    else:
        output.say(f"Example {example.sequence_number} has this answer, as of version {example.version}.")


def _print_agreement(agreements: Sequence[Agreement]) -> None:
    for each in agreements:
        if not each.trials:
            output.say(f"{each.evaluator}: no trial has both its score and people's verdict.", "dim")
            continue
        output.say(heading(each.evaluator, _concordance_text(each)))
        people = {f"with {name}": one for name, one in each.reviewers.items()} if len(each.reviewers) > 1 else {}
        if each.between_people:
            people["between people"] = each.between_people
        counts = [
            (
                "too lenient",
                f"passed {each.too_lenient:,} of the {each.too_lenient + each.both_fail:,} that people failed",
            ),
            (
                "too strict",
                f"failed {each.too_strict:,} of the {each.too_strict + each.both_pass:,} that people passed",
            ),
        ]
        print_fields([*counts, *((label, _concordance_text(one)) for label, one in people.items())], indent=2)
        columns = [
            *(Column("#", "dim", is_number=True), Column("response", stretch=2), Column("score", is_number=True)),
            *(Column("people", stretch=2), Column("trial", "dim", is_optional=True)),
        ]
        rows = [
            (
                *(trial.sequence_number, trial.response, figure(trial.score)),
                "; ".join(f"{r.reviewer} {r.value:g}" + (f": {r.reason}" if r.reason else "") for r in trial.reviews),
                str(trial.trial_id),
            )
            for trial in each.disagreements
        ]
        print_table(columns, rows)


def _concordance_text(found: Concordance) -> str:
    agreed = f"{found.agreement or 0:.0%} agreement on {wording.counted(found.trials, 'trial')}"
    if found.kappa is None:
        return f"{agreed}, and no kappa while all verdicts are the same"
    return f"{agreed}, kappa {found.kappa:.2f} ({found.low:.2f} to {found.high:.2f})"
