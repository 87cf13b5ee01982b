"""What a dry run shows of each example, and what a refusal says of the file's columns."""

from tests.support.api_client import data, error, jsonl


def texts(parts):
    return [(part["label"], part["after"]) for part in parts]


async def test_a_dry_run_divides_each_example_as_a_run_would(api, dataset):
    row = {
        "input": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Capital of Peru?"}],
        "choices": ["Quito", "Lima"],
        "expected_response": "B",
        "follow_ups": [{"prompt": "And of Chile?", "expectedResponse": "Santiago"}],
        "metadata": {"level": 2},
    }
    leaky = {"prompt": "Two and two? The answer is 4.", "expected_response": "4"}

    whole, leaking = data(await api.import_(dataset, jsonl(row, leaky), dryRun=True))["sides"]

    system, user, later = texts(whole["given"])
    assert (system, later) == (("System message", "Be brief."), ("Turn 2", "And of Chile?"))
    assert user[1].startswith("Capital of Peru?")
    assert "Lima" in user[1]
    assert texts(whole["withheld"]) == [
        ("Expected response", "B"),
        ("Metadata: level", "2"),
        ("Turn 2: expected response", "Santiago"),
    ]
    assert (whole["leak"], leaking["leak"]) == (None, "Example 2's expected response appears in its prompt.")
    assert "sides" not in data(await api.import_(dataset, jsonl(row)))


async def test_an_example_that_gives_its_answer_away_is_shown_though_it_is_not_among_the_first(api, dataset):
    rows = [{"prompt": f"Twice {n}?" + f" Answer: {2 * n}" * (n == 50), "answer": str(2 * n)} for n in range(1, 60)]

    sides = data(await api.import_(dataset, jsonl(*rows), dryRun=True))["sides"]

    assert [(each["sequenceNumber"], bool(each["leak"])) for each in sides[-2:]] == [(10, False), (50, True)]


async def test_a_late_edit_of_a_long_text_is_shown_from_just_before_it(api):
    long = "word " * 5000
    dataset = await api.dataset({"key": "a", "prompt": f"{long}before"})

    (sides,) = data(await api.import_(dataset, jsonl({"key": "a", "prompt": f"{long}after"}), dryRun=True))["sides"]

    (shown,) = [part for part in sides["given"] if part["before"] != part["after"]]
    assert (shown["before"][0], "before" in shown["before"], "after" in shown["after"]) == ("…", True, True)
    assert len(shown["after"]) < 2010


async def test_a_refusal_lists_every_column_under_the_name_that_map_takes(api, dataset):
    names = ["two\nlines", "long " * 30 + "name", "it's", *(f"c{n}" for n in range(40))]
    content = ",".join(f'"{name}"' for name in names) + "\n" + ",".join(["x"] * len(names))

    refused = await api.import_(dataset, content, dryRun=True)

    error(refused, 422, "IMPORT_INVALID")
    assert refused.json()["columns"] == names
    for name in (*names[:3], names[-1]):
        assert data(await api.import_(dataset, content, dryRun=True, promptField=name))["mapping"]["prompt"] == name
