"""An S3 bucket. aioboto3 pins an old aiobotocore, so no other module imports it."""

from __future__ import annotations

import asyncio
import base64
import hashlib
import io
import re
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, contextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING, TypeVar

import aioboto3
import aiohttp
from aiobotocore.config import AioConfig
from botocore.exceptions import (
    BotoCoreError,
    ClientError,
    CredentialRetrievalError,
    InvalidRegionError,
    PartialCredentialsError,
    ProfileNotFound,
)
from botocore.handlers import add_expect_header
from prometheus_client import Counter
from yarl import URL

from evalstore.errors import ArtifactServiceUnavailable, Invalid
from evalstore_artifacts.settings import ArtifactSettings
from evalstore_runtime.messages.artifacts import DISK_FULL, PAGE, Grant
from evalstore_runtime.observability.logs import OutageLog

if TYPE_CHECKING:
    from types_aiobotocore_s3 import S3Client
    from types_aiobotocore_s3.type_defs import ObjectIdentifierTypeDef

T = TypeVar("T")
Result = TypeVar("Result")
Spool = io.BytesIO | io.BufferedRandom

_DOWNLOAD_SECONDS = 300
_CHUNK_BYTES = 256 * 1024
_CONTENT_TYPE = "application/octet-stream"
_END_OF_TIME = datetime.max.replace(tzinfo=UTC)
_RECHECK_SECONDS = 2
_REQUESTS_AT_ONCE = 16
_PROBE_KEY = "evalstore-probe"
_ALREADY_GONE = ("NoSuchKey", "NoSuchVersion")
# How servers refuse DeleteObjects if they lack it, as Google's does, or want another checksum with it.
_NO_BATCH_DELETION = (400, 405, 411, 501)
# The answer to a HEAD has no body, so its code is only a status. One fault must be one cause, to be logged once.
_CAUSES = {
    **dict.fromkeys(
        ("403", "AccessDenied", "InvalidAccessKeyId", "SignatureDoesNotMatch"),
        "403: the credentials are wrong, or may not list, read, write and delete in the bucket",
    ),
    **dict.fromkeys(("404", "NoSuchBucket"), "404: no such bucket"),
    **dict.fromkeys(
        ("301", "400", "PermanentRedirect", "AuthorizationHeaderMalformed", "AuthorizationQueryParametersError"),
        "the signature is refused, as it is if AWS_DEFAULT_REGION is not the bucket's region",
    ),
    **dict.fromkeys(("507", "XMinioStorageFull"), "its disk is full"),
}

_FAILURES = Counter("evalstore_s3_failures", "Requests that S3 storage refused or did not answer.")


class NoSuchObject(Invalid):
    def __init__(self) -> None:
        super().__init__("No bytes were uploaded. PUT the file to the upload's url first.")


async def for_each(items: Iterable[T], request: Callable[[T], Awaitable[Result]]) -> list[Result]:
    """Make a request for each item, a few at a time. The first failure ends the rest."""
    limit = asyncio.Semaphore(_REQUESTS_AT_ONCE)

    async def limited(item: T) -> Result:
        async with limit:
            return await request(item)

    tasks = [asyncio.create_task(limited(item)) for item in items]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()


class Bucket:
    def __init__(self, client: S3Client, name: str, *, purpose: str, setting: str) -> None:
        self._client, self._name = client, name
        self.purpose = purpose
        self._settings = f"{setting}, EVAL_S3_ENDPOINT_URL and AWS credentials"
        self._outages = OutageLog(purpose, settings=self._settings)
        self._is_proven = self._has_tried_writing = False
        self._proving = asyncio.Lock()
        """The start and a probe may both try the bucket. At once, they could leave a version of the probe's object."""
        self._keeps_versions = False
        """Learnt from the first deletion, since asking would need a right that other buckets can do without."""

    async def until_usable(self) -> None:
        """Run at start, so that a wrong setting is logged then, and not when the first file comes."""
        while True:
            with suppress(ArtifactServiceUnavailable):
                await self.is_usable()
                return
            await asyncio.sleep(_RECHECK_SECONDS)

    async def is_usable(self) -> bool:
        """A probe's check. Until they have worked once, it also tries what files depend on."""
        try:
            with self._as_our_errors():
                reply = await self._client.head_bucket(Bucket=self._name)
            async with self._proving:
                if not self._is_proven:
                    await self._try_presigned_url(reply["ResponseMetadata"]["HTTPHeaders"].get("x-amz-bucket-region"))
                    await self._try_destroying()
                    self._is_proven = True
        except ArtifactServiceUnavailable as error:
            raise ArtifactServiceUnavailable(
                error.message.replace("Try again shortly.", f"Check the artifact store's {self._settings}.")
            ) from error
        self._outages.answered()
        return True

    async def _try_presigned_url(self, region: str | None) -> None:
        """The client follows a bucket to its region, but a URL stays signed for the one that is configured."""
        url = URL((await self.grant_download(f"{_PROBE_KEY}-absent")).url, encoded=True)
        # The client may have a proxy or certificates that this lacks. The doctor tries the API's own way to S3.
        with suppress(aiohttp.ClientConnectionError):
            async with aiohttp.request("GET", url, allow_redirects=False) as response:
                if response.status in (200, 404):
                    return
                if region and region != self._client.meta.region_name:
                    raise self._unavailable(f"the bucket is in {region}, so set AWS_DEFAULT_REGION={region}")
                code = re.search(rb"<Code>(\w+)</Code>", await response.read())
                raise self._refusal(code[1].decode() if code else str(response.status))

    async def _try_destroying(self) -> None:
        # Only once, since a bucket with an object lock keeps each attempt.
        if not self._has_tried_writing:
            with self._as_our_errors():
                try:
                    await self._client.put_object(Bucket=self._name, Key=_PROBE_KEY)
                except ClientError as error:
                    # A full disk must not keep us from deleting, which makes room.
                    if error.response["ResponseMetadata"]["HTTPStatusCode"] < 500:
                        raise
            self._has_tried_writing = True
        await self.delete([_PROBE_KEY])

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
        """The signature covers the size and the checksum, so most servers refuse any other bytes."""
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

    async def read(self, key: str) -> AsyncGenerator[bytes, None]:
        with self._requesting():
            reply = await self._client.get_object(Bucket=self._name, Key=key)
            async with reply["Body"]:
                async for chunk in reply["Body"].iter_chunks(_CHUNK_BYTES):
                    yield chunk

    async def write(self, key: str, content: Spool) -> None:
        """MD5 is the one checksum that every S3 server takes."""
        content.seek(0)
        digest = await asyncio.to_thread(hashlib.file_digest, content, partial(hashlib.md5, usedforsecurity=False))
        content.seek(0)
        with self._requesting():
            await self._client.put_object(
                Bucket=self._name,
                Key=key,
                Body=content,
                ContentType=_CONTENT_TYPE,
                ContentMD5=base64.b64encode(digest.digest()).decode(),
            )

    async def copy(self, source: str, target: str, *, into: Bucket | None = None) -> None:
        into = into or self
        with into._requesting():
            try:
                await self._client.copy_object(
                    Bucket=into._name, Key=target, CopySource={"Bucket": self._name, "Key": source}
                )
            except ClientError as error:
                # SeaweedFS says only this if the source is missing. Reading it then raises NoSuchObject.
                if _code_of(error) == "InvalidArgument":
                    async with aclosing(self.read(source)) as chunks:
                        await anext(chunks, None)
                raise

    async def delete(self, keys: Sequence[str]) -> None:
        """Delete up to 1,000 keys for good. A bucket with versioning would only hide them behind a marker."""
        with self._requesting():
            if not self._keeps_versions:
                self._keeps_versions |= await self._delete_objects([{"Key": key} for key in keys])
            if self._keeps_versions:
                wanted = set(keys)
                found = await for_each(wanted, self._versions)
                await self._delete_objects([version for each in found for version in each if version["Key"] in wanted])

    async def clear(self, prefix: str, *, older_than: datetime = _END_OF_TIME) -> None:
        with self._requesting():
            if self._keeps_versions:
                await self._delete_objects(await self._versions(prefix, older_than))
                return
            pages = self._client.get_paginator("list_objects_v2").paginate(Bucket=self._name, Prefix=prefix)
            async for page in pages:
                if keys := [item["Key"] for item in page.get("Contents", ()) if item["LastModified"] < older_than]:
                    await self.delete(keys)

    async def _versions(self, prefix: str, older_than: datetime = _END_OF_TIME) -> list[ObjectIdentifierTypeDef]:
        pages = self._client.get_paginator("list_object_versions").paginate(Bucket=self._name, Prefix=prefix)
        return [
            {"Key": version["Key"], "VersionId": version["VersionId"]}
            async for page in pages
            for versions in (page.get("Versions", ()), page.get("DeleteMarkers", ()))
            for version in versions
            if version["LastModified"] < older_than
        ]

    async def _delete_objects(self, objects: Sequence[ObjectIdentifierTypeDef]) -> bool:
        """Returns whether a deletion concerned a marker, which only a bucket with versioning has."""
        return any([await self._delete_page(objects[start : start + PAGE]) for start in range(0, len(objects), PAGE)])

    async def _delete_page(self, objects: Sequence[ObjectIdentifierTypeDef]) -> bool:
        try:
            reply = await self._client.delete_objects(Bucket=self._name, Delete={"Objects": objects})
        except ClientError as error:
            if error.response["ResponseMetadata"]["HTTPStatusCode"] not in _NO_BATCH_DELETION:
                raise
            return any(await for_each(objects, self._delete_one))
        # Garage reports a missing key as an error, where AWS counts it as deleted.
        if codes := {error.get("Code", "") for error in reply.get("Errors", ())} - set(_ALREADY_GONE):
            raise self._refusal(min(codes))
        return any(deleted.get("DeleteMarker") for deleted in reply.get("Deleted", ()))

    async def _delete_one(self, target: ObjectIdentifierTypeDef) -> bool:
        try:
            reply = await self._client.delete_object(Bucket=self._name, **target)  # type: ignore[misc]
        except ClientError as error:
            if _code_of(error) not in _ALREADY_GONE:
                raise
            return False
        return reply.get("DeleteMarker", False)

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
            code = _code_of(error)
            if code == "NoSuchKey":
                raise NoSuchObject from error
            if error.operation_name.startswith("AssumeRole"):
                raise self._unavailable(f"the role could not be assumed: {code}") from error
            raise self._refusal("507" if DISK_FULL.search(str(error)) else code) from error
        except CredentialRetrievalError as error:
            raise self._unavailable("the role's credentials could not be fetched") from error
        except (BotoCoreError, aiohttp.ClientError, TimeoutError) as error:
            raise self._unavailable(type(error).__name__) from error

    def _refusal(self, code: str) -> ArtifactServiceUnavailable:
        if self._keeps_versions and code in ("AccessDenied", "InvalidRequest"):
            return self._unavailable(
                "the bucket keeps versions, so destroying a file also needs s3:ListBucketVersions and "
                "s3:DeleteObjectVersion, and no object lock"
            )
        return self._unavailable(_CAUSES.get(code, code))

    def _unavailable(self, cause: str) -> ArtifactServiceUnavailable:
        _FAILURES.inc()
        self._outages.failed(cause)
        return ArtifactServiceUnavailable(f"S3 storage did not serve the request ({cause}). Try again shortly.")


def _code_of(error: ClientError) -> str:
    return error.response.get("Error", {}).get("Code", "")


@asynccontextmanager
async def open_buckets(settings: ArtifactSettings) -> AsyncIterator[tuple[Bucket, Bucket | None]]:
    """The data bucket, and the mesh bucket if there is one."""
    config = AioConfig(
        signature_version="s3v4",
        # A write signs its body's MD5. Signing the body too would hash it again, on the event loop.
        s3={"addressing_style": "path" if settings.s3_endpoint_url else "virtual", "payload_signing_enabled": False},
        connect_timeout=2,
        read_timeout=20,
        retries={"mode": "standard", "total_max_attempts": 2},
        max_pool_connections=32,
        # The default checksums are AWS's own, and many other servers refuse them.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
    )
    async with AsyncExitStack() as stack:
        try:
            session = aioboto3.Session()
            # A client that starts without credentials would never look for them again.
            if not await session.get_credentials():  # type: ignore[misc]
                raise SystemExit("No AWS credentials were found. Set AWS_ACCESS_KEY_ID and its secret, or give a role.")
            opening = session.client("s3", endpoint_url=settings.s3_endpoint_url, config=config)
            client = await stack.enter_async_context(opening)
        except (PartialCredentialsError, ProfileNotFound, InvalidRegionError) as error:
            raise SystemExit(f"Bad AWS_* settings. {error}") from None
        except CredentialRetrievalError as error:
            raise SystemExit(f"The AWS role's credentials could not be fetched ({error.kwargs['provider']}).") from None
        # Waiting for `100 Continue` costs each write a round trip, and never ends behind a proxy that drops it.
        client.meta.events.unregister("before-call.s3", add_expect_header)
        data = Bucket(client, settings.data_bucket_name, purpose="data bucket", setting="EVAL_DATA_BUCKET_NAME")
        mesh = None
        if settings.mesh_bucket_name:
            mesh = Bucket(client, settings.mesh_bucket_name, purpose="mesh bucket", setting="EVAL_MESH_BUCKET_NAME")
        yield data, mesh
