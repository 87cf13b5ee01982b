"""The conventions that all requests and responses follow."""

from typing import Annotated, Generic, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from evalstore._internal import patches

DEFAULT_PAGE_SIZE = 20
MAX_PAGE_SIZE = 1000

Item = TypeVar("Item")


class Model(BaseModel):
    """camelCase in JSON and snake_case in Python. Either is accepted."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        frozen=True,
        use_attribute_docstrings=patches.describe_fields,
        defer_build=True,
    )


class Request(Model):
    """Refuses unknown fields, so that no typo is ignored."""

    model_config = ConfigDict(extra="forbid")


def is_blank(text: str) -> bool:
    return not text or text.isspace()


def _refuse_blank(text: str) -> str:
    if is_blank(text):
        raise ValueError("must not be blank")
    return text


NonBlank = Annotated[str, AfterValidator(_refuse_blank), Field(json_schema_extra={"minLength": 1})]
VersionNumber = Annotated[int, Field(ge=0, lt=2**31 - 1)]


DEFAULT_PROJECT = "default"
ProjectName = Annotated[str, Field(pattern=r"^[A-Za-z0-9]+([_-][A-Za-z0-9]+)*$", max_length=63)]


class InProject(Request):
    """The project to work in."""

    project: ProjectName | None = None
    """The project to work in. By default the token's own, or else `default`."""


class ConditionalWrite(Request):
    if_version: VersionNumber | None = None
    """Refuse the write if its dataset, or its example, has changed since this version."""


class VersionedWrite(ConditionalWrite):
    message: str | None = Field(None, max_length=10_000)
    """A note to keep with the version that this write makes."""


class PageRequest(Request):
    """Which page of a list to read. Give `pageNumber` or `cursor`."""

    page_size: int = Field(DEFAULT_PAGE_SIZE, ge=1, le=MAX_PAGE_SIZE)
    """How many items a page has."""
    page_number: int | None = Field(None, ge=1, lt=2**31)
    """Counts from 1. By default, the first page."""
    cursor: str | None = None
    """The `nextCursor` of the page before."""


class Pagination(Model):
    count: int
    """The number of items on all pages together."""
    page_size: int
    page_number: int
    total_pages: int
    next_page: int | None
    next_cursor: str | None


class PageMeta(Model):
    pagination: Pagination
    version: int | None = Field(None, exclude_if=lambda version: version is None)
    """For examples, the dataset version that the page was read from."""


class Page(Model, Generic[Item]):
    data: list[Item]
    meta: PageMeta
