"""Plays the same trouble to three clients: no breaker, a classic one and one with no settings."""

import asyncio
import logging
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from traffic import CALLS_A_SECOND, PHASES, TIMEOUT, Client, Phase

from tripcoil import Breaker

MARKS = {"good": ("#", 32), "failed": ("x", 31), "rejected": (".", 33)}  # and their ANSI colours
BAR = 10
ROW = "{:>4}  {}   {} {:<10}   {} {}"


def marks(outcome: str, count: int = 1) -> str:
    mark, colour = MARKS[outcome]
    if sys.stdout.isatty() and not os.environ.get("NO_COLOR"):
        return f"\x1b[{colour}m{mark * count}\x1b[0m"
    return mark * count


def bar(outcomes: Counter[str]) -> str:
    """Each outcome's share of the calls that ended."""
    text, drawn, counted = "", 0, 0
    for outcome in MARKS:
        counted += outcomes[outcome]
        end = round(BAR * counted / max(1, outcomes.total()))
        text, drawn = text + marks(outcome, end - drawn), end
    return text + " " * (BAR - drawn)


def doing(client: Client) -> str:
    assert client.breaker
    stats = client.breaker.stats()
    if stats.state == "closed" and stats.limit is not None:
        return f"{stats.limit} at a time ({stats.limit_reason})"
    return stats.state


async def play(clients: dict[str, Client]) -> dict[str, Counter[str]]:
    """Prints a row each second, and returns each client's totals."""
    loop = asyncio.get_running_loop()
    start, second = loop.time(), 0
    totals = {name: Counter[str]() for name in clients}
    _, classic, default = clients.values()

    async with asyncio.TaskGroup() as tasks:
        slots = [
            tasks.create_task(client.dependency.serve(slot))
            for client in clients.values()
            for slot in range(Phase.slots)
        ]
        for phase in PHASES:
            print(f"\n{phase.title}")
            print(ROW.format("", "no breaker", "classic   ", "", "no settings", "").rstrip())
            for client in clients.values():
                client.dependency.phase = phase
            for _ in range(phase.seconds):
                for sent in range(1, CALLS_A_SECOND + 1):
                    for client in clients.values():
                        tasks.create_task(client.call())
                    await asyncio.sleep(start + second + sent / CALLS_A_SECOND - loop.time())
                second += 1
                bars = [bar(client.outcomes) for client in clients.values()]
                row = f"{second} s", bars[0], bars[1], doing(classic), bars[2], doing(default)
                print(ROW.format(*row), flush=True)
                for name, client in clients.items():
                    totals[name] += client.outcomes
                    client.outcomes.clear()
        for slot in slots:
            slot.cancel()
    return totals


async def compare(store: Path) -> None:
    clients = {
        "no breaker": Client(None),
        "classic": Client(Breaker("classic", failure_threshold=5, cooldown=5, store=store)),
        "no settings": Client(Breaker("default", store=store)),
    }
    print(f"Three clients each make {CALLS_A_SECOND} calls a second, with a {TIMEOUT} s timeout,")
    print("to a simulated dependency. A breaker rejects calls while it is open.\n")
    print("  classic      Breaker(failure_threshold=5, cooldown=5)")
    print("  no settings  Breaker()\n")
    print("A bar is one second's calls:  " + "  ".join(f"{marks(o)} {o}" for o in MARKS))

    totals = await play(clients)

    print("\n" + "In all".ljust(12) + "".join(f"{outcome:>10}" for outcome in MARKS))
    for name, outcomes in totals.items():
        print(f"{name:<12}" + "".join(f"{outcomes[outcome]:>10}" for outcome in MARKS))


def show_from_lua(store: Path) -> None:
    print("\nBoth breakers are in a file, which programs in Lua can share:", flush=True)
    for interpreter in "lua5.4", "luajit":
        subprocess.run([interpreter, Path(__file__).with_name("share.lua"), store], check=True)


def main() -> None:
    logging.getLogger("tripcoil").setLevel(logging.ERROR)  # the rows show the transitions
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder, "breakers")
        asyncio.run(compare(store))
        show_from_lua(store)


if __name__ == "__main__":
    main()
