"""Finds the pairs of prompts that differ in a few words and ask the same thing."""

from collections.abc import Iterable
from enum import Enum, auto
from typing import NamedTuple

from rapidfuzz.distance import OSA, Indel, Levenshtein

from evalstore._internal.extras import needs_extra
from evalstore.checks._words import Positions, codes_of, is_decisive

with needs_extra("check"):
    import numpy as np
    from numpy.typing import NDArray

_BANDS = 16
# A batch's arrays should fit in the processor's cache.
_BATCH_CHARACTERS = 200_000
_BATCH_MEMORY_BYTES = 40 * _BATCH_CHARACTERS
# So many prompts with one sum are a template's, and larger groups are not compared at all.
_CROWD, _LARGEST_COMPARED = 4, 8
_CROWDED_BANDS_OF_A_TEMPLATE = 3
_MOST_PAIRS_PER_PROMPT = 3
_SIGNATURE = np.dtype([("bands", np.uint32, _BANDS), ("block", np.uint32), ("sketch", np.uint64)])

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


class Neighbours:
    """Finds the pairs of prompts that may differ in only a few words, without comparing every pair.

    Each band sums the hashes of those words of a prompt that belong to a fixed quarter of the vocabulary. Two prompts
    get the same sum if none of the words in which they differ is in that quarter. That chance does not depend on the
    words that they share, so a long template brings no two prompts closer, as it would under MinHash.
    """

    def __init__(self) -> None:
        self._signatures = bytearray()
        # Once glibc has freed a block this large, it keeps each batch's memory for the next, and saves its page faults.
        bytes(_BATCH_MEMORY_BYTES)
        self._start_batch()

    def add(self, casefolded_prompt: str, surroundings: int) -> None:
        """Prompts are neighbours only if they have the same surroundings and the same decisive words."""
        self._prompts.append(casefolded_prompt)
        self._surroundings.append(surroundings)
        self._characters += len(casefolded_prompt) + 1
        if self._characters > _BATCH_CHARACTERS:
            self._sign_batch()

    def pairs(self, among: Positions) -> list[Pair]:
        self._sign_batch()
        signatures = np.frombuffer(self._signatures, _SIGNATURE)
        blocks, sketches = signatures["block"][among].astype(np.uint64), signatures["sketch"][among]
        crowded_bands = np.zeros(len(among), np.uint8)
        found = np.empty(0, np.intp)
        for band in range(_BANDS):
            sums = signatures["bands"][among, band]
            shared, sizes = _repeated(sums)
            crowded_bands[shared] += sizes >= _CROWD
            found = np.union1d(found, _close_pairs(shared, blocks[shared] << np.uint64(32) | sums[shared], sketches))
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
        self._prompts: list[str] = []
        self._surroundings: list[int] = []
        self._characters = 0

    def _sign_batch(self) -> None:
        if not self._prompts:
            return
        codes, starts = codes_of(self._prompts)
        # A prompt's surroundings count as one more decisive word, which comes first.
        codes = np.insert(codes, starts, np.array(self._surroundings, np.uint64) | np.uint64(1))
        starts += np.arange(len(starts))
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
        neighbours.add(prompt.casefold(), surroundings=0)
    return neighbours.sketches()


def _mix(codes: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Makes every bit depend on all the others."""
    for _ in range(2):
        codes = (codes ^ codes >> np.uint64(29)) * np.uint64(0x9E3779B97F4A7C15)
    return codes ^ codes >> np.uint64(32)


def _repeated(sums: NDArray[np.uint32]) -> tuple[Positions, Positions]:
    """The positions of the sums that occur more than once, by sum and then by position, and how often each occurs."""
    # With the positions packed in, a plain sort does the work of `argsort` several times as quickly.
    packed = np.sort(sums.astype(np.uint64) << np.uint64(32) | np.arange(len(sums), dtype=np.uint64))
    sizes = _run_lengths(packed >> np.uint64(32))
    return packed[sizes > 1].astype(np.uint32).astype(np.intp), sizes[sizes > 1]


def _run_lengths(ordered: NDArray[np.uint64]) -> Positions:
    """For each key of a sorted array, how often it occurs."""
    lengths = np.diff(np.flatnonzero(ordered[1:] != ordered[:-1]), prepend=-1, append=len(ordered) - 1)
    return np.repeat(lengths, lengths)


def _close_pairs(positions: Positions, keys: NDArray[np.uint64], sketches: NDArray[np.uint64]) -> Positions:
    """The pairs of these positions that share a key with few others and have close sketches, each as one number."""
    order = np.argsort(keys, kind="stable")
    sizes = _run_lengths(keys[order])
    order = order[(sizes > 1) & (sizes <= _LARGEST_COMPARED)]
    positions, keys = positions[order], keys[order]
    pairs = []
    for gap in range(1, _LARGEST_COMPARED):
        has_one_key = keys[:-gap] == keys[gap:]
        first, second = positions[:-gap][has_one_key], positions[gap:][has_one_key]
        is_close = np.bitwise_count(sketches[first] ^ sketches[second]) <= MOST_WORDS_CHANGED
        pairs.append((first * len(sketches) + second)[is_close])
    return np.concatenate(pairs)


class WordChange(Enum):
    """How two prompts that differ in a few words differ. Only MEANING rules out that they ask the same thing."""

    TYPOS = auto()
    ADDED_WORDS = auto()
    OTHER_WORDS = auto()
    MEANING = auto()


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
    if not edits or any(is_decisive(word) for old, new in edits for word in (*old, *new)):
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
