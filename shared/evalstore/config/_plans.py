"""A plan: what applying a config would do, how that is found out, and how it is carried out."""

import tempfile
from pathlib import Path
from typing import Any, Literal, TypeVar
from uuid import UUID

from pydantic import Field, computed_field
from pydantic.alias_generators import to_camel, to_snake

from evalstore.client import Client
from evalstore.config._config import AgentConfig, Config, DatasetConfig
from evalstore.config._faults import ConfigInvalid
from evalstore.config._tables import Table
from evalstore.errors import (
    Conflict,
    EvalstoreError,
    Forbidden,
    ImportInvalid,
    Invalid,
    TooLarge,
    UnsafeImport,
    UnsupportedMediaType,
)
from evalstore.formats._local import sha256_of
from evalstore.models.agents import Agent, AgentSpec
from evalstore.models.base import Model
from evalstore.models.datasets import DatasetInfo
from evalstore.models.history import Change
from evalstore.models.imports import ImportResult, LayoutName
from evalstore.models.schemas import SchemaReport

Action = Literal["create", "update", "delete", "unchanged", "blocked"]
AnyStep = TypeVar("AnyStep", bound="Step")

_COUNTS = {"created", "updated", "deleted", "unchanged", "moved"}
_DESCRIBING = {"description", "instructions", "skills"}


class Obstacle(Model):
    """Why an apply stops."""

    code: str
    status: int
    message: str
    details: list[str] = Field(default_factory=list)

    @classmethod
    def of(cls, error: EvalstoreError) -> "Obstacle":
        details = [problem.message for problem in error.problems if problem.message != error.message]
        return cls(code=error.code, status=error.status, message=error.message, details=details)


class Edit(Model):
    field: str
    before: Any
    after: Any


class Step(Model):
    name: str
    action: Action
    edits: list[Edit] = Field(default_factory=list)
    """To the dataset or agent itself."""
    obstacle: Obstacle | None = None
    applied: bool = False


class DatasetStep(Step):
    dataset_id: UUID | None = None
    version: int = 0
    """The version that was compared or, once applied, the one that resulted."""
    examples_file: str | None = None
    created: int = 0
    updated: int = 0
    deleted: int = 0
    unchanged: int = 0
    moved: int = 0
    """How many of the unchanged examples get a new sequence number."""
    changes: list[Change] = Field(default_factory=list)
    """The first changes to examples."""
    layout: LayoutName | None = None
    mapping: dict[str, str | list[str]] = Field(default_factory=dict)
    warnings: list[str] = Field(default_factory=list)


class Plan(Model):
    """What applying a config would do, or did. This is also what `--json` prints."""

    url: str
    manifest: str | None
    datasets: list[DatasetStep]
    agents: list[Step]
    notes: list[str]

    @property
    def steps(self) -> list[Step]:
        return [*self.datasets, *self.agents]

    @property
    def is_blocked(self) -> bool:
        return any(step.obstacle for step in self.steps)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def pending(self) -> bool:
        return any(step.action != "unchanged" and not step.applied for step in self.steps)


def plan(client: Client, config: Config, *, prune: bool = False, force: bool = False) -> Plan:
    """Find out what applying a config would do, by having the server do it and roll back.

    Nothing is written. Whatever would stop an apply is an obstacle on its step.
    """
    if config.project and client.project is None:
        raise ConfigInvalid(f"The manifest is for the project {config.project}. Pass it to the Client as project.")
    if prune and not config.name:
        raise ConfigInvalid("Pruning needs a manifest with a name, under which the server records its datasets.")
    stored = {dataset.name: dataset for dataset in client.list_datasets()}
    steps = [
        _dataset_step(client, config, dataset, stored.get(name), force=force)
        for name, dataset in config.datasets.items()
    ]
    notes = list(config.notes)
    for name, dataset in stored.items():
        if config.name and dataset.managed_by == config.name and name not in config.datasets:
            if prune:
                steps.append(_pruning_step(client, dataset, force=force))
            else:
                notes.append(f"The manifest no longer lists {name!r}, which stays. --prune deletes it.")
    agents = _agent_steps(client, list(config.agents.values()))
    return Plan(url=client.url, manifest=config.name, datasets=steps, agents=agents, notes=notes)


def apply(client: Client, config: Config, plan: Plan, *, force: bool = False, message: str | None = None) -> Plan:
    """Carry out a plan, with one transaction for each dataset, and return it with the steps taken marked.

    A step that fails gets an obstacle, and ends the run.
    """
    has_stopped = plan.is_blocked

    def take(step: AnyStep) -> AnyStep:
        nonlocal has_stopped
        if has_stopped:
            return step
        try:
            if isinstance(step, DatasetStep):
                outcome = _apply_dataset(client, config, step, force=force, message=message)
            else:
                outcome = _apply_agent(client, step)
        except EvalstoreError as error:
            has_stopped = True
            return step.model_copy(update={"obstacle": Obstacle.of(error)})
        return step.model_copy(update={"applied": True, **outcome})

    datasets = [take(step) for step in plan.datasets]
    return plan.model_copy(update={"datasets": datasets, "agents": [take(step) for step in plan.agents]})


def _dataset_step(
    client: Client, config: Config, dataset: DatasetConfig, stored: DatasetInfo | None, *, force: bool
) -> DatasetStep:
    table, edits = config.tables.get(dataset.name), _edits(config, dataset, stored)
    step = DatasetStep(name=dataset.name, action="blocked", edits=edits, examples_file=table and str(table.path))
    count = stored.example_count if stored else 0
    try:
        if table and not table.lines and count and not force:
            raise UnsafeImport(
                f"{table.path} has no examples, so all {count:,} would be deleted. If that is meant, pass --force."
            )
        result = _send(client, config, step, dry_run=True, force=force)
    except (Conflict, Invalid, TooLarge, UnsupportedMediaType) as error:
        return step.model_copy(update={"obstacle": Obstacle.of(error)})
    differs = edits or result.created or result.updated or result.deleted or result.moved
    return step.model_copy(
        update=result.model_dump(include={*_COUNTS, "dataset_id", "version", "layout", "mapping"}, by_alias=False)
        | {"action": "create" if result.dataset_created else "update" if differs else "unchanged"}
        | {"changes": result.changes or [], "warnings": result.warnings + _about_violations(result.schema_report)}
    )


def _about_violations(report: SchemaReport | None) -> list[str]:
    if not (report and report.count):
        return []
    number, fault = report.first[0].sequence_number, report.first[0].faults[0]
    return [
        f"Examples that break the new schema stay as they are ({report.count:,} in all). "
        f"The first is #{number}, at {fault.path}: {fault.message}."
    ]


def _edits(config: Config, dataset: DatasetConfig, stored: DatasetInfo | None) -> list[Edit]:
    edits = []
    description = (stored and stored.description) or None
    if dataset.description is not None and (dataset.description or None) != description:
        edits.append(Edit(field="description", before=description, after=dataset.description or None))
    wanted, schema = dataset.spec.schema, stored.schema if stored else None
    if wanted and wanted.text != (schema and schema.text):
        edits.append(Edit(field="schema", before=schema and schema.model_dump(), after=wanted.model_dump() or None))
    if stored and config.name and stored.managed_by != config.name:
        edits.append(Edit(field="managedBy", before=stored.managed_by, after=config.name))
    return edits


def _pruning_step(client: Client, dataset: DatasetInfo, *, force: bool) -> DatasetStep:
    step = DatasetStep(
        name=dataset.name,
        action="delete",
        dataset_id=dataset.id,
        version=dataset.version,
        deleted=dataset.example_count,
    )
    releases = ", ".join(release.name for release in client.list_releases(dataset, limit=10))
    held = [f"releases ({releases})"] if releases else []
    if client.list_runs(dataset, limit=1):
        held.append("runs")
    if not (lost := " and ".join(held)):
        return step
    if force:
        return step.model_copy(update={"warnings": [f"Its {lost} go with it."]})
    refusal = Conflict(f"It has {lost}, which would be deleted with it. Pass --force to prune it anyway.")
    return step.model_copy(update={"action": "blocked", "obstacle": Obstacle.of(refusal)})


def _wanted_spec(agent: AgentConfig, stored: Agent | None) -> AgentSpec:
    """A file that gives no address must not take away one that an admin registered, or a discovered agent's card."""
    if agent.has_address or stored is None:
        return agent.spec
    if stored.discovered:
        return stored
    return stored.model_copy(update={name: getattr(agent.spec, name) for name in _DESCRIBING})


def _agent_steps(client: Client, agents: list[AgentConfig]) -> list[Step]:
    stored = {agent.name: agent for agent in client.list_agents()} if agents else {}
    steps = [_agent_step(agent, stored.get(agent.name)) for agent in agents]
    if all(step.action == "unchanged" for step in steps) or _is_admin(client):
        return steps
    refusal = Forbidden("Only an admin may register an agent. Use an admin's token, or leave the agent out.")
    blocked = {"action": "blocked", "obstacle": Obstacle.of(refusal)}
    return [step if step.action == "unchanged" else step.model_copy(update=blocked) for step in steps]


def _agent_step(agent: AgentConfig, stored: Agent | None) -> Step:
    fields = set(AgentSpec.model_fields)
    before = stored.model_dump(include=fields, by_alias=False) if stored else {}
    after = _wanted_spec(agent, stored).model_dump(include=fields, by_alias=False)
    edits = [
        Edit(field=to_camel(name), before=before.get(name), after=value)
        for name, value in after.items()
        if (value or None) != (before.get(name) or None)
    ]
    return Step(name=agent.name, action="create" if not stored else "update" if edits else "unchanged", edits=edits)


def _is_admin(client: Client) -> bool:
    """Registering has no dry run, so this asks for something else that only an admin may have."""
    try:
        client.list_tokens(limit=1)
    except Forbidden:
        return False
    return True


def _apply_dataset(
    client: Client, config: Config, step: DatasetStep, *, force: bool, message: str | None
) -> dict[str, Any]:
    if step.action == "delete" and step.dataset_id:
        client.delete_dataset(step.dataset_id, force=force, if_version=step.version)
        return {}
    # An unchanged dataset is sent too: the server then counts all that it holds as the config's.
    result = _send(client, config, step, if_version=step.version, force=force, message=message)
    return {"dataset_id": result.dataset_id, "version": result.version}


def _apply_agent(client: Client, step: Step) -> dict[str, Any]:
    if step.action != "unchanged":
        stored = client.get_agent(step.name) if step.action == "update" else None
        fields = stored.model_dump(include=set(AgentSpec.model_fields), by_alias=False) if stored else {}
        client.register_agent(step.name, **fields | {to_snake(edit.field): edit.after for edit in step.edits})
    return {}


def _send(client: Client, config: Config, step: DatasetStep, **options: Any) -> ImportResult:
    """Send one dataset's config to the server, which matches the examples and guards those that were edited there."""
    options["manifest"] = config.name
    if any(edit.field == "description" for edit in step.edits):
        options["description"] = config.datasets[step.name].description
    if any(edit.field == "schema" for edit in step.edits):
        options["schema"] = config.datasets[step.name].spec.schema
    table = config.tables.get(step.name)
    # Only a forced apply may empty a dataset.
    if table is None or not (table.lines or options["force"]):
        return client.apply(step.name, **options)
    options["message"] = options.get("message") or f"Applied {table.path.name} {checksum_suffix(table.path)}"
    try:
        if table.needs_folder:
            return _send_with_files(client, step.name, table, options)
        with table.path.open("rb") as file:
            return client.apply(step.name, file, **table.options.model_dump(by_alias=False), **options)
    except ImportInvalid as error:
        raise table.blame(error, in_bundle=table.needs_folder) from None


def checksum_suffix(path: Path) -> str:
    """Ends a version's message, and so shows later that the server has all that this file holds."""
    return f"(sha256 {sha256_of(path)[:12]})"


def _send_with_files(client: Client, name: str, table: Table, options: dict[str, Any]) -> ImportResult:
    options |= table.repacked.options | {"file_details": table.file_details}
    stored = client.find_dataset(name)
    held = {file.content_hash for file in client.list_artifacts(stored)} if stored else set()
    with tempfile.TemporaryFile() as bundle:
        table.write_bundle(bundle, held=held)
        bundle.seek(0)
        result = client.apply(name, bundle, filename=table.path.name, **options)
    # What the server says of the bundle's columns and lines would not fit the table.
    return result.model_copy(
        update={"layout": table.report.layout, "mapping": table.mapping, "warnings": table.report.warnings}
    )
