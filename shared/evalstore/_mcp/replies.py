"""Fits the server's reply into what an assistant can read at once."""

from typing import Any

from evalstore._internal import exact_json
from evalstore.errors import TooLarge

MOST_CHARACTERS = 40_000
_LEAST_TEXT = 100
_CHARACTERS_PER_ITEM = 20
_CUT = "Long texts, lists and objects are cut where it says so. Ask for fewer items to see more of each."


def fitted(content: bytes) -> str:
    """No item of a page is left out, so its cursor still leads to the next one."""
    reply = exact_json.loads(content)
    is_page = isinstance(reply["data"], list)
    items = [_without_empty(item) for item in (reply["data"] if is_page else [reply["data"]])]
    text, longest = exact_json.dumps(reply | {"data": items if is_page else items[0]}), MOST_CHARACTERS
    while len(text) > MOST_CHARACTERS:
        if (longest := longest * 3 // 4) < _LEAST_TEXT:
            raise TooLarge(f"The reply has over {MOST_CHARACTERS:,} characters. Ask for fewer items, with pageSize.")
        cut = [{name: _cut(value, longest) for name, value in item.items()} for item in items]
        text = exact_json.dumps(reply | {"data": cut if is_page else cut[0], "note": _CUT})
    return text


def _without_empty(item: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in item.items() if value not in (None, [], {})}


def _cut(value: Any, longest: int) -> Any:
    most = longest // _CHARACTERS_PER_ITEM
    if isinstance(value, str) and len(value) > longest:
        # An answer or an error is often at the end.
        half = longest // 2
        return f"{value[:half]}[cut: {len(value) - 2 * half:,} characters]{value[-half:]}"
    if isinstance(value, list):
        rest = [f"[cut: {len(value) - most:,} items]"] if len(value) > most else []
        return [_cut(item, longest) for item in value[:most]] + rest
    if isinstance(value, dict):
        kept = {_cut(name, longest): _cut(item, longest) for name, item in list(value.items())[:most]}
        return kept | ({"[cut]": f"{len(value) - most:,} fields"} if len(value) > most else {})
    return value
