"""A real Kubernetes API server on loopback. It has no controllers and no nodes."""

import json
import secrets
from contextlib import contextmanager

import yaml
from tools import background, free_ports, run, tool


class Cluster:
    """Runs kubectl and helm with the settings in `home`. Without a server, helm still renders."""

    def __init__(self, home):
        self.env = {"HOME": str(home), "KUBECONFIG": str(home / "kubeconfig")}

    def kubectl(self, *words, **options):
        return run(tool("kubectl"), *words, env=self.env, **options)

    def helm(self, *words, **options):
        return run(tool("helm"), *words, env=self.env, **options)

    def create(self, kind, name, version="v1", labels=None, **fields):
        metadata = {"name": name, "labels": labels}
        manifest = {"apiVersion": version, "kind": kind, "metadata": metadata, **fields}
        self.kubectl("create", "-f", "-", stdin=json.dumps(manifest))

    def get(self, namespace, kinds, *words):
        listed = self.kubectl("get", kinds, "-n", namespace, "-o", "json", *words)
        return json.loads(listed.stdout)["items"]

    def add_restricted_namespace(self, name):
        labels = {f"pod-security.kubernetes.io/{m}": "restricted" for m in ("enforce", "warn")}
        self.create("Namespace", name, labels=labels)
        self.kubectl("create", "serviceaccount", "default", "-n", name)

    def define_monitoring_kind(self, kind):
        plural = kind.lower() + "s"
        schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        version = {"name": "v1", "served": True, "storage": True}
        spec = {
            "group": "monitoring.coreos.com",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [version | {"schema": {"openAPIV3Schema": schema}}],
        }
        name = f"{plural}.monitoring.coreos.com"
        self.create("CustomResourceDefinition", name, "apiextensions.k8s.io/v1", spec=spec)
        self.kubectl("wait", "--for=condition=Established", f"crd/{name}")


@contextmanager
def running_cluster(home, wait_until):
    etcd_port, peer_port, api_port = free_ports(3)
    etcd_url, peer_url = f"http://127.0.0.1:{etcd_port}", f"http://127.0.0.1:{peer_port}"
    token = secrets.token_hex(16)
    (home / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
    run("openssl", "genrsa", "-out", home / "accounts.key", "2048")
    server = {
        "server": f"https://127.0.0.1:{api_port}",
        "certificate-authority": str(home / "apiserver.crt"),
    }
    kubeconfig = {
        "clusters": [{"name": "test", "cluster": server}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    (home / "kubeconfig").touch(mode=0o600)
    (home / "kubeconfig").write_text(yaml.safe_dump(kubeconfig))
    etcd = [
        tool("etcd"),
        f"--data-dir={home}/etcd",
        f"--listen-client-urls={etcd_url}",
        f"--advertise-client-urls={etcd_url}",
        f"--listen-peer-urls={peer_url}",
        f"--initial-advertise-peer-urls={peer_url}",
        f"--initial-cluster=default={peer_url}",
    ]
    api = [
        tool("kube-apiserver"),
        f"--etcd-servers={etcd_url}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        f"--secure-port={api_port}",
        "--endpoint-reconciler-type=none",
        "--service-cluster-ip-range=10.96.0.0/24",
        f"--cert-dir={home}",
        f"--token-auth-file={home}/tokens.csv",
        "--service-account-issuer=poold-test",
        f"--service-account-key-file={home}/accounts.key",
        f"--service-account-signing-key-file={home}/accounts.key",
    ]
    cluster = Cluster(home)
    with background(etcd, home / "etcd.log") as store, background(api, home / "api.log") as front:

        def ready():
            assert store.poll() is None, (home / "etcd.log").read_text()
            assert front.poll() is None, (home / "api.log").read_text()
            return cluster.kubectl("get", "--raw=/readyz", check=False).returncode == 0

        wait_until(ready, "the API server", timeout=120)
        for kind in ("ServiceMonitor", "PrometheusRule"):
            cluster.define_monitoring_kind(kind)
        yield cluster
