from typing import Annotated, Literal

import pytest
from pydantic import Field, TypeAdapter, ValidationError

from evalstore._internal.faults import in_words


@pytest.mark.parametrize(
    ("kind", "given", "words"),
    [
        (Annotated[list[str], Field(min_length=1)], [], "must have at least 1 item"),
        (Annotated[str, Field(max_length=1000)], "a" * 1001, "must have at most 1,000 characters"),
        (Annotated[int, Field(ge=1)], 0, "must be at least 1"),
        (Literal["a", "b"], "c", "must be 'a' or 'b'"),
        (dict[str, str], [], "must be an object"),
        (set[int], 1, "must be a valid set"),
    ],
)
def test_a_fault_reads_on_from_its_fields_name(kind, given, words):
    with pytest.raises(ValidationError) as raised:
        TypeAdapter(kind).validate_python(given)

    assert in_words(raised.value.errors()[0]) == words
