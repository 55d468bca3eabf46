"""What `tripcoil run` adds to a program's start: python start_up.py

Each start is compared with its neighbour, so that a noisy moment spoils few pairs.
"""

from __future__ import annotations

import compileall
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import tripcoil

PAIRS = 21
PROGRAMS = ("pass", "import requests", "import flask, psycopg, redis, requests")


def milliseconds(command: list[str]) -> float:
    began = time.perf_counter()
    subprocess.run(command, check=True)
    return (time.perf_counter() - began) * 1000


def main() -> None:
    compileall.compile_dir(Path(tripcoil.__file__).parent, quiet=1)  # as installing it would
    print("| program | alone, ms | added, ms | ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        launcher = [str(Path(sys.executable).with_name("tripcoil")), "run"]
        launcher += ["--store", f"{folder}/store", "--"]
        for program in PROGRAMS:
            plain = [sys.executable, "-c", program]
            pairs = [(milliseconds(plain), milliseconds(launcher + plain)) for _ in range(PAIRS)]
            alone = statistics.median(first for first, _ in pairs)
            added = statistics.median(second - first for first, second in pairs)
            print(f"| `{program}` | {alone:.0f} | {added:.0f} | {1 + added / alone:.2f} |")


if __name__ == "__main__":
    main()
