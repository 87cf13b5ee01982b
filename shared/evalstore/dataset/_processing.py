"""Filtering, grouping and mapping, written once for our examples and for Inspect's samples."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import compress, repeat
from operator import attrgetter
from typing import Any, Generic, Literal, Protocol, Self, TypeVar

from pydantic import BaseModel

from evalstore.dataset._metadata import Wanted, alternatives, eval_names, gather, values_at, variant_names

GroupKey = Literal["all", "eval", "variant"]

# Few enough to stay in the processor's cache from one pass over them to the next.
_BATCH = 1024
_METADATA, _SANDBOX = attrgetter("metadata"), attrgetter("sandbox")


class _HasType(Protocol):
    @property
    def type(self) -> str: ...


class Processable(Protocol):
    @property
    def metadata(self) -> dict[str, Any] | None: ...
    @property
    def sandbox(self) -> _HasType | None: ...
    def model_copy(self, *, update: Mapping[str, Any] | None = None) -> Self: ...


Item = TypeVar("Item", bound=Processable)


class Processing(Generic[Item], ABC):
    """Every method returns a new dataset, which keeps this one's name unless it is given another."""

    _item_type: type[Item]
    _key_field: str
    _look_up = staticmethod(values_at)

    @property
    @abstractmethod
    def name(self) -> str | None: ...

    @property
    @abstractmethod
    def _items(self) -> Sequence[Item]: ...

    @abstractmethod
    def _derive(self, items: list[Item], name: str | None = None, *, is_whole: bool) -> Self: ...

    @abstractmethod
    def _detached(self, item: Item) -> Item:
        """A copy that a mapper may change in place."""

    @abstractmethod
    def _label(self, item: Item, position: int) -> object: ...

    def filter(self, predicate: Callable[[Item], bool], name: str | None = None) -> Self:
        """Keep those for which the predicate is true."""
        return self._keep(partial(filter, predicate), name)

    def filter_by_metadata_field(self, field_name: str, value: Any, dataset_name: str | None = None) -> Self:
        """Keep those whose field, a dotted path, has the value or one of an iterable of values.

        A missing field is None, and a list matches if any of its items does.
        """
        return self.filter_by_metadata({field_name: value}, dataset_name)

    def filter_by_metadata(self, metadata: Mapping[str, Any] | None, name: str | None = None) -> Self:
        """Keep those that match every field, each as in `filter_by_metadata_field`."""
        conditions = [(path, self._wanted(value)) for path, value in (metadata or {}).items()]

        def matching(batch: Sequence[Item]) -> Sequence[Item]:
            for path, wanted in conditions:
                batch = list(compress(batch, wanted.verdicts(self._look_up(list(map(_METADATA, batch)), path))))
            return batch

        return self._keep(matching, name)

    def filter_by_sandbox(self, sandbox_type: str | Iterable[str | None] | None, name: str | None = None) -> Self:
        """Keep those with this type of sandbox, or one of these. None stands for no sandbox."""
        wanted = set(alternatives(sandbox_type))

        def matching(batch: Sequence[Item]) -> Iterable[Item]:
            sandboxes = list(map(_SANDBOX, batch))
            types = list(map(getattr, sandboxes, repeat("type"), repeat(None)))
            return compress(batch, map(wanted.__contains__, types))

        return self._keep(matching, name)

    def group_by(self, key: GroupKey | None = None, *, field: str | None = None) -> list[Self]:
        """A dataset for each eval, variant or value of a metadata field, named for it."""
        if (key is None) == (field is None):
            raise TypeError("group_by takes either 'all', 'eval' or 'variant', or else field='a.metadata.path'.")
        if key == "all":
            return [self]
        return self._gather(self._values_at(field) if field is not None else self._group_names(key))

    def flat_map(self, mapper: Callable[[Item], Iterable[Item]], name: str | None = None) -> Self:
        """Replace each with whatever the mapper returns for it. A repeated key gets a suffix: `a`, `a-2`."""
        results = [
            [self._as_edit_of(item, mapped) for mapped in self._checked(mapper(self._detached(item)))]
            for item in self._items
        ]
        items = with_unique_keys([item for result in results for item in result], self._key_field)
        return self._derive(items, name, is_whole=all(results))

    def _wanted(self, value: Any) -> Wanted:
        return Wanted(value)

    def _as_edit_of(self, source: Item, mapped: Item) -> Item:
        return mapped

    def _batches(self) -> Iterator[Sequence[Item]]:
        items = self._items
        return (items[start : start + _BATCH] for start in range(0, len(items), _BATCH))

    def _keep(self, choose: Callable[[Sequence[Item]], Iterable[Item]], name: str | None) -> Self:
        """Those that `choose` picks from each batch."""
        kept: list[Item] = []
        for batch in self._batches():
            kept += choose(batch)
        return self._subset(kept, name)

    def _at(self, positions: Iterable[int], name: str | None = None) -> Self:
        return self._subset(list(map(self._items.__getitem__, positions)), name)

    def _subset(self, items: list[Item], name: str | None = None) -> Self:
        return self._derive(items, name, is_whole=len(items) == len(self._items))

    def _gather(self, values: Iterable[Any]) -> list[Self]:
        return [self._at(positions, name) for name, positions in gather(range(len(self._items)), values)]

    def _values_at(self, path: str) -> Sequence[Any]:
        return self._look_up(list(map(_METADATA, self._items)), path)

    def _group_names(self, key: str | None) -> list[str]:
        documents, dataset_name = [item.metadata for item in self._items], self.name or "dataset"
        if key == "eval":
            return eval_names(documents, dataset_name)
        if key == "variant":
            labels = (self._label(item, position) for position, item in enumerate(self._items, 1))
            return variant_names(documents, dataset_name, labels)
        raise ValueError(
            f"group_by takes 'all', 'eval' or 'variant', not {key!r}. For a metadata field, pass field={key!r}."
        )

    def _checked(self, result: Iterable[Item]) -> list[Item]:
        kind = self._item_type.__name__
        # A pydantic model is iterable too, over its fields.
        if isinstance(result, BaseModel) or not isinstance(result, Iterable):
            found = "None" if result is None else f"a bare {type(result).__name__}"
            raise TypeError(f"The mapper returned {found}. It must return a list, or another iterable, of {kind}s.")
        items = list(result)
        for item in items:
            if not isinstance(item, self._item_type):
                raise TypeError(f"The mapper returned a {type(item).__name__} among its {kind}s.")
        return items


def with_unique_keys(items: list[Item], key_field: str) -> list[Item]:
    keys = [getattr(item, key_field) for item in items]
    taken = set(keys)
    last_suffix: dict[object, int] = {}
    for position, key in enumerate(keys):
        if key is None:
            continue
        if key not in last_suffix:
            last_suffix[key] = 1
            continue
        unique = key
        while unique in taken:
            last_suffix[key] += 1
            unique = f"{key}-{last_suffix[key]}"
        taken.add(unique)
        items[position] = items[position].model_copy(update={key_field: unique})
    return items
