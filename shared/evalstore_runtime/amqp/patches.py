"""Every patch that the server processes apply to a library.

Each has a test in tests/runtime/test_patches.py that fails once the library no longer needs it.
"""

from collections.abc import Callable
from typing import Any

import aiormq
from aiohttp import ClientPayloadError
from aiohttp.client_proto import ResponseHandler
from aiohttp.http import HttpProcessingError
from pamqp import commands, decode, encode

# Bytes that are not text become private-use characters, one each, which can be stored and sent back unchanged.
_FIRST_BYTE = 0xF700
_decode_table, _decode_timestamp, _encode_text = decode.field_table, decode.timestamp, encode.short_string
_unmarshal_properties = commands.Basic.Properties.unmarshal
_fail_connection = ResponseHandler.set_exception


def install() -> None:
    _read_every_message()
    _notice_silence_sooner()
    _report_malformed_bodies()


def _read_every_message() -> None:
    """Let pamqp and aio-pika read every message that RabbitMQ accepts.

    On a property that it cannot decode, such as a correlation id of raw bytes or a timestamp in microseconds, pamqp
    drops the whole connection. The broker would then deliver the message again, with the same result.
    """
    decode.METHODS["shortstr"] = _read_text
    encode.METHODS["shortstr"] = _write_text
    decode.METHODS["timestamp"] = decode.TABLE_MAPPING[b"T"] = _or_nothing(_decode_timestamp, lambda _: 8)
    decode.METHODS["table"] = _or_nothing(_decode_table, lambda data: 4 + int.from_bytes(data[:4]))
    commands.Basic.Properties.unmarshal = _read_properties  # type: ignore[method-assign]


def _notice_silence_sooner() -> None:
    """aiormq drops a silent connection after (heartbeat + 1) times this many seconds, and has no option for it.

    Its own factor of 3 would leave a process without its broker for 12 s, where this makes it 8 s.
    """
    aiormq.Connection.HEARTBEAT_GRACE_MULTIPLIER = 2


def _report_malformed_bodies() -> None:
    """On a malformed chunk, aiohttp's client closes the connection and leaves the body's reader waiting for ever."""

    def fail(self: ResponseHandler, error: Any, *arguments: Any, **options: Any) -> None:
        if isinstance(error, HttpProcessingError) and self._payload is not None and not self._payload.is_eof():
            self._payload.set_exception(ClientPayloadError("The response's body is malformed"))
        _fail_connection(self, error, *arguments, **options)

    ResponseHandler.set_exception = fail  # type: ignore[assignment, method-assign]


def _read_text(data: bytes) -> tuple[int, str]:
    raw = data[1 : 1 + data[0]]
    text = raw.decode(errors="replace")
    is_text = "\0" not in text and text.encode() == raw
    return 1 + len(raw), text if is_text else "".join(chr(_FIRST_BYTE + byte) for byte in raw)


def _write_text(text: str) -> bytes:
    if text and all(0 <= ord(character) - _FIRST_BYTE < 256 for character in text):
        return bytes([len(text), *(ord(character) - _FIRST_BYTE for character in text)])
    return _encode_text(text)


def _or_nothing(
    read: Callable[[bytes], tuple[int, Any]], length_of: Callable[[bytes], int]
) -> Callable[[bytes], tuple[int, Any]]:
    def read_or_skip(data: bytes) -> tuple[int, Any]:
        try:
            return read(data)
        except (ValueError, OverflowError, OSError, RecursionError):
            return length_of(data), None

    return read_or_skip


def _read_properties(self: Any, flags: int, data: bytes) -> None:
    _unmarshal_properties(self, flags, data)
    # RabbitMQ passes on any delivery mode, and aio-pika refuses all but these two.
    if self.delivery_mode not in (1, 2):
        self.delivery_mode = None
