"""Receives a request: its fields, its body and its file. A body is read up to its limit, and no further."""

import asyncio
import contextlib
import hashlib
import io
import tempfile
import warnings
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from email.message import Message
from email.utils import collapse_rfc2231_value
from functools import partial
from pathlib import Path
from typing import IO, Any, TypeVar
from urllib.parse import parse_qsl, quote, unquote

from aiohttp import BadContentDispositionHeader, BadContentDispositionParam, BodyPartReader, HttpVersion11, web
from aiohttp.http import HttpProcessingError

from evalstore._internal.limits import Limits
from evalstore.errors import EvalstoreError, Invalid, Malformed, TooLarge, UnsupportedMediaType
from evalstore_api.core.limits import Allowance
from evalstore_api.core.operation import FileKind, SpooledFile
from evalstore_api.core.validation import invalid, parse_fields
from evalstore_api.datasets.uploads import artifact_too_large, import_too_large
from evalstore_api.transports.http.load_shedding import BODY_STOPPED, OPEN_REQUEST
from evalstore_api.transports.http.routes import Route

Received = TypeVar("Received")

_DRAIN_BYTES = 32_000_000
_DRAIN_SECONDS = 2
_WAS_INVITED = web.RequestKey("was_invited", bool)

_CHUNK_BYTES = 256 * 1024
_FORM_FIELD_BYTES = 64 * 1024
_MOST_PARTS = 32
_MULTIPART_OVERHEAD = 256 * 1024


# aiohttp would print each filename that it cannot parse.
for _complaint in (BadContentDispositionHeader, BadContentDispositionParam):
    warnings.filterwarnings("ignore", category=_complaint)


@dataclass
class ReceivedFile:
    file: SpooledFile | None = None
    form: list[tuple[str, str]] = field(default_factory=list)


async def json_fields(http: web.Request, route: Route, limits: Limits) -> dict[str, Any]:
    advice = "Import the examples as a file, or raise EVAL_REQUEST_MAX_BYTES."
    if "sources" in route.field_names:
        advice = (
            f"Sources may have {limits.generation_source_max_bytes:,} bytes in all. Send fewer or smaller documents, "
            "or raise EVAL_GENERATION_SOURCE_MAX_BYTES and EVAL_REQUEST_MAX_BYTES."
        )
    too_large = TooLarge(f"The request is larger than {limits.request_max_bytes:,} bytes. {advice}")
    return parse_fields(await read_whole(http, limits.request_max_bytes, too_large))


def gather(
    http: web.Request, route: Route, body: dict[str, Any], form: Iterable[tuple[str, str]] = ()
) -> dict[str, Any]:
    """A request's fields, from its path, query and body. One may be given in several places only if they agree."""
    placed: dict[str, Any] = {**http.match_info, **route.fixed_fields}
    for spelling, value in (*_query(http), *form):
        name = route.field_names.get(spelling)
        if name is None and spelling == "project":
            continue  # So a client can name its project in every request. Here an id decides, or no project does.
        if name is None and not route.has_json_body:
            body[spelling] = value  # Validation refuses it, and suggests a known one.
        elif name is None or name not in route.query_fields:
            raise invalid(spelling, "is not a query parameter of this route")
        elif name in route.list_fields:
            placed.setdefault(name, []).append(value)
        elif placed.setdefault(name, value) != value:
            raise invalid(spelling, "is given twice")

    for spelling in [spelling for spelling in body if route.field_names.get(spelling) in placed]:
        if str(body.pop(spelling)).lower() != str(placed[route.field_names[spelling]]).lower():
            raise invalid(spelling, "in the body differs from the one in the URL")
    fields = route.operation.request_type.model_fields
    return body | {fields[name].alias or name: value for name, value in placed.items()}


@asynccontextmanager
async def receive(http: web.Request, kind: FileKind, limits: Limits) -> AsyncIterator[ReceivedFile]:
    """Receive a request's file into a temporary one, before any lock or pooled connection is taken."""
    too_large: TooLarge
    if kind == "artifact":
        max_bytes, too_large = limits.example_artifact_max_bytes, artifact_too_large(limits)
    else:
        max_bytes, too_large = limits.import_max_bytes, import_too_large(limits)
    disk = http[OPEN_REQUEST].capacity.disk
    with tempfile.NamedTemporaryFile(prefix="evalstore-") as spool:
        if http.content_type == "multipart/form-data":
            yield await _receive_form(http, spool, max_bytes, too_large)
        elif kind == "examples":
            await _invite_body(http, max_bytes, too_large, disk)
            file = await _spool(spool, _read_chunks(http, http.content.readany, max_bytes, too_large, disk), None, "")
            yield ReceivedFile(file if file.size else None)
        elif http.body_exists:
            raise UnsupportedMediaType("Send the file as multipart/form-data, as `curl -F file=@NAME` does.")
        else:
            yield ReceivedFile()


async def read_whole(http: web.Request, max_bytes: int, too_large: EvalstoreError) -> bytes:
    memory = http[OPEN_REQUEST].capacity.memory
    await _invite_body(http, max_bytes, too_large, memory)
    with io.BytesIO() as body:
        async for chunk in _read_chunks(http, http.content.readany, max_bytes, too_large, memory):
            body.write(chunk)
        return body.getvalue()


async def defer_continue(_: web.Request) -> None:
    """Holds back `100 Continue` until the body is wanted, so a refused upload is never sent."""


async def discard_some(http: web.Request) -> None:
    """Read a little of a refused body. A client that sends all before it listens then still gets the error."""
    if _awaits_invitation(http):
        return
    room = _DRAIN_BYTES
    with contextlib.suppress(OSError, web.RequestPayloadError, HttpProcessingError):
        async with asyncio.timeout(_DRAIN_SECONDS):
            while room > 0 and (size := len(await http.content.readany())):
                room -= size


def _query(http: web.Request) -> list[tuple[str, str]]:
    try:
        # aiohttp's own parsing would put U+FFFD in place of bytes that are not UTF-8.
        query = http.rel_url.raw_query_string
        (query + "".join(http.match_info.values())).encode()
        return parse_qsl(query, keep_blank_values=True, errors="strict")
    except UnicodeError:
        raise Malformed("The URL is not UTF-8 text.") from None


async def _invite_body(http: web.Request, max_bytes: int, too_large: EvalstoreError, into: Allowance) -> None:
    if (announced := http.content_length or 0) > max_bytes:
        raise too_large
    http[OPEN_REQUEST].require(into, announced)
    if _awaits_invitation(http):
        await http.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        http.writer.output_size = 0  # aiohttp takes any output to mean that the response has begun.
        http[_WAS_INVITED] = True


async def _read_chunks(
    http: web.Request, read: Callable[[], Awaitable[bytes]], max_bytes: int, too_large: EvalstoreError, into: Allowance
) -> AsyncIterator[bytes]:
    """Bytes are counted as they arrive and not as they are announced, so a client holds only what it has sent."""
    size = 0
    while chunk := await _from_client(read()):
        if (size := size + len(chunk)) > max_bytes:
            raise too_large
        http[OPEN_REQUEST].hold(into, size)
        yield chunk


async def _from_client(reading: Awaitable[Received]) -> Received:
    try:
        return await reading
    except ConnectionError:
        raise Malformed(BODY_STOPPED) from None
    except (web.RequestPayloadError, HttpProcessingError, ValueError, AssertionError, RuntimeError):
        # aiohttp reports a broken multipart body with each of the last three.
        raise Malformed("The request's body is cut short, or is not what its headers say.") from None


def _awaits_invitation(http: web.Request) -> bool:
    expects = http.headers.get("Expect", "").lower() == "100-continue" and http.version == HttpVersion11
    return expects and _WAS_INVITED not in http


async def _receive_form(http: web.Request, spool: IO[bytes], max_bytes: int, too_large: EvalstoreError) -> ReceivedFile:
    open_request = http[OPEN_REQUEST]
    memory, disk = open_request.capacity.memory, open_request.capacity.disk
    await _invite_body(http, max_bytes + _MULTIPART_OVERHEAD, too_large, disk)
    received, form_bytes = ReceivedFile(), 0
    parts = await _from_client(http.multipart())
    for _ in range(_MOST_PARTS):
        if (part := await _from_client(parts.next())) is None:
            # Until its body has ended, a request can be cut off as slow, so its operation must not begin.
            await _from_client(http.content.wait_eof())
            return received
        if not isinstance(part, BodyPartReader):
            raise Malformed("A multipart body must not have another inside it.")
        name, filename = _names(part)
        read = partial(_read_part, part)
        if name != "file":
            if filename is not None:
                raise Invalid(f"The file must be in a part named file, and this one is named {name!r}.")
            limit = TooLarge(f"The form field {name!r} is longer than {_FORM_FIELD_BYTES:,} bytes.")
            value = b"".join([chunk async for chunk in _read_chunks(http, read, _FORM_FIELD_BYTES, limit, memory)])
            open_request.hold(memory, form_bytes := form_bytes + len(value))
            received.form.append((name, _text(value, f"The form field {name!r}")))
        elif received.file:
            raise Invalid("Send one file at a time.")
        else:
            chunks = _read_chunks(http, read, max_bytes, too_large, disk)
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
