"""Every place where this package overrides a library or works around it.

Each patch imports its library when it is called, so this module loads none. `tests/evalstore/test_patches.py` has a
test for each, which fails once the library no longer needs the patch.
"""

import csv
import re
import sys
from functools import cache
from typing import Any, NoReturn

_NEEDS_XLSX_ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")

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


@cache
def checked_loader_class() -> Any:
    """PyYAML's safe loader converts a scalar without checking it, so `!!bool maybe` is a KeyError with no line."""
    import yaml

    class CheckedLoader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
        def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
            try:
                return super().construct_object(node, deep)
            except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
                problem = f"the value is no valid {node.tag.rpartition(':')[2]}; put it in quotes"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark) from None

    return CheckedLoader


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
