"""Pairs rows with examples that have files, where no key or id has done so, or refuses to guess.

A table does not hold the files, and its sequence numbers prove nothing, since an editor may number the rows anew. Where
prompts repeat, an export therefore has ids. Without them, only content that no other example has can tell rows apart.

The measures of how alike two prompts are, at the end, also serve the other checks of an import.
"""

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import pairwise
from operator import attrgetter
from typing import Any, NamedTuple, NoReturn
from uuid import UUID

from rapidfuzz.distance import Indel, Postfix, Prefix

from evalstore._internal.rows import ID_COLUMN
from evalstore.errors import Problem, UnsafeImport

# Comparing every row with every example is quadratic. Past this many comparisons, a row meets only its neighbours.
_MOST_COMPARISONS = 100_000
_NEIGHBOURS = 5

# Comparing is quadratic in length, so of long prompts only the part where they first differ is compared.
_MOST_COMPARED = 4000
_WORDS = re.compile(r"\w+")
_NUMBERS = re.compile(r"\d+")

_EXPORT_AGAIN = (
    f"Export or pull the dataset again, and make the edits in that file. Its {ID_COLUMN} column says which example "
    "each row is, and stays empty in new rows. If it has no such column, add that name to the export's fields."
)
_RESTORE_THE_ID = (
    f"If it is that example, give it the {ID_COLUMN} that a new export or pull shows. If it is new, delete the "
    "example's row in one import and add this row in the next."
)


class Candidate(NamedTuple):
    """A row of the file, or a stored example."""

    id: UUID
    number: int | None
    """A row's own sequence number, if it has one."""
    place: int
    """The sequence number that it has, or would be stored under."""
    family: int
    """The same for prompts that differ only in whitespace."""
    content: bytes
    """A digest of all the file's columns."""
    details: bytes | None
    """A digest of the rest of its task, such as a context, if it has any."""
    prompt: str
    answer: str | None
    has_file: bool = False
    shares_prompt: bool = False
    """Whether any other example of the dataset has its prompt."""
    is_imported_since: bool | None = None
    """Whether an import added it after all the examples whose ids are in the file."""


Pair = tuple[Candidate, Candidate]
"""A row and its example."""


def pair_rows_without_ids(rows: Sequence[Candidate], examples: Sequence[Candidate]) -> list[Pair]:
    """For a file whose other rows have ids. A row is new, unless an earlier import of the file has added it.

    Both sides are in sequence order. Rows and examples that are left out are new, or deleted.
    """
    pairs = []
    for given, stored in _families(rows, examples):
        added = [example for example in stored if example.is_imported_since]
        found = _equal(given, added, attrgetter("content", "place"))
        if len(given) == len(added) == 1 and not added[0].shares_prompt and _asks_the_same(given[0], added[0]):
            found = [(given[0], added[0])]
        given, stored = _without(found, given, stored)
        found += _equal(given, [example for example in stored if not example.has_file], attrgetter("content"))
        given, stored = _without(found, given, stored)
        # A row with a missing example's number or content may be that example, with its id emptied by mistake.
        by_number, by_content = ({getattr(row, name): row for row in given} for name in ("number", "content"))
        for example in stored:
            row = by_number.get(example.number) or by_content.get(example.content)
            if given and example.has_file and (row or example.is_imported_since):
                _refuse(row or given[0], [example], _RESTORE_THE_ID)
        pairs += found
    return pairs


def pair_by_content(rows: Sequence[Candidate], examples: Sequence[Candidate], *, keeps_numbers: bool) -> list[Pair]:
    """For a file without ids. `keeps_numbers` says that its rows have plainly not been numbered anew."""
    pairs = []
    for given, stored in _families(rows, examples):
        if len(given) == len(stored) == 1 and _asks_the_same(given[0], stored[0]):
            pairs.append((given[0], stored[0]))
            continue
        by_details = _equal(_distinct(given, "details"), _distinct(stored, "details"), attrgetter("details"))
        found = by_details if len(stored) > 1 else []
        left_rows, left_examples = _without(found, given, stored)
        if not any(example.has_file for example in left_examples):
            found += _equal(left_rows, left_examples, attrgetter("content"))
        elif left_rows:
            told_apart = {example.id for example in _distinct(stored, "answer")}
            found += _unchanged(left_rows, left_examples) or _by_answers(
                left_rows, left_examples, told_apart, keeps_numbers=keeps_numbers
            )
        pairs += found
    return pairs


def _unchanged(rows: Sequence[Candidate], examples: Sequence[Candidate]) -> list[Pair]:
    """The pairs if the rows are the examples as they stand, or else none. Beside numbered rows, the others are new."""
    rows = [row for row in rows if row.number is not None] or rows
    pairs = list(zip(rows, examples, strict=False))
    is_unchanged = all(r.content == e.content and r.number in (None, e.number) for r, e in pairs)
    return pairs if is_unchanged and len(rows) == len(examples) else []


def _by_answers(
    rows: Sequence[Candidate], examples: Sequence[Candidate], told_apart: set[UUID], *, keeps_numbers: bool
) -> list[Pair]:
    """A row is the example that alone has its content, or that alone has an answer which the row's elaborates."""
    if len(_distinct(examples, "content")) < len(examples):
        _refuse(rows[0], examples[:2], _EXPORT_AGAIN)
    pairs = _equal(_distinct(rows, "content"), examples, attrgetter("content"))
    left_rows, left_examples = _without(pairs, rows, examples)
    resembling = [
        (row, example)
        for row in left_rows
        for example in _near(left_examples, row, len(left_rows))
        if example.id in told_apart and _is_same_answer(row.answer, example.answer) and _asks_the_same(row, example)
    ]
    counts = Counter(each.id for pair in resembling for each in pair)
    pairs += [(row, example) for row, example in resembling if counts[row.id] == counts[example.id] == 1]

    # One row more and one example fewer may be a rewritten answer, or an insert and a delete.
    left_rows, left_examples = _without(pairs, rows, examples)
    if left_rows and left_examples:
        _refuse(left_rows[0], left_examples[:2], _EXPORT_AGAIN)
    # Two rows in each other's places may have been moved, or may both have been corrected.
    pairs.sort(key=lambda pair: pair[0].place)
    for (row, example), (_, following) in pairwise(pairs):
        if example.place > following.place:
            _refuse(row, [following, example], _EXPORT_AGAIN)
    for row, example in pairs:
        if keeps_numbers and row.number != example.number:
            _refuse(row, [example], _EXPORT_AGAIN)
    return pairs


def _families(
    rows: Sequence[Candidate], examples: Sequence[Candidate]
) -> Iterator[tuple[list[Candidate], list[Candidate]]]:
    """The rows and examples of each stored prompt. A row with a new prompt joins the one that it may be an edit of."""
    stored = _grouped(examples, attrgetter("family"))
    strangers = sum(row.family not in stored for row in rows)

    def family_of(row: Candidate) -> int:
        if row.family in stored:
            return row.family
        alike = [
            (similarity(row.prompt, example.prompt), example.place == row.place, example.family)
            for example in _near(examples, row, strangers)
            if _asks_the_same(row, example)
            or (example.place == row.place and is_small_edit(row.prompt, example.prompt))
        ]
        return max(alike)[-1] if alike else row.family

    given = _grouped(rows, family_of)
    return ((given[family], members) for family, members in stored.items())


def _equal(rows: Sequence[Candidate], examples: Sequence[Candidate], key: Callable[[Candidate], Any]) -> list[Pair]:
    stored = _grouped(examples, key)
    return [pair for value, same in _grouped(rows, key).items() for pair in zip(same, stored[value], strict=False)]


def _distinct(candidates: Sequence[Candidate], field: str) -> list[Candidate]:
    """Those with a value in the field that no other has."""
    groups = _grouped(candidates, attrgetter(field))
    return [same[0] for value, same in groups.items() if value is not None and len(same) == 1]


def _without(
    pairs: Sequence[Pair], rows: Sequence[Candidate], examples: Sequence[Candidate]
) -> tuple[list[Candidate], list[Candidate]]:
    paired = {each.id for pair in pairs for each in pair}
    return [row for row in rows if row.id not in paired], [example for example in examples if example.id not in paired]


def _grouped(
    candidates: Iterable[Candidate], key: Callable[[Candidate], Hashable]
) -> defaultdict[Any, list[Candidate]]:
    groups = defaultdict(list)
    for candidate in candidates:
        groups[key(candidate)].append(candidate)
    return groups


def _near(examples: Sequence[Candidate], row: Candidate, row_count: int) -> Sequence[Candidate]:
    if row_count * len(examples) <= _MOST_COMPARISONS:
        return examples
    middle = bisect_left(examples, row.place, key=attrgetter("place"))
    return examples[max(middle - _NEIGHBOURS, 0) : middle + _NEIGHBOURS]


def _asks_the_same(row: Candidate, example: Candidate) -> bool:
    return row.family == example.family or is_rewording(row.prompt, example.prompt)


def _is_same_answer(first: str | None, second: str | None) -> bool:
    """Whole words count, so "a dog" is "dog", and "bobcat" is not "cat"."""
    if not (first and second):
        return False
    shorter, longer = sorted((f" {' '.join(_WORDS.findall(text.casefold()))} " for text in (first, second)), key=len)
    return (bool(shorter.strip()) and shorter in longer) or is_rewording(first, second)


def _refuse(row: Candidate, examples: Sequence[Candidate], way_out: str) -> NoReturn:
    named = " or ".join(f"example {example.place}" for example in examples) + (
        " or a new one" if len(examples) == 1 else ""
    )
    answer = f" and the answer {row.answer[:60]!r}" if row.answer else ""
    problem = f"The row with the prompt {row.prompt[:60]!r}{answer} could stand for {named}."
    raise UnsafeImport(
        f"{problem} A wrong guess would put a file on the wrong example, so nothing was imported, and force does not "
        f"change that. {way_out}",
        [Problem(problem)],
    )


def similarity(first: str, second: str) -> float:
    """From 0 to 1: the share of their characters that the two have in common, in order."""
    total = len(first) + len(second)
    start = Prefix.similarity(first, second)
    first, second = first[start:], second[start:]
    end = Postfix.similarity(first, second)
    first, second = first[: len(first) - end], second[: len(second) - end]
    middle = Indel.normalized_similarity(first[:_MOST_COMPARED], second[:_MOST_COMPARED])
    return 1 - max((1 - middle) * (len(first) + len(second)), abs(len(first) - len(second))) / total


def is_small_edit(first: str, second: str) -> bool:
    return similarity(first, second) >= 0.9


def is_rewording(first: str, second: str) -> bool:
    """Prompts that differ in a number ask different things, however alike they look."""
    return similarity(first, second) >= 0.85 and _NUMBERS.findall(first) == _NUMBERS.findall(second)


def is_touched_up(first: str, second: str) -> bool:
    """Whether the two differ only in case, in a typo, or in words added around one of them."""
    first, second = first.casefold(), second.casefold()
    if first in second or second in first:
        return _NUMBERS.findall(first) == _NUMBERS.findall(second)
    return is_rewording(first, second)


def differing_parts(first: str, second: str) -> tuple[str, str]:
    """What is left of each without the words that both start and end with, such as a template."""
    words, others = first.split(), second.split()
    start = Prefix.similarity(words, others)
    end = Postfix.similarity(words[start:], others[start:])
    return " ".join(words[start : len(words) - end]), " ".join(others[start : len(others) - end])


def are_mostly_alike(prompts: Sequence[str]) -> bool:
    """Whether so many of the prompts resemble another that a resemblance says nothing."""
    alike = sum(any(is_rewording(prompt, other) for other in prompts[:n]) for n, prompt in enumerate(prompts))
    return alike * 5 > len(prompts)


def are_related(first: str, second: str) -> bool:
    first, second = first.casefold(), second.casefold()
    if first in second or second in first or similarity(first, second) >= 0.85:
        return True
    first_words, second_words = set(_WORDS.findall(first)), set(_WORDS.findall(second))
    if min(len(first_words), len(second_words)) <= 2:  # As in scripts that put no spaces between words.
        return similarity(first, second) >= 0.6
    return len(first_words & second_words) >= 0.6 * min(len(first_words), len(second_words))
