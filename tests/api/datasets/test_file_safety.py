"""No file is destroyed unasked, a change to its details keeps its bytes, and a lost one is named."""

import hashlib

import pytest

from tests.support.api_client import data, error, unique


async def restore(api, dataset, version, **options):
    return await api.post(f"/datasets/{dataset['id']}/restore", json={"version": version, **options})


async def file_of(api, dataset):
    return (await api.examples(dataset))[0]["inputArtifact"]


async def test_a_restore_destroys_no_file_unless_forced(stack, api, dataset, example):
    data(await api.attach(example, b"later work"))

    assert "notes.txt" in error(await restore(api, dataset, 1), 409, "UNSAFE_RESTORE")
    assert (await api.download(example)).content == b"later work"
    assert len(data(await restore(api, dataset, 1, force=True))["destroyedFiles"]) == 1
    await stack.until_storage_is_exact()


@pytest.mark.parametrize("force", [False, True])
async def test_a_confirmed_restore_does_nothing_else_once_a_release_is_deleted(api, force):
    dataset = await api.dataset("released", "not released")
    first, second = await api.examples(dataset)
    data(await api.attach(first, name="held.txt"))
    data(await api.release(dataset, "v1"))
    data(await api.attach(second, name="agreed.txt"))
    plan = data(await restore(api, dataset, 1, dryRun=True))
    assert [file["filename"] for file in plan["destroyedFiles"]] == ["agreed.txt"]

    await api.delete(f"/datasets/{dataset['id']}/releases/v1")
    refused = await restore(api, dataset, 1, confirm=plan["confirmation"], force=force)
    assert "held.txt" in error(refused, 409, "UNSAFE_RESTORE")
    data(await api.release(dataset, "v1", version=2))
    done = data(await restore(api, dataset, 1, confirm=plan["confirmation"], force=force))
    assert done["destroyedFiles"] == plan["destroyedFiles"]


@pytest.mark.parametrize(
    "change", [{"data": {"description": "Typo fixed"}}, {"mime": "text/markdown"}, {"name": "renamed.txt"}], ids=str
)
async def test_new_details_keep_a_files_bytes_and_its_earlier_version(stack, api, dataset, example, change):
    first = data(await api.attach(example, b"same bytes"))
    second = data(await api.attach(example, b"same bytes", **change))
    await stack.until_storage_is_exact()

    assert (first["version"], second["version"], (await api.refresh(dataset))["artifactBytes"]) == (0, 1, 10)
    for version, file in enumerate((first, second), 2):
        assert (await api.download(example, file["filename"], version=file["version"])).content == b"same bytes"
        assert (await api.export(dataset, format="bundle", version=version)).content
        copy = data(await api.post(f"/datasets/{dataset['id']}/copy", json={"name": unique(), "version": version}))
        assert (await api.download((await api.examples(copy))[0], file["filename"])).content == b"same bytes"
    link = data(await api.get(f"/examples/{example['id']}/inputArtifact"))
    assert (await stack.probes.get(link["url"])).content == b"same bytes"
    assert data(await restore(api, dataset, 2))["destroyedFiles"] == []
    assert await file_of(api, dataset) == first

    data(await api.release(dataset, "v1", version=3))
    assert data(await api.delete(f"/examples/{example['id']}/inputArtifact"))["heldByReleases"] == ["v1"]
    await api.delete(f"/datasets/{dataset['id']}/releases/v1?force=true")
    for file in (first, second):
        error(await api.download(example, file["filename"], version=file["version"]), 410)
    assert (await api.refresh(dataset))["artifactBytes"] == 0
    await stack.until_storage_is_exact()


@pytest.mark.parametrize(("key", "mode"), [("k", "append"), ("k", "replace"), (None, "replace"), (None, "update")])
@pytest.mark.parametrize("change", [{"data": {"description": "New"}}, {"data": {}}, {"mime": "text/markdown"}], ids=str)
async def test_a_bundle_changes_only_a_files_details_without_force(stack, api, key, mode, change):
    old = {"mime": "text/csv", "data": {"description": "Old"}}
    target, source = [await api.dataset({"key": key, "prompt": "p"}) for _ in range(2)]
    data(await api.attach((await api.examples(target))[0], **old))
    wanted = data(await api.attach((await api.examples(source))[0], **old | change))
    bundle = (await api.export(source, format="bundle")).content

    if not key:
        assert "mode=update" in error(await api.import_(target, bundle), 409, "UNSAFE_IMPORT")
    assert data(await api.import_(target, bundle, mode=mode))["updated"] == 1
    assert await file_of(api, target) == wanted | {"version": 1}
    assert (await api.export(target, format="bundle", version=2)).content
    await stack.until_storage_is_exact()


async def test_a_datasets_files_are_listed(api):
    dataset = await api.dataset("a", "b", "c")
    examples = await api.examples(dataset)
    for example in examples:
        data(await api.attach(example, example["prompt"].encode()))
    await api.delete(f"/examples/{examples[1]['id']}")

    listed = await api.everything(f"/datasets/{dataset['id']}/artifacts", pageSize=1)
    assert [(file["exampleId"], file["role"], file["contentHash"]) for file in listed] == [
        (e["id"], "inputArtifact", hashlib.sha256(e["prompt"].encode()).hexdigest()) for e in examples[::2]
    ]


async def test_a_lost_file_is_named_by_all_that_needs_it_until_it_is_attached_again(stack, api):
    dataset = await api.dataset("a", "b", "c")
    examples = await api.examples(dataset)
    for example in examples:
        data(await api.attach(example, name=f"{example['prompt']}.txt"))
    ((key,),) = await stack.sql(
        "select (select id from installation) || '/objects/' || id from artifacts where example_id = $1",
        examples[1]["id"],
    )
    async with stack.s3() as s3:
        await s3.delete_object(Bucket=stack.settings["data_bucket_name"], Key=key)

    async def attempts():
        return [
            await api.download(examples[1], "b.txt"),
            await api.get(f"/datasets/{dataset['id']}/examples/export?format=bundle"),
            await api.post(f"/datasets/{dataset['id']}/copy", json={"name": unique()}),
            await api.release(dataset, "v1"),
        ]

    for response in await attempts():
        message = error(response, 410, "ARTIFACT_LOST")
        assert "'b.txt'" in message
        assert "a.txt" not in message
    assert (await api.export(dataset, format="bundle", sequenceNumber=1)).content
    data(await api.attach(examples[1], name="b.txt", data={"description": "Found again"}))
    assert all(response.is_success for response in await attempts())


async def test_a_solver_learns_nothing_of_an_expected_files_size(stack, api, dataset, example):
    data(await api.attach(example, b"12345"))
    data(await api.attach(example, b"yes", role="expectedArtifact"))

    async with stack.as_role("solver") as solver:
        (listed,) = await solver.everything("/datasets", name=dataset["name"])
        assert listed["artifactBytes"] == (await solver.refresh(dataset))["artifactBytes"] == 5
    assert (await api.refresh(dataset))["artifactBytes"] == 8


async def test_a_command_deletes_a_release_with_its_last_files_only_if_forced(api, mesh, dataset, example):
    data(await api.attach(example))
    data(await api.release(dataset, "v1"))
    data(await api.delete(f"/examples/{example['id']}/inputArtifact"))
    command = {"datasetId": dataset["id"], "name": "v1"}

    assert "notes.txt" in error(await mesh.send("releases.delete", command), 409, "CONFLICT")
    assert (await api.download(example, version=0)).content == b"text"
    assert (await mesh.send("releases.delete", command | {"force": True})).status_code == 204
    error(await api.download(example, version=0), 410)
