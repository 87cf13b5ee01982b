"""How a run, its trials and a comparison are shown."""

from collections.abc import Mapping, Sequence
from string import ascii_uppercase
from typing import get_args

from rich.text import Text

from evalstore._internal import safe_text
from evalstore._internal.readable import call_text
from evalstore.client import Client
from evalstore.dataset import name_of
from evalstore.models.results import Answer, ChangeInScores, Estimate, ExampleDiff, RunGroup, Trend
from evalstore.models.runs import Comparison, Difference, Run, ScoreSummary
from evalstore.models.trials import Trial
from evalstore_cli import output, wording
from evalstore_cli.examples import as_text, word_diff
from evalstore_cli.tables import Column, print_fields, print_table

_MOST_SHOWN = 5
_MOST_GROUPS = 20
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


def print_gate_failures(run: Run) -> None:
    for failure in run.gate_failures:
        output.note(Text.assemble(("Failed: ", "bold red"), failure))


def figure(score: float | None) -> str | None:
    return None if score is None else f"{score:.3f}"


def _interval(score: ScoreSummary | Estimate) -> str | None:
    return None if score.mean is None else f"{figure(score.low)} to {figure(score.high)}"


def _score_row(name: str, score: ScoreSummary) -> tuple[str | int | None, ...]:
    counts = (score.scored, score.skipped, score.errors)
    return name, figure(score.mean), *counts, _interval(score), figure(score.pass_at_k), figure(score.pass_hat_k)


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


def _print_verdict(run: Run) -> None:
    output.note(
        f"Run {run.id} of {run.target_agent} on version {run.version}: {run.status}. Its trials are held out.", "bold"
    )
    if run.error:
        output.warn(f"{run.error.message} ({run.error.code})")
    rows = [
        (name, figure(score.mean), figure(run.differences[name].baseline_mean) if name in run.differences else None)
        for name, score in run.scores.items()
    ]
    print_table([*_SCORES[:2], Column("baseline", is_number=True, is_optional=True)], rows)
    print_gate_failures(run)


def print_json_of(client: Client, run: Run, by: Sequence[str]) -> None:
    """With fields to break it down by, the run also has `groups` for each."""
    if by and not run.withheld:
        groups = {field: client.list_run_groups(run, field) for field in by}
        output.print_json(run.model_dump(mode="json") | {"groups": groups})
    else:
        output.print_json(run)


def print_run(client: Client, run: Run, by: Sequence[str] = ()) -> None:
    if run.withheld:
        _print_verdict(run)
        return
    counts = wording.tally(succeeded=run.succeeded, failed=run.failed) if run.succeeded + run.failed else "none ended"
    status = run.status.name.lower().replace("_", " ")
    trials = wording.counted(run.total, "trial")
    output.note(f"Run {run.id} of {run.target_agent} on version {run.version}: {status}. {trials}, {counts}.", "bold")
    if run.error:
        output.warn(run.error.message)
    if run.unmeasured:
        output.warn(f"Nothing was measured in {run.unmeasured:,} of {trials}. The means leave them out.")
    for warning in run.warnings:
        output.warn(warning)
    print_table(_SCORES, [_score_row(name, score) for name, score in run.scores.items()])
    _print_expense(run)
    for trial in client.list_trials(run, status="failed", limit=_MOST_SHOWN) if run.failed else ():
        output.warn(f"#{trial.sequence_number}: {_fault(trial)}")
    if run.failed > _MOST_SHOWN or any(score.errors > run.failed for score in run.scores.values()):
        output.note(f"To see every error: {wording.command_line('runs', 'trials', run.id)}")
    if run.status.has_ended and (run.error or any(score.errors for score in run.scores.values())):
        how = f"add --resume {run.id}" if run.external else wording.command_line("runs", "retry", run.id)
        output.note(f"To run again what was not measured: {how}")
    for field in by:
        output.note()
        groups = client.list_run_groups(run, field, limit=_MOST_GROUPS)
        print_groups(field, groups)
        if groups.total > len(groups):
            everything = wording.command_line("runs", "groups", run.id, "--by", field, "--all")
            output.note(f"The worst {len(groups)} of {groups.total:,} groups. To see all: {everything}")
    if run.status.is_complete:
        _print_baseline(run)
    print_gate_failures(run)


def print_comparison(comparison: Comparison) -> None:
    _print_differences(comparison.differences)
    if comparison.edited:
        output.note(
            f"Not compared, since they were edited in between: {wording.counted(comparison.edited, 'example')}."
        )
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


def print_groups(field: str, groups: Sequence[RunGroup]) -> None:
    columns = [Column(safe_text.one_line(field), "bold", stretch=1), Column("examples", "dim", is_number=True)]
    for name in groups[0].scores if groups else ():
        columns += [Column(name, is_number=True), Column(f"{name} 95%", "dim", is_number=True, is_optional=True)]
    rows = [
        (
            *("(none)" if group.value is None else name_of(group.value), group.count),
            *(cell for score in group.scores.values() for cell in (figure(score.mean), _interval(score))),
        )
        for group in groups
    ]
    print_table(columns, rows)


def print_side_by_side(runs: Sequence[Run], examples: Sequence[ExampleDiff]) -> None:
    """The first run is the baseline. Each other answer is shown as its difference from the baseline's."""
    names = list(dict.fromkeys(name for run in runs for name in run.evaluators))
    columns = [
        Column("run", "bold"),
        Column("id", "dim"),
        Column("agent", stretch=1),
        Column("commit", is_optional=True),
    ]
    rows = [
        (
            *(letter, str(run.id), run.target_agent, run.labels.get("commit", "")[:7]),
            *(figure(run.scores[name].mean) if name in run.scores else None for name in names),
        )
        for letter, run in zip(ascii_uppercase, runs, strict=False)
    ]
    print_table([*columns, *(Column(name, is_number=True) for name in names)], rows)
    for example in examples:
        output.say()
        output.say(Text.assemble((f"#{example.sequence_number}", "bold"), "  ", safe_text.one_line(example.prompt)))
        fields: list[tuple[str, str | Text | None]] = [("expected", example.expected_response)]
        before = _said(example.answers[0])
        for letter, answer in zip(ascii_uppercase, example.answers, strict=False):
            if answer:
                notes = [f"{name} {score:.3g}" for name, score in answer.scores.items() if score is not None]
                notes += [change for change in get_args(ChangeInScores) if getattr(answer, change)]
                text = word_diff(before, _said(answer), in_colour=output.in_colour())
                fields.append((letter, Text.assemble(text, (f"  ({', '.join(notes) or 'no score'})", "dim"))))
        print_fields(fields, indent=2)


def _said(answer: Answer | None) -> str:
    if answer is None:
        return ""
    calls = (f"Calls {call_text(dict(call))}" for call in answer.tool_calls)
    return "\n".join(filter(None, [answer.response, *calls, answer.error]))


def print_trend(trend: Trend, dataset: str) -> None:
    narrowing = [f"only {name} {safe_text.excerpt(as_text(value), 80)}" for name, value in trend.selection.items()]
    narrowing += [f"branch {trend.branch}"] if trend.branch else []
    output.note(", ".join([f"{trend.target_agent} on {dataset}", *narrowing]), "bold")
    columns = [
        Column("completed"),
        Column("run", "dim"),
        Column("version", is_number=True),
        Column("commit", is_optional=True),
    ]
    columns += [*(Column(name, is_number=True) for name in trend.evaluators), Column("alert", "red", is_optional=True)]
    rows = [
        (
            *(point.completed_at, str(point.run_id), point.version, point.commit and point.commit[:7]),
            *(figure(point.means.get(name)) for name in trend.evaluators),
            "regressed" if point.regressed else None,
        )
        for point in trend.points
    ]
    print_table(columns, rows)


def print_trials(run: Run, trials: Sequence[Trial]) -> None:
    scores = [Column(name, is_number=True) for name in run.evaluators]
    last = [
        Column("error", "yellow", stretch=3, is_optional=True),
        Column("note", "dim", is_optional=True),
        Column("ms", "dim", is_number=True, is_optional=True),
        Column("repeat", "dim", is_number=True, is_optional=True),
    ]
    rows = [
        (
            *(trial.sequence_number, trial.prompt, trial.response, *map(figure, trial.scores.values())),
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
    if not run.may_be_baseline and run.succeeded and any(score.scored for score in run.scores.values()):
        output.note(f"To make it the baseline: {wording.command_line('runs', 'accept', run.id)}")


def _print_differences(differences: Mapping[str, Difference]) -> None:
    if not differences:
        output.warn("No example is unchanged and scored in both runs, so nothing was compared.")
    rows = [
        (
            *(name, d.pairs, figure(d.baseline_mean), figure(d.mean), f"{d.difference:+.3f}"),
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
