"""The commands that edit a dataset's details, and that tag or delete many of its examples."""

from typing import Any, get_args

import click

from evalstore.client import SelectionOptions
from evalstore.models.datasets import TargetType
from evalstore_cli import output, wording
from evalstore_cli.options import connect, json_option, message_option, selection_options, yes_option

_all_option = click.option("--all", "everything", is_flag=True, help="Every example, if no other option selects some.")


@click.command("edit")
@click.argument("dataset")
@click.option("--name", help="A new name.")
@click.option("--description", help="A new description. An empty one removes it.")
@click.option("--category", help="A new category.")
@click.option("--target-type", type=click.Choice(get_args(TargetType)), help="What it tests.")
@json_option
def edit_command(dataset: str, as_json: bool, **details: str | None) -> None:
    """Rename or describe DATASET."""
    edit: dict[str, Any] = {name: value for name, value in details.items() if value is not None}
    if not edit:
        raise click.UsageError("Give --name, --description, --category or --target-type.")
    if edit.get("description") == "":
        edit["description"] = None
    updated = connect().update_dataset(dataset, **edit)
    output.print_json(updated) if as_json else output.say(f"Saved {updated.name}.")


@click.command("tag")
@click.argument("dataset")
@click.option("--add", multiple=True, metavar="TAG", help="A tag to add. Repeat it for several.")
@click.option("--remove", multiple=True, metavar="TAG", help="A tag to remove. Repeat it for several.")
@selection_options
@_all_option
@message_option
@json_option
def tag_command(
    dataset: str,
    add: tuple[str, ...],
    remove: tuple[str, ...],
    selection: SelectionOptions,
    everything: bool,
    message: str | None,
    as_json: bool,
) -> None:
    """Add and remove tags on some of DATASET's examples, as one version."""
    if not (add or remove):
        raise click.UsageError("Give --add or --remove.")
    _require_selection(selection, everything)
    with output.bar("Tagging"):
        result = connect().tag_examples(dataset, add=add, remove=remove, all=everything, message=message, **selection)
    if as_json:
        output.print_json(result)
    else:
        output.say(f"Changed the tags of {wording.counted(result.count, 'example')}.")


@click.command("delete-examples")
@click.argument("dataset")
@selection_options
@_all_option
@click.option("--dry-run", is_flag=True, help="Count them, and delete nothing.")
@message_option
@yes_option
@json_option
def delete_examples_command(
    dataset: str,
    selection: SelectionOptions,
    everything: bool,
    dry_run: bool,
    message: str | None,
    yes: bool,
    as_json: bool,
) -> None:
    """Delete some of DATASET's examples, as one version. Earlier versions keep their text, but not their files."""
    _require_selection(selection, everything)
    client = connect()
    info = client.get_dataset(dataset)
    result = client.delete_examples(info, dry_run=True, all=everything, **selection)
    what = wording.counted(result.count, "example")
    if result.files:
        what += f" and {wording.counted(result.files, 'file')}"
    if result.count and not dry_run:
        output.confirm(f"Delete {what} from {info.name!r}?", yes=yes)
        # The version that was counted, so that nothing is deleted which the question left out.
        selection["version"] = result.version
        with output.bar("Deleting"):
            result = client.delete_examples(info, all=everything, message=message, **selection)
    if as_json:
        output.print_json(result)
    else:
        held = f" A file {wording.fate(result.held_by_releases)}." if result.held_by_releases else ""
        output.say(f"{'Would delete' if dry_run else 'Deleted'} {what}.{held}")


def _require_selection(selection: SelectionOptions, everything: bool) -> None:
    if not everything and not selection.keys() - {"version"}:
        raise click.UsageError("Select some examples, such as with --tag or --number, or give --all.")
