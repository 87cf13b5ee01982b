import json
import subprocess
import sys

import pytest

from evalstore import Dataset, Example

OPTIONAL = ["python_calamine", "xlsxwriter", "pyarrow", "numpy", "pandas", "inspect_ai", "mcp"]
USES = {
    'load("given.xlsx")': ("xlsx", "python-calamine xlsxwriter"),
    'dataset.save("out.xlsx")': ("xlsx", "python-calamine xlsxwriter"),
    'load("given.parquet")': ("parquet", "pyarrow"),
    'dataset.save("out.parquet")': ("parquet", "pyarrow"),
    "dataset.check()": ("check", "numpy"),
    "dataset.to_pandas()": ("pandas", "pandas"),
    "dataset.to_inspect()": ("inspect", "inspect-ai"),
    'Client("http://127.0.0.1").import_run("task.eval")': ("inspect", "inspect-ai"),
    "from evalstore_cli.commands.mcp import mcp_command; mcp_command.callback(False)": ("mcp", "mcp"),
    "from evalstore.agentic import create_agentic_eval_dataset": ("inspect", "inspect-ai"),
}
PREAMBLE = f"""
import json, sys
sys.modules.update(dict.fromkeys({OPTIONAL}))
from evalstore import Client, Dataset, EvalstoreError, Example, load
dataset = Dataset([Example(prompt="Why?", expected_response="Because")])
"""


def run_without_extras(script, folder):
    done = subprocess.run([sys.executable, "-c", PREAMBLE + script], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.fixture(scope="module")
def messages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("extras")
    for name in "given.xlsx", "given.parquet":
        Dataset([Example(prompt="Why?")]).save(folder / name)
    script = f"""
messages = {{}}
for use in {list(USES)}:
    try:
        exec(use)
    except EvalstoreError as error:
        assert isinstance(error, ImportError) and str(error) == error.message
        messages[use] = error.message
print(json.dumps(messages))
"""
    return run_without_extras(script, folder)


@pytest.mark.parametrize("use", USES)
def test_a_missing_extra_says_what_to_install(messages, use):
    extra, libraries = USES[use]

    assert f"`pip install {libraries}`" in messages[use]
    assert f"`{extra}` extra" in messages[use]


def test_everything_else_works_without_any_extra(tmp_path):
    script = """
import evalstore.agentic, evalstore.client, evalstore.config, evalstore.evaluators
names = ["a.csv", "a.json", "a.jsonl", "a.zip"]
for name in names:
    dataset.assign_splits(test=1).save(name)
print(json.dumps([load(name)[0].split for name in names]))
"""

    assert run_without_extras(script, tmp_path) == ["test"] * 4


def test_the_client_and_a_dataset_load_no_slow_library():
    slow = {*OPTIONAL, "yaml", "rapidfuzz", "regex"}
    script = f"import sys; from evalstore import Client, Dataset; print({slow} & sys.modules.keys())"

    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
