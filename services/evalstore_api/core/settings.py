"""The API's settings."""

import json
import os
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import parse_qsl, urlsplit

from pydantic import Field, PositiveFloat, PositiveInt, field_validator, model_validator
from pydantic_settings import NoDecode

from evalstore._internal.limits import Limits
from evalstore.models.base import NonBlank
from evalstore.models.tokens import Role
from evalstore_runtime.settings import AmqpUrl, BucketName, GatewayUrl, HttpUrl, ProcessSettings, url_with_scheme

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
    database_pool_size: int = Field(20, ge=8)
    admin_token: NonBlank = Field(repr=False)
    no_auth: bool = False
    mesh_amqp_url: AmqpUrl | None = Field(None, repr=False)
    mesh_namespace: str = "default"
    sam_gateway_url: GatewayUrl | None = None

    oidc_issuer: HttpUrl | None = None
    oidc_audience: NonBlank | None = None
    oidc_role_claim: NonBlank = "roles"
    oidc_roles: Annotated[dict[str, _Grants] | None, NoDecode] = None
    oidc_client_id: NonBlank | None = None
    oidc_client_secret: NonBlank | None = Field(None, repr=False)
    oidc_redirect_url: HttpUrl | None = None
    oidc_scopes: str = "openid profile email"
    oidc_session_lifetime: float | None = Field(None, gt=0, le=14 * 86_400)

    max_requests: PositiveInt = 1024
    max_slow_requests: PositiveInt = 256
    max_buffered_bytes: PositiveInt = 96_000_000
    max_spooled_bytes: PositiveInt = 4_000_000_000

    dataset_gen_agent: str = "Orchestrator"
    dataset_gen_timeout: PositiveFloat = 180
    dataset_gen_batch_size: PositiveInt = 20
    dataset_gen_parallel_batches: PositiveInt = 10

    artifact_scope: Literal["namespace", "app", "custom"] = "namespace"
    mesh_bucket_name: BucketName | None = None
    run_stall_timeout: PositiveFloat = 300

    import_memory_bytes: PositiveInt = 2_000_000_000
    lock_timeout: PositiveFloat = 10
    upload_expiry: PositiveInt = 900
    sweep_interval: PositiveFloat = 30
    audit_retention_days: float = Field(365, gt=0, le=36_500)
    outbox_retention: PositiveFloat = 7 * 86_400

    @field_validator("database_url")
    @classmethod
    def _require_tls_files(cls, url: str) -> str:
        """On connecting, a missing file would look like the missing socket of a server that is down."""
        try:
            options = dict(parse_qsl(urlsplit(url).query, strict_parsing=True))
        except ValueError:  # Its text quotes the URL.
            raise ValueError("must have its options as ?name=value&name=value") from None
        if options.get("sslrootcert") == "system":
            raise ValueError("sslrootcert=system is not known here; name a file, such as the system's CA bundle")
        for option in _TLS_FILE_OPTIONS:
            if (path := options.get(option)) and not (os.access(path, os.R_OK) and Path(path).is_file()):
                raise ValueError(f"its {option} is not a file that can be read")
        return url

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
