"""What a Python under `tripcoil run` loads at its start, as this folder is on its PYTHONPATH.

That may be any version of Python 3, in any environment. Whatever fails here, the program runs.
"""

import os
import sys

_FOLDER = os.path.dirname(os.path.abspath(__file__))
_HOME = os.path.abspath(os.path.join(_FOLDER, "..", "..", ".."))
_SCRIPT = "".join(getattr(sys, "argv", ())[:1])


def _say(message: str) -> None:
    if sys.stderr is not None:
        sys.stderr.write("tripcoil: " + message + "\n")


def _load(name: str, folder: str) -> None:
    """Import the program's own copy of a package, or else the one that `tripcoil run` has."""
    import importlib.util
    from importlib.machinery import PathFinder

    spec = None if importlib.util.find_spec(name) else PathFinder.find_spec(name, [folder])
    if spec is None or spec.loader is None:
        importlib.import_module(name)
        return
    # With the folder on sys.path, the program would see that environment's other packages.
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        for each in list(sys.modules):
            if each.partition(".")[0] == name:
                del sys.modules[each]
        raise


def _guard() -> None:
    _load("tripcoil", _HOME)
    _load("wrapt", os.environ.get("TRIPCOIL_RUN_WRAPT", _HOME))
    import tripcoil

    if tripcoil.Breaker().state == "disabled":  # by TRIPCOIL_DISABLED
        return
    skip = os.environ.get("TRIPCOIL_RUN_SKIP", "")
    try:
        tripcoil.guard_all(skip=skip)
    except OSError as error:  # as in a child that runs as another user
        del os.environ["TRIPCOIL_STORE"]
        _say("this process shares no breakers: " + (error.strerror or str(error)))
        tripcoil.guard_all(skip=skip)


def _uncover(loaded: "set[str]") -> None:
    """Forget the standard modules that we loaded and the program has too, such as its `token`."""
    from importlib.machinery import PathFinder

    folders = ["", os.path.dirname(os.path.realpath(_SCRIPT))]
    for name in loaded & sys.stdlib_module_names:
        spec = PathFinder.find_spec(name, folders)
        if spec and spec.origin:
            for each in loaded:
                if each.partition(".")[0] == name:
                    del sys.modules[each]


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
    if os.path.basename(_SCRIPT) == "opentelemetry-instrument":
        sys.addaudithook(lambda event, _: _stay_first() if event == "os.exec" else None)
    ours = sys.modules.pop(__name__)
    try:
        # The program's own comes first, as it may extend sys.path or apply gevent's patches.
        __import__(__name__)
    finally:
        sys.modules.setdefault(__name__, ours)
        _stay_first()
        before = set(sys.modules)
        try:
            _guard()
            _uncover(set(sys.modules) - before)
        except Exception as error:
            sys.meta_path.insert(0, _Unguarded(error))


# If the program has none, Python's `site` expects the ImportError that this raises.
_start()
