"""docs/reference is generated from the code, by scripts/reference."""

import re
import subprocess
import sys

import pytest

from evalstore import Client
from evalstore_api.core.settings import ApiSettings
from evalstore_api.transports.http.openapi import openapi_document
from scripts.reference.markdown import prose, table
from tests.support.paths import ROOT


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    """As `make reference` would write them. It imports every module, so it gets a process of its own."""
    folder = tmp_path_factory.mktemp("reference")
    subprocess.run([sys.executable, "-m", "scripts.reference", folder], cwd=ROOT, check=True)
    return {page.name: page.read_text() for page in folder.iterdir()}


def test_the_reference_is_current(pages):
    committed = {page.name: page.read_text() for page in (ROOT / "docs" / "reference").iterdir()}

    stale = sorted(name for name in {*pages, *committed} if pages.get(name) != committed.get(name))
    assert not stale, "Run `make reference`."


def test_every_route_client_method_and_setting_is_listed(pages):
    routes = {f"{method.upper()} {path}" for path, methods in openapi_document()["paths"].items() for method in methods}
    methods = {name for name, member in vars(Client).items() if callable(member) and not name.startswith("_")}

    assert set(re.findall(r"^[A-Z]+ /.*", pages["routes.md"], re.MULTILINE)) == routes
    assert set(re.findall(r"^### Client\.(\w+)", pages["python.md"], re.MULTILINE)) == methods
    assert all(f"| `EVAL_{name.upper()}` |" in pages["settings.md"] for name in ApiSettings.model_fields)


def test_a_help_text_is_not_taken_for_markup():
    text = "Keeps <think> and [a]\n    or `a*b`, with --dry-run or EVAL_AGENT_KEY_*.\n\n    Then * | more."

    assert prose(text).split("\n\n") == [
        r"Keeps &lt;think> and \[a\] or `a*b`, with `--dry-run` or `EVAL_AGENT_KEY_*`.",
        r"Then \* &#124; more.",
    ]
    assert table(("A", "B"), [("one\n\ntwo", "")]) == "| A |\n| --- |\n| one two |"
