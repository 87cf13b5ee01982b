import asyncio
import json

import pytest
from click.testing import CliRunner

from evalstore import AsyncClient
from evalstore.errors import ImportInvalid
from evalstore_cli.main import evalstore
from tests.support.api_client import unique

SCHEMA = {"input": {"type": "string", "pattern": "[?]$"}}


async def test_the_command_sets_shows_checks_and_clears_a_schema(stack, api):
    dataset = await api.dataset("A question?", "A statement.")

    async def run(*arguments, exits=0, **options):
        environment = {"EVALSTORE_URL": stack.url, "EVALSTORE_TOKEN": stack.token}
        command = ["schema", dataset["name"], *arguments]
        result = await asyncio.to_thread(CliRunner().invoke, evalstore, command, env=environment, **options)
        assert result.exit_code == exits, result.output
        return result.output

    assert "not valid JSON" in await run("--set", "-", input="{", exits=4)
    assert "broken by 1 example" in await run("--set", "-", input=json.dumps(SCHEMA))
    assert json.loads(await run()) == SCHEMA
    assert "2\tinput\tthe value does not match" in await run("--check", exits=8)
    await run("--clear")
    assert "has no schema" in await run("--check")


async def test_a_file_that_names_others_is_refused_at_its_own_line(stack, tmp_path):
    (tmp_path / "notes.txt").write_text("Notes")
    files = [{"type": "file", "path": "notes.txt"}]
    rows = ({"test_case_id": f"case{end}", "query": f"Notes{end}", "artifacts": files} for end in "?.")
    (path := tmp_path / "samples.jsonl").write_text("\n\n\n".join(map(json.dumps, rows)))

    async with AsyncClient(stack.url, token=stack.token) as client:
        dataset = await client.create_dataset(unique(), schema=SCHEMA)
        with pytest.raises(ImportInvalid, match="Line 4: input breaks") as refusal:
            await client.import_file(path, dataset)
        await client.update_dataset(dataset, schema=None)
        await client.import_file(path, dataset)
        assert await client.list_artifacts(dataset)

    assert [problem.line for problem in refusal.value.problems] == [4]
