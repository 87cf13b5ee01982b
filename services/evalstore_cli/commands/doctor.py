from collections.abc import Sequence

import click
from rich.text import Text

from evalstore.client import Client, TransportError
from evalstore.errors import Unavailable
from evalstore.models.doctor import ConnectionState, Diagnosis, MissingObject, StorageReport, WrongQuota
from evalstore_cli import output, safe_text
from evalstore_cli.exits import Exit
from evalstore_cli.options import json_option, yes_option
from evalstore_cli.wording import counted, size

_MOST_SHOWN = 20
_STYLES = {"ok": "green", "down": "bold red", "wrong": "bold yellow", "skipped": "dim"}


@click.command("doctor")
@click.option("--delete-unreferenced", is_flag=True, help="Delete for good the objects that nothing refers to.")
@click.option("--recount-quotas", is_flag=True, help="Correct each dataset's count of bytes.")
@yes_option
@json_option
def command(delete_unreferenced: bool, recount_quotas: bool, yes: bool, as_json: bool) -> None:
    """Check each connection, and compare the bucket with the files and the quotas. For admins.

    It exits with 7 if something is down, and otherwise with 8 if it has findings.
    """
    # An outage is what it is here to report, and not to wait out.
    client = click.get_current_context().with_resource(Client(retries=1))
    diagnosis = _diagnose(client)
    deletes = delete_unreferenced and diagnosis.storage is not None and diagnosis.storage.unreferenced_count > 0
    recounts = recount_quotas and bool(diagnosis.wrong_quotas)
    if deletes and diagnosis.storage:
        output.confirm(f"Delete {_unreferenced(diagnosis.storage)} for good?", yes=yes)
    if deletes or recounts:
        done = client.repair(delete_unreferenced=deletes, recount_quotas=recounts)
        objects, datasets = counted(done.deleted_objects, "object"), counted(done.recounted_datasets, "dataset")
        output.note(f"Deleted {objects}, and recounted {datasets}.")
        diagnosis = _diagnose(client)

    output.print_json(diagnosis) if as_json else _print(diagnosis)
    if not diagnosis.is_connected:
        raise SystemExit(Exit.UNAVAILABLE)
    if diagnosis.has_findings:
        raise SystemExit(Exit.ATTENTION)


def _diagnose(client: Client) -> Diagnosis:
    try:
        diagnosis = client.diagnose()
    except (TransportError, Unavailable) as error:
        api = ConnectionState(name="api", problem=error.message)
        return Diagnosis(connections=[api], storage=None, wrong_quotas=None)
    return diagnosis.model_copy(update={"connections": [ConnectionState(name="api"), *diagnosis.connections]})


def _print(diagnosis: Diagnosis) -> None:
    for connection in diagnosis.connections:
        _line("down" if connection.problem else "ok", connection.name, connection.problem or "")
    if diagnosis.storage:
        _print_storage(diagnosis.storage)
    else:
        _skipped("files", diagnosis, needs=("api", "database", "broker", "artifact store", "data bucket"))
    if diagnosis.wrong_quotas is None:
        _skipped("quotas", diagnosis, needs=("api", "database"))
    elif wrong := diagnosis.wrong_quotas:
        _line("wrong", "quotas", f"Off in {counted(len(wrong), 'dataset')}. Pass --recount-quotas to correct that.")
        _details([_about_quota(quota) for quota in wrong], len(wrong))
    else:
        _line("ok", "quotas")


def _skipped(name: str, diagnosis: Diagnosis, *, needs: Sequence[str]) -> None:
    down = [f"the {each.name}" for each in diagnosis.connections if each.problem and each.name in needs]
    _line("skipped", name, f"They cannot be checked without {' and '.join(down)}.")


def _print_storage(storage: StorageReport) -> None:
    files = counted(storage.files, "file")
    if storage.missing:
        _line("wrong", "files", f"{storage.missing_count:,} of {files} missing. Restore or attach them again.")
        _details([_about_missing(file) for file in storage.missing], storage.missing_count)
    else:
        _line("ok", "files", f"{files}, none missing.")
    if storage.unreferenced:
        _line("wrong", "objects", f"{_unreferenced(storage)}. Pass --delete-unreferenced to delete them.")
        _details([f"{found.key} ({size(found.size)})" for found in storage.unreferenced], storage.unreferenced_count)
    else:
        _line("ok", "objects", f"{counted(storage.objects, 'object')}, none unreferenced.")


def _unreferenced(storage: StorageReport) -> str:
    return f"{counted(storage.unreferenced_count, 'unreferenced object')} ({size(storage.unreferenced_bytes)})"


def _about_missing(file: MissingObject) -> str:
    state = "is absent" if file.stored_size is None else f"has {file.stored_size:,} bytes, not {file.size:,}"
    return f"{file.dataset_name}, example {file.example_id}, {file.filename}: {file.key} {state}"


def _about_quota(quota: WrongQuota) -> str:
    return f"{quota.dataset_name} counts {quota.artifact_bytes:,} bytes and holds {quota.held_bytes:,}"


def _line(state: str, name: str, text: str = "") -> None:
    rest = f"{name:<19}{text}".rstrip()
    output.say(Text.assemble((f"{state:<9}", _STYLES[state]), safe_text.one_line(rest)))


def _details(lines: Sequence[str], total: int) -> None:
    for line in lines[:_MOST_SHOWN]:
        output.say(f"{'':<11}{line}")
    if total > _MOST_SHOWN:
        output.say(f"{'':<11}and {total - _MOST_SHOWN:,} more; --json lists up to 1,000", "dim")
