import pickle
import stat
import sys

import pytest

from tripcoil import Breaker, CircuitOpenError, Group, Pool, Store, StoreError


@pytest.fixture
def path(tmp_path):
    return tmp_path / "breakers"


def test_handles_of_one_name_share_their_state_but_not_their_listeners(path):
    handles = [
        Breaker("db", failure_threshold=4, store=store)
        for store in (path, str(path), bytes(path), Store(path))
    ]
    heard = []
    for index, handle in enumerate(handles):
        handle.on("state", lambda event, index=index: heard.append(index))
    for handle in handles:
        handle.acquire().fail()
    assert ([handle.state for handle in handles], heard) == (["open"] * 4, [3])
    assert Breaker("other", store=path).state == "closed"


def test_another_process_sees_and_changes_the_state(path, run_python):
    breaker = Breaker("db", store=path)
    breaker.call(int)
    program = """
        import sys, tripcoil
        breaker = tripcoil.Store(sys.argv[1]).get("db")
        print(breaker.stats().successes)
        breaker.trip()
    """
    assert run_python(program, path) == "1"
    with pytest.raises(CircuitOpenError):
        breaker.call(int)


def test_get_attaches_with_the_newest_settings(path):
    store = Store(path)
    for name, cooldown in [("b", 1), ("a ☃", 2), ("b", 3)]:
        Breaker(name, store=store, cooldown=cooldown)
    assert store.get("b").settings == Breaker(cooldown=3).settings | {"store": store}
    with pytest.raises(KeyError, match="missing"):
        store.get("missing")
    assert store.names() == ["a ☃", "b"]


def test_a_handle_with_other_settings_leaves_the_window_alone(path, caplog):
    worker = Breaker("db", store=path, failure_rate=0.5)
    worker.call(int)
    Breaker("db", store=path, window=10), Breaker("db", store=path)
    assert (worker.stats().calls_in_window, caplog.records) == (1, [])


def test_a_probe_is_lent_to_another_handle_of_its_breaker(path):
    first, second = Breaker("db", store=path), Breaker("db", store=path)
    first.trip(0)
    first.call(second.call, int)
    assert (first.state, first.stats().successes) == ("closed", 1)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no modes")
def test_the_file_is_private_unless_a_mode_is_given(path, tmp_path):
    Store(path)
    Store(tmp_path / "group", 8, 0o660, unix_group=path.stat().st_gid)
    modes = [stat.S_IMODE(file.stat().st_mode) for file in (path, tmp_path / "group")]
    assert modes == [0o600, 0o660]


def test_a_breaker_that_finds_the_store_full_protects_its_own_process(path, caplog):
    store = Store(path, capacity=1)
    _first, second = (Breaker(name, store=store, failure_threshold=1) for name in "ab")
    assert [record.breaker for record in caplog.records] == ["b"]
    second.acquire().fail()
    assert (second.state, second.stats().unshared, store.names()) == ("open", 1, ["a"])


def test_a_foreign_file_is_refused_and_left_alone(path):
    path.write_text("not a store")
    with pytest.raises(StoreError, match=path.name):
        Store(path)
    assert path.read_text() == "not a store"


def test_a_system_error_is_the_matching_os_error(path):
    with pytest.raises(FileNotFoundError, match=path.name):
        Store(path / "no folder")


@pytest.mark.parametrize(
    "build",
    [
        lambda path: Store(path, capacity=0),
        lambda path: Store(path, mode="rw"),
        lambda path: Store(path, unix_group=1.5),
        lambda path: Store(f"{path}\0"),
        lambda path: Breaker(store=path),
        lambda path: Breaker("", store=path),
        lambda path: Breaker("db", store=path, errors=5),
    ],
)
def test_bad_arguments_make_no_file(path, build):
    with pytest.raises((TypeError, ValueError)):
        build(path)
    assert not path.exists()


def test_a_pickled_breaker_shares_the_state(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    breaker = Breaker("db", store=Store(path.name, capacity=4))
    monkeypatch.chdir("/")
    clone = pickle.loads(pickle.dumps(breaker))
    breaker.force_open()
    assert clone.state == "forced_open"
    assert {clone.settings["store"]} == {Store(path)}


def test_passing_keys_do_not_use_it_up(tmp_path):
    store = Store(tmp_path / "store")
    tenants = Group("tenants", max_size=50, store=store)
    for n in range(5000):
        tenants[f"tenant{n}"].call(int)
    Breaker("payments", store=store).trip()
    assert store.get("payments").state == "open"
    assert store.get("tenants[tenant4999]").stats().successes == 1


def test_passing_hosts_do_not_use_it_up(tmp_path):
    store = Store(tmp_path / "store")
    pool = Pool("pods", ["pod0"], store=store)
    for n in range(5000):
        pool.set_hosts([f"pod{n}", f"pod{n + 1}"])
    pool["pod5000"].trip()
    assert store.get("pods[pod5000]").state == "open"


def test_a_removed_name_is_forgotten_and_comes_back_at_a_handles_next_call(tmp_path):
    store = Store(tmp_path / "store", capacity=1)
    old = Breaker("old", store=store)
    old.force_open()
    store.remove("old")
    with pytest.raises(KeyError, match="old"):
        store.remove("old")
    Breaker("new", store=store).trip()
    assert (old.state, old.stats().opened, store.names()) == ("closed", 0, ["new"])
    old.call(int)
    assert store.get("old").stats().successes == 1
