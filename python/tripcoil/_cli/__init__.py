"""The `tripcoil` command: runs a subcommand, and turns whatever stops it into an exit status."""

import io
import os
import sys
from collections.abc import Sequence

from tripcoil._cli import arguments
from tripcoil._cli.errors import CommandError, Exit, complain, describe, is_closed_pipe
from tripcoil._environment import SWITCHES

# The extra that installs each optional module.
_EXTRAS = {"rich": "top", "redis": "redis", "wrapt": "run"}


def main(argv: Sequence[str] | None = None) -> int:
    if sys.stdout is None:  # the caller closed it
        sys.stdout = io.StringIO()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            args = arguments.parse(sys.argv[1:] if argv is None else argv)
            # They are a service's. A command that checks its settings must see those as they are.
            for name in () if args.command == "run" else SWITCHES:
                os.environ.pop(name, None)
            return int(args.run(args))
        finally:
            _flush()
    except KeyboardInterrupt:
        return Exit.INTERRUPTED
    except CommandError as error:
        complain(str(error))
        return error.status
    except OSError as error:
        if is_closed_pipe(error):
            return Exit.PIPE_CLOSED
        complain(describe(error))
        return Exit.UNUSABLE
    except ValueError as error:
        complain(str(error))
        return Exit.USAGE
    except ModuleNotFoundError as error:
        if error.name not in _EXTRAS:
            raise
        extra = _EXTRAS[error.name]
        complain(
            f"this needs the {error.name} package: pip install '.[{extra}]' in tripcoil's clone"
        )
        return Exit.UNUSABLE


def _flush() -> None:
    try:
        print(end="", flush=True)
    except OSError:
        # Or the interpreter would fail on the same bytes again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise
