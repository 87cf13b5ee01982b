"""The pages of routes, objects and events. They come from the schemas that /openapi.json is made of."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from pydantic import BaseModel
from pydantic.alias_generators import to_camel

from evalstore.models.base import PageRequest
from evalstore.models.events import EVENTS
from evalstore.models.examples import ExampleEdit, NewExample
from evalstore.models.imports import ImportOptions
from evalstore.models.selection import Selection
from evalstore.models.tokens import Role
from evalstore_api.core.commands import is_command
from evalstore_api.core.operation import Operation
from evalstore_api.core.replies import FileReply
from evalstore_api.transports.catalog import OPERATIONS
from evalstore_api.transports.http.routes import Route, all_routes
from evalstore_api.transports.schemas import Schema, Schemas
from scripts.reference.markdown import code, link, listing, prose, series, table, title_of

_OBJECTS = "objects.md"
# Many requests inherit these, so their fields are listed once: those of the first model, for a subclass of any.
_SHARED: dict[str, tuple[type[BaseModel], ...]] = {
    "Paging fields": (PageRequest,),
    "Selection fields": (Selection,),
    "Example fields": (NewExample, ExampleEdit),
    "Import fields": (ImportOptions,),
}
_TYPES = {"string": "text", "uuid": "id", "date-time": "time"}
# A higher bound only keeps a number within its database column.
_LARGEST_USEFUL_BOUND = 10**8

_INTRODUCTION = """\
Every operation has a route, and all but the downloads are also [queue commands](../topics/queue.md), whose routing key
is the operation's name. [The HTTP API](../topics/http-api.md) explains replies, paging and safe retries. A running
server has the same information at `/openapi.json` and `/asyncapi.json`.

Fields go in the query string, unless the operation takes a JSON body. A queue command has them all in its body, along
with the ids of the path. Each operation names the [roles](../topics/teams.md#roles) that may call it."""


def routes_page() -> Iterator[str]:
    yield from ("# Routes", _INTRODUCTION)
    schemas = Schemas()
    subjects = defaultdict(list)
    for operation in OPERATIONS.values():
        subjects[title_of(operation.name.partition(".")[0])].append(operation)
    for subject, operations in subjects.items():
        yield f"## {subject}"
        for operation in operations:
            yield from _operation(operation, schemas)
    yield "## Shared fields"
    for title, (model, *_) in _SHARED.items():
        schema = model.model_json_schema()
        yield from (f"### {title}", prose(schema.get("description")), _request_fields(schema, schema["properties"]))


def objects_page() -> Iterator[str]:
    yield "# Objects"
    yield (
        "These are the objects in the API's requests, replies and events. JSON has the names below, and the Python "
        "client's models have them in snake_case. A field that is empty may be left out of a reply."
    )
    # A model whose requests and replies differ has two schemas. The one for requests comes first, and says more.
    named: dict[str, Schema] = {}
    for name, schema in sorted(Schemas().components.items()):
        if not name.startswith("Page_"):
            named.setdefault(name.partition("-")[0], schema)
    for name, schema in named.items():
        fields = schema.get("properties", {})
        rows = [(code(alias), _type(field), prose(field.get("description"))) for alias, field in fields.items()]
        yield from (f"## {name}", prose(schema.get("description")))
        yield table(("Field", "Type", "Meaning"), rows) or f"One of {_type(schema)}."


def events_page() -> Iterator[str]:
    yield "# Events"
    yield (
        "evalstore publishes these to the exchange `evalstore.events`. "
        "[The queue interface](../topics/queue.md#events) explains their routing keys and delivery."
    )
    rows = [(code(event.type), prose(event.__doc__), link(event.__name__, _OBJECTS)) for event in EVENTS]
    yield table(("`type`", "Means", "`data`"), rows)


def _operation(operation: Operation[Any, Any], schemas: Schemas) -> Iterator[str]:
    routes = [route for route in all_routes() if route.operation is operation]
    yield f"### {operation.name}"
    yield listing("text", (f"{operation.method} {_path(route)}" for route in routes))
    yield prose(operation.description)

    roles = series(code(role) for role in Role if operation.allows(role))
    shared = {title: models[0] for title, models in _SHARED.items() if issubclass(operation.request_type, models)}
    takes = ["a file"] if operation.takes_file else []
    elsewhere = {*operation.path_fields, *(name for model in shared.values() for name in model.model_fields)}
    request = schemas.request(operation)
    own = [alias for alias in request["properties"] if routes[0].field_names[alias] not in elsewhere]
    takes += [f"the {link(title, text=title.lower())}" for title in shared] + (["the fields below"] if own else [])
    facts = {
        "Roles": roles + (", on the whole server" if operation.scope == "server" else ""),
        "Queue command": code(operation.name) if is_command(operation) else "none",
        "Takes": takes and series(takes, "and") + (", as a JSON body" if routes[0].has_json_body else ""),
        "Answers": _answer(operation, schemas),
    }
    yield "\n".join(f"- **{name}:** {fact}" for name, fact in facts.items() if fact)
    yield _request_fields(request, own)


def _path(route: Route) -> str:
    return re.sub(r"{(\w+)}", lambda field: f"{{{to_camel(field[1])}}}", route.full_path)


def _answer(operation: Operation[Any, Any], schemas: Schemas) -> str:
    if operation.reply_type is FileReply:
        return "200 with a file"
    if not (reply := schemas.reply(operation)):
        return str(operation.status)
    # All but pages and the golden-dataset API's replies are wrapped in `data`.
    bodies = series(_type(body.get("properties", {}).get("data", body)) for body in reply.get("anyOf", [reply]))
    return f"204, or 200 with {bodies}" if operation.status == 204 else f"{operation.status} with {bodies}"


def _request_fields(schema: Schema, aliases: Iterable[str]) -> str:
    rows = []
    for alias in sorted(aliases, key=lambda alias: alias not in schema.get("required", ())):
        field = schema["properties"][alias]
        default = field.get("default")
        shown = "" if default in (None, "") else code(default if isinstance(default, str) else json.dumps(default))
        given = "required" if alias in schema.get("required", ()) else shown
        rows.append((code(alias), _type(field, with_null=False), given, prose(field.get("description"))))
    return table(("Field", "Type", "Default", "Meaning"), rows)


def _type(schema: Schema, *, with_null: bool = True) -> str:
    if reference := schema.get("$ref"):
        name = reference.rpartition("/")[2].partition("-")[0]
        if name.startswith("Page_"):
            items = [part for part in name.split("_") if part not in ("", "Page", "Union")]
            return f"a page of {series(link(item, _OBJECTS) for item in items)}"
        return link(name, _OBJECTS)
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        kinds = dict.fromkeys(_type(choice) for choice in choices if with_null or choice != {"type": "null"})
        return series(sorted(kinds, key=lambda kind: (kind == "null", kind.startswith("list of"))))
    if values := schema.get("enum") or ([schema["const"]] if "const" in schema else None):
        return series(code(value if isinstance(value, str) else json.dumps(value)) for value in values)
    kind: str = schema.get("type", "any JSON")
    if kind == "array":
        return f"list of {_grouped(schema.get('items', {}))}"
    if kind == "object" and isinstance(members := schema.get("additionalProperties"), dict):
        return "object" if len(members.get("anyOf", ())) > 2 else f"map of {_grouped(members)}"
    if schema.get("maximum", _LARGEST_USEFUL_BOUND) < _LARGEST_USEFUL_BOUND:
        least = f"from {schema['minimum']:,g}" if "minimum" in schema else "up"
        return f"{kind} {least} to {schema['maximum']:,g}"
    return _TYPES.get(schema.get("format", kind), kind)


def _grouped(schema: Schema) -> str:
    return f"({_type(schema)})" if "anyOf" in schema else _type(schema)
