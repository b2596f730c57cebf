"""Fixtures for the deployment tests: the rendered chart, an API server, the image and a node."""

import os
import shutil
from contextlib import ExitStack

import pytest
import yaml
from cluster import Cluster, running_cluster
from node import Node, cluster_dns
from tools import CHART, DEPLOY, run

TREE_SIZE = pytest.StashKey[str]()


@pytest.fixture(scope="session")
def helm(tmp_path_factory):
    """Helm with no cluster."""
    return Cluster(tmp_path_factory.mktemp("helm")).helm


@pytest.fixture(scope="session")
def render(helm):
    """render(*flags) returns the objects of the release `poold` in the namespace `ml`."""

    def rendered(*flags, release="poold"):
        text = helm("template", release, CHART, "--namespace=ml", *flags).stdout
        return [manifest for manifest in yaml.safe_load_all(text) if manifest]

    return rendered


@pytest.fixture(scope="session")
def cluster(tmp_path_factory, wait_until):
    with running_cluster(tmp_path_factory.mktemp("cluster"), wait_until) as running:
        yield running


@pytest.fixture(scope="session")
def tree(bin_dir, tmp_path_factory, request):
    """The image's files."""
    root = tmp_path_factory.mktemp("image") / "root"
    request.config.stash[TREE_SIZE] = run(DEPLOY / "image", "assemble", bin_dir, root).stdout
    yield root
    shutil.rmtree(root)


def pytest_terminal_summary(terminalreporter, config):
    terminalreporter.write(config.stash.get(TREE_SIZE, ""))


@pytest.fixture(scope="session")
def tls_secrets(tmp_path_factory):
    """Two Secrets as cert-manager would issue them, from one authority."""

    def issue(name, *flags):
        secret = tmp_path_factory.mktemp(name)
        request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1"
        files = ["-keyout", secret / "tls.key", "-out", secret / "tls.crt"]
        run(*request.split(), "-subj", f"/CN={name}", *files, *flags)
        return secret

    ca = issue("authority")
    signed = ["-CA", ca / "tls.crt", "-CAkey", ca / "tls.key"]
    signed += ["-addext", "basicConstraints=CA:FALSE"]
    secrets = {
        "server-tls": issue("server", *signed, "-addext", "subjectAltName=DNS:poold.ml.svc"),
        "client-tls": issue("client", *signed),
    }
    for secret in secrets.values():
        shutil.copy(ca / "tls.crt", secret / "ca.crt")
    return secrets


@pytest.fixture
def node(tree, tmp_path, tls_secrets):
    if os.geteuid() != 0:
        pytest.skip("needs root, for chroot")
    with ExitStack() as stack:
        names = {f"{service}.ml.svc.cluster.local" for service in ("poold", "poold-headless")}
        try:
            stack.enter_context(cluster_dns(names))
        except OSError as error:
            pytest.skip(f"needs 127.0.0.1:53 for its own DNS server ({error.strerror})")
        stack.callback(shutil.rmtree, tmp_path)
        yield Node(tree, tmp_path, tls_secrets, stack)
