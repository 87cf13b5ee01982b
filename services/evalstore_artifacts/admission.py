"""The rules that staged bytes must pass before they become an artifact."""

from collections.abc import Sequence
from contextlib import aclosing
from fnmatch import fnmatchcase

from evalstore._internal.text_files import TextCheck
from evalstore.errors import ArtifactTypeNotAllowed, ExpectedArtifactNotText
from evalstore.models.artifacts import ArtifactRole
from evalstore_artifacts import media_types
from evalstore_artifacts.bucket import Bucket
from evalstore_runtime.messages.artifacts import Admit

_HEAD_BYTES = 8192


async def admitted_type(bucket: Bucket, key: str, upload: Admit, allowed: Sequence[str]) -> str:
    """The file's media type. Raises the refusal if the file breaks a rule."""
    must_be_text = upload.role is ArtifactRole.EXPECTED
    generic = media_types.is_generic(upload.declared_type)
    length = upload.size if must_be_text else min(upload.size, _HEAD_BYTES) if generic else 0
    head, fault = await _examine(bucket, key, length, whole=length == upload.size)

    if must_be_text and fault:
        raise ExpectedArtifactNotText(
            f"An expected file must be text, because evaluators read it, and {upload.filename!r} is not: "
            f"{fault}. Save it as UTF-8 text, or attach it as the input file."
        )
    if generic:
        mime_type = media_types.infer(upload.filename, head, is_text=not fault)
    else:
        mime_type = media_types.essence(upload.declared_type)
    if allowed and not any(fnmatchcase(mime_type, pattern) for pattern in allowed):
        raise ArtifactTypeNotAllowed(
            f"{upload.filename!r} is {mime_type}, and EVAL_EXAMPLE_ARTIFACT_ALLOWED_MIME "
            f"allows only {', '.join(allowed)}."
        )
    return mime_type


async def _examine(bucket: Bucket, key: str, length: int, *, whole: bool) -> tuple[bytes, str | None]:
    head = b""
    check = TextCheck()
    async with aclosing(bucket.read(key, length)) as chunks:
        async for chunk in chunks:
            head += chunk[: _HEAD_BYTES - len(head)]
            check.feed(chunk)
            if check.fault and len(head) == _HEAD_BYTES:
                break
    # A part of a file may end in the middle of a character.
    check.feed(b"", final=whole)
    return head, check.fault
