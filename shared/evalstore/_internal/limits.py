"""The bounds on what evalstore accepts. A server reads each from the variable `EVAL_<NAME>`."""

from pydantic import BaseModel, Field, PositiveInt


class Limits(BaseModel):
    import_max_bytes: PositiveInt = 2_000_000_000
    """The largest import, after decompression and with a bundle's files. It is spooled to the temporary folder."""
    request_max_bytes: PositiveInt = 32_000_000
    """The largest JSON request."""
    example_max_bytes: PositiveInt = 8_000_000
    """The most text that one example may have in all its fields, as UTF-8."""
    # The JSON parser stops at 200 levels, and a request wraps an example in a few more.
    json_max_depth: int = Field(64, ge=1, le=190)
    """How deeply JSON may be nested within one field."""
    dataset_max_examples: PositiveInt = 5_000_000
    """The most examples in one dataset."""
    # Names and keys are indexed, and an index entry holds about 2,700 bytes.
    name_max_length: int = Field(255, ge=1, le=600)
    """The most characters in a name, a key or a filename."""
    generation_max_examples: PositiveInt = 5_000
    """The most examples that one generation may ask for."""
    generation_source_max_bytes: PositiveInt = 20_000_000
    """The most that a generation's documents may have together, and also their text. In base64, they must fit
    `EVAL_REQUEST_MAX_BYTES` too."""
    example_artifact_max_bytes: PositiveInt = 10_000_000
    """The largest file that can be attached to an example."""
    dataset_artifact_max_total_bytes: PositiveInt = 5_000_000_000
    """A dataset's quota: the most that its files may have together."""
