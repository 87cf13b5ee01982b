"""Each test shows a library's own fault, and fails once the fault is mended. Then remove its patch, and the test."""

import struct
import subprocess
import sys

import pytest

READ_MESSAGE = """
import sys
from aio_pika import IncomingMessage
from aiormq.abc import DeliveredMessage
from pamqp import commands, header

content = header.ContentHeader()
content.unmarshal(bytes.fromhex(sys.argv[1]))
delivery = commands.Basic.Deliver("consumer", 1, False, "", "key")
print(IncomingMessage(DeliveredMessage(delivery, content, b"body", None)).body.decode())
"""
SECONDS_OF_SILENCE = """
import asyncio
import aiormq

async def main():
    print(aiormq.Connection("amqp://127.0.0.1/?heartbeat=3")._Connection__heartbeat_grace_timeout)

asyncio.run(main())
"""
ERROR_OF_MALFORMED_BODY = r"""
import asyncio
from aiohttp.client_proto import ResponseHandler

async def main():
    connection = ResponseHandler(asyncio.get_running_loop())
    connection.set_response_params()
    connection.data_received(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
    _, body = await connection.read()
    connection.data_received(b"no size\r\n")
    connection.connection_lost(None)
    print(type(body.exception()).__name__)

asyncio.run(main())
"""
INSTALL = "from evalstore_runtime.amqp import patches; patches.install()"


def run(script, *arguments):
    """In a new interpreter, because this one has the patches."""
    return subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    ("flag", "value", "error"),
    [
        pytest.param(0x0400, b"\x02\xff\xfe", "UnicodeDecodeError", id="correlation id of raw bytes"),
        pytest.param(0x0040, struct.pack(">Q", 1_700_000_000_000_000), "ValueError", id="timestamp in microseconds"),
        pytest.param(0x2000, b"\0\0\0\x04\x01\xfft\x01", "UnicodeDecodeError", id="header named in raw bytes"),
        pytest.param(0x1000, b"\x03", "ValueError", id="unknown delivery mode"),
    ],
)
def test_a_message_with_an_odd_property_is_read_only_with_the_patch(flag, value, error):
    content_header = (struct.pack(">HHQH", 60, 0, 4, flag) + value).hex()

    assert run(INSTALL + READ_MESSAGE, content_header).stdout == "body\n"
    assert error in run(READ_MESSAGE, content_header).stderr


def test_a_silent_connection_is_dropped_within_eight_seconds_only_with_the_patch():
    assert int(run(INSTALL + SECONDS_OF_SILENCE).stdout) == 8
    assert int(run(SECONDS_OF_SILENCE).stdout) > 8


def test_the_reader_of_a_malformed_body_is_told_only_with_the_patch():
    assert run(INSTALL + ERROR_OF_MALFORMED_BODY).stdout == "ClientPayloadError\n"
    assert run(ERROR_OF_MALFORMED_BODY).stdout == "NoneType\n"
