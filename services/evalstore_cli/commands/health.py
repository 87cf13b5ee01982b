"""The command that shows what a dataset's runs say about its examples."""

from collections.abc import Sequence

import click

from evalstore.models.health import ExampleScores, HealthFinding, HealthKind, HealthSummary
from evalstore_cli import output, wording
from evalstore_cli.examples import find_example, heading
from evalstore_cli.options import connect, json_option, limit_options
from evalstore_cli.runs import figure
from evalstore_cli.tables import Column, note_the_rest, print_fields, print_table

_KIND = click.Choice([kind.value for kind in HealthKind])
_NAMES = {
    HealthKind.SUSPECT_REFERENCE: "suspect reference",
    HealthKind.ALWAYS_FAILS: "always fails",
    HealthKind.FLAKY: "flaky",
}


@click.command("health")
@click.argument("dataset")
@click.argument("example", required=False)
@click.option("--kind", type=_KIND, help="Only the findings of this kind.")
@click.option("-e", "--evaluator", metavar="NAME", help="Whose score tells a pass from a failure.")
@click.option("--dismissed", is_flag=True, help="List the findings that were dismissed.")
@click.option("--dismiss", type=_KIND, help="Leave this finding of EXAMPLE's out, until the example changes.")
@click.option("--reopen", type=_KIND, help="List this finding of EXAMPLE's again.")
@limit_options(on_terminal=20)
@json_option
def health_command(
    dataset: str,
    example: str | None,
    kind: str | None,
    evaluator: str | None,
    dismissed: bool,
    dismiss: str | None,
    reopen: str | None,
    limit: int | None,
    as_json: bool,
) -> None:
    """List DATASET's suspect references, and its examples that always fail or are flaky, from its latest runs.

    With an EXAMPLE, show its scores over time.
    """
    if (dismiss and reopen) or ((dismiss or reopen) and not example):
        raise click.UsageError("Give an EXAMPLE, and either --dismiss or --reopen.")
    if example and (kind or evaluator or dismissed):
        raise click.UsageError("--kind, --evaluator and --dismissed are for the list of findings. Leave EXAMPLE out.")
    client = connect()
    info = client.get_dataset(dataset)
    if not example:
        findings = client.health(info, kind=kind, evaluator=evaluator, dismissed=dismissed, limit=limit)
        if as_json:
            output.print_json(findings)
            return
        _print_findings(findings)
        note_the_rest(findings, "finding")
        output.note(_summary_text(client.health_summary(info, evaluator=evaluator)), "")
    elif changed := dismiss or reopen:
        found = find_example(client, info, example)
        (client.dismiss_finding if dismiss else client.reopen_finding)(found, changed)
        result = {"exampleId": found.id, "kind": changed, "dismissed": bool(dismiss)}
        output.print_json(result) if as_json else output.say(f"The finding is {'dismissed' if dismiss else 'open'}.")
    else:
        scores = client.example_scores(find_example(client, info, example), limit=limit)
        output.print_json(scores) if as_json else _print_scores(scores)
        note_the_rest(scores, "run") if scores.total else output.note("No run has tried this example.")


def _print_findings(findings: Sequence[HealthFinding]) -> None:
    for finding in findings:
        output.say(heading(f"Example {finding.sequence_number}: {_NAMES[finding.kind]}", finding.detail))
        fields = [("prompt", finding.prompt), ("reference", finding.reference)]
        for answer in finding.answers:
            fields.append(("passed" if answer.passed else "failed", f"{answer.text}  ({', '.join(answer.agents)})"))
        print_fields(fields, indent=2)
        first = finding.answers[0]
        if finding.kind is HealthKind.SUSPECT_REFERENCE and first.into:
            into = "calls" if "expectedToolCalls" in first.into else "expected"
            fix = wording.command_line("reviews", "accept", first.trial_id, "--into", into)
            output.say(f"  If the agents are right: {fix}", "dim")
        output.say()


def _summary_text(summary: HealthSummary) -> str:
    if not summary.runs:
        return "The dataset has no ended run yet. Run two or more agents on it."
    found = ", ".join(f"{_NAMES[kind]} {count:,}" for kind, count in summary.findings.items())
    runs, agents = wording.counted(len(summary.runs), "run"), wording.counted(len(summary.agents), "agent")
    return f"From {runs} of {agents}: {found}" + (f", dismissed {summary.dismissed:,}." if summary.dismissed else ".")


def _print_scores(history: Sequence[ExampleScores]) -> None:
    columns = [
        *(Column("started", "dim"), Column("agent", "bold", stretch=1), Column("scores", stretch=2)),
        *(Column("note", "yellow", is_optional=True), Column("commit", "dim", is_optional=True)),
        Column("run", "dim", is_optional=True),
    ]
    rows = [
        (
            *(each.created_at, each.target_agent),
            ", ".join(f"{name} {figure(score) or '-'}" for name, score in each.scores.items()),
            *("before a change" if each.outdated else None, each.labels.get("commit", "")[:7], str(each.run_id)),
        )
        for each in history
    ]
    print_table(columns, rows)
