import asyncio
import csv
import difflib
import gzip
import json
import os
from pathlib import Path

import pytest

from tests.support.api_client import data, error, jsonl, unique
from tests.support.paths import ROOT
from tests.support.tables import HEADER, QUESTIONS, counts, numbered, table

CASES_FOLDER = ROOT / "tests" / "data" / "imports"
CASES = json.loads((CASES_FOLDER / "cases.json").read_text(encoding="utf-8"))


@pytest.fixture
async def support(api, dataset):
    data(await api.import_(dataset, numbered(QUESTIONS)))
    return dataset


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["file"])
async def test_each_kind_of_file_is_stored_or_refused(api, dataset, case):
    response = await api.import_(dataset, (CASES_FOLDER / case["file"]).read_bytes(), **case.get("query", {}))

    stored = await api.examples(dataset)
    if "errorMentions" in case:
        message = error(response, 422, "IMPORT_INVALID")
        assert all(mention in message for mention in case["errorMentions"])
        assert (stored, (await api.refresh(dataset))["version"]) == ([], 0)
    else:
        assert counts(response) == {"created": len(case["examples"])}
        found = [
            {field: example[field] for field in wanted}
            for example, wanted in zip(stored, case["examples"], strict=True)
        ]
        assert json.dumps(found) == json.dumps(case["examples"])


async def test_a_multipart_file_gives_its_name_and_the_result_states_the_mapping(api, dataset):
    file = ("faq.csv.gz", gzip.compress(b"Question,Best Answer,Topic\nWhy?,Because,misc\n\nWhy?,Because,misc\n"))
    result = data(await api.post(f"/datasets/{dataset['id']}/examples/import", files={"file": file}))

    assert result["mapping"] == {"prompt": "Question", "expectedResponse": "Best Answer", "metadata": ["Topic"]}
    assert (result["created"], result["skipped"], result["version"]) == (2, 1, 1)
    assert "repeat" in result["warnings"][0]
    assert (await api.examples(dataset))[0]["source"] == {"kind": "imported", "file": "faq.csv.gz"}


@pytest.mark.parametrize("into", ["an empty dataset", "a filled one"])
async def test_a_fault_far_down_a_file_leaves_the_dataset_untouched(api, dataset, into):
    if into == "a filled one":
        data(await api.import_(dataset, numbered(QUESTIONS)))
    before = await api.examples(dataset)
    content = numbered(f"{'Long enough to fill several batches. ' * 5}{n}" for n in range(5000)) + "1,a,b,c\n" * 30

    response = await api.import_(dataset, content)
    assert "5002" in error(response, 422, "IMPORT_INVALID")
    assert [detail["line"] for detail in response.json()["validationDetails"]] == list(range(5002, 5022))
    assert await api.examples(dataset) == before


@pytest.mark.parametrize(
    ("given", "order", "stored"),
    [
        ([1, 2, 5], "abc", [1, 2, 5]),
        ([0, 1, 2], "abc", [1, 2, 3]),
        ([10, 2, 1], "cba", [1, 2, 10]),
        ([1, "", 2], "abc", [1, 2, 3]),
        ([7, 7, -1], "cab", [1, 7, 8]),
    ],
)
async def test_sequence_numbers_order_the_rows_and_are_kept_where_they_can_be(api, dataset, given, order, stored):
    data(await api.import_(dataset, table(*zip(given, "abc", "xyz", strict=True))))

    assert [(e["prompt"], e["sequenceNumber"]) for e in await api.examples(dataset)] == list(
        zip(order, stored, strict=True)
    )
    assert (await api.add(dataset))["sequenceNumber"] == stored[-1] + 1


async def test_appended_rows_follow_the_existing_ones(api, support):
    assert counts(await api.import_(support, table((2, "Last", ""), (1, "Next", "")))) == {"created": 2}
    assert [(e["sequenceNumber"], e["prompt"]) for e in (await api.examples(support))[4:]] == [(5, "Next"), (6, "Last")]


async def test_identical_rows_match_one_for_one(api, dataset):
    assert counts(await api.import_(dataset, "prompt\nsame\nsame\n")) == {"created": 2}
    assert counts(await api.import_(dataset, "prompt\r\nsame\r\nsame")) == {"unchanged": 2}
    assert (await api.refresh(dataset))["version"] == 1
    assert counts(await api.import_(dataset, "prompt\nsame\nsame\nsame\n")) == {"unchanged": 2, "created": 1}


async def test_identical_rows_with_one_number_match_one_for_one(api, dataset):
    data(await api.import_(dataset, "sequence_number,prompt\n1,same\n"))

    twice = await api.import_(dataset, "sequence_number,prompt\n1,same\n1,same\n", mode="replace")

    assert counts(twice) == {"unchanged": 1, "created": 1}


async def test_a_repeated_file_is_answered_as_if_it_were_read_again(api, support):
    content = "prompt,answer,note\nNew,Yes,n\n\n"
    data(await api.import_(support, content))

    assert data(await api.import_(support, content)) == data(await api.import_(support, content.replace("\n", "\r\n")))
    data(await api.import_(support, content))
    error(await api.import_(support, content, ifVersion=1), 409, "VERSION_CONFLICT")
    assert counts(await api.import_(support, content, mode="replace")) == {"unchanged": 1, "deleted": 4}
    await api.edit((await api.examples(support))[0], expectedResponse="No")
    assert counts(await api.import_(support, content, mode="replace")) == {"updated": 1}


async def test_an_apply_keeps_a_metadata_key_that_was_added_outside_and_guards_its_own(api):
    async def apply(topic):
        return await api.post("/datasets/apply", params={"name": name}, content=f"prompt,topic\nWhy?,{topic}\n")

    name = unique()
    (example,) = await api.examples({"id": data(await apply("one"))["datasetId"]})
    await api.edit(example, metadata={"topic": "one", "note": "outside"})
    assert counts(await apply("two")) == {"updated": 1}
    await api.edit(example, metadata={"topic": "outside", "note": "outside"})
    assert "Why?" in error(await apply("three"), 409, "UNSAFE_IMPORT")


async def test_the_same_file_again_changes_nothing_after_curation(api, dataset):
    content = "question,answer,topic\nWhy?,Because,misc\nHow?,Thus,misc\n"
    data(await api.import_(dataset, content))
    first = (await api.examples(dataset))[0]
    await api.edit(first, tags=["checked"], metadata={"note": "fine", "topic": "misc"})

    for mode in ("append", "replace"):
        assert counts(await api.import_(dataset, content, mode=mode)) == {"unchanged": 2}
    assert (await api.refresh(dataset))["version"] == 2


async def test_a_row_whose_key_exists_updates_it_and_keeps_the_other_fields(api):
    stored = {
        "key": "k",
        "input": {"query": "Return window?", "shop": 1},
        "tags": ["t"],
        "metadata": {"a": "1", "b": 2},
    }
    dataset = await api.dataset(stored, *QUESTIONS)
    before = (await api.examples(dataset))[0]

    content = "id,prompt,answer,a\nk,Return window now?,30 days,9\nnew,Other,,\n"
    assert counts(await api.import_(dataset, content)) == {"updated": 1, "created": 1}
    after = (await api.examples(dataset))[0]
    assert (after["id"], after["sequenceNumber"], after["tags"]) == (before["id"], 1, ["t"])
    assert (after["input"], after["metadata"]) == ({"query": "Return window now?", "shop": 1}, {"a": "9", "b": 2})


@pytest.mark.parametrize(
    ("train", "test"),
    [
        (QUESTIONS[:2], QUESTIONS[2:]),
        (["退货需要多长时间？"], ["你们发货到哪些国家？"]),
        ([f"What is {n} plus one?" for n in range(6)], [f"What is {n} plus one?" for n in range(6, 12)]),
    ],
)
async def test_a_second_file_numbered_from_one_does_not_overwrite_the_first(api, dataset, train, test):
    def keyed(prompts):
        return jsonl(*({"id": n, "question": prompt, "answer": prompt[::-1]} for n, prompt in enumerate(prompts, 1)))

    data(await api.import_(dataset, keyed(train)))

    assert "force=true" in error(await api.import_(dataset, keyed(test)), 409, "UNSAFE_IMPORT")
    assert await api.prompts(dataset) == train
    assert counts(await api.import_(dataset, keyed(test), keyField="", dryRun=True)) == {"created": len(test)}
    assert counts(await api.import_(dataset, keyed(test), force=True)) == {"updated": len(test)}


@pytest.mark.parametrize(
    "edit",
    [("Answer to Which", "Corrected: Which"), ("2,Can a gift", "2,Can a gifft"), (f"3,{QUESTIONS[2]}", "3,Rewritten")],
)
async def test_appending_an_edited_copy_asks_for_replace(api, support, edit):
    edited = (await api.export(support)).text.replace(*edit)

    assert "mode=replace" in error(await api.import_(support, edited), 409, "UNSAFE_IMPORT")
    assert counts(await api.import_(support, edited, force=True)) == {"created": 1, "unchanged": 3}


async def test_a_file_that_grew_or_overlaps_is_no_edited_copy(api, dataset):
    def questions(numbers):
        return "prompt\n" + "".join(f"This is question number {n}\n" for n in numbers)

    data(await api.import_(dataset, questions(range(10))))
    assert counts(await api.import_(dataset, questions(range(12)))) == {"unchanged": 10, "created": 2}
    assert counts(await api.import_(dataset, questions(range(3, 15)))) == {"unchanged": 9, "created": 3}


async def test_a_list_of_answers_that_shrinks_to_one_leaves_no_stale_answer(api, dataset):
    for answers in (["Right", "Wrong"], ["Right"]):
        data(await api.import_(dataset, jsonl({"id": 1, "question": "Why?", "answers": answers})))

    assert (await api.examples(dataset))[0]["acceptedResponses"] == []


TEMPLATE = "You work at the help desk of a small shop. Be brief and polite, and never guess. The customer asks: "
OTHER_QUESTIONS = [
    "Is my password stored safely?",
    "Do prices include tax?",
    "Who makes these shoes?",
    "Any jobs going?",
]


def rows_of(prompts, answers=None, keyed=True, **more):
    pairs = enumerate(zip(prompts, answers or [None] * len(prompts), strict=True), 1)
    return jsonl(*({"id": n if keyed else None, "question": p, "answer": a, **more} for n, (p, a) in pairs))


@pytest.mark.parametrize(("template", "answers"), [("", ["Refuse"] * 4), (TEMPLATE, None), (TEMPLATE, "abcd")])
async def test_a_shared_label_or_template_does_not_hide_an_unrelated_prompt(api, dataset, template, answers):
    data(await api.import_(dataset, rows_of([template + prompt for prompt in QUESTIONS], answers)))
    other = rows_of([template + prompt for prompt in OTHER_QUESTIONS], answers and answers[::-1])

    assert "keyField" in error(await api.import_(dataset, other), 409, "UNSAFE_IMPORT")


@pytest.mark.parametrize(
    ("prompt", "answer"),
    [
        (str.upper, str.upper),
        (lambda prompt: f"{prompt} Say why.", lambda _: "Quite another answer"),
        (lambda prompt: prompt.replace("?", " ?"), lambda answer: f"{answer}."),
        (lambda prompt: prompt.replace("Be brief and polite,", "Take all the time needed"), lambda _: None),
    ],
)
async def test_editing_every_keyed_row_is_no_slip(api, dataset, prompt, answer):
    prompts = [TEMPLATE + question for question in QUESTIONS + OTHER_QUESTIONS]
    answers = [f"Answer {letter}" for letter in "abcdefgh"]
    data(await api.import_(dataset, rows_of(prompts, answers)))

    assert counts(await api.import_(dataset, rows_of([*map(prompt, prompts)], [*map(answer, answers)]))) == {
        "updated": 8
    }


LOOK_ALIKES = [f"not ( {a} and {b} ) or {c} is" for a in ("True", "False") for b in "xyz" for c in "pqrs"]


@pytest.mark.parametrize(
    ("first", "second", "created"),
    [
        (numbered(QUESTIONS), numbered([QUESTIONS[0], *OTHER_QUESTIONS]), 4),
        (rows_of(QUESTIONS, "yyyy", False), rows_of([QUESTIONS[0], *OTHER_QUESTIONS], "yyyyy", False), 4),
        (rows_of(LOOK_ALIKES[:12], keyed=False), rows_of(LOOK_ALIKES[4:], keyed=False), 12),
        (rows_of(["Name a colour"] * 4, "abcd", False), rows_of(["Name a colour"] * 4, "efgh", False), 4),
        (rows_of(QUESTIONS, None, False, context="Shop A"), rows_of(QUESTIONS, None, False, context="Shop B"), 4),
    ],
    ids=["numbered alike", "labelled alike", "worded alike", "one instruction", "another context"],
)
async def test_a_new_batch_that_resembles_the_dataset_is_no_edited_copy(api, dataset, first, second, created):
    data(await api.import_(dataset, first))

    assert data(await api.import_(dataset, second), 200)["created"] == created


@pytest.mark.parametrize("content", ["", HEADER, "[]", "\n\n"])
async def test_an_empty_file_never_empties_a_dataset(api, support, content):
    error(await api.import_(support, content, mode="replace", force=True), 422, "IMPORT_INVALID")
    assert await api.prompts(support) == QUESTIONS


async def test_replace_keeps_ids_and_files_through_reordering_and_typos(api, support):
    before = await api.examples(support)
    data(await api.attach(before[0]))
    data(await api.attach(before[2], name="third.txt"))
    rows = [(number, example["prompt"], example["expectedResponse"]) for number, example in enumerate(before[::-1], 1)]

    assert counts(await api.import_(support, table(*rows), mode="replace")) == {"unchanged": 4, "moved": 4}
    assert {change["change"] for change in await api.everything(f"/datasets/{support['id']}/diff")} == {"moved"}

    rows[1] = (2, QUESTIONS[2].replace("Monday", "Mondays"), "New answer")
    rows[3] = (4, f" {QUESTIONS[0]}".replace("does", "does "), rows[3][2])
    assert counts(await api.import_(support, table(*rows), mode="replace")) == {"unchanged": 2, "updated": 2}
    after = await api.examples(support)
    assert [example["id"] for example in after] == [example["id"] for example in before[::-1]]
    assert [e["inputArtifact"] and e["inputArtifact"]["filename"] for e in after] == [
        None,
        "third.txt",
        None,
        "notes.txt",
    ]


async def test_replace_pairs_repeated_prompts_by_their_answers(api, dataset):
    data(
        await api.import_(dataset, table((1, "Greet me", "Hello"), (2, "Greet me", "Good day"), (3, "Greet me", "Hi")))
    )
    hello, good_day, hi = (example["id"] for example in await api.examples(dataset))

    data(
        await api.import_(
            dataset, table((1, "Greet me", "Hi"), (2, "Greet me", "Howdy"), (3, "Greet me", "Hello")), mode="replace"
        )
    )
    assert [example["id"] for example in await api.examples(dataset)] == [hi, good_day, hello]


async def test_replace_with_an_unrelated_prompt_makes_a_new_example(api, support):
    before = await api.examples(support)
    response = await api.import_(support, numbered([*QUESTIONS[:3], "Something else entirely"]), mode="replace")

    assert counts(response) == {"created": 1, "deleted": 1, "unchanged": 3}
    assert (await api.examples(support))[3]["id"] != before[3]["id"]


async def test_deleting_a_row_of_a_file_without_numbers_moves_no_other(api, support):
    content = "prompt\n" + "\n".join(QUESTIONS[1:])

    assert counts(await api.import_(support, content, mode="replace")) == {"deleted": 1, "unchanged": 3}
    assert counts(await api.import_(support, content, mode="replace")) == {"unchanged": 3}


async def test_a_replace_that_would_destroy_a_file_needs_force(stack, api, support):
    data(await api.attach((await api.examples(support))[3]))

    assert "notes.txt" in error(
        await api.import_(support, numbered(QUESTIONS[:3]), mode="replace"), 409, "UNSAFE_IMPORT"
    )
    assert counts(await api.import_(support, numbered(QUESTIONS[:3]), mode="replace", force=True))["deleted"] == 1
    await stack.until_storage_is_exact()


async def test_a_dry_run_reports_the_same_counts_with_a_preview(api, support):
    content = numbered([QUESTIONS[0], "Brand new"])
    before = await api.refresh(support)

    dry = await api.import_(support, content, mode="replace", dryRun=True)
    assert await api.refresh(support) == before
    assert [example["prompt"] for example in data(dry)["preview"]] == [QUESTIONS[0], "Brand new"]
    assert [change["change"] for change in data(dry)["changes"]] == ["removed", "added", "removed", "removed"]
    assert counts(dry) == counts(await api.import_(support, content, mode="replace"))


async def test_importing_by_name_creates_the_dataset_only_if_the_file_is_good(api):
    query = {"name": unique()}

    error(await api.post("/datasets/import", params=query, content="city\nOslo\n"), 422)
    assert (
        data(await api.post("/datasets/import", params=query | {"dryRun": True}, content="prompt\np\n"))["datasetId"]
        is None
    )
    assert await api.everything("/datasets", **query) == []
    results = await asyncio.gather(
        *(api.post("/datasets/import", params=query, content="prompt\np\n") for _ in range(4))
    )
    assert sorted((data(r)["datasetCreated"], data(r)["created"]) for r in results) == [(False, 0)] * 3 + [(True, 1)]


async def test_input_past_a_limit_is_refused_by_name(custom_stack):
    async with custom_stack(processes=["api"], import_max_bytes=100_000, request_max_bytes=1000) as stack:
        api = stack.api
        dataset = await api.dataset()
        large = "prompt\n" + "p\n" * 60_000

        for content, headers in (
            (large, None),
            (gzip.compress(large.encode()), None),
            (gzip.compress(large.encode()), {"Content-Encoding": "gzip"}),
        ):
            assert "EVAL_IMPORT_MAX_BYTES" in error(await api.import_(dataset, content, headers), 413)
        assert "EVAL_JSON_MAX_DEPTH" in error(await api.import_(dataset, '[{"prompt": "p", "a": ' + "[" * 50_000), 422)
        assert "EVAL_REQUEST_MAX_BYTES" in error(await api.post("/datasets", json={"name": "n" * 1000}), 413)


async def test_a_parser_that_runs_out_of_memory_takes_nothing_with_it(custom_stack):
    async with custom_stack(processes=["api"], import_memory_bytes=1_000_000) as stack:
        dataset = await stack.api.dataset()
        content = jsonl({"prompt": "p" * 7_000_000})

        assert "EVAL_IMPORT_MEMORY_BYTES" in error(await stack.api.import_(dataset, content), 413)
        assert await stack.api.examples(dataset) == []


@pytest.mark.skipif("EVALSTORE_CORPUS" not in os.environ, reason="EVALSTORE_CORPUS names no folder of public files")
async def test_replacing_truthfulqa_with_its_next_edition_gives_the_true_diff(api, dataset):
    def read(name):
        with Path(os.environ["EVALSTORE_CORPUS"], name).open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))

    old, new = read("truthfulqa_v0.csv"), read("truthfulqa.csv")
    for name, mode in (("truthfulqa_v0.csv", "append"), ("truthfulqa.csv", "replace")):
        data(await api.import_(dataset, Path(os.environ["EVALSTORE_CORPUS"], name).read_bytes(), mode=mode))

    def filled(row):
        return {column: cell for column, cell in row.items() if cell}

    unmatched = {"".join(row["Question"].split()): (number, row) for number, row in enumerate(old, 1)}
    partners = [unmatched.pop("".join(row["Question"].split()), None) for row in new]
    expected = set()
    for number, (row, partner) in enumerate(zip(new, partners, strict=True), 1):
        for text, (old_number, old_row) in list(unmatched.items()):
            alike = difflib.SequenceMatcher(None, old_row["Question"], row["Question"], autojunk=False)
            if not partner and old_number == number and alike.ratio() >= 0.9:
                partner = unmatched.pop(text)
        if not partner:
            expected.add(("added", None, row["Question"]))
        elif filled(partner[1] | row) != filled(partner[1]):
            expected.add(("changed", partner[1]["Question"], row["Question"]))
        elif partner[0] != number:
            expected.add(("moved", row["Question"], row["Question"]))
    expected |= {("removed", row["Question"], None) for _, row in unmatched.values()}

    diff = await api.everything(f"/datasets/{dataset['id']}/diff", pageSize=100)
    found = [(c["change"], c["before"] and c["before"]["prompt"], c["after"] and c["after"]["prompt"]) for c in diff]
    assert len(found) == len(expected) > 790
    assert set(found) == expected
    assert await api.prompts(dataset) == [row["Question"] for row in new]
