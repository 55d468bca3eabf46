"""Every public name explains itself: to help(), to an editor, and to the Lua language server."""

import ast
import functools
import inspect
import re
from pathlib import Path

import pytest

import tripcoil
from tripcoil import _core, _types

from .surface import lua_classes, members, modules
from .test_surface import PINNED, ROOT

PACKAGE = Path(tripcoil.__file__).parent
LUA = "\n".join(file.read_text() for file in (ROOT / "lua").rglob("*.lua"))


def exported():
    return [getattr(module, name) for module in modules() for name in module.__all__]


def classes():
    return [value for value in exported() if isinstance(value, type)]


def words(text):
    return re.findall(r"\w+", text or "")


@functools.cache
def in_source():
    """What an editor shows for each class and member: the docstring in the source or the stub."""
    found = {}
    for file in [*PACKAGE.rglob("*.py"), PACKAGE / "_core.pyi"]:
        for cls in ast.parse(file.read_text()).body:
            if not isinstance(cls, ast.ClassDef):
                continue
            found[cls.name, None] = ast.get_docstring(cls)
            for node, after in zip(cls.body, [*cls.body[1:], None], strict=True):
                if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                    key = cls.name, node.name  # overloads and a setter share one docstring
                    found[key] = found.get(key) or ast.get_docstring(node)
                elif isinstance(node, ast.AnnAssign | ast.Assign) and isinstance(after, ast.Expr):
                    found[cls.name, words(ast.unparse(node))[0]] = after.value.value
    return found


def test_help_describes_every_public_name():
    for value in [*modules(), *exported()]:
        assert value.__doc__, value
    for cls in classes():
        for name in members(cls):
            member = getattr(cls, name, None)
            if inspect.isroutine(member) or isinstance(member, property):
                assert member.__doc__, (cls, name)
            elif not (inspect.isdatadescriptor(member) and member.__doc__):
                # help() shows no docstring for a field
                assert name in words(cls.__doc__), (cls, name)


def test_an_editor_describes_every_member():
    for cls in classes():
        for name in members(cls):
            assert any(in_source().get((base.__name__, name)) for base in cls.__mro__), (cls, name)


@pytest.mark.parametrize("cls", [_core.BreakerBase, tripcoil.Permit])
def test_the_stub_says_what_the_extension_does(cls):
    for name in members(cls):
        shown = getattr(cls, name).__doc__
        assert words(in_source()[cls.__name__, name]) == words(shown) != [], name


def listed(value):
    return set(re.findall(r"^ +(\w+): ", inspect.getdoc(value), re.MULTILINE))


def test_constructors_list_their_settings():
    common = _types.Settings.__optional_keys__
    assert listed(tripcoil.Breaker) == _types.SettingsAndOptions.__optional_keys__
    assert listed(tripcoil.Pool) == _types.PoolSettings.__optional_keys__ - common | {"max_ejected"}
    assert listed(tripcoil.Group) == {"max_size"}
    assert listed(tripcoil.Store) == set(PINNED["tripcoil.Store()"]) - {"path"}


def test_clients_list_their_options():
    clients = [module for module in modules() if "is_outage" in module.__all__]
    assert clients
    databases = ("asyncpg", "django", "psycopg", "redis", "sqlalchemy")
    for module in clients:
        entry = next(filter(vars(module).get, ["guard", "BreakerMiddleware", "BreakerInterceptor"]))
        options = {"name", "key", "ignore_statuses", "group"}
        if module.__name__ == "tripcoil.grpc":
            options |= {"statuses"}
        elif module.__name__.partition(".")[2] not in databases:
            options |= {"statuses", "retry_after"}
        assert listed(getattr(module, entry)) == options, module


def test_lua_annotates_every_setting_and_field():
    fields = dict(lua_classes(ROOT))
    names = {cls: {name for name, _ in each} for cls, each in fields.items()}
    assert names["Settings"] == _types.Settings.__optional_keys__
    for cls in (tripcoil.Group, tripcoil.Pool, tripcoil.Store):
        assert names[f"{cls.__name__}Settings"] == listed(cls)
    for cls in (tripcoil.Stats, tripcoil.HistoryEntry, tripcoil.Host):
        assert names[cls.__name__] == set(members(cls))
    for kind in ("success", "failure", "state", "rejected"):
        assert names["Event"] >= set(PINNED[f"lua event {kind}"])
    for cls, each in fields.items():
        for name, rest in each:
            assert len(rest.split()) > 1, f"{cls}.{name} needs a type and a description"


# The functions of the module that another file defines, by how it begins them.
DEFINED_AS = {
    "set_logger": "function log.set_logger(",
    "breakers": "function breaker.alive(",
    "group": "local function new_group(",
    "on": "function breaker.on_all(",
    "pool": "function pool.new(",
    "prometheus": "local function prometheus(",
    "store": "function store.open(",
}


def lua_definitions():
    for module in ("tripcoil", "tripcoil.resty", "tripcoil.testing"):
        for name in PINNED[f"lua {module}"]:
            if name != "_VERSION":
                own = f"function {module.rpartition('.')[2]}.{name}("
                yield DEFINED_AS.get(name, own) if module == "tripcoil" else own
    fields = dict(lua_classes(ROOT))
    for cls in ("Breaker", "Permit", "Group", "Pool", "Store", "ManualClock"):
        for name in set(PINNED[f"lua {cls}"]) - dict(fields.get(cls, ())).keys():
            yield "Breaker.call = " if name == "call" else f"function {cls}:{name}("


def test_lua_describes_every_function_and_types_its_parameters():
    for start in lua_definitions():
        found = re.search(rf"((?:^---.*\n)*)(?={re.escape(start)})[^(\n]*\((.*)\)$", LUA, re.M)
        assert found and found[1].startswith("--- "), start
        if "---@type fun" not in found[1]:
            typed = re.findall(r"^---@param (\S+) ", found[1], re.MULTILINE)
            assert typed == re.findall(r"[\w.]+", found[2]), start
