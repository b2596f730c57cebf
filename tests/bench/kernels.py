"""Times poold's kernels, the floor, oneDNN, ONNX Runtime and PyTorch, and compares their answers.

Prints Markdown. The score is the geometric mean of the best peer's time over poold's, each row
capped at 10. The exit status is 1 if answers disagree; a missed target does not change it.
"""

import argparse
import json
import subprocess
import sys
from contextlib import ExitStack, closing
from dataclasses import asdict
from pathlib import Path

import charts
from contenders import OWN, PEERS, Row, Worker, measure
from kernel_figures import file_figures, overall_figures, times_table
from report import figure_table, hardware

HERE = Path(__file__).resolve().parent
# Rows that only poold and the floor run, for the figures on large windows and on threads.
PROBES = HERE / "probes.jsonl"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    files = [HERE / "workloads.jsonl", HERE / "held_out.jsonl"]
    add("files", nargs="*", type=Path, default=files, help="default: workloads and held_out.jsonl")
    add("--threads", type=int, action="append", help="may be repeated; default: 1 and 2")
    add("--filter", default="", help="keep the workloads whose name contains this")
    add("--avx2", action="store_true", help="hold poold, the floor, oneDNN and PyTorch to AVX2")
    add("--seconds", type=float, default=0.02, help="per contender, row and round (%(default)s)")
    add("--rounds", type=int, default=3, help="turns of each contender on a row (%(default)s)")
    add("--bin-dir", type=Path, default=HERE.parents[1] / "build/bin", help="default: build/bin")
    add("--json", type=Path, metavar="FILE", help="also write every time and figure here")
    add("--chart", type=Path, metavar="FILE", help="draw the first file's rows, as .svg or .png")
    arguments = parser.parse_args()
    arguments.threads = sorted(set(arguments.threads or [1, 2]))
    if arguments.threads[0] < 1 or arguments.rounds < 1 or not 0 <= arguments.seconds <= 60:
        parser.error("--threads and --rounds must be at least 1, and --seconds from 0 to 60")
    return arguments


def list_workloads(path: Path, arguments: argparse.Namespace) -> list[str]:
    """Returns the file's lines as poold-bench reads them."""
    command = [arguments.bin_dir / "poold-bench", "--workloads", path, "--list"]
    listed = subprocess.run(command, stdout=subprocess.PIPE, encoding="utf-8", check=False)
    if listed.returncode:
        sys.exit(listed.returncode)
    lines = listed.stdout.rstrip("\n").split("\n")
    return [line for line in lines if arguments.filter in json.loads(line)["name"]]


def measure_files(arguments: argparse.Namespace) -> dict[Path, list[Row]]:
    lines = {path: list_workloads(path, arguments) for path in [*arguments.files, PROBES]}
    if not any(lines.values()):
        sys.exit(f"--filter is {arguments.filter!r}, which is in no workload's name")
    results: dict[Path, list[Row]] = {}
    with ExitStack() as stack:
        workers = [
            stack.enter_context(closing(Worker(name, threads, arguments.bin_dir, arguments.avx2)))
            for name in [*OWN, *PEERS]
            for threads in arguments.threads
        ]
        for path in lines:
            chosen = [worker for worker in workers if path != PROBES or worker.name in OWN]
            for line in lines[path]:
                row = Row(json.loads(line))
                print(f"{path.name}: {row.name!r}", file=sys.stderr)
                measure(row, line, chosen, arguments.seconds, arguments.rounds)
                results.setdefault(path, []).append(row)
    return results


def main() -> int:
    arguments = parse_arguments()
    results = measure_files(arguments)
    all_rows = [row for rows in results.values() for row in rows]
    files = {path: rows for path, rows in results.items() if path != PROBES}
    machine = hardware() + (", held to AVX2" if arguments.avx2 else "")

    print(f"Median microseconds on {machine}. A blank is not supported or not comparable.\n")
    figures = {}
    for threads in arguments.threads:
        label = f"{threads} thread{'s' if threads > 1 else ''}"
        for path, rows in files.items():
            title = f"{path.name}, {label}"
            figures[title] = file_figures(rows, threads)
            print(f"## {title}\n", times_table(rows, threads), sep="\n")
            print(figure_table(figures[title]))
        title = f"All rows, {label}"
        figures[title] = overall_figures(all_rows, threads)
        print(f"## {title}\n", figure_table(figures[title]), sep="\n")

    if arguments.json:
        document = {
            "hardware": machine,
            "rows": {str(path): list(map(asdict, rows)) for path, rows in results.items()},
            "figures": {title: list(map(asdict, found)) for title, found in figures.items()},
        }
        arguments.json.write_text(json.dumps(document, indent=1) + "\n")
    if arguments.chart:
        charts.kernels(next(iter(results.values())), arguments.threads[0], arguments.chart)
    disagreements = [f"{row.name!r}: {how}" for row in all_rows for how in row.disagreements]
    for disagreement in disagreements:
        print(f"The answers disagree on {disagreement}", file=sys.stderr)
    return 1 if disagreements else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except OSError as error:
        sys.exit(f"kernels.py: {error}")
