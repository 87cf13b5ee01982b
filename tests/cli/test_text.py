import json
import re
import unicodedata
from pathlib import Path

import click
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalstore._internal import safe_text
from evalstore_cli.commands.files import local_name
from evalstore_cli.examples import word_diff
from evalstore_cli.exits import Exit
from evalstore_cli.main import COMMANDS, evalstore
from evalstore_cli.options import parse_where
from evalstore_cli.wording import in_flags
from tests.support.paths import ROOT

BIDI = "\u061c\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"
seeded = settings(derandomize=True, max_examples=200, deadline=None, database=None)
awkward = st.text(st.characters(codec="utf-8") | st.sampled_from(f"\x1b\x9b\r\n\t\x07./\\-\U000e0041{BIDI}"))


def steering(text):
    return {character for character in text if unicodedata.category(character) == "Cc" or character in BIDI}


@seeded
@given(awkward)
def test_nothing_that_steers_a_terminal_is_left(text):
    assert not steering(safe_text.one_line(text) + safe_text.excerpt(text, 20))
    assert steering(safe_text.block(text)) <= {"\n", "\t"}
    assert len(safe_text.excerpt(text, 20)) <= 20


@seeded
@given(awkward)
def test_safe_json_has_the_same_value(text):
    document = safe_text.json_text(json.dumps(text, ensure_ascii=False))

    assert json.loads(document) == text
    assert not steering(document)


def test_ordinary_text_in_any_script_is_left_alone():
    text = "naïve 日本語 مرحبا می\u200cخواهم 👩\u200d💻 [red]"
    assert safe_text.one_line(text) == text


@seeded
@given(awkward | st.sampled_from(["..", "../x", "/etc/x", "..\\x", "C:x", ".bashrc", "-rf", "é" * 255]))
def test_a_stored_filename_stays_one_plain_name(filename):
    name = local_name(filename)

    assert Path("folder", name).parts == ("folder", name)
    assert not name.startswith((".", "-"))
    assert not steering(name)
    assert len(name.encode()) <= 255


@pytest.mark.parametrize(
    ("before", "after", "marked"),
    [
        ("The cat sat.", "The dog sat.", "The [-cat-]{+dog+} sat."),
        ("a big red car", "a small blue car", "a [-big red-]{+small blue+} car"),
        ("", "new", "{+new+}"),
        ("end", "end ", "end{+·+}"),
        ("今天下雨", "明天下雨", "[-今-]{+明+}天下雨"),
        ("a", "\x1b", "[-a-]{+\\x1b+}"),
    ],
)
def test_a_diff_marks_the_words_that_changed(before, after, marked):
    assert word_diff(before, after, in_colour=False).plain == marked


def test_a_diff_of_long_texts_shows_only_the_surroundings_of_a_change():
    filler = "word " * 200_000
    marked = word_diff(f"{filler}old {filler}", f"{filler}new {filler}", in_colour=False).plain

    assert "word [-old-]{+new+} word" in marked
    assert len(marked) < 200


def test_where_stands_for_the_text_and_for_the_value_that_it_spells():
    conditions = ("a=3", "a=x=y", "b=007", "c=true", "d=null", "e=[1]", "f=1e999", "g=", "h=NaN")

    assert parse_where(conditions) == {
        "a": ["3", 3, "x=y"],
        "b": ["007"],
        "c": ["true", True],
        "d": ["null", None],
        "e": ["[1]"],
        "f": ["1e999"],
        "g": [""],
        "h": ["NaN"],
    }


@pytest.mark.parametrize(
    ("command", "message", "respelled"),
    [
        ("import", "Pass mode=replace, or force=true.", "Pass --replace, or --force."),
        ("import", "use header=false (promptField=1).", "use --no-header (--prompt-field 1)."),
        ("import", "pass an empty keyField or go", "pass --key-field '' or go"),
        ("import", "try charset=shift_jis or charset=gbk.", "try --charset shift_jis or --charset gbk."),
        ("import", "Choose with sheet.", "Choose with --sheet."),
        ("import", "It's 'keyField', so use keyField.", "It's 'keyField', so use --key-field."),
        ("agents", "use keyEnv", "use --key-env"),
        ("list", "Pass force=true.", "Pass force=true."),
    ],
)
def test_a_parameter_becomes_the_flag_of_the_running_command(command, message, respelled):
    with click.Context(evalstore) as ctx:
        ctx.invoked_subcommand = command
        assert in_flags(message) == respelled


def test_every_command_takes_json_and_is_in_the_manual_with_every_exit_code():
    manual = ROOT.joinpath("docs", "reference", "commands.md").read_text()
    for name in (name for section in COMMANDS.values() for name in section):
        command = evalstore.get_command(click.Context(evalstore), name)
        leaves = command.commands.values() if isinstance(command, click.Group) else [command]

        assert re.search(rf"`{name}[ `]", manual), name
        assert name in ("up", "serve", "mcp") or all(any("--json" in p.opts for p in leaf.params) for leaf in leaves)
    assert all(f"| {code.value} |" in manual for code in Exit)
