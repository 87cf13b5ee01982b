"""Drafting from documents."""

import asyncio
import base64
import hashlib
from collections import Counter

import pytest

from evalstore_runtime.amqp.broker import Broker
from tests.support.api_client import data, error, unique
from tests.support.generations import (
    dataset_of,
    examples,
    finished,
    generate,
    handbook,
    passage_in,
    pdf_of,
    prompts,
    quoting,
)
from tests.support.scripted_agents import in_turn, stalling


def source(content, filename="rules.md"):
    return {"filename": filename, "content": base64.b64encode(content).decode() if type(content) is bytes else content}


async def passages_left(stack, generation, column="id"):
    query = f"select from passages where generation_id = $1::text::uuid and {column} is not null"
    return len(await stack.sql(query, generation["id"]))


@pytest.mark.parametrize(("count", "per_passage"), [(13, {2: 5, 3: 1}), (6, {1: 6})])
async def test_drafts_are_spread_over_every_passage_and_name_their_place(stack, api, orchestrator, count, per_passage):
    await orchestrator(quoting(), "openai")
    sources = [source(handbook(4)), source(pdf_of("Parcels take five days.", "Gifts are wrapped free."), "terms.pdf")]

    generation = await generate(api, count, sources=sources, focus=None)

    saved = await api.examples(dataset_of(generation))
    places = Counter((example["metadata"]["document"], example["metadata"]["passage"]) for example in saved)
    assert Counter(places.values()) == per_passage
    evidence = {example["referenceContext"][0]: example["metadata"] for example in saved}
    assert evidence["Rule 3 allows 13 days."] == {"document": "rules.md", "passage": 3, "line": 7}
    assert evidence["Gifts are wrapped free."] == {"document": "terms.pdf", "passage": 2, "page": 2}
    assert generation["sources"] == [
        {"filename": "rules.md", "passages": 4, "uncovered": []},
        {"filename": "terms.pdf", "passages": 2, "uncovered": []},
    ]
    assert await passages_left(stack, generation) == 0
    await stack.until_storage_is_exact()


async def test_a_few_drafts_reach_every_document_and_the_rest_is_reported(api, orchestrator):
    await orchestrator(quoting())

    generation = await generate(api, 6, sources=[source(handbook(50)), source("A short note on gifts.", "note.txt")])

    saved = [example["metadata"] for example in await api.examples(dataset_of(generation))]
    covered = sorted(place["passage"] for place in saved if place["document"] == "rules.md")
    assert sorted((number - 1) // 10 for number in covered) == [0, 1, 2, 3, 4]
    long, short = generation["sources"]
    listed = [n for each in long["uncovered"] for n in range(each["firstPassage"], each["lastPassage"] + 1)]
    assert (sorted(listed + covered), short["uncovered"]) == (list(range(1, 51)), [])
    assert long["uncovered"][0]["location"] == f"lines 1-{3 * covered[0] - 4}"


async def test_a_draft_without_a_true_quotation_is_dropped_and_replaced(api, orchestrator):
    true, false = "a refund takes 14 days.", "A refund takes 30 days."
    script = in_turn(
        examples({"prompt": "False?", "reference_context": [false]}, {"prompt": "None?"}),
        examples({"prompt": "Half true?", "reference_context": [true, false]}),
        examples({"prompt": "True?", "referenceContext": true, "metadata": {"topic": "refunds"}}),
    )
    await orchestrator(script)

    generation = await generate(api, 1, sources=[source("# Refunds\r\n\r\nA refund takes\r\n14 days. Ask us.")])

    assert (generation["status"], generation["dropped"]) == ("succeeded", {"quotationNotFound": 3})
    (saved,) = await api.examples(dataset_of(generation))
    assert (saved["prompt"], saved["referenceContext"]) == ("True?", ["A refund takes\r\n14 days."])
    assert saved["metadata"] == {"topic": "refunds", "document": "rules.md", "passage": 1, "line": 3}


async def test_a_passage_that_gives_nothing_is_given_up_for_the_others(api, orchestrator):
    quote = quoting()

    async def skipping(request):
        return await (prompts("Vague?") if "Rule 2 " in passage_in(request)["text"] else quote)(request)

    await orchestrator(skipping)
    generation = await generate(api, 3, sources=[source(handbook(3))])

    assert (generation["status"], generation["dropped"]) == ("succeeded", {"quotationNotFound": 3})
    assert generation["sources"][0]["uncovered"] == [{"firstPassage": 2, "lastPassage": 2, "location": "lines 4-5"}]


async def test_a_job_whose_every_quotation_is_false_fails_with_that_reason(api, orchestrator):
    await orchestrator(examples({"prompt": "Q?", "reference_context": ["Nothing of the kind is said."]}))

    generation = await generate(api, 2, sources=[source(handbook(1))])

    assert (generation["status"], generation["error"]["code"]) == ("failed", "GENERATION_QUOTATION_NOT_FOUND")


async def test_a_true_quotation_from_another_passage_counts_for_that_one(api, orchestrator):
    await orchestrator(examples({"prompt": "Q?", "reference_context": ["Rule 3 allows 13 days."]}))

    (saved,) = await api.examples(dataset_of(await generate(api, 1, sources=[source(handbook(3))])))

    assert saved["metadata"]["passage"] == 3


async def test_the_text_is_gone_before_review_and_rejected_drafts_leave_their_passage_uncovered(
    stack, api, orchestrator
):
    await orchestrator(quoting())
    generation = await generate(api, 2, sources=[source(handbook(2))], review=True)
    path = f"/generations/{generation['id']}"

    assert await passages_left(stack, generation, "coalesce(text, searchable)") == 0
    first = [draft for draft in await api.everything(f"{path}/drafts") if draft["metadata"]["passage"] == 1]
    accepted = data(await api.post(f"{path}/accept", json={"examples": first}))

    assert [each["firstPassage"] for each in accepted["sources"][0]["uncovered"]] == [2]
    assert (await api.examples(dataset_of(accepted)))[0]["referenceContext"] == ["Rule 1 allows 11 days."]
    assert await passages_left(stack, generation) == 0


async def test_a_source_never_crosses_the_broker_and_is_destroyed_on_cancelling(
    stack, api, mesh, orchestrator, monkeypatch
):
    marker, published, publish = unique("marker"), [], Broker.publish

    async def recording(self, message, *rest, **options):
        published.append(message.body)
        return await publish(self, message, *rest, **options)

    monkeypatch.setattr(Broker, "publish", recording)
    agent, content = await orchestrator(stalling()), f"The code is {marker}.".encode()
    upload = {"filename": "code.txt", "size": len(content), "contentHash": hashlib.sha256(content).hexdigest()}
    upload = data(await api.post("/uploads", json=upload))
    await stack.probes.put(upload["url"], content=content, headers=upload["headers"])
    generation = await generate(api, 1, sources=[{"uploadId": upload["uploadId"]}], wait=False)
    await agent.until_asked()
    await api.post(f"/generations/{generation['id']}/cancel")

    assert passage_in(agent.requests[0]) == {"document": "code.txt", "text": content.decode()}
    assert any(b"code.txt" in body and b"existingPrompts" in body for body in published)
    assert not any(marker.encode() in body for body in published)
    assert await passages_left(stack, generation) == 0
    await stack.until_storage_is_exact()


async def test_a_job_with_sources_is_accepted_while_the_artifact_store_is_down(stack, api, orchestrator):
    await orchestrator(quoting())
    async with stack.without("artifacts"):
        generation = await generate(api, 1, sources=[source(handbook(1))], wait=False)
        await asyncio.sleep(0.3)

    assert (await finished(api, generation))["status"] == "succeeded"


@pytest.mark.parametrize(
    ("sources", "status", "named"),
    [
        (lambda: [source("x" * 10_000_001), source("x" * 10_000_000, "b.txt")], 413, "20,000,000"),
        (lambda: [source("x" * 33_000_000)], 413, "EVAL_GENERATION_SOURCE_MAX_BYTES"),
        (lambda: [source("One"), source("Two")], 422, "two documents named"),
        (lambda: [source("Plain text!", "a.pdf")], 422, "not base64"),
        (lambda: [source(pdf_of("Secret.", password="word"), "a.pdf")], 422, "encrypted"),
        (lambda: [{"filename": "a.txt"}], 422, "content"),
    ],
)
async def test_bad_sources_are_refused_before_there_is_a_job(api, dataset, orchestrator, sources, status, named):
    await orchestrator(quoting())

    body = {"numExamples": 1, "sources": sources()}
    assert named in error(await api.post(f"/datasets/{dataset['id']}/examples/generate", json=body), status)
    assert await api.everything("/generations", datasetId=dataset["id"]) == []
