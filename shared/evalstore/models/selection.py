from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, Strict, StrictBool, StrictFloat, StrictInt, field_validator

from evalstore._internal import exact_json
from evalstore.models.base import Request, VersionNumber

Scalar = StrictBool | StrictInt | StrictFloat | str | None


def _digits_as_number(version: Any) -> Any:
    return int(version) if isinstance(version, str) and version.isascii() and version.isdigit() else version


def _one_or_many(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


VersionName = Annotated[Annotated[VersionNumber, Strict()] | str, BeforeValidator(_digits_as_number)]
"""A version's number, or the name of a release."""
TextList = Annotated[list[str], BeforeValidator(_one_or_many, json_schema_input_type=list[str] | str)]


def _split_at_commas(numbers: Any) -> Any:
    if not isinstance(numbers := _one_or_many(numbers), list):
        return numbers
    return [part for item in numbers for part in (item.split(",") if isinstance(item, str) else [item])]


NumberList = Annotated[list[Annotated[int, Field(ge=1, lt=2**63)]], BeforeValidator(_split_at_commas)]
"""In a URL, commas may join them, which is far shorter than a parameter for each."""


class Selection(Request):
    """Which examples to read. An example must meet every condition."""

    version: VersionName | None = None
    """A number or a release's name. By default, the latest."""
    key: TextList = Field(default_factory=list)
    """Has one of these keys."""
    sequence_number: int | None = Field(None, ge=1, lt=2**63)
    """Has this sequence number."""
    sequence_numbers: NumberList = Field(default_factory=list)
    """Has one of these numbers."""
    except_sequence_numbers: NumberList = Field(default_factory=list)
    """Has none of these numbers."""
    filter: dict[str, Scalar | list[Scalar]] | None = None
    """Dotted metadata paths, each to a value or a list of alternatives. Null matches a missing field."""
    tag: TextList = Field(default_factory=list)
    """Has all of these tags."""
    split: TextList = Field(default_factory=list)
    """Is in one of these splits."""
    sandbox: TextList = Field(default_factory=list)
    """Has one of these sandbox types."""
    has_expected: bool | None = None
    """Has any reference that a response can be scored against, in any turn."""
    search: str | None = None
    """Text in any case, in a turn, an answer, a choice, a tool's name or description, or another reference."""

    @field_validator("filter", mode="before")
    @classmethod
    def _parse_filter(cls, wanted: Any) -> Any:
        if isinstance(wanted, str):
            try:
                wanted = exact_json.loads(wanted)
            except ValueError as error:
                raise ValueError(f'must be a JSON object, such as {{"topic": "refund"}} ({error})') from None
        exact_json.check_storable(wanted, max_depth=200)
        for path, value in wanted.items() if isinstance(wanted, dict) else ():
            if any(isinstance(item, dict | list) for item in (value if isinstance(value, list) else [value])):
                raise ValueError(f"{path!r} must have a value or a list of values; reach inside with dots")
        return wanted

    def conditions(self) -> dict[str, Any]:
        """The conditions that are set, by field name. The version is not one."""
        values = {name: getattr(self, name) for name in _CONDITIONS}
        return {name: value for name, value in values.items() if value or value is False}


_CONDITIONS = [name for name in Selection.model_fields if name != "version"]
ALTERNATIVES = ("key", "sequence_numbers", "split", "sandbox")
"""The conditions that list alternatives. Given with an empty list, one of these can only mean no example."""


def folding_for(search: str) -> Literal["none", "ascii", "unicode"]:
    """The letters whose case must be folded to find this text. Each step up is about twice as slow."""
    cased = "".join(character for character in search if character.lower() != character.upper())
    return "none" if not cased else "ascii" if cased.isascii() else "unicode"
