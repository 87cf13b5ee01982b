"""Examples that stay as the server sent them, a line of JSON each, until one is asked for.

An `Example` takes several times the memory of its text, and validating a million takes far longer than receiving them.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, lru_cache
from typing import Any, Self, overload
from uuid import UUID

import msgspec
from pydantic import BaseModel

from evalstore.models.examples import Example, Source

_ALL_FIELDS = set(Example.model_fields)
_new = object.__new__
_set_values, _set_names, _set_extra, _set_private = (
    vars(BaseModel)[slot].__set__
    for slot in ("__dict__", "__pydantic_fields_set__", "__pydantic_extra__", "__pydantic_private__")
)


class EncodedExamples(Sequence[Example]):
    """Each read builds a new `Example`, and none is kept."""

    def __init__(self, lines: list[bytes], dataset_id: UUID) -> None:
        self._lines, self._dataset_id = lines, dataset_id

    def __len__(self) -> int:
        return len(self._lines)

    @overload
    def __getitem__(self, index: int) -> Example: ...
    @overload
    def __getitem__(self, index: slice) -> Self: ...
    def __getitem__(self, index: int | slice) -> Example | Self:
        if isinstance(index, slice):
            return type(self)(self._lines[index], self._dataset_id)
        return next(self._build([self._lines[index]]))

    def __iter__(self) -> Iterator[Example]:
        return self._build(self._lines)

    def at(self, positions: Iterable[int]) -> Self:
        return type(self)(list(map(self._lines.__getitem__, positions)), self._dataset_id)

    def _build(self, lines: Iterable[bytes]) -> Iterator[Example]:
        """Does what `model_construct` does, in a fifth of its time. The server validated each when it was stored."""
        dataset_id = self._dataset_id
        for values in map(msgspec.structs.asdict, map(_decoder(), lines)):
            values["dataset_id"], values["source"] = dataset_id, _source(bytes(values["source"]))
            example = _new(Example)
            _set_values(example, values)
            _set_names(example, _ALL_FIELDS)  # Examples are frozen, and a copy gets a set of its own.
            _set_extra(example, None)
            _set_private(example, None)
            yield example


@cache
def _decoder() -> Callable[[bytes], msgspec.Struct]:
    fields: list[Any] = []
    for name, field in Example.model_fields.items():
        if name == "source":
            fields.append((name, msgspec.Raw, msgspec.Raw(b"null")))
        elif field.default_factory:
            fields.append((name, field.annotation, field.get_default(call_default_factory=True)))
        else:
            fields.append((name, field.annotation) if field.is_required() else (name, field.annotation, None))
    kind = msgspec.defstruct("ExampleJson", fields, rename="camel", gc=False)
    return msgspec.json.Decoder(kind, dec_hook=_part).decode


def _part(model: type[Any], value: object) -> object:
    # A newer server may send more fields.
    return model.model_validate(value, extra="ignore")


@lru_cache(maxsize=1024)
def _source(json: bytes) -> Source | None:
    """The examples of one import share theirs."""
    return None if json == b"null" else Source.model_validate_json(json)
