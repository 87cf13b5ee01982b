"""Cuts prompts into words: one prompt into its words, or many at once into their words' hashes."""

import re
import string
import zlib

from evalstore._internal.extras import needs_extra
from evalstore._internal.text import punctuation_remover

with needs_extra("check"):
    import numpy as np
    from numpy.typing import NDArray

Positions = NDArray[np.intp]

_OPERATORS = "+*/=<>%^&|~()[]{}$€£\\"
_PUNCTUATION = "".join(set(string.punctuation) - set(_OPERATORS + "-'")) + "…¡¿«»“”„·。、，？！：；"  # noqa: RUF001
_APOSTROPHES = "'’"  # noqa: RUF001
# Chinese and Japanese put no spaces between words, so each of their characters stands for one.
_FIRST_CJK, _LAST_CJK = "\u3040", "\u9fff"
_DECISIVE = frozenset(
    """
    not no never none neither nor without except cannot cant dont doesnt didnt isnt arent wasnt werent wont
    shouldnt couldnt wouldnt true false or more less most least before after first last
    zero one two three four five six seven eight nine ten eleven twelve twenty hundred thousand million half twice
    """.split()  # noqa: SIM905
) | {*_OPERATORS, *"-不没无非一二三四五六七八九十百千万"}

_without_punctuation = punctuation_remover(_PUNCTUATION, _APOSTROPHES)
_STANDS_ALONE = re.compile(f"([{re.escape(_OPERATORS)}{_FIRST_CJK}-{_LAST_CJK}])")
_ANY_DIGIT = re.compile(r"\d")


def words_of(prompt: str) -> list[str]:
    return " ".join(_STANDS_ALONE.split(_without_punctuation(prompt.casefold()))).split()


def is_decisive(word: str) -> bool:
    """A number, an operator or a negation: to change it is to ask something else."""
    return word in _DECISIVE or _ANY_DIGIT.search(word) is not None


# The kinds of character. Only those from _LETTER up join into longer words.
_SPACE, _ALONE, _LETTER, _DIGIT = range(4)


def _kinds_by_code_point() -> NDArray[np.uint8]:
    """Unicode's first two planes. All characters after them are letters."""
    characters = np.arange(0x20000, dtype=np.uint32).view("U1")
    kinds = np.full(len(characters), _LETTER, np.uint8)
    kinds[np.strings.isdecimal(characters)] = _DIGIT
    kinds[np.strings.isspace(characters)] = kinds[list(map(ord, _PUNCTUATION))] = _SPACE
    kinds[ord(_FIRST_CJK) : ord(_LAST_CJK) + 1] = kinds[list(map(ord, _OPERATORS))] = _ALONE
    return kinds


_KINDS = _kinds_by_code_point()
_DECISIVE_HASHES = np.array([zlib.crc32(word.encode()) for word in _DECISIVE], np.uint32)
_COULD_BE_DECISIVE = np.isin(np.arange(2**16), _DECISIVE_HASHES.astype(np.uint16))

# A CRC is the XOR of a term for each byte, which depends only on the byte and on how many follow it.
_LONGEST_TABULATED = 64
_CRC_TERMS = np.array(
    [
        zlib.crc32(bytes([byte]) + following) ^ zlib.crc32(following)
        for following in map(bytes, range(_LONGEST_TABULATED))
        for byte in range(256)
    ],
    np.uint32,
)


def codes_of(casefolded_prompts: list[str]) -> tuple[NDArray[np.uint64], Positions]:
    """A code for each of the prompts' `words_of`, and the position of each prompt's first.

    A code is the word's CRC-32, and then a bit for `is_decisive`. To make a string of each word would take several
    times as long.
    """
    prompts = casefolded_prompts
    for apostrophe in _APOSTROPHES:
        prompts = [prompt.replace(apostrophe, "") for prompt in prompts]
    text = " ".join(["", *prompts, ""])
    kinds = _KINDS.take(np.frombuffer(text.encode("utf-32-le"), "<u4"), mode="clip")
    is_cut = np.minimum(kinds[:-1], kinds[1:]) < _LETTER
    starts = np.flatnonzero(is_cut & (kinds[1:] != _SPACE)) + 1
    ends = np.flatnonzero(is_cut & (kinds[:-1] != _SPACE)) + 1
    hashes = _crc32s(text, starts, ends)

    decisive = _COULD_BE_DECISIVE.take(hashes.astype(np.uint16))
    decisive[decisive] = np.isin(hashes[decisive], _DECISIVE_HASHES)
    decisive[np.searchsorted(ends, np.flatnonzero(kinds == _DIGIT), side="right")] = True

    prompt_starts = np.cumsum([1, *(len(prompt) + 1 for prompt in prompts[:-1])])
    return hashes.astype(np.uint64) << np.uint64(1) | decisive, np.searchsorted(starts, prompt_starts)


def _crc32s(text: str, starts: Positions, ends: Positions) -> NDArray[np.uint32]:
    """`zlib.crc32` of the UTF-8 of each of these slices, which are in order and end before the text does."""
    data = np.frombuffer(text.encode(), np.uint8)
    if not text.isascii():
        first_bytes = np.flatnonzero(data & 0b1100_0000 != 0b1000_0000)
        starts, ends = first_bytes.take(starts), first_bytes.take(ends)
    # How many bytes follow each in its slice. Sixteen bits are quicker, and their overflow cancels out.
    next_ends = np.repeat(ends.astype(np.uint16), np.diff(ends, prepend=0))
    following = np.subtract(next_ends, np.arange(1, len(next_ends) + 1, dtype=np.uint16))
    terms: NDArray[np.uint32] = _CRC_TERMS.take((following & (_LONGEST_TABULATED - 1)) << 8 | data[: len(following)])
    running = np.zeros(len(terms) + 1, np.uint32)
    np.bitwise_xor.accumulate(terms, out=running[1:])
    crcs = running.take(starts) ^ running.take(ends)
    for long in np.flatnonzero(ends - starts > _LONGEST_TABULATED):
        crcs[long] = zlib.crc32(data[starts[long] : ends[long]].data)
    return crcs
