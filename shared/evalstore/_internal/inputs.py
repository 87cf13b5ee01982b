"""What an example gives an agent: a prompt kept in step with its structured input, and a sandbox's files."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from evalstore._internal import exact_json

SANDBOX_FILES, SANDBOX_SETUP = "sandbox_files", "sandbox_setup"
"""The metadata fields that hold the paths of an eval's `files` and `setup`."""

IN_SAMPLE_METADATA = ("tags", "split", "tools", "follow_ups", "expected_tool_calls", "reference_context", "assertions")
"""An Inspect sample has no place for these fields but its metadata, which is not sent to the model."""

StructuredInput = dict[str, Any] | list[dict[str, Any]]
_Path = tuple[str | int, ...]

_MAIN_TEXT_NAMES = ("query", "task", "prompt", "question", "input", "instruction")


def prompt_of(structured: StructuredInput, as_json: Callable[[Any], str] = exact_json.dumps) -> str:
    """The input's main text: its query or last user message, or else the whole of it as JSON."""
    for _, text in _main_texts(structured):
        return text
    return as_json(structured)


def has_main_text(structured: StructuredInput) -> bool:
    return next(_main_texts(structured), None) is not None


def holds(structured: StructuredInput, prompt: str) -> bool:
    return locate(structured, prompt) is not None


def agree(structured: StructuredInput, prompt: str) -> bool:
    """False if the input has a main text and the prompt is something else."""
    return holds(structured, prompt) or not has_main_text(structured)


def input_after_edit(structured: StructuredInput, old_prompt: str, new_prompt: str) -> StructuredInput:
    """The input once its prompt has been edited."""
    if (path := locate(structured, old_prompt)) is not None:
        edited: StructuredInput = _replace(structured, path, new_prompt)
        return edited
    if old_prompt == exact_json.dumps(structured):
        with contextlib.suppress(ValueError):
            if isinstance(parsed := exact_json.loads(new_prompt), dict):
                return parsed
    return structured


def prompt_after_edit(old: StructuredInput | None, old_prompt: str, new: StructuredInput) -> str:
    """The prompt once its input has been edited: the text that is now in the prompt's place."""
    if isinstance(old, dict) and "messages" not in old:
        path = locate(old, old_prompt)
        for place, text in _texts(new, ()):
            if place == path:
                return text
    # A message may have several texts, and the prompt need not be its first.
    if any(text == old_prompt for _, text in _main_texts(new)):
        return old_prompt
    written_apart = old is None or old_prompt != exact_json.dumps(old)
    if written_apart and not has_main_text(new):
        return old_prompt
    return prompt_of(new)


def locate(structured: StructuredInput, prompt: str) -> _Path | None:
    """The steps that lead to the prompt in the input, if it is there."""
    # An import may have taken the prompt from any field of an object, so all are candidates.
    candidates = [*_main_texts(structured), *(_texts(structured, ()) if isinstance(structured, dict) else ())]
    return next((path for path, text in candidates if text == prompt), None)


def _main_texts(value: Any, path: _Path = ()) -> Iterator[tuple[_Path, str]]:
    if isinstance(value, dict):
        for name in _MAIN_TEXT_NAMES:
            if isinstance(value.get(name), str):
                yield (*path, name), value[name]
        yield from _main_texts(value.get("messages"), (*path, "messages"))
    elif isinstance(value, list):
        # Some evaluations put the whole question in a system message, and have no user.
        for role in ("user", "system"):
            for index in reversed(range(len(value))):
                if isinstance(message := value[index], dict) and message.get("role") == role:
                    yield from _message_texts(message.get("content"), (*path, index, "content"))
                    return


def _message_texts(content: Any, path: _Path) -> Iterator[tuple[_Path, str]]:
    if isinstance(content, str):
        yield path, content
    elif isinstance(content, list):
        for index, part in enumerate(content):
            if isinstance(part, dict) and isinstance(part.get("text"), str):
                yield (*path, index, "text"), part["text"]


def _texts(value: Any, path: _Path) -> Iterator[tuple[_Path, str]]:
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _texts(item, (*path, step))


def _replace(value: Any, path: _Path, text: str) -> Any:
    if not path:
        return text
    edited = value.copy()
    edited[path[0]] = _replace(value[path[0]], path[1:], text)
    return edited
