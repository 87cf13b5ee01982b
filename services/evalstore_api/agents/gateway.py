"""Keeps the agents behind EVAL_SAM_GATEWAY_URL in the registry, as the worker reports them."""

import logging
from functools import partial

from evalstore.errors import EvalstoreError, NameTaken
from evalstore.models.agents import AgentSpec, RegisterAgent
from evalstore_api.agents import queries
from evalstore_api.agents.operations import agent_of, keep_discovered
from evalstore_api.core.operation import Services
from evalstore_runtime.amqp.rpc import Done, Handlers
from evalstore_runtime.messages.agents import ReportGatewayAgents

log = logging.getLogger(__name__)


def handlers(services: Services) -> Handlers:
    return {ReportGatewayAgents: partial(_keep_agents, services)}


async def forget_other_gateways(services: Services) -> None:
    """Run at start. Once the setting is removed, no report comes that would take these agents off the list."""
    async with services.database.connection() as connection:
        known = await queries.from_gateway(connection)
        if stale := [agent.name for agent in known if agent.url != services.settings.sam_gateway_url]:
            await queries.forget_discovered(connection, stale)


async def _keep_agents(services: Services, report: ReportGatewayAgents) -> Done:
    listed = _agents_in(services, report)
    async with services.database.connection() as connection:
        known = {agent.name: agent for agent in await queries.from_gateway(connection)}
        if gone := known.keys() - listed.keys():
            await queries.forget_discovered(connection, list(gone))
    for name, agent in listed.items():
        if name not in known or _differ(known[name], agent):
            try:
                async with services.database.transaction() as tx:
                    await keep_discovered(tx, agent)
            except NameTaken as error:
                log.warning("agent card ignored", extra={"code": error.code})
    return Done()


def _agents_in(services: Services, report: ReportGatewayAgents) -> dict[str, RegisterAgent]:
    address = {"protocol": "sam", "url": services.settings.sam_gateway_url, "key_env": report.key_env}
    agents = {}
    for card in report.cards:
        try:
            agent = agent_of(services, card.encode(), **address)
            agents[agent.name] = agent
        except EvalstoreError as error:
            log.warning("agent card ignored", extra={"code": error.code})
    return agents


def _differ(before: AgentSpec, now: AgentSpec) -> bool:
    return any(getattr(before, field) != getattr(now, field) for field in AgentSpec.model_fields)
