"""The golden API: lists and creates datasets whose examples have the form of items.

An item may hold what an example cannot, such as a number for its id. The example then has it as text, and notes in its
metadata what form it had. So an item comes back as it was posted, and still shows any later edit.
"""

import asyncio
from bisect import bisect_left, bisect_right
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import suppress
from typing import Any
from uuid import UUID

from evalstore._internal import exact_json, inputs
from evalstore._internal.limits import Limits
from evalstore._internal.rows import Row
from evalstore.errors import Invalid, TooLarge
from evalstore.models.base import is_blank
from evalstore.models.datasets import DatasetInfo
from evalstore.models.examples import NewExample, Source
from evalstore.models.golden import (
    GOLDEN_PREFIX,
    CreatedGoldenDataset,
    CreateGoldenDataset,
    GoldenDatasets,
    GoldenItem,
    ListGoldenDatasets,
)
from evalstore.models.tokens import Role
from evalstore_api.core.operation import Call, operation
from evalstore_api.core.paging import following
from evalstore_api.core.replies import PIECE_BYTES, Encoded, encode
from evalstore_api.core.validation import invalid
from evalstore_api.datasets import records
from evalstore_api.datasets.queries import datasets
from evalstore_api.datasets.queries.datasets import Dataset
from evalstore_api.datasets.queries.revisions import Revision
from evalstore_api.datasets.queries.selections import changed_while_read
from evalstore_api.datasets.records import describe
from evalstore_api.datasets.versions import Edits, checked_row
from evalstore_api.golden import queries

_MOST_ITEMS = 1000
_DESCRIPTION_LENGTH = 10_000
_TYPED = Source(kind="typed").model_dump_json()

_FORMS = "goldenForms"
"""In metadata: an item's field to "json", to "text", or to {"empty": the null, blank text or list that it was}."""


@operation("golden.list", f"GET {GOLDEN_PREFIX}/datasets", role=Role.READER)
async def list_golden(call: Call, request: ListGoldenDatasets) -> Encoded[GoldenDatasets]:
    """List datasets with their first 1,000 items, or fewer if the reply would be too large. Bundled ones are first."""
    skip = (request.page_number - 1) * request.page_size
    async with call.connection() as connection:
        page, count = await queries.page_of_datasets(
            connection, call.project, skip, request.page_size, _DESCRIPTION_LENGTH
        )
        costs = {d.id: await queries.costs_of_first(connection, d, _MOST_ITEMS) for d in page if d.example_count}
    shares = _fair_shares({d: totals[-1] for d, totals in costs.items() if totals}, call.settings.request_max_bytes)
    batches = {dataset_id: _batch_sizes(costs[dataset_id], share) for dataset_id, share in shares.items()}
    return Encoded(b'{"success":true,"totalCount":%d,"data":[' % count, _listed(call, page, batches))


async def _listed(
    call: Call, page: Sequence[Dataset], batches: Mapping[UUID, Sequence[int]]
) -> AsyncGenerator[bytes, None]:
    after = 0

    async def items(dataset: Dataset, count: int) -> bytes:
        nonlocal after
        async with call.connection() as connection:
            revisions = await queries.first_revisions(connection, dataset.id, dataset.version, count, after)
        if len(revisions) < count:
            raise changed_while_read()
        piece = following([_item_of(revision) for revision in revisions])
        is_first, after = not after, revisions[-1].sequence_number
        return piece[1:] if is_first else piece

    for place, dataset in enumerate(page):
        after, counts = 0, batches.get(dataset.id, ())
        yield (b"," if place else b"") + encode(_render(dataset, [], sum(counts))).removesuffix(b"]}")
        for count in counts:
            yield await items(dataset, count)
        yield b"]}"
    yield b"]}"


async def _replay_create(call: Call, _: object, record: str) -> Encoded[CreatedGoldenDataset]:
    created = DatasetInfo.model_validate_json(record)
    async with call.connection() as connection:
        await datasets.get(connection, created.id)
        revisions = await queries.first_revisions(connection, created.id, created.version)
    return await _created(created, revisions)


@operation("golden.create", f"POST {GOLDEN_PREFIX}/datasets", role=Role.EDITOR, replay=_replay_create, slow=True)
async def create_golden(call: Call, request: CreateGoldenDataset) -> Encoded[CreatedGoldenDataset]:
    """Create a dataset with its items. If any item is invalid, nothing is created."""
    rows = await asyncio.to_thread(_rows_of, request.items, call.settings)
    async with call.transaction() as tx:
        if not (dataset := await records.create(call, tx, request)):
            raise datasets.name_taken(request.name)
        edits = Edits(call, tx, dataset)
        revisions = [edits.add(row, _TYPED) for row in rows]
        await edits.save(None)
        created = describe(call, await datasets.get(tx, dataset.id))
        await call.remember(tx, created)
    return await _created(created, revisions)


async def _created(dataset: DatasetInfo, revisions: Sequence[Revision]) -> Encoded[CreatedGoldenDataset]:
    return Encoded(
        encode({"success": True, "data": await asyncio.to_thread(_render, dataset, revisions, len(revisions))})
    )


def _fair_shares(costs: Mapping[UUID, int], budget: int) -> dict[UUID, int]:
    """The smallest get all that they need, and the largest split the rest, so none can crowd out another."""
    shares: dict[UUID, int] = {}
    for dataset_id in sorted(costs, key=costs.__getitem__):
        shares[dataset_id] = min(costs[dataset_id], budget // (len(costs) - len(shares)))
        budget -= shares[dataset_id]
    return shares


def _batch_sizes(running_costs: Sequence[int], share: int) -> list[int]:
    """How many items go into each piece, of those that the share pays for."""
    sizes, start, total = [], 0, bisect_right(running_costs, share)
    while start < total:
        spent = running_costs[start - 1] if start else 0
        sizes.append(min(bisect_left(running_costs, spent + PIECE_BYTES) + 1, total) - start)
        start += sizes[-1]
    return sizes


def _render(dataset: Dataset | DatasetInfo, revisions: Sequence[Revision], listed: int) -> dict[str, object]:
    """The items come last, so that more can follow."""
    return {
        "id": dataset.id,
        "name": dataset.name,
        "description": dataset.description,
        "category": dataset.category,
        "targetType": dataset.target_type,
        "itemCount": dataset.example_count,
        "itemsTruncated": listed < dataset.example_count,
        "createdAt": dataset.created_at,
        "updatedAt": dataset.updated_at,
        "items": [_item_of(revision) for revision in revisions],
    }


def _rows_of(items: Sequence[GoldenItem], limits: Limits) -> list[Row]:
    rows, places = [], dict[str, int]()
    for place, item in enumerate(items):
        try:
            row = checked_row(_example_of(item), limits)
        except (Invalid, TooLarge) as error:
            raise type(error)(f"items.{place}: {error.message}", error.problems) from None
        if row.key is not None and (first := places.setdefault(row.key, place)) != place:
            raise invalid(f"items.{place}.id", f"is {row.key!r}, and so is items.{first}.id. Ids must be unique")
        rows.append(row)
    return rows


def _item_of(revision: Revision) -> dict[str, Any]:
    forms = _noted_forms(revision.metadata)
    item = {"id": _as_posted(revision.key, forms.get("id")) if revision.key else revision.example_id}
    item["input"] = _input_of(revision, forms.get("input"))
    optional = {
        "context": revision.context and exact_json.loads(revision.context),
        "groundTruth": revision.expected_response,
        "tags": revision.tags and exact_json.loads(revision.tags),
    }
    for name, stored in optional.items():
        form = forms.get(name)
        if stored is not None:
            item[name] = _as_posted(stored, form)
        elif isinstance(form, dict) and "empty" in form:
            item[name] = form["empty"]
    return item


def _example_of(item: GoldenItem) -> NewExample:
    forms: dict[str, object] = {}

    def as_text(name: str, value: object) -> str:
        if isinstance(value, str):
            return value
        forms[name] = "json"
        return exact_json.dumps(value)

    fields: dict[str, Any] = {"key": None if item.id is None else as_text("id", item.id)}
    if _is_structured(item.input):
        fields["input"] = item.input
    else:
        fields["prompt"] = as_text("input", item.input)
        forms.setdefault("input", "text")
    for own, name, field, takes_list in (
        ("context", "context", "context", True),
        ("ground_truth", "groundTruth", "expected_response", False),
        ("tags", "tags", "tags", True),
    ):
        if own not in item.model_fields_set:
            continue
        value = getattr(item, own)
        is_text_list = takes_list and isinstance(value, list) and all(isinstance(text, str) for text in value)
        if value is None or (isinstance(value, str) and is_blank(value)) or (is_text_list and not value):
            forms[name] = {"empty": value}
        else:
            fields[field] = value if is_text_list else as_text(name, value)
    return NewExample(**fields, metadata={_FORMS: forms} if forms else {})


def _is_structured(value: object) -> bool:
    if isinstance(value, list):
        return bool(value) and all(isinstance(entry, dict) and isinstance(entry.get("role"), str) for entry in value)
    return isinstance(value, dict) and bool(value)


def _input_of(revision: Revision, form: object) -> Any:
    prompt = revision.prompt
    if revision.choices:
        # Without them, the item would pass for a whole question whose answer is a letter.
        structured = {"input": exact_json.loads(revision.input)} if revision.input else {}
        return {"query": prompt, **structured, "choices": exact_json.loads(revision.choices)}
    if revision.input is None:
        return _as_posted(prompt, form) if form in ("json", "text") else {"query": prompt}
    structured = exact_json.loads(revision.input)
    if prompt == revision.input or inputs.holds(structured, prompt):
        return structured
    return {"query": prompt, "input": structured}


def _as_posted(stored: Any, form: object) -> Any:
    if form == "json" and isinstance(stored, str):
        with suppress(ValueError):  # It has been edited into plain text.
            return exact_json.loads(stored)
    return stored


def _noted_forms(metadata: str | None) -> dict[str, object]:
    # Parsing is slow, and the text shows when there is nothing to find.
    forms = exact_json.loads(metadata).get(_FORMS) if metadata and _FORMS in metadata else None
    return forms if isinstance(forms, dict) else {}
