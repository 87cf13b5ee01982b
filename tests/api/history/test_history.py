import pytest

from tests.support.api_client import data, error, unique


async def diff(api, dataset, **query):
    changes = await api.everything(f"/datasets/{dataset['id']}/diff", **query)
    return [(c["change"], (c["after"] or c["before"])["prompt"], c["fields"]) for c in changes]


async def restore(api, dataset, version, **options):
    return data(await api.post(f"/datasets/{dataset['id']}/restore", json={"version": version, **options}))


async def test_versions_say_who_when_why_and_how_much(stack, api):
    dataset = await api.dataset("a", "b")
    async with stack.as_role("editor") as editor:
        data(await editor.import_(dataset, "prompt\nb\nc\nd\n", mode="replace", message="Autumn refresh"))
    data(await api.release(dataset, "v1"))

    latest, first = await api.everything(f"/datasets/{dataset['id']}/versions", pageSize=1)
    assert latest.pop("createdAt") > first["createdAt"]
    assert latest == {
        "version": 2,
        "createdBy": editor.name,
        "message": "Autumn refresh",
        "summary": None,
        "added": 2,
        "changed": 0,
        "moved": 0,
        "removed": 1,
        "exampleCount": 3,
        "redacted": False,
        "releases": ["v1"],
    }
    assert data(await api.get(f"/datasets/{dataset['id']}/versions?pageSize=1&pageNumber=2")) == [first]
    assert "latest version is 2" in error(await api.get(f"/datasets/{dataset['id']}/versions/3"), 404)


async def test_a_digest_follows_content_order_and_files_alone(api):
    async def digest(dataset):
        version = (await api.refresh(dataset))["version"]
        return data(await api.get(f"/datasets/{dataset['id']}/versions/{version}"))["digest"]

    typed, imported = await api.dataset("a", "b"), await api.dataset()
    data(await api.import_(imported, "sequence_number,prompt\n10,a\n20,b\n"))
    plain = await digest(typed)
    assert await digest(imported) == plain != await digest(await api.dataset("b", "a"))

    data(await api.attach((await api.examples(typed))[0], b"one"))
    data(await api.attach((await api.examples(imported))[0], b"two"))
    assert len({plain, await digest(typed), await digest(imported)}) == 3
    data(await api.attach((await api.examples(imported))[0], b"one"))
    assert await digest(typed) == await digest(imported)


async def test_a_diff_names_the_fields_in_either_direction(api):
    dataset = await api.dataset("kept", "edited", "reverted", "removed")
    _, edited, reverted, removed = await api.examples(dataset)
    await api.edit(edited, expectedResponse="new", tags=["t"])
    await api.edit(reverted, prompt="for a while")
    await api.edit(reverted, prompt="reverted")
    await api.delete(f"/examples/{removed['id']}")
    await api.delete(f"/examples/{(await api.add(dataset, 'passing'))['id']}")
    await api.add(dataset, "added")

    changed = ("changed", "edited", ["expectedResponse", "tags"])
    assert await diff(api, dataset, pageSize=1, **{"from": 1}) == [
        changed,
        ("removed", "removed", []),
        ("added", "added", []),
    ]
    assert await diff(api, dataset, to=1, **{"from": 8}) == [
        changed,
        ("added", "removed", []),
        ("removed", "added", []),
    ]
    assert await diff(api, dataset) == [("added", "added", [])]


async def test_an_example_has_a_history_even_once_deleted(api, dataset, example):
    await api.edit(example, prompt="Edited", message="Clearer")
    await api.delete(f"/examples/{example['id']}")
    await restore(api, dataset, 1)

    history = await api.everything(f"/examples/{example['id']}/history", pageSize=3)
    assert [(entry["version"], entry["change"]) for entry in history] == [
        (4, "added"),
        (3, "removed"),
        (2, "changed"),
        (1, "added"),
    ]
    assert (history[2]["message"], history[2]["before"], history[2]["fields"]) == ("Clearer", example, ["prompt"])


async def test_restore_makes_a_new_version_and_says_which_files_are_gone(stack, api):
    dataset = await api.dataset("lost its file", "kept its file", "gained a file")
    lost, kept, gained = await api.examples(dataset)
    data(await api.attach(lost, name="lost.txt"))
    data(await api.attach(kept, name="kept.txt"))
    await api.delete(f"/examples/{lost['id']}")
    await api.edit(kept, prompt="edited")
    data(await api.attach(gained, name="gained.txt"))

    dry_run = await restore(api, dataset, 3, dryRun=True)
    result = await restore(api, dataset, 3, force=True)
    assert dry_run == result | {"version": 6}
    assert (result["version"], result["added"], result["changed"]) == (7, 1, 2)
    assert result["missingFiles"] == [
        {"exampleId": lost["id"], "role": "inputArtifact", "filename": "lost.txt", "version": 0}
    ]
    assert [file["filename"] for file in result["destroyedFiles"]] == ["gained.txt"]
    restored = [(e["id"], e["inputArtifact"] and e["inputArtifact"]["filename"]) for e in await api.examples(dataset)]
    assert restored == [(lost["id"], None), (kept["id"], "kept.txt"), (gained["id"], None)]
    assert (await restore(api, dataset, 3))["version"] == 7
    await stack.until_storage_is_exact()


async def test_a_release_names_one_version_for_good(api):
    dataset = await api.dataset("first")
    path = f"/datasets/{dataset['id']}"
    release = data(await api.release(dataset, "1.0"))
    await api.add(dataset, "second")

    assert await api.prompts(dataset, version="1.0") == ["first"]
    assert data(await api.release(dataset, "1.0", version=1)) == release
    error(await api.release(dataset, "1.0"), 409)
    assert "v7" in error(await api.release(dataset, "7"), 422)
    assert "force=true" in error(await api.delete(path), 409)

    assert (await api.delete(f"{path}/releases/1.0")).status_code == 204
    error(await api.get(f"{path}/examples?version=1.0"), 404)
    error(await api.release(dataset, "1.0"), 409)
    data(await api.release(dataset, "1.0", version=1))
    data(await api.release(dataset, "2.0"))
    assert [r["name"] for r in await api.everything(f"{path}/releases", pageSize=1)] == ["2.0", "1.0"]
    assert (await api.delete(f"{path}?force=true")).status_code == 204


@pytest.mark.parametrize("removal", ["replace", "/examples/{id}/inputArtifact", "/examples/{id}"])
async def test_a_release_keeps_its_files_until_it_is_deleted(stack, api, dataset, example, removal):
    data(await api.attach(example, b"released"))
    for name in ("v1", "v2"):
        data(await api.release(dataset, name))

    response = await (api.attach(example, b"") if removal == "replace" else api.delete(removal.format(**example)))
    assert data(response, 200)["heldByReleases"] == ["v1", "v2"]
    await api.delete(f"/datasets/{dataset['id']}/releases/v1")
    await stack.until_storage_is_exact()
    assert (await api.download(example, version=0)).content == b"released"
    assert (await api.get(f"/examples/{example['id']}/inputArtifact")).json().get("data", {}).get("version") != 0
    assert (await api.refresh(dataset))["artifactBytes"] == 8

    assert "notes.txt" in error(await api.delete(f"/datasets/{dataset['id']}/releases/v2"), 409, "CONFLICT")
    await stack.until_storage_is_exact()
    assert (await api.download(example, version=0)).content == b"released"
    assert [release["name"] for release in await api.everything(f"/datasets/{dataset['id']}/releases")] == ["v2"]

    assert (await api.delete(f"/datasets/{dataset['id']}/releases/v2?force=true")).status_code == 204
    error(await api.download(example, version=0), 410, "ARTIFACT_NO_LONGER_AVAILABLE")
    assert (await api.refresh(dataset))["artifactBytes"] == 0
    assert "notes.txt" in error(await api.release(dataset, "v1", version=2), 409)
    await stack.until_storage_is_exact()


async def test_restoring_a_release_brings_its_files_back(stack, api, dataset, example):
    data(await api.attach(example, b"released"))
    data(await api.release(dataset, "v1"))
    data(await api.attach(example, b"later"))

    assert (await restore(api, dataset, "v1", force=True))["missingFiles"] == []
    await api.delete(f"/datasets/{dataset['id']}/releases/v1")
    assert (await api.download(example)).content == b"released"
    await stack.until_storage_is_exact()


@pytest.mark.parametrize("deleted_first", [False, True])
async def test_a_purge_erases_an_example_from_every_table(stack, api, deleted_first):
    secret = unique("personal")
    dataset = await api.dataset("innocent")
    create = {"json": {"prompt": secret, "key": secret}, "headers": {"Idempotency-Key": unique()}}
    example = data(await api.post(f"/datasets/{dataset['id']}/examples", **create))
    data(
        await api.attach(
            example, name=f"{secret}.txt", data={"description": secret}, headers={"Idempotency-Key": unique()}
        )
    )
    data(await api.release(dataset, "v1"))
    if deleted_first:
        await api.delete(f"/examples/{example['id']}")

    async with stack.as_role("editor") as editor:
        error(await editor.delete(f"/examples/{example['id']}?purge=true"), 403)
    assert (await api.delete(f"/examples/{example['id']}?purge=true")).status_code == 200

    for (table,) in await stack.sql("select tablename from pg_tables where schemaname = 'public'"):
        assert not await stack.sql(f"select from {table} t where strpos(t::text, $1) > 0", secret), table
    error(await api.post(f"/datasets/{dataset['id']}/examples", **create), 404)
    error(await api.get(f"/examples/{example['id']}/history"), 404)
    versions = await api.everything(f"/datasets/{dataset['id']}/versions")
    assert [(v["redacted"], v["exampleCount"]) for v in versions] == [(False, 1), (True, 1), (True, 1), (False, 1)]
    assert (await api.export(dataset, version="v1", fields="prompt")).text.split() == ["prompt", "innocent"]
    assert (await api.refresh(dataset))["artifactBytes"] == 0
    await stack.until_storage_is_exact()


async def test_a_repeated_restore_names_its_files_until_they_are_purged(api, dataset, example):
    data(await api.attach(example, name="personal.txt"))
    request = {"json": {"version": 1, "force": True}, "headers": {"Idempotency-Key": unique()}}
    first, second = [await api.post(f"/datasets/{dataset['id']}/restore", **request) for _ in range(2)]
    assert "personal.txt" in first.text == second.text

    await api.delete(f"/examples/{example['id']}?purge=true")
    assert data(await api.post(f"/datasets/{dataset['id']}/restore", **request))["destroyedFiles"] == []
