"""The worker's settings."""

from typing import Literal

from pydantic import Field

from evalstore_runtime.settings import AmqpUrl, GatewayUrl, ProcessSettings


class WorkerSettings(ProcessSettings):
    port: int = Field(3002, ge=0, le=65535)
    mesh_amqp_url: AmqpUrl | None = Field(None, repr=False)
    mesh_namespace: str = "default"
    sam_gateway_url: GatewayUrl | None = None
    worker_only: Literal["generation", "trials"] | None = None
    """Gives the worker just one kind of work. By default it does both."""
    # AMQP counts a consumer's unacknowledged messages in 16 bits.
    worker_concurrency: int = Field(16, ge=1, le=65535)
    """How many batches of drafts one worker asks for at once. Lower it for a small model server."""
    worker_trial_concurrency: int = Field(512, ge=1, le=65535)
    """How many trials one worker holds at once, over all runs."""
