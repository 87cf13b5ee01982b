"""Finds a draft's quotation in a passage.

A model rarely copies layout, so case, spacing, hyphenation, the style of quotation marks and Markdown's emphasis
are ignored. Every word, number and other mark must match. The caller stores the passage's own words.
"""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from itertools import accumulate

# A shorter quotation, such as "the customer", proves nothing. Counted in bytes, so that Chinese needs fewer characters.
_LEAST_BYTES = 12
_IGNORED = "*_`\u00ad\u200b\ufeff"
_QUOTATION_MARKS = "\"'\u2018\u2019\u201c\u201d\u201e\u00ab\u00bb"
_DASHES = "-\u2010\u2011\u2012\u2013\u2014\u2212"
_EDGES = f"{_QUOTATION_MARKS}.,;:\u2026\u3002 \t\r\n"
# Before a number, a dash may be its sign.
_JOINING_DASH = re.compile(rf"[{_DASHES}](?!\s*\d)")
# Scripts from U+0900 on include those that put no spaces between words.
_INSIDE_A_WORD = re.compile(r"(?<=[^\W_\u0900-\uffff])[^\W_\u0900-\uffff]|(?<=\d)[.,]\d|(?<=\d[.,])\d")


class _Forms(dict[int, str]):
    def __missing__(self, code: int) -> str:
        character = chr(code)
        if character.isspace() or character in _IGNORED:
            form = ""
        elif character in _QUOTATION_MARKS:
            form = "'"
        else:
            form = "-" if character in _DASHES else unicodedata.normalize("NFD", character.casefold())
        self[code] = form
        return form


def searchable(text: str) -> str:
    return _JOINING_DASH.sub(" ", text).translate(_Forms())


def sought(quotation: str) -> str:
    """What to look for in a passage's searchable form."""
    return searchable(quotation.strip(_EDGES))


def span_of(quotation: str, passage: str) -> tuple[int, int] | None:
    """Where the passage has the quotation, from the start of a word to the end of one."""
    wanted = sought(quotation)
    if not wanted or (len(wanted.encode()) < _LEAST_BYTES and wanted != sought(passage)):
        return None
    forms = _Forms()
    pieces = [forms[ord(character)] for character in _JOINING_DASH.sub(" ", passage)]
    whole, ends = "".join(pieces), list(accumulate(map(len, pieces)))
    # First as it was given, so that a quotation keeps the full stop that the passage has too.
    for form in (searchable(quotation), wanted):
        found = -1
        while (found := whole.find(form, found + 1)) >= 0:
            start, end = bisect_right(ends, found), bisect_left(ends, found + len(form)) + 1
            if not (_INSIDE_A_WORD.match(passage, start) or _INSIDE_A_WORD.match(passage, end)):
                return start, end
    return None
