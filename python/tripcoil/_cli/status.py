"""`tripcoil status`."""

import json
import math
import shutil
import sys
import textwrap
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from tripcoil._cli import in_force, shadow
from tripcoil._cli.columns import COLUMNS, applicable, duration, latency, lines, percent
from tripcoil._cli.errors import Exit, complain
from tripcoil._cli.pools import by_pool, indent, outline, summary
from tripcoil._cli.target import Status, Target, opened
from tripcoil._cli.text import shown
from tripcoil._overrides import covers
from tripcoil._stats import SHADOW_STATS

# Longer names wrap rather than push statistics out of a narrow terminal.
_NAME_ROOM = 24

_FORMATS: dict[str, Callable[[Any], str]] = {
    "name": shown,
    "pool": shown,
    "share": COLUMNS["share"].format,
    "retry_after": duration,
    "sync_age": duration,
    "state_age": duration,
    "shadow_failure_seconds": duration,
    "failure_rate": percent,
    "slow_rate": percent,
    "latency_p50": latency,
    "latency_p99": latency,
    "usual_latency": latency,
    "usual_failure_rate": percent,
}


def run(args: Namespace) -> int:
    with opened(args, writable=False) as target:
        if args.name is None:
            return _show_all(target, args.json)
        try:
            status = target.status(args.name)
        except KeyError:
            members = [each for each in target.statuses()[0] if covers(args.name, each["name"])]
            if not members:
                raise
            return _show_members(args.name, members, args.json)
        if args.json:
            print(json.dumps(status, indent=2))
            return Exit.OK
        evidence = shadow.sentence([status])
        hidden = in_force.KEYS if evidence else (*in_force.KEYS, *SHADOW_STATS)
        for key, value in status.items():
            if value is not None and key not in hidden:
                print(f"{key:20} {_FORMATS.get(key, str)(value)}")
        if evidence and shadow.still_in([status]):
            print(f"{'in shadow':20} {evidence}")
        for heading, texts in in_force.details(status):
            for row, line in enumerate(texts):
                print(f"{heading * (row == 0):20} {line}")
    return Exit.OK


def _show_all(target: Target, as_json: bool) -> int:
    statuses, damage = target.statuses()
    if as_json:
        _print_array(statuses)
    else:
        if rows := list(statuses):
            _print_table(rows)
        elif not damage:
            complain("there are no breakers yet")
        if notes := [*shadow.notes(rows), *in_force.notes(rows, target.overrides())]:
            print("", *notes, sep="\n")
    for message in damage:
        complain(message)
    return Exit.UNUSABLE if damage else Exit.OK


def _print_array(statuses: Iterable[Status]) -> None:
    """As `json.dumps` would, but without holding them all."""
    before = "["
    for status in statuses:
        print(before, textwrap.indent(json.dumps(status, indent=2), "  "), sep="\n", end="")
        before = ","
    print("[]" if before == "[" else "\n]")


def _show_members(name: str, members: Sequence[Status], as_json: bool) -> int:
    hosts = by_pool(members).get(name)
    if as_json:
        print(json.dumps(summary(name, hosts) | {"hosts": hosts} if hosts else members, indent=2))
    else:
        _print_table(hosts or members)
        if notes := list(shadow.notes(hosts or members)):
            print("", *notes, sep="\n")
    return Exit.OK


def _print_table(statuses: Sequence[Status]) -> None:
    room = shutil.get_terminal_size().columns if sys.stdout.isatty() else math.inf
    print(*_table(outline(statuses), room), sep="\n")


def _table(statuses: Sequence[Status], room: float) -> Iterator[str]:
    """Names come last, where they are never cut, and their width moves nothing."""
    names = ["NAME", *(indent(status) + shown(status["name"]) for status in statuses)]
    columns = applicable(list(COLUMNS.values()), statuses)
    return lines(columns, statuses, names, room - min(max(map(len, names)), _NAME_ROOM))
