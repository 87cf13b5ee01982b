"""Refuses the imports that are probably mistakes. `force` overrides each refusal that raises `UnsafeImport`."""

from collections.abc import Sequence
from datetime import UTC

from evalstore._internal.rows import ID_COLUMN
from evalstore.errors import ImportInvalid, Problem, UnsafeImport
from evalstore.models.history import FileName
from evalstore_api.core.database import Connection
from evalstore_api.datasets import artifacts
from evalstore_api.datasets.queries import purges
from evalstore_api.datasets.queries.datasets import Dataset
from evalstore_api.imports.lookalikes import are_mostly_alike, is_rewording, is_touched_up
from evalstore_api.imports.matching import MOST_LISTED, Matcher
from evalstore_api.imports.queries import safety as queries
from evalstore_api.imports.queries.pairs import Basis, Columns

_BY_PROMPT = (Basis.PROMPT, Basis.SPACING)


def refuse_foreign_keys(keys: Sequence[str]) -> None:
    if keys:
        raise UnsafeImport(
            f"The row with the key {keys[0]!r} would put an unrelated prompt in the place of the example "
            "with that key. If the file numbers its own rows, pass an empty keyField or import it into "
            "another dataset. To overwrite the examples, pass force=true.",
            [Problem(f"The key {key!r} belongs to another prompt.", "key") for key in keys],
        )


async def refuse_foreign_numbers(tx: Connection, dataset: Dataset, columns: Columns, unrelated: Sequence[str]) -> None:
    """An update goes by numbers, which is wrong if the file or the dataset was numbered anew since the export."""
    misplaced = await queries.misplaced_numbers(tx, dataset, columns, MOST_LISTED)
    if numbers := [*unrelated, *(number for (number,) in misplaced)][:MOST_LISTED]:
        raise UnsafeImport(
            f"The row with the sequence number {numbers[0]} does not look like an edit of the example with that "
            "number. If the file or the dataset was numbered anew, export again and repeat the edits. "
            "To overwrite the examples, pass force=true.",
            [Problem(f"Example {number} would become another example.", "sequenceNumber") for number in numbers],
        )


async def require_examples_to_update(tx: Connection, matcher: Matcher) -> None:
    """In a file with ids, or else with numbers, a row without one is new. Any other row must stand for an example."""
    is_numbered = matcher.is_numbered
    if matcher.has_ids:
        if unknown := await queries.unmatched_ids(tx, MOST_LISTED):
            raise ImportInvalid(
                f"The {ID_COLUMN} {unknown[0]} is no example's, or is in the file twice. "
                f"To add a row, leave its {ID_COLUMN} empty.",
                [Problem(f"{each} is no example's id, or is in the file twice.", ID_COLUMN) for each in unknown],
            )
        return
    unmatched = await queries.unmatched_rows(tx, MOST_LISTED, is_numbered=is_numbered)
    if not unmatched:
        return
    problems = [
        Problem(f"The sequence number {number} is no example's, or is in the file twice.", "sequenceNumber")
        if is_numbered
        else Problem(f"The row with the prompt {prompt!r} matches no key, and no one example's prompt.", "prompt")
        for number, prompt in unmatched
    ]
    raise ImportInvalid(
        f"{problems[0].message} An update needs each row's exported sequence_number, or its key. "
        "To add a row, leave its sequence_number empty.",
        problems,
    )


async def refuse_edited_copy(tx: Connection, dataset: Dataset, matcher: Matcher) -> None:
    """An append of examples that were exported and then edited would keep both the old and the new ones."""
    if matcher.offered and not matcher.is_exhausted and await queries.any_offered_in_metadata(tx, dataset):
        raise UnsafeImport(
            "The dataset already has questions of this file, with their choices or tools as metadata, so an append "
            "would store them twice. Pass mode=replace to make the whole dataset equal to the file, mode=update "
            "to correct just those examples, or force=true to append them."
        )
    edited = await queries.count_edited_by_id(tx, dataset, matcher.columns) if matcher.columns.has_ids else 0
    if not edited and matcher.is_numbered:
        edited = await _count_edited_in_place(tx, dataset, matcher.columns)
    if edited := edited or await _count_edited_by_prompt(tx, dataset, matcher):
        fault = (
            f"The file looks like an edited export of this dataset: at least {edited:,} of its rows would not "
            "replace the examples that they edit."
        )
        raise UnsafeImport(
            f"{fault} Pass mode=update to correct just those examples, "
            "mode=replace to make the whole dataset equal to the file, or force=true to append them.",
            [Problem(fault, "mode")],
        )


async def _count_edited_in_place(tx: Connection, dataset: Dataset, columns: Columns) -> int:
    """Any two files may number their rows alike, so a row that has an example's number must also resemble it."""
    edits = await queries.edits_in_place(tx, dataset, columns)
    if not edits:
        return 0
    if asking_the_same := sum(1 for edit in edits if edit["asks_the_same"]):
        return asking_the_same
    unchanged = await queries.count_paired_in_place(tx)
    if unchanged >= edits[0]["total"]:
        return int(edits[0]["total"])
    if are_mostly_alike([edit["old"] for edit in edits]):
        return 0
    return sum(edit["is_new"] and is_touched_up(edit["old"], edit["new"]) for edit in edits)


async def _count_edited_by_prompt(tx: Connection, dataset: Dataset, matcher: Matcher) -> int:
    """Counts only if most of the file, or most of the dataset, is the same in both or an edit."""
    if matcher.is_exhausted:
        return 0
    unchanged, is_large = matcher.paired, matcher.row_count * 2 > dataset.example_count
    await matcher.match_prompts_in_context(even_respaced=is_large)
    edited = await queries.count_paired_prompts(tx, _BY_PROMPT)
    if not is_large:
        edited = await queries.count_edited_unique_prompts(tx, dataset, matcher.columns) if edited else 0
    elif matcher.paired and not matcher.is_exhausted:
        # Any two files number their rows alike, so a shared place counts only in what is mostly a copy.
        by_place = (unchanged + edited) * 2 >= dataset.example_count
        edited += await _count_reworded(tx, dataset, by_place=by_place, is_numbered=matcher.is_numbered)
    await matcher.unpair(*_BY_PROMPT)
    return edited if (unchanged + edited) * 2 > min(matcher.row_count, dataset.example_count) else 0


async def _count_reworded(tx: Connection, dataset: Dataset, *, by_place: bool, is_numbered: bool) -> int:
    rows, examples = await queries.unpaired_samples(tx, dataset)
    by_wording = not any(
        are_mostly_alike([prompt + offered for _, prompt, offered, _ in side]) for side in (rows, examples)
    )
    return sum(
        any(
            (by_place and number == stored_number and (is_numbered or (answer and answer == stored_answer)))
            or (by_wording and is_rewording(prompt + offered, stored_prompt + stored_offered))
            for number, prompt, offered, answer in rows
            # With other choices or tools, the same prompt is another question.
            if prompt != stored_prompt or offered == stored_offered
        )
        for stored_number, stored_prompt, stored_offered, stored_answer in examples
    )


def refuse_destruction(destroyed: Sequence[FileName]) -> None:
    if destroyed:
        raise UnsafeImport(
            f"This would destroy files that cannot be brought back: {artifacts.listed(destroyed)}. "
            "Keep their rows in the file, or make a release to hold them, or pass force=true.",
            artifacts.as_problems(destroyed),
        )


async def refuse_outside_edits(tx: Connection, dataset: Dataset) -> None:
    """Once the next version is written: has it undone anything done since the config was last applied?"""
    rows = await queries.undone_edits(tx, dataset, MOST_LISTED)
    if rows := rows or await queries.undone_deletions(tx, dataset, MOST_LISTED):
        problems = [Problem(f"{row['prompt']!r} (example {row['example_id']}) would be {row['fate']}.") for row in rows]
        raise UnsafeImport(
            f"Applying would undo work done outside the config on {rows[0]['total']:,} of the examples of "
            f"{dataset.name!r}. {problems[0].message} Pull the dataset to keep that work, or pass force=true.",
            problems,
        )


async def refuse_purged(tx: Connection, dataset: Dataset) -> None:
    """Call this once the revisions of the dataset's next version are written."""
    if rows := await purges.returning_in_next_version(tx, dataset, MOST_LISTED):
        problems = [
            Problem(
                f"The row that would have the sequence number {number} is an example that {purged_by} purged "
                f"on {purged_at.astimezone(UTC):%Y-%m-%d at %H:%M} UTC."
            )
            for number, purged_by, purged_at, _ in rows
        ]
        raise UnsafeImport(
            f"This would bring back {rows[0].total:,} of the examples that were purged from {dataset.name!r}. "
            f"{problems[0].message} Remove such rows from the file, or pass force=true to store them again.",
            problems,
        )
