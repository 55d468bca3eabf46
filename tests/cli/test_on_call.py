"""The default FILE, a group's name, the timeline of a store, and the evidence from shadow."""

import json
import os

import pytest
from rich.console import Console

from tripcoil import Breaker, Group, Pool
from tripcoil._cli import shadow
from tripcoil._cli.run import default_store
from tripcoil._cli.sampling import Monitor
from tripcoil._cli.screen import Screen
from tripcoil._stats import SHADOW_STATS


def test_file_defaults_to_the_variable(cli, make):
    api, other = make("api"), Breaker("other", store="elsewhere")
    env = {"TRIPCOIL_STORE": "store", "TRIPCOIL_DISABLED": "1"}
    cli("force-open", "api", env=env)
    cli("set", "api", "cooldown=5", "probes=2", env=env)
    assert (api.state, api.settings["cooldown"], api.settings["probes"]) == ("forced_open", 5, 2)
    assert json.loads(cli("status", "api", "--json", env=env).stdout)["name"] == "api"
    assert "api" in cli("metrics", env=env).stdout
    assert other.name in cli("status", "elsewhere", env=env).stdout
    assert "give NAME" in cli("reset", "store", env=env, status=2).stderr
    assert "TRIPCOIL_STORE" in cli("status", status=2).stderr


def test_or_else_to_the_store_of_tripcoil_run(cli, tmp_path):
    env = {"TMPDIR": str(tmp_path)}
    folder, name = os.path.split(default_store())
    folder = tmp_path / os.path.basename(folder)
    folder.mkdir(0o700)
    Breaker("api", store=folder / name)
    assert "api" in cli("status", env=env).stdout
    folder.chmod(0o777)
    cli("status", env=env, status=2)


def test_the_name_of_a_group_or_a_pool_stands_for_its_members(cli, make):
    group, pool = Group("g", store="store"), Pool("p", ["x", "y"], store="store")
    members, bystander = [group["a"], group["b"]], make("gx")
    assert cli("disable", "store", "g").stdout.splitlines() == [
        "g[a]: closed -> disabled",
        "g[b]: closed -> disabled",
    ]
    assert len(json.loads(cli("status", "store", "g", "--json").stdout)) == 2
    members[1].reset()
    assert "g[a] is disabled" in cli("trip", "store", "g", "--seconds", "5m", status=4).stderr
    cli("force-open", "store", "p")
    assert (members[1].state, bystander.state, pool.ejected()) == ("open", "closed", ["x", "y"])


def test_history_without_a_name_is_one_timeline(cli, make):
    a, b = make("g[a]"), make("b")
    for change in b.force_open, a.trip, b.reset:
        change()
    entries = json.loads(cli("history", "store", "--json").stdout)
    order = [("b", "force_open"), ("g[a]", "trip"), ("b", "reset")]
    assert [(entry["name"], entry["reason"]) for entry in entries] == order
    rows = cli("history", "store", "g").stdout.splitlines()
    assert [row.split()[-1] for row in rows] == ["NAME", "g[a]"]


def test_status_says_what_shadow_would_have_saved(cli, make):
    make("api", failures=4, failure_threshold=1, shadow=True).call(int)
    make("idle", shadow=True)
    words = "would have rejected 4 calls, of which 3 failed after"
    table = cli("status", "store").stdout
    assert f"in shadow, api {words}" in table
    assert "in shadow, 1 other breaker would have rejected nothing" in table
    assert words in cli("status", "store", "api").stdout


def top_screen():
    console = Console(width=100, height=10)
    with console.capture() as screen:
        console.print(Screen(Monitor("store")))
    return screen.get()


def test_so_does_top(make):
    make("api", failures=4, failure_threshold=1, shadow=True)
    assert "in shadow: would have rejected 3 calls, of which 3 failed" in top_screen()
    assert "SH-FAIL" in top_screen()


def test_the_sentence_reads_plainly():
    assert shadow.sentence([dict(zip(SHADOW_STATS, (405, 7, 1620.4), strict=True))]) == (
        "would have rejected 412 calls, of which 405 failed after 27 minutes of waiting in all"
    )


def test_a_shadow_that_has_ended_leaves_its_counts_and_no_line(cli, make):
    make("api", failures=4, failure_threshold=1, shadow=True)
    cli("set", "store", "api", "shadow=off")
    details = cli("status", "store", "api").stdout
    assert "would have" not in cli("status", "store").stdout + details + top_screen()
    assert "SH-FAIL" not in top_screen()
    assert "shadow_failures      3" in details


def test_nor_do_workers_that_start_again_without_shadow(cli, make, monkeypatch):
    monkeypatch.setenv("TRIPCOIL_SHADOW", "1")
    early = Breaker("api", store="store")
    early.trip()
    early.call(int)
    del early
    assert "would have" in cli("status", "store").stdout
    assert "would have" in top_screen()
    monkeypatch.delenv("TRIPCOIL_SHADOW")
    make("api")
    assert "would have" not in cli("status", "store").stdout + top_screen()


@pytest.mark.parametrize("command", ["force-open", "disable"])
def test_a_lasting_command_says_that_it_misses_a_groups_later_members(cli, make, command):
    make("g[a]")
    assert "members that g makes later start closed" in cli(command, "store", "g").stderr
    assert not cli(command, "store", "g[a]").stderr + cli("reset", "store", "g").stderr
