"""Runs the benchmarks and prints each target beside what was measured. Run it with `make bench`."""

import argparse
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import chart
import python_calls
import scaling

HERE = Path(__file__).parent
KINDS = ("private", "shared")

Times = dict[str, float]


@dataclass
class Row:
    case: str
    at_most: bool
    target: float | None  # None for a figure that is only reported
    ratios: list[float]

    def __str__(self) -> str:
        measured = " / ".join(f"{ratio:.2f}" for ratio in self.ratios)
        if self.target is None:
            return f"| {self.case} | | {measured} |"
        met = all(r <= self.target if self.at_most else r >= self.target for r in self.ratios)
        bound = f"{'≤' if self.at_most else '≥'} {self.target:g}"
        return f"| {self.case} | {bound} | {measured}{'' if met else ' MISSED'} |"


def at_most(target: float | None, case: str, ratio: Callable[[str], float]) -> Row:
    return Row(case, True, target, [ratio(kind) for kind in KINDS])


def at_least(target: float | None, case: str, ratio: Callable[[str], float]) -> Row:
    return Row(case, False, target, [ratio(kind) for kind in KINDS])


def shown(title: str, times: Times) -> Times:
    print(f"\n{title}")
    for name, value in sorted(times.items()):
        print(f"  {name:28}{value:10.1f}", flush=True)
    return times


def run(title: str, *command: str | Path) -> Times:
    lines = subprocess.check_output(command, text=True).splitlines()
    return shown(title, {name: float(ns) for name, ns in (line.split("\t") for line in lines)})


def python_rows(folder: Path, picture: Path) -> Iterator[Row]:
    ns = shown("Python, ns a call", python_calls.measure(folder))
    chart.draw(ns, picture)

    def fastest_peer(case: str) -> float:
        return min(ns[f"{case} {peer}"] for peer in python_calls.PEERS)

    def over_empty(case: str) -> Callable[[str], float]:
        return lambda k: ns[f"{case} {k}"] / ns["call empty"]

    def faster(case: str) -> Callable[[str], float]:
        return lambda k: fastest_peer(case) / ns[f"{case} {k}"]

    yield at_most(1, "no settings ÷ empty decorator", over_empty("call"))
    yield at_most(0.75, "fixed rules ÷ empty decorator", over_empty("fixed"))
    yield at_most(None, "window, `slow_call`, stalls, bulkhead ÷ empty", over_empty("everything"))
    yield at_most(None, "no settings but a bulkhead ÷ empty", over_empty("bulkhead"))
    yield at_most(None, "`async def` ÷ empty", lambda k: ns[f"async {k}"] / ns["async empty"])
    yield at_least(None, "fastest peer's call ÷ ours", faster("call"))
    yield at_least(1, "fastest peer's `with` ÷ ours", faster("with"))
    yield at_least(None, "fastest peer's rejection ÷ ours", faster("rejection"))
    for case, ratios in scaling.measure(folder).items():
        yield Row(f"throughput of two {case} ÷ one", False, 1.5, ratios)


def native_rows(folder: Path, core_program: Path) -> Iterator[Row]:
    core = run("The core, ns a call", core_program, folder)
    lua = run("Lua 5.4, ns a call", "lua5.4", HERE / "lua_calls.lua", folder)
    jit = run("LuaJIT, ns a call", "luajit", HERE / "lua_calls.lua", folder)

    def over_default(case: str) -> Callable[[str], float]:
        return lambda k: core[f"{k} {case}"] / core[f"{k} default"]

    yield at_most(None, "core: 10% failures ÷ none", over_default("failing"))
    yield at_most(None, "core: 10,000-call window ÷ 100", over_default("long"))
    found = core["find among 10000"] / core["find among 100"]
    yield Row("finding a breaker among 10,000 ÷ among 100", True, None, [found])
    yield at_most(1.5, "Lua 5.4 `call` ÷ `pcall` wrapper", lambda k: lua[k] / lua["pcall"])
    yield at_most(
        None,
        "LuaJIT `call` overhead ÷ the core from C",
        lambda k: (jit[k] - jit["bare"]) / core[f"{k} default"],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--core", type=Path, required=True, help="the built core_calls.c")
    parser.add_argument("--chart", type=Path, required=True, help="where to draw the chart")
    parser.add_argument("parts", nargs="+", choices=["python", "native"])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        parts = {
            "python": python_rows(folder, arguments.chart),
            "native": native_rows(folder, arguments.core),
        }
        rows = [row for part in arguments.parts for row in parts[part]]
    print("\n| ratio | target | private / shared |\n|---|---|---|", *rows, sep="\n")


if __name__ == "__main__":
    main()
