"""Runs poolctl in an empty directory of the test's own."""

import os
import subprocess

import numpy as np
import pytest


class Poolctl:
    """Command lines are strings split at spaces; further arguments are passed as they are."""

    def __init__(self, program, address):
        self.program = program
        self.env = os.environ | {"POOLD_SERVER": address}
        self.started = []

    def start(self, line, *more, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        command = [self.program, *line.split(), *more]
        self.started.append(subprocess.Popen(command, env=self.env, **options))
        return self.started[-1]

    def run(self, line, *more, stdin=b"", status=0, **options):
        """Returns standard output as bytes and standard error as text."""
        process = self.start(line, *more, stdin=subprocess.PIPE, **options)
        out, err = process.communicate(stdin, timeout=120)
        assert process.returncode == status, (out or b"")[:2000].decode("latin1") + err.decode()
        return out, err.decode()

    def fail(self, line, *more, status=1, **options):
        """Returns the one line of a failure, which must have left no new file."""
        before = set(os.listdir())
        _, err = self.run(line, *more, status=status, **options)
        assert err.startswith("poolctl: ") and err.count("\n") == 1, err
        assert set(os.listdir()) == before
        return err

    def pool(self, x, flags):
        np.save("x.npy", x)
        assert self.run(f"pool x.npy -o y.npy {flags}") == (b"", "")
        return np.load("y.npy")


@pytest.fixture
def poolctl(bin_dir, server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runner = Poolctl(bin_dir / "poolctl", server.address)
    yield runner
    for process in runner.started:
        process.kill()
        process.wait()
    # pytest keeps these directories, and some files are large.
    for path in tmp_path.glob("*.npy"):
        path.unlink()


@pytest.fixture
def terminal():
    """A pseudo-terminal: `terminal.device` for the child, `terminal.text()` once it has ended."""

    class Terminal:
        screen, device = os.openpty()

        def text(self):
            os.write(self.device, b"$")
            shown = b""
            while not shown.endswith(b"$"):
                shown += os.read(self.screen, 4096)
            return shown[:-1].decode()

    yield Terminal()
    os.close(Terminal.screen)
    os.close(Terminal.device)
