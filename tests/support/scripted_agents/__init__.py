"""Agents that run in the test's own process and do what a script says, one for each protocol.

async with a2a_agent(drafting()) as orchestrator:
    await client.put("/agents/Orchestrator", json=orchestrator.registration)
"""

from tests.support.scripted_agents.a2a_server import a2a_agent
from tests.support.scripted_agents.mesh_server import mesh_agent
from tests.support.scripted_agents.openai_server import openai_agent
from tests.support.scripted_agents.sam_gateway import sam_agent
from tests.support.scripted_agents.scripts import (
    HttpStatus,
    Request,
    ScriptedAgent,
    TaskState,
    drafting,
    in_turn,
    raising,
    replying,
    stalling,
)

__all__ = [
    "HttpStatus",
    "Request",
    "ScriptedAgent",
    "TaskState",
    "a2a_agent",
    "drafting",
    "in_turn",
    "mesh_agent",
    "openai_agent",
    "raising",
    "replying",
    "sam_agent",
    "stalling",
]
