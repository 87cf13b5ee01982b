"""Bytes that are not the declared ones are never stored, even by an S3 server that checks nothing."""

import hashlib

import pytest

from evalstore_artifacts.bucket import Bucket
from tests.servers.programs import SeaweedFS
from tests.support.api_client import data, error, jsonl

RIGHT = jsonl({"prompt": "right"}).encode()
WRONG = RIGHT.replace(b"right", b"wrong")


@pytest.fixture
async def start_upload(stack, api):
    """Gives the upload, and a function that puts any bytes where its URL leads, as such a server would."""
    async with stack.s3() as s3:

        async def start(content=RIGHT):
            declared = {"filename": "a.jsonl", "size": len(content), "contentHash": hashlib.sha256(content).hexdigest()}
            upload = data(await api.post("/uploads", json=declared), 201)
            ((installation,),) = await stack.sql("select id from installation")

            async def put(content):
                key = f"{installation}/staging/{upload['uploadId']}"
                await s3.put_object(Bucket=stack.settings["data_bucket_name"], Key=key, Body=content)

            return upload, put

        yield start


def attach(api, example, upload):
    return api.post(f"/examples/{example['id']}/inputArtifact", params={"uploadId": upload["uploadId"]})


@pytest.mark.parametrize("content", [WRONG, RIGHT[:-1], RIGHT + b"\n"], ids=["other", "shorter", "longer"])
@pytest.mark.parametrize("use", ["attach", "import"])
async def test_other_bytes_are_refused_and_none_are_left(stack, api, dataset, example, start_upload, content, use):
    upload, put = await start_upload()
    await put(content)

    if use == "attach":
        response = await attach(api, example, upload)
    else:
        response = await api.import_(dataset, None, uploadId=upload["uploadId"])

    assert "'a.jsonl'" in error(response, 422, "UPLOAD_MISMATCH")
    assert await api.examples(dataset) == [example]
    await stack.until_storage_is_exact()


async def test_other_bytes_through_the_url_itself_are_refused_by_s3_or_by_us(stack, api, example, start_upload):
    upload, _ = await start_upload()
    taken = (await stack.probes.put(upload["url"], headers=upload["headers"], content=WRONG)).is_success
    assert taken == isinstance(stack.servers.s3, SeaweedFS), "Only this one ignores the checksum that is signed."

    error(await attach(api, example, upload), 422, "UPLOAD_MISMATCH" if taken else "VALIDATION_FAILED")
    if not taken:
        await stack.probes.put(upload["url"], headers=upload["headers"], content=RIGHT)
        data(await attach(api, example, upload))
    await stack.until_storage_is_exact()


@pytest.mark.parametrize("padding", [0, 2_000_000], ids=["in memory", "on disk"])
async def test_a_url_that_is_used_again_after_the_check_changes_nothing(
    stack, api, example, start_upload, monkeypatch, padding
):
    right, wrong = (content + b" " * padding for content in (RIGHT, WRONG))
    upload, put = await start_upload(right)
    await put(right)
    read, replayed = Bucket.read, []

    async def read_and_then_replay(bucket, key):
        async for chunk in read(bucket, key):
            yield chunk
        await put(wrong)
        replayed.append(key)

    monkeypatch.setattr(Bucket, "read", read_and_then_replay)
    data(await attach(api, example, upload))

    assert replayed
    assert (await api.download(example, "a.jsonl")).content == right
    await stack.until_storage_is_exact()
