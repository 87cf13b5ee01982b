"""Two teams and a runner share one server from the command line, config files and Python."""

import asyncio
import pickle

import pytest

from evalstore import Client
from evalstore.errors import Forbidden, NotFound
from tests.support.api_client import unique
from tests.support.runs import adding, sums
from tests.support.scripted_agents import HttpStatus, raising
from tests.support.shell import Shell
from tests.support.teams import Team

DENIED, GATE_FAILED = 6, 8


@pytest.fixture
def evalstore(stack, tmp_path):
    return Shell(stack, tmp_path)


async def test_each_team_has_its_own_dataset_of_one_name(stack, evalstore, tmp_path):
    ours, name = unique("team"), unique()
    await evalstore("projects", "add", ours, "--quota", "1MB")
    token = (await evalstore("tokens", "add", "lead", "--role", "admin", "--project", ours)).out.strip()
    (tmp_path / "ours.csv").write_text("prompt,answer\nOurs,1\n")
    await evalstore("import", "ours.csv", "-d", name, EVALSTORE_TOKEN=token)

    async with Team(stack) as theirs:
        (tmp_path / "datasets").mkdir()
        (tmp_path / "datasets/d.yaml").write_text(f"kind: dataset\nname: {name}\nspec: {{examples_file: d.csv}}\n")
        (tmp_path / "datasets/d.csv").write_text("prompt\nTheirs\n")
        manifest = f"kind: manifest\ntarget: {{project: {theirs.name}}}\nresources: {{datasets: [d]}}\n"
        (tmp_path / "manifest.yaml").write_text(manifest)
        await evalstore("config", "apply", EVALSTORE_PROJECT=ours)
        (entry,) = await evalstore.json("audit", "--action", "datasets.apply", EVALSTORE_TOKEN=theirs.admin.token)

    def as_python_users():
        everywhere = pickle.loads(pickle.dumps(Client(stack.url, stack.token, project=theirs.name)))
        assert [example.prompt for example in everywhere.load(name)] == ["Theirs"]
        assert [example.prompt for example in Client(stack.url, token).load(name)] == ["Ours"]
        with pytest.raises(NotFound):
            Client(stack.url, token).delete_dataset(entry["subject"]["datasetId"])
        with pytest.raises(NotFound):
            Client(stack.url, stack.token).load(name)

    await asyncio.to_thread(as_python_users)


async def test_a_runner_gates_a_job_and_learns_no_example_or_count(stack, agents, evalstore, tmp_path):
    async with Team(stack) as team:
        name = (await team.admin.dataset(*sums(37)))["name"]
        fair, locked = [await agents(s, api=team.admin) for s in (adding(lambda n: n < 20), raising(HttpStatus(401)))]
        token = evalstore.environment["EVALSTORE_TOKEN"] = (await team.member("runner")).token

    reports = ("--summary", "summary.md", "--junit", "junit.xml")
    low = await evalstore("run", name, "--agent", fair.name, "--fail-under", 0.9, *reports, code=GATE_FAILED)
    unmeasured = await evalstore("run", name, "--agent", locked.name, code=GATE_FAILED)
    await evalstore("export", name, code=DENIED)

    assert "0.514" in low.out
    assert "under 0.9" in low.err
    files = [(tmp_path / file).read_text() for file in reports[1::2]]
    for said in (low.out, low.err, unmeasured.out, unmeasured.err, *files):
        assert "What is" not in said
        assert "37" not in said.split()
    with pytest.raises(Forbidden):
        await asyncio.to_thread(Client(stack.url, token).evaluate, name, lambda task: task.prompt)
