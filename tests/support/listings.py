"""The listings of a page of the manual, and a script that runs them in order.

- A `python` listing is run. All of a page's share their variables, and may `await`. A `text` listing straight after one
  is what it prints.
- In a `console` listing, each line that starts with `$ ` is run on a terminal, and the lines below it are its output.
  `...` stands for any text. Ids, tokens and times may differ, and a later command is given the real ids and tokens.
- A listing in any language whose first line is `# file: PATH` is written there before anything is run.
- A listing whose first line is `# pip install ...` needs other libraries, and is run by tests/deploy/test_recipes.py.
"""

import ast
import asyncio
import contextlib
import doctest
import inspect
import json
import os
import pty
import re
import subprocess
import sys
import textwrap
from itertools import pairwise
from pathlib import Path

LISTING = re.compile(r"^( *)```(\w*)[^\n]*\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
TRANSCRIPT = "transcript.jsonl"
_ID_OR_TOKEN = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|evs_[\w-]{43}")
_TIME = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d\S*|\b[\d,.]+ m?s\b|just now|\d+ \w+ ago")
# A dumb terminal gets tables, and neither colours nor progress bars.
_TERMINAL = {"TERM": "dumb", "NO_COLOR": "1", "COLUMNS": "120", "LINES": "50"}


def script_of(page):
    """The listings on the lines that they have in the page, so that a traceback points there."""
    text, script = page.read_text(), ""
    for listing in LISTING.finditer(text):
        content = textwrap.dedent(listing[3])
        if listing[2] == "console":
            content = f"_terminal.run({COMMAND.findall(content)!r})\n"
        elif listing[2] != "python" or content.startswith(("# pip install ", "# file: ")):
            continue
        script += "\n" * (text.count("\n", 0, listing.start(3)) - script.count("\n")) + content
    return script


def write_files(page, folder):
    for listing in LISTING.finditer(page.read_text()):
        if named := re.match(r"# file: (\S+)\n", content := textwrap.dedent(listing[3])):
            (path := folder / named[1]).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(content[named.end() :])


def shown_prints(page):
    """The `text` listings that come straight after a `python` one."""
    text = page.read_text()
    return [
        shown[3]
        for code, shown in pairwise(LISTING.finditer(text))
        if (code[2], shown[2]) == ("python", "text") and text[code.end() : shown.start()].isspace()
    ]


def is_as_shown(shown, printed):
    shown, printed = (_TIME.sub("TIME", _ID_OR_TOKEN.sub("ID", text)) for text in (shown, printed))
    return doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)


def is_among(shown, printed):
    # Space at either end is ignored, so each `...` is given a word to match.
    return is_as_shown(f"...\n{shown}...", f"start\n{printed}end")


class Terminal:
    """Runs commands, and records what they print."""

    def __init__(self, addresses):
        self._addresses = addresses
        self._real = dict(addresses)
        self._status = 0

    def run(self, commands):
        for command, shown in commands:
            printed = self._output_of(command)
            self._real |= zip(_ID_OR_TOKEN.findall(shown), _ID_OR_TOKEN.findall(printed), strict=False)
            with Path(TRANSCRIPT).open("a") as transcript:
                print(json.dumps({"command": command, "shown": shown, "printed": printed}), file=transcript)

    def _output_of(self, command):
        for shown, real in self._real.items():
            command = command.replace(shown, real)
        screen, device = pty.openpty()
        # Each command has a shell of its own, so it is given the last one's status for `echo $?`.
        shell = ["sh", "-c", f"(exit {self._status}); {command}"]
        environment = os.environ | _TERMINAL
        with subprocess.Popen(shell, stdin=subprocess.DEVNULL, stdout=device, stderr=device, env=environment) as run:
            os.close(device)
            content = b""
            with contextlib.suppress(OSError):  # This is how Linux says that the terminal was closed.
                while chunk := os.read(screen, 65536):
                    content += chunk
        os.close(screen)
        self._status = run.returncode
        printed = "".join(f"{line.rstrip()}\n" for line in content.decode().strip("\r\n").splitlines())
        for shown, real in self._addresses.items():
            printed = printed.replace(real, shown)
        return printed


def main(page, addresses):
    """`addresses` is JSON that gives the real address for each one that the manual shows."""
    code = compile(script_of(Path(page)), page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    given = {"data_dir": Path("servers").resolve(), "_terminal": Terminal(json.loads(addresses))}
    result = eval(code, {"__name__": "__main__", **given})
    if inspect.iscoroutine(result):
        asyncio.run(result)


if __name__ == "__main__":
    sys.path[0] = str(Path.cwd())  # As for a script in the reader's own folder.
    main(*sys.argv[1:])
