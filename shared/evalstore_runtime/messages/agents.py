"""What the worker tells the API about agents."""

from typing import ClassVar

from evalstore_runtime.amqp.rpc import Done, Rpc


class ReportGatewayAgents(Rpc[Done]):
    """All the agents that Agent Mesh's gateway lists now. The worker reads them, since only it holds the token."""

    queue: ClassVar[str] = "evalstore.agents"
    is_poll: ClassVar[bool] = True

    cards: list[str]
    """Each as JSON, so that one that is not valid cannot spoil the report."""
    key_env: str | None
