"""The chart and the sidecar example against a real API server that enforces Pod Security."""

import shutil

import pytest
from tools import CHART, DEPLOY, EVERY_OPTION

KINDS = "deploy,svc,pdb,netpol,hpa,job,cm,servicemonitors,prometheusrules"
DEFAULT_KINDS = ["Deployment", "Service", "Service", "PodDisruptionBudget", "NetworkPolicy"]
OPTIONS = ["HorizontalPodAutoscaler", "Job", "ConfigMap", "ServiceMonitor", "PrometheusRule"]
DEFAULTS = ([], DEFAULT_KINDS)
EVERYTHING = (["-f", EVERY_OPTION], DEFAULT_KINDS + OPTIONS)
LONGEST_NAME = "a.b" + "c" * 50


@pytest.mark.parametrize(
    ("namespace", "release", "revisions"),
    [
        ("plain", "poold", [DEFAULTS, EVERYTHING]),
        ("123", LONGEST_NAME, [EVERYTHING, EVERYTHING, DEFAULTS]),
    ],
    ids=["defaults first", "every option first"],
)
def test_install_upgrade_and_uninstall(cluster, namespace, release, revisions):
    def installed():
        found = cluster.get(namespace, KINDS, f"--selector=app.kubernetes.io/instance={release}")
        return [item["kind"] for item in found]

    cluster.add_restricted_namespace(namespace)
    verb = ["install"]
    for flags, kinds in revisions:
        assert cluster.helm(*verb, release, CHART, "-n", namespace, *flags).stderr == ""
        assert installed() == kinds
        verb = ["upgrade", "--reset-values"]
    assert cluster.helm("uninstall", release, "-n", namespace).stderr == ""
    assert installed() == []


def test_a_pod_security_violation_would_show(cluster, tmp_path):
    helpers = shutil.copytree(CHART, tmp_path / "chart") / "templates/_helpers.tpl"
    helpers.write_text(helpers.read_text().replace("drop: [ALL]", "drop: []"))
    cluster.add_restricted_namespace("control")
    installed = cluster.helm("install", "poold", tmp_path / "chart", "-n", "control")
    assert "would violate PodSecurity" in installed.stderr


def test_sidecar_example_is_admitted(cluster):
    cluster.add_restricted_namespace("sidecar")
    applied = cluster.kubectl("apply", "-n", "sidecar", "-f", DEPLOY / "examples/sidecar.yaml")
    assert (applied.stdout, applied.stderr) == ("pod/poold-sidecar created\n", "")
