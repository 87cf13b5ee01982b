"""Each disk is a small file system in memory, which only root can mount."""

import os
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from yarl import URL

from evalstore_api.core import disks
from evalstore_artifacts.bucket import Bucket
from evalstore_local.garage import Garage
from evalstore_local.install import installed_servers
from evalstore_local.postgres import NOBODY
from tests.servers.programs import MinIO, running
from tests.servers.steps import stack_on
from tests.support.api_client import data, error, eventually, jsonl
from tests.support.processes import samples

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="Only root can mount a small disk.")


@pytest.fixture
def disk(monkeypatch):
    for each in (disks.DATABASE, disks.STORAGE, disks.TEMPORARY):
        monkeypatch.setattr(each, "_found_full_at", each._found_full_at)
    with tempfile.TemporaryDirectory(prefix="evalstore-") as folder:
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=200m,mode=755", "tmpfs", folder], check=True)
        yield Path(folder)
        subprocess.run(["umount", "--lazy", folder], check=True)


def fill(disk):
    with suppress(OSError), (disk / "filler").open("wb", buffering=0) as filler:
        while True:
            filler.write(bytes(1_000_000))


async def assert_shown(stack, label, name):
    ready = await stack.probes.get(f"{stack.url}/readyz")
    assert (ready.status_code, ready.json()["problems"]) == (200, {"disks": f"The disk of {name} is full."})
    assert samples(await stack.probes.get(f"{stack.url}/metrics"))("disk_full_total", disk=label) >= 1


async def test_a_full_database_refuses_a_write_whole_and_takes_it_once_there_is_room(custom_stack, disk):
    async def move_to_disk(stack):
        os.chown(disk, NOBODY, NOBODY)
        await stack.sql(f"create tablespace small location '{disk}'")
        await stack.sql(f"alter database {URL(stack.settings['database_url']).name} set default_tablespace = small")

    rows = jsonl(*({"prompt": os.urandom(100).hex()} for _ in range(2000)))
    async with custom_stack(processes=["api"], prepare=move_to_disk) as stack:
        dataset = await stack.api.dataset("kept")
        fill(disk)

        assert "disk of PostgreSQL is full" in error(await stack.api.import_(dataset, rows), 503)
        await assert_shown(stack, "database", "PostgreSQL")
        assert await stack.api.prompts(dataset) == ["kept"]
        (disk / "filler").unlink()
        assert data(await stack.api.import_(dataset, rows))["created"] == 2000
    await stack.sql("drop schema public cascade")
    await stack.sql("drop tablespace small")


async def test_a_full_temporary_folder_is_named(custom_stack, disk, monkeypatch):
    async with custom_stack(processes=["api"]) as stack:
        dataset = await stack.api.dataset("kept")
        monkeypatch.setattr(tempfile, "tempdir", str(disk))
        fill(disk)

        assert samples(await stack.probes.get(f"{stack.url}/metrics"))("temporary_free_bytes") == 0
        assert "temporary folder is full" in error(await stack.api.import_(dataset, "prompt\np\n"), 507, "DISK_FULL")
        await assert_shown(stack, "temporary", "the API's temporary folder")
        await stack.api.add(dataset, "added")
        assert await stack.api.prompts(dataset) == ["kept", "added"]


@pytest.mark.parametrize("kind", [MinIO, Garage])
async def test_full_storage_refuses_a_file_and_keeps_the_one_before(servers, disk, kind):
    arguments = [await installed_servers()] if kind is Garage else []
    async with running(kind, *arguments, under=disk) as s3, stack_on(servers, s3) as stack:
        example = await stack.api.add(await stack.api.dataset())
        data(await stack.api.attach(example))
        await stack.until_storage_is_exact()
        fill(disk)

        assert "disk of S3 storage is full" in error(await stack.api.attach(example, os.urandom(2_000_000)), 503)
        await assert_shown(stack, "s3", "S3 storage")
        assert (await stack.api.download(example)).content == b"text"
        (disk / "filler").unlink()

        async def is_attached():
            return (await stack.api.attach(example, os.urandom(2_000_000))).is_success

        await eventually(is_attached)


@pytest.mark.parametrize("kind", [MinIO, Garage])
async def test_storage_that_fills_between_an_upload_and_its_checked_copy_is_named(servers, disk, kind, monkeypatch):
    write = Bucket.write

    async def write_to_a_full_disk(*arguments):
        fill(disk)
        await write(*arguments)

    arguments = [await installed_servers()] if kind is Garage else []
    async with running(kind, *arguments, under=disk) as s3, stack_on(servers, s3) as stack:
        example = await stack.api.add(await stack.api.dataset())
        monkeypatch.setattr(Bucket, "write", write_to_a_full_disk)

        assert "disk of S3 storage is full" in error(await stack.api.attach(example, os.urandom(2_000_000)), 503)
        await assert_shown(stack, "s3", "S3 storage")
        assert data(await stack.api.get(f"/examples/{example['id']}"))["inputArtifact"] is None
