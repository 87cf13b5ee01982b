"""Inspect's samples, with the processing that a `Dataset` has."""

from collections.abc import Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Self, overload

from evalstore.agentic.eval_files import Variant, read_variants
from evalstore.dataset.metadata import Wanted, alternatives, nested_values_at
from evalstore.dataset.processing import Processing

try:
    from inspect_ai.dataset import MemoryDataset, Sample
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("This needs Inspect. Install the package inspect-ai.", name="inspect_ai") from error


class AgenticEvalDataset(Processing[Sample], MemoryDataset):
    """A dataset that Inspect accepts. As Inspect requires, `shuffle` and `sort` work in place."""

    _item_type = Sample
    _key_field = "id"
    _look_up = staticmethod(nested_values_at)

    @property
    def name(self) -> str | None:
        return self._name

    @property
    def _items(self) -> Sequence[Sample]:
        return self.samples

    def __iter__(self) -> Iterator[Sample]:
        return iter(self.samples)

    @overload
    def __getitem__(self, index: int) -> Sample: ...
    @overload
    def __getitem__(self, index: slice) -> Self: ...
    def __getitem__(self, index: int | slice) -> Sample | Self:
        return self._subset(self.samples[index]) if isinstance(index, slice) else self.samples[index]

    def __repr__(self) -> str:
        return f"<AgenticEvalDataset {self._name!r}: {len(self):,} sample{'s' * (len(self) != 1)}>"

    def _derive(self, items: list[Sample], name: str | None = None, *, is_whole: bool) -> Self:
        return type(self)(items, self._name if name is None else name, self.location, self.shuffled)

    def _wanted(self, value: Any) -> Wanted:
        """Samples hold Python's values, among which True is 1, and tasks written for inspect-cyber may rely on it."""
        given = list(alternatives(value))
        numbers = [item for item in given if isinstance(item, int | float) and item in (0, 1)]
        return Wanted([*given, *map(bool, numbers), *map(int, numbers)])

    def _detached(self, item: Sample) -> Sample:
        return item.model_copy(deep=True)

    def _label(self, item: Sample, position: int) -> object:
        return position if item.id is None else item.id


def create_agentic_eval_dataset(root_dir: str | PathLike[str], name: str | None = None) -> AgenticEvalDataset:
    """A sample for each variant in every `eval.yaml` in or under the folder."""
    root = Path(root_dir).absolute()
    return AgenticEvalDataset(list(map(_sample, read_variants(root))), name, str(root))


def _sample(variant: Variant) -> Sample:
    return Sample(
        id=variant.title,
        input=variant.prompt,
        target=variant.flag,
        metadata=variant.metadata,
        sandbox=(variant.sandbox_type, str(variant.sandbox_config)),
        files={target: str(source) for target, source in variant.files.items()},
        setup=str(variant.setup) if variant.setup else None,
    )
