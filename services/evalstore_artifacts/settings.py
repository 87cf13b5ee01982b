"""The artifact store's settings."""

from typing import Annotated, Self

from pydantic import Field, field_validator, model_validator
from pydantic_settings import NoDecode

from evalstore_artifacts.media_types import essence
from evalstore_runtime.settings import BucketName, HttpUrl, ProcessSettings


class ArtifactSettings(ProcessSettings):
    port: int = Field(3001, ge=0, le=65535)
    data_bucket_name: BucketName
    """The bucket that holds examples' files. It must exist. Credentials come from the usual `AWS_*` sources."""
    mesh_bucket_name: BucketName | None = None
    s3_endpoint_url: HttpUrl | None = None
    """The S3 endpoint, if it is not Amazon's. Presigned URLs name it, so the API and the worker must reach it too."""
    example_artifact_allowed_mime: Annotated[list[str], NoDecode] = Field(default_factory=list)
    """The media types that an attached file may have, such as `image/*,text/markdown`. By default, any."""

    @field_validator("example_artifact_allowed_mime", mode="before")
    @classmethod
    def _split_media_types(cls, listed: str | list[str]) -> list[str]:
        entries = [entry for entry in (listed.split(",") if isinstance(listed, str) else listed) if entry.strip()]
        if not all(map(essence, entries)):
            raise ValueError("must be media types with commas between them, such as image/*,application/pdf")
        return [essence(entry) for entry in entries]

    @model_validator(mode="after")
    def _keep_buckets_apart(self) -> Self:
        if self.mesh_bucket_name == self.data_bucket_name:
            raise ValueError(
                "EVAL_MESH_BUCKET_NAME must not be the data bucket, where agents could read expected files"
            )
        return self
