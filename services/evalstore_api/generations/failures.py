"""The examples that a run failed, for a generation of more like them. Only their prompts are ever read."""

from uuid import UUID

from evalstore.errors import Invalid, NotFound
from evalstore.models.evaluators import pass_mark
from evalstore.models.generations import Like
from evalstore_api.core.database import Connection
from evalstore_api.core.validation import invalid
from evalstore_api.generations.queries import failures as queries
from evalstore_api.runs.queries import runs
from evalstore_api.runs.state import RunState

PROMPT_LENGTH = 2000
"""How much of a failed prompt the orchestrator is shown, and so how much of a draft is compared with it."""

_MOST_FAILURES = 500
_SHOWN_AT_ONCE = 20


async def run_of(connection: Connection, project: str, like: Like) -> RunState:
    """A run of another project counts as missing, since its prompts would go to this project's orchestrator."""
    run = await runs.get(connection, like.run_id)
    if run.project != project:
        raise NotFound(f"There is no run with the id {like.run_id}.")
    if like.evaluator and like.evaluator not in run.evaluators:
        raise invalid("like.evaluator", f"is not one of the run's, which are {', '.join(run.evaluators)}")
    return run


async def record(tx: Connection, generation_id: UUID, run: RunState, evaluator: str | None) -> None:
    marks = {
        place: pass_mark(definition.kind)
        for place, definition in enumerate(run.definitions, 1)
        if evaluator in (None, definition.name)
    }
    if not await queries.insert(tx, generation_id, run.id, marks, limit=_MOST_FAILURES):
        raise Invalid(
            f"The run {run.id} has failed no example, so there is nothing to draft more of. "
            "A trial in which nothing was measured is not a failure."
        )


async def prompts(connection: Connection, generation_id: UUID) -> list[str]:
    return await queries.prompts(connection, generation_id, length=PROMPT_LENGTH)


def share_of(failed: list[str], batch: int) -> list[str]:
    """Batches take the prompts in turn, worst first."""
    size = min(len(failed), _SHOWN_AT_ONCE)
    return [failed[(batch * _SHOWN_AT_ONCE + step) % len(failed)] for step in range(size)]
