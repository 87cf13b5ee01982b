"""An agent's keys: reading them from the worker's environment, and removing them from what the agent says."""

import json
import os
from urllib.parse import quote, unquote, unquote_plus

from evalstore._internal.url_keys import HIDDEN, keys_in
from evalstore.models.agents import KEY_IN_HEADER, Agent

# Servers that check no key are given a word such as "none" or "placeholder", which an answer may well hold.
_SHORTEST_SECRET = 12


def keys_of(agent: Agent) -> dict[str, str]:
    """The value of each variable that the registration names. It is empty if the variable is not set."""
    variables = [variable for value in agent.headers.values() for variable in KEY_IN_HEADER.findall(value)]
    # A key read from a file often ends in a newline.
    return {name: os.environ.get(name, "").strip() for name in filter(None, (agent.key_env, *variables))}


def hidden_in_error(agent: Agent, text: str) -> str:
    for spelling in _spellings(agent, shortest=1):
        text = text.replace(spelling, HIDDEN)
    return text


def hidden_in_reply(agent: Agent, body: bytes) -> bytes:
    for spelling in _spellings(agent, shortest=_SHORTEST_SECRET):
        body = body.replace(spelling.encode(), HIDDEN.encode())
    return body


def _spellings(agent: Agent, *, shortest: int) -> list[str]:
    """Each key as it is, and as JSON may escape it. The longest come first, since one key may hold another."""
    in_url = [
        spelling
        for _, key in keys_in(agent.url)
        for spelling in (key, unquote(key), unquote_plus(key), quote(unquote(key), safe=""))
    ]
    keys = [key for key in (*keys_of(agent).values(), *in_url) if len(key) >= shortest]
    escaped = [json.dumps(key)[1:-1] for key in keys]
    return sorted({*keys, *escaped, *(key.replace("/", "\\/") for key in escaped)}, key=len, reverse=True)
