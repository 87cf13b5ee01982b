"""The commands about versions and releases."""

import click

from evalstore.client import Client, Listing
from evalstore.errors import NotFound
from evalstore.models.datasets import DatasetInfo
from evalstore.models.history import FileName, HistoryEntry, Purge, RestoreResult, Version
from evalstore_cli import output, wording
from evalstore_cli.examples import HOW_TO_NAME, find_example_id, heading, print_change, print_changes, summary
from evalstore_cli.exits import Exit
from evalstore_cli.options import connect, json_option, limit_options, message_option, version_option, yes_option
from evalstore_cli.tables import Cell, Column, note_the_rest, print_table

_VERSION_COLUMNS = [
    Column("version", "bold", is_number=True),
    Column("release", "green", stretch=1, is_optional=True),
    Column("changes", stretch=100),
    Column("message", stretch=2, is_optional=True),
    Column("when", "dim", is_optional=True),
    Column("who", "dim", stretch=1, is_optional=True),
    Column("examples", "dim", is_number=True, is_optional=True),
]
_PURGE_COLUMNS = [Column("#", "bold", is_number=True), Column("example"), Column("when"), Column("who", stretch=1)]

_DELETED_COLUMNS = [
    Column("#", "bold", is_number=True),
    Column("key", "cyan", stretch=1, is_optional=True),
    Column("prompt", stretch=3),
    Column("version", is_number=True),
    Column("when", "dim", is_optional=True),
    Column("who", "dim", stretch=1, is_optional=True),
]
_RELEASE_COLUMNS = [
    Column("release", "bold", stretch=100),
    Column("version", is_number=True),
    Column("when", "dim", is_optional=True),
    Column("who", "dim", stretch=1, is_optional=True),
]

_MOST_NAMED = 10


@click.command("log", epilog=HOW_TO_NAME)
@click.argument("dataset")
@click.argument("example", required=False)
@click.option("--deleted", is_flag=True, help="List the examples that only earlier versions of DATASET hold.")
@click.option("--search", metavar="TEXT", help="With --deleted, only the examples that have this text.")
@click.option("--purges", is_flag=True, help="List who purged examples from DATASET, and when.")
@click.option("--version", metavar="VERSION", help="With --purges, only those that took from this version or release.")
@limit_options(on_terminal=20)
@json_option
def log_command(
    dataset: str,
    example: str | None,
    deleted: bool,
    search: str | None,
    purges: bool,
    version: str | None,
    limit: int | None,
    as_json: bool,
) -> None:
    """List DATASET's versions, or every change to one EXAMPLE, latest first."""
    if (purges or deleted) and example is not None:
        raise click.UsageError(f"--{'purges' if purges else 'deleted'} is for a whole dataset. Leave out EXAMPLE.")
    if purges and deleted:
        raise click.UsageError("Give --deleted or --purges, but not both.")
    if search is not None and not deleted:
        raise click.UsageError("--search needs --deleted.")
    if version is not None and not purges:
        raise click.UsageError("--version needs --purges.")
    client = connect()
    info = client.get_dataset(dataset)
    if deleted:
        deletions = client.list_deleted(info, search=search, limit=limit)
        output.print_json(deletions) if as_json else _print_deleted(info.name, deletions)
        return
    if purges:
        records = client.list_purges(info, version=version, limit=limit)
        place = info.name if version is None else f"version {version} of {info.name}"
        output.print_json(records) if as_json else _print_purges(place, records)
        return
    if example is not None:
        entries = client.history(find_example_id(client, info, example), limit=limit)
        output.print_json(entries) if as_json else _print_history(entries)
        return
    versions = client.list_versions(info, limit=limit)
    if as_json:
        output.print_json(versions)
    elif not versions.total:
        output.note(f"{info.name} has never had an example, so it has no versions.")
    else:
        print_table(_VERSION_COLUMNS, map(_version_row, versions))
        note_the_rest(versions, "version")


def _version_row(version: Version) -> tuple[Cell, ...]:
    changes = wording.tally(added=version.added, changed=version.changed, moved=version.moved, removed=version.removed)
    return (
        str(version.version),
        ", ".join(version.releases),
        changes + (" (redacted)" if version.redacted else ""),
        version.message or (version.summary if output.on_terminal() else None),
        version.created_at,
        version.created_by,
        version.example_count,
    )


def _print_deleted(name: str, deletions: Listing[HistoryEntry]) -> None:
    if not deletions.total:
        output.note(f"{name} has no such deleted example.")
        return
    rows = (
        (str(last.sequence_number), last.key, last.prompt, str(entry.version), entry.created_at, entry.created_by)
        for entry in deletions
        if (last := entry.before)
    )
    print_table(_DELETED_COLUMNS, rows)
    note_the_rest(deletions, "deleted example")


def _print_purges(name: str, purges: Listing[Purge]) -> None:
    if not purges.total:
        output.note(f"No example has been purged from {name}.")
        return
    rows = ((str(purge.sequence_number), str(purge.example_id), purge.purged_at, purge.purged_by) for purge in purges)
    print_table(_PURGE_COLUMNS, rows)
    note_the_rest(purges, "purge")


def _print_history(entries: Listing[HistoryEntry]) -> None:
    for number, entry in enumerate(entries):
        if number:
            output.say()
        detail = f"{wording.ago(entry.created_at)}, by {entry.created_by}"
        output.say(heading(f"Version {entry.version}", f"{detail}: {entry.message}" if entry.message else detail))
        print_change(entry)
    note_the_rest(entries, "change")


@click.command("diff")
@click.argument("dataset")
@click.argument("before", metavar="[FROM]", required=False)
@click.argument("after", metavar="[TO]", required=False)
@click.option("--exit-code", is_flag=True, help=f"Exit with {Exit.ATTENTION} if anything differs.")
@limit_options(on_terminal=100)
@json_option
def diff_command(
    dataset: str, before: str | None, after: str | None, exit_code: bool, limit: int | None, as_json: bool
) -> None:
    """Show what changed between two versions, word by word.

    Each is a number or a release. TO is by default the latest, and FROM the one before it.
    """
    changes = connect().diff(dataset, before, after, limit=limit)
    if as_json:
        output.print_json(changes)
    else:
        print_changes(changes)
        if changes.total == len(changes):
            output.note(f"{summary(changes).capitalize()}.")
        note_the_rest(changes, "change")
    if exit_code and changes.total:
        raise SystemExit(Exit.ATTENTION)


@click.command("release")
@click.argument("dataset")
@click.argument("name", required=False)
@version_option
@click.option("--delete", is_flag=True, help="Delete the release.")
@click.option("--force", is_flag=True, help="With --delete: also destroy the files that only the release holds.")
@yes_option
@json_option
def release_command(
    dataset: str, name: str | None, version: str | None, delete: bool, force: bool, yes: bool, as_json: bool
) -> None:
    """Give a version a NAME that never moves and keeps its files. Without NAME, list the releases."""
    if name is None and (delete or version):
        raise click.UsageError("Name the release.")
    if force and not delete:
        raise click.UsageError("--force is for --delete. A release never moves.")
    client = connect()
    info = client.get_dataset(dataset)
    if name is None:
        _list_releases(client, info, as_json)
    elif delete:
        _delete_release(client, info, name, force, yes, as_json)
    else:
        release = client.release(info, name, version=version)
        output.print_json(release) if as_json else output.say(f"{name} names version {release.version} of {info.name}.")


def _list_releases(client: Client, dataset: DatasetInfo, as_json: bool) -> None:
    releases = client.list_releases(dataset)
    if as_json:
        output.print_json(releases)
    elif not releases:
        output.note(f"There are no releases. `{wording.command_line('release', dataset.name, 'v1')}` makes one.")
    else:
        print_table(_RELEASE_COLUMNS, [(r.name, str(r.version), r.created_at, r.created_by) for r in releases])
        if redacted := [release.name for release in releases if release.redacted]:
            purges = wording.command_line("log", dataset.name, "--purges")
            output.note(f"Examples have since been purged from {', '.join(redacted)}. `{purges}` says by whom.")


def _delete_release(client: Client, dataset: DatasetInfo, name: str, force: bool, yes: bool, as_json: bool) -> None:
    release = next((release for release in client.list_releases(dataset) if release.name == name), None)
    if release is None:
        raise NotFound(f"{dataset.name!r} has no release named {name!r}.")
    plan = client.delete_release(dataset, name, dry_run=True) if force else None
    files = f", and destroy {_named_files(plan.destroyed_files)} for good" if plan and plan.destroyed_files else ""
    output.confirm(f"Delete the release {name!r}{files}?", yes=yes)
    client.delete_release(dataset, name, confirm=plan.confirmation if plan else None)
    output.print_json(release) if as_json else output.say(f"Deleted the release {name} of {dataset.name}.")


@click.command("restore")
@click.argument("dataset")
@click.argument("version")
@click.option("--dry-run", is_flag=True, help="Show what would happen, and change nothing.")
@message_option
@yes_option
@json_option
def restore_command(dataset: str, version: str, dry_run: bool, message: str | None, yes: bool, as_json: bool) -> None:
    """Make a new version with the examples of VERSION, a number or a release.

    Files that were attached since are destroyed unless a release holds them, so it asks about those first.
    """
    client = connect()
    info = client.get_dataset(dataset)
    with output.bar("Comparing"):
        result = client.restore(info, version, dry_run=True, if_version=info.version)
    if not dry_run:
        if files := result.destroyed_files:
            output.confirm(f"This destroys {_named_files(files)} for good. Restore anyway?", yes=yes)
        with output.bar("Restoring"):
            result = client.restore(
                info, version, message=message, if_version=info.version, confirm=result.confirmation
            )

    output.print_json(result) if as_json else _print_restore(info.name, version, result, dry_run)
    if files := result.missing_files:
        output.warn(f"The examples come back without {_named_files(files)}, destroyed since that version.")


def _print_restore(name: str, version: str, result: RestoreResult, dry_run: bool) -> None:
    counts = wording.tally(added=result.added, changed=result.changed, moved=result.moved, removed=result.removed)
    earlier = f"version {version}" if version.isdigit() else version
    if not (result.added or result.changed or result.moved or result.removed):
        output.say(f"{name} has the examples of {earlier} already.")
    elif dry_run:
        output.say(f"Would restore {name} to {earlier}: {counts}.")
    else:
        output.say(f"Restored {name} to {earlier}, as version {result.version}: {counts}.")
    if result.destroyed_files:
        output.say(f"{'Would destroy' if dry_run else 'Destroyed'} {_named_files(result.destroyed_files)}.")


def _named_files(files: list[FileName]) -> str:
    names = ", ".join(repr(file.filename) for file in files[:_MOST_NAMED])
    return f"{wording.counted(len(files), 'file')} ({names}{', …' if len(files) > _MOST_NAMED else ''})"
