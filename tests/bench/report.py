"""Markdown tables, and figures held against their targets."""

import os
import platform
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path


def number(value: float | None) -> str:
    """Three significant digits or more, without an exponent; blank for None."""
    if value is None:
        return ""
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2 if value >= 0.1 else 3}f}"


def table(
    header: list[str], rows: Iterable[list[str]], text_columns: tuple[int, ...] = (0,)
) -> str:
    def line(cells: list[str]) -> str:
        escaped = (re.sub(r"([|<\\\[`*])", r"\\\1", " ".join(cell.split())) for cell in cells)
        return f"| {' | '.join(escaped)} |"

    rule = "|".join("---" if i in text_columns else "--:" for i in range(len(header)))
    return "\n".join([line(header), f"|{rule}|", *map(line, rows)]) + "\n"


@dataclass
class Figure:
    """A ratio with the bound that it should keep."""

    name: str
    value: float
    detail: str = ""
    at_least: float | None = None
    at_most: float | None = None

    def cells(self) -> list[str]:
        if self.at_least is not None:
            target, met = f"at least {self.at_least:g}", self.value >= self.at_least
        else:
            assert self.at_most is not None
            target, met = f"at most {self.at_most:g}", self.value <= self.at_most
        return [self.name, number(self.value), target, "yes" if met else "NO", self.detail]


def figure_table(figures: Iterable[Figure]) -> str:
    header = ["Figure", "Measured", "Target", "Met", "From"]
    return table(header, (figure.cells() for figure in figures), (0, 2, 3, 4))


def hardware() -> str:
    cpuinfo = Path("/proc/cpuinfo").read_text()
    model = re.search(r"model name\s*: (.*)", cpuinfo)
    vectors = "AVX-512" if "avx512f" in cpuinfo else "AVX2" if "avx2" in cpuinfo else ""
    cores = f"{len(os.sched_getaffinity(0))} cores"
    return ", ".join(filter(None, [model[1] if model else platform.machine(), vectors, cores]))
