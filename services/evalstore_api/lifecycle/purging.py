"""The one exception to immutable history: erasing an example that should never have been stored.

A purge is one transaction over every dataset that holds the example or a copy of it. It takes its locks in this order:
against copying, then the datasets by id, then their runs and generations.
"""

import asyncio
import json
import re
from collections.abc import Collection
from contextlib import suppress
from typing import Any, NamedTuple
from uuid import UUID

from evalstore.errors import Forbidden, NotFound
from evalstore.models.base import DEFAULT_PROJECT
from evalstore.models.events import ExamplePurged
from evalstore.models.examples import DeleteExample
from evalstore.models.history import PurgedDataset, PurgeReport
from evalstore.models.tokens import Role
from evalstore_api.core import audit, dead_letters
from evalstore_api.core.database import Connection, DatasetBusy
from evalstore_api.core.operation import Call
from evalstore_api.datasets import artifacts, locks
from evalstore_api.datasets.locks import lock, require_version
from evalstore_api.datasets.queries import datasets, files, purges, releases, revisions
from evalstore_api.datasets.queries.datasets import Dataset
from evalstore_api.datasets.queries.revisions import Revision
from evalstore_api.datasets.quotations import Quotations, scalars_of
from evalstore_api.datasets.versions import Counts, record_version
from evalstore_api.generations import erasing as generations
from evalstore_api.generations.queries import generations as queries
from evalstore_api.lifecycle.lineage import lock_relatives
from evalstore_api.lifecycle.queries import (
    dead_letter,
    dead_letter_ids,
    delete_last_imports,
    forget_origins,
    idempotency_records_about,
    replace_stored_reply,
)
from evalstore_api.reviews import erasing as reviews
from evalstore_api.runs import erasing as runs

_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+')
_ID = re.compile(r"[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", re.IGNORECASE)
_LONGEST_ID = len("urn:uuid:") + 36


class _Erased(NamedTuple):
    """What a purge took from one dataset."""

    revisions: list[Revision]
    file_texts: list[str]
    """The names and descriptions of all the files that the example ever had."""
    destroyed_files: int
    releases: list[str]


class _Letter(NamedTuple):
    fields: dict[str, Any]
    strings: list[str]
    prompts: list[str]
    ids: set[UUID]


async def purge(call: Call, request: DeleteExample) -> PurgeReport:
    if call.role is not Role.ADMIN:
        raise Forbidden(f"Purging needs the admin role, and this token has {call.role}.")
    slot = call.services.semaphores.slot(purge, seconds=call.settings.lock_timeout, busy=DatasetBusy)
    async with slot, call.transaction(dry_run=request.dry_run) as tx:
        holders = await _lock_holders(call, tx, request)
        run_ids, erased = [], []
        for dataset, example_ids in holders:
            run_ids.append(await runs.erase_trials(call.services, tx, dataset.id, example_ids))
            erased.append(await _erase_from(call, tx, dataset, example_ids))
            await forget_origins(tx, dataset.id, example_ids)
        quotations = Quotations(
            tx,
            [revision for part in erased for revision in part.revisions],
            [text for part in erased for text in part.file_texts],
        )

        reached = []
        for (dataset, example_ids), part, with_trials in zip(holders, erased, run_ids, strict=True):
            await _record_removal(call, tx, dataset, part, request.message)
            await _redact_messages(tx, dataset.id, quotations)
            if dataset.project != call.project:
                action = audit.Action("examples.purge", dataset.project, {"datasetId": str(dataset.id)})
                await audit.insert(tx, call.caller.id, call.caller.name, action)
            quoting = await runs.redact(tx, dataset.id, quotations)
            quoting |= await reviews.erase(tx, dataset.id, example_ids, quotations)
            reached.append(
                PurgedDataset(
                    dataset_id=dataset.id,
                    name=dataset.name,
                    example_ids=example_ids,
                    releases=part.releases,
                    runs=sorted(with_trials | quoting),
                    files=part.destroyed_files,
                )
            )
        report = PurgeReport(
            id=request.example_id,
            datasets=reached,
            drafts=await generations.erase_examples(call, tx, quotations),
            dead_letters=await _erase_dead_letters(call, tx, quotations),
        )
        await _erase_stored_replies(tx, quotations, await queries.ids_of(tx, quotations.dataset_ids))
        await call.remember(tx, report)
    return report


async def _lock_holders(call: Call, tx: Connection, request: DeleteExample) -> list[tuple[Dataset, list[UUID]]]:
    """Each dataset that holds the example, its own first, with the ids that the example has there.

    A purge reaches only the projects in which its caller is an admin.
    """
    example_id = request.example_id
    own_id = await revisions.dataset_id_of(tx, example_id)
    relatives = await lock_relatives(tx, own_id, example_id)
    existing = [each for each in await datasets.lock_all(tx, relatives) if _is_admin_of(call, each.project)]
    await revisions.dataset_id_of(tx, example_id)  # Another purge may have come first.
    own = await lock(tx, own_id)
    if current := (await revisions.valid_at(tx, [example_id], own.version)).get(example_id):
        locks.require_unchanged(own, current, request.if_version)
    else:
        require_version(own, request.if_version)
    return [(dataset, relatives[dataset.id]) for dataset in sorted(existing, key=lambda other: other.id != own_id)]


def _is_admin_of(call: Call, project: str | None) -> bool:
    return call.caller.role_in(project) is Role.ADMIN


async def _erase_from(call: Call, tx: Connection, dataset: Dataset, example_ids: Collection[UUID]) -> _Erased:
    """Record the purge, and delete every revision and file of the examples. The caller makes the next version."""
    for example_id in example_ids:
        await purges.insert(tx, dataset.id, example_id, call.caller.name)
    deleted = await purges.delete_revisions(tx, dataset.id, example_ids)
    released = await releases.versions_by_name(tx, dataset.id)
    # With no revision left, nothing holds the files, not even a release.
    file_texts = await files.texts_of(tx, example_ids)
    settled = await artifacts.settle(call, tx, dataset, list(file_texts))
    await files.delete_of(tx, example_ids)
    return _Erased(
        deleted,
        [text for texts in file_texts.values() for text in texts],
        len(settled.destroyed),
        [name for name, version in released.items() if any(r.valid_from <= version < r.valid_to for r in deleted)],
    )


async def _record_removal(call: Call, tx: Connection, dataset: Dataset, erased: _Erased, message: str | None) -> None:
    counts = Counts(removed=sum(revision.valid_to == revisions.CURRENT for revision in erased.revisions))
    await record_version(call, tx, dataset, counts, message=message, last_sequence_number=dataset.last_sequence_number)
    for example_id in {revision.example_id for revision in erased.revisions}:
        await call.services.outbox.add_event(
            tx, ExamplePurged(project=dataset.project, dataset_id=dataset.id, example_id=example_id)
        )


async def _redact_messages(tx: Connection, dataset_id: UUID, quotations: Quotations) -> None:
    for version, message in await datasets.messages_with(tx, dataset_id, quotations.texts):
        await datasets.replace_message(tx, dataset_id, version, await quotations.redact(message))


async def _erase_stored_replies(tx: Connection, quotations: Quotations, generation_ids: Collection[UUID]) -> None:
    """Erase the example from the replies that are kept to answer repeated requests."""
    await delete_last_imports(tx, quotations.dataset_ids)
    subjects = [*quotations.dataset_ids, *quotations.example_ids, *generation_ids]
    for record in await idempotency_records_about(tx, subjects):
        if (redacted := await quotations.redact_json(record["receipt"])) != record["receipt"]:
            await replace_stored_reply(tx, record, redacted)


async def _erase_dead_letters(call: Call, tx: Connection, quotations: Quotations) -> list[UUID]:
    """Delete the dead letters that name or quote the example, since a replay would bring its text back."""
    erased = []
    # One at a time, since each may be as large as the broker allows.
    for letter_id in await dead_letter_ids(tx):
        letter = await dead_letter(tx, letter_id)
        if letter is None:
            continue
        content = await asyncio.to_thread(_parse_letter, letter["body"])
        strings = [*content.strings, letter["message_id"] or "", letter["correlation_id"] or ""]
        addressed = await _addressed_dataset(tx, letter["project"], content.fields)
        is_visible = _is_admin_of(call, letter["project"])
        # A letter that the caller cannot see goes only if it would bring the text back into the purged datasets.
        if (is_visible or addressed in quotations.dataset_ids) and (
            content.ids & quotations.example_ids or await quotations.are_in(strings, content.prompts, addressed)
        ):
            await dead_letters.delete(tx, letter_id)
            erased += [letter_id] * is_visible
    return erased


def _parse_letter(body: bytes) -> _Letter:
    """JSON has many ways to write one text, so it is compared after parsing."""
    prompts: list[str] = []

    def note_prompt(fields: dict[str, Any]) -> dict[str, Any]:
        prompts.extend(text for name in ("prompt", "input") if isinstance(text := fields.get(name), str))
        return fields

    try:
        document = json.loads(body, object_hook=note_prompt)
    except (ValueError, RecursionError):
        text = _ESCAPES.sub(lambda escapes: json.loads(f'"{escapes[0]}"'), body.decode(errors="replace"))
        return _Letter({}, [text], prompts, set(map(UUID, _ID.findall(text))))
    strings = [item for item in scalars_of(document) if isinstance(item, str)]
    ids = {found for text in strings if (found := _as_id(text))}
    return _Letter(document if isinstance(document, dict) else {}, strings, prompts, ids)


def _as_id(value: object) -> UUID | None:
    found = isinstance(value, str) and len(value) <= _LONGEST_ID and _ID.search(value)
    return UUID(found[0]) if found else None


async def _addressed_dataset(tx: Connection, senders_project: str | None, fields: dict[str, Any]) -> UUID | None:
    if dataset_id := _as_id(fields.get("datasetId") or fields.get("dataset_id")):
        return dataset_id
    if example_id := _as_id(fields.get("exampleId") or fields.get("example_id")):
        with suppress(NotFound):
            return await revisions.dataset_id_of(tx, example_id)
    name, project = fields.get("name"), fields.get("project") or senders_project or DEFAULT_PROJECT
    # PostgreSQL would refuse a NUL or half a surrogate pair, and neither is printable.
    if not (isinstance(name, str) and isinstance(project, str) and f"{name}{project}".isprintable()):
        return None
    dataset = await datasets.named(tx, project, name)
    return dataset.id if dataset else None
