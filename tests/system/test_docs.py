"""Runs the Python listings of the README and of every page under docs/.

A page's listings run in order, as one script that may `await`, in an empty folder and on a stack of its own. That
stack has the agents "Orchestrator" and "Support", and the dataset "support" with the release "v1". The folder has
the same examples as support.csv, and docs/examples.
A listing in any language whose first line is `# file: PATH` is also written there.
One whose first line is `# pip install ...` needs other libraries, and is run by tests/deploy/test_recipes.py.
"""

import asyncio
import os
import re
import shutil
import sys
import textwrap
from asyncio.subprocess import PIPE, STDOUT

import pytest

from tests.support.api_client import data
from tests.support.paths import ROOT
from tests.support.scripted_agents import a2a_agent, drafting

LISTING = re.compile(r"^( *)```(\w*)[^\n]*\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
SUPPORT = """prompt,expected_response,topic
When do I get my money back?,In five working days.,refund
Can I return a sale item?,Within 14 days.,return
Do you ship to Norway?,Yes.,shipping
"""
RUNNER = """
import ast, asyncio, inspect, pathlib, sys

code = compile(sys.stdin.read(), sys.argv[1], "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
result = eval(code, {"__name__": "__main__", "data_dir": pathlib.Path("servers").resolve()})
if inspect.iscoroutine(result):
    asyncio.run(result)
"""


def script_of(page):
    """The listings on the lines that they have in the page, so that a traceback points there."""
    text, script = page.read_text(), ""
    for listing in LISTING.finditer(text):
        if listing[2] == "python" and not listing[3].startswith("# pip install "):
            script += "\n" * (text.count("\n", 0, listing.start(3)) - script.count("\n")) + textwrap.dedent(listing[3])
    return script


def write_files(page, folder):
    (folder / "support.csv").write_text(SUPPORT)
    shutil.copytree(ROOT / "docs/examples", folder / "docs/examples")
    for listing in LISTING.finditer(page.read_text()):
        if named := re.match(r"# file: (\S+)\n", content := textwrap.dedent(listing[3])):
            (path := folder / named[1]).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(content[named.end() :])


PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))] if script_of(page)]


def test_the_listings_are_found():
    assert "client.push(" in script_of(ROOT / "docs" / "python.md")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
async def test_every_python_listing_runs(page, custom_stack, tmp_path):
    write_files(page, tmp_path)
    async with custom_stack() as stack, a2a_agent(drafting()) as agent:
        for name in ("Orchestrator", "Support"):
            await stack.api.register(name, agent)
        support = await stack.api.dataset(name="support")
        data(await stack.api.import_(support, SUPPORT))
        data(await stack.api.release(support, "v1"))

        environment = {name: value for name, value in os.environ.items() if not name.startswith("EVALSTORE_DATA")}
        environment |= {"EVALSTORE_URL": stack.url, "EVALSTORE_TOKEN": stack.token}
        process = await asyncio.create_subprocess_exec(
            sys.executable, "-c", RUNNER, page, cwd=tmp_path, env=environment, stdin=PIPE, stdout=PIPE, stderr=STDOUT
        )
        printed, _ = await process.communicate(script_of(page).encode())

    assert process.returncode == 0, printed.decode()
    if page.name == "README.md":
        shown = next(listing[3] for listing in LISTING.finditer(page.read_text()) if listing[2] == "text")
        assert shown in printed.decode()
