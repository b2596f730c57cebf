"""What the chart renders, and the values that it refuses."""

import json

import pytest
import yaml
from tools import CHART, DEPLOY, EVERY_OPTION, only, pod_spec, run


@pytest.fixture(scope="module")
def defaults(render):
    return render()


@pytest.fixture(scope="module")
def everything(render):
    return render("-f", EVERY_OPTION)


def selects(selector, workload):
    labels = workload["spec"].get("template", workload)["metadata"]["labels"]
    return selector.items() <= labels.items()


def test_lint(helm):
    helm("lint", "--strict", CHART)
    helm("lint", "--strict", CHART, "-f", EVERY_OPTION)


def test_default_image_has_the_version_of_the_programs(defaults, bin_dir):
    version = run(bin_dir / "poold", "--version").stdout.split()[1]
    assert pod_spec(only(defaults, "Deployment"))["containers"][0]["image"] == f"poold:{version}"
    assert f"image: poold:{version}\n" in (DEPLOY / "examples/sidecar.yaml").read_text()


def test_selectors_pick_this_releases_servers_only(everything, render):
    selectors = [
        only(everything, "Service", "poold")["spec"]["selector"],
        only(everything, "Service", "poold-headless")["spec"]["selector"],
        only(everything, "PodDisruptionBudget")["spec"]["selector"]["matchLabels"],
        only(everything, "NetworkPolicy")["spec"]["podSelector"]["matchLabels"],
    ]
    neighbour = only(render(release="other"), "Deployment")
    for selector in selectors:
        assert selects(selector, only(everything, "Deployment"))
        for other in (only(everything, "Job"), only(everything, "Pod"), neighbour):
            assert not selects(selector, other)


def test_pods_get_no_service_variables_and_a_read_only_root(everything):
    for kind in ("Deployment", "Job", "Pod"):
        pod = pod_spec(only(everything, kind))
        assert pod["enableServiceLinks"] is False
        assert pod["containers"][0]["securityContext"]["readOnlyRootFilesystem"] is True


@pytest.mark.parametrize(("ipv6", "host"), [("false", "0.0.0.0"), ("true", "[::]")])
def test_every_port_is_open_on_all_interfaces(render, ipv6, host):
    objects = render(f"--set=tls.secretName=server-tls,ipv6={ipv6}")
    (server,) = pod_spec(only(objects, "Deployment"))["containers"]
    listening = {word.split("=")[1] for word in server["args"] if "listen=" in word}
    assert listening == {f"{host}:{port['containerPort']}" for port in server["ports"]}
    targets = only(objects, "Service", "poold-headless")["spec"]["ports"]
    assert {(port["targetPort"], port["port"]) for port in targets} < {
        (port["name"], port["containerPort"]) for port in server["ports"]
    }


def test_grace_period_outlasts_the_drain(everything):
    pod = pod_spec(only(everything, "Deployment"))
    assert {"--drain-delay=2s", "--drain-timeout=100s"} < set(pod["containers"][0]["args"])
    assert pod["terminationGracePeriodSeconds"] == 107


def test_network_policy_admits_the_named_namespaces_only(defaults, everything):
    def admitted(objects):
        return {
            port["port"]: [
                "own"
                if peer == {"podSelector": {}}
                else peer["namespaceSelector"]["matchLabels"]["kubernetes.io/metadata.name"]
                for peer in rule["from"]
            ]
            for rule in only(objects, "NetworkPolicy")["spec"]["ingress"]
            for port in rule["ports"]
        }

    assert admitted(defaults) == {"grpc": ["own"], "metrics": ["own", "monitoring"]}
    assert admitted(everything) == {
        "grpc": ["own", "vision", "2024"],
        "metrics": ["own", "observability"],
    }


def test_autoscaler_owns_the_replica_count(defaults, everything):
    assert only(defaults, "Deployment")["spec"]["replicas"] == 2
    assert "replicas" not in only(everything, "Deployment")["spec"]
    cpu, queue = only(everything, "HorizontalPodAutoscaler")["spec"]["metrics"]
    assert cpu["resource"]["target"]["averageUtilization"] == 70
    assert queue["pods"]["target"]["averageValue"] == "5m"
    adapter = yaml.safe_load((DEPLOY / "examples/prometheus-adapter.yaml").read_text())
    assert queue["pods"]["metric"]["name"] == adapter["rules"]["custom"][0]["name"]["as"]


def test_each_replica_is_scraped_once_under_the_job_that_the_alerts_select(everything):
    monitor = only(everything, "ServiceMonitor")["spec"]
    (endpoint,) = monitor["endpoints"]
    scraped = [
        service["metadata"]["name"]
        for service in everything
        if service["kind"] == "Service" and selects(monitor["selector"]["matchLabels"], service)
        if endpoint["port"] in [port["name"] for port in service["spec"]["ports"]]
    ]
    assert scraped == ["poold-headless"]
    (job,) = (r["replacement"] for r in endpoint["relabelings"] if r["targetLabel"] == "job")
    assert job == "ml/poold"
    alerts = (CHART / "files/alerts.yml").read_text().replace('job="poold"', 'job="ml/poold"')
    assert only(everything, "PrometheusRule")["spec"] == yaml.safe_load(alerts)


def test_dashboard_arrives_unchanged(everything):
    dashboard = json.loads((CHART / "files/dashboard.json").read_text())
    assert json.loads(only(everything, "ConfigMap")["data"]["poold.json"]) == dashboard


def test_users_text_stays_text(everything, render):
    metadata = only(everything, "Deployment")["spec"]["template"]["metadata"]
    assert metadata["annotations"] == {"example.com/note": "a: b # {{ c }}"}
    assert metadata["labels"]["team"] == "007"
    pod = pod_spec(only(render("--set-json", r'extraArgs=["a: \"b\"\n- #c"]'), "Deployment"))
    assert pod["containers"][0]["args"][-1] == 'a: "b"\n- #c'


def test_clients_mount_no_private_key_that_they_do_not_need(render):
    (volume,) = pod_spec(only(render("--set=tls.secretName=server-tls"), "Pod"))["volumes"]
    assert [item["key"] for item in volume["secret"]["items"]] == ["ca.crt"]
    public = render("--set=tls.secretName=server-tls,tls.client.publicRoots=true")
    assert "volumes" not in pod_spec(only(public, "Pod"))


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("replicaCount=3", "replicaCount"),
        ("tls.enabled=true", "enabled"),
        ("tls.mutual=true", "name the server's Secret in tls.secretName"),
        ("image.repository=registry.example.com/poold:1", "/image/repository"),
        ("resources.limits.memory=null", "memory"),
        ("resources.limits.memory=512m", "/resources/limits/memory"),
        ("drain.delaySeconds=5s", "/drain/delaySeconds"),
        ("autoscaling.enabled=true,autoscaling.cpuPercent=0", "has no target"),
        ("autoscaling.enabled=true,autoscaling.minReplicas=11", "raise autoscaling.maxReplicas"),
    ],
)
def test_bad_values_are_refused_with_the_cause(helm, setting, cause):
    refused = helm("template", CHART, "--set", setting, check=False)
    assert refused.returncode != 0
    assert cause in refused.stderr
