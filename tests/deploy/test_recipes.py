"""The docs' recipes for agent frameworks, each beside `evalstore-client` in an environment of its own."""

import json
import re
import subprocess
import sys

import pytest

from tests.deploy.test_client_distribution import uv
from tests.support.paths import ROOT

RECIPE = re.compile(r"^```python\n(# pip install ([^\n]+)\n.*?)^```", re.MULTILINE | re.DOTALL)
RECIPES = {found[2]: found[1] for page in ROOT.glob("docs/**/*.md") for found in RECIPE.finditer(page.read_text())}
WITH_A_FOLLOW_UP = """
chat = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Where is order 7?"}]
example = Example(prompt="Where is order 7?", input=chat, follow_ups=[{"prompt": "And order 8?"}])
for result in run, evaluate(Dataset([example]), agent, summary=False):
    print(next(result.trials()).model_dump_json())
"""


def test_the_recipes_are_found():
    assert RECIPES.keys() >= {"pydantic-ai-slim", "langchain"}


@pytest.mark.parametrize("libraries", sorted(RECIPES))
def test_a_recipe_passes_on_tool_calls_and_tokens_and_holds_a_conversation(libraries, tmp_path):
    uv("venv", tmp_path / "venv", "--python", sys.executable)
    fresh = ["--reinstall-package", "evalstore-client"]
    uv("pip", "install", "--python", tmp_path / "venv", *fresh, "./deploy/client", *libraries.split())

    command = [tmp_path / "venv/bin/python", "-c", RECIPES[libraries] + WITH_A_FOLLOW_UP]
    done = subprocess.run(command, cwd=tmp_path, env={}, capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    single, conversation = map(json.loads, done.stdout.splitlines()[-2:])
    assert [(call["name"], *call["arguments"]) for call in single["toolCalls"]] == [("order_status", "order")]
    assert min(single["usage"].values()) > 0
    assert conversation["error"] is None
    assert [message["role"] for message in conversation["transcript"]] == ["system", *["user", "assistant"] * 2]
