"""What the check is given about each example, and when two answers or two questions are the same."""

import hashlib
from operator import itemgetter
from typing import Any, NamedTuple

import webencodings

from evalstore._internal import exact_json, inputs
from evalstore._internal.choices import letter_of
from evalstore._internal.inputs import SANDBOX_FILES, SANDBOX_SETUP
from evalstore._internal.rows import REFERENCE_FIELDS, Row
from evalstore.models.artifacts import Artifact

_MEDIA = ("image/", "audio/", "video/")
_EVAL_PATH = "eval_file_path"


class File(NamedTuple):
    content_hash: str
    content: bytes | None = None
    """None if it was not worth reading, or is gone."""
    is_gone: bool = False


class Case(NamedTuple):
    row: Row
    id: bytes | None
    input_file: File | None = None
    expected_file: File | None = None


def could_hold_answer(input_file: Artifact, row: Row, *, has_expected_file: bool) -> bool:
    has_answer = has_expected_file or any(getattr(row, field) for field in REFERENCE_FIELDS)
    return has_answer and not input_file.mime_type.startswith(_MEDIA)


def digest(data: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(data, digest_size=8).digest())


def plain(text: str) -> str:
    text = text.casefold()
    # Every kind of whitespace but the space is unprintable, and most texts need no splitting.
    return text.strip() if text.isprintable() and "  " not in text else " ".join(text.split())


def plain_answer(text: str) -> str:
    """Without regard to case, spacing or a final full stop."""
    text = plain(text)
    return text.removesuffix(".") or text


def listed_in(stored: str | None) -> list[Any]:
    return exact_json.loads(stored) if stored else []


def choices_of(row: Row) -> dict[str, str]:
    """Each choice, by its letter."""
    return {letter_of(place): text for place, text in enumerate(exact_json.loads(row.choices))} if row.choices else {}


def responses_of(case: Case) -> list[str]:
    """The expected and accepted responses. A letter stands for its choice, which a copy may have in another place."""
    row = case.row
    if not (row.choices or row.accepted_responses):
        return [plain_answer(row.expected_response)] if row.expected_response else []
    choices = choices_of(row)
    written = (row.expected_response, *listed_in(row.accepted_responses))
    return [plain_answer(choices.get(text, text)) for text in written if text]


def text_of(file: File | None) -> str:
    return plain(webencodings.decode(file.content, "utf-8")[0]) if file and file.content else ""


def surroundings_of(case: Case) -> int:
    """A digest of all that an agent is given beside the prompt, or 0 if the prompt stands alone.

    One prompt about two different files is two questions.
    """
    row = case.row
    has_more = case.input_file or row.input or row.context or row.sandbox or row.choices or row.tools or row.follow_ups
    if not has_more and not (row.metadata and (SANDBOX_FILES in row.metadata or SANDBOX_SETUP in row.metadata)):
        return 0
    file = case.input_file and case.input_file.content_hash
    parts = [row.context, row.sandbox, file, _rest_of_input(row), *_metadata_fields(row, SANDBOX_FILES, SANDBOX_SETUP)]
    if row.choices or row.tools or row.follow_ups:
        parts.append(sorted(map(plain_answer, listed_in(row.choices))))
        parts.append(sorted(listed_in(row.tools), key=itemgetter("name")))
        parts.append([plain(follow_up["prompt"]) for follow_up in listed_in(row.follow_ups)])
    return digest(exact_json.dumps(parts).encode()) if any(parts) else 0


def eval_of(case: Case) -> int:
    """A digest of the `eval.yaml` that the example is a variant of, or 0."""
    if _EVAL_PATH not in (case.row.metadata or ""):
        return 0
    (path,) = _metadata_fields(case.row, _EVAL_PATH)
    return digest(path.encode()) if isinstance(path, str) else 0


def _metadata_fields(row: Row, *names: str) -> list[Any]:
    # Parsing is slow, and the text shows when there is nothing to find.
    metadata = exact_json.loads(row.metadata) if row.metadata and any(map(row.metadata.__contains__, names)) else {}
    return list(map(metadata.get, names))


def _rest_of_input(row: Row) -> Any:
    if row.input is None or row.input == row.prompt:
        return None
    structured = exact_json.loads(row.input)
    if len(structured) == 1 and inputs.has_main_text(structured):
        parts = structured.get("messages", structured) if isinstance(structured, dict) else structured
        if isinstance(parts, dict) or (len(parts) == 1 and parts[0]["content"] == row.prompt):
            return None
    return inputs.input_after_edit(structured, row.prompt, "")
