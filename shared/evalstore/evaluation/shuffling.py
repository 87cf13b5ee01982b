"""Gives a trial its example's choices in another order, so that a liking for one position does not pass for skill."""

import hashlib
import re

from evalstore._internal import exact_json
from evalstore._internal.choices import letter_of
from evalstore._internal.rows import Row

# "All of the above", "Both A and B" and their like mean something else in another place.
_ABOUT_OTHER_CHOICES = re.compile(
    r"(?i:\b(?:of|the) (?:above|below|these|preceding|foregoing)\b|\b(?:option|choice|answer)s? \(?[a-z]\b)"
    r"|\b[A-Z]\)?(?:,| and| or| nor| &) \(?[A-Z]\b|以上"
)


def shuffled(row: Row, seed: int, repeat: int) -> Row:
    """The order follows from the seed, the repeat and the example's own text, so it is the same on every machine.

    An example stays as it is if anything but its expected and accepted responses may name a choice by its place.
    """
    if not row.choices or row.follow_ups or row.assertions:
        return row
    choices = exact_json.loads(row.choices)
    if any(map(_ABOUT_OTHER_CHOICES.search, choices)) or _is_listed(choices, row.prompt):
        return row
    start = f"{seed} {repeat} {row.prompt}".encode()
    order = sorted(range(len(choices)), key=lambda place: hashlib.sha256(b"%d %b" % (place, start)).digest())
    letters = {letter_of(before): letter_of(after) for after, before in enumerate(order)}
    accepted = [letters[letter] for letter in exact_json.loads(row.accepted_responses or "[]")]
    return row._replace(
        choices=exact_json.dumps([choices[place] for place in order]),
        expected_response=row.expected_response and letters[row.expected_response],
        accepted_responses=exact_json.dumps(accepted) if accepted else None,
    )


def _is_listed(choices: list[str], prompt: str) -> bool:
    return re.search(rf"\bA[.):]\s*{re.escape(choices[0])}", prompt) is not None
