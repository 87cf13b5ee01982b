import os
import subprocess
import sys
from urllib.parse import quote

import pytest

from evalstore_api.core.settings import ApiSettings
from evalstore_artifacts.settings import ArtifactSettings
from evalstore_runtime.observability.tracing import TraceSettings
from evalstore_runtime.settings import load_settings, near_misses, one_url_per_host
from evalstore_worker.settings import WorkerSettings

SOUND = {
    "EVAL_DATABASE_URL": "postgresql://user:SECRET@one:5432,two:5432/db",
    "EVAL_AMQP_URL": "amqp://user:SECRET@[::1]:5672/vhost",
    "EVAL_ADMIN_TOKEN": "SECRET",
    "EVAL_DATA_BUCKET_NAME": "data",
    "EVAL_OIDC_ISSUER": "https://id.example",
    "EVAL_OIDC_AUDIENCE": "evalstore",
    "EVAL_OIDC_CLIENT_ID": "web",
    "EVAL_OIDC_CLIENT_SECRET": "SECRET",
    "EVAL_OIDC_REDIRECT_URL": "https://evals.example/sign-in/callback",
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
        (ApiSettings, "EVAL_DATABASE_URL", "postgresql://host/db?sslmode=verify-full&sslrootcert=system"),
        (ApiSettings, "EVAL_DATABASE_URL", "postgresql://host/db?sslmode=verify-full&sslrootcert=/SECRET.pem"),
        (ApiSettings, "EVAL_DATABASE_URL", "postgresql://host/db?SECRET"),
        (ApiSettings, "EVAL_ADMIN_TOKEN", " \n"),
        (ApiSettings, "EVAL_MAX_REQUESTS", "0"),
        (ApiSettings, "EVAL_LOCK_TIMEOUT", "inf"),
        (ApiSettings, "EVAL_OIDC_ISSUER", ""),
        (ApiSettings, "EVAL_OIDC_ISSUER", "http://id.example"),
        (ApiSettings, "EVAL_OIDC_AUDIENCE", ""),
        (ApiSettings, "EVAL_OIDC_ROLES", "SECRET=admin"),
        (ApiSettings, "EVAL_OIDC_ROLES", '{"SECRET": "owner"}'),
        (ApiSettings, "EVAL_OIDC_CLIENT_ID", ""),
        (ApiSettings, "EVAL_OIDC_REDIRECT_URL", ""),
        (ApiSettings, "EVAL_OIDC_REDIRECT_URL", "https://evals.example"),
        (ApiSettings, "EVAL_OIDC_REDIRECT_URL", "http://evals.example/sign-in/callback"),
        (ArtifactSettings, "EVAL_DATA_BUCKET_NAME", "s3://data"),
        (ArtifactSettings, "EVAL_S3_ENDPOINT_URL", "http://"),
        (WorkerSettings, "EVAL_AMQP_URL", "amqp://user:SECRET#more@host/"),
        (WorkerSettings, "EVAL_AMQP_URL", "amqps://user:SECRET@host/?cafile=/SECRET.pem"),
        (WorkerSettings, "EVAL_AMQP_URL", "amqp://user:SECRET@one:5672,two:port/"),
        (WorkerSettings, "EVAL_AMQP_URL", "amqp://user:SECRET@one,/"),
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


def test_a_certificate_file_that_exists_is_taken(monkeypatch):
    monkeypatch.setenv("EVAL_DATABASE_URL", url := f"postgresql://host/db?sslrootcert={quote(__file__)}")

    assert load_settings(ApiSettings).database_url == url


def test_a_short_admin_token_is_refused_where_other_machines_can_call(monkeypatch, capsys):
    monkeypatch.setenv("EVAL_HOST", "0.0.0.0")
    monkeypatch.setenv("EVAL_ADMIN_TOKEN", "x" * 16)
    load_settings(ApiSettings)
    monkeypatch.setenv("EVAL_ADMIN_TOKEN", "x" * 15 + "\n")

    with pytest.raises(SystemExit, match="2"):
        load_settings(ApiSettings)
    assert "EVAL_ADMIN_TOKEN must have at least 16" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("kind", "typed", "meant"),
    [
        (ApiSettings, "EVAL_DATASET_GEN_TIMOUT", "EVAL_DATASET_GEN_TIMEOUT"),
        (ApiSettings, "EVAL_NOAUTH", "EVAL_NO_AUTH"),
        (ArtifactSettings, "EVAL_S3_ENDPOINT", "EVAL_S3_ENDPOINT_URL"),
        (WorkerSettings, "EVAL_PROT", "EVAL_PORT"),
    ],
)
def test_a_mistyped_setting_is_named(monkeypatch, kind, typed, meant):
    monkeypatch.setenv(typed, "5")

    assert near_misses(kind) == {typed: meant}


def test_another_processs_setting_or_an_unrelated_variable_is_no_mistake(monkeypatch):
    kinds = (ApiSettings, ArtifactSettings, WorkerSettings)
    for name in ("MODEL", "DATASET", "TIMEOUT", "AGENT_KEY_A", *(name for kind in kinds for name in kind.model_fields)):
        monkeypatch.setenv(f"EVAL_{name.upper()}", "5")

    assert [near_misses(kind) for kind in kinds] == [{}, {}, {}]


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
import evalstore_cli.commands.admin
assert "opentelemetry" not in sys.modules
from evalstore_runtime.observability import tracing
with tracing.exporting("test"):
    assert "opentelemetry.sdk" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)

    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("hosts", [["one"], ["one:1", "two"], ["one:1", "[::1]:2", "[::2]"], [""]])
def test_each_host_of_a_url_gets_its_credentials_and_its_options(hosts):
    url = "postgresql://user:a,b@{}/db?options=x,y@z".format

    assert one_url_per_host(url(",".join(hosts))) == [url(host) for host in hosts]
