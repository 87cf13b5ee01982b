"""Opens gzip and zip files, once it is certain that they unpack to no more than the limit."""

import os
import shutil
import struct
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import IO, cast

from isal import igzip, igzip_lib

from evalstore.formats.reading import Reading

OpenBytes = Callable[[], IO[bytes]]

CHUNK_SIZE = 2**18
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, struct.error, EOFError, NotImplementedError, UnicodeDecodeError)
_ENCRYPTED = 0x1
_LOCAL_HEADER = struct.Struct("<26xHH")


def is_gzip(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"\x1f\x8b"


def unpacker(path: Path, reading: Reading) -> OpenBytes:
    """A way to open the file's content, gzipped or not."""
    reading.size = path.stat().st_size
    if reading.size > reading.limits.import_max_bytes:
        raise reading.too_many_bytes()
    if not is_gzip(path):
        return lambda: path.open("rb")
    # Unpacking is many times quicker than parsing, so a first pass refuses a bomb soonest.
    try:
        with igzip.open(path) as file:
            while file.read(CHUNK_SIZE):
                reading.size = file.tell()
                if reading.size > reading.limits.import_max_bytes:
                    raise reading.too_many_bytes()
    except (igzip.BadGzipFile, igzip_lib.IsalError, EOFError) as error:
        raise reading.refusal(f"The gzip file is damaged or cut short ({error}).") from None
    return lambda: cast("IO[bytes]", igzip.open(path))


@contextmanager
def plain_file(path: Path) -> Iterator[Path]:
    """The file itself or, if it is gzipped, a temporary copy that is not."""
    if not is_gzip(path):
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="evalstore-") as folder:
        plain = Path(folder, "unpacked")
        with igzip.open(path) as source, plain.open("wb") as copy:
            shutil.copyfileobj(source, copy)
        yield plain


@contextmanager
def open_zip(source: Path | IO[bytes], reading: Reading) -> Iterator[zipfile.ZipFile]:
    """The zip. Its declared sizes can be trusted, since `zipfile` never reads past them."""
    try:
        with zipfile.ZipFile(source) as archive:
            members = archive.infolist()
            if sum(member.file_size for member in members) > reading.limits.import_max_bytes:
                raise reading.too_many_bytes()
            if not all(map(_is_ordinary, members)):
                raise reading.refusal("The zip has a password or an unusual compression. Save it without.")
            yield archive
    except ZIP_ERRORS as error:
        raise reading.refusal(f"The zip file is damaged or cut short ({error}).") from None


@contextmanager
def open_member(path: Path, name: str) -> Iterator[zipfile.ZipExtFile]:
    """A member of a zip that `open_zip` has accepted.

    `ZipFile` would read the whole directory each time, which for thousands of members takes minutes.
    """
    status = path.stat()
    member = _directory(path, status.st_ino, status.st_mtime_ns, status.st_size)[name]
    with path.open("rb") as file:
        file.seek(member.header_offset)
        name_length, extra_length = _LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))
        file.seek(name_length + extra_length, os.SEEK_CUR)
        yield zipfile.ZipExtFile(file, "r", member)


@lru_cache(maxsize=2)
def _directory(path: Path, *_identity: int) -> dict[str, zipfile.ZipInfo]:
    with zipfile.ZipFile(path) as archive:
        return {member.filename: member for member in archive.infolist()}


def _is_ordinary(member: zipfile.ZipInfo) -> bool:
    # Other methods are unpacked a whole block at a time, however large that turns out to be.
    known_method = member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
    return known_method and not member.flag_bits & _ENCRYPTED and member.header_offset >= 0
