"""An example as labelled texts, one for each message, passage or metadata key, for a person to read and compare.

Examples are in the form that the API sends. No text is JSON, so line breaks and quotation marks read as they are.
"""

import json
import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from pydantic.alias_generators import to_camel

from evalstore._internal.readable import READABLE
from evalstore._internal.rows import REFERENCE_FIELDS, TASK_FIELDS

GIVEN = (*map(to_camel, TASK_FIELDS), "inputArtifact")
"""The fields that an agent gets. It also gets the prompt of each follow-up."""
WITHHELD = (*map(to_camel, REFERENCE_FIELDS), "expectedArtifact", "key", "tags", "split", "metadata", "sandbox")

_LABELS = {
    "inputArtifact": "Input file",
    "expectedArtifact": "Expected file",
    "followUps": "Follow-ups",
    "sequenceNumber": "Number",
}
_ITEM_LABELS = {"acceptedResponses": "Also accepted", "context": "Context", "referenceContext": "Reference context"}
# Text that would read as another kind of value is quoted, so that a change from "3" to 3 shows.
_LOOKS_TYPED = re.compile(r"true|false|null|\[\]|\{\}|-?\d+(?:\.\d+)?(?:[eE][+-]?\d+)?|\s*")
_HASH_SHOWN = 8


class Part(NamedTuple):
    label: str
    text: str


class Aligned(NamedTuple):
    """A part before and after a change. None where the example lacks it."""

    label: str
    before: str | None
    after: str | None


def label_of(field: str) -> str:
    return _LABELS.get(field) or re.sub(r"(?=[A-Z])", " ", field).capitalize()


def parts_of(example: Mapping[str, Any], fields: Iterable[str] = (*GIVEN, *WITHHELD)) -> list[Part]:
    """The parts of those fields that the example uses. A prompt that is also a part of the input is listed once."""
    by_field = {field: list(_parts(field, example[field])) for field in fields if example.get(field)}
    if "prompt" in by_field and any(part.text == example["prompt"] for part in by_field.get("input", ())):
        del by_field["prompt"]
    return [part for parts in by_field.values() for part in parts]


def changed_parts(change: Mapping[str, Any]) -> list[Aligned]:
    """What differs in a change of the API's. For an example that was added or removed, that is all of it."""
    sides = (change["before"], change["after"])
    fields = change["fields"] or (*GIVEN, *WITHHELD)
    before, after = (parts_of(example, fields) if example else [] for example in sides)
    if differing := [part for part in aligned(before, after) if part.before != part.after]:
        return differing
    # Such as the order of a message's members, which no part shows.
    return [Aligned(label_of(field), *(outline(example[field]) for example in sides)) for field in change["fields"]]


def message_part(message: Mapping[str, Any]) -> Part:
    content = message.get("content")
    pieces = content if isinstance(content, list) else [content] if content else []
    texts = [_text_of(piece) for piece in pieces]
    if others := {name: value for name, value in message.items() if name not in ("role", "content") and value}:
        texts.append(outline(others))
    return Part(f"{str(message['role']).capitalize()} message", "\n".join(texts))


def aligned(before: Sequence[Part], after: Sequence[Part]) -> list[Aligned]:
    """Every part of both, in order. So a message that is put in does not make all the later ones look changed."""
    from rapidfuzz.distance import Indel  # Slow to import.

    pairs, old_start, new_start = [], 0, 0
    # The last block is empty, and lies at the end of both.
    for same in Indel.opcodes(before, after).as_matching_blocks():
        pairs += _paired_by_label(before[old_start : same.a], after[new_start : same.b])
        pairs += [Aligned(label, text, text) for label, text in before[same.a : same.a + same.size]]
        old_start, new_start = same.a + same.size, same.b + same.size
    return pairs


def outline(value: Any) -> str:
    """A JSON value as indented lines, with a line for each member."""
    if isinstance(value, dict) and value:
        return "\n".join(f"{name}:{_nested(member)}" for name, member in value.items())
    if isinstance(value, list) and value:
        return "\n".join("• " + outline(item).replace("\n", "\n  ") for item in value)
    if isinstance(value, str) and not _LOOKS_TYPED.fullmatch(value):
        return value
    return json.dumps(value, ensure_ascii=False)


def _nested(value: Any) -> str:
    gap = "\n" if isinstance(value, dict | list) and value else " "
    return (gap + outline(value)).replace("\n", "\n  ")


def _paired_by_label(before: Sequence[Part], after: Sequence[Part]) -> list[Aligned]:
    unpaired: defaultdict[str, deque[str]] = defaultdict(deque)
    for label, text in before:
        unpaired[label].append(text)
    kept = [Aligned(label, unpaired[label].popleft() if unpaired[label] else None, text) for label, text in after]
    return [*(Aligned(label, text, None) for label, texts in unpaired.items() for text in texts), *kept]


def _parts(field: str, value: Any) -> Iterator[Part]:
    if field == "input":
        yield from _input_parts(value)
    elif field == "metadata":
        yield from (Part(f"Metadata: {name}", outline(member)) for name, member in value.items())
    elif field == "tools":
        for tool in value:
            details = [tool.get("description"), None if tool.get("parameters") is None else outline(tool["parameters"])]
            yield Part(f"Tool: {tool['name']}", "\n".join(filter(None, details)))
    elif field in _ITEM_LABELS:
        yield from (Part(_ITEM_LABELS[field], text) for text in ([value] if isinstance(value, str) else value))
    else:
        yield Part(label_of(field), _whole_text(field, value))


def _whole_text(field: str, value: Any) -> str:
    if field in READABLE:
        return READABLE[field](value)
    if field.endswith("Artifact"):
        facts = f"{value['size']:,} bytes, {value['mimeType']}, checksum {value['contentHash'][:_HASH_SHOWN]}"
        return "\n".join(filter(None, [f"{value['filename']} ({facts})", value.get("description")]))
    if field == "tags":
        return ", ".join(f"“{tag}”" if "," in tag else tag for tag in value)
    if field == "sandbox":
        return str(value["type"]) + ("" if value.get("config") is None else f"\n{outline(value['config'])}")
    return str(value)


def _input_parts(structured: Any) -> Iterator[Part]:
    for name, member in structured.items() if isinstance(structured, dict) else [("messages", structured)]:
        is_chat = isinstance(member, list) and member and all(isinstance(m, dict) and "role" in m for m in member)
        yield from map(message_part, member) if is_chat else [Part(f"Input: {name}", outline(member))]


def _text_of(piece: Any) -> str:
    """Of a message's content, or of one piece of it."""
    if isinstance(piece, dict) and piece.keys() <= {"type", "text"}:
        piece = piece.get("text", piece)
    return piece if isinstance(piece, str) else outline(piece)
