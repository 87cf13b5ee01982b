"""The page of commands, from their help texts."""

import re
from collections.abc import Iterator

import click

from evalstore_cli.exits import Exit
from evalstore_cli.main import COMMANDS, evalstore
from evalstore_local.__main__ import main as up
from scripts.reference.markdown import code, link, listing, prose, series, table
from scripts.reference.source import attribute_docs

_INTRODUCTION = """\
`evalstore COMMAND --help` prints the same in a terminal. [The command line](../topics/command-line.md) explains how
commands find the server, how to name datasets and examples, and what they print."""


def page() -> Iterator[str]:
    yield from ("# Commands", _INTRODUCTION)
    summaries = {name: summary for section in COMMANDS.values() for name, (_, summary) in section.items()}
    rows = [(link(f"evalstore {name}", text=code(name)), prose(summary)) for name, summary in summaries.items()]
    yield table(("Command", "Does"), rows)
    root = click.Context(evalstore, info_name="evalstore")
    yield from ("These options come before the command:", _options(root))
    for heading, section in COMMANDS.items():
        yield f"## {heading}"
        for name in section:
            # `evalstore up` hands its arguments to the local stack's own command.
            yield from _command(up if name == "up" else evalstore.get_command(root, name), name, root)
    meanings = attribute_docs(Exit)
    yield "## Exit codes"
    yield table(("Code", "Means"), [("0", "Done."), *((str(each.value), prose(meanings[each.name])) for each in Exit)])


def _command(command: click.Command | None, name: str, parent: click.Context) -> Iterator[str]:
    assert command, name
    ctx = click.Context(command, parent, name)
    yield f"### {ctx.command_path}"
    if isinstance(command, click.Group):
        yield prose(command.help)
        for member in command.list_commands(ctx):
            yield from _command(command.get_command(ctx, member), member, ctx)
    else:
        yield listing("text", [" ".join([ctx.command_path, *command.collect_usage_pieces(ctx)])])
        yield from (prose(command.help), _options(ctx))


def _options(ctx: click.Context) -> str:
    options = [option for option in ctx.command.params if isinstance(option, click.Option) and not option.hidden]
    return table(("Option", "Meaning"), [_option(option, ctx) for option in options])


def _option(option: click.Option, ctx: click.Context) -> tuple[str, str]:
    # A default in brackets is worked out on the machine that prints the help.
    meaning, *default = re.split("(?=By default)", re.sub(r"\[default: .*\]$", "", option.help or ""), maxsplit=1)
    notes = [prose(meaning)]
    value = "" if option.is_flag else option.make_metavar(ctx)
    if isinstance(option.type, click.Choice):
        notes.append(f"One of {series(map(code, option.type.choices))}.")
        value = option.metavar or str(option.name).upper()
    notes += map(prose, default)
    if option.show_default:
        notes.append(f"By default, {option.default}.")
    if option.required:
        notes.append("Required.")
    *others, last = [*option.opts, *option.secondary_opts]
    # A git host needs a bar in a table to be escaped, and the site would show the backslash.
    return ", ".join(map(code, [*others, f"{last} {value.replace('|', ' or ')}".strip()])), " ".join(notes)
