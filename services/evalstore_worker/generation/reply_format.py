"""The format that the orchestrator is asked to reply in, as words and as a JSON Schema."""

from dataclasses import dataclass
from typing import Any, get_args

from evalstore.models.examples import Assertion

PLACEHOLDER = "..."

Schema = dict[str, Any]

_OUTLINE = (
    "Reply with JSON only, in this format:\n"
    '{"name": "...", "description": "...", "examples": '
    '[{"prompt": "...", "expected_response": "...", "tags": ["..."]}]}\n'
    '"name" and "description" are a short title and one sentence for the whole set. '
    '"prompt" is what a user says to the agent, and "expected_response" is a correct answer.'
)
# In words, since a small model copies an outline's placeholder where it should copy the passage.
# It asks for no title, which one passage could not give for the whole set.
_OUTLINE_WITH_QUOTATIONS = (
    'Reply with JSON only: an object whose "examples" is a list of objects. In each, "reference_context" is a list of '
    'sentences copied word for word from the passage, "prompt" is a question that they answer, "expected_response" is '
    'the answer, and "tags" is a list of topics. The agent does not see the passage, so the question must make sense '
    "without it."
)
_CALLS = (
    'Give each example "expected_tool_calls" [{"name", "arguments"}], the calls that the agent should make. '
    "It is empty if the prompt needs none."
)
_OPTIONAL = (
    'Only where an example needs them, add: "input_file" (what the agent works on) or "expected_file" (what it should '
    'produce), each a text file as {"filename", "content"}; "context" (text that the agent gets); "choices" (a list, '
    'with the letter of the right one as "expected_response"); "accepted_responses" (other right answers); "tools" '
    '[{"name", "description", "parameters"}] to offer; "expected_tool_calls" [{"name", "arguments"}]; "follow_ups" '
    '[{"prompt", "expected_response"}] for the later turns of a conversation; "assertions" [{"evaluator": "contains", '
    '"value"}]; "metadata" (an object).'
)

_TEXT = {"type": "string"}
_TEXTS = {"type": "array", "items": _TEXT}
# A strict schema cannot describe an object whose keys are free.
_ANY_OBJECT = {"type": ["string", "null"], "description": "A JSON object, written as text."}


@dataclass(frozen=True, slots=True)
class ReplyFormat:
    """What is asked for. A reply may use every field of an example regardless."""

    quotations: bool
    tool_calls: bool
    optional_fields: bool


def format_text(wanted: ReplyFormat) -> str:
    parts = [_OUTLINE_WITH_QUOTATIONS if wanted.quotations else _OUTLINE]
    return " ".join(parts + [_CALLS] * wanted.tool_calls + [_OPTIONAL] * wanted.optional_fields)


def reply_schema(wanted: ReplyFormat, count: int) -> Schema:
    """An example is either plain or has every field, so that a plain one costs no tokens for empty fields."""
    tool_calls = _list_of({"name": _TEXT, "arguments": _ANY_OBJECT})
    evaluator = _TEXT | {"enum": list(get_args(Assertion.model_fields["evaluator"].annotation))}
    assertions = _list_of({"evaluator": evaluator, "value": _nullable(_TEXT)})
    file = _nullable(_object({"filename": _TEXT, "content": _TEXT}))

    # The quotation comes first, so that the model asks about words that it has already found.
    quotations = _TEXTS | {"minItems": 1, "maxItems": 3 if wanted.optional_fields else 1}
    plain: Schema = {"reference_context": quotations} if wanted.quotations else {}
    plain |= {"prompt": _TEXT, "expected_response": _TEXT}
    plain |= {"expected_tool_calls": tool_calls} if wanted.tool_calls else {}
    plain |= {"tags": _TEXTS | {"maxItems": 5}}
    turn = {"prompt": _TEXT, "expected_response": _nullable(_TEXT)}
    optional = {
        "input_file": file,
        "expected_file": file,
        "context": _nullable(_TEXT),
        "choices": _TEXTS,
        "accepted_responses": _TEXTS,
        "tools": _list_of({"name": _TEXT, "description": _TEXT, "parameters": _ANY_OBJECT}),
        "expected_tool_calls": tool_calls,
        "follow_ups": _list_of(turn | {"expected_tool_calls": tool_calls, "assertions": assertions}),
        "reference_context": _TEXTS,
        "assertions": assertions,
        "metadata": _ANY_OBJECT,
    }
    full = plain | {name: shape for name, shape in optional.items() if name not in plain}
    example = {"anyOf": [_object(plain), _object(full)]} if wanted.optional_fields else _object(plain)
    examples = {"type": "array", "items": example, "minItems": count, "maxItems": count}
    labels: Schema = {} if wanted.quotations else {"name": _TEXT, "description": _TEXT}
    return _object(labels | {"examples": examples})


def _object(properties: Schema) -> Schema:
    """A strict schema has no optional fields, so one that may be left out is nullable instead."""
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def _list_of(properties: Schema) -> Schema:
    return {"type": "array", "items": _object(properties)}


def _nullable(shape: Schema) -> Schema:
    return {"anyOf": [{"type": "null"}, shape]}
