"""Every place where evalstore overrides a library or works around it.

This module loads no library. A patch imports its own when it is called or, if only the servers have it, is given it.
`tests/evalstore/test_patches.py` has a test for each, which fails once the library no longer needs the patch.
"""

import csv
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from types import ModuleType
from typing import Any, NoReturn

_NEEDS_XLSX_ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")
# Bytes that are not text become private-use characters, one each, which can be stored and sent back unchanged.
_FIRST_BYTE = 0xF700

describe_fields = True
"""Whether models take their fields' descriptions from docstrings. Only JSON schemas show those."""


@cache
def exact_worksheet_class() -> Any:
    """XlsxWriter's own escaping garbles text in which two escapes would share an underscore."""
    from xlsxwriter.worksheet import Worksheet

    class ExactWorksheet(Worksheet):  # type: ignore[misc]
        @staticmethod
        def _escape_control_characters(data: str) -> str:
            return _NEEDS_XLSX_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", data)

    return ExactWorksheet


@contextmanager
def field_named_schema() -> Iterator[None]:
    """pydantic warns that a field named `schema` hides its own deprecated method of that name."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", 'Field name "schema"')
        yield


def withheld_body() -> Any:
    """A request body that is never sent.

    httpx does not wait after `Expect: 100-continue`, but it does read the response after a write error.
    """
    import httpcore
    import httpx

    class WithheldBody(httpx.SyncByteStream, httpx.AsyncByteStream):
        def __iter__(self) -> NoReturn:
            raise httpcore.WriteError

        def __aiter__(self) -> NoReturn:
            raise httpcore.WriteError

    return WithheldBody()


def shorten_imports() -> None:
    """For our own command line, and never for a program that imports this package. Call it before the imports.

    pydantic parses each model's source for its docstrings as the class is defined, even if the build is deferred.
    httpx imports its own command line, with Pygments, wherever click and Rich are installed.
    """
    global describe_fields
    describe_fields = False
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]


def lift_csv_cell_limit() -> None:
    """`csv` refuses a cell of over 131,072 characters, and that limit can be raised only for the whole process."""
    csv.field_size_limit(max(csv.field_size_limit(), 2**31 - 1))


@cache
def read_every_amqp_message(pamqp: ModuleType) -> None:
    """Let pamqp and aio-pika read every message that RabbitMQ accepts.

    On a property that it cannot decode, such as a correlation id of raw bytes or a timestamp in microseconds, pamqp
    drops the whole connection. The broker would then deliver the message again, with the same result.
    """
    properties, decode, encode = pamqp.commands.Basic.Properties, pamqp.decode, pamqp.encode
    unmarshal = properties.unmarshal

    def read_properties(self: Any, flags: int, data: bytes) -> None:
        unmarshal(self, flags, data)
        # RabbitMQ passes on any delivery mode, and aio-pika refuses all but these two.
        if self.delivery_mode not in (1, 2):
            self.delivery_mode = None

    decode.METHODS["shortstr"] = _read_text
    encode.METHODS["shortstr"] = partial(_write_text, encode.short_string)
    decode.METHODS["timestamp"] = decode.TABLE_MAPPING[b"T"] = _or_nothing(decode.timestamp, lambda _: 8)
    decode.METHODS["table"] = _or_nothing(decode.field_table, lambda data: 4 + int.from_bytes(data[:4]))
    properties.unmarshal = read_properties


def _read_text(data: bytes) -> tuple[int, str]:
    raw = data[1 : 1 + data[0]]
    text = raw.decode(errors="replace")
    is_text = "\0" not in text and text.encode() == raw
    return 1 + len(raw), text if is_text else "".join(chr(_FIRST_BYTE + byte) for byte in raw)


def _write_text(write: Callable[[str], bytes], text: str) -> bytes:
    if text and all(0 <= ord(character) - _FIRST_BYTE < 256 for character in text):
        return bytes([len(text), *(ord(character) - _FIRST_BYTE for character in text)])
    return write(text)


def _or_nothing(
    read: Callable[[bytes], tuple[int, Any]], length_of: Callable[[bytes], int]
) -> Callable[[bytes], tuple[int, Any]]:
    def read_or_skip(data: bytes) -> tuple[int, Any]:
        try:
            return read(data)
        except (ValueError, OverflowError, OSError, RecursionError):
            return length_of(data), None

    return read_or_skip


def notice_a_silent_broker_sooner(aiormq: ModuleType) -> None:
    """aiormq drops a silent connection after (heartbeat + 1) times this many seconds, and has no option for it.

    Its own factor of 3 would leave a process without its broker for 18 s, where this makes it 12 s.
    """
    aiormq.Connection.HEARTBEAT_GRACE_MULTIPLIER = 2


@cache
def report_malformed_bodies(aiohttp: ModuleType) -> None:
    """On a malformed chunk, aiohttp's client closes the connection and leaves the body's reader waiting for ever."""
    handler, malformed = aiohttp.client_proto.ResponseHandler, aiohttp.http.HttpProcessingError
    fail_connection = handler.set_exception

    def fail(self: Any, error: Any, *arguments: Any, **options: Any) -> None:
        if isinstance(error, malformed) and self._payload is not None and not self._payload.is_eof():
            self._payload.set_exception(aiohttp.ClientPayloadError("The response's body is malformed"))
        fail_connection(self, error, *arguments, **options)

    handler.set_exception = fail
