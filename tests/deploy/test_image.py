"""The image's file tree, and the chart's pods run in it."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import yaml
from node import dockerfile
from tools import CHART, DEPLOY, EVERY_OPTION, only, pod_spec, run

SHORT_LOAD = "--shape=1,8,32,32 --layout=NCHW --kernel=2 --warmup=0s --duration=200ms".split()


def start_servers_pod(node, objects, wait_until):
    server = node.start(pod_spec(only(objects, "Deployment")), "poold")
    wait_until(lambda: server.passes("readinessProbe"), "the readiness probe")
    assert server.passes("livenessProbe")
    return server


def mapped_libraries(pid):
    """The libraries of a process, without their versions."""
    return set(re.findall(r"/([^/\s]+)\.so\S*$", Path(f"/proc/{pid}/maps").read_text(), re.M))


def test_build_context_is_enough_to_configure(tmp_path):
    context = tmp_path / "context"
    for path in re.findall(r"^!(.*)$", (DEPLOY.parent / ".dockerignore").read_text(), re.M):
        (context / path).parent.mkdir(parents=True, exist_ok=True)
        (context / path).symlink_to(DEPLOY.parent / path)
    run("cmake", "-S", context, "-B", tmp_path / "build", "-GNinja", "-DPOOLD_BUILD_TESTS=OFF")


def test_tree_holds_two_stripped_programs_and_nothing_writable(tree):
    files = [path for path in tree.rglob("*") if path.is_file()]
    assert {str(path.relative_to(tree)) for path in files if ".so" not in path.name} == {
        "usr/bin/poold",
        "usr/bin/poolctl",
        "etc/group",
        "etc/passwd",
        "etc/nsswitch.conf",
        "etc/ssl/certs/ca-certificates.crt",
    }
    assert [path for path in tree.rglob("*") if path.stat().st_mode & 0o6022] == []
    binaries = [path for path in files if "etc" not in path.relative_to(tree).parts]
    assert ".symtab" not in run("readelf", "--sections", *binaries).stdout
    assert f":{dockerfile('USER')}:" in (tree / "etc/passwd").read_text()


def test_assemble_overwrites_nothing_and_names_what_is_missing(bin_dir, tmp_path):
    for source, root, cause in [
        (bin_dir, tmp_path, "already exists"),
        (tmp_path, tmp_path / "root", "has no poold"),
    ]:
        refused = run(DEPLOY / "image", "assemble", source, root, check=False)
        assert (refused.returncode, list(tmp_path.iterdir())) == (1, [])
        assert cause in refused.stderr


def test_default_pod_pools_as_its_user_and_drains_in_its_grace_period(
    node, render, wait_until, start_server, bin_dir, tmp_path
):
    def pool(address):
        sample, result = DEPLOY.parent / "client/examples/sample.npy", tmp_path / "y.npy"
        flags = ["--layout=NCHW", "--kernel=2", "--strides=2", "--server", address]
        run(bin_dir / "poolctl", "pool", sample, "-o", result, *flags)
        return result.read_bytes()

    objects, outside = render(), start_server()
    expected = pool(outside.address)
    server = start_servers_pod(node, objects, wait_until)
    address, pid = f"127.0.0.1:{node.ports[50051]}", server.process.pid
    assert pool(address) == expected
    user = re.search(r"Uid:\s+(\d+).*\nGid:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    assert ":".join(user.groups()) == dockerfile("USER")
    # A library opened at run time could be missing without any error.
    assert mapped_libraries(pid) == mapped_libraries(outside.pid)

    server.process.terminate()
    wait_until(lambda: not server.passes("readinessProbe"), "readiness to end")
    assert server.passes("livenessProbe")
    assert pool(address) == expected
    grace = pod_spec(only(objects, "Deployment"))["terminationGracePeriodSeconds"]
    assert server.process.wait(timeout=grace) == 0
    assert [json.loads(line) for line in server.log().splitlines()]


def test_threads_and_budget_follow_the_limits(node, render, wait_until, bin_dir):
    start_servers_pod(node, render("--set=resources.limits.memory=256Mi"), wait_until)
    asked = run(bin_dir / "poolctl", "info", "--json", f"--server=127.0.0.1:{node.ports[50051]}")
    info = json.loads(asked.stdout)
    assert (info["threads"], info["memory_budget_bytes"]) == (1, 128 << 20)


@pytest.mark.parametrize(
    "values",
    [["--set=tls.secretName=server-tls,loadTest.enabled=true"], ["-f", EVERY_OPTION]],
    ids=["TLS", "every option"],
)
def test_probes_and_clients_work_with_tls(node, render, wait_until, values):
    objects = render(*values, "--set-json", f"loadTest.args={json.dumps(SHORT_LOAD)}")
    start_servers_pod(node, objects, wait_until)
    for kind in ("Pod", "Job"):
        node.start(pod_spec(only(objects, kind)), "poolctl").output()


def test_mutual_tls_turns_away_a_caller_without_a_certificate(node, render, wait_until):
    start_servers_pod(node, render("-f", EVERY_OPTION), wait_until)
    anonymous = pod_spec(only(render("--set=tls.secretName=server-tls"), "Pod"))
    anonymous["containers"][0]["args"].append("--timeout=1s")
    assert node.start(anonymous, "poolctl").process.wait(timeout=60) == 1


def test_default_load_test_runs(node, render, wait_until):
    objects = render("--set=loadTest.enabled=true")
    start_servers_pod(node, objects, wait_until)
    job = json.dumps(pod_spec(only(objects, "Job"))).replace("duration=60s", "duration=200ms")
    node.start(json.loads(job), "poolctl").output()


def test_helm_test_passes_on_the_pods_that_the_api_server_holds(node, cluster, wait_until):
    cluster.add_restricted_namespace("ml")
    cluster.helm("install", "poold", CHART, "-n", "ml")
    start_servers_pod(node, cluster.get("ml", "deployments"), wait_until)
    with ThreadPoolExecutor() as threads:
        tested = threads.submit(cluster.helm, "test", "poold", "-n", "ml", "--timeout=60s")
        (pod,) = wait_until(lambda: cluster.get("ml", "pods"), "the test's pod")
        node.start(pod["spec"], "poolctl").output()
        patch = ["--subresource=status", '--patch={"status": {"phase": "Succeeded"}}']
        cluster.kubectl("patch", "pod", pod["metadata"]["name"], "-n", "ml", *patch)
        assert re.search(r"Phase:\s+Succeeded", tested.result().stdout)
        assert tested.result().stderr == ""


def test_sidecar_example_pools_through_shared_memory(node, wait_until):
    pod = yaml.safe_load((DEPLOY / "examples/sidecar.yaml").read_text())["spec"]
    sidecar = node.start(pod, "poold")
    wait_until(lambda: sidecar.passes("startupProbe"), "the start-up probe")
    assert "shared memory" in node.start(pod, "app").output()
