"""The folder that a pull writes to. It replaces and removes only what an earlier pull wrote and nobody has edited."""

import filecmp
import os
from contextlib import suppress
from pathlib import Path

import msgspec

from evalstore.config.faults import Place
from evalstore.config.folder import Folder, real, sha256_of
from evalstore.errors import Conflict, Problem

RECORD_NAME = ".evalstore-pull.json"

Record = dict[str, dict[str, str]]
"""For each dataset or agent, the paths that were written for it, each with its SHA-256."""


class WouldOverwrite(Conflict):
    code = "WOULD_OVERWRITE"


class Checkout:
    """Files are staged in `scratch`, and nothing in the folder changes before `commit`."""

    def __init__(self, path: Path, scratch: Path) -> None:
        self.path, self._folder, self._scratch = path, Folder(path), scratch
        self._staged: dict[Path, Path] = {}
        self._expendable: set[Path] = set()
        self._before = self._read_record()
        self._after = dict(self._before)

    @property
    def owners(self) -> list[str]:
        return list(self._before)

    def pulled_for(self, owner: str) -> list[Path]:
        return [self.path / name for name in self._before.get(owner, ())]

    def begin(self, owner: str) -> None:
        """What was pulled for the owner is stale from here on, unless it is staged or kept again."""
        self._after[owner] = {}

    def stage(self, owner: str | None, path: Path, *, is_expendable: bool = False) -> Path:
        """Where to write the path's new content. `is_expendable` says that its present content may be lost."""
        if not self._folder.holds(path):
            raise Place(path).fault("This path leads out of the folder through a link, so nothing was written.")
        if real(path) in self._staged:
            raise Place(path).fault("Two datasets share this file. Give each its own, and pull again.")
        if path.is_dir() or any(parent.is_file() for parent in path.parents):
            raise Place(path).fault("A file or folder of yours is in the way of this one, so nothing was written.")
        if owner:
            self._after[owner][self._name(path)] = ""
        if is_expendable:
            self._expendable.add(real(path))
        staged = self._staged[real(path)] = self._scratch / str(len(self._staged))
        return staged

    def keep(self, owner: str, path: Path) -> None:
        if digest := self._before.get(owner, {}).get(self._name(path)):
            self._after[owner][self._name(path)] = digest

    def drop(self, owner: str) -> bool:
        """Have all of the owner's files removed, unless one of them has been edited."""
        if is_intact := all(self._is_as_pulled(owner, path) or not path.exists() for path in self.pulled_for(owner)):
            del self._after[owner]
        return is_intact

    def commit(self, *, force: bool) -> tuple[list[Path], list[Path]]:
        """The files that were written, and those that were removed."""
        pulled = {real(p): p for owner in self._before for p in self.pulled_for(owner) if self._is_as_pulled(owner, p)}
        changed = [path for path, staged in self._staged.items() if not _are_equal(path, staged)]
        edited = [path for path in changed if path.exists() and path not in pulled and path not in self._expendable]
        if edited and not force:
            raise WouldOverwrite(
                "Pulling would overwrite changes that are only in this folder, so nothing was written. "
                "Commit them and pass --force, or pull into another folder.",
                [Problem(str(self._shown(path))) for path in edited],
            )
        for files in self._after.values():
            files |= {name: sha256_of(self._staged[real(self.path / name)]) for name in files if not files[name]}
        for path in changed:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._staged[path].replace(path)
        kept = {real(self.path / name) for files in self._after.values() for name in files}
        stale = [shown for path, shown in pulled.items() if path not in kept and path not in self._staged]
        for path in stale:
            self._remove(path)
        self._write_record()
        return [self._shown(path) for path in changed], stale

    def _is_as_pulled(self, owner: str, path: Path) -> bool:
        return path.is_file() and sha256_of(path) == self._before[owner].get(self._name(path))

    def _name(self, path: Path) -> str:
        return Path(os.path.relpath(path, self.path)).as_posix()

    def _shown(self, path: Path) -> Path:
        return self.path / path.relative_to(real(self.path))

    def _remove(self, path: Path) -> None:
        path.unlink()
        with suppress(OSError):
            for parent in Path(self._name(path)).parents[:-1]:
                (self.path / parent).rmdir()

    def _read_record(self) -> Record:
        """The record comes from Git like any other file. A damaged one only makes a pull more careful."""
        path = self.path / RECORD_NAME
        try:
            record = msgspec.json.decode(path.read_bytes(), type=Record) if path.is_file() else {}
            return {
                owner: {name: digest for name, digest in files.items() if digest and self._is_inside(name)}
                for owner, files in record.items()
            }
        except (ValueError, RecursionError):
            return {}

    def _is_inside(self, name: str) -> bool:
        return not name.startswith((".", "/")) and self._folder.holds(self.path / name)

    def _write_record(self) -> None:
        staged = self._scratch / RECORD_NAME
        staged.write_bytes(msgspec.json.format(msgspec.json.encode(self._after, order="sorted")) + b"\n")
        staged.replace(self.path / RECORD_NAME)


def _are_equal(path: Path, staged: Path) -> bool:
    return path.is_file() and filecmp.cmp(path, staged, shallow=False)
