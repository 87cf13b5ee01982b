"""The API's settings."""

import json
from typing import Annotated, Literal, Self
from urllib.parse import parse_qsl, urlsplit

from pydantic import Field, PositiveFloat, PositiveInt, field_validator, model_validator
from pydantic_settings import NoDecode

from evalstore._internal.limits import Limits
from evalstore.models.base import NonBlank
from evalstore.models.tokens import Role
from evalstore_runtime.settings import (
    AmqpUrl,
    BucketName,
    GatewayUrl,
    HttpUrl,
    ProcessSettings,
    require_readable_files,
    url_with_scheme,
)

LOOPBACK_HOSTS = ("127.0.0.1", "localhost", "::1")
CALLBACK_PATH = "/sign-in/callback"

_LEAST_ADMIN_TOKEN_LENGTH = 16
_TLS_FILE_OPTIONS = ("sslrootcert", "sslcert", "sslkey", "sslcrl")


_Grant = Annotated[str, Field(pattern=rf"^([\w-]+:)?({'|'.join(Role)})$")]
_Grants = _Grant | list[_Grant]
"""Each is a role, or a project's name, a colon and a role."""


def is_tamperproof(url: str) -> bool:
    return url.startswith("https://") or urlsplit(url).hostname in LOOPBACK_HOSTS


class ApiSettings(ProcessSettings, Limits):
    port: int = Field(3000, ge=0, le=65535)
    database_url: Annotated[str, url_with_scheme("postgresql", "postgres", needs_host=False)] = Field(repr=False)
    """A UTF-8 database in a PostgreSQL that was built with ICU. The API migrates it at start. The URL may name a
    primary and its standbys, or PgBouncer."""
    database_pool_size: int = Field(20, ge=8)
    """How many database connections one replica uses for requests."""
    admin_token: NonBlank = Field(repr=False)
    """The first admin's token. It needs at least 16 characters, unless `EVAL_HOST` is loopback."""
    no_auth: bool = False
    """Treats a request without a token as an admin's. It needs a loopback `EVAL_HOST`, and a foreign `Host` or `Origin`
    is refused."""
    mesh_amqp_url: AmqpUrl | None = Field(None, repr=False)
    """The RabbitMQ vhost that is shared with other services. It turns on queue commands, events and `mesh` agents."""
    mesh_namespace: str = "default"
    """Starts the routing keys of `mesh` agents, and the keys of the files that are staged for agents."""
    sam_gateway_url: GatewayUrl | None = None
    """The web gateway of Solace Agent Mesh, whose agents then need no registration. Its token goes in the worker's
    `EVAL_AGENT_KEY_SAM`."""

    oidc_issuer: HttpUrl | None = None
    """Also accepts JWTs from this OIDC provider. It must be exactly their `iss`, and `https` unless it is on
    loopback."""
    oidc_audience: NonBlank | None = None
    """What a JWT's `aud` must be or include. An issuer needs it."""
    oidc_role_claim: NonBlank = "roles"
    """The claim that gives the roles: a dotted path to a text or a list of texts."""
    oidc_roles: Annotated[dict[str, _Grants] | None, NoDecode] = None
    """A JSON object from the claim's values to a role, `PROJECT:ROLE`, or a list of those."""
    oidc_client_id: NonBlank | None = None
    """With it, the sign-in page offers single sign-on."""
    oidc_client_secret: NonBlank | None = Field(None, repr=False)
    """That client's secret. A public client has none."""
    oidc_redirect_url: HttpUrl | None = None
    """The address at which browsers reach evalstore, followed by `/sign-in/callback`. It must be `https` unless it is
    on loopback."""
    oidc_scopes: str = "openid profile email"
    """What single sign-on asks for. Add the scope that releases the role claim, such as `groups`."""
    oidc_session_lifetime: float | None = Field(None, gt=0, le=14 * 86_400)
    """The seconds that a single sign-on session lasts, up to 14 days. By default it ends when its ID token expires."""

    max_requests: PositiveInt = 1024
    """The most ordinary reads that one replica has in progress, and the most writes."""
    max_slow_requests: PositiveInt = 256
    """The most that one replica has of each of these: calls with `wait=true`, bulk work such as imports and exports,
    and clients that have kept it waiting for over a second."""
    max_buffered_bytes: PositiveInt = 96_000_000
    """The most bytes of request bodies, commands and export buffers that one replica holds in memory."""
    max_spooled_bytes: PositiveInt = 4_000_000_000
    """The most bytes of uploads, downloads and replies that one replica holds in its temporary folder."""

    dataset_gen_agent: str = "Orchestrator"
    """The orchestrator: the agent that drafts examples. While this is unset, an admin must have registered it."""
    dataset_gen_timeout: PositiveFloat = 180
    """The seconds that a generation waits for a reply, and for its next new draft."""
    dataset_gen_batch_size: PositiveInt = 20
    """How many examples the orchestrator is asked for in one call."""
    dataset_gen_parallel_batches: PositiveInt = 10
    """The most calls that one generation makes at once."""

    artifact_scope: Literal["namespace", "app", "custom"] = "namespace"
    """Agent Mesh's artifact scope. Under `app` or `custom`, a file reaches only an agent that is registered as
    `inline`."""
    mesh_bucket_name: BucketName | None = None
    """A second bucket, which must exist and which agents may read and write. Runs stage input files in it."""
    run_stall_timeout: PositiveFloat = 300
    """The seconds after which a run fails if no worker has taken its trials."""

    import_memory_bytes: PositiveInt = 2_000_000_000
    """The memory of a process that parses an import, checks a dataset or reads a generation's documents. A replica runs
    two imports at a time."""
    lock_timeout: PositiveFloat = 10
    """The seconds that a write waits for its dataset before it gets 503."""
    upload_expiry: PositiveInt = 900
    """The seconds until an unused upload is discarded."""
    sweep_interval: PositiveFloat = 30
    """The seconds between sweeps for stray staged uploads."""
    audit_retention_days: float = Field(365, gt=0, le=36_500)
    """The days for which an entry of the audit log is kept."""
    outbox_retention: PositiveFloat = 7 * 86_400
    """The seconds after which a message that could not be published is dropped."""

    @field_validator("database_url")
    @classmethod
    def _require_tls_files(cls, url: str) -> str:
        try:
            options = dict(parse_qsl(urlsplit(url).query, strict_parsing=True))
        except ValueError:  # Its text quotes the URL.
            raise ValueError("must have its options as ?name=value&name=value") from None
        if options.get("sslrootcert") == "system":
            raise ValueError("sslrootcert=system is not known here; name a file, such as the system's CA bundle")
        return require_readable_files(url, _TLS_FILE_OPTIONS)

    @field_validator("oidc_roles", mode="before")
    @classmethod
    def _parse_roles(cls, roles: object) -> object:
        try:
            return json.loads(roles) if isinstance(roles, str) else roles
        except ValueError:
            raise ValueError('must be a JSON object of names and their roles, such as {"ml-team": "editor"}') from None

    @field_validator("oidc_redirect_url")
    @classmethod
    def _require_our_callback(cls, url: str | None) -> str | None:
        if url and url != f"{urlsplit(url).scheme}://{urlsplit(url).netloc}{CALLBACK_PATH}":
            raise ValueError(f"must be the address at which browsers reach evalstore, followed by {CALLBACK_PATH}")
        if url and not is_tamperproof(url):
            raise ValueError("must start with https://, unless it is on loopback")
        return url

    @model_validator(mode="after")
    def _keep_no_auth_local(self) -> Self:
        if self.no_auth and self.host not in LOOPBACK_HOSTS:
            raise ValueError("EVAL_NO_AUTH is for one person's machine, so EVAL_HOST must be 127.0.0.1")
        return self

    @model_validator(mode="after")
    def _refuse_a_guessable_admin_token(self) -> Self:
        if self.host not in LOOPBACK_HOSTS and len(self.admin_token.strip()) < _LEAST_ADMIN_TOKEN_LENGTH:
            raise ValueError(
                f"EVAL_ADMIN_TOKEN must have at least {_LEAST_ADMIN_TOKEN_LENGTH} characters, since EVAL_HOST "
                "lets other machines call; `openssl rand -hex 32` prints a good one"
            )
        return self

    @model_validator(mode="after")
    def _require_a_whole_provider(self) -> Self:
        if not self.oidc_issuer:
            if self.oidc_audience or self.oidc_roles:
                raise ValueError("EVAL_OIDC_AUDIENCE and EVAL_OIDC_ROLES need EVAL_OIDC_ISSUER")
        elif not self.oidc_audience:
            raise ValueError("EVAL_OIDC_ISSUER needs EVAL_OIDC_AUDIENCE, or any other service's tokens would do here")
        elif not is_tamperproof(self.oidc_issuer):
            raise ValueError("EVAL_OIDC_ISSUER must start with https://, since its keys decide who may call")
        return self

    @model_validator(mode="after")
    def _require_a_whole_client(self) -> Self:
        is_wanted = self.oidc_client_id or self.oidc_client_secret or self.oidc_redirect_url
        if is_wanted and not (self.oidc_issuer and self.oidc_client_id and self.oidc_redirect_url):
            raise ValueError(
                "signing in at a provider needs EVAL_OIDC_ISSUER, EVAL_OIDC_CLIENT_ID and EVAL_OIDC_REDIRECT_URL"
            )
        return self
