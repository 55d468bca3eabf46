"""`tripcoil history`."""

import json
from argparse import Namespace
from dataclasses import asdict
from datetime import datetime

from tripcoil import Store
from tripcoil._cli.columns import COLUMNS, Column, lines
from tripcoil._cli.errors import Exit, complain
from tripcoil._cli.target import Host, names_for, read_all, suggesting
from tripcoil._cli.text import shown
from tripcoil._core import quote


def _local_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).astimezone().isoformat(timespec="milliseconds")


_COLUMNS = (
    Column("time", "TIME", _local_time, 0, numeric=False),
    Column("old", "OLD", str, 0, numeric=False),
    Column("new", "NEW", str, 0, numeric=False),
    *(COLUMNS[key] for key in ("reason", "calls_in_window", "failure_rate", "slow_rate")),
)
_CAUSE = Column("cause", "CAUSE", str, 0, numeric=False)


def run(args: Namespace) -> int:
    store = Store._view(args.file)
    with suggesting(Host(store), f"store {quote(args.file)}", args.name):
        is_one = args.name is not None and names_for(Host(store), args.name) == [args.name]
        prefix = "" if args.name is None else f"{args.name}["
        breakers, damage = ([store.get(args.name)], []) if is_one else read_all(store, prefix)
    entries = [
        asdict(entry) | ({} if is_one else {"name": breaker.name})
        for breaker in breakers
        for entry in breaker.history()
    ]
    if not is_one:
        entries.sort(key=lambda entry: entry["time"])

    if args.json:
        print(json.dumps(entries, indent=2))
    elif not entries:
        complain("there has been no transition yet")
    elif is_one:
        print(*lines(_COLUMNS, entries, ["CAUSE", *map(_CAUSE.cell, entries)]), sep="\n")
    else:
        names = ["NAME", *(shown(entry["name"]) for entry in entries)]
        print(*lines((*_COLUMNS, _CAUSE), entries, names), sep="\n")
    for message in damage:
        complain(message)
    return Exit.UNUSABLE if damage else Exit.OK
