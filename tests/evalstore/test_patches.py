"""Each test shows that a library still needs its patch. When one fails, delete the patch and the test."""

import csv
import socket
import struct
import subprocess
import sys
import warnings

import httpx
import pydantic
import pytest
from python_calamine import CalamineWorkbook
from xlsxwriter import Workbook

from evalstore._internal import patches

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
    print(aiormq.Connection("amqp://127.0.0.1/?heartbeat=5")._Connection__heartbeat_grace_timeout)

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
INSTALL = "import evalstore_runtime.amqp.broker"


def test_xlsxwriter_still_garbles_escapes_that_share_an_underscore(tmp_path):
    text = "_x0041_x0042_"
    with Workbook(tmp_path / "book.xlsx", {"constant_memory": True}) as workbook:
        workbook.add_worksheet("plain").write_string(0, 0, text)
        workbook.add_worksheet("patched", patches.exact_worksheet_class()).write_string(0, 0, text)

    with CalamineWorkbook.from_path(tmp_path / "book.xlsx") as saved:
        assert saved.get_sheet_by_name("patched", load_merged_cells=False).to_python() == [[text]]
        assert saved.get_sheet_by_name("plain", load_merged_cells=False).to_python() != [[text]]


def test_httpx_still_sends_a_body_without_waiting_for_100_continue():
    with socket.create_server(("127.0.0.1", 0)) as server, httpx.Client(trust_env=False) as client:
        url, timeout = f"http://127.0.0.1:{server.getsockname()[1]}", httpx.Timeout(10, read=0.01)
        with pytest.raises(httpx.ReadTimeout):
            client.post(url, content=b"the body", headers={"Expect": "100-continue"}, timeout=timeout)
        with server.accept()[0] as connection, connection.makefile("rb") as received:
            assert received.read().endswith(b"the body")


def test_csv_still_limits_cells_for_the_whole_process():
    # In a new process, since an earlier test may have lifted the limit in this one.
    script = "import csv; next(csv.reader(['a' * 200_000]))"
    assert "field limit" in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    with pytest.raises(TypeError):
        csv.reader([], field_size_limit=200_000)


@pytest.mark.parametrize(("patch", "is_done"), [("", "True"), ("patches.shorten_imports()", "False")])
def test_pydantic_still_reads_docstrings_and_httpx_still_loads_its_command_line_at_import(patch, is_done):
    program = f"""
import ast, sys
from evalstore._internal import patches
{patch}
sources, parse = [], ast.parse
ast.parse = lambda source, *rest, **options: sources.append(source) or parse(source, *rest, **options)
import httpx, evalstore.models.base
print(any("class PageRequest" in source for source in sources), "pygments" in sys.modules)
"""
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert printed.split() == [is_done, is_done]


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


def test_a_silent_connection_is_dropped_within_twelve_seconds_only_with_the_patch():
    assert int(run(INSTALL + SECONDS_OF_SILENCE).stdout) == 12
    assert int(run(SECONDS_OF_SILENCE).stdout) > 12


def test_the_reader_of_a_malformed_body_is_told_only_with_the_patch():
    assert run(INSTALL + ERROR_OF_MALFORMED_BODY).stdout == "ClientPayloadError\n"
    assert run(ERROR_OF_MALFORMED_BODY).stdout == "NoneType\n"


def test_pydantic_still_warns_of_a_field_named_schema():
    with pytest.warns(UserWarning, match="shadows"):
        pydantic.create_model("Plain", schema=(str, ""))
    with warnings.catch_warnings(action="error"), patches.field_named_schema():
        pydantic.create_model("Patched", schema=(str, ""))
