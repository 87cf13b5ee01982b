"""Drafts wait, with their files, until their generation saves or drops them."""

from collections.abc import Collection, Mapping, Sequence
from operator import itemgetter
from uuid import UUID

from evalstore.errors import Invalid, Problem, Unavailable
from evalstore.models.artifacts import ArtifactRole
from evalstore.models.examples import ExampleContent
from evalstore.models.generations import AcceptedDraft, Draft
from evalstore_api.core.database import Connection
from evalstore_api.core.ids import new_id
from evalstore_api.core.operation import Call
from evalstore_api.core.validation import as_invalid, summary_of
from evalstore_api.datasets.queries import pending_objects
from evalstore_api.datasets.queries.datasets import Dataset
from evalstore_api.datasets.queries.files import AdmittedFile
from evalstore_api.generations import repeats
from evalstore_api.generations.queries import generations as queries
from evalstore_api.generations.queries import passages
from evalstore_api.generations.queries.generations import GenerationState, StoredDraft

_FILE_FIELDS = {ArtifactRole.INPUT: "input_artifact", ArtifactRole.EXPECTED: "expected_artifact"}


class DraftsChanged(Unavailable):
    def __init__(self) -> None:
        super().__init__("Drafts were saved or dropped while they were being listed. Try again.")


async def add(tx: Connection, job: GenerationState, drafts: Sequence[StoredDraft]) -> None:
    await queries.insert_drafts(tx, job.id, drafts, repeats.sketches(drafts))
    await passages.count_examples(tx, job.id, (draft.passage for draft in drafts), step=1)
    if upload_ids := [file.id for draft in drafts for file in draft.files]:
        await pending_objects.keep_open(tx, upload_ids)
    job.drafted += len(drafts)
    job.file_bytes += sum(draft.file_bytes for draft in drafts)


async def take_back(call: Call, tx: Connection, job: GenerationState, fingerprints: Collection[UUID]) -> None:
    """Drop some drafts of a job that goes on."""
    if fingerprints:
        files = await drop(call, tx, job.id, only=list(fingerprints))
        job.drafted -= len(fingerprints)
        job.file_bytes -= sum(file.size for file in files)


async def drop(
    call: Call, tx: Connection, generation_id: UUID, only: Sequence[UUID] | None = None
) -> list[AdmittedFile]:
    """Delete the drafts, or those with the fingerprints in `only`, and discard their unlinked files."""
    files, quoted = await queries.delete_drafts(tx, generation_id, only)
    await passages.count_examples(tx, generation_id, quoted, step=-1)
    await pending_objects.abandon(call, tx, [file.id for file in files], even_kept=True)
    return files


async def starting_at(connection: Connection, generation_id: UUID, first: UUID, count: int) -> list[StoredDraft]:
    return await queries.read_drafts(connection, generation_id, after=UUID(int=max(first.int - 1, 0)), limit=count)


async def described(generation_id: UUID, connection: Connection, ids: Sequence[UUID]) -> list[Draft]:
    """A draft that was added among these meanwhile is left out, like one that was added after them."""
    found: dict[UUID, StoredDraft] = {}
    for place, draft_id in enumerate(ids):
        if draft_id not in found:
            found |= {d.id: d for d in await starting_at(connection, generation_id, draft_id, len(ids) - place)}
        if draft_id not in found:
            raise DraftsChanged
    return [found[draft_id].describe() for draft_id in ids]


async def chosen(
    tx: Connection,
    dataset: Dataset | None,
    waiting: Sequence[StoredDraft],
    accepted: Sequence[AcceptedDraft],
) -> list[StoredDraft]:
    """The drafts that a person accepted, with their edits.

    If any edit cannot be saved, all are refused with a problem for each, so that they still wait and none is lost.
    """
    unused = {draft.id: draft for draft in waiting}
    ids_by_prompt = {draft.content.prompt: draft.id for draft in waiting}
    kept: dict[int, StoredDraft] = {}
    edited: list[int] = []
    faults: list[tuple[int, Problem]] = []
    for place, edit in enumerate(accepted):
        draft_id = edit.id or ids_by_prompt.get(edit.prompt or "")
        if draft_id and draft_id not in unused:
            raise Invalid(f"{draft_id} is not a draft of this generation, or is accepted twice.")
        draft = unused.pop(draft_id) if draft_id else None
        if draft is None and (edit.input_artifact or edit.expected_artifact):
            raise Invalid("An edited draft with files needs its id.")
        try:
            kept[place] = _with_edit(draft, edit)
        except Invalid as error:
            faults += [(place, problem) for problem in error.problems]
        else:
            edited += [place] * (draft is None or kept[place].content != draft.content)
    if faults := faults + await _repeating(tx, dataset, kept, edited):
        raise _refusal(faults)
    return list(kept.values())


def _with_edit(draft: StoredDraft | None, edit: AcceptedDraft) -> StoredDraft:
    with as_invalid(AcceptedDraft):
        content = edit.applied_to(draft.content if draft else ExampleContent(prompt=""))
    left_out = {role for role, f in _FILE_FIELDS.items() if f in edit.model_fields_set and not getattr(edit, f)}
    files = [file for file in draft.files if file.role not in left_out] if draft else []
    return StoredDraft(
        new_id(), repeats.fingerprint_of(content.prompt), content, files, draft.passage if draft else None
    )


async def _repeating(
    tx: Connection, dataset: Dataset | None, kept: Mapping[int, StoredDraft], edited: Sequence[int]
) -> list[tuple[int, Problem]]:
    """Of two drafts with one prompt, the fault is that of the edited one, or else of the later."""
    fingerprints = [kept[place].fingerprint for place in edited]
    known = await repeats.already_in(tx, dataset.id, fingerprints) if dataset and edited else set()
    seen = {kept[place].fingerprint for place in kept.keys() - edited}
    faults = []
    for place, fingerprint in zip(edited, fingerprints, strict=True):
        if fingerprint in known or fingerprint in seen:
            other = "an example of the dataset" if fingerprint in known else "another draft"
            faults.append((place, Problem(f"is the same as that of {other}", "prompt")))
        seen.add(fingerprint)
    return faults


def _refusal(faults: Sequence[tuple[int, Problem]]) -> Invalid:
    problems = [
        Problem(problem.message, ".".join(filter(None, ("examples", str(place), problem.field))))
        for place, problem in sorted(faults, key=itemgetter(0))
    ]
    return Invalid(f"No draft was saved, and they all still wait. {summary_of(problems)}.", problems)


async def with_free_keys(
    tx: Connection,
    job: GenerationState,
    dataset: Dataset | None,
    drafts: Sequence[StoredDraft],
    *,
    beside_waiting: bool = False,
) -> list[StoredDraft]:
    """A key that is taken is not worth losing a draft for, so the draft loses the key."""
    keys = {draft.content.key for draft in drafts if draft.content.key}
    if not keys:
        return list(drafts)
    taken = await queries.taken_keys(tx, keys, dataset.id if dataset else None, job.id if beside_waiting else None)
    kept = []
    for draft in drafts:
        if draft.content.key in taken:
            job.warn("A draft's key was left out, since another example has it.")
            kept.append(draft._replace(content=draft.content.model_copy(update={"key": None})))
        else:
            taken.update(filter(None, [draft.content.key]))
            kept.append(draft)
    return kept
