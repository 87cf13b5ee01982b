"""`Client.load` keeps a large dataset as the server sent it. It must behave as one whose examples are all built."""

import asyncio
import copy
import pickle
import tracemalloc

import pytest

from evalstore import AsyncClient, Dataset
from evalstore.client._imports import _ExampleLines
from evalstore.dataset import _dataset
from tests.support.api_client import PNG, jsonl, unique

ODD = {"z": 10**40, "a": [1.0, -0.0, 1e-300, 1e22, None, True], "text": 'a\n"inputArtifact":{\u2028\U0001f600'}
WHOLE = {
    "key": "whole",
    "input": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Which?", "odd": ODD}],
    "expected_response": "A",
    "accepted_responses": ["B"],
    "context": ["One", "Two"],
    "tags": ["x"],
    "split": "test",
    "metadata": ODD,
    "sandbox": {"type": "docker", "config": ODD},
    "choices": ["Yes", "No"],
    "tools": [{"name": "look", "parameters": {"type": "object", "default": ODD}}],
    "follow_ups": [{"prompt": "Why?", "expectedToolCalls": [{"name": "look", "arguments": ODD}]}],
    "expected_tool_calls": [{"name": "look"}],
    "reference_context": ["A passage"],
    "assertions": [{"evaluator": "contains", "value": "A"}],
}


@pytest.fixture
async def client(stack, monkeypatch):
    monkeypatch.setattr(_dataset, "_MOST_KEPT_BUILT", 0)
    async with AsyncClient(stack.url, stack.token) as client:
        yield client


async def stored(client, count):
    rows = [
        {"prompt": f"Question {n}? " * 20, "expected_response": "An answer. " * 30, "metadata": {"n": n % 7}}
        for n in range(count)
    ]
    await client.import_file(jsonl(*rows).encode(), name := unique())
    return name


async def test_a_loaded_example_is_the_listed_one_in_every_field(client):
    name = await stored(client, 2)
    whole = await client.add_example(name, **WHOLE)
    await client.attach(whole, PNG, filename="chart.png", description="A chart")
    await client.add_example(name, input={"question": "Why?", "odd": ODD}, context="Text")

    loaded, listed = await client.load(name), await client.list_examples(name)

    assert list(loaded) == listed
    for ours, theirs in zip(loaded, listed, strict=True):
        assert ours.model_dump_json(warnings="error") == theirs.model_dump_json()
        assert ours.model_fields_set == theirs.model_fields_set
        assert pickle.loads(pickle.dumps(ours)) == copy.deepcopy(ours) == theirs
    assert await asyncio.to_thread(loaded.read_file, loaded[2]) == PNG
    assert loaded[0].tags is not loaded[1].tags


async def test_every_method_gives_what_it_gives_for_built_examples(client):
    name = await stored(client, 100)
    await client.add_example(name, **WHOLE)
    loaded = await client.load(name)
    built = Dataset(await client.list_examples(name), name=name, origin=loaded.origin)

    for method in (
        lambda d: d[10:90:3][::-1],
        lambda d: d[:],
        lambda d: d.filter(lambda example: example.sequence_number % 3, "some"),
        lambda d: d.filter_by_metadata({"n": [1, 2], "missing": None}),
        lambda d: d.filter_by_sandbox("docker"),
        lambda d: d.select(search="question 1", has_expected=True),
        lambda d: d.shuffle(3).sample(40, seed=1),
        lambda d: d.group_by(field="n")[2],
        lambda d: d.group_by("variant")[-1],
        lambda d: d[:100].split(train=0.8, test=0.2, stratify="n")["test"],
        lambda d: d.flat_map(lambda example: [example, example]),
        lambda d: pickle.loads(pickle.dumps(d)),
    ):
        ours, theirs = method(loaded), method(built)
        assert (list(ours), ours.name, ours.origin.is_whole) == (list(theirs), theirs.name, theirs.origin.is_whole)
        assert len(ours) > 0
    assert loaded == built != loaded[1:]
    assert (loaded[-1], loaded.index(built[5]), built[7] in loaded) == (built[100], 5, True)
    assert loaded.check() == built.check()
    assert loaded.to_pandas().equals(built.to_pandas())
    with pytest.raises(IndexError):
        loaded[101]
    assert (await client.push(loaded)).unchanged == 101


async def test_a_dataset_that_was_read_and_filtered_takes_under_twice_its_text(client):
    name = await stored(client, 2000)
    list(await client.load(name, sequence_number=1))

    tracemalloc.start()
    try:
        kept = (await client.load(name)).filter(lambda example: example.prompt).shuffle()
        text = sum(len(example.prompt) + len(example.expected_response) for example in kept)
        held = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(True, "*/evalstore/*")])
    finally:
        tracemalloc.stop()

    assert text < sum(trace.size for trace in held.traces) < 2 * text


@pytest.mark.parametrize("size", [1, 2, 7, 1000])
def test_lines_are_the_same_however_they_are_cut_and_after_another_attempt(size):
    lines = [b'{"prompt":"a"}', b'{"prompt":"b","inputArtifact":{}}', b'{"prompt":"c"}']
    received, body = _ExampleLines(), b"\n".join(lines) + b"\n"
    received.write(body[:-5])
    received.seek(0)
    received.truncate()

    for start in range(0, len(body), size):
        received.write(body[start : start + size])

    assert (received.lines, received.with_files) == (lines, lines[1:2])
