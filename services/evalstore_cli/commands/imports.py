"""The commands that import and export files of examples."""

import sys
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, get_args

import click
from pydantic.alias_generators import to_camel, to_snake

from evalstore.client import Client, Progress, SelectionOptions, dataset_name_for
from evalstore.models.imports import (
    ExportFormat,
    ExportLayout,
    ImportFormat,
    ImportMode,
    ImportResult,
    LayoutName,
    Sides,
)
from evalstore_cli import output, wording
from evalstore_cli.examples import print_changes, print_examples
from evalstore_cli.options import connect, json_option, message_option, selection_options
from evalstore_cli.tables import print_fields

_PREVIEWED_CHANGES = 10
_TREE_OPTIONS = {"mode", "dry_run", "force", "message", "if_version"}

_TEXT_FORMATS = (None, "csv", "json", "jsonl")


def _paths_by_field(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, Any] | None:
    paths: dict[str, list[str]] = {}
    for pair in given:
        field, equals, path = pair.partition("=")
        if not (field and equals):
            raise click.BadParameter(f"{pair!r} is not FIELD=PATH, such as context=page.text.")
        paths.setdefault(to_camel(to_snake(field)), []).append(path)
    return {field: several if several[1:] else several[0] for field, several in paths.items()} or None


@click.command("import")
@click.argument("file", type=click.Path(path_type=Path, allow_dash=True, readable=False))
@click.option("-d", "--dataset", metavar="NAME", help="Created if there is none. By default, the file's name.")
@click.option("--mode", type=click.Choice(get_args(ImportMode)), help="By default, append.")
@click.option("--replace", is_flag=True, help="Short for --mode replace: make the dataset equal to the file.")
@click.option("--update", is_flag=True, help="Short for --mode update: edit just the examples in a corrected export.")
@click.option("--dry-run", is_flag=True, help="Show what would happen, and change nothing.")
@click.option("--force", is_flag=True, help="Go ahead with an import that was refused as unsafe.")
@message_option
@click.option(
    "--layout",
    type=click.Choice(get_args(LayoutName)),
    metavar="NAME",
    help="The tool or benchmark that the file is from, or plain. By default, told from the file.",
)
@click.option(
    "--map",
    metavar="FIELD=PATH",
    multiple=True,
    callback=_paths_by_field,
    help="Fill a field from a column or a dotted path. Give a field twice to join two.",
)
@click.option(
    "--choice-answer",
    type=click.Choice(["letter", "text", "index0", "index1"]),
    help="How the right choice is given. index1 counts from 1. By default, told from the answers.",
)
@click.option("--prompt-field", metavar="COLUMN", help="A name, a dotted path or, with --no-header, a number from 1.")
@click.option("--expected-field", metavar="COLUMN", help="The column of right answers, or '' for none.")
@click.option("--key-field", metavar="COLUMN", help="The column of your own ids, or '' for none.")
@click.option("--no-header", is_flag=True, help="The first row is data.")
@click.option("--format", type=click.Choice(get_args(ImportFormat)), help="By default, told from the file.")
@click.option("--charset", help="The encoding, if it is not UTF-8.")
@click.option("--sheet", help="The worksheet's name.")
@click.option(
    "--escape/--no-escape",
    default=None,
    help="Remove, or keep, the apostrophes that a CSV export puts before formulas. By default, told from the header.",
)
@click.option("--if-version", type=int, metavar="N", help="Refuse if the dataset has changed since this version.")
@json_option
def import_command(
    file: Path, dataset: str | None, no_header: bool, escape: bool | None, as_json: bool, **given: Any
) -> None:
    """Import FILE as one version. If any row is invalid, nothing changes.

    FILE is CSV, TSV, JSON, JSON Lines, YAML, xlsx, Parquet or a bundle; or - for standard input; or a folder of
    eval.yaml files. The files that its rows name are attached, if they are in FILE's folder or below it.
    """
    modes = {given["mode"], *(mode for mode in ("replace", "update") if given.pop(mode))} - {None}
    if len(modes) > 1:
        raise click.UsageError(f"Give one mode, not both {' and '.join(sorted(modes))}.")
    given["mode"] = next(iter(modes), None)
    options = {name: value for name, value in given.items() if value is not None and value is not False}
    options |= ({"header": False} if no_header else {}) | ({} if escape is None else {"escape": escape})
    is_stdin = str(file) == "-"
    if dataset is None and (is_stdin or file.is_fifo()):
        raise click.UsageError("A pipe has no name for the dataset, so give --dataset NAME.")

    if not is_stdin and file.is_dir():
        name = file.resolve().name if dataset is None else dataset
        result = _import_tree(connect(), file, name, options)
    else:
        name = dataset_name_for(file.name) if dataset is None else dataset
        # Reading a terminal under a progress bar would hide what is typed.
        is_typed = is_stdin and sys.stdin.isatty()
        with _sending(name, is_shown=not is_typed) as report:
            result = connect().import_file(sys.stdin.buffer if is_stdin else file, name, progress=report, **options)

    if as_json:
        output.print_json(result)
    else:
        _print_result(name, result, is_dry_run=given["dry_run"])
    for warning in result.warnings:
        output.warn(warning)


@contextmanager
def _sending(name: str, *, is_shown: bool = True) -> Iterator[Progress]:
    is_sent = False

    def report(done: int, total: int | None) -> None:
        nonlocal is_sent
        is_sent = done == total
        show(done, total)

    try:
        with output.transfer("Sending", then="Importing", is_wanted=is_shown) as show:
            yield report
    except KeyboardInterrupt:
        if is_sent:
            output.warn(f"The server has the whole file and may still import it: {wording.command_line('log', name)}")
        raise


def _import_tree(client: Client, folder: Path, name: str, options: dict[str, Any]) -> ImportResult:
    from evalstore.agentic import read_eval_tree

    if options.keys() - _TREE_OPTIONS:
        raise click.UsageError("The options for reading a file do not apply to a folder of eval.yaml files.")
    with warnings.catch_warnings(record=True, action="always") as notes:
        examples = read_eval_tree(folder)
    for note in notes:
        output.warn(str(note.message))
    with tempfile.TemporaryDirectory() as scratch, _sending(name) as report:
        examples.save(path := Path(scratch, "examples.jsonl"))
        return client.import_file(
            path, name, filename=folder.resolve().name, format="jsonl", progress=report, **options
        )


def _print_result(name: str, result: ImportResult, *, is_dry_run: bool) -> None:
    counts = wording.tally(
        added=result.created,
        changed=result.updated,
        moved=result.moved,
        removed=result.deleted,
        unchanged=result.unchanged - result.moved,
    )
    if result.skipped:
        counts += f", {wording.counted(result.skipped, 'blank row')} skipped"
    if not (result.created or result.updated or result.deleted or result.moved or result.dataset_created):
        output.say(f"{name} is up to date at version {result.version}: {counts}.", "bold")
    elif is_dry_run:
        output.say(f"Would {'create' if result.dataset_created else 'update'} {name}: {counts}.", "bold")
    else:
        verb = "Created" if result.dataset_created else "Updated"
        output.say(f"{verb} {name}, version {result.version}: {counts}.", "bold")

    layout = [("layout", result.layout)] if result.layout not in (None, "plain") else []
    print_fields([*layout, *wording.mapping(result.mapping)], indent=2)
    if is_dry_run:
        _print_preview(result)
        _print_sides(result.sides or [])
        searched = sum(change.change in ("added", "changed") for change in result.changes or ())
        if searched < (written := result.created + result.updated):
            output.note(
                f"Only the first {searched} of {written:,} new or updated examples were searched for leaked answers. "
                "After the import, `evalstore check` searches them all."
            )
        output.note("This was a dry run, so nothing was changed.")


def _print_preview(result: ImportResult) -> None:
    if not (changes := (result.changes or [])[:_PREVIEWED_CHANGES]):
        return
    output.say()
    total = result.created + result.updated + result.deleted + result.moved
    if total == result.created:
        print_examples([change.after for change in changes if change.after])
    else:
        print_changes(changes, in_full=False)
    if total > len(changes):
        output.say(f"and {total - len(changes):,} more", "dim")


def _print_sides(sides: Sequence[Sides]) -> None:
    if first := next((each for each in sides if each.change != "removed"), None):
        for title, parts in (("The agent would get", first.given), ("It would not get", first.withheld)):
            if shown := [(part.label.lower(), part.after) for part in parts if part.after]:
                output.say()
                output.say(f"{title}, of #{first.sequence_number}:", "bold")
                print_fields(shown, indent=2)
    for each in sides:
        if each.leak:
            output.warn(each.leak)


@click.command("export")
@click.argument("dataset")
@click.option("-o", "--output", "path", metavar="FILE", default="-", help="By default, standard output.")
@click.option("--format", type=click.Choice(get_args(ExportFormat)), help="By default, told from FILE, or else csv.")
@click.option(
    "--layout",
    type=click.Choice(get_args(ExportLayout)),
    help="Arrange the examples as another tool reads them, in JSON Lines or JSON.",
)
@click.option("--fields", metavar="A,B", help="The columns to write, in order. By default, those in use.")
@click.option("--bom", is_flag=True, help="Start a CSV with the mark by which Excel recognises UTF-8.")
@click.option("--no-escape", is_flag=True, help="Put no apostrophe before CSV cells that look like formulas.")
@selection_options
@json_option
def export_command(
    dataset: str,
    path: str,
    format: ExportFormat | None,
    layout: ExportLayout | None,
    fields: str | None,
    bom: bool,
    no_escape: bool,
    selection: SelectionOptions,
    as_json: bool,
) -> None:
    """Write DATASET's examples to a file. Only a bundle (.zip) holds their attached files too."""
    to_stdout = path == "-"
    if to_stdout and as_json:
        if format not in (None, "json"):
            raise click.UsageError(f"--json and --format {format} cannot share standard output. Add -o FILE.")
        format = "json"
    if to_stdout and output.on_terminal() and format not in _TEXT_FORMATS:
        raise click.UsageError(f"A terminal cannot show {format}. Add -o FILE.")

    with (
        output.stdout_file() if to_stdout else nullcontext(path) as target,
        output.transfer("Exporting", is_wanted=not to_stdout) as report,
    ):
        result = connect().export(
            dataset,
            target,
            format=format,
            layout=layout,
            fields=[fields] if fields else None,
            bom=bom,
            escape=not no_escape,
            progress=report,
            **selection,
        )

    if as_json and not to_stdout:
        output.print_json(result)
    elif not to_stdout:
        examples = wording.counted(result.example_count, "example")
        output.note(f"Wrote {examples} of version {result.version} to {path} ({wording.size(result.size)}).", "")
    if result.fields_omitted:
        output.warn(f"The {layout} layout has no place for {', '.join(result.fields_omitted)}.")
    if result.files_omitted:
        output.warn(f"{result.format} leaves out the examples' attached files. Export to a .zip bundle to keep them.")
