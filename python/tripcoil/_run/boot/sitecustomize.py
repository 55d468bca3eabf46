"""What a Python under `tripcoil run` loads at its start, as this folder is on its PYTHONPATH.

That may be any version of Python 3, in any environment. Whatever fails here, the program runs.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_FOLDER = os.path.dirname(os.path.abspath(__file__))
_HOME = os.path.abspath(os.path.join(_FOLDER, "..", "..", ".."))


def _say(message: str) -> None:
    if sys.stderr is not None:
        sys.stderr.write("tripcoil: " + message + "\n")


class _Ours:
    """The last finder, for a program that has no copy of its own of what `tripcoil run` needs.

    With their folder on sys.path, the program would see that environment's other packages.
    """

    def __init__(self) -> None:
        self._folders = {"tripcoil": _HOME, "wrapt": os.environ.get("TRIPCOIL_RUN_WRAPT", _HOME)}

    def find_spec(self, name: str, path: object = None, target: object = None) -> "Any":
        if name not in self._folders:
            return None
        from importlib.machinery import PathFinder

        return PathFinder.find_spec(name, [self._folders[name]])


def _guard() -> None:
    import tripcoil
    from tripcoil._run.guard_all import begin

    if tripcoil.Breaker().state == "disabled":  # by TRIPCOIL_DISABLED
        return
    skip = os.environ.get("TRIPCOIL_RUN_SKIP", "")
    try:
        begin([skip], 1000, {})
    except OSError as error:  # as in a child that runs as another user
        del os.environ["TRIPCOIL_STORE"]
        _say("this process shares no breakers: " + (error.strerror or str(error)))
        begin([skip], 1000, {})


class _Unguarded:
    """Says so when a client is imported. A helper that has none keeps a clean stderr."""

    def __init__(self, error: Exception) -> None:
        self._cause = type(error).__name__ + ": " + str(error)
        self._libraries = os.environ.get("TRIPCOIL_RUN_LIBRARIES", "").split(",")

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name in self._libraries:
            self._libraries = []
            advice = " runs unguarded; it needs tripcoil[run] installed ("
            _say(sys.executable + advice + self._cause + ")")


def _stay_first() -> None:
    """OpenTelemetry puts its own sitecustomize first, and that one looks for no other."""
    folders = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    if _FOLDER in folders:
        folders.sort(key=lambda folder: folder != _FOLDER)
        os.environ["PYTHONPATH"] = os.pathsep.join(folders)


def _start() -> None:
    sys.path[:] = [each for each in sys.path if os.path.abspath(each) != _FOLDER]
    if os.path.basename("".join(getattr(sys, "argv", ())[:1])) == "opentelemetry-instrument":
        sys.addaudithook(lambda event, _: _stay_first() if event == "os.exec" else None)
    ours = sys.modules.pop(__name__)
    try:
        # The program's own comes first, as it may extend sys.path or apply gevent's patches.
        __import__(__name__)
    finally:
        sys.modules.setdefault(__name__, ours)
        _stay_first()
        sys.meta_path.append(_Ours())
        try:
            _guard()
        except Exception as error:
            sys.meta_path[:] = [each for each in sys.meta_path if not isinstance(each, _Ours)]
            sys.meta_path.insert(0, _Unguarded(error))


# If the program has none, Python's `site` expects the ImportError that this raises.
_start()
