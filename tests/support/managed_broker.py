"""RabbitMQ with its management API, as operators run it."""

import asyncio
from contextlib import asynccontextmanager

import httpx

from evalstore_local.child import answers
from evalstore_local.concurrency import together
from evalstore_local.private_files import kept_secret, write_private
from evalstore_local.rabbitmq import PRIVATE_VHOST, RabbitMQ

_CONFIG = """\
management.tcp.ip = 127.0.0.1
management.tcp.port = {port}
collect_statistics_interval = 1000
"""


class ManagedRabbitMQ(RabbitMQ):
    def __init__(self, home, prefix):
        super().__init__(home, prefix)
        self.further_config = ""
        self._management_port = home.ports.pick("management")
        self._passwords["monitor"] = kept_secret(self._folder / "password-monitor")
        self._options["env"] |= {
            "RABBITMQ_ENABLED_PLUGINS": "rabbitmq_management",
            "RABBITMQ_CONFIG_FILES": str(self._folder / "conf.d"),
        }

    @property
    def management_url(self):
        """Of the private vhost, in KEDA's form, for a user who can count messages but not read or send them."""
        return f"http://monitor:{self._passwords['monitor']}@127.0.0.1:{self._management_port}/{PRIVATE_VHOST}"

    async def ask(self, path):
        async with httpx.AsyncClient(trust_env=False, verify=False) as http:
            response = await http.get(httpx.URL(self.management_url).copy_with(path=f"/api/{path}"))
        return response.raise_for_status().json()

    async def launch(self):
        (folder := self._folder / "conf.d").mkdir(exist_ok=True)
        write_private(folder / "further.conf", _CONFIG.format(port=self._management_port) + self.further_config)
        await super().launch()

    async def is_ready(self):
        return await super().is_ready() and await answers(self._management_port)

    def _definitions(self):
        definitions = super()._definitions()
        for user in definitions["users"]:
            user["tags"] = ["monitoring"] if user["name"] == "monitor" else []
        no_rights = dict.fromkeys(("configure", "write", "read"), "^$")
        definitions["permissions"].append({"user": "monitor", "vhost": PRIVATE_VHOST, **no_rights})
        return definitions


@asynccontextmanager
async def started(*servers):
    try:
        await together(*(server.start() for server in servers))
        yield
    finally:
        await asyncio.gather(*(server.stop() for server in servers))
