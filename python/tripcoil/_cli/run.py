"""`tripcoil run`: becomes a command, in an environment that has each of its Pythons guarded."""

import binascii
import contextlib
import importlib.util
import os
import re
import shutil
import signal
import stat
import sys
import tempfile
from argparse import REMAINDER, ArgumentParser, Namespace
from collections.abc import Sequence

from tripcoil import Breaker, Group, State, _run
from tripcoil._cli.errors import complain, describe
from tripcoil._cli.text import masked, shown
from tripcoil._environment import store_path
from tripcoil._run import libraries

_BOOT = os.path.join(os.path.dirname(os.path.abspath(_run.__file__)), "boot")
# What a shell reports.
_CANNOT_RUN, _NOT_FOUND = 126, 127


def add_arguments(command: ArgumentParser) -> None:
    command.usage = "%(prog)s [--store FILE] [--shadow] [--skip LIBRARY,...] -- COMMAND..."
    command.epilog = "Needs wrapt: pip install '.[run]' in a clone. The exit status is COMMAND's."
    command.add_argument(
        "--store",
        dest="path",
        metavar="FILE",
        help="the workers' store (default: $TRIPCOIL_STORE, or a file for the working folder)",
    )
    command.add_argument("--shadow", action="store_true", help="count, but reject nothing")
    command.add_argument(
        "--skip",
        action="append",
        default=[],
        metavar="LIBRARY,...",
        help=f"leave these unguarded: {', '.join(libraries.OLDEST)}",
    )
    command.add_argument("words", nargs=REMAINDER, metavar="COMMAND", help="and its arguments")


def run(args: Namespace) -> int:
    words = args.words[args.words[:1] == ["--"] :]
    if not words or not words[0]:
        args.parser.error("give COMMAND")
    if args.path is not None and (not args.path or "://" in args.path):
        args.parser.error("FILE must be a store's path")
    skipped = libraries.named(map(masked, args.skip))
    wrapt = importlib.util.find_spec("wrapt")
    if wrapt is None or wrapt.origin is None:
        raise ModuleNotFoundError(name="wrapt")

    if args.shadow:
        os.environ["TRIPCOIL_SHADOW"] = "1"
    # A breaker reads the switches, so a wrong value is refused before the command has begun.
    if Breaker().state is State.DISABLED:
        _say("TRIPCOIL_DISABLED is on, so every call goes through and none is shown")
    else:
        _prepare_store(args.path or store_path())
    os.environ.update(
        PYTHONPATH=os.pathsep.join(filter(None, (_BOOT, os.environ.get("PYTHONPATH")))),
        TRIPCOIL_RUN_WRAPT=os.path.dirname(os.path.dirname(wrapt.origin)),
        TRIPCOIL_RUN_SKIP=",".join(sorted(skipped)),
        TRIPCOIL_RUN_LIBRARIES=",".join(sorted(libraries.OLDEST.keys() - skipped)),
    )
    if option := _isolating_option(words):
        _say(f"Python's {option} leaves this command unguarded: drop it, or call guard_all()")
    try:
        return _become(words)
    except OSError as error:
        _say(f"cannot run {shown(masked(words[0]))}: {describe(error)}")
        return _NOT_FOUND if isinstance(error, FileNotFoundError) else _CANNOT_RUN


def _say(message: str) -> None:
    if sys.stderr is not None:
        with contextlib.suppress(OSError):
            complain(message)


def default_store() -> str:
    """The store of what this user runs in the working folder, which stands for one service."""
    user = ""
    if sys.platform != "win32":  # where each has a folder anyway
        user = f"-{os.geteuid()}"
    here = os.getcwd()
    label = re.sub(r"[^\w-]+", "_", os.path.basename(here), flags=re.ASCII)[:40].strip("-")
    name = f"{label or 'root'}-{binascii.crc32(os.fsencode(here)):08x}"
    return os.path.join(tempfile.gettempdir(), f"tripcoil{user}", name)


def is_private(folder: str) -> bool:
    """Whether this is a folder, and no link, that only this user can write."""
    status = os.lstat(folder)
    is_ours = sys.platform == "win32" or (
        status.st_uid == os.geteuid() and not status.st_mode & 0o22
    )
    return is_ours and stat.S_ISDIR(status.st_mode)


def _prepare_store(path: str | None) -> None:
    """A store that the user chose must open. Without one the command runs all the same."""
    if path:
        return _open(path)
    os.environ.pop("TRIPCOIL_STORE", None)
    try:
        folder, name = os.path.split(default_store())
        with contextlib.suppress(FileExistsError):
            os.mkdir(folder, 0o700)
        if not is_private(folder):
            _say(f"{shown(folder)} is not this user's alone, so the store is in a new folder")
            folder = tempfile.mkdtemp(prefix="tripcoil-")
        _open(path := os.path.join(folder, name))
        # systemd deletes old temporary files, even open ones, unless they are sticky.
        with contextlib.suppress(OSError):
            os.chmod(path, os.stat(path).st_mode | stat.S_ISVTX)
        _say(f"the store is {shown(path)}")
    except OSError as error:
        os.environ.pop("TRIPCOIL_STORE", None)
        _say(f"workers will share no breakers; give --store FILE ({describe(error)})")


def _open(path: str) -> None:
    os.environ["TRIPCOIL_STORE"] = path = os.path.abspath(os.path.expanduser(path))
    Group("all", store=path)


def _isolating_option(words: Sequence[str]) -> str | None:
    """The option, if any, with which the command's Python ignores PYTHONPATH or sitecustomize."""
    path = shutil.which(words[0])
    if path and os.path.isfile(path):
        with contextlib.suppress(OSError), open(path, "rb") as file:
            if file.read(2) == b"#!":
                words = os.fsdecode(file.readline(256)).split()
    rest = iter(words)
    if any(re.fullmatch(r"python[\d.t]*(\.exe)?", os.path.basename(word)) for word in rest):
        for word in rest:
            flags = re.fullmatch(r"-([^-cmWX]*)(.?)(.*)", word)
            if flags and (found := re.search("[EIS]", flags[1])):
                return f"-{found[0]}"
            if not flags or flags[2] in ("c", "m") or word == "-":
                break
            if flags[2] in ("W", "X") and not flags[3]:
                next(rest, None)
    return None


def _become(words: list[str]) -> int:
    if sys.platform == "win32":  # whose exec does not keep the process
        import subprocess

        signal.signal(signal.SIGINT, lambda *_: None)  # the console sends it to the command too
        return subprocess.call(words, close_fds=False)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # which Python ignores, and exec would pass on
        signal.signal(number, signal.SIG_DFL)
    os.execvp(words[0], words)
