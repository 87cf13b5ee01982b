"""Keeps the agents behind EVAL_SAM_GATEWAY_URL in the registry, as the worker reports them."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus

from evalstore.errors import EvalstoreError
from evalstore.models.agents import AgentSpec, RegisterAgent
from evalstore.models.base import DEFAULT_PROJECT
from evalstore_api.agents import queries
from evalstore_api.agents.operations import agent_of, keep_discovered
from evalstore_api.core.names import look_alike
from evalstore_api.core.operation import Services
from evalstore_runtime.amqp.rpc import Done, Handlers
from evalstore_runtime.messages.agents import ReportGatewayAgents

log = logging.getLogger(__name__)


def handlers(services: Services) -> Handlers:
    return {ReportGatewayAgents: _Reports(services).keep_agents}


async def forget_other_gateways(services: Services) -> None:
    """Run at start. Once the setting is removed, no report comes that would take these agents off the list."""
    async with services.database.connection() as connection:
        known = await queries.from_gateway(connection)
        if stale := [agent.name for agent in known if agent.url != services.settings.sam_gateway_url]:
            await queries.forget_discovered(connection, stale)


class _Reports:
    """The worker reports the same cards again and again, so a refused one is logged only the first time."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._refused: set[str] = set()
        """The cards of the last report that were refused."""

    async def keep_agents(self, report: ReportGatewayAgents) -> Done:
        self._refused &= set(report.cards)
        by_name = {agent.name: (card, agent) for card, agent in self._agents_in(report)}
        async with self._services.database.connection() as connection:
            known = {agent.name: agent for agent in await queries.from_gateway(connection)}
            if gone := known.keys() - by_name.keys():
                await queries.forget_discovered(connection, list(gone))
            taken = await queries.names_in(connection, DEFAULT_PROJECT) if self._refused else set()
        for name, (card, agent) in by_name.items():
            has_rival = card in self._refused and name not in taken and any(look_alike(name, each) for each in taken)
            if not has_rival and (name not in known or _differ(known[name], agent)):
                with self._noting_refusal(card):
                    async with self._services.database.transaction() as tx:
                        await keep_discovered(tx, agent)
        return Done()

    def _agents_in(self, report: ReportGatewayAgents) -> Iterator[tuple[str, RegisterAgent]]:
        address = {"protocol": "sam", "url": self._services.settings.sam_gateway_url, "key_env": report.key_env}
        for card in report.cards:
            with self._noting_refusal(card):
                yield card, agent_of(self._services, card.encode(), **address)

    @contextmanager
    def _noting_refusal(self, card: str) -> Iterator[None]:
        try:
            yield
        except EvalstoreError as error:
            if error.status >= HTTPStatus.INTERNAL_SERVER_ERROR:
                raise
            if card not in self._refused:
                log.warning("agent card ignored", extra={"code": error.code})
            self._refused.add(card)


def _differ(before: AgentSpec, now: AgentSpec) -> bool:
    return any(getattr(before, field) != getattr(now, field) for field in AgentSpec.model_fields)
