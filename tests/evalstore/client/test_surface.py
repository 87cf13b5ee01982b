import inspect
import subprocess
import sys

import pytest

import evalstore
from evalstore import AsyncClient, Client
from evalstore.client import _options as options
from evalstore.models import agents, examples, imports, runs


def public(kind):
    return {name: member for name, member in inspect.getmembers(kind, callable) if not name.startswith("_")}


def test_both_clients_have_the_same_methods_with_the_same_signatures():
    blocking, asynchronous = public(Client), public(AsyncClient)

    assert blocking.keys() == asynchronous.keys()
    assert inspect.signature(Client) == inspect.signature(AsyncClient)
    for name, method in blocking.items():
        assert inspect.signature(method) == inspect.signature(asynchronous[name])
        assert method.__doc__


@pytest.mark.parametrize(
    ("keywords", "request_type", "named_apart"),
    [
        (options.ExportOptions, imports.ExportExamples, {"dataset_id", "format"}),
        (options.ImportFileOptions, imports.ImportDataset, {"name", "filename", "upload_id"}),
        (options.ApplyOptions, imports.ApplyDataset, {"name", "filename", "upload_id"}),
        (options.ExampleFields, examples.CreateExample, {"dataset_id"}),
        (options.RunOptions, runs.StartRun, {"dataset_id", "target_agent", "baseline", "wait"}),
        (options.AgentFields, agents.RegisterAgent, {"name"}),
    ],
)
def test_typed_keywords_keep_up_with_the_requests(keywords, request_type, named_apart):
    # The project is an argument of the client.
    assert keywords.__optional_keys__ == request_type.model_fields.keys() - named_apart - {"project"}


def test_every_public_name_exists_and_no_other():
    assert all(getattr(evalstore, name) for name in evalstore.__all__)
    assert not hasattr(evalstore, "Clint")


def test_importing_the_package_and_listing_the_commands_load_no_slow_library():
    script = """
import sys
from evalstore_cli.main import evalstore
evalstore(["--help"], standalone_mode=False)
assert not {"httpx", "pydantic", "rich", "asyncio"} & sys.modules.keys()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    assert "restore" in done.stdout
