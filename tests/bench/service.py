"""Measures poold against an ordinary gRPC server that calls oneDNN, with the same client.

Every request is a 3x3 stride-2 max of a channels-first float32 tensor. Prints Markdown. A failed
call ends the run with status 1; a missed target does not.
"""

import argparse
import json
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path

import charts
from report import Figure, figure_table, hardware, number
from testbed import SHAPES, Load, Outcome, Testbed

IN_FLIGHT = {"4 KB": 64, "400 KB": 8, "3.2 MB": 4, "100 MB": 1}
IDLE_SECONDS = 3
CURVE_SIZE = "400 KB"


def saturating(size: str) -> Load:
    return Load(size, concurrency=IN_FLIGHT[size])


@cache
def against_baseline(bed: Testbed, ours: Load, theirs: Load) -> tuple[Outcome, Outcome, str]:
    baseline = bed.on_best_baseline(theirs)
    first, second = bed.in_turns(ours, baseline)
    return first, second, baseline.server


def rate_figure(name: str, ours: Outcome, theirs: Outcome, other: str, at_least: float) -> Figure:
    rates = ours.tensors_per_second, theirs.tensors_per_second
    detail = f"{number(rates[0])} against {number(rates[1])} tensors/s ({other})"
    return Figure(name, rates[0] / rates[1], detail, at_least=at_least)


def p50_figure(name: str, ours: Outcome, theirs: Outcome, other: str) -> Figure:
    detail = f"{number(ours.p50)} against {number(theirs.p50)} ms ({other})"
    return Figure(name, ours.p50 / theirs.p50, detail, at_most=1)


def rate(bed: Testbed) -> list[Figure]:
    return [
        rate_figure(
            f"Rate / baseline's, {size} x {in_flight} in flight",
            *against_baseline(bed, saturating(size), saturating(size)),
            at_least=1 if size == "4 KB" else 2,
        )
        for size, in_flight in IN_FLIGHT.items()
    ]


def batch(bed: Testbed) -> list[Figure]:
    batches = Load("4 KB", concurrency=4, flags=("--batch=64",))
    name = "Rate / baseline's, 4 KB, 64 to a PoolBatch x 4 in flight"
    return [rate_figure(name, *against_baseline(bed, batches, saturating("4 KB")), at_least=5)]


def latency(bed: Testbed) -> list[Figure]:
    name = "p50 / baseline's, {} one at a time"
    return [
        p50_figure(name.format(size), *against_baseline(bed, Load(size), Load(size)))
        for size in SHAPES
    ]


def idle(bed: Testbed) -> list[Figure]:
    """Three calls to each server, on an open connection; each falls in the other's pause."""
    figures = []
    for size in SHAPES:
        # The warm-up takes the call at time 0.
        ours = Load(size, rate=1 / IDLE_SECONDS, warmup=2, duration=3 * IDLE_SECONDS - 1.5)
        theirs = replace(ours, server=bed.on_best_baseline(Load(size)).server)
        with ThreadPoolExecutor() as background:
            first = background.submit(bed.run, ours)
            time.sleep(IDLE_SECONDS / 2)
            second = bed.run(theirs)
        name = f"p50 / baseline's, {size} after {IDLE_SECONDS} s idle"
        figures.append(p50_figure(name, first.result(), second, theirs.server))
    return figures


def mixed(bed: Testbed) -> list[Figure]:
    with ThreadPoolExecutor() as background:
        running = background.submit(bed.run, Load("100 MB", duration=5))
        small = bed.run(Load("4 KB", rate=500, warmup=1.5, duration=3.5))
    large = running.result()
    detail = f"{number(small.p99)} against {number(large.p50)} ms; 500 small calls/s"
    name = "p99 of 4 KB calls / p50 of 100 MB calls beside them"
    return [Figure(name, small.p99 / large.p50, detail, at_most=0.25)]


def shm(bed: Testbed) -> list[Figure]:
    plain = saturating("3.2 MB")
    shared = replace(plain, flags=(f"--shm-socket={bed.shm_socket}",))
    name = "Rate in shared memory / baseline's, 3.2 MB x 4 in flight"
    return [rate_figure(name, *against_baseline(bed, shared, plain), at_least=10)]


def stream(bed: Testbed) -> list[Figure]:
    # The client streams what exceeds its limit on messages.
    streamed, whole = bed.in_turns(
        Load("100 MB", flags=("--max-message-size=16MiB",)), Load("100 MB")
    )
    return [rate_figure("Rate of PoolStream / Pool, 100 MB", streamed, whole, "Pool", 0.8)]


def overload(bed: Testbed) -> list[Figure]:
    figures = []
    for size in ("400 KB", "3.2 MB"):
        [capacity] = bed.in_turns(saturating(size))
        twice = Load(
            size, rate=2 * capacity.tensors_per_second, warmup=1, duration=1.5, overloads=True
        )
        goodput, best = bed.in_turns(twice, saturating(size))
        name = f"Goodput at twice the best rate / best rate, {size}"
        figures.append(rate_figure(name, goodput, best, "closed loop", 0.8))
    return figures


def latency_curves(bed: Testbed) -> dict[str, list[dict[str, float]]]:
    """Each server's latency under Poisson arrivals, up to nearly its own best rate."""
    load = saturating(CURVE_SIZE)
    ours, theirs, baseline = against_baseline(bed, load, load)
    curves: dict[str, list[dict[str, float]]] = {"poold": [], "baseline": []}
    for share in (0.1, 0.25, 0.4, 0.55, 0.7, 0.8, 0.9):
        for name, server, best in (("poold", load.server, ours), ("baseline", baseline, theirs)):
            offered = share * best.tensors_per_second
            step = Load(CURVE_SIZE, server, rate=offered, flags=("--poisson",), overloads=True)
            curves[name].append({"offered": offered, **asdict(bed.run(step))})
    return curves


PARTS: dict[str, Callable[[Testbed], list[Figure]]] = {
    part.__name__: part for part in (rate, batch, latency, idle, mixed, shm, stream, overload)
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    default_bin = Path(__file__).resolve().parents[2] / "build/bin"
    add("--bin-dir", type=Path, default=default_bin, help="default: build/bin")
    add("--only", metavar="PART,...", help=f"of {', '.join(PARTS)}")
    add("--patience", type=float, default=1, help="multiplies the short runs' durations")
    add("--json", type=Path, metavar="FILE", help="also write every run and figure here")
    add("--chart", type=Path, metavar="FILE", help="draw latency against load, as .svg or .png")
    arguments = parser.parse_args()
    arguments.only = (arguments.only or "").replace(",", " ").split() or list(PARTS)
    if unknown := set(arguments.only) - set(PARTS):
        parser.error(f"--only has {min(unknown)!r}; choose from {', '.join(PARTS)}")
    if not 0.5 <= arguments.patience <= 100:
        parser.error(f"--patience is {arguments.patience}; it must be from 0.5 to 100")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    with ExitStack() as stack:
        bed = Testbed(arguments.bin_dir, arguments.patience, stack)
        figures = [figure for part in arguments.only for figure in PARTS[part](bed)]
        print(f"Client and server share one machine: {hardware()}.\n")
        print(figure_table(figures), flush=True)
        curves = latency_curves(bed) if arguments.chart else {}
    if arguments.json:
        document = {
            "hardware": hardware(),
            "figures": list(map(asdict, figures)),
            "curves": curves,
            "runs": [asdict(load) | asdict(outcome) for load, outcome in bed.runs],
        }
        arguments.json.write_text(json.dumps(document, indent=1) + "\n")
    if arguments.chart:
        charts.latency(curves, f"{CURVE_SIZE} requests, Poisson arrivals", arguments.chart)


if __name__ == "__main__":
    try:
        main()
    except OSError as error:
        sys.exit(f"service.py: {error}")
