"""The pairing of a table that has no ids. `test_corrected_exports` covers exports, which have them."""

import random
from uuid import uuid4

import pytest

from evalstore._internal.rows import settled_numbers
from evalstore.errors import UnsafeImport
from evalstore_api.imports.lookalikes import Candidate, pair_by_content
from tests.support.edited_exports import EDITS, edited, stored_lines


def candidates(lines, *, has_file):
    places = settled_numbers(line.number for line in lines)
    made = [
        (Candidate(uuid4(), x.number, place, hash(x.prompt), repr(x[3:]), None, x.prompt, x.answer, has_file), x)
        for x, place in zip(lines, places, strict=True)
    ]
    return sorted((each for each, _ in made), key=lambda each: each.place), {each.id: x.origin for each, x in made}


def outcomes(*, has_labels, numbers, edits):
    """For each file that was accepted, the stored lines, the edited ones, and whether every pair is right."""
    for seed in range(1000):
        rng = random.Random(seed)
        stored = stored_lines(rng, has_labels=has_labels)
        lines = edited(rng, stored, has_labels=has_labels, numbers=numbers, edits=edits)
        (examples, _), (rows, origins) = candidates(stored, has_file=True), candidates(lines, has_file=False)
        keeps_numbers = numbers != "dropped" and any(row.number != row.place for row in rows)
        try:
            pairs = pair_by_content(rows, examples, keeps_numbers=keeps_numbers)
        except UnsafeImport:
            continue
        paired = {row.id: example.number for row, example in pairs}
        yield stored, lines, {row.id: paired.get(row.id) for row in rows} == origins


def is_repeated(stored):
    return len({line[3:] for line in stored}) < len(stored)


@pytest.mark.parametrize("numbers", ["kept", "renewed", "dropped"])
def test_distinct_answers_pair_a_row_with_its_own_example_or_it_is_refused(numbers):
    for stored, lines, is_right in outcomes(has_labels=False, numbers=numbers, edits=EDITS):
        # Under a prompt that one example and one row have, a new answer is an edit of that example.
        is_replaced = sum("animal" in x.prompt for x in stored) == sum("animal" in x.prompt for x in lines) == 1
        assert is_right or is_replaced, (stored, lines)


@pytest.mark.parametrize("numbers", ["kept", "renewed", "dropped"])
@pytest.mark.parametrize("resizing", ["insert", "delete"])
def test_distinct_answers_carry_inserts_or_deletes_with_corrections_through(numbers, resizing):
    accepted = list(outcomes(has_labels=False, numbers=numbers, edits=(resizing, "correct", "reword")))

    assert len(accepted) > 950
    assert all(is_right for _, _, is_right in accepted)


@pytest.mark.parametrize("numbers", ["renewed", "dropped"])
def test_repeated_answers_are_accepted_only_as_they_stand(numbers):
    def of_animals(lines):
        return [line[3:] for line in lines if "animal" in line.prompt]

    accepted = [each for each in outcomes(has_labels=True, numbers=numbers, edits=EDITS) if is_repeated(each[0])]

    assert accepted
    for stored, lines, _ in accepted:
        assert of_animals(lines) in (of_animals(stored), []), (stored, lines)
