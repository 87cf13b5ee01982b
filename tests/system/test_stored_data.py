"""What each released version stored still opens whole. Never edit or record again a folder that is there."""

import json
from functools import partial
from pathlib import Path

import asyncpg
import pytest

from tests.support.api_client import Api, data
from tests.support.runs import adding, run_to_end
from tests.support.stored_data import COPIED, as_recorded, without_additions

FOLDERS = sorted(dump.parent for dump in Path(__file__).parents[1].glob("data/stored/*/database.sql"))


async def put_back(folder, objects, stack):
    connection = await asyncpg.connect(stack.settings["database_url"])
    await connection.execute((folder / "database.sql").read_bytes().decode())
    await connection.close()
    async with stack.s3() as s3:
        for key, content in objects.items():
            await s3.put_object(Bucket=stack.settings["data_bucket_name"], Key=key, Body=bytes.fromhex(content))


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
async def test_stored_data_reads_back_as_it_was_and_can_be_changed(custom_stack, agents, folder):
    recorded = json.loads((folder / "recorded.json").read_text())
    async with custom_stack(prepare=partial(put_back, folder, recorded["objects"])) as stack:
        admin = stack.api
        async with Api(stack.url, recorded["token"]) as reader:
            for path, then in recorded["replies"].items():
                assert without_additions(as_recorded(await reader.get(path)), then) == then, path

            for kind in ("/datasets", "/runs", "/generations", "/agents"):
                stored = [each for each in await admin.everything(kind) if each.get("name") != COPIED]
                assert {each["project"] for each in stored} == {"default"}, kind

            latest, *_ = await admin.everything("/runs")
            agent = await agents(adding(), name=latest["targetAgent"], api=admin)
            run = await run_to_end(admin, {"id": latest["datasetId"]}, agent, version=latest["version"])
            assert (run["baseline"], run["differences"]["exact_match"]["pairs"]) == (latest["id"], latest["total"])

            (dataset,) = await admin.everything("/datasets", name="history")
            data(await admin.post(f"/datasets/{dataset['id']}/restore", json={"version": "v1", "force": True}))
            assert await admin.prompts(dataset) == await admin.prompts(dataset, version="v1")
        await stack.until_storage_is_exact()
