"""The format that the orchestrator is asked to reply in, as words and as a JSON Schema.

`quotes` is true if the examples are drafted from a passage, and `calls` if the agent's tools are known.
"""

from typing import Any, get_args

from evalstore._internal import exact_json
from evalstore.models.examples import Assertion

PLACEHOLDER = "..."

Schema = dict[str, Any]

_BASICS = (
    '"name" and "description" are a short title and one sentence for the whole set. '
    '"prompt" is what a user says to the agent, and "expected_response" is a correct answer. '
)
_QUOTES = (
    '"reference_context" holds the sentences of the passage that prove the answer, copied word for word. '
    "The agent does not see the passage, so a prompt must make sense without it. "
)
_CALLS = '"expected_tool_calls" are the calls that the agent should make. It is empty if the prompt needs none. '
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


def format_text(*, quotes: bool, calls: bool) -> str:
    example: dict[str, Any] = {"reference_context": [PLACEHOLDER]} if quotes else {}
    example |= {"prompt": PLACEHOLDER, "expected_response": PLACEHOLDER}
    if calls:
        example["expected_tool_calls"] = [{"name": PLACEHOLDER, "arguments": {}}]
    reply = {"name": PLACEHOLDER, "description": PLACEHOLDER, "examples": [example | {"tags": [PLACEHOLDER]}]}
    explanation = _BASICS + (_QUOTES if quotes else "") + (_CALLS if calls else "") + _OPTIONAL
    return f"Reply with JSON only, in this format:\n{exact_json.dumps(reply)}\n{explanation}"


def reply_schema(count: int, *, quotes: bool, calls: bool) -> Schema:
    """An example is either plain or has every field, so that a plain one costs no tokens for empty fields."""
    tool_calls = _list_of({"name": _TEXT, "arguments": _ANY_OBJECT})
    evaluator = _TEXT | {"enum": list(get_args(Assertion.model_fields["evaluator"].annotation))}
    assertions = _list_of({"evaluator": evaluator, "value": _nullable(_TEXT)})
    file = _nullable(_object({"filename": _TEXT, "content": _TEXT}))

    # The quotation comes first, so that the model asks about words that it has already found.
    plain: Schema = {"reference_context": _TEXTS | {"minItems": 1, "maxItems": 3}} if quotes else {}
    plain |= {"prompt": _TEXT, "expected_response": _TEXT}
    plain |= {"expected_tool_calls": tool_calls} if calls else {}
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
    example = {"anyOf": [_object(plain), _object(full)]}
    examples = {"type": "array", "items": example, "minItems": count, "maxItems": count}
    return _object({"name": _TEXT, "description": _TEXT, "examples": examples})


def _object(properties: Schema) -> Schema:
    """A strict schema has no optional fields, so one that may be left out is nullable instead."""
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def _list_of(properties: Schema) -> Schema:
    return {"type": "array", "items": _object(properties)}


def _nullable(shape: Schema) -> Schema:
    return {"anyOf": [{"type": "null"}, shape]}
