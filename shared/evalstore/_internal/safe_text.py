"""Stored text may hold anything. What would steer a terminal, or hide from a reader, is shown as an escape."""

import re

# Invisible characters, line separators, bidirectional controls, lone surrogates and tag characters.
_HIDDEN = "\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060\u2066-\u2069\ud800-\udfff\ufeff\U000e0000-\U000e007f"
_IN_A_LINE = re.compile(f"[\x00-\x1f{_HIDDEN}]")
_IN_A_BLOCK = re.compile(f"[\x00-\x08\x0b-\x1f{_HIDDEN}]")
_IN_JSON = re.compile(f"[{_HIDDEN}]")


def one_line(text: str) -> str:
    return _IN_A_LINE.sub(_escape, text)


def block(text: str) -> str:
    """Keeps line feeds and tabs."""
    return _IN_A_BLOCK.sub(_escape, text)


def excerpt(text: str, length: int) -> str:
    """The start of the text, with each run of spaces and line ends as one space."""
    start = one_line(re.sub(r"[ \t\r\n]+", " ", text[: 8 * length]).strip(" "))
    return start if len(start) <= length and len(text) <= 8 * length else f"{start[: length - 1].rstrip()}…"


def json_text(document: str) -> str:
    """The same JSON value."""
    return _IN_JSON.sub(_json_escape, document)


def _escape(match: re.Match[str]) -> str:
    return match[0].encode("unicode_escape").decode()


def _json_escape(match: re.Match[str]) -> str:
    units = match[0].encode("utf-16-be", "surrogatepass").hex(" ", 2)
    return "".join(f"\\u{unit}" for unit in units.split())
