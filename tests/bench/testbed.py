"""poold and the baseline servers on loopback, and `poolctl load` to drive them."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

SHAPES = {
    "4 KB": "1,4,16,16",
    "400 KB": "1,8,112,112",
    "3.2 MB": "1,64,112,112",
    "100 MB": "32,64,112,112",
}
JOB = "--op max --dtype float32 --layout channels_first --kernel 3 --strides 2 --pads 1".split()
ROUNDS = 3
POOLD = "poold"


@dataclass(frozen=True)
class Load:
    """One run of `poolctl load`: an open loop if it has a rate, or else a closed one."""

    size: str
    server: str = POOLD
    concurrency: int = 1
    rate: float | None = None
    flags: tuple[str, ...] = ()
    # By default, a warm-up and a duration that suit the size.
    warmup: float | None = None
    duration: float | None = None
    overloads: bool = False


@dataclass
class Outcome:
    tensors_per_second: float
    p50: float
    p99: float
    errors: int


class Testbed:
    def __init__(self, bin_dir: Path, patience: float, stack: ExitStack) -> None:
        """Starts the servers, which run until `stack` closes. `patience` multiplies durations."""
        self._bin_dir, self._patience, self._stack = bin_dir, patience, stack
        self._directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="poold-")))
        self.shm_socket = str(self._directory / "shm")
        self.runs: list[tuple[Load, Outcome]] = []
        self._trials: dict[Load, dict[str, Outcome]] = {}

        flags = ["--listen=127.0.0.1:0", "--metrics-listen=off", f"--shm-socket={self.shm_socket}"]
        self._addresses = {POOLD: self._start("poold", flags, {})}
        # Whether oneDNN's own threads help depends on the load, so both are tried. Spinning ones
        # would take the cores from gRPC and from the client.
        for threads in sorted({1, len(os.sched_getaffinity(0))}):
            settings = {"OMP_NUM_THREADS": str(threads), "OMP_WAIT_POLICY": "passive"}
            for api in ("sync", "callback"):
                name = f"{api} API, oneDNN threads: {threads}"
                self._addresses[name] = self._start("baseline-server", [f"--{api}"], settings)

    def _start(self, program: str, flags: list[str], settings: dict[str, str]) -> str:
        """Returns the server's address."""
        with tempfile.NamedTemporaryFile(dir=self._directory, delete=False) as file:
            command = [str(self._bin_dir / program), *flags]
            server = subprocess.Popen(command, stderr=file, env={**os.environ, **settings})
        self._stack.enter_context(server)
        self._stack.callback(server.kill)
        log, deadline = Path(file.name), time.monotonic() + 30
        while not (ready := re.search(r"serving listen=(\S+)\s", log.read_text())):
            if server.poll() is not None or time.monotonic() > deadline:
                raise ChildProcessError(f"{program} did not start: {log.read_text()}")
            time.sleep(0.02)
        return ready[1]

    def _timing(self, load: Load) -> tuple[float, float]:
        warmup, duration = (0.4, 1.5) if load.size == "100 MB" else (0.2, 0.8)
        return load.warmup or warmup, load.duration or duration * self._patience

    def run(self, load: Load) -> Outcome:
        warmup, duration = self._timing(load)
        command = [
            *(str(self._bin_dir / "poolctl"), "load", *JOB, *load.flags, "--json=-"),
            *(f"--server={self._addresses[load.server]}", f"--shape={SHAPES[load.size]}"),
            *(f"--warmup={warmup:.3f}s", f"--duration={duration:.3f}s"),
            f"--rate={load.rate:.4f}" if load.rate else f"--concurrency={load.concurrency}",
        ]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        report = json.loads(done.stdout) if done.returncode == 0 else None
        if report is None or (report["errors"] and not load.overloads):
            raise ChildProcessError(f"{' '.join(command)} failed:\n{done.stderr}")
        latency, rate = report["latency_ms"], report["tensors_per_second"]
        if not load.rate and load.concurrency == 1:
            rate = report["batch"] * 1000 / latency["mean"]  # finer than a count of a few calls
        outcome = Outcome(rate, latency["p50"], latency["p99"], report["errors"])
        print(f"{load.server}, {load.size}, {command[-1]}", *load.flags, outcome, file=sys.stderr)
        self.runs.append((load, outcome))
        return outcome

    def in_turns(self, *loads: Load) -> list[Outcome]:
        """Runs the loads in turns, and returns each one's medians."""
        rounds = [[self.run(load) for load in loads] for _ in range(ROUNDS)]
        return [
            Outcome(
                median(outcome.tensors_per_second for outcome in outcomes),
                median(outcome.p50 for outcome in outcomes),
                median(outcome.p99 for outcome in outcomes),
                sum(outcome.errors for outcome in outcomes),
            )
            for outcomes in zip(*rounds, strict=True)
        ]

    def on_best_baseline(self, load: Load) -> Load:
        """Returns a closed-loop `load` aimed at the baseline that does best in a short trial."""
        if load not in self._trials:
            trial = replace(load, duration=self._timing(load)[1] / 2)
            baselines = [name for name in self._addresses if name != POOLD]
            self._trials[load] = {name: self.run(replace(trial, server=name)) for name in baselines}
        trials = self._trials[load]
        if load.concurrency == 1:
            return replace(load, server=min(trials, key=lambda name: trials[name].p50))
        return replace(load, server=max(trials, key=lambda name: trials[name].tensors_per_second))
