"""A config's own folder. Nothing outside it is read or written, whatever a path or a link says."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

from evalstore.config.faults import Place

YAML_SUFFIXES = (".yaml", ".yml")
FILES_SUFFIX = ".files"
"""Ends the name of a folder of examples' files, in which no YAML is config."""


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._real = real(path)

    def holds(self, path: Path) -> bool:
        return real(path).is_relative_to(self._real)

    def file(self, beside: Path, reference: str, place: Place) -> Path:
        """The file that a reference names, relative to the folder `beside`."""
        # A config that was written on Windows means the same elsewhere.
        path = beside / reference.replace("\\", "/")
        try:
            if not self.holds(path):
                raise place.fault(f"{reference!r} leads out of the config's folder, {self._real}. Move it inside.")
            if not path.is_file():
                raise place.fault(f"{path} is not a file." if path.exists() else f"There is no file {path}.")
        except OSError as error:
            raise place.fault(f"{reference[:200]!r} cannot be read ({error.strerror}).") from None
        return path


def real(path: Path) -> Path:
    """As `Path.resolve`, which raises at a loop of links."""
    return Path(os.path.realpath(path))


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def yaml_files(top: Path) -> Iterator[Path]:
    """At any depth, a folder's own files before those below it. Hidden ones are left out."""

    def refuse(error: OSError) -> None:
        raise Place(Path(error.filename)).fault(f"The folder cannot be read ({error.strerror}).")

    for parent, folders, names in os.walk(top, onerror=refuse) if top.is_dir() else ():
        folders[:] = sorted(name for name in folders if name[0] != "." and not name.endswith(FILES_SUFFIX))
        for name in sorted(names):
            if name[0] != "." and name.lower().endswith(YAML_SUFFIXES):
                yield Path(parent, name)
