"""The page of the Python package, from its signatures and docstrings."""

import ast
import inspect
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, is_typeddict

import evalstore
from evalstore import agentic, evaluators
from evalstore.client import AsyncClient, AsyncGenerationJob, Client, ExportResult, Listing
from evalstore_api.transports.catalog import OPERATIONS
from scripts.reference.markdown import code, link, listing, prose, series, table, title_of
from scripts.reference.source import attribute_docs, definition, modules, own_bases

_WIDTH = 88
_FUNCTIONS = {
    "evalstore": (evalstore.load, evalstore.evaluate, evalstore.evaluate_async),
    "evalstore.evaluators": (evaluators.score,),
    "evalstore.agentic": (agentic.create_agentic_eval_dataset, agentic.read_eval_tree),
}
_CLASSES = {
    **{name: getattr(evalstore, name) for name in ("Dataset", "Evaluation", "Task", "Output", "Score", "Judge")},
    "NotMeasured": evalstore.NotMeasured,
    "GenerationJob": AsyncGenerationJob,
    "Listing": Listing,
    "ExportResult": ExportResult,
    "AgenticEvalDataset": agentic.AgenticEvalDataset,
}
_BUILT_BY_USERS = (evalstore.Dataset, evalstore.Output, evalstore.Score, evalstore.Judge)
_FOR_THE_WORKER = {f"Task.{name}" for name in ("input_json", "earlier", "question", "chat", "appendix")}
_OPERATION_AT = {f"{operation.method} {operation.path}": name for name, operation in OPERATIONS.items()}

_INTRODUCTION = """\
[The Python client](../topics/python-client.md) explains installing, connecting, and loading and pushing datasets.
`AsyncClient` has the methods of `Client` as coroutines. Replies, `Example` and `Gates` are pydantic models of the API's
[objects](objects.md), with their fields in snake_case. [Error codes](errors.md) names the exceptions."""


def page() -> Iterator[str]:
    yield from ("# Python", _INTRODUCTION, "## Client", _signature("Client", Client.__init__), _doc(Client))
    groups = defaultdict(list)
    for name, member in vars(Client).items():
        if inspect.isfunction(member) and not name.startswith("_"):
            mixin = (method := getattr(AsyncClient, name)).__qualname__.partition(".")[0]
            groups[title_of(mixin) if mixin.endswith("Methods") else ""].append(method)
    for title, methods in groups.items():
        yield title and f"## {title}"
        for method in methods:
            yield from _function(f"Client.{method.__name__}", method)

    yield "## Functions"
    for module, functions in _FUNCTIONS.items():
        for function in functions:
            yield from _function(f"{module}.{function.__name__}", function)
    for name, kind in _CLASSES.items():
        yield from _class(name, kind)

    yield "## Keyword arguments"
    yield "Several methods share these. Each keyword means what the [route's field](routes.md) of that name means."
    for kind in _keyword_groups():
        yield from _keywords(kind)


def _class(name: str, kind: type) -> Iterator[str]:
    yield f"## {name}"
    if kind in _BUILT_BY_USERS:
        yield _constructor(name, kind)
    yield _doc(kind)
    # AgenticEvalDataset inherits only what is already listed under Dataset.
    bases = [kind] if kind is agentic.AgenticEvalDataset else own_bases(kind)
    members = {key: member for base in bases for key, member in vars(base).items() if key[0] != "_"}
    properties = {key: member.__doc__ for key, member in members.items() if isinstance(member, property)}
    attributes = attribute_docs(kind) | {key: doc for key, doc in properties.items() if doc}
    shown = [key for key in attributes if key[0] != "_" and f"{name}.{key}" not in _FOR_THE_WORKER]
    yield table(("Attribute", "Holds"), [(code(key), prose(attributes[key])) for key in shown])
    for key in members:
        if inspect.isroutine(method := getattr(kind, key)) and not isinstance(members[key], property):
            yield from _function(f"{name}.{key}", method) if method.__doc__ else ()


def _function(name: str, function: Any) -> Iterator[str]:
    signature = _signature(name.rpartition(".")[2], function)
    yield from (f"### {name}", signature, _doc(function))
    routes = re.findall(r'"((?:GET|POST|PUT|PATCH|DELETE) /\S*)"', inspect.getsource(function))
    called = [link(_OPERATION_AT[route], "routes.md") for route in dict.fromkeys(routes) if route in _OPERATION_AT]
    notes = [f"It also takes the keywords of {link(group)}." for group in re.findall(r"Unpack\[(\w+)\]", signature)]
    yield " ".join(notes + ([f"It calls {series(called, 'and')}."] if called else []))


def _signature(name: str, function: Any) -> str:
    """Annotations are as the source has them, since at run time an alias has lost its name."""
    node = definition(function)
    arguments = [each for each in ast.walk(node.args) if isinstance(each, ast.arg)]
    written = {each.arg: _written(each.annotation) for each in arguments if each.annotation}
    returns = f" -> {_written(node.returns)}" if node.returns and node.name != "__init__" else ""
    # `Client` wraps the methods of `AsyncClient`, and gives blocking objects in place of these.
    return _call(name, inspect.signature(function), written, re.sub(r"Async(?=Iterator|Generation)", "", returns))


def _constructor(name: str, kind: Any) -> str:
    if any(getattr(node, "name", None) == "__init__" for node in definition(kind).body):
        return _signature(name, kind.__init__)
    return _call(name, inspect.signature(kind), _annotations(kind), "")


def _call(name: str, signature: inspect.Signature, annotations: dict[str, str], returns: str) -> str:
    parts: list[str] = []
    for parameter in signature.parameters.values():
        stars = {"VAR_POSITIONAL": "*", "VAR_KEYWORD": "**"}.get(parameter.kind.name, "")
        if parameter.kind is parameter.KEYWORD_ONLY and not any(part.startswith("*") for part in parts):
            parts.append("*")
        if parameter.name != "self":
            default = parameter.default
            shown = "" if default is parameter.empty else f" = {getattr(default, 'value', default)!r}"
            parts.append(f"{stars}{parameter.name}: {annotations[parameter.name]}{shown}")
    line = f"{name}({', '.join(parts)}){returns}"
    lines = [line] if len(line) <= _WIDTH else [f"{name}(", *(f"    {part}," for part in parts), f"){returns}"]
    return listing("py", lines)


def _keyword_groups() -> list[type]:
    members = (member for module in modules() if ".client." in module.__name__ for member in vars(module).values())
    kinds = {member for member in members if is_typeddict(member) and not member.__name__.startswith("_")}
    return sorted((kind for kind in kinds if ".client." in kind.__module__), key=lambda kind: kind.__name__)


def _keywords(kind: type) -> Iterator[str]:
    bases = [link(name) for base in definition(kind).bases if (name := ast.unparse(base)) != "TypedDict"]
    yield f"### {kind.__name__}"
    yield f"Those of {series(bases, 'and')}, and:" if bases else ""
    yield listing("py", (f"{name}: {annotation}" for name, annotation in _annotations(kind).items()))


def _annotations(kind: type) -> dict[str, str]:
    fields = [node for node in definition(kind).body if isinstance(node, ast.AnnAssign)]
    return {ast.unparse(field.target): _written(field.annotation) for field in fields}


def _written(annotation: ast.expr) -> str:
    """With double quotes, since `make check` holds the manual's listings to ruff's format too."""
    return ast.unparse(annotation).replace("'", '"')


def _doc(thing: Any) -> str:
    return prose(thing.__doc__)
