import operator
import re
from datetime import datetime
from typing import Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from evalstore._internal import url_keys
from evalstore.models.base import DEFAULT_PROJECT, InProject, Model, NonBlank, Request
from evalstore.models.examples import Tool

AgentProtocol = Literal["a2a", "mesh", "openai", "sam"]

KEY_VARIABLE_PREFIX = "EVAL_AGENT_KEY_"
GATEWAY_KEY_VARIABLE = f"{KEY_VARIABLE_PREFIX}SAM"
"""Holds the bearer token for the gateway at EVAL_SAM_GATEWAY_URL."""
KEY_IN_HEADER = re.compile(rf"(?:\$\{{?)?({KEY_VARIABLE_PREFIX}\w+)\}}?")
"""In a header's value, the name of a variable stands for the key that it holds. It may be written as in a shell."""
KEY_ADVICE = (
    f"Put the key in a variable of the worker, such as {KEY_VARIABLE_PREFIX}NAME, and name that in keyEnv for a bearer "
    f'token, or in headers: {{"api-key": "{KEY_VARIABLE_PREFIX}NAME"}}'
)

_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_SECRET_HEADER = re.compile(r"authorization|cookie|secret|password|(?:key|token|auth)$", re.IGNORECASE)
_OWN_HEADERS = ("accept-encoding", "connection", "content-length", "content-type", "host", "transfer-encoding")
_OWN_PARAMETERS = ("messages", "model", "stream", "tools")


def key_prefix_of(project: str) -> str:
    """No project's name has two marks in a row or ends in one, so no project's prefix starts with another's."""
    return f"{KEY_VARIABLE_PREFIX}{project.upper().replace('-', '_')}__"


class Skill(Request):
    name: NonBlank
    id: str | None = None
    description: str | None = None
    tags: list[str] = Field(default_factory=list)
    examples: list[str] = Field(default_factory=list)


class AgentSpec(Model):
    """How to reach an agent, and what it does."""

    protocol: AgentProtocol = "a2a"
    """`sam` is for Solace Agent Mesh's agents, and `mesh` for services on your own RabbitMQ."""
    url: str | None = None
    """For `a2a`, where the agent card is served. For `openai`, the base URL. For `sam`, the web gateway's."""
    agent_name: NonBlank | None = Field(None, exclude_if=operator.not_)
    """For `sam`, the agent's name in Agent Mesh, if that is not the registration's."""
    model: str | None = None
    """For `openai`, the model's name."""
    key_env: str | None = Field(None, pattern=rf"^{KEY_VARIABLE_PREFIX}\w+$")
    """The worker's environment variable that holds the agent's key."""
    headers: dict[str, str] = Field(default_factory=dict, exclude_if=operator.not_)
    """Further HTTP headers. In a value, the name of an `EVAL_AGENT_KEY_*` variable stands for the key that it holds."""
    parameters: dict[str, Any] = Field(default_factory=dict, exclude_if=operator.not_)
    """For `openai`, further fields of each request, such as `temperature`."""
    requests_per_minute: float | None = Field(None, ge=1, le=10**9, exclude_if=operator.not_)
    """The most questions that runs ask it in a minute, all runs and workers together."""
    description: str | None = None
    """What the agent does. The orchestrator reads it when it drafts examples for this agent."""
    instructions: str | None = None
    """For `openai`, also the system message."""
    skills: list[Skill] = Field(default_factory=list)
    """Each an object, or just a name."""
    tools: list[Tool] = Field(default_factory=list, exclude_if=operator.not_)
    """The functions that it can call. A generation drafts the calls to expect of it."""
    file_delivery: Literal["inline", "uri"] | None = None
    """How a run sends it an input file. By default `uri` for `mesh`, and otherwise `inline`."""

    @property
    def key_variables(self) -> set[str]:
        in_headers = {name for value in self.headers.values() for name in KEY_IN_HEADER.findall(value)}
        return in_headers | ({self.key_env} if self.key_env else set())

    @field_validator("skills", mode="before", json_schema_input_type=list[Skill | str])
    @classmethod
    def _name_skills(cls, skills: object) -> object:
        if isinstance(skills, list):
            return [{"name": skill} if isinstance(skill, str) else skill for skill in skills]
        return skills

    @field_validator("headers")
    @classmethod
    def _check_headers(cls, headers: dict[str, str]) -> dict[str, str]:
        for name, value in headers.items():
            if not _HEADER_NAME.fullmatch(name):
                raise ValueError("a header's name may have only letters, digits and marks such as - and _")
            if name.lower() in _OWN_HEADERS:
                raise ValueError(f"{name} is set by the worker")
            if not (value.isascii() and value.isprintable()):
                raise ValueError(f"the value of {name} must be one line of ASCII")
            if _SECRET_HEADER.search(name) and not KEY_IN_HEADER.search(value):
                raise ValueError(
                    f"{name} must not hold a secret, since readers see it; "
                    f"give the name of the worker's variable that holds it, such as {KEY_VARIABLE_PREFIX}NAME"
                )
        return headers

    @model_validator(mode="after")
    def _check_parameters(self) -> Self:
        if self.parameters and self.protocol != "openai":
            raise ValueError("only an openai agent takes parameters")
        if own := [name for name in _OWN_PARAMETERS if name in self.parameters]:
            raise ValueError(f"parameters must not hold {own[0]}, which the worker sets")
        return self

    @model_validator(mode="after")
    def _check_address(self) -> Self:
        if self.agent_name and self.protocol != "sam":
            raise ValueError("only a sam agent takes an agentName")
        if self.protocol == "mesh":
            if self.url or self.key_env or self.headers:
                raise ValueError("a mesh agent is reached by its name, so it takes no url or keyEnv, and no headers")
            return self
        address = urlsplit(self.url or "")
        if address.scheme not in ("http", "https") or not address.hostname or address.port == 0:
            article = "a" if self.protocol == "sam" else "an"
            raise ValueError(f"{article} {self.protocol} agent needs a url that starts with http:// or https://")
        if address.username or address.password:
            raise ValueError(f"url must not hold credentials, since readers see it. {KEY_ADVICE}")
        if self.protocol == "openai" and not self.model:
            raise ValueError("an openai agent needs a model")
        return self


class Agent(AgentSpec):
    name: str
    project: str = DEFAULT_PROJECT
    discovered: bool = False
    """True if it announced itself on the mesh or Agent Mesh's gateway lists it, and false if an admin registered it."""
    updated_at: datetime


class Usage(Model):
    """Tokens, as the agent's endpoint counted them. Reasoning is part of the output."""

    input_tokens: int = Field(ge=0, le=10**15)
    output_tokens: int = Field(ge=0, le=10**15)


class AgentRequest(InProject):
    name: NonBlank


class NewAgentSpec(AgentSpec, Request):
    """A registration as it is given now. One that was stored earlier may have a key in its URL."""

    @field_validator("url")
    @classmethod
    def _refuse_keys(cls, url: str | None) -> str | None:
        if names := [name for name, value in url_keys.keys_in(url) if value != url_keys.HIDDEN]:
            raise ValueError(f"must not hold a key, as its parameter {names[0][:50]!r} seems to. {KEY_ADVICE}")
        return url


class RegisterAgent(NewAgentSpec, AgentRequest):
    pass
