"""Receives a request's file into a temporary one, before any lock or pooled connection is taken."""

import hashlib
import tempfile
import warnings
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from email.message import Message
from email.utils import collapse_rfc2231_value
from functools import partial
from pathlib import Path
from typing import IO
from urllib.parse import quote, unquote

from aiohttp import BadContentDispositionHeader, BadContentDispositionParam, BodyPartReader, web

from evalstore.errors import EvalstoreError, Invalid, Malformed, TooLarge, UnsupportedMediaType
from evalstore.limits import Limits
from evalstore_api.call import SpooledFile
from evalstore_api.files.uploads import artifact_too_large
from evalstore_api.http.bodies import from_client, invite_body, read_chunks
from evalstore_api.http.tickets import TICKET
from evalstore_api.imports.limits import import_too_large
from evalstore_api.operation import FileKind

_CHUNK_BYTES = 256 * 1024
_FORM_FIELD_BYTES = 64 * 1024
_MOST_PARTS = 32
_MULTIPART_OVERHEAD = 256 * 1024

# aiohttp would print each filename that it cannot parse.
for _complaint in (BadContentDispositionHeader, BadContentDispositionParam):
    warnings.filterwarnings("ignore", category=_complaint)


@dataclass
class Received:
    file: SpooledFile | None = None
    form: list[tuple[str, str]] = field(default_factory=list)


@asynccontextmanager
async def receive(http: web.Request, kind: FileKind, limits: Limits) -> AsyncIterator[Received]:
    too_large: TooLarge
    if kind == "artifact":
        max_bytes, too_large = limits.example_artifact_max_bytes, artifact_too_large(limits)
    else:
        max_bytes, too_large = limits.import_max_bytes, import_too_large(limits)
    disk = http[TICKET].capacity.disk
    with tempfile.NamedTemporaryFile(prefix="evalstore-") as spool:
        if http.content_type == "multipart/form-data":
            yield await _receive_form(http, spool, max_bytes, too_large)
        elif kind == "examples":
            await invite_body(http, max_bytes, too_large, disk)
            file = await _spool(spool, read_chunks(http, http.content.readany, max_bytes, too_large, disk), None, "")
            yield Received(file if file.size else None)
        elif http.body_exists:
            raise UnsupportedMediaType("Send the file as multipart/form-data, as `curl -F file=@NAME` does.")
        else:
            yield Received()


async def _receive_form(http: web.Request, spool: IO[bytes], max_bytes: int, too_large: EvalstoreError) -> Received:
    ticket = http[TICKET]
    memory, disk = ticket.capacity.memory, ticket.capacity.disk
    await invite_body(http, max_bytes + _MULTIPART_OVERHEAD, too_large, disk)
    received, form_bytes = Received(), 0
    parts = await from_client(http, http.multipart())
    for _ in range(_MOST_PARTS):
        if (part := await from_client(http, parts.next())) is None:
            return received
        if not isinstance(part, BodyPartReader):
            raise Malformed("A multipart body must not have another inside it.")
        name, filename = _names(part)
        read = partial(_read_part, part)
        if name != "file":
            if filename is not None:
                raise Invalid(f"The file must be in a part named file, and this one is named {name!r}.")
            limit = TooLarge(f"The form field {name!r} is longer than {_FORM_FIELD_BYTES:,} bytes.")
            value = b"".join([chunk async for chunk in read_chunks(http, read, _FORM_FIELD_BYTES, limit, memory)])
            ticket.hold(memory, form_bytes := form_bytes + len(value))
            received.form.append((name, _text(value, f"The form field {name!r}")))
        elif received.file:
            raise Invalid("Send one file at a time.")
        else:
            chunks = read_chunks(http, read, max_bytes, too_large, disk)
            received.file = await _spool(spool, chunks, filename, part.headers.get("Content-Type", ""))
    raise Malformed(f"A multipart body may have at most {_MOST_PARTS} parts.")


async def _read_part(part: BodyPartReader) -> bytes:
    while not part.at_eof():
        if chunk := await part.read_chunk(_CHUNK_BYTES):
            return chunk
    return b""


async def _spool(spool: IO[bytes], chunks: AsyncIterator[bytes], filename: str | None, declared: str) -> SpooledFile:
    digest = hashlib.sha256()
    async for chunk in chunks:
        digest.update(chunk)
        spool.write(chunk)
    spool.flush()
    return SpooledFile(Path(spool.name), spool.tell(), digest.hexdigest(), filename, declared)


def _names(part: BodyPartReader) -> tuple[str, str | None]:
    # The standard library's parser, because aiohttp's loses a filename that has several semicolons.
    header = Message()
    raw = part.headers.get("Content-Disposition", "").encode(errors="surrogateescape")
    header["Content-Disposition"] = _text(raw, "The filename")
    name, filename = (header.get_param(part, None, "Content-Disposition") for part in ("name", "filename"))
    if isinstance(filename, str):
        # aiohttp's client percent-encodes a whole name. Browsers and curl do so only to a quotation mark.
        decoded = unquote(filename, errors="replace")
        was_encoded = not decoded.isascii() and quote(decoded, safe="") == filename
        return str(name), decoded if was_encoded else filename.replace("%22", '"')
    return str(name), filename and collapse_rfc2231_value(filename)


def _text(raw: bytes, what: str) -> str:
    try:
        return raw.decode()
    except UnicodeDecodeError:
        raise Invalid(f"{what} is not UTF-8 text.") from None
