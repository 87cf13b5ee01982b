"""What an agent's HTTP error means: whose fault it is, whether it may pass, and what to do about it."""

import contextlib
import json
import math
from collections.abc import Mapping
from typing import Any

import aiohttp

from evalstore._internal.http import retry_after
from evalstore.models.agents import GATEWAY_KEY_VARIABLE, Agent
from evalstore_worker.agents import keys
from evalstore_worker.agents.calls import Fault, Transient, Unreachable, quote

# 529 is Anthropic's "overloaded".
_BUSY = (429, 503, 529)
_ABOUT_ONE_REQUEST = (400, 409, 413, 415, 422)
_FILTER_CODES = ("content_filter", "content_policy_violation")
_SETUP_CODES = ("model_not_found", "invalid_api_key", "unsupported_parameter", "unknown_parameter")


class Refused(Unreachable):
    """The agent answered with an HTTP status other than success."""

    status: int
    filter_message: str | None = None
    """What the provider said, if its content filter blocked the request."""


def error_in(body: bytes) -> dict[str, Any]:
    """The error object of a reply in OpenAI's format, or an empty one."""
    with contextlib.suppress(ValueError, RecursionError):
        match json.loads(body) if b'"error"' in body else None:
            case {"error": dict(error)} | [{"error": dict(error)}]:
                return error
            case {"error": str(message)} if message:
                return {"message": message}
            case {"choices": [{"error": dict(error)}, *_]}:
                return error
            case {"choices": [{"finish_reason": "error"}, *_]}:
                return {"message": "The completion ended in an error."}
    return {}


def refusal_of(agent: Agent, response: aiohttp.ClientResponse, body: bytes, shown_url: str) -> Refused | Transient:
    """A successful response is one that holds an error: OpenRouter sends its status before the model has run."""
    error, status = error_in(keys.hidden_in_reply(agent, body)), response.status
    is_success = 200 <= status < 300
    cause = f"answered HTTP {status} at {shown_url}"
    if is_success:
        code = error.get("code")
        status = code if isinstance(code, int) and 400 <= code < 600 else 502
        cause = f"passed on its provider's error at {shown_url}"
    # Providers quote part of the key in the body of a 401 or 403.
    if status not in (401, 403):
        cause += quote(agent, json.dumps(error) if is_success else body.decode(errors="replace"))

    may_pass = False
    if status == 402 or "insufficient_quota" in (error.get("code"), error.get("type")):
        fault, advice = Fault.SETUP, "Add credit to its account, or raise the account's quota."
    elif status in (401, 403):
        fault, advice = Fault.SETUP, _advice_on_key(agent)
    elif status in (408, 429) or status >= 500:
        # The other statuses come from a gateway or a provider in front of the agent, as all of Agent Mesh's do.
        fault = Fault.AGENT if response.status == 500 and agent.protocol != "sam" else Fault.OTHER
        may_pass, advice = True, "Check its log, and try again."
    else:
        is_one_request = status in _ABOUT_ONE_REQUEST and error.get("code") not in _SETUP_CODES
        fault, advice = Fault.OTHER if is_one_request else Fault.SETUP, "Check its registration."

    refusal = Refused(agent, cause, advice, final=not may_pass, fault=fault)
    refusal.status = status
    if _is_from_filter(error):
        refusal.filter_message = str(error.get("message") or "")
    elif may_pass:
        return Transient(refusal, retry_after=_seconds_to_wait(response.headers), busy=status in _BUSY)
    return refusal


def _advice_on_key(agent: Agent) -> str:
    if variables := " and ".join(keys.keys_of(agent)):
        return f"Check the key in {variables}."
    return f"Set the worker's {GATEWAY_KEY_VARIABLE} to a token." if agent.discovered else "Register it with a keyEnv."


def _is_from_filter(error: dict[str, Any]) -> bool:
    """Azure names its filter in the code, and OpenRouter describes its moderation in the metadata."""
    match error:
        case {"metadata": {"flagged_input": _} | {"reasons": _} | {"error_type": "content_policy_violation"}}:
            return True
    return error.get("code") in _FILTER_CODES


def _seconds_to_wait(headers: Mapping[str, str]) -> float:
    with contextlib.suppress(ValueError):
        if 0 <= (milliseconds := float(headers.get("retry-after-ms", ""))) < math.inf:
            return milliseconds / 1000
    return retry_after(headers)
