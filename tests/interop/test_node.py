"""The Node.js example. `run` installs its packages and sets NODE_PATH."""

import subprocess


def node(root, address):
    command = ["node", root / "client/examples/node/quickstart.js", address]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


def test_example(root, server):
    done = node(root, server.address)
    assert (done.returncode, done.stdout) == (0, "6 8 14 16\n"), done.stderr


def test_example_reports_failure(root, tmp_path):
    done = node(root, f"unix:{tmp_path}/absent")
    assert done.returncode == 1 and "UNAVAILABLE" in done.stderr
