"""The pages of a dataset's checks and schema."""

from collections.abc import Sequence
from itertools import accumulate

from aiohttp import web

from evalstore._internal.parts import GIVEN, Part, parts_of
from evalstore._internal.text import stretches
from evalstore.checks._leaks import leaked_spans
from evalstore.models.examples import ExampleContent
from evalstore.models.insights import FindingKind
from evalstore_api.transports.web.filters import clip
from evalstore_api.transports.web.visit import Json, Visit, shortened, view

_PAGE_SIZE = 20
_MOST_QUOTED = 4
_MOST_MARKS = 10
_AROUND = 160


@view("/datasets/{dataset}/check")
async def check(visit: Visit) -> web.Response:
    """The findings take time in proportion to the dataset, so they follow the page."""
    dataset = await visit.get("datasets.get", datasetId=visit.asked("dataset"))
    return visit.render("check.html", dataset=dataset, others=await visit.every("datasets.list"))


@view("/datasets/{dataset}/findings")
async def findings(visit: Visit) -> web.Response:
    dataset = await visit.get("datasets.get", datasetId=visit.asked("dataset"))
    # The check runs once. The calls that follow read its report.
    checked = {"datasetId": dataset["id"], "version": dataset["version"], "against": visit.asked("against")}
    listing = checked | {"kind": visit.asked("kind"), "pageSize": _PAGE_SIZE}
    page = await visit.page("datasets.check", **listing)
    if not page["data"] and (last := page["meta"]["pagination"]["totalPages"]):  # A fix has emptied the last page.
        page = await visit.page("datasets.check", **listing, pageNumber=last)
    counts = {
        kind: (await visit.reply("datasets.check", **checked, kind=kind, pageSize=1))["meta"]["pagination"]["count"]
        for kind in FindingKind
    }
    for finding in page["data"]:
        ids = finding["exampleIds"][:_MOST_QUOTED]
        examples = [await visit.get("examples.get", exampleId=each, version=dataset["version"]) for each in ids]
        finding["examples"] = [
            shortened(example) | _quoted(finding["kind"], example, examples[0 if place else -1])
            for place, example in enumerate(examples)
        ]
    return visit.render("parts/findings.html", page=page, counts=counts, dataset=dataset)


@view("/datasets/{dataset}/schema")
async def schema(visit: Visit) -> web.Response:
    return visit.render("schema.html", dataset=await visit.get("datasets.get", datasetId=visit.asked("dataset")))


@view("/datasets/{dataset}/violations")
async def violations(visit: Visit) -> web.Response:
    dataset_id = visit.asked("dataset")
    page = await visit.page("datasets.violations", datasetId=dataset_id)
    return visit.render("parts/violations.html", page=page, dataset_id=dataset_id)


def _quoted(kind: str, example: Json, other: Json) -> Json:
    """What the agent gets, with the leak marked in it, or else the prompt with the words that the other one lacks."""
    prompt = example["prompt"]
    quotes = [("Prompt", _marked(prompt, []))]
    if kind == FindingKind.ANSWER_LEAK:
        turns = [Part(f"Turn {number}", turn["prompt"]) for number, turn in enumerate(example["followUps"], 2)]
        parts = [*parts_of(example, GIVEN), *turns]
        spans = leaked_spans(ExampleContent.model_validate(example).to_row(), [part.text for part in parts])
        leaks = [(label, _marked(text, found)) for (label, text), found in zip(parts, spans, strict=True) if found]
        quotes = leaks[:_MOST_QUOTED] or quotes
    elif kind == FindingKind.NEAR_DUPLICATE:
        pairs = stretches(prompt, other["prompt"])
        ends = accumulate(len(own) for own, _ in pairs)
        differing = [(end - len(own), end) for end, (own, its) in zip(ends, pairs, strict=True) if own and own != its]
        quotes = [("Prompt", _marked(prompt, differing))]
    # A form must hold the whole of a text, or saving it would cut the text short.
    is_whole = all(shortened(example[name]) == example[name] for name in ("prompt", "expectedResponse"))
    return {"quotes": quotes, "isWhole": is_whole}


def _marked(text: str, spans: Sequence[tuple[int, int]]) -> list[tuple[bool, str]]:
    """The text in pieces, each marked or not, with only a little of what lies around the marks."""
    pieces, position = [], 0
    for start, end in spans[:_MOST_MARKS]:
        between = text[position:start]
        if len(between) > 2 * _AROUND:
            between = f"{between[:_AROUND] if position else ''} … {between[-_AROUND:]}"
        pieces += [(False, between), (True, clip(text[start:end]))]
        position = end
    return [*pieces, (False, clip(text[position:], _AROUND if spans else 2 * _AROUND))]
