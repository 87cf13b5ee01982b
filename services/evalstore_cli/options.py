"""The options that several commands share."""

from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any

import click

from evalstore._internal import exact_json
from evalstore.client import Client, SelectionOptions
from evalstore_cli import output

Action = Callable[..., None]


def connect(url: str | None = None, project: str | None = None) -> Client:
    """`project` is a config's own, which --project outranks."""
    ctx = click.get_current_context()
    return ctx.with_resource(Client(url, project=ctx.meta.get("project") or project))


def _note_json(ctx: click.Context, _: click.Parameter, wanted: bool) -> bool:
    ctx.meta[output.WANTS_JSON] = wanted or ctx.meta.get(output.WANTS_JSON, False)
    return bool(ctx.meta[output.WANTS_JSON])


json_option = click.option("--json", "as_json", is_flag=True, callback=_note_json, help="Print the result as JSON.")
yes_option = click.option("-y", "--yes", is_flag=True, help="Go ahead without asking.")
message_option = click.option("-m", "--message", help="A note to keep with the new version.")
version_option = click.option("--version", metavar="VERSION", help="A number or a release. By default, the latest.")


def listing_group(name: str, description: str) -> click.Group:
    """A group of commands that runs its `list` when none is named."""

    @click.group(name, help=description, invoke_without_command=True)
    @json_option
    @click.pass_context
    def group(ctx: click.Context, as_json: bool) -> None:
        if ctx.invoked_subcommand is None:
            ctx.invoke(group.commands["list"], as_json=as_json)

    return group


def role_option(action: Action) -> Action:
    """Gives the command `role`."""

    @click.option("--role", type=click.Choice(["input", "expected"]), help="Which file. By default, the input file.")
    @click.option("--expected", is_flag=True, help="Short for --role expected: what answers are graded against.")
    @wraps(action)
    def with_role(*, role: str | None, expected: bool, **others: Any) -> None:
        if expected and role == "input":
            raise click.UsageError("--expected and --role input name different files.")
        action(role="expected" if expected else role or "input", **others)

    return with_role


def limit_options(on_terminal: int) -> Callable[[Action], Action]:
    """Gives the command `limit`. Only a person gets a default one: a program gets everything."""

    def decorate(action: Action) -> Action:
        @click.option("-n", "--limit", type=click.IntRange(0), metavar="N", help="Show at most this many.")
        @click.option("--all", "everything", is_flag=True, help=f"Show all, and not {on_terminal}, on a terminal.")
        @wraps(action)
        def limited(*, limit: int | None, everything: bool, **others: Any) -> None:
            if limit is None and output.on_terminal() and not others["as_json"]:
                limit = on_terminal
            action(limit=None if everything else limit, **others)

        return limited

    return decorate


def selection_options(action: Action) -> Action:
    """Gives the command `selection`."""

    @version_option
    @click.option("--number", "sequence_numbers", multiple=True, type=int, help="Has this number. Repeatable.")
    @click.option("--where", multiple=True, metavar="PATH=VALUE", help="A metadata value. Repeat a path for either.")
    @click.option("--tag", multiple=True, help="Has this tag. Repeat it for all of several.")
    @click.option("--split", multiple=True, help="Is in this split. Repeat it for either.")
    @click.option("--sandbox", multiple=True, metavar="TYPE", help="Has this type of sandbox.")
    @click.option("--has-expected/--no-expected", default=None, help="Has an expected response or file, or has none.")
    @click.option("--search", help="Text in any turn, answer, choice, tool or other reference.")
    @wraps(action)
    def selecting(*, where: tuple[str, ...], **others: Any) -> None:
        chosen = {name: others.pop(name, None) for name in SelectionOptions.__annotations__}
        chosen["filter"] = parse_where(where) or None
        action(selection={name: value for name, value in chosen.items() if value not in (None, ())}, **others)

    return selecting


def parse_where(conditions: tuple[str, ...]) -> dict[str, list[object]]:
    """A shell has only text, and a CSV column holds "3" where JSON holds 3. So a value stands for both."""
    wanted: dict[str, list[object]] = {}
    for condition in conditions:
        path, equals, text = condition.partition("=")
        if not (path and equals):
            raise click.BadParameter(f"{condition!r} is not PATH=VALUE, such as topic=refund.", param_hint="--where")
        wanted.setdefault(path, []).append(text)
        with suppress(ValueError):
            value = exact_json.loads(text)
            exact_json.check_storable(value, max_depth=0)
            wanted[path].append(value)
    return wanted
