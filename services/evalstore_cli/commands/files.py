"""The commands about an example's files."""

import re
import sys
from pathlib import Path

import click

from evalstore._internal import safe_text
from evalstore.client import RoleName
from evalstore.errors import Conflict
from evalstore.models.artifacts import HeldFiles
from evalstore_cli import output, wording
from evalstore_cli.examples import HOW_TO_NAME, file_of, find_example, label
from evalstore_cli.options import connect, json_option, message_option, role_option, version_option


@click.command("attach", epilog=HOW_TO_NAME)
@click.argument("dataset")
@click.argument("example")
@click.argument("file", type=click.Path(allow_dash=True, readable=False))
@role_option
@click.option("--description", help="What the file is.")
@click.option("--filename", help="The name to store it under. By default, its own.")
@click.option("--type", "mime_type", metavar="MEDIA_TYPE", help="By default, told from the name and the content.")
@message_option
@json_option
def attach_command(
    dataset: str,
    example: str,
    file: str,
    role: RoleName,
    description: str | None,
    filename: str | None,
    mime_type: str | None,
    message: str | None,
    as_json: bool,
) -> None:
    """Attach FILE (or - for standard input) to an example, as the input that an agent works on.

    It takes the place of the example's file in that role, which is destroyed unless a release holds it.
    `evalstore download` fetches a file, and `evalstore detach` removes one.
    """
    if file == "-" and not filename:
        raise click.UsageError("Standard input has no name, so give --filename.")
    client = connect()
    info = client.get_dataset(dataset)
    found = find_example(client, info, example)
    with output.transfer("Sending", then="Storing") as report:
        attached = client.attach(
            found,
            sys.stdin.buffer if file == "-" else file,
            role=role,
            filename=filename,
            mime_type=mime_type,
            description=description,
            message=message,
            progress=report,
        )
    if as_json:
        output.print_json(attached)
        return
    output.say(f"Attached {wording.file_summary(attached)} as the {role} file of {info.name} {label(found)}.")
    old = found.input_artifact if role == "input" else found.expected_artifact
    if old and old.version != attached.version:
        output.say(f"It replaces {old.filename}, which {wording.fate(attached.held_by_releases)}.")


@click.command("download", epilog=HOW_TO_NAME)
@click.argument("dataset")
@click.argument("example")
@role_option
@click.option(
    "-o",
    "--output",
    "place",
    metavar="PATH",
    default=".",
    help="A file, a folder, or - for standard output. By default, this folder.",
)
@version_option
@json_option
def download_command(
    dataset: str, example: str, role: RoleName, place: str, version: str | None, as_json: bool
) -> None:
    """Download an example's input file."""
    if place == "-" and as_json:
        raise click.UsageError("--json and the file cannot share standard output.")
    client = connect()
    found = find_example(client, client.get_dataset(dataset), example, version)
    file = file_of(found, role)
    if place == "-":
        with output.stdout_file() as stdout:
            client.download(found, stdout, role=role)
        return

    path = Path(place)
    if place.endswith("/"):
        path.mkdir(parents=True, exist_ok=True)
    if path.is_dir():
        path /= local_name(file.filename)
        # Somebody else chose this name, so it may not replace a file here, or follow a link out of the folder.
        if path.is_symlink() or path.exists():
            raise Conflict(f"{path} exists already. To replace it, name it with -o.")
    with output.transfer("Downloading") as report:
        client.download(found, path, role=role, progress=report)
    if as_json:
        output.print_json({**file.model_dump(), "path": str(path)})
    else:
        output.say(f"Wrote {path} ({wording.size(file.size)}).")


def local_name(filename: str) -> str:
    """One plain, visible name, which a later `ls` or `rm *` takes for nothing else."""
    name = re.sub(r"^[.\-~ ]+|[/\\:]", "_", safe_text.one_line(filename))
    return name.encode()[-255:].decode(errors="ignore") or "_"


@click.command("detach", epilog=HOW_TO_NAME)
@click.argument("dataset")
@click.argument("example")
@role_option
@message_option
@json_option
def detach_command(dataset: str, example: str, role: RoleName, message: str | None, as_json: bool) -> None:
    """Remove an example's input file. It is destroyed, unless a release holds it."""
    client = connect()
    info = client.get_dataset(dataset)
    found = find_example(client, info, example)
    file = file_of(found, role)
    held_by = client.remove_artifact(found, role=role, message=message, if_version=found.version)
    if as_json:
        output.print_json(HeldFiles(held_by_releases=held_by))
    else:
        output.say(f"Removed {file.filename} from {info.name} {label(found)}. It {wording.fate(held_by)}.")
