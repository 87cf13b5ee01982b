"""The rules that staged bytes must pass before they become an artifact.

Not every S3 server checks the hash that an upload URL is signed for, and the URL can be used again at any moment. So
the bytes are read once, into a spool, and what is checked and then stored is that spool.
"""

import hashlib
from collections.abc import Sequence
from contextlib import aclosing
from fnmatch import fnmatchcase
from typing import IO

from evalstore._internal.text_files import TextCheck
from evalstore.errors import ArtifactTypeNotAllowed, ExpectedArtifactNotText
from evalstore.models.artifacts import ArtifactRole
from evalstore_artifacts import media_types
from evalstore_artifacts.bucket import Bucket
from evalstore_runtime.messages.artifacts import Admit, UploadMismatch

_HEAD_BYTES = 8192
_CHUNK_BYTES = 256 * 1024


async def read_declared_bytes(bucket: Bucket, key: str, upload: Admit, spool: IO[bytes]) -> None:
    """Raises UploadMismatch if the object holds any others."""
    digest = hashlib.sha256()
    async with aclosing(bucket.read(key)) as chunks:
        async for chunk in chunks:
            if spool.tell() + len(chunk) > upload.size:
                raise UploadMismatch.of(upload.filename)
            digest.update(chunk)
            spool.write(chunk)
    if (spool.tell(), digest.hexdigest()) != (upload.size, upload.content_hash):
        raise UploadMismatch.of(upload.filename)


def admitted_type(spool: IO[bytes], upload: Admit, allowed: Sequence[str]) -> str:
    """The file's media type. Raises the refusal if the file breaks a rule."""
    must_be_text = upload.role is ArtifactRole.EXPECTED
    spool.seek(0)
    head, check = spool.read(_HEAD_BYTES), TextCheck()
    check.feed(head)
    while must_be_text and not check.fault and (chunk := spool.read(_CHUNK_BYTES)):
        check.feed(chunk)
    # A part of a file may end in the middle of a character.
    check.feed(b"", final=spool.tell() == upload.size)

    if must_be_text and check.fault:
        raise ExpectedArtifactNotText(
            f"An expected file must be text, because evaluators read it, and {upload.filename!r} is not: "
            f"{check.fault}. Save it as UTF-8 text, or attach it as the input file."
        )
    if media_types.is_generic(upload.declared_type):
        mime_type = media_types.infer(upload.filename, head, is_text=not check.fault)
    else:
        mime_type = media_types.essence(upload.declared_type)
    if allowed and not any(fnmatchcase(mime_type, pattern) for pattern in allowed):
        raise ArtifactTypeNotAllowed(
            f"{upload.filename!r} is {mime_type}, and EVAL_EXAMPLE_ARTIFACT_ALLOWED_MIME "
            f"allows only {', '.join(allowed)}."
        )
    return mime_type
