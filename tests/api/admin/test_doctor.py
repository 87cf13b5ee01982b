"""`evalstore doctor`, and the backup and restore that docs/topics/operating.md describes."""

import asyncio
import hashlib
import json
import os
import re
import sys
import uuid
from asyncio.subprocess import DEVNULL, PIPE, STDOUT
from pathlib import Path

import aio_pika
import asyncpg
from yarl import URL

from evalstore_api.admin.doctor import StorageAudit
from evalstore_local.install import installed_servers
from evalstore_runtime.messages.generations import DraftBatch
from evalstore_runtime.messages.trials import RunSlot
from tests.support.api_client import PNG, data, error, eventually, unique
from tests.support.paths import ROOT
from tests.support.processes import database_closed, free_port
from tests.support.runs import Agents, adding, finished, start, sums
from tests.support.scripted_agents import drafting

MANUAL = ROOT / "docs" / "topics" / "operating.md"


async def run(*command, code=0, cwd=None, **variables):
    environment = os.environ | variables
    process = await asyncio.create_subprocess_exec(
        *command, env=environment, cwd=cwd, stdin=DEVNULL, stdout=PIPE, stderr=STDOUT
    )
    printed = (await process.communicate())[0].decode()
    assert process.returncode == code, printed
    return printed


async def doctor(stack, *options, code=0, url=None):
    command = [sys.executable, "-m", "evalstore_cli", "doctor", *options]
    return await run(*command, code=code, EVALSTORE_URL=url or stack.url, EVALSTORE_TOKEN=stack.token)


async def problems(stack):
    connections = data(await stack.api.get("/doctor"))["connections"]
    return {connection["name"]: connection["problem"] for connection in connections if connection["problem"]}


def small_pages(monkeypatch):
    for module in ("evalstore_api.admin.doctor", "evalstore_artifacts.operations"):
        monkeypatch.setattr(f"{module}.PAGE", 2)


async def test_doctor_finds_what_is_missing_unreferenced_or_miscounted_and_deletes_only_on_request(
    custom_stack, monkeypatch
):
    small_pages(monkeypatch)
    async with custom_stack() as stack, stack.s3() as s3:
        api, bucket = stack.api, stack.settings["data_bucket_name"]
        dataset = await api.dataset(*"abcde")
        for example in await api.examples(dataset):
            data(await api.attach(example, name=f"{example['prompt']}.txt"))
        prefix = f"{(await stack.sql('select id from installation'))[0]['id']}/objects/"
        keys = {row["filename"]: f"{prefix}{row['id']}" for row in await stack.sql("select * from artifacts")}
        strays = sorted([f"{prefix}{uuid.uuid4()}", f"{prefix}{uuid.uuid4()}", f"{prefix}stray é"])
        for key in (*strays, keys["e.txt"], neighbours := f"{uuid.uuid4()}/objects/{uuid.uuid4()}"):
            await s3.put_object(Bucket=bucket, Key=key, Body=b"10 bytes..")
        await s3.delete_object(Bucket=bucket, Key=keys["c.txt"])
        await stack.sql("update datasets set artifact_bytes = 7 where id = $1", dataset["id"])

        found = data(await api.get("/doctor"))
        assert [(file["key"], file["storedSize"]) for file in found["storage"]["missing"]] == [
            (keys["c.txt"], None),
            (keys["e.txt"], 10),
        ]
        assert [found["key"] for found in found["storage"]["unreferenced"]] == strays
        assert [(quota["artifactBytes"], quota["heldBytes"]) for quota in found["wrongQuotas"]] == [(7, 20)]
        printed, unconfirmed = await asyncio.gather(
            doctor(stack, code=8), doctor(stack, "--delete-unreferenced", code=5)
        )
        for said in (
            "2 of 5 files missing",
            "c.txt",
            "3 unreferenced objects (30 bytes)",
            "counts 7 bytes and holds 20",
        ):
            assert said in printed
        assert "--yes" in unconfirmed
        assert data(await api.get("/doctor")) == found

        printed = await doctor(stack, "--delete-unreferenced", "--recount-quotas", "--yes", "--json", code=8)
        note, report = printed.splitlines()
        assert note == "Deleted 3 objects, and recounted 1 dataset."
        storage = json.loads(report)["storage"]
        assert (storage["objects"], storage["missingCount"], storage["unreferencedCount"]) == (4, 2, 0)
        assert (await api.refresh(dataset))["artifactBytes"] == 20
        await s3.head_object(Bucket=bucket, Key=neighbours)

        repair = {"json": {"deleteUnreferenced": True}, "headers": {"Idempotency-Key": unique()}}
        first = data(await api.post("/doctor/repair", **repair))
        await s3.put_object(Bucket=bucket, Key=strays[0], Body=b"")
        assert data(await api.post("/doctor/repair", **repair)) == first
        await s3.head_object(Bucket=bucket, Key=strays[0])


async def test_attaching_a_missing_file_again_mends_it_for_its_releases_too(custom_stack):
    async with custom_stack(processes=["api", "artifacts"]) as stack, stack.s3() as s3:
        api, bucket = stack.api, stack.settings["data_bucket_name"]
        dataset = await api.dataset()
        example = await api.add(dataset)
        attached = data(await api.attach(example, b"precious"))
        data(await api.release(dataset, "v1"))
        (row,) = await stack.sql("select i.id || '/objects/' || a.id as key from installation i, artifacts a")
        await s3.delete_object(Bucket=bucket, Key=row["key"])
        assert data(await api.get("/doctor"))["storage"]["missingCount"] == 1

        assert data(await api.attach(example, b"precious")) == attached

        assert (await api.download(example, version=0)).content == b"precious"
        assert data(await api.get("/doctor"))["storage"]["missingCount"] == 0
        await stack.until_storage_is_exact()


async def test_doctor_verifies_contents_and_attaching_again_mends_a_file_with_other_bytes(custom_stack, monkeypatch):
    monkeypatch.setattr("evalstore_api.admin.doctor._BYTES_PER_CALL", 8)
    async with custom_stack() as stack, stack.s3() as s3:
        api, bucket = stack.api, stack.settings["data_bucket_name"]
        examples = await api.examples(await api.dataset(*"abc"))
        for example in examples:
            data(await api.attach(example, b"right", f"{example['prompt']}.txt"))
        ((key,),) = await stack.sql(
            "select i.id || '/objects/' || a.id from installation i, artifacts a where filename = 'c.txt'"
        )
        await s3.put_object(Bucket=bucket, Key=key, Body=b"wrong")

        printed = await doctor(stack, "--verify-contents", code=8)
        assert "1 of 3 files (15 bytes) missing or altered" in printed
        assert f"c.txt: {key} holds other bytes, whose SHA-256 is {hashlib.sha256(b'wrong').hexdigest()}" in printed

        data(await api.attach(examples[2], b"right", "c.txt"))
        first = data(await api.get("/doctor/contents"))
        last = data(await api.get("/doctor/contents", params={"after": first["next"]}))
        assert (first["files"], first["faulty"]) == (2, [])
        assert last == {"files": 1, "bytes": 5, "faulty": [], "next": None}


async def test_files_that_come_and_go_raise_no_alarm(custom_stack, monkeypatch):
    async with custom_stack(processes=["api", "artifacts"]) as stack:
        api, ask = stack.api, StorageAudit._ask
        example = await api.add(await api.dataset())

        async def replace_the_file():
            data(await api.attach(example, unique().encode()))
            await stack.until_storage_is_exact()
            await stack.sql("delete from loose_objects")  # As the sweep does, once no grant could revive a key.

        async def ask_amid_changes(comparison, request):
            """The file is replaced just before and just after each first look at the bucket."""
            if type(request) in asked:
                return await ask(comparison, request)
            asked.add(type(request))
            await replace_the_file()
            reply = await ask(comparison, request)
            await replace_the_file()
            return reply

        await replace_the_file()
        asked = set()
        monkeypatch.setattr(StorageAudit, "_ask", ask_amid_changes)
        storage = data(await api.get("/doctor"))["storage"]
        assert (len(asked), storage["missing"], storage["unreferenced"]) == (2, [], [])

        # An upload that is admitted, and waits for the dataset's lock to be linked.
        lock = await asyncpg.connect(stack.settings["database_url"])
        await lock.execute("begin; select from datasets for update")
        attaching = asyncio.create_task(api.attach(example, b"in flight"))

        async def is_admitted():
            return sum(key.startswith("objects/") for key in await stack.objects()) == 2

        await eventually(is_admitted)
        assert data(await api.post("/doctor/repair", json={"deleteUnreferenced": True}))["deletedObjects"] == 0
        await lock.close()
        data(await attaching)
        assert (await api.download(example)).content == b"in flight"


async def test_doctor_names_each_thing_that_is_down(custom_stack):
    async with custom_stack(processes=["api"]) as stack:
        assert (await problems(stack)).keys() == {"generation worker", "trial worker", "artifact store"}
        error(await stack.api.post("/doctor/repair", json={"deleteUnreferenced": True}), 503)
        assert re.search(
            r"skipped +files +They cannot be checked without the artifact store\.", await doctor(stack, code=7)
        )
        await stack.start("worker", worker_only="trials")
        await stack.start("artifacts", mesh_bucket_name="absent")
        found = await problems(stack)
        assert found.keys() == {"generation worker", "mesh bucket"}
        assert "EVAL_MESH_BUCKET_NAME" in found["mesh bucket"]

        async with database_closed(stack):
            nowhere = f"http://127.0.0.1:{free_port()}"
            printed, no_api = await asyncio.gather(doctor(stack, code=7), doctor(stack, code=7, url=nowhere))
        # A pooler drops the clients that had a session, and keeps others waiting while it tries the database again.
        cause = "PostgreSQL cannot be reached" + ("|(PostgreSQL|It) did not answer" if stack.servers.pooler else "")
        assert re.search(rf"^down +database +({cause})", printed, re.MULTILINE)
        assert re.search(r"^ok +data bucket\n(.*\n)*skipped +files .* without the database\.", printed, re.MULTILINE)
        assert re.match(r"down +api +Cannot connect", no_api)
        assert no_api.count("without the api.") == 2


async def everything(api):
    """Every dataset, with its versions, its releases, and the examples and files of each version."""
    found = []
    for dataset in await api.everything("/datasets"):
        path = f"/datasets/{dataset['id']}"
        versions, releases = await api.everything(f"{path}/versions"), await api.everything(f"{path}/releases")
        found += [dataset, versions, releases]
        for version in [version["version"] for version in versions]:
            found.append(data(await api.get(f"{path}/versions/{version}"))["digest"])
            for example in await api.examples(dataset, version=version):
                found.append(example)
                for role in ("inputArtifact", "expectedArtifact"):
                    if file := example[role]:
                        download = await api.download(example, file["filename"], role, version=file["version"])
                        found.append(download.content if download.is_success else download.status_code)
    return found


async def test_the_documented_backup_restores_everything_and_jobs_in_flight_end(custom_stack, servers, tmp_path):
    backup, restore = (
        re.search(rf"^### {heading}\n.*?```sh\n(.*?)```", MANUAL.read_text(), re.MULTILINE | re.DOTALL)[1]
        for heading in ("Backing up", "Restoring")
    )
    tools = {
        "PATH": os.pathsep.join([str(await installed_servers() / "bin"), str(Path(sys.executable).parent), os.defpath]),
        **{name: value for name, value in servers.environment.items() if name.startswith("AWS_")},
        "AWS_ENDPOINT_URL": servers.environment["EVAL_S3_ENDPOINT_URL"],
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_EC2_METADATA_DISABLED": "true",
    }

    async def follow(procedure, database_url, bucket):
        places = {"EVAL_DATABASE_URL": database_url, "EVAL_DATA_BUCKET_NAME": bucket}
        await run("sh", "-ec", procedure, cwd=tmp_path, **tools, **places)

    old_bucket, new_bucket, new_database = unique("old"), unique("new"), f"restored_{uuid.uuid4().hex}"
    settings = {"data_bucket_name": old_bucket, "run_stall_timeout": 30}
    async with custom_stack(processes=["api"], **settings) as stack, Agents(stack) as agents:
        async with stack.s3() as s3:
            for bucket in (old_bucket, new_bucket):
                await s3.create_bucket(Bucket=bucket)
        await stack.start("artifacts")
        api, dataset = stack.api, await stack.api.dataset(*sums(2, metadata={"z": 10**30, "a": "é"}))
        first, second = await api.examples(dataset)
        data(await api.attach(first, PNG, "chart.png"))
        data(await api.attach(second, b"4", "answer.txt", "expectedArtifact"))
        data(await api.release(dataset, "v1"))
        for content in (b"destroyed", b"current"):
            data(await api.attach(first, content))
        await api.edit(second, tags=["edited"])
        await agents(drafting(), name="Orchestrator")
        run_in_flight = await start(api, dataset, await agents(adding()))
        generation = data(await api.post("/datasets/generate", json={"numExamples": 2, "focus": "x"}))
        await stack.until_storage_is_exact()
        before = await everything(api)
        assert {PNG, b"4", 410, b"current"} <= {item for item in before if isinstance(item, bytes | int)}

        await follow(backup, stack.settings["database_url"], old_bucket)
        data(await api.attach(second, b"too late"))
        await api.delete(f"/datasets/{dataset['id']}?force=true")
        for name in ("api", "artifacts"):
            await stack.stop(name)
        # The broker is lost as well, with the jobs' messages.
        async with await aio_pika.connect(stack.settings["amqp_url"]) as connection:
            channel = await connection.channel()
            for queue in (DraftBatch.queue, RunSlot.queue):
                await (await channel.get_queue(queue)).purge()

        await stack.sql(f"create database {new_database}")
        database_url = str(URL(stack.settings["database_url"]).with_path(new_database))
        await follow(restore, database_url, new_bucket)
        stack.settings |= {"database_url": database_url, "data_bucket_name": new_bucket}
        for name in ("api", "artifacts", "worker"):
            await stack.start(name)

        assert await everything(api) == before
        assert "3 files, none missing" in await doctor(stack)
        await stack.sql("update generations set deadline = now()")
        ended = data(await api.get(f"/generations/{generation['id']}?wait=true"))
        assert (ended["status"], ended["error"]["code"]) == ("failed", "GENERATION_TIMEOUT")
        assert (await finished(api, run_in_flight))["succeeded"] == 2
