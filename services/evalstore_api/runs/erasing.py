"""What becomes of runs when a dataset or an example goes. The caller holds the dataset's lock."""

from collections.abc import Collection
from typing import Any
from uuid import UUID

from asyncpg import Record

from evalstore._internal.search import searched_texts
from evalstore.models.selection import Selection
from evalstore_api.core.database import Connection
from evalstore_api.core.operation import Services
from evalstore_api.datasets.quotations import REDACTED, Quotations, within_json
from evalstore_api.runs import dispatch, ending, staged_copies
from evalstore_api.runs.queries import runs, selections, slots, trials
from evalstore_api.runs.state import RunState


async def delete_runs(services: Services, tx: Connection, dataset_id: UUID) -> None:
    for job in await runs.lock_unended(tx, dataset_id):
        await ending.stop(services, tx, job)
    await runs.delete_all(tx, dataset_id)


async def erase_trials(
    services: Services, tx: Connection, dataset_id: UUID, example_ids: Collection[UUID]
) -> set[UUID]:
    """A response may repeat its example, so the whole trial goes, and leaves its run's totals. Returns the runs."""
    run_ids = set()
    # With these locked, no run can open or end a trial of the example until the purge commits.
    for job in await runs.lock_unended(tx, dataset_id):
        if opened := await slots.with_examples(tx, job.id, example_ids):
            await staged_copies.release(services, tx, job, [slot.trial_id for slot in opened if slot.trial_id])
            for slot in opened:
                dispatch.clear(job, slot)
            await slots.save(tx, job.id, opened)
            run_ids.add(job.id)
        job.total -= job.repeats * len(await selections.revisions_selected(tx, job, example_ids))
        await runs.save(tx, job)
    deleted: dict[tuple[UUID, UUID], list[Record]] = {}
    for row in await trials.delete_of_examples(tx, example_ids):
        deleted.setdefault((row["run_id"], row["example_id"]), []).append(row)
    for (run_id, _), rows in deleted.items():
        job = await runs.lock(tx, run_id)
        job.totals.count([trials.counted_in(job, row) for row in rows], job.definitions, job.repeats, times=-1)
        job.total -= len(rows) if job.has_ended else 0
        await runs.save(tx, job)
        run_ids.add(run_id)
    return run_ids


async def redact(tx: Connection, dataset_id: UUID, quotations: Quotations) -> set[UUID]:
    """Take a purged example out of what runs and other examples' trials say. Returns the runs that changed."""
    run_ids = set()
    for job in await runs.all_of(tx, dataset_id):
        redacted = await _free_text_of(tx, job, quotations)
        if any(value != getattr(job, name) for name, value in redacted.items()):
            job = await runs.lock(tx, job.id)
            vars(job).update(redacted)
            await runs.save_setup(tx, job)
            await runs.save(tx, job)
            run_ids.add(job.id)
        if await _redact_trials(tx, job.id, quotations):
            run_ids.add(job.id)
    return run_ids


async def _free_text_of(tx: Connection, job: RunState, quotations: Quotations) -> dict[str, Any]:
    """The fields of the run that may quote the example, redacted."""

    async def redacted(text: str | None) -> str | None:
        return text and await quotations.redact(text)

    return {
        "selection": await _SelectionRedaction(tx, job.dataset_id, job.version, quotations).apply(job.selection),
        "definitions": [
            each.model_copy(update={"rubric": await redacted(each.rubric), "value": await redacted(each.value)})
            for each in job.definitions
        ],
        "labels": {await redacted(key): await redacted(value) for key, value in job.labels.items()},
        # A run that stopped early has its agent's error, which may repeat the request.
        "error": job.error and job.error.model_copy(update={"message": await redacted(job.error.message)}),
    }


async def _redact_trials(tx: Connection, run_id: UUID, quotations: Quotations) -> bool:
    """An agent may remember an earlier example, and a judge may repeat the rubric."""
    has_changed = False
    as_json = [within_json(text) for text in quotations.texts]
    for row in await trials.quoting(tx, run_id, quotations.texts, as_json):
        example_id, repeat, *texts = row
        redacted = [row[name] and await quotations.redact_conversation(row[name]) for name in trials.JSON_COLUMNS]
        redacted += [row[name] and await quotations.redact(row[name]) for name in trials.TEXT_COLUMNS]
        if redacted != texts:
            await trials.set_texts(tx, run_id, example_id, repeat, redacted)
            has_changed = True
    return has_changed


class _SelectionRedaction:
    """A value goes only if it selects nothing any more, so a run that is under way still gets the same examples."""

    def __init__(self, tx: Connection, dataset_id: UUID, version: int, quotations: Quotations) -> None:
        self._tx, self._dataset_id, self._version, self._quotations = tx, dataset_id, version, quotations

    async def apply(self, selection: dict[str, Any]) -> dict[str, Any]:
        redacted = dict(selection)
        for name in selection.keys() & {"key", "tag", "split", "sandbox"}:
            redacted[name] = [await self._value(value, {name: [value]}) for value in selection[name]]
        if "filter" in selection:
            redacted["filter"] = dict([await self._filter(*condition) for condition in selection["filter"].items()])
        if (search := selection.get("search")) and self._finds_example(search):
            redacted["search"] = search if await self._selects_any({"search": search}) else REDACTED
        return redacted

    async def _filter(self, path: str, wanted: Any) -> tuple[str, Any]:
        alternatives = wanted if isinstance(wanted, list) else [wanted]
        kept = [await self._value(value, {"filter": {path: value}}) for value in alternatives]
        return await self._quotations.redact(path), kept if isinstance(wanted, list) else kept[0]

    async def _value(self, value: object, condition: dict[str, Any]) -> object:
        if value is None or isinstance(value, bool) or value not in self._quotations.values:
            return value
        return value if await self._selects_any(condition) else REDACTED

    def _finds_example(self, search: str) -> bool:
        texts = (text for r in self._quotations.revisions for text in searched_texts(r.row))
        return any(search.casefold() in text.casefold() for text in texts)

    async def _selects_any(self, condition: dict[str, Any]) -> bool:
        return await selections.selects_any(self._tx, self._dataset_id, self._version, Selection(**condition))
