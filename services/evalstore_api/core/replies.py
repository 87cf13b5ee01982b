"""What an operation may return besides a pydantic model or None, and the JSON of each."""

from collections.abc import AsyncGenerator
from dataclasses import dataclass
from typing import Generic, TypeVar
from uuid import uuid4

import msgspec
from pydantic import BaseModel

from evalstore.errors import EvalstoreError, error_to_json
from evalstore.models.base import Page

Shape = TypeVar("Shape")

PIECE_BYTES = 2_000_000
"""A large reply is made a piece at a time. A piece ends with the item that brings it to this size."""


@dataclass(frozen=True, slots=True)
class Encoded(Generic[Shape]):
    """A reply of the model `Shape`, already as JSON.

    Examples take this way, since building a model for each would cost more than reading it.
    """

    body: bytes
    rest: AsyncGenerator[bytes, None] | None = None
    """The pieces that follow `body`, if the reply is large.

    It may be suspended for as long as a client likes, so no variable of it may keep a piece, or the rows behind one.
    """


@dataclass(frozen=True, slots=True)
class FileReply:
    """Bytes that only HTTP can carry. A fault before the first chunk is an ordinary error.

    What holds for `Encoded.rest` holds for the chunks of a slow operation. Any other's are all taken at once.
    """

    filename: str
    media_type: str
    chunks: AsyncGenerator[bytes, None]
    headers: dict[str, str]
    kept_bytes: int = 0
    """About how much memory `chunks` keeps while it is suspended. Load shedding counts it."""


def _embed_model(model: BaseModel) -> msgspec.Raw:
    return msgspec.Raw(model.__pydantic_serializer__.to_json(model, by_alias=True))


_ENCODER = msgspec.json.Encoder(enc_hook=_embed_model)
encode, encode_lines = _ENCODER.encode, _ENCODER.encode_lines


def encoded(reply: object) -> Encoded[object]:
    return (
        reply if isinstance(reply, Encoded) else Encoded(encode(reply if isinstance(reply, Page) else {"data": reply}))
    )


async def pieces_of(reply: object) -> AsyncGenerator[bytes, None]:
    """The JSON of a reply, for a receiver that never waits for a client."""
    whole = encoded(reply)
    yield whole.body
    while whole.rest and (piece := await anext(whole.rest, None)) is not None:
        yield piece


def error_body(error: EvalstoreError) -> tuple[str, bytes]:
    """The error's id, by which the log can be searched, and its JSON."""
    error_id = str(uuid4())
    body = error_to_json(error) | {"errorId": error_id}
    # A message may quote the request, and a header can hold bytes that are not text.
    body["message"] = error.message.encode(errors="replace").decode()
    return error_id, encode(body)
