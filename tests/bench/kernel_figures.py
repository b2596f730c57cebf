"""The kernel benchmark's table, score and other figures."""

import math
from statistics import fmean, geometric_mean

from contenders import PEERS, Row
from report import Figure, number, table

SCORE_CAP = 10
LARGE_BYTES = 3_000_000
TINY_BYTES = 32_000


def speedup(row: Row, threads: int) -> float | None:
    """The best peer's time over poold's, if any peer did the job."""
    times = row.microseconds[threads]
    best = min((times[peer] for peer in PEERS if peer in times), default=None)
    return None if best is None else best / times["poold"]


def over(row: Row, threads: int, contender: str, base: str) -> float:
    return row.microseconds[threads][contender] / row.microseconds[threads][base]


def times_table(rows: list[Row], threads: int) -> str:
    def cells(row: Row) -> list[str]:
        times = [row.microseconds[threads].get(name) for name in ["floor", "poold", *PEERS]]
        ratios = [speedup(row, threads), over(row, threads, "poold", "floor")]
        return [row.name, *map(number, times + ratios)]

    header = ["Workload", "Floor", "poold", *PEERS.values(), "Best peer / poold", "poold / floor"]
    return table(header, map(cells, rows))


def _worst(
    name: str, values: dict[str, float], at_least: float | None = None, at_most: float | None = None
) -> list[Figure]:
    """The worst of the rows' values, if there are any."""
    if not values:
        return []
    worst = sorted(values, key=values.__getitem__, reverse=at_least is None)[0]
    misses = sum(not (at_least or 0) <= value <= (at_most or math.inf) for value in values.values())
    detail = f"{worst}; {misses} of {len(values)} rows miss"
    return [Figure(name, values[worst], detail, at_least, at_most)]


def _has_small_window(row: Row) -> bool:
    kernel = row.workload.get("window", {}).get("kernel", [])
    eligible = row.workload["dtype"] == "float32" and row.input_bytes >= 1_000_000
    return eligible and len(kernel) in (1, 2) and max(kernel) <= 3


def file_figures(rows: list[Row], threads: int) -> list[Figure]:
    """The figures of one workloads file."""
    figures = []
    speedups = {row.name: ratio for row in rows if (ratio := speedup(row, threads)) is not None}
    if speedups:
        score = geometric_mean(min(ratio, SCORE_CAP) for ratio in speedups.values())
        figures.append(Figure("Score", score, f"{len(speedups)} rows", at_least=2.7))
    figures += _worst("Worst row, best peer / poold", speedups, at_least=0.85)
    if small := [over(row, threads, "poold", "floor") for row in rows if _has_small_window(row)]:
        name = "Small float32 windows, poold / floor"
        figures.append(Figure(name, fmean(small), f"mean of {len(small)} rows", at_most=1.5))
    return figures


def _thread_figures(rows: list[Row], threads: int) -> list[Figure]:
    def gain(row: Row, contender: str) -> float:
        return row.microseconds[1][contender] / row.microseconds[threads][contender]

    large = [row for row in rows if row.input_bytes >= LARGE_BYTES]
    shares = {row.name: gain(row, "poold") / gain(row, "floor") for row in large}
    planes = {name: share for name, share in shares.items() if name.startswith("plane_")}
    tiny = {row.name: 1 / gain(row, "poold") for row in rows if row.input_bytes <= TINY_BYTES}
    name = "Speed-up over one thread / the floor's"
    figures = []
    if shares:
        mean = geometric_mean(shares.values())
        # Near 1 on a busy machine, where this figure says nothing.
        floor_gain = geometric_mean(gain(row, "floor") for row in large)
        detail = f"mean of {len(shares)} rows; the floor's speed-up is {number(floor_gain)}"
        figures.append(Figure(f"{name}, from 3 MB", mean, detail, at_least=0.85))
    return [
        *figures,
        *_worst(f"{name}, worst row", shares, at_least=0.85),
        *_worst(f"{name}, single plane", planes, at_least=0.85),
        # The target is no cost at all; a tenth allows for the noise between two processes.
        *_worst("Tiny inputs, time / time on one thread", tiny, at_most=1.1),
    ]


def overall_figures(rows: list[Row], threads: int) -> list[Figure]:
    """The figures over all files and probes.jsonl."""
    figures = []
    times = {row.name: row.microseconds[threads]["poold"] for row in rows}
    for dtype in ("uint8", "float32"):
        large, small = times.get(f"plane_31x31_{dtype}"), times.get(f"plane_5x5_{dtype}")
        if large and small:
            detail = f"{number(large)} and {number(small)} µs"
            figures.append(Figure(f"31x31 / 5x5 max, {dtype}", large / small, detail, at_most=2.5))
    on_nan = [row for row in rows if "nan" in row.microseconds[threads]]
    slowdowns = {row.name: over(row, threads, "nan", "poold") for row in on_nan}
    figures += _worst("Max on NaN / on numbers, worst row", slowdowns, at_most=3)
    if threads > 1 and 1 in rows[0].microseconds:
        figures += _thread_figures(rows, threads)
    return figures
