"""The Python package installs without a compiler, and is in step with the rest of poold."""

import os
import shutil
import subprocess
import sys
from importlib.metadata import distributions
from typing import get_args

import poold
import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from poold import _schema, _types

OFFLINE = ["--no-build-isolation", "--no-deps", "--no-index", "--no-cache-dir", "--quiet"]


def run(*command, cwd, **variables):
    env = os.environ | {"PYTHONPATH": "", "CC": "false", "CXX": "false"} | variables
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_installs_and_runs_outside_the_checkout(root, server, tmp_path, route):
    source, site = tmp_path / "source", tmp_path / "site"
    leftovers = shutil.ignore_patterns("build", "*.egg-info", "__pycache__")
    shutil.copytree(root / "client/python", source / "client/python", ignore=leftovers)
    pip = [sys.executable, "-m", "pip", "--disable-pip-version-check"]
    if route == "wheel":
        run(*pip, "wheel", *OFFLINE, source / "client/python", cwd=tmp_path)
        (package,) = tmp_path.glob("poold-*-py3-none-any.whl")
    else:
        git = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost"]
        for words in "init", "add .", "commit --no-gpg-sign --no-verify -m test":
            run(*git, *words.split(), cwd=source)
        package = f"git+{source.as_uri()}#subdirectory=client/python"
    run(*pip, "install", *OFFLINE, "--target", site, package, cwd=tmp_path)
    shutil.rmtree(source)

    example = shutil.copy(root / "client/examples/quickstart.py", tmp_path)
    printed = run(sys.executable, example, server.address, cwd=tmp_path, PYTHONPATH=str(site))
    assert printed == "6 8 14 16\n"
    assert (site / "poold/py.typed").exists()
    (installed,) = distributions(path=[str(site)])
    with poold.Client(server.address) as client:
        assert installed.version == client.server_info().version


def test_the_descriptor_is_that_of_the_proto(root, tmp_path):
    command = "protoc -I proto --descriptor_set_out={} poold/v1/pooling.proto"
    shipped = "client/python/poold/pooling.binpb"
    run(*(word.format(tmp_path / "fresh") for word in command.split()), cwd=root)
    fresh = FileDescriptorSet.FromString((tmp_path / "fresh").read_bytes())
    in_step = fresh == FileDescriptorSet.FromString((root / shipped).read_bytes())
    assert in_step, f"run: {command.format(shipped)}"


def test_the_annotations_are_those_of_the_proto():
    for enum in "Operation", "Layout", "AutoPad", "IndexConvention":
        assert set(get_args(getattr(_types, enum))) == set(_schema._words(enum))

    def fields(*messages):
        return {name for m in messages for name in _schema.message(m).DESCRIPTOR.fields_by_name}

    assert set(poold.Spec.__dataclass_fields__) ^ fields("PoolSpec", "Window") == {"pads", "window"}
    assert set(poold.ServerInfo._fields) == fields("GetServerInfoResponse")
    assert set(poold.InferredShape._fields) == fields("InferShapeResponse")


def test_coexists_with_generated_stubs(root, tmp_path):
    run("protoc", "-Iproto/poold/v1", f"--python_out={tmp_path}", "pooling.proto", cwd=root)
    package = str(root / "client/python")
    run(sys.executable, "-c", "import pooling_pb2, poold", cwd=tmp_path, PYTHONPATH=package)
