"""Settings come from environment variables, and a bad one stops the process by name."""

import os
import sys
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Literal, TypeVar
from urllib.parse import parse_qsl, urlsplit

from pydantic import AfterValidator, Field, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from evalstore._internal.text import near_miss
from evalstore.models.agents import GATEWAY_KEY_VARIABLE

# Higher than the similarity of any two real settings, since a process is also given those of the other processes.
_NEAR_MISS_SIMILARITY = 0.82


def one_url_per_host(url: str) -> list[str]:
    """The database's URL and the broker's may list several hosts, with commas between them."""
    netloc = urlsplit(url).netloc
    credentials, at, hosts = netloc.rpartition("@")
    return [url.replace(f"//{netloc}", f"//{credentials}{at}{host}", 1) for host in hosts.split(",")]


def url_with_scheme(*schemes: str, needs_host: bool = True) -> AfterValidator:
    def check(url: str) -> str:
        if not url.startswith(tuple(f"{scheme}://" for scheme in schemes)):
            raise ValueError(f"must start with {schemes[0]}://")
        try:
            # Reading a port is what checks it.
            places = map(urlsplit, one_url_per_host(url))
            is_sound = all(place.port != 0 and (place.hostname or not needs_host) for place in places)
        except ValueError:  # Its text may quote a part of the password.
            is_sound = False
        if not is_sound:
            raise ValueError("has a bad host or port (in a password, percent-encode each of / ? # @ [ ])")
        return url

    return AfterValidator(check)


def _without_credentials(url: str) -> str:
    if "@" in urlsplit(url).netloc:
        raise ValueError(f"must not hold credentials, since readers see it; set the worker's {GATEWAY_KEY_VARIABLE}")
    return url


def require_readable_files(url: str, options: Collection[str]) -> str:
    """On connecting, a missing file would look like the missing socket of a server that is down."""
    for option, path in parse_qsl(urlsplit(url).query):
        if option in options and not (os.access(path, os.R_OK) and Path(path).is_file()):
            raise ValueError(f"its {option} is not a file that can be read")
    return url


_WITH_TLS_FILES = AfterValidator(lambda url: require_readable_files(url, ("cafile", "certfile", "keyfile")))
AmqpUrl = Annotated[str, url_with_scheme("amqp", "amqps"), _WITH_TLS_FILES]
HttpUrl = Annotated[str, url_with_scheme("https", "http")]
GatewayUrl = Annotated[HttpUrl, AfterValidator(_without_credentials)]
BucketName = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,255}$")]


class ProcessSettings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="EVAL_", env_ignore_empty=True, allow_inf_nan=False)

    host: str = "127.0.0.1"
    """The address to listen on."""
    port: int = Field(ge=0, le=65535)
    """The port to listen on, which also serves `/healthz`, `/readyz` and `/metrics`."""
    amqp_url: AmqpUrl = Field(repr=False)
    """RabbitMQ's private vhost. Either broker URL may name several nodes, and `?heartbeat=SECONDS` on it replaces the
    heartbeat of 5 s by which a silent broker is noticed."""
    log_level: Literal["DEBUG", "INFO", "WARNING", "ERROR"] = "INFO"
    """The least level that is logged."""
    drain_timeout: float = Field(20, ge=0)
    """The seconds that work in progress gets to finish after SIGTERM."""


Settings = TypeVar("Settings", bound=BaseSettings)


def load_settings(kind: type[Settings]) -> Settings:
    try:
        return kind()
    except ValidationError as error:
        prefix = kind.model_config["env_prefix"]
        # The values stay out of the message, since some of them are passwords.
        faults = (
            f"{prefix}{str(fault['loc'][0]).upper()}: {fault['msg']}" if fault["loc"] else fault["msg"]
            for fault in error.errors()
        )
        print(f"Bad settings. {'; '.join(faults)}.".replace("Value error, ", ""), file=sys.stderr)
        raise SystemExit(2) from None


def near_misses(kind: type[BaseSettings]) -> dict[str, str]:
    """The variables that look like a mistyped setting, each with the setting that was probably meant."""
    prefix = kind.model_config["env_prefix"]
    known = list(kind.model_fields)
    given = {name: name[len(prefix) :].lower() for name in os.environ if name.upper().startswith(prefix)}
    return {
        variable: prefix + meant.upper()
        for variable, name in given.items()
        if name not in known and (meant := _closest(name, known))
    }


def _closest(name: str, known: list[str]) -> str | None:
    # In a short name, two swapped letters lower the similarity too far.
    swapped = [setting for setting in known if sorted(setting) == sorted(name)]
    return swapped[0] if swapped else near_miss(name, known, cutoff=_NEAR_MISS_SIMILARITY)
