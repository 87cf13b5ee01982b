"""Finding and hiding the keys in a URL's query."""

import re
from urllib.parse import unquote_plus

HIDDEN = "[key]"

_PARAMETER = re.compile(r"(?<=[?&;#])([^?&;#=]*)=([^&#]+?)(?=[&#]|;[\w-]+=|\Z)")
_SECRET_NAME = re.compile(
    r"(?:key|token|secret|password|passwd|pwd|signature|credentials?|auth|authorization|bearer|jwt)$"
    r"|^(?:sig|code|pass|sas)$"
)
_SECRET_VALUE = re.compile(r"sk-[\w-]{16}")


def keys_in(url: str | None) -> list[tuple[str, str]]:
    """The name and value of each parameter that holds a key, as they are written."""
    return [(found[1], found[2]) for found in _PARAMETER.finditer(url or "") if _is_secret(found)]


def with_keys_hidden(url: str) -> str:
    return _PARAMETER.sub(lambda found: f"{found[1]}={HIDDEN}" if _is_secret(found) else found[0], url)


def _is_secret(parameter: re.Match[str]) -> bool:
    letters = re.sub(r"[^a-z]", "", unquote_plus(parameter[1]).lower())
    return bool(_SECRET_NAME.search(letters) or _SECRET_VALUE.match(parameter[2]))
