"""Times ONNX Runtime or PyTorch for kernels.py. worker.h describes the conversation.

Usage: peers.py onnxruntime|pytorch THREADS
"""

import importlib
import statistics
import sys
import timeit
from pathlib import Path

from job import Job, Unsupported, Way

# As in timing.h.
GROUP_SECONDS = 20e-6
SLOW_SECONDS = 0.2


def median_microseconds(way: Way, seconds: float) -> float:
    time_group = timeit.Timer(way.call).timeit
    spent = quickest = time_group(1)
    if quickest > max(seconds, SLOW_SECONDS):
        return quickest * 1e6
    while spent < seconds / 4:
        took = time_group(1)
        quickest = min(quickest, took)
        spent += took
    group = int(GROUP_SECONDS / quickest) + 1
    samples = [time_group(group)]
    spent = samples[0]
    while spent < seconds:
        samples.append(time_group(group))
        spent += samples[-1]
    return statistics.median(samples) * 1e6 / group


def quickest_way(ways: list[Way]) -> Way:
    if len(ways) == 1:
        return ways[0]
    return min(ways, key=lambda way: median_microseconds(way, 0.003))


def main(name: str, threads: int) -> None:
    peer = importlib.import_module(f"peer_{name}")
    prepared = None
    for question in sys.stdin:
        seconds, directory = question.rstrip("\n").split(" ", 1)
        if directory != prepared:
            try:
                way = quickest_way(peer.ways(Job(Path(directory)), threads))
            except Unsupported as reason:
                print("unsupported", *str(reason).split(), flush=True)
                continue
        microseconds = median_microseconds(way, float(seconds))
        if directory != prepared:
            y, indices = way.results()
            y.tofile(Path(directory, f"{name}.y"))
            if indices is not None:
                indices.tofile(Path(directory, f"{name}.y_indices"))
            prepared = directory
        print(microseconds, flush=True)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
