"""Rendering the Helm chart, and reading what it renders."""

import json
import re
from pathlib import Path

import yaml

from tests.deploy.tools import output_of, run
from tests.support.paths import ROOT

CHART = ROOT / "deploy" / "helm"
REQUIRED = {"image": {"repository": "registry.example.com/evalstore"}, "s3": {"bucket": "evalstore-data"}}
EVERYTHING = yaml.safe_load(Path(__file__).with_name("everything.yaml").read_text())
WITH_CRDS = {
    "httpRoute": {"enabled": True, "host": "evalstore.example.com", "parentRefs": [{"name": "public"}]},
    "secrets": {"amqpManagement": {"name": "evalstore-queues"}},
    "worker": {"autoscaling": {"enabled": True, "queuePercent": 75}},
}
"""What needs Gateway API and KEDA in the cluster."""


def merged(base, changes):
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {key: merged(base.get(key), value) for key, value in changes.items()}


def template(base=REQUIRED, release="evalstore", **changes):
    values = json.dumps(merged(base, changes))
    options = ["--namespace=evals", "--kube-version=1.34.3", "--values=-"]
    return run("helm", "template", release, CHART, *options, stdin=values)


def render(base=REQUIRED, **changes):
    """The manifests by kind, and then by component."""
    found = {}
    for manifest in yaml.safe_load_all(output_of(template(base, **changes))):
        component = manifest["metadata"]["labels"]["app.kubernetes.io/component"]
        found.setdefault(manifest["kind"], {})[component] = manifest
    return found


def pod_of(deployment):
    return deployment["spec"]["template"]["spec"]


def container_of(deployment):
    (container,) = pod_of(deployment)["containers"]
    return container


def environment_of(deployment, secrets):
    """What a kubelet would give the container, from these Secrets by name."""
    container, environment = container_of(deployment), {}
    for source in container.get("envFrom", ()):
        environment |= {source["prefix"] + key: value for key, value in secrets[source["secretRef"]["name"]].items()}
    for variable in container["env"]:
        if reference := variable.get("valueFrom", {}).get("secretKeyRef"):
            environment[variable["name"]] = secrets[reference["name"]][reference["key"]]
        else:
            environment[variable["name"]] = re.sub(
                r"\$\$|\$\((\w+)\)", lambda use: environment.get(use[1], use[0]) if use[1] else "$", variable["value"]
            )
    return environment
