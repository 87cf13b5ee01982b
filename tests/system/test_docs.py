"""Runs the listings of the README and of every page under docs/, as tests/support/listings.py describes.

Each page has an empty folder and a stack of its own. The folder has docs/examples, and a guide starts with a copy of
those files. The stack has the agents "Orchestrator" and "Support". For all but the guides, it also has the dataset
"support" with the release "v1", and the folder has the same examples as support.csv.
"""

import asyncio
import contextlib
import json
import os
import shutil
import sys
from asyncio.subprocess import DEVNULL, PIPE, STDOUT
from pathlib import Path

import pytest

from tests.support import listings
from tests.support.api_client import data
from tests.support.paths import ROOT
from tests.support.scripted_agents import a2a_agent, drafting, sam_agent
from tests.support.scripted_agents.example import example_agent
from tests.support.scripted_agents.sam_gateway import card

SUPPORT = """prompt,expected_response,topic
When do I get my money back?,In five working days.,refund
Can I return a sale item?,Within 14 days.,return
Do you ship to Norway?,Yes.,shipping
"""
DOCS = ROOT / "docs"
GUIDES = sorted(DOCS.glob("guides/*.md"))
PAGES = [page for page in [ROOT / "README.md", *sorted(DOCS.glob("**/*.md"))] if listings.script_of(page)]
# The addresses that the manual shows.
SERVER, GATEWAY, EXAMPLE_AGENT = "http://127.0.0.1:3000", "http://127.0.0.1:8000", "http://127.0.0.1:9999"


def quoting_the_handbook():
    draft = drafting(as_data=True)

    async def script(request):
        evidence = {"reference_context": ["You can return an item for 30 days after its delivery"]}
        return json.dumps([example | evidence for example in (await draft(request))["examples"]])

    return script


@contextlib.asynccontextmanager
async def stack_for(page, custom_stack):
    """Gives the stack, and the real address for each one that the page shows."""
    script, addresses, settings = listings.script_of(page), {}, {}
    async with contextlib.AsyncExitStack() as running:
        if EXAMPLE_AGENT in script:
            addresses[EXAMPLE_AGENT], _ = await running.enter_async_context(example_agent())
        if GATEWAY in script:
            gateway = await running.enter_async_context(sam_agent(drafting()))
            gateway.cards = [
                card("OrchestratorAgent", "Hands tasks to other agents."),
                card("Support", "Answers FAQs."),
            ]
            addresses[GATEWAY] = gateway.registration["url"]
            settings = {"sam_gateway_url": addresses[GATEWAY], "dataset_gen_agent": "OrchestratorAgent"}
        stack = await running.enter_async_context(custom_stack(**settings))
        if not settings:
            agent = await running.enter_async_context(a2a_agent(quoting_the_handbook()))
            for name in ("Orchestrator", "Support"):
                await stack.api.register(name, agent)
        if page not in GUIDES:
            support = await stack.api.dataset(name="support")
            data(await stack.api.import_(support, SUPPORT))
            data(await stack.api.release(support, "v1"))
        yield stack, addresses | {SERVER: stack.url}


async def follow(page, custom_stack, folder):
    """Gives what the page's Python printed, and a record of each of its commands."""
    (folder / "support.csv").write_text(SUPPORT)
    (transcript := folder / listings.TRANSCRIPT).touch()
    shutil.copytree(DOCS / "examples", folder if page in GUIDES else folder / "docs/examples", dirs_exist_ok=True)
    listings.write_files(page, folder)
    async with stack_for(page, custom_stack) as (stack, addresses):
        environment = {name: value for name, value in os.environ.items() if not name.startswith("EVALSTORE_DATA")}
        environment |= {"EVALSTORE_URL": stack.url, "EVALSTORE_TOKEN": stack.token}
        environment["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.defpath])
        command = [sys.executable, listings.__file__, page, json.dumps(addresses)]
        process = await asyncio.create_subprocess_exec(
            *command, cwd=folder, env=environment, stdin=DEVNULL, stdout=PIPE, stderr=STDOUT
        )
        printed = (await process.communicate())[0].decode().replace(stack.url, SERVER)

    assert process.returncode == 0, printed
    return printed, [json.loads(line) for line in transcript.read_text().splitlines()]


def test_the_listings_are_found():
    assert "client.push(" in listings.script_of(DOCS / "topics" / "python-client.md")
    assert "95% interval" in listings.shown_prints(ROOT / "README.md")[0]
    assert all("_terminal.run([(" in listings.script_of(guide) for guide in GUIDES)


def test_only_ids_times_and_what_is_left_out_may_differ_from_the_output_that_is_shown():
    shown = "Run 01a2d54e-c42a-71fb-926e-79be7254a1ef took 12 ms.\n...\nnumber  0.750\n"
    printed = "Run 01a2d54e-0000-71fb-926e-79be72540000 took 1.5 s.\nIt had 4 trials.\nnumber  0.750\n"

    assert listings.is_as_shown(shown, printed)
    assert not listings.is_as_shown(shown, printed.replace("0.750", "0.500"))
    assert not listings.is_as_shown("", "Error: There is no such dataset.\n")


def test_what_a_listing_prints_may_be_all_or_a_part_of_what_its_page_prints():
    assert listings.is_among("3 were kept.\n", "3 were kept.\n")
    assert listings.is_among("3 were kept.\n", "Drafting.\n3 were kept.\nDone.\n")
    assert not listings.is_among("3 were kept.\n", "13 were kept.\n")


def test_the_guides_can_be_read_in_an_hour():
    assert sum(len(guide.read_text().split()) for guide in GUIDES) < 12_000


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
async def test_every_listing_runs_and_prints_what_is_shown(page, custom_stack, tmp_path):
    printed, commands = await follow(page, custom_stack, tmp_path)

    for shown in listings.shown_prints(page):
        assert listings.is_among(shown, printed), printed
    for each in commands:
        assert listings.is_as_shown(each["shown"], each["printed"]), f"$ {each['command']}\n{each['printed']}"
