"""Drafts wait here, with their files, until their generation saves or drops them."""

from collections.abc import Sequence
from typing import NamedTuple
from uuid import UUID

from pydantic import TypeAdapter

from evalstore.models.artifacts import ArtifactRole
from evalstore.models.examples import NewExample
from evalstore.models.generations import Draft, DraftFile
from evalstore_api.call import Call
from evalstore_api.database import Connection
from evalstore_api.files import loose_objects
from evalstore_api.files.queries import AdmittedFile

_FILES = TypeAdapter(list[AdmittedFile])


class StoredDraft(NamedTuple):
    id: UUID
    fingerprint: UUID
    content: NewExample
    files: list[AdmittedFile]

    @property
    def file_bytes(self) -> int:
        return sum(file.size for file in self.files)

    def describe(self) -> Draft:
        files = {file.role: DraftFile(**dict(file)) for file in self.files}
        return Draft(
            **dict(self.content),
            id=self.id,
            input_artifact=files.get(ArtifactRole.INPUT),
            expected_artifact=files.get(ArtifactRole.EXPECTED),
        )


async def add(tx: Connection, generation_id: UUID, drafts: Sequence[StoredDraft]) -> None:
    rows = []
    for draft_id, fingerprint, content, files in drafts:
        text = (content.prompt, content.expected_response, content.tags)
        rows.append((generation_id, draft_id, fingerprint, *text, _FILES.dump_json(files).decode()))
    await tx.executemany("insert into drafts values ($1, $2, $3, $4, $5, $6, $7)", rows)
    if upload_ids := [file.id for draft in drafts for file in draft.files]:
        await loose_objects.keep_open(tx, upload_ids)


async def read(
    connection: Connection,
    generation_id: UUID,
    *,
    after: UUID | None = None,
    skip: int = 0,
    limit: int | None = None,
) -> list[StoredDraft]:
    rows = await connection.fetch(
        "select * from drafts where generation_id = $1 and id > $2 order by id offset $3 limit $4",
        generation_id,
        after or UUID(int=0),
        skip,
        limit,
    )
    return [
        StoredDraft(
            row["id"],
            row["fingerprint"],
            NewExample(prompt=row["prompt"], expected_response=row["expected_response"], tags=row["tags"]),
            _FILES.validate_json(row["files"]),
        )
        for row in rows
    ]


async def fingerprints(connection: Connection, generation_id: UUID) -> set[UUID]:
    rows = await connection.fetch("select fingerprint from drafts where generation_id = $1", generation_id)
    return {row["fingerprint"] for row in rows}


async def drop(
    call: Call, tx: Connection, generation_id: UUID, only: Sequence[UUID] | None = None
) -> list[AdmittedFile]:
    """Delete the drafts, or those with the fingerprints in `only`, and discard their unlinked files."""
    rows = await tx.fetch(
        """
        delete from drafts where generation_id = $1 and ($2::uuid[] is null or fingerprint = any($2))
        returning files
        """,
        generation_id,
        only,
    )
    files = [file for row in rows for file in _FILES.validate_json(row["files"])]
    await loose_objects.abandon(call, tx, [file.id for file in files], even_kept=True)
    return files
