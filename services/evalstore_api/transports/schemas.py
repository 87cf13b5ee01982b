"""The JSON Schemas of every operation's request and reply, for the API's documents."""

from types import NoneType, UnionType
from typing import Any, get_args, get_origin

from pydantic import BaseModel
from pydantic.json_schema import JsonSchemaMode, models_json_schema

from evalstore.models.base import Model, Page
from evalstore.models.events import EVENTS
from evalstore.models.golden import GoldenError, GoldenReply
from evalstore_api.core.operation import Operation
from evalstore_api.core.replies import Encoded, FileReply
from evalstore_api.transports.catalog import OPERATIONS

Schema = dict[str, Any]


class ValidationDetail(Model):
    message: str
    field: str | None
    line: int | None


class Error(Model):
    code: str
    message: str
    """Names the cause, the place and the way out."""
    error_id: str
    """Finds the request in the server's log."""
    validation_details: list[ValidationDetail] | None = None


class Schemas:
    def __init__(self) -> None:
        requests = {operation.request_type for operation in OPERATIONS.values()}
        replies = {_model_in(shape) for operation in OPERATIONS.values() for shape in _reply_shapes(operation)}
        replies |= {Error, GoldenError, *EVENTS}
        wanted: list[tuple[type[BaseModel], JsonSchemaMode]] = [(model, "validation") for model in requests]
        wanted += [(model, "serialization") for model in replies]
        self._references, document = models_json_schema(wanted, ref_template="#/components/schemas/{model}")
        self._definitions: dict[str, Schema] = document["$defs"]
        # A model that differs between requests and replies is there twice, and generators name a class by its title.
        for name, schema in self._definitions.items():
            if name.endswith(("-Input", "-Output")):
                schema["title"] = name.replace("-", "")
        self._request_names = {self._name(model) for model in requests}
        self.error = self.reference(Error)

    def reference(self, model: type[BaseModel]) -> Schema:
        return self._references[model, "serialization"]

    @property
    def components(self) -> dict[str, Schema]:
        """All but the requests, which each document spreads out in its own way."""
        return {name: schema for name, schema in self._definitions.items() if name not in self._request_names}

    def request(self, operation: Operation[Any, Any]) -> Schema:
        return self._definitions[self._name(operation.request_type)]

    def reply(self, operation: Operation[Any, Any]) -> Schema | None:
        """The whole body, or None if the operation never answers with JSON."""
        bodies = []
        for shape in _reply_shapes(operation):
            reference = self.reference(model := _model_in(shape))
            data = reference if shape is model else {"type": "array", "items": reference}
            wrapped = {"type": "object", "properties": {"data": data}, "required": ["data"]}
            bodies.append(reference if issubclass(model, Page | GoldenReply) else wrapped)
        return {"anyOf": bodies} if len(bodies) > 1 else next(iter(bodies), None)

    def _name(self, request: type[BaseModel]) -> str:
        return str(self._references[request, "validation"]["$ref"]).rpartition("/")[2]


def _model_in(shape: Any) -> type[BaseModel]:
    model: type[BaseModel] = get_args(shape)[0] if get_origin(shape) is list else shape
    return model


def _reply_shapes(operation: Operation[Any, Any]) -> list[Any]:
    """Each is a model, or a list of one."""
    reply = operation.reply_type
    if get_origin(reply) is Encoded:
        (reply,) = get_args(reply)
    choices = get_args(reply) if isinstance(reply, UnionType) else (reply,)
    return [choice for choice in choices if choice not in (NoneType, FileReply)]
