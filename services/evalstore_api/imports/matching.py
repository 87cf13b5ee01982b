"""Decides which stored example each row of a file stands for, and how the row changes that example."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from uuid import UUID

from evalstore._internal import exact_json
from evalstore._internal.choices import require_letters
from evalstore._internal.limits import Limits
from evalstore._internal.rows import ID_COLUMN, Row
from evalstore.errors import ImportInvalid, Problem, UnsafeImport
from evalstore.models.artifacts import ArtifactRole
from evalstore_api.core.database import Connection
from evalstore_api.datasets.queries import files
from evalstore_api.datasets.queries.datasets import Dataset
from evalstore_api.datasets.queries.revisions import ARTIFACT_COLUMNS, Revision
from evalstore_api.datasets.versions import require_small
from evalstore_api.imports.lookalikes import (
    Candidate,
    are_related,
    differing_parts,
    is_small_edit,
    is_touched_up,
    pair_by_content,
    pair_rows_without_ids,
)
from evalstore_api.imports.queries import pairs, staging
from evalstore_api.imports.queries.pairs import FILE_COLUMNS, WITHOUT_SPACES, Basis, Columns

MOST_LISTED = 20
"""How many rows a refusal names."""
_MOST_REMEMBERED = 10_000
_OFFERED = ("choices", "tools")
"""With other choices or tools, the same prompt is another question."""


class Matcher:
    """Pairs rows with examples one for one, in rounds that go from the surest sign of a match to the weakest."""

    def __init__(
        self, tx: Connection, dataset: Dataset, columns: Columns, row_count: int, *, is_numbered: bool
    ) -> None:
        self._tx, self._dataset, self.columns = tx, dataset, columns
        self.row_count, self.is_numbered = row_count, is_numbered
        self.paired = 0
        self.has_ids = False
        """Whether the file has a column of ids, and they are this dataset's."""
        self.offered = [name for name in _OFFERED if name in columns.fields]

    @property
    def is_exhausted(self) -> bool:
        return self.paired in (self.row_count, self._dataset.example_count)

    async def match_for_append(self) -> None:
        await self._pair_keys()
        await self._pair_in_place_first(Basis.CONTENT, self.columns.compared)
        if self.columns.metadata_keys:
            others = [name for name in self.columns.compared if name != "metadata"]
            await self._pair_in_place_first(Basis.ALL_BUT_METADATA, others)
        await self._mark_changed_details(only_keyed=True)

    async def match_for_update(self) -> None:
        await self._pair_keys()
        await self._pair_ids()
        if self.has_ids:
            await self._pair(Basis.CONTENT, self.columns.compared, rows="exported_id is null")
        else:
            await self._pair_numbers_or_unique_prompts()
        await self._mark_changed_details()

    async def _pair_numbers_or_unique_prompts(self) -> None:
        if self.is_numbered:
            await self._pair(Basis.CONTENT, ["own_number", *self.columns.compared])
            await self._pair(Basis.NAMED_NUMBER, ["own_number"])
        else:
            if self.offered:
                await self._pair(Basis.PROMPT, ["prompt", *self.offered], only_unique=True)
            await self._pair(Basis.PROMPT, ["prompt"], only_unique=True)
        await self._pair(Basis.CONTENT, self.columns.compared, rows="own_number is null")

    async def match_for_replace(self) -> None:
        await self._pair_keys()
        await self._pair_ids()
        # A column without a single id says that every row is new.
        self.has_ids = self.has_ids or (self.columns.has_ids and not await pairs.any_row_has_id(self._tx))
        if not (self.is_exhausted or await self._is_applied_already()):
            await self._pair_in_place_first(Basis.CONTENT, self.columns.compared)
            for role in self.columns.roles:
                await self._pair(Basis.PROMPT, ["prompt", FILE_COLUMNS[role]], both=f"{FILE_COLUMNS[role]} is not null")
            if self.offered:
                if "expected_response" in self.columns.fields:
                    await self._pair_in_place_first(Basis.ANSWER, ["prompt", *self.offered, "expected_response"])
                await self._pair_in_place_first(Basis.PROMPT, ["prompt", *self.offered])
            if "expected_response" in self.columns.fields:
                await self._pair_in_place_first(Basis.ANSWER, ["prompt", "expected_response"])
            await self._pair_in_place_first(Basis.PROMPT, ["prompt"])
            await self._pair(Basis.SPACING, [WITHOUT_SPACES])
            await self._pair(Basis.NUMBER, ["own_number" if self.is_numbered else "sequence_number"])
            await self._reconsider_files()
        await self._mark_changed_details()

    async def match_prompts_in_context(self, *, even_respaced: bool) -> None:
        context = [name for name in ("context", *_OFFERED) if name in self.columns.fields]
        await self._pair(Basis.PROMPT, ["prompt", *context])
        if even_respaced:
            await self._pair(Basis.SPACING, [WITHOUT_SPACES, *context])

    async def _pair(
        self,
        basis: Basis,
        expressions: Sequence[str],
        *,
        rows: str = "true",
        both: str = "true",
        only_unique: bool = False,
    ) -> None:
        """Pair what is left on both sides where the expressions are equal. Repeats pair in order.

        `rows` and `both` are conditions on the rows that take part, and on the rows and examples.
        """
        if self.is_exhausted:
            return
        self.paired += await pairs.insert_equal(
            self._tx,
            self._dataset.id,
            self.columns,
            basis,
            expressions,
            rows=rows,
            both=both,
            only_unique=only_unique,
            is_small_file=self.row_count * 2 < self._dataset.example_count,
        )

    async def unpair(self, *bases: Basis) -> None:
        self.paired -= await pairs.delete_on(self._tx, bases)

    async def unpair_rows(self, row_ids: Sequence[UUID]) -> None:
        self.paired -= await pairs.delete_of_rows(self._tx, row_ids)

    async def _pair_keys(self) -> None:
        if "key" in self.columns.fields:
            await self._pair(Basis.KEY, ["key"], both="key is not null")

    async def _pair_ids(self) -> None:
        if not (self.columns.has_ids and await pairs.any_row_has_known_id(self._tx, self._dataset.id)):
            return
        self.has_ids = True
        await self._pair(Basis.ID, ["exported_id"], both="exported_id is not null", only_unique=True)
        if repeated := await pairs.repeated_ids(self._tx, self._dataset.id, self.columns, MOST_LISTED):
            problems = [Problem(f"More than one row has the {ID_COLUMN} {each}.", ID_COLUMN) for each in repeated]
            raise UnsafeImport(
                f"{problems[0].message} Only one of them can keep that example's files, so nothing was imported. "
                "Empty that cell in the rows that are new.",
                problems,
            )

    async def _pair_in_place_first(self, basis: Basis, expressions: Sequence[str]) -> None:
        """Among repeats, a row belongs to the example that has its number."""
        if self.is_numbered:
            await self._pair(basis, ["own_number", *expressions])
        await self._pair(basis, expressions)

    async def _is_applied_already(self) -> bool:
        """A file with missing or repeated numbers was stored under other numbers, which its own then no longer name."""
        if self.row_count != self._dataset.example_count or not self.is_numbered or self.has_ids:
            return False
        if not await pairs.any_row_is_renumbered(self._tx):
            return False
        await self._pair(Basis.CONTENT, ["sequence_number", *self.columns.compared])
        if not self.is_exhausted:
            await self.unpair(Basis.CONTENT)
        return self.is_exhausted

    async def _mark_changed_details(self, *, only_keyed: bool = False) -> None:
        """A file's type and description play no part in matching, but a change to one is an edit."""
        if self.columns.roles:
            await pairs.mark_changed_details(self._tx, self._dataset.id, self.columns, only_keyed=only_keyed)

    async def _reconsider_files(self) -> None:
        """The rounds above make a best guess. Where a wrong one would misplace a file, pair again with more care."""
        tx, dataset = self._tx, self._dataset
        if set(self.columns.roles) == set(ArtifactRole) or not await files.exist_in(tx, dataset.id):
            return
        is_one_for_one = self.paired == self.row_count == dataset.example_count
        if is_one_for_one and not self.has_ids and not await pairs.any_differs_or_moves(tx):
            return
        found = await pairs.find_lookalikes(tx, dataset.id, self.columns, has_ids=self.has_ids)
        examples, rows = ([Candidate(*record) for record in side] for side in found)
        if not examples:
            return
        if self.has_ids:
            paired = await asyncio.to_thread(pair_rows_without_ids, rows, examples)
        else:
            # Whoever numbers the rows anew leaves no number empty, and repeats none.
            keeps_numbers = self.is_numbered and await pairs.any_row_is_renumbered(tx)
            paired = await asyncio.to_thread(pair_by_content, rows, examples, keeps_numbers=keeps_numbers)
        has_keys = "key" in self.columns.fields
        self.paired += await pairs.replace_lookalikes(
            tx,
            [
                (row.id, example.id, example.number, row.content == example.content and not has_keys, Basis.PROMPT)
                for row, example in paired
            ],
        )


@dataclass
class NamedMatches:
    """Looks for rows whose key or number names an unrelated example, as when two splits number their rows alike."""

    unrelated: list[str] = field(default_factory=list)
    doubtful: list[str] = field(default_factory=list)
    doubtful_count: int = 0
    _seen: set[int] = field(default_factory=set)

    def note(self, stored: Row, merged: Row, key: str) -> None:
        if len(self.unrelated) == MOST_LISTED:
            return
        if stored.prompt == merged.prompt:
            if _offers_nothing_in_common(stored, merged):
                self.unrelated.append(key)
            return
        old, new = stored.expected_response, merged.expected_response
        if merged.choices and merged.choices != stored.choices:  # One letter then stands for two different answers.
            old = new = None
        # The same answer shows another way to ask the same thing, unless it is a label that many rows have.
        if old and old == new and self._is_first(old):
            return
        is_related = are_related(stored.prompt, merged.prompt)
        if not is_related and not (old and old == new):
            self.unrelated.append(key)
        elif not is_related or _has_another_answer(stored, merged) or self._swaps_question(stored, merged):
            self.doubtful_count += 1
            self.doubtful += [key][: MOST_LISTED - len(self.doubtful)]

    def _swaps_question(self, stored: Row, merged: Row) -> bool:
        """Whether only a template is shared. An edit to the template itself is the same in every row."""
        parts = differing_parts(stored.prompt, merged.prompt)
        return min(part.count(" ") for part in parts) >= 2 and not are_related(*parts) and self._is_first(parts)

    def _is_first(self, value: object) -> bool:
        if hash(value) in self._seen:
            return False
        if len(self._seen) < _MOST_REMEMBERED:
            self._seen.add(hash(value))
        return True

    def suspects(self, matched: int) -> list[str]:
        # Any one doubtful match may be an edit, but edits are seldom so many.
        is_widespread = self.doubtful_count >= 3 and self.doubtful_count * 3 > matched
        return self.unrelated or (self.doubtful if is_widespread else [])


@dataclass
class Revised:
    count: int = 0
    unconfirmed: list[UUID] = field(default_factory=list)
    """The rows that turned out not to stand for the example that they were paired with."""
    key_matches: NamedMatches = field(default_factory=NamedMatches)
    number_matches: NamedMatches = field(default_factory=NamedMatches)


async def revise(tx: Connection, dataset: Dataset, columns: Columns, limits: Limits) -> Revised:
    """Work out the new revision of each example whose row differs from it, and stage it in the table `revised`."""
    outcome, now = Revised(), datetime.now(UTC)
    async for batch in pairs.differing(tx, dataset, columns):
        revisions = []
        for pair in batch:
            stored = Revision._make(pair[: len(Revision._fields)])
            row = Row._make(pair[len(Revision._fields) : len(Revision._fields) + len(Row._fields)])
            merged = columns.merge(stored.row, row)
            new_files = {
                ARTIFACT_COLUMNS[role]: pair[f"new_{ARTIFACT_COLUMNS[role]}"]
                for role in columns.roles
                if pair[f"differs_{FILE_COLUMNS[role]}"]
            }
            if not _is_confirmed(pair["basis"], stored.row, merged):
                outcome.unconfirmed.append(pair["id"])
            elif merged != stored.row or new_files:
                require_small(merged, limits)
                _require_letters(merged)
                if pair["basis"] == Basis.KEY:
                    outcome.key_matches.note(stored.row, merged, merged.key or "")
                elif pair["basis"] == Basis.NAMED_NUMBER:
                    outcome.number_matches.note(stored.row, merged, str(stored.sequence_number))
                revisions.append(stored.successor(dataset.version + 1, now, **merged._asdict(), **new_files))
        await staging.insert_revised(tx, revisions)
        outcome.count += len(revisions)
    return outcome


def _require_letters(merged: Row) -> None:
    """A file may give answers without the choices that its examples have, or choices without their answers."""
    if not merged.choices:
        return
    try:
        answers = [merged.expected_response, *exact_json.loads(merged.accepted_responses or "[]")]
        require_letters(answers, len(exact_json.loads(merged.choices)))
    except ValueError as error:
        message = f"The row with the prompt {merged.prompt[:60]!r} does not suit the example that it edits: {error}."
        raise ImportInvalid(message, [Problem(message, "expectedResponse")]) from None


def _offers_nothing_in_common(stored: Row, merged: Row) -> bool:
    def offered(text: str) -> set[str]:
        return {item if isinstance(item, str) else item["name"] for item in exact_json.loads(text)}

    return any(
        old and new and old != new and offered(old).isdisjoint(offered(new))
        for old, new in ((stored.choices, merged.choices), (stored.tools, merged.tools))
    )


def _is_confirmed(basis: str, stored: Row, merged: Row) -> bool:
    if basis == Basis.NUMBER:
        return is_small_edit(stored.prompt, merged.prompt)
    return basis != Basis.ALL_BUT_METADATA or merged == stored


def _has_another_answer(stored: Row, merged: Row) -> bool:
    old, new = stored.expected_response, merged.expected_response
    if not (old and new) or stored.prompt.casefold() in merged.prompt.casefold():
        return False
    return not is_touched_up(old, new)
