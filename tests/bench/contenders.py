"""Starts the contenders' processes and times them in turns. worker.h describes the conversation."""

import os
import signal
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from job import Answer, Job
from peers import SLOW_SECONDS

PEERS = {"onednn": "oneDNN", "onnxruntime": "ONNX Runtime", "pytorch": "PyTorch"}
# poold comes first, as it leaves the inputs and the answer for the rest. "nan" is poold on NaN.
OWN = ["poold", "floor", "nan"]

PEER_SETTINGS = {
    "OMP_WAIT_POLICY": "active",
    # A peer that allocates its result gets memory that is already mapped, in huge pages.
    "GLIBC_TUNABLES": "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=0x100000000:"
    "glibc.malloc.hugetlb=1",
}
AVX2_SETTINGS = {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2"}


class Worker:
    """One contender's process. It is stopped between turns, so its spinning threads harm no one."""

    def __init__(self, name: str, threads: int, bin_dir: Path, avx2: bool) -> None:
        self.name, self.threads = name, threads
        settings = {}
        if name in OWN:
            command = [str(bin_dir / "poold-bench"), "--worker", f"--threads={threads}"]
            command += [] if name == "poold" else [f"--{name}"]
            command += ["--target=AVX2"] if avx2 else []
        else:
            python = [sys.executable, str(Path(__file__).with_name("peers.py")), name, str(threads)]
            command = [str(bin_dir / "onednn-worker")] if name == "onednn" else python
            settings = {"OMP_NUM_THREADS": str(threads), **PEER_SETTINGS}
            settings |= AVX2_SETTINGS if avx2 else {}
        self._process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, **settings},
            text=True,
        )
        # Cores can differ in speed by a third, so all contenders get the same ones.
        os.sched_setaffinity(self._process.pid, sorted(os.sched_getaffinity(0))[:threads])

    def ask(self, seconds: float, directory: Path) -> str:
        process = self._process
        assert process.stdin and process.stdout
        process.send_signal(signal.SIGCONT)
        os.write(process.stdin.fileno(), os.fsencode(f"{seconds} {directory}\n"))
        answer: str = process.stdout.readline()
        if not answer:
            raise ChildProcessError(f"{self.name} ended with status {process.wait()}")
        process.send_signal(signal.SIGSTOP)
        return answer.strip()

    def close(self) -> None:
        self._process.kill()
        self._process.wait()


@dataclass
class Row:
    """What was measured on one workload."""

    workload: dict[str, Any]
    input_bytes: int = 0
    # By thread count, then contender.
    microseconds: dict[int, dict[str, float]] = field(default_factory=dict)
    unsupported: dict[str, str] = field(default_factory=dict)
    disagreements: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        return str(self.workload["name"])


def measure(row: Row, line: str, workers: list[Worker], seconds: float, rounds: int) -> None:
    """Fills `row` with the median of each worker's rounds, and checks the workers' answers."""
    if row.workload["op"] != "max" or "float" not in row.workload["dtype"]:
        workers = [worker for worker in workers if worker.name != "nan"]
    samples: dict[Worker, list[float]] = {}
    with tempfile.TemporaryDirectory(prefix="poold-bench-") as name:
        directory = Path(name)
        (directory / "workload.jsonl").write_text(line, "utf-8")
        answer = None
        for worker in workers:
            reply = worker.ask(seconds, directory)
            if reply.startswith("unsupported"):
                row.unsupported[worker.name] = reply.partition(" ")[2]
                continue
            samples[worker] = [float(reply)]
            if answer is None:
                answer = Answer(Job(directory))
                row.input_bytes = (directory / "x").stat().st_size
            elif worker.name not in ("floor", "nan") and (how := answer.disagreement(worker.name)):
                row.disagreements.append(f"{worker.name}, threads {worker.threads}: {how}")
        for _ in range(rounds - 1):
            for worker, times in samples.items():
                if times[0] < SLOW_SECONDS * 1e6:
                    times.append(float(worker.ask(seconds, directory)))
    for worker, times in samples.items():
        row.microseconds.setdefault(worker.threads, {})[worker.name] = statistics.median(times)
