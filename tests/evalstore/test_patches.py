"""Each test shows that a library still needs its patch. When one fails, delete the patch and the test."""

import csv
import socket
import subprocess
import sys

import httpx
import pytest
import yaml
from python_calamine import CalamineWorkbook
from xlsxwriter import Workbook

from evalstore._internal import patches


def test_xlsxwriter_still_garbles_escapes_that_share_an_underscore(tmp_path):
    text = "_x0041_x0042_"
    with Workbook(tmp_path / "book.xlsx", {"constant_memory": True}) as workbook:
        workbook.add_worksheet("plain").write_string(0, 0, text)
        workbook.add_worksheet("patched", patches.exact_worksheet_class()).write_string(0, 0, text)

    with CalamineWorkbook.from_path(tmp_path / "book.xlsx") as saved:
        assert saved.get_sheet_by_name("patched", load_merged_cells=False).to_python() == [[text]]
        assert saved.get_sheet_by_name("plain", load_merged_cells=False).to_python() != [[text]]


def test_pyyaml_still_converts_a_scalar_unchecked():
    with pytest.raises(KeyError):
        yaml.safe_load("!!bool maybe")
    with pytest.raises(yaml.YAMLError, match="no valid bool"):
        yaml.load("!!bool maybe", patches.checked_loader_class())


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
