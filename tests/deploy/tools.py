"""Where the deployment files are, and how the tests run other programs."""

import json
import os
import shutil
import socket
import subprocess
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
DEPLOY = HERE.parents[1] / "deploy"
CHART = DEPLOY / "helm/poold"
EVERY_OPTION = HERE / "every_option.yaml"


def tool(name):
    """The path of a program that tests/deploy/run fetched. Skips the test if it could not."""
    path = shutil.which(name, path=os.environ.get("POOLD_DEPLOY_TOOLS", ""))
    return path or pytest.skip(f"needs {name}, which tests/deploy/run has not fetched")


def run(*command, check=True, env=None, stdin=None):
    """Runs a program without the caller's settings, such as a kubeconfig or a proxy."""
    done = subprocess.run(
        [str(word) for word in command],
        env={"PATH": os.environ["PATH"], **(env or {})},
        input=stdin,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert not check or done.returncode == 0, f"{command}:\n{done.stdout}{done.stderr}"
    return done


@contextmanager
def background(command, log_file, env=None):
    """A process that logs to `log_file` and is killed when the block ends."""
    with log_file.open("wb") as log:
        process = subprocess.Popen(
            [str(word) for word in command], stdout=log, stderr=log, env=env or {}
        )
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def free_ports(count):
    listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [listener.getsockname()[1] for listener in listeners]
    for listener in listeners:
        listener.close()
    return ports


def get_json(url):
    no_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with no_proxy.open(url, timeout=10) as reply:
        return json.load(reply)


def only(objects, kind, name=None):
    """The one object of this kind, and of this name if one is given."""
    (found,) = (o for o in objects if o["kind"] == kind and name in (None, o["metadata"]["name"]))
    return found


def pod_spec(workload):
    return workload["spec"].get("template", workload)["spec"]
