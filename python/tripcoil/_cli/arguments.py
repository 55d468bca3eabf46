"""The command line's grammar and its help."""

import argparse
import contextlib
import os
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence

from tripcoil import __version__
from tripcoil._cli import control, history, metrics, overrides, remove, status, sync, top, values
from tripcoil._cli import run as launch
from tripcoil._cli.text import FILE_HELP, masked
from tripcoil._core import check_name
from tripcoil._environment import store_path
from tripcoil._fleet import DEFAULT_NAMESPACE, URL_VARIABLE

_EPILOG = """\
examples:
  tripcoil run --shadow -- gunicorn app:app
  tripcoil status /run/shop/breakers
  tripcoil trip /run/shop/breakers payments --seconds 120
  tripcoil reset --fleet payments
  tripcoil set /run/shop/breakers payments failure_threshold=2 cooldown=5s

exit status:
  0  done
  1  the store or Redis cannot be used, or an extra is not installed
  2  wrong arguments
  3  no breaker has that name
  4  it had no effect: trip on a manual state, a breaker without room,
     unset of no override, or set that leaves one not in force
"""

_CONTROLS = {
    "trip": "open a breaker now; it then probes and recovers as usual",
    "force-open": "make a breaker reject every call, until it is reset",
    "disable": "make a breaker admit every call, until it is reset",
    "reset": "close a breaker, with an empty window",
}

_NAME_HELP = "a breaker's name; put -- before one that starts with a dash"
_FLEET_USAGE = "(--redis URL | --fleet) [--namespace NS]"


def parse(argv: Sequence[str]) -> Namespace:
    """Return the arguments, or exit with the help or a usage error."""
    parser = _build()
    # argparse repeats what it cannot parse, so mistakes are found in a copy without passwords.
    args, unknown = parser.parse_known_args([masked(argument) for argument in argv])
    if unknown:
        options = [word.partition("=")[0] for word in unknown if word.startswith("-")]
        args.parser.error(f"unknown option {options[0]!r}" if options else "too many arguments")

    args = parser.parse_args(argv)
    if args.name == []:  # older versions of argparse swallow a NAME that is itself "--"
        args.name = "--"
    if "fleet" in args:
        _choose_target(args.parser, args)
    if args.command != "run" and not ("fleet" in args and args.redis):
        _choose_file(args.parser, args)
    if args.file is not None and "://" in args.file:
        args.parser.error("FILE must be a store's path, not a URL")
    if args.name is not None:
        try:
            check_name(args.name)
        except ValueError:  # in words that repeat what may be a URL in the wrong place
            args.parser.error("NAME must be 1 to 255 bytes of UTF-8")
    return args


def _build() -> ArgumentParser:
    parser = ArgumentParser(
        prog="tripcoil",
        description="Watch and control the circuit breakers of a host or a fleet.",
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"tripcoil {__version__}")
    parser.set_defaults(file=None, name=None)
    commands = parser.add_subparsers(
        title="commands", dest="command", metavar="COMMAND", required=True
    )

    def add(name: str, run: Callable[[Namespace], int], summary: str) -> ArgumentParser:
        description = f"{summary[0].upper()}{summary[1:]}."
        command = commands.add_parser(
            name, help=summary, description=description, allow_abbrev=False
        )
        command.set_defaults(run=run, parser=command)
        return command

    launch.add_arguments(add("run", launch.run, "run a command with all its clients guarded"))

    command = add("status", status.run, "show every breaker, or one in full")
    _add_target(command, "[NAME] [--json]")
    command.add_argument("--json", action="store_true", help="an array, or with NAME one object")

    command = add("history", history.run, "show what breakers have done, oldest first")
    _add_file(command, "[NAME] [--json]")
    command.add_argument("--json", action="store_true", help="an array, with times since 1970")

    command = add("top", top.run, "watch a store's breakers live")
    command.epilog = "Needs rich: pip install '.[top]' in a clone. The keys are shown on screen."
    command.add_argument("file", nargs="?", metavar="FILE", help=FILE_HELP)
    command.add_argument(
        "--interval",
        type=float,
        default=1,
        metavar="S",
        help="seconds between samples (default: 1)",
    )

    command = add("metrics", metrics.run, "print a store's metrics for Prometheus")
    command.add_argument("file", nargs="?", metavar="FILE", help=FILE_HELP)

    for name, summary in _CONTROLS.items():
        command = add(name, control.run, summary)
        command.epilog = "The name of a group or a pool stands for all the members that it has."
        _add_target(command, "NAME [--seconds S]" if name == "trip" else "NAME")
        if name == "trip":
            command.add_argument(
                "--seconds",
                type=values.seconds,
                metavar="S",
                help="stay open this long, as 300 or 5m (default: the cool-down)",
            )

    command = add("set", overrides.run, "override settings in every worker, until unset")
    command.epilog = "The name of a group or a pool stands for all its members, future ones too."
    _add_target(command, "NAME SETTING=VALUE...")
    command.add_argument(
        "words",
        nargs="*",
        default=[],
        metavar="SETTING=VALUE",
        help="a value is like 0.5, 30s, 250ms or off",
    )

    command = add("unset", overrides.run, "go back to the settings in the workers' code")
    _add_target(command, "NAME [SETTING...]")
    command.add_argument(
        "words", nargs="*", default=[], metavar="SETTING", help="default: all of them"
    )

    command = add("remove", remove.run, "forget a breaker, with its state and counts")
    command.epilog = "A worker that still uses it goes on with a new one of that name."
    _add_file(command, "NAME")

    sync.add_arguments(add("sync", sync.run, "keep a store in step with a fleet, through Redis"))
    return parser


def _add_file(command: ArgumentParser, rest: str) -> None:
    command.usage = f"%(prog)s [FILE] {rest}"
    # With nargs="?", argparse would not look for NAME after an option.
    command.add_argument("file", metavar="FILE", help=FILE_HELP).required = False
    command.add_argument("name", metavar="NAME", help=_NAME_HELP).required = False


def _add_target(command: ArgumentParser, rest: str) -> None:
    _add_file(command, rest)
    command.usage = f"{command.usage}\n       %(prog)s {_FLEET_USAGE} {rest}"
    fleet = command.add_argument_group("in place of FILE")
    url = fleet.add_mutually_exclusive_group()
    url.add_argument("--redis", metavar="URL", help="act on the fleet at this URL")
    url.add_argument("--fleet", action="store_true", help=f"the same, at ${URL_VARIABLE}")
    fleet.add_argument(
        "--namespace", metavar="NS", help=f"the fleet's namespace (default: {DEFAULT_NAMESPACE!r})"
    )


def _choose_target(command: ArgumentParser, args: Namespace) -> None:
    """Only an option ever selects the fleet."""
    if args.fleet:
        args.redis = os.environ.get(URL_VARIABLE)
        if not args.redis:
            command.error(f"--fleet needs a Redis URL in {URL_VARIABLE}")

    if args.redis is None:
        if args.namespace is not None:
            command.error("--namespace needs --redis URL or --fleet")
    else:
        if args.name is not None and "words" in args:
            args.words = [args.name, *args.words]
        elif args.name is not None:
            command.error("give FILE or a fleet, not both")
        if "://" not in args.redis:
            command.error("the fleet needs a URL, such as redis://HOST:PORT")
        args.file, args.name = None, args.file
        if args.namespace is None:
            args.namespace = DEFAULT_NAMESPACE
        if args.name is None and args.command != "status":
            command.error("give NAME")


def _choose_file(command: ArgumentParser, args: Namespace) -> None:
    """Where there is a default FILE, a first word that is no path may be NAME."""
    takes_name = args.command not in ("top", "metrics", "sync")
    may_be_name = takes_name and (args.name is None or "words" in args)
    if args.file is None or (may_be_name and not _is_path(args.file)):
        default = _default_file()
        if default is None and args.file is None:
            fleet = ", --redis URL or --fleet" if "fleet" in args else ""
            command.error(f"give FILE{fleet}, set TRIPCOIL_STORE, or go to where `run` started")
        if default is not None:
            if args.name is not None:
                args.words = [args.name, *args.words]
            args.file, args.name = default, args.file
    if takes_name and args.name is None and args.command not in ("status", "history"):
        command.error("give FILE and NAME" if _default_file() is None else "give NAME")


def _is_path(word: str) -> bool:
    return os.path.isfile(word) or os.path.isabs(word) or word.startswith(("./", "../"))


def _default_file() -> str | None:
    """TRIPCOIL_STORE, or else the store that `tripcoil run` has made for the working folder."""
    if path := store_path():
        return path
    with contextlib.suppress(OSError):
        path = launch.default_store()
        if launch.is_private(os.path.dirname(path)) and os.path.isfile(path):
            return path
    return None
