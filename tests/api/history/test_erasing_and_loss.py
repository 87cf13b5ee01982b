"""What is known of deleted and purged examples, of destroyed files, and of a version without a message."""

from tests.support.api_client import data, error


async def test_deleted_examples_are_listed_once_latest_first_until_they_are_restored_or_purged(api):
    dataset = await api.dataset(*({"prompt": f"Question {n}", "key": f"k{n}"} for n in range(1, 6)))
    first, second, third, *_ = await api.examples(dataset)
    path = f"/datasets/{dataset['id']}/deleted-examples"

    async def deleted(**query):
        return [(entry["before"]["prompt"], entry["version"]) for entry in await api.everything(path, **query)]

    await api.edit(first, prompt="Reworded")
    await api.delete(f"/examples/{third['id']}")
    data(await api.post(f"/datasets/{dataset['id']}/examples/batch", json={"delete": [second["id"], first["id"]]}))
    assert await deleted(pageSize=1) == await deleted() == [("Reworded", 4), ("Question 2", 4), ("Question 3", 3)]
    assert await deleted(search="QUESTION") == [("Question 2", 4), ("Question 3", 3)]
    assert await deleted(key="k3") == await deleted(sequenceNumber=3) == [("Question 3", 3)]

    data(await api.post(f"/datasets/{dataset['id']}/restore", json={"version": 3}))
    assert await deleted() == [("Question 3", 3)]
    data(await api.delete(f"/examples/{third['id']}?purge=true"))
    assert await deleted() == []


async def test_only_the_releases_that_held_a_purged_example_are_marked_and_name_the_purge(api):
    dataset = await api.dataset("Harmless")
    home = f"/datasets/{dataset['id']}"
    data(await api.release(dataset, "before"))
    example = await api.add(dataset, "Secret")
    data(await api.release(dataset, "during"))
    data(await api.delete(f"/examples/{example['id']}?purge=true"))
    assert not data(await api.release(dataset, "after"))["redacted"]

    assert [each["name"] for each in await api.everything(f"{home}/releases") if each["redacted"]] == ["during"]
    purges = [await api.everything(f"{home}/purges", version=name) for name in ("before", "during", "after")]
    assert [[purge["exampleId"] for purge in listed] for listed in purges] == [[], [example["id"]], []]


async def test_a_release_is_deleted_only_with_the_files_that_were_confirmed(api, dataset, example):
    path = f"/datasets/{dataset['id']}/releases/v1"
    destroyed = f"/datasets/{dataset['id']}/versions/2/destroyed-files"
    data(await api.attach(example))
    data(await api.release(dataset, "v1"))
    harmless = data(await api.delete(path, params={"dryRun": True}))
    data(await api.delete(f"/examples/{example['id']}/inputArtifact"))

    assert "notes.txt" in error(await api.delete(path, params={"confirm": harmless["confirmation"]}), 409)
    plan = data(await api.delete(path, params={"dryRun": True}))
    assert (harmless["destroyedFiles"], [file["filename"] for file in plan["destroyedFiles"]]) == ([], ["notes.txt"])
    assert (await api.download(example, version=0)).content == b"text"
    assert await api.everything(destroyed) == []

    assert (await api.delete(path, params={"confirm": plan["confirmation"]})).status_code == 204
    assert await api.everything(destroyed, sequenceNumbers=1) == plan["destroyedFiles"]
    assert await api.everything(destroyed, sequenceNumbers=2) == []


async def test_a_version_without_a_message_is_summed_up_and_quotes_no_example(api, dataset):
    data(await api.import_(dataset, "prompt\nOne\nTwo\nThree\n", filename="first.csv"))
    one, two, three = await api.examples(dataset)
    await api.edit(one, prompt="Uno", tags=["es"])
    batch = {"add": [{"prompt": "Four"}], "update": [{"id": two["id"], "prompt": "Dos"}], "delete": [three["id"]]}
    data(await api.post(f"/datasets/{dataset['id']}/examples/batch", json=batch))
    data(await api.patch(f"/examples/{two['id']}", json={"prompt": "Zwei"}, params={"message": "German"}))

    async def summaries():
        return [version["summary"] for version in await api.everything(f"/datasets/{dataset['id']}/versions")][::-1]

    assert await summaries() == [
        "Added 3 examples from first.csv",
        "Changed the prompt and tags of example 1",
        "Added 1 example, changed 1 and removed 1",
        None,
    ]
    data(await api.delete(f"/examples/{one['id']}?purge=true"))
    assert (await summaries())[1::3] == [
        "Changed an example that is now erased",
        "Removed an example that is now erased",
    ]
