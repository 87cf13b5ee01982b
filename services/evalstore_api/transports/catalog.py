"""The one list of operations."""

from typing import Any

from evalstore_api.access import operations as access
from evalstore_api.admin import dead_letters, doctor
from evalstore_api.agents import operations as agents
from evalstore_api.checks import operations as checks
from evalstore_api.core.operation import Operation
from evalstore_api.datasets.operations import bulk, datasets, examples, files, releases
from evalstore_api.exports import operations as exports
from evalstore_api.generations import operations as generations
from evalstore_api.golden import operations as golden
from evalstore_api.health import operations as health
from evalstore_api.history import operations as history
from evalstore_api.imports import operations as imports
from evalstore_api.lifecycle import copying
from evalstore_api.lifecycle import operations as lifecycle
from evalstore_api.reviews import corrections
from evalstore_api.reviews import operations as reviews
from evalstore_api.runs import operations as runs

_MODULES = (
    *(datasets, examples, bulk, lifecycle, copying, imports, exports, files, history, releases, checks),
    *(generations, runs, reviews, corrections, health, golden, agents, access, dead_letters, doctor),
)

OPERATIONS: dict[str, Operation[Any, Any]] = {
    member.name: member for module in _MODULES for member in vars(module).values() if isinstance(member, Operation)
}
