"""The command that shows, sets and checks a dataset's schema."""

from collections.abc import Sequence
from typing import IO, Any

import click

from evalstore._internal import exact_json
from evalstore.client import Client
from evalstore.errors import Invalid
from evalstore.models.datasets import DatasetInfo
from evalstore.models.schemas import SchemaViolation
from evalstore_cli import output, wording
from evalstore_cli.exits import Exit
from evalstore_cli.options import connect, json_option, limit_options
from evalstore_cli.tables import Column, note_the_rest, print_table

_COLUMNS = [Column("example", is_number=True), Column("path", "bold", stretch=1), Column("fault", stretch=2)]


@click.command("schema")
@click.argument("dataset")
@click.option("--set", "file", type=click.File("rb"), help="Set the schema from a JSON file, or from stdin with -.")
@click.option("--clear", is_flag=True, help="Remove the schema.")
@click.option("--check", is_flag=True, help="List the examples that break it, and exit with 8 if there are any.")
@limit_options(on_terminal=50)
@json_option
def schema_command(
    dataset: str, file: IO[bytes] | None, clear: bool, check: bool, limit: int | None, as_json: bool
) -> None:
    """Show or set the JSON Schemas for DATASET's input, metadata and expectedResponse."""
    if bool(file) + clear + check > 1:
        raise click.UsageError("Give only one of --set, --clear and --check.")
    client = connect()
    info = client.get_dataset(dataset)
    if check:
        _check(client, info, limit, as_json)
    elif file or clear:
        _set(client, info, _read(file) if file else None, as_json)
    elif info.schema or as_json:
        output.print_json(info.schema)
    else:
        output.note(f"{info.name} has no schema that this token may read.")


def _read(file: IO[bytes]) -> Any:
    try:
        return exact_json.loads(file.read().removeprefix(b"\xef\xbb\xbf"))
    except ValueError as error:
        raise Invalid(f"The schema is not valid JSON: {error}.") from None


def _set(client: Client, dataset: DatasetInfo, schema: Any, as_json: bool) -> None:
    with output.bar("Checking"):
        updated = client.update_dataset(dataset, schema=schema)
    report = updated.schema_report
    if as_json:
        output.print_json(updated)
    elif report is None:
        output.say(f"{dataset.name} now has no schema.")
    elif not report.count:
        output.say(f"Set the schema of {dataset.name}. No example breaks it.")
    else:
        output.say(f"Set the schema of {dataset.name}. It is broken by {wording.counted(report.count, 'example')}:")
        _print(report.first)
        if report.count > len(report.first):
            output.note(f"`{wording.command_line('schema', dataset.name, '--check')}` lists them all.")


def _check(client: Client, dataset: DatasetInfo, limit: int | None, as_json: bool) -> None:
    with output.bar("Checking"):
        violations = client.schema_violations(dataset, limit=limit)
    if as_json:
        output.print_json(violations)
    elif violations.total:
        _print(violations)
        note_the_rest(violations, "example")
    else:
        output.note("No example breaks the schema." if dataset.schema else f"{dataset.name} has no schema.")
    if violations.total:
        raise SystemExit(Exit.ATTENTION)


def _print(violations: Sequence[SchemaViolation]) -> None:
    rows = [(each.sequence_number, fault.path, fault.message) for each in violations for fault in each.faults]
    print_table(_COLUMNS, rows)
