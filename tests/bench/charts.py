"""The benchmarks' charts. A file's suffix picks its format."""

from pathlib import Path
from typing import Any

from contenders import PEERS, Row
from kernel_figures import over, speedup
from matplotlib import rcParams
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, StrMethodFormatter

BLUE, ORANGE, GREEN, PINK, GRAY = "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d0d0d0"

rcParams.update(
    {
        "font.size": 8.5,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.axisbelow": True,
        "legend.frameon": False,
        "text.parse_math": False,  # a workload's name stays text
        "svg.fonttype": "none",
        "svg.hashsalt": "poold",
    }
)


def _plain_log_labels(axis: Any) -> None:
    axis.set_major_formatter(StrMethodFormatter("{x:,g}"))
    axis.set_minor_formatter(NullFormatter())


def _save(figure: Figure, path: Path) -> None:
    figure.savefig(path, dpi=130, metadata={"Date": None, "Creator": None})


def kernels(rows: list[Row], threads: int, path: Path) -> None:
    """One line per workload, with each contender's time over the floor."""
    limit = 300
    rows = sorted(rows, key=lambda row: speedup(row, threads) or 0)
    figure = Figure(figsize=(7.5, 1.2 + 0.15 * len(rows)), layout="constrained")
    axes = figure.subplots()
    styles = {"onednn": (ORANGE, "s"), "onnxruntime": (GREEN, "^"), "pytorch": (PINK, "D")}
    for name, (color, marker) in {"poold": (BLUE, "o"), **styles}.items():
        places = [i for i, row in enumerate(rows) if name in row.microseconds[threads]]
        ratios = [min(over(rows[i], threads, name, "floor"), limit) for i in places]
        size, order = (30, 3) if name == "poold" else (14, 2)
        axes.scatter(
            ratios, places, size, color, marker=marker, label=PEERS.get(name, name), zorder=order
        )
    axes.axvline(1, color="black", linewidth=0.8, zorder=1)
    axes.set_xscale("log")
    _plain_log_labels(axes.xaxis)
    axes.set_xticks(
        [1, 2, 5, 10, 30, 100, limit], ["floor", "2", "5", "10", "30", "100", f"{limit}+"]
    )
    axes.set_yticks(range(len(rows)), [row.name for row in rows])
    axes.set_ylim(-0.8, len(rows) - 0.2)
    axes.set_xlabel(f"Time over the memory floor (threads: {threads}); left is faster")
    axes.grid(color=GRAY, linewidth=0.4)
    figure.legend(loc="outside upper center", ncols=4)
    _save(figure, path)


def latency(curves: dict[str, list[dict[str, float]]], title: str, path: Path) -> None:
    """p50 and p99 against the offered rate, for poold and then the baseline."""
    figure = Figure(figsize=(6.5, 3.4), layout="constrained")
    axes = figure.subplots()
    for (name, points), color in zip(curves.items(), (BLUE, ORANGE), strict=True):
        rates = [point["offered"] for point in points]
        for percentile, style in (("p50", "o-"), ("p99", ".--")):
            values = [point[percentile] for point in points]
            axes.plot(rates, values, style, color=color, label=f"{name}, {percentile}")
    axes.set_yscale("log")
    _plain_log_labels(axes.yaxis)
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.set_xlim(left=0)
    axes.set(title=title, xlabel="Requests offered per second", ylabel="Latency, ms")
    axes.grid(color=GRAY, linewidth=0.4)
    figure.legend(loc="outside right center")
    _save(figure, path)
