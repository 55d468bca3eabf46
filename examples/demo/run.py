"""Plays the same trouble to three clients: with no breaker, fixed rules and no settings."""

import logging
import subprocess
import tempfile
from collections import Counter
from pathlib import Path
from statistics import mean

from traffic import CALLS_A_SECOND, SECONDS, TROUBLE, Call, Client, Health

from tripcoil import Breaker
from tripcoil.testing import ManualClock

MARK_SECONDS = 2
ROW = "{:<12} {:<25} {:>5} {:>6} {:>8} {:>9} {:>8}"

INTRODUCTION = f"""\
Each row is a client making {CALLS_A_SECOND} calls a second for {SECONDS} s. Breakers are real;
the dependency, which usually answers in 50 ms, and the clock are simulated.

  fixed rules  Breaker("api", failure_threshold=5, cooldown=5)
  no settings  Breaker("api")

A mark is {MARK_SECONDS} s of calls:  # good  ~ good, but over 1 s  + only some good
                         x failed  . rejected by the breaker
"at once" is the most calls that waited together, each holding a thread or task.
"""

# A title, the trouble, the client's timeout, and what to see in it.
SCENES = (
    (
        "An outage: every call is refused.",
        Health(down=True),
        1,
        "Both breakers spare the dependency, and lose some good calls before they retry.",
    ),
    (
        "An overload: it can serve half of the calls, and the rest queue.",
        Health(capacity=CALLS_A_SECOND / 2),
        1,
        "Fixed rules admit all calls or none. The default finds how many can be served.",
    ),
    (
        "Only slow: every call succeeds, but takes 8 s.",
        Health(latency=8),
        30,
        "Fixed rules see nothing wrong, unless you give them slow_call. The default acts\n"
        "after 5 s: callers wait less, but it rejects calls that would have succeeded.",
    ),
)


def mark(calls: list[Call]) -> str:
    outcomes = Counter(call.outcome for call in calls)
    if outcomes["good"] >= 0.9 * len(calls):
        return "~" if mean(call.waited for call in calls) > 1 else "#"
    if outcomes["good"] >= 0.1 * len(calls):
        return "+"
    return "x" if outcomes["failed"] > outcomes["rejected"] else "."


def row(name: str, client: Client) -> str:
    marks = "".join(
        mark([call for call in client.calls if call.second // MARK_SECONDS == place])
        for place in range(SECONDS // MARK_SECONDS)
    )
    outcomes = Counter(call.outcome for call in client.calls)
    counts = (outcomes[outcome] for outcome in ("good", "failed", "rejected"))
    wait = f"{mean(call.waited for call in client.calls):.2f} s"
    return ROW.format(name, marks, *counts, wait, client.most_waiting)


def compare(trouble: Health, timeout: float, store: Path) -> None:
    span = " " * (TROUBLE.start // MARK_SECONDS) + f"{'trouble':-^{len(TROUBLE) // MARK_SECONDS}}"
    print(ROW.format("", span, "good", "failed", "rejected", "mean wait", "at once"))
    with ManualClock() as clock:
        breakers = {
            "no breaker": None,
            "fixed rules": Breaker("api", failure_threshold=5, cooldown=5),
            "no settings": Breaker("api", store=store),
        }
        for name, breaker in breakers.items():
            client = Client(breaker, trouble, timeout)
            client.play(clock)
            print(row(name, client), flush=True)


def main() -> None:
    logging.getLogger("tripcoil").setLevel(logging.ERROR)  # the marks show the transitions
    print(INTRODUCTION)
    with tempfile.TemporaryDirectory() as folder:
        for number, (title, trouble, timeout, lesson) in enumerate(SCENES):
            store = Path(folder, str(number))
            print(f"{title} Timeout {timeout} s.")
            compare(trouble, timeout, store)
            print(lesson, end="\n\n")
        print("That last breaker is in a file, so programs in Lua can share it:", flush=True)
        for interpreter in "lua5.4", "luajit":
            subprocess.run([interpreter, Path(__file__).with_name("share.lua"), store], check=True)


if __name__ == "__main__":
    main()
