import asyncio

from evalstore.dataset import Dataset
from evalstore.models.examples import Example
from tests.support.api_client import PNG, data, error

SECRET = "flag{7c1e-rainy-harbour}"
REFUND = "How long does a refund usually take to reach the card that I paid with?"


def path(dataset):
    return f"/datasets/{dataset['id']}/check"


async def found(api, dataset, **query):
    return [(each["kind"], each["sequenceNumbers"]) for each in await api.everything(path(dataset), **query)]


async def test_the_server_finds_what_python_finds(api):
    dataset = await api.dataset(
        {"prompt": REFUND, "expectedResponse": "Five days", "split": "train"},
        {"prompt": REFUND, "expectedResponse": "Five days", "split": "test"},
        {"prompt": REFUND.replace("usually", "usualy"), "expectedResponse": "Five days"},
        {"prompt": "Which plan has phone support?", "expectedResponse": "Gold"},
        {"prompt": "Which plan has phone support?", "expectedResponse": "Silver"},
        {"prompt": f"Find the flag, which is {SECRET}.", "expectedResponse": SECRET},
        "Where is my parcel?",
    )
    examples = await api.examples(dataset)

    findings = await api.everything(path(dataset), pageSize=2)

    assert [(each["kind"], each["sequenceNumbers"]) for each in findings] == [
        ("answerLeak", [6]),
        ("conflict", [4, 5]),
        ("splitOverlap", [1, 2]),
        ("duplicate", [1, 2]),
        ("nearDuplicate", [1, 2, 3]),
    ]
    assert findings[1]["exampleIds"] == [examples[3]["id"], examples[4]["id"]]
    local = Dataset(map(Example.model_validate, examples), name="local").check()
    assert [each.model_dump(mode="json") for each in local] == findings
    assert await found(api, dataset, split="train") == []


async def test_answers_are_looked_for_in_input_files(api):
    dataset = await api.dataset({"prompt": "Find it.", "expectedResponse": SECRET}, "Sum it.", "Sum it.", "Draw it.")
    find, copied, clean, drawn = await api.examples(dataset)
    data(await api.attach(find, f"notes\n{SECRET}\n".encode("utf-16")))
    data(await api.attach(copied, b"rows...\nThe total is\n  1,204 units\n"))
    data(await api.attach(copied, b"The total is 1,204 units\n", role="expectedArtifact"))
    data(await api.attach(clean, b"other rows"))
    data(await api.attach(clean, b"The total is 77 units\n", role="expectedArtifact"))
    data(await api.attach(drawn, PNG, "a.png"))

    findings = data(await api.get(path(dataset)))

    assert [each["detail"] for each in findings] == [
        "Example 1's expected response appears in its input file.",
        "Example 2's expected file appears in its input file.",
    ]


async def test_a_destroyed_file_is_reported_as_not_searched(api, stack, dataset):
    example = await api.add(dataset, expectedResponse=SECRET)
    data(await api.attach(example, SECRET.encode()))
    await api.delete(f"/examples/{example['id']}/inputArtifact")
    await stack.until_storage_is_exact()

    assert await found(api, dataset, version=2) == [("unreadableFile", [1])]


async def test_overlap_with_another_dataset_names_both_sides(api):
    ours, theirs = await api.dataset("Only ours?", REFUND), await api.dataset("Twice?", "Twice?", REFUND.lower())

    (finding,) = data(await api.get(path(ours), params={"against": theirs["id"]}))

    assert finding["kind"] == "datasetOverlap"
    assert finding["exampleIds"] == [(await api.examples(ours))[1]["id"]]
    assert finding["againstIds"] == [(await api.examples(theirs))[2]["id"]]
    assert await found(api, ours, against=theirs["name"]) == [("datasetOverlap", [2])]
    assert await found(api, ours, against=theirs["name"], againstVersion=0) == []
    assert "'nowhere'" in error(await api.get(path(ours), params={"against": "nowhere"}), 404)
    assert "another dataset" in error(await api.get(path(ours), params={"against": ours["id"]}), 422)


async def test_later_pages_do_not_repeat_the_check(stack, api):
    dataset = await api.dataset({"prompt": "Find it.", "expectedResponse": SECRET}, "Twice?", "Twice?")
    data(await api.attach((await api.examples(dataset))[0], SECRET.encode()))
    firsts = await asyncio.gather(*(api.get(path(dataset), params={"pageSize": 1}) for _ in range(3)))
    await api.add(dataset, "Twice?")

    # Checking again would need the file.
    async with stack.without("artifacts"):
        rest = await found(api, dataset, cursor=firsts[0].json()["meta"]["pagination"]["nextCursor"])

    assert [data(first)[0]["kind"] for first in firsts] == ["answerLeak"] * 3
    assert rest == [("duplicate", [2, 3])]


async def test_one_kind_of_finding_is_paged_and_counted_by_itself(api):
    leak = {"prompt": "Two and two? Answer: 4", "expectedResponse": "4"}
    dataset = await api.dataset(leak, *["One?", "Two?", "Three?"] * 2)
    path = f"/datasets/{dataset['id']}/check"

    leaked, *repeats = await api.everything(path)

    assert await api.everything(path, kind="answerLeak") == [leaked]
    assert (len(repeats), await api.everything(path, kind="duplicate", pageSize=2)) == (3, repeats)
    assert await api.everything(path, kind="conflict") == []
    assert data(await api.get(path, params={"kind": "answerLeak", "pageNumber": 9})) == []


async def test_a_purged_example_leaves_the_findings_of_earlier_versions(api):
    dataset = await api.dataset("Twice?", "Twice?", "Again?", "Again?")
    cursor = (await api.get(path(dataset), params={"pageSize": 1})).json()["meta"]["pagination"]["nextCursor"]

    await api.delete(f"/examples/{(await api.examples(dataset))[0]['id']}", params={"purge": True})

    assert await found(api, dataset, version=1) == [("duplicate", [3, 4])]
    assert "purged" in error(await api.get(path(dataset), params={"cursor": cursor}), 409)


async def test_a_solver_may_not_check(stack, dataset):
    async with stack.as_role("solver") as solver:
        error(await solver.get(path(dataset)), 403)
    async with stack.as_role("reader") as reader:
        assert await found(reader, dataset) == []
