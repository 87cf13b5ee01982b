"""Full disks. Only the temporary folder's can be measured: a server's is known by the writes that it refuses."""

import errno
import math
import shutil
import tempfile
import time

from prometheus_client import Counter

from evalstore.errors import EvalstoreError, Unavailable
from evalstore_runtime.observability.logs import OutageLog

_REMEMBERED_SECONDS = 60
# Less than this cannot hold one file of the default limit.
_LEAST_FREE_BYTES = 10_000_000

_REFUSED = Counter("evalstore_disk_full", "Writes that failed because a disk was full.", ["disk"])


class TemporaryFolderFull(EvalstoreError):
    """The API's temporary folder is full. A write may have been saved, since its reply can need that folder too."""

    status = 507
    code = "DISK_FULL"


class Disk:
    def __init__(self, label: str, name: str) -> None:
        self._refused = _REFUSED.labels(label)
        self._outages = OutageLog(name, settings="its free space")
        self._found_full_at = -math.inf
        self.problem = f"The disk of {name} is full."

    @property
    def was_full_lately(self) -> bool:
        return time.monotonic() - self._found_full_at < _REMEMBERED_SECONDS

    def found_full(self) -> str:
        """Record a refused write, and return what to tell its caller."""
        self._refused.inc()
        self._outages.failed("the disk is full")
        self._found_full_at = time.monotonic()
        return f"{self.problem} Try again once an operator has made room."


DATABASE = Disk("database", "PostgreSQL")
STORAGE = Disk("s3", "S3 storage")
TEMPORARY = Disk("temporary", "the API's temporary folder")


def free_temporary_bytes() -> int:
    return shutil.disk_usage(tempfile.gettempdir()).free


def explained(error: Exception) -> Exception:
    """The API writes to no folder but the temporary one, so that is the one that is full."""
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return TemporaryFolderFull(TEMPORARY.found_full())
    return error


async def have_room() -> bool:
    full = [disk for disk in (DATABASE, STORAGE, TEMPORARY) if disk.was_full_lately]
    if TEMPORARY not in full and free_temporary_bytes() < _LEAST_FREE_BYTES:
        full.append(TEMPORARY)
    if full:
        raise Unavailable(" ".join(disk.problem for disk in full))
    return True
