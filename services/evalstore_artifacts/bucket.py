"""An S3 bucket. aioboto3 pins an old aiobotocore, so no other module imports it."""

from __future__ import annotations

import asyncio
import base64
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import aioboto3
import aiohttp
from aiobotocore.config import AioConfig
from botocore.exceptions import BotoCoreError, ClientError, InvalidRegionError, PartialCredentialsError, ProfileNotFound
from prometheus_client import Counter

from evalstore.errors import ArtifactServiceUnavailable, Invalid
from evalstore_artifacts.settings import ArtifactSettings
from evalstore_runtime.messages.artifacts import Grant
from evalstore_runtime.observability.logs import OutageLog

if TYPE_CHECKING:
    from types_aiobotocore_s3 import S3Client

_DOWNLOAD_SECONDS = 300
_CHUNK_BYTES = 256 * 1024
_CONTENT_TYPE = "application/octet-stream"
_END_OF_TIME = datetime.max.replace(tzinfo=UTC)
_RECHECK_SECONDS = 2
# The answer to a HEAD has no body, so its code is only a status. One fault must be one cause, to be logged once.
_CAUSES = {
    **dict.fromkeys(
        ("403", "AccessDenied", "InvalidAccessKeyId", "SignatureDoesNotMatch"),
        "403: the credentials are wrong, or may not use the bucket",
    ),
    **dict.fromkeys(("404", "NoSuchBucket"), "404: no such bucket"),
}

_FAILURES = Counter("evalstore_s3_failures", "Requests that S3 storage refused or did not answer.")


class NoSuchObject(Invalid):
    def __init__(self) -> None:
        super().__init__("No bytes were uploaded. PUT the file to the upload's url first.")


class Bucket:
    def __init__(self, client: S3Client, name: str, *, purpose: str, setting: str) -> None:
        self._client, self._name = client, name
        self.purpose = purpose
        self.settings = f"{setting}, EVAL_S3_ENDPOINT_URL and AWS credentials"
        self._outages = OutageLog(purpose, settings=self.settings)

    async def until_reachable(self) -> None:
        """Run at start, so that a wrong setting is logged then, and not when the first file comes."""
        while True:
            with suppress(ArtifactServiceUnavailable):
                await self.is_reachable()
                return
            await asyncio.sleep(_RECHECK_SECONDS)

    async def is_reachable(self) -> bool:
        with self._requesting():
            await self._client.head_bucket(Bucket=self._name)
        return True

    async def sizes(self, prefix: str, *, after: str, most: int) -> dict[str, int]:
        """The sizes of the next objects after `prefix + after`, by key without the prefix. Empty at the end."""
        with self._requesting():
            pages = self._client.get_paginator("list_objects_v2").paginate(
                Bucket=self._name, Prefix=prefix, StartAfter=prefix + after, PaginationConfig={"PageSize": most}
            )
            # S3 may send an empty page that is not the last.
            async for page in pages:
                if items := page.get("Contents"):
                    return {item["Key"].removeprefix(prefix): item["Size"] for item in items}
        return {}

    async def folders(self, prefix: str) -> list[str]:
        """The keys that start with `prefix`, each up to and with its next slash."""
        with self._requesting():
            pages = self._client.get_paginator("list_objects_v2").paginate(
                Bucket=self._name, Prefix=prefix, Delimiter="/"
            )
            return [item["Prefix"] async for page in pages for item in page.get("CommonPrefixes", ())]

    async def grant_upload(self, key: str, *, size: int, content_hash: str, seconds: int) -> Grant:
        """The signature covers the size and the checksum, so S3 refuses any other bytes."""
        checksum = base64.b64encode(bytes.fromhex(content_hash)).decode()
        signed = {"ContentLength": size, "ContentType": _CONTENT_TYPE, "ChecksumSHA256": checksum}
        with self._as_our_errors():
            url = await self._client.generate_presigned_url(
                "put_object", {"Bucket": self._name, "Key": key, **signed}, ExpiresIn=seconds
            )
        headers = {
            "Content-Length": str(size),
            "Content-Type": _CONTENT_TYPE,
            "x-amz-checksum-sha256": checksum,
        }
        return Grant(url=url, headers=headers)

    async def grant_download(self, key: str) -> Grant:
        with self._as_our_errors():
            url = await self._client.generate_presigned_url(
                "get_object", {"Bucket": self._name, "Key": key}, ExpiresIn=_DOWNLOAD_SECONDS
            )
        return Grant(url=url, headers={})

    async def read(self, key: str, length: int) -> AsyncGenerator[bytes, None]:
        """The object's first `length` bytes."""
        if length == 0:  # S3 has no empty range.
            return
        with self._requesting():
            reply = await self._client.get_object(Bucket=self._name, Key=key, Range=f"bytes=0-{length - 1}")
            async with reply["Body"]:
                async for chunk in reply["Body"].iter_chunks(_CHUNK_BYTES):
                    yield chunk

    async def write(self, key: str, content: bytes) -> None:
        with self._requesting():
            await self._client.put_object(Bucket=self._name, Key=key, Body=content)

    async def copy(self, source: str, target: str, *, into: Bucket | None = None) -> None:
        into = into or self
        with into._requesting():
            await self._client.copy_object(
                Bucket=into._name, Key=target, CopySource={"Bucket": self._name, "Key": source}
            )

    async def delete(self, keys: Sequence[str]) -> None:
        """Delete up to 1,000 keys."""
        with self._requesting():
            reply = await self._client.delete_objects(
                Bucket=self._name, Delete={"Objects": [{"Key": key} for key in keys], "Quiet": True}
            )
        # Garage reports a missing key as an error, where AWS counts it as deleted.
        if codes := {error.get("Code", "") for error in reply.get("Errors", ())} - {"NoSuchKey"}:
            raise self._unavailable(", ".join(sorted(codes)))

    async def clear(self, prefix: str, *, older_than: datetime = _END_OF_TIME) -> None:
        with self._requesting():
            pages = self._client.get_paginator("list_objects_v2").paginate(Bucket=self._name, Prefix=prefix)
            async for page in pages:
                if keys := [item["Key"] for item in page.get("Contents", ()) if item["LastModified"] < older_than]:
                    await self.delete(keys)

    @contextmanager
    def _requesting(self) -> Iterator[None]:
        """Also logs the end of an outage. Signing a URL sends no request, so it uses `_as_our_errors` alone."""
        with self._as_our_errors():
            yield
        self._outages.answered()

    @contextmanager
    def _as_our_errors(self) -> Iterator[None]:
        try:
            yield
        except ClientError as error:
            code = error.response.get("Error", {}).get("Code", "")
            if code == "NoSuchKey":
                raise NoSuchObject from error
            raise self._unavailable(_CAUSES.get(code, code)) from error
        except (BotoCoreError, aiohttp.ClientError, TimeoutError) as error:
            raise self._unavailable(type(error).__name__) from error

    def _unavailable(self, cause: str) -> ArtifactServiceUnavailable:
        _FAILURES.inc()
        self._outages.failed(cause)
        return ArtifactServiceUnavailable(f"S3 storage did not serve the request ({cause}). Try again shortly.")


@asynccontextmanager
async def open_buckets(settings: ArtifactSettings) -> AsyncIterator[tuple[Bucket, Bucket | None]]:
    """The data bucket, and the mesh bucket if there is one."""
    config = AioConfig(
        signature_version="s3v4",
        s3={"addressing_style": "path" if settings.s3_endpoint_url else "virtual"},
        connect_timeout=2,
        read_timeout=20,
        retries={"mode": "standard", "total_max_attempts": 2},
        max_pool_connections=32,
        response_checksum_validation="when_required",
    )
    async with AsyncExitStack() as stack:
        try:
            opening = aioboto3.Session().client("s3", endpoint_url=settings.s3_endpoint_url, config=config)
            client = await stack.enter_async_context(opening)
        except (PartialCredentialsError, ProfileNotFound, InvalidRegionError) as error:
            raise SystemExit(f"Bad AWS_* settings. {error}") from None
        data = Bucket(client, settings.data_bucket_name, purpose="data bucket", setting="EVAL_DATA_BUCKET_NAME")
        mesh = None
        if settings.mesh_bucket_name:
            mesh = Bucket(client, settings.mesh_bucket_name, purpose="mesh bucket", setting="EVAL_MESH_BUCKET_NAME")
        yield data, mesh
