"""Finds the pairs of prompts that differ in a few words and ask the same thing."""

import re
import string
import zlib
from array import array
from collections.abc import Iterable
from enum import Enum, auto
from typing import NamedTuple

from rapidfuzz.distance import OSA, Indel, Levenshtein

from evalstore._internal.extras import needs_extra
from evalstore._internal.text import punctuation_remover

with needs_extra("check"):
    import numpy as np
    from numpy.typing import NDArray

Positions = NDArray[np.intp]

_BANDS = 16
_BATCH_WORDS = 200_000
# So many prompts with one sum are a template's, and larger groups are not compared at all.
_CROWD, _LARGEST_COMPARED = 4, 8
_CROWDED_BANDS_OF_A_TEMPLATE = 3
_MOST_PAIRS_PER_PROMPT = 3
_SIGNATURE = np.dtype([("bands", np.uint32, _BANDS), ("block", np.uint32), ("sketch", np.uint64)])

_OPERATORS = "+*/=<>%^&|~()[]{}$€£\\"
_PUNCTUATION = "".join(set(string.punctuation) - set(_OPERATORS + "-'")) + "…¡¿«»“”„·。、，？！：；"  # noqa: RUF001
_without_punctuation = punctuation_remover(_PUNCTUATION, "'’")  # noqa: RUF001
# Chinese and Japanese put no spaces between words, so each of their characters stands for one.
_STANDS_ALONE = re.compile(f"([{re.escape(_OPERATORS)}\u3040-\u9fff])")
_DIGIT = re.compile(r"\d")
_DECISIVE = frozenset(
    """
    not no never none neither nor without except cannot cant dont doesnt didnt isnt arent wasnt werent wont
    shouldnt couldnt wouldnt true false or more less most least before after first last
    zero one two three four five six seven eight nine ten eleven twelve twenty hundred thousand million half twice
    """.split()  # noqa: SIM905
) | {*_OPERATORS, *"-不没无非一二三四五六七八九十百千万"}

MOST_WORDS_CHANGED = 6
"""Counting those removed and those added."""
_LARGEST_SHARE_CHANGED = 0.15
_SHORTEST_MISTYPED = 5
_MOST_STRAY_CHARACTERS = 2
_NEGATING_PREFIXES = ("a", "un", "in", "im", "ir", "il")


class Pair(NamedTuple):
    first: int
    second: int
    is_templated: bool
    """Whether few words set one of them apart from many other prompts, so that each of those words matters."""


class Sketch(NamedTuple):
    """Near duplicates have the same block, and differ in at most `MOST_WORDS_CHANGED` bits. Both are signed."""

    block: int
    bits: int


class _Codes(dict[str, int]):
    """A word's hash, whose lowest bit says whether it is decisive."""

    def __missing__(self, word: str) -> int:
        code = self[word] = zlib.crc32(word.encode()) << 1 | _is_decisive(word)
        return code


class Neighbours:
    """Finds the pairs of prompts that may differ in only a few words, without comparing every pair.

    Each band sums the hashes of those words of a prompt that belong to a fixed quarter of the vocabulary. Two prompts
    get the same sum if none of the words in which they differ is in that quarter. That chance does not depend on the
    words that they share, so a long template brings no two prompts closer, as it would under MinHash.
    """

    def __init__(self) -> None:
        self._signatures = bytearray()
        self._start_batch()

    def add(self, words: list[str], surroundings: int) -> None:
        """Prompts are neighbours only if they have the same surroundings and the same decisive words."""
        self._starts.append(len(self._words))
        self._words.append(surroundings | 1)
        self._words.fromlist(list(map(self._codes.__getitem__, words)))
        if len(self._words) > _BATCH_WORDS:
            self._sign_batch()

    def pairs(self, among: Positions) -> list[Pair]:
        self._sign_batch()
        signatures = np.frombuffer(self._signatures, _SIGNATURE)
        blocks, sketches = signatures["block"][among].astype(np.uint64), signatures["sketch"][among]
        crowded_bands = np.zeros(len(among), np.uint8)
        found = np.empty(0, np.intp)
        for band in range(_BANDS):
            sums = signatures["bands"][among, band]
            crowded_bands += _sizes(sums) >= _CROWD
            found = np.union1d(found, _close_pairs(blocks << np.uint64(32) | sums, sketches))
        first, second = np.divmod(found, max(len(among), 1))
        closest = np.argsort(np.bitwise_count(sketches[first] ^ sketches[second]), kind="stable")
        kept = closest[: _MOST_PAIRS_PER_PROMPT * len(among)]
        first, second = first[kept], second[kept]
        is_templated = np.maximum(crowded_bands[first], crowded_bands[second]) >= _CROWDED_BANDS_OF_A_TEMPLATE
        return list(map(Pair, among[first].tolist(), among[second].tolist(), is_templated.tolist()))

    def sketches(self) -> list[Sketch]:
        self._sign_batch()
        signatures = np.frombuffer(self._signatures, _SIGNATURE)
        blocks, bits = signatures["block"].astype(np.int32), signatures["sketch"].astype(np.int64)
        return list(map(Sketch, blocks.tolist(), bits.tolist()))

    def _start_batch(self) -> None:
        self._codes, self._words, self._starts = _Codes(), array("Q"), array("q")

    def _sign_batch(self) -> None:
        if not self._starts:
            return
        codes, starts = np.frombuffer(self._words, np.uint64), np.frombuffer(self._starts, np.int64)
        mixed, decisive = _mix(codes), (codes & np.uint64(1)).astype(np.uint32)
        hashes, choices = (mixed >> np.uint64(32)).astype(np.uint32), mixed.astype(np.uint32)
        signatures = np.empty(len(starts), _SIGNATURE)
        signatures["block"] = np.add.reduceat(hashes * decisive, starts, dtype=np.uint32)
        # Each word flips one bit, so two sketches differ in no more bits than their prompts do in words.
        signatures["sketch"] = np.bitwise_xor.reduceat(np.uint64(1) << (mixed >> np.uint64(58)), starts)
        hashes *= 1 - decisive
        for band in range(_BANDS):
            is_in_quarter = (choices & np.uint32(3 << 2 * band)) == 0
            signatures["bands"][:, band] = np.add.reduceat(hashes * is_in_quarter, starts, dtype=np.uint32)
        self._signatures += signatures.tobytes()
        self._start_batch()


def sketches_of(prompts: Iterable[str]) -> list[Sketch]:
    """For an index that finds the few prompts that a new one need be compared with."""
    neighbours = Neighbours()
    for prompt in prompts:
        neighbours.add(words_of(prompt), surroundings=0)
    return neighbours.sketches()


def _mix(codes: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Makes every bit depend on all the others."""
    for _ in range(2):
        codes = (codes ^ codes >> np.uint64(29)) * np.uint64(0x9E3779B97F4A7C15)
    return codes ^ codes >> np.uint64(32)


def _sizes(keys: NDArray[np.uint32] | NDArray[np.uint64]) -> Positions:
    """For each key, how often it occurs."""
    _, places, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return counts[places]


def _close_pairs(keys: NDArray[np.uint64], sketches: NDArray[np.uint64]) -> Positions:
    """The pairs that share a key with few others and whose sketches are close, each packed into one number."""
    sizes = _sizes(keys)
    members = np.flatnonzero((sizes > 1) & (sizes <= _LARGEST_COMPARED))
    members = members[np.argsort(keys[members], kind="stable")]
    pairs = []
    for gap in range(1, _LARGEST_COMPARED):
        first, second = members[:-gap], members[gap:]
        is_close = np.bitwise_count(sketches[first] ^ sketches[second]) <= MOST_WORDS_CHANGED
        pairs.append((first * len(keys) + second)[is_close & (keys[first] == keys[second])])
    return np.concatenate(pairs)


class WordChange(Enum):
    """How two prompts that differ in a few words differ. Only MEANING rules out that they ask the same thing."""

    TYPOS = auto()
    ADDED_WORDS = auto()
    OTHER_WORDS = auto()
    MEANING = auto()


def words_of(prompt: str) -> list[str]:
    return " ".join(_STANDS_ALONE.split(_without_punctuation(prompt.casefold()))).split()


def _is_decisive(word: str) -> bool:
    """A number, an operator or a negation: to change it is to ask something else."""
    return word in _DECISIVE or _DIGIT.search(word) is not None


def nearly_contain(first: str, second: str) -> bool:
    """Whether one is the other with characters added, but for a typo or two."""
    first, second = first.casefold(), second.casefold()
    most = abs(len(first) - len(second)) + 2 * _MOST_STRAY_CHARACTERS
    return Indel.distance(first, second, score_cutoff=most) <= most


def difference(first: list[str], second: list[str]) -> WordChange:
    if Levenshtein.distance(first, second, score_cutoff=MOST_WORDS_CHANGED) > MOST_WORDS_CHANGED:
        return WordChange.MEANING
    edits = [
        (first[edit.src_start : edit.src_end], second[edit.dest_start : edit.dest_end])
        for edit in Levenshtein.opcodes(first, second, score_hint=MOST_WORDS_CHANGED)
        if edit.tag != "equal"
    ]
    # With no edit, they differ only in a mark that their fingerprints found to count, as in 1.5 and 1:5.
    if not edits or any(_is_decisive(word) for old, new in edits for word in (*old, *new)):
        return WordChange.MEANING
    rest = [(old, new) for old, new in edits if not _are_typos(old, new)]
    removed = [word for old, _ in rest for word in old]
    added = [word for _, new in rest for word in new]
    if not rest:
        return WordChange.TYPOS
    is_few = len(removed + added) <= min(MOST_WORDS_CHANGED, _LARGEST_SHARE_CHANGED * (len(first) + len(second)))
    if not is_few or set(removed) & set(added) or any(_is_negation(*edit) for edit in rest):
        return WordChange.MEANING
    return WordChange.OTHER_WORDS if removed and added else WordChange.ADDED_WORDS


def _are_typos(old: list[str], new: list[str]) -> bool:
    """Joined up, so that a space too many or too few is one typo."""
    return _is_typo("".join(old), "".join(new)) or (len(old) == len(new) and all(map(_is_typo, old, new)))


def _is_typo(old: str, new: str) -> bool:
    is_telling = max(len(old), len(new)) >= _SHORTEST_MISTYPED or sorted(old) == sorted(new)
    return is_telling and OSA.distance(old, new, score_cutoff=1) <= 1 and not _is_negation([old], [new])


def _is_negation(old: list[str], new: list[str]) -> bool:
    shorter, longer = sorted(("".join(old), "".join(new)), key=len)
    return bool(shorter) and any(longer == prefix + shorter for prefix in _NEGATING_PREFIXES)
