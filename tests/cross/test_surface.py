"""What is exported is frozen: it changes only on purpose, and the last release's names all stay."""

import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
RELEASE = ROOT / "build/release-0.2.0"


def parsed(text):
    lines = (line.partition(": ") for line in text.splitlines())
    return {owner: names.split() for owner, _, names in lines}


def surface(source):
    command = [sys.executable, HERE / "surface.py", source]
    return parsed(subprocess.check_output(command, text=True))


PINNED = parsed((HERE / "surface.txt").read_text())


def test_the_exported_names_are_the_pinned_ones():
    assert surface(ROOT) == PINNED, "if you mean to keep these for ever, edit surface.txt"


def test_every_name_of_the_last_release_stays():
    released = parsed((RELEASE / "tests/cross/surface.txt").read_text())
    for owner, names in released.items():
        assert set(names) <= set(PINNED[owner]), owner
        if owner.endswith("()"):
            by_position = [name for name in names if not name.endswith("=")]
            assert PINNED[owner][: len(by_position)] == by_position, owner


def test_both_languages_use_the_same_names():
    for python, lua, only_in_one in [
        ("Breaker.settings", "Breaker.settings", set()),
        ("tripcoil.Breaker", "Breaker", {"wrap", "track"}),  # for `@` and `with`
        ("tripcoil.Permit", "Permit", set()),
        ("tripcoil.Group", "Group", {"get"}),
        ("tripcoil.Pool", "Pool", {"get"}),
        ("tripcoil.Store", "Store", set()),
        ("tripcoil.StateEvent", "event state", set()),
        ("tripcoil.CallEvent", "event failure", set()),
        ("tripcoil.HistoryEntry", "HistoryEntry", set()),
        ("tripcoil.testing.ManualClock", "ManualClock", {"close"}),
    ]:
        assert set(PINNED[python]) ^ set(PINNED[f"lua {lua}"]) == only_in_one, python
    assert set(PINNED["lua Stats"]) <= set(PINNED["tripcoil.Stats"]) < set(PINNED["json of status"])
    assert PINNED["json of history"] == PINNED["tripcoil.HistoryEntry"]
