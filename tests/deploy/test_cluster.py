"""The rendered chart, judged by a real Kubernetes API server. There is no node, so no pod runs."""

import json
import re

import pytest

from tests.deploy.chart import CHART, EVERYTHING, REQUIRED, WITH_CRDS, merged, template
from tests.deploy.kubernetes import kubectl, needs_crds, running_kubernetes
from tests.deploy.tools import complaint_of, output_of, run


@pytest.fixture(scope="module")
async def kubeconfig(tmp_path_factory):
    async with running_kubernetes(tmp_path_factory.mktemp("kubernetes")) as kubeconfig:
        yield kubeconfig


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


@needs_crds
@pytest.mark.parametrize("release", ["evalstore", "a.long-name-" + "x" * 41])
def test_gateway_api_and_keda_accept_the_charts_route_and_autoscaler(kubeconfig, release):
    manifests = output_of(template(merged(REQUIRED, WITH_CRDS), release))

    kinds = {line.partition(".")[0] for line in output_of(submit(kubeconfig, manifests)).splitlines()}
    assert kinds >= {"httproute", "scaledobject", "triggerauthentication"}
    assert "spec.rules[0].timeouts.request" in complaint_of(submit(kubeconfig, manifests.replace(": 1h", ": 1d")))
    assert "spec.minReplicas" in complaint_of(submit(kubeconfig, manifests.replace("minReplicaCount", "minReplicas")))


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


def helm_upgrade(kubeconfig, values):
    return run(
        "helm", "--kubeconfig", kubeconfig, "upgrade", "--install", "team", CHART, "-f-", stdin=json.dumps(values)
    )


def test_an_upgrade_that_migrates_is_refused_until_the_old_pods_are_stopped(kubeconfig):
    output_of(helm_upgrade(kubeconfig, REQUIRED))
    # The chart of 0.1.0 had no such annotation.
    kubectl(kubeconfig, "annotate", "deployment", "--all", "evalstore/migration-")

    (command,) = re.findall("`kubectl (.+)`", complaint_of(helm_upgrade(kubeconfig, REQUIRED)))
    # No garbage collector runs here, so a deletion in the foreground would never end.
    assert kubectl(kubeconfig, *command.split(), "--cascade=background").count("deleted") == 3

    output_of(helm_upgrade(kubeconfig, REQUIRED))
    assert len(kubectl(kubeconfig, "get", "deployments", "--output=name").split()) == 3
    output_of(run("helm", "--kubeconfig", kubeconfig, "uninstall", "team"))


def test_a_release_installs_upgrades_and_leaves_nothing_behind(kubeconfig):
    def upgrade(values):
        return output_of(helm_upgrade(kubeconfig, values))

    def installed(kinds):
        return kubectl(kubeconfig, "get", kinds, "--output=name").split()

    assert "port-forward service/team-evalstore-api 3000:80" in upgrade(REQUIRED)
    assert "https://evalstore.example.com" in upgrade(EVERYTHING)
    components = ["api", "artifacts", "worker-generation", "worker-trials"]
    assert installed("deployments") == [f"deployment.apps/team-evalstore-{name}" for name in components]

    output_of(run("helm", "--kubeconfig", kubeconfig, "uninstall", "team"))
    assert installed("deploy,service,ingress,hpa,pdb,netpol,serviceaccount") == []
