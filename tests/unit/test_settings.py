import os
import subprocess
import sys

import pytest

from evalstore_api.settings import ApiSettings
from evalstore_artifacts.settings import ArtifactSettings
from evalstore_runtime.settings import load_settings
from evalstore_runtime.tracing import TraceSettings
from evalstore_worker.settings import WorkerSettings

SOUND = {
    "EVAL_DATABASE_URL": "postgresql://user:SECRET@one:5432,two:5432/db",
    "EVAL_AMQP_URL": "amqp://user:SECRET@[::1]:5672/vhost",
    "EVAL_ADMIN_TOKEN": "SECRET",
    "EVAL_DATA_BUCKET_NAME": "data",
    "EVAL_OIDC_ISSUER": "https://id.example",
    "EVAL_OIDC_AUDIENCE": "evalstore",
    "OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:4318",
}


@pytest.fixture(autouse=True)
def sound_environment(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("EVAL_", "OTEL_"))]:
        monkeypatch.delenv(name)
    for name, value in SOUND.items():
        monkeypatch.setenv(name, value)


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        (ApiSettings, "EVAL_DATABASE_URL", ""),
        (ApiSettings, "EVAL_DATABASE_URL", "mysql://user:SECRET@host/db"),
        (ApiSettings, "EVAL_DATABASE_URL", "postgresql://user:SECRET/more@host/db"),
        (ApiSettings, "EVAL_ADMIN_TOKEN", " \n"),
        (ApiSettings, "EVAL_MAX_REQUESTS", "0"),
        (ApiSettings, "EVAL_LOCK_TIMEOUT", "inf"),
        (ApiSettings, "EVAL_OIDC_ISSUER", ""),
        (ApiSettings, "EVAL_OIDC_ISSUER", "http://id.example"),
        (ApiSettings, "EVAL_OIDC_AUDIENCE", ""),
        (ApiSettings, "EVAL_OIDC_ROLES", "SECRET=admin"),
        (ApiSettings, "EVAL_OIDC_ROLES", '{"SECRET": "owner"}'),
        (ArtifactSettings, "EVAL_DATA_BUCKET_NAME", "s3://data"),
        (ArtifactSettings, "EVAL_S3_ENDPOINT_URL", "http://"),
        (WorkerSettings, "EVAL_AMQP_URL", "amqp://user:SECRET#more@host/"),
        (WorkerSettings, "EVAL_DRAIN_TIMEOUT", "20s"),
        (TraceSettings, "OTEL_EXPORTER_OTLP_ENDPOINT", "collector:4318"),
        (TraceSettings, "OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"),
    ],
)
def test_a_bad_setting_stops_the_process_by_name_and_shows_no_secret(monkeypatch, capsys, kind, name, value):
    load_settings(kind)
    monkeypatch.setenv(name, value)

    with pytest.raises(SystemExit, match="2"):
        load_settings(kind)
    (said,) = capsys.readouterr().err.splitlines()
    assert name in said
    assert "SECRET" not in said


@pytest.mark.parametrize(
    ("name", "value"),
    [("OTEL_EXPORTER_OTLP_ENDPOINT", ""), ("OTEL_SDK_DISABLED", "true"), ("OTEL_TRACES_EXPORTER", "none")],
)
def test_tracing_is_off_without_an_endpoint_or_when_told(monkeypatch, name, value):
    assert load_settings(TraceSettings).is_on
    monkeypatch.setenv(name, value)

    assert not load_settings(TraceSettings).is_on


def test_the_command_and_the_package_load_no_opentelemetry_and_a_process_no_sdk_unless_it_traces(monkeypatch):
    monkeypatch.delenv("OTEL_EXPORTER_OTLP_ENDPOINT")
    script = """
import sys
from evalstore import Client
import evalstore_cli.commands.doctor
assert "opentelemetry" not in sys.modules
from evalstore_runtime import tracing
with tracing.exporting("test"):
    assert "opentelemetry.sdk" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
