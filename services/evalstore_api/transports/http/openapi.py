"""The OpenAPI 3.1 document, derived from the operations."""

import re
from importlib.metadata import version
from typing import Any

from pydantic.alias_generators import to_camel

from evalstore.models.golden import GoldenError
from evalstore_api.core.replies import FileReply
from evalstore_api.transports.http.routes import Route, all_routes, is_golden
from evalstore_api.transports.schemas import Schema, Schemas

_BYTES = {"type": "string", "format": "binary"}
_IDEMPOTENCY_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "A repeat under the same key within 24 hours has no second effect, and gets the same reply.",
    "schema": {"type": "string"},
}
_ERRORS = {
    400: "The request is malformed. If it is not valid HTTP, or its URL or a header is too long, the reply is text.",
    401: "The token is missing or not valid.",
    403: "The caller may not do this.",
    404: "Something that the request names does not exist.",
    409: "The request conflicts with what is stored.",
    410: "A file or an upload is gone.",
    413: "A limit would be passed.",
    415: "The media type is not accepted.",
    422: "The request is invalid.",
    503: "The service cannot answer for now.",
}
_WAIT = {"description": "Seconds to wait before trying again.", "required": True, "schema": {"type": "integer"}}
_ERROR_HEADERS = {
    401: {"WWW-Authenticate": {"required": True, "schema": {"const": "Bearer"}}},
    503: {"Retry-After": _WAIT},
}
_ATTACHMENT = {"Content-Disposition": {"required": True, "schema": {"type": "string", "pattern": "^attachment;"}}}


def openapi_document() -> Schema:
    schemas = Schemas()
    paths: dict[str, Schema] = {}
    for route in all_routes():
        path = re.sub(r"{\w+}", lambda field: to_camel(field[0][1:-1]).join("{}"), route.full_path)
        paths.setdefault(path, {})[route.operation.method.lower()] = _operation(route, schemas)
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "evalstore",
            "version": version("evalstore"),
            "description": "Datasets for evaluating AI agents. Requests may use snake_case in place of camelCase.",
            "license": {"name": "Apache-2.0", "identifier": "Apache-2.0"},
        },
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": schemas.components,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(route: Route, schemas: Schemas) -> Schema:
    operation = route.operation
    request = schemas.request(operation)
    parameters, body_fields = [], {}
    for alias, schema in request["properties"].items():
        name = route.field_names[alias]
        if name in operation.path_fields and name not in route.fixed_fields:
            parameters.append(_parameter(alias, schema, "path", required=True))
        elif name in route.query_fields:
            parameters.append(_parameter(alias, schema, "query", required=alias in request.get("required", ())))
        elif name not in route.fixed_fields:
            body_fields[alias] = schema

    summary, _, details = operation.description.partition("\n")
    described: Schema = {
        "operationId": ".".join([operation.name, *route.fixed_fields.values()]),
        "tags": [operation.name.partition(".")[0]],
        "summary": summary,
        "description": f"{details.strip()} Needs the `{operation.role}` role.".strip(),
        "parameters": parameters + ([_IDEMPOTENCY_KEY] if operation.is_write else []),
        "responses": _responses(route, schemas),
    }
    if body_fields:
        required = [alias for alias in request.get("required", ()) if alias in body_fields]
        body = {
            "type": "object",
            "properties": body_fields,
            "required": required,
            "additionalProperties": False,
        }
        described["requestBody"] = {"required": bool(required), "content": _json(body)}
    elif operation.takes_file:
        described["requestBody"] = {"content": _file_content(operation.takes_file)}
    return described


def _parameter(alias: str, schema: Schema, place: str, *, required: bool) -> Schema:
    # In a URL, a field is null by being left out.
    choices = [choice for choice in schema.get("anyOf", ()) if choice != {"type": "null"}]
    plain = {key: value for key, value in schema.items() if key not in ("anyOf", "description") and value is not None}
    plain |= choices[0] if len(choices) == 1 else {"anyOf": choices} if choices else {}
    parameter: Schema = {
        "name": alias,
        "in": place,
        "required": required,
        "description": schema.get("description", ""),
    }
    return parameter | ({"content": _json(plain)} if plain.get("type") == "object" else {"schema": plain})


def _file_content(kind: str) -> Schema:
    fields = {"file": _BYTES} | ({"description": {"type": "string"}} if kind == "artifact" else {})
    form = {"multipart/form-data": {"schema": {"type": "object", "properties": fields, "required": ["file"]}}}
    return form if kind == "artifact" else form | {"application/octet-stream": {"schema": _BYTES}}


def _responses(route: Route, schemas: Schemas) -> Schema:
    operation = route.operation
    responses: dict[str, Any] = {}
    if operation.reply_type is FileReply:
        responses["200"] = {
            "description": "The file, as an attachment.",
            "headers": _ATTACHMENT,
            # Client generators need the first. The second has no schema, which would say that a JSON file is a string.
            "content": {"application/octet-stream": {"schema": _BYTES}, "*/*": {}},
        }
    if operation.status == 204:
        responses["204"] = {"description": "Done."}
    if reply := schemas.reply(operation):
        # A job that was waited for, and a removal with something to say, both answer 200.
        for status in sorted({200, operation.status} - {204} if operation.status in (202, 204) else {operation.status}):
            responses[str(status)] = {
                "description": "Begun." if status == 202 else "Done.",
                "content": _json(reply),
            }
    return responses | _errors(schemas.reference(GoldenError) if is_golden(route.path) else schemas.error)


def _errors(error: Schema) -> Schema:
    responses: Schema = {
        str(status): {"description": meaning, "content": _json(error)}
        | ({"headers": _ERROR_HEADERS[status]} if status in _ERROR_HEADERS else {})
        for status, meaning in _ERRORS.items()
    }
    responses["400"]["content"]["text/plain"] = {"schema": {"type": "string"}}
    return responses | {"default": {"description": "A fault of the server's.", "content": _json(error)}}


def _json(schema: Schema) -> Schema:
    return {"application/json": {"schema": schema}}
