"""Runs every RPC, with cancellations, against a poold of its own, and fails if its memory grows.

Usage: /usr/bin/python3 tests/server/soak.py [--minutes 10] [--poold build/bin/poold]
"""

import argparse
import contextlib
import fcntl
import mmap
import os
import random
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import grpc
import numpy as np
from rpc import (
    HALVE,
    KIB,
    MIB,
    Array,
    Connection,
    array,
    halved,
    hint,
    image,
    message,
    request,
    stream_of,
)

CALLERS = 4
SAMPLES = 20
CALLS_PER_CONNECTION = 100
# How the server may end a call that is cut short or meets a busy moment.
CLEAN_ENDS = {"CANCELLED", "DEADLINE_EXCEEDED", "RESOURCE_EXHAUSTED"}


class Caller:
    """Each kind of call halves `x` and returns the result."""

    def __init__(self, address: str, shm_socket: Path, seed: int) -> None:
        self._address = address
        self._shm_socket = shm_socket
        self._random = random.Random(seed)

    def run(self, until: float) -> Counter[str]:
        kinds = [self._pool, self._pool, self._batch, self._stream, self._shared, self._infer]
        ends: Counter[str] = Counter()
        while time.monotonic() < until:
            with contextlib.closing(Connection(self._address)) as connection:
                for _ in range(CALLS_PER_CONNECTION):
                    # Ever new shapes, so that no cache may keep them all.
                    x = image(512 * int(2 ** self._random.uniform(0, 15)))
                    timeout = self._random.choice([60.0] * 5 + [self._random.uniform(0, 0.01)])
                    try:
                        y = self._random.choice(kinds)(connection, x, timeout)
                        ends["OK" if np.array_equal(y, halved(x).ravel()) else "WRONG"] += 1
                    except grpc.FutureCancelledError:
                        ends["CANCELLED"] += 1
                    except grpc.RpcError as error:
                        ends[error.code().name] += 1
        return ends

    def _maybe_cancel(self, call: Any) -> Any:
        if self._random.random() < 0.1:
            call.cancel()
        return call

    def _pool(self, connection: Connection, x: Array, timeout: float) -> Array:
        metadata = self._random.choice([None, hint(x.nbytes)])
        call = connection.pool.future(request(x), timeout=timeout, metadata=metadata)
        return array(self._maybe_cancel(call).result().y).ravel()

    def _batch(self, connection: Connection, x: Array, timeout: float) -> Array:
        items = [request(x), message("PoolRequest")] + [request(image(KIB))] * 30
        call = connection.batch.future(message("PoolBatchRequest", requests=items), timeout=timeout)
        return array(self._maybe_cancel(call).result().results[0].response.y).ravel()

    def _stream(self, connection: Connection, x: Array, timeout: float) -> Array:
        replies = connection.stream(stream_of(x), timeout=timeout)
        next(replies)
        return np.frombuffer(b"".join(reply.y for reply in self._maybe_cancel(replies)), "float32")

    def _infer(self, connection: Connection, x: Array, timeout: float) -> Array:
        connection.serving()
        connection.method("GetServerInfo")(b"", timeout=timeout)
        sent = message("InferShapeRequest", spec=HALVE, dtype=3, shape=x.shape)
        shape = connection.method("InferShape")(sent, timeout=timeout).shape
        return self._pool(connection, x, timeout).reshape(shape).ravel()

    def _shared(self, connection: Connection, x: Array, timeout: float) -> Array:
        memfd = os.memfd_create("soak", os.MFD_ALLOW_SEALING)
        with os.fdopen(memfd, "r+b") as file, socket.socket(socket.AF_UNIX) as registration:
            file.truncate(x.nbytes * 5 // 4)
            fcntl.fcntl(memfd, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
            memory = mmap.mmap(memfd, 0)
            memory.write(x.tobytes())
            registration.connect(str(self._shm_socket))
            socket.send_fds(registration, [b"x"], [memfd])
            span = {"handle": registration.recv(512).split()[1], "length": x.nbytes}
            sent = message(
                "PoolRequest",
                spec=HALVE,
                x={"dtype": 3, "shape": x.shape, "shared": span},
                y_destination=span | {"offset": x.nbytes, "length": x.nbytes // 4},
            )
            self._maybe_cancel(connection.pool.future(sent, timeout=timeout)).result()
            return np.frombuffer(memory.read(), "float32")


def resident_mib(pid: int) -> float:
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return pages * mmap.PAGESIZE / MIB


def watch(pid: int, seconds: float) -> list[float]:
    """Returns the median RSS of each of SAMPLES periods."""
    medians = []
    for period in range(1, SAMPLES + 1):
        readings = []
        for _ in range(10):
            time.sleep(seconds / SAMPLES / 10)
            readings.append(resident_mib(pid))
        medians.append(statistics.median(readings))
        print(f"{period * seconds / SAMPLES:6.0f} s  RSS {medians[-1]:6.1f} MiB", flush=True)
    return medians


def await_address(server: subprocess.Popen[bytes], log: Path) -> str:
    while not (ready := re.search(r"serving listen=(\S+) ", log.read_text())):
        if server.poll() is not None:
            sys.exit(log.read_text())
        time.sleep(0.01)
    return ready[1]


def soak(poold: Path, seconds: float, directory: Path) -> list[str]:
    """Returns what went wrong."""
    log, shm_socket = directory / "log", directory / "shm"
    command = [str(poold), "--listen=127.0.0.1:0", "--metrics-listen=off", "--drain-delay=0s"]
    command += ["--memory-budget=256MiB", f"--shm-socket={shm_socket}"]
    with log.open("wb") as stderr, subprocess.Popen(command, stderr=stderr) as server:
        try:
            address, until = await_address(server, log), time.monotonic() + seconds
            with ThreadPoolExecutor(CALLERS) as threads:
                callers = [Caller(address, shm_socket, seed) for seed in range(CALLERS)]
                runs = [threads.submit(caller.run, until) for caller in callers]
                rss = watch(server.pid, seconds)
            ends: Counter[str] = sum((run.result() for run in runs), Counter())
        finally:
            server.terminate()
    # The first quarter warms the caches.
    early = statistics.median(rss[SAMPLES // 4 : SAMPLES // 2])
    late = statistics.median(rss[-SAMPLES // 4 :])
    print(f"calls: {dict(ends)}\nRSS: {early:.0f} MiB after the warm-up, {late:.0f} at the end")
    faults = [f"{n} calls ended {end}" for end, n in ends.items() if end not in CLEAN_ENDS | {"OK"}]
    if ends["OK"] < ends.total() / 2:
        faults.append("most calls failed")
    if late > 1.1 * early + 16:
        faults.append("RSS grew")
    if server.returncode != 0:
        faults.append(f"poold exited with {server.returncode}:\n{log.read_text()[-4000:]}")
    return faults


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--poold", type=Path, default=Path(__file__).parents[2] / "build/bin/poold")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        faults = soak(arguments.poold.resolve(), arguments.minutes * 60, Path(directory))
    sys.exit("; ".join(faults) or 0)


if __name__ == "__main__":
    main()
