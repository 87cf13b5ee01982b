"""The Berkeley Function Calling Leaderboard: turns of messages, and functions with Python's names for types."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from evalstore.formats._reading import Record
from evalstore.formats.layouts import LABEL_FIELDS, Draft, Source, Unreadable
from evalstore.formats.layouts._messages import messages_of, said_in, tools_of, with_history
from evalstore.formats.layouts._spool import Spool
from evalstore.formats.layouts._tool_layout import ToolLayout

# Java's and JavaScript's names appear too. A type that is not here, such as `any`, allows any value.
_JSON_TYPES = {
    spelling: kind
    for kind, spellings in {
        "object": "object dict hashmap hashtable",
        "array": "array list tuple arraylist queue stack",
        "number": "number float double",
        "integer": "integer int long short byte bigint",
        "string": "string str char",
        "boolean": "boolean bool",
        "null": "null",
    }.items()
    for spelling in spellings.split()
}
_ANSWERS_FOLDER = "possible_answer"
_HOW_ANSWERS_JOIN = (
    f"the command line and the Python client read the answers from {_ANSWERS_FOLDER}/ beside the questions"
)
_ANSWERS_ALONE = f"The row is an answer of BFCL's, without its question. Import the questions: {_HOW_ANSWERS_JOIN}."
_NO_ANSWER = "Found no expected tool calls, as the question has no ground_truth beside it"


class Bfcl(ToolLayout):
    name = "bfcl"
    by_name = LABEL_FIELDS
    sources = {  # noqa: RUF012
        **dict.fromkeys(("prompt", "input", "follow_ups"), "question"),
        **dict.fromkeys(("expected_response", "expected_tool_calls"), "ground_truth"),
        "tools": "function",
    }

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._answers: Spool | None = None

    def close(self) -> None:
        if self._answers is not None:
            self._answers.close()

    @classmethod
    def matches(cls, record: Record, source: Source) -> bool:
        match source.parsed(record.get("question")):
            case [[{"role": _, "content": _}, *_], *_]:
                return True
            case str() | [{"role": _}, *_]:
                match source.parsed(record.get("function")):
                    case {"name": _, "parameters": _} | [{"name": _, "parameters": _}, *_]:
                        return True
        return record.keys() == {"id", "ground_truth"} and isinstance(record["ground_truth"], list)

    def read(self, record: Record, line: int) -> Iterator[Draft]:
        if "question" not in record:
            raise self.source.reading.refusal(_ANSWERS_ALONE, line)
        if self.folder and record.get("ground_truth") in (None, ""):
            self._add_answer(record)
        found = self._turns(self.source.parsed(record.pop("question")), line)
        found["tools"] = tools_of(record.pop("function", None))
        for tool in found["tools"]:
            _use_json_types(tool["parameters"])
        if not found["tools"] and "involved_classes" in record:
            self.source.count("Offered no tools where the row only names the classes that have them", line)
        match self.source.parsed(record.get("ground_truth")):
            case [dict(), *_] as calls:
                found["expected_tool_calls"] = [self._call(name, call[name], line) for call in calls for name in call]
            case [_, *_]:
                self.source.count("Kept a ground_truth that is Python code as metadata, and not as tool calls", line)
            case None:
                self.source.count(
                    _NO_ANSWER if self.folder and self.folder.found else f"{_NO_ANSWER}; {_HOW_ANSWERS_JOIN}", line
                )
        yield Draft(found, record)

    def _add_answer(self, question: Record) -> None:
        if self._answers is None:
            self._answers = Spool()
            self._read_answers(self._answers)
        for answer in self._answers[str(question.get("id"))]:
            question["ground_truth"] = answer

    def _read_answers(self, answers: Spool) -> None:
        assert self.folder
        name = f"{_ANSWERS_FOLDER}/{Path(self.source.filename).name}"
        # The sets in which no call is right have no file of answers.
        if not os.path.lexists(self.folder.path / name):
            return
        for path in self.find(name):
            for line, answer in self.records_in(path):
                if not isinstance(answer, dict) or not answer.keys() >= {"id", "ground_truth"}:
                    raise Unreadable(f"Line {line} of {name} must have an id and a ground_truth.")
                if str(answer["id"]) in answers:
                    raise Unreadable(f"Line {line} of {name} has the id of an earlier line.")
                answers.add(str(answer["id"]), answer["ground_truth"])

    def _turns(self, question: Any, line: int) -> dict[str, Any]:
        if isinstance(question, str):
            return {"prompt": question}
        first, *later = question if isinstance(question[0], list) else [question]
        opening = with_history(messages_of(first))
        if opening["expected_response"] or opening["expected_tool_calls"]:
            raise Unreadable("The first turn ends with a message of the assistant's.", "input")
        follow_ups = []
        for turn in later:
            if not turn:
                self.source.count("Left out a turn that has no message", line)
            elif [message["role"] for message in messages_of(turn)] == ["user"]:
                follow_ups.append({"prompt": said_in(turn[0])})
            else:
                raise Unreadable("Each later turn must be one message of the user's.", "followUps")
        return {"input": opening["input"], "follow_ups": follow_ups}

    def _call(self, name: str, allowed: dict[str, Any], line: int) -> dict[str, Any]:
        """Each argument has a list of right values, in which "" lets it be left out. We can expect only one."""
        try:
            return {"name": name, "arguments": _only_arguments(allowed)}
        except _SeveralValues:
            self.source.count("Expected a call with any arguments where ground_truth allows several", line)
            return {"name": name}


class _SeveralValues(Exception):
    pass


def _only_arguments(allowed: Any) -> Any:
    if isinstance(allowed, list):
        return list(map(_only_arguments, allowed))
    if not isinstance(allowed, dict):
        return allowed
    if not all(isinstance(values, list) and len(values) == 1 for values in allowed.values()):
        raise _SeveralValues
    return {name: _only_arguments(value) for name, (value,) in allowed.items() if value != ""}


def _use_json_types(schema: Any) -> None:
    if not isinstance(schema, dict):
        return
    if isinstance(kind := schema.get("type"), str):
        if known := _JSON_TYPES.get(kind.lower()):
            schema["type"] = known
        else:
            del schema["type"]
    if "items" in schema:
        _use_json_types(schema["items"])
    if isinstance(members := schema.get("properties"), dict):
        for member in members.values():
            _use_json_types(member)
