"""Tells text from other bytes, a chunk at a time."""

import webencodings

# The control characters that no text file uses. Tabs, line ends, bell, backspace and escape are text.
_BINARY_CONTROLS = [chr(code) for code in (*range(0x07), *range(0x0E, 0x1A), *range(0x1C, 0x20))]


class TextCheck:
    """Text is UTF-8, or what its byte-order mark says. `fault` is None while the bytes are text."""

    def __init__(self) -> None:
        self._decoder = webencodings.IncrementalDecoder("utf-8", errors="strict")
        self._at_start = True
        self.fault: str | None = None

    def feed(self, chunk: bytes, *, final: bool = False) -> None:
        if self.fault:
            return
        try:
            text = self._decoder.decode(chunk, final)
        except UnicodeDecodeError:
            self.fault = "its bytes are not UTF-8"
            return
        # A PDF may consist of printable characters alone.
        if self._at_start and text.startswith("%PDF-"):
            self.fault = "it is a PDF"
        elif any(control in text for control in _BINARY_CONTROLS):
            self.fault = "it holds binary control characters"
        self._at_start = self._at_start and not text


def decode(content: bytes) -> str:
    """The text of bytes that pass the check."""
    text: str = webencodings.decode(content, "utf-8", errors="strict")[0]
    return text


def as_text(content: bytes) -> str | None:
    """None if the bytes are not text."""
    check = TextCheck()
    check.feed(content, final=True)
    return None if check.fault else decode(content)
