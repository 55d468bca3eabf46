"""What each system's paths and files do to a store."""

import shutil
import sys
from pathlib import Path

import pytest

from tripcoil import Breaker, Store, StoreError


def test_a_long_path_in_any_script_names_one_store(tmp_path, monkeypatch):
    folder = tmp_path / "支払い é 😀"
    folder.mkdir()
    monkeypatch.chdir(folder)
    name = "s" * 240
    Breaker("api", store=folder / name).force_open()
    assert Store(name).get("api").state == "forced_open"
    assert [len(path.name) for path in folder.iterdir()] == [240]


def test_a_store_can_be_read_and_copied_while_a_call_runs(store):
    with Breaker("api", store=store, max_concurrent=1).acquire():
        shutil.copyfile(store, store + ".copy")
        assert Store(store).get("api").stats().in_flight == 1
        assert Store(store + ".copy").get("api").stats().in_flight == 0


def test_a_path_that_cannot_be_a_store_is_refused_with_its_cause(tmp_path):
    with pytest.raises(FileNotFoundError, match="cannot be created"):
        Store(tmp_path / "missing" / "store")
    with pytest.raises(IsADirectoryError):
        Store(tmp_path)
    (tmp_path / "text").write_text("not a store")
    with pytest.raises(StoreError, match="is not a tripcoil store"):
        Store(tmp_path / "text")
    with pytest.raises(StoreError, match="is not a regular file"):
        Store("NUL" if sys.platform == "win32" else "/dev/null")


@pytest.mark.skipif(sys.platform != "win32", reason="files have groups here")
def test_unix_group_is_refused_on_windows(store):
    with pytest.raises(ValueError, match="unix_group has no meaning on this system"):
        Store(store, unix_group="staff")


@pytest.mark.parametrize("version", [1, 2])
def test_a_store_of_an_earlier_format_opens_whole_while_it_is_open_elsewhere(store, version):
    zlib = pytest.importorskip("zlib")
    sample = Path(__file__).parents[1] / "core" / f"version-{version}.store.gz"
    image = zlib.decompress(sample.read_bytes(), wbits=31)
    Path(store).write_bytes(image)
    view = Store._view(store)
    assert (len(view.names()), Path(store).read_bytes()) == (4 * version, image)
    assert Store(store).names() == view.names()
    assert Store(store).get("payments").stats().successes == 30
    assert Store._view(store).get("search").state == "forced_open"
    assert Path(store).read_bytes()[8] == 3
