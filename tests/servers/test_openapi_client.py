"""openapi-python-client, installed from PyPI, on the document that the API serves."""

import asyncio
import importlib
import io
import shutil
import subprocess

from evalstore_api.transports.http.routes import all_routes
from tests.support.paths import ROOT

GENERATOR = "openapi-python-client==0.29.1"


async def test_a_generated_client_has_every_operation_and_moves_files(stack, tmp_path, monkeypatch):
    uv = shutil.which("uv", path=ROOT / ".tools/bin")
    (document := tmp_path / "openapi.json").write_bytes((await stack.probes.get(f"{stack.url}/openapi.json")).content)
    (config := tmp_path / "config.json").write_text('{"post_hooks": []}')
    options = ["--path", document, "--config", config, "--meta", "none", "--output-path", tmp_path / "generated"]
    command = [uv, "tool", "run", GENERATOR, "generate", "--fail-on-warning", *options]
    ran = await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr

    monkeypatch.syspath_prepend(tmp_path)
    paths = (tmp_path / "generated/api").glob("*/[!_]*.py")
    calls = {path.stem: importlib.import_module(f"generated.api.{path.parent.name}.{path.stem}") for path in paths}
    assert len(calls) == len(list(all_routes()))
    generated, models, types = (importlib.import_module(f"generated{part}") for part in ("", ".models", ".types"))

    with generated.AuthenticatedClient(stack.url, stack.token, httpx_args={"trust_env": False}) as client:

        async def call(name, *arguments, **options):
            response = await asyncio.to_thread(calls[name].sync_detailed, *arguments, client=client, **options)
            assert response.status_code < 300, response.content
            return response.parsed

        dataset = (await call("datasets_create", body=models.DatasetsCreateBody(name="generated"))).data
        await call("examples_import", dataset.id, body=types.File(io.BytesIO(b"prompt\nSay hello.\n")))
        (example,) = (await call("examples_list", dataset.id)).data
        form = models.ArtifactsAttachInputArtifactBody(file=types.File(io.BytesIO(b"\xff\x00"), "a.bin"))
        await call("artifacts_attach_input_artifact", example.id, body=form)

        assert b"Say hello." in (await call("examples_export", dataset.id)).payload.read()
        assert (await call("artifacts_download_input_artifact", example.id, "a.bin")).payload.read() == b"\xff\x00"
