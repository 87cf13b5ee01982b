"""A child's log file, and the line in it that best explains a failure."""

import re
from pathlib import Path
from typing import BinaryIO

from evalstore_local.private_files import open_private

ROTATE_AT_BYTES = 20_000_000
TAIL_BYTES = 64_000

# The servers go on logging their shutdown after they have named the cause.
CAUSE = re.compile(r"(?:FATAL:|PANIC:|initdb: error:|^Error:|^ERROR:|^Error during startup:)\s*(\S.*)")
IGNORED_SETTING = re.compile(r"\w+ is not a setting, and is ignored\. Did you mean \w+\?")


class Log:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._run_begins = 0

    def open_for_run(self) -> BinaryIO:
        if self.path.exists() and self.path.stat().st_size > ROTATE_AT_BYTES:
            self.path.replace(self.path.with_suffix(".log.1"))
        file = open(self.path, "ab", opener=open_private)  # noqa: SIM115 (the caller closes it)
        self._run_begins = file.tell()
        return file

    def last_words(self) -> str:
        """What the latest run said about its end."""
        return telling_line(self._tail())

    def ignored_settings(self) -> list[str]:
        return IGNORED_SETTING.findall(self._tail().decode(errors="replace"))

    def _tail(self) -> bytes:
        try:
            with self.path.open("rb") as file:
                file.seek(max(self._run_begins, self.path.stat().st_size - TAIL_BYTES))
                return file.read()
        except FileNotFoundError:
            return b""


def telling_line(output: bytes) -> str:
    """The last line that names a cause, or else the last line."""
    lines = [line.strip() for line in output.decode(errors="replace").splitlines() if line.strip()]
    causes = [match[1] for line in lines if (match := CAUSE.search(line))]
    return (causes or lines or [""])[-1][:500].rstrip(".")
