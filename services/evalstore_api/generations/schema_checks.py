"""Holds drafts to their dataset's schema before they are saved, so that one bad draft cannot fail a whole job."""

from collections.abc import Sequence

from evalstore.errors import Invalid, SchemaViolated
from evalstore.models.generations import DropReason
from evalstore_api.core.operation import Call
from evalstore_api.datasets import schemas
from evalstore_api.datasets.queries.datasets import Dataset
from evalstore_api.generations.queries.generations import GenerationState, StoredDraft


async def passing(
    call: Call, job: GenerationState, dataset: Dataset | None, drafts: Sequence[StoredDraft]
) -> list[StoredDraft]:
    """The drafts that meet the schema. The job notes why any other was dropped."""
    if not (dataset and dataset.schema and drafts):
        return list(drafts)
    try:
        faults = await schemas.faults_of(call, dataset.schema, [draft.content.to_row() for draft in drafts])
    except Invalid as refusal:  # The schema is too slow, and the job must still end.
        job.note_fault(refusal.code, refusal.message)
        job.count_dropped(DropReason.SCHEMA_VIOLATED, len(drafts))
        return []
    if faults:
        job.count_dropped(DropReason.SCHEMA_VIOLATED, len(faults))
        job.note_fault(SchemaViolated.code, f"A draft was dropped: {schemas.in_words(faults[min(faults)][0])}")
    return [draft for position, draft in enumerate(drafts) if position not in faults]


async def require_passing(call: Call, dataset: Dataset | None, accepted: Sequence[StoredDraft]) -> None:
    """A person's choice is refused as a whole, so that the drafts still wait while they mend it."""
    if not (dataset and dataset.schema):
        return
    if faults := await schemas.faults_of(call, dataset.schema, [draft.content.to_row() for draft in accepted]):
        raise schemas.refusal_by_place({f"examples.{position}": found for position, found in faults.items()})
