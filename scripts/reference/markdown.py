"""Markdown that a git host and the site both render in the same way."""

import re
from collections.abc import Iterable, Sequence

_CODE = re.compile(r"(`[^`]+`)")
# Help texts and docstrings write options and environment variables without backticks.
_BARE_NAME = re.compile(r"((?<![\w-])--[a-z][a-z-]*|\b[A-Z]+(?:_[A-Z]+)*_(?:[A-Z]+\b|\*))")


def prose(text: str | None) -> str:
    """A docstring or a help text, with a paragraph on each line. Outside backticks, nothing in it is markup."""
    marked = "".join(_BARE_NAME.sub(r"`\1`", part) if part[:1] != "`" else part for part in _CODE.split(text or ""))
    escaped = "".join(_escaped(part) if part[:1] != "`" else part for part in _CODE.split(marked))
    return "\n\n".join(" ".join(paragraph.split()) for paragraph in re.split(r"\n\s*\n", escaped.strip()))


def _escaped(text: str) -> str:
    return re.sub(r"[*\[\]]", r"\\\g<0>", text).replace("<", "&lt;").replace("|", "&#124;")


def table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Nothing if there are no rows. A column that is empty in every row is left out."""
    body = [[" ".join(cell.split()) for cell in row] for row in rows]
    used = [place for place in range(len(heading)) if any(row[place] for row in body)]
    lines = [heading, ["---"] * len(heading), *body] if body else []
    return "\n".join(f"| {' | '.join(line[place] for place in used)} |" for line in lines)


def listing(language: str, lines: Iterable[str]) -> str:
    return "\n".join([f"```{language}", *lines, "```"])


def link(heading: str, page: str = "", text: str | None = None) -> str:
    anchor = re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")
    return f"[{text or heading}]({page}#{anchor})"


def series(items: Iterable[str], last: str = "or") -> str:
    *others, final = items
    return f"{', '.join(others)} {last} {final}" if others else final


def code(value: object) -> str:
    return f"`{value}`"


def title_of(name: str) -> str:
    """`deadLetters` and `DeadLetters` become `Dead letters`."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).capitalize()
