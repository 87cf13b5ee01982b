from contextlib import AsyncExitStack

import pytest

from tests.support.scripted_agents import a2a_agent, mesh_agent, openai_agent


@pytest.fixture
async def orchestrator(stack):
    """`await orchestrator(script)` starts an agent and registers it."""
    async with AsyncExitStack() as agents:

        async def start(script, protocol="a2a 1.0", api=stack.api):
            match protocol.split():
                case ["a2a", version]:
                    starting = a2a_agent(script, version=version)
                case ["mesh"]:
                    starting = mesh_agent(stack.servers.mesh_amqp_url, "Orchestrator", script)
                case _:
                    starting = openai_agent(script)
            agent = await agents.enter_async_context(starting)
            await api.register("Orchestrator", agent)
            return agent

        yield start
