import asyncio
import contextlib
import hashlib
import json
import os
import shutil
import socket
from functools import partial
from pathlib import Path
from urllib.parse import quote, unquote

import httpx
import pytest

from evalstore._internal.limits import Limits
from evalstore_api.transports.http.requests import _DRAIN_BYTES
from tests.support.api_client import PNG, PREFIX, data, error

ROLES = ["inputArtifact", "expectedArtifact"]


async def shell(stack, example, command, folder):
    environment = {"PATH": os.environ["PATH"], "SAM_PLATFORM_TOKEN": stack.token, "PLATFORM_URL": stack.url}
    environment |= {"EXAMPLE_ID": example["id"], "DATASET_ID": example["datasetId"]}
    process = await asyncio.create_subprocess_shell(
        command, cwd=folder, env=environment, stdout=asyncio.subprocess.PIPE
    )
    output, _ = await process.communicate()
    assert process.returncode == 0
    return output


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
async def test_curl_attaches_exports_and_imports(stack, api, example, tmp_path):
    (tmp_path / "values.yaml").write_text("replicas: 2\n")
    curl = f'curl -fsS -H "Authorization: Bearer $SAM_PLATFORM_TOKEN" "$PLATFORM_URL"{PREFIX}'

    attach = f'{curl}/examples/$EXAMPLE_ID/inputArtifact -F file=@values.yaml -F "description=Helm values"'
    artifact = json.loads(await shell(stack, example, attach, tmp_path))["data"]
    assert (artifact["mimeType"], artifact["description"]) == ("application/yaml", "Helm values")

    await shell(stack, example, f'{curl}"/datasets/$DATASET_ID/examples/export?format=csv" > out.csv', tmp_path)
    assert (tmp_path / "out.csv").read_text().splitlines() == [
        "sequence_number,prompt,expected_response",
        "1,A prompt,",
    ]
    again = await shell(stack, example, f"{curl}/datasets/$DATASET_ID/examples/import --data-binary @out.csv", tmp_path)
    assert json.loads(again)["data"]["unchanged"] == 1


@pytest.mark.parametrize("role", ROLES)
async def test_a_file_is_attached_replaced_and_removed(stack, api, dataset, example, role):
    first = data(await api.attach(example, b"first", role=role, data={"description": "Über"}), 200)
    assert first == {
        "filename": "notes.txt",
        "mimeType": "text/plain",
        "size": 5,
        "version": 0,
        "contentHash": hashlib.sha256(b"first").hexdigest(),
        "description": "Über",
    }
    assert (await api.examples(dataset))[0][role] == first
    assert (await api.download(example, role=role)).content == b"first"

    assert data(await api.attach(example, b"second!", role=role))["version"] == 1
    assert (await api.download(example, role=role)).content == b"second!"
    error(await api.download(example, role=role, version=0), 410, "ARTIFACT_NO_LONGER_AVAILABLE")
    assert (await api.refresh(dataset))["artifactBytes"] == 7

    assert (await api.delete(f"/examples/{example['id']}/{role}")).status_code == 204
    error(await api.download(example, role=role), 410, "ARTIFACT_NO_LONGER_AVAILABLE")
    error(await api.download(example, "never.txt", role=role), 404)
    assert (await api.refresh(dataset))["artifactBytes"] == 0
    assert data(await api.attach(example, b"third", role=role))["version"] == 2
    await stack.until_storage_is_exact()


async def test_an_old_name_is_never_answered_with_its_replacement(api, example):
    await api.attach(example, b"old", "old.txt")
    await api.attach(example, b"new", "new.txt")

    error(await api.download(example, "old.txt"), 410)


async def test_the_same_file_again_changes_nothing(stack, api, dataset, example):
    assert data(await api.attach(example)) == data(await api.attach(example))
    assert (await api.refresh(dataset))["version"] == 2
    await stack.until_storage_is_exact()


@pytest.mark.parametrize("doomed", ["/examples/{id}", "/datasets/{datasetId}"])
async def test_deleting_an_example_or_its_dataset_destroys_the_objects(stack, api, example, doomed):
    await stack.until_storage_is_exact()
    before = await stack.objects()
    for role in ROLES:
        data(await api.attach(example, role=role))
    assert len(await stack.objects()) >= len(before) + 2

    assert (await api.delete(doomed.format(**example))).status_code == 204
    await stack.until_storage_is_exact()
    assert await stack.objects() == before


@pytest.mark.parametrize(
    ("name", "content", "declared", "expected"),
    [
        ("a.png", PNG, "application/X-Custom; v=1", "application/x-custom"),
        ("a.txt", PNG, "text/plain", "image/png"),
        ("a", PNG, "application/octet-stream", "image/png"),
        ("a.md", b"# Title", "text/plain; charset=utf-8", "text/markdown"),
        ("A.JSON", b"{}", "nonsense", "application/json"),
        ("a.png", b"BM is only text", "application/octet-stream", "text/plain"),
        ("a.csv", "é;è".encode("cp1252"), "application/octet-stream", "text/csv"),
        ("a.bin", b"\0\1\2", "text/plain", "application/octet-stream"),
        ("long.yaml", "é".encode() * 9000 + b"a", "text/plain", "application/yaml"),
    ],
    ids=lambda value: str(value)[:20],
)
async def test_a_declared_type_is_trusted_unless_generic(api, example, name, content, declared, expected):
    assert data(await api.attach(example, content, name, mime=declared))["mimeType"] == expected


@pytest.mark.parametrize(
    "content",
    [PNG, b"%PDF-1.4\n1 0 obj", b"a" * 600_000 + b"\0", "café".encode("cp1252"), "é".encode()[:1]],
    ids=["png", "pdf", "late NUL", "legacy encoding", "half a character"],
)
async def test_an_expected_file_must_be_text_and_a_refusal_keeps_the_old_one(stack, api, example, content):
    data(await api.attach(example, b"good", role="expectedArtifact"))

    response = await api.attach(example, content, "answer.md", role="expectedArtifact", mime="text/markdown")
    error(response, 422, "EXPECTED_ARTIFACT_NOT_TEXT")
    assert (await api.download(example, role="expectedArtifact")).content == b"good"
    await stack.until_storage_is_exact()


@pytest.mark.parametrize(
    "content", [b"", "日本語".encode() * 100_000, "é".encode("utf-16"), b"\x1b[31mred\r\n"], ids=len
)
async def test_any_text_may_be_an_expected_file(api, example, content):
    assert data(await api.attach(example, content, role="expectedArtifact"))["size"] == len(content)
    assert (await api.download(example, role="expectedArtifact")).content == content


@pytest.mark.parametrize("name", ["отчёт 報告.txt", 'a "b"; c; d.txt', "{x} 100% #?.html", "a%20b+c.txt", "<x>"])
async def test_any_filename_works_and_downloads_are_attachments(api, example, name):
    assert data(await api.attach(example, b"<script>", name, mime="text/html"))["filename"] == name

    response = await api.download(example, name)
    disposition = response.headers["Content-Disposition"]
    assert (response.content, response.headers["X-Content-Type-Options"]) == (b"<script>", "nosniff")
    assert disposition.startswith("attachment;")
    assert unquote(disposition.rpartition("UTF-8''")[2]) == name


async def test_a_filename_that_its_client_percent_encodes_is_read(api, example):
    assert data(await api.attach(example, name=quote("my отчёт.txt")))["filename"] == "my отчёт.txt"


async def test_a_filename_loses_its_folders(api, example):
    assert data(await api.attach(example, name="../../etc/notes.txt"))["filename"] == "notes.txt"
    assert "filename" in error(await api.attach(example, name=".."), 422)


async def test_a_request_without_a_proper_file_says_what_to_send(api, example):
    path = f"/examples/{example['id']}/inputArtifact"
    cut_off = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a.txt"\r\n\r\nhalf of'

    assert "multipart" in error(await api.post(path, content=b"bytes"), 415)
    assert "file" in error(await api.post(path), 422)
    assert "upload" in error(await api.post(path, files={"upload": ("a.txt", b"a")}), 422)
    assert "descripton" in error(await api.attach(example, data={"descripton": "x"}), 422)
    error(await api.post(path, content=cut_off, headers={"Content-Type": "multipart/form-data; boundary=b"}), 400)
    error(await api.post(path, content=b"x", headers={"Content-Type": "multipart/form-data"}), 400)


async def test_ten_million_bytes_fit_and_one_more_does_not(api, example):
    assert data(await api.attach(example, b"a" * 10_000_000))["size"] == 10_000_000
    for size in (10_000_001, 12_000_000):
        message = error(await api.attach(example, b"a" * size), 413, "EXAMPLE_ARTIFACT_TOO_LARGE")
        assert "EVAL_EXAMPLE_ARTIFACT_MAX_BYTES" in message


def most_bytes_in_transit(writer):
    """Our socket's buffer is fixed here. The kernel grows the server's up to a limit, which macOS sets at 4 MiB."""
    ours, limits = writer.get_extra_info("socket"), Path("/proc/sys/net/ipv4/tcp_rmem")
    ours.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2**17)
    theirs = int(limits.read_text().split()[-1]) if limits.exists() else 2**22
    # The piece being written, and what the server has read ahead of its handler or past each limit.
    in_the_processes = 4_000_000
    return ours.getsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF) + theirs + in_the_processes


async def test_an_endless_upload_is_cut_off(stack, example):
    reader, writer = await asyncio.open_connection("127.0.0.1", httpx.URL(stack.url).port)
    most = Limits().example_artifact_max_bytes + _DRAIN_BYTES + most_bytes_in_transit(writer)
    part = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n'
    writer.write(
        f"POST {PREFIX}/examples/{example['id']}/inputArtifact HTTP/1.1\r\nHost: localhost\r\n"
        f"Authorization: Bearer {stack.token}\r\nContent-Type: multipart/form-data; boundary=b\r\n"
        f"Transfer-Encoding: chunked\r\n\r\n{len(part):x}\r\n".encode()
        + part
        + b"\r\n"
    )
    answer = asyncio.create_task(reader.readline())
    sent = 0
    with contextlib.suppress(ConnectionError):
        while sent <= most:
            writer.write(b"f4240\r\n" + b"a" * 1_000_000 + b"\r\n")
            await writer.drain()
            sent += 1_000_000
    writer.close()

    assert b" 413 " in await answer
    assert sent <= most


async def test_the_allowlist_covers_both_roles(custom_stack):
    async with custom_stack(example_artifact_allowed_mime="image/*, Text/Markdown") as stack:
        api = stack.api
        example = await api.add(await api.dataset())

        data(await api.attach(example, PNG, "a.png"))
        data(await api.attach(example, b"# A", "a.md", role="expectedArtifact"))
        for role in ROLES:
            assert "application/json" in error(
                await api.attach(example, b"{}", "a.json", role), 415, "ARTIFACT_TYPE_NOT_ALLOWED"
            )
        await stack.until_storage_is_exact()


async def test_the_quota_counts_both_roles_and_credits_a_replacement(custom_stack):
    async with custom_stack(dataset_artifact_max_total_bytes=100) as stack:
        api = stack.api
        dataset = await api.dataset()
        example = await api.add(dataset)
        data(await api.attach(example, b"a" * 60))

        refused = await api.attach(example, b"b" * 41, role="expectedArtifact")
        assert "41 bytes" in error(refused, 413, "DATASET_ARTIFACT_TOTAL_BYTES_CAP_REACHED")
        data(await api.attach(example, b"b" * 40, role="expectedArtifact"))
        data(await api.attach(example, b"c" * 60))
        assert "60 left" in error(await api.attach(example, b"d" * 61), 413)
        assert (await api.download(example)).content == b"c" * 60
        assert (await api.refresh(dataset))["artifactBytes"] == 100
        await stack.until_storage_is_exact()


async def test_the_quota_is_exact_when_twenty_uploads_race_for_the_last_bytes(custom_stack):
    async with custom_stack(dataset_artifact_max_total_bytes=750) as stack:
        api = stack.api
        dataset = await api.dataset(*map(str, range(20)))

        responses = await asyncio.gather(*(api.attach(example, b"a" * 100) for example in await api.examples(dataset)))
        assert sorted(response.status_code for response in responses) == [200] * 7 + [413] * 13
        assert (await api.refresh(dataset))["artifactBytes"] == 700
        await stack.until_storage_is_exact()
        assert sum((await stack.objects()).values()) == 700


async def test_racing_replacements_leave_one_file(stack, api, dataset, example):
    attached = await asyncio.gather(*(api.attach(example, b"a" * size) for size in range(1, 11)))

    assert sorted(data(response)["version"] for response in attached) == list(range(10))
    assert (await api.refresh(dataset))["artifactBytes"] == len((await api.download(example)).content)
    await stack.until_storage_is_exact()


async def start_upload(api, content, filename="notes.txt"):
    body = {"filename": filename, "size": len(content), "contentHash": hashlib.sha256(content).hexdigest()}
    return data(await api.post("/uploads", json=body), 201)


async def test_a_grant_serves_only_its_own_caller_and_is_linked_once(stack, api, example):
    upload = await start_upload(api, b"right")
    attach = partial(api.post, f"/examples/{example['id']}/inputArtifact", params={"uploadId": upload["uploadId"]})

    assert "PUT" in error(await attach(), 422)
    assert (await stack.probes.put(upload["url"], headers=upload["headers"], content=b"right")).is_success
    async with stack.as_role("editor") as stranger:
        error(await stranger.post(*attach.args, **attach.keywords), 410)
    assert data(await attach())["size"] == 5
    error(await attach(), 410)
    link = data(await api.get(f"/examples/{example['id']}/inputArtifact"))
    assert (await stack.probes.get(link["url"])).content == b"right"


async def test_an_abandoned_upload_leaves_no_bytes(custom_stack):
    async with custom_stack(upload_expiry=2, sweep_interval=0.2) as stack:
        example = await stack.api.add(await stack.api.dataset())
        upload = await start_upload(stack.api, b"bytes")
        await stack.probes.put(upload["url"], headers=upload["headers"], content=b"bytes")
        assert await stack.objects()

        await stack.until_storage_is_exact()
        error(await stack.api.post(f"/examples/{example['id']}/inputArtifact?uploadId={upload['uploadId']}"), 410)


async def test_a_grant_replayed_after_its_refusal_leaves_no_bytes(custom_stack):
    async with custom_stack(sweep_interval=0.2) as stack:
        example = await stack.api.add(await stack.api.dataset())
        upload = await start_upload(stack.api, PNG)
        put = partial(stack.probes.put, upload["url"], headers=upload["headers"], content=PNG)
        await put()
        error(await stack.api.post(f"/examples/{example['id']}/expectedArtifact?uploadId={upload['uploadId']}"), 422)
        await stack.until_storage_is_exact()

        assert (await put()).is_success
        await stack.until_storage_is_exact()


async def test_a_client_that_hangs_up_attaches_nothing(stack, api, dataset, example):
    async def half_a_body():
        yield b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n' + b"a" * 500_000
        raise ConnectionAbortedError

    headers = {"Content-Type": "multipart/form-data; boundary=b"}
    with pytest.raises((ConnectionAbortedError, httpx.TransportError)):
        await api.post(f"/examples/{example['id']}/inputArtifact", content=half_a_body(), headers=headers)
    await stack.until_storage_is_exact()
    assert (await api.examples(dataset))[0]["inputArtifact"] is None


async def test_without_the_artifact_store_examples_work_and_destruction_waits(custom_stack):
    async with custom_stack(sweep_interval=0.2) as stack:
        api = stack.api
        dataset = await api.dataset()
        example = await api.add(dataset)
        data(await api.attach(example))

        async with stack.without("artifacts"):
            for response in (await api.attach(example, b"new"), await api.download(example)):
                error(response, 503, "ARTIFACT_SERVICE_UNAVAILABLE")
                assert response.headers["Retry-After"]
            await api.add(dataset)
            assert (await api.delete(f"/examples/{example['id']}")).status_code == 204
            assert await stack.objects()
        await stack.until_storage_is_exact()
        assert await stack.objects() == {}
