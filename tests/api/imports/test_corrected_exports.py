"""An export goes back after it has been edited: no file changes its example, and no row is duplicated."""

import csv
import io
import json
import random

import pytest

from tests.support.api_client import data, error, jsonl, unique
from tests.support.edited_exports import PROMPT, edited, stored_lines
from tests.support.tables import QUESTIONS, counts, numbered, table


async def with_files(api, *rows):
    """Each example's file is named for its sequence number."""
    dataset = await api.dataset(*({"prompt": prompt, "expectedResponse": answer} for prompt, answer in rows))
    for example in await api.examples(dataset):
        data(await api.attach(example, name=str(example["sequenceNumber"])))
    return dataset


async def answers_and_files(api, dataset):
    return [(e["expectedResponse"], (e["inputArtifact"] or {}).get("filename")) for e in await api.examples(dataset)]


def animals(*rows):
    return table(*((number, PROMPT, answer) for number, answer in rows))


@pytest.fixture
async def zoo(api):
    return await with_files(api, (PROMPT, "cat"), (PROMPT, "dog"), (PROMPT, "bird"))


@pytest.mark.parametrize("numbers", [(1, "", 2, 3), (1, 2, 2, 3), (1, 2, 3, 4), ("", "", "", "")])
@pytest.mark.parametrize("route", ["import", "apply"])
async def test_files_stay_with_their_examples_through_an_insert_and_a_correction(api, zoo, numbers, route):
    async def send(content):
        if route == "import":
            return await api.import_(zoo, content, mode="replace")
        return await api.post("/datasets/apply", params={"name": zoo["name"]}, content=content)

    data(await send(animals((1, "cat"), (2, "dog"), (3, "bird"))))
    content = animals(*zip(numbers, ["cat", "horse", "a dog", "bird"], strict=True))

    data(await send(content))
    assert await answers_and_files(api, zoo) == [("cat", "1"), ("horse", None), ("a dog", "2"), ("bird", "3")]
    assert counts(await send(content.replace("\n", "\r\n"))) == {"unchanged": 4}


async def exported_lines(api, dataset):
    return (await api.export(dataset)).text.splitlines()


async def test_an_export_goes_back_unchanged_or_with_an_insert_and_a_correction(api, zoo):
    header, cat, dog, bird = await exported_lines(api, zoo)
    assert header == "sequence_number,prompt,expected_response,evalstore_id"
    assert counts(await api.import_(zoo, "\n".join([header, cat, dog, bird]), mode="replace")) == {"unchanged": 3}

    content = "\n".join([header, cat, f",{PROMPT},horse", dog.replace("dog", "wolf"), bird])
    assert data(await api.import_(zoo, content, mode="replace"))["warnings"] == []
    assert await answers_and_files(api, zoo) == [("cat", "1"), ("horse", None), ("wolf", "2"), ("bird", "3")]
    assert [example["metadata"] for example in await api.examples(zoo)] == [{}] * 4

    data(await api.attach((await api.examples(zoo))[1], name="new"))
    assert counts(await api.import_(zoo, content, mode="replace")) == {"unchanged": 4}
    refused = await api.import_(zoo, content.replace("horse", "pony"), mode="replace", force=True)
    assert "give it the evalstore_id" in error(refused, 409, "UNSAFE_IMPORT")


async def test_distinct_prompts_are_exported_without_ids_unless_those_are_asked_for(api):
    dataset = await with_files(api, ("Who painted these cats?", "Ada"), ("Describe picture 1.", "A lake"))
    plain = (await api.export(dataset)).text
    assert "evalstore_id" not in plain
    refused = await api.import_(dataset, plain.replace("picture 1", "picture 2"), mode="replace", force=True)
    assert "fields" in error(refused, 409, "UNSAFE_IMPORT")

    with_ids = (await api.export(dataset, fields="prompt,expected_response,evalstore_id")).text
    assert (
        counts(await api.import_(dataset, with_ids.replace("picture 1", "picture 2"), mode="replace"))["updated"] == 1
    )
    assert await answers_and_files(api, dataset) == [("Ada", "1"), ("A lake", "2")]


async def test_new_rows_in_place_of_all_the_exported_ones_get_no_file(api, zoo):
    header, *_ = await exported_lines(api, zoo)
    data(await api.import_(zoo, f"{header}\n,{PROMPT},a dog,\n", mode="replace", force=True))
    assert await answers_and_files(api, zoo) == [("a dog", None)]


async def test_a_row_that_ends_with_its_id_and_lacks_a_cell_is_refused(api, zoo):
    content = "\n".join(await exported_lines(api, zoo)).replace(",dog,", ",")
    assert "3 cells" in error(await api.import_(zoo, content, mode="replace"), 422, "IMPORT_INVALID")


@pytest.mark.parametrize("format", ["csv", "json", "jsonl", "xlsx", "parquet"])
async def test_ids_name_their_examples_in_every_format_and_mean_nothing_in_another_dataset(api, dataset, format):
    labelled = await with_files(api, (PROMPT, "yes"), (PROMPT, "no"), (PROMPT, "=yes"))
    exported = (await api.export(labelled, format=format)).content
    first, second, _ = await api.examples(labelled)
    await api.edit(first, expectedResponse="no")
    await api.edit(second, expectedResponse="yes")

    assert counts(await api.import_(labelled, exported, mode="replace")) == {"updated": 2, "unchanged": 1}
    assert await answers_and_files(api, labelled) == [("yes", "1"), ("no", "2"), ("=yes", "3")]
    data(await api.import_(dataset, exported))
    assert (await api.export(dataset)).text == animals((1, "yes"), (2, "no"), (3, "'=yes")).replace("\n", "\r\n")


@pytest.mark.parametrize("mode", ["replace", "update"])
async def test_a_copied_row_must_give_up_its_id(api, zoo, mode):
    lines = await exported_lines(api, zoo)
    refused = await api.import_(zoo, "\n".join([*lines, lines[2].replace("dog", "wolf")]), mode=mode, force=True)
    assert "Empty that cell" in error(refused, 409, "UNSAFE_IMPORT")


async def test_an_update_refuses_the_id_of_a_deleted_example(api, zoo):
    content, (first, *_) = (await api.export(zoo)).text, await api.examples(zoo)
    await api.delete(f"/examples/{first['id']}")
    assert first["id"] in error(await api.import_(zoo, content, mode="update"), 422, "IMPORT_INVALID")


async def test_force_destroys_the_deleted_rows_file_and_moves_no_other(api, zoo):
    refused = await api.import_(zoo, animals((2, "wolf"), (3, "bird")), mode="replace", force=True)
    assert "evalstore_id" in error(refused, 409, "UNSAFE_IMPORT")

    header, _, dog, bird = await exported_lines(api, zoo)
    data(await api.import_(zoo, "\n".join([header, dog.replace("dog", "wolf"), bird]), mode="replace", force=True))
    assert await answers_and_files(api, zoo) == [("wolf", "2"), ("bird", "3")]


async def test_without_ids_a_context_tells_examples_with_one_label_apart(api):
    dataset = await api.dataset(*({"prompt": PROMPT, "expectedResponse": "yes", "context": text} for text in "ab"))
    for example in await api.examples(dataset):
        data(await api.attach(example, name=example["context"]))

    content = f"prompt,answer,context\n{PROMPT},no,b\n{PROMPT},no,c\n{PROMPT},yes,a\n"
    data(await api.import_(dataset, content, mode="replace"))
    assert await answers_and_files(api, dataset) == [("no", "b"), ("no", None), ("yes", "a")]


async def test_examples_with_one_label_keep_their_files_when_they_are_given_keys(api):
    dataset = await with_files(api, (PROMPT, "yes"), (PROMPT, "yes"))
    data(await api.import_(dataset, f"key,prompt,answer\na,{PROMPT},yes\nb,{PROMPT},yes\n", mode="replace"))
    assert [(e["key"], e["inputArtifact"]["filename"]) for e in await api.examples(dataset)] == [("a", "1"), ("b", "2")]


async def test_what_may_be_a_swap_or_two_corrections_is_refused_even_by_force_and_an_update_settles_it(api):
    dataset = await with_files(api, *((PROMPT, label) for label in ("yes", "no", "yes", "no")))
    content = animals((1, "no"), (2, "no"), (3, "yes"), (4, "yes"))

    message = error(await api.import_(dataset, content, mode="replace", force=True), 409, "UNSAFE_IMPORT")
    assert "example 1 or example 2" in message
    assert "Export or pull the dataset again" in message
    assert counts(await api.import_(dataset, content, mode="update")) == {"updated": 2, "unchanged": 2}
    assert await answers_and_files(api, dataset) == [("no", "1"), ("no", "2"), ("yes", "3"), ("yes", "4")]


async def test_a_new_row_with_an_old_prompt_does_not_take_the_reworded_examples_file(api):
    dataset = await with_files(api, (PROMPT, "cat"))
    data(await api.import_(dataset, table((1, f"{PROMPT}?", "cat"), ("", PROMPT, "horse")), mode="replace"))
    assert await answers_and_files(api, dataset) == [("cat", "1"), ("horse", None)]


async def test_repeats_without_files_keep_their_ids_by_their_numbers(api, dataset):
    data(await api.import_(dataset, animals((1, "yes"), (2, "yes"), (3, "yes"))))
    _, second, third = await api.examples(dataset)

    data(await api.import_(dataset, animals((2, "no"), (3, "yes")), mode="replace"))
    assert [example["id"] for example in await api.examples(dataset)] == [second["id"], third["id"]]


def as_csv(lines, ids, *, has_numbers):
    rows = [("sequence_number", "prompt", "expected_response", "evalstore_id")]
    rows += [(line.number, line.prompt, line.answer, ids.get(line.id_of)) for line in lines]
    csv.writer(text := io.StringIO()).writerows(row if has_numbers else row[1:] for row in rows)
    return text.getvalue()


@pytest.mark.parametrize(("route", "has_labels"), [("replace", True), ("apply", False), ("update", True)])
async def test_after_any_edit_each_file_is_with_its_example_or_the_import_was_refused(api, has_labels, route):
    rng, accepted = random.Random(f"{has_labels} {route}"), 0
    stored = stored_lines(rng, has_labels=has_labels, fewest=5)
    dataset = await with_files(api, *(line[3:] for line in stored))
    data(await api.release(dataset, "v1"))
    exported = map(json.loads, (await api.export(dataset, format="jsonl")).text.splitlines())
    ids = {row["sequence_number"]: row["evalstore_id"] for row in exported}
    for numbers in ["kept", "renewed", "dropped"] * 9:
        lines = edited(rng, stored, has_labels=has_labels, numbers=numbers)
        content = as_csv(lines, ids, has_numbers=numbers != "dropped")
        if route == "apply":
            response = await api.post(
                "/datasets/apply", params={"name": dataset["name"], "force": True}, content=content
            )
        else:
            response = await api.import_(dataset, content, mode=route, force=True)
        if response.status_code == 409:
            assert "evalstore_id" in error(response, 409, "UNSAFE_IMPORT")
            continue
        accepted += bool(data(response))
        wanted = {
            str(line.origin): line.answer for line in [*(stored if route == "update" else ()), *lines] if line.origin
        }
        now = await answers_and_files(api, dataset)
        assert {file: answer for answer, file in now if file} == wanted, (stored, lines)
        if route != "update":
            assert sorted(answer for answer, _ in now) == sorted(line.answer for line in lines)
        data(await api.post(f"/datasets/{dataset['id']}/restore", json={"version": "v1"}))
    assert accepted >= 20


@pytest.fixture
async def large(api):
    """Its examples 3 and 7 are tagged, and their prompts are those of QUESTIONS."""
    examples = [{"prompt": f"Filler {unique()}", "expectedResponse": "x"} for _ in range(10)]
    for position, prompt in ((2, QUESTIONS[0]), (6, QUESTIONS[1])):
        examples[position] = {"prompt": prompt, "expectedResponse": f"Old {position}", "tags": ["review"]}
    return await api.dataset(*examples)


@pytest.mark.parametrize("format", ["csv", "jsonl"])
@pytest.mark.parametrize(
    ("fields", "edit"),
    [
        (None, ("Old 2", "New")),
        (None, ("Old", "New")),
        (None, ("gift", "present")),
        (None, ("?", "? Be brief.")),
        ("prompt,expected_response", ("Old", "New")),
    ],
)
async def test_a_corrected_selection_goes_back_as_an_update_and_not_as_an_append(api, large, format, fields, edit):
    before = await api.examples(large)
    exported = await api.export(large, tag="review", format=format, **({"fields": fields} if fields else {}))
    corrected = exported.text.replace(*edit)

    assert "mode=update" in error(await api.import_(large, corrected), 409, "UNSAFE_IMPORT")
    assert data(await api.import_(large, corrected, mode="update"))["updated"] == exported.text.count(edit[0])
    assert [(e["id"], e["tags"], e["prompt"], e["expectedResponse"]) for e in await api.examples(large)] == [
        (e["id"], e["tags"], e["prompt"].replace(*edit), e["expectedResponse"].replace(*edit)) for e in before
    ]
    assert counts(await api.import_(large, corrected)) == {"unchanged": 2}


async def test_an_append_does_not_take_a_corrected_label_for_another_example(api):
    dataset = await with_files(api, *((PROMPT, label) for label in ("yes", "no", "yes", "no")))
    assert "mode=update" in error(await api.import_(dataset, animals((3, "no"))), 409, "UNSAFE_IMPORT")
    assert counts(await api.import_(dataset, animals((5, "maybe")))) == {"created": 1}


async def test_an_append_knows_a_corrected_row_by_its_id(api, zoo):
    header, cat, dog, _ = (line.partition(",")[2] for line in await exported_lines(api, zoo))
    assert counts(await api.import_(zoo, f"{header}\n{cat}\n")) == {"unchanged": 1}
    refused = await api.import_(zoo, f"{header}\n{dog.replace('dog', 'wolf')}\n")
    assert "mode=update" in error(refused, 409, "UNSAFE_IMPORT")


async def test_an_update_adds_a_row_without_a_number_once(api, large):
    content = table((3, QUESTIONS[0], "New"), ("", "Brand new", "Yes"))
    assert counts(await api.import_(large, content, mode="update")) == {"updated": 1, "created": 1}
    assert counts(await api.import_(large, content + "\n", mode="update")) == {"unchanged": 2}
    assert (await api.prompts(large))[-1] == "Brand new"


@pytest.mark.parametrize(
    ("content", "named"),
    [
        (table((11, QUESTIONS[0], "New")), "11"),
        (table((3, QUESTIONS[0], "New"), (3, QUESTIONS[0], "Newer")), "twice"),
        ("prompt,answer\nNever stored,Yes\n", "Never stored"),
        (jsonl({"key": "unknown", "prompt": "Never stored"}), "Never stored"),
    ],
)
async def test_an_update_refuses_a_row_that_stands_for_no_example(api, large, content, named):
    assert named in error(await api.import_(large, content, mode="update", force=True), 422, "IMPORT_INVALID")
    assert await api.refresh(large) == large


async def test_an_update_without_numbers_does_not_guess_among_repeats(api, zoo):
    error(await api.import_(zoo, f"prompt,answer\n{PROMPT},a dog\n", mode="update"), 422, "IMPORT_INVALID")


async def test_an_update_refuses_numbers_that_were_given_anew(api, zoo, dataset):
    sums = [f"What is {n} plus one?" for n in range(6)]
    data(await api.import_(dataset, numbered(sums)))

    for target, content in ((dataset, numbered(sums[3:5])), (zoo, animals((1, "dog"), (2, "bird")))):
        assert "numbered anew" in error(await api.import_(target, content, mode="update"), 409, "UNSAFE_IMPORT")
    error(await api.import_(dataset, numbered(QUESTIONS[:1]), mode="update"), 409, "UNSAFE_IMPORT")
    assert counts(await api.import_(dataset, numbered(QUESTIONS[:1]), mode="update", force=True)) == {"updated": 1}


async def test_an_update_creates_no_dataset(api):
    query = {"name": unique(), "mode": "update"}
    error(await api.post("/datasets/import", params=query, content=numbered(QUESTIONS)), 422, "IMPORT_INVALID")
    assert await api.everything("/datasets", name=query["name"]) == []
