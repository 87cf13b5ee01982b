"""JSON as a file has it: a number keeps its spelling until it is known what the number is for."""

import ast
import contextlib
import json
import math
import re
from typing import Any, NoReturn

import jiter
import msgspec

from evalstore._internal import exact_json
from evalstore.formats._reading import TOO_DEEP

# A minus sign counts towards the 4,300 characters that `exact_json` reads back.
_MAX_INTEGER_LENGTH = 4300
# Python's parser takes a few hundred bytes for each value.
_MAX_LITERAL_LENGTH = 2**19
_QUOTED = r"""(?:'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+")"""
_SIMPLE_LIST = re.compile(r"\['[^'\\\n]*+'(?:, '[^'\\\n]*+')*+\]")
_NUMPY_TEXTS = re.compile(rf"\[{_QUOTED}(?:\s++{_QUOTED})++\]")
# Inside a dict, NumPy prints `array(['a', 'b'], dtype=object)`, over several lines if it is long.
_NUMPY_SYNTAX = re.compile(
    rf"(?P<quoted>{_QUOTED})|(?P<opening>array\(\[ *)|(?P<closing>\](?:,\s*+dtype=[\w'<]++)?\))|,\s++"
)


Number = jiter.LosslessFloat
"""A number with a fraction or an exponent: `1.10` as an answer, and 1.1 in metadata. It equals only itself."""


def number(text: str) -> Number:
    return Number(text.encode())


def _to_float(written: Number) -> float:
    if not math.isfinite(value := float(written)):
        raise ValueError("holds a number that is infinite or too large; write it as text")
    return value


def _object(members: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(members)
    if len(found) != len(members):
        repeated = next(name for name, _ in members if found.pop(name, members) is members)
        raise ValueError(f"has the name {repeated[:80]!r} twice in one object")
    return found


def _constant(name: str) -> NoReturn:
    raise ValueError(f"holds {name}, which is not JSON; write null, or put it in quotes")


DECODER = json.JSONDecoder(object_pairs_hook=_object, parse_float=number, parse_constant=_constant)
PARSE_ERRORS = (ValueError, RecursionError)

_encode_stored = msgspec.json.Encoder(enc_hook=_to_float).encode
_encode_as_written = msgspec.json.Encoder(enc_hook=lambda written: msgspec.Raw(bytes(written))).encode


def parse(text: str) -> Any:
    try:
        return jiter.from_json(
            text.encode(),
            allow_inf_nan=False,
            catch_duplicate_keys=True,
            float_mode="lossless-float",
            cache_mode="keys",
        )
    except ValueError:
        # It takes three times as long, but its faults are those that `explain` knows, as in a JSON document.
        return DECODER.decode(text)


def explain(error: Exception) -> str:
    """Why JSON could not be parsed or stored, to follow the name of what holds it."""
    if isinstance(error, json.JSONDecodeError):
        return f"is not valid JSON ({error.msg.removesuffix(' at').removesuffix(' starting')})"
    if isinstance(error, RecursionError):
        return TOO_DEEP
    if isinstance(error, UnicodeEncodeError):
        return "holds half of a character (a lone surrogate), as text that was cut short does"
    if "integer string conversion" in str(error):
        return "holds a number of more than 4,300 digits; write it as text"
    return str(error)


def parse_cell(text: str) -> Any:
    """JSON, or a list or dict exactly as Python or NumPy prints it, which is how a data frame saves one in a cell."""
    try:
        # The slower of the two parsers could only fail again on what starts with Python's quotation mark.
        return _parse_printed(text) if text.startswith(("['", "{'")) else parse(text)
    except json.JSONDecodeError:
        with contextlib.suppress(json.JSONDecodeError):
            return _parse_printed(text)
        raise


def _parse_printed(text: str) -> Any:
    if _SIMPLE_LIST.fullmatch(text):
        return text[2:-2].split("', '")
    if len(text) <= _MAX_LITERAL_LENGTH and ("'" in text or _NUMPY_TEXTS.fullmatch(text)):
        with contextlib.suppress(*PARSE_ERRORS, SyntaxError, TypeError, MemoryError):
            # Python would read NumPy's `['a' 'b']` as one text.
            if _NUMPY_TEXTS.fullmatch(text):
                return [ast.literal_eval(item) for item in re.findall(_QUOTED, text)]
            bare = _NUMPY_SYNTAX.sub(_without_numpy, text) if "array([" in text else text
            if repr(value := ast.literal_eval(bare)) == bare and isinstance(value, list | dict):
                return parse(json.dumps(value))
    return parse(text)


def _without_numpy(found: re.Match[str]) -> str:
    return found["quoted"] or ("[" if found["opening"] else "]" if found["closing"] else ", ")


def parse_or_keep(text: str) -> Any:
    """The object or list that the text spells, or else the text."""
    if text.lstrip().startswith(("{", "[")):
        try:
            return parse_cell(text)
        except PARSE_ERRORS:
            return text
    return text


def as_written(value: Any) -> str:
    """Text as it is, and anything else as its JSON text."""
    return value if isinstance(value, str) else _encode_as_written(value).decode()


def as_stored(value: Any, max_depth: int) -> str:
    """The form of `exact_json.dumps`. Raises ValueError if the value cannot be stored."""
    text = _encode_stored(value).decode()
    # Walking a value is slow, and its text shows when there is nothing to find.
    if "\\u0000" in text or (len(text) > 2 * max_depth and text.count("{") + text.count("[") > max_depth):
        exact_json.check_storable(value, max_depth)
    if len(text) > _MAX_INTEGER_LENGTH:
        exact_json.loads(text)
    return text


def least_size(text: str) -> int:
    """A lower bound for this JSON's size once its layout is gone and its escapes are undone."""
    saved = 5 * text.count("\\") + sum(map(text.count, " \t\r\n"))
    return max(len(text) - saved, len(text) // 6)


def is_too_large(text: str, max_size: int) -> bool:
    return len(text) > max_size and least_size(text) > max_size
