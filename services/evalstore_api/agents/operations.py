"""Registering agents, and discovering those on the mesh."""

import logging

from aio_pika.abc import AbstractChannel, AbstractIncomingMessage

from evalstore._internal.url_keys import HIDDEN, keys_in, with_keys_hidden
from evalstore.errors import EvalstoreError, Forbidden, NotFound, TooLarge
from evalstore.models.agents import KEY_ADVICE, Agent, AgentRequest, RegisterAgent, Skill, key_prefix_of
from evalstore.models.base import DEFAULT_PROJECT, Page
from evalstore.models.projects import ListInProject
from evalstore.models.tokens import Role
from evalstore_api.agents import queries
from evalstore_api.core.database import Connection
from evalstore_api.core.operation import Call, Services, operation
from evalstore_api.core.paging import Name, window_of
from evalstore_api.core.validation import invalid, parse_fields, require_short, validate
from evalstore_runtime.amqp.mesh import AGENTS_EXCHANGE, a2a_topic

# A worker's task may hold two agents' registrations, and must fit in one message.
_MAX_SPEC_BYTES = 1_000_000

log = logging.getLogger(__name__)

_MOST_AGENTS = 10_000
_WHERE_KEYS_GO = ("protocol", "url", "agent_name", "key_env", "headers")


@operation("agents.list", "GET /agents", role=Role.READER)
async def list_agents(call: Call, request: ListInProject) -> Page[Agent]:
    """List the agents that were registered or discovered, by name."""
    window = window_of(request, Name)
    async with call.connection() as connection:
        agents, count = await queries.page(connection, call.project, window)
    return window.page([_shown(agent) for agent in agents], count, lambda agent: agent.name)


@operation("agents.get", "GET /agents/{name}", role=Role.READER)
async def get_agent(call: Call, request: AgentRequest) -> Agent:
    """Read an agent."""
    async with call.connection() as connection:
        if agent := await queries.find(connection, call.project, request.name):
            return _shown(agent)
    raise _not_found(request)


@operation("agents.register", "PUT /agents/{name}", role=Role.ADMIN)
async def register_agent(call: Call, request: RegisterAgent) -> Agent:
    """Register an agent, or replace its registration."""
    require_short("name", request.name, call.settings)
    if len(request.model_dump_json().encode()) > _MAX_SPEC_BYTES:
        raise TooLarge(f"A registration may have at most {_MAX_SPEC_BYTES:,} bytes. Shorten its instructions.")
    async with call.transaction() as tx:
        stored = await queries.find(tx, call.project, request.name)
        request = _with_stored_keys(request, stored)
        if call.caller.role is not Role.ADMIN:
            _require_own_means(call.project, request, stored)
        if stored is None:
            await queries.claim_name(tx, call.project, request.name)
        agent = _shown(await queries.register(tx, call.project, request.name, request))
        await call.remember(tx, agent)
    return agent


@operation("agents.delete", "DELETE /agents/{name}", role=Role.ADMIN, status=204)
async def delete_agent(call: Call, request: AgentRequest) -> None:
    """Forget an agent. Jobs that have begun go on with it."""
    async with call.transaction() as tx:
        if not await queries.delete(tx, call.project, request.name):
            raise _not_found(request)
        await call.remember(tx)


async def discover_agents(services: Services, channel: AbstractChannel) -> None:
    """Learn of mesh agents from the cards that they announce."""

    async def receive(message: AbstractIncomingMessage) -> None:
        try:
            agent = agent_of(services, message.body, protocol="mesh")
            async with services.database.transaction() as tx:
                await keep_discovered(tx, agent)
        except EvalstoreError as error:  # Agents announce themselves again and again, so none is retried.
            log.warning("agent card ignored", extra={"code": error.code})
        finally:
            await message.ack()

    await channel.set_qos(prefetch_count=1)
    queue = await channel.declare_queue(exclusive=True, arguments={"x-max-length": _MOST_AGENTS})
    await queue.bind(AGENTS_EXCHANGE, a2a_topic(services.settings.mesh_namespace, "discovery.agentcards"))
    await queue.consume(receive)


def _shown(agent: Agent) -> Agent:
    """Version 0.1.0 stored URLs that hold keys."""
    return agent.model_copy(update={"url": agent.url and with_keys_hidden(agent.url)})


def _with_stored_keys(wanted: RegisterAgent, stored: Agent | None) -> RegisterAgent:
    """A URL that is sent back as it was shown keeps its keys. They never go to another URL."""
    if not keys_in(wanted.url):
        return wanted
    if stored and wanted.url == _shown(stored).url:
        return wanted.model_copy(update={"url": stored.url})
    raise invalid("url", f"has {HIDDEN} in place of a key, which only this agent's unchanged url may. {KEY_ADVICE}")


def _require_own_means(project: str, wanted: RegisterAgent, stored: Agent | None) -> None:
    """A project's admin may use only the project's keys, and cannot reach the mesh that all projects share.

    What a server's admin has granted stays, as long as it is not sent anywhere else.
    """
    if stored and all(getattr(wanted, name) == getattr(stored, name) for name in _WHERE_KEYS_GO):
        return
    if wanted.protocol == "mesh":
        raise Forbidden(
            "Only an admin of the whole server may register a mesh agent, since all projects share the mesh."
        )
    prefix = key_prefix_of(project)
    if foreign := sorted(name for name in wanted.key_variables if not name.startswith(prefix)):
        raise Forbidden(
            f"{foreign[0]} is not a key of the project {project}, whose variables start with {prefix}. "
            "Only an admin of the whole server may give an agent another, or change where it is sent."
        )


def _not_found(request: AgentRequest) -> NotFound:
    return NotFound(f"No agent named {request.name!r} is registered.")


async def keep_discovered(tx: Connection, agent: RegisterAgent) -> None:
    if not await queries.find(tx, DEFAULT_PROJECT, agent.name):
        await queries.claim_name(tx, DEFAULT_PROJECT, agent.name)
    await queries.note_announced(tx, agent.name, agent, most=_MOST_AGENTS)


def agent_of(services: Services, card_json: bytes, **address: str | None) -> RegisterAgent:
    """Only what the agent says it does. Any mesh service may announce a card, so its url is never used."""
    if len(card_json) > _MAX_SPEC_BYTES:
        raise TooLarge("The card is too large.")
    card = parse_fields(card_json)
    listed = card.get("skills")
    skills = [
        {field: skill[field] for field in Skill.model_fields if skill.get(field)}
        for skill in (listed if isinstance(listed, list) else ())
        if isinstance(skill, dict) and skill.get("name")
    ]
    fields = {**address, "name": card.get("name"), "description": card.get("description"), "skills": skills}
    agent = validate(RegisterAgent, fields, services.settings)
    require_short("name", agent.name, services.settings)
    return agent
