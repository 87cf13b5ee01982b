"""Splits and orders examples by hash, so that adding or removing one hardly affects the others."""

import hashlib
import math
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import accumulate
from numbers import Real
from typing import Any

from evalstore._internal import exact_json
from evalstore._internal.inputs import SANDBOX_FILES, SANDBOX_SETUP
from evalstore.dataset import _metadata as metadata
from evalstore.models.base import is_blank
from evalstore.models.examples import Example

# An insert or delete moves at most one example across each boundary between two runs.
_MOST_RUNS = 3


def random_order(examples: Sequence[Example], seed: int, purpose: str) -> list[int]:
    """The examples' positions. Each purpose has its own order, or a sample would come from one split."""
    seen: Counter[float] = Counter()
    draws = []
    for example in examples:
        draw = _draw(purpose, seed, _identity(example))
        # Copies of one example are told apart, so that they do not end up side by side.
        draws.append(_draw(draw, seen[draw]) if seen[draw] else draw)
        seen[draw] += 1
    return sorted(range(len(examples)), key=draws.__getitem__)


def assign(
    examples: Sequence[Example], shares: Mapping[str, float], seed: int, strata: Sequence[Any] | None, keep: bool | None
) -> list[str]:
    """The name of each example's split. `strata` has each example's value of the field to stratify by."""
    earlier = {example.split for example in examples}
    is_stored = keep is True
    keep = _keeps_splits(earlier, shares, keep)
    # The examples of one split have similar draws, so dividing it again needs new ones.
    salt = [seed, *earlier, *shares] if len(earlier) == 1 and None not in earlier else [seed]
    # From here on a question is known by its draw, which all of its repeats share.
    draws = [_draw(*salt, _identity(leader)) for leader in _leaders(examples)]
    splits = {draw: example.split for draw, example in zip(draws, examples, strict=True) if keep and example.split}
    if strata is None:
        splits = {draw: _chosen(shares, draw) for draw in draws} | splits
    else:
        # `keep=True` is for a result that is stored, and then no later change moves an example.
        runs = _runs(shares, len(shares) if is_stored else _MOST_RUNS)
        for name, members in _strata(draws, strata):
            kept = Counter(splits[draw] for draw in members if draw in splits)
            new = sorted(draw for draw in members if draw not in splits)
            for draw, run in zip(new, _fill(runs, kept, len(new), _draw("stratum", *salt, name)), strict=True):
                splits[draw] = _chosen(run, _draw("run", draw)) if len(run) > 1 else next(iter(run))
    return [(keep and example.split) or splits[draw] for draw, example in zip(draws, examples, strict=True)]


def checked_shares(given: Mapping[str, float] | None, keywords: Mapping[str, float]) -> dict[str, float]:
    """A mistyped option arrives among the keywords, so the error names the real ones."""
    is_named = isinstance(given, Mapping | None)
    shares = {**(given or {}), **keywords} if is_named else {}
    are_shares = all(isinstance(share, Real) and share > 0 for share in shares.values())
    if not (are_shares and math.isclose(sum(shares.values()), 1)) or any(map(is_blank, shares)):
        raise ValueError(
            "Splits need names, and shares above 0 that add up to 1, such as train=0.8, test=0.2. "
            f"The options are seed, stratify and keep. Got {shares if is_named else given}."
        )
    return shares


def _keeps_splits(earlier: set[str | None], shares: Mapping[str, float], keep: bool | None) -> bool:
    """Examples leave their splits only if the caller says so, or is dividing a single split."""
    if not isinstance(keep, bool | None):
        raise TypeError("keep is True or False. For a split of that name, pass the shares as a dict.")
    names = sorted(filter(None, earlier))
    if keep is None and None not in earlier:
        if len(names) > 1:
            raise ValueError(
                f"Every example is already in one of the splits {names}. "
                "Pass keep=True to leave them there, or keep=False to assign them all again."
            )
        return False
    if keep is not False and (unknown := [name for name in names if name not in shares]):
        raise ValueError(
            f"Some examples are in the split {unknown[0]!r}, which has no share. "
            "Give it one, or pass keep=False to assign every example again."
        )
    return keep is not False


def _leaders(examples: Sequence[Example]) -> list[Example]:
    """For each example, the one with the lowest key among those that ask the same question."""
    questions = [exact_json.dumps([_content(example), _environment(example)]) for example in examples]
    leaders: dict[str, Example] = {}
    for question, example in zip(questions, examples, strict=True):
        leader = leaders.setdefault(question, example)
        if example.key and (not leader.key or example.key < leader.key):
            leaders[question] = example
    return [leaders[question] for question in questions]


def _strata(draws: Sequence[float], values: Sequence[Any]) -> list[tuple[str, list[float]]]:
    """Each stratum's name and questions. A question that is repeated in several counts in the first by name."""
    identities = list(map(metadata.identity, values))
    names: dict[Hashable, str] = {}
    for identity, name in zip(identities, map(metadata.name_of, values), strict=True):
        names[identity] = min(name, names.get(identity, name))  # 3 and 3.0 are one stratum.
    homes: dict[float, Hashable] = {}
    for draw, identity in zip(draws, identities, strict=True):
        homes[draw] = min(homes.get(draw, identity), identity, key=names.__getitem__)
    members: defaultdict[Hashable, list[float]] = defaultdict(list)
    for draw, identity in homes.items():
        members[identity].append(draw)
    return [(names[identity], questions) for identity, questions in members.items()]


def _chosen(shares: Mapping[str, float], draw: float) -> str:
    ends = list(accumulate(shares.values()))
    return list(shares)[bisect_right(ends, draw * ends[-1], hi=len(ends) - 1)]


def _runs(shares: Mapping[str, float], most: int) -> list[dict[str, float]]:
    """The splits in at most this many groups. Chance divides a group, so the smallest are joined, which errs least."""
    runs = [{name: share} for name, share in shares.items()]
    while len(runs) > most:
        smallest, second, *others = sorted(runs, key=lambda run: sum(run.values()))
        runs = [smallest | second, *others]
    return runs


def _fill(
    runs: Sequence[dict[str, float]], kept: Counter[str], count: int, offset: float
) -> Iterator[dict[str, float]]:
    """Runs for `count` new questions of a stratum, in proportion to what each run lacks of its share.

    The offset, from 0 up to 1, rounds some strata up and others down, so that many small ones add up to the shares.
    """
    total = kept.total() + count
    ends = list(accumulate(max(sum(share * total - kept[name] for name, share in run.items()), 0) for run in runs))
    for rank in range(count):
        yield runs[bisect_right(ends, (rank + offset) / count * ends[-1], hi=len(ends) - 1)]


def _identity(example: Example) -> object:
    """It owes nothing to ids, which differ between a file and each dataset that stores it."""
    return example.key or _content(example)


def _content(example: Example) -> list[Any]:
    file = example.input_artifact and example.input_artifact.content_hash
    return [example.prompt, example.input, example.context, file]


def _environment(example: Example) -> list[Any]:
    """One prompt, such as "Find the flag", is another question in each sandbox."""
    paths = map(example.metadata.get, (SANDBOX_FILES, SANDBOX_SETUP))
    return [example.sandbox and example.sandbox.model_dump(), *paths]


def _draw(*parts: object) -> float:
    """From 0 up to 1."""
    return (int.from_bytes(hashlib.sha256(exact_json.dumps(parts).encode()).digest()[:8]) >> 11) / 2**53
