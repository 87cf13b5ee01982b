"""`Dataset`, and the functions that load one from a file or a folder."""

from __future__ import annotations

import operator
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy, deepcopy
from dataclasses import replace
from itertools import count
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, overload

from evalstore._internal.rows import JSON_FIELDS
from evalstore._internal.search import has_reference, searched_texts
from evalstore.checks import Case, File, could_hold_answer
from evalstore.dataset import _files as files
from evalstore.dataset import _splits as splits
from evalstore.dataset._encoded import EncodedExamples
from evalstore.dataset._files import Origin, ReadFile, file_out_of_reach, files_of
from evalstore.dataset._processing import Processing
from evalstore.errors import ArtifactGone, NotFound
from evalstore.models.artifacts import ArtifactRole
from evalstore.models.examples import Example
from evalstore.models.imports import ExportFormat, ExportLayout, ReadOptions
from evalstore.models.insights import Finding
from evalstore.models.selection import Selection, folding_for

if TYPE_CHECKING:
    import pandas as pd

    from evalstore.dataset._samples import AgenticEvalDataset

# A filter is many times quicker on examples that are built already, and this many take about 100 MB.
_MOST_KEPT_BUILT = 50_000
# Few enough to be freed before they set off the garbage collector, which would triple a filter's time.
_BUILT_AT_ONCE = 32


class Dataset(Processing[Example], Sequence[Example]):
    """An immutable sequence of examples. Every method leaves it as it is."""

    _item_type = Example
    _key_field = "key"

    def __init__(self, examples: Iterable[Example], name: str = "dataset", *, origin: Origin | None = None) -> None:
        self._name, self._origin = name, origin
        self._examples: Sequence[Example] = _immutable(examples)
        for kind in () if isinstance(examples, EncodedExamples) else set(map(type, self._examples)):
            if not issubclass(kind, Example):
                raise TypeError(f"A Dataset holds Examples, such as Example(prompt='Why?'), and no {kind.__name__}.")

    @property
    def name(self) -> str:
        return self._name

    @property
    def origin(self) -> Origin | None:
        return self._origin

    @property
    def _items(self) -> Sequence[Example]:
        if isinstance(self._examples, EncodedExamples) and len(self._examples) <= _MOST_KEPT_BUILT:
            self._examples = tuple(self._examples)
        return self._examples

    def __len__(self) -> int:
        return len(self._examples)

    def __iter__(self) -> Iterator[Example]:
        return iter(self._items)

    @overload
    def __getitem__(self, index: int) -> Example: ...
    @overload
    def __getitem__(self, index: slice) -> Self: ...
    def __getitem__(self, index: int | slice) -> Example | Self:
        return self._at(range(len(self))[index]) if isinstance(index, slice) else self._items[index]

    def __eq__(self, other: object) -> bool:
        """The same examples in the same order, under any name."""
        if not isinstance(other, Dataset):
            return NotImplemented
        return len(self) == len(other) and all(map(operator.eq, self, other))

    def __repr__(self) -> str:
        return f"<Dataset {self._name!r}: {len(self):,} example{'s' * (len(self) != 1)}>"

    def select(self, **conditions: Any) -> Self:
        """What the server selects for the same `filter`, `tag`, `split`, `sandbox`, `has_expected` and `search`."""
        selection = Selection(**conditions)
        if selection.version is not None:
            raise TypeError("A Dataset is one version already. Pass version to Client.load.")
        lists = ("key", "sequence_numbers", "split", "sandbox")
        if any(name in conditions and not getattr(selection, name) for name in lists):
            return self._subset([])
        dataset = self.filter_by_metadata(selection.filter)
        for predicate in _predicates(selection):
            dataset = dataset.filter(predicate)
        return dataset.filter_by_sandbox(selection.sandbox) if selection.sandbox else dataset

    def shuffle(self, seed: int = 0) -> Self:
        """The same examples in an order that depends on the seed, and not on their order here."""
        return self._at(splits.random_order(self._items, seed, "shuffle"))

    def sample(self, n: int, seed: int = 0) -> Self:
        """`n` examples picked by the seed, in the order that they have here."""
        if isinstance(n, float) or not 0 <= n <= len(self):
            raise ValueError(f"Cannot pick {n:,} of the {len(self):,} examples in {self._name!r}.")
        return self._at(sorted(splits.random_order(self._items, seed, "sample")[:n]))

    def assign_splits(
        self,
        shares: Mapping[str, float] | None = None,
        *,
        seed: int = 0,
        stratify: str | None = None,
        keep: bool | None = None,
        **more: float,
    ) -> Self:
        """Give examples a `split` by hash, in shares such as `train=0.8, test=0.2`.

        With `stratify`, a metadata path, the shares also hold among the examples that have each value.
        For four or more splits they hold exactly only with `keep=True`, whose result is to be stored.
        If only some examples have a split, they keep it. If all are in the same one, it is divided.
        `keep=True` always leaves them in their splits, and `keep=False` assigns every example again.
        """
        shares = splits.checked_shares(shares, more)
        strata = None if stratify is None else self._values_at(stratify)
        if strata and all(stratum is None for stratum in strata):
            raise ValueError(f"No example in {self._name!r} has the metadata field {stratify!r} to stratify by.")
        names = splits.assign(self._items, shares, seed, strata, keep)
        return self._subset([item.model_copy(update={"split": name}) for item, name in zip(self, names, strict=True)])

    def split(
        self,
        shares: Mapping[str, float] | None = None,
        *,
        seed: int = 0,
        stratify: str | None = None,
        keep: bool | None = None,
        **more: float,
    ) -> dict[str, Self]:
        """A dataset for each split that `assign_splits` makes, by name."""
        shares = splits.checked_shares(shares, more)
        assigned = self.assign_splits(shares, seed=seed, stratify=stratify, keep=keep)
        return {name: assigned._subset([item for item in assigned if item.split == name], name) for name in shares}

    def check(self, against: Iterable[Example] = ()) -> list[Finding]:
        """Find leaked answers, conflicts, duplicates, and overlap between splits or with another dataset."""
        from evalstore.checks import _checker as checker  # It needs numpy, which is an extra.

        return sorted(checker.check(_cases(self._items, self.read_file), _cases(against, None)), key=checker.in_order)

    def read_file(self, example: Example, role: ArtifactRole = ArtifactRole.INPUT) -> bytes:
        """The content of an example's file."""
        if (artifact := dict(files_of(example)).get(role)) is None:
            raise NotFound(f"The example has no {role}.")
        if self._origin is None:
            raise file_out_of_reach(artifact.filename)
        return self._origin.read_file(example, ArtifactRole(role))

    def save(
        self,
        path: str | PathLike[str],
        format: ExportFormat | None = None,
        *,
        layout: ExportLayout | None = None,
        fields: Sequence[str] | None = None,
    ) -> None:
        """Write a .csv, .json, .jsonl, .xlsx or .parquet file, or a .zip bundle, which alone holds files.

        `layout` arranges JSON as another tool reads it. `fields` are those to write: by default, all that are in use.
        """
        files.save(self._items, Path(path).expanduser(), self.read_file, format, layout, fields)

    def to_inspect(self, root: str | PathLike[str] | None = None) -> AgenticEvalDataset:
        """Samples for Inspect, with their input files and never their expected files.

        Sandbox paths start from `root`: by default, the tree that was read, or else the working directory.
        """
        from evalstore.dataset import _samples as samples

        folder = Path(root or (self._origin and self._origin.folder) or ".").resolve()
        return samples.to_inspect(self._items, self._name, self.read_file, folder, self._origin)

    def to_pandas(self) -> pd.DataFrame:
        """A row for each example, and a column for each field in use."""
        from evalstore.dataset import _frames as frames

        return frames.to_frame(self._items)

    @classmethod
    def from_pandas(cls, frame: pd.DataFrame, name: str = "dataset", **options: Any) -> Self:
        """Columns are recognised as in a file, with the same options, such as `prompt_field`."""
        from evalstore.dataset import _frames as frames

        examples, notes = frames.from_frame(frame, ReadOptions(**options))
        _warn(notes)
        return cls(examples, name=name)

    def _keep(self, choose: Callable[[Sequence[Example]], Iterable[Example]], name: str | None) -> Self:
        if not isinstance(self._items, EncodedExamples):
            return super()._keep(choose, name)
        positions: list[int] = []
        for start in range(0, len(self), _BUILT_AT_ONCE):
            batch = list(self._items[start : start + _BUILT_AT_ONCE])
            position_of = dict(zip(map(id, batch), count(start)))
            positions += map(position_of.__getitem__, map(id, choose(batch)))
        return self._at(positions, name)

    def _at(self, positions: Iterable[int], name: str | None = None) -> Self:
        if not isinstance(examples := self._items, EncodedExamples):
            return super()._at(positions, name)
        kept = examples.at(positions)
        return self._derive(kept, name, is_whole=len(kept) == len(examples))

    def _derive(self, items: Sequence[Example], name: str | None = None, *, is_whole: bool) -> Self:
        derived = copy(self)  # The constructor would check every example again.
        derived._examples, derived._name = _immutable(items), self._name if name is None else name
        if self._origin and not is_whole:
            derived._origin = replace(self._origin, is_whole=False)
        return derived

    def _as_edit_of(self, source: Example, mapped: Example) -> Example:
        return files.as_edit_of(source, mapped)

    def _detached(self, item: Example) -> Example:
        return item.model_copy(update={field: deepcopy(getattr(item, field)) for field in JSON_FIELDS})

    def _label(self, item: Example, position: int) -> object:
        return item.key or item.sequence_number or position


def load(path: str | PathLike[str], **options: Any) -> Dataset:
    """Read any file that can be imported, with an import's options, such as `layout`, `map` or `sheet`.

    A folder is read as a tree of `eval.yaml` files.
    """
    file = Path(path).expanduser()
    if file.is_dir():
        if options:
            raise TypeError(f"{file} is a folder of eval.yaml files, to which {min(options)} does not apply.")
        return read_eval_tree(file)
    examples, read_file, notes = files.read_examples(file, ReadOptions(**options))
    _warn(notes)
    return Dataset(examples, name=Path(file.name.removesuffix(".gz")).stem, origin=Origin(None, None, True, read_file))


def read_eval_tree(path: str | PathLike[str]) -> Dataset:
    """An example for each variant. Sandbox files stay where they are, as paths relative to this folder."""
    from evalstore.dataset import _eval_files as eval_files  # Only a tree needs PyYAML, which is slow to import.

    root = Path(path).resolve()
    origin = Origin(None, None, True, files.read_no_file, root)
    return Dataset(eval_files.read_examples(root), name=root.name, origin=origin)


def _immutable(examples: Iterable[Example]) -> Sequence[Example]:
    return examples if isinstance(examples, EncodedExamples) else tuple(examples)


def _warn(notes: list[str]) -> None:
    for note in notes:
        warnings.warn(note, stacklevel=3)


def _predicates(selection: Selection) -> Iterator[Callable[[Example], bool]]:
    """The conditions that are not about metadata, with the meaning that they have on the server."""
    if keys := set(selection.key):
        yield lambda example: example.key in keys
    if selection.sequence_number:
        yield lambda example: example.sequence_number == selection.sequence_number
    if numbers := set(selection.sequence_numbers):
        yield lambda example: example.sequence_number in numbers
    if left_out := set(selection.except_sequence_numbers):
        yield lambda example: example.sequence_number not in left_out
    if tags := set(selection.tag):
        yield lambda example: tags.issubset(example.tags)
    if splits := set(selection.split):
        yield lambda example: example.split in splits
    if selection.has_expected is not None:
        yield lambda example: _has_expected(example) == selection.has_expected
    if selection.search:
        yield _search(selection.search)


def _has_expected(example: Example) -> bool:
    return bool(example.expected_response or example.expected_artifact) or has_reference(example.to_row())


def _search(text: str) -> Callable[[Example], bool]:
    def fold(text: str) -> bytes:
        return text.upper().encode() if folding == "unicode" else text.encode().upper()

    folding = folding_for(text)
    needle = fold(text)
    return lambda example: any(needle in fold(text) for text in searched_texts(example.to_row()))


def _cases(examples: Iterable[Example], read_file: ReadFile | None) -> Iterator[Case]:
    """The examples as the check takes them, with the content of the files that it searches."""
    for position, example in enumerate(examples, 1):
        row = example.to_row(example.sequence_number or position)
        found = {}
        for role, artifact in files_of(example):
            is_searched = role is ArtifactRole.EXPECTED or could_hold_answer(
                artifact, row, has_expected_file=example.expected_artifact is not None
            )
            try:
                found[role] = File(
                    artifact.content_hash, read_file(example, role) if read_file and is_searched else None
                )
            except ArtifactGone:
                found[role] = File(artifact.content_hash, is_gone=True)
        example_id = example.id.bytes if example.id else None
        yield Case(row, example_id, found.get(ArtifactRole.INPUT), found.get(ArtifactRole.EXPECTED))
