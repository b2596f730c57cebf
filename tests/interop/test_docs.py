"""The Python code in the docs runs."""

import re
import subprocess
import sys

import pytest


@pytest.mark.parametrize("page", ["python.md", "open-inference.md", "languages.md"])
def test_code_runs(root, start_server, tmp_path, page):
    server = start_server("--shm-socket", tmp_path / "shm")
    blocks = re.findall(r"```python\n(.*?)```", (root / "docs" / page).read_text(), re.DOTALL)
    assert blocks
    code = "".join(blocks).replace("127.0.0.1:50051", server.address)
    code = code.replace("/tmp/poold.shm", str(tmp_path / "shm"))
    subprocess.run([sys.executable, "-c", code], check=True, timeout=60)
