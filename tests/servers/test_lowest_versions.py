"""evalstore on the oldest libraries that pyproject.toml allows. These tests need the package index."""

import asyncio
import base64
import json
import os
import re
import subprocess
import sys
import tomllib

import pytest

from tests.deploy.programs import evaluate_with_a_file
from tests.deploy.test_client_distribution import uv
from tests.support.api_client import data, error
from tests.support.generations import pdf_of
from tests.support.paths import ROOT
from tests.support.scripted_agents import a2a_agent, drafting
from tests.support.stored_data import with_history
from tests.upgrade.test_in_place import errors_in, started

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
PACKAGES = ["evalstore_api", "evalstore_artifacts", "evalstore_cli", "evalstore_runtime", "evalstore_worker"]

IMPORT_EVERYTHING = f"""
import importlib, pkgutil
for name in {PACKAGES}:
    for module in pkgutil.walk_packages(importlib.import_module(name).__path__, name + "."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)
"""
USE_THE_CLIENT = """
import evalstore
with evalstore.Client() as client:
    dataset = evalstore.Dataset([evalstore.Example(prompt=f"{n} + 1", expected_response=str(n + 1)) for n in range(3)])
    client.push(dataset, name="sums")
    print([example.expected_response for example in client.load("sums")])
"""
USE_THE_EXTRAS = """
import evalstore, evalstore.agentic, evalstore._mcp.server
dataset = evalstore.Dataset([evalstore.Example(prompt="Why?", expected_response="Because")])
print(evalstore.Dataset.from_pandas(dataset.to_pandas())[0].prompt, dataset.to_inspect()[0].target)
"""


def install(folder, requirements):
    uv("venv", folder, "--python", sys.executable)
    uv("pip", "install", "--python", folder, "--resolution", "lowest-direct", "--only-binary", ":all:", *requirements)
    uv("pip", "install", "--python", folder, "--no-deps", "--reinstall-package", "evalstore", ".")
    return folder / "bin/python"


def output_of(python, *arguments, **variables):
    done = subprocess.run([python, "-P", *arguments], env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """Without the extras, whose own requirements would raise some of the versions."""
    return install(tmp_path_factory.mktemp("lowest"), PROJECT["dependencies"])


def test_the_oldest_libraries_can_be_installed_together_and_imported(python):
    """A floor may name a patch release that does not exist or has no wheel, so only the first two numbers count."""

    def series(version):
        return [*version.split("."), "0"][:2]

    listed = json.loads(uv("pip", "list", "--python", python, "--format", "json"))
    installed = {package["name"]: package["version"] for package in listed}
    floors = (re.match(r"([\w-]+).*?[>=]=([\d.]+)", each).groups() for each in PROJECT["dependencies"])

    assert {name: installed[name] for name, floor in floors if series(installed[name]) != series(floor)} == {}
    output_of(python, "-c", IMPORT_EVERYTHING)


async def test_the_main_job_in_every_format(python, tmp_path):
    async with started(tmp_path, python, env={"EVAL_AGENT_KEY_SHOP": "the shop's key"}) as up:
        api = up.api
        for path in await with_history(api):
            assert (await api.get(path)).status_code in (200, 410), path
        dataset = await evaluate_with_a_file(api, key_variable="EVAL_AGENT_KEY_SHOP", key="the shop's key")
        path = f"/datasets/{dataset['id']}"

        async with a2a_agent(drafting()) as orchestrator:
            await api.register("Orchestrator", orchestrator)
            asked = {"focus": "Opening hours", "numExamples": 3}
            assert data(await api.post(f"{path}/examples/generate?wait=true", json=asked))["created"] == 3
            scan = {"filename": "scan.pdf", "content": base64.b64encode(pdf_of("", "")).decode()}
            assert "may be a scan" in error(await api.post("/datasets/generate", json=asked | {"sources": [scan]}), 422)

        for answer in ("At nine", "At ten"):
            await api.add(dataset, "When does the shop open?", expectedResponse=answer)
        assert data(await api.get(f"{path}/check")), "The two answers conflict."

        for form in ("csv", "json", "jsonl", "parquet", "xlsx"):
            copy, exported = await api.dataset(), await api.export(dataset, format=form)
            data(await api.import_(copy, exported.content, format=form, force=True))
            assert await api.prompts(copy) == await api.prompts(dataset), form

        data(await api.patch(path, json={"schema": {"metadata": {"properties": {"level": {"type": "integer"}}}}}))
        error(await api.post(f"{path}/examples", json={"prompt": "p", "metadata": {"level": "x"}}), 422)

        connection = {"EVALSTORE_URL": up.connection["url"], "EVALSTORE_TOKEN": up.connection["token"]}
        assert await asyncio.to_thread(output_of, python, "-c", USE_THE_CLIENT, **connection) == "['1', '2', '3']\n"
        command = python.with_name("evalstore")
        assert "none missing" in await asyncio.to_thread(output_of, python, command, "doctor", **connection)
    assert errors_in(tmp_path) == []


@pytest.mark.timeout(600)
def test_the_extras(tmp_path):
    extras = [each for extra in PROJECT["optional-dependencies"].values() for each in extra]
    python = install(tmp_path, PROJECT["dependencies"] + extras)

    assert output_of(python, "-c", USE_THE_EXTRAS) == "Why? Because\n"
