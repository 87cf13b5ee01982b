"""What the chart renders, and the values that it refuses."""

import re
import tomllib
from collections import defaultdict

import pytest
import yaml

from evalstore_runtime.messages.generations import DraftBatch
from evalstore_runtime.messages.trials import RunSlot
from evalstore_worker.settings import WorkerSettings
from tests.deploy.chart import (
    CHART,
    EVERYTHING,
    WITH_CRDS,
    container_of,
    environment_of,
    merged,
    pod_of,
    render,
    template,
)
from tests.deploy.tools import complaint_of, output_of, run
from tests.support.paths import ROOT

ANY_SECRETS = defaultdict(lambda: defaultdict(str))


@pytest.fixture(scope="module")
def defaults():
    return render()


@pytest.fixture(scope="module")
def everything():
    return render(EVERYTHING)


def secrets_of(deployment):
    """Whatever the way in: a variable, all of a Secret's keys, or a volume."""
    return set(re.findall(r"'secret(?:KeyRef|Ref|)': {[^}]*?[nN]ame': '([^']+)'", repr(pod_of(deployment))))


def test_the_chart_passes_lint_and_has_the_version_of_the_package():
    values = ROOT / "tests" / "deploy" / "everything.yaml"
    output_of(run("helm", "lint", "--strict", "--kube-version=1.34.3", CHART, "--values", values))

    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version


def test_each_process_is_given_only_its_own_secrets(everything):
    worker = {"evalstore-amqp", "evalstore-mesh", "evalstore-agent-keys", "telemetry"}

    assert {name: secrets_of(deployment) for name, deployment in everything["Deployment"].items()} == {
        "api": {"evalstore-amqp", "evalstore-mesh", "evalstore-database", "evalstore-admin"},
        "artifacts": {"evalstore-amqp", "evalstore-s3"},
        "worker-generation": worker,
        "worker-trials": worker,
    }


def test_the_gateway_of_agent_mesh_is_named_to_the_api_and_the_worker():
    deployments = render(EVERYTHING, samGatewayUrl="http://127.0.0.1:8000")["Deployment"]
    setting = {"name": "EVAL_SAM_GATEWAY_URL", "value": "http://127.0.0.1:8000"}

    assert {name for name, each in deployments.items() if setting not in container_of(each)["env"]} == {"artifacts"}


def test_a_cloud_role_reaches_only_the_artifact_store(everything):
    accounts = {account["metadata"]["name"]: account["metadata"] for account in everything["ServiceAccount"].values()}

    for name, deployment in everything["Deployment"].items():
        assert ("annotations" in accounts[pod_of(deployment)["serviceAccountName"]]) == (name == "artifacts")


def test_without_an_s3_secret_the_artifact_store_may_ask_its_cloud():
    chart = render(secrets={"s3": {"name": ""}})

    assert secrets_of(chart["Deployment"]["artifacts"]) == {"evalstore-amqp"}
    assert "AWS_EC2_METADATA_DISABLED" not in environment_of(chart["Deployment"]["artifacts"], ANY_SECRETS)
    assert [name for name, policy in chart["NetworkPolicy"].items() if {} in policy["spec"]["egress"]] == ["artifacts"]


def test_a_pod_can_write_only_to_a_sized_folder_and_learns_nothing_of_its_cluster(defaults):
    assert set(defaults["Deployment"]) == {"api", "artifacts", "worker"}
    for deployment in defaults["Deployment"].values():
        pod, container = pod_of(deployment), container_of(deployment)
        assert container["securityContext"]["readOnlyRootFilesystem"] is True
        assert [mount["mountPath"] for mount in container["volumeMounts"]] == ["/tmp"]
        assert pod["volumes"][0]["emptyDir"]["sizeLimit"]
        assert pod["enableServiceLinks"] is pod["automountServiceAccountToken"] is False


def test_pods_run_as_the_user_of_the_image(defaults):
    context = pod_of(defaults["Deployment"]["api"])["securityContext"]

    assert f"\nUSER {context['runAsUser']}:{context['runAsGroup']}\n" in (ROOT / "deploy" / "Dockerfile").read_text()


def test_every_selector_finds_its_own_pods_and_no_others():
    chart = render(EVERYTHING, worker={"podLabels": {"app.kubernetes.io/component": "api"}})
    labels = {name: found["spec"]["template"]["metadata"]["labels"] for name, found in chart["Deployment"].items()}

    for kind in ("Deployment", "Service", "PodDisruptionBudget", "NetworkPolicy"):
        for name, manifest in chart[kind].items():
            selector = manifest["spec"].get("selector") or manifest["spec"]["podSelector"]
            wanted = selector.get("matchLabels", selector).items()
            assert [pod for pod in labels if wanted <= labels[pod].items()] == [name]


def test_a_split_worker_lays_its_own_values_over_the_workers(everything):
    generation, trials = (everything["Deployment"][f"worker-{kind}"] for kind in ("generation", "trials"))
    scaling = everything["HorizontalPodAutoscaler"]["worker-trials"]["spec"]

    assert container_of(trials)["command"] == ["evalstore", "serve", "worker", "--only", "trials"]
    assert environment_of(trials, ANY_SECRETS)["EVAL_WORKER_TRIAL_CONCURRENCY"] == "64"
    assert "EVAL_WORKER_TRIAL_CONCURRENCY" not in environment_of(generation, ANY_SECRETS)
    assert (scaling["minReplicas"], scaling["maxReplicas"]) == (2, 20)
    assert scaling["scaleTargetRef"]["name"] == trials["metadata"]["name"]
    assert "worker-generation" not in everything["HorizontalPodAutoscaler"]
    # An upgrade would otherwise undo the autoscaler's choice.
    assert (generation["spec"]["replicas"], trials["spec"].get("replicas")) == (1, None)


def targets_of(scaled_object):
    triggers = (trigger["metadata"] for trigger in scaled_object["spec"]["triggers"])
    return {trigger["queueName"]: float(trigger["value"]) for trigger in triggers}


def test_a_worker_is_scaled_to_a_share_of_the_messages_that_it_takes_at_once():
    chart, settings = render(**WITH_CRDS), WorkerSettings.model_construct()

    assert targets_of(chart["ScaledObject"]["worker"]) == {
        DraftBatch.queue: 0.75 * settings.worker_concurrency,
        RunSlot.queue: 0.75 * settings.worker_trial_concurrency,
    }
    assert "HorizontalPodAutoscaler" not in chart
    assert "replicas" not in chart["Deployment"]["worker"]["spec"]
    assert "evalstore-queues" not in repr(chart["Deployment"])


def test_a_split_worker_is_scaled_on_its_own_queue_and_concurrency():
    split = {"enabled": True, "trials": {"settings": {"EVAL_WORKER_TRIAL_CONCURRENCY": 64}}}
    shared = {"EVAL_WORKER_CONCURRENCY": "2", "EVAL_WORKER_TRIAL_CONCURRENCY": 1000}

    scaled = render(**WITH_CRDS, splitWorker=split, settings=shared)["ScaledObject"]

    assert {name: targets_of(each) for name, each in scaled.items()} == {
        "worker-generation": {DraftBatch.queue: 1.5},
        "worker-trials": {RunSlot.queue: 48},
    }


def test_the_route_passes_the_same_paths_as_the_ingress():
    chart = render(EVERYTHING, httpRoute=WITH_CRDS["httpRoute"])
    (of_ingress,), (of_route,) = (chart[kind]["api"]["spec"]["rules"] for kind in ("Ingress", "HTTPRoute"))

    assert {match["path"]["value"]: match["path"]["type"] == "PathPrefix" for match in of_route["matches"]} == {
        entry["path"]: entry["pathType"] == "Prefix" for entry in of_ingress["http"]["paths"]
    }


def test_the_chart_names_the_newest_migration():
    newest = max(path.name for path in (ROOT / "services/evalstore_api/migrations").glob("*.sql"))
    named = yaml.safe_load((CHART / "Chart.yaml").read_text())["annotations"]["evalstore/migration"]

    assert newest.startswith(f"{named}_"), "Change evalstore/migration in deploy/helm/Chart.yaml."


def test_a_pod_is_not_killed_before_it_has_drained():
    api = render(api={"drainSeconds": 300})["Deployment"]["api"]
    pause = container_of(api)["lifecycle"]["preStop"]["sleep"]["seconds"]

    assert environment_of(api, ANY_SECRETS)["EVAL_DRAIN_TIMEOUT"] == "300"
    assert pod_of(api)["terminationGracePeriodSeconds"] >= pause + 300 + 10


def test_a_setting_arrives_as_it_was_written():
    written = {"BYTES": 5000000000, "SECONDS": 0.5, "OFF": False, "TEXT": 'a: "b"\n$(EVAL_HOST) $$ {{ c }} é'}
    chart = render(settings={"OFF": True, "SHARED": "007"}, api={"settings": written})

    expected = {"BYTES": "5000000000", "SECONDS": "0.5", "OFF": "false", "TEXT": written["TEXT"], "SHARED": "007"}
    assert expected.items() <= environment_of(chart["Deployment"]["api"], ANY_SECRETS).items()
    assert environment_of(chart["Deployment"]["worker"], ANY_SECRETS)["OFF"] == "true"


def test_only_the_api_takes_connections_and_nothing_reaches_cloud_metadata(defaults):
    policies = {name: policy["spec"] for name, policy in defaults["NetworkPolicy"].items()}

    assert {name: policy.get("ingress") for name, policy in policies.items()} == {
        "api": [{"ports": [{"port": 3000}]}],
        "artifacts": None,
        "worker": None,
    }
    for policy in policies.values():
        dns, elsewhere = policy["egress"]
        assert policy["policyTypes"] == ["Ingress", "Egress"]
        assert {port["port"] for port in dns["ports"]} == {53}
        assert {"ipBlock": {"cidr": "0.0.0.0/0", "except": ["169.254.0.0/16"]}} in elsewhere["to"]


def test_listed_peers_and_rules_replace_the_open_ones(everything):
    given, policies = EVERYTHING["networkPolicy"], everything["NetworkPolicy"]

    assert [rule["from"] for rule in policies["api"]["spec"]["ingress"]] == [given["apiFrom"] + given["metricsFrom"]]
    assert [rule["from"] for rule in policies["worker-trials"]["spec"]["ingress"]] == [given["metricsFrom"]]
    assert policies["api"]["spec"]["egress"][1:] == given["egress"]["api"]


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"replicaCount": 2}, "replicaCount"),
        ({"api": {"replica": 2}}, "replica"),
        ({"splitWorker": {"trials": {"autoscaling": {"max": 2}}}}, "/splitWorker/trials/autoscaling"),
        ({"image": {"repository": ""}}, "/image/repository"),
        ({"s3": {"bucket": ""}}, "/s3/bucket"),
        ({"s3": {"endpointUrl": "s3.example.com"}}, "/s3/endpointUrl"),
        ({"s3": {"meshBucket": "evalstore-data"}}, "s3.meshBucket must not be s3.bucket"),
        ({"secrets": {"database": {"name": "postgresql://user:password@host"}}}, "/secrets/database/name"),
        ({"podSecurityContext": {"runAsUser": 0}}, "/podSecurityContext/runAsUser"),
        ({"worker": {"replicas": "two"}}, "/worker/replicas"),
        ({"settings": {"EVAL_DRAIN_TIMEOUT": 600}}, "Use the process's drainSeconds"),
        ({"api": {"autoscaling": {"enabled": True, "minReplicas": 9}}}, "minReplicas of api is above"),
        ({"ingress": {"enabled": True, "tls": {"enabled": False}}}, "/ingress/host"),
        ({"ingress": {"enabled": True, "host": "example.com"}}, "/ingress/tls/secretName"),
        ({"httpRoute": {"enabled": True, "host": "example.com"}}, "/httpRoute/parentRefs"),
        ({"worker": WITH_CRDS["worker"]}, "needs secrets.amqpManagement"),
        (WITH_CRDS | {"api": WITH_CRDS["worker"]}, "queuePercent of api is only for a worker"),
        (merged(WITH_CRDS, {"worker": {"autoscaling": {"metrics": [{}]}}}), "in place of autoscaling.metrics"),
        (WITH_CRDS | {"settings": {"EVAL_WORKER_CONCURRENCY": {"secret": "a", "key": "b"}}}, "as a number"),
        ({"networkPolicy": {"apiFrom": [{"namespace": "a"}]}}, "/networkPolicy/apiFrom/0"),
        ({"settings": {"EVAL_LOG_LEVEL": ["INFO"]}}, "/settings/EVAL_LOG_LEVEL"),
        ({"settings": {"eval_admin_token": "a"}}, "eval_admin_token"),
        ({"api": {"settings": {"EVAL_ADMIN_TOKEN": "a"}}}, "Use secrets.adminToken"),
        ({"settings": {"EVAL_AGENT_KEY_A": "a"}}, "Use secrets.agentKeys"),
        ({"settings": {"AWS_SESSION_TOKEN": "a"}}, "Give it under artifacts.settings"),
        ({"worker": {"settings": {"PGPASSWORD": "a"}}}, "Give it under api.settings"),
        ({"settings": {"EVAL_OIDC_CLIENT_SECRET": "a"}}, "Give it under api.settings"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_value_is_refused_by_name(values, named):
    assert named in complaint_of(template(**values))
