"""`tripcoil trip`, `force-open`, `disable` and `reset`."""

import contextlib
import logging
from argparse import Namespace

from tripcoil import State
from tripcoil._cli.columns import duration
from tripcoil._cli.errors import Exit, complain
from tripcoil._cli.target import Host, Target, names_for, opened, status_of
from tripcoil._cli.text import shown
from tripcoil._events import logger


def run(args: Namespace) -> int:
    # With no handler, logging would repeat the transition on stderr.
    logger().addHandler(logging.NullHandler())
    statuses = []
    with opened(args, writable=True) as target:
        names = names_for(target, args.name)
        for name in names:
            # A member may have left the store since the listing.
            with contextlib.suppress(*[KeyError] * (name != args.name)):
                statuses.append(_change(target, name, args))
    if names != [args.name] and args.command in ("force-open", "disable"):
        complain(f"members that {shown(args.name)} makes later start closed: repeat this for them")
    return max(statuses, default=Exit.NO_EFFECT)


def _change(target: Target, name: str, args: Namespace) -> Exit:
    before, _ = _state(target, name)
    match args.command:
        case "trip":
            target.trip(name, args.seconds)
        case "force-open":
            target.force_open(name)
        case "disable":
            target.disable(name)
        case "reset":
            target.reset(name)
    state, retry_after = _state(target, name)

    if args.command == "trip" and state in (State.FORCED_OPEN, State.DISABLED):
        complain(f"{shown(name)} is {state}, which trip does not change; reset it first")
        return Exit.NO_EFFECT
    wait = "" if retry_after is None else f", probe in {duration(retry_after)}"
    print(f"{shown(name)}: {before} -> {state}{wait}")
    shadow = isinstance(target, Host) and target.store.get(name).settings["shadow"]
    if shadow and state in (State.OPEN, State.FORCED_OPEN):
        complain(f"{shown(name)} is in shadow mode, so its calls still run")
    return Exit.OK


def _state(target: Target, name: str) -> tuple[str, float | None]:
    """With the seconds to a probe. The status of a pool's host would read all its peers."""
    status = status_of(target.store.get(name)) if isinstance(target, Host) else target.status(name)
    return status["state"], status["retry_after"]
