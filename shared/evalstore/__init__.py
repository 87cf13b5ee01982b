"""Keeps the datasets that teams evaluate AI agents with."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from evalstore.client import AsyncClient, Client, TransportError
    from evalstore.dataset import Dataset, load
    from evalstore.errors import EvalstoreError
    from evalstore.evaluation.functions import Judge, NotMeasured
    from evalstore.evaluation.judging import Score
    from evalstore.evaluation.local import evaluate, evaluate_async
    from evalstore.evaluation.output import Output
    from evalstore.evaluation.results import Evaluation
    from evalstore.evaluation.task import Task
    from evalstore.models.examples import Example
    from evalstore.models.runs import Gates

__all__ = [
    "AsyncClient",
    "Client",
    "Dataset",
    "EvalstoreError",
    "Evaluation",
    "Example",
    "Gates",
    "Judge",
    "NotMeasured",
    "Output",
    "Score",
    "Task",
    "TransportError",
    "evaluate",
    "evaluate_async",
    "load",
]

_HOMES = {
    "AsyncClient": "evalstore.client",
    "Client": "evalstore.client",
    "Dataset": "evalstore.dataset",
    "EvalstoreError": "evalstore.errors",
    "Evaluation": "evalstore.evaluation.results",
    "Example": "evalstore.models.examples",
    "Gates": "evalstore.models.runs",
    "Judge": "evalstore.evaluation.functions",
    "NotMeasured": "evalstore.evaluation.functions",
    "Output": "evalstore.evaluation.output",
    "Score": "evalstore.evaluation.judging",
    "Task": "evalstore.evaluation.task",
    "TransportError": "evalstore.client",
    "evaluate": "evalstore.evaluation.local",
    "evaluate_async": "evalstore.evaluation.local",
    "load": "evalstore.dataset",
}

# Hidden from type checkers, which would otherwise accept any name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Import on first use, so that the command line and the servers load only what they need."""
        if name not in _HOMES:
            raise AttributeError(f"module 'evalstore' has no attribute {name!r}")
        globals()[name] = getattr(import_module(_HOMES[name]), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return __all__
