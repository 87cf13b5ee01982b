"""Ways to compare texts that several parts of evalstore share."""

import difflib
import hashlib
import re
import unicodedata
from collections.abc import Callable, Iterable
from itertools import filterfalse, pairwise

# Most count at the very end, where they are the subject: "What is vitamin A?"
_FILLERS_ANYWHERE = {"please", "pls"}
_FILLERS = _FILLERS_ANYWHERE | {"a", "an", "the", "kindly", "just", "really", "actually", "basically", "simply", "um"}
_GREETINGS = {"hi", "hello", "hey"}
# Whatever is not listed here stays, so numbers, operators, brackets and combining marks all count.
_PUNCTUATION = '.,;:?!"`_…¡¿«»‹›“”„–—·。、「」『』،؛؟।'  # noqa: RUF001
_APOSTROPHES = "'‘’"  # noqa: RUF001
_FULL_WIDTH = re.compile("[\uff01-\uff5e]")

# Each starts with the mark itself, which lets the search skip quickly over plain words.
_MARK_THAT_COUNTS = re.compile(
    r"""
    [.,:!] (?:
        (?<=\d[.,:]) (?=\d)     # 1,200.50 or 12:30
        | (?<=\s\.) (?=\d)      # .5
        | (?<=\d!)              # a factorial
        | (?<=!) (?==)          # not equal
        | (?<=[\s(]!) (?=[\w(]) # negation
    )""",
    re.VERBOSE,
)
_DASH_OR_DOT_BETWEEN_NUMBERS = re.compile(r"(?<=\d)\s*([\u2013\u2014\u00b7])\s*(?=\d)")
_QUOTED_WORD = re.compile(r"[\"'`\u201c\u2018](\w+)[\"'`\u201d\u2019]")
_JOINING_HYPHEN = re.compile(r"-(?:(?<=[^\W\d]{2}-)(?=[^\W\d])|(?<=[^\W\d]-)(?=[^\W\d]{2}))")
_GAP_BETWEEN_NUMBERS = re.compile(r" (?=\d)(?<=\d )")
# What stands in for a mark that counts, while the other marks are removed.
_STAND_INS = {".": "\ue02e", ",": "\ue02c", ":": "\ue03a", "!": "\ue021"}
_SPACES = re.findall(r"\s", "".join(map(chr, range(0x3001))))
_UNSTABLE = "".join([*_FILLERS, *_GREETINGS, *_SPACES, *_STAND_INS.values(), _PUNCTUATION, _APOSTROPHES, "-*"])
_UNSTABLE_BYTES = bytes(set(_UNSTABLE.encode()))

# Chinese and Japanese have no spaces, so each of their characters counts as a word.
_WORD = re.compile(r"[^\W\u3040-\u9fff]+|\s+|.", re.DOTALL)
_MOST_COMPARISONS = 10**9
_FEW_CHANGES = 1000


def punctuation_remover(as_spaces: str, dropped: str) -> Callable[[str], str]:
    """What `str.translate` would do with these characters, but several times as quickly for Latin text."""
    table = str.maketrans(as_spaces, " " * len(as_spaces), dropped)
    spaced_bytes, dropped_bytes = as_spaces.encode("ascii", "ignore"), dropped.encode("ascii", "ignore")
    byte_table = bytes.maketrans(spaced_bytes, b" " * len(spaced_bytes))
    rarer = re.compile(f"[{''.join(mark for mark in as_spaces + dropped if not mark.isascii())}]")

    def remove(text: str) -> str:
        if not text.isascii() and rarer.search(text):
            return text.translate(table)
        encoded = text.encode(errors="surrogatepass")
        return encoded.translate(byte_table, dropped_bytes).decode(errors="surrogatepass")

    return remove


_without_punctuation = punctuation_remover(_PUNCTUATION, _APOSTROPHES)


def fingerprint(prompt: str) -> bytes:
    """Sixteen bytes, equal for prompts that differ only in case, spacing, punctuation or a filler word."""
    text = prompt.casefold()
    if not text.isascii():
        text = _normalized(text)
        text = _DASH_OR_DOT_BETWEEN_NUMBERS.sub(lambda mark: "*" if mark[1] == "\u00b7" else "-", text)
    text = _QUOTED_WORD.sub(lambda quoted: f" {quoted[1].upper()} " if quoted[1] in _FILLERS else quoted[0], text)
    text = _MARK_THAT_COUNTS.sub(lambda mark: _STAND_INS[mark[0]], text)
    words = _without_punctuation(_JOINING_HYPHEN.sub(" ", text)).split()
    kept = " ".join(_without_fillers(words) or words or text.split())
    normal = _GAP_BETWEEN_NUMBERS.sub("\t", kept).replace(" ", "")
    return hashlib.blake2b(normal.encode(), digest_size=16).digest()


def coarse_fingerprint(casefolded: str) -> bytes:
    """Equal for all prompts that have one fingerprint, and for some others. It is about ten times as quick to make.

    It is the text without any byte that `fingerprint` could drop, add or change.
    """
    return _normalized(casefolded).encode().translate(None, _UNSTABLE_BYTES)


def _normalized(text: str) -> str:
    """NFC, with full-width forms as ASCII. NFKC would do both, but would also make x² the same as x2."""
    if unicodedata.is_normalized("NFKC", text):
        return text
    return _FULL_WIDTH.sub(lambda wide: chr(ord(wide[0]) - 0xFEE0), unicodedata.normalize("NFC", text))


def _without_fillers(words: list[str]) -> list[str]:
    start = 1 if words and words[0] in _GREETINGS else 0
    last = [word for word in words[start:][-1:] if word not in _FILLERS_ANYWHERE]
    return [*filterfalse(_FILLERS.__contains__, words[start:-1]), *last]


def stretches(before: str, after: str) -> list[tuple[str, str]]:
    """Compare two texts word by word, and cut both into stretches that are alternately equal and different."""
    from rapidfuzz.distance import Levenshtein  # Slow to import, and the client needs only `near_miss`.

    old, new = _WORD.findall(before), _WORD.findall(after)
    is_large = len(old) * len(new) > _MOST_COMPARISONS
    if is_large and Levenshtein.distance(old, new, score_cutoff=_FEW_CHANGES) > _FEW_CHANGES:
        return [(before, after)]
    start, end = (0, 0), (len(old), len(new))
    cuts = [start]
    for step in Levenshtein.opcodes(old, new, score_hint=32):
        first, last = (step.src_start, step.dest_start), (step.src_end, step.dest_end)
        # A lone space does not part two changes, so that a reworded phrase reads as one.
        is_gap = first != start and last != end and old[step.src_start : step.src_end] == [" "]
        if step.tag == "equal" and not is_gap:
            cuts += [first, last]
    return [("".join(old[a:c]), "".join(new[b:d])) for (a, b), (c, d) in pairwise([*cuts, end]) if (a, b) != (c, d)]


def near_miss(word: str, known: Iterable[str], *, cutoff: float = 0.8) -> str | None:
    """The known word that this one is probably a misspelling of."""
    return next(iter(difflib.get_close_matches(word.casefold(), known, n=1, cutoff=cutoff)), None)
