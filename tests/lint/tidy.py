"""Runs clang-tidy on each source of a build tree, except those it has passed just as they are.

Usage: tidy.py BUILD_DIR CACHE_DIR
"""

import hashlib
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def fingerprint(build: Path, entry: dict[str, str], tool: str) -> str:
    """Covers the tool, the compile command and every file that the compiler read."""
    target = re.findall(r" -o (\S+)", entry["command"])[0]
    inputs = output_of("ninja", "-C", build, "-t", "deps", target).splitlines()[1:]
    digest = hashlib.sha256((tool + entry["command"].replace(str(ROOT), "")).encode())
    for name in filter(None, map(str.strip, inputs or [entry["file"]])):
        digest.update((build / name).read_bytes())
    return digest.hexdigest()


def check(build: Path, cache: Path, entry: dict[str, str], tool: str) -> bool:
    passed = cache / fingerprint(build, entry, tool)
    if passed.exists():
        return True
    # One SIMD target shows all that the others would.
    extra = ["--extra-arg=-w", "--extra-arg=-DHWY_COMPILE_ONLY_STATIC"]
    command = ["clang-tidy", "--quiet", "-p", str(build), *extra, entry["file"]]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode == 0:
        passed.touch()
    else:
        print(done.stdout + done.stderr, flush=True)
    return done.returncode == 0


def main() -> int:
    build, cache = (Path(argument).resolve() for argument in sys.argv[1:])
    cache.mkdir(parents=True, exist_ok=True)
    tool = output_of("clang-tidy", "--version") + (ROOT / ".clang-tidy").read_text()
    entries = json.loads((build / "compile_commands.json").read_text())
    written = [entry for entry in entries if not Path(entry["file"]).is_relative_to(build)]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(lambda entry: check(build, cache, entry, tool), written))
    print(f"clang-tidy: {results.count(True)} of {len(results)} sources are clean")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
