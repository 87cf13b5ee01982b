"""The bounds on what evalstore accepts. A server reads each from the variable `EVAL_<NAME>`."""

from pydantic import BaseModel, Field, PositiveInt


class Limits(BaseModel):
    import_max_bytes: PositiveInt = 2_000_000_000
    request_max_bytes: PositiveInt = 32_000_000
    example_max_bytes: PositiveInt = 8_000_000
    # The JSON parser stops at 200 levels, and a request wraps an example in a few more.
    json_max_depth: int = Field(64, ge=1, le=190)
    dataset_max_examples: PositiveInt = 5_000_000
    # Names and keys are indexed, and an index entry holds about 2,700 bytes.
    name_max_length: int = Field(255, ge=1, le=600)
    generation_max_examples: PositiveInt = 5_000
    generation_source_max_bytes: PositiveInt = 20_000_000
    example_artifact_max_bytes: PositiveInt = 10_000_000
    dataset_artifact_max_total_bytes: PositiveInt = 5_000_000_000
