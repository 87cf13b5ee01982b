"""Keeps the API told of the agents behind EVAL_SAM_GATEWAY_URL."""

import asyncio
import json
import os
from datetime import UTC, datetime
from functools import partial

from evalstore.errors import EvalstoreError
from evalstore.models.agents import GATEWAY_KEY_VARIABLE, Agent
from evalstore_runtime.amqp.broker import BrokerError
from evalstore_runtime.amqp.rpc import RpcClient
from evalstore_runtime.messages.agents import ReportGatewayAgents
from evalstore_runtime.observability.logs import OutageLog
from evalstore_worker.agents.calls import AgentError
from evalstore_worker.agents.clients import AgentClients
from evalstore_worker.waiting import in_seconds, outlasting_outages

_EVERY_SECONDS = 3
_CALL_SECONDS = 10


class GatewayDiscovery:
    def __init__(self, url: str) -> None:
        key_env = GATEWAY_KEY_VARIABLE if os.environ.get(GATEWAY_KEY_VARIABLE, "").strip() else None
        now = datetime.now(UTC)
        self._gateway = Agent(name="gateway", protocol="sam", url=url, key_env=key_env, discovered=True, updated_at=now)
        self._gateway_log = OutageLog("Agent Mesh gateway", settings=f"EVAL_SAM_GATEWAY_URL and {GATEWAY_KEY_VARIABLE}")
        self._api_log = OutageLog("registry of agents", settings="the API's EVAL_SAM_GATEWAY_URL")
        self._has_tried = False

    async def has_tried(self) -> bool:
        """Lets `evalstore up` wait until the agents are listed, and yet start while the gateway is down."""
        return self._has_tried

    async def run(self, agents: AgentClients, rpc: RpcClient) -> None:
        while True:
            try:
                await self._report(agents, rpc)
            except AgentError as error:
                # The agents stay listed, so that a job with one of them says what is wrong with the gateway.
                self._gateway_log.failed(error.cause)
                self._has_tried = True
            except (BrokerError, EvalstoreError) as error:
                self._api_log.failed(str(error))
            await asyncio.sleep(_EVERY_SECONDS)

    async def _report(self, agents: AgentClients, rpc: RpcClient) -> None:
        cards = await agents.gateway_cards(self._gateway, in_seconds(_CALL_SECONDS))
        self._gateway_log.answered()
        report = ReportGatewayAgents(cards=[json.dumps(card) for card in cards], key_env=self._gateway.key_env)
        await outlasting_outages(partial(rpc.call, report, timeout=_CALL_SECONDS), in_seconds(_CALL_SECONDS))
        self._api_log.answered()
        self._has_tried = True
