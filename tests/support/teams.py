"""A project of its own for a test, with a token for any role in it."""

from contextlib import AsyncExitStack

from tests.support.api_client import Api, data, unique


class Team(AsyncExitStack):
    def __init__(self, stack):
        super().__init__()
        self._stack, self.name = stack, unique("team")

    async def __aenter__(self):
        data(await self._stack.api.post("/projects", json={"name": self.name}), 201)
        self.admin = await self.member("admin")
        return self

    async def member(self, role):
        request = {"name": unique(role), "role": role, "project": self.name}
        token = data(await self._stack.api.post("/tokens", json=request), 201)
        api = await self.enter_async_context(Api(self._stack.url, token["token"]))
        api.token, api.token_id, api.name = token["token"], token["id"], token["name"]
        return api
