"""Scripted agents that outlive the version that registered them."""

import itertools
from contextlib import AsyncExitStack

from tests.support.scripted_agents import openai_agent


class LocalAgents(AsyncExitStack):
    api = None

    async def __call__(self, script, *, name):
        agent = await self.enter_async_context(openai_agent(script))
        agent.name = name
        await self.api.register(name, agent)
        return agent


def holding_back(script, *, after, until):
    calls = itertools.count()

    async def held(request):
        if next(calls) >= after:
            await until.wait()
        return await script(request)

    return held
