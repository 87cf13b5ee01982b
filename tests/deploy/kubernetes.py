"""A real Kubernetes API server, with no node."""

import json
import os
import secrets
import ssl
from contextlib import asynccontextmanager

import httpx
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.deploy.programs import Programs
from tests.deploy.tools import output_of, program, run

CRDS = os.environ.get("EVALSTORE_TEST_CRDS")
needs_crds = pytest.mark.skipif(not CRDS, reason="EVALSTORE_TEST_CRDS names no folder of Gateway API's and KEDA's CRDs")

NAMESPACE = {
    "apiVersion": "v1",
    "kind": "Namespace",
    # `enforce` looks only at pods. `warn` also looks into a Deployment's template.
    "metadata": {"name": "evals", "labels": {"pod-security.kubernetes.io/warn": "restricted"}},
}


def signing_key(folder):
    key = ec.generate_private_key(ec.SECP256R1())
    form = (serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption())
    (path := folder / "signing.key").write_bytes(key.private_bytes(*form))
    return path


async def start_etcd(programs):
    clients, peers = (f"http://127.0.0.1:{programs.ports.pick(name)}" for name in ("etcd", "etcd peers"))
    options = {
        "listen-client-urls": clients,
        "advertise-client-urls": clients,
        "listen-peer-urls": peers,
        "initial-advertise-peer-urls": peers,
        "initial-cluster": f"default={peers}",
    }
    await programs.start("etcd", [program("etcd"), *(f"--{name}={value}" for name, value in options.items())])
    return clients


async def start_api_server(programs, token):
    port, key = programs.ports.pick("kubernetes"), signing_key(programs.folder)
    (programs.folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    options = {
        "etcd-servers": await start_etcd(programs),
        "bind-address": "127.0.0.1",
        "advertise-address": "127.0.0.1",
        "secure-port": port,
        "endpoint-reconciler-type": "none",
        "cert-dir": programs.folder,
        "token-auth-file": "tokens.csv",
        "service-account-issuer": f"https://127.0.0.1:{port}",
        "service-account-key-file": key,
        "service-account-signing-key-file": key,
        "service-cluster-ip-range": "10.0.0.0/24",
    }
    command = [program("kube-apiserver"), *(f"--{name}={value}" for name, value in options.items())]
    await programs.start("kubernetes", command)
    return f"https://127.0.0.1:{port}"


@asynccontextmanager
async def running_kubernetes(folder):
    """Gives a kubeconfig for the namespace `evals`. The server also knows the CRDs in EVALSTORE_TEST_CRDS, if any."""
    token = secrets.token_hex()
    certificate, config = folder / "apiserver.crt", folder / "kubeconfig"
    async with Programs(folder) as programs:
        url = await start_api_server(programs, token)

        async def is_ready():
            if not (folder / "apiserver.key").exists():  # It is written after the certificate.
                return False
            trust = ssl.create_default_context(cafile=certificate)
            async with httpx.AsyncClient(verify=trust, trust_env=False) as http:
                return (await http.get(f"{url}/readyz", headers={"Authorization": f"Bearer {token}"})).is_success

        await programs.until(is_ready)
        settings = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": {"server": url, "certificate-authority": str(certificate)}}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": "evals"}}],
            "current-context": "test",
        }
        config.write_text(json.dumps(settings))
        apply(config, NAMESPACE)
        if CRDS:
            kubectl(config, "create", "-f", CRDS)
            kubectl(config, "wait", "--for=condition=Established", "-f", CRDS)
        yield config


def kubectl(kubeconfig, *arguments, stdin=None):
    return output_of(run("kubectl", "--kubeconfig", kubeconfig, *arguments, stdin=stdin))


def apply(kubeconfig, *manifests):
    kubectl(kubeconfig, "apply", "-f-", stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": manifests}))
