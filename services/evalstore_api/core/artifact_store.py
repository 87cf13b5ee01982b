"""The API's side of the artifact store: it asks for grants, and moves the bytes itself."""

from collections.abc import AsyncGenerator, Collection, Iterator, Sequence
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import Path
from uuid import UUID

import aiohttp
from yarl import URL

from evalstore.errors import ArtifactServiceUnavailable
from evalstore.models.artifacts import Artifact, ArtifactRole
from evalstore_api.core import disks
from evalstore_runtime.amqp.broker import BrokerError
from evalstore_runtime.amqp.rpc import Reply, Rpc, RpcClient
from evalstore_runtime.messages.artifacts import (
    DISK_FULL,
    PAGE,
    Admit,
    Destroy,
    DestroyCopies,
    Duplicate,
    FindObjects,
    Grant,
    GrantDownload,
    GrantUpload,
    StageCopy,
    StagedCopy,
    SweepStaging,
)

HTTP_TIMEOUT = aiohttp.ClientTimeout(sock_connect=3, sock_read=15)

_GRANT_SECONDS = 5
STORAGE_CALL_SECONDS = 15
_LISTING_SECONDS = 60
_PUT_SECONDS = 90
_LEAST_BYTES_A_SECOND = 5_000_000
_CHUNK_BYTES = 1024 * 1024


def storage_seconds(size: int) -> int:
    """How long the artifact store may take to read this many bytes, and to write them."""
    return STORAGE_CALL_SECONDS + size // _LEAST_BYTES_A_SECOND


class ObjectMissing(Exception):
    pass


class ArtifactStore:
    def __init__(self, rpc: RpcClient, http: aiohttp.ClientSession, installation: UUID) -> None:
        self._rpc = rpc
        self._http = http
        self._installation = installation

    async def grant_upload(self, object_id: UUID, *, size: int, content_hash: str, seconds: int) -> Grant:
        request = GrantUpload(
            installation=self._installation,
            object_id=object_id,
            size=size,
            content_hash=content_hash,
            seconds=seconds,
        )
        return await self._call(request, _GRANT_SECONDS)

    async def grant_download(self, object_id: UUID, *, staged: bool = False) -> Grant:
        request = GrantDownload(installation=self._installation, object_id=object_id, staged=staged)
        return await self._call(request, _GRANT_SECONDS)

    async def admit(
        self,
        object_id: UUID,
        role: ArtifactRole,
        *,
        filename: str,
        declared_type: str,
        size: int,
        content_hash: str,
        original_id: UUID | None = None,
    ) -> str:
        """The media type of the admitted bytes. Raises the store's refusal."""
        request = Admit(
            installation=self._installation,
            object_id=object_id,
            role=role,
            filename=filename,
            declared_type=declared_type,
            size=size,
            content_hash=content_hash,
            original_id=original_id,
        )
        return (await self._call(request, storage_seconds(size))).mime_type

    async def duplicate(self, original_id: UUID, object_id: UUID) -> None:
        request = Duplicate(installation=self._installation, original_id=original_id, object_id=object_id)
        await self._call(request, STORAGE_CALL_SECONDS)

    async def sizes(self, object_ids: Collection[UUID]) -> dict[UUID, int]:
        """The size of each of these objects that S3 has."""
        names = sorted(map(str, object_ids))
        sizes: dict[str, int] = {}
        for start in range(0, len(names), PAGE):
            request = FindObjects(installation=self._installation, names=names[start : start + PAGE])
            sizes |= (await self._call(request, _LISTING_SECONDS)).sizes
        return {UUID(name): size for name, size in sizes.items()}

    async def destroy(self, *, staged: Sequence[UUID], final: Sequence[UUID]) -> None:
        request = Destroy(installation=self._installation, staged=list(staged), final=list(final))
        await self._call(request, STORAGE_CALL_SECONDS)

    async def sweep_staging(self, older_than_seconds: float) -> None:
        request = SweepStaging(installation=self._installation, older_than_seconds=older_than_seconds)
        await self._call(request, STORAGE_CALL_SECONDS)

    async def stage_copy(self, object_id: UUID, file: Artifact, *, copy_id: UUID, namespace: str) -> StagedCopy:
        request = StageCopy(
            **dict(file), installation=self._installation, object_id=object_id, copy_id=copy_id, namespace=namespace
        )
        return await self._call(request, STORAGE_CALL_SECONDS)

    async def destroy_copies(self, namespaces: dict[UUID, str]) -> None:
        await self._call(DestroyCopies(installation=self._installation, namespaces=namespaces), STORAGE_CALL_SECONDS)

    async def put(self, grant: Grant, path: Path) -> None:
        timeout = aiohttp.ClientTimeout(_PUT_SECONDS, sock_connect=3, sock_read=15)
        with _transferring(), path.open("rb") as body:
            url = URL(grant.url, encoded=True)
            async with self._http.put(url, data=body, headers=grant.headers, timeout=timeout) as response:
                await _require_success(response)

    async def get(self, grant: Grant) -> AsyncGenerator[bytes, None]:
        with _transferring():
            async with self._http.get(URL(grant.url, encoded=True), read_bufsize=_CHUNK_BYTES) as response:
                if response.status == 404:
                    raise ObjectMissing
                await _require_success(response)
                async for chunk in response.content.iter_any():
                    yield chunk

    async def _call(self, request: Rpc[Reply], seconds: float) -> Reply:
        try:
            return await self._rpc.call(request, timeout=seconds)
        except BrokerError as error:
            raise _unavailable(f"The artifact store cannot be reached: {error}") from error
        except ArtifactServiceUnavailable as error:
            # An upload may fit, and leave no room for its checked copy.
            if error.message.startswith("S3 storage") and DISK_FULL.search(error.message):
                raise ArtifactServiceUnavailable(disks.STORAGE.found_full()) from error
            raise


@contextmanager
def _transferring() -> Iterator[None]:
    try:
        yield
    except (aiohttp.ClientError, TimeoutError) as error:
        # Not the error's own text, which holds the signed URL.
        raise _unavailable(f"S3 storage cannot be reached ({type(error).__name__})") from error


async def _require_success(response: aiohttp.ClientResponse) -> None:
    if response.status == HTTPStatus.OK:
        return
    if response.status == HTTPStatus.INSUFFICIENT_STORAGE or DISK_FULL.search(await response.text(errors="replace")):
        raise ArtifactServiceUnavailable(disks.STORAGE.found_full())
    raise _unavailable(f"S3 storage answered {response.status}")


def _unavailable(cause: str) -> ArtifactServiceUnavailable:
    return ArtifactServiceUnavailable(f"{cause}. Examples still work; try the file again shortly.")
