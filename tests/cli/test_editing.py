from tests.support.shell import Shell


async def test_examples_are_sorted_tagged_and_deleted_by_selection(stack, api, tmp_path):
    evalstore = Shell(stack, tmp_path)
    dataset = await api.dataset(*({"prompt": f"Q{n}", "metadata": {"level": n * 4}} for n in (1, 2, 3)))
    name = dataset["name"]

    shown = await evalstore("show", name, "--sort", "-metadata.level", "--column", "level")
    assert [line.split("\t")[-1] for line in shown.out.splitlines()][-3:] == ["12", "8", "4"]
    assert "2 examples" in (await evalstore("tag", name, "--number", 1, "--number", 3, "--add", "odd")).out
    assert "--all" in (await evalstore("delete-examples", name, "--yes", code=2)).err
    assert "Deleted 2 examples" in (await evalstore("delete-examples", name, "--tag", "odd", "--yes")).out
    await evalstore("edit", name, "--description", "Levels")

    assert (await api.prompts(dataset), (await api.refresh(dataset))["description"]) == (["Q2"], "Levels")

    await evalstore("delete", name, 3, "--purge", "--yes")
    assert await api.prompts(dataset, version=1) == ["Q1", "Q2"]
