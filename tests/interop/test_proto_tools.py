"""grpcurl works through reflection alone, and buf accepts the API."""

import json
import subprocess

import pytest


def output(*command):
    return subprocess.check_output(command, text=True, timeout=60)


def test_grpcurl_example(root, server):
    y = json.loads(output(root / "client/examples/grpcurl.sh", server.address))["y"]
    assert (y["shape"], y["values"]) == (["1", "1", "2", "2"], [6, 8, 14, 16])


def test_grpcurl_lists_and_describes_the_services(server):
    services = output("grpcurl", "-plaintext", server.address, "list").split()
    for name in (
        "poold.v1.PoolingService",
        "inference.GRPCInferenceService",
        "grpc.health.v1.Health",
    ):
        assert name in services
        assert "rpc " in output("grpcurl", "-plaintext", server.address, "describe", name)


@pytest.mark.parametrize("service", ["", "poold.v1.PoolingService"])
def test_grpcurl_checks_health(server, service):
    command = "grpcurl", "-plaintext", "-d", json.dumps({"service": service}), server.address
    assert json.loads(output(*command, "grpc.health.v1.Health/Check")) == {"status": "SERVING"}


def test_buf_lint(root):
    assert output("buf", "lint", root / "proto") == ""
