"""Stores that earlier releases made, which `make build-release` builds from the history."""

import json
import os
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import pytest

from tripcoil import Breaker, Group, Pool, Store

WORKER = """
import contextlib, dataclasses, json, sys, time
from tripcoil import *
PATH = sys.argv[1]
def stats(name):
    return dataclasses.asdict(Store(PATH).get(name).stats())
def fail(breaker):
    with contextlib.suppress(ValueError):
        breaker.call(int, "x")
for line in sys.stdin:
    print(json.dumps(eval(line), default=repr), flush=True)
"""

BOTH = pytest.mark.parametrize("old", ["0.1.0", "0.2.0"], indirect=True)
SECOND = pytest.mark.parametrize("old", ["0.2.0"], indirect=True)


class OldWorker:
    """Evaluates expressions in a process of that release."""

    def __init__(self, release, path):
        self.env = {"PYTHONPATH": f"{sys.prefix}/release-{release}"}
        assert Path(self.env["PYTHONPATH"]).is_dir()
        self.process = subprocess.Popen(
            [sys.executable, "-c", WORKER, path],
            env=self.env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def __call__(self, expression):
        print(expression, file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def stop(self):
        with self.process:
            self.process.kill()


@pytest.fixture
def old(request, store):
    worker = OldWorker(request.param, store)
    worker("(held := Store(PATH, capacity=16, mode=0o640))")
    yield worker
    worker.stop()


def command(*args, env=None):
    line = [sys.executable, "-m", "tripcoil", *args]
    return subprocess.run(line, capture_output=True, text=True, env=env)


def assert_same_stats(breaker, before):
    """Those that move by themselves may differ, and recent percentiles begin again."""
    now = asdict(breaker.stats())
    for key, value in before.items():
        if key in {"retry_after", "state_age"}:
            assert now[key] == pytest.approx(value, abs=100), (breaker.name, key)
        elif key not in {"in_flight", "latency_p50", "latency_p99"}:
            assert now[key] == pytest.approx(value), (breaker.name, key)


@BOTH
@pytest.mark.parametrize("opens", [Store._view, Store])
def test_states_deadlines_counts_windows_and_settings_open_whole(old, store, opens):
    made = {
        "streak": "failure_threshold=5",
        "counted": "window_calls=2000, slow_call=9, max_concurrent=3",
        "short": "window_calls=50",
        "timed": "window=1000",
        "open": "cooldown=1000",
        "probing": "probes=3",
        "forced": "",
        "disabled": "",
    }
    for name, settings in made.items():
        old(f"(b := Breaker({name!r}, store=held, {settings}))")
        old("len([fail(b) if n % 7 == 3 else b.call(int) for n in range(3003)])")
        old("[fail(b) for _ in range(4)], b.acquire().ignore()")
    old("held.get('open').trip(), held.get('forced').force_open(), held.get('disabled').disable()")
    old("(b := held.get('probing')).trip(0), b.call(int), (probe := b.acquire())")
    old("(running := held.get('counted').acquire())")
    before = {name: old(f"stats({name!r}), held.get({name!r}).settings") for name in made}
    file = os.stat(store)

    imported = opens(store)
    assert imported.names() == sorted(made)
    assert os.stat(store).st_mode == file.st_mode
    for name, (stats, settings) in before.items():
        assert_same_stats(imported.get(name), stats)
        assert (settings | {"store": imported}).items() <= imported.get(name).settings.items()
    if opens is Store:
        imported.get("streak").acquire().fail()
        assert imported.get("streak").state == "open"
        for state in ("half_open", "closed"):
            imported.get("probing").call(int)
            assert imported.get("probing").state == state


@SECOND
def test_history_overrides_hosts_latency_and_removals_open_whole(old, store):
    old("(pool := Pool('p', ['a', 'left'], store=held, share_hosts=True))")
    old("pool.set_hosts([Host('a', weight=3), Host('b', backup=True)])")
    old("(b := Breaker('learned', store=held, adaptive=True))")
    old("len([b.call(time.sleep, 0.002) for _ in range(300)])")
    old("(b := Breaker('api', store=held, failure_threshold=1, timed=True))")
    old("[(b.reset(), b.call(time.sleep, n / 1000), fail(b)) for n in range(15)]")
    old("[fail(Breaker(name, store=held)) for name in ('gone', 'back')]")
    old("held.remove('gone'), held.remove('back'), Breaker('back', store=held).call(int)")
    old("held._override('p', {'probes': 2}, (), True)")
    assert command("set", store, "api", "max_concurrent=7", env=old.env).returncode == 0
    before = {name: old(f"stats({name!r})") for name in old("held.names()")}
    history = old("[dataclasses.asdict(entry) for entry in b.history()]")
    metrics = command("metrics", store, env=old.env).stdout.splitlines()
    old.stop()

    imported = Store(store)
    assert imported.names() == list(before)
    for name, stats in before.items():
        assert_same_stats(imported.get(name), stats)
    entries = [asdict(entry) for entry in imported.get("api").history()]
    assert json.loads(json.dumps(entries, default=repr)) == history
    kept = {line for line in metrics if "_seconds_" in line or "_total{" in line}
    assert len(kept) > 50
    assert kept <= set(command("metrics", store).stdout.splitlines())
    assert Breaker("api", store=store).settings["max_concurrent"] == 7
    pool = Pool("p", ["a", "left"], store=store, share_hosts=True)
    assert {pool.acquire().host for _ in range(8)} == {"a"}
    assert pool["b"].settings["probes"] == 2


@SECOND
def test_a_store_with_more_lists_of_hosts_than_now_fit_keeps_the_newest(old, store):
    old("(hosts := [f'{n:0230}' for n in range(13)])")
    old("all(Pool(str(n), hosts, store=held, share_hosts=True).hosts for n in range(15))")
    old.stop()
    assert len(Pool("14", [], store=store, share_hosts=True).hosts) == 13
    assert len(Pool("0", [], store=store, share_hosts=True).hosts) == 0


@BOTH
def test_a_store_that_it_filled_with_keys_has_room_again(old, store):
    old("(keys := Group('keys', store=held)), [keys[str(n)].call(int) for n in range(16)]")
    old("keys['0'].force_open()")
    tenants = Group("tenants", max_size=2, store=store)
    assert not any(tenants[str(n)].stats().unshared for n in range(100))
    assert Store(store).get("keys[0]").state == "forced_open"


@BOTH
def test_old_workers_keep_their_file_and_new_ones_start_at_once(old, store):
    old("(b := Breaker('api', store=held, failure_threshold=2, max_concurrent=1))")
    old("fail(b), (running := b.acquire())")
    refused = command("force-open", store, "api")
    assert (refused.returncode, "earlier release" in refused.stderr) == (1, True)

    new = Breaker("api", store=store, failure_threshold=2, max_concurrent=1)
    new.acquire().fail()
    assert (new.state, old("b.state")) == ("open", "closed")
    assert old("running.succeed(), b.call(int), b.stats().successes")[2] == 2
    assert new.stats().successes == 0
    assert "from a newer tripcoil" in command("reset", store, "api", env=old.env).stderr
    assert new.state == "open"


@BOTH
def test_a_command_that_only_looks_changes_no_file(old, store, tmp_path):
    old("Breaker('api', store=held).trip()")
    old.stop()
    image, inode = Path(store).read_bytes(), os.stat(store).st_ino
    for args in (["status"], ["status", "--json"], ["metrics"], ["history", "api"]):
        done = command(args[0], store, *args[1:])
        assert done.returncode == 0, done.stderr
        assert "history" in args or "open" in done.stdout
    assert (Path(store).read_bytes(), os.stat(store).st_ino) == (image, inode)
    assert os.listdir(tmp_path) == ["store"]
    assert command("reset", store, "api").returncode == 0
    assert Store._view(store).get("api").state == "closed"
