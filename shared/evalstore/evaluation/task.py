"""The side of an example that an agent may see."""

from dataclasses import dataclass, field
from typing import Any, Protocol

from evalstore._internal import exact_json, inputs
from evalstore._internal.choices import letter_of
from evalstore._internal.text_files import decode
from evalstore.models.examples import Tool


@dataclass(frozen=True, slots=True)
class TaskFile:
    filename: str
    mime_type: str
    content: bytes = field(repr=False)

    @property
    def text(self) -> str:
        """Raises UnicodeDecodeError if the file is not text."""
        return decode(self.content)


@dataclass(frozen=True, slots=True)
class Task:
    """All that an agent is given of an example. It has no place for a reference or metadata."""

    prompt: str
    """What the agent is asked in this turn."""
    input_json: str | None
    """Like `tools_json`, it stays as it is stored, so that no digit or key order changes on the way to the agent."""
    context: str | list[str] | None
    """The example's context."""
    choices: list[str]
    """The choices, in this trial's order."""
    tools_json: str | None
    follow_ups: list[str]
    """The later prompts. Each is for the agent once it has answered the one before."""
    file: TaskFile | None = None
    """The input file, with its `filename`, `mime_type`, `content` and `text`. Only a function gets it here."""
    earlier: list[dict[str, Any]] | None = None
    """The conversation so far, if the prompt is a follow-up."""

    @property
    def text(self) -> str:
        """This turn's whole request as one text: the prompt, with any input, context and choices."""
        return self.prompt if self.earlier else self.question + self.appendix

    @property
    def messages(self) -> list[dict[str, Any]]:
        """The conversation as a chat API takes it, up to and with this turn's request."""
        if self.earlier:
            return [*self.earlier, {"role": "user", "content": self.prompt}]
        messages = self.chat or [{"role": "user", "content": self.question}]
        if appendix := self.appendix:
            if not (asked := [message for message in messages if message["role"] == "user"]):
                return [*messages, {"role": "user", "content": appendix.lstrip()}]
            content = asked[-1].get("content") or ""
            has_parts = isinstance(content, list)
            asked[-1]["content"] = (
                [*content, {"type": "text", "text": appendix}] if has_parts else f"{content}{appendix}"
            )
        return messages

    @property
    def history(self) -> list[dict[str, Any]]:
        """The messages before this turn's."""
        return self.messages[:-1]

    @property
    def input(self) -> inputs.StructuredInput | None:
        """The example's structured input, if it has one."""
        return exact_json.loads(self.input_json) if self.input_json else None

    @property
    def tools(self) -> list[Tool]:
        """The functions that the agent is offered."""
        return [Tool(**tool) for tool in _items(self.tools_json)]

    @property
    def passages(self) -> list[str]:
        return [self.context] if isinstance(self.context, str) else self.context or []

    @property
    def lettered_choices(self) -> str:
        return "\n".join(f"{letter_of(place)}. {choice}" for place, choice in enumerate(self.choices))

    @property
    def question(self) -> str:
        """The prompt and any structured input, as text. The prompt is left out if the input holds it."""
        if self.input_json is None:
            return self.prompt
        return self.input_json if self._is_prompt_in_input else f"{self.prompt}\n\n{self.input_json}"

    @property
    def chat(self) -> list[dict[str, Any]]:
        """The input's messages, if they are all that the question holds."""
        chat: Any = self.input if self._is_prompt_in_input else None
        if isinstance(chat, dict) and chat.keys() == {"messages"}:
            chat = chat["messages"]
        is_chat = isinstance(chat, list) and all(isinstance(message, dict) and "role" in message for message in chat)
        return chat if is_chat else []

    @property
    def appendix(self) -> str:
        """The context and the choices, as they follow the question."""
        sections = ["Context:\n" + "\n\n".join(self.passages)] if self.passages else []
        if self.choices:
            sections += [self.lettered_choices, "Answer with the letter of the correct choice."]
        return "".join(f"\n\n{section}" for section in sections)

    @property
    def _is_prompt_in_input(self) -> bool:
        structured = self.input
        return structured is not None and (self.prompt == self.input_json or inputs.holds(structured, self.prompt))


class StoredExample(Protocol):
    """A `Row`, or anything else with its fields."""

    @property
    def prompt(self) -> str: ...
    @property
    def input(self) -> str | None: ...
    @property
    def context(self) -> str | None: ...
    @property
    def choices(self) -> str | None: ...
    @property
    def tools(self) -> str | None: ...
    @property
    def follow_ups(self) -> str | None: ...


def task_of(example: StoredExample) -> Task:
    """The one way from an example to an agent. Give it `example.to_row()`, or a stored revision."""
    return Task(
        prompt=example.prompt,
        input_json=example.input,
        context=exact_json.loads(example.context) if example.context else None,
        choices=_items(example.choices),
        tools_json=example.tools,
        follow_ups=[turn["prompt"] for turn in _items(example.follow_ups)],
    )


def _items(stored: str | None) -> list[Any]:
    return exact_json.loads(stored) if stored else []
