"""The conditions of a selection that are not about metadata, with the meaning that they have on the server."""

from collections.abc import Callable, Iterator

from evalstore.models.examples import Example
from evalstore.models.selection import Selection, folding_for


def predicates(selection: Selection) -> Iterator[Callable[[Example], bool]]:
    if keys := set(selection.key):
        yield lambda example: example.key in keys
    if selection.sequence_number:
        yield lambda example: example.sequence_number == selection.sequence_number
    if tags := set(selection.tag):
        yield lambda example: tags.issubset(example.tags)
    if splits := set(selection.split):
        yield lambda example: example.split in splits
    if selection.has_expected is not None:
        yield lambda example: _has_expected(example) == selection.has_expected
    if selection.search:
        yield _search(selection.search)


def _has_expected(example: Example) -> bool:
    return bool(example.expected_response or example.accepted_responses or example.expected_artifact)


def _search(text: str) -> Callable[[Example], bool]:
    def fold(text: str) -> bytes:
        return text.upper().encode() if folding == "unicode" else text.encode().upper()

    folding = folding_for(text)
    needle = fold(text)
    return lambda example: needle in fold(example.prompt) or needle in fold(example.expected_response or "")
