"""The libraries that only some features need, and the error that says how to install them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from evalstore.errors import EvalstoreError

Extra = Literal["xlsx", "parquet", "check", "pandas", "inspect", "mcp"]

_FEATURE_AND_LIBRARIES: dict[Extra, tuple[str, str]] = {
    "xlsx": ("read or write an xlsx file", "python-calamine xlsxwriter"),
    "parquet": ("read or write a Parquet file", "pyarrow"),
    "check": ("check a dataset on this machine", "numpy"),
    "pandas": ("use a data frame", "pandas"),
    "inspect": ("make samples for Inspect or read its logs", "inspect-ai"),
    "mcp": ("serve a coding assistant", "mcp"),
}


class MissingExtra(EvalstoreError, ModuleNotFoundError):
    """A feature's library is not installed."""

    code = "MISSING_EXTRA"


@contextmanager
def needs_extra(extra: Extra) -> Iterator[None]:
    """Wrap the imports of an extra's libraries, so that a missing one raises `MissingExtra`."""
    try:
        yield
    except ModuleNotFoundError as cause:
        feature, libraries = _FEATURE_AND_LIBRARIES[extra]
        error = MissingExtra(f"To {feature}, run `pip install {libraries}` or install evalstore's `{extra}` extra.")
        error.name = cause.name
        raise error from cause
