"""What only the source text can tell: the docstrings of attributes, and annotations as they were written."""

import ast
import inspect
import pkgutil
import textwrap
from functools import cache
from importlib import import_module
from itertools import pairwise
from types import ModuleType
from typing import Any

PROCESSES = {"evalstore_api": "API", "evalstore_artifacts": "artifact store", "evalstore_worker": "worker"}
_PACKAGES = ("evalstore", "evalstore_cli", "evalstore_runtime", *PROCESSES)


@cache
def modules() -> list[ModuleType]:
    """Every module of the product, imported."""
    found = (info for name in _PACKAGES for info in pkgutil.walk_packages(import_module(name).__path__, f"{name}."))
    return [import_module(info.name) for info in found if not info.name.endswith("__main__")]


def definition(thing: Any) -> Any:
    """The syntax tree of a class or a function."""
    return ast.parse(textwrap.dedent(inspect.getsource(thing))).body[0]


def own_bases(kind: type) -> list[type]:
    """The class and its bases that are evalstore's, the most basic first."""
    return [base for base in reversed(kind.__mro__) if base.__module__.startswith("evalstore")]


@cache
def attribute_docs(kind: type) -> dict[str, str]:
    """The text that follows each attribute, in the class or else in a base."""
    docs = {}
    for base in own_bases(kind):
        for statement, following in pairwise(definition(base).body):
            match statement, following:
                case (
                    ast.AnnAssign(target=ast.Name(name)) | ast.Assign(targets=[ast.Name(name)]),
                    ast.Expr(ast.Constant(str(text))),
                ):
                    docs[name] = inspect.cleandoc(text)
    return docs
