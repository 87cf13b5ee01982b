"""The commands for tokens, projects and the audit log."""

from datetime import UTC, datetime, timedelta

import click
from pydantic import ByteSize, TypeAdapter

from evalstore.client import as_uuid
from evalstore.errors import Invalid, NotFound
from evalstore.models.projects import Project
from evalstore.models.tokens import Role
from evalstore_cli import output
from evalstore_cli.options import connect, json_option, limit_options, listing_group
from evalstore_cli.tables import Column, note_the_rest, print_table
from evalstore_cli.wording import size

_TOKEN_COLUMNS = [
    Column("name", "bold", stretch=1),
    Column("role"),
    Column("id", "dim", is_optional=True),
    Column("created", "dim", is_optional=True),
    Column("project", is_optional=True),
    Column("last used", "dim", is_optional=True),
    Column("expires", "dim", is_optional=True),
]
_PROJECT_COLUMNS = [
    Column("name", "bold"),
    Column("role"),
    Column("files", is_number=True),
    Column("quota", is_number=True, is_optional=True),
    Column("key prefix", "dim", is_optional=True),
]
_AUDIT_COLUMNS = [
    Column("when", "dim"),
    Column("who", "bold"),
    Column("action"),
    Column("project"),
    Column("on", stretch=1),
]


tokens_command = listing_group("tokens", "List, add and revoke tokens. For admins.")


@tokens_command.command("list")
@json_option
def list_tokens(as_json: bool) -> None:
    """List the tokens, without their secrets. This is the default."""
    tokens = connect().list_tokens()
    if as_json:
        output.print_json(tokens)
    elif not tokens:
        output.note("There is no token but the admin's. Try `evalstore tokens add NAME --role reader`.")
    else:
        rows = [
            (
                t.name,
                t.role,
                str(t.id),
                t.created_at,
                t.project,
                t.last_used_at,
                t.expires_at and str(t.expires_at.date()),
            )
            for t in tokens
        ]
        print_table(_TOKEN_COLUMNS, rows)


@tokens_command.command("add")
@click.argument("name")
@click.option("--role", type=click.Choice([role.value for role in Role]), required=True, help="What it may do.")
@click.option(
    "--project", metavar="NAME", help="Where the role holds. By default the current project if any, or else all."
)
@click.option("--expires-in", "days", type=click.IntRange(1, 36_500), metavar="DAYS", help="By default, never.")
@json_option
def add_token(name: str, role: str, project: str | None, days: int | None, as_json: bool) -> None:
    """Create a token, and print its secret this once."""
    expires_at = datetime.now(UTC) + timedelta(days=days) if days else None
    token = connect().create_token(name, role=Role(role), project=project, expires_at=expires_at)
    if as_json:
        output.print_json(token)
    else:
        output.say(token.token or "")
        output.note(f"Keep this {role} token for {token.project or 'all projects'} safe: it cannot be shown again.")


@tokens_command.command("remove")
@click.argument("name")
@json_option
def remove_token(name: str, as_json: bool) -> None:
    """Revoke the token of this name or id."""
    client = connect()
    matches = [token for token in client.list_tokens() if name in (token.name, str(token.id))]
    if not matches:
        raise NotFound(f"There is no token {name!r}.")
    if len(matches) > 1:
        raise Invalid(f"Several tokens are named {name!r}. Give an id: {', '.join(str(t.id) for t in matches)}.")
    client.delete_token(matches[0])
    output.print_json(matches[0]) if as_json else output.say(f"Revoked {matches[0].name}.")


def _parse_size(_: click.Context, __: click.Parameter, given: str | None) -> int | None:
    try:
        return None if given in (None, "none") else TypeAdapter(ByteSize).validate_python(given)
    except ValueError:
        raise click.BadParameter(f"{given!r} is not a size such as 500MB or 20GB, or none.") from None


projects_command = listing_group("projects", "List, add and remove the projects that keep teams apart.")


@projects_command.command("list")
@json_option
def list_projects(as_json: bool) -> None:
    """List the projects in which this token has a role. This is the default."""
    projects = connect().list_projects()
    output.print_json(projects) if as_json else print_table(_PROJECT_COLUMNS, list(map(_project_row, projects)))


@projects_command.command("add")
@click.argument("name")
@click.option("--quota", callback=_parse_size, metavar="SIZE", help="The most that its files may take, such as 20GB.")
@json_option
def add_project(name: str, quota: int | None, as_json: bool) -> None:
    """Create a project. For admins of the whole server."""
    project = connect().create_project(name, artifact_bytes_limit=quota)
    if as_json:
        output.print_json(project)
    else:
        output.say(f"Created {project.name}.")
        output.note(f"To give it an admin: evalstore tokens add NAME --role admin --project {project.name}")


@projects_command.command("quota")
@click.argument("name")
@click.argument("quota", callback=_parse_size)
@json_option
def set_quota(name: str, quota: int | None, as_json: bool) -> None:
    """Limit the project's files to QUOTA, such as 20GB, or to none."""
    project = connect().set_project_quota(name, quota)
    output.print_json(project) if as_json else print_table(_PROJECT_COLUMNS, [_project_row(project)])


@projects_command.command("remove")
@click.argument("name")
@json_option
def remove_project(name: str, as_json: bool) -> None:
    """Delete a project that has no datasets, agents or tokens."""
    connect().delete_project(name)
    output.print_json({"name": name}) if as_json else output.say(f"Removed {name}.")


@click.command("audit")
@click.option("--action", help="Only this one, such as datasets.delete, examples.export or signIn.")
@click.option("--caller", metavar="NAME", help="Only this token's or person's.")
@click.option("--dataset", help="Only those about this dataset. Name a deleted one by its id.")
@limit_options(on_terminal=30)
@json_option
def audit_command(
    action: str | None, caller: str | None, dataset: str | None, limit: int | None, as_json: bool
) -> None:
    """List who wrote, exported, purged, signed in or changed access, latest first. For admins."""
    client = connect()
    about = dataset and (as_uuid(dataset) or client.get_dataset(dataset))
    entries = client.list_audit(action=action, caller=caller, dataset=about or None, limit=limit)
    if as_json:
        output.print_json(entries)
        return
    rows = [
        (each.at, each.caller, each.action, each.project, " ".join(f"{k}={v}" for k, v in each.subject.items()))
        for each in entries
    ]
    print_table(_AUDIT_COLUMNS, rows)
    note_the_rest(entries, "action")


def _project_row(project: Project) -> list[str | None]:
    sizes = [None if count is None else size(count) for count in (project.artifact_bytes, project.artifact_bytes_limit)]
    return [project.name, project.role, *sizes, project.key_prefix]
