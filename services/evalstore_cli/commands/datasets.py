"""The commands that list, show, copy, delete and check datasets."""

from itertools import groupby
from typing import Literal

import click
from pydantic.alias_generators import to_snake

from evalstore._internal import safe_text
from evalstore.client import Client, Listing, SelectionOptions
from evalstore.errors import Conflict
from evalstore.models.datasets import DatasetInfo
from evalstore.models.examples import Example
from evalstore.models.history import PurgeReport
from evalstore.models.insights import Finding, FindingKind
from evalstore_cli import output, wording
from evalstore_cli.examples import (
    HOW_TO_NAME,
    as_text,
    content_fields,
    find_example,
    find_example_id,
    heading,
    label,
    print_examples,
)
from evalstore_cli.exits import Exit
from evalstore_cli.options import (
    connect,
    json_option,
    limit_options,
    message_option,
    selection_options,
    version_option,
    yes_option,
)
from evalstore_cli.tables import Column, note_the_rest, print_fields, print_table

_COLUMNS = [
    Column("name", "bold", stretch=100),
    Column("examples", is_number=True),
    Column("version", is_number=True),
    Column("updated", "dim", is_optional=True),
    Column("files", is_number=True, is_optional=True),
    Column("description", stretch=1, is_optional=True),
]

_BAR_WIDTH = 24

_MOST_NUMBERS = 3


@click.command("list")
@click.option("--search", help="Text in the name or the description.")
@json_option
def list_command(search: str | None, as_json: bool) -> None:
    """List the bundled datasets, and then your own by name."""
    datasets = sorted(connect().list_datasets(search=search), key=lambda d: "" if d.bundled else d.name.casefold())
    if as_json:
        output.print_json(datasets)
    elif not datasets:
        output.note("No dataset matches.")
    else:
        print_table(
            _COLUMNS,
            [
                (
                    dataset.name,
                    dataset.example_count,
                    dataset.version,
                    dataset.updated_at,
                    wording.size(dataset.artifact_bytes) if dataset.artifact_bytes else None,
                    dataset.description,
                )
                for dataset in datasets
            ],
        )
        if not search and all(dataset.bundled for dataset in datasets):
            output.note("These are bundled, and read-only. For one of your own, try `evalstore import FILE`.")


@click.command("show", epilog=HOW_TO_NAME)
@click.argument("dataset")
@click.argument("example", required=False)
@selection_options
@click.option(
    "--sort", metavar="FIELD", help="Such as prompt, updatedAt or metadata.level. With - before it, descending."
)
@click.option("--column", "columns", multiple=True, metavar="PATH", help="Also show this metadata field. Repeatable.")
@limit_options(on_terminal=20)
@json_option
def show_command(
    dataset: str,
    example: str | None,
    selection: SelectionOptions,
    sort: str | None,
    columns: tuple[str, ...],
    limit: int | None,
    as_json: bool,
) -> None:
    """Show DATASET's examples, or the whole of one EXAMPLE."""
    if example is not None and selection.keys() - {"version"}:
        raise click.UsageError("Name an example or select some, but not both.")
    client = connect()
    info = client.get_dataset(dataset)
    if example is not None:
        found = find_example(client, info, example, selection.get("version"))
        output.print_json(found) if as_json else _print_example(info, found)
    else:
        examples = client.list_examples(info, sort=sort, limit=limit, **selection)
        output.print_json(examples) if as_json else _print_selection(info, examples, selection, columns)


def _print_selection(
    dataset: DatasetInfo, examples: Listing[Example], selection: SelectionOptions, columns: tuple[str, ...]
) -> None:
    if output.on_terminal():
        noun = "matching example" if selection.keys() - {"version"} else "example"
        output.say(heading(dataset.name, f"version {examples.version}, {wording.counted(examples.total, noun)}"))
        if dataset.description:
            output.say(safe_text.excerpt(dataset.description, 300))
        if examples:
            output.say()
    print_examples(examples, columns)
    note_the_rest(examples, "example")


def _print_example(dataset: DatasetInfo, example: Example) -> None:
    output.say(heading(f"{dataset.name} #{example.sequence_number}", str(example.id)))
    output.say()
    print_fields(content_fields(example))
    if example.metadata:
        output.say()
        output.say("metadata", "dim")
        print_fields([(key, as_text(value)) for key, value in example.metadata.items()], indent=2)
    if (source := example.source) and example.updated_at:
        origin = f" from {source.file}" if source.file else f" by {source.agent}" if source.agent else ""
        changed = f"last changed in version {example.version}, {wording.ago(example.updated_at)}"
        output.say()
        output.say(f"{source.kind.capitalize()}{origin}; {changed}.", "dim")


@click.command("copy")
@click.argument("dataset")
@click.argument("name")
@version_option
@click.option("--to-project", metavar="NAME", help="Put the copy in another project.")
@json_option
def copy_command(dataset: str, name: str, version: str | None, to_project: str | None, as_json: bool) -> None:
    """Create the dataset NAME with the examples and files of DATASET, but not its history."""
    client = connect()
    original = client.get_dataset(dataset)
    with output.bar("Copying"):
        copied = client.copy_dataset(original, name, version=version, to_project=to_project)
    if as_json:
        output.print_json(copied)
    else:
        output.say(f"Copied {wording.counted(copied.example_count, 'example')} from {original.name} to {copied.name}.")
    if missing := len(copied.missing_files):
        output.warn(f"The copy lacks {wording.counted(missing, 'file')}, destroyed since that version.")


@click.command("delete", epilog=HOW_TO_NAME)
@click.argument("dataset")
@click.argument("example", required=False)
@click.option("--purge", is_flag=True, help="Erase the example from all history and every copy too. For admins.")
@click.option("--force", is_flag=True, help="Delete a dataset although it has releases or runs.")
@message_option
@yes_option
@json_option
def delete_command(
    dataset: str, example: str | None, purge: bool, force: bool, message: str | None, yes: bool, as_json: bool
) -> None:
    """Delete DATASET with all its versions and files, or one EXAMPLE. It asks before what cannot be undone."""
    if purge and example is None:
        raise click.UsageError("--purge is for one example. A deleted dataset leaves no history.")
    client = connect()
    info = client.get_dataset(dataset)
    if example is None:
        result, sentence = _delete_dataset(client, info, force, yes)
    elif purge:
        result, sentence = _purge(client, info, example, message, yes)
    else:
        result, sentence = _delete_example(client, info, example, message, yes)
    if as_json:
        output.print_json(result)
        return
    output.say(sentence)
    for place in _places(result) if isinstance(result, PurgeReport) else ():
        output.say(f"  {place}")


def _delete_dataset(client: Client, dataset: DatasetInfo, force: bool, yes: bool) -> tuple[object, str]:
    if not force and (releases := client.list_releases(dataset, limit=10)):
        names = ", ".join(repr(release.name) for release in releases)
        raise Conflict(f"{dataset.name!r} has releases ({names}) that scores may refer to. --force deletes them too.")
    if not force and client.list_runs(dataset, limit=1):
        raise Conflict(f"{dataset.name!r} has runs, whose results would be lost. --force deletes them too.")
    files = f", {wording.size(dataset.artifact_bytes)} of files" if dataset.artifact_bytes else ""
    content = f"{wording.counted(dataset.example_count, 'example')}{files} and all its history"
    output.confirm(f"Delete {dataset.name!r}, with {content}?", yes=yes)
    with output.bar("Deleting"):
        client.delete_dataset(dataset, force=force, if_version=None if yes else dataset.version)
    return {"id": dataset.id, "name": dataset.name}, f"Deleted {dataset.name}."


def _delete_example(
    client: Client, dataset: DatasetInfo, name: str, message: str | None, yes: bool
) -> tuple[object, str]:
    example = find_example(client, dataset, name)
    if files := [repr(file.filename) for file in (example.input_artifact, example.expected_artifact) if file]:
        question = f"Delete example {label(example)}, and destroy {' and '.join(files)} unless a release holds it?"
        output.confirm(question, yes=yes)
    held_by = client.delete_example(example, message=message, if_version=example.version)
    sentence = f"Deleted {dataset.name} {label(example)} ({safe_text.excerpt(example.prompt, 50)})."
    if held_by:
        sentence += f" A file of it {wording.fate(held_by)}."
    return {"id": example.id, "heldByReleases": held_by}, sentence


def _purge(client: Client, dataset: DatasetInfo, name: str, message: str | None, yes: bool) -> tuple[object, str]:
    example_id = find_example_id(client, dataset, name)
    (entry,) = client.history(example_id, limit=1)
    example = entry.after or entry.before
    assert example
    prompt = safe_text.excerpt(example.prompt, 50)
    if not yes:
        output.note("The purge would reach:")
        for place in _places(client.purge_example(example_id, dry_run=True)):
            output.note(f"  {place}")
    output.confirm(f"Erase {label(example)} ({prompt!r}) from all history and every copy, for good?", yes=yes)
    return client.purge_example(example_id, message=message), f"Erased {label(example)} from:"


def _places(report: PurgeReport) -> list[str]:
    places = []
    for dataset in report.datasets:
        parts = [
            *(f"example {example_id}" for example_id in dataset.example_ids),
            *(f"release {name}" for name in dataset.releases),
            *_counts(run=len(dataset.runs), file=dataset.files),
        ]
        places.append(f"{dataset.name}: {', '.join(parts)}")
    return [*places, *_counts(draft=len(report.drafts)), *(f"dead letter {letter}" for letter in report.dead_letters)]


def _counts(**numbers: int) -> list[str]:
    return [wording.counted(number, noun) for noun, number in numbers.items() if number]


@click.command("groups")
@click.argument("dataset")
@click.option("--by", metavar="KEY", help="eval, variant, split, tag, or a dotted metadata path.")
@click.option("--field", metavar="PATH", help="In place of --by, a metadata path that has one of those four names.")
@click.option("--sort", type=click.Choice(["count", "-count"]), help="-count lists the largest first.")
@selection_options
@limit_options(on_terminal=50)
@json_option
def groups_command(
    dataset: str,
    by: str | None,
    field: str | None,
    sort: Literal["count", "-count"] | None,
    selection: SelectionOptions,
    limit: int | None,
    as_json: bool,
) -> None:
    """Count DATASET's examples for each value of a field."""
    if (by is None) == (field is None):
        raise click.UsageError("Give either --by or --field, such as --by split.")
    groups = connect().groups(dataset, by, field=field, sort=sort, limit=limit, **selection)
    if as_json:
        output.print_json(groups)
        return
    columns = [Column(by or field or "", stretch=1), Column("examples", is_number=True)]
    if output.on_terminal():
        most = max((group.count for group in groups), default=0)
        rows = [
            ("(none)" if g.value is None else g.name, g.count, "■" * max(1, round(_BAR_WIDTH * g.count / most)))
            for g in groups
        ]
        print_table([*columns, Column("", "cyan", is_optional=True)], rows)
    else:
        print_table(columns, [(group.name, group.count) for group in groups])
    if not groups.total:
        output.note("There are no examples to count.")
    note_the_rest(groups, "group")


@click.command("check")
@click.argument("dataset")
@click.option("--against", metavar="DATASET", help="Also report the examples that this other dataset has.")
@click.option("--against-version", metavar="VERSION", help="That dataset's version or release.")
@click.option("--kind", type=click.Choice([kind.value for kind in FindingKind]), help="Only the findings of this kind.")
@selection_options
@limit_options(on_terminal=50)
@json_option
def check_command(
    dataset: str,
    against: str | None,
    against_version: str | None,
    kind: FindingKind | None,
    selection: SelectionOptions,
    limit: int | None,
    as_json: bool,
) -> None:
    """Find what could make a score on DATASET misleading. It exits with 8 if there is any finding."""
    if against_version and not against:
        raise click.UsageError("--against-version needs --against.")
    with output.bar("Checking"):
        findings = connect().check(
            dataset, against=against, against_version=against_version, kind=kind, limit=limit, **selection
        )
    if as_json:
        output.print_json(findings)
    else:
        _print_findings(findings)
        if findings.total == len(findings):
            output.note(f"{wording.counted(findings.total, 'finding')}." if findings else "Nothing was found.")
        note_the_rest(findings, "finding")
    if findings.total:
        raise SystemExit(Exit.ATTENTION)


def _print_findings(findings: Listing[Finding]) -> None:
    if not output.on_terminal():
        rows = [(f.kind, ",".join(map(str, f.sequence_numbers)), f.detail) for f in findings]
        print_table([Column("kind"), Column("examples"), Column("detail")], rows)
        return
    for kind, group in groupby(findings, lambda finding: finding.kind):
        output.say(to_snake(kind).replace("_", " ").capitalize(), "bold yellow")
        print_fields([(_numbers(finding), finding.detail) for finding in group], indent=2)
        output.say()


def _numbers(finding: Finding) -> str:
    numbers = finding.sequence_numbers
    more = f" +{len(numbers) - _MOST_NUMBERS:,}" if len(numbers) > _MOST_NUMBERS else ""
    return " ".join(f"#{number}" for number in numbers[:_MOST_NUMBERS]) + more
