"""The example gateway's pool, which has no settings, against nginx's own upstream block."""

import asyncio
import statistics
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))

from tests.nginx.comparison import ROWS, count

RUNS = 3


def main() -> None:
    print("| fault | upstream block | pool |\n|---|---|---|")
    for row in ROWS.values():
        stock = statistics.median(asyncio.run(count(row, "stock")) for _ in range(RUNS))
        pool = statistics.median(asyncio.run(count(row, "pool")) for _ in range(RUNS))
        print(f"| {row.title} | {stock} | {pool} |", flush=True)


if __name__ == "__main__":
    main()
