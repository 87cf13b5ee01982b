"""What a worker is told about a trial: the task for the agent, and apart from it the references to score it by."""

from collections.abc import Sequence
from typing import Literal, NamedTuple
from uuid import UUID

from evalstore.errors import ArtifactGone, TooLarge
from evalstore.evaluation.output import outputs_of
from evalstore.evaluation.scoring import references_of
from evalstore.evaluation.task import task_of
from evalstore.models.agents import Agent
from evalstore.models.generations import JobError
from evalstore.models.trials import TrialArtifact, TrialResult
from evalstore_api.core.database import Connection
from evalstore_api.core.settings import ApiSettings
from evalstore_api.datasets.queries import revisions
from evalstore_api.datasets.queries.revisions import Revision
from evalstore_api.runs import trials
from evalstore_api.runs.queries import trials as queries
from evalstore_api.runs.state import DueTrial, RunState
from evalstore_runtime.amqp.broker import MAX_MESSAGE_BYTES
from evalstore_runtime.messages.trials import BUNDLE_CHARACTERS, Assignment, InputFile, Scoring, TrialTask

_ENVELOPE_BYTES = 2_000
_NOT_KEPT = JobError(
    code="RESPONSE_NOT_KEPT", message="Only the start of the answer was kept, so it cannot be scored afterwards."
)


class Material(NamedTuple):
    revision: Revision
    input_file: TrialArtifact | None
    expected_file: TrialArtifact | None
    stored: TrialResult | None
    """The result that the trial has so far, if it is only to be scored."""


def preferred_delivery(agent: Agent) -> Literal["inline", "uri"]:
    return agent.file_delivery or ("uri" if agent.protocol == "mesh" else "inline")


def delivery_to(agent: Agent, settings: ApiSettings) -> Literal["inline", "uri"] | None:
    """None if no input file can reach the agent."""
    if settings.artifact_scope != "namespace" and agent.file_delivery != "inline":
        return None
    return preferred_delivery(agent)


def fitting_one_reply(job: RunState, due: Sequence[DueTrial | None]) -> int:
    """How many of these trials to answer about. It is at least one."""
    texts = [agent.instructions for agent in (job.target, *job.judges.values()) if agent]
    texts += [evaluator.rubric or evaluator.value for evaluator in job.definitions]
    shared, room = _ENVELOPE_BYTES + sum(len(text or "") for text in texts), BUNDLE_CHARACTERS
    for count, trial in enumerate(due):
        if trial and (room := room - shared - trial.bytes) < 0:
            return max(count, 1)
    return len(due)


async def materials(connection: Connection, job: RunState, due: Sequence[DueTrial]) -> dict[DueTrial, Material]:
    """An example that was purged has none."""
    found = await revisions.valid_at(connection, {trial.example_id for trial in due}, job.version) if due else {}
    files = await queries.files_by_id(connection, [held for each in found.values() for held in each.artifact_ids])
    stored = await queries.results_of(connection, job, [trial[:2] for trial in due if trial.is_answered])
    return {
        trial: Material(
            revision,
            files.get(revision.input_artifact_id),
            files.get(revision.expected_artifact_id),
            stored.get(trial[:2]),
        )
        for trial in due
        if (revision := found.get(trial.example_id))
    }


def assignment(job: RunState, trial_id: UUID, due: DueTrial, material: Material, settings: ApiSettings) -> Assignment:
    if refusal := _refusal_of(job, material, settings):
        return refused(trial_id, due, refusal)
    example, stored, file = trials.as_given(job, material.revision.row, due.repeat), material.stored, None
    if attached := material.input_file:
        delivery = preferred_delivery(job.target) if job.target else "inline"
        file = InputFile(filename=attached.filename, mime_type=attached.mime_type, delivery=delivery)
    evaluators = [job.definitions[place] for place in job.built_in_places]
    trial = Assignment(
        id=trial_id,
        example_id=due.example_id,
        repeat=due.repeat,
        task=TrialTask(agent=None if stored else job.target, timeout=job.timeout, task=task_of(example), file=file),
        scoring=Scoring(
            evaluators=[each for each in evaluators if not stored or each.name not in stored.scores],
            judges=job.judges,
            references=references_of(example),
            has_expected_file=material.expected_file is not None,
        ),
        stored=outputs_of(stored) if stored else [],
    )
    is_large = due.bytes > BUNDLE_CHARACTERS // 2
    if is_large and len(trial.model_dump_json().encode()) > MAX_MESSAGE_BYTES - _ENVELOPE_BYTES:
        cause = f"As JSON, the example has more than the {MAX_MESSAGE_BYTES:,} bytes that can reach a worker."
        return refused(trial_id, due, JobError(code=TooLarge.code, message=f"{cause} Move its long text to a file."))
    return trial


def refused(trial_id: UUID, due: DueTrial, refusal: JobError) -> Assignment:
    return Assignment(id=trial_id, example_id=due.example_id, repeat=due.repeat, refusal=refusal)


def _refusal_of(job: RunState, material: Material, settings: ApiSettings) -> JobError | None:
    if stored := material.stored:
        is_cut = stored.response_truncated or any(later.truncated for later in stored.follow_ups)
        return _NOT_KEPT if is_cut or (stored.response is None and not stored.error) else None
    if material.input_file and job.target and not delivery_to(job.target, settings):
        return _unroutable(material.input_file, settings)
    for used in (material.input_file, material.expected_file):
        if used and not used.available:
            cause = f"{used.filename!r} (version {used.version}) was destroyed before this trial started."
            return JobError(code=ArtifactGone.code, message=f"{cause} A release keeps its files.")
    return None


def _unroutable(file: TrialArtifact, settings: ApiSettings) -> JobError:
    return JobError(
        code="EXAMPLE_ARTIFACT_UNROUTABLE_NAMESPACE",
        message=f"The input file {file.filename!r} cannot reach the agent, because EVAL_ARTIFACT_SCOPE is "
        f"{settings.artifact_scope}, and a reference to a file resolves only under namespace. "
        "Set it to namespace, or register the agent with the fileDelivery inline.",
    )
