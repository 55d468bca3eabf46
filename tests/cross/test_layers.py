"""The layers of the C in docs/internals/architecture.md, by includes and by calls."""

import graphlib
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
LAYERS = [{"os"}, {"values"}, {"store"}, {"circuit"}, {"breaker"}, {"members", "fleet", "metrics"}]
HEIGHT = {folder: height for height, folders in enumerate(LAYERS) for folder in folders}


def sources(folder):
    return {path: path.read_text() for path in (ROOT / folder).rglob("*.[ch]")}


def part_of(path, base):
    """A source file and its header are one part."""
    return path.relative_to(ROOT / base).with_suffix("").as_posix()


def includes(folder, base):
    graph = {}
    for path, text in sources(folder).items():
        part = part_of(path, base)
        graph.setdefault(part, set()).update(set(re.findall(r'#include "(.*)\.h"', text)) - {part})
    return graph


def symbols(compiled, which):
    command = ["nm", "--extern-only", "--just-symbols", which, compiled]
    return set(subprocess.check_output(command, text=True).split())


@pytest.fixture(scope="module")
def core(tmp_path_factory):
    """For each part, those that it includes, and those that define a symbol that it uses."""
    compiled = tmp_path_factory.mktemp("objects") / "part.o"
    defined_by, used_by = {}, {}
    for path in sources("core"):
        if path.suffix == ".c" and path.parent.name not in {"macos", "windows"}:
            subprocess.run(["cc", "-c", "-I", ROOT / "core", path, "-o", compiled], check=True)
            part = part_of(path, "core")
            defined_by |= dict.fromkeys(symbols(compiled, "--defined-only"), part)
            used_by[part] = symbols(compiled, "--undefined-only")
    assert defined_by["tc_admit"] == "breaker/calls"
    graph = includes("core", "core")
    for part, used in used_by.items():
        graph[part] |= {defined_by[name] for name in used & defined_by.keys()}
    return graph


def assert_no_cycle(graph):
    assert set(graphlib.TopologicalSorter(graph).static_order()) >= graph.keys()


def test_the_files_of_the_core_have_no_cycle(core):
    assert_no_cycle(core)


@pytest.mark.parametrize(("folder", "base"), [("python/ext", "python"), ("lua/ext", "lua/ext")])
def test_the_includes_of_a_binding_have_no_cycle(folder, base):
    assert_no_cycle(includes(folder, base))


def test_each_folder_of_the_core_uses_only_those_below_it(core):
    pairs = {(part, used) for part in core for used in core[part] - {"tripcoil"}}
    folders = {pair: [part.split("/")[0] for part in pair] for pair in pairs}
    assert [pair for pair, (a, b) in folders.items() if a != b and HEIGHT[a] <= HEIGHT[b]] == []


def test_weak_orderings_stay_in_the_header_that_is_checked():
    weak = [path.name for path, text in sources("core").items() if "memory_order" in text]
    assert weak == ["ordering.h"]
