"""The rendered chart, judged by a real Kubernetes API server. There is no node, so no pod runs."""

import json
import secrets
import ssl

import httpx
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.deploy.chart import CHART, EVERYTHING, REQUIRED, template
from tests.deploy.programs import Programs
from tests.deploy.tools import complaint_of, output_of, program, run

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


@pytest.fixture(scope="module")
async def kubeconfig(tmp_path_factory):
    folder, token = tmp_path_factory.mktemp("kubernetes"), secrets.token_hex()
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
        output_of(run("kubectl", "--kubeconfig", config, "create", "-f-", stdin=json.dumps(NAMESPACE)))
        yield config


def submit(kubeconfig, manifests):
    options = ["--dry-run=server", "--validate=strict", "--warnings-as-errors"]
    return run("kubectl", "--kubeconfig", kubeconfig, "create", *options, "-f-", stdin=manifests)


@pytest.mark.parametrize(
    ("values", "release", "count"),
    [(REQUIRED, "evalstore", 13), (EVERYTHING, "evalstore", 21), (EVERYTHING, "a.long-name-" + "x" * 41, 21)],
    ids=["defaults", "everything", "longest name"],
)
def test_kubernetes_accepts_the_chart_as_restricted(kubeconfig, values, release, count):
    manifests = output_of(template(values, release))

    assert output_of(submit(kubeconfig, manifests)).count("created (server dry run)") == count


@pytest.mark.parametrize(
    ("sound", "broken", "complaint"),
    [
        ("allowPrivilegeEscalation: false", "allowPrivilegeEscalation: true", 'PodSecurity "restricted'),
        ("enableServiceLinks", "enableLinks", 'unknown field "spec.template.spec.enableLinks"'),
        ("targetPort: http", "targetPort: 70000", "must be between 1 and 65535"),
    ],
    ids=["pod security", "unknown field", "invalid value"],
)
def test_the_same_check_refuses_a_broken_chart(kubeconfig, sound, broken, complaint):
    manifests = output_of(template()).replace(sound, broken)

    assert complaint in complaint_of(submit(kubeconfig, manifests))


def test_a_release_installs_upgrades_and_leaves_nothing_behind(kubeconfig):
    def upgrade(values):
        arguments = ["upgrade", "--install", "team", CHART, "--values=-"]
        return output_of(run("helm", "--kubeconfig", kubeconfig, *arguments, stdin=json.dumps(values)))

    def installed(kinds):
        return output_of(run("kubectl", "--kubeconfig", kubeconfig, "get", kinds, "--output=name")).split()

    assert "port-forward service/team-evalstore-api 3000:80" in upgrade(REQUIRED)
    assert "https://evalstore.example.com" in upgrade(EVERYTHING)
    components = ["api", "artifacts", "worker-generation", "worker-trials"]
    assert installed("deployments") == [f"deployment.apps/team-evalstore-{name}" for name in components]

    output_of(run("helm", "--kubeconfig", kubeconfig, "uninstall", "team"))
    assert installed("deploy,service,ingress,hpa,pdb,netpol,serviceaccount") == []
