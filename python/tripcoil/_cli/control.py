"""`tripcoil trip`, `force-open`, `disable` and `reset`."""

import logging
from argparse import Namespace

from tripcoil import State
from tripcoil._cli.columns import duration
from tripcoil._cli.errors import CommandError, Exit, complain
from tripcoil._cli.target import Host, opened
from tripcoil._cli.text import shown
from tripcoil._events import logger


def run(args: Namespace) -> int:
    # With no handler, logging would repeat the transition on stderr.
    logger().addHandler(logging.NullHandler())
    name = args.name
    with opened(args, writable=True) as target:
        before = target.status(name)
        match args.command:
            case "trip":
                target.trip(name, args.seconds)
            case "force-open":
                target.force_open(name)
            case "disable":
                target.disable(name)
            case "reset":
                target.reset(name)
        after = target.status(name)
        shadow = isinstance(target, Host) and target.store.get(name).settings["shadow"]

    state = after["state"]
    if args.command == "trip" and state in (State.FORCED_OPEN, State.DISABLED):
        message = f"{shown(name)} is {state}, which trip does not change; reset it first"
        raise CommandError(Exit.NO_EFFECT, message)
    wait = "" if after["retry_after"] is None else f", probe in {duration(after['retry_after'])}"
    print(f"{shown(name)}: {before['state']} -> {state}{wait}")
    if shadow and state in (State.OPEN, State.FORCED_OPEN):
        complain(f"{shown(name)} is in shadow mode, so its calls still run")
    return Exit.OK
