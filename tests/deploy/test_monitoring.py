"""The dashboard, the alerts and the compose file, with a real Prometheus scraping real servers."""

import json
import math
import re
import shutil
from pathlib import Path
from urllib.parse import urlencode

import grpc
import pytest
import yaml
from tools import CHART, DEPLOY, HERE, background, free_ports, get_json, run, tool

ALERTS = CHART / "files/alerts.yml"
RULES = yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]
DASHBOARD = json.loads((CHART / "files/dashboard.json").read_text())


class Prometheus:
    def __init__(self, port):
        self.url = f"http://127.0.0.1:{port}/api/v1"

    def get(self, path, **parameters):
        return get_json(f"{self.url}/{path}?{urlencode(parameters)}")["data"]

    def query(self, expression):
        """The labels of each series of the result that has a finite value."""
        result = self.get("query", query=expression)["result"]
        return [series["metric"] for series in result if math.isfinite(float(series["value"][1]))]


def send_bad_call(server):
    with grpc.insecure_channel(server.address, [("grpc.enable_http_proxy", 0)]) as channel:
        with pytest.raises(grpc.RpcError, match="INVALID_ARGUMENT"):
            channel.unary_unary("/poold.v1.PoolingService/Pool")(b"", timeout=10)


@pytest.fixture
def replicas(start_server, bin_dir, tmp_path):
    """Two servers under load."""
    servers = [start_server(), start_server()]
    load = "load --shape=1,16,56,56 --layout=NCHW --kernel=3 --rate=100 --duration=2m".split()
    addresses = ",".join(server.address for server in servers)
    with background([bin_dir / "poolctl", *load, "--server", addresses], tmp_path / "load.log"):
        yield servers


@pytest.fixture
def prometheus(replicas, tmp_path, wait_until):
    """The compose file's Prometheus, sped up and pointed at `replicas`."""
    config = yaml.safe_load((DEPLOY / "compose/prometheus.yml").read_text())
    config["global"] = {"scrape_interval": "250ms", "evaluation_interval": "250ms"}
    config["scrape_configs"][0]["static_configs"] = [
        {"targets": [server.metrics_address], "labels": {"namespace": "ml", "pod": f"poold-{i}"}}
        for i, server in enumerate(replicas)
    ]
    (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(config))
    shutil.copy(ALERTS, tmp_path)
    (port,) = free_ports(1)
    command = [
        tool("prometheus"),
        f"--config.file={tmp_path}/prometheus.yml",
        f"--storage.tsdb.path={tmp_path}/data",
        f"--web.listen-address=127.0.0.1:{port}",
    ]
    log = tmp_path / "prometheus.log"
    with background(command, log) as process:
        wait_until(lambda: process.poll() or "Server is ready" in log.read_text(), "Prometheus")
        assert process.poll() is None, log.read_text()
        yield Prometheus(port)


def check_dashboard(prometheus):
    (variable,) = (v for v in DASHBOARD["templating"]["list"] if v["name"] == "job")
    metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
    (job,) = prometheus.get(f"label/{label}/values", **{"match[]": metric})
    for panel in DASHBOARD["panels"]:
        for target in panel["targets"]:
            expression = target["expr"].replace("$job", job).replace("$__rate_interval", "1m")
            series = prometheus.query(expression)
            assert series, f"{panel['title']} has no data from {expression}"
            legend = re.findall(r"{{(\w+)}}", target["legendFormat"])
            assert all(set(legend) <= set(labels) for labels in series), panel["title"]
            assert "instance" not in legend or len(series) == 2, panel["title"]


def check_alerts(prometheus):
    for rule in RULES:
        prometheus.query(rule["expr"])
        # An alert on a misspelt name would run, and never fire.
        selectors = re.findall(r"\w+\{.*?\}", rule["expr"])
        assert selectors
        for selector in selectors:
            assert 'job="poold"' in selector, "the chart narrows selectors by this label"
            assert prometheus.query(re.sub(r'=~"[^"]*"', '!=""', selector)), selector
    (group,) = prometheus.get("rules")["groups"]
    assert [rule["health"] for rule in group["rules"]] == ["ok"] * len(RULES)


def check_autoscaling_metric(prometheus):
    adapter = yaml.safe_load((DEPLOY / "examples/prometheus-adapter.yaml").read_text())
    (rule,) = adapter["rules"]["custom"]
    (name,) = {labels["__name__"] for labels in prometheus.query(rule["seriesQuery"])}
    fields = {"Series": name, "LabelMatchers": 'namespace="ml"', "GroupBy": "pod"}
    query = re.sub(r"<<\.(\w+)>>", lambda field: fields[field[1]], rule["metricsQuery"])
    assert sorted(labels["pod"] for labels in prometheus.query(query)) == ["poold-0", "poold-1"]


def test_every_query_has_data_under_load(prometheus, replicas, wait_until):
    def both_have_rates():
        for server in replicas:
            send_bad_call(server)
        rates = 'rate(poold_requests_total{method="Pool", code=~"OK|INVALID_ARGUMENT"}[1m]) > 0'
        return len(prometheus.query(rates)) == 4

    wait_until(both_have_rates, "Prometheus to see good and bad calls", timeout=60)
    check_dashboard(prometheus)
    check_alerts(prometheus)
    check_autoscaling_metric(prometheus)
    for server in replicas:
        run(tool("promtool"), "check", "metrics", stdin=server.metrics_text())


def test_alerts_fire_when_they_should():
    cases = HERE / "alerts_test.yml"
    run(tool("promtool"), "test", "rules", cases)
    assert set(re.findall(r'alertname="(\w+)"', cases.read_text())) == {r["alert"] for r in RULES}


def test_compose_file_is_valid_and_publishes_on_loopback_only(tmp_path):
    command = [tool("docker-compose"), "-f", DEPLOY / "compose.yaml", "--profile=load", "config"]
    checked = run(*command, "--format=json", env={"HOME": str(tmp_path)})
    assert checked.stderr == ""
    services = json.loads(checked.stdout)["services"].values()
    published = {(p["host_ip"], p["target"]) for s in services for p in s.get("ports", [])}
    assert published == {("127.0.0.1", port) for port in (50051, 9090, 3000)}
    mounted = {Path(volume["source"]) for s in services for volume in s.get("volumes", [])}
    assert mounted == {*(CHART / "files").iterdir(), *(DEPLOY / "compose").iterdir()}
