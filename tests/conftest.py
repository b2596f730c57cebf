"""Fixtures for the pytest suites: a real poold on loopback, from the directory $POOLD_BIN_DIR."""

import os
import re
import signal
import subprocess
import time
import urllib.request
from pathlib import Path

import pytest


def _wait_until(condition, what="the condition", timeout=30):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.005)
    return result


class Server:
    """A running poold. `address`, `metrics_address` and `health_address` hold its real ports."""

    DEFAULTS = {"--listen": "127.0.0.1:0", "--metrics-listen": "127.0.0.1:0", "--drain-delay": "0s"}

    def __init__(self, program, flags, log_file, env=None):
        command = [program, *map(str, flags)]
        given = {word.split("=")[0] for word in command[1:]}
        for flag, value in self.DEFAULTS.items():
            if flag not in given:
                command += [flag, value]
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("POOLD_")}
        self._log_file = log_file
        self._ended = False
        with log_file.open("wb") as log:
            self.process = subprocess.Popen(command, stderr=log, env=inherited | (env or {}))
        self.pid = self.process.pid
        try:
            ready = _wait_until(self._ready_line, "poold to start")
        except BaseException:
            self.kill()
            raise
        self.address, self.metrics_address, self.health_address = ready.groups()

    def _ready_line(self):
        assert self.process.poll() is None, f"poold exited at start-up:\n{self.log()}"
        return re.search(r"serving listen=(\S+) metrics=(\S+) health=(\S+) ", self.log())

    def log(self):
        return self._log_file.read_text(errors="replace")

    def metrics_text(self):
        no_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with no_proxy.open(f"http://{self.metrics_address}/metrics", timeout=10) as reply:
            return reply.read().decode()

    def metric(self, name, **labels):
        """The sum over the series of `name` that have these labels; 0 if there are none."""
        series = re.findall(rf"^{name}(\{{.*\}})? (\S+)$", self.metrics_text(), re.MULTILINE)
        wanted = {(key, str(value)) for key, value in labels.items()}
        return sum(
            float(value)
            for text, value in series
            if wanted <= set(re.findall(r'(\w+)="([^"]*)"', text))
        )

    def peak_rss_bytes(self):
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s+(\d+) kB", status)[1]) * 1024

    def kill(self):
        """Ends the server as a crash would."""
        self._ended = True
        self.process.kill()
        self.process.wait()

    def stop(self):
        """Ends the server with SIGTERM and checks that it exits cleanly."""
        if self._ended:
            return
        self.process.send_signal(signal.SIGCONT)
        self.process.terminate()
        try:
            status = self.process.wait(timeout=60)
        finally:
            self.kill()
        assert status == 0, f"poold exited with {status}:\n{self.log()}"


@pytest.fixture(scope="session")
def wait_until():
    """wait_until(condition, what, timeout) polls until `condition()` is true and returns it."""
    return _wait_until


@pytest.fixture(scope="session")
def bin_dir():
    return Path(os.environ.get("POOLD_BIN_DIR", Path(__file__).parents[1] / "build/bin")).resolve()


@pytest.fixture(scope="session")
def server(bin_dir, tmp_path_factory):
    """A server with default settings that all tests share."""
    shared = Server(bin_dir / "poold", [], tmp_path_factory.mktemp("poold") / "log")
    yield shared
    shared.stop()


@pytest.fixture
def start_server(bin_dir, tmp_path_factory, request):
    """start_server(*flags, env=, program=) returns a Server that is stopped when the test ends."""

    def start(*flags, env=None, program=bin_dir / "poold"):
        started = Server(program, flags, tmp_path_factory.mktemp("poold") / "log", env)
        request.addfinalizer(started.stop)
        return started

    return start
