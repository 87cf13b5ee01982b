"""Runs in a process of its own: reads the text of documents, and cuts it into passages.

It imports no server library, so that the process starts quickly.
"""

import io
import logging
import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from evalstore._internal.text_files import TextCheck, decode
from evalstore.errors import Invalid, TooLarge
from evalstore.models.base import is_blank
from evalstore_api.generations.evidence import searchable
from evalstore_runtime.subprocesses import Parent

LINE_END = re.compile(r"\r\n?|\n")

# About 500 tokens, which leaves room for the rest of the request and the reply in a small model's context.
_LONGEST_PASSAGE = 2000
# Where to cut, best first: before a heading, and after a paragraph, a sentence, a line or a word.
_CUTS = [
    re.compile(pattern)
    for pattern in (
        r"[\r\n](?=#{1,6} )",
        r"\n[ \t\r]*\n|\r\r",
        r"[.!?][\"')]?\s|[\u3002\uff01\uff1f]",
        r"[\r\n]",
        r"\s",
    )
]
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_MOST_PAGES_NAMED = 10


class Passage(NamedTuple):
    page: int | None
    first_line: int
    last_line: int
    text: str
    searchable: str


class Document(NamedTuple):
    filename: str
    passages: list[Passage]
    warning: str | None


def sources_too_large(max_bytes: int, what: str = "The sources have") -> TooLarge:
    return TooLarge(
        f"{what} more than {max_bytes:,} bytes in all. "
        "Send fewer or smaller documents, or raise EVAL_GENERATION_SOURCE_MAX_BYTES."
    )


def read_documents(_: Parent, files: Sequence[tuple[str, bytes]], max_bytes: int) -> list[Document]:
    documents, room = [], max_bytes
    for filename, content in files:
        passages: list[Passage] = []
        blank_pages = []
        for page, text in _texts_of(filename, content):
            # A PDF is compressed, so its text can be larger than its file.
            if (room := room - len(text.encode())) < 0:
                raise sources_too_large(max_bytes, "The text of the sources has")
            if page and is_blank(text):
                blank_pages.append(page)
            passages += passages_of(text, page)
        if not passages:
            advice = " It may be a scan. Run it through OCR, such as ocrmypdf, first." if blank_pages else ""
            raise Invalid(f"The source {filename!r} has no text.{advice}")
        documents.append(Document(filename, passages, _warning_of(filename, blank_pages)))
    return documents


def passages_of(text: str, page: int | None = None) -> Iterator[Passage]:
    """Passages of about equal length, which between them have all of the text but the space around each."""
    start, line = 0, 1
    while start < len(text):
        end = _next_cut(text, start)
        piece = text[start:end]
        if kept := piece.strip():
            first_line = line + len(LINE_END.findall(piece, 0, piece.index(kept[0])))
            yield Passage(page, first_line, first_line + len(LINE_END.findall(kept)), kept, searchable(kept))
        line += len(LINE_END.findall(piece))
        start = end


def _next_cut(text: str, start: int) -> int:
    left = len(text) - start
    if left <= _LONGEST_PASSAGE:
        return len(text)
    length = left // math.ceil(left / _LONGEST_PASSAGE)
    cut = start + length
    for pattern in _CUTS:
        if cuts := [match.end() for match in pattern.finditer(text, start + length // 2, start + _LONGEST_PASSAGE)]:
            cut = min(cuts, key=lambda place: abs(place - start - length))
            break
    # The two characters of a Windows line end count as one line only while they are together.
    return cut + (text[cut - 1 : cut + 1] == "\r\n")


def _texts_of(filename: str, content: bytes) -> Iterator[tuple[int | None, str]]:
    """The text of each page of a PDF, with its number, or else the whole text."""
    if content.startswith(b"%PDF-") or (filename.lower().endswith(".pdf") and b"%PDF-" in content[:1024]):
        yield from enumerate(_pages_of(filename, content), 1)
        return
    check = TextCheck()
    check.feed(content, final=True)
    if check.fault:
        raise Invalid(
            f"The source {filename!r} is neither a PDF nor UTF-8 text: {check.fault}. Save it as one of those."
        )
    yield None, decode(content)


def _pages_of(filename: str, content: bytes) -> Iterator[str]:
    import pypdf  # Slow to import, and most sources are not PDFs.

    # Its warnings quote the document.
    logging.getLogger("pypdf").setLevel(logging.CRITICAL + 1)
    try:
        for page in pypdf.PdfReader(io.BytesIO(content)).pages:
            yield _UNSTORABLE.sub("\ufffd", page.extract_text())
    except pypdf.errors.FileNotDecryptedError:
        raise Invalid(f"The source {filename!r} is an encrypted PDF. Save a copy without its password.") from None
    except MemoryError:
        raise
    except Exception:  # pypdf raises built-in errors too for a damaged file.
        raise Invalid(
            f"The source {filename!r} is a PDF that is damaged, or that cannot be read. Save it again, or as text."
        ) from None


def _warning_of(filename: str, blank_pages: list[int]) -> str | None:
    if not blank_pages:
        return None
    named = ", ".join(map(str, blank_pages[:_MOST_PAGES_NAMED]))
    more = f" and {len(blank_pages) - _MOST_PAGES_NAMED:,} more" if len(blank_pages) > _MOST_PAGES_NAMED else ""
    return f"These pages of {filename!r} have no text, and may be scans: {named}{more}."
