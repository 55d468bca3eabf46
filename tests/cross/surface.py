"""Lists what the installed tripcoil exports, one line for each owner of names.

    python tests/cross/surface.py SOURCE > tests/cross/surface.txt

SOURCE is the tree that it was built from. A parameter that
can only be given by keyword ends in "=".
"""

import ast
import contextlib
import importlib
import inspect
import io
import json
import logging
import pkgutil
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import redis
from opentelemetry.sdk.trace import TracerProvider

import tripcoil
from tripcoil._cli import main

sys.path.append(str(Path(__file__).resolve().parents[2]))

from tests.servers import Redis, wait_for

# The classes in the LuaLS annotations that users meet.
LUA_PUBLIC = re.compile(
    r"Breaker|Event|Group|HistoryEntry|Host|Permit|Pool|Stats|\w*(Options|Settings)"
)


def public(names):
    return sorted(name for name in names if not name.startswith("_"))


def modules():
    names = public(module.name for module in pkgutil.iter_modules(tripcoil.__path__))
    return [tripcoil, *(importlib.import_module(f"tripcoil.{name}") for name in names)]


def members(cls):
    """The names that tripcoil gives a class. A client's rejection has only the base's."""
    bases = [base for base in cls.__mro__ if base.__module__.partition(".")[0] == "tripcoil"]
    if issubclass(cls, tripcoil.RejectedError):
        bases = [base for base in bases if base.__module__ == "tripcoil"]
    return public(
        {name for base in bases for name in (*vars(base), *inspect.get_annotations(base))}
    )


def parameters(function):
    for each in inspect.signature(function).parameters.values():
        if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD) and each.name != "self":
            yield each.name
        elif each.kind == each.KEYWORD_ONLY:
            yield f"{each.name}="


def python_names():
    for module in modules():
        yield module.__name__, sorted(module.__all__)
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            callables = {} if value in (tripcoil.State, tripcoil.Stats) else {path: value}
            if isinstance(value, type):
                yield path, members(value)
                found = {f"{path}.{each}": getattr(value, each, None) for each in members(value)}
                callables |= {key: each for key, each in found.items() if callable(each)}
            for key, each in callables.items():
                with contextlib.suppress(ValueError):  # a class of C's with no constructor
                    yield f"{key}()", list(parameters(each))
    yield "Breaker.settings", sorted(tripcoil.Breaker(adaptive=False).settings)


def python_keywords(source):
    """What `**settings` and `**options` take, by their TypedDicts."""
    names = set()
    for file in (source / "python").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.ClassDef) and "total" in (word.arg for word in node.keywords):
                names |= {line.target.id for line in node.body if isinstance(line, ast.AnnAssign)}
    yield "python keywords", sorted(names)


def lua_classes(source):
    """The public fields of each public class in the annotations."""
    for file in sorted((source / "lua").rglob("*.lua")):
        blocks = re.findall(r"^---@class tripcoil\.(\w+).*\n((?:---.*\n)*)", file.read_text(), re.M)
        for name, block in blocks:
            if LUA_PUBLIC.fullmatch(name):
                yield name, re.findall(r"^---@field (?!package )([a-z]\w*)\?? ?(.*)", block, re.M)


def lua_names(source):
    script = Path(__file__).with_suffix(".lua")
    for line in subprocess.check_output(["luajit", script], text=True).splitlines():
        owner, _, names = line.partition(": ")
        yield f"lua {owner}", names.split()
    # These cannot be listed outside nginx.
    resty = (source / "lua/tripcoil/resty.lua").read_text()
    yield "lua tripcoil.resty", sorted(re.findall(r"^function resty\.(\w+)", resty, re.M))
    options = [fields for name, fields in lua_classes(source) if name.endswith(("Options", "Host"))]
    yield "lua options", sorted({name for fields in options for name, _ in fields})


def command(*words):
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.suppress(SystemExit):
        main(words)
    return out.getvalue()


def command_names():
    usage = command("--help")
    names = re.findall(r"^ {4}([a-z-]+)", usage.partition("examples:")[0], re.M)
    yield "command", sorted(names)
    for words in [[], *([name] for name in sorted(names))]:
        flags = re.findall(r"^  (?:-\w, )?(--[\w-]+)", command(*words, "--help"), re.M)
        yield " ".join(["flags of tripcoil", *words]), sorted(flags)


def json_keys(store):
    breaker = tripcoil.Breaker("api", store=store)
    pool = tripcoil.Pool("pool", ["a"], store=store)
    breaker.trip()
    status = json.loads(command("status", store, "api", "--json"))
    yield "json of status", sorted(json.loads(command("status", store, "--json"))[0])
    yield "json of status NAME", sorted(status)
    if hasattr(breaker, "history"):
        yield "json of variants", sorted(status["variants"][0])
        yield "json of a pool", sorted(json.loads(command("status", store, pool.name, "--json")))
        yield "json of history", sorted(json.loads(command("history", store, "api", "--json"))[0])


def fleet_keys(folder):
    breaker = tripcoil.Breaker("api", store=f"{folder}/fleet")
    with Redis() as server:
        client = redis.Redis.from_url(server.url)
        with tripcoil.fleet.Sync(client, store=f"{folder}/fleet", interval=0.05):
            status = ("status", "--redis", server.url, "--json")
            out = wait_for(lambda: breaker.name in (shown := command(*status)) and shown)
    yield "json of status --fleet", sorted(json.loads(out)[0])


def telemetry():
    for name, _, label, *_ in tripcoil._core.METRICS:
        yield f"metric {name}", ["breaker", *filter(None, [label])]

    records, logger = [], logging.getLogger("tripcoil")
    logger.addFilter(records.append)
    tripcoil.opentelemetry.instrument()
    breaker = tripcoil.Breaker("api", failure_threshold=1)
    with TracerProvider().get_tracer("test").start_as_current_span("request") as span:
        for _ in range(2):
            with contextlib.suppress(OSError, tripcoil.RejectedError), breaker:
                raise OSError
    yield "log fields", sorted(vars(records[0]).keys() - vars(logging.makeLogRecord({})).keys())
    for event in span.events:
        yield f"span event {event.name}", sorted(event.attributes)


def reasons(source):
    text = "".join(file.read_text() for file in (source / "core").rglob("*.c"))
    yield "reasons", sorted(set(re.findall(r'\[TC_REASON_\w+\] = \{"(\w+)"', text)))
    yield "other reasons in a history", sorted(re.findall(r'\[TC_ENTRY_\w+\] = "(\w+)"', text))


def variables(source):
    """Those of `tripcoil run` only carry its options to the command that it starts."""
    text = "".join(file.read_text() for file in (source / "python").rglob("*.py"))
    yield "environment", sorted(set(re.findall(r'"(TRIPCOIL_(?!RUN_)\w+)"', text)))


def surface(source, folder):
    yield from python_names()
    yield from python_keywords(source)
    yield from lua_names(source)
    yield from reasons(source)
    yield from variables(source)
    yield from command_names()
    yield from json_keys(f"{folder}/store")
    yield from fleet_keys(folder)
    yield from telemetry()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for owner, names in surface(Path(sys.argv[1]), scratch):
            if names:
                print(f"{owner}:", *names)
