"""Finds out what applying a config would do, by having the server do it and roll back."""

from pydantic.alias_generators import to_camel

from evalstore.client import Client
from evalstore.config.faults import ConfigInvalid
from evalstore.config.kinds import AgentConfig, DatasetConfig
from evalstore.config.plans import DatasetStep, Edit, Obstacle, Plan, Step
from evalstore.config.reading import Config
from evalstore.config.sending import send
from evalstore.errors import Conflict, Forbidden, Invalid, TooLarge, UnsafeImport, UnsupportedMediaType
from evalstore.models.agents import Agent, AgentSpec
from evalstore.models.datasets import DatasetInfo

_COUNTS = {"created", "updated", "deleted", "unchanged", "moved"}
_DESCRIBING = {"description", "instructions", "skills"}


def plan(client: Client, config: Config, *, prune: bool = False, force: bool = False) -> Plan:
    """Writes nothing. Whatever would stop an apply is an obstacle on its step."""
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
        result = send(client, config, step, dry_run=True, force=force)
    except (Conflict, Invalid, TooLarge, UnsupportedMediaType) as error:
        return step.model_copy(update={"obstacle": Obstacle.of(error)})
    differs = edits or result.created or result.updated or result.deleted or result.moved
    return step.model_copy(
        update=result.model_dump(include={*_COUNTS, "dataset_id", "version", "mapping", "warnings"}, by_alias=False)
        | {"action": "create" if result.dataset_created else "update" if differs else "unchanged"}
        | {"changes": result.changes or []}
    )


def _edits(config: Config, dataset: DatasetConfig, stored: DatasetInfo | None) -> list[Edit]:
    edits = []
    description = (stored and stored.description) or None
    if dataset.description is not None and (dataset.description or None) != description:
        edits.append(Edit(field="description", before=description, after=dataset.description or None))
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
