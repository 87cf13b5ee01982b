"""Search and `hasExpected` reach every field, and mean the same in SQL and in Python."""

from evalstore._internal.search import has_reference, searched_texts
from evalstore.models.examples import NewExample
from tests.support.api_client import data, jsonl

TEXT = 'Straße "7"\nC:\\new'
CALLS = [{"name": "f", "arguments": {"city": [[{"deep": TEXT}]]}}]
CHECKS = [{"evaluator": "contains", "value": TEXT}]
CHAT = [{"role": "assistant", "content": TEXT}, {"role": "user", "content": "?"}]
TASKS = [
    {"input": CHAT},
    {"input": {"messages": [{"role": "system", "content": [{"type": "text", "text": TEXT}]}, CHAT[1]]}},
    {"choices": ["x", TEXT]},
    {"tools": [{"name": TEXT}]},
    {"tools": [{"name": "f", "description": TEXT}]},
    {"followUps": [{"prompt": TEXT}]},
]
REFERENCES = [
    {"acceptedResponses": ["x", TEXT]},
    {"followUps": [{"prompt": "?"}, {"prompt": "?", "expectedResponse": TEXT}]},
    {"followUps": [{"prompt": "?", "expectedToolCalls": CALLS}]},
    {"followUps": [{"prompt": "?", "assertions": CHECKS}]},
    {"expectedToolCalls": CALLS},
    {"expectedToolCalls": [{"name": TEXT}]},
    {"referenceContext": [TEXT]},
    {"assertions": CHECKS},
]
UNSEARCHED = [{}, {"metadata": {"note": TEXT}}, {"tools": [{"name": "f", "parameters": {"title": TEXT}}]}]
EXAMPLES = [{"prompt": "?"} | fields for fields in (*TASKS, *REFERENCES, *UNSEARCHED)]
ROWS = [NewExample(**example).to_row() for example in EXAMPLES]


async def places(api, dataset, **selection):
    return [example["sequenceNumber"] - 1 for example in await api.examples(dataset, **selection)]


async def test_a_search_matches_the_text_of_every_field_and_none_of_its_json(api):
    dataset = await api.dataset(*EXAMPLES)
    present = [TEXT, "STRAßE", '"7"\n', "c:\\NEW"]
    absent = ["role", "assistant", "name", "city", "contains", "prompt", '\\"', "\\\\", "\\nC", '","', "[", "{"]

    for search in present + absent:
        in_python = [n for n, row in enumerate(ROWS) if any(search.upper() in t.upper() for t in searched_texts(row))]
        expected = list(range(len(TASKS) + len(REFERENCES))) if search in present else []
        assert await places(api, dataset, search=search) == in_python == expected, search


async def test_a_search_covers_a_field_from_the_write_that_first_uses_it(api):
    for example in EXAMPLES[: len(TASKS) + len(REFERENCES)]:
        added, imported = await api.dataset("First"), await api.dataset("First")
        await api.add(added, **example)
        data(await api.import_(imported, jsonl(example), format="jsonl"))

        assert await places(api, added, search=TEXT) == await places(api, imported, search=TEXT) == [1], example


async def test_has_expected_counts_every_reference_and_no_bare_follow_up(api):
    dataset = await api.dataset(*EXAMPLES)
    expected = list(range(len(TASKS), len(TASKS) + len(REFERENCES)))

    assert await places(api, dataset, hasExpected=True) == expected
    assert await places(api, dataset, hasExpected=False) == [n for n in range(len(ROWS)) if n not in expected]
    assert [n for n, row in enumerate(ROWS) if has_reference(row)] == expected
