"""TRIPCOIL_STORE, TRIPCOIL_SHADOW and TRIPCOIL_DISABLED."""

import functools
import pickle
import subprocess
import sys

import pytest

import tripcoil
from tripcoil import Breaker, CircuitOpenError, Group, Pool, Store


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("TRIPCOIL_STORE", str(tmp_path / "store"))
    return Store(tmp_path / "store")


def lookup():
    pass


def test_whatever_has_a_name_gets_the_store(store):
    kept = [Breaker("a"), Breaker("b", store=None), Group("g")["x"], tripcoil.breaker(lookup)]
    kept.append(Pool("p", ["x"], share_hosts=True))
    assert set(store.names()) == {"a", "b", "g[x]", "p[x]", f"{__name__}.lookup"}


def test_the_others_do_not(store, tmp_path, clock):
    kept = [Breaker(), pickle.loads(pickle.dumps(Breaker())), Breaker("a", clock=clock)]
    kept += map(tripcoil.breaker, (lambda: 0, functools.partial(lookup), clock.advance, clock))
    kept.append(Breaker("b", store=tmp_path / "own"))
    assert store.names() == []


SCRIPT = """
import concurrent.futures, multiprocessing, sys, tripcoil

@tripcoil.breaker
def main():
    return main.breaker.name

if __name__ == "__main__":
    assert tripcoil.breaker("__main__.main") is main.breaker
    if "spawn" in sys.argv:
        context = multiprocessing.get_context("spawn")
        with concurrent.futures.ProcessPoolExecutor(1, context) as pool:
            assert pool.submit(main).result() == main.breaker.name
    print(main.breaker.state, main.breaker.name)
    main.breaker.force_open()
"""


@pytest.fixture
def run_script(tmp_path):
    for folder in "one", "two":
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "job.py").write_text(SCRIPT)

    def run(*words):
        command = [sys.executable, *words]
        output = subprocess.check_output(command, cwd=tmp_path, input=SCRIPT, text=True)
        return output.strip().split(maxsplit=1)

    return run


def test_a_scripts_function_is_shared_with_its_own_runs_and_workers_only(
    store, run_script, tmp_path
):
    name = f"{(tmp_path / 'one/job.py').resolve()}:main"
    assert run_script("one/job.py", "spawn") == ["closed", name]
    assert run_script("two/job.py")[0] == "closed"
    assert run_script("./two/../one/job.py") == ["forced_open", name]


def test_one_that_runs_as_a_module_has_the_modules_name(store, run_script):
    assert run_script("-m", "one.job", "spawn") == ["closed", "one.job.main"]
    assert run_script("-m", "two.job") == ["closed", "two.job.main"]


def test_one_without_a_file_stays_private(store, run_script):
    assert run_script("-c", SCRIPT) == run_script("-") == ["closed", "__main__.main"]
    assert store.names() == []


def test_a_private_one_is_named_after_main_in_workers_too(run_script):
    assert run_script("one/job.py", "spawn") == ["closed", "__main__.main"]


def test_a_path_too_long_for_a_name_keeps_its_end(store, monkeypatch):
    monkeypatch.setattr(sys.modules["__main__"], "__spec__", None)
    monkeypatch.setattr(sys.modules["__main__"], "__file__", "é" * 300 + "\udcff.py", raising=False)
    monkeypatch.setattr(lookup, "__module__", "__main__")
    assert tripcoil.breaker(lookup).breaker.name.endswith("é\\udcff.py:lookup")


@pytest.mark.parametrize("value", ["~/store", '"{}/store"', " '{}/store'\r", "store"])
def test_a_path_reads_as_people_type_it(run_python, tmp_path, monkeypatch, value):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("TRIPCOIL_STORE", value.format(tmp_path))
    run_python("import os, tripcoil; tripcoil.Breaker('a'); os.chdir('..'); tripcoil.Breaker('b')")
    assert Store(tmp_path / "store").names() == ["a", "b"]


@pytest.mark.parametrize(
    ("variable", "value", "error", "cause"),
    [
        ("TRIPCOIL_SHADOW", "maybe", ValueError, 'not "maybe"'),
        ("TRIPCOIL_DISABLED", "2", ValueError, 'not "2"'),
        ("TRIPCOIL_STORE", "redis://:secret@127.0.0.1", ValueError, "not a URL$"),
        ("TRIPCOIL_STORE", "true", ValueError, "a file's path"),
        ("TRIPCOIL_STORE", "$HOME/store", ValueError, "no shell has expanded"),
        ("TRIPCOIL_STORE", "/missing/store", FileNotFoundError, "/missing/store"),
    ],
)
def test_a_wrong_value_is_refused_with_its_cause(monkeypatch, variable, value, error, cause):
    monkeypatch.setenv(variable, value)
    with pytest.raises(error, match=f"{variable}.*{cause}"):
        Breaker("a")


@pytest.mark.parametrize("value", ["1", "true", "True", "YES", "on", ' "1"\r'])
def test_shadow_overrules_the_program(monkeypatch, value):
    monkeypatch.setenv("TRIPCOIL_SHADOW", value)
    breaker = Breaker(shadow=False)
    breaker.configure(shadow=False)
    breaker.force_open()
    assert breaker.call(int) == 0
    assert breaker.stats().shadow_successes == 1


@pytest.mark.parametrize("value", ["", " ", "0", "false", "No", "OFF", '""'])
def test_a_switch_that_is_off_leaves_the_programs_own_choice(monkeypatch, value):
    monkeypatch.setenv("TRIPCOIL_SHADOW", value)
    monkeypatch.setenv("TRIPCOIL_DISABLED", value)
    assert Breaker(shadow=True).settings["shadow"]
    assert (Breaker().settings["shadow"], Breaker().state) == (False, "closed")


def test_an_operator_can_take_one_breaker_out_of_shadow(store, monkeypatch):
    monkeypatch.setenv("TRIPCOIL_SHADOW", "1")
    breaker = Breaker("a")
    breaker.force_open()
    store._override("a", {"shadow": False}, ())
    with pytest.raises(CircuitOpenError):
        breaker.acquire()


def test_disabled_lets_every_call_through_and_leaves_the_others_alone(store, monkeypatch):
    settings = {"failure_threshold": 1, "max_concurrent": 1}
    closed, forced = Breaker("closed", **settings), Breaker("forced")
    forced.force_open()
    monkeypatch.setenv("TRIPCOIL_DISABLED", "1")
    for breaker in Breaker("closed", **settings), Breaker("forced"), Group("g")["x"]:
        for change in breaker.trip, breaker.force_open, breaker.reset:
            change()
            for permit in [breaker.acquire() for _ in range(10)]:
                permit.fail()
        assert (breaker.state, breaker.stats().failures) == ("disabled", 30)
    assert (closed.state, closed.stats().failures, forced.state) == ("closed", 0, "forced_open")


def test_a_disabled_pool_uses_every_host_and_follows_the_shared_list(store, monkeypatch):
    others = Pool("p", ["x", "y"], share_hosts=True)
    others["x"].force_open()
    monkeypatch.setenv("TRIPCOIL_DISABLED", "1")
    pool = Pool("p", ["x", "y"], share_hosts=True)
    pool.report("y", False)
    assert {pool.call(str) for _ in range(4)} == {"x", "y"}
    assert others.ejected() == ["x"]
    others.set_hosts(["z"])
    assert pool.call(str) == "z"


def test_disabled_needs_no_store(monkeypatch, tmp_path):
    monkeypatch.setenv("TRIPCOIL_STORE", str(tmp_path / "missing" / "store"))
    monkeypatch.setenv("TRIPCOIL_DISABLED", "1")
    assert Breaker("a").state == Group("g")["x"].state == "disabled"
