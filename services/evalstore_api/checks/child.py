"""Runs in a process of its own: checks the examples that the API sends, and sends back the findings."""

from collections.abc import Iterator
from operator import itemgetter
from typing import Any

from evalstore._internal.rows import Row
from evalstore.checks import Case, File
from evalstore_runtime.subprocesses import Parent

PackedCase = tuple[tuple[Any, ...], bytes, File | None, File | None]
"""A case as plain tuples, which cost the API far less to build and pickle."""

_BATCH_FINDINGS = 200


def check_cases(parent: Parent) -> int:
    """Receives batches of the dataset's cases, then of the other dataset's. An empty batch ends each."""
    from evalstore.checks import _checker as checker  # The API itself has no use for numpy.

    found = checker.check(_cases(parent), _cases(parent))
    encoded = sorted(
        ((checker.in_order(each), (each.kind, each.model_dump_json().encode())) for each in found), key=itemgetter(0)
    )
    for start in range(0, len(encoded), _BATCH_FINDINGS):
        parent.send([finding for _, finding in encoded[start : start + _BATCH_FINDINGS]])
    return len(encoded)


def _cases(parent: Parent) -> Iterator[Case]:
    while batch := parent.receive():
        yield from (Case(Row._make(row), id_, given, expected) for row, id_, given, expected in batch)
