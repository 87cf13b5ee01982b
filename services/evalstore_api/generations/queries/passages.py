"""The SQL of the passages of a generation's sources."""

from collections import Counter
from collections.abc import Collection, Iterable
from typing import NamedTuple
from uuid import UUID

from evalstore_api.core.database import Connection

_MOST_MATCHES = 5


class StoredPassage(NamedTuple):
    id: int
    source: int
    number: int
    page: int | None
    first_line: int
    last_line: int
    text: str


_COLUMNS = ", ".join(StoredPassage._fields)


async def insert(tx: Connection, generation_id: UUID, passages: Iterable[tuple[StoredPassage, str, int]]) -> None:
    """Each with its searchable form and its turn."""
    records = ((generation_id, *passage, searchable, turn) for passage, searchable, turn in passages)
    columns = ("generation_id", *StoredPassage._fields, "searchable", "turn")
    await tx.copy_records_to_table("passages", records=records, columns=columns)


async def get(connection: Connection, generation_id: UUID, passage_id: int) -> StoredPassage | None:
    """None once its text is erased."""
    query = f"select {_COLUMNS} from passages where generation_id = $1 and id = $2 and text is not null"
    row = await connection.fetchrow(query, generation_id, passage_id)
    return StoredPassage._make(row) if row else None


async def containing(connection: Connection, generation_id: UUID, sought: str) -> list[StoredPassage]:
    """The first few whose searchable form has this text."""
    query = f"select {_COLUMNS} from passages where generation_id = $1 and strpos(searchable, $2) > 0 order by id"
    return list(
        map(StoredPassage._make, await connection.fetch(f"{query} limit $3", generation_id, sought, _MOST_MATCHES))
    )


async def found_among(connection: Connection, generation_id: UUID, texts: Iterable[str]) -> set[str]:
    """Those of the texts that the searchable form of a passage has."""
    rows = await connection.fetch(
        """
        select sought from unnest($2::text[]) as sought
        where exists (select from passages where generation_id = $1 and strpos(searchable, sought) > 0)
        """,
        generation_id,
        list(texts),
    )
    return {row["sought"] for row in rows}


async def next_in_turn(
    connection: Connection, generation_id: UUID, *, most_fruitless: int, limit: int
) -> tuple[dict[int, int], int]:
    """The passages that are due, in order, with their numbers of drafts; and how many are worth asking about."""
    rows = await connection.fetch(
        """
        select id, examples, count(*) over () as usable from passages
        where generation_id = $1 and text is not null and fruitless_batches < $2
        order by examples, fruitless_batches, turn limit $3
        """,
        generation_id,
        most_fruitless,
        limit,
    )
    return {row["id"]: row["examples"] for row in rows}, rows[0]["usable"] if rows else 0


async def note_batch(tx: Connection, generation_id: UUID, passage_id: int, *, was_fruitful: bool) -> None:
    await tx.execute(
        """
        update passages set fruitless_batches = case when $3 then 0 else fruitless_batches + 1 end
        where generation_id = $1 and id = $2
        """,
        generation_id,
        passage_id,
        was_fruitful,
    )


async def count_examples(tx: Connection, generation_id: UUID, passage_ids: Iterable[int | None], *, step: int) -> None:
    """Add `step` to a passage's count for each time that it is named."""
    counts = Counter(passage_id for passage_id in passage_ids if passage_id is not None)
    if counts:
        await tx.executemany(
            "update passages set examples = examples + $3 where generation_id = $1 and id = $2",
            [(generation_id, passage_id, step * count) for passage_id, count in counts.items()],
        )


async def without_examples(connection: Connection, generation_id: UUID) -> list[StoredPassage]:
    """In order, and without their text."""
    columns = ", ".join(StoredPassage._fields[:-1])
    query = f"select {columns}, '' from passages where generation_id = $1 and examples = 0 order by id"
    return list(map(StoredPassage._make, await connection.fetch(query, generation_id)))


async def erase(tx: Connection, generation_id: UUID, holding: Collection[str] = ("",)) -> list[int]:
    """Erase the text of every passage, or of those whose searchable form holds one of these texts."""
    rows = await tx.fetch(
        """
        update passages set text = null, searchable = null
        where generation_id = $1
            and exists (select from unnest($2::text[]) as sought where strpos(searchable, sought) > 0)
        returning id
        """,
        generation_id,
        holding,
    )
    return [row["id"] for row in rows]


async def delete(tx: Connection, generation_id: UUID) -> None:
    await tx.execute("delete from passages where generation_id = $1", generation_id)
