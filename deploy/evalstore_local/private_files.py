"""Files that only their owner may read, and that are never seen half written."""

import os
import secrets
from pathlib import Path


def open_private(path: str, flags: int) -> int:
    """An `opener` that creates files with mode 600."""
    return os.open(path, flags, 0o600)


def write_private(path: Path, text: str) -> None:
    draft = path.with_name(f"{path.name}.new")
    with open(draft, "w", encoding="utf-8", opener=open_private) as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
    sync_folder(path.parent)


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def kept_secret(path: Path, size: int = 32) -> str:
    """The secret in this file: `size` random bytes in hex, generated on first use."""
    if not path.exists():
        write_private(path, secrets.token_hex(size))
    return path.read_text(encoding="utf-8").strip()
