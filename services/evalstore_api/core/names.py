"""Refusing a name that a person could not tell from one that exists.

Stored names may already look alike, so no unique index can say this. A lock keeps two such names from
being added at once.
"""

import unicodedata
from functools import cache

import regex
from confusable_homoglyphs.utils import load

from evalstore.errors import NameTaken
from evalstore_api.core.database import Connection

_INVISIBLE = regex.compile(r"[[\p{Default_Ignorable_Code_Point}\p{Cc}\p{Cf}]--\s]", regex.VERSION1)
_PLAIN = "^[!-~]+( [!-~]+)*$"


def visible(name: str) -> str:
    """The name as a page shows it: in one normal form, with single spaces and without invisible characters."""
    shown = _INVISIBLE.sub("", name).replace("\N{BRAILLE PATTERN BLANK}", " ")
    return " ".join(unicodedata.normalize("NFKC", shown).split())


def skeleton(name: str) -> str:
    """The same for all names that Unicode's Technical Standard 39 calls confusable."""
    return unicodedata.normalize("NFD", unicodedata.normalize("NFD", visible(name)).translate(_prototypes()))


def look_alike(one: str, other: str) -> bool:
    """Case tells names apart, and so does any ASCII character: `v1` is not `vl`."""
    one, other = visible(one), visible(other)
    return one == other or (not (one + other).isascii() and skeleton(one) == skeleton(other))


async def claim(tx: Connection, kind: str, name: str, rivals: str, *parameters: object, scope: object = None) -> None:
    """Refuse `name` if it is, or looks like, one of the names that the query `rivals` selects.

    Until `tx` ends, nobody can claim a name like it for the same `kind` of thing in the same `scope`.
    """
    await tx.execute("select pg_advisory_xact_lock(hashtextextended($1, 0))", f"{kind} {scope} {skeleton(name)}")
    # Two plain names look alike only if they are equal, so nearly all rows can stay in the database.
    shown, last = visible(name), f"${len(parameters) + 1}"
    rows = await tx.fetch(
        f"select name from ({rivals}) rivals where {last}::text is null or name = {last} or name !~ '{_PLAIN}'",
        *parameters,
        shown if shown.isascii() else None,
    )
    taken = [row["name"] for row in rows if look_alike(name, row["name"])]
    if name in taken:
        raise NameTaken(f"{kind.capitalize()} named {name!r} already exists. Choose another name.")
    if taken:
        raise NameTaken(
            f"{kind.capitalize()} named {min(taken)!r} already exists, and {name!a} differs from it only in spaces, "
            "invisible characters or letters that look alike. Choose another name."
        )


@cache
def _prototypes() -> dict[int, str]:
    """Each confusable character, with the text that stands for its group.

    The library lists each pair both ways round, so a group's prototype is the one that lists all the others.
    """
    # It wraps right-to-left characters in direction marks.
    alike = {
        text.strip("\N{LEFT-TO-RIGHT MARK}"): [each["c"].strip("\N{LEFT-TO-RIGHT MARK}") for each in others]
        for text, others in load("confusables.json").items()
    }

    def rank(text: str) -> tuple[int, int, str]:
        return -len(alike.get(text, ())), -len(text), text

    return {ord(text): min([text, *others], key=rank) for text, others in alike.items() if len(text) == 1}
