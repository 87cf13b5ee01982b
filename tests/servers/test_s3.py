"""Buckets that are set up otherwise than that of `evalstore up`."""

import asyncio
import copy
import json
from datetime import UTC, datetime, timedelta

import aioboto3
import aiohttp
import pytest
from aiohttp import web
from yarl import URL

from evalstore_artifacts.bucket import Bucket
from tests.servers.programs import MinIO, SeaweedFS, running
from tests.servers.steps import artifact_store, attach_download_and_remove, serving, stack_on, until_problem
from tests.support.api_client import data, error, eventually, unique

RIGHTS = ["s3:ListBucket", "s3:GetObject", "s3:PutObject", "s3:DeleteObject"]
VERSION_RIGHTS = ["s3:ListBucketVersions", "s3:DeleteObjectVersion"]
REFUSAL = "<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>"


@pytest.fixture(scope="module")
async def minio():
    async with running(MinIO, region="eu-west-1") as server:
        yield server


@pytest.fixture(scope="module")
async def seaweedfs():
    async with running(SeaweedFS) as server:
        yield server


@pytest.fixture
def storages(minio, seaweedfs):
    return {"minio": minio, "seaweedfs": seaweedfs}


async def new_bucket(server, versioning=None, **options):
    async with server.client() as s3:
        await s3.create_bucket(Bucket=(name := unique("bucket")), **options)
        if versioning:
            await s3.put_bucket_versioning(Bucket=name, VersioningConfiguration={"Status": versioning})
    return name


async def temporary_credentials(minio, actions, denied=()):
    """From MinIO's own token service."""
    statements = [("Allow", actions), *([("Deny", denied)] if denied else [])]
    policy = [{"Effect": effect, "Action": each, "Resource": ["arn:aws:s3:::*"]} for effect, each in statements]
    session = aioboto3.Session(minio.key.id, minio.key.secret, region_name=minio.region)
    async with session.client("sts", endpoint_url=minio.url) as sts:
        assumed = await sts.assume_role(
            RoleArn="arn:aws:iam::000000000000:role/evalstore",
            RoleSessionName="test",
            Policy=json.dumps({"Version": "2012-10-17", "Statement": policy}),
        )
    return assumed["Credentials"]


def as_variables(credentials):
    names = {"AWS_ACCESS_KEY_ID": "AccessKeyId", "AWS_SECRET_ACCESS_KEY": "SecretAccessKey"}
    return {variable: credentials[name] for variable, name in (names | {"AWS_SESSION_TOKEN": "SessionToken"}).items()}


async def until_no_version_is_left(server, bucket):
    async with server.client() as s3:

        async def is_empty():
            listed = await s3.list_object_versions(Bucket=bucket)
            return not listed.get("Versions") and not listed.get("DeleteMarkers")

        await eventually(is_empty)


async def test_a_bucket_in_another_region_stops_readiness_and_names_its_region(servers, minio, tmp_path):
    async with artifact_store(servers, minio, tmp_path, AWS_DEFAULT_REGION="us-east-1") as process:
        await until_problem(process, "s3", "set AWS_DEFAULT_REGION=eu-west-1")


async def test_a_wrong_region_stops_readiness_on_a_server_that_does_not_name_its_own(servers, tmp_path):
    async with artifact_store(servers, servers.s3, tmp_path, AWS_DEFAULT_REGION="eu-west-1") as process:
        await until_problem(process, "s3", "AWS_DEFAULT_REGION")


@pytest.mark.parametrize("name", ["minio", "seaweedfs"])
@pytest.mark.parametrize("versioning", ["before the start", "later", "suspended"])
async def test_a_destroyed_file_leaves_no_version_behind(servers, storages, name, versioning):
    server = storages[name]
    bucket = await new_bucket(server, None if versioning == "later" else "Enabled")
    async with stack_on(servers, server, data_bucket_name=bucket) as stack, server.client() as s3:
        dataset = await stack.api.dataset()
        data(await stack.api.attach(await stack.api.add(dataset)))
        status = "Suspended" if versioning == "suspended" else "Enabled"
        await s3.put_bucket_versioning(Bucket=bucket, VersioningConfiguration={"Status": status})

        await attach_download_and_remove(stack)
        assert (await stack.api.delete(f"/datasets/{dataset['id']}")).status_code == 204
        await until_no_version_is_left(server, bucket)


async def test_checks_that_start_together_write_one_probe_and_leave_nothing(seaweedfs):
    name, writes = await new_bucket(seaweedfs, "Enabled"), []
    async with seaweedfs.client() as s3:
        s3.meta.events.register("before-call.s3.PutObject", lambda **_: writes.append(name))
        bucket = Bucket(s3, name, purpose="data bucket", setting="EVAL_DATA_BUCKET_NAME")
        await asyncio.gather(*(bucket.until_usable() for _ in range(4)))

    assert len(writes) == 1
    await until_no_version_is_left(seaweedfs, name)


async def test_a_bucket_that_retains_objects_stops_readiness(servers, minio, tmp_path):
    bucket = await new_bucket(minio, ObjectLockEnabledForBucket=True)
    lock = {"ObjectLockEnabled": "Enabled", "Rule": {"DefaultRetention": {"Mode": "COMPLIANCE", "Days": 1}}}
    async with minio.client() as s3:
        await s3.put_object_lock_configuration(Bucket=bucket, ObjectLockConfiguration=lock)

    async with artifact_store(servers, minio, tmp_path, EVAL_DATA_BUCKET_NAME=bucket) as process:
        await until_problem(process, "s3", "object lock")


@pytest.mark.parametrize("versioning", [None, "Enabled"])
async def test_the_documented_rights_are_enough_and_a_lost_file_is_told_from_a_refusal(
    servers, minio, tmp_path, versioning
):
    bucket = await new_bucket(minio, versioning)
    credentials = await temporary_credentials(minio, RIGHTS + (VERSION_RIGHTS if versioning else []))
    async with (
        stack_on(servers, minio, data_bucket_name=bucket, processes=["api"]) as stack,
        artifact_store(servers, minio, tmp_path, EVAL_DATA_BUCKET_NAME=bucket, **as_variables(credentials)) as store,
        minio.client() as s3,
    ):
        await store.until_ready()
        await attach_download_and_remove(stack)
        await until_no_version_is_left(minio, bucket)

        example = await stack.api.add(await stack.api.dataset())
        data(await stack.api.attach(example))
        await stack.until_storage_is_exact()
        (stored,) = (await s3.list_objects_v2(Bucket=bucket))["Contents"]
        await s3.delete_object(Bucket=bucket, Key=stored["Key"])
        error(await stack.api.download(example), 410, "ARTIFACT_LOST")


# Without ListBucket, Amazon answers 403 for a key that does not exist, so a lost file would look like an outage.
# ListBucketVersions is left out, because MinIO takes ListBucket in its place.
@pytest.mark.parametrize("lacking", [*RIGHTS, "s3:DeleteObjectVersion"])
async def test_a_right_that_is_lacking_stops_readiness(servers, minio, tmp_path, lacking):
    needs_versions = lacking in VERSION_RIGHTS
    bucket = await new_bucket(minio, "Enabled" if needs_versions else None)
    variables = as_variables(await temporary_credentials(minio, RIGHTS + VERSION_RIGHTS, denied=[lacking]))

    async with artifact_store(servers, minio, tmp_path, EVAL_DATA_BUCKET_NAME=bucket, **variables) as process:
        await until_problem(process, "s3", lacking if needs_versions else "may not list, read, write and delete")


@pytest.mark.parametrize(("status", "code"), [(501, "NotImplemented"), (400, "MissingContentMD5")])
async def test_files_are_destroyed_by_a_server_that_refuses_to_delete_in_batches(servers, minio, status, code):
    refused = []

    async def all_but_batch_deletion(request):
        body = await request.read()
        if "delete" in request.query:
            refused.append(request.path)
            return web.Response(status=status, text=f"<Error><Code>{code}</Code></Error>")
        url = URL(minio.url + request.raw_path, encoded=True)
        async with aiohttp.request(request.method, url, headers=request.headers, data=body or None) as reply:
            headers = {name: value for name, value in reply.headers.items() if name != "Transfer-Encoding"}
            return web.Response(status=reply.status, headers=headers, body=await reply.read())

    bucket, proxied = await new_bucket(minio, "Enabled"), copy.copy(minio)
    async with (
        serving(all_but_batch_deletion) as proxied.url,
        stack_on(servers, proxied, data_bucket_name=bucket) as stack,
    ):
        await attach_download_and_remove(stack)
        await until_no_version_is_left(minio, bucket)
    assert refused


@pytest.mark.parametrize("way", ["web identity", "container"])
async def test_a_roles_credentials_are_fetched_and_renewed(servers, minio, tmp_path, way):
    """A mock of Amazon's endpoint hands out credentials that MinIO accepts, and says that the first expire soon."""
    issued, is_refusing = [], True

    async def issue(request):
        form = URL.build(query_string=await request.text(), encoded=True).query
        if is_refusing or (form.get("WebIdentityToken") or request.headers["Authorization"]) != "the pod's token":
            return web.Response(status=403, text=REFUSAL)
        expiry = (datetime.now(UTC) + timedelta(minutes=60 if issued else 5)).isoformat()
        issued.append(credentials := await temporary_credentials(minio, RIGHTS) | {"Expiration": expiry})
        if way == "container":
            return web.json_response(credentials | {"Token": credentials["SessionToken"]})
        xml = "".join(f"<{name}>{value}</{name}>" for name, value in credentials.items())
        for tag in ("Credentials", "AssumeRoleWithWebIdentityResult", "AssumeRoleWithWebIdentityResponse"):
            xml = f"<{tag}>{xml}</{tag}>"
        return web.Response(text=xml)

    (token := tmp_path / "token").write_text("the pod's token")
    async with serving(issue) as url:
        variables = {
            "web identity": {"AWS_ROLE_ARN": "arn:aws:iam::000000000000:role/a", "AWS_WEB_IDENTITY_TOKEN_FILE": token},
            "container": {"AWS_CONTAINER_CREDENTIALS_FULL_URI": url, "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": token},
        }[way] | {"AWS_ENDPOINT_URL": url, "AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": "", "HOME": tmp_path}
        async with artifact_store(servers, minio, tmp_path, **variables) as store:
            if way == "container":
                assert await store.exit_code() == 1
                assert "role's credentials could not be fetched" in store.log_path.read_text()
            else:
                await until_problem(store, "s3", "the role could not be assumed: AccessDenied")

        is_refusing = False
        async with (
            stack_on(servers, minio, processes=["api"]) as stack,
            artifact_store(servers, minio, tmp_path, **variables) as store,
        ):
            await store.until_ready()
            await attach_download_and_remove(stack)

            data(await stack.api.attach(example := await stack.api.add(await stack.api.dataset())))
            link = URL(data(await stack.api.get(f"/examples/{example['id']}/inputArtifact"))["url"])
    assert link.query["X-Amz-Security-Token"] in [credentials["SessionToken"] for credentials in issued[1:]]
