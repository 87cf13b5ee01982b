"""Inspect: samples with an input and a target, whose messages may name pictures and other local files."""

import re
from collections.abc import Iterator
from typing import Any

from evalstore._internal.inputs import IN_SAMPLE_METADATA
from evalstore.formats import _chats as chats
from evalstore.formats import _fields as fields
from evalstore.formats._json_values import as_written
from evalstore.formats._reading import Record
from evalstore.formats.layouts import Draft, LocalFile, Source
from evalstore.formats.layouts._tool_layout import UNUSED_FILES, ToolLayout
from evalstore.models.artifacts import ArtifactRole

_MEDIA = ("image", "audio", "video", "document")
_OPTIONAL = ("description", "files", "setup", "checkpoint")
# `to_inspect` gives every sample both.
_NAMES_OF_OURS = frozenset({"eval_name", "variant_name"})
_NOT_LOCAL = re.compile(r"data:|(?!file:)\w+://")


class Inspect(ToolLayout):
    name = "inspect"
    sources = {"choices": "choices", **{field: f"metadata.{field}" for field in IN_SAMPLE_METADATA}}  # noqa: RUF012

    @classmethod
    def matches(cls, record: Record, source: Source) -> bool:
        if "input" not in record or record.keys() & {"instruction", "prompt", "question"}:
            return False
        return "target" in record or any(map(_path_in, _parts(record["input"])))

    def read(self, record: Record, line: int) -> Iterator[Draft]:
        given = self._take_our_fields(record) if "metadata" in record else {}
        if "files" in record:
            for name in _OPTIONAL:
                if record.get(name, "") is None:
                    del record[name]
        if chats.is_chat(record.get("input")):
            record["input"] = list(map(_plain_message, record["input"]))
        if paths := [path for part in _parts(record.get("input")) if (path := _path_in(part))]:
            # An agent can do nothing with a path on this machine. It gets the file as the example's own.
            for message in record["input"]:
                if isinstance(message.get("content"), list):
                    message["content"] = [part for part in message["content"] if not _path_in(part)]
            given["metadata"] = {"named_files": paths}
        if isinstance(choices := self.source.parsed(record.get("choices")), str):
            del record["choices"]
            given["choices"] = [
                choice.strip() for choice in choices.rstrip(", ").split("," if "," in choices else None)
            ]
        if isinstance(files := self.source.parsed(record.get("files")), dict):
            for name in files:
                self.note(f"{UNUSED_FILES}, as they are for a sandbox", name)
        yield Draft(given, record, [LocalFile(ArtifactRole.INPUT, path) for path in paths])

    def _take_our_fields(self, record: Record) -> Record:
        """The fields that `to_inspect` put in the metadata. In other samples, those names may mean anything."""
        metadata = self.source.parsed(record["metadata"])
        if not isinstance(metadata, dict) or not metadata.keys() >= _NAMES_OF_OURS:
            return {}
        record["metadata"], found = metadata, {}
        for field in IN_SAMPLE_METADATA:
            if field in metadata and field not in record and field not in self.source.reading.chosen:
                try:
                    converted = fields.CONVERTERS[field](metadata[field])
                except ValueError:
                    self.note("Kept these as metadata where they do not have the form of the field", field)
                    continue
                # Any value would do as tags or a split, once it has been rewritten.
                if field in fields.COMMONLY_NAMED or converted == metadata[field]:
                    found[field] = metadata.pop(field)
        return found


def _plain_message(message: Record) -> Record:
    """A message that Inspect saved, without its own id and empty members, and with its calls in OpenAI's form."""
    if "source" in message:
        message = {name: value for name, value in message.items() if value is not None and name != "id"}
    if isinstance(calls := message.get("tool_calls"), list):
        message["tool_calls"] = list(map(_plain_call, calls))
    return message


def _plain_call(call: Any) -> Any:
    match call:
        case {"id": call_id, "function": str(name), "arguments": arguments}:
            return {"id": call_id, "type": "function", "function": {"name": name, "arguments": as_written(arguments)}}
    return call


def _parts(given: Any) -> list[Any]:
    messages = given if chats.is_chat(given) else ()
    return [part for message in messages if isinstance(message.get("content"), list) for part in message["content"]]


def _path_in(part: Any) -> str | None:
    if not isinstance(part, dict) or part.get("type") not in _MEDIA:
        return None
    place = part.get(part["type"])
    return place.removeprefix("file://") if isinstance(place, str) and not _NOT_LOCAL.match(place) else None
