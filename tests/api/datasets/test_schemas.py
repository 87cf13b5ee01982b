"""A dataset's schema: what it refuses, what it leaves alone, and who sees it."""

import asyncio
import json

import pytest

from tests.support.api_client import data, error, jsonl, unique

LEVELS = {"metadata": {"properties": {"level": {"enum": ["easy", "hard"]}}, "required": ["level"]}}
GOOD, BAD = {"metadata": {"level": "easy"}}, {"metadata": {"level": "secret"}}


def rows(*kinds):
    return [{"prompt": f"Question {number}?", **kind} for number, kind in enumerate(kinds, 1)]


async def set_schema(api, dataset, schema):
    return await api.patch(f"/datasets/{dataset['id']}", json={"schema": schema})


async def with_schema(api, schema, *examples):
    return data(await set_schema(api, await api.dataset(*examples), schema))


def places(response, code="SCHEMA_VIOLATED"):
    error(response, 422, code)
    return [(detail["line"], detail["field"]) for detail in response.json()["validationDetails"]]


async def test_a_schema_is_kept_exactly_until_it_is_cleared(api):
    schema = {"input": {"properties": {"z": {"const": None}, "a": {"maximum": 10**30, "minimum": 0.1}}}}
    dataset = data(await api.post("/datasets", json={"name": unique(), "schema": schema}))
    renamed = data(await api.patch(f"/datasets/{dataset['id']}", json={"name": unique()}))

    assert json.dumps(renamed["schema"]) == json.dumps(schema)
    assert "schemaReport" not in renamed
    assert data(await set_schema(api, dataset, None))["schema"] is None
    await api.add(dataset, input={"query": "A prompt", "z": 1})


async def test_an_add_an_edit_or_a_batch_that_breaks_it_stores_nothing(api):
    dataset = await with_schema(api, LEVELS, *rows(GOOD, GOOD))
    before, path = await api.examples(dataset), f"/datasets/{dataset['id']}/examples"
    batch = {"add": rows(GOOD, {}), "update": [{"id": before[1]["id"], **BAD}], "delete": [before[0]["id"]]}

    added = await api.post(path, json={"prompt": "New", **BAD})
    assert places(added) == [(None, "metadata.level")]
    assert "secret" not in added.text
    assert places(await api.patch(f"/examples/{before[0]['id']}", json=BAD)) == [(None, "metadata.level")]
    assert places(await api.post(f"{path}/batch", json=batch)) == [
        (None, "update.0.metadata.level"),
        (None, "add.1.metadata"),
    ]
    assert await api.examples(dataset) == before
    assert (await api.add(dataset, **GOOD))["version"] == dataset["version"] + 1


@pytest.mark.parametrize("dry_run", [False, True])
@pytest.mark.parametrize("stored", [(), ({"prompt": "Other", **GOOD},)], ids=["empty", "filled"])
async def test_an_import_names_the_lines_that_break_it(api, stored, dry_run):
    dataset = await with_schema(api, LEVELS, *stored)
    content = 'prompt,level\n"Two\nlines",easy\nThird,secret\n\nFourth,hard\nFifth,\n'

    refused = await api.import_(dataset, content, dryRun=dry_run)

    assert places(refused, "IMPORT_INVALID") == [(4, "metadata.level"), (7, "metadata")]
    assert (await api.refresh(dataset))["version"] == dataset["version"]


async def test_an_import_is_judged_by_the_examples_that_result(api):
    dataset = await with_schema(
        api, LEVELS, {"key": "a", "prompt": "One", **GOOD}, {"key": "b", "prompt": "Two", **GOOD}
    )

    assert data(await api.import_(dataset, "key,prompt,expected_response\nb,Two,2\n"))["updated"] == 1
    refused = await api.import_(
        dataset, "sequence_number,key,prompt,level\n2,b,Two,hard\n1,a,One,secret\n", mode="replace"
    )
    assert places(refused, "IMPORT_INVALID") == [(3, "metadata.level")]


async def test_every_batch_of_a_large_import_is_checked(api):
    dataset = await with_schema(api, LEVELS, {"prompt": "Other", **GOOD})

    refused = await api.import_(dataset, jsonl(*rows(*[GOOD] * 2000, BAD)))

    assert places(refused, "IMPORT_INVALID") == [(2001, "metadata.level")]


async def test_setting_one_reports_the_examples_that_break_it_and_a_list_has_them_all(api):
    dataset = await with_schema(api, LEVELS, *rows(*[GOOD, BAD] * 25))
    path = f"/datasets/{dataset['id']}/schema/violations"

    listed = await api.everything(path, pageSize=10)

    assert dataset["schemaReport"] == {"count": 25, "first": listed[:20]}
    assert [each["sequenceNumber"] for each in listed] == list(range(2, 51, 2))
    assert listed[0]["exampleId"] == (await api.examples(dataset))[1]["id"]
    assert listed[0]["faults"] == [{"path": "metadata.level", "message": 'the value is not one of "easy" or "hard"'}]
    second = await api.get(path, params={"pageSize": 10, "pageNumber": 2})
    assert (data(second), second.json()["meta"]["pagination"]["count"]) == (listed[10:20], 25)
    data(await set_schema(api, dataset, None))
    error(await api.get(path, params={"cursor": second.json()["meta"]["pagination"]["nextCursor"]}), 409)
    assert await api.everything(path) == []


async def test_examples_that_already_break_it_block_only_their_own_edits(api):
    first, second, third = rows(BAD, BAD, GOOD)
    dataset = await with_schema(api, LEVELS, first, second, third)
    examples = await api.examples(dataset)

    data(await api.attach(examples[0]))
    result = data(await api.import_(dataset, jsonl(second, first, third | {"split": "test"}), mode="replace"))
    assert (result["moved"], result["updated"]) == (2, 1)
    assert places(await api.patch(f"/examples/{examples[0]['id']}", json={"split": "test"}))
    await api.edit(examples[0], **GOOD)
    assert (await api.delete(f"/examples/{examples[1]['id']}")).is_success


async def test_a_restore_cannot_bring_back_what_breaks_it(api):
    dataset = await api.dataset(*rows(BAD, GOOD, BAD))
    edited, _, deleted = await api.examples(dataset)
    await api.edit(edited, **GOOD)
    await api.delete(f"/examples/{deleted['id']}")
    data(await set_schema(api, dataset, LEVELS))

    for version, dry_run, named in ((1, False, ["1", "3"]), (2, True, ["3"])):
        refused = await api.post(f"/datasets/{dataset['id']}/restore", json={"version": version, "dryRun": dry_run})
        assert [part[0] for part in error(refused, 422, "SCHEMA_VIOLATED").split("Example ")[1:]] == named
    assert (await api.refresh(dataset))["version"] == 3


async def test_a_copy_has_the_schema_and_the_examples_that_break_it(api):
    dataset = await with_schema(api, LEVELS, *rows(BAD))

    copy = data(await api.post(f"/datasets/{dataset['id']}/copy", json={"name": unique()}))

    assert (copy["schema"], copy["exampleCount"]) == (LEVELS, 1)


async def test_an_apply_is_held_to_the_schema_that_it_sets(api):
    name, content = unique(), jsonl(*rows(GOOD, BAD))

    async def apply(content, **query):
        return await api.post("/datasets/apply", params={"name": name, **query}, content=content)

    assert places(await apply(content, schema=json.dumps(LEVELS)), "IMPORT_INVALID") == [(2, "metadata.level")]
    assert data(await api.get("/datasets", params={"name": name})) == []
    data(await apply(content))
    assert data(await apply(content, schema=json.dumps(LEVELS)))["schemaReport"]["count"] == 1
    assert "schemaReport" not in data(await apply(content))
    assert places(await apply(longer := jsonl(*rows(GOOD, BAD, BAD))), "IMPORT_INVALID") == [(3, "metadata.level")]
    assert data(await apply(longer, schema="{}"))["created"] == 1


@pytest.mark.parametrize(
    ("field", "schema", "met", "broken"),
    [
        ("input", {"type": "object", "required": ["user"]}, [{"query": "Q", "user": 1}], [{"query": "Q"}, None]),
        ("input", {"type": "string", "pattern": "^(?=Q)"}, [None], [{"query": "Q"}]),
        ("metadata", {"maxProperties": 0, "type": "object"}, [None], [{"a": 1}]),
        ("metadata", {"properties": {"on": {"format": "date"}}}, [{"on": "2024-02-29"}], [{"on": "2023-02-29"}]),
        ("expectedResponse", {"type": "string", "maxLength": 1}, ["7"], ['"7"', None]),
        ("expectedResponse", {"pattern": "^[A-D]$"}, ["A", None], ["5"]),
        ("expectedResponse", {"enum": ["1", "2"]}, ["1"], ["3", None]),
        ("expectedResponse", {"type": ["integer", "null"], "minimum": 1}, ["1", None], ["0", "one", '"1"']),
        (
            "expectedResponse",
            {"type": "object", "$ref": "#/$defs/named", "$defs": {"named": {"required": ["name"]}}},
            ['{"name": 1}'],
            ["{}", "name"],
        ),
    ],
)
async def test_what_each_part_is_checked_against(api, field, schema, met, broken):
    dataset = await with_schema(api, {field: schema}, *({"prompt": "Q", field: value} for value in broken + met))

    assert [each["sequenceNumber"] - 1 for each in dataset["schemaReport"]["first"]] == list(range(len(broken)))


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ({"input": {"type": "strin"}}, "schema.input.type is not valid JSON Schema"),
        ({"input": {"pattern": "("}}, "schema.input.pattern is not valid JSON Schema"),
        ({"input": {"$ref": "#/$defs/missing"}}, "'/$defs/missing' does not exist"),
        ({"input": {"description": "x" * 64_000}}, "at most 64,000"),
        ({"type": "object"}, "schema.type: is not a known field"),
        ({"expectedResponse": {"required": ["name"]}}, "schema.expectedResponse needs a type"),
        ({"expectedResponse": {"enum": [1, 2]}}, "schema.expectedResponse needs a type"),
    ],
)
async def test_an_unusable_schema_is_refused_with_the_cause(api, dataset, schema, cause):
    assert cause in error(await set_schema(api, dataset, schema), 422, "VALIDATION_FAILED")
    assert (await api.refresh(dataset))["schema"] is None


@pytest.mark.parametrize("keyword", ["$ref", "$schema"])
async def test_a_schema_reads_no_file_and_calls_no_server(api, dataset, tmp_path, keyword):
    (file := tmp_path / "other.json").write_text("{}")
    calls = []
    async with await asyncio.start_server(lambda _, writer: calls.append(writer.close()), "127.0.0.1") as server:
        for uri in (file.as_uri(), f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/other.json"):
            assert "may refer only to its own parts" in error(
                await set_schema(api, dataset, {"input": {keyword: uri}}), 422
            )
    assert calls == []


async def test_a_schema_that_takes_exponential_time_is_stopped_and_delays_nobody(api):
    # Each level of an instance is checked twice, so only a deep example is slow.
    twice = {"allOf": [{"properties": {"a": {"$ref": "#"}}}, {"properties": {"a": {"$ref": "#"}}}]}
    slow, other = await with_schema(api, {"metadata": twice}), await with_schema(api, LEVELS)
    deep = json.loads('{"a":' * 60 + "1" + "}" * 60)

    refusing = asyncio.create_task(api.post(f"/datasets/{slow['id']}/examples", json={"prompt": "Q", "metadata": deep}))
    served = 0
    while not refusing.done():
        await api.add(other, **GOOD)
        served += 1

    assert "too much time or memory" in error(refusing.result(), 422)
    assert served > 3
    await api.add(slow, metadata={"a": {"a": 1}})


async def test_roles_below_reader_are_not_shown_the_schema(api, stack):
    dataset = await with_schema(api, {"expectedResponse": {"enum": ["the-answer"]}})

    for role, is_shown in (("solver", False), ("runner", False), ("reader", True)):
        async with stack.as_role(role) as caller:
            for path in (f"/datasets/{dataset['id']}", f"/datasets?name={dataset['name']}"):
                response = await caller.get(path)
                assert (response.status_code, "the-answer" in response.text) == (200, is_shown)
