"""The commands about the server's address, agents, tokens, dead letters and health."""

import contextlib
import json
import shlex
from collections.abc import Sequence
from functools import partial
from typing import Any

import click
from rich.text import Text

from evalstore._internal import safe_text
from evalstore.client import Address, Client, TransportError, Unreachable
from evalstore.errors import Unavailable
from evalstore.models.admin import (
    ConnectionState,
    ContentsReport,
    Diagnosis,
    Findings,
    MissingObject,
    StorageReport,
    WrongQuota,
)
from evalstore_cli import output
from evalstore_cli.exits import Exit
from evalstore_cli.options import connect, json_option, listing_group, yes_option
from evalstore_cli.tables import Column, print_fields, print_table
from evalstore_cli.wording import counted, size

_AGENT_COLUMNS = [
    Column("name", "bold", stretch=100),
    Column("protocol"),
    Column("url", stretch=2, is_optional=True),
    Column("model", stretch=1, is_optional=True),
    Column("description", "dim", stretch=1, is_optional=True),
]

_DEAD_LETTER_COLUMNS = [
    Column("id"),
    Column("operation", "bold"),
    Column("message id", stretch=1, is_optional=True),
    Column("failed", "dim", is_optional=True),
]

_MOST_SHOWN = 20
_STYLES = {"ok": "green", "down": "bold red", "wrong": "bold yellow", "skipped": "dim"}


@click.command("env")
@json_option
def env_command(as_json: bool) -> None:
    """Print the address and token as shell exports, for `eval "$(evalstore env)"`.

    They are the local stack's if it is running, and otherwise those that the environment names.
    """
    try:
        address = _answering(Address.of_local_stack() or Address.find())
    except Unreachable:
        address = _answering(Address.find())
    token = address.token or ""
    variables = {
        "EVALSTORE_URL": address.url,
        "EVALSTORE_TOKEN": token,
        "SAM_PLATFORM_TOKEN": token,
        "PLATFORM_URL": address.url,
    }
    if as_json:
        output.print_json(variables)
        return
    for name, value in variables.items():
        click.echo(f"export {name}={shlex.quote(value)}")


def _answering(address: Address) -> Address:
    with Client(address.url, address.token, retries=0) as client:
        client.list_datasets(limit=0)
    return address


agents_command = listing_group("agents", "List, add and remove the agents that draft examples or are tested by them.")


@agents_command.command("list")
@json_option
def list_agents(as_json: bool) -> None:
    """List the agents. This is the default."""
    agents = connect().list_agents()
    if as_json:
        output.print_json(agents)
    elif not agents:
        output.note("There are no agents yet. Try `evalstore agents add Orchestrator --url URL`.")
    else:
        print_table(_AGENT_COLUMNS, [(a.name, a.protocol, a.url, a.model, a.description) for a in agents])


@agents_command.command("add")
@click.argument("name")
@click.option("--url", help="For a2a, where its card is served. For openai, the base URL. For sam, the web gateway's.")
@click.option(
    "--protocol",
    type=click.Choice(["a2a", "mesh", "openai", "sam"]),
    help="By default a2a, or openai with --model. sam is for Solace Agent Mesh, and mesh for services on RabbitMQ.",
)
@click.option("--agent-name", help="For sam, its name in Agent Mesh, if that is not NAME.")
@click.option("--model", help="For openai, the model's name.")
@click.option("--key-env", metavar="VARIABLE", help="The worker's variable, EVAL_AGENT_KEY_*, that holds the key.")
@click.option(
    "--header",
    "headers",
    metavar="NAME=VALUE",
    multiple=True,
    help="An HTTP header. For a secret, give the name of the worker's EVAL_AGENT_KEY_* variable. Repeat it for more.",
)
@click.option(
    "--parameter",
    "parameters",
    metavar="NAME=VALUE",
    multiple=True,
    help="For openai, a field of each request, such as temperature=0. Repeat it for more.",
)
@click.option("--requests-per-minute", type=float, metavar="N", help="The most that all runs together ask it.")
@click.option("--description", help="What the agent does. The orchestrator reads it.")
@click.option("--instructions", help="Its instructions. For openai, also the system message.")
@click.option("--skill", "skills", multiple=True, help="One of its skills. Repeat it for more.")
@click.option(
    "--tool", "tools", metavar="JSON", multiple=True, help="A function that it can call, or just its name. Repeat it."
)
@click.option("--file-delivery", type=click.Choice(["inline", "uri"]), help="How it takes input files.")
@json_option
def add_agent(name: str, protocol: str | None, as_json: bool, **fields: Any) -> None:
    """Register an agent, or replace its registration."""
    fields["protocol"] = protocol or ("openai" if fields["model"] else "a2a")
    fields["headers"] = _by_name("--header", fields["headers"])
    parameters = _by_name("--parameter", fields["parameters"])
    fields["parameters"] = {name: _json_or_text(value) for name, value in parameters.items()}
    fields["tools"] = [_json_or_text(tool) if "{" in tool else {"name": tool} for tool in fields["tools"]]
    agent = connect().register_agent(name, **fields)
    output.print_json(agent) if as_json else output.say(f"Registered {agent.name} ({agent.protocol}).")


def _by_name(option: str, pairs: Sequence[str]) -> dict[str, str]:
    if not all("=" in pair for pair in pairs):
        raise click.UsageError(f"{option} takes NAME=VALUE.")
    return dict(pair.split("=", 1) for pair in pairs)


def _json_or_text(value: str) -> Any:
    with contextlib.suppress(ValueError):
        return json.loads(value)
    return value


@agents_command.command("show")
@click.argument("name")
@json_option
def show_agent(name: str, as_json: bool) -> None:
    """Show an agent's whole registration."""
    agent = connect().get_agent(name)
    if as_json:
        output.print_json(agent)
        return
    output.say(agent.name, "bold")
    print_fields(
        [
            ("protocol", agent.protocol + (" (discovered)" if agent.discovered else "")),
            ("url", agent.url),
            ("agent name", agent.agent_name),
            ("model", agent.model),
            ("key variable", agent.key_env),
            ("headers", ", ".join(f"{name}={value}" for name, value in agent.headers.items())),
            ("parameters", ", ".join(f"{name}={json.dumps(value)}" for name, value in agent.parameters.items())),
            ("requests per minute", f"{agent.requests_per_minute:g}" if agent.requests_per_minute else None),
            ("description", agent.description),
            ("instructions", agent.instructions),
            ("skills", ", ".join(skill.name for skill in agent.skills)),
            ("file delivery", agent.file_delivery),
        ],
        indent=2,
    )


@agents_command.command("remove")
@click.argument("name")
@json_option
def remove_agent(name: str, as_json: bool) -> None:
    """Forget an agent."""
    connect().delete_agent(name)
    output.print_json({"name": name}) if as_json else output.say(f"Removed {name}.")


dead_letters_command = listing_group(
    "dead-letters", "List, replay and remove the queue commands that kept failing. For admins."
)


@dead_letters_command.command("list")
@json_option
def list_dead_letters(as_json: bool) -> None:
    """List them, without their bodies or tokens. This is the default."""
    letters = connect().list_dead_letters()
    if as_json:
        output.print_json(letters)
    elif not letters:
        output.note("There are no dead letters.")
    else:
        print_table(_DEAD_LETTER_COLUMNS, [(str(x.id), x.operation, x.message_id or "", x.created_at) for x in letters])


@dead_letters_command.command("replay")
@click.argument("ids", metavar="[ID]...", nargs=-1)
@click.option("--all", "everything", is_flag=True, help="Replay every one, oldest first.")
@json_option
def replay_dead_letter(ids: tuple[str, ...], everything: bool, as_json: bool) -> None:
    """Try commands again, as their senders. One that had its effect does not have it twice."""
    if everything == bool(ids):
        raise click.UsageError("Give either ids or --all.")
    client = connect()
    replays = []
    for letter in ids or client.list_dead_letters():
        replays.append(replayed := client.replay_dead_letter(letter))
        if not as_json:
            output.say(f"{replayed.id}: {f'refused. {replayed.error.message}' if replayed.error else 'done.'}")
    if as_json:
        output.print_json(replays)
    if any(replayed.error for replayed in replays):
        raise SystemExit(Exit.ATTENTION)


@dead_letters_command.command("remove")
@click.argument("letter", metavar="ID")
@json_option
def remove_dead_letter(letter: str, as_json: bool) -> None:
    """Give up on a command."""
    connect().delete_dead_letter(letter)
    output.print_json({"id": letter}) if as_json else output.say(f"Removed {letter}.")


@click.command("doctor")
@click.option("--verify-contents", is_flag=True, help="Also read every file, and compare it with its hash.")
@click.option("--delete-unreferenced", is_flag=True, help="Delete for good the objects that nothing refers to.")
@click.option("--recount-quotas", is_flag=True, help="Correct each dataset's count of bytes.")
@yes_option
@json_option
def doctor_command(
    verify_contents: bool, delete_unreferenced: bool, recount_quotas: bool, yes: bool, as_json: bool
) -> None:
    """Check each connection, and compare the bucket with the files and the quotas. For admins.

    It exits with 7 if something is down, and otherwise with 8 if it has findings.
    """
    # An outage is what it is here to report, and not to wait out, unless that would lose hours of reading.
    client = click.get_current_context().with_resource(Client() if verify_contents else Client(retries=1))
    diagnosis = _diagnose(client, verify_contents)
    deletes = delete_unreferenced and diagnosis.storage is not None and diagnosis.storage.unreferenced_count > 0
    recounts = recount_quotas and bool(diagnosis.wrong_quotas)
    if deletes and diagnosis.storage:
        output.confirm(f"Delete {_unreferenced(diagnosis.storage)} for good?", yes=yes)
    if deletes or recounts:
        done = client.repair(delete_unreferenced=deletes, recount_quotas=recounts)
        objects, datasets = counted(done.deleted_objects, "object"), counted(done.recounted_datasets, "dataset")
        output.note(f"Deleted {objects}, and recounted {datasets}.")
        diagnosis = _diagnose(client, verify_contents=False).model_copy(update={"contents": diagnosis.contents})

    output.print_json(diagnosis) if as_json else _print_diagnosis(diagnosis)
    if not diagnosis.is_connected:
        raise SystemExit(Exit.UNAVAILABLE)
    if diagnosis.has_findings:
        raise SystemExit(Exit.ATTENTION)


def _diagnose(client: Client, verify_contents: bool) -> Findings:
    try:
        with output.bar("Checking") as show:
            diagnosis = client.diagnose(verify_contents=verify_contents, progress=partial(show, "Reading files"))
    except (TransportError, Unavailable) as error:
        api = ConnectionState(name="api", problem=error.message)
        return Findings(connections=[api], storage=None, wrong_quotas=None)
    return diagnosis.model_copy(update={"connections": [ConnectionState(name="api"), *diagnosis.connections]})


def _print_diagnosis(diagnosis: Findings) -> None:
    for connection in diagnosis.connections:
        _print_state("down" if connection.problem else "ok", connection.name, connection.problem or "")
    if diagnosis.storage:
        _print_storage(diagnosis.storage)
    else:
        _print_skipped("files", diagnosis, needs=("api", "database", "broker", "artifact store", "data bucket"))
    if diagnosis.contents:
        _print_contents(diagnosis.contents)
    if diagnosis.wrong_quotas is None:
        _print_skipped("quotas", diagnosis, needs=("api", "database"))
    elif wrong := diagnosis.wrong_quotas:
        _print_state(
            "wrong", "quotas", f"Off in {counted(len(wrong), 'dataset')}. Pass --recount-quotas to correct that."
        )
        _print_details([_about_quota(quota) for quota in wrong], len(wrong))
    else:
        _print_state("ok", "quotas")


def _print_skipped(name: str, diagnosis: Diagnosis, *, needs: Sequence[str]) -> None:
    down = [f"the {each.name}" for each in diagnosis.connections if each.problem and each.name in needs]
    _print_state("skipped", name, f"They cannot be checked without {' and '.join(down)}.")


def _print_storage(storage: StorageReport) -> None:
    files = counted(storage.files, "file")
    if storage.missing:
        _print_state("wrong", "files", f"{storage.missing_count:,} of {files} missing. Restore or attach them again.")
        _print_details([_about_missing(file) for file in storage.missing], storage.missing_count)
    else:
        _print_state("ok", "files", f"{files}, none missing.")
    if storage.unreferenced:
        _print_state("wrong", "objects", f"{_unreferenced(storage)}. Pass --delete-unreferenced to delete them.")
        _print_details(
            [f"{found.key} ({size(found.size)})" for found in storage.unreferenced], storage.unreferenced_count
        )
    else:
        _print_state("ok", "objects", f"{counted(storage.objects, 'object')}, none unreferenced.")


def _print_contents(contents: ContentsReport) -> None:
    files = f"{counted(contents.files, 'file')} ({size(contents.bytes)})"
    if faulty := contents.faulty:
        advice = "Restore or attach them again."
        _print_state("wrong", "contents", f"{len(faulty):,} of {files} missing or altered. {advice}")
        _print_details([_about_missing(file) for file in faulty], len(faulty))
    else:
        _print_state("ok", "contents", f"{files}, each with the bytes that were stored.")


def _unreferenced(storage: StorageReport) -> str:
    return f"{counted(storage.unreferenced_count, 'unreferenced object')} ({size(storage.unreferenced_bytes)})"


def _about_missing(file: MissingObject) -> str:
    if file.stored_hash:
        state = f"holds other bytes, whose SHA-256 is {file.stored_hash}"
    else:
        state = "is absent" if file.stored_size is None else f"has {file.stored_size:,} bytes, not {file.size:,}"
    return f"{file.dataset_name}, example {file.example_id}, {file.filename}: {file.key} {state}"


def _about_quota(quota: WrongQuota) -> str:
    return f"{quota.dataset_name} counts {quota.artifact_bytes:,} bytes and holds {quota.held_bytes:,}"


def _print_state(state: str, name: str, text: str = "") -> None:
    rest = f"{name:<19}{text}".rstrip()
    output.say(Text.assemble((f"{state:<9}", _STYLES[state]), safe_text.one_line(rest)))


def _print_details(lines: Sequence[str], total: int) -> None:
    for line in lines[:_MOST_SHOWN]:
        output.say(f"{'':<11}{line}")
    if total > _MOST_SHOWN:
        output.say(f"{'':<11}and {total - _MOST_SHOWN:,} more; --json lists up to 1,000", "dim")
